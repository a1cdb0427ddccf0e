"""Counts a graph, tenant by tenant. The order of its records never shows in the result."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence

from rag_eval_pipeline.graph.extracted.findings import add_findings
from rag_eval_pipeline.graph.gates import graph_failures, tenant_failures
from rag_eval_pipeline.graph.model import Graph
from rag_eval_pipeline.graph.report import NO_TENANT, Failure, Hub, PublicationCounts, TenantReport
from rag_eval_pipeline.graph.tenants import Tenant

_HUBS = 10


def census(graph: Graph, tenants: Sequence[Tenant], identities: bool) -> list[TenantReport]:
    shared = graph_failures(graph, tenants)
    if not tenants:
        return [_report(Tenant(graph, NO_TENANT), shared, identities)]
    return [_report(one, tenant_failures(one) + shared, identities) for one in tenants]


def _report(tenant: Tenant, failures: list[Failure], identities: bool) -> TenantReport:
    graph, edges = tenant.graph, tenant.edges
    nodes = [graph.nodes[position] for position in tenant.nodes]
    report = TenantReport(
        tenant_id=tenant.name,
        node_count=len(nodes),
        relation_count=len(edges),
        average_degree=2 * len(edges) / len(nodes) if nodes else 0.0,
        nodes_by_kind=_counted(node.kind for node in nodes),
        nodes_by_entity_type=_counted(node.entity_type for node in nodes if node.entity_type),
        relations_by_type=_counted(edge.type for edge in edges),
        signature_census=_counted(map(graph.signature, edges)),
        orphans_by_kind=_counted(graph.nodes[position].kind for position in tenant.orphans),
        placeholder_count=sum(node.placeholder for node in nodes),
        duplicate_semantic_count=len(tenant.duplicates),
        component_sizes=_component_sizes(tenant),
        top_hubs=_hubs(tenant),
        gate_failures=[failure.message for failure in failures],
        failures=failures,
    )
    if graph.schema.is_extracted:
        add_findings(report, tenant, identities)
    elif identities:
        report.node_keys = sorted(node.key for node in nodes if node.key)
        report.relation_ids = sorted(edge.id or graph.spell(edge) for edge in edges)
    if tenant.published is not None:
        report.publication = PublicationCounts(
            published_count=len(tenant.published),
            missing_count=len(tenant.missing_versions),
            missing=tenant.missing_versions,
            graph_only_version_count=len(
                tenant.versions - {one.version for one in tenant.published}
            ),
        )
    return report


def _counted(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items()))


def _component_sizes(tenant: Tenant) -> list[int]:
    """Undirected, largest first, with single nodes left out."""
    parent = {position: position for position in tenant.nodes}

    def root(position: int) -> int:
        while (above := parent[position]) != position:
            parent[position] = parent[above]
            position = parent[above]
        return position

    for edge in tenant.edges:
        if edge.source in parent and edge.target in parent:
            parent[root(edge.target)] = root(edge.source)
    sizes = Counter(map(root, tenant.nodes)).values()
    return sorted((size for size in sizes if size > 1), reverse=True)


def _hubs(tenant: Tenant) -> list[Hub]:
    graph, degrees = tenant.graph, tenant.degrees

    def rank(position: int) -> tuple[int, str, str, str]:
        node = graph.nodes[position]
        return -degrees[position], graph.describe(position), node.kind, node.title or ""

    linked = (position for position in tenant.nodes if position in degrees)
    return [
        Hub(graph.describe(at), graph.nodes[at].kind, graph.nodes[at].title, degrees[at])
        for at in heapq.nsmallest(_HUBS, linked, key=rank)
    ]
