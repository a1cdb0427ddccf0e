"""Joins the replies that `confirm` added to a side, and tells where the world changed meanwhile.

Drift is a change in the replies of one and the same commit, as when a hosted model is replaced.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

import msgspec

from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.records import Reply, Score
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.pairs import SMALLEST_MOVE, Extra, Pairs
from rag_eval_pipeline.verdict.steadiness import differ, is_noisy

# To leave replies out is strict, since a side would gain by their bad luck. To prefer today's
# replies biases nothing, so less evidence is enough.
_TO_LEAVE_OUT, _TO_PREFER = 0.005, 0.025
# A system that keeps less than this share of its level is down, and has not merely drifted.
_OUTAGE = 0.25

# Metric name to case id to the scores of its replies.
Samples = Mapping[str, Mapping[str, tuple[float, ...]]]


@dataclass(frozen=True)
class Batch:
    """One round's replies from one side."""

    kind: Literal["recheck", "repeat"]
    # The comparison that asked for them, or OWN.
    serves: str
    scores: Samples
    replies: Mapping[str, Reply] = field(default_factory=dict)


# Replies that were given in the side's own run.
OWN = ""


def with_batches(side: Side, batches: Sequence[Batch], yardstick: Yardstick, today: str) -> Side:
    """The side with its further replies, less those that another world gave.

    Where the replies for the comparison `today` have drifted, they take the stored ones' place.
    """
    names = {name for batch in batches for name in batch.scores}
    metrics = [metric for metric in yardstick.metrics if metric.name in names]
    kept, fresh = list[Batch](), [batch for batch in batches if batch.serves == today != OWN]
    for serves in dict.fromkeys(batch.serves for batch in batches if batch not in fresh):
        group = [batch for batch in batches if batch.serves == serves]
        added = _joined(group)
        if serves == OWN:
            is_apart = any(
                _shifted(side, metric, added[metric.name], _TO_LEAVE_OUT) for metric in metrics
            )
            kept += [batch for batch in group if batch.kind == "recheck" or not is_apart]
        elif not _drifted(side, metrics, added, yardstick, _TO_LEAVE_OUT):
            kept += group
    asked = _joined(fresh)
    counts = {id_: len(extra.of(id_)) for extra in asked.values() for id_ in extra.cases}
    side = replace(side, asked_today=counts)
    if drifted := _drifted(side, metrics, asked, yardstick, _TO_PREFER):
        return _as_today(side, metrics, fresh, drifted)
    stored = replace(side, extra=_joined(kept))
    doubted = [
        _contradicted(stored, metric, asked.get(metric.name, Extra()), 1) for metric in metrics
    ]
    return replace(side, extra=_joined([*kept, *fresh]), doubted=set().union(*doubted))


def is_outage(
    level: Side, later: Side, metrics: Iterable[Metric[Any]], kept: float = _OUTAGE
) -> bool:
    """Whether `later` has `kept` less than that share of its `level`, on some metric."""
    for metric in (
        metric for metric in metrics if metric.worst is not None and metric.higher_is_better
    ):
        old, new = (side.scores.get(metric.name, {}) for side in (level, later))
        ids = [id_ for id_ in old.keys() & new.keys() if old[id_].samples]
        had, has = (
            sum((column[id_].value or 0) - metric.lowest for id_ in ids) for column in (old, new)
        )
        if has < kept * had and had > 1:
            return True
    return False


def _joined(batches: Sequence[Batch]) -> dict[str, Extra]:
    found: dict[str, dict[str, dict[str, tuple[float, ...]]]] = {}
    for batch in batches:
        for name, column in batch.scores.items():
            own = found.setdefault(name, {"repeat": {}, "recheck": {}})[batch.kind]
            for id_, samples in column.items():
                own[id_] = (*own.get(id_, ()), *samples)
    return {name: Extra(kinds["repeat"], kinds["recheck"]) for name, kinds in found.items()}


def _drifted(
    side: Side,
    metrics: Sequence[Metric[Any]],
    added: Mapping[str, Extra],
    yardstick: Yardstick,
    level: float,
) -> set[str]:
    """A steady system has drifted if a case changed and stayed so; any other, if the mean did."""
    found: set[str] = set()
    for metric, extra in (
        (metric, added[metric.name]) for metric in metrics if metric.name in added
    ):
        varies = any(differ(extra.of(id_)) for id_ in extra.cases)
        is_steady = not varies and not is_noisy(yardstick.steadiness, metric.name)
        if (is_steady and _contradicted(side, metric, extra, 2)) or _shifted(
            side, metric, extra, level
        ):
            found |= _contradicted(side, metric, extra, 1)
    return found


def _contradicted(side: Side, metric: Metric[Any], extra: Extra, times: int) -> set[str]:
    """The cases with at least so many new replies, none of which scores as a stored one does."""
    column, earlier = side.scores.get(metric.name, {}), side.extra.get(metric.name, Extra())
    return {
        id_
        for id_ in extra.cases & column.keys()
        if column[id_].samples
        and len(extra.of(id_)) >= times
        and all(
            abs(new - old) > SMALLEST_MOVE
            for new in extra.of(id_)
            for old in (*column[id_].samples, *earlier.of(id_))
        )
    }


def _shifted(side: Side, metric: Metric[Any], extra: Extra, level: float) -> bool:
    """Whether the repeats are clearly lower or higher than the first pass."""
    column = side.scores.get(metric.name, {})
    ids = [id_ for id_ in extra.repeats if id_ in column and column[id_].samples]
    first, later = [column[id_].samples for id_ in ids], [extra.repeats[id_] for id_ in ids]
    ways = Pairs(metric, ids, first, later), Pairs(metric, ids, later, first)
    return bool(ids) and any(pairs.shows_drop(level) for pairs in ways)


def _as_today(
    side: Side, metrics: Sequence[Metric[Any]], fresh: Sequence[Batch], drifted: Collection[str]
) -> Side:
    """Each case's first reply of today stands where its stored one stood."""
    scores, extra = {name: dict(column) for name, column in side.scores.items()}, {}
    for name, added in _joined(fresh).items():
        repeats, rechecks = dict(added.repeats), dict(added.rechecks)
        for id_ in added.cases & scores[name].keys():
            kind = repeats if id_ in repeats else rechecks
            first, kind[id_] = kind[id_][:1], kind[id_][1:]
            stored = scores[name][id_]
            scores[name][id_] = _rescored(stored, first) if stored.samples else stored
        extra[name] = Extra(
            *({id_: own for id_, own in kind.items() if own} for kind in (repeats, rechecks))
        )
    replies = {id_: reply for batch in reversed(fresh) for id_, reply in batch.replies.items()}
    shown = {id_: replies.get(id_, reply) for id_, reply in side.replies.items()}
    today = replace(side, replies=shown, scores=scores, extra=extra, drifted=set(drifted))
    is_down, was_down = is_outage(side, today, metrics), is_outage(today, side, metrics)
    return replace(today, is_down=is_down, was_down=was_down)


def _rescored(score: Score, samples: tuple[float, ...]) -> Score:
    return msgspec.structs.replace(score, value=fmean(samples), samples=samples, note="", detail={})
