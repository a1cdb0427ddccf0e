"""The one path language, for `columns` and for `reply`: JSON paths that forgive a little.

`meta.doc`, `turns[-1].text`, `facts[*][0]` and `hits[?@.relevant == true].id` are paths. A name
may differ from its key in case and separators, and a name after a list is taken from each item.
A text that holds JSON is entered like the value that it spells.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.formats.rows import RawRow, is_blank, plain
from rag_eval_pipeline.inputs.problems import Problems, Unreadable

NOT_FOUND: Any = object()
# Stands for the items of a list that is there, but has none to give.
_NO_ITEMS: Any = object()
_BRACKETS = r"""\[(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\[[^\]]*\]|[^\]'"\[$])+\]"""
_STEP = re.compile(rf"\.\.(?:[\w*]+|{_BRACKETS})|\.?{_BRACKETS}|\.[*~]|\.(?P<name>[^.\[\]|]+)")
_BARE_TEST = re.compile(r"\[\?\(?\s*@\.(\w+)\s*\)?\]")

# Each list or mapping on the way to a value, with the key that was taken in it.
Trail = tuple[tuple[Any, Any], ...]


class Match(NamedTuple):
    """A value that a path leads to."""

    value: Any
    trail: Trail = ()
    # Whether the way here had a step that can take several items.
    is_one_of_many: bool = False


class _PathStep(NamedTuple):
    text: str
    # A step has a name, or a selector that the library has compiled.
    name: str | None
    selector: Any
    takes_many: bool
    # A key may hold dots and brackets. These are the keys that could start here, longest first,
    # each with the number of steps that it stands for.
    keys: tuple[tuple[str, int], ...] = ()


def each_path(paths: str | Sequence[str] | None) -> Sequence[str]:
    return [paths] if isinstance(paths, str) else paths or ()


def pick(paths: str | Sequence[str] | None, document: Any) -> Any:
    """The value at the first of the paths that has one; else None for a null, or NOT_FOUND.

    A path that can match many values gives one flat list. An item that lacks the field is None
    there, or the items after it would move up in a ranking.
    """
    found = NOT_FOUND
    for path in each_path(paths):
        if (value := _gathered(list(_walk(Match(document), _steps(path))))) is not NOT_FOUND:
            if value is not None:
                return value
            found = None
    return found


def value_or_none(paths: str | Sequence[str] | None, document: Any) -> Any:
    value = pick(paths, document)
    return None if value is NOT_FOUND else value


def matches(path: str, document: Any) -> list[Match]:
    """Every value that one path leads to, and the way there."""
    found = _walk(Match(document), _steps(path))
    return [match for match in found if match.value not in (NOT_FOUND, _NO_ITEMS)]


def fan_outs(path: str) -> int:
    """How many of a path's steps can take several items. Raises Unreadable for a wrong path."""
    return sum(step.takes_many for step in _steps(path))


def root_of(path: str) -> str:
    """The field or column that a path starts at; empty if it names none."""
    found = re.match(r"""(?:\$\.?)?(?:\[['"]([^'"]+)['"]\]|([^.\[*]*))""", path)
    return (found[1] or found[2]) if found else ""


def column_paths(mapping: Mapping[str, str | None], problems: Problems) -> list[str]:
    """The names in `columns` that may be paths. A column of that very name comes first."""
    paths = [name for pair in mapping.items() for name in pair if name and root_of(name) != name]
    for test in filter(None, map(_BARE_TEST.search, paths)):
        problems.note(
            f"{test[0]} takes every item that has '{test[1]}', even where it is false. "
            f"To test its value, write [?@.{test[1]} == true]."
        )
    return paths


def with_paths(paths: Sequence[str], row: RawRow, problems: Problems) -> dict[str, Any]:
    """The row's values, and a column for each of the paths that finds something."""
    values = row.values
    for path in paths:
        if (found := column_value(row.values, path)) is not None:
            values = values | {path: found}
        elif not is_blank(row.values.get(root_of(path))):
            problems.note(f"the path {path} finds nothing.", row.place)
    return values


def column_value(values: Any, path: str) -> Any:
    """As `value_or_none`, for a path that a user gave in `columns`."""
    if isinstance(values, dict) and path in values:
        return values[path]
    try:
        return value_or_none(path, values)
    except Unreadable as error:
        raise InputError(
            f"In `columns`, {path} {error}.",
            "Write it as in turns[-1].text, facts[*][0] or items[?@.relevant == true].id.",
        ) from None


def _gathered(found: list[Match]) -> Any:
    if not found or not found[0].is_one_of_many:
        return found[0].value if found else NOT_FOUND
    values = [match.value for match in found if match.value is not _NO_ITEMS]
    if all(value is NOT_FOUND for value in values):
        return [] if len(values) < len(found) else NOT_FOUND
    lists = (value if isinstance(value, list) else [value] for value in values)
    return [None if item is NOT_FOUND else item for items in lists for item in items]


def _walk(start: Match, steps: tuple[_PathStep, ...]) -> Iterator[Match]:
    if not steps:
        yield start
        return
    step, holder = steps[0], as_data(start.value)

    def into(key: Any, value: Any, takes_many: bool = False) -> Match:
        return Match(value, (*start.trail, (holder, key)), start.is_one_of_many or takes_many)

    if step.name is not None and isinstance(holder, dict):
        if found := _key_in(holder, step):
            yield from _walk(into(found[0], holder[found[0]]), steps[found[1] :])
        return
    if step.name is None:
        items, rest = _selected(step, holder), steps[1:]
    elif isinstance(holder, list) and start.trail:
        items, rest = list(enumerate(holder)), steps
    else:
        return
    takes_many = step.takes_many or step.name is not None
    is_filtered = isinstance(holder, list) and step.text.startswith("[?")
    if takes_many and (is_filtered or holder in (None, [], {})):
        yield Match(_NO_ITEMS, is_one_of_many=True)
    is_ranking = takes_many and isinstance(holder, list) and not is_filtered
    keeps_places = is_ranking and not (start.is_one_of_many or any(s.takes_many for s in rest))
    for key, item in items:
        inner = list(_walk(into(key, item, takes_many), rest))
        yield from inner or [Match(NOT_FOUND, is_one_of_many=True)] * keeps_places


def _key_in(holder: dict[Any, Any], step: _PathStep) -> tuple[Any, int] | None:
    for key, length in step.keys:
        if key in holder:
            return key, length
    wanted = name_key(step.name or "")
    return next(((key, 1) for key in holder if wanted and name_key(str(key)) == wanted), None)


def _selected(step: _PathStep, holder: Any) -> list[tuple[Any, Any]]:
    import jsonpath

    if not isinstance(holder, dict | list):
        return []
    # By far the commonest, and taken in every event of a stream.
    if step.text == "[0]" and isinstance(holder, list):
        return list(enumerate(holder[:1]))
    try:
        if not step.text.startswith("[?"):
            return [((*found.parts, "")[0], found.obj) for found in step.selector.finditer(holder)]
        # Numbers and truth values keep their spelling, as text, which a test could not compare.
        keys = [found.parts[0] for found in step.selector.finditer(plain(holder))]
        return [(key, holder[key]) for key in keys]
    except (jsonpath.JSONPathError, Unreadable, LookupError):
        return []


@cache
def _steps(path: str) -> tuple[_PathStep, ...]:
    text = re.sub(r"^\$(?=[.\[]|$)", "", path.strip())
    text = text if text[:1] in ("", ".", "[") else f".{text}"
    found = list(_STEP.finditer(text))
    if "".join(step[0] for step in found) != text:
        # Such as the union of two paths, or a test that looks at the whole document.
        return (_selector(path),)
    steps = []
    for at, step in enumerate(found):
        runs = ((text[step.start() + 1 : last.end()], n) for n, last in enumerate(found[at:], 1))
        named = _PathStep(step[0], step["name"], None, False, tuple(runs)[::-1])
        steps.append(named if step["name"] else _selector(f"${step[0]}"))
    return tuple(steps)


def _selector(path: str) -> _PathStep:
    import jsonpath

    try:
        compiled = jsonpath.compile(path)
    except jsonpath.JSONPathError as error:
        raise Unreadable(f"is not a JSON path ({error.args[0]})") from None
    is_single = isinstance(compiled, jsonpath.JSONPath) and compiled.singular_query()
    text = path[1:] if _STEP.fullmatch(path[1:]) else f"({path})"
    return _PathStep(text, None, compiled, takes_many=not is_single)
