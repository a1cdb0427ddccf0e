"""What every format is read into."""

import math
import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

from rag_eval_pipeline.inputs import limits
from rag_eval_pipeline.inputs.problems import Unreadable

_NUMBER_MARKS = str.maketrans("−–—‐,", "----.")


class RawRow(NamedTuple):
    """One record of a user's file, before any column has a meaning."""

    place: str
    values: dict[str, Any]
    # The format has no lists, so a list can only have been written as text.
    flat: bool = False


class LocatedDict(dict[str, Any]):
    """A mapping of a JSON or YAML file that knows where it starts."""

    __slots__ = ("line",)
    line: int


class YamlDict(LocatedDict):
    """In YAML, `{a, b}` is a mapping whose values are missing, and is written to mean a set."""


class Spelled(str):
    """A number or truth value as it was typed (`007`, `1e5`, `no`), and what it would mean.

    Ids and answers take the spelling; filters and metadata take the meaning.
    """

    # None for what only some readers of YAML take for a number, such as 007 and 1.10.
    meaning: bool | int | float | None


class JsonNumber(Spelled):
    """In JSON, unlike YAML or CSV, 12.0 can only be the number twelve."""


def spelled(text: str, meaning: bool | float | None, kind: type[Spelled] = Spelled) -> Spelled:
    value = kind(text)
    value.meaning = meaning
    return value


def plain(value: Any, text: Callable[[str], Any] = str, depth: int = 0) -> Any:
    """A value made of JSON's types only, with `text` applied to its strings."""
    if isinstance(value, Spelled) and value.meaning is not None:
        return value.meaning
    if isinstance(value, str):
        return text(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if depth > limits.NESTING:
        raise Unreadable(limits.TOO_DEEP)
    if isinstance(value, dict):
        return {text(str(key)): plain(item, text, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, text, depth + 1) for item in value]
    return scalar_text(value)


def scalar_text(value: Any) -> str:
    """A single value as a person would have typed it: 12 and not 12.0, a date without 00:00."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value) * math.isfinite(value)
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            raise Unreadable("holds binary data, not text") from None
    if isinstance(value, dict | list | tuple):
        raise Unreadable(
            f"should be text, not a {'mapping' if isinstance(value, dict) else 'list'}"
        )
    return "" if value is None else str(value)


def id_text(value: Any) -> str:
    """As `scalar_text`, undoing what a column of floats does to whole numbers."""
    if type(value) is str:
        return value
    number = value.meaning if isinstance(value, JsonNumber) and value.endswith(".0") else value
    if isinstance(number, float) and 2**53 <= abs(number) < math.inf:
        raise Unreadable(f"the id {value} was stored as a number and has lost digits; store text")
    return scalar_text(number)


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))


def number_of(value: Any) -> float | None:
    """A number as people write it: with a decimal comma, wide digits or any dash for a minus."""
    text = unicodedata.normalize("NFKC", str(value)).strip().translate(_NUMBER_MARKS)
    # Spreadsheets may show -1 as (1) or 1-.
    text = re.sub(r"^\(([\d.]+)\)$|^([\d.]+)-$", r"-\1\2", text)
    return float(text) if re.fullmatch(r"[+-]?\d*\.?\d+([eE][+-]?\d{1,2})?", text) else None
