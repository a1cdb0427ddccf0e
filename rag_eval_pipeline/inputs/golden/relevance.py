"""Reading relevant ids and their grades from a cell."""

import re
from collections.abc import Sequence
from typing import Any

from rag_eval_pipeline.inputs.cells import as_list, bare_list, refuse_broken_structure, split_cell
from rag_eval_pipeline.inputs.column_names import value_under
from rag_eval_pipeline.inputs.formats.rows import YamlDict, id_text, is_blank, number_of
from rag_eval_pipeline.inputs.golden.values import WORD_GRADES, Cell, text_of, unpacked
from rag_eval_pipeline.inputs.labels import pages_in
from rag_eval_pipeline.inputs.names import DOCUMENT_IDS, DOCUMENT_KEYS, GRADE_KEYS
from rag_eval_pipeline.inputs.problems import Unreadable, excerpt
from rag_eval_pipeline.inputs.text import tidy

# An id, and its grade where one was given.
Judgment = tuple[str, int | None]

_NEVER_IDS = ("id", "chunkid", *DOCUMENT_IDS)
_GRADED = re.compile(r"(?!\w+://)(.+?)(?:\s*=\s*|:\s+)([-−]?[0-9])")
_FILE_NAME = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,4}(#\S*)?$")
_SEPARATORS = ";|,；，、"
_SEPARATOR = re.compile(f"[\n{_SEPARATORS}]")
_BULLET = re.compile(r"^[-*•]\s+")
_AS_LIST = 'Write a list, such as ["a", "b"], to be exact.'


def grade_of(value: Any) -> int:
    if type(value) is int and abs(value) < 10**9:
        return value
    text = text_of(value).lower()
    if (number := number_of(text)) is not None and number.is_integer() and abs(number) < 10**9:
        return int(number)
    if text not in WORD_GRADES:
        raise Unreadable(f"a grade should be a whole number, not {excerpt(text)}")
    return WORD_GRADES[text]


def grades(value: Any, cell: Cell) -> list[int]:
    found = unpacked(value)
    return list(map(grade_of, split_cell(found) if isinstance(found, str) else as_list(found)))


def documents(value: Any, cell: Cell, id_keys: tuple[str, ...] = DOCUMENT_KEYS) -> list[Judgment]:
    """The ids in a cell: a text, a list, ids with grades, or described documents."""
    found = unpacked(value) if type(value) is str else value
    if type(found) is str:
        return _written_out(found, cell)
    judged: list[Judgment] = []
    for item in as_list(found):
        if isinstance(item, dict):
            judged += _from_mapping(item, cell, id_keys, in_list=item is not found)
        elif isinstance(item, list | tuple):
            judged += _from_inner_list(item, cell)
        elif name := tidy(id_text(item)):
            judged.append((name, None))
    return judged


def pages(value: Any, cell: Cell) -> list[tuple[str, tuple[int, ...]]]:
    """Each described document of a cell, as in `{file: a.pdf, page: 7}`, with its pages."""
    items = as_list(unpacked(value) if type(value) is str else value)
    described = (
        item for item in items if isinstance(item, dict) and value_under(item, DOCUMENT_KEYS)
    )
    return [
        (tidy(id_text(value_under(item, DOCUMENT_KEYS))), pages_in(item, cell.note))
        for item in described
    ]


def _from_inner_list(item: Sequence[Any], cell: Cell) -> list[Judgment]:
    """An id with its grade, or a group of ids."""
    last = text_of(item[1]).lower() if len(item) == 2 else ""
    if number_of(last) is not None or last in WORD_GRADES:
        if grade_of(last) == 0:
            cell.note(f"in [a, 0] the 0 is a grade. If it is not, map {cell.column}[*][0].")
        return [(tidy(id_text(item[0])), grade_of(last))]
    if len(item) > 1:
        cell.note("each id of an inner list counts as relevant, even if any one of them would do.")
    return [(tidy(id_text(name)), None) for name in item if not is_blank(name)]


def _from_mapping(
    item: dict[str, Any], cell: Cell, id_keys: tuple[str, ...], in_list: bool
) -> list[Judgment]:
    """Either one described document, `{id: a, grade: 2}`, or ids with grades, `{a: 2, b: 1}`."""
    given = {name: grade for name, grade in item.items() if not is_blank(grade)}
    name, grade = value_under(given, id_keys), value_under(given, GRADE_KEYS)
    is_described = in_list or value_under(given, (*GRADE_KEYS, *_NEVER_IDS)) is not None
    if name is not None and (is_described or None in map(number_of, given.values())):
        return [(tidy(id_text(name)), None if grade is None else grade_of(grade))]
    if in_list and value_under(given, ("page", "pages", "title", "section")) is not None:
        raise Unreadable(f"{excerpt(', '.join(item))} name no document; give it an `id`")
    # Parquet gives every row the keys of all rows, with null for those that it lacks.
    listed = item if isinstance(item, YamlDict) else given
    if len(listed) < len(item):
        cell.note("an id whose grade is null is left out.")
    return [(tidy(id_text(key)), grade_of(given[key]) if key in given else None) for key in listed]


def _written_out(text: str, cell: Cell) -> list[Judgment]:
    if cell.stands_empty(text, "document"):
        return []
    parts = bare_list(text) if text[:1] in "[{" else None
    if parts is None:
        refuse_broken_structure(text)
        parts = _split(text, cell)
    names = [name for part in parts if (name := part.strip())]
    if text.endswith(".0") and text[:-2].isdecimal():
        cell.note("ids such as 12.0 are read as typed. If 12 is meant, export the column as text.")
    if ":" in text or "=" in text:
        graded = [match for name in names if (match := _GRADED.fullmatch(name))]
        if len(graded) == len(names) and "#" not in text:
            return [(match[1], grade_of(match[2])) for match in graded]
        if graded and "#" not in text:
            cell.note("only some ids have a grade, so all are read whole. Write a=2, b=1.")
        elif all(re.fullmatch(r"[^:]+:[0-4]", name) for name in names):
            cell.note("ids such as a:2 are read whole. For a grade, write a=2.")
    return [(name, None) for name in names]


def _split(text: str, cell: Cell) -> list[str]:
    # Between file names, separators may be mixed.
    parts = [_BULLET.sub("", name) for part in _SEPARATOR.split(text) if (name := part.strip())]
    if len(parts) > 1 and all(_FILE_NAME.search(part) or "://" in part for part in parts):
        return parts
    if "\n" in text:
        return [_BULLET.sub("", line.strip()).rstrip(",;") for line in text.split("\n")]
    separator = next((mark for mark in _SEPARATORS if mark in text), None)
    if separator is None:
        return _split_at_spaces(text, cell)
    parts = [name for part in text.split(separator) if (name := part.strip())]
    files = [bool(_FILE_NAME.search(part)) or "://" in part for part in parts]
    if all(files):
        return parts
    # A URL may hold any of the separators.
    if ("://" in parts[0] and " " not in text) or not (cell.plural or cell.flat):
        return [text]
    # "Smith, John.pdf" is one file, though "intro; faq.md" is more likely two.
    doubts = [files[-1] and not any(files[:-1]), separator not in ";|；", not cell.plural]
    if sum(doubts) > 1:
        cell.note(f"a value with a '{separator}' is read as one id. {_AS_LIST}")
        return [text]
    if doubts[0] or not cell.flat or (separator == "," and any(" " in part for part in parts)):
        cell.note(f"the text is split into ids at each '{separator}'. {_AS_LIST}")
    return parts


def _split_at_spaces(text: str, cell: Cell) -> list[str]:
    """Names may hold spaces, so only a run of file names, or of ids of one form, is a list."""
    if " " not in text or not cell.plural:
        return [text]
    words = text.split()
    forms = {re.sub(r"\d+", "0", word) for word in words}
    if all(map(_FILE_NAME.search, words)) or (len(forms) == 1 and "0" in forms.pop()):
        cell.note(f"the text is split into ids at each space. {_AS_LIST}")
        return words
    return [text]
