"""A suite's results by commit, as the ledger has them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import cast

import msgspec

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.history.reading import History
from rag_eval_pipeline.reports.files import DATA_KIND
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.ledger import Entry, MetricFigures, Standing
from rag_eval_pipeline.verdict.gates import Verdict

# Within the pool of connections that an S3 client keeps.
_READERS = 8


class CommitRecord(msgspec.Struct, kw_only=True):
    """The run that counts for a commit."""

    commit: str
    subject: str
    timestamp: datetime
    # None for a commit that was accepted without ever having a verdict.
    verdict: Verdict | None
    # It failed its gates and was not accepted.
    failed: bool
    accepted: bool
    reason: str
    # Of a failed commit: where its drop began, and whether that was at an earlier commit.
    since: str | None = None
    inherited: bool = False
    # It is a monitoring run of the commit, and not the commit's own standing.
    monitoring: bool = False
    baseline: str | None
    runs: int
    metrics: dict[str, MetricFigures]
    # Kind of report file to its key in the store.
    reports: dict[str, str]


def read_history(
    workspace: Workspace, suite: str, branch: str | None = None, limit: int | None = None
) -> list[CommitRecord]:
    """The last `limit` evaluated commits, oldest first.

    With `branch`, those of its history, in git's order. Without, all, by the time of their first
    run. Each commit's monitoring runs follow it.
    """
    history = workspace.history(suite)
    standings, nights = history.standings, history.listing.monitors
    first = {sha: own.entries[0].name for sha, own in (nights | standings).items()}
    if branch is None:
        commits = sorted(first, key=first.__getitem__)
    else:
        commits = [sha for sha in reversed(_line_of(workspace, branch, history)) if sha in first]
    rows = [
        (sha, night)
        for sha in commits
        for night in (*[None] * (sha in standings), *nights.get(sha, Standing()).entries)
    ]
    with ThreadPoolExecutor(_READERS) as readers:
        wanted = rows[-limit:] if limit else rows
        records = list(readers.map(lambda row: _read(history, *row), wanted))
    for record in (record for record in records if record.failed and not record.monitoring):
        if onset := history.onset_of(record.commit):
            record.since, record.inherited = onset.since, onset.since != record.commit
    for record in records:
        if record.verdict is None and workspace.repository:
            record.subject = workspace.repository.subject(record.commit)
    return records


def uneven_counts(records: Sequence[CommitRecord]) -> dict[str, tuple[int, int]]:
    """The metrics whose means stand on different numbers of cases: the fewest and the most."""
    counts: dict[str, set[int]] = {}
    for record in records:
        for name, figures in record.metrics.items():
            if figures.scored:
                counts.setdefault(name, set()).add(figures.scored)
    return {name: (min(seen), max(seen)) for name, seen in counts.items() if len(seen) > 1}


def eval_runs(suite: str, records: Sequence[CommitRecord]) -> Iterator[dict[str, object]]:
    """A row for each commit and metric. A run that scored nothing has one, without a metric."""
    unscored: dict[str | None, MetricFigures] = {None: MetricFigures(None, 0)}
    for position, record in enumerate(records, 1):
        for name, figures in (record.metrics or unscored).items():
            low, high = figures.interval or (None, None)
            yield {
                "suite": suite,
                "position": position,
                "commit_sha": record.commit,
                "subject": record.subject,
                "timestamp": record.timestamp,
                "verdict": record.verdict,
                "accepted": record.accepted,
                "reason": record.reason,
                "since": record.since or "",
                "monitoring": record.monitoring,
                "baseline_sha": record.baseline or "",
                "metric": name,
                "mean": figures.mean,
                "low": low,
                "high": high,
                "scored": figures.scored,
                "report": record.reports.get(DATA_KIND, ""),
            }


def _line_of(workspace: Workspace, branch: str, history: History) -> list[str]:
    repository = workspace.repository
    # `origin/HEAD` is the remote's default branch, not what is checked out.
    named = repository and branch != "HEAD" and repository.branch_tip(branch)
    tip = named or (repository and repository.resolve(branch))
    if repository is None or not tip:
        raise ConfigError(
            f"There is no branch or commit '{branch}' here.",
            "Fetch it, or list every evaluated commit with --all.",
        )
    line = repository.first_parents(tip)
    # A watched branch's history also has the commits that a merge or a force-push has moved off it.
    replays = (replay for name in history.branches for replay in history.replays(name))
    walked = next(([*replay.after] for replay in replays if tip in replay.after), [])
    had = walked[: walked.index(tip) + 1] if walked else []
    former = {sha for sha in had if sha in history.rows}.difference(line)
    kept = former.union(line)
    return [sha for sha in reversed(had) if sha in kept] if former else line


def _read(history: History, sha: str, night: Entry | None) -> CommitRecord:
    ledger = history.ledger
    standing = Standing((night,), ledger.records) if night else history.standings[sha]
    runs, acceptance = standing.runs, standing.acceptance
    record = ledger.read(night or history.shown(sha)[0])
    return CommitRecord(
        commit=sha,
        subject=record.subject,
        timestamp=record.timestamp,
        verdict=cast(Verdict, standing.shown.state) if runs else None,
        failed=standing.failed,
        accepted=acceptance is not None,
        reason=ledger.read(acceptance).reason if acceptance else "",
        monitoring=night is not None,
        baseline=record.baseline,
        runs=len(runs),
        metrics=record.metrics,
        reports=record.reports,
    )
