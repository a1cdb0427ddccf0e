"""What a system's disagreement with itself means for a gate. See docs/confirming.md.

Commits are drawn from the scores that were seen. `confirm` and `decide` give each its verdict.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import msgspec

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.metrics.base import TOLERANCE
from rag_eval_pipeline.records import Case, Reply, Score
from rag_eval_pipeline.store.ledger import Steadiness
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.decide import Decision, decide
from rag_eval_pipeline.verdict.drift import OWN, Batch, with_batches
from rag_eval_pipeline.verdict.gates import Gate, GateResult
from rag_eval_pipeline.verdict.pairs import SMALLEST_MOVE, Pairs
from rag_eval_pipeline.verdict.rounds import Round, confirm, learned
from rag_eval_pipeline.verdict.rules.table import make_gate
from rag_eval_pipeline.verdict.statistics import FALSE_ALARMS
from rag_eval_pipeline.verdict.steadiness import differ

# A drop counts as detected where it fails the gate this often.
POWER = 0.8
# A suggested margin or number of repeats lets a harmless commit pass this often.
CLEAN_PASSES = 0.9
USUAL_MARGIN = 0.02
REPEATS_TRIED = (1, 2, 3, 5, 10, 20)
# A large suite gets fewer simulated commits, so that it takes about as long as a small one.
_CASES_SIMULATED, _FEWEST_COMMITS, _MOST_COMMITS = 15_000, 10, 150
# A metric with no worst value, such as a time, is made worse in steps of a hundredth of its mean.
_STEP, _MOST_STEPS = 0.01, 100_000

# Case id to the scores that each of its replies is drawn from.
Chances = Mapping[str, Sequence[float]]


class GateNoise(msgspec.Struct, kw_only=True):
    """Shares are of harmless commits, at the suite's present `repeats`."""

    name: str
    metric: str
    cases: int
    # Least steady first.
    unstable_cases: list[str]
    means: tuple[float, float]
    # The gate's `max_drop`, or the usual one for a metric without a gate.
    margin: float | None
    # None where no drop would be enough.
    smallest_drop: float | None
    inconclusive: float | None = None
    false_alarms: float = 0.0
    suggested_margin: float
    # None for a gate that makes no test, or where not even the most that were tried are enough.
    suggested_repeats: int | None = None
    suggested_max_worse: int | None = None


@dataclass(frozen=True)
class AskingTerms:
    """How the suite's runs ask their target."""

    repeats: int = 1
    # That `confirm` may spend on one commit.
    most_calls: int = 0
    can_ask_baseline: bool = False


def measure_noise(gate: Gate, cases: Sequence[Case], pairs: Pairs, terms: AskingTerms) -> GateNoise:
    """`pairs` hold the scores of two askings of one commit, on some of the `cases`."""
    seen = {
        id_: old + new for id_, old, new in zip(pairs.ids, pairs.before, pairs.after, strict=True)
    }
    unstable = [id_ for id_ in seen if differ(seen[id_])]
    yardstick = Yardstick([case for case in cases if case.id in seen], [pairs.metric])
    count = min(max(_CASES_SIMULATED // len(seen), _FEWEST_COMMITS), _MOST_COMMITS)
    count = count if unstable else _FEWEST_COMMITS // 2
    branch = _Branch(gate, yardstick, _chances(seen, pairs), terms)
    results = bounding = list(branch.harmless_results(count))
    is_tested = any(rule.is_tested for rule in gate.rules)
    if not is_tested:
        rule = make_gate(GateConfig(metric=pairs.metric.name, max_drop=0), pairs.metric)
        tested = replace(gate, config=rule.config, rules=rule.rules)
        bounding = list(replace(branch, gate=tested).harmless_results(count))
    bounds = [result.largest_drop or max(result.value or 0, 0) for result in bounding]
    found = GateNoise(
        name=gate.name,
        metric=pairs.metric.name,
        cases=len(seen),
        unstable_cases=sorted(unstable, key=lambda id_: min(seen[id_]) - max(seen[id_])),
        means=(fmean(map(fmean, pairs.before)), fmean(map(fmean, pairs.after))),
        margin=gate.config.max_drop,
        smallest_drop=branch.smallest_drop(max(count // 4, _FEWEST_COMMITS // 2)),
        false_alarms=fmean(result.verdict == "fail" for result in results),
        suggested_margin=_rounded_up(_quantile(bounds, CLEAN_PASSES)),
    )
    if is_tested:
        found.inconclusive = fmean(result.verdict == "inconclusive" for result in results)
        found.suggested_repeats = _repeats_needed(branch, count)
    if gate.config.max_worse is not None:
        worse = [len(result.failing_cases) for result in results]
        found.suggested_max_worse = int(_quantile(worse, 1 - FALSE_ALARMS))
    return found


def _chances(seen: Chances, pairs: Pairs) -> Chances:
    """A few replies vary less than their case does: two tosses of a coin often agree.

    So as many of the steady-looking cases as make up for that take an unstable case's scores.
    Where there are too few, the unstable cases' scores are spread wider.
    """
    unstable = [scores for scores in seen.values() if differ(scores)]
    steady = {id_: scores[0] for id_, scores in seen.items() if not differ(scores)}
    chances, hidden = dict(seen), sum(1 / (len(scores) - 1) for scores in unstable)
    for turn, scores in enumerate(unstable[: min(round(hidden), len(steady))]):
        alike = sorted(scores)[-(turn % 2)]
        host = min(steady, key=lambda id_: abs(steady[id_] - alike))
        chances[host], hidden = scores, hidden - 1
        del steady[host]
    widening = math.sqrt(1 + max(hidden, 0) / max(len(seen) - len(steady), 1))
    lowest, highest = pairs.metric.lowest, pairs.metric.highest
    for id_ in chances.keys() - steady.keys():
        mean, top = fmean(chances[id_]), math.inf if highest is None else highest
        widened = (mean + widening * (score - mean) for score in chances[id_])
        chances[id_] = [min(max(score, lowest), top) for score in widened]
    return chances


@dataclass
class _Run:
    """A simulated commit. To `confirm`, it is the system that can be asked again."""

    branch: "_Branch"
    chances: Chances
    baseline: "_Run | None"
    calls_left: int
    current: str
    batches: list[Batch] = field(default_factory=list)
    baseline_batches: list[Batch] = field(default_factory=list)
    known: Steadiness = field(default_factory=Steadiness)

    def __post_init__(self) -> None:
        (metric,), cases = self.branch.yardstick.metrics, self.branch.yardstick.cases
        drawn = self._draw(dict.fromkeys(self.chances, self.branch.terms.repeats))
        scores = {
            id_: Score(id_, metric.name, "scored", fmean(own), own) for id_, own in drawn.items()
        }
        self.side = Side(self.current, cases, dict.fromkeys(drawn, Reply()), {metric.name: scores})

    def decide(self) -> Decision:
        yardstick, before = self.branch.yardstick, None
        if self.baseline:
            yardstick = replace(yardstick, steadiness=self.baseline.known)
            side = replace(self.baseline.side, steadiness=self.baseline.known)
            batches = [*self.baseline.batches, *self.baseline_batches]
            before = with_batches(side, batches, yardstick, self.current)
        after = with_batches(self.side, self.batches, yardstick, OWN)
        return decide([self.branch.gate], yardstick, after, before)

    def can_ask(self, side: str) -> bool:
        return side == self.current or self.branch.terms.can_ask_baseline

    def ask(self, wanted: Round) -> None:
        name = self.branch.yardstick.metrics[0].name
        for side, calls in wanted.calls.items():
            self.calls_left -= sum(calls.values())
            if side == self.current:
                self.batches.append(Batch(wanted.kind, OWN, {name: self._draw(calls)}))
            elif self.baseline:
                scores = {name: self.baseline._draw(calls)}
                self.baseline_batches.append(Batch(wanted.kind, self.current, scores))

    def _draw(self, calls: Mapping[str, int]) -> dict[str, tuple[float, ...]]:
        choices = self.branch.chance.choices
        return {id_: tuple(choices(self.chances[id_], k=count)) for id_, count in calls.items()}


@dataclass
class _Branch:
    """A watched branch of harmless commits, each the baseline of the next."""

    gate: Gate
    yardstick: Yardstick
    chances: Chances
    terms: AskingTerms

    def __post_init__(self) -> None:
        self.chance, self._numbers = random.Random(0), itertools.count()
        self._harmless = [self._evaluate(self.chances, None)]

    def harmless_results(self, count: int) -> Iterator[GateResult]:
        for place in range(1, count + 1):
            if place == len(self._harmless):
                self._harmless.append(self._evaluate(self.chances, self._harmless[-1][0]))
            yield self._harmless[place][1]

    def smallest_drop(self, count: int) -> float | None:
        """Whole cases break, which is the hardest drop of its size to tell from noise."""
        (metric,), means = self.yardstick.metrics, {i: fmean(c) for i, c in self.chances.items()}
        worst, sign = metric.worst, 1 if metric.higher_is_better else -1
        losses = {id_: abs(mean - (worst or 0)) for id_, mean in means.items()}
        sound = [id_ for id_, loss in losses.items() if loss > SMALLEST_MOVE]
        step = (
            sum(losses.values()) / len(means) * (_STEP if worst is None else 1 / (len(sound) or 1))
        )

        def worsened(steps: int) -> Chances:
            if worst is not None:
                return {**self.chances, **dict.fromkeys(self.chance.sample(sound, steps), (worst,))}
            shift = sign * steps * step
            return {id_: [score - shift for score in own] for id_, own in self.chances.items()}

        def is_detected(steps: int) -> bool:
            results = (self._evaluate(worsened(steps), run)[1] for run, _ in self._harmless[:count])
            return _mostly((result.verdict == "fail" for result in results), count, POWER)

        steps = _least(is_detected, _MOST_STEPS if worst is None else len(sound))
        return steps and steps * step

    def _evaluate(self, chances: Chances, baseline: _Run | None) -> tuple[_Run, GateResult]:
        calls = self.terms.most_calls * self.gate.confirms
        run = _Run(self, chances, baseline, calls, current=f"commit {next(self._numbers)}")
        decision = confirm(run, learns=True, stores_repeats=not self.terms.can_ask_baseline)
        run.known = learned(decision)
        return run, decision.gates[0]


def _repeats_needed(branch: _Branch, count: int) -> int | None:
    for repeats in REPEATS_TRIED:
        terms = replace(branch.terms, repeats=repeats)
        tried = branch if terms == branch.terms else replace(branch, terms=terms)
        passes = (result.verdict == "pass" for result in tried.harmless_results(count))
        if _mostly(passes, count, CLEAN_PASSES):
            return repeats
    return None


def _mostly(trials: Iterable[bool], count: int, share: float) -> bool:
    """Whether that share of the `count` trials hold. It stops at the miss that rules that out."""
    misses = itertools.accumulate(not holds for holds in trials)
    return all(missed <= (1 - share) * count + TOLERANCE for missed in misses)


def _least(suffices: Callable[[int], bool], most: int) -> int | None:
    """The least number from 1 to `most` that suffices, to within a twentieth."""
    low, high = 0, 1
    while not (high <= most and suffices(high)):
        if high >= most:
            return None
        low, high = high, min(2 * high, most)
    while high - low > max(high // 20, 1):
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


def _quantile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    if value <= 0:
        return 0.0
    digits = 1 - math.floor(math.log10(value))
    return float(round(math.ceil(value * 10**digits - TOLERANCE) / 10**digits, digits))
