"""The rows of a file, as the values of the columns that are wanted."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError, some_of, suggest
from rag_eval_pipeline.inputs.formats.json_files import listed_rows
from rag_eval_pipeline.inputs.formats.rows import RawRow
from rag_eval_pipeline.inputs.formats.tables import TABLES, TREES, TableSettings, format_of
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import tidy


def file_rows(
    path: Path, wanted: Sequence[str | None], problems: Problems, named_format: str | None = None
) -> Iterator[RawRow]:
    kind = format_of(path, named_format)
    if kind in TABLES:
        known = {_folded(name) for name in wanted if name}
        reading = TableSettings(
            lambda names: len(known.intersection(map(_folded, names))), problems
        )
        return TABLES[kind](path, reading)
    if kind not in TREES:
        raise InputError(
            f"The format of {path} cannot be told from its name.", suggest(kind, [*TABLES, *TREES])
        )
    listed = TREES[kind](path, problems)
    if isinstance(listed, dict) and [type(value) for value in listed.values()] == [list]:
        (listed,) = listed.values()
    return listed_rows(listed if isinstance(listed, list) else [listed], path, problems)


def picked(
    rows: Iterator[RawRow], wanted: Sequence[str | None], required: Sequence[str], source: object
) -> Iterator[tuple[str, list[Any]]]:
    """Each row's place and values. A required column that no row has is an error."""
    columns: dict[tuple[str, ...], list[str | None]] = {}
    for row in rows:
        given = row.values
        if isinstance(nested := given.get("properties"), dict):
            given = given | nested
        if (names := tuple(given)) not in columns:
            columns[names] = _matching(names, wanted)
            if row.flat and len(columns) == 1:
                _require(names, required, source)
        values = [None if name is None else given[name] for name in columns[names]]
        if row.flat:
            values = [tidy(value) or None if isinstance(value, str) else value for value in values]
        yield row.place, values
    if columns:
        _require(sorted({name for names in columns for name in names}), required, source)


def split_names(given: Any) -> tuple[str, ...]:
    """A list, or text such as `A:B`, `A;B` or `["A", "B"]`."""
    parts = given if isinstance(given, list) else re.split(r"[:;,|]", str(given or ""))
    return tuple(name for part in parts if (name := str(part).strip(" []\"'")))


def _require(names: Sequence[str], required: Sequence[str], source: object) -> None:
    for name, found in zip(required, _matching(names, required), strict=True):
        if found is None:
            raise InputError(
                f"{source} has no column '{name}'; it has {some_of(names, 12)}.",
                "Check that it is the right file, and the names under 'schema'.",
            )


def _matching(names: Sequence[str], wanted: Sequence[str | None]) -> list[str | None]:
    """The column for each wanted name: as it is spelled, or else in another case or spacing."""
    exact = set(wanted)
    loose = {_folded(name): name for name in names if name not in exact}
    return [name if name is None or name in names else loose.get(_folded(name)) for name in wanted]


@lru_cache(maxsize=1024)
def _folded(name: str) -> str:
    # A leading underscore tells `_id` from `id`.
    return re.sub(r"(?<=.)[\s_-]", "", tidy(name)).casefold()
