"""The rules that need no baseline: `min` and `max`, on the mean, a percentile or each case."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, cast

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.errors import ConfigError, counted, some_of
from rag_eval_pipeline.metrics.base import TOLERANCE, Metric
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.verdict.comparison import Pairing
from rag_eval_pipeline.verdict.gates import Gate, GateResult, Rule, Verdict
from rag_eval_pipeline.verdict.summary import ceilings


class Limits(Rule):
    """`min` and `max`. An error, or a score that the baseline had, counts as the worst value."""

    keys = ("min", "max")

    def check(self, gate: Gate, cases: Sequence[Case], min_grade: int, repeats: int) -> list[str]:
        check_gate_can_pass(gate, cases, min_grade)
        return list(filter(None, [_why_never_missed(gate)]))

    def apply(self, gate: Gate, pairing: Pairing) -> GateResult:
        metric, cases = cast(Metric[Any], gate.metric), gate.covered_in(pairing)
        scores, lost = pairing.after.scores[metric.name], set(pairing.pairs(metric).lost)
        covered = [scores[case.id] for case in cases if case.id in scores]
        values = {score.case_id: score.value for score in covered if score.value is not None}
        errored = [
            score.case_id for score in covered if score.status == "error" or score.case_id in lost
        ]
        if gate.config.each:
            return _each_within(gate, values, errored)
        if gate.config.percentile is None:
            return _level_within(gate, metric, list(values.values()), errored, "case")
        # The mean of a case's repeats would hide the slow one among them.
        replies = [value for score in covered for value in score.samples]
        repeats = round(len(replies) / len(values))
        noun = "case" if len(replies) == len(values) else "sample"
        result = _level_within(gate, metric, replies, errored * repeats, noun)
        result.cases = len(values) + len(errored)
        if result.verdict == "fail":
            beyond = (
                score for score in covered if any(_breach(gate.config, v) for v in score.samples)
            )
            result.failing_cases = [score.case_id for score in beyond] + errored
        return result


def check_gate_can_pass(gate: Gate, cases: Sequence[Case], min_grade: int) -> None:
    """Raise for a `min` or `max` that not even a perfect system could meet."""
    limits, metric = gate.config, gate.metric
    if metric is None:
        return
    too_high = limits.min is not None and metric.highest is not None and limits.min > metric.highest
    if too_high or (limits.max is not None and limits.max < metric.lowest):
        top = "" if metric.highest is None else f" to {metric.highest:g}"
        raise ConfigError(
            f"The gate '{gate.name}' can never pass: "
            f"{metric.name} runs from {metric.lowest:g}{top}.",
            "Give the limit on that scale, not as a percentage.",
        )
    tops = ceilings(metric, gate.covered(cases), min_grade) if limits.min is not None else {}
    if limits.min is None or not tops:
        return
    tightest = min(tops, key=tops.__getitem__)
    attainable = tops[tightest] if limits.each else _level(limits, list(tops.values()))
    if limits.min > attainable + TOLERANCE:
        where = f"on the case '{tightest}'" if limits.each else "on average"
        where = where if limits.percentile is None else "at that percentile"
        raise ConfigError(
            f"The gate '{gate.name}' can never pass: a perfect system would score "
            f"{attainable:.3f} {where}, the ceiling that the number of relevant documents sets "
            f"for a list of {metric.depth}.",
            f"Gate on CappedRecall@{metric.depth}, which divides by min(k, relevant), "
            "or lower 'min'.",
        )


def _why_never_missed(gate: Gate) -> str | None:
    """For a `min` or `max` that no value could miss."""
    limits, metric = gate.config, gate.metric
    if metric is None or metric.highest is None:
        return None
    too_low = limits.min is not None and limits.min < metric.lowest
    if too_low or (limits.max is not None and limits.max > metric.highest):
        return (
            f"A limit of the gate '{gate.name}' can never be missed: {metric.name} runs from "
            f"{metric.lowest:g} to {metric.highest:g}. Give it on that scale, not as a percentage."
        )
    return None


def _level(limits: GateConfig, values: list[float]) -> float:
    """The mean, or the percentile, interpolated between the two nearest values."""
    if limits.percentile is None:
        return fmean(values)
    ordered, place = sorted(values), (len(values) - 1) * limits.percentile / 100
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def _level_within(
    gate: Gate, metric: Metric[Any], known: list[float], errored: Sequence[str], noun: str
) -> GateResult:
    limits = gate.config
    top = max(known) if metric.highest is None else metric.highest
    bottom = min(0.0, *known) if math.isinf(metric.lowest) else metric.lowest
    # Whichever limit is set, errors must not be what lets the mean meet it.
    fills = [bottom] * (limits.min is not None) + [top] * (limits.max is not None)
    levels = [_level(limits, known + [fill] * len(errored)) for fill in fills]
    level = next((level for level in levels if _breach(limits, level)), levels[0])
    breach, total = _breach(limits, level), len(known) + len(errored)
    what = "mean" if limits.percentile is None else f"p{limits.percentile:g}"
    shown = f"{level:.6f}" if metric.family == "cost" and level < 0.01 else f"{level:.4f}"
    message = f"The {what} of {counted(total, noun)} is {shown}, {breach or 'within the limit'}."
    if errored:
        message += f" Errors and lost scores ({len(errored):,}) count as the worst value."
    return gate.result("fail" if breach else "pass", message, value=level, cases=total)


def _breach(limits: GateConfig, value: float) -> str | None:
    if limits.min is not None and value < limits.min - TOLERANCE:
        return f"below the minimum of {limits.min:g}"
    if limits.max is not None and value > limits.max + TOLERANCE:
        return f"above the maximum of {limits.max:g}"
    return None


def _each_within(gate: Gate, values: Mapping[str, float], errored: list[str]) -> GateResult:
    failing = [
        case_id for case_id, value in values.items() if _breach(gate.config, value)
    ] + errored
    total = len(values) + len(errored)
    extreme = (max if gate.config.min is None else min)(values.values())
    message = f"All {total:,} cases are within the limit."
    if failing:
        message = f"{len(failing):,} of {total:,} cases miss the limit: {some_of(failing)}."
    verdict: Verdict = "fail" if failing else "pass"
    return gate.result(verdict, message, value=extreme, cases=total, failing_cases=failing)
