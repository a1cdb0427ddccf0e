"""JSON and JSON Lines. Numbers keep their spelling, and a repeated key is an error."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs import limits
from rag_eval_pipeline.inputs.formats.rows import JsonNumber, LocatedDict, RawRow, spelled
from rag_eval_pipeline.inputs.problems import Problems, Unreadable, excerpt
from rag_eval_pipeline.inputs.text import read_lines, read_text

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_NEXT_BRACKET = re.compile(rf'(?:[^"{{}}\[\]]++|{_STRING})*+([{{}}\[\]])', re.DOTALL)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_NO_RECORD = ("#", "//", "```")
_SPACE = re.compile(r"[\s\x1a]*")


def _number(text: str) -> str:
    value = float(text)
    return spelled(text, value, JsonNumber) if math.isfinite(value) else text


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Unreadable(f"the key '{key}' is given twice")
    return mapping


def _decoder(hook: Any) -> json.JSONDecoder:
    # Python and pandas write NaN for a missing value.
    return json.JSONDecoder(
        object_pairs_hook=hook, parse_float=_number, parse_constant=lambda _: None, strict=False
    )


_VALUE_DECODER = _decoder(_mapping)


def parse_json(text: str) -> Any:
    """One JSON value; raises ValueError."""
    try:
        value = _VALUE_DECODER.decode(text)
    except RecursionError:
        raise Unreadable(limits.TOO_DEEP) from None
    _check_characters(text, value)
    return value


def _check_characters(text: str, value: Any) -> None:
    if "\\u" in text and _SURROGATE_ESCAPE.search(text):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            near = error.object[max(0, error.start - 30) : error.start]
            raise Unreadable(f"half of a character (a lone surrogate) follows {near!r}") from None


def json_line_rows(path: Path, problems: Problems) -> Iterator[RawRow]:
    """Streams one row a line. A file that is really indented JSON is read as that."""
    lines = (
        (number, line)
        for number, text in read_lines(path, problems)
        if (line := text.strip().removesuffix("\x1a")) and not line.startswith(_NO_RECORD)
    )
    first = next(lines, None)
    if first is None:
        return
    if first[1] == "{" or first[1].startswith("["):
        yield from listed_rows(read_json(path, problems), path, problems)
        return
    where = str(path)
    for number, line in chain([first], lines):
        place = f"{where}, line {number}"
        try:
            value = parse_json(line.removesuffix(","))
        except json.JSONDecodeError as error:
            problems.add(place, f"not valid JSON: {error.msg} (column {error.colno})")
        except ValueError as error:
            problems.add(place, str(error))
        else:
            if isinstance(value, dict):
                yield RawRow(place, value)
            else:
                problems.add(place, f"should be a JSON object, not {excerpt(line)}")


def listed_rows(items: list[Any], path: Path, problems: Problems) -> Iterator[RawRow]:
    for number, item in enumerate(items, 1):
        if isinstance(item, dict):
            yield RawRow(place_of(item, path, number), item)
        elif item is not None:
            problems.add(f"{path}, item {number}", f"should be a mapping, not {excerpt(item)}")


def place_of(item: Any, path: Path, number: int) -> str:
    line = item.line if isinstance(item, LocatedDict) else 0
    return f"{path}, line {line}" if line else f"{path}, item {number}"


def read_json(path: Path, notes: Problems | None = None) -> Any:
    """The file's value. Several values, one after another, are returned as a list."""
    text = read_text(path, notes).replace("\r\n", "\n").replace("\r", "\n")
    lines = iter(_object_lines(text, path))
    has_lines = "\n" in text.strip()  # in a file of one line, items are told by their number
    problems = Problems(str(path))

    def record(pairs: list[tuple[str, Any]]) -> LocatedDict:
        made = LocatedDict(pairs)
        made.line = next(lines, 1) * has_lines
        if len(made) < len(pairs):
            try:
                _mapping(pairs)
            except Unreadable as error:
                problems.add(f"{path}, line {made.line or 1}", str(error))
        return made

    decoder, values, position = _decoder(record), [], 0
    try:
        while (space := _SPACE.match(text, position)) and space.end() < len(text):
            value, position = decoder.raw_decode(text, space.end())
            values.append(value)
        _check_characters(text, values)
    except json.JSONDecodeError as error:
        near = excerpt(text[error.pos : error.pos + 30]) if text[error.pos :] else "the end"
        problems.add(f"{path}, line {error.lineno}", f"not valid JSON: {error.msg}, at {near}")
    except ValueError as error:
        problems.add(str(path), str(error))
    problems.raise_if_any()
    if len(values) > 1 and all(isinstance(value, list) for value in values):
        return list(chain.from_iterable(values))
    return values[0] if len(values) == 1 else values


def _object_lines(text: str, path: Path) -> list[int]:
    """The line on which each object starts, in the order in which the objects end."""
    closed: list[int] = []
    still_open: list[int] = []
    line, position = 1, 0
    while found := _NEXT_BRACKET.match(text, position):
        line += text.count("\n", position, found.end())
        position = found.end()
        if found[1] in "{[":
            still_open.append(line)
            if len(still_open) > limits.NESTING:
                raise InputError(f"{path}, line {line}: {limits.TOO_DEEP}.", "Flatten it.")
        elif still_open:
            start = still_open.pop()
            if found[1] == "}":
                closed.append(start)
    return closed
