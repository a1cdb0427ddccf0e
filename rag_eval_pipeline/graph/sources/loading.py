"""Reads the graph that a `graph` section describes."""

import io
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.credentials import protect
from rag_eval_pipeline.errors import ConfigError, InputError
from rag_eval_pipeline.graph.model import (
    DEFAULT_TENANT,
    Graph,
    Publication,
    Tenant,
    as_text,
    divide,
)
from rag_eval_pipeline.graph.options import GraphOptions, GraphSchema, PublicationOptions
from rag_eval_pipeline.graph.sample import project, read_documents
from rag_eval_pipeline.graph.sources.extractors import (
    find_tables,
    read_graphml,
    read_neo4j,
    read_tables,
)
from rag_eval_pipeline.graph.sources.falkor import connect, read_live
from rag_eval_pipeline.graph.sources.files import COLUMNS, is_harborrags, read_files
from rag_eval_pipeline.graph.sources.records import build_graph
from rag_eval_pipeline.graph.sources.tables import file_rows, picked
from rag_eval_pipeline.inputs.problems import Problems, Unreadable
from rag_eval_pipeline.inputs.text import read_text


@dataclass(frozen=True)
class Places:
    """Where the names in the options lead."""

    folder: Path
    # Puts the commit into a name.
    fill: Callable[[str], str]
    # The file to read for a path: perhaps a copy of it, as a commit has it.
    locate: Callable[[str], Path]
    # The same for a file that need not be there. None unless the commit has it.
    locate_if_held: Callable[[str], Path | None]


@dataclass(frozen=True)
class LoadedGraph:
    graph: Graph
    tenants: list[Tenant]
    published: list[Publication] | None
    # What was read, in words.
    source: str
    warnings: list[str]
    # Today's graph, standing in for that of a commit which is not checked out.
    borrowed: bool = False


def load_graph(options: GraphOptions, places: Places) -> LoadedGraph:
    source, schema = options.source, options.graph_schema
    env_file = places.folder / Path(options.env_file).expanduser() if options.env_file else None
    variables = read_variables(env_file)
    published = None
    # First, so that a document published meanwhile is not taken for one that the graph lacks.
    if listing := options.publications:
        file = places.locate(listing.file) if listing.file else None
        published = read_publications(listing, file, places.folder, variables, schema)
    if source.documents:
        graph = project(read_documents(places.locate(source.documents))).graph(schema)
        described = places.fill(f"the documents in {source.documents}")
    elif source.paths:
        with collector_paused():
            graph = _read_files(options, places)
        described = places.fill(f"{'the files ' * bool(source.nodes)}{' and '.join(source.paths)}")
    else:
        name = places.fill(source.falkordb or "")
        with connect(variables) as server:
            graph = read_live(server, name, schema)
        described = f"the graph '{name}' of FalkorDB at {server.address}"
    tenants, warnings = divide(graph, options.tenants, published)
    if published == []:
        warnings.append("No document is published, so no version can be found missing.")
    return LoadedGraph(graph, tenants, published, described, graph.warnings + warnings)


def _read_files(options: GraphOptions, places: Places) -> Graph:
    source, schema = options.source, options.graph_schema
    path, *edges = map(places.locate, source.paths)
    if edges and "graph_schema" not in options.model_fields_set and not is_harborrags(path, *edges):
        schema = GraphSchema(preset="extracted")
    if not schema.is_extracted:
        constraints = places.locate(source.constraints) if source.constraints else None
        return read_files(path, edges[0], constraints, schema)
    if source.constraints or options.publications:
        raise ConfigError(
            f"{path} holds an extracted graph, which has no constraints or publications.",
            "Leave them out, or give a 'schema'.",
        )

    def beside(name: str) -> Path | None:
        if source.graphrag:
            return path.with_name(name) if path.with_name(name).is_file() else None
        return places.locate_if_held(str(Path(source.paths[0]).with_name(name)))

    if source.graphrag:
        path, *edges = find_tables(path)
    try:
        if edges:
            records = read_tables(path, edges[0], beside, schema)
        else:
            records = (
                read_neo4j(path, schema) if source.neo4j else read_graphml(path, beside, schema)
            )
        return build_graph(records, schema, path)
    except Unreadable as error:
        raise InputError(f"In {path}, {error}.", "Export the graph again.") from None


def read_variables(env_file: Path | None) -> dict[str, str]:
    """The process's own environment is left as it is, so no launched commit inherits the file."""
    filed: dict[str, str | None] = {}
    if env_file is not None:
        from dotenv import dotenv_values

        # Without interpolation, a $ in a password stays a $.
        filed = dotenv_values(stream=io.StringIO(read_text(env_file), None), interpolate=False)
    return {name: value for name, value in (filed | dict(os.environ)).items() if value}


def read_publications(
    options: PublicationOptions,
    file: Path | None,
    folder: Path,
    variables: Mapping[str, str],
    schema: GraphSchema,
) -> list[Publication]:
    """`file` is where the options' file is found."""
    problems = Problems(str(file or "The query for publications"))
    if file:
        rows = file_rows(file, COLUMNS, problems)
    else:
        from rag_eval_pipeline.inputs.formats.database import database_rows

        rows = iter(database_rows(_url(options, variables), folder, None, options.query))
    required = COLUMNS if schema.tenant_property else COLUMNS[1:]
    published = []
    for place, values in picked(rows, COLUMNS, required, problems.source):
        try:
            tenant, document, version = map(as_text, values)
            tenant = tenant if schema.tenant_property else DEFAULT_TENANT
            if version and tenant and document:
                published.append(Publication(tenant, document, version))
            elif version:
                raise Unreadable(f"the version '{version}' has no tenant or no document")
        except Unreadable as error:
            problems.add(place, str(error))
    problems.raise_if_any()
    return published


def _url(options: PublicationOptions, variables: Mapping[str, str]) -> str:
    if options.url:
        return options.url
    url = variables.get(options.url_env or "", "").strip()
    if not url:
        raise ConfigError(
            f"The variable {options.url_env} is empty or not set; it should hold the URL of the "
            "database of publications.",
            "Set it in the shell or in the env file.",
        )
    if "@" in url:
        protect(url)
    return url
