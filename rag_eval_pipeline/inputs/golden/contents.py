"""What a column holds, for the names that do not say."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.formats.rows import Row, is_blank, number_of
from rag_eval_pipeline.inputs.golden import values
from rag_eval_pipeline.inputs.names import Meaning
from rag_eval_pipeline.inputs.paths import root_of
from rag_eval_pipeline.inputs.problems import Problems

_SAMPLE = 200
_FILE = r"[^\n]{0,200}\w\.(?:md|mdx|txt|rst|html?|pdf|docx?|pptx?|xlsx?)(?:#\S*)?"
_DOCUMENT_NAME = re.compile(rf"{_FILE}|(?:doc|document|chunk)[-_]?\d\S*", re.IGNORECASE)
# A `source` of these says where the question came from, and names no document.
_PROVENANCE = re.compile(
    r"(manual|human|synthetic|generated|llm|curated|expert|user|prod(uction)?|seed|hand|real|logs?"
    r"|ticket|slack)([ _-][^./]*)?",
    re.IGNORECASE,
)
# Teams use these for reference answers and for expected documents alike.
_ANSWER_OR_DOCUMENT = {
    *("groundtruth", "groundtruths", "truth", "expected", "gold", "target"),
    *("reference", "references"),
}
# Beside the project's own field names, these are usually remarks.
_REMARKS = {"source", "url", "uri", "file", "path", "context", "evidence", "conversation"}
_OWN_NAMES = {"answers", "relevant", "relevant_chunks", "required_evidence"}


def filled(column: str, rows: Sequence[Row]) -> Iterator[Any]:
    cells = (row.values.get(column) for row in rows)
    return (value for value in cells if not is_blank(value) and value not in ([], "[]"))


def sample_of(column: str, rows: Sequence[Row]) -> list[Any]:
    return [as_data(value) for value in islice(filled(column, rows), _SAMPLE)]


def holds_documents(column: str, rows: Sequence[Row]) -> bool:
    """Whether most of the column's values are the names of files or documents."""
    sample = [value for value in sample_of(column, rows) if str(value) not in values.NOTHING]
    return sum(map(_names_documents, sample)) > len(sample) / 2


def meaning_in(
    column: str, columns: Sequence[str], rows: Sequence[Row], problems: Problems
) -> Meaning | None:
    """What the column's name says, corrected by what the column holds."""
    meaning = names.meaning_of(column)
    for path, field in names.PATHS.items():
        if meaning and (field, root_of(path)) == (meaning.field, column) and path in columns:
            return None  # the path takes the label out of it
    if meaning is None or meaning.key.endswith(("id", "ids")) or column in names.PATHS:
        return meaning
    sample = sample_of(column, rows)

    def share(test: Callable[[Any], object]) -> float:
        return sum(bool(test(value)) for value in sample) / (len(sample) or 1)

    if unread := _why_unread(column, meaning, sample, rows):
        problems.note(f"'{column}' {unread}, so it is kept as metadata.")
        return None
    is_origin = bool(names.ORIGIN.fullmatch(meaning.key))
    if (
        (is_origin or meaning.key in _REMARKS)
        and not holds_documents(column, rows)
        and share(_is_long) <= 0.5
    ):
        if meaning.key == "source" and share(lambda v: _PROVENANCE.fullmatch(_first_text(v))):
            return None
        if is_origin or _has_own_shape(columns, rows):
            problems.note(
                f"'{column}' is kept as metadata. If it is a label, set "
                f"`columns: {{{meaning.field}: {column}}}`."
            )
            return None
        if meaning.key == "source" and len(sample) > 2 and share(lambda v: v == sample[0]) == 1:
            problems.doubt(column, "metadata", "It is the same in every case")
    if meaning.key in _ANSWER_OR_DOCUMENT and share(_only_names_documents) == 1:
        problems.note(f"'{column}' holds names of documents, so it is read as `relevant`.")
        return meaning._replace(field="relevant")
    if meaning.key == "relevant" and share(_is_grade) == 1 and any(map(names.is_judged, columns)):
        return meaning._replace(field="grades")
    if meaning.key == "relevant" and share(lambda v: str(v).lower() in values.WORD_GRADES) == 1:
        problems.doubt(column, "metadata", "It holds truth values, and no ids of documents")
    if meaning.key == "relevance" and share(lambda value: isinstance(value, dict)) == 1:
        return meaning._replace(field="relevant")
    if meaning.key == "turns" and not share(lambda value: isinstance(value, list)):
        return None
    if meaning.key == "label" and share(_is_grade) < 1:
        return None
    is_open = meaning.field in ("relevant", "relevant_chunks") and meaning.key != "relevant"
    if is_open and share(is_prose) > 0.5:
        problems.note(f"'{column}' holds sentences, so it is read as passages and not as ids.")
        return meaning._replace(field="relevant_passages")
    return meaning


def _why_unread(
    column: str, meaning: Meaning, sample: list[Any], rows: Sequence[Row]
) -> str | None:
    """Why a column that has the name of a text does not hold that text."""
    is_passages = meaning.field == "relevant_passages"
    # promptfoo loads such a variable from the file.
    may_load = is_passages or (column.startswith("vars.") and meaning.field != "relevant")
    if may_load and any(_first_text(value).startswith("file://") for value in sample):
        return "points to files with file://, which are not opened"
    if is_passages and not meaning.clear and any(map(_is_titled_sentences, sample)):
        return "holds titles with sentences, which in HotpotQA's layout include distractors"
    stem = column.rstrip("0123456789_ ")
    if stem != column and any(type(as_data(one)) is list for one in filled(stem, rows)):
        return f"is numbered, yet '{stem}' is a list by itself"
    return None


def _is_titled_sentences(value: Any) -> bool:
    match value:
        case {"title": list(), "sentences": list()} | [[str(), list()], *_]:
            return True
    return False


def _first_text(value: Any) -> str:
    first = value[0] if isinstance(value, list) and value else value
    if (
        isinstance(first, dict)
        and values.pick(first, ("id", "docuri", *names.DOCUMENT_IDS)) is None
    ):
        first = values.pick(first, values.TEXT_KEYS)
    return first.strip() if isinstance(first, str) else ""


def _names_documents(value: Any) -> bool:
    return bool(_DOCUMENT_NAME.fullmatch(_first_text(value))) and not is_prose(value)


def _only_names_documents(value: Any) -> bool:
    """An answer may well end in a file's name."""
    return _names_documents(value) and (
        isinstance(value, list) or " " not in _first_text(value).replace(", ", "").replace("; ", "")
    )


def _has_own_shape(columns: Sequence[str], rows: Sequence[Row]) -> bool:
    is_squad = "answer_start" in str(rows[0].values.get("answers"))
    return "question" in columns and not _OWN_NAMES.isdisjoint(columns) and not is_squad


def _is_grade(value: Any) -> bool:
    return number_of(value) in range(-9, 10) or str(value).strip().lower() in values.WORD_GRADES


def _is_long(value: Any) -> bool:
    return len(_first_text(value).encode()) > 150


def is_prose(value: Any) -> bool:
    text = _first_text(value)
    longest = max(len(part.split()) for part in re.split(r"[;|\n]|\.\w{2,4}\b", text))
    words = longest - text.count(",")
    return words >= 14 or (words >= 4 and text.endswith(".")) or "。" in text
