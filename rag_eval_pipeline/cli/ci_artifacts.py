"""Copies a run's reports out of the store, which may be a bucket, for CI to publish.

python -m rag_eval_pipeline.cli.ci_artifacts RESULT.json FOLDER
"""

import sys
from pathlib import Path

import click
import msgspec

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import InputError, RagEvalError, StoreError
from rag_eval_pipeline.store.opening import open_store


class _SuiteOutput(msgspec.Struct):
    verdict: str = ""
    reports: dict[str, str] = {}


class RunOutput(msgspec.Struct):
    """The part of a run's --output that CI steps read."""

    suites: dict[str, _SuiteOutput]
    verdict: str = ""
    errors: list[str] = []


def read_result(path: Path) -> RunOutput:
    """Raises InputError for a file that is missing or is something else."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=RunOutput)
    except (OSError, msgspec.MsgspecError) as error:
        raise InputError(f"{path}: {error}.", "Name the --output of rag-eval run.") from error


@click.command()
@click.argument("result", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@shared.config_option
def ci_artifacts(result: Path, folder: Path, config: str | None) -> None:
    """Copy the reports that RESULT, the --output of a run, names to FOLDER/SUITE/KIND."""
    try:
        _copy(result, folder, config)
    except RagEvalError as error:
        shared.show_error(error)
        sys.exit(2)


def _copy(result: Path, folder: Path, config: str | None) -> None:

    if not (suites := read_result(result).suites):
        return
    store = open_store(load_config(config))
    for suite, found in suites.items():
        for kind, location in found.reports.items():
            # Wherever the store is, a report's key is reports/SHA/NAME.
            key = "/".join(Path(location).parts[-3:])
            if not store.get_file(key, folder / Path(suite).name / Path(kind).name):
                raise StoreError(f"{store.location(key)} is missing.", "Check --config.")


if __name__ == "__main__":
    ci_artifacts()
