"""Which documents a request's filters let through."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.errors import TargetError, suggest
from rag_eval_pipeline.inputs.formats.rows import plain
from rag_eval_pipeline.inputs.text import clean_text
from rag_eval_pipeline.records import Reply, Source

Test = Callable[[Any, Any], bool]


def refuse_joins(filters: Mapping[str, Any]) -> None:
    if joined := [key for key in filters if key.startswith("$")]:
        # Read as the name of a field, it would match nothing and score 0.
        raise TargetError(
            f"The built-in system has no filter '{joined[0]}'.",
            "Name each field; all of them must hold, and a list gives alternatives.",
        )


def matches(metadata: Mapping[str, Any], filters: Mapping[str, Any]) -> bool:
    """Every filter must hold: a value, a list of alternatives, or operators such as `gte`."""
    return all(
        _test_named(name)(metadata.get(key), operand)
        for key, wanted in filters.items()
        for name, operand in (wanted if isinstance(wanted, Mapping) else {"eq": wanted}).items()
    )


def conditions(filters: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each field and what is wanted of it, also within `$and`. An empty filter wants nothing."""
    for name, wanted in filters.items():
        if name == "$and" and all(isinstance(part, Mapping) for part in _values(wanted)):
            yield from (pair for part in _values(wanted) for pair in conditions(part))
        elif wanted not in (None, "", [], {}):
            yield name, wanted


def with_filtered_fields(reply: Reply, filters: Mapping[str, Any]) -> Reply:
    """The reply without the metadata that no filter names, which can be large or private."""
    if not any(source.metadata for source in reply.sources or ()):
        return reply
    names = [name for name, _ in conditions(filters)]

    def trimmed(source: Source) -> Source:
        given = source.metadata or {}
        kept = {name: plain(given[name], clean_text) for name in names if name in given}
        return replace(source, metadata=kept or None)

    return replace(reply, sources=tuple(map(trimmed, reply.sources or ())))


def _test_named(name: str) -> Test:
    if test := _TESTS.get(str(name).removeprefix("$")):
        return test
    raise TargetError(
        f"The built-in system has no filter operator '{name}'.", suggest(str(name), _TESTS)
    )


def _values(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _spelled(value: Any) -> str:
    # A spreadsheet has "2024" and "true" where JSON has 2024 and true.
    return str(value).lower() if isinstance(value, bool) else str(value)


def _shares(held: Any, wanted: Any) -> bool:
    return any(
        value == other or _spelled(value) == _spelled(other)
        for value in _values(held)
        for other in _values(wanted)
    )


def _lacks(held: Any, wanted: Any) -> bool:
    return not _shares(held, wanted)


def _ordered(compare: Test) -> Test:
    def holds(value: Any, bound: Any) -> bool:
        try:
            return compare(float(value), float(bound))
        except (TypeError, ValueError):
            # ISO dates sort as text.
            return value not in (None, "") and compare(str(value), str(bound))

    return lambda held, bound: any(holds(value, bound) for value in _values(held))


_TESTS: dict[str, Test] = {
    "eq": _shares,
    "in": _shares,
    "ne": _lacks,
    "nin": _lacks,
    "gt": _ordered(operator.gt),
    "gte": _ordered(operator.ge),
    "lt": _ordered(operator.lt),
    "lte": _ordered(operator.le),
}
