"""Main's history for a system whose cases pass by chance, through the product's own loop."""

from collections import Counter
from dataclasses import dataclass, field, replace
from statistics import fmean

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case, Reply, Score
from rag_eval_pipeline.store.ledger import Steadiness
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.decide import decide
from rag_eval_pipeline.verdict.drift import OWN, Batch, with_batches
from rag_eval_pipeline.verdict.levels import has_gained
from rag_eval_pipeline.verdict.rounds import confirm, default_calls, learned, needs_own_repeats
from rag_eval_pipeline.verdict.rules.default import default_gates
from rag_eval_pipeline.verdict.rules.table import make_gate, sharing_false_alarms

MARGIN = 0.02
ONE_GATE = [{"metric": "Hit@1", "max_drop": MARGIN}]
THREE_GATES = [
    *ONE_GATE,
    {"metric": "Hit@5", "max_drop": MARGIN},
    {"metric": "Hit@1", "max_worse": 0},
]
# The default gates of a suite with documents and answers: the answers vary, and retrieval does not.
DEFAULTS = ["answer_correctness", "answer_outcome", "nDCG@10", "Recall"]


def coin_tosses(draw, count):
    """A fifth are coin tosses, so a tenth flip between runs. 7 in 8 of the others pass."""
    return draw.choices([0, 0.5, 1], [0.1, 0.2, 0.7], k=count)


def u_shaped(draw, count):
    """The mean is 0.8, and twice the mean of p(1 - p), the share that flips, is 0.1."""
    return [draw.betavariate(4 / 11, 1 / 11) for _ in range(count)]


def steady(draw, count):
    return draw.choices([0, 1], [0.2, 0.8], k=count)


def broken(draw, rates, points=0.05):
    """Cases picked at random never pass again, until they are worth `points`."""
    rates, lost = list(rates), 0
    for place in draw.sample(range(len(rates)), len(rates)):
        if lost < points * len(rates) - 1e-9:
            lost, rates[place] = lost + rates[place], 0
    return rates


def thinned(draw, rates, points=0.05):
    """Every case is less reliable, so that the mean falls by `points`."""
    return [rate * (1 - points / fmean(rates)) for rate in rates]


@dataclass
class Version:
    """A commit: for each metric the pass rate of each group of cases, and its stored replies."""

    name: str
    rates: list
    first: dict = field(default_factory=dict)
    batches: list = field(default_factory=list)
    known: Steadiness = field(default_factory=Steadiness)

    def copy(self):
        return replace(self, batches=list(self.batches))


class Main:
    """The cases of a group pass and fail together, in every round.

    `gates` are configurations, or the names of the metrics that the default gates hold. Metrics
    that are given the very same list of rates score each reply alike.
    """

    def __init__(
        self, draw, cases, gates, *, launched, confirms=True, group=1, named=True, caches=False
    ):
        self.draw, self.launched, self.confirms, self.caches = draw, launched, confirms, caches
        names = [gate if isinstance(gate, str) else gate["metric"] for gate in gates]
        metrics = {name: make_metric(name) for name in names}
        self.metrics = list(metrics.values())
        if isinstance(gates[0], str):
            made = default_gates(self.metrics, listed=False)
        else:
            made = [make_gate(GateConfig(**gate), metrics[gate["metric"]]) for gate in gates]
        self.gates = sharing_false_alarms(made, confirms, can_ask_again=True)
        self.places = {f"q{at}": at // group for at in range(cases)}
        self.cases = [
            Case(id_, id_, relevant={f"d{place}" if named else id_: 1})
            for id_, place in self.places.items()
        ]
        self.replies = dict.fromkeys(self.places, Reply())
        self.anchor = self.baseline = None
        self.known = Steadiness()

    def commit(self, rates, *, keep=False):
        """Its decision and its calls. Only with `keep` does it change the history."""
        before = {old.name: old for old in (self.baseline, self.anchor) if old}
        before = [old if keep else old.copy() for old in before.values()]
        version = Version(f"{self.draw.random()}", rates)
        asked = self.ask(version, Counter(self.places.keys()))
        version.first = {id_: own[0] for id_, own in asked.items()}
        asker = _Asker(self, version, before)
        stores = self.confirms and not self.launched
        takes_over = stores and not needs_own_repeats(asker.decide())
        decision = confirm(asker, learns=True, stores_repeats=stores)
        version.known = learned(decision)
        if takes_over:
            version.batches += [batch for batch in before[0].batches if batch.kind == "repeat"]
        if keep:
            self.known = version.known
        if keep and decision.verdict != "fail":
            held = (decision.anchors or [decision.baseline])[0]
            rises = held is None or has_gained(held, self.metrics[0])
            self.baseline, self.anchor = version, version if rises else self.anchor
        return decision, len(self.cases) + asker.spent

    def ask(self, version, calls):
        drawn = {}

        def reply(place, turn):
            for rates in version.rates:
                if (key := (place, turn, id(rates))) not in drawn:
                    rate = rates[place]
                    drawn[key] = rate(self.draw) if callable(rate) else self.draw.random() < rate
            return tuple(float(drawn[place, turn, id(rates)]) for rates in version.rates)

        if self.caches and version.first:
            return {id_: (version.first[id_],) * count for id_, count in calls.items()}
        return {
            id_: tuple(reply(self.places[id_], turn) for turn in range(count))
            for id_, count in calls.items()
        }

    def side(self, version, yardstick, today):
        scores = {
            metric.name: {
                id_: Score(id_, metric.name, "scored", own[at], samples=(own[at],))
                for id_, own in version.first.items()
            }
            for at, metric in enumerate(self.metrics)
        }
        side = Side(version.name, self.cases, self.replies, scores, steadiness=version.known)
        return with_batches(side, version.batches, yardstick, today)


class _Asker:
    current = "current"

    def __init__(self, main, version, before):
        self.main, self.version, self.before = main, version, before
        self.sides = {self.current: version} | {old.name: old for old in before if main.launched}
        self.calls_left, self.spent = default_calls(len(main.cases), main.launched), 0
        self.yardstick = Yardstick(main.cases, main.metrics, steadiness=main.known)

    def decide(self):
        main, yardstick = self.main, self.yardstick
        earlier = [main.side(old, yardstick, self.version.name) for old in self.before]
        current = main.side(self.version, yardstick, OWN)
        return decide(main.gates, yardstick, current, next(iter(earlier), None), earlier[1:])

    def can_ask(self, side):
        return side in self.sides

    def ask(self, wanted):
        for side, calls in wanted.calls.items():
            replies = self.main.ask(self.sides[side], calls)
            scores = {
                metric.name: {id_: tuple(one[at] for one in own) for id_, own in replies.items()}
                for at, metric in enumerate(self.main.metrics)
            }
            serves = OWN if side == self.current else self.version.name
            self.sides[side].batches.append(Batch(wanted.kind, serves, scores))
            self.spent += sum(calls.values())
            self.calls_left -= sum(calls.values())


def trials(draw, cases, spread, gates, *, length=10, group=1, changes=(broken, thinned), **how):
    """One history of harmless commits. From its fourth on, each worse system is tried there too.

    Yields the change's name, the decision and the calls.
    """
    main = Main(draw, cases, gates, group=group, **how)
    own = spread(draw, cases // group)
    others = [spread(draw, cases // group) for _ in main.metrics[1:]]

    def system(rates):
        return [rates, rates, *[found] * 2] if gates is DEFAULTS else [rates, *others]

    found = steady(draw, cases // group)
    main.commit(system(own), keep=True)
    for number in range(length):
        for change in changes if number > 1 and number % 2 else ():
            yield change.__name__, *main.commit(system(change(draw, own)))
        yield "harmless", *main.commit(system(own), keep=True)
