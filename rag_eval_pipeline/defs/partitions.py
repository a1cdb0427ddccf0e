"""The partition set: one partition for each commit, named by its full SHA."""

import re

import dagster as dg

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.git import UNVERSIONED, Commit, Repository
from rag_eval_pipeline.stages.workspace import Workspace

PARTITION_SET = "commits"
PARTITION_TAG = "dagster/partition"
# Marks the runs that the sensor and the schedule start.
BRANCH_TAG = "rag-eval/branch"
COMMITS = dg.DynamicPartitionsDefinition(name=PARTITION_SET)
_BACKFILL_TAG = "dagster/backfill"
_FULL_KEY = re.compile(rf"([0-9a-f]{{40}}|[0-9a-f]{{64}})(-dirty)?|{UNVERSIONED}")
_HOW_TO_REMOVE = (
    "To remove the partition, open any of the suite's assets that has partitions, and choose "
    "'Delete partitions' in the menu beside its Materialize button."
)


def partition_commit(context: dg.AssetExecutionContext, workspace: Workspace) -> Commit:
    """The run's commit. Its key is registered, since a job's tag alone does not do that."""
    key = context.partition_key
    try:
        commit = workspace.commit(key)
    except ConfigError as error:
        raise ConfigError(str(error), _remove_partition(context)) from None
    register(context.instance, commit.key)
    if commit.key != key:
        raise ConfigError(
            f"The partition '{key}' is another name for {commit.key}.",
            f"Pick that one, which is now in the list. {_remove_partition(context)}",
        )
    return commit


def _remove_partition(context: dg.AssetExecutionContext) -> str:
    """Remove the run's mistyped partition, and say so; or else say how to remove it.

    A full SHA stays, since it may only need a fetch. A backfill would stop if its partition went.
    """
    key = context.partition_key
    if _FULL_KEY.fullmatch(key) or _BACKFILL_TAG in context.run.tags:
        return _HOW_TO_REMOVE
    context.instance.delete_dynamic_partition(PARTITION_SET, key)
    return f"The partition '{key}' was removed."


def register(instance: dg.DagsterInstance, key: str) -> None:
    if not instance.has_dynamic_partition(PARTITION_SET, key):
        instance.add_dynamic_partitions(PARTITION_SET, [key])


def sort_partitions(instance: dg.DagsterInstance, repository: Repository) -> None:
    """Put them in git's order, parents first; those that git does not know go before the rest.

    Dagster lists partitions as they were added, so some are removed and added again, which keeps
    their history. Nothing is done while a backfill is going on, since that would stop it.
    """
    keys = list(instance.get_dynamic_partitions(PARTITION_SET))
    history = repository.run("rev-list", "--all", "--date-order", "--reverse").split()
    places = {sha: place for place, sha in enumerate(history)}
    wanted = sorted(keys, key=lambda key: (places.get(key.removesuffix("-dirty"), -1), len(key)))
    if wanted == keys or any(
        backfill.status.name == "REQUESTED" for backfill in instance.get_backfills()
    ):
        return
    first = next(place for place, key in enumerate(keys) if key != wanted[place])
    for key in wanted[first:]:
        instance.delete_dynamic_partition(PARTITION_SET, key)
        instance.add_dynamic_partitions(PARTITION_SET, [key])
