"""What extractors write, as records: GraphRAG's tables, Neo4j's exports and GraphML."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers import expat

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.graph.model import UNNAMED, as_text
from rag_eval_pipeline.graph.options import GraphSchema
from rag_eval_pipeline.graph.sources.records import (
    NAMES,
    TYPES,
    Fields,
    GraphRecords,
    Link,
    entity_name,
    fields_of,
    first_text,
    listed_files,
    listed_ids,
    node_fields,
)
from rag_eval_pipeline.graph.sources.tables import file_rows, split_names
from rag_eval_pipeline.inputs.formats.rows import RawRow
from rag_eval_pipeline.inputs.problems import Problems, Unreadable
from rag_eval_pipeline.inputs.text import read_bytes, read_lines
from rag_eval_pipeline.records import digest

# Before version 2, each table's name began with create_final_.
_ENTITIES = re.compile(r"(create_final_)?entities\.(parquet|csv)")
# The output may lie in output/<time>/artifacts.
_DEEPEST = 3
_STARTS, _ENDS = ("src_id", "from", "head", "subject"), ("tgt_id", "to", "tail", "object")


def find_tables(folder: Path) -> tuple[Path, Path]:
    """The entities and the relationships in an output folder, or in a project's folder."""
    for depth in range(_DEEPEST + 1):
        paths = sorted(folder.glob("*/" * depth + "*entities.*"))
        found = [path for path in paths if _ENTITIES.fullmatch(path.name)]
        if len(found) > 1:
            names = some_of(str(path.relative_to(folder)) for path in found)
            raise InputError(
                f"{folder} holds the entities of several runs: {names}.",
                "Name the folder of one run, or give 'nodes' and 'edges'.",
            )
        if found:
            return found[0], found[0].with_name(found[0].name.replace("entities", "relationships"))
    raise InputError(
        f"There is no entities.parquet in {folder}.", "Name the output folder of 'graphrag index'."
    )


def read_tables(
    nodes: Path, edges: Path, beside: Callable[[str], Path | None], schema: GraphSchema
) -> GraphRecords:
    """`beside` finds a file that lies next to the nodes."""
    starts, ends = (schema.source_property, *_STARTS), (schema.target_property, *_ENDS)
    types = (*filter(None, [schema.relation_type_property]), *TYPES)
    entities = _table(nodes, node_fields(schema), (schema.key_property, *NAMES, "id", "label"))
    relations = _table(edges, [*starts, *ends, *types, "text_unit_ids"], starts, ends)
    links = [
        Link(first_text(row, starts) or "", first_text(row, ends) or "", first_text(row, types))
        for row in relations
    ]
    # GraphRAG's edges give their ends by name, though its entities have ids.
    ids = [first_text(row, ["id"]) or "" for row in entities]
    names = [entity_name(row, schema) or first_text(row, ["label", "id"]) or "" for row in entities]
    used = {end for link in links for end in link[:2]} - {""}
    handles = ids if len(used.intersection(ids)) > len(used.intersection(names)) else names
    records = GraphRecords(list(zip(handles, entities, strict=True)), links)
    if any("text_unit_ids" in row for row in relations):
        records.directed = False
    if _ENTITIES.fullmatch(nodes.name):
        tables = (nodes.name.replace("entities", name) for name in ("text_units", "documents"))
        records.units = _text_units(*map(beside, tables))
    return records


def _table(path: Path, wanted: Sequence[str], *needed: Sequence[str]) -> list[Fields]:
    """Some row must have one field of each `needed`."""
    problems = Problems(str(path))
    rows = list(fields_of(file_rows(path, wanted, problems), wanted))
    problems.raise_if_any()
    for names in needed:
        if rows and not any(name in row for row in rows for name in names):
            raise InputError(
                f"{path} has none of the columns {some_of(dict.fromkeys(names), 10)}.",
                "Check that it is the right file, or name the column under 'schema', with "
                "'preset: extracted'.",
            )
    return rows


def _text_units(units: Path | None, documents: Path | None) -> dict[str, list[str]] | None:
    if units is None:
        return None
    titles = {
        id_: first_text(row, ["title"])
        for row in (_table(documents, ["id", "title"]) if documents else ())
        for id_ in listed_ids(row.get("id"))
    }
    return {
        unit: [
            titles.get(id_) or id_
            for id_ in listed_ids(row.get("document_ids") or row.get("document_id"))
        ]
        for row in _table(units, ["id", "document_id", "document_ids"], ["id"])
        for unit in listed_ids(row.get("id"))
    }


_ENTITY = "__Entity__"
_CHUNKS = {"Chunk", "__Chunk__", "TextUnit"}
_DOCUMENTS = {"Document", "__Document__"}
_FILE_NAMES = ("file_name", "file_path", "path", "source")


def read_neo4j(path: Path, schema: GraphSchema) -> GraphRecords:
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
                nodes[id_] = RawRow(row.place, kept | {"labels": record.get("labels")})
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
    rows: Mapping[str, RawRow], links: Iterable[Link], schema: GraphSchema, path: Path
) -> GraphRecords:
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
    records, neighbours = GraphRecords(list(entities.items())), defaultdict(set)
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


_LIGHTRAG_CHUNKS = "kv_store_text_chunks.json"
_NAMESPACE = "{http://graphml.graphdrawing.org/xmlns}"


def read_graphml(
    path: Path, beside: Callable[[str], Path | None], schema: GraphSchema
) -> GraphRecords:
    """As LightRAG, Neo4j, Gephi and yEd write it. `beside` finds a file next to this one."""
    root = _parsed_xml(path)
    prefix = _NAMESPACE if root.tag.startswith(_NAMESPACE) else ""
    if len(graphs := root.findall(f"{prefix}graph")) != 1:
        raise InputError(f"{path} holds {len(graphs)} GraphML graphs.", "Give a file with one.")
    directed = graphs[0].get("edgedefault") == "directed"
    if graphs[0].find(f"{prefix}hyperedge") is not None:
        raise Unreadable("there are hyperedges, which cannot be counted")
    rows = {
        node.get("id", ""): RawRow(str(path), fields)
        for node, fields in _with_data(root, prefix, "node")
    }
    links, types = [], (schema.relation_type_property, *TYPES)
    for edge, fields in _with_data(root, prefix, "edge"):
        if edge.get("directed") == ("false" if directed else "true"):
            raise Unreadable("some edges are directed and some are not")
        ends = edge.get("source", ""), edge.get("target", "")
        links.append(Link(*ends, first_text(fields, types)))
    # Neo4j writes labels in this form.
    if rows and all(row.values.get("labels", "").startswith(":") for row in rows.values()):
        return labelled_records(rows, links, schema, path)
    nodes = list(zip(rows, fields_of(rows.values(), node_fields(schema)), strict=True))
    chunks = beside(_LIGHTRAG_CHUNKS)
    return GraphRecords(nodes, links, directed, _lightrag_units(chunks) if chunks else None)


class _RootReached(Exception):
    pass


def _parsed_xml(path: Path) -> Element:
    """Refuses a DOCTYPE, which is the only place where XML can declare an entity."""

    def refuse(*_: object) -> None:
        raise InputError(
            f"{path} has a DOCTYPE, whose entities could read other files or expand without end.",
            "GraphML needs none. Remove it.",
        )

    def stop(*_: object) -> None:
        raise _RootReached

    # ElementTree's own parser goes on expanding entities after a handler has raised.
    content, head = read_bytes(path), expat.ParserCreate()
    head.StartDoctypeDeclHandler, head.StartElementHandler = refuse, stop
    try:
        with suppress(_RootReached):
            head.Parse(content, True)
        return fromstring(content)
    except (expat.ExpatError, ParseError, LookupError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as GraphML: {error}.",
            "Let indexing finish, or write the file again.",
        ) from None


def _with_data(root: Element, prefix: str, kind: str) -> Iterator[tuple[Element, Fields]]:
    """Each "node" or each "edge", with its fields by name. Keys give the names and the defaults."""
    keys = root.findall(f"{prefix}key")
    names = {key.get("id"): key.get("attr.name") for key in keys}
    defaults = {
        name: default
        for key in keys
        if key.get("for") == kind and (name := key.get("attr.name"))
        if (default := key.findtext(f"{prefix}default"))
    }
    for element in root.iter(prefix + kind):
        fields = dict(defaults)
        for data in element.findall(f"{prefix}data"):
            if (key := data.get("key")) not in names:
                raise Unreadable(f"no key has the id '{key}'")
            if len(data):
                # yEd keeps a label within its drawing of the element.
                if label := data.findtext(f"*/{{*}}{kind.title()}Label"):
                    fields["label"] = label
            elif name := names[key]:
                fields[name] = data.text or ""
        yield element, fields


def _lightrag_units(path: Path) -> dict[str, list[str]]:
    problems = Problems(str(path))
    chunks = [item for row in file_rows(path, (), problems) for item in row.values.items()]
    problems.raise_if_any()
    return {
        unit: listed_files(first_text(chunk, ["file_path"])) or listed_ids(chunk.get("full_doc_id"))
        for id_, chunk in chunks
        if isinstance(chunk, dict)
        for unit in listed_ids(id_)
    }
