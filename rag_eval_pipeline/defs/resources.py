"""The two resources: the run's Evaluation, and the I/O manager over its store."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import dagster as dg
import msgspec
from msgspec.structs import replace

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.defs.partitions import PARTITION_TAG
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.progress import Advance, Progress
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.output import write_output
from rag_eval_pipeline.stages.results import AnyResult, StageResult
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.store.documents import read_document, write_document

EVALUATION_KEY = "rag_eval"
IO_MANAGER_KEY = "rag_eval_io_manager"
# For runs made in this process, whose events would otherwise fill the terminal.
QUIET_RUN = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# What the UI's launchpad can change for one run.
_SWITCHES = {
    "rescore": "Score the stored replies again, without calling the target.",
    "strict": "Fail the run when a blocking gate is inconclusive.",
    "fresh": "Set this commit's earlier attempts aside, instead of pooling them.",
    "force_download": "Download the corpus again, even if it is cached.",
}


class LoggedProgress(Progress):
    """Logs the start of each task, and every quarter of a long one."""

    _LONG = 200

    def __init__(self, log: logging.Logger) -> None:
        self._log = log

    @contextmanager
    def task(self, description: str, total: int | None = None) -> Iterator[Advance]:
        self._log.info(description)
        done = 0

        def advance(units: int) -> None:
            nonlocal done
            before, done = done, done + units
            if total and total >= self._LONG and 4 * done // total > 4 * before // total:
                self._log.info(f"{description}: {done:,} of {total:,}")

        yield advance


def build_resources(config: Config, options: RunOptions) -> dict[str, object]:
    switches = {
        name: dg.Field(bool, default_value=getattr(options, name), description=description)
        for name, description in _SWITCHES.items()
    }

    @dg.resource(config_schema=switches, description="The store, the repository and the targets.")
    def evaluation(context: dg.InitResourceContext) -> Iterator[Evaluation]:
        chosen = options.model_copy(update=context.resource_config)
        progress = LoggedProgress(context.log) if context.log else Progress()
        with Evaluation(config, chosen, progress) as opened:
            yield opened
            # Dagster sets resources up again after a run; that second time has no results.
            if chosen.output and opened.results and context.run:
                write_output(chosen.output, opened.summary(context.run.tags.get(PARTITION_TAG)))

    @dg.io_manager(required_resource_keys={EVALUATION_KEY}, description="Assets in the store.")
    def io_manager(context: dg.InitResourceContext) -> StoreIOManager:
        run_id = context.run.run_id if context.run else "latest"
        retried = list(_retried_runs(context))
        return StoreIOManager(getattr(context.resources, EVALUATION_KEY), run_id, retried)

    return {EVALUATION_KEY: evaluation, IO_MANAGER_KEY: io_manager}


def _retried_runs(context: dg.InitResourceContext) -> Iterator[str]:
    """Newest first. A retry has an id of its own, and starts at the step that did not finish."""
    run = context.run
    while run and run.parent_run_id and context.instance:
        yield run.parent_run_id
        run = context.instance.get_run_by_id(run.parent_run_id)


# Keeps asset values in the store: tables as Parquet, the rest as JSON.


class _Stored(msgspec.Struct):
    result: AnyResult
    # The key of the Parquet file.
    table: str | None = None


class Missing(StageResult):
    """Stands for an input that is not in the store. `report` can do without one."""


class StoreIOManager(dg.IOManager):
    """A step reads what its own run wrote, or the runs that it retries; only then the newest value.

    So two runs at once never feed each other, and one asset can still be materialized alone.
    """

    def __init__(self, evaluation: Evaluation, run_id: str, retried: Sequence[str] = ()) -> None:
        self._evaluation = evaluation
        self._run_id = run_id
        self._retried = retried
        self._written: dict[str, StageResult] = {}

    def handle_output(self, context: dg.OutputContext, obj: StageResult) -> None:
        """The step has called `keep`, which also stores the values that are not materialized."""

    def keep(self, key: dg.AssetKey, partition: str | None, value: StageResult) -> dict[str, Any]:
        """Store a value, materialized or not, and return metadata that says where its table is.

        The run's summary, and so its exit code, comes from the values that were stored.
        """
        suite, asset = key.path
        try:
            table = self._store(_folder(key, partition), value)
        except RagEvalError as error:
            self._evaluation.note_failure(suite, asset, f"{asset} could not be stored. {error}")
            raise dg.Failure(redact(str(error))) from None
        self._evaluation.results[suite, asset] = value
        location = self._evaluation.open_store().location
        return {"table": dg.MetadataValue.path(location(table))} if table else {}

    def _store(self, folder: str, value: StageResult) -> str | None:
        store = self._evaluation.open_store()
        stored = _Stored(cast(AnyResult, replace(value, table=None)))
        if value.table is not None:
            stored.table = f"{folder}/{self._run_id}.parquet"
            store.put(stored.table, _to_parquet(value.table))
        for name in (self._run_id, "latest"):
            write_document(store, f"{folder}/{name}.json", stored)
        self._written[folder] = value
        return stored.table

    def load_input(self, context: dg.InputContext) -> StageResult:
        store, folder = (
            self._evaluation.open_store(),
            _folder(context.asset_key, _partition(context)),
        )
        if folder in self._written:
            return self._written[folder]
        for name in (self._run_id, *self._retried, "latest"):
            if stored := read_document(store, f"{folder}/{name}.json", _Stored):
                content = store.get(stored.table) if stored.table else None
                return replace(stored.result, table=content and _from_parquet(content))
        name = context.asset_key.to_user_string()
        return Missing(error=f"{name} is not in {store.location()} yet.")


def _partition(context: dg.InputContext | dg.OutputContext) -> str | None:
    return context.asset_partition_key if context.has_asset_partitions else None


def _folder(key: dg.AssetKey, partition: str | None) -> str:
    return "/".join(["assets", *key.path, partition or "work-tree"])


def _to_parquet(table: Any) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return cast(bytes, sink.getvalue().to_pybytes())


def _from_parquet(content: bytes) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(content)).read()
