"""Which graph a command is about: a suite's `graph` section, flags, or flags over a section."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli.shared import commit_option, config_option, show_warning, together
from rag_eval_pipeline.config import Config, bundled_config_path, load_config
from rag_eval_pipeline.config_yaml import read_yaml
from rag_eval_pipeline.errors import ConfigError, some_of, suggest
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.graph.options import COMMIT, GraphOptions
from rag_eval_pipeline.graph.sources.loading import LoadedGraph
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.stages.graph.reading import read_graph_at
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.stages.workspace import Workspace

env_file_option = click.option(
    "--env-file", metavar="FILE", help="Holds the variables that the shell does not set."
)
graph_flags = together(
    click.option("--graphrag", metavar="FOLDER", help="Microsoft GraphRAG's output."),
    click.option("--graphml", metavar="FILE", help="A GraphML file, such as LightRAG's."),
    click.option("--neo4j", metavar="FILE", help="A JSON export of Neo4j's APOC."),
    click.option("--graph", "falkordb", metavar="NAME", help="A graph at FALKORDB_HOST."),
    click.option("--nodes", metavar="FILE", help="A file of nodes; goes with --edges."),
    click.option("--edges", metavar="FILE", help="A file of edges."),
    click.option("--constraints", metavar="FILE", help="A file of constraints, beside --nodes."),
    click.option("--documents", metavar="FOLDER", help="A corpus laid out like the sample."),
    click.option("--sample", is_flag=True, help="The bundled sample."),
    click.option("--schema", metavar="PRESET|FILE", help="harborrag, plain, extracted or a file."),
    click.option("--tenant", "tenants", multiple=True, help="Only this tenant; can be repeated."),
    click.option("--publications-env", metavar="NAME", help="A variable with a database's URL."),
    click.option("--publications", metavar="FILE", help="Published versions, from a file."),
    env_file_option,
    config_option,
    click.option("--suite", help="The suite whose 'graph' section to use."),
    commit_option,
)
_SOURCE_FILES = ("graphrag", "graphml", "neo4j", "nodes", "edges", "constraints", "documents")


def sample_folder() -> Path:

    return bundled_config_path().parent / "graph"


@dataclass(frozen=True)
class ChosenGraph:
    workspace: Workspace
    suite: str
    commit: Commit
    options: GraphOptions

    def read(self) -> LoadedGraph:

        loaded = read_graph_at(self.workspace, self.commit, self.options)
        for warning in loaded.warnings:
            show_warning(warning)
        return loaded


@contextmanager
def chosen_graph(flags: dict[str, Any]) -> Iterator[ChosenGraph]:

    given = _from_flags(flags)
    configured = bool("source" not in given or flags["config"] or flags["suite"])
    config, suite, where = Config.model_construct(suites={}), "graph", ""
    if configured:
        config = load_config(flags["config"])
        suite = _suite_with_a_graph(config, flags["suite"])
        given, where = (config.suites[suite].graph or {}) | given, f"suites.{suite}.graph"
    options = parse_options(GraphOptions, given, where)
    with Workspace(config, RunOptions.from_environment(commit=flags["commit"])) as workspace:
        # Flags alone ask about the files or the server as they are, whatever git says.
        versioned = configured or flags["commit"] or COMMIT in str(given["source"])
        yield ChosenGraph(
            workspace, suite, workspace.commit() if versioned else Commit(None), options
        )


def _from_flags(flags: dict[str, Any]) -> dict[str, Any]:
    def path(name: str) -> str | None:
        return str(Path(flags[name]).expanduser().absolute()) if flags.get(name) else None

    given: dict[str, Any] = {"tenants": flags["tenants"], "env_file": path("env_file")}
    given["source"] = _set({"falkordb": flags["falkordb"]} | {n: path(n) for n in _SOURCE_FILES})
    given["publications"] = _set(
        {"url_env": flags["publications_env"], "file": path("publications")}
    )
    given["cases"] = path("cases")
    if flags["sample"]:
        given["source"]["documents"] = str(sample_folder() / "sources")
        given["cases"] = given["cases"] or str(sample_folder() / "cases.yaml")
    if flags["schema"]:
        given["schema"] = _schema(flags["schema"])
    return _set(given)


def _set(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _schema(named: str) -> Any:

    if not Path(named).suffix:
        return named
    try:
        return read_yaml(Path(named).expanduser())
    except ConfigError as error:
        raise ConfigError(f"{named}: {error.cause}", error.remedy) from None


def _suite_with_a_graph(config: Config, named: str | None) -> str:
    having = [name for name, suite in config.suites.items() if suite.graph is not None]
    if not having:
        raise ConfigError(
            f"No graph is named, and no suite of {config.path} has a 'graph' section.",
            "Give --graphrag, --graphml, --neo4j, --graph NAME, --nodes and --edges, or --sample.",
        )
    if named is not None and named not in having:
        raise ConfigError(f"There is no suite '{named}' with a graph.", suggest(named, having))
    if named is None and len(having) > 1:
        raise ConfigError(f"Several suites have a graph: {some_of(having)}.", "Give --suite.")
    return named or having[0]
