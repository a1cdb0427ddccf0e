"""The rules over the whole golden set: `max_removed`, an exact baseline, and every case passing."""

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.records import Reply
from rag_eval_pipeline.verdict.comparison import Pairing, has_tag
from rag_eval_pipeline.verdict.diagnosis import diagnose
from rag_eval_pipeline.verdict.gates import Gate, GateResult, Rule

EVERY_CASE = "every case passes"


class MaxRemoved(Rule):
    """At most so many of the baseline's cases may leave."""

    keys = ("max_removed",)
    needs_baseline = True
    reads = "golden set"

    def apply(self, gate: Gate, pairing: Pairing) -> GateResult:
        allowed = gate.config.max_removed or 0
        removed = [case.id for case in gate.covered(pairing.removed)]
        left = "the golden set"
        if tag := gate.config.tag:
            left += f" or lost the tag '{tag}'"
            untagged = (case.id for case in gate.covered_in(pairing) if not has_tag(case, tag))
            removed = list(dict.fromkeys([*removed, *untagged]))
        message = f"{counted(len(removed), 'case')} left {left} ({allowed:,} allowed)"
        return gate.result(
            "fail" if len(removed) > allowed else "pass",
            f"{message}: {some_of(removed)}." if removed else f"{message}.",
            cases=len(pairing.before.cases_then),
            failing_cases=removed,
            against=pairing.before.name,
        )


class Exact(Rule):
    """Any difference from the baseline fails, for better or worse."""

    needs_baseline = True

    def apply(self, gate: Gate, pairing: Pairing) -> GateResult:
        found, before, after = pairing.comparison, pairing.before, pairing.after
        differing = dict.fromkeys([*found.removed, *found.added, *found.reworded])
        for metric in pairing.yardstick.metrics:
            if metric.family != "speed":
                pairs, earlier = pairing.pairs(metric), before.scores.get(metric.name, {})
                moved = (id_ for id_, drop in zip(pairs.ids, pairs.drops, strict=True) if drop)
                gained = (
                    id_
                    for id_, score in after.scores.get(metric.name, {}).items()
                    if score.samples and not (id_ in earlier and earlier[id_].samples)
                )
                differing |= dict.fromkeys([*moved, *pairs.lost, *gained])
        # Default metrics are left out when replies lack their field, which is a difference too.
        differing |= dict.fromkeys(
            id_
            for id_, old in before.replies.items()
            if _fields(old) != _fields(after.replies.get(id_))
        )
        message = f"All {found.shared:,} cases score as in {before.name}."
        if differing:
            message = (
                f"{len(differing):,} cases differ from {before.name}: {some_of(differing)}. "
                "If that is intended, run: rag-eval baseline update."
            )
        figures = {"cases": found.shared, "failing_cases": list(differing), "against": before.name}
        return gate.result("fail" if differing else "pass", message, **figures)


class EveryCasePasses(Rule):
    """Each case must reach the threshold of every metric that decides it."""

    def apply(self, gate: Gate, pairing: Pairing) -> GateResult:
        cases = pairing.yardstick.cases
        failing = list(diagnose(pairing.yardstick, pairing.after, documents=lambda: None))
        message = f"{len(failing):,} of {counted(len(cases), 'case')} failed: {some_of(failing)}."
        said = message if failing else f"All {len(cases):,} cases pass."
        return gate.result(
            "fail" if failing else "pass", said, cases=len(cases), failing_cases=failing
        )


def every_case_gate() -> Gate:
    return Gate(GateConfig.model_construct(name=EVERY_CASE), (EveryCasePasses(),))


def _fields(reply: Reply | None) -> tuple[bool, bool] | None:
    return (reply.answer is None, reply.sources is None) if reply else None
