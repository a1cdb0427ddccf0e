"""Deliberate changes to what a suite is held to: accepting a commit, and updating a file."""

from datetime import UTC, datetime
from pathlib import Path

from rag_eval_pipeline.errors import ConfigError, RagEvalError, StoreError, some_of
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.local_files import write_whole
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.scorer import Scorer
from rag_eval_pipeline.stages.deciding.scoring import todays_yardstick
from rag_eval_pipeline.stages.deciding.terms import failed_gates
from rag_eval_pipeline.stages.publish.report import follow_up
from rag_eval_pipeline.stages.run_options import running_in_ci
from rag_eval_pipeline.store.ledger import Record
from rag_eval_pipeline.verdict.baseline_file import render_baseline


def acceptable_pool(attempts: Attempts, commit: Commit) -> Pool:
    pool = attempts.stored(commit)
    if pool is None:
        raise StoreError(
            f"'{attempts.suite.plan.name}' has no complete run at {commit.key}, so there is "
            "nothing to accept.",
            "Evaluate that commit first, or pick other suites with --suite.",
        )
    return pool


def accept(attempts: Attempts, pool: Pool, reason: str) -> list[str]:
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
