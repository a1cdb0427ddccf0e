"""Runs the job in this process, on the instance that `rag-eval ui` shows."""

import os
from pathlib import Path

import dagster as dg
from filelock import FileLock

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.defs.assets import StepFailed, build_assets
from rag_eval_pipeline.defs.build import JOB_NAME, build_definitions
from rag_eval_pipeline.defs.partitions import PARTITION_SET, register
from rag_eval_pipeline.defs.resources import EVALUATION_KEY, QUIET_RUN, build_resources
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.store.opening import open_work_folder


def execute_job(evaluation: Evaluation, commit: Commit) -> None:
    """Run `evaluate`. Its stored values, and its failures, are left in `evaluation.results`."""
    definitions = build_definitions(evaluation.config, evaluation.options)
    _execute(definitions.resolve_job_def(JOB_NAME), evaluation, commit)


def materialize(evaluation: Evaluation, commit: Commit, asset: str) -> None:
    """Materialize one asset of every suite, with what it depends on."""
    plans = [pipeline.plan for pipeline in evaluation.suites.values() if pipeline.plan.target]
    if not plans:
        raise ConfigError("No suite has a target.", "A graph is checked by: rag-eval run.")
    selection = dg.AssetSelection.assets(*([plan.name, asset] for plan in plans)).upstream()
    definitions = dg.Definitions(
        assets=[definition for plan in plans for definition in build_assets(plan, also=asset)],
        jobs=[dg.define_asset_job(f"materialize_{asset}", selection)],
        resources=build_resources(evaluation.config, evaluation.options),
        executor=dg.in_process_executor,
    )
    _execute(definitions.resolve_job_def(f"materialize_{asset}"), evaluation, commit)


def _execute(job: dg.JobDefinition, evaluation: Evaluation, commit: Commit) -> None:
    with open_instance(evaluation.config) as instance:
        register(instance, commit.key)
        result = job.execute_in_process(
            QUIET_RUN,
            instance,
            partition_key=commit.key if job.partitions_def else None,
            raise_on_error=False,
            resources={**job.resource_defs, EVALUATION_KEY: evaluation},
        )
    suites = {name.replace("-", "_"): name for name in evaluation.suites}
    for event in result.all_events:
        if event.is_step_failure and (error := event.step_failure_data.error):
            if "Interrupt" in (error.cls_name or ""):
                raise KeyboardInterrupt
            group, _, step = (event.step_key or "").rpartition("__")
            if error.cls_name != StepFailed.__name__:
                said = (error.cause or error).message.strip()
                evaluation.note_failure(suites[group], step, f"{step} failed: {said}")


# The Dagster instance that `rag-eval run` records its runs in, and `rag-eval ui` shows.


_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# For runs of the Materialize button, which would print every event.
python_logs:
  python_log_level: INFO
# One run at a time, so that a burst of commits is evaluated in order and floods no target.
concurrency:
  runs:
    max_concurrent_runs: 1
"""
# Capturing a run's output would take the terminal away from the progress bars.
_NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster.core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


def instance_folder(config: Config) -> Path:
    """DAGSTER_HOME if it is set, and otherwise the project's own."""
    chosen = os.environ.get("DAGSTER_HOME")
    return Path(chosen).expanduser().absolute() if chosen else open_work_folder(config) / "dagster"


def open_instance(config: Config) -> dg.DagsterInstance:
    folder = instance_folder(config)
    folder.mkdir(parents=True, exist_ok=True)
    # Two first runs at once would both create the databases.
    with FileLock(folder / "rag-eval.lock"):
        settings = folder / "dagster.yaml"
        if not settings.exists() and not os.environ.get("DAGSTER_HOME"):
            settings.write_text(_SETTINGS, encoding="utf-8")
        instance = dg.DagsterInstance.local_temp(str(folder), overrides=_NO_CAPTURE)
        instance.get_dynamic_partitions(PARTITION_SET)
        instance.get_asset_keys(limit=1)
        return instance
