"""Where the verdict stands by the labels so far, and whether labelling more can change it."""

from collections.abc import Collection, Mapping

import msgspec

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.inputs.label_file import wording_of
from rag_eval_pipeline.metrics.judged import REVIEWED_METRIC
from rag_eval_pipeline.reports.html.meanings import meaning_of
from rag_eval_pipeline.reports.wording import corrected_sentence, figure
from rag_eval_pipeline.review.items import Item
from rag_eval_pipeline.review.queue import sampled_cases
from rag_eval_pipeline.review.stored_run import Standing
from rag_eval_pipeline.verdict.corrected_mean import SAMPLE_SIZE, SMALLEST_SAMPLE, corrected_mean
from rag_eval_pipeline.verdict.gates import Gate, GateResult, Verdict


class GateLine(msgspec.Struct, kw_only=True):
    name: str
    meaning: str
    blocking: bool
    verdict: Verdict
    # Such as "worse by 0.0753".
    level: str
    message: str
    # How many open items can change it, and that in words.
    open: int
    prospect: str


class Outlook(msgspec.Struct, kw_only=True):
    """The verdict that a run would give now."""

    verdict: Verdict
    # No label that is still to be given can change the verdict.
    settled: bool = False
    prospect: str = ""
    gates: list[GateLine] = []
    errors: list[str] = []
    corrected: str | None = None
    # What the corrected mean still needs.
    sample: str | None = None


def outlook_of(
    standing: Standing, still_open: Mapping[str, Item], deciding: Mapping[str, set[str]]
) -> Outlook:
    """`deciding` holds, by gate, the ids that can change it. Some may be of items without text."""
    decision, gates = standing.decision, {gate.name: gate for gate in standing.scorer.suite.gates}
    blocking = [result for result in decision.gates if result.blocking]
    # One gate that fails for good decides the verdict, whatever becomes of the others.
    lost = any(result.verdict == "fail" and not deciding[result.name] for result in blocking)
    ids = set() if lost else {id_ for result in blocking for id_ in deciding[result.name]}
    scores = standing.current.scores.get(REVIEWED_METRIC, {})
    corrected = corrected_mean(standing.yardstick.cases, [*scores.values()])
    is_judged = bool(blocking) and decision.verdict != "error"
    return Outlook(
        verdict=decision.verdict,
        settled=is_judged and not ids,
        prospect=_prospect(ids, still_open) if is_judged else "",
        gates=[
            GateLine(
                name=result.name,
                meaning=meaning_of(result.metric) if result.metric else "",
                blocking=result.blocking,
                verdict=result.verdict,
                level=_level(gates[result.name], result),
                message=result.message,
                open=len(deciding[result.name] & still_open.keys()),
                prospect=_prospect(deciding[result.name], still_open),
            )
            for result in decision.gates
        ],
        errors=decision.errors,
        corrected=corrected_sentence(REVIEWED_METRIC, corrected) if corrected else None,
        sample=_sample_needs(standing, still_open.values(), has_figure=corrected is not None),
    )


def _prospect(ids: set[str], still_open: Mapping[str, Item]) -> str:
    if count := len(ids & still_open.keys()):
        return f"{counted(count, 'open item')} can still change it."
    if ids:
        return f"{counted(len(ids), 'result')} could change it, but cannot be shown without text."
    return "Settled: no open item can change it."


def _level(gate: Gate, result: GateResult) -> str:
    if result.value is None or gate.metric is None:
        return ""
    if result.against is None:
        return f"at {figure(result.value)}"
    if gate.config.max_drop is None:
        return f"{counted(len(result.failing_cases), 'question')} worse"
    if not round(result.value, 6):
        return "no change"
    return f"{'worse' if result.value > 0 else 'better'} by {figure(abs(result.value))}"


def _sample_needs(standing: Standing, still_open: Collection[Item], has_figure: bool) -> str | None:
    """It counts cards, since the page does not tell which of a case's answers is the commit's."""
    wordings = [wording_of(case) for case in sampled_cases(standing)[:SAMPLE_SIZE]]
    if not wordings:
        return None
    asked = [item.subject.asked for item in still_open if item.subject.kind == "answer"]
    first, whole = (sum(map(wordings[:n].__contains__, asked)) for n in (SMALLEST_SAMPLE, None))
    if not whole:
        return "Its random sample is complete."
    if has_figure or first in (0, whole):
        return f"Its random sample needs {counted(whole, 'more answer')}."
    return (
        f"It needs {counted(first, 'more answer')} of its random sample for a first figure, "
        f"and {whole:,} for the whole sample."
    )
