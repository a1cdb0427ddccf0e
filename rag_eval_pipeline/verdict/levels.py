"""The level that a commit has earned. No later attempt lowers it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from rag_eval_pipeline.metrics.base import TOLERANCE, Metric
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.verdict.comparison import Pairing, Side, Yardstick
from rag_eval_pipeline.verdict.drift import is_outage
from rag_eval_pipeline.verdict.pairs import Extra

# Strict, since a healthy attempt that is left out raises the level by its own bad luck.
_CLEARLY = 0.005


def sound_attempts(
    attempts: Mapping[str, Side], yardstick: Yardstick, metrics: Sequence[Metric[Any]]
) -> list[str]:
    """The ids of the attempts that are not clearly worse than the best, as in an outage."""
    unsound = set()
    for metric in metrics:
        means = {id_: _oriented_mean(side, metric) for id_, side in attempts.items()}
        best = max(means, key=means.__getitem__)
        for id_, side in attempts.items():
            if means[id_] < means[best] - TOLERANCE:
                pairs = Pairing(yardstick, attempts[best], side).pairs(metric)
                if pairs.worse and pairs.p_value(1)[0] <= _CLEARLY:
                    unsound.add(id_)
    return [id_ for id_ in attempts if id_ not in unsound] or list(attempts)


def is_lower(
    side: Side, than: Side, yardstick: Yardstick, metrics: Collection[Metric[Any]]
) -> bool:
    pairing = Pairing(yardstick, than, side)
    return any(sum(pairing.pairs(metric).drops) > TOLERANCE for metric in metrics)


def was_in_an_outage(
    level: Side, failed: Side, current: Side, yardstick: Yardstick, metrics: Sequence[Metric[Any]]
) -> bool:
    """Whether `failed` is no measure of what `current`, which starts from it, has inherited.

    It is none if `current` does better, and `failed` had lost half its level or returned nothing.
    """
    lost, mended = _lost_and_mended(level, failed, current, yardstick, metrics)
    replies = (failed.replies.get(id_) for id_ in lost)
    empty = sum(reply is None or (not reply.sources and is_refusal(reply)) for reply in replies)
    return bool(mended) and (2 * empty > len(lost) or is_outage(level, failed, metrics, 0.5))


def shares_drift(
    level: Side, night: Side, current: Side, yardstick: Yardstick, metrics: Sequence[Metric[Any]]
) -> bool:
    """Whether `current` shows most of what a monitoring run lost, and that was no outage."""
    lost, mended = _lost_and_mended(level, night, current, yardstick, metrics)
    return 2 * len(mended) <= len(lost) and not is_outage(level, night, metrics)


def _lost_and_mended(
    level: Side, lower: Side, current: Side, yardstick: Yardstick, metrics: Sequence[Metric[Any]]
) -> tuple[set[str], set[str]]:
    fall, change = Pairing(yardstick, level, lower), Pairing(yardstick, lower, current)
    lost = {id_ for metric in metrics for id_ in fall.pairs(metric).worse}
    return lost, lost & {id_ for metric in metrics for id_ in change.pairs(metric).better}


def moved_cases(
    before: Side, after: Side, yardstick: Yardstick, metrics: Sequence[Metric[Any]]
) -> set[str]:
    paired = map(Pairing(yardstick, before, after).pairs, metrics)
    return {id_ for pairs in paired for id_ in (*pairs.worse, *pairs.better)}


def combined(first: Side, *others: Side) -> Side:
    """One side, with each case as the first of these has it."""
    for side in others:
        new = side.replies.keys() - first.replies.keys()
        scores = {name: dict(column) for name, column in first.scores.items()}
        for name, column in side.scores.items():
            scores.setdefault(name, {}).update((id_, column[id_]) for id_ in new & column.keys())
        extra = dict(first.extra)
        for name, added in side.extra.items():
            own, theirs = extra.get(name, Extra()), added.only(new.__contains__)
            extra[name] = Extra(
                {**own.repeats, **theirs.repeats}, {**own.rechecks, **theirs.rechecks}
            )
        then = {case.id: case for case in first.cases_then}
        first = replace(
            first,
            cases_then=list(
                (then | {case.id: case for case in side.cases_then if case.id in new}).values()
            ),
            replies={**first.replies, **{id_: side.replies[id_] for id_ in new}},
            scores=scores,
            extra=extra,
            origins={**first.origins, **dict.fromkeys(new, side.name)},
            asked_today={**side.asked_today, **first.asked_today},
            doubted={*first.doubted, *new.intersection(side.doubted)},
            drifted={*first.drifted, *new.intersection(side.drifted)},
        )
    return first


def _oriented_mean(side: Side, metric: Metric[Any]) -> float:
    values = [score.value for score in side.scores[metric.name].values() if score.value is not None]
    return fmean(values) * (1 if metric.higher_is_better else -1) if values else float("-inf")
