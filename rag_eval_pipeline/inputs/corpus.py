"""Opening a corpus, wherever it is, and reading the rows of a table as documents."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from pydantic import field_validator

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs.cases import beir_cases
from rag_eval_pipeline.inputs.column_names import mapped_columns, name_key
from rag_eval_pipeline.inputs.document_files import PAGES, list_files
from rag_eval_pipeline.inputs.formats.json_files import listed_rows, place_of
from rag_eval_pipeline.inputs.formats.rows import RawRow, id_text, is_blank, plain, scalar_text
from rag_eval_pipeline.inputs.formats.tables import TABLES, TREES, TableSettings, format_of
from rag_eval_pipeline.inputs.golden.build import GoldenSet, build_cases
from rag_eval_pipeline.inputs.golden.files import CaseFiles
from rag_eval_pipeline.inputs.golden.shapes import is_squad, squad_paragraphs
from rag_eval_pipeline.inputs.golden.values import unpacked
from rag_eval_pipeline.inputs.hub_sets import HubSet
from rag_eval_pipeline.inputs.names import CORPUS_COLUMNS
from rag_eval_pipeline.inputs.paths import column_paths, root_of, with_paths
from rag_eval_pipeline.inputs.problems import Problems, Unreadable
from rag_eval_pipeline.inputs.sources import (
    InputOptions,
    beir_file,
    has_judgments,
    locate,
)
from rag_eval_pipeline.inputs.text import tidy
from rag_eval_pipeline.progress import SILENT, Progress
from rag_eval_pipeline.records import Document, digest

# The tables of a data set that hold its questions and judgments.
_OF_CASES = re.compile(r"(^|/)(queries|questions|qrels|cases|golden)[./_-]", re.IGNORECASE)
_WRAPPERS = ("corpus", "documents", "docs", "passages", "data", "items")
# Documents, each with its place for messages.
Placed = Iterator[tuple[str, Document]]


class CorpusOptions(InputOptions):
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
            elif document.id != _derived_id(document.title, document.text):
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
    elif documents := beir_file(path, "corpus"):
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
        return beir_cases(path, options.split, problems) if has_judgments(path) else None
    kind = format_of(path, options.format)
    if kind in TREES and _brings_cases(TREES[kind](path, problems)):
        return build_cases(CaseFiles({}, problems).file_rows(path, kind), {}, problems)
    return None


def _hub_corpus(hub: HubSet, options: CorpusOptions) -> Corpus:
    hub.documents()  # fetches them
    return Corpus(
        options.shown,
        lambda problems: _RowDocuments(options.columns, problems).read(hub.documents()),
        lambda problems: hub.judged(problems, has_corpus=True) if hub.has_judgments else None,
        [],
    )


def _file_documents(
    path: Path, name: str, named_format: str | None, options: CorpusOptions, problems: Problems
) -> Placed:
    kind = format_of(path, named_format)
    table = _RowDocuments(options.columns, problems)
    if kind in TABLES:
        yield from table.read(
            TABLES[kind](path, TableSettings(table.header_score, problems, options.sheet))
        )
    elif kind in TREES:
        yield from table.read(
            _tree_rows(TREES[kind](path, problems), path, table.is_text, problems)
        )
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


def _field_of(name: str) -> str | None:
    key = name_key(name)
    return next(
        (f for f, groups in CORPUS_COLUMNS.items() if key in " ".join(groups).split()), None
    )


class _RowDocuments:
    def __init__(self, columns: Mapping[str, str | None], problems: Problems) -> None:
        self._mapping = columns
        self._problems = problems
        self._paths = column_paths(columns, problems)
        self._plans: dict[tuple[str, ...], dict[str, str]] = {}
        self._mapped: dict[str, str] | None = None

    def header_score(self, cells: Sequence[str]) -> int:
        named = {name_key(name) for pair in self._mapping.items() for name in pair if name}
        named |= {name_key(root_of(path)) for path in self._paths}
        return sum(bool(_field_of(c) or name_key(c) in named) for c in cells if len(c) < 100)

    def is_text(self, column: str) -> bool:
        opposite = [pair for pair in self._mapping.items() if column in pair]
        return _field_of(column) == "text" or any("text" in pair for pair in opposite)

    def read(self, rows: Iterable[RawRow]) -> Iterator[tuple[str, Document]]:
        """Each document with its place."""
        for row in rows:
            values = with_paths(self._paths, row, self._problems)
            layout = tuple(values)
            if layout not in self._plans:
                self._plans[layout] = self._plan(layout, row.place)
            try:
                yield row.place, self._document(values, self._plans[layout])
            except Unreadable as error:
                self._problems.add(row.place, str(error))

    def _plan(self, layout: tuple[str, ...], place: str) -> dict[str, str]:
        """Field to column. The first row settles which fields every row must have."""
        if self._mapped is None:
            self._mapped = mapped_columns(self._mapping, layout, CORPUS_COLUMNS, _field_of, place)
        plan = {field: column for column, field in self._mapped.items() if field in CORPUS_COLUMNS}
        free = [column for column in layout if column not in self._mapped]
        for field, groups in CORPUS_COLUMNS.items():
            for group in groups if field not in plan else ():
                found = [column for column in free if name_key(column) in group.split()]
                if len(found) > 1:
                    raise InputError(
                        f"{place}: {some_of(found)} could each be the document's {field}.",
                        f"Choose with `columns: {{{field}: {found[0]}}}` under `corpus`.",
                    )
                if found:
                    plan[field] = found[0]
                    break
        if self._is_of_questions(layout, plan):
            return {field: plan[field] for field in ("text", "title") if field in plan}
        if self._plans:
            first = next(iter(self._plans.values()))
            return plan | {"id": first["id"]} if "id" in first and "id" not in plan else plan
        if "text" not in plan:
            raise InputError(
                f"{place}: none of the columns ({some_of(layout, 20)}) is recognised as the text.",
                "Name it with `columns: {text: NAME}` under `corpus`.",
            )
        if "id" not in plan:
            self._problems.note(
                "no column is recognised as the id, so ids are made from the texts. "
                "Name one with `columns: {id: NAME}` under `corpus`."
            )
        return plan

    def _is_of_questions(self, columns: Iterable[str], plan: dict[str, str]) -> bool:
        """In a table of questions with their contexts, the id and the rest are the question's."""
        is_context = name_key(plan.get("text", "")) == "context" and not self._mapping
        return is_context and "question" in map(name_key, columns)

    def _document(self, values: dict[str, Any], plan: dict[str, str]) -> Document:
        # What a path takes from a column is not kept a second time, in the metadata.
        sources = {root_of(plan["text"])} - {*plan.values()} if "text" in plan else ()
        rest = {name: value for name, value in values.items() if name not in sources}
        found = {field: rest.pop(column, None) for field, column in plan.items()}
        if "text" not in found and not found.get("title"):
            raise Unreadable("the document has no text")
        text, title = scalar_text(found.get("text")), scalar_text(found.get("title")).strip()
        name = id_text(found["id"]).strip() if "id" in found else _derived_id(title, text)
        if not name:
            raise Unreadable("the document has no id")
        if "id" not in plan and self._is_of_questions(rest, plan):
            return Document(name, text, title)
        given = found.get("metadata")
        metadata = plain(unpacked(given), tidy) if not is_blank(given) else {}
        if not isinstance(metadata, dict):
            metadata = {plan["metadata"]: metadata}
        metadata |= {
            column: plain(value, tidy)
            for column, value in rest.items()
            if not is_blank(value) and name_key(column) not in ("embedding", "embeddings", "vector")
        }
        return Document(name, text, title, metadata)


def _derived_id(title: str, text: str) -> str:
    return "d-" + digest([title, text])[:16]


def _brings_cases(tree: Any) -> bool:
    """SQuAD and LlamaIndex's question-and-context pairs hold both documents and questions."""
    return is_squad(tree) or (isinstance(tree, dict) and {"corpus", "queries"} <= set(tree))


def _tree_rows(
    tree: Any, path: Path, is_text: Callable[[str], bool], problems: Problems
) -> Iterator[RawRow]:
    if is_squad(tree):
        return squad_paragraphs(tree, path, problems)
    if isinstance(tree, dict):
        wrapped = (tree[key] for key in _WRAPPERS if isinstance(tree.get(key), list | dict))
        tree = next(wrapped, tree)
    if isinstance(tree, list):
        return listed_rows(tree, path, problems)
    if not isinstance(tree, dict):
        raise InputError(f"{path} holds no documents.", "Give a list of {id, text}.")
    if any(isinstance(value, str) and is_text(name) for name, value in tree.items()):
        return listed_rows([tree], path, problems)
    return (
        RawRow(
            place_of(value, path, number),
            {"id": name, **(value if isinstance(value, dict) else {"text": value})},
        )
        for number, (name, value) in enumerate(tree.items(), 1)
    )
