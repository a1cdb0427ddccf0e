"""Reads and writes a graph as a file of nodes, a file of edges and one of constraints."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.graph.model import TRUE_WORDS, Constraint, Graph, Publication, as_text
from rag_eval_pipeline.graph.options import GraphSchema
from rag_eval_pipeline.graph.sources.tables import file_rows, picked, split_names
from rag_eval_pipeline.inputs.problems import Problems, Unreadable, excerpt
from rag_eval_pipeline.local_files import replacing

# Columns that are not properties. The last three join edges to nodes whose keys are unusable.
LABELS, TYPE, ID, SOURCE_ID, TARGET_ID = "labels", "type", "_id", "_source", "_target"
# The columns of a file or a query of publications.
COLUMNS = ("tenant_id", "document_id", "active_document_version_id")
_FLAG_WORDS = TRUE_WORDS | {"false", "f", "no", "n", "0", "0.0", "", "none", "null", "nan"}


class _Dangling(Unreadable):
    pass


def is_harborrags(nodes: Path, edges: Path) -> bool:
    """By the columns of each file's first row. Files without any row count as HarborRAG's."""
    schema, first_rows = GraphSchema(), []
    wanted = [schema.key_property, schema.source_property, "id", "name", "title", "source", TYPE]
    for path in (nodes, edges):
        rows = picked(file_rows(path, wanted, Problems(str(path))), wanted, (), path)
        first_rows += [values for _, values in islice(rows, 1)]
    if not first_rows:
        return nodes.suffix != ".parquet"
    return any(value is not None for values in first_rows for value in values[:2])


def read_files(nodes: Path, edges: Path, constraints: Path | None, schema: GraphSchema) -> Graph:
    graph = Graph(schema)
    _read_edges(graph, edges, _read_nodes(graph, nodes))
    if constraints:
        wanted = list(Constraint._fields)
        for _, (kind, label, names, status) in _rows(graph, constraints, wanted, ["status"]):
            graph.constraints.append(
                Constraint(str(kind or ""), str(label or ""), split_names(names), str(status))
            )
    return graph


def _rows(
    graph: Graph,
    path: Path,
    wanted: list[Any],
    required: list[str],
    problems: Problems | None = None,
) -> Iterator[tuple[str, list[Any]]]:
    problems = problems or Problems(str(path))
    yield from picked(file_rows(path, wanted, problems), wanted, required, path)
    problems.raise_if_any()
    graph.warnings += problems.warnings


def _read_nodes(graph: Graph, path: Path) -> dict[str, int]:
    """Returns the positions of those that have an `_id`."""
    schema, problems = graph.schema, Problems(str(path))
    wanted = [ID, LABELS, *graph.node_properties]
    by_id: dict[str, int] = {}
    for place, row in _rows(graph, path, wanted, [schema.key_property], problems):
        try:
            *_, flag, _ = row
            if flag is not None and str(flag).lower() not in _FLAG_WORDS:
                raise Unreadable(
                    f"{schema.placeholder_property} is {excerpt(flag)}; write true or false"
                )
            position = graph.add_node(None if row[1] is None else split_names(row[1]), row[2:])
            if (own := as_text(row[0])) and by_id.setdefault(own, position) != position:
                raise Unreadable(f"the {ID} '{own}' is given twice")
        except Unreadable as error:
            problems.add(place, str(error))
    return by_id


def _read_edges(graph: Graph, path: Path, by_id: dict[str, int]) -> None:
    schema, problems = graph.schema, Problems(str(path))
    by_key: dict[str | None, list[int]] = defaultdict(list)
    for position, node in enumerate(graph.nodes):
        by_key[node.key].append(position)

    def end(own: Any, given: Any, column: str, scope: list[Any]) -> int:
        if (identifier := as_text(own)) in by_id:
            return by_id[str(identifier)]
        if (key := as_text(given)) is None:
            unknown = f", and no node has the {ID} '{identifier}'" if identifier else ""
            raise Unreadable(f"'{column}' is missing{unknown}")
        found = by_key.get(key, [])
        if len(found) > 1:
            # The same key may stand under several tenants and schema versions.
            wanted = (as_text(scope[0]), as_text(scope[1]))
            found = [at for at in found if _in_scope(graph, at, *wanted)] or found
        if len(found) != 1:
            raise (Unreadable if found else _Dangling)(
                f"{column} '{key}' is the key of {len(found) or 'no'} nodes"
                + f"; join by {ID}, {SOURCE_ID} and {TARGET_ID} instead" * bool(found)
            )
        return found[0]

    start, finish = schema.source_property, schema.target_property
    wanted = [SOURCE_ID, TARGET_ID, start, finish, TYPE, *graph.edge_properties]
    wanted += graph.node_properties[1:3]
    required = [schema.relation_type_property or TYPE, *([] if by_id else [start, finish])]
    for place, row in _rows(graph, path, wanted, required, problems):
        try:
            source = end(row[0], row[2], start, row[-2:])
            graph.add_edge(source, end(row[1], row[3], finish, row[-2:]), row[4], row[5:-2])
        except Unreadable as error:
            # A database cannot hold a dangling edge, so HarborRAG's files were cut short.
            if isinstance(error, _Dangling) and schema.preset != "harborrag":
                graph.dangling.append(f"{as_text(row[2])} - {as_text(row[3])}")
            else:
                problems.add(place, str(error))


def _in_scope(graph: Graph, position: int, tenant: str | None, version: str | None) -> bool:
    node = graph.nodes[position]
    return tenant in (None, node.tenant) and version in (None, node.schema_version)


_Written = dict[str | None, Any]


def export_graph(graph: Graph, published: Sequence[Publication] | None, folder: Path) -> list[Path]:
    """Writes only what the census looks at, and returns the paths of the files."""
    tables: dict[str, Iterable[_Written]] = {
        "nodes": _nodes_as_rows(graph),
        "edges": _edges_as_rows(graph),
        "constraints": (dict(constraint._asdict().items()) for constraint in graph.constraints),
    }
    if published is not None:
        tables["publications"] = (dict(zip(COLUMNS, row, strict=True)) for row in published)
    paths = [folder / f"{name}.jsonl" for name in tables]
    try:
        for path, rows in zip(paths, tables.values(), strict=True):
            with replacing(path) as draft, draft.open("wb") as stream:
                for row in rows:
                    given = {
                        name: value for name, value in row.items() if name and value is not None
                    }
                    stream.write(msgspec.json.encode(given) + b"\n")
    except OSError as error:
        raise ConfigError(
            f"Cannot write to {folder}: {error.strerror}.", "Give a folder that can be written."
        ) from None
    return paths


def _nodes_as_rows(graph: Graph) -> Iterator[_Written]:
    schema = graph.schema
    for position, node in enumerate(graph.nodes):
        labels = [schema.label] if schema.label and node.member else []
        labels += [] if schema.kind_property else node.kind.split(":")
        values = (
            *(node.key, node.tenant, node.schema_version, node.kind, node.entity_type, node.title),
            *(node.name, node.document, node.version, node.placeholder or None),
            {schema.placeholder_property or "placeholder": True} if node.placeholder else None,
        )
        yield {ID: position, LABELS: labels, **_named(graph.node_properties, values)}


def _edges_as_rows(graph: Graph) -> Iterator[_Written]:
    schema = graph.schema
    for edge in graph.edges:
        yield {
            SOURCE_ID: edge.source,
            TARGET_ID: edge.target,
            schema.source_property: graph.nodes[edge.source].key,
            schema.target_property: graph.nodes[edge.target].key,
            schema.relation_type_property or TYPE: edge.type,
            **_named(graph.edge_properties, (edge.type, edge.id, edge.tenant, edge.schema_version)),
        }


def _named(names: Sequence[str | None], values: Sequence[Any]) -> _Written:
    return dict(zip(names, values, strict=True))
