"""rag-eval cases show"""

from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.cases.flags import read_named, reading_flags
from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.inputs.golden.promptfoo import why_not_run
from rag_eval_pipeline.stages.output import write_output
from rag_eval_pipeline.store.documents import encode_document


@click.command()
@click.argument("file", required=False)
@reading_flags
@shared.output_option
def show(file: str | None, output: Path | None, **flags: Any) -> None:
    """Print the cases of FILE as they are read, and say which column was read as what.

    FILE may also be a folder, a pattern, a URL, beir:NAME, hf:NAME or a database URL.
    """

    if not file and not flags["url_env"]:
        raise click.UsageError("Name the golden set: a FILE, or --url-env.")
    golden = read_named(file, flags)
    cases = [
        {
            "id": case.id,
            "question": case.question,
            "answers": [],
            "relevant": {},
            **to_builtins(case),
        }
        for case in golden.cases
    ]
    # The cases are what was asked for, so a terminal gets them too.
    click.echo(encode_document(cases), nl=False)
    if output:
        write_output(output, cases)
    shared.say(f"{counted(len(golden.cases), 'case')}.")
    width = max(map(len, golden.columns))
    for column, field in golden.columns.items():
        shared.say(f"  {column:<{width}}  read as {field}")
    if golden.left_over:
        shared.say(f"  Left over, and kept as metadata: {', '.join(golden.left_over)}")
    for warning in golden.warnings:
        shared.show_warning(warning)
    for line in dict.fromkeys(map(why_not_run, golden.unrun)):
        shared.show_warning(f"The assertion {line}. A run stops, unless `checks.skip` names it.")
    golden.settled()
