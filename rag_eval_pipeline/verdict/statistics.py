"""Intervals and paired tests. docs/verdict.md gives the method and the reasons for it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import NormalDist, fmean

from rag_eval_pipeline.records import Case

Samples = Sequence[Sequence[float]]
# The places of each independent set of values; None where each value stands alone.
Units = Sequence[Sequence[int]] | None

CONFIDENCE = 0.95
# The chance of failing a harmless commit, shared among the blocking gates.
FALSE_ALARMS = 0.05
# Approximate tests run a little hot on scores of 0 and 1, so they get less of it.
FALSE_ALARMS_APPROXIMATE = 0.045
MANY_CASES = 100
_RESAMPLES = 9999
_SEED = 0


def mean_interval(
    values: Sequence[float],
    lowest: float = -math.inf,
    highest: float | None = None,
    units: Units = None,
) -> tuple[float, float] | None:
    """Two-sided, at 95%: Wilson's for scores of 0 and 1, and Student's otherwise."""
    count, top = len(values), math.inf if highest is None else highest
    if count == 0:
        return None
    mean = fmean(values)
    if (lowest, top) == (0, 1) and all(value in (0, 1) for value in values):
        z = normal_quantile((1 + CONFIDENCE) / 2)
        if units:
            # The number of independent cases that would be as uncertain.
            variance = standard_error(values, units) ** 2
            count = min(round(mean * (1 - mean) / variance), count) if variance else len(units)
            count = max(count, 1)
        centre = (mean + z * z / (2 * count)) / (1 + z * z / count)
        half = z * math.sqrt(mean * (1 - mean) / count + (z / count) ** 2 / 4) / (1 + z * z / count)
        return max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))
    if len(units or values) == 1:
        return (lowest, top) if math.isfinite(top - lowest) else None
    half = _t_quantile((1 + CONFIDENCE) / 2, len(units or values) - 1) * standard_error(
        values, units
    )
    return max(lowest, mean - half), min(top, mean + half)


def spread(values: Sequence[float]) -> float:
    """The sample standard deviation."""
    mean = fmean(values)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1))


def standard_error(values: Sequence[float], units: Units = None) -> float:
    """Of the mean. The values of one unit may move together."""
    if not units:
        return spread(values) / math.sqrt(len(values))
    mean = fmean(values)
    squares = math.fsum(math.fsum(values[at] - mean for at in unit) ** 2 for unit in units)
    return math.sqrt(squares * len(units) / max(len(units) - 1, 1)) / len(values)


def largest_plausible_drop(drops: Sequence[float], units: Units = None) -> float:
    """The one-sided 95% upper bound on the mean drop."""
    if (count := len(units or drops)) < 2:
        return math.inf
    return fmean(drops) + _t_quantile(CONFIDENCE, count - 1) * standard_error(drops, units)


def drop_p_value(before: Samples, after: Samples, gates: int = 1) -> tuple[float, float]:
    """The one-sided p-value that `after` is lower, and the level to hold it to.

    Each side has, for each case, the scores of its repeats.
    """
    exact, approximate = FALSE_ALARMS / gates, FALSE_ALARMS_APPROXIMATE / gates
    pairs = list(zip(before, after, strict=True))
    if any(len(old) + len(new) > 2 for old, new in pairs):
        varying = [(old, new) for old, new in pairs if min(*old, *new) < max(*old, *new)]
        if len(varying) >= MANY_CASES:
            return permuted_normal(varying), approximate
        return _permuted_within_cases(tuple((tuple(a), tuple(b)) for a, b in varying)), exact
    drops = [old[0] - new[0] for old, new in pairs]
    if len(drops) >= MANY_CASES:
        return _paired_t(drops), approximate
    return _sign_flip(tuple(drop for drop in drops if drop)), exact


def cases_to_settle(drops: Sequence[float], margin: float, gates: int = 1) -> int | None:
    """About how many cases like these would give a pass or a fail; None if no number would."""
    mean, deviation, level = fmean(drops), spread(drops), FALSE_ALARMS / gates
    if abs(mean - margin) < 1e-6:
        return None
    if mean < margin:
        needed = (normal_quantile(CONFIDENCE) * deviation / (margin - mean)) ** 2
    else:
        # However even the drop, the sign-flip test needs this many cases that moved.
        moved = sum(map(bool, drops)) / len(drops)
        floor = min(math.ceil(-math.log2(level)) / moved, MANY_CASES)
        needed = max((normal_quantile(1 - level) * deviation / mean) ** 2, floor)
    needed = max(needed, len(drops) * 1.2, len(drops) + 1)
    step = 10 ** max(math.floor(math.log10(needed)) - 1, 0)
    return int(math.ceil(needed / step) * step)


def _paired_t(drops: Sequence[float]) -> float:
    from scipy.special import stdtr

    mean, error = fmean(drops), spread(drops) / math.sqrt(len(drops))
    if error == 0:
        return 0.0 if mean > 0 else 1.0
    return float(stdtr(len(drops) - 1, -mean / error))


@lru_cache(maxsize=4096)
def _sign_flip(drops: tuple[float, ...]) -> float:
    """Every reading of a history asks again about the runs that were made out of order."""
    if not drops:
        return 1.0
    if max(map(abs, drops)) - min(map(abs, drops)) < 1e-12:
        # With drops of one size, flipping signs is tossing coins.
        heads = range(sum(drop > 0 for drop in drops), len(drops) + 1)
        return float(sum(math.comb(len(drops), count) for count in heads) / 2 ** len(drops))
    import numpy as np
    from scipy import stats

    result = stats.permutation_test(
        (np.array(drops),),
        np.sum,
        permutation_type="samples",
        alternative="greater",
        n_resamples=_RESAMPLES,
        rng=np.random.default_rng(_SEED),
    )
    return float(result.pvalue)


@lru_cache(maxsize=256)
def _permuted_within_cases(pairs: tuple[tuple[Sequence[float], Sequence[float]], ...]) -> float:
    """Deal each case's replies to the two sides at random. Each round of `confirm` asks again."""
    import numpy as np

    draw, totals = np.random.default_rng(_SEED), np.zeros(_RESAMPLES)
    for old, new in pairs:
        dealt = draw.permuted(np.tile([*old, *new], (_RESAMPLES, 1)), axis=1)
        totals += dealt[:, : len(old)].mean(axis=1) - dealt[:, len(old) :].mean(axis=1)
    observed = math.fsum(fmean(old) - fmean(new) for old, new in pairs)
    return (1 + int((totals >= observed - 1e-9).sum())) / (_RESAMPLES + 1)


def permuted_normal(pairs: Sequence[tuple[Sequence[float], Sequence[float]]]) -> float:
    """The same test, through the exact variance of the dealt sum."""
    from scipy.special import ndtr

    observed = math.fsum(fmean(old) - fmean(new) for old, new in pairs)
    variance = math.fsum(
        spread([*old, *new]) ** 2 * (1 / len(old) + 1 / len(new)) for old, new in pairs
    )
    return float(ndtr(-observed / math.sqrt(variance)))


def _t_quantile(probability: float, degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, probability))


def normal_quantile(probability: float) -> float:
    return NormalDist().inv_cdf(probability)


# Related cases move together, so tests and intervals count each group as one.


Group = str | frozenset[str] | None
# With fewer, a test could hardly fail, so the cases are taken to stand alone.
_FEWEST = 8
# A larger group is more likely a category than one document's questions.
_LARGEST = 15


def group_of(case: Case) -> Group:
    """The case's `group`, or else its labelled documents."""
    return case.group or frozenset(id_ for id_, grade in case.relevant.items() if grade > 0) or None


def units(groups: Iterable[Group]) -> list[list[int]] | None:
    """The places of each independent set of cases, or None if every case stands alone."""
    found: dict[object, list[int]] = {}
    for place, group in enumerate(groups):
        found.setdefault(group or place, []).append(place)
    places = list(found.values())
    return places if len(places) >= _FEWEST and max(map(len, places)) > 1 else None


def grouping_warnings(cases: Sequence[Case]) -> list[str]:
    named = Counter(case.group for case in cases if case.group)
    largest, found = max(named.values(), default=0), units(map(group_of, cases))
    if largest < 2 or (found and largest <= _LARGEST):
        return []
    effect = (
        f"Tests count these {len(cases):,} cases as {len(found):,} groups, and so may miss a drop."
        if found
        else f"With fewer than {_FEWEST} groups no test could fail, so 'group' is not used, and "
        "related cases may raise a false alarm."
    )
    return [f"{effect} Make the groups smaller, or call the column 'tags'."]


def count_units(cases: Sequence[Case]) -> int:
    return len(units(map(group_of, cases)) or cases)
