"""What became of each evaluated commit. The keys hold the states, so one listing tells them all."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, cast

import msgspec

from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import (
    FORMAT,
    damaged,
    read_document,
    unique_name,
    write_document,
)
from rag_eval_pipeline.store.older_entries import overturns_unsaid, upgraded

State = Literal["pass", "inconclusive", "fail", "error", "accepted"]
# How the run's baseline was chosen: as on a watched branch, as for a change to one, or by the user.
# A monitoring run has no part in its commit's standing. Nor has a report that was restated.
Role = Literal["main", "branch", "chosen", "monitor", "restated"]
LEDGER = "verdicts"
# The dashboard's index, which holds a copy of every record.
INDEX = "dashboard.json"
_FORMERLY = "formerly"
# Within the pool of connections that an S3 client keeps.
_READERS = 8


class MetricFigures(msgspec.Struct):
    mean: float | None
    scored: int
    interval: tuple[float, float] | None = None


class Terms(msgspec.Struct, kw_only=True):
    """What a run was held to. A verdict can be overturned only on the same terms."""

    # As the configuration has them.
    gates: list[dict[str, Any]] = []
    # Hashes of objects: the golden set, and the same with its written reference answers.
    cases: str = ""
    labels: str = ""
    # Digests: of what else shapes the scores, of the target's settings, and of the whole suite.
    scoring: str = ""
    system: str = ""
    suite: str = ""
    # The earlier commits that it was held to, besides its baseline.
    anchors: list[str] = []
    in_ci: bool = False


class Steadiness(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    """How a branch's system has varied by itself. verdict/steadiness.py keeps it up."""

    # Case id to the number of runs in which it varied, of the `runs` that asked again.
    varied: dict[str, int] = {}
    runs: int = 0
    # Metric name to how many cases came again alike. It is negative after one did not.
    agreeing: dict[str, int] = {}
    # One deployment has given a case different replies, so it caches none.
    samples: bool = False
    # Case id to the ways in which it has moved between commits, and how many commits ago.
    moves: dict[str, tuple[int, int]] = {}
    # The last run's baseline, and its moves against that.
    last_baseline: str = ""
    last_moves: dict[str, int] = {}


class Onset(msgspec.Struct, frozen=True):
    """Where a drop began."""

    since: str
    # So many commits just before that one were not evaluated, and may have brought it instead.
    unevaluated: int = 0


class Failure(msgspec.Struct, frozen=True):
    """A blocking gate that a run failed."""

    metric: str | None
    # None for a limit or a check, which needs no other commit.
    against: str | None
    onset: Onset | None = None


class Footing(msgspec.Struct, kw_only=True):
    """What places a run in its branch's history."""

    steadiness: Steadiness = Steadiness()
    # The hash of the run's `Level`; and of its baseline's, if that had no run or only an outage.
    level: str = ""
    baseline_level: str = ""
    # An earlier commit, asked again, answered otherwise. The level names the cases.
    saw_drift: bool = False
    # By metric, those of its baseline and anchors that the run is really better than.
    gained: dict[str, list[str]] = {}
    # The watched branch that the commit was on, or was to join, and the evaluated commit before it.
    branch: str = ""
    previous: str | None = None
    # For clones that lack the commit: its tree, and its first parents back to an evaluated one.
    tree: str = ""
    follows: list[str] = []
    # The commit was on the team's branch, and not only in someone's own clone.
    is_shared: bool = True


class Record(Footing, kw_only=True):
    """The file of one entry. Its `State` and `Role` are in its key."""

    format: int = FORMAT
    timestamp: datetime
    attempt: str | None
    subject: str = ""
    baseline: str | None = None
    metrics: dict[str, MetricFigures] = {}
    # Kind of report file to its key.
    reports: dict[str, str] = {}
    # Why a commit was accepted.
    reason: str = ""
    # None in an acceptance, and in an entry of format 1.
    terms: Terms | None = None
    # The names of the commit's failed entries that this run showed to be wrong.
    overturns: list[str] = []
    # By gate.
    failures: dict[str, Failure] = {}
    # Only format 2 wrote these.
    unstable: dict[str, int] = {}
    asked_again: int = 0


_UNREADABLE = Record(timestamp=datetime.min.replace(tzinfo=UTC), attempt=None)


@dataclass(frozen=True)
class Entry:
    key: str
    commit: str
    # Sorts after every entry of the commit that its run could see, and otherwise by time.
    name: str
    state: State
    role: Role

    @property
    def suite(self) -> str:
        """The name that the suite had then."""
        return self.key.split("/")[1]


@dataclass(frozen=True)
class Standing:
    """A commit's entries, oldest first. A failure stands until it is overturned or accepted."""

    entries: tuple[Entry, ...] = ()
    record: Callable[[Entry], Record] = field(default=lambda entry: _UNREADABLE, compare=False)

    @property
    def acceptance(self) -> Entry | None:
        return _last(entry for entry in self.entries if entry.state == "accepted")

    @property
    def runs(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.state != "accepted"]

    @cached_property
    def verdicts(self) -> list[Entry]:
        """The runs that count. Choosing one's own baseline does not overrule git's choice."""
        runs = [entry for entry in self.runs if entry.state != "error"]
        return [entry for entry in runs if entry.role != "chosen"] or runs

    @cached_property
    def failures(self) -> list[Entry]:
        """The failed runs that nothing has overturned."""
        others = [entry for entry in self.verdicts if entry.state != "fail"]
        return [
            failure
            for failure in self.verdicts
            if failure.state == "fail"
            and not any(self._overturns(other, failure) for other in others)
        ]

    @property
    def decisive(self) -> Entry | None:
        """The run that gives the commit its verdict."""
        return _last(self.failures) or _last(self.verdicts)

    @property
    def shown(self) -> Entry:
        """The entry that stands for the commit in its history."""
        return self.decisive or (self.runs or self.entries)[-1]

    @property
    def usable(self) -> bool:
        """Whether the commit has replies that can be compared with."""
        return bool(self.verdicts or self.acceptance)

    @property
    def failed(self) -> bool:
        return self.acceptance is None and bool(self.failures)

    @cached_property
    def earned(self) -> list[Entry]:
        """The runs that reached a level and kept it: no run failed the same attempt."""
        failed = {self.record(entry).attempt for entry in self.failures}
        return [
            entry
            for entry in self.verdicts
            if entry.state != "fail" and not (failed and self.record(entry).attempt in failed)
        ]

    def _overturns(self, run: Entry, failure: Entry) -> bool:
        new, old = self.record(run), self.record(failure)
        if new.terms is not None:
            return failure.name in new.overturns
        return run.name > failure.name and overturns_unsaid(new, old)


@dataclass(frozen=True)
class Listing:
    """A suite's entries by commit, each with the state that its run gave it."""

    standings: dict[str, Standing]
    monitors: dict[str, Standing]
    restated: dict[str, Standing]

    @property
    def entries(self) -> list[Entry]:
        kinds = (self.standings, self.monitors, self.restated)
        return [entry for own in kinds for standing in own.values() for entry in standing.entries]

    def of(self, commit: str) -> list[Entry]:
        kinds = (self.standings, self.monitors, self.restated)
        return [entry for own in kinds if commit in own for entry in own[commit].entries]


class _IndexedRecords(msgspec.Struct):
    records: dict[str, Record] = {}


class Records:
    """Records by key, through the index. It spares reading the ledger, and can be deleted."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.unreadable: set[str] = set()

    @cached_property
    def known(self) -> dict[str, Record]:
        try:
            index = msgspec.json.decode(self._store.get(INDEX) or b"", type=_IndexedRecords)
        except (msgspec.MsgspecError, UnicodeError):
            return {}
        return {key: upgraded(record) for key, record in index.records.items()}

    def fetch(self, entries: Iterable[Entry]) -> None:
        lacking = {entry.key for entry in entries} - self.known.keys() - self.unreadable
        if lacking:
            with ThreadPoolExecutor(_READERS) as readers:
                list(readers.map(self._read, lacking))

    def __call__(self, entry: Entry) -> Record:
        """The entry's record, with only its main report file. An unreadable record is blank."""
        if entry.key not in self.known:
            self.fetch([entry])
        return self.known.get(entry.key, _UNREADABLE)

    def _read(self, key: str) -> None:
        try:
            record = read_document(self._store, key, Record)
        except StoreError:
            self.unreadable.add(key)
            return
        if record:
            kinds = [kind for kind in ("report.html", "report.md") if kind in record.reports]
            record.reports = {kind: record.reports[kind] for kind in kinds[:1]}
            self.known[key] = upgraded(record)


class Ledger:
    """One suite's entries, with those that it made under earlier names."""

    def __init__(self, store: Store, suite: str, records: Records | None = None) -> None:
        self._store = store
        self._suite = suite
        self.records = records or Records(store)

    @cached_property
    def names(self) -> list[str]:
        """The suite's name, then its earlier ones."""
        return self._follow(lambda name: f"{LEDGER}/{name}/{_FORMERLY}")[0]

    def standings(self) -> dict[str, Standing]:
        """The standings as the runs recorded them. `history` has what they are now."""
        return self.listing().standings

    def listing(self) -> Listing:
        self.names, keys = self._follow(lambda name: f"{LEDGER}/{name}")
        found: dict[str, dict[str, list[Entry]]] = {"run": {}, "monitor": {}, "restated": {}}
        for key in sorted(keys, key=lambda key: key.rpartition("/")[2]):
            match key.split("/")[2:3] + key.rpartition("/")[2].split("."):
                case [commit, name, state, role, "json"]:
                    entry = Entry(key, commit, name, cast(State, state), cast(Role, role))
                    found.get(role, found["run"]).setdefault(commit, []).append(entry)
        return Listing(
            *(
                {commit: Standing(tuple(entries), self.records) for commit, entries in own.items()}
                for own in found.values()
            )
        )

    def add(
        self, commit: str, state: State, role: Role, record: Record, seen: Sequence[Entry] = ()
    ) -> None:
        """Write an entry that sorts after those `seen`, whatever this machine's clock says."""
        name = unique_name(after=[entry.name for entry in seen])
        key = f"{LEDGER}/{self._suite}/{commit}/{name}.{state}.{role}.json"
        write_document(self._store, key, record)

    def read(self, entry: Entry) -> Record:
        """The whole record, from the ledger itself."""
        record = read_document(self._store, entry.key, Record)
        if record is None:
            raise damaged(self._store, entry.key, "it was listed, but is gone")
        return record

    def continue_from(self, earlier: Sequence[str]) -> None:
        """Take the entries made under exactly these names as the suite's own."""
        folder = f"{LEDGER}/{self._suite}/{_FORMERLY}"
        held, wanted = set(self._store.keys(folder)), {f"{folder}/{name}" for name in earlier}
        for key in wanted - held:
            self._store.put(key, b"")
        for key in held - wanted:
            self._store.delete(key)
        vars(self).pop("names", None)

    def _follow(self, folder: Callable[[str], str]) -> tuple[list[str], list[str]]:
        names, keys = [self._suite], list[str]()
        for name in names:
            keys += (listed := self._store.keys(folder(name)))
            earlier = (key.split("/") for key in listed)
            names += [key[3] for key in earlier if key[2] == _FORMERLY and key[3] not in names]
        return names, keys


def _last(entries: Iterable[Entry]) -> Entry | None:
    return max(entries, key=lambda entry: entry.name, default=None)
