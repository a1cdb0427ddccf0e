"""What a report shows of a graph. The long lists stay in the store."""

from collections.abc import Callable, Iterable
from typing import Literal

import msgspec

from rag_eval_pipeline.graph.diff import GraphDiff, Pair, TenantDiff
from rag_eval_pipeline.graph.report import NO_TENANT, Failure, Findings, Hub, TenantReport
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
    failures: list[Failure] = []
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
    failures: list[Failure] = []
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


def summarize_diff(diff: GraphDiff, against: str) -> DiffSummary:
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
