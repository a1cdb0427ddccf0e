"""rag-eval history: a suite's results by commit, as the ledger has them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import click
import msgspec

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.summary import show_table
from rag_eval_pipeline.commands.exporting import export_table, is_table
from rag_eval_pipeline.errors import ConfigError, StoreError, counted, suggest
from rag_eval_pipeline.history.onsets import onset_of
from rag_eval_pipeline.history.reading import History
from rag_eval_pipeline.reports.files import DATA_KIND
from rag_eval_pipeline.reports.wording import metric_figure, one_line, short_commit
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.ledger import Entry, Ledger, MetricFigures, Standing
from rag_eval_pipeline.verdict.gates import Verdict

# Within the pool of connections that an S3 client keeps.
_READERS = 8
_COMMITS_SHOWN = 30
_WIDTH_OF_TEXT, _WIDTH_OF_A_METRIC = 66, 13


class CommitRecord(msgspec.Struct, kw_only=True):
    """The run that counts for a commit."""

    commit: str
    subject: str
    timestamp: datetime
    # None for a commit that was accepted without ever having a verdict.
    verdict: Verdict | None
    # The commit failed its gates and was not accepted.
    failed: bool
    accepted: bool
    reason: str
    # Of a failed commit: where its drop began, and whether that was at an earlier commit.
    since: str | None = None
    inherited: bool = False
    # The record is a monitoring run of the commit, and not the commit's own standing.
    monitoring: bool = False
    baseline: str | None
    runs: int
    metrics: dict[str, MetricFigures]
    # Kind of report file to its key in the store.
    reports: dict[str, str]


def commit_records(
    workspace: Workspace, suite: str, branch: str | None = None, limit: int | None = None
) -> list[CommitRecord]:
    """The last `limit` evaluated commits, oldest first.

    With `branch`, the commits of that branch, in git's order. Without, all commits, by the time of
    their first run. A commit's monitoring runs come right after the commit.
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
        if onset := onset_of(history, record.commit):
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


def _eval_runs(suite: str, records: Sequence[CommitRecord]) -> Iterator[dict[str, object]]:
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


@click.command()
@shared.config_option
@shared.suite_option
@click.option("--branch", metavar="REF", help="Follow this branch. Default: what is checked out.")
@click.option("--all", "everything", is_flag=True, help="Every evaluated commit, by time.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the last N commits.")
@click.option("--metric", multiple=True, help="Only this metric; can be repeated.")
@click.option(
    "--export",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the eval_runs table to this .csv or .parquet file.",
)
@shared.output_option
def history(
    config: str | None,
    branch: str | None,
    everything: bool,
    last: int | None,
    metric: tuple[str, ...],
    export: Path | None,
    output: Path | None,
    **flags: Any,
) -> None:
    """Show each metric by commit, oldest first, or export it as a table."""
    if branch and everything:
        raise click.UsageError("Give --branch or --all, not both.")
    if output and not export and is_table(output):
        export, output = output, None
    with shared.open_evaluation(config, **flags) as evaluation:
        if not (branch or everything) and evaluation.work_tree.sha:
            branch = "HEAD"
        suites = {
            name: commit_records(evaluation, name, branch, last) for name in evaluation.suites
        }
        if metric:
            _keep_metrics([record for records in suites.values() for record in records], metric)
        for name, records in suites.items():
            gated = [gate.metric.name for gate in evaluation.suites[name].plan.gates if gate.metric]
            show_history(name, records, last or _COMMITS_SHOWN, () if metric else gated)
            evaluated = len(Ledger(evaluation.open_store(), name).standings())
            elsewhere = evaluated - sum(not record.monitoring for record in records)
            if elsewhere and len(records) != last:
                shared.say(f"Evaluated commits off this branch: {elsewhere:,}. --all lists them.")
    if export:
        rows = [row for name, records in suites.items() for row in _eval_runs(name, records)]
        if not rows:
            raise StoreError("There is no evaluated commit to export.", "Evaluate one first.")
        export_table(rows, export)
        shared.say(f"{export} ({counted(len(rows), 'row')})", "Wrote")
    listed = {
        name: {"commits": records, "uneven_counts": uneven_counts(records)}
        for name, records in suites.items()
    }
    shared.emit_json({"format": 1, "branch": branch, "suites": listed}, output)


def show_history(
    suite: str,
    records: Sequence[CommitRecord],
    most: int = _COMMITS_SHOWN,
    leading: Sequence[str] = (),
) -> None:
    """The `leading` metrics get their columns first."""
    if not records:
        advice = "Runs with uncommitted changes or --limit are not listed."
        shared.say(f"has no evaluated commit here. Try: rag-eval run. {advice}", suite, "bold")
        return
    shown = records[-most:]
    part = f"the last {most:,} of " if len(shown) < len(records) else ""
    commits = counted(len({record.commit for record in records}), "evaluated commit")
    shared.say(f"{part}{commits}, oldest first", suite, "bold")
    _show_table(shown, leading)
    for record in shown:
        if record.accepted:
            shared.say(f"{short_commit(record.commit)} was accepted: {one_line(record.reason)}")
    if uneven := uneven_counts(shown):
        counts = (f"{name} on {fewest:,} to {top:,}" for name, (fewest, top) in uneven.items())
        shared.show_warning(
            f"These rows were scored on different numbers of cases ({', '.join(counts)}), so "
            "their means are not like with like. 'rag-eval compare A B' uses the shared cases."
        )


def _show_table(records: Sequence[CommitRecord], leading: Sequence[str]) -> None:
    names = list(dict.fromkeys(name for record in reversed(records) for name in record.metrics))
    names.sort(key=lambda name: name not in leading)
    fitting = max(1, (shared.console().width - _WIDTH_OF_TEXT) // _WIDTH_OF_A_METRIC)
    rows = []
    for record in records:
        found = record.metrics
        began = record.since and ("inherited" if record.inherited else "broke here")
        verdict = ", ".join(filter(None, (record.verdict, began, "accepted" * record.accepted)))
        cases = max((figures.scored for figures in found.values()), default=0)
        means = [
            metric_figure(name, found[name].mean if name in found else None)
            for name in names[:fitting]
        ]
        night = f"monitored {record.timestamp:%Y-%m-%d %H:%M}"
        subject = night if record.monitoring else one_line(record.subject, 40)
        rows.append([short_commit(record.commit), subject, verdict, f"{cases:,}", *means])
    show_table(["Commit", "Subject", "Verdict", "Scored", *names[:fitting]], rows, text_columns=3)
    if rest := names[fitting:]:
        shared.say(f"No room for {', '.join(rest)}. Pick columns with --metric.")


def _keep_metrics(records: Sequence[CommitRecord], wanted: Sequence[str]) -> None:
    known = {name.casefold(): name for record in records for name in record.metrics}
    for name in wanted:
        if known and name.casefold() not in known:
            raise ConfigError(f"No run has the metric '{name}'.", suggest(name, known.values()))
    names = [known.get(name.casefold(), name) for name in wanted]
    for record in records:
        record.metrics = {name: record.metrics[name] for name in names if name in record.metrics}
