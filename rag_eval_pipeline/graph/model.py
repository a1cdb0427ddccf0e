"""A graph in memory, divided among its tenants. Every source is read into this one form."""

import json
import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgspec

from rag_eval_pipeline.graph.options import GraphSchema
from rag_eval_pipeline.inputs.formats.rows import id_text

DEFAULT_TENANT = "default"
# Stands for a kind or a type that a record does not give.
UNNAMED = "(none)"
TRUE_WORDS = frozenset({"true", "t", "yes", "y", "1", "1.0"})


class Node(msgspec.Struct, gc=False):
    key: str | None
    tenant: str | None
    schema_version: str | None
    kind: str
    entity_type: str | None
    title: str | None
    name: str | None
    document: str | None
    version: str | None
    placeholder: bool
    # Whether it has the schema's label.
    member: bool
    # The text units and documents that an entity was extracted from.
    units: tuple[str, ...] = ()
    documents: tuple[str, ...] = ()


class Edge(msgspec.Struct, gc=False):
    # Positions in the graph's list of nodes.
    source: int
    target: int
    type: str
    id: str | None
    tenant: str | None
    schema_version: str | None


class Constraint(NamedTuple):
    type: str
    label: str
    properties: tuple[str, ...]
    status: str


class Publication(NamedTuple):
    tenant: str
    document: str
    version: str


@dataclass
class Graph:
    schema: GraphSchema
    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The tenants that have a graph of their own, with no node in it to name them.
    empty_tenants: list[str] = field(default_factory=list)
    # The edges with an end that is not a node, in words. They are not among `edges`.
    dangling: list[str] = field(default_factory=list)
    # All the text units that were extracted from, where the source lists them.
    text_units: set[str] | None = None

    def __post_init__(self) -> None:
        schema = self.schema
        # What `add_node` and `add_edge` take, in order. None is a property that is turned off.
        self.node_properties = (
            *(schema.key_property, schema.tenant_property, schema.schema_version_property),
            *(schema.kind_property, schema.entity_type_property, schema.title_property),
            *(schema.name_property, schema.document_property, schema.version_property),
            *(schema.placeholder_property, schema.attributes_property),
        )
        scope = self.node_properties[1:3] if schema.scoped_relations else (None, None)
        self.edge_properties = (schema.relation_type_property, schema.relation_id_property, *scope)

    @property
    def directed(self) -> bool:
        return self.schema.directed is not False

    def add_node(self, labels: Sequence[str] | None, values: Sequence[Any]) -> int:
        """Returns the node's position. `labels` is None where the source does not give them."""
        schema = self.schema
        key, tenant, schema_version, kind, entity_type, title, name, document, version = values[:9]
        if schema.kind_property is None:
            kind = ":".join(sorted(label for label in labels or () if label != schema.label))
        kind = _word(kind) or UNNAMED
        self.nodes.append(
            Node(
                as_text(key),
                _word(tenant) if schema.tenant_property else DEFAULT_TENANT,
                _word(schema_version),
                kind,
                _word(entity_type),
                as_text(title),
                as_text(name),
                _word(document),
                _word(version),
                schema.item_kind in (None, kind) and self._is_placeholder(*values[9:]),
                schema.label is None or labels is None or schema.label in labels,
            )
        )
        return len(self.nodes) - 1

    def add_edge(self, source: int, target: int, cypher_type: Any, values: Sequence[Any]) -> None:
        schema, start = self.schema, self.nodes[source]
        named_type, identifier, tenant, schema_version = values
        scoped = schema.scoped_relations
        self.edges.append(
            Edge(
                source,
                target,
                _word(named_type if schema.relation_type_property else cypher_type) or UNNAMED,
                as_text(identifier),
                _word(tenant) if scoped and schema.tenant_property else start.tenant,
                _word(schema_version) if scoped else start.schema_version,
            )
        )

    def describe(self, position: int) -> str:
        """A node's key; for one without, what else is known of it."""
        node = self.nodes[position]
        return node.key or f"a {node.kind} node titled '{node.title or node.name or ''}'"

    def spell(self, edge: Edge) -> str:
        return self._joined(self.describe(edge.source), edge, self.describe(edge.target))

    def signature(self, edge: Edge) -> str:
        return self._joined(self.nodes[edge.source].kind, edge, self.nodes[edge.target].kind)

    def _joined(self, start: str, edge: Edge, end: str) -> str:
        if end < start and not self.directed:
            start, end = end, start
        return f"{start} {edge.type} {end}"

    def _is_placeholder(self, flag: Any, attributes: Any) -> bool:
        if flag is not None and str(flag).lower() in TRUE_WORDS:
            return True
        name = self.schema.placeholder_property or "placeholder"
        if isinstance(attributes, str) and name in attributes:
            try:
                attributes = json.loads(attributes)
            except (ValueError, RecursionError):
                return False
        # A YAML file gives truth values as they were spelled.
        found = attributes.get(name) if isinstance(attributes, dict) else None
        return getattr(found, "meaning", found) is True


def as_text(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value or None
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return id_text(value) or None


def _word(value: Any) -> str | None:
    """Text that recurs on many records, and is kept once."""
    text = as_text(value)
    return text and sys.intern(text)


@dataclass
class Tenant:
    """The part of a graph that belongs to one tenant."""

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
        return sorted(
            f"{document} -> {version}"
            for _, document, version in self.published or ()
            if version not in self.versions
        )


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
    for counted in chosen:
        keys = [key for position in counted.nodes if (key := nodes[position].key)]
        if not graph.schema.is_extracted and (repeats := len(keys) - len(set(keys))):
            oddities["Nodes repeat the key of another node of their tenant"] += repeats
    return chosen, [f"{what}: {count:,}." for what, count in sorted(oddities.items())]


_QUOTES = re.compile("[\"'`\u2018-\u201f\u00ab\u00bb\u2039\u203a\u300c-\u300f]")
# What extractors write for a kind they do not know, or copy from their prompt.
_NO_KIND = re.compile(
    r"|unknown|unk|none|null|nan|n a|other|undefined|unspecified|base|node|entity|type"
    r"|(unknown |entity )+type|entitytype"
)


def fold(name: str) -> str:
    """Without case, quotation marks or spare white space."""
    # Extractors write names in capitals, where the dotless i and the dotted one are the same.
    bare = _QUOTES.sub("", unicodedata.normalize("NFKC", name)).upper().casefold()
    return " ".join(bare.split())


@lru_cache(maxsize=4096)
def real_kind(kind: str) -> str | None:
    """The kind, folded. None for a placeholder such as UNKNOWN or [ENTITY TYPE]."""
    words = " ".join(re.findall(r"[^\W_]+", fold(kind)))
    return None if _NO_KIND.fullmatch(words) else fold(kind)
