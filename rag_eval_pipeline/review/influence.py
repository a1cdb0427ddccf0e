"""Which open items can still change a gate. A gate with none is settled.

It errs towards "can": telling a reviewer to stop too early would leave a wrong verdict standing.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from rag_eval_pipeline.inputs.label_file import Subject, wording_of
from rag_eval_pipeline.metrics.base import Metric, ScoringContext, Trial
from rag_eval_pipeline.metrics.judged import REVIEWED_METRIC
from rag_eval_pipeline.records import Case, Reply, Score
from rag_eval_pipeline.review.items import with_grade
from rag_eval_pipeline.review.stored_run import Standing
from rag_eval_pipeline.verdict.comparison import Pairing, Side
from rag_eval_pipeline.verdict.gates import Gate, GateResult, worst
from rag_eval_pipeline.verdict.pairs import Extra


class Influence:
    """Keeps each case's figures between calls, so that a label costs only its own case."""

    def __init__(self) -> None:
        # By gate and case: what was scored, and the scores with each subject's label or with none.
        self._values: dict[tuple[str, str], tuple[object, dict[Any, list[float | None]]]] = {}

    def by_gate(self, standing: Standing, subjects: Iterable[Subject]) -> dict[str, set[str]]:
        """For each gate's name, the ids of the open `subjects` that can change its verdict."""
        by_wording = defaultdict(list)
        for subject in subjects:
            by_wording[subject.asked].append(subject)
        by_case = {case.id: by_wording[wording_of(case)] for case in standing.yardstick.cases}
        results = {result.name: result for result in standing.decision.gates}
        found = {}
        for gate in standing.scorer.suite.gates:
            moving = self._moving(gate, results[gate.name], standing, by_case)
            if moving and _holds_at_both_extremes(gate, results[gate.name], standing, moving):
                moving = {}
            found[gate.name] = {subject.id for own in moving.values() for subject in own}
        return found

    def _moving(
        self,
        gate: Gate,
        result: GateResult,
        standing: Standing,
        by_case: Mapping[str, list[Subject]],
    ) -> dict[str, list[Subject]]:
        """By case id, the subjects whose label would move the gate's figure."""
        metric, decision, least = gate.metric, standing.decision, standing.yardstick.min_grade
        if metric is None:
            if gate.config.max_removed is not None:
                # A case that has lost all its labels counts as removed.
                return {id_: by_case.get(id_, []) for id_ in result.failing_cases}
            reads_labels = any(rule.reads == "golden set" for rule in gate.rules)
            return dict(by_case) if reads_labels else {}
        has_limit = any(not rule.needs_baseline for rule in gate.rules)
        pairings = decision.pairings if gate.needs_baseline else []
        cases = gate.covered_in(pairings[0]) if pairings else gate.covered(standing.yardstick.cases)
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
    return len({not metric.why_not_applicable(one, least) for one in (bare, *labelled)}) > 1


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
    gate: Gate, result: GateResult, standing: Standing, case_ids: Collection[str]
) -> bool:
    """Whether the verdict stays when those cases all go the commit's way, and all go against it."""
    metric, current = gate.metric, standing.decision.current
    if metric is None or metric.highest is None or math.isinf(metric.lowest):
        return False
    is_band = gate.config.min is not None and gate.config.max is not None
    if result.verdict not in ("pass", "fail") or is_band:
        return False
    pairings = standing.decision.pairings or [Pairing(standing.yardstick, current, current)]
    rules = [rule for rule in gate.rules if standing.baseline or not rule.needs_baseline]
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
