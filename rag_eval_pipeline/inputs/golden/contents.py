"""What a column holds, for the names that do not say. In doubt, the user is asked."""

import difflib
import json
import re
import string
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.column_names import name_key, value_under, words_of
from rag_eval_pipeline.inputs.formats.rows import RawRow, is_blank, number_of
from rag_eval_pipeline.inputs.golden import values
from rag_eval_pipeline.inputs.names import Meaning
from rag_eval_pipeline.inputs.paths import root_of
from rag_eval_pipeline.inputs.problems import Problems, excerpt
from rag_eval_pipeline.records import LABELS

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
_SCORED = (*LABELS, "answerable", "unanswerable", "history", "filters")
_MOST_COLUMNS = 200
_FLAGS = ("true", "false", "0", "1")
_SOUNDS_LIKE_LABEL = re.compile(
    "expect|gold|truth|relevant|reference|correct|required|alias|altans|keyword|criteria|guideline"
    "|pattern|schema$|^exclude|^restricted|notallowed"
)
_OTHER_GRADES = re.compile("rating|judge?ment|relevancy|gain|qrel|verdict")
# A name that ends in one of these words tells something about a case or a label, and is neither.
_ABOUT = re.compile(
    "(id|type|kind|format|style|count|length|by|author|owner|language|lang|date|time|timestamp|at"
    "|note|comment|remark|description|reason|category|topic|domain|intent|difficulty|level|group"
    "|status|name|version|model|score|start|index|user|feedback|tool|scenario|outcome|persona)s?"
)


def filled(column: str, rows: Sequence[RawRow]) -> Iterator[Any]:
    cells = (row.values.get(column) for row in rows)
    return (value for value in cells if not is_blank(value) and value not in ([], "[]"))


def sample_of(column: str, rows: Sequence[RawRow]) -> list[Any]:
    return [as_data(value) for value in islice(filled(column, rows), _SAMPLE)]


def _holds_documents(column: str, rows: Sequence[RawRow]) -> bool:
    """Whether most of the column's values are the names of files or documents."""
    sample = [value for value in sample_of(column, rows) if str(value) not in values.NOTHING]
    return sum(map(_names_documents, sample)) > len(sample) / 2


def meaning_in(
    column: str, columns: Sequence[str], rows: Sequence[RawRow], problems: Problems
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
        and not _holds_documents(column, rows)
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
    column: str, meaning: Meaning, sample: list[Any], rows: Sequence[RawRow]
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
    if stem != column and any(type(as_data(value)) is list for value in filled(stem, rows)):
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
        and value_under(first, ("id", "docuri", *names.DOCUMENT_IDS)) is None
    ):
        first = value_under(first, values.TEXT_KEYS)
    return first.strip() if isinstance(first, str) else ""


def _names_documents(value: Any) -> bool:
    return bool(_DOCUMENT_NAME.fullmatch(_first_text(value))) and not is_prose(value)


def _only_names_documents(value: Any) -> bool:
    """An answer may well end in a file's name."""
    return _names_documents(value) and (
        isinstance(value, list) or " " not in _first_text(value).replace(", ", "").replace("; ", "")
    )


def _has_own_shape(columns: Sequence[str], rows: Sequence[RawRow]) -> bool:
    is_squad = "answer_start" in str(rows[0].values.get("answers"))
    return "question" in columns and not _OWN_NAMES.isdisjoint(columns) and not is_squad


def _is_grade(value: Any) -> bool:
    return number_of(value) in range(-9, 10) or str(value).strip().lower() in values.WORD_GRADES


def _is_long(value: Any) -> bool:
    return len(_first_text(value).encode()) > 150


def is_prose(value: Any) -> bool:
    """Whether a cell's first text reads like a sentence, and not like ids or file names."""
    text = _first_text(value)
    longest = max(len(part.split()) for part in re.split(r"[;|\n]|\.\w{2,4}\b", text))
    words = longest - text.count(",")
    return words >= 14 or (words >= 4 and text.endswith(".")) or "。" in text


def look_at_unread(
    unread: Sequence[str],
    read: Collection[str],
    mapped: Collection[str],
    rows: Sequence[RawRow],
    problems: Problems,
) -> None:
    """Records a doubt for each unread column that may hold a label or a check.

    `read` are the fields that other columns give, and `mapped` those that `columns` names.
    """
    given = {*read, *mapped}
    # One kind of label for the retrieval is enough, and beside results any of them may be results.
    has_retrieval_label = not given.isdisjoint(names.RETRIEVAL_LABELS)
    if has_retrieval_label or "required_evidence" in given or any(map(names.is_retrieved, unread)):
        given |= {*names.RETRIEVAL_LABELS, "required_evidence"}
    if given & {"answerable", "unanswerable"}:
        given |= {"answerable", "unanswerable"}
    for column in unread[:_MOST_COLUMNS]:
        key = name_key(column.rpartition(".")[2])
        may_grade = names.field_of(column) == "grades" or _OTHER_GRADES.fullmatch(key)
        if may_grade and has_retrieval_label and "grades" not in given:
            if any(map(values.says_irrelevant, filled(column, rows))):
                why = "Unless it is read, what it judges irrelevant counts as relevant"
                problems.doubt(column, "grades", why)
        elif names.meaning_of(column) or column.startswith("__"):
            continue
        elif misspelt := set(_one_slip_from(key)).difference(mapped):
            problems.add(
                next(row.place for row in rows if column in row.values),
                f"'{column}' looks like a misspelling of `{min(misspelt)}`; correct it, or keep "
                f"it as metadata with `columns: {{{column}: metadata}}`",
            )
        elif names.is_demand(column):
            problems.doubt(column, _likely_check(column, rows), "It looks like a check")
        elif not _may_be_label(column, rows):
            continue
        elif (field := _likely_label(column, key, rows)) and field not in given:
            problems.doubt(column, field, "It looks like a label")
        elif _SOUNDS_LIKE_LABEL.search(key):
            problems.note(
                f"'{column}' is kept as metadata. If it is a label, map it with `columns`."
            )


def suggested_fields(columns: Sequence[str], rows: Sequence[RawRow]) -> dict[str, str]:
    """A field for each column, for the block that the user checks. No case is read this way."""
    fields: dict[str, str] = {}
    for column in columns:
        cells = sample_of(column, rows)
        sample = [str(value).strip() for value in cells]
        is_free_text = _may_be_label(column, rows) and len(set(sample)) > 0.8 * len(sample)
        if sum(text.rstrip("'}]").endswith(("?", "？", "؟")) for text in sample) > len(sample) / 2:
            field = "question"
        elif is_free_text and any(re.search(r"[^\W\d]", text) for text in sample):
            is_listed = all(isinstance(value, list) and is_prose(value) for value in cells)
            has_text = {"answers", "relevant_passages"} & {*fields.values()}
            text = "metadata" if has_text else "relevant_passages" if is_listed else "answers"
            field = _likely_label(column, "", rows) or text
        else:
            field = "metadata"
        fields[column] = "metadata" if field in fields.values() else field
    return fields


def block_to_paste(fields: Mapping[str, str], rows: Sequence[RawRow]) -> str:
    """A `columns` block for these columns and their fields, with a value of each."""
    lines = ["columns:"]
    for column, field in fields.items():
        key = (
            column
            if re.fullmatch(r"[^\W\d][\w .]*", column)
            else json.dumps(column, ensure_ascii=False)
        )
        lines.append(f"  {key}: {field}  # {excerpt(next(filled(column, rows), ''), 40)}")
    return (
        "Check this block, with `metadata` for what is no label, and put it in the suite beside "
        "`cases`. As flags, it is --column NAME=FIELD.\n" + "\n".join(lines)
    )


def _may_be_label(column: str, rows: Sequence[RawRow]) -> bool:
    words = words_of(column) or [""]
    is_aside = _ABOUT.fullmatch(words[-1]) and not (
        words[-1].startswith(("id", "name")) and names.likely_field(column)
    )
    is_output = names.is_answer(column) or names.is_retrieved(column) or column.startswith("__")
    # A column with a known name was left unread for a reason, except that `label` is no grade.
    is_known = names.field_of(column) not in (None, "grades")
    return not (is_aside or is_output or is_known) and bool(sample_of(column, rows))


def _likely_label(column: str, key: str, rows: Sequence[RawRow]) -> str | None:
    if _holds_documents(column, rows):
        return "relevant"
    own = [field for field in _SCORED if field[:2] == key[:2] and abs(len(field) - len(key)) < 3]
    near = difflib.get_close_matches(key, own, n=1, cutoff=0.75)
    field = near[0] if near else names.likely_field(column)
    if field in ("answerable", "unanswerable"):
        return field if _holds_only(values.TRUTHS, column, rows) else None
    if _holds_only(_FLAGS, column, rows):
        return None
    is_text = field in names.RETRIEVAL_LABELS and any(map(is_prose, sample_of(column, rows)))
    return "relevant_passages" if is_text else field


def _holds_only(words: Collection[str], column: str, rows: Sequence[RawRow]) -> bool:
    return all(str(value).casefold() in words for value in sample_of(column, rows))


def _likely_check(column: str, rows: Sequence[RawRow]) -> str:
    if _holds_only(_FLAGS, column, rows):
        return "metadata"
    is_negative = re.search("not|never|forbid|ban|block|black|deny|prohib|disallow", column.lower())
    return "must_not_contain" if is_negative else "must_contain"


def _one_slip_from(key: str) -> Iterator[str]:
    """The labels that the key names with a letter added, dropped or changed, or two swapped."""
    for at in range(len(key)) if 5 <= len(key) <= 40 and not key[-1].isdigit() else ():
        start, rest = key[:at], key[at:]
        ends = [letter + end for letter in string.ascii_lowercase for end in (rest, rest[1:])]
        for end in (rest[1:], rest[1:2] + rest[:1] + rest[2:], *ends):
            meant = names.meaning_of_key(start + end)
            is_telling = meant and (meant.clear or meant.key in ("answer", "sources", "reference"))
            if meant and is_telling and meant.field in _SCORED and len(meant.key) > 5:
                yield meant.field
