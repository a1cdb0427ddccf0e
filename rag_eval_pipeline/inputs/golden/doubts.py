"""Columns that may hold a label and are not read as one. The user says what they are."""

import difflib
import json
import re
import string
from collections.abc import Collection, Iterator, Mapping, Sequence

from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.column_names import name_key, words_of
from rag_eval_pipeline.inputs.formats.rows import Row
from rag_eval_pipeline.inputs.golden import values
from rag_eval_pipeline.inputs.golden.contents import filled, holds_documents, is_prose, sample_of
from rag_eval_pipeline.inputs.problems import Problems, excerpt

_SCORED = (*names.LABELS, "answerable", "unanswerable", "history", "filters")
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


def look_at_unread(
    unread: Sequence[str],
    read: Collection[str],
    mapped: Collection[str],
    rows: Sequence[Row],
    problems: Problems,
) -> None:
    """`read` are the fields that other columns give, and `mapped` those that `columns` names."""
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


def suggested_fields(columns: Sequence[str], rows: Sequence[Row]) -> dict[str, str]:
    """A first guess for a block that the user checks. Nothing is read on its strength."""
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


def block_to_paste(fields: Mapping[str, str], rows: Sequence[Row]) -> str:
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


def _may_be_label(column: str, rows: Sequence[Row]) -> bool:
    words = words_of(column) or [""]
    is_aside = _ABOUT.fullmatch(words[-1]) and not (
        words[-1].startswith(("id", "name")) and names.likely_field(column)
    )
    is_output = names.is_answer(column) or names.is_retrieved(column) or column.startswith("__")
    # A column with a known name was left unread for a reason, except that `label` is no grade.
    is_known = names.field_of(column) not in (None, "grades")
    return not (is_aside or is_output or is_known) and bool(sample_of(column, rows))


def _likely_label(column: str, key: str, rows: Sequence[Row]) -> str | None:
    if holds_documents(column, rows):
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


def _holds_only(words: Collection[str], column: str, rows: Sequence[Row]) -> bool:
    return all(str(value).casefold() in words for value in sample_of(column, rows))


def _likely_check(column: str, rows: Sequence[Row]) -> str:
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
