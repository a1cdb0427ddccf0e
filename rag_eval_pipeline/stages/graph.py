"""Takes the census of a commit's knowledge graph. Only the step table and the command import this.

A census is graphs/<suite>/<commit>/<name>-health.json, the full report, and beside it
<name>-census.json, which is written last.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.credentials import redact_record
from rag_eval_pipeline.errors import RagEvalError, StoreError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.graph.census import census as take_census
from rag_eval_pipeline.graph.diff import diff_reports
from rag_eval_pipeline.graph.golden.cases import GraphCase, read_cases
from rag_eval_pipeline.graph.golden.running import run_cases
from rag_eval_pipeline.graph.golden.through_target import target_searches
from rag_eval_pipeline.graph.options import COMMIT, DiffOptions, GraphOptions
from rag_eval_pipeline.graph.report import (
    TenantCounts,
    failures_of,
    parse_report,
    read_report,
    sorted_json,
)
from rag_eval_pipeline.graph.sources.loading import LoadedGraph, Places, load_graph
from rag_eval_pipeline.graph.summary import (
    GoldenResults,
    GraphCensus,
    GraphFacts,
    GraphSummary,
    summarize_diff,
    summarize_tenants,
)
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.documents import damaged, read_document, unique_name, write_document
from rag_eval_pipeline.store.ledger import Ledger
from rag_eval_pipeline.targets.base import TargetContext

_CENSUS = "-census.json"


@dataclass(frozen=True)
class GraphObserver:
    """Counts a suite's graph, and gathers the facts that the graph's rules decide on."""

    workspace: Workspace
    suite: str
    options: GraphOptions

    def observe(self, commit: Commit) -> GraphCensus:
        """A new census, or with --rescore the stored one. Raises if the graph cannot be read."""
        workspace, options = self.workspace, self.options
        if workspace.options.rescore:
            return self._stored(commit)
        golden_settings, run_golden = self._golden_settings(), None
        if options.cases:
            run_golden = golden_runner(workspace, self.suite, commit, options, options.cases)
        with workspace.progress.task("Reading the graph"):
            loaded = read_graph_at(workspace, commit, options)
        with collector_paused():
            reports = take_census(loaded.graph, loaded.tenants, identities=True)
        stem = f"graphs/{self.suite}/{commit.key}/{unique_name()}"
        taken = GraphCensus(
            report=f"{stem}-health.json",
            monitor=workspace.options.monitor,
            source=loaded.source,
            settings=self._settings(),
            golden_settings=golden_settings,
            borrowed=loaded.borrowed,
            tenants=summarize_tenants(reports),
            failures=failures_of(reports),
            golden=redact_record(run_golden(loaded)) if run_golden else None,
            warnings=loaded.warnings,
        )
        write_document(workspace.open_store(), taken.report, sorted_json(reports))
        write_document(workspace.open_store(), stem + _CENSUS, taken)
        return taken

    def observe_if_new(self, commit: Commit) -> None:
        """Take a census only where the commit has none, so that the one a verdict used stays."""
        if not commit.reproducible or not self.has_seen(commit):
            # A graph that cannot be read costs only its own gates, which then lack a census.
            with suppress(RagEvalError):
                self.observe(commit)

    def has_seen(self, commit: Commit) -> bool:
        return self._latest(commit.key) is not None

    def why_todays(self, commit: Commit) -> str | None:
        """Why reading this commit's graph would give today's graph, if it would."""
        source = self.options.source
        if commit == self.workspace.work_tree:
            return None
        for name in source.paths or [source.falkordb or ""]:
            held = not source.falkordb and self.workspace.commit_holds(commit, self._path(name))
            if COMMIT not in name and not held:
                return f"the graph in {name} is today's. Track it, or put {COMMIT} in its name."
        return None

    def facts(self, census: GraphCensus | None, baseline: str | None) -> GraphFacts:
        """A committed report, where the suite names one, takes the baseline commit's place."""
        if census is None:
            return GraphFacts()
        return self._with_history(self._facts(census, baseline, self.options.baseline), census)

    def stored_facts(self, commit: Commit, baseline: str | None) -> GraphFacts:
        short = commit.key[:10]
        try:
            census = self._stored(commit)
        except StoreError as error:
            return GraphFacts(gap=f"{error.cause} Take one with: rag-eval run --commit {short}.")
        if census.borrowed:
            gap = f"The census of {short} was of a later graph, so it proves nothing."
            return GraphFacts(gap=gap, gap_verdict="inconclusive")
        return self._with_history(self._facts(census, baseline, None), census)

    def _with_history(self, facts: GraphFacts, own: GraphCensus) -> GraphFacts:
        """Lets the graph be held to an anchor as well as to the baseline."""
        own_commit = own.report.split("/")[-2]

        @cache
        def between(before: str, after: str) -> GraphFacts:
            # A deterministic graph is held to its overlap, which falls as the graph grows.
            if self.options.baseline or not any(tenant.findings for tenant in own.tenants):
                return GraphFacts(gap="This graph has no anchor.", gap_verdict="pass")
            if (before, after) == (facts.against, own_commit):
                found = facts
            else:
                census = own if after == own_commit else self._latest(after)
                found = self._facts(census, before, None) if census else GraphFacts()
            if found.summary and found.summary.diff and found.summary.diff.extracted:
                return GraphFacts(gap=found.gap) if found.gap else found
            return GraphFacts(gap=f"There is no census of an extracted graph at {before[:10]}.")

        facts.between = between
        return facts

    def _facts(self, census: GraphCensus, baseline: str | None, file: str | None) -> GraphFacts:
        summary = GraphSummary(
            source=census.source,
            report=self.workspace.open_store().location(census.report),
            tenants=census.tenants,
            failures=census.failures,
            golden=census.golden if self.options.cases else None,
            warnings=list(census.warnings),
        )
        if (bounds := self.options.diff) is None:
            return GraphFacts(summary)
        try:
            against, gap = self._add_diff(summary, census, bounds, baseline, file)
        except RagEvalError as error:
            return GraphFacts(summary, gap=str(error))
        return GraphFacts(summary, against, gap, "inconclusive")

    def _add_diff(
        self,
        summary: GraphSummary,
        census: GraphCensus,
        bounds: DiffOptions,
        baseline: str | None,
        file: str | None,
    ) -> tuple[str | None, str]:
        """Returns what the diff is against, and why it is missing or proves nothing."""
        gap = ""
        if file:
            against = shown = file.replace("{suite}", self.suite)
            before = read_report(self._path(against))
        elif baseline is None:
            return None, "There is no baseline to compare the graph with."
        else:
            against, shown = baseline, baseline[:10]
            earlier = self._latest(baseline, other_than=census.report)
            if earlier is None:
                return None, f"The baseline {shown} has no stored census; evaluate it to take one."
            before = self._counts(earlier)
            if earlier.settings != census.settings:
                summary.warnings.append(
                    f"The graph of {shown} was counted under another schema, tenants or "
                    "publications."
                )
            if earlier.borrowed:
                gap = (
                    f"The census of {shown} was of a later graph, so being like it proves nothing."
                )
        named = [name for case in self._cases() for name in case.wanted_names]
        with collector_paused():
            diff = diff_reports(before, self._counts(census), bounds, named)
        summary.diff = summarize_diff(diff, shown)
        return against, gap

    def _latest(self, commit: str, other_than: str = "") -> GraphCensus | None:
        """The newest census of the commit's own graph; failing that, the newest."""
        store, fallback = self.workspace.open_store(), None
        names = reversed(Ledger(store, self.suite).names)
        for key in reversed(
            [key for name in names for key in store.keys(f"graphs/{name}/{commit}")]
        ):
            found = read_document(store, key, GraphCensus) if key.endswith(_CENSUS) else None
            if found and found.report != other_than and not found.monitor:
                if not found.borrowed:
                    return found
                fallback = fallback or found
        return fallback

    def _stored(self, commit: Commit) -> GraphCensus:
        stored = self._latest(commit.key)
        if stored is None:
            raise StoreError(
                f"There is no stored census of the graph of '{self.suite}' at {commit.key[:10]}.",
                "Run without --rescore to take one.",
            )
        if stored.settings != self._settings():
            raise StoreError(
                f"The stored census of {commit.key[:10]} was taken under another schema, tenants "
                "or publications.",
                "Run without --rescore to take a new one.",
            )
        if stored.golden_settings != self._golden_settings():
            stored.golden = None
        return stored

    def _counts(self, census: GraphCensus) -> list[TenantCounts]:
        store = self.workspace.open_store()
        content = store.get(census.report)
        if content is None:
            raise damaged(store, census.report, "it is missing")
        return parse_report(content, store.location(census.report))

    def _settings(self) -> str:
        options = self.options
        schema = options.graph_schema.model_dump(mode="json", exclude_defaults=True)
        return digest([schema, sorted(options.tenants), options.publications is not None])

    def _golden_settings(self) -> str | None:
        cases = [case.model_dump(exclude={"note"}) for case in self._cases()]
        return digest([cases, self.options.search]) if cases else None

    def _cases(self) -> list[GraphCase]:
        return read_cases(self._path(self.options.cases)) if self.options.cases else []

    def _path(self, name: str) -> Path:
        return self.workspace.config.folder / Path(name).expanduser()


_UNUSED_K = 10


def read_graph_at(workspace: Workspace, commit: Commit, options: GraphOptions) -> LoadedGraph:
    """The graph as the commit has it. A warning names each part not known to be the commit's."""
    folder, repository = workspace.config.folder, workspace.repository
    borrowed = []

    def fill(name: str) -> str:
        return name.replace(COMMIT, commit.sha or commit.key)

    def todays(name: str) -> Path:
        return folder / Path(fill(name)).expanduser()

    def commits_own(name: str) -> Path | None:
        path = todays(name)
        if repository is None or commit.sha is None or commit.dirty:
            return path
        if repository.matches_work_tree(commit.sha, path):
            return path
        exported = repository.export(commit.sha, path, workspace.new_scratch())
        return exported or (path if COMMIT in name or commit == workspace.work_tree else None)

    def locate(name: str) -> Path:
        if (path := commits_own(name)) is None:
            borrowed.append(name)
        return path or todays(name)

    def locate_if_held(name: str) -> Path | None:
        path = commits_own(name)
        return path if path and path.is_file() else None

    loaded = load_graph(options, Places(folder, fill, locate, locate_if_held))
    short = commit.key[:10]
    if borrowed:
        loaded.warnings.append(
            f"Commit {short} does not hold {' and '.join(borrowed)}. Today's files were read, so "
            "this graph may not be that commit's."
        )
    unbound = options.source.falkordb is not None and COMMIT not in options.source.falkordb
    if commit.sha and unbound:
        loaded.warnings.append(
            f"The live graph was read as it is now, and is not known to be commit {short}'s. "
            f"To tie it to one, build a graph for each commit and put {COMMIT} in its name."
        )
    elsewhere = workspace.work_tree.sha not in (None, commit.sha)
    return replace(loaded, borrowed=elsewhere and (unbound or bool(borrowed)))


def golden_runner(
    workspace: Workspace, suite: str, commit: Commit, options: GraphOptions, cases: str
) -> Callable[[LoadedGraph], GoldenResults]:
    """Checks the cases, which are today's, before any graph is read."""
    folder = workspace.config.folder
    listed = read_cases(folder / Path(cases).expanduser())

    def context() -> TargetContext:
        return TargetContext(
            suite=f"{suite}-graph",
            commit=commit,
            repository=workspace.repository,
            folder=folder,
            scratch=workspace.new_scratch(),
            k=_UNUSED_K,
            store=workspace.open_store(),
            progress=workspace.progress,
        )

    searches = target_searches(options.search or {}, options.graph_schema.key_property, context)
    return lambda loaded: run_cases(listed, loaded.tenants, searches)
