"""An extracted graph from its records, whatever its writer calls their fields."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.graph.model import (
    DEFAULT_TENANT,
    UNNAMED,
    Edge,
    Graph,
    Node,
    as_text,
    fold,
    real_kind,
)
from rag_eval_pipeline.graph.options import GraphSchema
from rag_eval_pipeline.graph.sources.tables import picked, split_names
from rag_eval_pipeline.inputs.formats.rows import RawRow

# Each in order of preference.
NAMES = ("entity_id", "entity_name", "name", "title")
TYPES = ("relation_type", "type", "label", "relation", "relationship", "predicate")
_KINDS = ("entity_type", "type", "kind", "category")
_UNITS = ("text_unit_ids", "source_id")
_UNTYPED = "related"
# Stand-ins for a type in graphs that have no direction: LightRAG's, GraphRAG's and Gephi's.
_NO_DIRECTION = {_UNTYPED, "DIRECTED", "RELATED", "Undirected", "undirected"}
_SEPARATOR = "<SEP>"
_LONG_HASH = re.compile(r"(?<=^[0-9a-f]{16})[0-9a-f]{48,}$")

Fields = dict[str, Any]


class Link(NamedTuple):
    source: str
    target: str
    type: str | None


@dataclass
class GraphRecords:
    # Each node's fields, after the text by which edges refer to the node.
    nodes: list[tuple[str, Fields]] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    # None where the files do not say.
    directed: bool | None = None
    # Every text unit that was extracted from, with its documents.
    units: dict[str, list[str]] | None = None


def node_fields(schema: GraphSchema) -> list[str]:
    own = filter(None, (schema.key_property, schema.kind_property))
    known = (*NAMES, *_KINDS, *_UNITS, "id", "label", "labels", "file_path")
    return list(dict.fromkeys((*own, *known)))


def fields_of(rows: Iterable[RawRow], wanted: Sequence[str]) -> Iterator[Fields]:
    """Of each row, those of the wanted fields that have a value."""
    for _, values in picked(iter(rows), wanted, (), ""):
        yield {name: value for name, value in zip(wanted, values, strict=True) if value is not None}


def first_text(fields: Mapping[Any, Any], names: Iterable[str | None]) -> str | None:
    for name in names:
        if name in fields and (text := as_text(fields[name])):
            return text
    return None


def entity_name(fields: Fields, schema: GraphSchema) -> str | None:
    return first_text(fields, (schema.key_property, *NAMES))


def listed_ids(given: Any) -> list[str]:
    """A list, or the text that LightRAG, GraphRAG's GraphML or a CSV file makes of one."""
    if isinstance(given, str):
        given = re.split(r"[\s,]+" if given.startswith("[") else f"{_SEPARATOR}|,", given)
    parts = given if isinstance(given, list) else [given]
    ids = ((as_text(part) or "").strip("[]'\" ") for part in parts)
    return [_LONG_HASH.sub("", id_) for id_ in ids if id_]


def listed_files(given: str | None) -> list[str]:
    """LightRAG marks an unnamed file, and a list that it has cut short."""
    names = (given or "").split(_SEPARATOR)
    return [name for name in names if name not in ("", "unknown_source") and name[:3] != "..."]


def build_graph(records: GraphRecords, schema: GraphSchema, path: Path) -> Graph:
    _check_stated_fields(records, schema, path)
    directed = records.directed if schema.directed is None else schema.directed
    if directed is None:
        directed = any(link.type and link.type not in _NO_DIRECTION for link in records.links)
    graph = Graph(schema.model_copy(update={"directed": directed}))
    graph.empty_tenants.append(DEFAULT_TENANT)
    # Gephi's `label` is a name, and TinkerPop's is a kind.
    labels = [as_text(fields["label"]) for _, fields in records.nodes if "label" in fields]
    label_is_name = 2 * len(set(labels)) > len(labels)
    positions: dict[str, int] = {}
    for handle, fields in records.nodes:
        node = _node(handle, fields, schema, label_is_name, records.units or {})
        if positions.setdefault(handle, len(graph.nodes)) == len(graph.nodes):
            graph.nodes.append(node)
        else:
            _merge(graph.nodes[positions[handle]], node)
    _add_edges(graph, records.links, positions)
    cited = {unit for node in graph.nodes for unit in node.units}
    # A list that names none of the graph's text units is of another run, or cannot be checked.
    if records.units and (not graph.nodes or not cited.isdisjoint(records.units)):
        graph.text_units = set(records.units)
    return graph


def _check_stated_fields(records: GraphRecords, schema: GraphSchema, path: Path) -> None:
    for name in {schema.key_property, schema.kind_property} - {None, *NAMES, *_KINDS}:
        if records.nodes and not any(name in fields for _, fields in records.nodes):
            raise InputError(f"No node of {path} has '{name}'.", "Check the names under 'schema'.")


def _node(
    handle: str,
    fields: Fields,
    schema: GraphSchema,
    label_is_name: bool,
    documents_of: Mapping[str, list[str]],
) -> Node:
    label = first_text(fields, ["label"])
    name = entity_name(fields, schema) or (label if label_is_name else None) or handle or UNNAMED
    labels = split_names(fields["labels"]) if "labels" in fields else None
    kind = (
        first_text(fields, (schema.kind_property, _KINDS[0]))
        # Labels such as __KGBuilder__ are a library's own marks.
        or ":".join(sorted(text for text in labels or () if real_kind(text) and text[:2] != "__"))
        or first_text(fields, _KINDS)
        or (None if label_is_name else label)
    )
    units = [unit for column in _UNITS if column in fields for unit in listed_ids(fields[column])]
    documents = listed_files(first_text(fields, ["file_path"])) or [
        document for unit in units for document in documents_of.get(unit, ())
    ]
    return Node(
        *(name, DEFAULT_TENANT, None, (kind or "").strip('" ') or UNNAMED, None, name),
        *(None, None, None, False, not schema.label or labels is None or schema.label in labels),
        units=tuple(units),
        documents=tuple(documents),
    )


def _merge(node: Node, again: Node) -> None:
    """GraphRAG can list an entity once for each kind, or for each level of its communities."""
    node.kind = min(node.kind, again.kind, key=lambda kind: (not real_kind(kind), kind))
    node.units += again.units
    node.documents += again.documents


def _add_edges(graph: Graph, links: Iterable[Link], positions: Mapping[str, int]) -> None:
    folded = {fold(handle): positions[handle] for handle in sorted(positions)}

    def find(handle: str) -> int | None:
        return positions[handle] if handle in positions else folded.get(fold(handle))

    for link in links:
        start, end, relation = find(link.source), find(link.target), link.type or _UNTYPED
        if start is None or end is None:
            graph.dangling.append(f"{link.source or UNNAMED} - {link.target or UNNAMED}")
        else:
            graph.edges.append(Edge(start, end, relation, None, DEFAULT_TENANT, None))
