"""A suite's assets, built from the step table."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import dagster as dg

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.defs.metadata import describe, report_links
from rag_eval_pipeline.defs.partitions import BRANCH_TAG, COMMITS, PARTITION_TAG, partition_commit
from rag_eval_pipeline.defs.resources import EVALUATION_KEY, IO_MANAGER_KEY, Missing
from rag_eval_pipeline.defs.verdicts import (
    check_results,
    check_specs,
    repaint,
    tag_start,
    tag_verdict,
)
from rag_eval_pipeline.errors import ConfigError, RagEvalError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.new_commits import refuse_unless_deployed
from rag_eval_pipeline.stages.output import void_output
from rag_eval_pipeline.stages.pipeline import STEPS, PipelineStep, find_problem
from rag_eval_pipeline.stages.results import ReportResult, StageResult
from rag_eval_pipeline.stages.suite.plan import SuitePlan

# A pool, unlike a job's tag, also holds for the UI's Materialize button and its backfills.
SHARED_TARGET_POOL = "rag_eval_shared_target"


class StepFailed(dg.Failure):
    """A step went wrong, and its stored result says how."""


def asset_names(plan: SuitePlan, also: str = "") -> list[str]:
    """The assets that the suite needs, and `also` one that it may not."""
    assets = (asset for step in STEPS for asset in step.assets)
    return [asset.name for asset in assets if asset.needed(plan) or asset.name == also]


def build_assets(plan: SuitePlan, also: str = "") -> list[dg.AssetsDefinition]:
    names = asset_names(plan, also)
    needed = (step for step in STEPS if any(asset.name in names for asset in step.assets))
    return [_definition(plan, step, names) for step in needed]


def _definition(plan: SuitePlan, step: PipelineStep, names: Collection[str]) -> dg.AssetsDefinition:
    group, assets = (
        plan.name.replace("-", "_"),
        [asset for asset in step.assets if asset.name in names],
    )

    @dg.multi_asset(
        name=_step_name(plan, step.name),
        outs={
            asset.name: dg.AssetOut(
                key=[plan.name, asset.name],
                description=asset.description,
                group_name=group,
                io_manager_key=IO_MANAGER_KEY,
                is_required=False,
            )
            for asset in assets
        },
        ins={name: dg.AssetIn(key=[plan.name, name]) for name in step.inputs if name in names},
        partitions_def=COMMITS if step.per_commit else None,
        required_resource_keys={EVALUATION_KEY, IO_MANAGER_KEY},
        check_specs=check_specs(plan) if step is STEPS[-1] else (),
        op_tags={"dagster/priority": step.priority},
        pool=SHARED_TARGET_POOL if step.asks and not plan.follows_commit else None,
        # Only then may `report` leave out its checks, when it has nothing to say.
        can_subset=len(assets) > 1 or step is STEPS[-1],
    )
    def compute(context: dg.AssetExecutionContext, **inputs: Any) -> Iterator[Any]:
        evaluation: Evaluation = getattr(context.resources, EVALUATION_KEY)
        try:
            if not evaluation.results:
                void_output(path=evaluation.options.output)
            yield from _events(context, evaluation, plan, step, inputs)
        except RagEvalError as error:
            evaluation.note_failure(plan.name, step.name, str(error))
            if step is not STEPS[-1] and _is_in_run(context, plan, "report"):
                _leave_report(context, evaluation, plan, str(error))
            tag_verdict(context, evaluation, plan.name, "error")
            raise dg.Failure(redact(str(error)), allow_retries=False) from None

    return compute


def _events(
    context: dg.AssetExecutionContext,
    evaluation: Evaluation,
    plan: SuitePlan,
    step: PipelineStep,
    inputs: dict[str, Any],
) -> Iterator[Any]:
    """Dagster paints a partition red only if its step fails without materializing it.

    It also skips all that comes after such a step. So in a run that has `report`, a step that went
    wrong hands its error on as its value, and only `report` is red.
    """
    if evaluation.options.monitor:
        raise ConfigError(
            "This job gives a commit its verdict, and cannot monitor.", "Run the job 'monitor'."
        )
    pipeline = evaluation.suites[plan.name]
    result: StageResult | None
    commit = partition_commit(context, evaluation) if step.per_commit else Commit(None)
    tag_start(context, evaluation, plan.name, commit)
    if step.name == "upload_mapping" and (branch := context.run.tags.get(BRANCH_TAG)):
        refuse_unless_deployed(evaluation.repository, plan, commit, branch)
    if step is STEPS[-1] and not _is_in_run(context, plan, "comparison"):
        result = _report_alone(context, evaluation, plan, commit, inputs["comparison"])
        if result is None:
            return
    elif missing := [value.error for value in inputs.values() if isinstance(value, Missing)]:
        raise ConfigError(
            str(missing[0]), "Materialize it first, or all of the suite's assets together."
        )
    else:
        result = pipeline.run(step, commit, inputs)
    if result.trace:
        context.log.error(result.trace)
    problem = redact(find_problem(pipeline, result, inputs) or "")
    summary = result.summary if isinstance(result, ReportResult) else None
    fails = problem and (summary or not _is_in_run(context, plan, "report"))
    # A pass on the first few cases must not turn a commit green.
    withheld = fails or (summary and summary.limited)
    error = {"error": problem} if problem else {}
    for asset in step.assets:
        key = dg.AssetKey([plan.name, asset.name])
        if key not in context.selected_asset_keys:
            continue
        value = pipeline.value(asset, result, inputs)
        partition = commit.key if step.per_commit else None
        stored = getattr(context.resources, IO_MANAGER_KEY).keep(key, partition, value)
        metadata = describe(value, pipeline) | stored
        if withheld:
            yield dg.AssetObservation(key, problem or None, metadata, partition)
        else:
            yield dg.Output(value, output_name=asset.name, metadata=metadata | error)
    links = report_links(result, pipeline) if isinstance(result, ReportResult) else {}
    for restated in result.restated if isinstance(result, ReportResult) else ():
        repaint(context.instance, pipeline, restated)
    if summary:
        tag_verdict(context, evaluation, plan.name, summary.verdict)
        for check in check_results(plan, summary):
            if check.check_name in {key.name for key in context.selected_asset_check_keys}:
                yield check.with_metadata({**check.metadata, **links})
    if fails:
        raise StepFailed(problem, links, allow_retries=False)
    if problem:
        context.log.error(problem)


def _report_alone(
    context: dg.AssetExecutionContext,
    evaluation: Evaluation,
    plan: SuitePlan,
    commit: Commit,
    comparison: StageResult,
) -> ReportResult | None:
    """Decide again, since another run's comparison may be superseded, or made without `strict`.

    A retry of an error asks the target again. None: the commit passed, and is left as it is.
    """
    went_wrong = find_problem(evaluation.suites[plan.name], comparison, {})
    asks = bool(context.run.parent_run_id and went_wrong)
    try:
        return evaluation.decide_again(plan.name, commit, asks=asks)
    except RagEvalError as error:
        standing = evaluation.history(plan.name).standings.get(commit.key)
        if (
            asks
            or evaluation.options.strict
            or not standing
            or not standing.usable
            or standing.failed
        ):
            raise
        context.log.warning(redact(f"The report was left as it is. {error}"))
        return None


def _leave_report(
    context: dg.AssetExecutionContext, evaluation: Evaluation, plan: SuitePlan, message: str
) -> None:
    """For a step that stops the run before `report`. A mistyped partition is no commit's run."""
    key = context.run.tags.get(PARTITION_TAG)
    with suppress(ConfigError):
        if (commit := evaluation.commit(key)).key == key and not evaluation.options.monitor:
            evaluation.publish_error(plan.name, commit, message)


def _is_in_run(context: dg.AssetExecutionContext, plan: SuitePlan, step: str) -> bool:
    planned = context.run.step_keys_to_execute or context.job_def.graph.node_names()
    return _step_name(plan, step) in planned


def _step_name(plan: SuitePlan, step: str) -> str:
    return f"{plan.name.replace('-', '_')}__{step}"
