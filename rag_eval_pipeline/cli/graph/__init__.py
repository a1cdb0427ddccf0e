"""rag-eval graph"""

from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli.graph.flags import (
    chosen_graph,
    env_file_option,
    graph_flags,
    sample_folder,
)
from rag_eval_pipeline.cli.shared import emit_json, output_option, say
from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.graph.census import census
from rag_eval_pipeline.graph.diff import diff_reports
from rag_eval_pipeline.graph.options import DiffOptions
from rag_eval_pipeline.graph.report import failures_of, read_report, sorted_json
from rag_eval_pipeline.graph.sample import project, read_documents
from rag_eval_pipeline.graph.selftest import run_trials
from rag_eval_pipeline.graph.sources.falkor import connect
from rag_eval_pipeline.graph.sources.files import export_graph
from rag_eval_pipeline.graph.sources.loading import read_variables
from rag_eval_pipeline.graph.summary import (
    GraphSummary,
    diff_lines,
    golden_lines,
    summarize_diff,
    summarize_tenants,
    summary_lines,
)
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.stages.graph.reading import golden_runner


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
