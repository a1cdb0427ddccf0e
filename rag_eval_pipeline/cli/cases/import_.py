"""rag-eval cases import"""

from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.cases.flags import name_value_pairs
from rag_eval_pipeline.cli.cases.new_file import check_new, write_cases
from rag_eval_pipeline.commands.importing import LONGEST_QUESTION, ImportSummary, import_cases
from rag_eval_pipeline.errors import InputError, counted
from rag_eval_pipeline.inputs.cases import CasesOptions, read_cases
from rag_eval_pipeline.inputs.feedback import THUMBS_DOWN, THUMBS_UP
from rag_eval_pipeline.inputs.logs.files import Log, read_log
from rag_eval_pipeline.options import parse_options


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--count", type=click.IntRange(1), default=200, help="The most cases. Default: 200.")
@click.option("--seed", type=int, default=0, help="Another seed picks other questions.")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="cases.yaml",
    help="A new .yaml, .json or .jsonl file. Default: cases.yaml.",
)
@click.option("--skip", metavar="FILE", help="Leave out the questions of this golden set.")
@click.option("--no-mask", is_flag=True, help="Keep e-mail addresses and long numbers.")
@click.option("--no-labels", is_flag=True, help="Make no label from a thumbs-up.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=COLUMN",
    callback=name_value_pairs,
    help="Where to find question, answer, sources, feedback, id or count; can be repeated.",
)
@click.option("--format", metavar="NAME", help="Where the extension does not tell: csv, jsonl…")
@click.option("--encoding", metavar="NAME", help="Where it is detected wrongly: cp1251…")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
def import_(
    files: tuple[Path, ...],
    count: int,
    seed: int,
    output: Path,
    skip: str | None,
    no_mask: bool,
    no_labels: bool,
    columns: dict[str, str],
    **reading: Any,
) -> None:
    """Make cases from query logs or traces: FILES, or folders of them.

    It reads tables, OpenTelemetry's JSON, and the exports of Langfuse, Phoenix and LangSmith.
    A logged reply becomes a label only if a user gave it a thumbs-up.
    """
    check_new(output)
    parse_options(CasesOptions, {"source": files[0], **reading}, "")
    known = read_cases(CasesOptions(source=skip), Path()).cases if skip else []
    log = read_log(files, columns, **reading)
    cases, summary = import_cases(
        log.exchanges, count, seed, mask=not no_mask, labels=not no_labels, known=known
    )
    _show_reading(log, summary)
    if not cases:
        raise InputError("No question is left to import.", "Nothing was written.")
    write_cases(output, cases)
    _show_cases(summary, output)
    read = {"read_as": log.kinds, "columns": log.columns, "warnings": log.warnings}
    shared.emit_json({"format": 1, "file": str(output), **read, "counts": summary})


def _show_reading(log: Log, summary: ImportSummary) -> None:
    columns = ", ".join(f"{field} from '{column}'" for field, column in log.columns.items())
    shared.say(
        f"Read {counted(summary.logged, 'question')}, {summary.distinct:,} of them distinct "
        f"({' and '.join(log.kinds)}{f': {columns}' if columns else ''})."
    )
    if summary.known:
        shared.say(f"Left out {summary.known:,} that the golden set has already.")
    if summary.too_long:
        shared.show_warning(
            f"Left out {summary.too_long:,} of more than {LONGEST_QUESTION:,} characters, which "
            "are likely whole prompts. --column question=NAME says where the question is."
        )
    for warning in log.warnings:
        shared.show_warning(warning)


def _show_cases(summary: ImportSummary, output: Path) -> None:
    tags = summary.tags
    shared.say(
        f"{counted(summary.cases, 'case')} to {output}: {tags.get('frequent', 0):,} asked more "
        f"than once, and {tags.get('rare', 0):,} asked once.",
        "Wrote",
    )
    findings = {
        "Labelled from a thumbs-up, and tagged so": tags.get(THUMBS_UP),
        "With a thumbs-down, to review": tags.get(THUMBS_DOWN),
        "With a key, an e-mail address or a long number masked": summary.masked,
    }
    for title, number in findings.items():
        if number:
            shared.say(f"{title}: {number:,}.")
    shared.say("Names and postal addresses are not masked: read the file before you commit it.")
    shared.say(f"rag-eval init --url URL --cases {output}", "Next:")
