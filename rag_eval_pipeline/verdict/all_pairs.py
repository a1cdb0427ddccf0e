"""Tests every side against every other at once, by Westfall and Young's permutation method.

Between equal sides, each difference is as likely to have the other sign. So the signs are drawn
again and again, for all pairs together, and each draw's smallest p-value is noted. The level is
the p-value that only one draw in twenty reaches. Sides that move together, or that hardly differ,
thus cost far less than an equal share of the 5% each.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rag_eval_pipeline.verdict.pairs import SMALLEST_MOVE
from rag_eval_pipeline.verdict.statistics import FALSE_ALARMS_APPROXIMATE, Units

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_DRAWS = 2**13
# With fewer draws than this for each pair, no p-value could be small enough among many sides.
_DRAWS_A_PAIR = 80
_ROWS_AT_ONCE = 256
_SEED = 0


def compare_all(
    scores: Sequence[Sequence[float]], units: Units = None
) -> tuple[dict[tuple[int, int], float], float]:
    """Each pair's one-sided p-value that its lower side is worse, and the level for all of them.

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
