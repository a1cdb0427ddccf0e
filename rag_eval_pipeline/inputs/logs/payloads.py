"""Finding the question, the answer and the documents in what an application logged.

A payload is text, a mapping, chat messages or a function's arguments, often written as JSON.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.column_names import name_key, value_under
from rag_eval_pipeline.inputs.formats.rows import id_text, is_blank
from rag_eval_pipeline.inputs.golden import relevance
from rag_eval_pipeline.inputs.golden.values import NOTHING, Cell, text_of
from rag_eval_pipeline.inputs.messages import ROLES, message_in
from rag_eval_pipeline.inputs.problems import Unreadable
from rag_eval_pipeline.inputs.replies import described_source
from rag_eval_pipeline.records import Source, Turn

# What a tool writes where it has not kept the text, could not write it down, or has cut its JSON.
_WITHHELD = re.compile(
    r"undefined|\W*|[\W_]+(redacted|hidden|masked).*|\[object object\]|<[\w.]+ object at \w+>"
    r"""|(\[*\{\s*["']|\[\w+\().*[^?]""",
    re.DOTALL,
)
# Beside one of these keys, a text is a document that is being indexed.
_OF_A_DOCUMENT = frozenset({"pagecontent", "embedding", "title", "filename", *names.DOCUMENT_IDS})
_DOCUMENT_TEXTS = (*names.TEXT_KEYS, "body", "title")
# With a space, a question mark or letters of a script that has no spaces.
_WORDED = re.compile(r"\S\s+\S|[?？]|[^\x00-\u052f]")


def question_key(keys: list[str]) -> str | None:
    """Which of these keys or columns holds the question."""
    for key in keys:
        if (meaning := names.meaning_of(key)) and meaning.clear and meaning.field == "question":
            return key
    ending = (key for key in keys if name_key(key).endswith(("question", "query")))
    return next(ending, None) or _first_named(keys, names.LOGGED_QUESTION)


def answer_key(keys: list[str]) -> str | None:
    """Which of these keys or columns holds the system's answer."""
    said = (key for key in keys if names.SAID_OR_MEANT.fullmatch(name_key(key)))
    usual = _first_named(keys, names.LOGGED_ANSWER) or next(said, None)
    return next(filter(names.is_answer, keys), usual)


def sources_key(keys: list[str]) -> str | None:
    """Which of these keys or columns holds what was retrieved."""
    return next(filter(names.is_retrieved, keys), None) or _first_named(keys, names.LOGGED_SOURCES)


def is_reply(row: dict[str, Any]) -> bool:
    """Whether a row of a chat log is a message that no user wrote."""
    return ROLES.get(str(value_under(row, ("role", "sender", "author"))).lower(), "user") != "user"


def conversation_in(payload: Any) -> list[Turn]:
    """The turns up to the user's last question; none where the payload holds no question."""
    value = as_data(payload)
    if turns := _turns(value):
        return [*turns[:-1], Turn(turns[-1].question)] if _said(turns[-1].question) else []
    if isinstance(value, dict):
        return _conversation_in_mapping(value)
    if isinstance(value, list):
        return _conversation_in_arguments(value)
    return [Turn(text)] if (text := _said(value)) else []


def with_history(turns: list[Turn], values: dict[str, Any]) -> list[Turn]:
    """A lone question, after the history that stands beside it in `values`."""
    keys = [key for key in values if names.field_of(key) == "history"]
    return [*_turns(as_data(values[keys[0]])), *turns] if keys and len(turns) == 1 else turns


def answer_in(payload: Any) -> str:
    """The system's answer, or nothing."""
    value = as_data(payload)
    if said := [text for role, text in _messages(value) if role == "assistant" and text]:
        return said[-1]
    if isinstance(value, dict):
        return answer_in(value[key]) if (key := answer_key([*value])) else ""
    if isinstance(value, list):
        return answer_in(value[0]) if len(value) == 1 else ""
    return _said(value)


def sources_in(payload: Any) -> tuple[Source, ...]:
    """The documents of a retriever's output or of a cell, leaving out those without an id."""
    value = as_data(payload)
    if isinstance(value, dict):
        return sources_in(value[key]) if (key := sources_key([*value])) else ()
    if not isinstance(value, list):
        with suppress(Unreadable):
            listed = relevance.documents(value, Cell(lambda remark: None, flat=True, plural=True))
            value = [id_ for id_, _ in listed]
    return tuple(filter(None, map(_source, value if isinstance(value, list) else ())))


def _said(value: Any) -> str:
    text = text_of(value)
    return "" if text.lower() in NOTHING or _WITHHELD.fullmatch(text.lower()) else text


def _conversation_in_mapping(values: dict[str, Any]) -> list[Turn]:
    filled = {key: value for key, value in values.items() if isinstance(value, str | list | dict)}
    if not _OF_A_DOCUMENT.isdisjoint(map(name_key, values)):
        filled = {key: filled[key] for key in filled if name_key(key) not in _DOCUMENT_TEXTS}
    while key := question_key([*filled]):
        if turns := conversation_in(filled.pop(key)):
            return with_history(turns, values)
    # A function may call its argument anything.
    texts = [value for value in filled.values() if isinstance(value, str)]
    return _question_among(texts, asks_only=len(filled) > 1)


def _conversation_in_arguments(arguments: list[Any]) -> list[Turn]:
    texts = [item for item in arguments if isinstance(as_data(item), str)]
    nested = (item for item in map(as_data, arguments) if isinstance(item, list | dict))
    return _question_among(texts) or next(filter(None, map(conversation_in, nested)), [])


def _question_among(texts: list[str], asks_only: bool = False) -> list[Turn]:
    """Without a telling name, only its wording tells a question from a user's id or name."""
    worded = [text for text in texts if _WORDED.search(text) and not asks_only]
    found = [text for text in texts if text.rstrip().endswith(("?", "？"))] or worded
    return conversation_in(found[0]) if len(found) == 1 else []


def _first_named(keys: list[str], wanted: tuple[str, ...]) -> str | None:
    by_name = {name_key(key): key for key in keys}
    return next((by_name[name] for name in wanted if name in by_name), None)


def _turns(value: Any) -> list[Turn]:
    turns: list[Turn] = []
    for role, text in _messages(value):
        if role == "user" and text:
            turns.append(Turn(text))
        elif role == "assistant" and text and turns:
            turns[-1] = Turn(turns[-1].question, text)
    return turns


def _messages(value: Any) -> Iterator[tuple[str, str]]:
    if message := message_in(value):
        yield message
    elif isinstance(value, list):
        for item in value:
            yield from _messages(item)


def _source(item: Any) -> Source | None:
    if not isinstance(item, dict):
        name = "" if isinstance(item, list) else id_text(item).strip()
        # A bare sentence is a passage, and no id.
        return Source(name) if 0 < len(name.split()) < 8 and not name.endswith(".") else None
    source = described_source({key.removeprefix("document."): item[key] for key in item})
    id_, text = source.get("id"), source.get("text")
    if is_blank(id_) or isinstance(id_, list | dict):
        return None
    return Source(id_text(id_), text=text if isinstance(text, str) and text else None)


@dataclass(frozen=True, slots=True)
class LoggedQuestion:
    """A question that a user asked, with what the system replied and what the user made of it."""

    question: str
    history: tuple[Turn, ...] = ()
    answer: str = ""
    sources: tuple[Source, ...] = ()
    # True for a thumbs-up, and False for a thumbs-down.
    liked: bool | None = None
    # A table's own id for the row.
    id: str = ""
    # A table of totals says how often the question was asked.
    times: int = 1
