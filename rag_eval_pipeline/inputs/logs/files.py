"""Reading logs from files and folders: traces, or tables with a row for each question."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import ConfigError, InputError, some_of, suggest
from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_data, unquoted
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.feedback import is_feedback, is_unread, read_votes
from rag_eval_pipeline.inputs.formats.json_files import place_of
from rag_eval_pipeline.inputs.formats.rows import RawRow, id_text, is_blank, number_of, scalar_text
from rag_eval_pipeline.inputs.formats.tables import TABLES, TREES, TableSettings, format_of
from rag_eval_pipeline.inputs.golden.values import NOTHING
from rag_eval_pipeline.inputs.logs.payloads import (
    LoggedQuestion,
    answer_in,
    answer_key,
    conversation_in,
    is_reply,
    question_key,
    sources_in,
    sources_key,
    with_history,
)
from rag_eval_pipeline.inputs.logs.traces import Rating, Span, exchanges_of, tracer_of
from rag_eval_pipeline.inputs.names import LOGGED_COUNTS
from rag_eval_pipeline.inputs.paths import column_value, root_of
from rag_eval_pipeline.inputs.problems import Problems, Unreadable
from rag_eval_pipeline.inputs.text import check_readable, first_line, read_lines

# Formats with one question a line.
_LINES = ("txt", "log", "")
_WRAPPERS = (
    *("data", "items", "rows", "records", "logs", "entries", "events", "results"),
    *("questions", "queries", "runs", "traces", "spans", "observations", "scores"),
)


def _first(test: Callable[[str], bool]) -> Callable[[list[str]], str | None]:
    return lambda columns: next(filter(test, columns), None)


# Each field, and how its column is found. An earlier field has the first choice.
_FIELDS: dict[str, Callable[[list[str]], str | None]] = {
    "question": question_key,
    "answer": answer_key,
    "sources": sources_key,
    "feedback": _first(is_feedback),
    "id": _first(lambda column: names.field_of(column) == "id"),
    "count": _first(lambda column: name_key(column) in LOGGED_COUNTS),
}


@dataclass
class QueryLog:
    """What the files held."""

    exchanges: list[LoggedQuestion] = dataclasses.field(default_factory=list)
    # The tracing tools that wrote them, or "table".
    kinds: list[str] = dataclasses.field(default_factory=list)
    # For a table: field to column.
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    warnings: list[str] = dataclasses.field(default_factory=list)


def read_log(
    paths: Sequence[Path],
    columns: dict[str, str] | None = None,
    *,
    format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> QueryLog:
    """Spans and their scores may lie in different files. All problems come in one InputError.

    `columns` maps a field to its column, where that is not recognised.
    """
    given = columns or {}
    for name in given.keys() - _FIELDS.keys():
        raise ConfigError(f"A log has no field '{name}'.", suggest(name, _FIELDS))
    problems = Problems(", ".join(map(str, paths)), encoding=encoding)
    reading = TableSettings(lambda cells: _header_score(cells, given), problems, sheet)
    log, traced = QueryLog(), list[Span | Rating]()
    for path in _files(paths):
        plain = []
        for row in _rows(path, format, reading):
            kind, reader = tracer_of(tuple(row.values)) or ("table", None)
            log.kinds += [kind] * (kind not in log.kinds)
            try:
                traced += reader(row.values) if reader else ()
            except Unreadable as error:
                problems.add(row.place, str(error))
            plain += [] if reader else [row]
        problems.raise_if_any()
        if plain:
            log.columns = _table_columns(plain, given, str(path))
            log.exchanges += _table_questions(plain, log.columns, problems)
    spans = [item for item in traced if isinstance(item, Span)]
    ratings = [item for item in traced if isinstance(item, Rating)]
    try:
        log.exchanges += exchanges_of(spans, ratings, given, problems)
    except Unreadable as error:
        problems.add(problems.source, str(error))
    problems.raise_if_any()
    if not log.exchanges:
        raise InputError(
            f"No question was found in {problems.source}.",
            "Traces hold it only if the application records content. If it is there under a name "
            "of your own, pass --column question=NAME."
            if spans
            else "Give a log with at least one question.",
        )
    log.warnings = problems.warnings
    return log


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            known = {*TABLES, *TREES, *_LINES} - {""}
            inside = (file for file in sorted(path.rglob("[!.~]*")) if file.is_file())
            yield from (file for file in inside if format_of(file) in known)
        else:
            check_readable(path)
            yield path


def _rows(path: Path, named_format: str | None, reading: TableSettings) -> Iterator[RawRow]:
    kind, problems = format_of(path, named_format), reading.problems
    if kind in _LINES and not named_format and first_line(path, problems).startswith("{"):
        kind = "jsonl"
    if kind in TREES:
        yield from _rows_within(TREES[kind](path, problems), path)
    elif kind in TABLES:
        for row in TABLES[kind](path, reading):
            # Each line may be one page of an API's replies.
            yield from [row] if row.flat else _rows_within(row.values, path, place=row.place)
    elif kind in _LINES:
        for number, line in read_lines(path, problems):
            if line.strip():
                yield RawRow(f"{path}, line {number}", {"question": line})
    else:
        raise InputError(
            f"A log cannot be read from the format '{kind}'.",
            f"Set --format to one of: {', '.join([*TREES, *TABLES])}, txt.",
        )


def _rows_within(tree: Any, path: Path, number: int = 1, place: str = "") -> Iterator[RawRow]:
    """The records of a list, or of a wrapper such as {"data": […]}."""
    if isinstance(tree, list):
        for at, item in enumerate(tree, 1):
            yield from _rows_within(item, path, at, place)
    elif isinstance(tree, dict):
        record = {str(key): value for key, value in tree.items()}
        wrapped = [
            key for key in record if name_key(key) in _WRAPPERS and type(record[key]) is list
        ]
        if wrapped and not (tracer_of(tuple(record)) or question_key([*record.keys() - wrapped])):
            yield from _rows_within([record[key] for key in wrapped], path, place=place)
        else:
            yield RawRow(place or place_of(tree, path, number), record)
    elif tree is not None:
        yield RawRow(place or place_of(tree, path, number), {"question": tree})


def _header_score(cells: Sequence[str], given: dict[str, str]) -> int:
    short = [cell for cell in cells if len(cell.split()) < 4]
    if tracer_of(tuple(short)):
        return len(short)
    named = {name_key(name) for path in given.values() for name in (path, root_of(path))}
    known = (name_key(cell) in named or any(f([cell]) for f in _FIELDS.values()) for cell in short)
    return sum(known) if "question" in given or question_key(short) else 0


def _table_columns(rows: Sequence[RawRow], given: dict[str, str], source: str) -> dict[str, str]:
    """Field to column or path. Raises where there is no question, or a given column is absent."""
    columns = list(dict.fromkeys(column for row in rows for column in row.values))
    for path in given.values():
        if all(column_value(row.values, path) is None for row in rows):
            raise InputError(f"{source} has no column '{path}'.", suggest(path, columns))
    chosen = dict(given)
    for field, find in _FIELDS.items():
        if field not in chosen and (
            found := find([c for c in columns if c not in chosen.values()])
        ):
            chosen[field] = found
    if "question" not in chosen:
        raise InputError(
            f"None of the columns of {source} ({some_of(columns, 20)}) is recognised as the "
            "question.",
            "Name it with --column question=NAME.",
        )
    return chosen


def _table_questions(
    rows: Sequence[RawRow], columns: dict[str, str], problems: Problems
) -> Iterator[LoggedQuestion]:
    """A row without a question is left out with a warning. A bot's message needs no warning."""
    cells = {field: _column(rows, path) for field, path in columns.items()}

    def cell(at: int, field: str) -> Any:
        return cells[field][at] if field in cells else None

    said = cells.get("feedback", [None] * len(rows))
    votes = read_votes(columns.get("feedback", ""), said)
    if all(vote is None for vote in votes) and not all(map(is_blank, said)):
        problems.note(f"'{columns['feedback']}' holds no clear thumbs-up or thumbs-down.")
    for at, (row, liked) in enumerate(zip(rows, votes, strict=True)):
        if is_unread(said[at]):
            problems.note(f"'{columns['feedback']}' is no thumbs-up or thumbs-down.", row.place)
        if is_reply(row.values):
            continue
        try:
            turns = conversation_in(cell(at, "question"))
            if not turns:
                problems.note("a row holds no question, and is left out.", row.place)
                continue
            *history, last = with_history(turns, row.values)
            # A service's whole reply may be logged in one cell.
            reply = as_data(cell(at, "answer"))
            found = cell(at, "sources") or (reply if isinstance(reply, dict) else None)
            yield LoggedQuestion(
                *(last.question, tuple(history), answer_in(reply)),
                *(sources_in(found), liked, id_text(cell(at, "id")).strip()),
                times=_count(cell(at, "count")),
            )
        except Unreadable as error:
            problems.add(row.place, str(error))


def _column(rows: Sequence[RawRow], path: str) -> list[Any]:
    """Where a tool wrote the texts as JSON, the quotes are its own. A user's quotes stay."""
    cells = [column_value(row.values, path) for row in rows]
    texts = [cell for cell in map(as_data, cells) if isinstance(cell, str) and cell not in NOTHING]
    quoted = sum(unquoted(text) != text for text in texts)
    if quoted <= sum(not is_blank(text) for text in texts) / 2:
        return cells
    return [unquoted(cell) if isinstance(cell, str) else cell for cell in cells]


def _count(value: Any) -> int:
    """A whole number, however its thousands are grouped; 1 for anything else."""
    text = re.sub(r"[\s,.'’_](?=\d{3}(?!\d|[eE]))", "", scalar_text(value).strip())
    return max(round(number_of(text) or 1), 1)
