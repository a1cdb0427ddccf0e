"""One run of the pipeline: its suites, and the summary of what they reported."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.progress import SILENT, Progress
from rag_eval_pipeline.reports.model import RunSummary, SuiteSummary
from rag_eval_pipeline.reports.wording import Rows
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.publish.report import new_report, publish_report
from rag_eval_pipeline.stages.results import ComparisonResult, ReportResult, StageResult
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.verdict.gates import worst


class Evaluation(Workspace):
    def __init__(
        self, config: Config, options: RunOptions | None = None, progress: Progress = SILENT
    ) -> None:
        super().__init__(config, options, progress)
        # By suite and asset: the values that this run has stored, and its failures.
        self.results: dict[tuple[str, str], StageResult] = {}

    @cached_property
    def suites(self) -> dict[str, Pipeline]:
        plans = plan_suites(self.config, self.options.suite)
        return {plan.name: Pipeline(self, plan) for plan in plans}

    def check(self, commit: Commit) -> None:
        """Raise for bad input in any suite, before any suite starts expensive work."""
        for pipeline in self.suites.values():
            pipeline.check(commit)

    def monitor(self, commit: Commit) -> None:
        """Ask each suite's target now, and publish how it fares against the commit's own level."""
        for name, pipeline in self.suites.items():
            values: dict[str, Any] = {}
            report = pipeline.walk(commit, values)
            self.results[name, "report"] = publish_report(
                self, commit, report, values["comparison"]
            )

    def decide_again(self, suite: str, commit: Commit, *, asks: bool) -> ReportResult:
        """Publish the commit's verdict as it is now: from its stored replies, unless it `asks`.

        Raises if the stored replies give no verdict. Nothing is published then.
        """
        options = self.options if asks else self.options.model_copy(update={"rescore": True})
        with Evaluation(self.config, options, self.progress) as again:
            values: dict[str, Any] = {}
            report = again.suites[suite].walk(commit, values)
            if report.summary.errors and not asks:
                raise RagEvalError(
                    f"The stored replies give no verdict. {report.summary.errors[0]}",
                    "In Dagster, materialize all of the suite's assets together.",
                )
            return publish_report(again, commit, report, values["comparison"])

    def publish_error(self, suite: str, commit: Commit, message: str) -> None:
        """Leave a report and a point on the dashboard for a run that stopped before `report`."""
        summary = SuiteSummary(
            verdict="error",
            errors=[redact(message)],
            limited=self.options.limit is not None,
            monitoring=self.options.monitor,
        )
        # The store may be what is wrong, and the first error is the one to tell.
        with suppress(RagEvalError):
            report = new_report(self.repository, suite, commit, summary)
            self.results[suite, "report"] = publish_report(self, commit, report, ComparisonResult())

    def note_failure(self, suite: str, asset: str, message: str) -> None:
        """For a step that stopped, or a value that could not be stored. The first reason stays."""
        if not self.results.get((suite, asset), StageResult()).error:
            self.results[suite, asset] = StageResult(error=redact(message))

    def summary(self, commit: str | None) -> RunSummary:
        suites = {name: self._suite_summary(name) for name in self.suites}
        verdict = worst(summary.verdict for summary in suites.values())
        return RunSummary(commit_sha=commit, verdict=verdict, suites=suites)

    def worst_cases(self) -> dict[str, Rows]:
        reports = ((suite, self.results.get((suite, "report"))) for suite in self.suites)
        return {
            suite: report.worst_cases
            for suite, report in reports
            if isinstance(report, ReportResult) and report.worst_cases
        }

    def _suite_summary(self, suite: str) -> SuiteSummary:
        report = self.results.get((suite, "report"))
        if isinstance(report, ReportResult):
            return report.summary
        errors = [
            result.error
            for (name, _), result in self.results.items()
            if name == suite and result.error
        ]
        return SuiteSummary(verdict="error", errors=errors[-1:] or ["No report was written."])
