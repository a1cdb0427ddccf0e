"""rag-eval run: evaluates one commit. It imports little before its output file is voided."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.collector import starting_up
from rag_eval_pipeline.errors import RagEvalError

if TYPE_CHECKING:
    from rag_eval_pipeline.git import Commit
    from rag_eval_pipeline.stages.evaluation import Evaluation


@click.command()
@shared.config_option
@shared.suite_option
@shared.commit_option
@click.option("--rescore", is_flag=True, help="Score stored replies; the target is not called.")
@click.option(
    "--baseline", metavar="REF", help="Compare with this commit, or a baseline .json file."
)
@click.option("--strict", is_flag=True, help="Exit 1 when a blocking gate is inconclusive.")
@click.option("--fresh", is_flag=True, help="Set this commit's earlier attempts aside.")
@click.option(
    "--monitor", is_flag=True, help="Hold the system as it is now to the commit's own level."
)
@click.option("--allow-no-baseline", is_flag=True, help="Do not exit 2 for lack of one.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Try only the first N cases.")
@click.option("--dry-run", is_flag=True, help="Count the calls that a run would make.")
@shared.model_options
@shared.force_download_option
@shared.verdict_output_option
def run(config: str | None, output: Path | None, dry_run: bool, **flags: Any) -> int:
    """Evaluate one commit and publish the report."""
    from rag_eval_pipeline.cli.summary import show_run
    from rag_eval_pipeline.reports.model import RunSummary
    from rag_eval_pipeline.stages.output import void_output

    if output is None and os.environ.get("RAG_EVAL_OUTPUT"):
        output = Path(os.environ["RAG_EVAL_OUTPUT"])
        void_output()
    commit_key = None
    try:
        with shared.open_evaluation(config, **flags) as evaluation:
            commit = evaluation.commit()
            commit_key = commit.key
            _check(evaluation, commit, leaves_report=not dry_run)
            if dry_run:
                _show_calls(evaluation, commit, output)
                return 0
            if evaluation.options.monitor:
                evaluation.monitor(commit)
            else:
                # Dagster takes seconds to import, so bad input is found first.
                with starting_up():
                    from rag_eval_pipeline.defs.execute import execute_job

                execute_job(evaluation, commit)
            summary = evaluation.summary(commit.key)
            show_run(summary, evaluation.worst_cases())
    except Exception as error:
        # An earlier run's "pass" must not stay in the output file.
        failed = RunSummary(commit_sha=commit_key, verdict="error", errors=[shared.explain(error)])
        shared.emit_json(failed, output)
        raise
    shared.emit_json(summary, output)
    return summary.exit_code


def _check(evaluation: "Evaluation", commit: "Commit", *, leaves_report: bool) -> None:
    """A commit can itself break the input, as by deleting the corpus. History must show that."""
    try:
        evaluation.check(commit)
    except RagEvalError as error:
        for suite in evaluation.suites if leaves_report and commit.reproducible else ():
            evaluation.publish_error(suite, commit, str(error))
        raise


def _show_calls(evaluation: "Evaluation", commit: "Commit", output: Path | None) -> None:
    from rag_eval_pipeline.commands.dry_run import count_calls

    suites = {name: count_calls(pipeline, commit) for name, pipeline in evaluation.suites.items()}
    for name, counts in suites.items():
        shared.say(shared.listed_counts(counts), name, "bold")
    shared.say("Nothing was called. Retries would add calls; a resumed or repeated run, save some.")
    document = {"format": 1, "commit_sha": commit.key, "dry_run": True, "suites": suites}
    shared.emit_json(document, output)
