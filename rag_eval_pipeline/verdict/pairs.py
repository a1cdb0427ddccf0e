"""One metric on the same cases, before and after."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import msgspec

from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.records import Score
from rag_eval_pipeline.verdict.statistics import (
    Group,
    Samples,
    drop_p_value,
    largest_plausible_drop,
    mean_interval,
    permuted_normal,
    units,
)

# Encoders differ by less than this between machines, and a committed baseline is rounded.
SMALLEST_MOVE = 1e-5


class MetricChange(msgspec.Struct, kw_only=True):
    """Over the shared cases, with all pooled repeats. `delta` is after minus before."""

    before: float
    after: float
    delta: float
    interval: tuple[float, float] | None
    cases: int
    worse: int
    better: int


@dataclass(frozen=True)
class Extra:
    """One side's scores on one metric from the replies that `confirm` added, by case id."""

    # Planned without a look at this side's replies, and so fit for a mean.
    repeats: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    # Asked because the case had moved.
    rechecks: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    @property
    def cases(self) -> set[str]:
        return {*self.repeats, *self.rechecks}

    def of(self, case_id: str) -> tuple[float, ...]:
        return (*self.repeats.get(case_id, ()), *self.rechecks.get(case_id, ()))

    def only(self, keeps: Callable[[str], bool]) -> "Extra":
        kinds = (self.repeats, self.rechecks)
        return Extra(*({id_: own for id_, own in kind.items() if keeps(id_)} for kind in kinds))


@dataclass
class Pairs:
    metric: Metric[Any]
    ids: list[str] = field(default_factory=list)
    before: list[tuple[float, ...]] = field(default_factory=list)
    after: list[tuple[float, ...]] = field(default_factory=list)
    # Scored before but not now, and so given the worst value.
    lost: list[str] = field(default_factory=list)
    # The baseline's scores that are errors.
    unscored: list[Score] = field(default_factory=list)
    # By case id.
    groups: Mapping[str, Group] = field(default_factory=dict)
    extra: tuple[Extra, Extra] = (Extra(), Extra())
    # From earlier runs: how many cases came again alike, or less than none if one did not.
    agreeing: int = 0
    # The earlier side was known to be steady, and so stored no repeats.
    was_steady: bool = False
    # The cases that each deployment draws anew. They have no `extra`.
    redrawn: Collection[str] = ()
    # Gains that came with a worse outcome. These cases are taken not to have moved.
    set_aside: Collection[str] = ()

    @cached_property
    def units(self) -> list[list[int]] | None:
        return units(map(self.groups.get, self.ids))

    @cached_property
    def with_repeats(self) -> "Pairs":
        """With every reply that biases no mean."""
        if not any(extra.repeats for extra in self.extra):
            return self
        before, after = (
            [(*own, *extra.repeats.get(id_, ())) for id_, own in zip(self.ids, side, strict=True)]
            for side, extra in zip((self.before, self.after), self.extra, strict=True)
        )
        return replace(self, before=before, after=after, extra=(Extra(), Extra()))

    @cached_property
    def largest_drop(self) -> float:
        """The upper bound on the mean drop, on these and other such questions."""
        top = math.inf if self.metric.highest is None else self.metric.highest
        return min(largest_plausible_drop(self.drops, self.units), top - self.metric.lowest)

    @property
    def unit_drops(self) -> list[float]:
        return [fmean(self.drops[at] for at in unit) for unit in self.units or ()] or self.drops

    @cached_property
    def clearly_no_drop(self) -> bool:
        """Whether a rough test is so far from any level that an exact one is not worth making."""
        varying = [(a, b) for a, b in zip(*self._tested, strict=True) if min(*a, *b) < max(*a, *b)]
        return (
            sum(self.drops) <= 0
            or not varying
            or (len(varying) > 5 and permuted_normal(varying) > 0.15)
        )

    @cached_property
    def drops(self) -> list[float]:
        """For each case, how much worse it got, whichever way the metric points."""
        moves = (fmean(old) - fmean(new) for old, new in zip(self.before, self.after, strict=True))
        return [self._sign * move if abs(move) > SMALLEST_MOVE else 0.0 for move in moves]

    @property
    def worse(self) -> list[str]:
        """Largest drop first."""
        drops = {id_: drop for id_, drop in zip(self.ids, self.drops, strict=True) if drop > 0}
        return sorted(drops, key=drops.__getitem__, reverse=True)

    @property
    def better(self) -> list[str]:
        return [id_ for id_, drop in zip(self.ids, self.drops, strict=True) if drop < 0]

    @property
    def could_lose(self) -> list[float]:
        """What each case that can still break would lose. The metric must have a worst value."""
        losses = (abs(fmean(old) - (self.metric.worst or 0)) for old in self.before)
        return [loss for loss in losses if loss > SMALLEST_MOVE]

    def only(self, case_ids: Collection[str]) -> "Pairs":
        places = [place for place, id_ in enumerate(self.ids) if id_ in case_ids]
        return replace(
            self,
            ids=[self.ids[place] for place in places],
            before=[self.before[place] for place in places],
            after=[self.after[place] for place in places],
            lost=[id_ for id_ in self.lost if id_ in case_ids],
            unscored=[score for score in self.unscored if score.case_id in case_ids],
        )

    def without_gains(self, case_ids: Collection[str]) -> "Pairs":
        """With those of these cases that gained taken not to have moved."""
        aside = set(self.better).intersection(case_ids)
        if not aside:
            return self
        sides = zip(self.ids, self.before, self.after, strict=True)
        after = [old if id_ in aside else new for id_, old, new in sides]
        old, new = (extra.only(lambda id_: id_ not in aside) for extra in self.extra)
        return replace(self, after=after, extra=(old, new), set_aside=aside)

    def shows_drop(self, level: float) -> bool:
        return not self.clearly_no_drop and self.p_value(1)[0] <= level

    def p_value(self, gates: int) -> tuple[float, float]:
        """The p-value that the mean has dropped, and its level among so many `gates`."""
        p_value, level = self._test
        return p_value, level / gates

    @cached_property
    def _test(self) -> tuple[float, float]:
        return drop_p_value(*self._tested)

    @cached_property
    def _tested(self) -> tuple[Samples, Samples]:
        # Differences too small to count as a move must not count as evidence either.
        after = [
            old if not drop and len(old) == len(new) == 1 else new
            for old, new, drop in zip(self.before, self.after, self.drops, strict=True)
        ]
        return self._by_unit(self._oriented(self.before)), self._by_unit(self._oriented(after))

    def _by_unit(self, samples: Samples) -> Samples:
        """A group's scores are added up, repeat by repeat."""
        summed = []
        for unit in self.units or ():
            count = min(len(samples[at]) for at in unit)
            summed.append(
                [sum(fmean(samples[at][turn::count]) for at in unit) for turn in range(count)]
            )
        return summed or samples

    def change(self) -> MetricChange:
        deltas = [-self._sign * drop + 0.0 for drop in self.drops]
        reach = None if self.metric.highest is None else self.metric.highest - self.metric.lowest
        return MetricChange(
            before=fmean(map(fmean, self.before)),
            after=fmean(map(fmean, self.after)),
            delta=fmean(deltas),
            interval=mean_interval(
                deltas, -math.inf if reach is None else -reach, reach, self.units
            ),
            cases=len(deltas),
            worse=sum(drop > 0 for drop in self.drops),
            better=sum(drop < 0 for drop in self.drops),
        )

    @property
    def _sign(self) -> int:
        return 1 if self.metric.higher_is_better else -1

    def _oriented(self, samples: Samples) -> Samples:
        return [[self._sign * value for value in repeats] for repeats in samples]


def pair_scores(
    metric: Metric[Any],
    case_ids: Iterable[str],
    before: Mapping[str, Score],
    after: Mapping[str, Score],
) -> Pairs:
    """Both sides share their labels, so a case that lost its score lost it through its reply."""
    pairs, worst = Pairs(metric), metric.worst
    if worst is None:
        seen = (value for score in (*before.values(), *after.values()) for value in score.samples)
        worst = min([0.0, *seen]) if metric.higher_is_better else max(seen, default=0.0)
    for case_id in case_ids:
        old, new = before.get(case_id), after.get(case_id)
        if old is None or new is None or old.status == "not_applicable":
            continue
        if old.status == "error":
            pairs.unscored.append(old)
            continue
        if not new.samples:
            pairs.lost.append(case_id)
        pairs.ids.append(case_id)
        pairs.before.append(old.samples)
        pairs.after.append(new.samples or (worst,) * len(old.samples))
    return pairs
