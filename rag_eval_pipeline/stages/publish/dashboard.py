"""Rebuilds the dashboard, index.html, from the ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.history.onsets import onset_of
from rag_eval_pipeline.history.places import watched_branches
from rag_eval_pipeline.history.reading import History
from rag_eval_pipeline.reports.html.dashboard import CommitPoint, Line, SuiteHistory, dashboard_html
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, timestamp
from rag_eval_pipeline.store.ledger import INDEX, LEDGER, Entry, Record, Records, Standing
from rag_eval_pipeline.store.older_entries import upgraded

# Which evaluated commits lie on each watched branch, and in what order.
#
# A complete clone knows. For a shallow one, or none, the store remembers what other clones saw.


_EVERYTHING = "every commit"
_BY_GIT = "In git's order."
_PIECED = "In git's order where a run could see it, and otherwise by the time of evaluation."
_BY_TIME = "From every branch, by the time of their first evaluation."


@dataclass
class Evaluated:
    # Sorts by time, and compares with `timestamp`.
    first_run: str
    on_main: bool = False
    baseline: str | None = None


class Memory(msgspec.Struct):
    # Branch to its evaluated commits.
    lines: dict[str, list[str]] = {}
    # Commit to the nearest ancestor that was seen to matter.
    follows: dict[str, str] = {}


@dataclass(frozen=True)
class _Seen:
    """A branch in this clone."""

    # Oldest first.
    commits: list[str]
    tip_made: str = ""
    # The parent that a shallow clone lacks.
    cut_at: str | None = None

    @property
    def complete(self) -> bool:
        return bool(self.commits) and self.cut_at is None


class Branches:
    def __init__(self, config: Config, repository: Repository | None) -> None:
        names = watched_branches(config, repository) if repository else config.branches
        self._seen = {name: _look(repository, name) for name in names}
        self._main = names[0]

    def order(self, commits: Mapping[str, Evaluated], known: Memory) -> tuple[Memory, list[Line]]:
        """What to remember, and the lines to draw. `commits` come by their first run."""
        follows = {sha: known.follows[sha] for sha in commits if sha in known.follows}
        lines = []
        for name, seen in self._seen.items():
            visible = [sha for sha in seen.commits if sha in commits]
            follows |= {later: earlier for earlier, later in pairwise(visible)}
            if visible and seen.cut_at:
                follows.setdefault(visible[0], seen.cut_at)
            claimed = set(known.lines.get(name, ()))
            claimed |= {
                sha for sha, commit in commits.items() if commit.on_main and name == self._main
            }
            unseen = claimed.intersection(commits).difference(visible)
            if seen.complete:
                # What ran before the tip was made is no newer commit: it was rewritten away.
                later = {sha for sha in unseen if commits[sha].first_run > seen.tip_made}
                ordered = visible + _ancestors_first(later, commits, follows)
            else:
                ordered = _ancestors_first(unseen.union(visible), commits, follows)
            lines.append(Line(name, ordered, _BY_GIT if ordered == visible else _PIECED))
        memory = Memory({line.name: line.commits for line in lines}, dict(sorted(follows.items())))
        if commits.keys() - set(lines[0].commits):
            lines.append(Line(_EVERYTHING, list(commits), _BY_TIME, is_branch=False))
        return memory, lines


def _look(repository: Repository | None, branch: str) -> _Seen:
    tip = repository.branch_tip(branch) if repository else None
    if repository is None or tip is None:
        return _Seen([])
    commits = repository.first_parents(tip)[::-1]
    made = int(repository.run("log", "-1", "--no-show-signature", "--format=%ct", tip, "--"))
    cut_at = next(iter(repository.parents(commits[0])), None)
    return _Seen(commits, timestamp(datetime.fromtimestamp(made, UTC)), cut_at)


def _ancestors_first(
    chosen: set[str], commits: Mapping[str, Evaluated], follows: Mapping[str, str]
) -> list[str]:
    """By time, except that no commit comes before one that it is known to descend from."""
    ordered, waiting = [], set(chosen)
    for start in commits:
        path = [start] if start in waiting else []
        waiting.discard(start)
        while path:
            ancestors = (commits[path[-1]].baseline, follows.get(path[-1]))
            if earlier := next((sha for sha in ancestors if sha in waiting), None):
                waiting.remove(earlier)
                path.append(earlier)
            else:
                ordered.append(path.pop())
    return ordered


# Rebuilds the dashboard, index.html, from the ledger.


DASHBOARD = "index.html"
# A round is repeated only when another run finished during it.
_MOST_ROUNDS = 50


class _DashboardIndex(msgspec.Struct):
    """Spares reading the whole ledger. It can be deleted at any time."""

    format: int = FORMAT
    # By key in the ledger, where entries never change.
    records: dict[str, Record] = {}
    branches: Memory = msgspec.field(default_factory=Memory)


def rebuild_dashboard(workspace: Workspace) -> str:
    """Returns the page's key. Raises StoreError where the store cannot be listed or written.

    Whoever writes last then finds the ledger as the page shows it, or writes again. So runs
    that finish together need no lock, and lose no entry.
    """
    store, branches = workspace.open_store(), Branches(workspace.config, workspace.repository)
    listed = store.keys(LEDGER)
    for _ in range(_MOST_ROUNDS):
        _write(workspace, branches, sorted({key.split("/")[1] for key in listed}))
        before, listed = listed, store.keys(LEDGER)
        if listed == before:
            break
    return DASHBOARD


def has_history(store: Store) -> bool:
    return bool(store.keys(LEDGER))


def _write(workspace: Workspace, branches: Branches, suites: Sequence[str]) -> None:
    store = workspace.open_store()
    records, index = Records(store), _read_index(store)
    records.known = {key: upgraded(record) for key, record in index.records.items()}
    histories = {suite: workspace.history(suite, records) for suite in suites}
    for earlier_name in [
        name for history in histories.values() for name in history.ledger.names[1:]
    ]:
        histories.pop(earlier_name, None)
    entries = [entry for history in histories.values() for entry in history.listing.entries]
    records.fetch(entries)
    index.records = {
        entry.key: records.known[entry.key] for entry in entries if entry.key in records.known
    }
    standings = {suite: history.standings for suite, history in histories.items()}
    problems = [
        f"A commit is left out, since {standing.shown.key} could not be read."
        for found in standings.values()
        for standing in found.values()
        if standing.shown.key in records.unreadable
    ]
    readable = {
        suite: {
            sha: standing for sha, standing in found.items() if standing.shown.key in index.records
        }
        for suite, found in standings.items()
    }
    # A commit that was only monitored has its place on the branch too.
    placed = {suite: histories[suite].listing.monitors | found for suite, found in readable.items()}
    index.branches, lines = branches.order(_evaluated(placed, records), index.branches)
    drawn = (_drawn(suite, histories[suite], found, lines) for suite, found in readable.items())
    for key, content in (
        (INDEX, msgspec.json.encode(index)),
        (DASHBOARD, dashboard_html([suite for suite in drawn if suite.lines], problems)),
    ):
        # So that someone who may only read can open a dashboard that is up to date.
        if store.get(key) != content:
            store.put_rebuildable(key, content)


def _read_index(store: Store) -> _DashboardIndex:
    try:
        return msgspec.json.decode(store.get(INDEX) or b"", type=_DashboardIndex)
    except (msgspec.MsgspecError, UnicodeError):
        return _DashboardIndex()


def _evaluated(
    standings: Mapping[str, Mapping[str, Standing]], records: Records
) -> dict[str, Evaluated]:
    """Every commit of any suite, in the order of their first runs."""
    commits: dict[str, Evaluated] = {}
    every = (pair for found in standings.values() for pair in found.items())
    for sha, standing in sorted(every, key=lambda pair: pair[1].entries[0].name):
        entry = standing.shown
        known = commits.setdefault(sha, Evaluated(standing.entries[0].name))
        known.on_main |= any(entry.role == "main" for entry in standing.entries)
        if entry.role not in ("chosen", "monitor"):
            known.baseline = known.baseline or records(entry).baseline
    return commits


def _drawn(
    suite: str, history: History, found: Mapping[str, Standing], lines: Sequence[Line]
) -> SuiteHistory:
    """Each commit's point, and after it a point for each of its monitoring runs."""
    points, nights = {}, dict[str, list[str]]()
    for sha, standing in found.items():
        onset = onset_of(history, sha)
        points[sha] = replace(
            _point(standing.shown, history.shown(sha)[1]),
            accepted=standing.acceptance is not None,
            reason=standing.record(standing.acceptance).reason if standing.acceptance else "",
            since=onset.since if onset else None,
        )
    for sha, standing in history.listing.monitors.items():
        for entry in standing.entries:
            nights.setdefault(sha, []).append(name := f"{sha}@{entry.name}")
            points[name] = replace(_point(entry, standing.record(entry)), monitoring=True)
    own = (
        replace(
            line,
            commits=[
                point
                for sha in line.commits
                for point in (sha, *nights.get(sha, ()))
                if point in points
            ],
        )
        for line in lines
    )
    return SuiteHistory(suite, [line for line in own if line.commits], points)


def _point(entry: Entry, record: Record) -> CommitPoint:
    return CommitPoint(
        subject=record.subject,
        timestamp=record.timestamp,
        state=entry.state,
        accepted=False,
        metrics=record.metrics,
        report=next(iter(record.reports.values()), None),
    )
