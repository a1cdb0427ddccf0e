"""Builds the Dagster definitions of a configuration. It touches no network and no store."""

import dagster as dg

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.defs.assets import build_assets
from rag_eval_pipeline.defs.partitions import COMMITS, PARTITION_TAG
from rag_eval_pipeline.defs.resources import LoggedProgress, build_resources
from rag_eval_pipeline.defs.triggers import CONFIG_TAG, build_schedule, build_sensor, config_version
from rag_eval_pipeline.defs.verdicts import VERDICT_TAG
from rag_eval_pipeline.errors import ConfigError, RagEvalError
from rag_eval_pipeline.reports.headline import headline
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.stages.workspace import Workspace

MONITOR_JOB = "monitor"


def build_monitor_job(
    config: Config, options: RunOptions, name: str = MONITOR_JOB
) -> dg.JobDefinition:
    watching = options.model_copy(update={"monitor": True, "rescore": False, "baseline": None})

    @dg.op(
        name=f"{name}_suites",
        description="Asks each suite's target, as `rag-eval run --monitor` does.",
    )
    def monitor(context: dg.OpExecutionContext) -> None:
        with Evaluation(config, watching, LoggedProgress(context.log)) as evaluation:
            try:
                commit = evaluation.commit(
                    context.partition_key if context.has_partition_key else None
                )
                evaluation.check(commit)
                evaluation.monitor(commit)
            except RagEvalError as error:
                raise dg.Failure(str(error), allow_retries=False) from None
            run = evaluation.summary(commit.key)
        context.instance.add_run_tags(context.run.run_id, {VERDICT_TAG: run.verdict})
        lines = [f"{suite}: {headline(found, commit.key)}" for suite, found in run.suites.items()]
        reports = {
            suite: found.reports.get("report.html", "") for suite, found in run.suites.items()
        }
        if run.exit_code:
            raise dg.Failure("\n".join(lines), reports, allow_retries=False)
        context.log.info("\n".join([*lines, *reports.values()]))

    @dg.job(
        name=name,
        description="Holds a commit's system, as it answers now, to the level that it earned.",
        partitions_def=COMMITS,
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        monitor()

    return job


JOB_NAME = "evaluate"


def build_definitions(config: Config, options: RunOptions | None = None) -> dg.Definitions:
    """Assets, checks, the `evaluate` job and its sensor, the `monitor` job and its schedule."""
    options = options or RunOptions.from_environment()
    plans = plan_suites(config, options.suite)
    assets = [asset for plan in plans for asset in build_assets(plan)]
    job = dg.define_asset_job(
        JOB_NAME,
        selection=dg.AssetSelection.assets(*assets),
        description="Evaluates one commit of the RAG system, and publishes the report.",
        executor_def=dg.in_process_executor,
        tags={
            # `dagster job execute` has no partition flag. An explicit partition overrides this.
            PARTITION_TAG: Workspace(config, options).commit().key,
            CONFIG_TAG: config_version(config, options),
        },
    )
    try:
        schedule = build_schedule(config, MONITOR_JOB)
    except dg.DagsterInvalidDefinitionError:
        raise ConfigError(
            f"nightly: '{config.nightly}' is not a cron schedule.", "Write it as '0 3 * * *'."
        ) from None
    return dg.Definitions(
        assets=assets,
        jobs=[job, build_monitor_job(config, options)],
        sensors=[build_sensor(config, options, JOB_NAME)],
        schedules=[schedule],
        resources=build_resources(config, options),
        # The UI's Materialize button ignores the job's executor, and a target spans the steps.
        executor=dg.in_process_executor,
    )
