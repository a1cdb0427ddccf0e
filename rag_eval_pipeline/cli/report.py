"""rag-eval report"""

import sys
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.commands.stored_reports import (
    StoredReport,
    export_cases,
    export_markdown,
    newest_reports,
    reports_of,
)
from rag_eval_pipeline.commands.table_export import is_table
from rag_eval_pipeline.errors import StoreError, counted
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.output import write_output
from rag_eval_pipeline.stages.publish.dashboard import DASHBOARD, has_history, rebuild_dashboard

# S3 signs for no longer than a week.
_HOURS = click.IntRange(1, 7 * 24)


@click.command()
@click.argument("ref", required=False)
@shared.config_option
@shared.suite_option
@click.option(
    "--export",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the cases to this .csv or .parquet file.",
)
@click.option(
    "--markdown",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the Markdown report into this folder, as <date>-<tool>.md.",
)
@click.option("--no-open", is_flag=True, help="Only print where it is.")
@click.option(
    "--expires", type=_HOURS, default=1, metavar="HOURS", help="Of a link to S3. Default: 1."
)
@shared.output_option
def report(
    ref: str | None,
    config: str | None,
    export: Path | None,
    markdown: Path | None,
    no_open: bool,
    expires: int,
    output: Path | None,
    **flags: Any,
) -> None:
    """Open the report of the commit REF, or without one the dashboard.

    Without REF, --export and --markdown take the commit that was evaluated last.
    """
    if output and not export and is_table(output):
        export, output = output, None
    exporting = bool(export or markdown)
    with shared.open_evaluation(config, **flags) as evaluation:
        store = evaluation.open_store()
        suites = list(evaluation.suites) if evaluation.options.suite else []
        dashboard = None if ref or exporting else _dashboard(evaluation)
        found: list[StoredReport] = []
        if ref:
            found = reports_of(evaluation, ref, suites)
        elif not dashboard:
            found = newest_reports(evaluation, suites)
        exported = _export(evaluation, found, export, markdown) if exporting else []
        pages, links = [], []
        for key, one in [(dashboard, None)] if dashboard else [(one.page, one) for one in found]:
            shared.say(store.location(key), f"{one.suite}:" if one else "Dashboard:", "bold")
            about = {"suite": one and one.suite, "commit_sha": one and one.commit}
            pages.append({**about, "location": store.location(key)})
            signed = None if exporting else store.presigned_link(key, expires * 3600)
            view = f"#suite={suites[0]}" if dashboard and suites else ""
            links.append((signed or store.link(key)) + view)
            if signed:
                _show_signed(links[-1], expires, bool(dashboard))
    document = {"format": 1, "pages": pages, "exported": exported}
    # A presigned link is a credential: it is printed, and never written to a file.
    linked = [{**page, "link": link} for page, link in zip(pages, links, strict=True)]
    shared.emit_json({**document, "pages": linked})
    if output:
        write_output(output, document)
    if sys.stdout.isatty() and not (no_open or exporting):
        for link in links:
            webbrowser.open(link)


def _dashboard(evaluation: Evaluation) -> str | None:
    """Brought up to date, since accepting a commit changes it too; None without any history."""
    if not has_history(evaluation.open_store()):
        return None
    try:
        rebuild_dashboard(evaluation)
    except StoreError as error:
        shared.show_warning(f"The dashboard could not be brought up to date. {error.cause}")
    return DASHBOARD if evaluation.open_store().exists(DASHBOARD) else None


def _show_signed(link: str, hours: int, is_dashboard: bool) -> None:
    shared.say(f"Anybody with this link can open it for up to {hours} h:")
    # Not through `say`, which would take a session token in the link for a leak.
    click.echo(link, err=True)
    if is_dashboard:
        shared.say("It opens the dashboard alone. For a report's link: rag-eval report COMMIT.")


def _export(
    evaluation: Evaluation,
    found: Sequence[StoredReport],
    table: Path | None,
    folder: Path | None,
) -> list[str]:

    reports, paths = [one.read(evaluation.open_store()) for one in found], []
    for one in reports:
        if one.summary.limited:
            shared.show_warning(f"The newest run of '{one.suite}' asked only some of the cases.")
    if table:
        shared.say(f"{table} ({counted(export_cases(reports, table), 'row')})", "Wrote")
        paths.append(table)
    for path in export_markdown(reports, folder) if folder else ():
        shared.say(str(path), "Wrote")
        paths.append(path)
    return [str(path.resolve()) for path in paths]
