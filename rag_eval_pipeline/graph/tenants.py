"""A graph divided among its tenants, with a word on whatever belongs to none."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rag_eval_pipeline.graph.model import Edge, Graph, Publication


@dataclass
class Tenant:
    graph: Graph
    name: str
    # Positions in the graph's list of nodes.
    nodes: list[int] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    # None where publications were not read.
    published: list[Publication] | None = None
    # How many of its nodes have each schema version that is not counted.
    other_versions: Counter[str] = field(default_factory=Counter)

    @cached_property
    def degrees(self) -> Counter[int]:
        degrees = Counter(edge.source for edge in self.edges)
        degrees.update(edge.target for edge in self.edges)
        return degrees

    @cached_property
    def orphans(self) -> list[int]:
        return [position for position in self.nodes if position not in self.degrees]

    @cached_property
    def duplicates(self) -> list[Edge]:
        """One edge of each group that shares its type and the keys of both ends."""
        nodes, directed = self.graph.nodes, self.graph.directed
        seen, repeated = set(), {}
        for edge in self.edges:
            source, target = edge.source, edge.target
            ends = (nodes[source].key or source, nodes[target].key or target)
            meaning = (edge.type, ends if directed else frozenset(ends))
            if meaning in seen:
                repeated[meaning] = edge
            seen.add(meaning)
        return list(repeated.values())

    @cached_property
    def versions(self) -> set[str]:
        nodes = (self.graph.nodes[position] for position in self.nodes)
        kind = self.graph.schema.version_kind
        return {node.version for node in nodes if node.kind == kind and node.version}

    @cached_property
    def missing_versions(self) -> list[str]:
        absent = (one for one in self.published or () if one.version not in self.versions)
        return sorted(f"{one.document} -> {one.version}" for one in absent)


def divide(
    graph: Graph, only: Sequence[str] = (), published: Sequence[Publication] | None = None
) -> tuple[list[Tenant], list[str]]:
    """The tenants in order of name, and warnings of what no count includes."""
    tenants: dict[str, Tenant] = {}
    oddities: dict[str, int] = defaultdict(int)
    version, nodes = graph.schema.counted_version, graph.nodes

    def tenant(name: str) -> Tenant:
        if name not in tenants:
            tenants[name] = Tenant(graph, name, published=None if published is None else [])
        return tenants[name]

    for name in graph.empty_tenants:
        tenant(name)
    for position, node in enumerate(nodes):
        if not node.member:
            oddities[f"Nodes without the label '{graph.schema.label}' are not counted"] += 1
        elif node.tenant is None:
            continue
        elif node.schema_version == version:
            tenant(node.tenant).nodes.append(position)
        elif node.schema_version is not None:
            tenant(node.tenant).other_versions[node.schema_version] += 1
            oddities[f"Nodes of a schema version other than '{version}' are not counted"] += 1
    for edge in graph.edges:
        start, end = nodes[edge.source], nodes[edge.target]
        if not (start.member and end.member):
            oddities["Relations with an end that lacks the label are not counted"] += 1
        elif edge.tenant is None or edge.schema_version != version:
            oddities["Relations with no tenant or another schema version are not counted"] += 1
        else:
            tenant(edge.tenant).edges.append(edge)
            if not (
                start.tenant == end.tenant == edge.tenant
                and start.schema_version == end.schema_version == version
            ):
                oddities["Relations reach a node outside their tenant or schema version"] += 1
    for publication in dict.fromkeys(published or ()):
        listed = tenant(publication.tenant).published
        if listed is not None:
            listed.append(publication)
    chosen = [tenant(name) for name in sorted(set(only) or tenants)]
    for one in chosen:
        keys = [key for position in one.nodes if (key := nodes[position].key)]
        if not graph.schema.is_extracted and (repeats := len(keys) - len(set(keys))):
            oddities["Nodes repeat the key of another node of their tenant"] += repeats
    return chosen, [f"{what}: {count:,}." for what, count in sorted(oddities.items())]
