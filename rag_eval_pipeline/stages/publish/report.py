"""The `report` step: publish what was found, failures included, and enter it in the ledger."""

import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import asdict, replace

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.git import Commit, GitError, Repository
from rag_eval_pipeline.graph.summary import trend_figures
from rag_eval_pipeline.records import Case, Document, Reply
from rag_eval_pipeline.reports.changes import drops, move_table
from rag_eval_pipeline.reports.evidence import Retrieved, add_evidence
from rag_eval_pipeline.reports.files import MAIN_KIND, newest_page, publish
from rag_eval_pipeline.reports.headline import headline
from rag_eval_pipeline.reports.markdown import summary_markdown
from rag_eval_pipeline.reports.model import CaseRow, SuiteReport, SuiteSummary
from rag_eval_pipeline.reports.wording import one_line, questions_named
from rag_eval_pipeline.stages.attempts.attempts import Attempts
from rag_eval_pipeline.stages.deciding.scorer import Scorer
from rag_eval_pipeline.stages.publish.dashboard import rebuild_dashboard
from rag_eval_pipeline.stages.publish.findings import gather_findings
from rag_eval_pipeline.stages.publish.notifying import notify
from rag_eval_pipeline.stages.publish.restating import outdated_reports
from rag_eval_pipeline.stages.results import (
    ComparisonResult,
    ReportResult,
    ScoresResult,
    StageResult,
)
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import read_document
from rag_eval_pipeline.store.ledger import Failure, Ledger, MetricFigures, Onset, Record, Role

_WORST_CASES = 5


def build_report(
    scorer: Scorer,
    commit: Commit,
    layers: Sequence[ScoresResult],
    comparison: ComparisonResult,
    results: Sequence[StageResult],
) -> SuiteReport:
    """`results` are those of every step, for their errors and warnings."""
    archive, repository = scorer.archive, scorer.workspace.repository
    summary, rows = gather_findings(scorer, layers, comparison, results)
    describe_baseline(archive.store, repository, scorer.suite.plan.name, commit, summary)
    summary.questions = questions_named(summary, rows)
    report = new_report(repository, scorer.suite.plan.name, commit, summary)
    report.cases, report.titles = rows, _titles(archive.documents(scorer.suite.corpus), rows)
    current = next((layer.attempt for layer in layers if not layer.error), None)
    key = comparison.baseline_attempt
    earlier = read_document(archive.store, key, Manifest) if key else None
    show_evidence(scorer.attempts, report, earlier, current)
    return report


def new_report(
    repository: Repository | None, suite: str, commit: Commit, summary: SuiteSummary
) -> SuiteReport:
    """A report that has no cases yet."""
    return SuiteReport(
        suite=suite,
        commit_sha=commit.key,
        commit_subject=repository.subject(commit.sha) if repository and commit.sha else "",
        timestamp=datetime.now(UTC),
        summary=summary,
        cases=[],
    )


def _titles(documents: Iterable[Document], rows: Sequence[CaseRow]) -> dict[str, str]:
    lists = (
        ids
        for row in rows
        for ids in (row.expected, row.returned, row.before and row.before.returned)
    )
    named = {id_ for ids in lists for id_ in ids or ()}
    return {
        document.id: one_line(document.title, 100)
        for document in documents
        if document.title and document.id in named
    }


def publish_report(
    workspace: Workspace, commit: Commit, report: SuiteReport, comparison: ComparisonResult
) -> ReportResult:
    store, summary, restated = workspace.open_store(), report.summary, list[ReportResult]()
    keys = publish(store, report)
    if commit.reproducible and not summary.limited:
        role: Role = "monitor" if summary.monitoring else comparison.role
        ledger, record = Ledger(store, report.suite), _record(report, keys, comparison)
        ledger.add(commit.key, summary.verdict, role, record, ledger.listing().of(commit.key))
        restated = follow_up(workspace, report.suite, summary.warnings)
    if problem := store.unpublished():
        summary.add_error(redact(problem))
    result = replace(_result(store, report, keys), restated=restated)
    _add_to_step_summary(result.markdown, summary.warnings)
    return result


def follow_up(workspace: Workspace, suite: str, warnings: list[str]) -> list[ReportResult]:
    """After a new entry in the ledger: restate what it changes, notify, and redraw the dashboard.

    Returns the restated reports. What cannot be done is added to `warnings`, and fails no run.
    """
    store, restated = workspace.open_store(), list[ReportResult]()
    try:
        history = workspace.history(suite)
        for report, record in outdated_reports(store, history):
            keys, summary = publish(store, report), report.summary
            told = replace(
                record, reports=keys, baseline=summary.baseline_sha, failures=_failures(summary)
            )
            sha = report.commit_sha
            history.ledger.add(sha, summary.verdict, "restated", told, history.listing.of(sha))
            restated.append(_result(store, report, keys))
            warnings.append(
                f"With this, {sha[:10]} stands as: {summary.verdict}. {headline(summary, sha)}"
            )
        if workspace.config.notify:
            history = workspace.history(suite) if restated else history
            warnings += notify(workspace.config.notify, store, history, suite)
        rebuild_dashboard(workspace)
    except RagEvalError as error:
        warnings.append(redact(f"The dashboard was not updated. {error}"))
    return restated


def _result(store: Store, report: SuiteReport, keys: dict[str, str]) -> ReportResult:
    report.summary.reports = {kind: store.location(key) for kind, key in keys.items()}
    worse = drops(report)[:_WORST_CASES]
    return ReportResult(
        commit=report.commit_sha,
        subject=report.commit_subject,
        summary=report.summary,
        worst_cases=move_table(worse) if worse else None,
        markdown=summary_markdown(report),
        link=store.link(keys[MAIN_KIND]),
    )


def _record(report: SuiteReport, keys: dict[str, str], comparison: ComparisonResult) -> Record:
    summary = report.summary
    scored = {
        name: MetricFigures(metric.mean, metric.scored, metric.interval)
        for name, metric in summary.metrics.items()
    }
    counted = {
        name: MetricFigures(value, 0) for name, value in trend_figures(summary.graph).items()
    }
    return Record(
        timestamp=report.timestamp,
        attempt=summary.attempt,
        subject=report.commit_subject,
        baseline=summary.baseline_sha,
        metrics=scored | counted,
        reports=keys,
        terms=comparison.terms,
        overturns=comparison.overturns,
        failures=_failures(summary),
        **asdict(comparison.footing),
    )


def _failures(summary: SuiteSummary) -> dict[str, Failure]:
    return {
        gate.name: Failure(
            gate.metric, gate.against, Onset(gate.since, gate.unevaluated) if gate.since else None
        )
        for gate in summary.gates
        if gate.blocking and gate.verdict == "fail"
    }


def _add_to_step_summary(markdown: str, warnings: list[str]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8") as page:
                page.write(markdown + "\n")
        except OSError as error:
            warnings.append(f"GITHUB_STEP_SUMMARY cannot be written: {error.strerror}.")


# What git and the store know of the baseline: its subject, its report, and what changed since.


_MOST_FILES = 100


def describe_baseline(
    store: Store, repository: Repository | None, suite: str, commit: Commit, summary: SuiteSummary
) -> None:
    """Add the baseline's subject, report and changed files, as far as this clone holds them."""
    baseline = summary.baseline_sha
    if baseline is None:
        return
    summary.baseline_report = newest_page(store, suite, baseline)
    if repository is None or commit.sha is None:
        return
    try:
        summary.baseline_subject = repository.subject(baseline)
        files = repository.changed_files(baseline, commit)
    except GitError:
        return
    summary.changed_files, summary.changed_file_count = files[:_MOST_FILES], len(files)


# Reads both sides' stored replies and corpora, for the passages that a report shows.


def show_evidence(
    attempts: Attempts, report: SuiteReport, baseline: Manifest | None, current: Manifest | None
) -> None:
    """A committed baseline has no attempt, and so no passages. A fault here costs no verdict."""
    cases = {case.id: case for case in attempts.suite.cases}
    try:
        add_evidence(report, cases, _retrieved(attempts, baseline), _retrieved(attempts, current))
    except RagEvalError as error:
        for row in report.cases:
            row.evidence = None
        report.summary.warnings.append(redact(f"The report shows no passages. {error}"))


def _retrieved(attempts: Attempts, attempt: Manifest | None) -> Retrieved:
    if attempt is None:
        return Retrieved()

    def reply(case: Case) -> Reply | None:
        return next(
            (outcome.reply for outcome in attempts.replies(attempt).of([case])[case.id]), None
        )

    return Retrieved(reply, lambda: attempts.replies(attempt).read_documents())
