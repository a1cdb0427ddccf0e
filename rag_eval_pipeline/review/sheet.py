"""The queue as a spreadsheet, and the labels that come back in it.

Each row's `key` holds all that its label needs, so a sheet can come back weeks later, sorted
another way, and on a machine without the replies.
"""

import base64
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from rag_eval_pipeline.commands.exporting import export_table, without_guard, writing
from rag_eval_pipeline.errors import ConfigError, InputError, some_of
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.formats.rows import RawRow, scalar_text
from rag_eval_pipeline.inputs.formats.tables import TABLES, TableSettings, format_of
from rag_eval_pipeline.inputs.label_file import (
    ANSWERED,
    Label,
    Reviewer,
    Subject,
    text_digest,
    wording_of,
)
from rag_eval_pipeline.inputs.problems import Problems, Unreadable, excerpt
from rag_eval_pipeline.inputs.text import tidy
from rag_eval_pipeline.review.label_book import LabelBook
from rag_eval_pipeline.review.queue import Choice, Choices, Item, choices_for
from rag_eval_pipeline.stages.pipeline import Pipeline

# Each column's width in a workbook.
_COLUMNS = {
    "kind": 10,
    "question": 36,
    "text": 80,
    "reference": 30,
    "grade": 14,
    "choices": 26,
    "right answer": 30,
    "by": 14,
    "key": 10,
}
# Excel refuses a cell of more than 32,767 characters, and these characters in any cell.
_LONGEST, _CUT = 30_000, " […]"
_ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_KEY_PREFIX = "k"
_NUMBER = re.compile(r"(\d+)(?:[.,]0+)?")
_EXPORT = "Fill in a sheet from: rag-eval review --export FILE."


class _Key(Subject, frozen=True, omit_defaults=True, kw_only=True):
    # The same in every row of one export.
    sheet: str = "unnamed"


def check_sheet_path(path: Path) -> None:
    """Refuse an unknown kind of file, and a file that exists: it may hold somebody's grades."""
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise ConfigError(
            f"Cannot tell which kind of sheet {path.name} should be.",
            "End its name in .xlsx or .csv.",
        )
    if path.exists():
        raise ConfigError(
            f"{path} exists, and may hold grades.", "Import it and delete it, or name another file."
        )


def write_sheet(items: Sequence[Item], choices: Choices, path: Path) -> None:
    """A row for each item, in order. As on the page, no row names a side or a model's view."""
    sheet = secrets.token_hex(4)
    rows = [_row(item, choices[item.subject.kind], sheet) for item in items]
    if path.suffix.lower() == ".csv":
        export_table(rows, path)
    else:
        with writing(path) as draft:
            _workbook(rows, choices).save(draft)


def _row(item: Item, choices: Sequence[Choice], sheet: str) -> dict[str, str]:
    shown, key = item.shown, _Key(**asdict(item.subject), sheet=sheet)
    turns = [f"Earlier: {turn.question}\n{turn.answer}" for turn in shown.history]
    references = [f"Voted down: {shown.rejected}"] if shown.rejected else shown.references
    cells = {
        "kind": item.subject.kind,
        "question": "\n\n".join([*turns, shown.question]),
        "text": "\n\n".join(filter(None, (shown.title, *shown.texts))),
        "reference": "\n\n".join(references),
        "choices": "\n".join(f"{choice.grade} = {choice.name}" for choice in choices),
        "key": _KEY_PREFIX + base64.urlsafe_b64encode(msgspec.json.encode(key)).decode(),
    }
    return {name: _fitted(cells.get(name, "")) for name in _COLUMNS}


def _fitted(text: str) -> str:
    text = _ILLEGAL.sub(" ", text)
    return text if len(text) <= _LONGEST else text[:_LONGEST] + _CUT


def _workbook(rows: Sequence[dict[str, str]], choices: Choices) -> Any:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet, top = book.active, Alignment(wrap_text=True, vertical="top")
    sheet.title, sheet.freeze_panes = "Review", "A2"
    sheet.append(list(_COLUMNS))
    for cell, width in zip(sheet[1], _COLUMNS.values(), strict=True):
        cell.font = Font(bold=True)
        sheet.column_dimensions[cell.column_letter].width = width
    lists = {
        str(kind): DataValidation("list", f'"{",".join(str(choice.grade) for choice in own)}"')
        for kind, own in choices.items()
    }
    for number, row in enumerate(rows, 2):
        for column, (name, text) in enumerate(row.items(), 1):
            cell = sheet.cell(number, column, text or None)
            # openpyxl would store text that starts with = as a formula.
            cell.data_type = "s" if text else cell.data_type
            cell.alignment = top if name != "key" else Alignment(vertical="top")
            if name == "grade":
                cell.fill = PatternFill("solid", fgColor="FFF6D5")
                lists[row["kind"]].add(cell)
    for kind in dict.fromkeys(row["kind"] for row in rows):
        sheet.add_data_validation(lists[kind])
    return book


def import_sheet(suite: Pipeline, sheet: Path, reviewer: Reviewer) -> tuple[Path, int, list[str]]:
    """Save the sheet's grades, or none if a row is wrong. A label that was given elsewhere stays.

    Returns the label file, how many of the sheet's grades now count, and warnings.
    """
    loaded, plan = suite.scorer().suite, suite.plan
    choices = choices_for(loaded.cases, plan.config.min_grade)
    places, warnings = _read_sheet(sheet, choices, reviewer)
    asked = set(map(wording_of, loaded.cases))
    unknown = dict.fromkeys(label.case for label in places if label.asked not in asked)
    if all(label.asked not in asked for label in places):
        raise InputError(
            f"None of the questions in {sheet} is among the cases of '{plan.name}'.",
            "Name the suite that it was exported from, with --suite.",
        )
    if unknown:
        warnings.append(
            f"The labels of {some_of(unknown)} are saved but do not count: those questions have "
            "been changed or removed."
        )
    book = LabelBook(suite.workspace, plan, loaded.corpus)
    overruled = book.add_rows(list(places))
    for row, label in overruled.items():
        names = {choice.grade: choice.name for choice in choices[label.kind]}
        written = label.answer if label.kind == "question" else None
        said = written or names.get(label.grade, str(label.grade))
        warnings.append(
            f"{places[row]}: {label.by} has since labelled this {excerpt(said)}, which stays. To "
            "change it, open it in the history of: rag-eval review."
        )
    return book.path, len(places) - len(overruled), warnings


def _read_sheet(
    path: Path, choices: Choices, reviewer: Reviewer
) -> tuple[dict[Label, str], list[str]]:
    """Each label with its row, and warnings."""
    problems, found = Problems(str(path)), dict[tuple[str, str], tuple[Label, str]]()
    for row in _numbered_by_row(_rows(path, problems)):
        cells = {name_key(name): value for name, value in row.values.items()}
        try:
            if label := _label(cells, choices, reviewer):
                first, place = found.setdefault((label.id, label.by), (label, row.place))
                if first.value != label.value:
                    earlier = place.rpartition(", ")[2]
                    raise Unreadable(f"{earlier} has the same key and another grade")
        except ValueError as error:
            problems.add(row.place, str(error))
    problems.raise_if_any()
    if not found:
        raise InputError(f"{path} has no row with a 'grade'.", _EXPORT)
    return dict(found.values()), problems.warnings


def _numbered_by_row(rows: Iterable[RawRow]) -> Iterator[RawRow]:
    """A CSV file is filled in as a spreadsheet, where a cell of several lines is still one row."""
    breaks = 0
    for row in rows:
        file, found, line = row.place.rpartition(", line ")
        is_line = found and line.isdecimal()
        yield row._replace(place=f"{file}, row {int(line) - breaks}") if is_line else row
        breaks += sum(cell.count("\n") for cell in row.values.values() if isinstance(cell, str))


def _rows(path: Path, problems: Problems) -> Iterator[RawRow]:
    if format_of(path) not in TABLES:
        raise InputError(f"{path} is not a table.", "Give a .xlsx or .csv file.")

    def header_score(names: Sequence[str]) -> int:
        return len(set(map(name_key, names)) & set(map(name_key, _COLUMNS)))

    return TABLES[format_of(path)](path, TableSettings(header_score, problems))


def _label(cells: dict[str, Any], choices: Choices, reviewer: Reviewer) -> Label | None:
    grade, written, text, by, key = (
        without_guard(tidy(scalar_text(cells.get(name_key(name)))))
        for name in ("grade", "right answer", "text", "by", "key")
    )
    if not grade and not written:
        return None
    subject, answer = _subject(key), None
    if written and subject.kind != "question":
        raise Unreadable("'right answer' is only for questions. Put a reference in the golden set")
    number = _grade(grade, choices[subject.kind]) if grade else ANSWERED
    if subject.kind == "question" and number == ANSWERED:
        if not written and text.endswith(_CUT):
            raise Unreadable("the text was cut to fit its cell, so fill in 'right answer'")
        answer = written or text
    elif written:
        raise Unreadable("it has a 'right answer', and a grade that says that there is none")
    elif subject.kind == "answer" and text_digest(text) == subject.text:
        answer = text
    label = replace(reviewer, name=by or reviewer.name).label(subject, number, answer)
    return replace(label, sheet=subject.sheet)


def _subject(key: str) -> _Key:
    try:
        packed = base64.urlsafe_b64decode(key.removeprefix(_KEY_PREFIX))
        return msgspec.json.decode(packed, type=_Key)
    except (ValueError, msgspec.DecodeError):
        raise Unreadable("its 'key' is missing or was changed; copy it from a new export") from None


def _grade(given: str, choices: Sequence[Choice]) -> int:
    """A grade is given by its number, by its name, or by both as in the column `choices`."""
    number = _NUMBER.fullmatch(given)
    for choice in choices:
        names = name_key(choice.name), name_key(f"{choice.grade} = {choice.name}")
        if int(number[1]) == choice.grade if number else name_key(given) in names:
            return choice.grade
    listed = ", ".join(f"{choice.grade} ({choice.name})" for choice in choices)
    raise Unreadable(f"{excerpt(given)} is no grade here; give {listed}")
