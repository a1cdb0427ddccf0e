"""A suite's attempts: making them, finding them in the store, and pooling them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from rag_eval_pipeline.errors import (
    LostError,
    RagEvalError,
    StoreError,
    TargetError,
    counted,
    some_of,
)
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.graph.summary import GraphCensus, GraphFacts
from rag_eval_pipeline.inputs.sources import local_path
from rag_eval_pipeline.records import Outcome, Request, digest
from rag_eval_pipeline.stages.attempts.asking import Asking, requests_for
from rag_eval_pipeline.stages.attempts.replies import Replies
from rag_eval_pipeline.stages.attempts.system import System
from rag_eval_pipeline.stages.results import MappingResult, RepliesResult, mapping_table
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.stages.suite.suite import Suite
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.attempts import Addition, Manifest, finished_attempts, stored_manifests
from rag_eval_pipeline.store.ledger import Entry, Ledger, Record, Standing
from rag_eval_pipeline.targets.file import FileOptions


class Observer(Protocol):
    """Looks at a commit's graph while its system runs. The step table supplies it."""

    def why_todays(self, commit: Commit) -> str | None:
        """Why the graph would be today's whichever commit was named, or None if it would not."""

    def has_seen(self, commit: Commit) -> bool: ...

    def observe_if_new(self, commit: Commit) -> None: ...

    def facts(self, census: GraphCensus | None, baseline: str | None) -> GraphFacts:
        """A run's own census against the baseline's."""

    def stored_facts(self, commit: Commit, baseline: str | None) -> GraphFacts:
        """The same for two commits that were counted earlier."""


@dataclass(frozen=True)
class Pool:
    """The attempts that stand for a commit. A suite without a target has none."""

    commit: str
    # The first is the one whose replies reports show.
    attempts: tuple[Manifest, ...] = ()
    # How many earlier ones --fresh left out.
    set_aside: int = 0

    def first_alone(self) -> "Pool":
        return Pool(self.commit, self.attempts[:1])


class Attempts:
    """Asks a suite's target, and finds earlier attempts in the store.

    Today's replies are never filed under a past commit, unless the run itself names that commit.
    """

    def __init__(
        self, workspace: Workspace, suite: Suite, models: SuiteModels, observer: Observer | None
    ) -> None:
        self.workspace = workspace
        self.archive = workspace.open_archive()
        self.store = self.archive.store
        self.suite = suite
        self.models = models
        self.observer = observer
        self.ledger = Ledger(self.store, suite.plan.name)
        self._systems: dict[Commit, System] = {}
        self._replies: dict[str, Replies] = {}

    def system(self, commit: Commit) -> System:
        """The commit's system. Once started, it runs until `release` or the workspace's end."""
        if commit not in self._systems:
            suite, llm = self.suite, self.models.open_llm()
            system = System(self.workspace, suite.plan, commit, suite.corpus, suite.k, llm)
            self.workspace.cleanup.callback(system.close)
            self._systems[commit] = system
        return self._systems[commit]

    def release(self, commit: Commit) -> None:
        if system := self._systems.pop(commit, None):
            system.close()

    def check(self, commit: Commit) -> System:
        """Raise for what is wrong with the target before it is started."""
        system = self.system(commit)
        system.check()
        system.target.check_requests(map(Request.of, self.suite.cases))
        return system

    def ask(
        self,
        commit: Commit,
        requests: Sequence[Request] | None = None,
        addition: Addition | None = None,
    ) -> Manifest:
        """A new attempt; by default at every case. The system is left running."""
        asking = Asking(self.workspace, self.suite, commit, self.system(commit), addition)
        wanted = requests_for(self.suite) if requests is None else requests
        return asking.make(wanted, self._absent_documents(commit))

    def ensure(self, commit: Commit) -> Pool:
        """Replies to all of today's cases; to fewer only where the commit cannot be asked again."""
        try:
            return self.stored_in_full(commit) or self.ask_in_full(commit)
        except RagEvalError:
            if partial := self.stored(commit):
                return partial
            raise

    def ask_in_full(self, commit: Commit) -> Pool:
        """Ask every case and count the graph, outside a run. Raises unless that is complete."""
        name, plan = commit.key[:10], self.suite.plan
        # The user vouches for the run's own commit, as with `rag-eval run`.
        if commit != self.workspace.commit() and (why := self.why_not_askable(commit)):
            raise TargetError(f"'{plan.name}' cannot be asked at {name}: {why}")
        try:
            if plan.target:
                self.check(commit).prepare()
            if self.observer and not self.observer.why_todays(commit):
                self.observer.observe_if_new(commit)
            attempt = self.ask(commit) if plan.target else None
        finally:
            self.release(commit)
        if attempt and not self.is_complete(attempt):
            raise RagEvalError(
                f"{counted(attempt.errors, 'case')} failed at {name}.",
                f"See why with: rag-eval run --commit {name} --rescore.",
            )
        return self.pool(attempt) if attempt else Pool(commit.key)

    def stored(self, commit: Commit) -> Pool | None:
        """Led by the newest complete attempt. Uncommitted work has none to reuse."""
        if not commit.reproducible:
            return None
        if self.suite.plan.target is None:
            return Pool(commit.key) if self.observer and self.observer.has_seen(commit) else None
        sound = filter(self._can_serve, reversed(self._finished(commit.key)))
        return next(map(self.pool, sound), None)

    def stored_in_full(self, commit: Commit) -> Pool | None:
        """As `stored`, if that attempt has every one of today's cases, deeply enough."""
        pool = self.stored(commit)
        for attempt in pool.attempts[:1] if pool else ():
            depth = max((metric.depth or 0 for metric in self.suite.metrics), default=0)
            asked = self.replies(attempt).of(self.suite.cases).values()
            if depth > (attempt.k or depth) or not all(asked):
                return None
        return pool

    def to_rescore(self, commit: Commit) -> Manifest:
        """The newest finished attempt, preferring one that is complete."""
        attempts = self._finished(commit.key)
        if not attempts:
            raise StoreError(
                f"{self.store.location()} has no stored replies of "
                f"'{self.suite.plan.name}' at {commit.key}.",
                "Run without --rescore to ask the target.",
            )
        return max(
            attempts,
            key=lambda attempt: (self.is_complete(attempt), not attempt.limited, attempt.id),
        )

    def is_complete(self, attempt: Manifest) -> bool:
        """Whether every case was asked, and no more failed than the suite allows."""
        if attempt.limited or not attempt.errors:
            return not attempt.limited
        asked = len(self.archive.cases(attempt.cases))
        return attempt.errors <= self.suite.plan.config.errors_allowed(asked)

    def pool(self, attempt: Manifest) -> Pool:
        """`attempt`, then the other complete ones of the same system, newest first."""
        if attempt.limited or attempt.monitor or not Commit.of_key(attempt.commit).reproducible:
            return Pool(attempt.commit, (attempt,))
        alike = [
            other
            for other in self._finished(attempt.commit)
            if other.fingerprint == attempt.fingerprint and not other.limited
        ]
        # An attempt belongs with those between the --fresh before it and the one after it.
        starts = [other.id for other in alike if other.fresh]
        since = max((id_ for id_ in starts if id_ <= attempt.id), default="")
        until = min((id_ for id_ in starts if id_ > attempt.id), default="~")
        others = [
            other for other in reversed(alike) if other.id != attempt.id and self._can_serve(other)
        ]
        pooled = [attempt, *(other for other in others if since <= other.id < until)]
        set_aside = sum(other.id < since for other in others)
        return Pool(attempt.commit, self._distinct(pooled), set_aside)

    def level(self, commit: str, standing: Standing, like: Manifest | None = None) -> Pool:
        """The attempts of an earlier commit, led by the one that earned its standing.

        Where runs against several systems did, that of the system `like` leads, or else CI's.
        Raises LostError if none can be read.
        """
        if self.suite.plan.target is None:
            return Pool(commit)
        accepted = standing.acceptance
        entries = [accepted] if accepted else standing.earned or standing.failures[-1:]
        records = {record.attempt: record for record in map(standing.record, reversed(entries))}
        depth = max((metric.depth or 0 for metric in self.suite.metrics), default=0)

        def preference(attempt: Manifest) -> tuple[bool, ...]:
            record = records.get(attempt.id)
            is_like = like is not None and attempt.target == like.target
            in_ci = bool(record and record.terms and record.terms.in_ci)
            return (attempt.k or depth) >= depth, record is not None, is_like, in_ci

        stored = [attempt for attempt in self._finished(commit) if not attempt.limited]
        ranked = sorted(stored, key=preference, reverse=True)
        serving = (
            attempt for attempt in ranked if attempt.id in records or self.is_complete(attempt)
        )
        if (lead := next(filter(self._is_readable, serving), None)) is None:
            lost = LostError(
                f"The stored replies of {commit[:10]} are missing or damaged.",
                f"Evaluate it again with: rag-eval run --commit {commit[:10]}. Or start anew with: "
                "rag-eval baseline accept HEAD --reason '…'.",
            )
            lost.commit = commit
            raise lost
        pool = self.pool(lead)
        earlier = [] if accepted else [attempt for attempt in pool.attempts if attempt.id < lead.id]
        alike = (
            attempt
            for attempt in stored
            if attempt.id > lead.id and attempt.fingerprint == lead.fingerprint
        )
        attempts = self._distinct([lead, *earlier, *filter(self._can_serve, alike)])
        return Pool(commit, attempts, pool.set_aside)

    def night(self, entry: Entry, record: Record) -> Pool | None:
        """The attempt of a monitoring run, unless its replies are lost."""
        stored = stored_manifests(self.store, entry.suite, entry.commit)
        own = (attempt for attempt in stored if attempt.id == record.attempt)
        return next(
            (Pool(entry.commit, (attempt,)) for attempt in own if self._can_serve(attempt)), None
        )

    def additions(self, attempts: Sequence[Manifest]) -> list[Manifest]:
        """What `confirm` added to these attempts of one commit, oldest first."""
        ids, store = {attempt.id for attempt in attempts}, self.store
        places = sorted({(attempt.suite, attempt.commit) for attempt in attempts})
        stored = (attempt for place in places for attempt in stored_manifests(store, *place))
        own = (
            attempt for attempt in stored if attempt.addition and attempt.addition.extends in ids
        )
        return list(filter(self._is_readable, own))

    def replies(self, attempt: Manifest) -> Replies:
        if attempt.id not in self._replies:
            self._replies[attempt.id] = Replies(
                self.archive, self.workspace.repository, self.suite, attempt
            )
        return self._replies[attempt.id]

    def why_not_askable(self, commit: Commit) -> str | None:
        """Why the target's replies would be today's, whichever commit was named."""
        workspace, plan, folder = self.workspace, self.suite.plan, self.workspace.config.folder
        if commit == workspace.work_tree or plan.target is None:
            return None
        if not plan.follows_commit:
            return (
                "its target answers with whatever is deployed now. Give the target a 'launch' "
                "block."
            )
        if isinstance(plan.target.options, FileOptions):
            named = plan.target.options.path
            path = folder / Path(named).expanduser()
            if "{commit}" not in named and not workspace.commit_holds(commit, path):
                return (
                    f"{named} is not in that commit, so it holds today's replies. Track the file, "
                    "or put {commit} in its path."
                )
        elif plan.target.kind.options_from_commit:
            paths = (workspace.config.path, plan.corpus and local_path(plan.corpus, folder))
            if not any(workspace.commit_holds(commit, path) for path in paths if path):
                return (
                    "that commit holds neither the configuration nor the corpus, so the replies "
                    "would be today's. Track them in git."
                )
        return None

    def _finished(self, commit: str) -> list[Manifest]:
        """Oldest first."""
        store, names = self.store, self.ledger.names
        found = (attempt for name in names for attempt in finished_attempts(store, name, commit))
        return sorted(found, key=lambda attempt: attempt.id)

    def _is_readable(self, attempt: Manifest) -> bool:
        try:
            self.archive.cases(attempt.cases)
            self.replies(attempt)
        except LostError:
            return False
        return True

    def _can_serve(self, attempt: Manifest) -> bool:
        return not attempt.limited and self._is_readable(attempt) and self.is_complete(attempt)

    def _distinct(self, attempts: Sequence[Manifest]) -> tuple[Manifest, ...]:
        """Reading the same file again is no new evidence."""
        if len(attempts) < 2 or attempts[0].k is not None:
            return tuple(attempts)
        distinct: dict[str, Manifest] = {}
        for reading in attempts:
            outcomes = self.archive.get(reading.replies, Outcome)
            distinct.setdefault(
                digest([(outcome.request, outcome.reply) for outcome in outcomes]), reading
            )
        return tuple(distinct.values())

    def _absent_documents(self, commit: Commit) -> list[str]:
        today, held = self.suite.corpus, self.system(commit).read_corpus()
        if today is None or held is None or held == today:
            return []
        absent = self.archive.document_ids(today) - self.archive.document_ids(held)
        lacking = sorted(absent & {id_ for case in self.suite.cases for id_ in case.relevant})
        warning = (
            f"{len(lacking):,} labelled documents are in the work tree but not in this commit's "
            f"corpus, so they cannot be retrieved: {some_of(lacking)}."
        )
        return [warning] if lacking else []


def map_uploads(attempts: Attempts, commit: Commit) -> MappingResult:
    """Start the commit's system, give it the corpus, and learn its ids."""
    if attempts.workspace.options.rescore:
        attempt = attempts.to_rescore(commit)
        return MappingResult(corpus=attempt.corpus, binding=attempt.binding, index=attempt.index)
    system = attempts.check(commit)
    prepared, exports = system.prepare(), {}
    for name, content in prepared.exports.items():
        key = f"exports/{attempts.suite.plan.name}/{name}"
        attempts.store.put(key, content)
        exports[name] = attempts.store.location(key)
    held = [document.id for document in system.read_documents() or ()]
    return MappingResult(
        corpus=system.read_corpus(),
        binding=prepared.binding,
        index=prepared.index,
        counts={"documents": len(held), **prepared.counts},
        exports=exports,
        table=mapping_table({id_: id_ for id_ in held} if prepared.ids is None else prepared.ids),
    )


def ask_target(attempts: Attempts, commit: Commit) -> RepliesResult:
    rescored = attempts.workspace.options.rescore
    try:
        attempt = attempts.to_rescore(commit) if rescored else attempts.ask(commit)
    finally:
        # Scoring may take a while, and needs the memory more than the target does.
        attempts.release(commit)
    return RepliesResult(attempt=attempt, rescored=rescored, warnings=list(attempt.warnings))
