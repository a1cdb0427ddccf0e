"""The census of a commit's knowledge graph.

A census is graphs/<suite>/<commit>/<name>-health.json, the full report, and beside it
<name>-census.json, which is written last.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.credentials import redact_record
from rag_eval_pipeline.errors import RagEvalError, StoreError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.graph.diff import diff_reports
from rag_eval_pipeline.graph.options import COMMIT, DiffOptions, GraphOptions
from rag_eval_pipeline.graph.report import (
    TenantCounts,
    failures_of,
    parse_report,
    read_report,
    sorted_json,
)
from rag_eval_pipeline.graph.summary import (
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

if TYPE_CHECKING:
    from rag_eval_pipeline.graph.golden.cases import GraphCase

_CENSUS = "-census.json"


@dataclass(frozen=True)
class GraphObserver:
    """Counts a suite's graph, and gathers the facts that the graph's rules decide on."""

    workspace: Workspace
    suite: str
    options: GraphOptions

    def observe(self, commit: Commit) -> GraphCensus:
        """A new census, or with --rescore the stored one. Raises if the graph cannot be read."""
        from rag_eval_pipeline.graph.census import census
        from rag_eval_pipeline.stages.graph.reading import golden_runner, read_graph_at

        workspace, options = self.workspace, self.options
        if workspace.options.rescore:
            return self._stored(commit)
        golden_settings, run_golden = self._golden_settings(), None
        if options.cases:
            run_golden = golden_runner(workspace, self.suite, commit, options, options.cases)
        with workspace.progress.task("Reading the graph"):
            loaded = read_graph_at(workspace, commit, options)
        with collector_paused():
            reports = census(loaded.graph, loaded.tenants, identities=True)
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
        """Keep the census that a verdict used; one without a verdict does not replace it."""
        if not commit.reproducible or not self.has_seen(commit):
            # A graph that cannot be read costs only its own gates, which then lack a census.
            with suppress(RagEvalError):
                self.observe(commit)

    def has_seen(self, commit: Commit) -> bool:
        return self._latest(commit.key) is not None

    def why_todays(self, commit: Commit) -> str | None:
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

    def _cases(self) -> "list[GraphCase]":
        from rag_eval_pipeline.graph.golden.cases import read_cases

        return read_cases(self._path(self.options.cases)) if self.options.cases else []

    def _path(self, name: str) -> Path:
        return self.workspace.config.folder / Path(name).expanduser()
