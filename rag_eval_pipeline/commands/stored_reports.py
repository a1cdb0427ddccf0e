"""Finds reports in the store by their keys, ledger or not, and exports them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from rag_eval_pipeline.commands.table_export import export_table
from rag_eval_pipeline.errors import ConfigError, StoreError, some_of
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.local_files import write_whole
from rag_eval_pipeline.reports.files import DATA_KIND, MAIN_KIND, flat_rows
from rag_eval_pipeline.reports.markdown import report_markdown
from rag_eval_pipeline.reports.model import SuiteReport
from rag_eval_pipeline.reports.wording import short_commit
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import damaged, read_document

_KEY = re.compile(r"reports/([^/]+)/(\d{8}T\d+Z)-([^/]+)-([^/-]+)")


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


def newest_reports(workspace: Workspace, suites: Collection[str]) -> list[StoredReport]:
    """Those of the commit that was evaluated last. No `suites` means any."""
    listed = _listed(workspace.open_store(), "reports", suites)
    if not listed:
        raise StoreError(
            f"There is no report in {workspace.open_store().location()}.", "Make one: rag-eval run."
        )
    return _last_of_each([one for one in listed if one.commit == listed[-1].commit])


def reports_of(workspace: Workspace, ref: str, suites: Collection[str]) -> list[StoredReport]:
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
    newest = short_commit(newest_reports(workspace, suites)[0].commit)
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
        one
        for one in _listed(store, "reports", suites)
        if one.commit.lower().startswith(prefix) and one.commit.partition("-")[2] == suffix
    ]
    if len(commits := {one.commit for one in found}) > 1:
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
    return list({one.suite: one for one in sorted(reports, key=lambda one: one.stamp)}.values())


def export_cases(reports: Sequence[SuiteReport], path: Path) -> int:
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


def export_markdown(reports: Sequence[SuiteReport], folder: Path) -> list[Path]:
    """As <date>-<tool>.md. Suites that share a tool go by their own names."""
    tools = [re.sub(r"[^\w.-]", "_", _tool(report) or report.suite) for report in reports]
    uses, paths = Counter(tool.casefold() for tool in tools), []
    for report, tool in zip(reports, tools, strict=True):
        name = tool if uses[tool.casefold()] == 1 else report.suite
        paths.append(folder / f"{report.timestamp:%Y-%m-%d}-{name}.md")
        try:
            write_whole(paths[-1], report_markdown(report))
        except OSError as error:
            raise ConfigError(
                f"Cannot write {paths[-1]}: {error.strerror}.",
                "Give --markdown a folder that can be written.",
            ) from error
    return paths


def _tool(report: SuiteReport) -> str:
    target = report.summary.target
    return str(target.get("tool", "")) if target.get("type") == "mcp" else ""
