"""Reading the cells that hold a case's checks and its rubric."""

import json
import re
from collections.abc import Iterable
from typing import Any

from rag_eval_pipeline.inputs.cells import as_list, split_cell
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.formats.rows import number_of, plain, scalar_text
from rag_eval_pipeline.inputs.golden import relevance
from rag_eval_pipeline.inputs.golden.values import Cell, text_of, unpacked
from rag_eval_pipeline.inputs.patterns import schema_validator, valid_pattern
from rag_eval_pipeline.inputs.problems import Unreadable, excerpt
from rag_eval_pipeline.records import DEMANDS, LISTED_CHECKS, SINGLE_CHECKS

# Not the comma of 1,000.
_COMMA = re.compile(r"(?<!\d),|,(?!\d)|[，、]")
# A tool's name or a pattern, alone or as {tool, arguments}.
WantedCall = str | dict[str, Any]


def phrases(value: Any, cell: Cell) -> list[str]:
    """A list. A table's cell, or keywords in one text, is split at | ; and lines, else commas."""
    if cell.stands_empty(value, "phrase"):
        return []
    found, are_keywords = unpacked(value), "keyword" in name_key(cell.column)
    if isinstance(found, str) and (cell.flat or are_keywords):
        found = split_cell(found, "|;\n")
        if len(found) == 1 and len(found := _COMMA.split(found[0])) > 1 and not are_keywords:
            cell.note('the text is split at commas. Write a list, such as ["a, b"], to keep it.')
    return [text for text in map(text_of, as_list(found)) if text]


def patterns(value: Any, cell: Cell) -> list[str]:
    """A list, or one pattern; in a table's cell, one a line. `[0-9]` is a pattern, not a list."""
    if cell.stands_empty(value, "pattern"):
        return []
    if isinstance(value, str) and re.match(r"""\s*\[\s*(["']|\]\s*$)""", value):
        value = unpacked(value)
    if isinstance(value, str):
        value = [line.strip() for line in value.splitlines()] if cell.flat else [value.rstrip("\n")]
    return [valid_pattern(pattern) for pattern in map(scalar_text, as_list(value)) if pattern]


def documents(value: Any, cell: Cell) -> list[str]:
    """Ids, written in any way that relevant ones can be."""
    if str(value).strip().casefold() in ("true", "false", "yes", "no"):
        cell.note("a truth value names no document, so this check is not run.")
        return []
    return [name for name, _ in relevance.documents(value, cell)]


def calls(value: Any, cell: Cell) -> list[WantedCall]:
    """Tools' names hold no separators, so one text may list several."""
    if cell.stands_empty(value, "tool"):
        return []
    if isinstance(found := unpacked(value), str):
        found = [name for name in split_cell(found) if name.strip()]
    return list(map(wanted_call, as_list(found)))


def limit(value: Any, cell: Cell) -> int | None:
    return None if cell.stands_empty(value, "limit") else count_of(value)


def each_once(values: Iterable[Any]) -> tuple[Any, ...]:
    """The values without repeats. They may be mappings, which a set cannot hold."""
    return tuple({repr(value): value for value in values}.values())


def schema(value: Any, cell: Cell) -> dict[str, Any] | None:
    if cell.stands_empty(value, "schema"):
        return None
    found: dict[str, Any] = plain(unpacked(value))
    schema_validator(found)
    return found


def rubric(value: Any, cell: Cell) -> list[str]:
    """The rubric's criteria. A mapping, such as a criterion with its points, is kept as JSON."""
    if cell.stands_empty(value, "rubric"):
        return []
    criteria = (
        json.dumps(plain(item), ensure_ascii=False)
        if isinstance(item, dict | list)
        else text_of(item)
        for item in as_list(unpacked(value))
    )
    return [text for text in criteria if text]


def fields_of(found: dict[str, Any]) -> dict[str, Any]:
    """The fields of a case, from what the readers above found in its row."""
    if found.keys().isdisjoint(DEMANDS):
        return {}
    return {
        **{name: each_once(found.get(name, ())) for name in LISTED_CHECKS},
        **{name: found.get(name) for name in SINGLE_CHECKS},
        "assertions": tuple(found.get("assertions", ())),
        "rubric": "\n".join(dict.fromkeys(found.get("rubric", ()))),
    }


def wanted_call(given: Any) -> WantedCall:
    """A call that `must_call` or `must_not_call` names. Raises Unreadable for any other shape."""
    match plain(given):
        case str(tool) if tool.strip():
            return tool.strip()
        case {"tool": str(tool), **rest} if tool.strip() and not rest:
            return tool.strip()
        case {"tool": str(tool), "arguments": dict(arguments), **rest} if tool and not rest:
            return {"tool": tool.strip(), "arguments": arguments}
    raise Unreadable(
        f"{excerpt(given)} should be a tool's name, or read {{tool: search, arguments: {{k: 5}}}}"
    )


def count_of(given: Any) -> int:
    number = None if isinstance(given, bool) else number_of(given)
    if number is None or number < 0 or number % 1:
        raise Unreadable(f"{excerpt(given)} should be a whole number, 0 or more")
    return int(number)
