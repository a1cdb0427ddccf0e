"""A graph in memory. Every source is read into this, so all of them give the same report."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from rag_eval_pipeline.graph.schema import GraphSchema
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
    # Those that have a graph of their own, with no node in it to name them.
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
