"""The flags that say how to read a golden set, and the reading itself."""

from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.shared import ProgressBars
from rag_eval_pipeline.inputs.cases import CasesOptions, GoldenSet, read_cases
from rag_eval_pipeline.options import parse_options


def name_value_pairs(
    context: click.Context, flag: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    if unpaired := [pair for pair in given if "=" not in pair]:
        raise click.BadParameter(f"'{unpaired[0]}' should be {flag.metavar}.")
    return {name: value for name, _, value in (pair.partition("=") for pair in given)}


reading_flags = shared.together(
    click.option(
        "--column",
        "--columns",
        "columns",
        multiple=True,
        metavar="FIELD=COLUMN",
        callback=name_value_pairs,
        help="Read this column as this field; can be repeated.",
    ),
    click.option("--format", metavar="NAME", help="Where the extension does not tell: csv, trec…"),
    click.option("--encoding", metavar="NAME", help="Where it is detected wrongly: cp1251…"),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--split", metavar="NAME", help="Of BEIR, a dataset, or a file of several lists."),
    click.option("--subset", metavar="NAME", help="The subset of a Hugging Face dataset."),
    click.option("--topics", metavar="FILE", help="The questions that go with judgments."),
    click.option("--url-env", metavar="VARIABLE", help="Holds a database URL, in place of FILE."),
    click.option("--table", metavar="NAME", help="The database table or view."),
    click.option("--query", metavar="SQL", help="A SELECT statement, in place of --table."),
    shared.force_download_option,
)


def read_named(
    file: str | None, flags: dict[str, Any], *, allow_duplicate_ids: bool = False
) -> GoldenSet:
    """The golden set that the command line names."""
    given = {name: value for name, value in {"source": file, **flags}.items() if value}
    force_download = given.pop("force_download", False)
    given["columns"] = {left: right or None for left, right in flags["columns"].items()}
    return read_cases(
        parse_options(CasesOptions, given, ""),
        Path(),
        force_download=force_download,
        progress=ProgressBars(shared.console()),
        allow_duplicate_ids=allow_duplicate_ids,
    )
