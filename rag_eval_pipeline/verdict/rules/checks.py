"""The gate that a suite with checks has by default: none may be broken."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.checks.metric import CHECKS
from rag_eval_pipeline.records import FILTER, Case, Reply
from rag_eval_pipeline.verdict.comparison import Pairing, Side
from rag_eval_pipeline.verdict.gates import Gate, GateResult, Rule

_CASES_IN_MESSAGE = 3


class NoneBroken(Rule):
    """A check that could not look is an error. Only a failed request is left to `max_errors`."""

    def apply(self, gate: Gate, pairing: Pairing) -> GateResult:
        side = pairing.after
        scores = [
            score for score in side.scores[CHECKS].values() if score.status != "not_applicable"
        ]
        broken = [score.case_id for score in scores if score.value == 0]
        errors = [score for score in scores if score.status == "error"]
        checked = len(scores) - len(errors)
        figures = {"value": 1 - len(broken) / checked, "cases": checked, "failing_cases": broken}
        if broken:
            found = f"{len(broken):,} of {counted(checked, 'case')} broke a check."
            return gate.result("fail", found, **figures)
        if blind := [score for score in errors if score.case_id not in side.failed_requests]:
            found = f"In {counted(len(blind), 'case')} a check could not look. '{blind[0].case_id}'"
            return gate.result("error", f"{found}: {blind[0].note}.", **figures)
        unasked = f" {counted(len(errors), 'case')} got no reply to check." * bool(errors)
        filtered = sum(FILTER in score.detail for score in scores)
        kept = f" The results keep to the filters of {counted(filtered, 'case')}." * bool(filtered)
        found = f"Every check holds in {counted(checked, 'case')}.{kept}{unasked}"
        return gate.result("pass", found, **figures)


def with_default_gate(gates: Sequence[Gate], metrics: Sequence[Metric[Any]]) -> list[Gate]:
    """The gates, and one for the checks unless there are none or a gate is already on them."""
    checks = next((metric for metric in metrics if metric.name == CHECKS), None)
    if checks is None or any(gate.metric and gate.metric.name == CHECKS for gate in gates):
        return list(gates)
    name = "every check" if any(gate.name == CHECKS for gate in gates) else CHECKS
    return [*gates, Gate(GateConfig.model_construct(name=name), (NoneBroken(),), checks)]


def has_only_blind_filters(gate: Gate, pairing: Pairing) -> bool:
    """Whether only filters brought the gate, and neither side has a source to check them on."""
    is_on_filters = gate.is_optional and not gate.is_default
    return is_on_filters and not any(
        score.value == 0 or (score.value and (side.replies.get(id_) or Reply()).sources)
        for side in (pairing.after, pairing.before)
        for id_, score in side.scores.get(CHECKS, {}).items()
    )


def naming_broken_checks(
    result: GateResult, gate: Gate, cases: Sequence[Case], side: Side
) -> GateResult:
    """The result of any gate on `checks`, with each broken check and the text that broke it."""
    scores = side.scores.get(CHECKS, {}) if result.metric == CHECKS else {}
    covered = (scores[case.id] for case in gate.covered(cases) if case.id in scores)
    reasons = {score.case_id: score.note for score in covered if score.value == 0}
    if not reasons or result.verdict == "pass":
        return result
    # Against a baseline, the cases that newly broke matter more than the known ones.
    first = [id_ for id_ in result.failing_cases if id_ in reasons] or list(reasons)
    told = "".join(f" '{id_}': {reasons[id_]}." for id_ in first[:_CASES_IN_MESSAGE])
    rest = len(first) - _CASES_IN_MESSAGE
    more = f" And {rest:,} more." * (rest > 0)
    return replace(result, message=result.message + told + more, reasons=reasons)
