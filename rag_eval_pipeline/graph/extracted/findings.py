"""The health figures of an extracted graph, and the entities that a diff compares."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection

from rag_eval_pipeline.graph.extracted.names import fold, real_kind
from rag_eval_pipeline.graph.report import Entity, Finding, Findings, TenantReport
from rag_eval_pipeline.graph.tenants import Tenant

_EXAMPLES = 5


def add_findings(report: TenantReport, tenant: Tenant, identities: bool) -> None:
    """The figures count the graph as it was written. Identities are folded."""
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
