"""Evaluate from Python or pytest, with the pipeline's own scoring and no Dagster instance."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.credentials.withheld import reveal
from rag_eval_pipeline.errors import ConfigError, counted
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.libraries import require
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.records import Case, Document
from rag_eval_pipeline.reports.files import flat_rows
from rag_eval_pipeline.reports.headline import describe_failures
from rag_eval_pipeline.reports.markdown import summary_markdown
from rag_eval_pipeline.reports.model import CaseRow, SuiteReport
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.stages.suite.plan import TargetPlan, plan_suites
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.targets.in_process import InProcessOptions, InProcessTarget
from rag_eval_pipeline.verdict.gates import GateResult, Verdict, exit_code
from rag_eval_pipeline.verdict.summary import MetricSummary

if TYPE_CHECKING:
    import pandas

Location = str | os.PathLike[str]
Fields = Mapping[str, Any]


@dataclass(frozen=True, repr=False)
class Report:
    """What `evaluate` found. In a test: `assert report.passed, report`."""

    full: SuiteReport

    @property
    def passed(self) -> bool:
        """Whether the blocking gates hold or, where there is none, every case passed."""
        summary = self.full.summary
        return not exit_code(summary.verdict, summary.gates)

    @property
    def verdict(self) -> Verdict:
        return self.full.summary.verdict

    @property
    def failures(self) -> list[str]:
        """A line for each error, failed gate and failed case behind it; empty if it passed."""
        # The store, which holds what a server said, is gone by now.
        return [] if self.passed else list(map(reveal, describe_failures(self.full)))

    @property
    def metrics(self) -> Mapping[str, MetricSummary]:
        return self.full.summary.metrics

    @property
    def gates(self) -> list[GateResult]:
        return self.full.summary.gates

    @property
    def warnings(self) -> list[str]:
        return self.full.summary.warnings

    @property
    def cases(self) -> list[CaseRow]:
        return self.full.cases

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each case and a column for each metric. A case without a value is <NA>."""
        require("pandas", "to_dataframe")
        import pandas

        frame = pandas.DataFrame(flat_rows(self.full))
        return frame.astype(dict.fromkeys(self.metrics, "Float64"))

    def to_markdown(self) -> str:
        return summary_markdown(self.full)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(
            [f"Report: {self.verdict}, {counted(len(self.cases), 'case')}", *self.failures]
        )


def evaluate(
    cases: Location | Iterable[Case | Fields] | None,
    target: Callable[..., Any] | Fields,
    *,
    corpus: Location | Iterable[Document | Fields] | None = None,
    metrics: Iterable[str | Fields | Callable[..., Any]] | None = None,
    gates: Iterable[str | Fields] | None = None,
    **suite: Any,
) -> Report:
    """Ask `target` every case and score the replies. Nothing is left on disk.

        report = evaluate("golden.csv", my_system.answer, metrics=["Hit@3"])
        assert report.passed, report

    `target` is a function of the question, sync or async, or a `target` block of the
    configuration. A metric may be a function of the case and the reply, sync or async. Further
    keywords are a suite's keys, such as `k`, `checks` or `baseline`.
    Bad input raises RagEvalError; a target that raises gives error rows in the report.
    """
    if not callable(target) and not isinstance(target, Mapping):
        raise ConfigError(
            "'target' should be a function or a mapping.",
            'For an endpoint: {"type": "http", "url": ...}.',
        )
    with tempfile.TemporaryDirectory(prefix="rag-eval-") as scratch:
        folder = Path(scratch)
        suite |= {
            "cases": _as_source(cases, folder / "cases.jsonl"),
            "corpus": _as_source(corpus, folder / "corpus.jsonl"),
            "target": {"type": "file", "path": ""} if callable(target) else dict(target),
            "metrics": None if metrics is None else list(map(_as_metric, _listed(metrics))),
            # With no history to find one in, the default gates need a committed baseline.
            "gates": ["default"] * bool(suite.get("baseline")) if gates is None else _listed(gates),
        }
        config = parse_options(Config, {"store": scratch, "suites": {"evaluation": suite}}, "")
        plan, *others = plan_suites(config)
        if others:
            raise ConfigError(
                "The target names several tools, and a report is of one.",
                "Call evaluate once for each, with 'tool'.",
            )
        if (
            any(plan.awaiting_baseline) or plan.has_default_gates
        ) and not plan.config.baseline.file:
            raise ConfigError(
                "A blocking gate compares with a baseline, and evaluate has no history to find "
                "one in, so it could never fail.",
                'Pass baseline="FILE.json", which `rag-eval baseline update` writes, or use "min".',
            )
        if not plan.has_default_gates and not any(gate.blocking for gate in plan.gates):
            plan = replace(plan, holds_every_case=True)
        if callable(target):
            called = TargetPlan("python", InProcessTarget, InProcessOptions(function=target))
            plan = replace(plan, target=called)
        with Workspace(config.working_in(folder), RunOptions(allow_no_baseline=True)) as workspace:
            # No commit is named: what is evaluated is the code that is running now.
            workspace.repository = None
            pipeline = Pipeline(workspace, plan)
            pipeline.check(Commit(None))
            report = pipeline.walk(Commit(None), {})
    return Report(report)


def _listed(given: Iterable[object]) -> list[object]:
    return [given] if isinstance(given, str | Mapping) or callable(given) else list(given)


def _as_metric(given: object) -> object:
    """A function is named after itself."""
    if not callable(given):
        return given
    name = getattr(getattr(given, "func", given), "__name__", type(given).__name__)
    return {"name": name.strip("<>"), "function": given}


def _as_source(given: Location | Iterable[object] | None, path: Path) -> str | None:
    """Records go through a file, so that they are read and checked exactly like one."""
    if given is None or isinstance(given, str | os.PathLike):
        return None if given is None else os.fspath(given)
    if hasattr(given, "to_json"):
        path.write_text(given.to_json(orient="records", lines=True), encoding="utf-8")
    else:
        path.write_bytes(msgspec.json.Encoder().encode_lines(given))
    return str(path)
