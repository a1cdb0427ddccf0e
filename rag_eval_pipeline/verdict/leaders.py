"""Which of several sides is best on a metric, and which cannot be told from it.

The best is picked after the scores were seen, so every side is tested against every other, by
Westfall and Young's permutation method. At most one comparison in twenty puts any side behind one
that is not truly better.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from rag_eval_pipeline.metrics.base import Family, Metric
from rag_eval_pipeline.records import Case, Score
from rag_eval_pipeline.verdict.comparison import Pairing, Side, Yardstick
from rag_eval_pipeline.verdict.pairs import SMALLEST_MOVE, MetricChange
from rag_eval_pipeline.verdict.statistics import FALSE_ALARMS_APPROXIMATE, Units, units
from rag_eval_pipeline.verdict.summary import summarize

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


# "tied": the cases cannot tell it from the best, which does not make it as good.
Place = Literal["best", "tied", "behind"]


class Placing(msgspec.Struct, kw_only=True):
    """One side on one metric."""

    mean: float
    # Of the mean, at 95%.
    interval: tuple[float, float] | None
    place: Place = "best"
    # From the best side to this one. Its interval is not corrected.
    change: MetricChange | None = None
    # One-sided, against the best, which beats the side where it is at most the corrected `level`.
    p_value: float | None = None
    level: float | None = None
    # The first side in the order that is better beyond chance. It need not be the best.
    beaten_by: str | None = None


class Field(msgspec.Struct, kw_only=True):
    """The sides that have scores on one metric, all on the same cases."""

    family: Family
    higher_is_better: bool
    cases: int
    # Cases that apply to some of the sides only, such as citations where one side refused.
    left_out: int
    # By side, best first. Equal means keep the order in which the sides were given.
    sides: dict[str, Placing]

    @property
    def best(self) -> str:
        return next(iter(self.sides))

    @property
    def differs(self) -> bool:
        """Whether any case scores differently on any two sides."""
        changes = (placing.change for placing in self.sides.values())
        return any(change.worse or change.better for change in changes if change)

    def at(self, place: Place) -> list[str]:
        return [name for name, placing in self.sides.items() if placing.place == place]


def rank(metric: Metric[Any], yardstick: Yardstick, sides: Mapping[str, Side]) -> Field | None:
    """Order the sides, and test each against those above it. None if they share no scored case.

    A side without any score on the metric is left out. A case that a side failed on gets the worst
    value there, so that failing on hard questions is no advantage.
    """
    columns = {name: side.scores.get(metric.name, {}) for name, side in sides.items()}
    columns = {name: own for name, own in columns.items() if any(s.samples for s in own.values())}
    cases, left_out = _comparable(yardstick.cases, list(columns.values()))
    if not cases:
        return None
    worst = _worst(metric, list(columns.values()))
    filled = {
        name: {case.id: _scored(own[case.id], worst) for case in cases}
        for name, own in columns.items()
    }
    placings = {name: _placing(metric, yardstick, cases, own) for name, own in filled.items()}
    sign = -1 if metric.higher_is_better else 1
    order = sorted(placings, key=lambda name: round(sign * placings[name].mean / SMALLEST_MOVE))
    best, *others = (replace(sides[name], scores={metric.name: filled[name]}) for name in order)
    if others:
        values = [[fmean(score.samples) for score in filled[name].values()] for name in order]
        p_values, level = compare_all(values, units(yardstick.groups[case.id] for case in cases))
    for at, side in enumerate(others, 1):
        placing = placings[order[at]]
        placing.change = Pairing(yardstick, best, side).pairs(metric).change()
        placing.p_value, placing.level = p_values[0, at], level
        better = (order[above] for above in range(at) if p_values[above, at] <= level)
        placing.beaten_by = next(better, None)
        placing.place = "tied" if placing.beaten_by is None else "behind"
    return Field(
        family=metric.family,
        higher_is_better=metric.higher_is_better,
        cases=len(cases),
        left_out=left_out,
        sides={name: placings[name] for name in order},
    )


def _comparable(
    cases: Sequence[Case], columns: Sequence[Mapping[str, Score]]
) -> tuple[list[Case], int]:
    """The cases that apply to every side, and how many more were scored on only some."""
    asked = (case for case in cases if all(case.id in column for column in columns))
    scored = [case for case in asked if any(column[case.id].samples for column in columns)]
    kept = [
        case
        for case in scored
        if all(column[case.id].status != "not_applicable" for column in columns)
    ]
    return kept, len(scored) - len(kept)


def _worst(metric: Metric[Any], columns: Sequence[Mapping[str, Score]]) -> float:
    if metric.worst is not None and abs(metric.worst) != float("inf"):
        return metric.worst
    seen = [value for column in columns for score in column.values() for value in score.samples]
    return min(seen) if metric.higher_is_better else max(seen)


def _scored(score: Score, worst: float) -> Score:
    samples = score.samples or (worst,)
    return Score(score.case_id, score.metric, "scored", fmean(samples), samples)


def _placing(
    metric: Metric[Any], yardstick: Yardstick, cases: Sequence[Case], scores: Mapping[str, Score]
) -> Placing:
    figures = summarize(metric, cases, list(scores.values()), yardstick.min_grade)
    return Placing(mean=figures.mean or 0.0, interval=figures.interval)


_DRAWS = 2**13
# With fewer draws than this for each pair, no p-value could be small enough among many sides.
_DRAWS_A_PAIR = 80
_ROWS_AT_ONCE = 256
_SEED = 0


def compare_all(
    scores: Sequence[Sequence[float]], units: Units = None
) -> tuple[dict[tuple[int, int], float], float]:
    """Each pair's one-sided p-value that its lower side is worse, and the level for all of them.

    Between equal sides, each difference is as likely to have the other sign. So the signs are drawn
    again and again, for all pairs together, and each draw's smallest p-value is noted. The level is
    the p-value that only one draw in twenty reaches. Sides that move together, or that hardly
    differ, thus cost far less than an equal share of the 5% each.

    `scores` are by side and case. A pair is the places of two sides, the earlier one first.
    """
    import numpy as np

    table = np.array(scores, float).T
    first, second = np.triu_indices(len(scores), 1)
    gaps = table[:, first] - table[:, second]
    gaps[abs(gaps) <= SMALLEST_MOVE] = 0
    if units:
        gaps = np.array([gaps[list(unit)].sum(axis=0) for unit in units])
    # Rounded, so that the order of adding breaks no tie.
    sums = abs(_flipped_sums(gaps[gaps.any(axis=1)])).round(9)
    draws = sums.shape[1]
    as_large = np.empty(sums.shape, int)
    for counts, own in zip(as_large, sums, strict=True):
        order = own.argsort()
        counts[order] = draws - np.searchsorted(own[order], own[order])
    too_common = np.sort(as_large.min(axis=0))[int(FALSE_ALARMS_APPROXIMATE * draws)]
    pairs = zip(first.tolist(), second.tolist(), strict=True)
    p_values = (as_large[:, 0] / draws / 2).tolist()
    return dict(zip(pairs, p_values, strict=True)), float(too_common - 1) / draws / 2


def _flipped_sums(gaps: "NDArray[np.float64]") -> "NDArray[np.float64]":
    """For each pair, its sum under each draw of the rows' signs. The first draw flips none."""
    import numpy as np

    rows, pairs = gaps.shape
    draws = max(_DRAWS, _DRAWS_A_PAIR * pairs)
    if 2**rows <= draws:
        flips = np.arange(2**rows) >> np.arange(rows)[:, None] & 1
        return np.asarray(gaps.T @ (1 - 2 * flips))
    random, flipped = np.random.default_rng(_SEED), np.zeros((pairs, draws))
    for start in range(0, rows, _ROWS_AT_ONCE):
        block = gaps[start : start + _ROWS_AT_ONCE]
        flipped += block.T @ random.integers(0, 2, (len(block), draws), bool).astype(float)
    flipped[:, 0] = 0
    return np.asarray(gaps.sum(axis=0)[:, None] - 2 * flipped)
