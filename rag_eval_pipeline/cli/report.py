"""rag-eval report: finds reports in the store by their keys, and opens or exports them."""

import re
import sys
import webbrowser
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.commands.exporting import export_table, is_table, writing
from rag_eval_pipeline.errors import ConfigError, StoreError, counted, some_of
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.reports.files import DATA_KIND, MAIN_KIND, flat_rows
from rag_eval_pipeline.reports.markdown import report_markdown
from rag_eval_pipeline.reports.model import SuiteReport
from rag_eval_pipeline.reports.wording import short_commit
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.output import write_output
from rag_eval_pipeline.stages.publish.dashboard import DASHBOARD, has_history, rebuild_dashboard
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import damaged, read_document

_KEY = re.compile(r"reports/([^/]+)/(\d{8}T\d+Z)-([^/]+)-([^/-]+)")
# S3 signs for no longer than a week.
_HOURS = click.IntRange(1, 7 * 24)


@dataclass(frozen=True)
class StoredReport:
    commit: str
    stamp: str
    suite: str
    # Kind of file to its key.
    files: dict[str, str]

    @property
    def page(self) -> str:
        """The key of the file for people."""
        return self.files.get(MAIN_KIND) or self.files.get("report.md") or self.files[DATA_KIND]

    def read(self, store: Store) -> SuiteReport:
        report = read_document(store, self.files[DATA_KIND], SuiteReport)
        if report is None:
            raise damaged(store, self.files[DATA_KIND], "it was listed, but is gone")
        return report


def _newest_reports(workspace: Workspace, suites: Collection[str]) -> list[StoredReport]:
    """The reports of the commit that was evaluated last. Empty `suites` means all suites."""
    listed = _listed(workspace.open_store(), "reports", suites)
    if not listed:
        raise StoreError(
            f"There is no report in {workspace.open_store().location()}.", "Make one: rag-eval run."
        )
    return _last_of_each([report for report in listed if report.commit == listed[-1].commit])


def _reports_of(workspace: Workspace, ref: str, suites: Collection[str]) -> list[StoredReport]:
    """Each suite's newest report at a commit. Uncommitted changes count where nothing else ran."""
    store = workspace.open_store()
    try:
        commit = workspace.commit(ref)
    except ConfigError:
        # The store may well know a commit that this clone does not.
        if found := _by_prefix(store, ref, suites):
            return found
        raise
    clean, dirty = (
        _listed(store, f"reports/{Commit(commit.sha, changed).key}", suites)
        for changed in (commit.dirty, True)
    )
    if ref == "HEAD" and workspace.work_tree.dirty:
        clean += dirty
    if found := _last_of_each(clean or dirty) or _by_prefix(store, commit.key, suites):
        return found
    newest = short_commit(_newest_reports(workspace, suites)[0].commit)
    raise StoreError(
        f"There is no report for {short_commit(commit.key)} in {store.location()}.",
        f"Evaluate it with: rag-eval run --commit {short_commit(commit.key)}. "
        f"The newest report is of {newest}.",
    )


def _by_prefix(store: Store, ref: str, suites: Collection[str]) -> list[StoredReport]:
    prefix, _, suffix = ref.lower().partition("-")
    if not re.fullmatch(r"[0-9a-f]{4,}", prefix):
        return []
    found = [
        report
        for report in _listed(store, "reports", suites)
        if report.commit.lower().startswith(prefix) and report.commit.partition("-")[2] == suffix
    ]
    if len(commits := {report.commit for report in found}) > 1:
        raise ConfigError(
            f"'{ref}' could be {some_of(sorted(commits))}.", "Give more of the commit's SHA."
        )
    return _last_of_each(found)


def _listed(store: Store, folder: str, suites: Collection[str]) -> list[StoredReport]:
    """Oldest first. A report counts once its report.json, which is written last, is there."""
    files: dict[tuple[str, str, str], dict[str, str]] = {}
    for key in store.keys(folder):
        if named := _KEY.fullmatch(key):
            commit, stamp, suite, kind = named.groups()
            files.setdefault((stamp, commit, suite), {})[kind] = key
    return [
        StoredReport(commit, stamp, suite, kinds)
        for (stamp, commit, suite), kinds in sorted(files.items())
        if DATA_KIND in kinds and (not suites or suite in suites)
    ]


def _last_of_each(reports: Sequence[StoredReport]) -> list[StoredReport]:
    return list(
        {
            report.suite: report for report in sorted(reports, key=lambda report: report.stamp)
        }.values()
    )


def _export_cases(reports: Sequence[SuiteReport], path: Path) -> int:
    """One table for all the suites. Returns how many rows it has."""
    rows = [
        {"suite": report.suite, "commit_sha": report.commit_sha, **row}
        for report in reports
        for row in flat_rows(report)
    ]
    if not rows:
        errors = (error for report in reports for error in report.summary.errors)
        raise StoreError("That run has no case to export.", next(errors, ""))
    export_table(rows, path)
    return len(rows)


def _export_markdown(reports: Sequence[SuiteReport], folder: Path) -> list[Path]:
    """Write each report as <date>-<tool>.md. Suites that share a tool go by their own names."""
    tools = [re.sub(r"[^\w.-]", "_", _tool(report) or report.suite) for report in reports]
    uses, paths = Counter(tool.casefold() for tool in tools), []
    for report, tool in zip(reports, tools, strict=True):
        name = tool if uses[tool.casefold()] == 1 else report.suite
        paths.append(folder / f"{report.timestamp:%Y-%m-%d}-{name}.md")
        with writing(paths[-1], "Give --markdown a folder that can be written.") as draft:
            draft.write_bytes(report_markdown(report))
    return paths


def _tool(report: SuiteReport) -> str:
    target = report.summary.target
    return str(target.get("tool", "")) if target.get("type") == "mcp" else ""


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
            found = _reports_of(evaluation, ref, suites)
        elif not dashboard:
            found = _newest_reports(evaluation, suites)
        exported = _export(evaluation, found, export, markdown) if exporting else []
        pages, links = [], []
        for key, stored in (
            [(dashboard, None)] if dashboard else [(stored.page, stored) for stored in found]
        ):
            shared.say(store.location(key), f"{stored.suite}:" if stored else "Dashboard:", "bold")
            about = {"suite": stored and stored.suite, "commit_sha": stored and stored.commit}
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
    """The key of the dashboard, after bringing it up to date. None without any history."""
    store = evaluation.open_store()
    if not has_history(store):
        return None
    try:
        rebuild_dashboard(evaluation)
    except StoreError as error:
        shared.show_warning(f"The dashboard could not be brought up to date. {error.cause}")
    return DASHBOARD if store.exists(DASHBOARD) else None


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
    reports, paths = [stored.read(evaluation.open_store()) for stored in found], []
    for report in reports:
        if report.summary.limited:
            shared.show_warning(f"The newest run of '{report.suite}' asked only some of the cases.")
    if table:
        shared.say(f"{table} ({counted(_export_cases(reports, table), 'row')})", "Wrote")
        paths.append(table)
    for path in _export_markdown(reports, folder) if folder else ():
        shared.say(str(path), "Wrote")
        paths.append(path)
    return [str(path.resolve()) for path in paths]
