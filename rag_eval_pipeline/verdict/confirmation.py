"""Sorts the cases that moved into really worse, really better and unstable.

A case is picked by its first reply on each side, so only its later replies are evidence. The
evidence is an e-value, which holds however often it is looked at. See docs/confirming.md.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any

from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.verdict.pairs import SMALLEST_MOVE, Pairs
from rag_eval_pipeline.verdict.statistics import CONFIDENCE, normal_quantile, spread
from rag_eval_pipeline.verdict.steadiness import SAMPLE, differ

# The evidence that one case needs: 1 in 20 by chance.
_FOR_A_CASE = 20
# Beta priors on how often a case passes before it breaks, and after.
_WORKING, _BROKEN = (3, 0.3), (0.15, 3)
# A case looks broken while it passes at most this often, and this much less often than it did.
_SELDOM, _GAP = 0.2, 0.25
# A move of less than this share of the scale is no break. If noisy, it is left to the mean.
_LARGE_MOVE = 0.25
# In a steady system, so many of the cases that moved are asked again, and stand for the others.
MOVES_TRIED = 10
# The repeats that a side would have stored, had it not been known to be steady.
_SPARED_REPEATS = 3


@dataclass(frozen=True)
class Move:
    """One case's replies on both sides, each side's first reply first. Higher is better."""

    id: str
    before: tuple[float, ...]
    after: tuple[float, ...]
    # Replies above this count as good. It depends only on the two first ones.
    cut: float
    # Further replies like its first that the earlier side is credited with.
    spared: int = 0

    def means(self, metric: Metric[Any]) -> tuple[float, float]:
        sign = 1 if metric.higher_is_better else -1
        return sign * fmean(self.before) + 0.0, sign * fmean(self.after) + 0.0

    def is_break(self, metric: Metric[Any]) -> bool:
        """Whether the case lost most of what it had, and that was not little."""
        if metric.worst is None or metric.highest is None:
            return False
        had = abs(self.means(metric)[0] - metric.worst)
        return self.drop > had / 2 + SMALLEST_MOVE and self.drop >= _LARGE_MOVE * reach_of(metric)

    @cached_property
    def drop(self) -> float:
        moved = fmean(self.before) - fmean(self.after)
        return moved if abs(moved) > SMALLEST_MOVE else 0.0

    @cached_property
    def varies(self) -> bool:
        return differ(self.before) or differ(self.after)

    @property
    def was_worse_at_first(self) -> bool:
        return self.before[0] - self.after[0] > SMALLEST_MOVE

    @cached_property
    def evidence(self) -> float:
        """Against "both sides are alike", for the direction in which the case moved."""
        old, new = self._later
        return _e_value(old, new) if self.drop >= 0 else _e_value(new, old)

    @property
    def evidence_of_a_break(self) -> float:
        return _e_value(*self._later)

    @property
    def _later(self) -> tuple[tuple[int, int], tuple[int, int]]:
        before = (*self.before[1:], *self.before[:1] * self.spared)
        return self._count(before), self._count(self.after[1:])

    @cached_property
    def looks_real(self) -> bool:
        """Whether more replies might well show that the case broke, or was mended."""
        if not self.varies:
            return bool(self.drop)
        old, new = (self._count(side)[0] / len(side) for side in (self.before, self.after))
        high, low = (old, new) if self.drop > 0 else (new, old)
        return bool(self.drop) and low <= _SELDOM and high - low >= _GAP

    def _count(self, replies: Sequence[float]) -> tuple[int, int]:
        good = sum(value > self.cut for value in replies)
        return good, len(replies) - good


@lru_cache(maxsize=4096)
def _e_value(working: tuple[int, int], broken: tuple[int, int]) -> float:
    """The chance of these good and bad replies after a break, over its most with one pass rate."""
    good, bad = working[0] + broken[0], working[1] + broken[1]
    alike = sum(count * math.log(count / (good + bad)) for count in (good, bad) if count)
    return math.exp(_log_chance(working, _WORKING) + _log_chance(broken, _BROKEN) - alike)


def _log_chance(counts: tuple[int, int], prior: tuple[float, float]) -> float:
    def log_beta(a: float, b: float) -> float:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)

    return log_beta(prior[0] + counts[0], prior[1] + counts[1]) - log_beta(*prior)


class Sorting:
    """`level` is the chance allowed of confirming any case where the two sides are alike."""

    def __init__(self, pairs: Pairs, level: float) -> None:
        self.pairs, self.reach = pairs, reach_of(pairs.metric)
        self.moves = moves_of(pairs)
        moved = sorted((move for move in self.moves if move.drop), key=lambda move: -move.drop)
        redrawn = [move for move in moved if move.id in pairs.redrawn]
        self.moved = [move for move in moved if move.id not in pairs.redrawn]
        self.is_noisy = pairs.agreeing < 0 or any(move.varies for move in self.moves)
        self.is_steady = not self.is_noisy and self._came_again()
        self.p_value = 0.0 if self.is_steady else math.exp(min(-self._log_evidence(), 0))
        real = [move for move in self.moved if self.is_steady or move.evidence >= _FOR_A_CASE]
        self.confirmed = [move for move in real if move.drop > 0 and self.p_value <= level]
        self.better = [move for move in reversed(real) if move.drop < 0]
        settled = {move.id for move in (*self.confirmed, *self.better)}
        # The moves that may yet turn out to be real, the largest first.
        undecided = (move for move in self.moved if move.id not in settled and move.looks_real)
        self.open = sorted(undecided, key=lambda move: -abs(move.drop))
        least = _LARGE_MOVE * self.reach * self.is_noisy
        self.worth_asking = [move for move in self.open if abs(move.drop) >= least]
        self.unchecked = [move for move in self.worth_asking if not move.varies]
        self.unstable = [move for move in self.moves if move.varies and move.id not in settled]
        self.unstable += redrawn
        gains = (move.drop for move in (*self.better, *self.worth_asking) if move.drop < 0)
        # The sum of the squared gains. Half of what is drawn anew is expected to gain.
        self.churn = sum(gain**2 for gain in gains) + sum(move.drop**2 for move in redrawn) / 2

    def _came_again(self) -> bool:
        """Whether earlier runs showed the system to be steady, or this run asked enough again."""
        pairs = self.pairs
        sample = min(len(self.moves) - sum(move.id in pairs.redrawn for move in self.moves), SAMPLE)
        again = max(sum(len(move.after) > 1 for move in self.moves), len(pairs.extra[1].cases))
        tried = sum(len(move.after) >= replies_to_believe(pairs) for move in self.moved)
        return pairs.agreeing >= max(sample, 1) or (
            pairs.agreeing + again >= sample and tried >= min(len(self.moved), MOVES_TRIED)
        )

    @property
    def confirmed_drop(self) -> float:
        """In the mean: what the confirmed cases lost, less what any may have really gained."""
        gains = (move.drop for move in (*self.better, *self.worth_asking) if move.drop < 0)
        return (sum(move.drop for move in self.confirmed) + sum(gains)) / len(self.moves)

    @cached_property
    def largest_drop(self) -> float:
        """An upper bound on the mean drop on these cases, from replies that nobody picked.

        A case that has never failed may still fail now and then, so the variance includes that
        of a thin drop up to the bound.
        """
        whole, metric, count = self.pairs.with_repeats, self.pairs.metric, len(self.moves)
        if self.is_steady:
            return sum(move.drop for move in self.moved) / count
        errors = []
        for move, old, new in zip(self.moves, whole.before, whole.after, strict=True):
            spreads = [spread(side) ** 2 for side in (move.before, move.after) if len(side) > 1]
            spreads = spreads or [move.drop**2 / 2]
            errors.append(math.sqrt(spreads[0] / len(old) + spreads[-1] / len(new)))
        units = self.pairs.units or [[place] for place in range(count)]
        # Within a group, as if its cases always moved together.
        variance = sum(sum(errors[place] for place in unit) ** 2 for unit in units) / count**2
        thin = sum(len(unit) / len(whole.after[place]) for unit in units for place in unit)
        z_squared = normal_quantile(CONFIDENCE) ** 2
        half = z_squared * reach_of(metric) * thin / count**2 / 2
        return fmean(whole.drops) + half + math.sqrt(half**2 + z_squared * variance)

    def _log_evidence(self) -> float:
        """The log of the evidence that any case broke: averaged in a group, multiplied across."""
        units = self.pairs.units or [[place] for place in range(len(self.moves))]
        picked = [[at for at in unit if self.moves[at].was_worse_at_first] for unit in units]
        share = min(0.5, 2 / max(sum(map(bool, picked)), 1))
        total = 0.0
        for unit, worse in zip(units, picked, strict=True):
            weight = share if worse else 0.5 / len(units)
            own = fmean(self.moves[place].evidence_of_a_break for place in worse or unit)
            total += math.log(1 - weight + weight * own)
        return total


def reach_of(metric: Metric[Any]) -> float:
    """The width of its scale; 0 where that has no top."""
    return 0.0 if metric.highest is None else metric.highest - metric.lowest


def replies_to_believe(pairs: Pairs) -> int:
    """How often a case must show its move, where no case has been seen to vary."""
    return 2 if pairs.agreeing >= min(len(pairs.ids), SAMPLE) else 3


def moves_of(pairs: Pairs) -> list[Move]:
    return [_move(pairs, place) for place in range(len(pairs.ids))]


def _move(pairs: Pairs, place: int) -> Move:
    sign, id_ = 1 if pairs.metric.higher_is_better else -1, pairs.ids[place]
    before, after = (
        tuple(sign * value for value in (*own[place], *extra.of(id_)))
        for own, extra in zip((pairs.before, pairs.after), pairs.extra, strict=True)
    )
    cut = (before[0] + after[0]) / 2
    if abs(before[0] - after[0]) <= SMALLEST_MOVE:
        is_worst = pairs.metric.worst is not None and before[0] <= sign * pairs.metric.worst
        cut += SMALLEST_MOVE if is_worst else -SMALLEST_MOVE
    is_spared = pairs.was_steady and not differ(before)
    return Move(id_, before, after, cut, _SPARED_REPEATS * is_spared)


def tally(move: Move, metric: Metric[Any]) -> str:
    """Such as "passed 6 of 6 before, 0 of 6 now"."""
    sign, sides = 1 if metric.higher_is_better else -1, (move.before, move.after)
    if all(sign * value in (metric.lowest, metric.highest) for side in sides for value in side):
        old, new = (
            f"{sum(metric.passes(sign * value) for value in side)} of {len(side)}" for side in sides
        )
        return f"passed {old} before, {new} now"
    old, new = (f"{sign * fmean(side) + 0:.2f} over {len(side)}" for side in sides)
    return f"scored {old} {'replies' if len(move.before) > 1 else 'reply'} before, {new} now"
