"""A new report for a commit whose standing history has changed. Nothing is asked or scored."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from rag_eval_pipeline.history.onsets import onsets_of
from rag_eval_pipeline.history.reading import History
from rag_eval_pipeline.history.standings import Row
from rag_eval_pipeline.reports.case_rows import count_causes
from rag_eval_pipeline.reports.files import DATA_KIND
from rag_eval_pipeline.reports.model import CaseRow, EarlierRow, SuiteReport
from rag_eval_pipeline.stages.deciding.recording import telling_onsets
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import read_document
from rag_eval_pipeline.store.ledger import Entry, Record, Standing
from rag_eval_pipeline.verdict.decide import Decision


def outdated_reports(store: Store, history: History) -> Iterator[tuple[SuiteReport, Record]]:
    """Each outdated report as it should read now, with the record of its run."""
    for sha, (row, _) in history.rows.items():
        entry = row.standing.decisive
        if entry is None or row.standing.acceptance or not row.standing.record(entry).level:
            continue
        shown, record = history.shown(sha)
        onsets = onsets_of(history, sha) if entry.state == "fail" else {}
        said = {
            name
            for name, failure in record.failures.items()
            if failure.onset and failure.onset.since == sha
        }
        is_blamed_alike = bool(said) == any(onset.since == sha for onset in onsets.values())
        if shown.state == entry.state and (is_blamed_alike or not onsets):
            continue
        if report := _stored_report(store, history, entry):
            yield _restated(store, history, row, report), row.standing.record(entry)


def _stored_report(store: Store, history: History, entry: Entry) -> SuiteReport | None:
    key = history.ledger.read(entry).reports.get(DATA_KIND)
    return read_document(store, key, SuiteReport) if key else None


def _restated(store: Store, history: History, row: Row, report: SuiteReport) -> SuiteReport:
    summary, entry = report.summary, row.standing.shown
    report.timestamp = max(datetime.now(UTC), report.timestamp)
    if (decision := row.decisions.get(entry.key)) and decision.baseline:
        _take_over(store, history, decision, report)
        summary.verdict = "fail" if entry.state == "fail" else decision.verdict
    summary.gates = telling_onsets(summary.gates, onsets_of(history, entry.commit))
    return report


def _take_over(store: Store, history: History, decision: Decision, report: SuiteReport) -> None:
    """Put the comparison with today's baseline in the place of the one that the run made."""
    summary, pairing = report.summary, decision.pairings[0]
    decided = {gate.name: gate for gate in decision.gates if gate.verdict != "error"}
    # A limit that failed is no matter of history.
    kept = {gate.name for gate in summary.gates if gate.verdict == "fail" and not gate.against}
    summary.gates = [
        gate if gate.name in kept else decided.get(gate.name, gate) for gate in summary.gates
    ]
    baseline = pairing.before.name
    standing = history.standings.get(baseline, Standing())
    # A baseline that was only asked has no report.
    runs = standing.earned or standing.verdicts
    earlier = _stored_report(store, history, runs[-1]) if runs else None
    reports = history.shown(baseline)[1].reports if runs else {}
    summary.baseline_sha, summary.baseline_report = baseline, next(iter(reports.values()), None)
    summary.baseline_subject = earlier.commit_subject if earlier else ""
    summary.comparison = replace(pairing.comparison, because="the nearest commit that can serve")
    summary.anchor = next((pairing.comparison for pairing in decision.anchors), None)
    summary.patterns, summary.inherited, summary.changed_files = [], [], []
    summary.changed_file_count = 0
    notice = (
        "History has changed since this commit was run, so its recorded scores were compared "
        f"anew. To ask it again: rag-eval run --commit {report.commit_sha[:10]}."
    )
    summary.warnings = [
        notice,
        *(warning for warning in summary.warnings if warning not in summary.notices),
    ]
    summary.notices = [notice]
    before = {row.id: _as_earlier(row) for row in (earlier.cases if earlier else ())}
    for row in report.cases:
        row.before = before.get(row.id) if row.id in pairing.before.replies else None
        row.evidence = row.evidence and replace(row.evidence, returned_before=[])
    summary.causes = count_causes(report.cases)
    for tag in summary.tags.values():
        tag.metrics = {name: replace(figure, delta=None) for name, figure in tag.metrics.items()}


def _as_earlier(row: CaseRow) -> EarlierRow:
    scores = {name: score.value for name, score in row.scores.items() if score.value is not None}
    return EarlierRow(
        id=row.id,
        returned=row.returned,
        rank=row.rank,
        answer=row.answer,
        abstained=row.abstained,
        scores=scores,
        cause=row.cause,
    )
