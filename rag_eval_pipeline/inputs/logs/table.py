"""A log that has one row for each question."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rag_eval_pipeline.errors import InputError, some_of, suggest
from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_data, unquoted
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.feedback import is_feedback, is_unread, read_votes
from rag_eval_pipeline.inputs.formats.rows import Row, id_text, is_blank, number_of, scalar_text
from rag_eval_pipeline.inputs.golden.values import NOTHING
from rag_eval_pipeline.inputs.logs import payloads
from rag_eval_pipeline.inputs.logs.exchange import Exchange
from rag_eval_pipeline.inputs.paths import column_value
from rag_eval_pipeline.inputs.problems import Problems, Unreadable

_COUNTS = ("count", "frequency", "freq", "times", "searches", "totalsearches", "occurrences")


def _first(test: Callable[[str], bool]) -> Callable[[list[str]], str | None]:
    return lambda columns: next(filter(test, columns), None)


# Each field, and how its column is found. An earlier field has the first choice.
FIELDS: dict[str, Callable[[list[str]], str | None]] = {
    "question": payloads.question_key,
    "answer": payloads.answer_key,
    "sources": payloads.sources_key,
    "feedback": _first(is_feedback),
    "id": _first(lambda column: names.field_of(column) == "id"),
    "count": _first(lambda column: name_key(column) in _COUNTS),
}


def table_columns(rows: Sequence[Row], given: dict[str, str], source: str) -> dict[str, str]:
    """Field to column or path. Raises where there is no question, or a given column is absent."""
    columns = list(dict.fromkeys(column for row in rows for column in row.values))
    for path in given.values():
        if all(column_value(row.values, path) is None for row in rows):
            raise InputError(f"{source} has no column '{path}'.", suggest(path, columns))
    chosen = dict(given)
    for field, find in FIELDS.items():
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


def table_exchanges(
    rows: Sequence[Row], columns: dict[str, str], problems: Problems
) -> Iterator[Exchange]:
    """A row without a question is left out with a warning, and a chat's own message without."""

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
        if payloads.is_reply(row.values):
            continue
        try:
            turns = payloads.conversation_in(cell(at, "question"))
            if not turns:
                problems.note("a row holds no question, and is left out.", row.place)
                continue
            *history, last = payloads.with_history(turns, row.values)
            # A service's whole reply may be logged in one cell.
            reply = as_data(cell(at, "answer"))
            found = cell(at, "sources") or (reply if isinstance(reply, dict) else None)
            yield Exchange(
                *(last.question, tuple(history), payloads.answer_in(reply)),
                *(payloads.sources_in(found), liked, id_text(cell(at, "id")).strip()),
                times=_count(cell(at, "count")),
            )
        except Unreadable as error:
            problems.add(row.place, str(error))


def _column(rows: Sequence[Row], path: str) -> list[Any]:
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
