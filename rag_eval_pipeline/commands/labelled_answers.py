"""Reads answers that people have marked as correct, faithful or a refusal, or as not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.formats.json_files import listed_rows
from rag_eval_pipeline.inputs.formats.rows import RawRow, is_blank
from rag_eval_pipeline.inputs.formats.tables import TABLES, TREES, TableSettings, format_of
from rag_eval_pipeline.inputs.golden import case_checks, values
from rag_eval_pipeline.inputs.problems import Problems, Unreadable

# Each field's spellings, the preferred one first.
_NAMES = {
    "question": ("question", "query", "input", "userinput"),
    "answers": (
        *("answers", "references", "referenceanswers", "reference", "referenceanswer"),
        *("groundtruth", "groundtruthanswer", "goldenanswer", "expectedanswer"),
    ),
    "answer": ("answer", "generatedanswer", "response", "prediction", "output"),
    "correct": ("correct", "iscorrect", "humanlabel", "label"),
    "passages": ("passages", "contexts", "retrievedcontexts", "retrievalcontext", "context"),
    "faithful": ("faithful", "isfaithful", "grounded"),
    "refusal": ("refusal", "isrefusal", "refused"),
    "meets": ("meets",),
    "rubric": ("rubric",),
}
# Each kind of label, and what a row needs beside it.
_NEEDS = {
    "correct": ("question", "answers", "answer"),
    "faithful": ("question", "answer", "passages"),
    "refusal": ("answer",),
    "meets": ("question", "answer"),
}
_VERDICTS = {"correct": True, "pass": True, "incorrect": False, "wrong": False, "fail": False}
_VERDICTS |= {"faithful": True, "unfaithful": False}
_REFUSED = ("refusal", "refused")
_SHAPE = (
    "Each row needs question, answers (the references), answer, and correct (true or false). "
    "To measure faithfulness give passages and faithful, and to measure refusals, refusal. "
    "For a rubric, give question, answer and meets."
)


@dataclass(frozen=True)
class LabelledAnswer:
    """One row. A label that it does not have is None, and at least one is not."""

    place: str
    question: str
    answers: tuple[str, ...]
    answer: str
    correct: bool | None
    passages: tuple[str, ...] = ()
    faithful: bool | None = None
    refusal: bool | None = None
    # Whether the answer meets the rubric: the row's own, or else the metric's.
    meets: bool | None = None
    rubric: str | None = None


def read_labelled_answers(
    path: Path, rubric_name: str | None = None
) -> tuple[list[LabelledAnswer], list[str]]:
    """The rows, of which there is at least one, and any warnings.

    With `rubric_name`, the label in a column of that name, or else `correct`, stands for `meets`.
    """
    problems = Problems(str(path))
    rows = list(_rows(path, problems))
    problems.raise_if_any()
    if rubric_name:
        rows = [_with_meets(row, rubric_name) for row in rows]
    columns = list(dict.fromkeys(name for row in rows for name in row.values))
    if rows and (lacking := _lacking(columns)):
        raise InputError(
            f"{path} has no {some_of(lacking, 4)}; it has {some_of(columns, 8)}.", _SHAPE
        )
    # A label of three values, such as correct, incorrect and refusal, also says which refused.
    three_way = any(map(_labelled_refusal, rows))
    labelled = []
    for row in rows:
        try:
            labelled += _labelled(row, problems, three_way)
        except Unreadable as error:
            problems.add(row.place, str(error))
    problems.raise_if_any()
    if not labelled:
        raise InputError(f"{path} holds no labelled answer.", _SHAPE)
    return labelled, problems.warnings


def _rows(path: Path, problems: Problems) -> Iterator[RawRow]:
    kind = format_of(path)
    if kind in TABLES:
        return TABLES[kind](path, TableSettings(_header_score, problems))
    if kind not in TREES:
        raise InputError(
            f"{path} is not in a known format.",
            f"Give a file whose name ends in {', '.join([*TABLES, *TREES])}.",
        )
    tree = TREES[kind](path, problems)
    if isinstance(tree, dict) and _column("question", list(tree)) is None:
        lists = [value for value in tree.values() if isinstance(value, list)]
        tree = lists[0] if len(lists) == 1 else tree
    return listed_rows(tree if isinstance(tree, list) else [tree], path, problems)


def _with_meets(row: RawRow, rubric_name: str) -> RawRow:
    columns = list(row.values)
    named = (name for name in columns if name_key(str(name)) == name_key(rubric_name) != "rubric")
    label = next(named, None) or _column("meets", columns) or _column("correct", columns)
    kept = {name: value for name, value in row.values.items() if name != label}
    return row._replace(values=kept | {"meets": row.values[label]}) if label else row


def _header_score(names: Sequence[str]) -> int:
    return sum(_column(field, names) is not None for field in _NAMES)


def _column(field: str, columns: Sequence[str]) -> str | None:
    by_key = {name_key(str(name)): name for name in columns}
    return next((by_key[key] for key in _NAMES[field] if key in by_key), None)


def _lacking(columns: Sequence[str]) -> list[str]:
    """The fewest fields that would let one kind of label be measured."""
    kinds = [kind for kind in _NEEDS if _column(kind, columns)] or ["correct"]
    lacking = (
        [field for field in (*_NEEDS[kind], kind) if not _column(field, columns)] for kind in kinds
    )
    return min(lacking, key=len)


def _labelled_refusal(row: RawRow) -> bool:
    return any(
        name_key(str(name)) in _NAMES["correct"] and str(value).strip().casefold() in _REFUSED
        for name, value in row.values.items()
    )


def _labelled(row: RawRow, problems: Problems, three_way: bool) -> list[LabelledAnswer]:
    """The row, or nothing if nobody has labelled it yet."""
    if not row.flat and (lacking := _lacking(list(row.values))):
        raise Unreadable(f"it has no {some_of(lacking, 4)}")
    names = {field: _column(field, list(row.values)) or "" for field in _NAMES}
    given = {field: row.values.get(name) for field, name in names.items()}

    def cell(field: str) -> values.Cell:
        plural = name_key(names[field]).endswith("s")
        return values.Cell(lambda remark: problems.note(remark, row.place), plural, row.flat)

    for kind, needed in _NEEDS.items():
        if names[kind] and (absent := [field for field in needed if not names[field]]):
            problems.note(f"'{names[kind]}' is left out, as there is no '{absent[0]}'.", row.place)
            given[kind] = None
    correct, faithful, refusal, meets = (_label(kind, given[kind], cell(kind)) for kind in _NEEDS)
    if three_way and refusal is None and correct is not None:
        refusal = _labelled_refusal(row)
    if correct is faithful is refusal is meets is None:
        problems.note("there is no label, so the row is left out.", row.place)
        return []
    criteria = case_checks.rubric(given["rubric"], cell("rubric")) if meets is not None else []
    needs_passages = faithful is not None or meets is not None
    labelled = LabelledAnswer(
        place=row.place,
        question=values.text_of(given["question"]),
        answers=tuple(values.texts(given["answers"], cell("answers"))),
        answer=values.text_of(given["answer"]),
        correct=correct,
        passages=tuple(values.texts(given["passages"], cell("passages")) if needs_passages else ()),
        faithful=faithful,
        refusal=refusal,
        meets=meets,
        rubric="\n".join(criteria) or None,
    )
    for kind, needed in _NEEDS.items():
        empty = [field for field in needed if field != "answer" and not getattr(labelled, field)]
        if empty and getattr(labelled, kind) is not None:
            raise Unreadable(f"'{empty[0]}' is empty")
    return [labelled]


def _label(kind: str, value: Any, cell: values.Cell) -> bool | None:
    try:
        if is_blank(value):
            return None
        word = values.text_of(value).casefold().removesuffix(" answer")
        if word in _REFUSED:
            return kind == "refusal"
        return _VERDICTS[word] if word in _VERDICTS else values.truth(value, cell)
    except Unreadable as error:
        raise Unreadable(f"'{kind}' {error}") from None
