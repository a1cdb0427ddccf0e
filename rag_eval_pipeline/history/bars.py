"""The bar: what the next commit of a watched branch is held to, and how each commit moves it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

# In a mark, for every metric that has no mark of its own.
ANY = ""


class Mark(NamedTuple):
    """A commit is the anchor of a metric."""

    commit: str
    metric: str


@dataclass(frozen=True)
class Anchor:
    commit: str
    # The metrics that it holds; or, if that has ANY, all but `apart`.
    metrics: frozenset[str]
    apart: frozenset[str] = frozenset()

    def holds(self, names: Collection[str]) -> set[str]:
        every = ANY in self.metrics
        return {
            name for name in names if name in self.metrics or (every and name not in self.apart)
        }


@dataclass(frozen=True)
class Bar:
    # The nearest commit that did not fail, and the nearest evaluated one.
    baseline: str | None = None
    previous: str | None = None
    # How many evaluated commits lie behind it, to tell the later of two bars.
    rank: int = 0
    marks: frozenset[Mark] = frozenset()
    # Marks that a gain or an acceptance has ended. A merge must not bring them back.
    ended: frozenset[Mark] = frozenset()
    # Levels that other branches' commits earned with the very tree that this branch now has.
    lent: frozenset[Mark] = frozenset()
    # Each golden set, with the first commit to serve with it. It anchors the cases that it added.
    golden_sets: tuple[tuple[object, str], ...] = ()
    accepted: str | None = None
    # The commits that served and whose newest monitoring run failed, oldest first.
    drifted: tuple[str, ...] = ()
    # Pairs: a commit that the bar holds to, and a later commit whose run saw drift.
    saw_drift: frozenset[tuple[str, str]] = frozenset()
    # The nearest commit that was run as the branch's own failed.
    is_red: bool = False

    @cached_property
    def anchors(self) -> list[Anchor]:
        risen = frozenset(mark.metric for mark in self.marks) - {ANY}
        held: dict[str, set[str]] = {}
        for mark in sorted(self.marks | self.lent):
            held.setdefault(mark.commit, set()).add(mark.metric)
        return [Anchor(commit, frozenset(metrics), risen) for commit, metrics in held.items()]

    @property
    def others(self) -> list[str]:
        """Every commit that the bar holds to, but for the baseline."""
        every = [*(anchor.commit for anchor in self.anchors), *(sha for _, sha in self.golden_sets)]
        return [sha for sha in dict.fromkeys(every) if sha != self.baseline]

    def accepting(self, sha: str, golden_set: object) -> "Bar":
        """The bar after an acceptance, which is the only thing that lowers it."""
        marks, ended = frozenset({Mark(sha, ANY)}), self.ended | self.marks
        sets = ((golden_set, sha),)
        return Bar(
            sha, self.previous, self.rank, marks, ended - marks, golden_sets=sets, accepted=sha
        )

    def rising(self, sha: str, gained: Mapping[str, Sequence[str]]) -> "Bar":
        """`gained` has, by metric, the commits that this one is really better than.

        An anchor that is not among them still holds that metric, beside the new one.
        """
        if not self.marks:
            return replace(self, marks=frozenset({Mark(sha, ANY)}))
        beaten = {Mark(old, metric) for metric, olds in gained.items() for old in olds}
        risen = {Mark(sha, mark.metric) for mark in beaten}
        if not risen:
            return self
        new = {mark.metric for mark in risen} - {mark.metric for mark in self.marks}
        holders = (mark.commit for mark in self.marks if mark.metric == ANY)
        marks = self.marks | {Mark(commit, metric) for commit in holders for metric in new}
        ended = marks & beaten - risen
        return replace(self, marks=marks - ended | risen, ended=self.ended | ended)

    def served_by(self, sha: str, golden_set: object, has_drifted: bool = False) -> "Bar":
        is_new = all(golden_set != known for known, _ in self.golden_sets)
        sets = self.golden_sets + ((golden_set, sha),) * is_new
        drifted = self.drifted + (sha,) * has_drifted
        return replace(self, baseline=sha, lent=frozenset(), golden_sets=sets, drifted=drifted)

    def seeing_drift(self, sha: str) -> "Bar":
        """The levels that the bar now holds to were reached in another world than later ones."""
        pairs = {(held, sha) for held in (self.baseline, *self.others) if held}
        return replace(self, saw_drift=self.saw_drift | pairs)


def merged(bars: Sequence[Bar], earlier: Sequence[Bar] = ()) -> Bar:
    """A merge keeps what either side earned, unless the other side has ended it.

    `bars` are the parents', the first parent's first. `earlier` are those of the commits that this
    one was pushed over.
    """
    every = [*earlier, *bars]
    if len(every) < 2:
        return every[0] if every else Bar()
    lead = max([*bars, *earlier], key=lambda bar: bar.rank)
    ended = frozenset().union(*(bar.ended for bar in every))
    marks = frozenset().union(*(bar.marks for bar in every)) - ended
    # A side whose last acceptance has been ended by another's has nothing to add.
    valid = [bar for bar in (lead, *every) if not bar.marks or bar.marks & marks]
    lead = next((bar for bar in valid if bar.baseline), lead)
    alike = [bar for bar in (lead, *valid) if bar.accepted == lead.accepted]
    sets: dict[object, str] = {}
    for golden_set, sha in (pair for bar in alike for pair in bar.golden_sets):
        sets.setdefault(golden_set, sha)
    previous = max(bars, key=lambda bar: bar.rank).previous if bars else None
    rank = max(bar.rank for bar in every)
    return replace(
        lead,
        previous=previous,
        rank=rank,
        marks=marks,
        ended=ended,
        golden_sets=tuple(sets.items()),
        saw_drift=frozenset().union(*(bar.saw_drift for bar in every)),
    )
