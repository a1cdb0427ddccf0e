"""The ways in which a graph fails its health check."""

import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.graph.model import DEFAULT_TENANT, Graph
from rag_eval_pipeline.graph.report import Failure
from rag_eval_pipeline.graph.tenants import Tenant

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
    failed = (one for one in graph.constraints if one.status.upper() == "FAILED")
    return _Found(
        "failed constraints",
        [f"{one.type} on {one.label}({', '.join(one.properties)})" for one in failed],
    )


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
# HarborRAG's own.
GATES = (*_TENANT_GATES, *_GRAPH_GATES, "no_tenant")


def tenant_failures(tenant: Tenant) -> list[Failure]:
    gates, schema = dict(_TENANT_GATES), tenant.graph.schema
    if schema.preset != "harborrag":
        gates["mostly_orphans"] = _mostly_orphans
    if schema.is_extracted:
        # A model may state one relation in two passages.
        del gates["duplicate_relation"]
    whole = schema.is_extracted and tenant.name == DEFAULT_TENANT
    found = {gate: find(tenant) for gate, find in gates.items()}
    return _failures(found, None if whole else tenant.name)


def graph_failures(graph: Graph, tenants: Sequence[Tenant]) -> list[Failure]:
    gates = _GRAPH_GATES | ({} if graph.schema.is_extracted else {"dangling_edge": _dangling_edge})
    failures = _failures({gate: find(graph) for gate, find in gates.items()}, None)
    if not tenants:
        message = f"no tenant was found among its {counted(len(graph.nodes), 'node')}"
        examples = heapq.nsmallest(_EXAMPLES, map(graph.describe, range(len(graph.nodes))))
        failures.append(Failure("no_tenant", message, 1, tuple(examples), None))
    return failures


def _failures(found: dict[str, _Found], tenant: str | None) -> list[Failure]:
    return [
        Failure(
            gate,
            f"{problem}: {len(records):,}",
            len(records),
            tuple(heapq.nsmallest(_EXAMPLES, records)),
            tenant,
        )
        for gate, (problem, records) in found.items()
        if records
    ]
