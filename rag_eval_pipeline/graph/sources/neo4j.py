"""What Neo4j's APOC exports. Its chunks and documents say where entities came from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.graph.model import UNNAMED, as_text
from rag_eval_pipeline.graph.schema import GraphSchema
from rag_eval_pipeline.graph.sources.records import (
    Fields,
    Link,
    Records,
    entity_name,
    fields_of,
    first_text,
    node_fields,
)
from rag_eval_pipeline.graph.sources.tables import file_rows, split_names
from rag_eval_pipeline.inputs.formats.rows import Row
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import read_lines
from rag_eval_pipeline.records import digest

_ENTITY = "__Entity__"
_CHUNKS = {"Chunk", "__Chunk__", "TextUnit"}
_DOCUMENTS = {"Document", "__Document__"}
_FILE_NAMES = ("file_name", "file_path", "path", "source")


def read_neo4j(path: Path, schema: GraphSchema) -> Records:
    """Any `jsonFormat` of apoc.export.json, and the rows of an exported query."""
    problems, nodes, links = Problems(str(path)), {}, {}
    # APOC writes JSON Lines under any name, and someone may have indented the file since.
    _, first_line = next(read_lines(path, problems), (0, ""))
    for row in file_rows(path, (), problems, "json" if first_line.strip() == "{" else "jsonl"):
        if not (records := list(_records(row.values))):
            problems.add(
                row.place, "has no node or relationship as apoc.export.json.all writes them"
            )
        for record in records:
            id_, properties = _id(record), record.get("properties")
            properties = properties if isinstance(properties, dict) else {}
            if record["type"] == "node":
                # Embeddings would take most of the memory.
                kept = {name: value for name, value in properties.items() if "embed" not in name}
                nodes[id_] = Row(row.place, kept | {"labels": record.get("labels")})
            else:
                relation = first_text(properties, [schema.relation_type_property])
                ends = _id(record.get("start")), _id(record.get("end"))
                link = Link(*ends, relation or as_text(record.get("label")))
                links[id_, link] = link
    problems.raise_if_any()
    return labelled_records(nodes, links.values(), schema, path)


def _records(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and value.get("type") in ("node", "relationship"):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _records(inner)


def _id(record: Any) -> str:
    return as_text(record.get("id") if isinstance(record, dict) else record) or ""


def labelled_records(
    rows: Mapping[str, Row], links: Iterable[Link], schema: GraphSchema, path: Path
) -> Records:
    """Tells entities from the other nodes, whose edges would hide every orphan."""
    wanted = [*node_fields(schema), *_FILE_NAMES, "text"]
    nodes = dict(zip(rows, fields_of(rows.values(), wanted), strict=True))
    labels = {id_: set(split_names(fields.get("labels"))) for id_, fields in nodes.items()}
    entities = {id_: nodes[id_] for id_ in nodes if _ENTITY in labels[id_]} or {
        id_: fields
        for id_, fields in nodes.items()
        if "entity_type" in fields or labels[id_].isdisjoint(_CHUNKS | _DOCUMENTS)
    }
    others = nodes.keys() - entities.keys()
    records, neighbours = Records(list(entities.items())), defaultdict(set)
    for link in links:
        if others.isdisjoint(link[:2]):
            records.links.append(link)
        else:
            neighbours[link.source].add(link.target)
            neighbours[link.target].add(link.source)
    chunks = {id_ for id_ in others if labels[id_] & _CHUNKS}
    documents = {id_ for id_ in others if labels[id_] & _DOCUMENTS}
    records.units = {}
    # LangChain calls a chunk a Document.
    for id_ in chunks or documents:
        fields = nodes[id_]
        # Some builders draw a new id for a chunk in every run.
        unit = digest(as_text(fields["text"]))[:16] if "text" in fields else _name(fields) or id_
        files = [_name(nodes[document]) for document in neighbours[id_] & documents if chunks]
        records.units[unit] = sorted(filter(None, files or [first_text(fields, _FILE_NAMES)]))
        for entity in neighbours[id_] & entities.keys():
            entities[entity].setdefault("text_unit_ids", []).append(unit)
    _name_entities(entities.values(), schema, path)
    return records


def _name(fields: Fields) -> str | None:
    return first_text(fields, (*_FILE_NAMES, "title", "name", "id"))


def _name_entities(entities: Iterable[Fields], schema: GraphSchema, path: Path) -> None:
    """Neo4j's own ids change with every load, so they cannot stand for names."""
    named = []
    for fields in entities:
        name = entity_name(fields, schema) or first_text(fields, ["id"])
        fields["name"] = name or UNNAMED
        named.append(name is not None)
    if 2 * sum(named) < len(named):
        raise InputError(
            f"Most nodes of {path} have no 'name', 'title', 'entity_id' or 'id' among their "
            "properties.",
            "Export the properties too, or set 'key_property' under 'schema'.",
        )
