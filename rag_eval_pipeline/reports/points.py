"""The points of the references that a commit lost, gained or now contradicts."""

from collections.abc import Mapping, Sequence
from typing import Any

from rag_eval_pipeline.metrics.points import COVERAGE
from rag_eval_pipeline.reports.model import CaseRow, PointChange, SuiteReport, SuiteSummary
from rag_eval_pipeline.reports.wording import Rows, one_line

# Rewording moves a point's credit by less than this.
_REAL_MOVE = 0.3
_WORST_FIRST = ("contradicted", "lost", "gained")
_IN_A_SUMMARY, _ON_A_TERMINAL = 50, 5
_VERBS = {"contradicted": "now contradicts", "lost": "lost"}


def credits_in(detail: Mapping[str, Any]) -> dict[str, float]:
    """Each point's credit, from the `detail` of a coverage score. A refusal has none."""
    return {point["point"]: point["credit"] for point in detail.get("points", ())}


def add_point_changes(summary: SuiteSummary, rows: Sequence[CaseRow]) -> None:
    """To each row its own, and to the summary the worst of all."""
    for row in rows:
        row.points = point_changes(row)
    every = (change for row in rows for change in row.points)
    ranked = sorted(every, key=lambda c: (_WORST_FIRST.index(c.change), -abs(c.move)))
    summary.points = ranked[:_IN_A_SUMMARY]


def point_changes(row: CaseRow) -> list[PointChange]:
    """Against `row.before`; none unless both answers have a coverage."""
    score, earlier = row.scores.get(COVERAGE), row.before
    if not (score and earlier and score.value is not None and COVERAGE in earlier.scores):
        return []
    before, now = earlier.points, credits_in(score.detail)
    if not before and earlier.scores[COVERAGE]:
        return []  # The baseline's score came without its points.
    moved, changes = score.value - earlier.scores[COVERAGE], []
    for point in before | now:
        move = now.get(point, 0) - before.get(point, 0)
        # Two answers that fit different references differ only as far as their scores do.
        if not (point in before and point in now) and move * moved <= 0:
            continue
        if now.get(point, 0) < 0 <= before.get(point, 0):
            changes.append(PointChange(row.id, "contradicted", point, round(move, 2)))
        elif move <= -_REAL_MOVE:
            changes.append(PointChange(row.id, "lost", point, round(move, 2)))
        elif move >= _REAL_MOVE and now.get(point, 0) > 0:
            changes.append(PointChange(row.id, "gained", point, round(move, 2)))
    return changes


def point_lines(summary: SuiteSummary) -> list[str]:
    """The worst few, such as: 'refund' lost the point “Monthly plans are not refunded.”"""
    worse = [change for change in summary.points if change.change in _VERBS]
    return [
        f"'{one_line(change.case, 60)}' {_VERBS[change.change]} the point "
        f"“{one_line(change.point, 160)}”"
        for change in worse[:_ON_A_TERMINAL]
    ]


def point_table(report: SuiteReport, count: int) -> Rows:
    """The `count` worst changes, each beside both answers."""
    rows = {row.id: row for row in report.cases}
    cells = []
    for change in report.summary.points[:count]:
        row = rows[change.case]
        answers = (row.before.answer if row.before else None, row.answer)
        texts = (one_line(text or "", 400) for text in (change.point, *answers))
        cells.append([one_line(change.case, 60), change.change, *texts])
    return ["Case", "Change", "Point", "Answer before", "Answer now"], cells
