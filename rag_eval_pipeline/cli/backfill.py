"""rag-eval backfill"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.summary import STYLES
from rag_eval_pipeline.commands.backfill import Pending, plan_backfill
from rag_eval_pipeline.errors import RagEvalError, StoreError
from rag_eval_pipeline.reports.headline import onset
from rag_eval_pipeline.reports.model import RunSummary
from rag_eval_pipeline.reports.wording import one_line
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.verdict.gates import worst

# Whole runs against git's baselines, whatever the variables say. The oldest commit has none.
_FOR_A_HISTORY = {
    "limit": None,
    "rescore": False,
    "baseline": None,
    "monitor": False,
    "allow_no_baseline": True,
}


@click.command()
@click.argument("span", metavar="RANGE")
@shared.config_option
@shared.suite_option
@click.option(
    "--last", type=click.IntRange(1), metavar="N", help="Only the range's last N commits."
)
@click.option("--dry-run", is_flag=True, help="List the commits that would be evaluated.")
@shared.verdict_output_option
def backfill(
    span: str,
    config: str | None,
    last: int | None,
    dry_run: bool,
    output: Path | None,
    **flags: Any,
) -> int:
    """Evaluate the commits of RANGE that have no run yet, oldest first.

    RANGE is OLD..NEW, which leaves OLD out as git does, or one commit with all of its history.
    """
    with shared.open_evaluation(config, **flags) as evaluation:
        planned = plan_backfill(evaluation, span, last)
        waiting = [one for one in planned if one.suites or one.refused]
        done = [one.commit.key for one in planned if not (one.suites or one.refused)]
        shared.say(f"Commits in {span}: {len(planned):,}. Evaluated already: {len(done):,}.")
        document = {"format": 1, "range": span, "already_evaluated": done}
        if dry_run:
            for one in waiting:
                suites = ", ".join(one.suites) or "cannot be asked"
                shared.say(f"{one.subject} ({suites})", one.commit.key[:10], "bold")
            listed = {one.commit.key: one.suites for one in waiting}
            shared.emit_json({**document, "dry_run": True, "would_evaluate": listed}, output)
            return 0
        runs = evaluate_each(evaluation, waiting)
    if runs:
        counts = Counter(run.verdict for run in runs)
        tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
        shared.say(f"{tally}. See the scores with: rag-eval history", "Done:", "bold")
    verdict = worst(run.verdict for run in runs)
    shared.emit_json({**document, "verdict": verdict, "runs": runs}, output)
    return max((run.exit_code for run in runs), default=0)


def evaluate_each(evaluation: Evaluation, waiting: Sequence[Pending]) -> list[RunSummary]:
    """One run of the job for each commit. One that fails does not stop the others."""
    runs = []
    for number, pending in enumerate(waiting, 1):
        run = _evaluate(evaluation, pending)
        commit = f"{pending.commit.key[:10]} {one_line(pending.subject, 70)}"
        shared.say(commit, f"{number}/{len(waiting)} {run.verdict:<12}", STYLES[run.verdict])
        for remark in _remarks(run):
            shared.say(f"    {one_line(remark, 300)}")
        runs.append(run)
    return runs


def _evaluate(outer: Evaluation, pending: Pending) -> RunSummary:
    from rag_eval_pipeline.defs.execute import execute_job

    commit = pending.commit
    errors = [f"'{suite}' was not asked: {why}" for suite, why in pending.refused.items()]
    summary = RunSummary(commit_sha=commit.key, verdict="error")
    if pending.suites:
        own = {"commit": commit.key, "suite": tuple(pending.suites)}
        options = outer.options.model_copy(update=own | _FOR_A_HISTORY)
        try:
            with Evaluation(outer.config, options, outer.progress) as evaluation:
                execute_job(evaluation, commit)
                summary = evaluation.summary(commit.key)
        except StoreError:
            raise
        except RagEvalError as error:
            errors.append(shared.explain(error))
    if errors:
        summary.verdict, summary.errors = "error", errors
    return summary


def _remarks(run: RunSummary) -> list[str]:
    remarks = list(run.errors)
    for name, suite in run.suites.items():
        gates = [gate for gate in suite.gates if gate.verdict == "fail"]
        began = onset(gates, run.commit_sha or "")
        failed = [*filter(None, [began]), *(f"{gate.name}: {gate.message}" for gate in gates)]
        borrowed = [suite.borrowed] if suite.borrowed else []
        prefix = f"{name}: " if len(run.suites) > 1 else ""
        remarks += [prefix + one for one in (*suite.errors[:1], *failed, *borrowed)]
    return remarks
