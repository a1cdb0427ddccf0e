"""rag-eval graph"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli.shared import (
    commit_option,
    config_option,
    emit_json,
    output_option,
    say,
    show_warning,
    together,
)
from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.config import Config, bundled_config_path, load_config
from rag_eval_pipeline.config_yaml import read_yaml
from rag_eval_pipeline.errors import ConfigError, some_of, suggest
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.graph.census import census
from rag_eval_pipeline.graph.diff import diff_reports
from rag_eval_pipeline.graph.options import COMMIT, DiffOptions, GraphOptions
from rag_eval_pipeline.graph.report import failures_of, read_report, sorted_json
from rag_eval_pipeline.graph.sample import project, read_documents
from rag_eval_pipeline.graph.selftest import run_trials
from rag_eval_pipeline.graph.sources.falkor import connect
from rag_eval_pipeline.graph.sources.files import export_graph
from rag_eval_pipeline.graph.sources.loading import LoadedGraph, read_variables
from rag_eval_pipeline.graph.summary import (
    GraphSummary,
    diff_lines,
    golden_lines,
    summarize_diff,
    summarize_tenants,
    summary_lines,
)
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.stages.graph import golden_runner, read_graph_at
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


@click.command()
@graph_flags
@click.option("--identities", is_flag=True, help="List every key, as 'graph diff' needs.")
@output_option
def health(identities: bool, output: Path | None, **flags: Any) -> int:
    """Count the graph, and check it against the health gates."""
    with chosen_graph(flags) as chosen:
        loaded = chosen.read()
    with collector_paused():
        reports = census(loaded.graph, loaded.tenants, identities)
    emit_json(sorted_json(reports), output)
    summary = GraphSummary(source=loaded.source, tenants=summarize_tenants(reports))
    for line in summary_lines(summary):
        say(line)
    if loaded.published is None and loaded.graph.schema.version_kind:
        say("No publications were given, so published versions were not looked for.")
    success = "The graph is healthy."
    if loaded.graph.schema.is_extracted:
        success = "Nothing fails outright. A diff holds these figures to an earlier graph's."
    return conclude([str(failure) for failure in failures_of(reports)], success)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@graph_flags
def export(folder: Path, **flags: Any) -> None:
    """Write the graph to FOLDER as files that give the same report."""
    if flags["tenants"]:
        raise click.UsageError(
            "The whole graph is exported, with every tenant; leave out --tenant."
        )
    with chosen_graph(flags) as chosen:
        loaded = chosen.read()
    if loaded.graph.schema.is_extracted:
        raise ConfigError(
            "An extracted graph is not exported, since its text units would be lost.",
            "Keep the extractor's own files, or the report of 'graph health --identities'.",
        )
    for path in export_graph(loaded.graph, loaded.published, folder):
        say(f"Wrote {path}")


def conclude(failures: list[str], success: str) -> int:
    """Prints the verdict, and returns the exit code."""
    for failure in failures:
        say(failure, "Fail:", "bold red")
    if not failures:
        say(success, "Pass:", "bold green")
    return int(bool(failures))


_SHARE = click.FloatRange(0, 1)


@click.command()
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
@click.option("--min-node-jaccard", type=_SHARE, help="Default: 1, or 0 for an extracted graph.")
@click.option("--min-relation-jaccard", type=_SHARE, help="The same for relations.")
@click.option(
    "--max-loss",
    type=_SHARE,
    default=DiffOptions().max_loss,
    show_default=True,
    help="What an extracted graph may lose by chance.",
)
@click.option("--allow-new-signatures", is_flag=True, help="Accept new kinds of edge.")
@output_option
def diff(before: Path, after: Path, output: Path | None, **flags: Any) -> int:
    """Compare two reports written by 'graph health --identities'."""
    bounds = parse_options(DiffOptions, flags, "")
    compared = diff_reports(read_report(before), read_report(after), bounds)
    emit_json(sorted_json(compared.tenants), output)
    for line in diff_lines(summarize_diff(compared, str(before))):
        say(line)
    return conclude(compared.failures, "The graph is within bounds.")


@click.command("eval")
@click.argument("cases", required=False)
@graph_flags
@output_option
def evaluate(output: Path | None, **flags: Any) -> int:
    """Run golden cases: the file CASES, or the suite's."""
    with chosen_graph(flags) as chosen:
        options = chosen.options
        if options.cases is None:
            raise ConfigError(
                "There are no golden cases to run.", "Name a file, or set 'cases' under 'graph'."
            )
        run = golden_runner(chosen.workspace, chosen.suite, chosen.commit, options, options.cases)
        results = run(chosen.read())
    emit_json(results, output)
    for line in golden_lines(results):
        say(line)
    return 2 if results.errors else int(bool(results.failures))


@click.command()
@env_file_option
@output_option
def selftest(env_file: str | None, output: Path | None) -> int:
    """Show that each gate fires, on scratch graphs at FALKORDB_HOST."""
    sample = project(read_documents(sample_folder() / "sources"))
    with connect(read_variables(Path(env_file).expanduser() if env_file else None)) as server:
        trials = list(run_trials(server, sample))
    emit_json({"passed": all(trial.passed for trial in trials), "trials": trials}, output)
    failures = []
    for trial in trials:
        line = f"Injected {trial.injected or 'nothing'}; fired {', '.join(trial.fired) or 'none'}."
        if trial.passed:
            say(line)
        else:
            failures.append(line)
    return conclude(failures, "Each gate fires on its own violation, and on no other.")


@click.group(commands=[health, diff, evaluate, selftest, export])
def graph() -> None:
    """Check a knowledge graph's health, and compare two."""
