"""How a verdict shows in Dagster: as asset checks, as a run's tags, and as a partition's colour.

The checks sit on `report`, since a blocking check stops what is downstream.
"""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from rag_eval_pipeline.defs.metadata import describe, report_links
from rag_eval_pipeline.defs.partitions import COMMITS, PARTITION_SET
from rag_eval_pipeline.defs.resources import QUIET_RUN
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.reports.headline import headline
from rag_eval_pipeline.reports.model import SuiteSummary
from rag_eval_pipeline.reports.wording import one_line
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.results import ReportResult
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.verdict.gates import GateResult, Verdict, worst

_EVALUATED, _DEFAULTS = "evaluated", "default_gates"
_FIGURES = (
    "verdict",
    "value",
    "cases",
    "against",
    "since",
    "margin",
    "largest_drop",
    "p_value",
    "cases_needed",
)


def check_specs(plan: SuitePlan) -> list[dg.AssetCheckSpec]:
    described = "Every step ran, errors are within max_errors, and no case broke its checks."
    return [
        _spec(plan, _EVALUATED, described, blocking=True),
        *(
            [_spec(plan, _DEFAULTS, "Nothing got worse.", blocking=True)]
            if plan.has_default_gates
            else []
        ),
        *(
            _spec(plan, name, gate.name, blocking=gate.blocking)
            for name, gate in zip(_check_names(plan), plan.gates, strict=True)
        ),
    ]


def refuse_edited_gates(definitions: dg.Definitions) -> None:
    """Raise in a run's process if the code server, which started it, loaded other checks.

    The UI selects checks by name, and Dagster's own error for a lost name does not say to reload.
    """
    keys = (key for asset in definitions.assets or () for key in getattr(asset, "check_keys", ()))
    loaded = digest(sorted(key.to_user_string() for key in keys))
    if os.environ.setdefault("_RAG_EVAL_LOADED_CHECKS", loaded) != loaded:
        raise ConfigError(
            "The gates were edited after Dagster loaded them.",
            "Choose 'Reload definitions', and launch the run again.",
        )


def _spec(plan: SuitePlan, name: str, description: str, *, blocking: bool) -> dg.AssetCheckSpec:
    """A check with a result for each commit. That is a preview, so Dagster's version is pinned."""
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return dg.AssetCheckSpec(
            name,
            asset=[plan.name, "report"],
            description=description,
            blocking=blocking,
            partitions_def=COMMITS,
        )


def check_results(plan: SuitePlan, summary: SuiteSummary) -> Iterator[dg.AssetCheckResult]:
    # A gate that the cases bring has no spec of its own: the specs are made before they are read.
    results = {gate.name: gate for gate in summary.gates}
    planned = [results.pop(gate.name, None) for gate in plan.gates]
    defaults = [gate for gate in results.values() if gate.default and plan.has_default_gates]
    brought = (gate for gate in results.values() if gate not in defaults)
    faults = [*summary.errors, *(gate.message for gate in brought if gate.stops_the_run)]
    yield dg.AssetCheckResult(
        check_name=_EVALUATED,
        passed=not faults,
        description=" ".join(faults) or f"{summary.case_count:,} cases were evaluated.",
    )
    if plan.has_default_gates:
        yield _result(_DEFAULTS, defaults)
    for name, gate in zip(_check_names(plan), planned, strict=True):
        yield _result(name, [gate] if gate else [])


def _result(name: str, gates: Sequence[GateResult]) -> dg.AssetCheckResult:
    """By the worst of `gates`. Dagster knows only passed and failed; inconclusive has passed."""
    verdict = worst(gate.verdict for gate in gates)
    worst_first = sorted(gates, key=lambda gate: (not gate.stops_the_run, gate.verdict != verdict))
    if (gate := next(iter(worst_first), None)) is None:
        return dg.AssetCheckResult(
            check_name=name, passed=True, description="It had nothing to hold."
        )
    figures = {key: getattr(gate, key) for key in _FIGURES}
    return dg.AssetCheckResult(
        check_name=name,
        passed=not gate.stops_the_run and gate.verdict in ("pass", "inconclusive"),
        severity=dg.AssetCheckSeverity["ERROR" if gate.stops_the_run else "WARN"],
        description=f"{gate.name}: {gate.message}" if gate.default else gate.message,
        metadata={key: value for key, value in figures.items() if value is not None},
    )


def _check_names(plan: SuitePlan) -> list[str]:
    """Dagster allows only letters, digits and underscores, and no name twice."""
    names = [_EVALUATED, _DEFAULTS]
    for gate in plan.gates:
        name = re.sub(r"[^A-Za-z0-9]+", "_", gate.name.replace("@", " at ")).strip("_") or "gate"
        while name in names:
            name += "_"
        names.append(name)
    return names[2:]


SUBJECT_TAG = "rag-eval/subject"
VERDICT_TAG = "rag-eval/verdict"
_NO_VERDICT = "none"


def tag_start(
    context: dg.AssetExecutionContext, evaluation: Evaluation, suite: str, commit: Commit
) -> None:
    """The subject. A retry also drops the verdict that it took over from the run before it."""
    if evaluation.repository and commit.sha and SUBJECT_TAG not in _tags(context):
        subject = one_line(evaluation.repository.subject(commit.sha), 100)
        context.instance.add_run_tags(context.run.run_id, {SUBJECT_TAG: subject})
    if VERDICT_TAG in context.run.tags:
        tag_verdict(context, evaluation, suite, None)


def tag_verdict(
    context: dg.AssetExecutionContext, evaluation: Evaluation, suite: str, verdict: Verdict | None
) -> None:
    """With several suites, each has a tag of its own, and the run's is the worst of those."""
    tags = {VERDICT_TAG: verdict or _NO_VERDICT}
    if len(evaluation.config.suites) > 1:
        tags = {f"{VERDICT_TAG}/{suite}": verdict or _NO_VERDICT}
        known = _tags(context) | tags
        each: list[Any] = [known[name] for name in known if name.startswith(f"{VERDICT_TAG}/")]
        tags[VERDICT_TAG] = _NO_VERDICT if _NO_VERDICT in each else worst(each)
    context.instance.add_run_tags(context.run.run_id, tags)


def _tags(context: dg.AssetExecutionContext) -> dict[str, str]:
    """The run's tags as they are now; `context.run` has only the tags that it started with."""
    return dict((context.instance.get_run_by_id(context.run.run_id) or context.run).tags)


def repaint(instance: dg.DagsterInstance, pipeline: Pipeline, result: ReportResult) -> None:
    """Only a run can change a partition's colour, so this makes one that does nothing else."""
    if not instance.has_dynamic_partition(PARTITION_SET, result.commit):
        return
    key, summary = dg.AssetKey([pipeline.plan.name, "report"]), result.summary
    metadata, links = describe(result, pipeline), report_links(result, pipeline)

    @dg.multi_asset(
        name="restate_report",
        specs=[dg.AssetSpec(key, partitions_def=COMMITS, skippable=True)],
        check_specs=check_specs(pipeline.plan),
    )
    def restate() -> Iterator[Any]:
        is_red = summary.verdict == "fail"
        if is_red:
            yield dg.AssetObservation(
                key, headline(summary, result.commit), metadata, result.commit
            )
        else:
            yield dg.MaterializeResult(asset_key=key, metadata=metadata)
        for check in check_results(pipeline.plan, summary):
            yield check.with_metadata({**check.metadata, **links})
        if is_red:
            raise dg.Failure(headline(summary, result.commit), links, allow_retries=False)

    dg.materialize_to_memory(
        [restate],
        run_config=QUIET_RUN,
        instance=instance,
        partition_key=result.commit,
        raise_on_error=False,
        tags={VERDICT_TAG: summary.verdict, "dagster/max_retries": "0"},
    )
