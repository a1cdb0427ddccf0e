"""rag-eval backfill: evaluates the commits of a range that have no run yet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.summary import STYLES
from rag_eval_pipeline.errors import ConfigError, RagEvalError, StoreError
from rag_eval_pipeline.git import Commit, GitError
from rag_eval_pipeline.reports.headline import onset
from rag_eval_pipeline.reports.model import RunSummary
from rag_eval_pipeline.reports.wording import one_line
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.store.ledger import Ledger
from rag_eval_pipeline.verdict.gates import worst

# Whole runs against git's baselines, whatever the variables say. The oldest commit has none.
_FOR_A_HISTORY = {
    "limit": None,
    "rescore": False,
    "baseline": None,
    "monitor": False,
    "allow_no_baseline": True,
}


@dataclass
class Pending:
    """A commit, with the suites that have no run at it yet."""

    commit: Commit
    subject: str
    suites: list[str] = field(default_factory=list)
    # Suites that cannot be asked at this commit, each with the reason.
    refused: dict[str, str] = field(default_factory=dict)


def plan_backfill(evaluation: Evaluation, span: str, last: int | None = None) -> list[Pending]:
    """The first-parent commits of `span`, oldest first. An evaluated commit has no suites."""
    repository = evaluation.required_repository()
    try:
        commits = repository.first_parents(span, limit=last)
    except GitError:
        raise ConfigError(
            f"Git cannot read '{span}' as a range of commits.",
            "Write it as OLD..NEW, such as v1.0..main, and fetch both ends.",
        ) from None
    if not commits:
        raise ConfigError(
            f"The range '{span}' holds no commit.", "Write it as OLD..NEW; OLD itself is left out."
        )
    planned = [Pending(Commit(sha), repository.subject(sha)) for sha in reversed(commits)]
    for name, pipeline in evaluation.suites.items():
        # Bad cases or gates would fail every commit alike.
        attempts, observer = pipeline.scorer().attempts, pipeline.observer
        standings = Ledger(evaluation.open_store(), name).standings()
        done = {sha for sha, standing in standings.items() if standing.decisive}
        waiting = [pending for pending in planned if pending.commit.key not in done]
        for pending in waiting:
            why = attempts.why_not_askable(pending.commit)
            if why := why or (observer.why_todays(pending.commit) if observer else None):
                pending.refused[name] = why
            else:
                pending.suites.append(name)
        past = [pending for pending in waiting if pending.commit != evaluation.work_tree]
        if past and all(name in pending.refused for pending in past):
            raise ConfigError(
                f"'{name}' cannot be evaluated at a past commit such as "
                f"{past[-1].commit.key[:10]}: {past[-1].refused[name]}",
                "Pick other suites with --suite." if len(evaluation.suites) > 1 else "",
            )
    return planned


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
        waiting = [pending for pending in planned if pending.suites or pending.refused]
        done = [
            pending.commit.key for pending in planned if not (pending.suites or pending.refused)
        ]
        shared.say(f"Commits in {span}: {len(planned):,}. Evaluated already: {len(done):,}.")
        document = {"format": 1, "range": span, "already_evaluated": done}
        if dry_run:
            for pending in waiting:
                suites = ", ".join(pending.suites) or "cannot be asked"
                shared.say(f"{pending.subject} ({suites})", pending.commit.key[:10], "bold")
            listed = {pending.commit.key: pending.suites for pending in waiting}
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
    """One run of the job for each commit. A run that fails does not stop the others."""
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
        remarks += [prefix + remark for remark in (*suite.errors[:1], *failed, *borrowed)]
    return remarks
