"""A suite's history: `read_history` is the one way in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.history.bars import Bar, Mark, merged
from rag_eval_pipeline.history.levels import Level
from rag_eval_pipeline.history.places import (
    Ancestry,
    Place,
    Rewrites,
    find_rewrites,
    place_of,
    tips_of,
    watched_branches,
)
from rag_eval_pipeline.history.standings import Row, Runs
from rag_eval_pipeline.store.ledger import Entry, Ledger, Onset, Record, Standing
from rag_eval_pipeline.store.objects import Objects
from rag_eval_pipeline.store.older_entries import golden_set_of

_NEVER_RUN = Standing()
_CHOSEN = "the commit given as --baseline"


@dataclass
class Replay:
    """One watched branch, walked from its first commit to one of its tips."""

    rows: dict[str, Row] = field(default_factory=dict)
    # For every ancestor of the tip, evaluated or not.
    before: dict[str, Bar] = field(default_factory=dict)
    after: dict[str, Bar] = field(default_factory=dict)
    # For each failed row, by gate. onsets.py fills it in when it is first needed.
    onsets: dict[str, dict[str, Onset]] = field(default_factory=dict)


@dataclass(frozen=True)
class Bearings:
    """What history says of a commit that is about to be decided."""

    place: Place
    # On a watched branch, what it is held to. Off one, what a commit after its start would be.
    bar: Bar = field(default_factory=Bar)
    # Its start and that commit's first parents, newest first.
    line: list[str] = field(default_factory=list)
    # The nearest evaluated commit of its branch after an unevaluated start.
    next_evaluated: str | None = None
    replay: Replay = field(default_factory=Replay)


def read_history(
    config: Config, repository: Repository | None, ledger: Ledger, objects: Objects
) -> "History":
    """A suite's history, from git's graph and the ledger. Nothing is asked, scored or written."""

    @cache
    def read_level(content: str) -> Level | None:
        try:
            return next(iter(objects.get(content, Level)))
        except StoreError:
            return None

    return History(config, repository, ledger, read_level)


class History:
    def __init__(
        self,
        config: Config,
        repository: Repository | None,
        ledger: Ledger,
        read_level: Callable[[str], Level | None],
    ) -> None:
        self._repository, self.ledger = repository, ledger
        self.listing = ledger.listing()
        self.runs = Runs(self.listing.standings, read_level, self.ancestors)
        self.branches = watched_branches(config, repository) if repository else config.branches
        self._replays: dict[tuple[str, str], Replay] = {}
        self._tips = {
            name: tips_of(repository, name) if repository else [] for name in self.branches
        }
        self._ancestry: Ancestry | None = None
        self._sought: set[str] = set()

    def bearings(self, commit: Commit, chosen: Commit | None = None) -> Bearings:
        """`chosen` is the commit that the user has named as the baseline."""
        repository, main = self._repository, self.branches[0]
        if chosen:
            own = self.bearings(commit)
            # As with `--baseline main` on main: held to itself, any commit would pass.
            is_itself = chosen == commit
            line = [chosen.key, *self.ancestors(chosen.sha or "")][is_itself:]
            about = "the previous commit, as --baseline names this one" if is_itself else _CHOSEN
            place = Place("chosen", own.place.branch, next(iter(line), None), about)
            return replace(own, place=place, line=line)
        sha = commit.sha
        if repository is None or sha is None or repository.resolve(sha) is None:
            return Bearings(Place("branch", main, None, "there is no git history here"))
        ancestry = self._ancestry_with(repository, sha)
        lines = {name: list(map(ancestry.line, tips)) for name, tips in self._tips.items()}
        place = place_of(commit, repository, ancestry, lines, self._has_been_on)
        at = sha if place.role == "main" else place.start
        if at is None:
            return Bearings(place)
        onwards = max((line for line in lines[place.branch] if at in line), key=len, default=[at])
        replay = self._replay(place.branch, onwards[0])
        line = ancestry.line(place.start) if place.start else []
        if place.role == "main":
            return Bearings(place, replay.before[at], line, replay=replay)
        later = (
            commit for commit in reversed(onwards[: onwards.index(at)]) if commit in replay.rows
        )
        following = None if at in replay.rows else next(later, None)
        return Bearings(place, replay.after[at], line, following, replay)

    @cached_property
    def rows(self) -> dict[str, tuple[Row, Replay]]:
        """The evaluated commits that are, or have been, on a watched branch."""
        found: dict[str, tuple[Row, Replay]] = {}
        for branch in self.branches:
            for replay in self.replays(branch):
                for sha, row in replay.rows.items():
                    found.setdefault(sha, (row, replay))
        return found

    @cached_property
    def standings(self) -> dict[str, Standing]:
        """Every commit's standing. Off the watched branches, a run's own verdict stands."""
        return self.listing.standings | {sha: row.standing for sha, (row, _) in self.rows.items()}

    def replays(self, branch: str) -> Iterator[Replay]:
        """A replay for each tip of the branch, the furthest first."""
        if self._repository and (tips := self._tips[branch]):
            ancestry = self._ancestry_with(self._repository, tips[0])
            lines = sorted(map(ancestry.line, tips), key=len, reverse=True)
            for line in (line for line in lines if line is lines[0] or line[0] not in lines[0]):
                yield self._replay(branch, line[0])

    def newest_on(self, branch: str) -> str | None:
        """The commit nearest to the branch's tip that has had a run, even one that errored."""
        tips = self._tips[branch]
        line = max(([tip, *self.ancestors(tip)] for tip in tips), key=len, default=[])
        return next((sha for sha in line if sha in self.listing.standings), None)

    def shown(self, sha: str) -> tuple[Entry, Record]:
        """The entry whose report was last published for the commit's standing, as recorded."""
        standing = self.standings[sha]
        own = next(
            entry
            for entry in self.listing.standings[sha].entries
            if entry.key == standing.shown.key
        )
        restated = self.listing.restated.get(sha, _NEVER_RUN).entries
        attempt = standing.record(own).attempt
        later = (
            entry
            for entry in restated
            if entry.name > own.name and standing.record(entry).attempt == attempt
        )
        entry = max(later, key=lambda entry: entry.name, default=own)
        return entry, standing.record(entry)

    def ancestors(self, sha: str) -> list[str]:
        """The commit's first parents, newest first."""
        if self._repository is None or not sha:
            return []
        return self._ancestry_with(self._repository, sha).line(sha)[1:]

    def tree(self, sha: str) -> str:
        return self._ancestry_with(self._repository, sha).tree(sha) if self._repository else ""

    def _has_been_on(self, sha: str, branch: str, *, shared: bool = False) -> bool:
        """With `shared`, a commit that was only ever on someone's own clone does not count."""
        standing = self.listing.standings.get(sha, _NEVER_RUN)
        records = (standing.record(entry) for entry in standing.verdicts if entry.role == "main")
        return any(
            (record.branch or self.branches[0]) == branch and (record.is_shared or not shared)
            for record in records
        )

    def _ancestry_with(self, repository: Repository, sha: str) -> Ancestry:
        if self._ancestry is None or not (sha in self._sought or sha in self._ancestry.in_clone):
            standings = self.listing.standings
            self.ledger.records.fetch(self.listing.entries)
            self._sought |= {sha, *standings, *(tip for own in self._tips.values() for tip in own)}
            self._ancestry = Ancestry(repository, self._sought, standings)
        return self._ancestry

    def _replay(self, branch: str, tip: str) -> Replay:
        if (branch, tip) not in self._replays and self._repository:
            ancestry = self._ancestry_with(self._repository, tip)
            rewrites = self._rewrites(branch, tip, ancestry, not self._repository.is_shallow())
            self._replays[branch, tip] = self._walk(branch, tip, ancestry, rewrites)
        return self._replays[branch, tip]

    @cached_property
    def _usable(self) -> set[str]:
        return {sha for sha, standing in self.listing.standings.items() if standing.usable}

    def _rewrites(self, branch: str, tip: str, ancestry: Ancestry, is_whole: bool) -> Rewrites:
        """Up to where it was cut from main, another watched branch has main's history."""
        former = {sha for sha in self._usable if self._has_been_on(sha, branch, shared=True)}
        found = find_rewrites(ancestry, tip, former, self._usable - former, is_whole)
        if branch != (main := self.branches[0]) and self._tips[main]:
            mains = self._rewrites(main, self._tips[main][0], ancestry, is_whole)
            found.replaces = mains.replaces | found.replaces
        return found

    def _walk(self, branch: str, tip: str, ancestry: Ancestry, rewrites: Rewrites) -> Replay:
        visitors = {
            sha
            for sha in self._usable
            if any(self._has_been_on(sha, name) for name in (branch, self.branches[0]))
        }
        members, replay = visitors.union(ancestry.line(tip)) & self._usable, Replay()
        for sha in ancestry.parents_first([tip], rewrites.replaces):
            parents = (ancestry.parents(sha), rewrites.replaces.get(sha, ()))
            bar = merged(
                *(
                    [replay.after[parent] for parent in own if parent in replay.after]
                    for own in parents
                )
            )
            for twin in rewrites.twins.get(sha, ()):
                bar = self._with_twin(bar, twin)
            if sha in members and not bar.marks:
                bar = self._begun(bar, sha)
            replay.before[sha] = bar
            if sha in members:
                replay.rows[sha] = row = self.runs.row(sha, bar)
                bar = replace(self._moved(bar, sha, row), previous=sha, rank=bar.rank + 1)
                if any(row.standing.record(entry).saw_drift for entry in row.standing.verdicts):
                    bar = bar.seeing_drift(sha)
            replay.after[sha] = bar
        return replay

    def _begun(self, bar: Bar, sha: str) -> Bar:
        """A branch's bar begins with the baseline of its first run, even if that was only asked."""
        standing = self.listing.standings[sha]
        record = standing.record(standing.shown)
        start = record.baseline if standing.shown.role != "chosen" else None
        if start is None or start == sha or not self.runs.is_known(start):
            return bar
        return bar.rising(start, {}).served_by(start, golden_set_of(record))

    def _with_twin(self, bar: Bar, twin: str) -> Bar:
        """What was accepted or earned on a change's own branch goes with its tree."""
        standing = self.listing.standings[twin]
        if standing.acceptance:
            return bar.accepting(twin, golden_set_of(standing.record(standing.shown)))
        gains = (metric for run in standing.earned for metric in standing.record(run).gained)
        return replace(bar, lent=bar.lent | {Mark(twin, metric) for metric in gains})

    def _moved(self, bar: Bar, sha: str, row: Row) -> Bar:
        """A failed commit does not serve, or the next one would turn green on the same fault."""
        standing, decisive = row.standing, row.standing.decisive
        golden_set = golden_set_of(standing.record((standing.earned or [standing.shown])[0]))
        night = self.listing.monitors.get(sha, _NEVER_RUN).verdicts[-1:]
        has_drifted = any(entry.state == "fail" for entry in night)
        if standing.acceptance:
            return bar.accepting(sha, golden_set).served_by(sha, golden_set, has_drifted)
        record = standing.record(decisive or standing.shown)
        # A change to a red branch mends it only if its level is seen to reach the bar.
        is_unclear = (
            decisive and decisive.state == "inconclusive" and record.baseline != bar.baseline
        )
        is_seen = record.level and not is_unclear
        is_tested = decisive and (decisive.role == "main" or is_seen)
        is_red = standing.failed if is_tested else bar.is_red
        serves = not is_red and not standing.failed
        # A level that was earned still holds after a later run of the commit has failed.
        # An older entry of a change, which has no level, may never have reached the bar.
        earned = (entry.role == "main" or standing.record(entry).level for entry in standing.earned)
        if serves or any(earned):
            bar = bar.rising(sha, row.gained)
        for start, metrics in self.runs.asked_start(row).items():
            bar = bar.rising(start, dict.fromkeys(metrics, (sha,)))
        if serves:
            bar = bar.served_by(sha, golden_set, has_drifted)
        return replace(bar, is_red=is_red)
