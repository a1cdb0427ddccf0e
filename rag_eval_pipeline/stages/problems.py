"""Whether a step went wrong, also where it has a result for the report to work with."""

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.reports.model import SuiteSummary
from rag_eval_pipeline.stages.pipeline import Inputs, Pipeline
from rag_eval_pipeline.stages.results import (
    ComparisonResult,
    RepliesResult,
    ReportResult,
    ScoresResult,
    StageResult,
)


def find_problem(pipeline: Pipeline, result: StageResult, inputs: Inputs) -> str | None:
    """The cause, in words. It finds one only where the suite's verdict also stops the run."""
    match result:
        case StageResult(error=str(error)):
            return error
        case RepliesResult(attempt=attempt) if attempt and attempt.errors:
            attempts = pipeline.scorer(inputs).attempts
            cases = attempts.suite.cases
            outcomes = attempts.replies(attempt).of(cases)
            failed = {
                id_: outcome.error
                for id_, own in outcomes.items()
                for outcome in own
                if outcome.error
            }
            return _beyond_allowance(pipeline, failed, len(cases), "got no reply")
        case ScoresResult() if any(metric.errors for metric in result.metrics.values()):
            rows = result.table.select(["case_id", "status", "note"]).to_pylist()
            failed = {row["case_id"]: row["note"] for row in rows if row["status"] == "error"}
            count = len(pipeline.workspace.open_archive().cases(result.labels))
            return _beyond_allowance(pipeline, failed, count, "could not be scored")
        case ComparisonResult():
            return " ".join(result.errors) or None
        case ReportResult():
            return _why_it_stops(result.summary)
    return None


def _beyond_allowance(
    pipeline: Pipeline, failed: dict[str, str], cases: int, what: str
) -> str | None:
    if len(failed) <= pipeline.plan.config.errors_allowed(cases):
        return None
    first, reason = next(iter(failed.items()))
    return f"{len(failed):,} of {counted(cases, 'case')} {what}. '{first}': {reason}"


def _why_it_stops(summary: SuiteSummary) -> str | None:
    gates = (gate for gate in summary.gates if gate.stops_the_run)
    reasons = summary.errors or [f"{gate.name}: {gate.message}" for gate in gates]
    return "\n".join([f"Verdict: {summary.verdict}.", *reasons]) if reasons else None
