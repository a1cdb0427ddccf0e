"""Adds the evaluation to a team's own Dagster definitions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from rag_eval_pipeline.config import (
    CONFIG_NAME,
    Config,
    bundled_config_path,
    find_config,
    load_config,
)
from rag_eval_pipeline.defs.build import MONITOR_JOB, build_definitions, build_monitor_job
from rag_eval_pipeline.defs.partitions import PARTITION_SET
from rag_eval_pipeline.errors import ConfigError, some_of
from rag_eval_pipeline.stages.run_options import RunOptions

_APART = "load rag_eval_pipeline.definitions as a code location of its own."


def with_rag_eval(
    definitions: dg.Definitions, config: str | Path | None = None, *, prefix: str = ""
) -> dg.Definitions:
    """`definitions` with the suites' assets and checks, and their job, sensor and schedule.

    `config` is the path of rag-eval.yaml. `prefix` goes before the names `evaluate`,
    `monitor`, `new_commits` and `nightly`. The team's executor and I/O managers stay as they are.
    """
    if config is None and find_config() == bundled_config_path():
        raise ConfigError(
            f"There is no {CONFIG_NAME} in {Path.cwd()}.",
            "Give with_rag_eval its path, or set RAG_EVAL_CONFIG.",
        )
    ours = _as_guest(load_config(config), prefix)
    _refuse_clashes(definitions, ours)
    return dg.Definitions.merge(definitions, ours)


def _as_guest(config: Config, prefix: str) -> dg.Definitions:
    """Renamed, and without the default executor, which would run the team's assets too."""
    options = RunOptions.from_environment()
    built: Any = build_definitions(config, options)
    (job, _), (sensor,), (schedule,) = built.jobs, built.sensors, built.schedules
    monitor = build_monitor_job(config, options, prefix + MONITOR_JOB)
    renamed_job = dg.define_asset_job(
        prefix + job.name,
        selection=job.selection,
        description=job.description,
        executor_def=job.executor_def,
        tags=job.tags,
    )
    renamed_sensor = dg.sensor(
        name=prefix + sensor.name,
        job_name=renamed_job.name,
        minimum_interval_seconds=sensor.minimum_interval_seconds,
        default_status=sensor.default_status,
        description=sensor.description,
    )(lambda context: sensor(context))
    renamed_schedule = dg.schedule(
        name=prefix + schedule.name,
        job_name=monitor.name,
        cron_schedule=schedule.cron_schedule,
        execution_timezone=schedule.execution_timezone,
        default_status=schedule.default_status,
        description=schedule.description,
    )(lambda context: list(schedule(context)))
    return dg.Definitions(
        assets=built.assets,
        jobs=[renamed_job, monitor],
        sensors=[renamed_sensor],
        schedules=[renamed_schedule],
        resources=built.resources,
    )


def _refuse_clashes(theirs: dg.Definitions, ours: dg.Definitions) -> None:
    taken = set(_jobs(theirs)).intersection(_jobs(ours))
    taken |= {trigger.name for trigger in _triggers(theirs)} & {
        trigger.name for trigger in _triggers(ours)
    }
    if taken:
        raise ConfigError(
            f"Your definitions already use {some_of(sorted(taken))}.",
            "Give with_rag_eval a prefix, such as prefix='rag_'.",
        )
    specs = list(_specs(theirs))
    if keys := {spec.key for spec in specs} & {spec.key for spec in _specs(ours)}:
        raise ConfigError(
            f"Your definitions already have {some_of(sorted(k.to_user_string() for k in keys))}.",
            f"Rename the suite, or {_APART}",
        )
    shared = set(theirs.resources or ()).intersection(ours.resources or ())
    shared |= {PARTITION_SET} & {getattr(spec.partitions_def, "name", "") for spec in specs}
    if shared:
        raise ConfigError(
            f"Your definitions have a resource or partition set called {some_of(sorted(shared))}.",
            f"Rename it, or {_APART}",
        )
    for name, job in _jobs(theirs).items():
        if getattr(job, "selection", None) == dg.AssetSelection.all():
            raise ConfigError(
                f"Your job '{name}' selects all assets, so it would run the evaluation too.",
                f"Select your own groups in it, or {_APART}",
            )


def _specs(definitions: dg.Definitions) -> Iterator[dg.AssetSpec]:
    """Nothing is resolved: a team's asset may need one of ours."""
    for asset in definitions.assets or ():
        yield from [asset] if isinstance(asset, dg.AssetSpec) else getattr(asset, "specs", ())


def _triggers(definitions: dg.Definitions) -> list[Any]:
    return [*(definitions.sensors or ()), *(definitions.schedules or ())]


def _jobs(definitions: dg.Definitions) -> dict[str, Any]:
    """By name, with those that only a sensor or a schedule holds."""
    jobs: list[Any] = list(definitions.jobs or ())
    for trigger in _triggers(definitions):
        for target in getattr(trigger, "targets", None) or [getattr(trigger, "target", None)]:
            if target is not None and target.has_job_def:
                jobs.append(target.job_def)
    return {job.name: job for job in jobs}
