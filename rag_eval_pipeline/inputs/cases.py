"""Reading a golden set, wherever it is and whatever its format."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import model_validator

from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.credentials import read_secret
from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.formats.json_files import json_line_rows
from rag_eval_pipeline.inputs.formats.tables import TABLES, TREES, format_of
from rag_eval_pipeline.inputs.golden.build import GoldenSet, build_cases
from rag_eval_pipeline.inputs.golden.files import UNREAD_FORMATS, CaseFiles, files_within
from rag_eval_pipeline.inputs.golden.judgments import (
    judged_cases,
    judgment_lines,
    looks_like_judgments,
    marking_own_documents,
    read_topics,
    with_topics,
)
from rag_eval_pipeline.inputs.hub_sets import HubSet
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.sources import (
    InputOptions,
    beir_file,
    has_judgments,
    judgments_file,
    local_path,
    locate,
)
from rag_eval_pipeline.progress import SILENT, Progress

_DATABASE_URL = re.compile(r"(sqlite|postgres(ql)?|mysql|mariadb|mssql|oracle)(\+\w+)?://")
_SQLITE_FORMATS = ("db", "sqlite", "sqlite3")


class CasesOptions(InputOptions):
    """Where a suite's cases are, and how to read them."""

    source: str = ""
    """A file, folder, pattern, URL, `beir:NAME`, `hf:NAME` or database URL."""
    topics: str | None = None
    """The path or URL of the questions that go with TREC judgments."""
    url_env: str | None = None
    """The environment variable that holds a database URL, in place of `source`."""
    table: str | None = None
    """The database table or view, as `name` or `schema.name`."""
    query: str | None = None
    """A SELECT statement, in place of `table`."""

    @model_validator(mode="after")
    def _check_alternatives(self) -> Self:
        if bool(self.source) == bool(self.url_env):
            raise ValueError("give either source or url_env")
        if self.table and self.query:
            raise ValueError("give either table or query, not both")
        if self.url_env and not re.fullmatch(r"[A-Za-z_]\w*", self.url_env):
            raise ValueError("url_env is the name of an environment variable, not the URL itself")
        return self

    @property
    def shown(self) -> str:
        return f"${self.url_env}" if self.url_env else super().shown


@collector_paused()
def read_cases(
    options: CasesOptions,
    folder: Path,
    *,
    force_download: bool = False,
    progress: Progress = SILENT,
    allow_duplicate_ids: bool = False,
) -> GoldenSet:
    """Read the cases. Paths are relative to `folder`. All problems come in one InputError."""
    problems = Problems(
        options.shown, encoding=options.encoding, allows_duplicate_ids=allow_duplicate_ids
    )
    if options.source.startswith("hf:"):
        return HubSet(options, folder, force_download).cases(problems)
    if address := _database_url(options, problems):
        return _database_cases(address, options, folder, problems)
    files = CaseFiles(options.columns, problems, options.split, options.sheet)
    if matching := _pattern(options, folder):
        return build_cases(files.folder_rows(*matching), options.columns, problems)

    path = locate(options, folder, problems, force=force_download, progress=progress)
    if path.is_dir():
        if has_judgments(path):
            return beir_cases(path, options.split, problems)
        return build_cases(files.folder_rows(path), options.columns, problems)
    kind = format_of(path, options.format)
    if kind in _SQLITE_FORMATS or options.table or options.query:
        return _database_cases(path, options, folder, problems)
    topics = _topics_beside(path)
    if options.topics:
        source = InputOptions(source=options.topics)
        topics = locate(source, folder, problems, force=force_download, progress=progress)
    may_be_judgments = kind == "tsv" or kind not in {*TABLES, *TREES, *UNREAD_FORMATS}
    if kind in ("trec", "qrels") or (may_be_judgments and looks_like_judgments(path, problems)):
        return _judged(path, topics, problems)
    rows = files.single_file_rows(path, options.format)
    golden = build_cases(rows, options.columns, problems, has_topics=topics is not None)
    return with_topics(golden, read_topics(topics, problems) if topics else None, problems)


def case_files(options: CasesOptions, folder: Path) -> list[Path]:
    """The files on this machine that `source` names."""
    path = local_path(options, folder)
    root, pattern = _pattern(options, folder) or (path, "**/*")
    if root is None or not root.is_dir():
        return [root] if root else []
    return [file for file in files_within(root, pattern) if format_of(file) in TREES | TABLES]


def beir_cases(folder: Path, split: str | None, problems: Problems) -> GoldenSet:
    return _judged(judgments_file(folder, split), beir_file(folder, "queries"), problems)


def _database_cases(
    address: str | Path, options: CasesOptions, folder: Path, problems: Problems
) -> GoldenSet:
    from rag_eval_pipeline.inputs.formats.database import database_rows

    rows = database_rows(address, folder, options.table, options.query)
    return build_cases(rows, options.columns, problems)


def _judged(judgments: Path, topics: Path | None, problems: Problems) -> GoldenSet:
    questions = read_topics(topics, problems) if topics else None
    golden = judged_cases(judgment_lines(judgments, problems), questions, problems)
    folder = judgments.parent.parent
    if judgments.parent.name != "qrels":
        return golden
    corpus = beir_file(folder, "corpus")
    # The corpus has its own reader, which reports its faults.
    unheard = Problems(problems.source, encoding=problems.encoding)
    with suppress(InputError):
        documents = json_line_rows(corpus, unheard) if corpus else ()
        golden = marking_own_documents(golden, folder.name, documents)
    return golden


def _topics_beside(judgments: Path) -> Path | None:
    is_beir = judgments.parent.name == "qrels"
    return beir_file(judgments.parent.parent, "queries") if is_beir else None


def _database_url(options: CasesOptions, problems: Problems) -> str | None:
    if options.url_env:
        return read_secret(options.url_env, "the URL of the database with the cases")
    is_url = "://" in options.source and not options.source.startswith("http")
    if not _DATABASE_URL.match(options.source) and not (
        is_url and (options.table or options.query)
    ):
        return None
    if re.search(r"://[^/@]*:.+@|[?&]password=", options.source):
        problems.note("the URL holds a password. Put the URL in a variable, and set `url_env`.")
    return options.source


def _pattern(options: CasesOptions, folder: Path) -> tuple[Path, str] | None:
    """The folder and the pattern of a source such as `golden/*.yaml`."""
    path = local_path(options, folder)
    if path is None or not re.search(r"[*?]", options.source) or path.exists():
        return None
    at = next(at for at, part in enumerate(path.parts) if re.search(r"[*?]", part))
    root, pattern = Path(*path.parts[:at]), "/".join(path.parts[at:])
    pattern = re.sub(r"\*\*+(?=[^/])", "**/*", pattern)
    try:
        matched = any(root.glob(pattern))
    except ValueError:
        matched = False
    if not matched:
        raise InputError(f"No file matches {path}.", "Check the pattern.")
    return root, pattern
