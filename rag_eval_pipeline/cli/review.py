"""rag-eval review: serves the labelling page, or exports and imports its queue as a sheet."""

import getpass
import shlex
import signal
import sys
import webbrowser
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.summary import STYLES
from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import ConfigError, RagEvalError, counted
from rag_eval_pipeline.inputs.label_file import Reviewer
from rag_eval_pipeline.local_files import make_untracked_folder
from rag_eval_pipeline.review.server import ReviewServer
from rag_eval_pipeline.review.session import ReviewSession
from rag_eval_pipeline.review.sheet import check_sheet_path, import_sheet, write_sheet
from rag_eval_pipeline.review.stored_run import (
    ReviewEvaluation,
    StoredRun,
    command_for_report,
    reviewed_suite,
)
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.run_options import RunOptions

_SHEET = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("sides", nargs=-1, metavar="[A B]")
@shared.config_option
@shared.suite_option
@click.option("--commit", metavar="REF", help="Default: the nearest commit that has replies.")
@click.option("--baseline", metavar="REF", help="Default: the one that a run would take.")
@click.option("--by", metavar="NAME", help="Who labels. Default: git's user.name.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8642, or any that is free.")
@click.option("--no-open", is_flag=True, help="Only print the page's address.")
@click.option("--no-assessor", is_flag=True, help="Order the queue without a model.")
@click.option("--export", type=_SHEET, help="Write the queue to this .xlsx or .csv file instead.")
@click.option("--first", type=click.IntRange(1), metavar="N", help="Export only so many rows.")
@click.option("--import", "filled", type=_SHEET, help="Save the grades in this exported file.")
@click.option("--by-model", metavar="NAME", help="With --import: a model gave the grades.")
@shared.output_option
def review(
    sides: tuple[str, ...],
    config: str | None,
    by: str | None,
    port: int | None,
    no_open: bool,
    no_assessor: bool,
    export: Path | None,
    first: int | None,
    filled: Path | None,
    by_model: str | None,
    output: Path | None,
    **flags: Any,
) -> None:
    """Label results, answers and questions by keyboard, those that decide the verdict first.

    It reads stored replies and never asks the target. A and B are two commits or two suites, as
    for `compare`; without them, the commit is set against its baseline.
    """
    for wrong, message in (
        (len(sides) not in (0, 2), "Name two commits or two suites, or none."),
        (sides and flags["baseline"], "Give either A and B, or --baseline."),
        (export and filled, "Give either --export or --import."),
        (first and not export, "--first goes with --export."),
        (by_model and (by or not filled), "--by-model goes with --import, in place of --by."),
    ):
        if wrong:
            raise ConfigError(message)
    if export:
        check_sheet_path(export)
    options, bars = RunOptions.from_environment(**flags), shared.ProgressBars(shared.console())
    with ReviewEvaluation(load_config(config), options, bars) as evaluation:
        reviewer = _reviewer(evaluation, by, by_model)
        if filled:
            done = _import(evaluation, sides, filled, reviewer)
        else:
            run = StoredRun(evaluation, sides)
            with closing(ReviewSession(run, reviewer, ordered_by_model=not no_assessor)) as session:
                for warning in session.warnings:
                    shared.show_warning(warning)
                done = _export(session, export, first) if export else _serve(session, port, no_open)
        if filled or done.get("labels"):
            _say_what_is_next(evaluation, sides, config)
    shared.emit_json(done, output)


def _reviewer(evaluation: Evaluation, by: str | None, model: str | None) -> Reviewer:
    if model:
        return Reviewer(model, "model")
    if not by and evaluation.repository:
        with suppress(RagEvalError):
            by = evaluation.repository.run("config", "user.name")
    try:
        return Reviewer((by or "").strip() or getpass.getuser())
    except (KeyError, OSError):
        raise ConfigError("It is not known who labels.", "Give a name with --by.") from None


def _serve(session: ReviewSession, port: int | None, no_open: bool) -> dict[str, object]:
    state = session.state()
    left = [counted(count.open, kind) for kind, count in state.counts.items() if count.open]
    with ReviewServer(session, port) as server, ExitStack() as stack, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        outlook = state.outlook
        shared.say(f"{state.compared}: {outlook.verdict}. {outlook.prospect}", state.suite, "bold")
        shared.say(f"To label: {', '.join(left) or 'nothing'}. Labels go to {session.path}.")
        shared.say(f"{server.url} (Ctrl+C stops it)", "Open", "bold")
        if not no_open and sys.stdout.isatty():
            # Not the system's temporary folder, which a sandboxed browser cannot read.
            folder = make_untracked_folder(session.run.evaluation.config.work_folder)
            webbrowser.open(stack.enter_context(server.opener(folder)).resolve().as_uri())
        server.serve_forever()
    outlook, labels = session.outlook(), len(session.book.labels())
    shared.say(outlook.prospect, f"Verdict: {outlook.verdict}.", STYLES[outlook.verdict])
    shared.say(f"{session.path.name} holds {counted(labels, 'label')}.")
    return {"format": 1, "file": str(session.path), "labels": labels, "verdict": outlook.verdict}


def _say_what_is_next(evaluation: Evaluation, sides: tuple[str, ...], config: str | None) -> None:
    """The report comes first: replies to uncommitted changes are not found after a commit."""
    named = f" --config {shlex.quote(config)}" if config else ""
    shared.say(f"For a report with them, run: {command_for_report(evaluation, sides)}{named}")
    shared.say("Then commit the label file, so that every run uses it.")


def _export(session: ReviewSession, path: Path, first: int | None) -> dict[str, object]:
    items = session.waiting(session.book.labels())[:first]
    if not items:
        shared.say("There is nothing to label, so no sheet was written.")
        return {"format": 1, "sheet": None, "rows": 0}
    write_sheet(items, session.queue.choices, path)
    shared.say(
        f"{path} has {counted(len(items), 'row')}, the most useful first. Fill in 'grade' from "
        f"the top, then run: rag-eval review --import {path}"
    )
    return {"format": 1, "sheet": str(path), "rows": len(items)}


def _import(
    evaluation: Evaluation, sides: tuple[str, ...], sheet: Path, reviewer: Reviewer
) -> dict[str, object]:
    path, labels, warnings = import_sheet(reviewed_suite(evaluation, sides), sheet, reviewer)
    for warning in warnings:
        shared.show_warning(warning)
    shared.say(f"Saved {counted(labels, 'label')} to {path}.")
    return {"format": 1, "file": str(path), "imported": labels}
