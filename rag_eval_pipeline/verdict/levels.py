"""The level that a commit has earned: a real gain raises it, and no later attempt lowers it."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from rag_eval_pipeline.metrics.base import TOLERANCE, Metric
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.verdict.comparison import Pairing, Side, Yardstick
from rag_eval_pipeline.verdict.confirmation import Sorting, moves_of
from rag_eval_pipeline.verdict.decide import Decision
from rag_eval_pipeline.verdict.drift import is_outage
from rag_eval_pipeline.verdict.pairs import Extra, Pairs
from rag_eval_pipeline.verdict.rules.default import margins_for
from rag_eval_pipeline.verdict.statistics import FALSE_ALARMS

# Every commit is a chance to be lucky, and a lucky anchor fails the harmless commits after it.
_BY_CHANCE = 0.003


def gains_over(
    decision: Decision, anchors: Iterable[tuple[str, Collection[str]]]
) -> dict[str, list[str]]:
    """By metric, the anchors that the commit has gained on. Each comes with what it holds."""
    pairings = {
        pairing.before.name: pairing
        for pairing in (decision.baseline, *decision.anchors)
        if pairing
    }
    found: dict[str, list[str]] = {}
    for commit, held in anchors:
        pairing = pairings.get(commit)
        for metric in {gate.metric for gate in decision.held} if pairing else ():
            # Times move together within a run, so a quiet minute would look like a gain.
            is_held = metric and metric.name in held and metric.family != "speed"
            if pairing and metric and is_held and has_gained(pairing, metric):
                found.setdefault(metric.name, []).append(commit)
    return dict(sorted(found.items()))


def has_gained(pairing: Pairing, metric: Metric[Any]) -> bool:
    """Whether undoing the change would fail a default gate, and luck is ruled out."""
    pairs = pairing.pairs(metric)
    if not pairs.better:
        return False
    back = _way_back(pairs)
    forward = Sorting(pairs, FALSE_ALARMS)
    if not forward.is_steady:
        whole, sorting = back.with_repeats, Sorting(back, _BY_CHANCE)
        if sorting.confirmed and sorting.confirmed_drop > 0 and sum(whole.drops) > 0:
            return True
        return math.fsum(whole.drops) > 0 and whole.shows_drop(_BY_CHANCE)
    moves = [move for move in moves_of(back) if move.id not in pairs.redrawn]
    churn = sum(move.drop**2 for move in moves if move.drop < 0)
    churn += sum(move.drop**2 for move in forward.unstable) / 2
    margins = margins_for(back, len(pairing.shared), moves, churn / (forward.reach or 1) ** 2, 1)
    return sum(move.drop for move in moves) / len(back.ids) > margins.confirmed + TOLERANCE


def _way_back(pairs: Pairs) -> Pairs:
    old, new = pairs.extra
    turned = replace(pairs, before=pairs.after, after=pairs.before, extra=(new, old))
    # Only the way forward tells whether the system is steady.
    return replace(turned, agreeing=-1, was_steady=False)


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
        # That another commit was asked today says nothing of this one's own cases.
        counted = side.asked_today if side.name == first.name else new
        asked = {id_: count for id_, count in side.asked_today.items() if id_ in counted}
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
            asked_today={**asked, **first.asked_today},
            doubted={*first.doubted, *new.intersection(side.doubted)},
            drifted={*first.drifted, *new.intersection(side.drifted)},
        )
    return first


def _oriented_mean(side: Side, metric: Metric[Any]) -> float:
    values = [score.value for score in side.scores[metric.name].values() if score.value is not None]
    return fmean(values) * (1 if metric.higher_is_better else -1) if values else float("-inf")
