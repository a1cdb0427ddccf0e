"""Tables of entities and of relationships, such as those that Microsoft's GraphRAG writes."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.graph.schema import GraphSchema
from rag_eval_pipeline.graph.sources.records import (
    NAMES,
    TYPES,
    Fields,
    Link,
    Records,
    entity_name,
    fields_of,
    first_text,
    listed_ids,
    node_fields,
)
from rag_eval_pipeline.graph.sources.tables import file_rows
from rag_eval_pipeline.inputs.problems import Problems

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
) -> Records:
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
    records = Records(list(zip(handles, entities, strict=True)), links)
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
