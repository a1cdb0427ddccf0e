"""Asks again, in rounds, where that can change a verdict. It only plans; the caller asks."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Literal, Protocol

from rag_eval_pipeline.records import digest
from rag_eval_pipeline.store.ledger import Steadiness
from rag_eval_pipeline.verdict.comparison import Pairing, Side
from rag_eval_pipeline.verdict.confirmation import MOVES_TRIED, Move, Sorting, replies_to_believe
from rag_eval_pipeline.verdict.decide import Decision
from rag_eval_pipeline.verdict.gates import Doubt, Gate
from rag_eval_pipeline.verdict.pairs import Extra
from rag_eval_pipeline.verdict.rules.changes import look_at
from rag_eval_pipeline.verdict.steadiness import (
    SAMPLE,
    Asked,
    differ,
    flaky_cases,
    is_noisy,
    with_moves,
    with_replies,
)

# How many replies an open case should have at the baseline and at the commit, round by round.
_GOALS = ((1, 3), (5, 6), (8, 12), (12, 24))
# Extra calls for each case, by default. A system that cannot be launched needs more in store.
_CALLS_LAUNCHED, _CALLS_DEPLOYED, _FEWEST_CALLS = 4, 5, 60
_REPEATS_IN_STORE = 3
# The share of the calls kept back for cases that the repeats show to be broken.
_RESERVE = 0.1
# The variance assumed of a case that has never varied, and that of a coin toss.
_STEADY, _COIN = 0.015, 0.25
# In a noisy system, it takes so many cases that contradict their stored replies to suggest drift.
_DOUBTED = 3


@dataclass(frozen=True)
class Round:
    # A recheck is of cases picked because they moved, and enters no mean. A repeat is planned
    # without a look at that side's own replies, and so biases none.
    kind: Literal["recheck", "repeat"]
    # A side's name, or an anchor's commit, to case id to the number of further replies.
    calls: Mapping[str, Mapping[str, int]]


class Asker(Protocol):
    """The two sides, as the loop sees them."""

    # The name that the commit under test has in a round.
    current: str
    calls_left: int

    def decide(self) -> Decision:
        """From all the replies so far."""

    def can_ask(self, side: str) -> bool: ...

    def ask(self, wanted: Round) -> None:
        """Spends `calls_left`. A side that fails can no longer be asked."""


def default_calls(cases: int, launched: bool) -> int:
    return max(cases * (_CALLS_LAUNCHED if launched else _CALLS_DEPLOYED), _FEWEST_CALLS)


def needs_own_repeats(decision: Decision) -> bool:
    """Whether the baseline's repeats cannot stand for the commit: a case moved, or it has none."""
    if (pairing := decision.baseline) is None:
        return True
    for metric in filter(None, (gate.metric for gate in decision.held if gate.confirms)):
        pairs, scores = pairing.pairs(metric), pairing.after.scores.get(metric.name, {})
        scored = {id_ for id_, score in scores.items() if score.samples}
        if any(pairs.drops) or scored - pairs.extra[0].repeats.keys():
            return True
    return False


def as_if_steady(side: Side) -> Side:
    """The side, as `confirm` would find it if its system always gave the same replies."""
    extra = {
        name: Extra(rechecks={id_: score.samples * 2 for id_, score in column.items()})
        for name, column in side.scores.items()
    }
    return replace(side, extra=extra)


def confirm(asker: Asker, *, learns: bool = False, stores_repeats: bool = False) -> Decision:
    """Ask until the gates settle, or the calls are spent.

    A commit that later ones are held to `learns` whether its system is steady. With
    `stores_repeats`, one that is not is also repeated for the sake of those later comparisons.
    """
    while True:
        decision = asker.decide()
        if asker.calls_left <= 0 or decision.errors or not asker.can_ask(asker.current):
            return decision
        planner = _Planner(decision, asker)
        wanted = planner.for_drift() or planner.for_steadiness(learns)
        wanted = wanted or planner.for_doubts(stores_repeats)
        if wanted is None:
            return decision
        asker.ask(wanted)


def learned(decision: Decision) -> Steadiness:
    """What was known of the system before this run, with what the run has shown."""
    known = with_replies(decision.yardstick.steadiness, _asked(decision))
    if decision.baseline is None:
        return known
    # As in `_asked`, only this run's attempt counts. Its pairings come last.
    baseline = decision.baseline.before
    pairing = next(pairing for pairing in decision.pairings[::-1] if pairing.before is baseline)
    moves: Counter[str] = Counter()
    for metric in filter(None, {gate.metric for gate in decision.held if gate.confirms}):
        moves.update(pairing.pairs(metric).better)
        moves.subtract(pairing.pairs(metric).worse)
    signs = {id_: 1 if move > 0 else -1 for id_, move in sorted(moves.items()) if move}
    return with_moves(known, pairing.before.name, signs)


def _asked(decision: Decision) -> dict[str, Asked]:
    """This run's replies, on the metrics that confirm.

    Earlier attempts are left out: they may differ by drift or an outage, which is no noise.
    """
    side, found = decision.current.newest or decision.current, dict[str, Asked]()
    metrics = {gate.metric for gate in decision.held if gate.confirms}
    for metric in sorted(filter(None, metrics), key=lambda metric: metric.name):
        column = side.scores.get(metric.name, {})
        first = {id_: score.samples for id_, score in column.items() if score.samples}
        pairs = decision.baseline.pairs(metric) if decision.baseline else None
        if pairs and not any(pairs.drops):
            # Where nothing moved, the baseline's replies are as good as asking again.
            first |= {id_: (*first[id_], first[id_][0]) for id_ in pairs.ids if id_ in first}
        found[metric.name] = first, side.extra.get(metric.name, Extra())
    return found


class _Planner:
    """The next round, by what is known so far. Each method returns None if it wants none."""

    def __init__(self, decision: Decision, asker: Asker) -> None:
        self.decision, self.asker = decision, asker
        self.current = decision.current.newest or decision.current
        self.history = decision.yardstick.steadiness
        self.asked = _asked(decision)
        self.known = with_replies(self.history, self.asked)
        self.is_noisy = any(is_noisy(self.known, name) for name in self.asked)
        self.sortings = list(self._sortings())

    def _sortings(self) -> Iterator[tuple[Gate, Pairing, Sorting]]:
        for gate, result in zip(self.decision.held, self.decision.gates, strict=True):
            for pairing in self.decision.pairings:
                if (
                    gate.confirms
                    and gate.metric
                    and result.verdict != "error"
                    and gate.holds(pairing)
                ):
                    pairs = pairing.pairs(gate.metric, gate.covered_in(pairing))
                    if pairs.ids:
                        yield gate, pairing, look_at(gate, pairing, pairs).sorting

    def for_drift(self) -> Round | None:
        """Ask an earlier side every case today, if its stored replies may be of another world."""
        lacking: dict[tuple[str, str], range] = {}
        failed = {
            gate.against
            for gate in self.decision.gates
            if gate.verdict == "fail" and not gate.confirmed
        }
        for side in {
            id(pairing.before): pairing.before for pairing in self.decision.pairings
        }.values():
            contradicts = [
                id_ for id_ in side.doubted if side.asked_today[id_] > 2 or not self.is_noisy
            ]
            is_suspect = len(contradicts) >= (_DOUBTED if self.is_noisy else 1)
            if side.drifted or is_suspect or (self.is_noisy and side.name in failed):
                # A doubted case of a steady system is asked once more, to tell drift from a slip.
                twice = set() if self.is_noisy or side.drifted else set(side.doubted)
                for id_ in side.replies:
                    wanted = range(side.asked_today.get(id_, 0), 1 + (id_ in twice))
                    lacking |= self._of_earlier(side, id_, wanted)
            for id_ in self._changed_between_attempts(side):
                lacking |= self._of_earlier(side, id_, range(side.asked_today.get(id_, 0), 2))
        return self._round("repeat", lacking)

    def _changed_between_attempts(self, side: Side) -> list[str]:
        """Where the attempts of a steady system differ, one of them is of another world."""
        if self.is_noisy or side.attempts < 2:
            return []
        scores = (score for name in self.asked for score in side.scores.get(name, {}).values())
        return [score.case_id for score in scores if differ(score.samples)]

    def for_steadiness(self, learns: bool) -> Round | None:
        """Where no case has varied: ask a sample, and some of the cases that moved, again."""
        lacking: dict[tuple[str, str], range] = {}
        unsure = set(self.asked) if learns else set()
        for _, pairing, sorting in self.sortings:
            if sorting.is_noisy or not sorting.moved:
                continue
            unsure.add(sorting.pairs.metric.name)
            # The largest losses and the largest gains take turns.
            ends = chain.from_iterable(zip_longest(sorting.moved, reversed(sorting.moved)))
            for move in list({move.id: move for move in ends}.values())[:MOVES_TRIED]:
                own = range(len(move.after), replies_to_believe(sorting.pairs))
                theirs = range(pairing.before.asked_today.get(move.id, 0), 1)
                lacking |= {(self.asker.current, move.id): own}
                lacking |= self._of_earlier(pairing.before, move.id, theirs)
        for name in sorted(unsure & self.asked.keys()):
            first, extra = self.asked[name]
            short = min(len(first), SAMPLE) - self.known.agreeing.get(name, 0)
            once = [id_ for id_, own in first.items() if len(own) + len(extra.of(id_)) == 1]
            for id_ in (
                [] if is_noisy(self.known, name) else sorted(once, key=digest)[: max(short, 0)]
            ):
                lacking.setdefault((self.asker.current, id_), range(1, 2))
        return self._round("recheck", lacking)

    def for_doubts(self, stores_repeats: bool) -> Round | None:
        """What the gates' rules want to know."""
        doubts = [
            (pairing, doubt)
            for gate, pairing, _ in self.sortings
            for rule in gate.rules
            if (doubt := rule.doubt(gate, pairing))
        ]
        is_firm = any(doubt.is_firm for _, doubt in doubts)
        needs_bound = [pairing for pairing, doubt in doubts if doubt.needs_repeats and not is_firm]
        repeats = (own for extra in self.current.extra.values() for own in extra.repeats.values())
        repeated = max(map(len, repeats), default=0)
        stores = stores_repeats and self.is_noisy and needs_own_repeats(self.decision)
        will_repeat = repeated < 2 and bool(needs_bound or stores)
        # The repeats will favour the flaky cases anyway, and also count towards the mean.
        waiting = flaky_cases(self.history) if will_repeat else set()
        picked = {move.id for _, doubt in doubts for move in doubt.open} - waiting
        if not repeated and not is_firm and 3 * len(picked) > len(self.current.replies):
            # With so many moves, asking every case costs little more.
            every = {(self.asker.current, id_): range(1) for id_ in self.current.replies}
            return self._round("repeat", every)
        return (
            self._rechecks(doubts, waiting)
            or (self._repeats(needs_bound, stores) if will_repeat else None)
            or self._rechecks(doubts, set())
        )

    def _rechecks(self, doubts: Sequence[tuple[Pairing, Doubt]], waiting: set[str]) -> Round | None:
        """The first goal that an open case has not reached."""
        for number, (before, after) in enumerate(_GOALS):
            lacking: dict[tuple[str, str], range] = {}
            for pairing, doubt in doubts:
                # Once a gate has surely failed, the cases are only sorted for the report.
                for move in doubt.open if number < 2 or not doubt.is_firm else ():
                    if move.id not in waiting:
                        lacking |= self._lacking(pairing.before, move, before, after)
            if wanted := self._round("recheck", lacking):
                return wanted
        return None

    def _lacking(
        self, earlier: Side, move: Move, before: int, after: int
    ) -> dict[tuple[str, str], range]:
        theirs = self._of_earlier(earlier, move.id, range(len(move.before) + move.spared, before))
        can_ask = self._of_earlier(earlier, move.id, range(1))
        if not can_ask and len(move.before) + move.spared == 1 and after > _GOALS[1][1]:
            # With no later reply from the baseline, more from the commit prove nothing.
            return {}
        return {(self.asker.current, move.id): range(len(move.after), after), **theirs}

    def _of_earlier(self, side: Side, case_id: str, turns: range) -> dict[tuple[str, str], range]:
        name = side.origins.get(case_id, side.name)
        is_askable = case_id in side.replies and self.asker.can_ask(name)
        return {(name, case_id): turns} if turns and is_askable else {}

    def _round(
        self, kind: Literal["recheck", "repeat"], lacking: Mapping[tuple[str, str], range]
    ) -> Round | None:
        """`lacking` has, for a side and a case, the turns that it wants. Few calls go evenly."""
        turns = sorted(
            (turn, side == self.asker.current, place, side, case_id)
            for place, ((side, case_id), wanted) in enumerate(lacking.items())
            for turn in wanted
        )
        calls: dict[str, Counter[str]] = {}
        for *_, side, case_id in turns[: self.asker.calls_left]:
            calls.setdefault(side, Counter())[case_id] += 1
        return Round(kind, calls) if calls else None

    def _repeats(self, pairings: Sequence[Pairing], to_store: bool) -> Round | None:
        asker, history = self.asker, self.history
        left, cases = int(asker.calls_left * (1 - _RESERVE)), list(self.current.replies)
        least = _REPEATS_IN_STORE if to_store else 1
        # With fewer, no case might get a second repeat, and the round would be planned again.
        if left < len(cases) / 2:
            return None
        seen = Counter({id_ for pairing in pairings for id_ in _varied(pairing.before)})
        varied, needs = Counter(history.varied) | seen, []
        for id_ in cases:
            variance = _STEADY + _COIN * (varied[id_] + 0.2) / (history.runs + 1)
            needs.append(_Need(asker.current, id_, variance, replies=1, least=least))
        for earlier in (pairing.before for pairing in pairings[:1]):
            # One of the runs in the history is this side's own, whose replies must not steer it.
            is_known = history.runs > 1
            shared = (id_ for id_ in cases if id_ in earlier.replies and id_ not in earlier.origins)
            for id_ in shared if asker.can_ask(earlier.name) else ():
                variance = _COIN * max(history.varied.get(id_, 0) - 1, 0) / max(history.runs - 1, 1)
                own = (len(extra.repeats.get(id_, ())) for extra in earlier.extra.values())
                replies = earlier.attempts + max(own, default=0)
                if variance or not is_known:
                    needs.append(
                        _Need(earlier.name, id_, variance if is_known else _COIN / 5, replies)
                    )
        return Round("repeat", _shared_out(needs, left)) if left else None


@dataclass(frozen=True)
class _Need:
    side: str
    case_id: str
    variance: float
    # The replies that the case has, and the calls that it gets even if they narrow no bound.
    replies: int
    least: int = 0

    def rank(self, given: int) -> tuple[int, float]:
        replies = self.replies + given
        return min(given - self.least, 0), -self.variance / (replies * (replies + 1))


def _shared_out(needs: Sequence[_Need], calls: int) -> dict[str, Counter[str]]:
    """The least calls for every case, then each where it narrows the bound most."""
    given: dict[str, Counter[str]] = {}
    queue = sorted((need.rank(0), place) for place, need in enumerate(needs))
    for _ in range(calls if queue else 0):
        need = needs[place := heapq.heappop(queue)[1]]
        own = given.setdefault(need.side, Counter())
        own[need.case_id] += 1
        heapq.heappush(queue, (need.rank(own[need.case_id]), place))
    return given


def _varied(side: Side) -> Iterator[str]:
    """The cases whose own replies differ."""
    for name, extra in side.extra.items():
        column = side.scores[name]
        for id_ in extra.cases & column.keys():
            if differ((*column[id_].samples, *extra.of(id_))):
                yield id_
