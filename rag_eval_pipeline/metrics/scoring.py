"""Scores every case on a metric: a value, not applicable, or an error."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import msgspec

from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.metrics.base import Measurement, Metric, ScoringContext, Trial
from rag_eval_pipeline.records import Case, Outcome, Score

# An answer or a reference that a model failed to write is an error, not an absent one.
# The reason stands under this key, in the metadata of the reply or the case.
UNWRITTEN = "rag_eval.unwritten"


def as_if_written(case: Case) -> Case:
    """The case with a stand-in for an unwritten reference, to find the metrics meant for it."""
    if UNWRITTEN not in case.metadata:
        return case
    return msgspec.structs.replace(case, answers=("unwritten",), answer_origin="model-generated")


NOT_ASKED = "the stored replies do not cover this case as it is worded now; run without --rescore"


def score_cases(
    metric: Metric[Any],
    cases: Sequence[Case],
    outcomes: Mapping[str, Sequence[Outcome]],
    context: ScoringContext,
    k: int | None = None,
) -> list[Score]:
    """One score for each case, in order. `outcomes` holds each case's repeats, `k` their depth."""
    found: dict[str, list[Measurement]] = {}
    trials = []
    for case in cases:
        repeats = outcomes.get(case.id, ())
        if settled := _settled(metric, case, repeats, context.min_grade, k):
            found[case.id] = [settled]
        if not settled or (settled.status == "error" and metric.worst_reply_counts):
            trials += [
                Trial(case, outcome.reply, outcome.latency_ms, outcome.first_token_ms)
                for outcome in repeats
                if outcome.reply
            ]
    for trial, measurement in zip(trials, _measure(metric, trials, context), strict=True):
        found.setdefault(trial.case.id, []).append(measurement)
    if metric.worst_reply_counts:
        found = {id_: [_worst(measurements)] for id_, measurements in found.items()}
    return [_combine(case.id, metric.name, found[case.id]) for case in cases]


def severity(result: Score | Measurement) -> int:
    """For a metric whose worst reply counts: a 0 is worse than an error, and that than a pass."""
    return 2 if result.value == 0 else int(result.status == "error")


def _worst(measurements: Sequence[Measurement]) -> Measurement:
    worst = max(measurements, key=severity)
    failed = sum(measurement.value == 0 for measurement in measurements)
    if failed and len(measurements) > 1:
        return replace(worst, note=f"in {failed} of {len(measurements)} replies, {worst.note}")
    return worst


def _settled(
    metric: Metric[Any], case: Case, repeats: Sequence[Outcome], min_grade: int, k: int | None
) -> Measurement | None:
    """The case's result, where the metric need not or cannot look at the replies."""
    if why := metric.why_not_applicable(case, min_grade):
        if UNWRITTEN in case.metadata and not metric.why_not_applicable(
            as_if_written(case), min_grade
        ):
            return Measurement.error(str(case.metadata[UNWRITTEN]))
        return Measurement.not_applicable(why)
    if not repeats:
        return Measurement.error(NOT_ASKED)
    if k is not None and (metric.depth or 0) > k:
        return Measurement.error(
            f"{metric.name} looks deeper than the {k} results that were asked for; "
            "evaluate that commit again, without --rescore"
        )
    for outcome in repeats:
        if outcome.reply is None:
            return Measurement.error(outcome.error or "no reply")
        if metric.layer == "answer" and UNWRITTEN in outcome.reply.metadata:
            return Measurement.error(str(outcome.reply.metadata[UNWRITTEN]))
    return None


def _measure(
    metric: Metric[Any], trials: Sequence[Trial], context: ScoringContext
) -> Sequence[Measurement]:
    try:
        return metric.measure(trials, context) if trials else []
    except RagEvalError as error:
        # A model that cannot be loaded costs its own metric, and no other.
        return [Measurement.error(str(error))] * len(trials)


def _combine(case_id: str, metric: str, measurements: Sequence[Measurement]) -> Score:
    for found in measurements:
        if found.status == "error":
            return Score(case_id, metric, "error", note=found.note, detail=found.detail)
        if found.status == "scored" and (found.value is None or not math.isfinite(found.value)):
            return Score(case_id, metric, "error", note=f"the metric returned {found.value}")
    samples = tuple(float(found.value) for found in measurements if found.value is not None)
    # Reports show the first reply, so the note and detail are its own.
    first = measurements[0]
    if not samples:
        return Score(case_id, metric, "not_applicable", note=first.note, detail=first.detail)
    return Score(case_id, metric, "scored", fmean(samples), samples, first.note, first.detail)
