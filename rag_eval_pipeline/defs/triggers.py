"""What starts runs unattended: the sensor on new commits, and the nightly schedule."""

import time
from collections.abc import Iterator, Sequence

import dagster as dg
import msgspec

from rag_eval_pipeline.config import Config, load_config
from rag_eval_pipeline.defs.assets import asset_names
from rag_eval_pipeline.defs.partitions import BRANCH_TAG, COMMITS, PARTITION_TAG, register
from rag_eval_pipeline.history.places import watched_branches
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.stages.new_commits import (
    MOST_TRIES,
    Cursor,
    NewCommits,
    Verdicts,
    Waiting,
    look_for_commits,
    refreshed_tip,
)
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.stages.suite.plan import SuitePlan, plan_suites
from rag_eval_pipeline.stages.workspace import Workspace, find_repository

CONFIG_TAG = "rag-eval/config"
# Dagster would print every event, as DEBUG. They are all in the run's log.
_NO_DEBUG = {"loggers": {"console": {"config": {"log_level": "INFO"}}}}
_LONGEST_TAGGING_S = 60
_NO_REPOSITORY = "'repo' is not a git repository, so there are no commits to watch."


def config_version(config: Config, options: RunOptions) -> str:
    """Changes when a commit would be evaluated differently, or into another store."""
    evaluated = config.model_dump(mode="json", include={"store", "suites"})
    return digest([evaluated, options.model_dump(mode="json", exclude={"commit", "output"})])[:12]


def fetch_watched_branches(config: str | None = None) -> list[str]:
    """Bring this machine's clone up to date, as a worker must. Returns what went wrong."""
    loaded, remarks = load_config(config), list[str]()
    if repository := find_repository(loaded):
        for branch in watched_branches(loaded, repository):
            refreshed_tip(repository, branch, remarks)
    return remarks


def build_sensor(config: Config, options: RunOptions, job: str) -> dg.SensorDefinition:
    version, plans = config_version(config, options), plan_suites(config, options.suite)

    @dg.sensor(
        name="new_commits",
        job_name=job,
        minimum_interval_seconds=config.sensor.interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description=f"Evaluates new commits of {', '.join(config.branches)}.",
    )
    def new_commits(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        repository = find_repository(config)
        if repository is None:
            return dg.SkipReason(_NO_REPOSITORY)
        cursor = msgspec.json.decode(context.cursor or "{}", type=Cursor)
        found = look_for_commits(repository, config, plans, cursor, version)
        with Workspace(config, options) as workspace:
            due = list(
                _due(context.instance, found, plans, Verdicts(workspace.open_store), version)
            )
        for remark in found.remarks:
            context.log.warning(remark)
        requests = []
        for sha, suites in due:
            waiting = found.cursor.waiting[sha]
            keys = [dg.AssetKey([plan.name, name]) for plan in suites for name in asset_names(plan)]
            request = dg.RunRequest(
                run_key=f"{sha}:{version}" + f":{waiting.tries}" * (waiting.tries > 1),
                partition_key=sha,
                run_config=_NO_DEBUG,
                tags={BRANCH_TAG: waiting.branch, PARTITION_TAG: sha},
                asset_selection=keys if len(suites) < len(plans) else None,
            )
            requests.append(request)
        return dg.SensorResult(
            run_requests=requests,
            skip_reason=None if requests else " ".join(found.remarks) or "No new commit.",
            dynamic_partitions_requests=[COMMITS.build_add_request(list(found.commits))]
            if found.commits
            else [],
            cursor=msgspec.json.encode(found.cursor).decode(),
        )

    return new_commits


def _due(
    instance: dg.DagsterInstance,
    found: NewCommits,
    plans: Sequence[SuitePlan],
    verdicts: Verdicts,
    version: str,
) -> Iterator[tuple[str, list[SuitePlan]]]:
    """The commits to launch, with their suites: first the retries, then the new ones.

    A failed gate is a verdict, and is never retried. Updates the cursor's `waiting`.
    """
    waiting = found.cursor.waiting

    def runs_of(sha: str) -> Sequence[dg.DagsterRun]:
        tags = {PARTITION_TAG: sha, CONFIG_TAG: version}
        return instance.get_runs(dg.RunsFilter(tags=tags), limit=MOST_TRIES)

    for sha, launch in list(waiting.items()):
        runs = runs_of(sha)
        if len(runs) < launch.tries or not all(_is_over(instance, run) for run in runs):
            continue
        suites = verdicts.lacking(sha, [plan for plan in plans if plan.name in launch.suites])
        if sha != found.cursor.tips.get(launch.branch):
            # A deployed system has moved on with its branch.
            suites = [plan for plan in suites if plan.follows_commit]
        if suites and runs[0].is_failure and launch.tries < MOST_TRIES:
            launch.tries += 1
            yield sha, suites
            continue
        del waiting[sha]
        if suites and runs[0].is_failure:
            found.remarks.append(f"{sha[:10]} could not be evaluated in {MOST_TRIES} tries.")
    for sha, new in found.commits.items():
        suites = verdicts.lacking(sha, new.suites)
        # The cursor knows only the sensor's own launches, not those of `rag-eval run`.
        if suites and all(run.is_failure and _is_over(instance, run) for run in runs_of(sha)):
            waiting[sha] = Waiting(new.branch, [plan.name for plan in suites])
            yield sha, suites


def _is_over(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Dagster retries a lost run itself, but only some seconds after it has failed."""
    if run.is_failure and instance.run_retries_enabled and "dagster/will_retry" not in run.tags:
        # The tag comes just after the status; or never, if retries were turned on later.
        record = instance.get_run_record_by_id(run.run_id)
        return record is None or time.time() - (record.end_time or 0) > _LONGEST_TAGGING_S
    return run.is_finished and not run.is_complete_and_waiting_to_retry


def build_schedule(config: Config, job: str) -> dg.ScheduleDefinition:
    @dg.schedule(
        name="nightly",
        job_name=job,
        cron_schedule=config.nightly,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.STOPPED,
        description="Monitors the main branch's tip, to catch drift outside the repository.",
    )
    def nightly(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        repository, remarks = find_repository(config), list[str]()
        main = watched_branches(config, repository)[0] if repository else ""
        tip = refreshed_tip(repository, main, remarks) if repository else None
        for remark in remarks:
            context.log.warning(remark)
        if tip is None:
            yield dg.SkipReason(" ".join(remarks) or _NO_REPOSITORY)
            return
        register(context.instance, tip)
        yield dg.RunRequest(partition_key=tip, run_config=_NO_DEBUG, tags={BRANCH_TAG: main})

    return nightly
