"""Counts a graph, tenant by tenant, and holds it to the health gates."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.graph.model import DEFAULT_TENANT, Graph, Tenant, fold, real_kind
from rag_eval_pipeline.graph.report import (
    NO_TENANT,
    Entity,
    Finding,
    Findings,
    GraphFailure,
    Hub,
    PublicationCounts,
    TenantReport,
)

_EXAMPLES = 5
# Real extractions leave up to half of their entities without a relation, and some a little more.
_MOST_ORPHANS = 0.8


class _Found(NamedTuple):
    # What is wrong, and every record that it is wrong with. With no record, the gate passes.
    problem: str
    records: Sequence[str]


def _empty_tenant(tenant: Tenant) -> _Found:
    problem = "tenants with no nodes"
    if tenant.other_versions:
        problem += (
            f" of schema version '{tenant.graph.schema.schema_version}' "
            f"(only of {some_of(sorted(tenant.other_versions))})"
        )
    return _Found(problem, [] if tenant.nodes else [tenant.name])


def _unknown_relation_type(tenant: Tenant) -> _Found:
    allowed = tenant.graph.schema.allowed_relations
    edges = [edge for edge in tenant.edges if allowed is not None and edge.type not in allowed]
    types = some_of(sorted({edge.type for edge in edges}), 10)
    return _Found(f"relations of an unknown type ({types})", [*map(tenant.graph.spell, edges)])


def _unknown_node_kind(tenant: Tenant) -> _Found:
    graph, allowed = tenant.graph, tenant.graph.schema.allowed_kinds
    odd = [at for at in tenant.nodes if allowed is not None and graph.nodes[at].kind not in allowed]
    kinds = some_of(sorted({graph.nodes[at].kind for at in odd}), 10)
    return _Found(f"nodes of an unknown kind ({kinds})", [*map(graph.describe, odd)])


def _orphaned_owned_node(tenant: Tenant) -> _Found:
    graph = tenant.graph
    owned = [at for at in tenant.orphans if graph.nodes[at].kind in graph.schema.owned_kinds]
    kinds = some_of(sorted({graph.nodes[at].kind for at in owned}), 10)
    return _Found(f"orphaned version-owned nodes ({kinds})", [*map(graph.describe, owned)])


def _duplicate_relation(tenant: Tenant) -> _Found:
    return _Found("duplicate semantic relations", [*map(tenant.graph.spell, tenant.duplicates)])


def _mostly_orphans(tenant: Tenant) -> _Found:
    orphans = tenant.orphans if len(tenant.orphans) >= _MOST_ORPHANS * len(tenant.nodes) else []
    problem = f"nodes without a relation, of {len(tenant.nodes):,}"
    return _Found(problem, [*map(tenant.graph.describe, orphans)])


def _missing_published_version(tenant: Tenant) -> _Found:
    return _Found("published document versions with no node", tenant.missing_versions)


def _failed_constraint(graph: Graph) -> _Found:
    failed = [
        f"{kind} on {label}({', '.join(properties)})"
        for kind, label, properties, status in graph.constraints
        if status.upper() == "FAILED"
    ]
    return _Found("failed constraints", failed)


def _dangling_edge(graph: Graph) -> _Found:
    return _Found("edges with an end that is not a node", graph.dangling)


def _missing_identity(graph: Graph) -> _Found:
    names, records = graph.node_properties[:3], []
    for position, node in enumerate(graph.nodes):
        values = (node.key, node.tenant, node.schema_version)
        if node.member and None in values:
            pairs = zip(names, values, strict=True)
            if lacking := [name for name, value in pairs if name and value is None]:
                records.append(f"{graph.describe(position)} lacks {', '.join(lacking)}")
    return _Found("nodes without an identity property", records)


_TENANT_GATES: dict[str, Callable[[Tenant], _Found]] = {
    "empty_tenant": _empty_tenant,
    "unknown_relation_type": _unknown_relation_type,
    "unknown_node_kind": _unknown_node_kind,
    "orphaned_owned_node": _orphaned_owned_node,
    "duplicate_relation": _duplicate_relation,
    "missing_published_version": _missing_published_version,
}
_GRAPH_GATES: dict[str, Callable[[Graph], _Found]] = {
    "failed_constraint": _failed_constraint,
    "missing_identity": _missing_identity,
}
# The gates that HarborRAG has too.
GATES = (*_TENANT_GATES, *_GRAPH_GATES, "no_tenant")


def tenant_failures(tenant: Tenant) -> list[GraphFailure]:
    gates, schema = dict(_TENANT_GATES), tenant.graph.schema
    if schema.preset != "harborrag":
        gates["mostly_orphans"] = _mostly_orphans
    if schema.is_extracted:
        # A model may state one relation in two passages.
        del gates["duplicate_relation"]
    whole = schema.is_extracted and tenant.name == DEFAULT_TENANT
    found = {gate: find(tenant) for gate, find in gates.items()}
    return _failures(found, None if whole else tenant.name)


def graph_failures(graph: Graph, tenants: Sequence[Tenant]) -> list[GraphFailure]:
    gates = _GRAPH_GATES | ({} if graph.schema.is_extracted else {"dangling_edge": _dangling_edge})
    failures = _failures({gate: find(graph) for gate, find in gates.items()}, None)
    if not tenants:
        message = f"no tenant was found among its {counted(len(graph.nodes), 'node')}"
        examples = heapq.nsmallest(_EXAMPLES, map(graph.describe, range(len(graph.nodes))))
        failures.append(GraphFailure("no_tenant", message, 1, tuple(examples), None))
    return failures


def _failures(found: dict[str, _Found], tenant: str | None) -> list[GraphFailure]:
    return [
        GraphFailure(
            gate,
            f"{problem}: {len(records):,}",
            len(records),
            tuple(heapq.nsmallest(_EXAMPLES, records)),
            tenant,
        )
        for gate, (problem, records) in found.items()
        if records
    ]


_HUBS = 10


def census(graph: Graph, tenants: Sequence[Tenant], identities: bool) -> list[TenantReport]:
    """A report for each tenant. The order of the graph's records never shows in it."""
    shared = graph_failures(graph, tenants)
    if not tenants:
        return [_report(Tenant(graph, NO_TENANT), shared, identities)]
    return [_report(tenant, tenant_failures(tenant) + shared, identities) for tenant in tenants]


def _report(tenant: Tenant, failures: list[GraphFailure], identities: bool) -> TenantReport:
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
                tenant.versions - {publication.version for publication in tenant.published}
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


def add_findings(report: TenantReport, tenant: Tenant, identities: bool) -> None:
    """Adds the figures of an extracted graph, which count it as written, and its folded names."""
    graph = tenant.graph
    names = {position: fold(graph.describe(position)) for position in tenant.nodes}
    variants = defaultdict(list)
    for position, name in names.items():
        variants[name].append(position)
    repeats = [
        spelling
        for group in variants.values()
        if len(group) > 1
        for spelling in sorted(map(graph.describe, group))[1:]
    ]
    nodes = [graph.nodes[position] for position in tenant.nodes]
    barren = sorted(set(graph.text_units or ()).difference(*(node.units for node in nodes)))
    report.findings = Findings(
        directed=graph.directed,
        entities=len(nodes),
        relations=len(tenant.edges),
        largest_component=max(report.component_sizes, default=min(len(nodes), 1)),
        orphans=_finding([graph.describe(position) for position in tenant.orphans]),
        dangling_edges=_finding(graph.dangling),
        name_variants=_finding(repeats),
        placeholder_kinds=_finding([node.kind for node in nodes if not real_kind(node.kind)]),
        text_units=None if graph.text_units is None else len(graph.text_units),
        empty_text_units=_finding(barren),
    )
    if identities:
        links, report.relation_ids = _relations(tenant, names)
        report.node_keys, report.empty_text_units = sorted(variants), barren
        report.entities = {
            name: _entity(tenant, group, links[name]) for name, group in variants.items()
        }


def _finding(records: Collection[str]) -> Finding:
    return Finding(len(records), heapq.nsmallest(_EXAMPLES, set(records)))


def _relations(tenant: Tenant, names: dict[int, str]) -> tuple[dict[str, set[str]], list[str]]:
    """The entities that each entity leads to, and every relation in words."""
    links, spelled, directed = defaultdict(set), set(), tenant.graph.directed
    types = {name: fold(name) for name in {edge.type for edge in tenant.edges}}
    for edge in tenant.edges:
        if edge.source in names and edge.target in names:
            start, end = names[edge.source], names[edge.target]
            if end < start and not directed:
                start, end = end, start
            spelled.add(f"{start} -{types[edge.type]}-{'>' * directed} {end}")
            if start != end:
                links[start].add(end)
    return links, sorted(spelled)


def _entity(tenant: Tenant, positions: list[int], links: set[str]) -> Entity:
    """One entity of all the nodes that spell its name."""
    nodes = [tenant.graph.nodes[position] for position in positions]
    kinds = Counter(sorted(filter(None, (real_kind(node.kind) for node in nodes))))
    return Entity(
        name=min(map(tenant.graph.describe, positions)).strip('" '),
        kind=max(kinds, key=kinds.__getitem__, default=None),
        documents=sorted({document for node in nodes for document in node.documents}),
        units=sorted({unit for node in nodes for unit in node.units}),
        links=sorted(links),
    )
