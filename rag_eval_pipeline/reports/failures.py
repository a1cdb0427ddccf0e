"""What went wrong, as lines for a failing test."""

from rag_eval_pipeline.errors import some_of
from rag_eval_pipeline.reports.model import CaseRow, SuiteReport
from rag_eval_pipeline.reports.wording import figure, one_line
from rag_eval_pipeline.verdict.rules.golden_set import EVERY_CASE


def describe_failures(report: SuiteReport) -> list[str]:
    summary = report.summary
    stopping = [gate for gate in summary.gates if gate.stops_the_run]
    # The lines of the cases say all that this gate does.
    told = (gate for gate in stopping if gate.name != EVERY_CASE)
    lines = [*summary.errors, *(f"Gate '{gate.name}': {gate.message}" for gate in told)]
    named = {id_ for gate in stopping for id_ in gate.failing_cases}
    gated = {gate.metric for gate in stopping}
    for row in report.cases:
        misses = {name for name, score in row.scores.items() if score.passed is False}
        if row.id in named or misses & gated or row.result == "error":
            lines.append(_case_line(row, misses))
    return lines


def _case_line(row: CaseRow, misses: set[str]) -> str:
    parts = [row.error] if row.error else []
    for name, score in row.scores.items():
        if name in misses or (score.status == "error" and not row.error):
            parts.append(
                f"{name} {figure(score.value)}" + (f" ({score.note})" if score.note else "")
            )
    if row.passed.get("retrieval") is False and row.expected:
        parts.append(f"expected {some_of(row.expected)}, got {some_of(row.returned) or 'nothing'}")
    if row.passed.get("answer") is False and row.answer:
        parts.append(f"answered '{one_line(row.answer, 120)}'")
    return f"{row.id} ({one_line(row.question, 80)}): {row.cause or row.result}. {'; '.join(parts)}"
