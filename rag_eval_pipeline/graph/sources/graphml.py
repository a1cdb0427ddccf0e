"""GraphML, as LightRAG, nano-graphrag and anything else built on NetworkX write it."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers import expat

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.graph.schema import GraphSchema
from rag_eval_pipeline.graph.sources.neo4j import labelled_records
from rag_eval_pipeline.graph.sources.records import (
    TYPES,
    Link,
    Records,
    fields_of,
    first_text,
    listed_files,
    listed_ids,
    node_fields,
)
from rag_eval_pipeline.graph.sources.tables import file_rows
from rag_eval_pipeline.inputs.formats.rows import Row
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import read_bytes

_CHUNKS = "kv_store_text_chunks.json"
_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"


def read_graphml(path: Path, beside: Callable[[str], Path | None], schema: GraphSchema) -> Records:
    """`beside` finds a file that lies next to this one."""
    graph, declared = _parsed(path)
    defaults, edge_defaults = (graph.graph.get(f"{part}_default", {}) for part in ("node", "edge"))
    rows = {id_: Row(str(path), defaults | graph.nodes[id_]) for id_ in declared}
    types = (schema.relation_type_property, *TYPES)
    links = [
        Link(start, end, first_text(edge_defaults | values, types))
        for start, end, values in graph.edges(data=True)
    ]
    # Neo4j writes labels in this form.
    if rows and all(str(row.values.get("labels"))[0] == ":" for row in rows.values()):
        return labelled_records(rows, links, schema, path)
    nodes = list(zip(rows, fields_of(rows.values(), node_fields(schema)), strict=True))
    chunks = beside(_CHUNKS)
    return Records(nodes, links, graph.is_directed(), _text_units(chunks) if chunks else None)


def _parsed(path: Path) -> tuple[Any, list[str]]:
    """The graph, and the nodes that the file declares: NetworkX adds an edge's missing ends."""
    from networkx import GraphMLReader, NetworkXError

    content, reader = read_bytes(path), GraphMLReader(force_multigraph=True)
    try:
        if "xmlns" not in _root_attributes(content, path):
            content = content.replace(b"<graphml", f'<graphml xmlns="{_NAMESPACE}"'.encode(), 1)
        # NetworkX warns of parts that a census does not read, such as ports.
        with warnings.catch_warnings(action="ignore"):
            graphs = list(reader(string=content))
    except (expat.ExpatError, ParseError, NetworkXError, LookupError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as GraphML: {error}.",
            "Let indexing finish, or write the file again.",
        ) from None
    if len(graphs) != 1:
        raise InputError(f"{path} holds {len(graphs)} GraphML graphs.", "Give a file with one.")
    ids = (node.get("id") for node in reader.xml.iter(f"{{{_NAMESPACE}}}node"))
    return graphs[0], [id_ for id_ in ids if id_ in graphs[0]]


class _RootReached(Exception):
    pass


def _root_attributes(content: bytes, path: Path) -> dict[str, str]:
    """Refuses a DOCTYPE, which is the only place where XML can declare an entity."""
    attributes: dict[str, str] = {}

    def refuse(*_: object) -> None:
        raise InputError(
            f"{path} has a DOCTYPE, whose entities could read other files or expand without end.",
            "GraphML needs none. Remove it.",
        )

    def stop(_: str, given: dict[str, str]) -> None:
        attributes.update(given)
        raise _RootReached

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler, parser.StartElementHandler = refuse, stop
    with suppress(_RootReached):
        parser.Parse(content, True)
    return attributes


def _text_units(path: Path) -> dict[str, list[str]]:
    problems = Problems(str(path))
    chunks = [item for row in file_rows(path, (), problems) for item in row.values.items()]
    problems.raise_if_any()
    return {
        unit: listed_files(first_text(chunk, ["file_path"])) or listed_ids(chunk.get("full_doc_id"))
        for id_, chunk in chunks
        if isinstance(chunk, dict)
        for unit in listed_ids(id_)
    }
