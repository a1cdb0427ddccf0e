"""What a report shows of a graph, as records and as sentences. The long lists stay in the store."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.graph.diff import Pair, ReportDiff, TenantDiff, spell_jaccard
from rag_eval_pipeline.graph.model import DEFAULT_TENANT
from rag_eval_pipeline.graph.report import NO_TENANT, Findings, GraphFailure, Hub, TenantReport
from rag_eval_pipeline.store.documents import FORMAT

_SHOWN = 5

# The names of the graph's gates.
HEALTH, DIFF, EVAL = "graph health", "graph diff", "graph eval"


class TenantSummary(msgspec.Struct, kw_only=True):
    tenant: str
    nodes: int
    relations: int
    nodes_by_kind: dict[str, int]
    relations_by_type: dict[str, int]
    orphans_by_kind: dict[str, int]
    placeholders: int
    components: int
    largest_components: list[int]
    hubs: list[Hub]
    # None where publications were not read.
    published_versions: int | None
    # Only of an extracted graph.
    findings: Findings | None = None


class Turnover(msgspec.Struct):
    """How many keys came and went, with the first few of each."""

    added: int
    removed: int
    some_added: list[str]
    some_removed: list[str]


class TenantChange(msgspec.Struct, kw_only=True):
    tenant: str
    node_jaccard: float | None
    relation_jaccard: float | None
    nodes: Pair
    relations: Pair
    placeholders: Pair
    relations_by_type: dict[str, Pair]
    added_signatures: list[str]
    removed_signatures: list[str]
    node_keys: Turnover | None
    relation_ids: Turnover | None


class DiffSummary(msgspec.Struct):
    # A commit, or the name of a file.
    against: str
    tenants: list[TenantChange]
    failures: list[str]
    extracted: bool = False


class CaseFailure(msgspec.Struct):
    name: str
    detail: str


class CaseResult(msgspec.Struct):
    name: str
    type: str
    against: str
    passed: bool


class GoldenResults(msgspec.Struct, kw_only=True):
    total: int
    passed: int
    # Every case that did not pass.
    failures: list[CaseFailure]
    # The names of those among them that could not be run.
    errors: list[str]
    against: str
    cases: list[CaseResult]


class GraphSummary(msgspec.Struct, kw_only=True):
    # What was read, in words.
    source: str
    # Where the full report is.
    report: str = ""
    tenants: list[TenantSummary] = []
    failures: list[GraphFailure] = []
    diff: DiffSummary | None = None
    golden: GoldenResults | None = None
    warnings: list[str] = []


class GraphCensus(msgspec.Struct, kw_only=True):
    """What the store keeps of one counting of a commit's graph."""

    format: int = FORMAT
    # The key of the full report in the store.
    report: str
    source: str
    # Digests of what the counts, and the golden results, depend on besides the graph.
    settings: str
    golden_settings: str | None = None
    # Today's graph stood in for that of a commit which was not checked out.
    borrowed: bool = False
    # It is of a monitoring run, and never stands for its commit.
    monitor: bool = False
    tenants: list[TenantSummary] = []
    failures: list[GraphFailure] = []
    golden: GoldenResults | None = None
    warnings: list[str] = []


class GraphFacts(msgspec.Struct):
    """What the graph's rules decide on."""

    summary: GraphSummary | None = None
    # The commit or file that the diff was made against.
    against: str | None = None
    # Why there is no summary, or no diff to trust, and what that makes of a gate.
    gap: str = "The graph was not counted."
    gap_verdict: Literal["pass", "inconclusive", "error"] = "error"
    # For two commits, such as an anchor and this one: the second's graph against the first's.
    between: "Callable[[str, str], GraphFacts]" = lambda before, after: GraphFacts()

    def gains(self, before: str, after: str) -> list[str]:
        """What going back to `before` would lose. Empty if `after` has lost anything itself."""
        if self.between(before, after)._losses() != []:
            return []
        return self.between(after, before)._losses() or []

    def _losses(self) -> list[str] | None:
        diff = self.summary.diff if self.summary and not self.gap else None
        return diff.failures if diff else None


def trend_figures(summary: GraphSummary | None) -> dict[str, float]:
    """What the dashboard draws of a graph, over all its tenants. More is better in each."""
    if summary is None:
        return {}
    nodes = sum(tenant.nodes for tenant in summary.tenants)
    orphans = sum(sum(tenant.orphans_by_kind.values()) for tenant in summary.tenants)
    largest = sum(max(tenant.largest_components, default=0) for tenant in summary.tenants)
    return {
        "graph_nodes": nodes,
        "graph_relations": sum(tenant.relations for tenant in summary.tenants),
        "graph_linked": (nodes - orphans) / (nodes or 1),
        "graph_largest_component": largest / (nodes or 1),
    }


def summarize_tenants(reports: Iterable[TenantReport]) -> list[TenantSummary]:
    return [_tenant(report) for report in reports if report.tenant_id != NO_TENANT]


def _tenant(report: TenantReport) -> TenantSummary:
    return TenantSummary(
        tenant=report.tenant_id,
        nodes=report.node_count,
        relations=report.relation_count,
        nodes_by_kind=report.nodes_by_kind,
        relations_by_type=report.relations_by_type,
        orphans_by_kind=report.orphans_by_kind,
        placeholders=report.placeholder_count,
        components=len(report.component_sizes),
        largest_components=report.component_sizes[:_SHOWN],
        hubs=report.top_hubs[:_SHOWN],
        published_versions=report.publication.published_count if report.publication else None,
        findings=report.findings or None,
    )


def summarize_diff(diff: ReportDiff, against: str) -> DiffSummary:
    changes = [_change(tenant) for tenant in diff.tenants]
    return DiffSummary(against, changes, diff.failures, diff.extracted)


def _change(diff: TenantDiff) -> TenantChange:
    return TenantChange(
        tenant=diff.tenant_id,
        node_jaccard=diff.node_jaccard,
        relation_jaccard=diff.relation_jaccard,
        nodes=diff.node_count_delta,
        relations=diff.relation_count_delta,
        placeholders=diff.placeholder_count_delta,
        relations_by_type=diff.relation_count_deltas,
        added_signatures=diff.added_signatures,
        removed_signatures=diff.removed_signatures,
        node_keys=_turnover(diff.added_node_keys, diff.removed_node_keys),
        relation_ids=_turnover(diff.added_relation_ids, diff.removed_relation_ids),
    )


def _turnover(added: list[str] | None, removed: list[str] | None) -> Turnover | None:
    if added is None or removed is None:
        return None
    return Turnover(len(added), len(removed), added[:_SHOWN], removed[:_SHOWN])


def summary_lines(summary: GraphSummary) -> list[str]:
    """Everything but the warnings."""
    lines = [f"Read from {summary.source}."]
    for tenant in summary.tenants:
        if tenant.findings:
            place = "" if tenant.tenant == DEFAULT_TENANT else f"Tenant '{tenant.tenant}': "
            lines += [place + line for line in finding_lines(tenant.findings)]
        else:
            lines.append(_tenant_line(tenant))
    lines += map(str, summary.failures)
    if summary.diff:
        lines += [*diff_lines(summary.diff), *summary.diff.failures]
    if summary.golden:
        lines += golden_lines(summary.golden)
    return lines


def finding_lines(found: Findings) -> Iterator[str]:
    yield (
        f"Entities {found.entities:,}, {'' if found.directed else 'un'}directed relations "
        f"{found.relations:,}; the largest component holds "
        f"{found.largest_component / (found.entities or 1):.0%} of the entities."
    )
    edges = found.relations + found.dangling_edges.count
    for what, finding, total in (
        ("Orphans", found.orphans, found.entities),
        ("Dangling edges", found.dangling_edges, edges),
        ("Names repeated in another case or quoting", found.name_variants, found.entities),
        ("Placeholder kinds", found.placeholder_kinds, found.entities),
        ("Text units that gave no entity", found.empty_text_units, found.text_units),
    ):
        if total is None:
            yield f"{what}: not known, since the source does not list its text units."
        elif finding.count:
            examples = some_of(finding.examples[:3])
            yield f"{what}: {finding.count:,} of {total:,}, such as {examples}."


def diff_lines(diff: DiffSummary) -> Iterator[str]:
    for change in diff.tenants:
        whole = diff.extracted and change.tenant == DEFAULT_TENANT
        place = "Against" if whole else f"Tenant '{change.tenant}' against"
        placeholders = "" if diff.extracted else f", placeholders {moved(change.placeholders)}"
        yield (
            f"{place} {diff.against}: node Jaccard {spell_jaccard(change.node_jaccard)}, relation "
            f"Jaccard {spell_jaccard(change.relation_jaccard)}; nodes {moved(change.nodes)}, "
            f"relations {moved(change.relations)}{placeholders}."
        )
        yield from turnover_lines(change, diff.extracted)


def turnover_lines(change: TenantChange, extracted: bool) -> Iterator[str]:
    listed = []
    # The types and kinds of an extracted graph change in every run.
    if not extracted:
        if types := [f"{name} {moved(pair)}" for name, pair in change.relations_by_type.items()]:
            yield f"Relations by type: {', '.join(types)}."
        listed += [
            ("Signatures added", len(change.added_signatures), change.added_signatures),
            ("Signatures removed", len(change.removed_signatures), change.removed_signatures),
        ]
    for what, keys in (("Nodes", change.node_keys), ("Relations", change.relation_ids)):
        if keys:
            listed.append((f"{what} added", keys.added, keys.some_added))
            listed.append((f"{what} removed", keys.removed, keys.some_removed))
    for what, count, names in listed:
        if count:
            yield f"{what}: {count:,}, such as {some_of(names[:3])}."


def golden_lines(results: GoldenResults) -> Iterator[str]:
    yield f"{results.passed:,} of {results.total:,} golden cases pass against {results.against}."
    for failure in results.failures:
        outcome = "could not be run" if failure.name in results.errors else "fails"
        yield f"Case '{failure.name}' {outcome}: {failure.detail.rstrip('.')}."


def _tenant_line(tenant: TenantSummary) -> str:
    line = (
        f"Tenant '{tenant.tenant}': nodes {_total(tenant.nodes_by_kind)}, relations "
        f"{tenant.relations:,}, orphans {_total(tenant.orphans_by_kind)}, placeholders "
        f"{tenant.placeholders:,}, components {tenant.components:,}"
    )
    if tenant.components:
        line += f" (the largest has {counted(tenant.largest_components[0], 'node')})"
    if tenant.published_versions is not None:
        line += f", published versions {tenant.published_versions:,}"
    return f"{line}."


def _total(counts: Mapping[str, int]) -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    return f"{sum(counts.values()):,} ({parts})" if counts else "0"


def moved(pair: Pair) -> str:
    return f"{pair[0]:,}" if pair[0] == pair[1] else f"{pair[0]:,} to {pair[1]:,}"
