"""rag-eval baseline: changes what a suite is held to, by accepting a commit or writing a file."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.errors import ConfigError, RagEvalError, StoreError, some_of
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.local_files import write_whole
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.baselines import baseline_file
from rag_eval_pipeline.stages.deciding.recording import failed_gates
from rag_eval_pipeline.stages.deciding.scorer import Scorer, todays_yardstick
from rag_eval_pipeline.stages.publish.report import follow_up
from rag_eval_pipeline.stages.run_options import running_in_ci
from rag_eval_pipeline.store.ledger import Record
from rag_eval_pipeline.verdict.baseline_file import render_baseline


@click.group()
def baseline() -> None:
    """Accept a commit, or write a committed baseline."""


@baseline.command()
@click.argument("ref")
@click.option(
    "--reason", required=True, help="Why the change is worth it; it is kept in the store."
)
@shared.config_option
@shared.suite_option
@shared.output_option
def accept(ref: str, reason: str, config: str | None, output: Path | None, **flags: Any) -> None:
    """Take REF's scores as the new level: it serves as a baseline, and becomes the anchor."""
    if not reason.strip():
        raise ConfigError("--reason is empty.", "Say why the change is worth it.")
    with shared.open_evaluation(config, **flags) as evaluation:
        commit = evaluation.commit(ref)
        suites = {name: pipeline.scorer().attempts for name, pipeline in evaluation.suites.items()}
        pools = {name: acceptable_pool(attempts, commit) for name, attempts in suites.items()}
        for name, pool in pools.items():
            remarks = record_acceptance(suites[name], pool, reason.strip())
            shared.say(f"accepted {commit.key[:10]}; later commits are held to it.", name, "bold")
            for remark in remarks:
                shared.say(remark)
            if gates := still_failing(suites[name], commit):
                shared.show_warning(
                    f"Accepting moves no limit, so runs will still fail {some_of(gates, 10)}. "
                    "Mend the system, or change the gate."
                )
    shared.emit_json({"format": 1, "commit_sha": commit.key, "accepted": list(pools)}, output)


@baseline.command()
@click.option("--file", type=click.Path(dir_okay=False, path_type=Path), help="Where to write it.")
@shared.config_option
@shared.suite_option
@shared.commit_option
@shared.output_option
def update(file: Path | None, config: str | None, output: Path | None, **flags: Any) -> None:
    """Write each case's scores to a file that you commit. Refused when CI is set."""
    with shared.open_evaluation(config, **flags) as evaluation:
        paths = {
            name: file
            or baseline_file(pipeline.plan)
            or evaluation.config.folder / f"{name}.baseline.json"
            for name, pipeline in evaluation.suites.items()
        }
        if len(set(paths.values())) < len(paths):
            raise ConfigError(
                "Several suites would write the same baseline file.",
                "Pick one with --suite, or put {suite} in 'baseline.file'.",
            )
        for name, pipeline in evaluation.suites.items():
            changed = update_baseline_file(pipeline.scorer(), evaluation.commit(), paths[name])
            shared.say(
                f"{paths[name]} {'was written' if changed else 'is unchanged'}.", name, "bold"
            )
            if baseline_file(pipeline.plan) is None:
                shared.say(f"To hold runs to it, add to the suite: baseline: {paths[name].name}")
    shared.emit_json(
        {"format": 1, "files": {name: str(path) for name, path in paths.items()}}, output
    )


def acceptable_pool(attempts: Attempts, commit: Commit) -> Pool:
    pool = attempts.stored(commit)
    if pool is None:
        raise StoreError(
            f"'{attempts.suite.plan.name}' has no complete run at {commit.key}, so there is "
            "nothing to accept.",
            "Evaluate that commit first, or pick other suites with --suite.",
        )
    return pool


def record_acceptance(attempts: Attempts, pool: Pool, reason: str) -> list[str]:
    """From now on the commit is the baseline and the anchor of those after it. Returns warnings."""
    attempt, warnings = pool.attempts[0].id if pool.attempts else None, list[str]()
    record = Record(timestamp=datetime.now(UTC), attempt=attempt, reason=reason)
    seen = attempts.ledger.standings().get(pool.commit)
    attempts.ledger.add(pool.commit, "accepted", "chosen", record, seen.entries if seen else ())
    follow_up(attempts.workspace, attempts.suite.plan.name, warnings)
    if problem := attempts.store.unpublished():
        raise StoreError(problem)
    return warnings


def still_failing(attempts: Attempts, commit: Commit) -> list[str]:
    """The blocking gates that the commit's run failed with no regard to a baseline."""
    standing = attempts.ledger.standings().get(commit.key)
    failed = failed_gates(attempts, standing.decisive) if standing and standing.decisive else []
    blocking = {gate.name for gate in attempts.suite.gates if gate.blocking}
    return [gate.name for gate in failed if gate.against is None and gate.name in blocking]


def update_baseline_file(scorer: Scorer, commit: Commit, path: Path) -> bool:
    """Write the commit's scores, asking the target if need be. Returns whether the file changed."""
    if running_in_ci():
        raise ConfigError(
            "A committed baseline is not updated while CI is set: it would follow every drop.",
            "Update it on your own machine, and commit it for review.",
        )
    attempts = scorer.attempts
    pool = attempts.stored_in_full(commit)
    if pool is None or not _is_current(attempts, commit, pool):
        pool = attempts.ask_in_full(commit).first_alone()
    yardstick = todays_yardstick(scorer, pool)
    side = scorer.side(pool, yardstick)
    failed = side.errors()
    if len(failed) > yardstick.errors_allowed:
        raise RagEvalError(
            f"{some_of(failed)} could not be scored: {next(iter(failed.values()))}.",
            f"{path.name} was left as it was.",
        )
    content = render_baseline(yardstick, side)
    changed = not path.is_file() or path.read_bytes() != content
    if changed:
        write_whole(path, content)
    return changed


def _is_current(attempts: Attempts, commit: Commit, pool: Pool) -> bool:
    """A file of replies, or the target's settings, may have been edited since the last run."""
    return not attempts.suite.plan.recorded and all(
        attempts.system(commit).fingerprint() == attempt.fingerprint for attempt in pool.attempts
    )
