"""Builds the Dagster definitions of a configuration. It touches no network and no store."""

import dagster as dg

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.defs.assets import build_assets
from rag_eval_pipeline.defs.monitoring import MONITOR_JOB, build_monitor_job
from rag_eval_pipeline.defs.partitions import PARTITION_TAG
from rag_eval_pipeline.defs.resources import build_resources
from rag_eval_pipeline.defs.triggers import CONFIG_TAG, build_schedule, build_sensor, config_version
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.stages.workspace import Workspace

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
