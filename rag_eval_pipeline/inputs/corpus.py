"""Opening a corpus, wherever it is and whatever its format."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from pydantic import field_validator

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs import beir
from rag_eval_pipeline.inputs.cases import beir_cases
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.documents.folder import PAGES, list_files
from rag_eval_pipeline.inputs.documents.from_rows import (
    RowDocuments,
    brings_cases,
    derived_id,
    tree_rows,
)
from rag_eval_pipeline.inputs.formats.tables import TABLES, TREES, Reading, format_of
from rag_eval_pipeline.inputs.golden.build import build_cases
from rag_eval_pipeline.inputs.golden.files import CaseFiles
from rag_eval_pipeline.inputs.golden.golden_set import GoldenSet
from rag_eval_pipeline.inputs.hub_sets import HubSet
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.sources import SourceOptions, locate
from rag_eval_pipeline.inputs.text import tidy
from rag_eval_pipeline.progress import SILENT, Progress
from rag_eval_pipeline.records import Document

# The tables of a data set that hold its questions and judgments.
_OF_CASES = re.compile(r"(^|/)(queries|questions|qrels|cases|golden)[./_-]", re.IGNORECASE)
# Documents, each with its place for messages.
Placed = Iterator[tuple[str, Document]]


class CorpusOptions(SourceOptions):
    """Where a suite's documents are, and how to read them."""

    include: tuple[str, ...] = ()
    """Patterns for the files of a folder to read, whatever their extension."""
    exclude: tuple[str, ...] = ()
    """Patterns for the files of a folder to leave out."""

    @field_validator("include", "exclude", mode="before")
    @classmethod
    def _one_or_several(cls, patterns: Any) -> Any:
        return [patterns] if isinstance(patterns, str) else patterns


class Corpus:
    """Documents that can be streamed any number of times."""

    def __init__(
        self,
        source: str,
        read: Callable[[Problems], Placed],
        cases: Callable[[Problems], GoldenSet | None],
        warnings: list[str],
        encoding: str | None = None,
    ) -> None:
        self._encoding = encoding
        self._source, self._read, self._cases = source, read, cases
        self.warnings = warnings
        """Complete once `documents()` has been read to its end."""

    def __iter__(self) -> Iterator[Document]:
        return self.documents()

    def documents(self) -> Iterator[Document]:
        """Streams the documents in a fixed order. Problems are raised together, at the end."""
        problems = Problems(self._source, encoding=self._encoding)
        seen: set[str] = set()
        for place, document in self._read(problems):
            if document.id not in seen:
                seen.add(document.id)
                if not document.text.strip():
                    problems.note("the document has no text.", place)
                yield _with_doctype(document)
            elif document.id != derived_id(document.title, document.text):
                problems.add(place, f"the id '{document.id}' is used by an earlier document")
        problems.raise_if_any()
        self.warnings += [warning for warning in problems.warnings if warning not in self.warnings]
        if not seen:
            raise InputError(
                " ".join([f"The corpus {self._source} holds no documents.", *problems.warnings]),
                "Check the path, and `include` and `exclude` if they are set.",
            )

    def cases(self) -> GoldenSet | None:
        """The cases that come with the corpus, if any do."""
        return self._cases(Problems(self._source, encoding=self._encoding))


def open_corpus(
    options: CorpusOptions,
    folder: Path,
    *,
    force_download: bool = False,
    progress: Progress = SILENT,
) -> Corpus:
    """Fetch and unpack what needs it, but read no document yet. Paths are relative to `folder`."""
    if options.source.startswith("hf:"):
        return _hub_corpus(HubSet(options, folder, force_download), options)
    problems = Problems(options.shown)
    path = locate(options, folder, problems, force=force_download, progress=progress)
    if not path.is_dir():
        read = partial(_file_documents, path, tidy(path.name), options.format, options)
    elif documents := beir.part(path, "corpus"):
        read = partial(_file_documents, documents, "", None, options)
    else:
        read = partial(_folder_documents, path, options)
    cases = partial(_own_cases, path, options)
    return Corpus(options.shown, read, cases, problems.warnings, options.encoding)


def _with_doctype(document: Document) -> Document:
    """A golden set's `Doc Type` column sets the filter `doctype`, which must find the corpus's."""
    metadata = document.metadata
    spelled = next((name for name in metadata if name_key(name) == "doctype"), "doctype")
    if spelled == "doctype":
        return document
    return replace(document, metadata={"doctype": metadata[spelled]} | metadata)


def _own_cases(path: Path, options: CorpusOptions, problems: Problems) -> GoldenSet | None:
    if path.is_dir():
        return beir_cases(path, options.split, problems) if beir.has_judgments(path) else None
    kind = format_of(path, options.format)
    if kind in TREES and brings_cases(TREES[kind](path, problems)):
        return build_cases(CaseFiles({}, problems).file_rows(path, kind), {}, problems)
    return None


def _hub_corpus(hub: HubSet, options: CorpusOptions) -> Corpus:
    hub.documents()  # fetches them
    return Corpus(
        options.shown,
        lambda problems: RowDocuments(options.columns, problems).read(hub.documents()),
        lambda problems: hub.judged(problems, has_corpus=True) if hub.has_judgments else None,
        [],
    )


def _file_documents(
    path: Path, name: str, named_format: str | None, options: CorpusOptions, problems: Problems
) -> Placed:
    kind = format_of(path, named_format)
    table = RowDocuments(options.columns, problems)
    if kind in TABLES:
        yield from table.read(
            TABLES[kind](path, Reading(table.header_score, problems, options.sheet))
        )
    elif kind in TREES:
        yield from table.read(tree_rows(TREES[kind](path, problems), path, table.is_text, problems))
    elif kind in PAGES:
        yield str(path), PAGES[kind](path, name, problems)
    else:
        raise InputError(
            f"Documents cannot be read from {path}, whose format is '{kind or 'not named'}'.",
            f"Set `format` to one of: {', '.join([*PAGES, *TABLES, *TREES])}.",
        )


def _folder_documents(root: Path, options: CorpusOptions, problems: Problems) -> Placed:
    """A document for each page; in a folder without pages, for each row of its tables."""
    files = list_files(root, options.include, options.exclude, problems)
    # A folder of tables may well have a README, which is then no document.
    pages = [name for name, path in files if format_of(path) in PAGES]
    has_tables = any(format_of(path) in TABLES | TREES for _, path in files)
    of_tables = has_tables and all(
        name.lower().startswith(("readme.", "license")) for name in pages
    )
    wanted = TABLES | TREES if of_tables else PAGES
    skipped = []
    for name, path in files:
        kind = format_of(path)
        if not options.include and (kind not in wanted or (of_tables and _OF_CASES.search(name))):
            skipped.append(name)
            continue
        is_known = kind in wanted or kind in PAGES or kind in TABLES
        try:
            yield from _file_documents(path, name, kind if is_known else "txt", options, problems)
        except InputError as error:
            problems.add_error(error)
    if skipped:
        problems.note(f"not read: {some_of(skipped)}. `include` names the files to read.")
