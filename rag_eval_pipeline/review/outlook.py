"""Where the verdict stands by the labels so far, and which open items can still change it."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import structs

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.inputs.label_file import Subject, wording_of
from rag_eval_pipeline.metrics.base import Metric, ScoringContext, Trial
from rag_eval_pipeline.metrics.judged import REVIEWED_METRIC
from rag_eval_pipeline.records import Case, Reply, Score
from rag_eval_pipeline.reports.wording import corrected_sentence, figure, meaning_of
from rag_eval_pipeline.review.queue import Item, sampled_cases, with_grade
from rag_eval_pipeline.review.stored_run import ScoredRun
from rag_eval_pipeline.verdict.comparison import Pairing, Side
from rag_eval_pipeline.verdict.corrected_mean import SAMPLE_SIZE, SMALLEST_SAMPLE, corrected_mean
from rag_eval_pipeline.verdict.gates import Gate, GateResult, Verdict, worst
from rag_eval_pipeline.verdict.pairs import Extra


class GateLine(msgspec.Struct, kw_only=True):
    name: str
    meaning: str
    blocking: bool
    verdict: Verdict
    # Such as "worse by 0.0753".
    level: str
    message: str
    # How many open items can change the gate's verdict, and the same in words.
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
    scored_run: ScoredRun, still_open: Mapping[str, Item], deciding: Mapping[str, set[str]]
) -> Outlook:
    """`deciding` holds, by gate, the ids that can change the gate. Some may lack a text."""
    decision, gates = (
        scored_run.decision,
        {gate.name: gate for gate in scored_run.scorer.suite.gates},
    )
    blocking = [result for result in decision.gates if result.blocking]
    # One gate that fails for good decides the verdict, whatever becomes of the others.
    lost = any(result.verdict == "fail" and not deciding[result.name] for result in blocking)
    ids = set() if lost else {id_ for result in blocking for id_ in deciding[result.name]}
    scores = scored_run.current.scores.get(REVIEWED_METRIC, {})
    corrected = corrected_mean(scored_run.yardstick.cases, [*scores.values()])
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
        sample=_sample_needs(scored_run, still_open.values(), has_figure=corrected is not None),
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


def _sample_needs(
    scored_run: ScoredRun, still_open: Collection[Item], has_figure: bool
) -> str | None:
    """Counts cards, since the page does not tell which of a case's answers is the commit's."""
    wordings = [wording_of(case) for case in sampled_cases(scored_run)[:SAMPLE_SIZE]]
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


class Influence:
    """Finds the open items that can still change a gate. A gate with none is settled.

    In doubt an item counts, since a reviewer who stops too early leaves a wrong verdict. Each
    case's figures are kept between calls, so that a label costs only its own case.
    """

    def __init__(self) -> None:
        # By gate and case: what was scored, and the scores with each subject's label or with none.
        self._values: dict[tuple[str, str], tuple[object, dict[Any, list[float | None]]]] = {}

    def by_gate(self, scored_run: ScoredRun, subjects: Iterable[Subject]) -> dict[str, set[str]]:
        """For each gate's name, the ids of the open `subjects` that can change its verdict."""
        by_wording = defaultdict(list)
        for subject in subjects:
            by_wording[subject.asked].append(subject)
        by_case = {case.id: by_wording[wording_of(case)] for case in scored_run.yardstick.cases}
        results = {result.name: result for result in scored_run.decision.gates}
        found = {}
        for gate in scored_run.scorer.suite.gates:
            moving = self._moving(gate, results[gate.name], scored_run, by_case)
            if moving and _holds_at_both_extremes(gate, results[gate.name], scored_run, moving):
                moving = {}
            found[gate.name] = {subject.id for own in moving.values() for subject in own}
        return found

    def _moving(
        self,
        gate: Gate,
        result: GateResult,
        scored_run: ScoredRun,
        by_case: Mapping[str, list[Subject]],
    ) -> dict[str, list[Subject]]:
        """By case id, the subjects whose label would move the gate's figure."""
        metric, decision, least = gate.metric, scored_run.decision, scored_run.yardstick.min_grade
        if metric is None:
            if gate.config.max_removed is not None:
                # A case that has lost all its labels counts as removed.
                return {id_: by_case.get(id_, []) for id_ in result.failing_cases}
            reads_labels = any(rule.reads == "golden set" for rule in gate.rules)
            return dict(by_case) if reads_labels else {}
        has_limit = any(not rule.needs_baseline for rule in gate.rules)
        pairings = decision.pairings if gate.needs_baseline else []
        cases = (
            gate.covered_in(pairings[0]) if pairings else gate.covered(scored_run.yardstick.cases)
        )
        moving, diluting = {}, {}
        for case in cases:
            read = [subject for subject in by_case[case.id] if _reads(metric, subject, case, least)]
            unlike = [pairing for pairing in pairings if read and _differ(metric, case, pairing)]
            if pairings and metric.why_not_applicable(case, least):
                diluting[case.id] = read
            if not read or not (unlike or has_limit):
                continue
            sides = [side for pairing in unlike for side in (pairing.before, pairing.after)]
            sides += [decision.current] * has_limit
            if metric.family == "retrieval" and not any(_varies(metric, case, s) for s in sides):
                read = self._moving_results(gate, case, read, sides, has_limit, least)
            if read:
                moving[case.id] = read
        # A case that gets its first score joins the mean, and so thins out the others' change.
        if gate.config.max_drop is not None and (moving or result.value):
            moving |= {id_: subjects for id_, subjects in diluting.items() if subjects}
        return moving

    def _moving_results(
        self,
        gate: Gate,
        case: Case,
        subjects: Sequence[Subject],
        sides: Sequence[Side],
        has_limit: bool,
        least: int,
    ) -> list[Subject]:
        """Scores each side with one more label. `sides` come in pairs, then one for a limit."""
        assert gate.metric is not None
        replies = [side.replies.get(case.id) or Reply() for side in sides]
        scored, values = self._values.get((gate.name, case.id), (None, {}))
        values = values if scored == (case, replies) else {}
        self._values[gate.name, case.id] = (case, replies), values
        due = {
            subject: _flipped(case, subject, least) if subject else case
            for subject in (None, *subjects)
            if subject not in values
        }
        values |= zip(due, _measured(gate.metric, [*due.values()], replies, least), strict=True)

        def figures(own: Sequence[float | None]) -> list[float | None]:
            pairs = zip(own[::2], own[1::2], strict=False)
            changes = [round((after or 0) - (before or 0), 9) for before, after in pairs]
            return [*changes, own[-1] if has_limit else None]

        return [
            subject for subject in subjects if figures(values[subject]) != figures(values[None])
        ]


def _reads(metric: Metric[Any], subject: Subject, case: Case, least: int) -> bool:
    """Whether the metric looks at this kind of label."""
    if subject.kind == "answer":
        return metric.name == REVIEWED_METRIC
    if metric.family == "retrieval":
        return subject.kind == "result"
    bare = structs.replace(case, answers=(), answerable=None, relevant={}, relevant_chunks={})
    labelled = [_flipped(bare, subject, least)]
    if subject.kind == "question":
        labelled = [structs.replace(bare, answers=("?",)), structs.replace(bare, answerable=False)]
    return len({not metric.why_not_applicable(variant, least) for variant in (bare, *labelled)}) > 1


def _flipped(case: Case, subject: Subject, least: int) -> Case:
    """With the result labelled relevant, or not relevant if a model has called it relevant."""
    grade = (case.relevant_chunks or case.relevant).get(subject.chunk or subject.document or "", 0)
    return with_grade(case, subject.document or "", subject.chunk, 0 if grade >= least else least)


def _measured(
    metric: Metric[Any], cases: Sequence[Case], replies: Sequence[Reply], least: int
) -> list[list[float | None]]:
    """For each version of a case, its score with each reply."""
    applies = [not metric.why_not_applicable(case, least) for case in cases]
    scored = (case for case, does in zip(cases, applies, strict=True) if does)
    trials = [Trial(case, reply) for case in scored for reply in replies]
    found = iter(metric.measure(trials, ScoringContext(least)) if trials else ())
    return [[next(found).value if does else None for _ in replies] for does in applies]


def _differ(metric: Metric[Any], case: Case, pairing: Pairing) -> bool:
    """Where both sides gave the same reply, any label scores them alike."""
    sides = pairing.before, pairing.after
    if not all(case.id in side.replies or case.id in side.reworded for side in sides):
        return False
    before, after = (side.replies.get(case.id) or Reply() for side in sides)
    read = ("sources",) if metric.layer == "retrieval" else ("answer", "abstained")
    unlike = any(getattr(before, name) != getattr(after, name) for name in read)
    return unlike or any(_varies(metric, case, side) for side in sides)


def _varies(metric: Metric[Any], case: Case, side: Side) -> bool:
    """Only a side's first reply is at hand, so with repeats that disagree any label may count."""
    score, extra = side.scores.get(metric.name, {}).get(case.id), side.extra.get(metric.name)
    later = (*extra.repeats.get(case.id, ()), *extra.rechecks.get(case.id, ())) if extra else ()
    return case.id in side.reworded or len({*(score.samples if score else ()), *later}) > 1


def _holds_at_both_extremes(
    gate: Gate, result: GateResult, scored_run: ScoredRun, case_ids: Collection[str]
) -> bool:
    """Whether the verdict stays when those cases all go the commit's way, and all go against it."""
    metric, current = gate.metric, scored_run.decision.current
    if metric is None or metric.highest is None or math.isinf(metric.lowest):
        return False
    is_band = gate.config.min is not None and gate.config.max is not None
    if result.verdict not in ("pass", "fail") or is_band:
        return False
    pairings = scored_run.decision.pairings or [Pairing(scored_run.yardstick, current, current)]
    rules = [rule for rule in gate.rules if scored_run.baseline or not rule.needs_baseline]
    for before, after in ((metric.lowest, metric.highest), (metric.highest, metric.lowest)):
        extremes = (
            replace(
                pairing,
                before=_scoring(pairing.before, metric.name, case_ids, before),
                after=_scoring(pairing.after, metric.name, case_ids, after),
            )
            for pairing in pairings
        )
        verdicts = (rule.apply(gate, extreme).verdict for extreme in extremes for rule in rules)
        if worst(verdicts) != result.verdict:
            return False
    return True


def _scoring(side: Side, metric: str, case_ids: Collection[str], value: float) -> Side:
    """The side as if every one of its replies to those cases had scored `value`."""

    def filled(samples: Mapping[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        return {
            id_: (value,) * len(own) if id_ in case_ids else own for id_, own in samples.items()
        }

    column, extra = dict(side.scores.get(metric, {})), side.extra.get(metric, Extra())
    for id_ in column.keys() & set(case_ids):
        if side.replies.get(id_) or id_ in side.reworded:
            samples = (value,) * max(len(column[id_].samples), 1)
            column[id_] = Score(id_, metric, "scored", value, samples)
    extra = Extra(filled(extra.repeats), filled(extra.rechecks))
    return replace(side, scores={**side.scores, metric: column}, extra={metric: extra})
