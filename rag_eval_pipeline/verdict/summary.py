"""From per-case scores to a metric's figures, always with the number of cases behind them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean, median, quantiles
from typing import Any

import msgspec

from rag_eval_pipeline.metrics.base import Family, Layer, Metric
from rag_eval_pipeline.records import Case, Outcome, Score
from rag_eval_pipeline.verdict.corrected_mean import CorrectedMean, corrected_mean
from rag_eval_pipeline.verdict.statistics import group_of, mean_interval, units


class MetricSummary(msgspec.Struct, kw_only=True):
    mean: float | None
    scored: int
    not_applicable: int
    errors: int
    # Of the mean, at 95%.
    interval: tuple[float, float] | None
    median: float | None
    # Scored cases that reach the threshold.
    passed: int
    threshold: float | None
    # The mean of a perfect system, where the labels can hold it below the metric's top.
    ceiling: float | None
    layer: Layer
    family: Family
    higher_is_better: bool
    # Where people have marked a random sample of the judged answers.
    corrected: CorrectedMean | None = None


class Latency(msgspec.Struct):
    p50: float
    p95: float


def summarize_latency(outcomes: Iterable[Outcome]) -> Latency | None:
    times = [
        outcome.latency_ms
        for outcome in outcomes
        if outcome.reply and outcome.latency_ms is not None
    ]
    if len(times) < 2:
        return Latency(times[0], times[0]) if times else None
    return Latency(median(times), quantiles(times, n=20, method="inclusive")[-1])


def summarize(
    metric: Metric[Any], cases: Sequence[Case], scores: Sequence[Score], min_grade: int
) -> MetricSummary:
    """`scores` are those of `cases`, in the same order."""
    counts = Counter(score.status for score in scores)
    scored = [
        (case, score.value)
        for case, score in zip(cases, scores, strict=True)
        if score.value is not None
    ]
    values = [value for _, value in scored]
    limits = ceilings(metric, [case for case, _ in scored], min_grade)
    return MetricSummary(
        mean=fmean(values) if values else None,
        scored=counts["scored"],
        not_applicable=counts["not_applicable"],
        errors=counts["error"],
        interval=mean_interval(
            values, metric.lowest, metric.highest, units(group_of(case) for case, _ in scored)
        ),
        median=median(values) if values else None,
        passed=sum(metric.passes_case(value, case, min_grade) for case, value in scored),
        threshold=metric.threshold,
        ceiling=fmean(limits.values()) if limits else None,
        layer=metric.layer,
        family=metric.family,
        higher_is_better=metric.higher_is_better,
        corrected=corrected_mean(cases, scores),
    )


def ceilings(metric: Metric[Any], cases: Sequence[Case], min_grade: int) -> dict[str, float]:
    """Case id to the most that it can score; empty for a metric without ceilings."""
    applicable = (case for case in cases if not metric.why_not_applicable(case, min_grade))
    found = ((case.id, metric.ceiling(case, min_grade)) for case in applicable)
    return {case_id: ceiling for case_id, ceiling in found if ceiling is not None}
