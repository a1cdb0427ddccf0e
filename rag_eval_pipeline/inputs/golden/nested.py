"""Making columns of nested values. A path, such as `turns[-1].text`, is the name of one."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.formats.rows import Row, is_blank
from rag_eval_pipeline.inputs.golden import promptfoo
from rag_eval_pipeline.inputs.golden.values import is_distractor
from rag_eval_pipeline.inputs.paths import column_paths, column_value, root_of, with_paths
from rag_eval_pipeline.inputs.problems import Problems


def flatten(rows: Iterable[Row], mapping: Mapping[str, str | None], notes: Problems) -> list[Row]:
    """Rows with a column for each path in `mapping` and each known one; no empty rows."""
    given = column_paths(mapping, notes)
    roots, mapped = {root_of(path) for path in given}, {*mapping, *mapping.values()}

    @cache
    def steps(layout: tuple[str, ...]) -> tuple[list[str], list[str], bool]:
        wrappers = [
            name for name in layout if name in roots or names.WRAPPERS.fullmatch(name_key(name))
        ]
        known = [path for path in names.PATHS if root_of(path) in layout]
        return wrappers, known, any(map(promptfoo.is_assertion, layout))

    flattened = []
    for row in rows:
        wrappers, known, has_assertions = steps(tuple(row.values))
        values = with_paths(given, row, notes)
        for name in wrappers:
            values = _lifted(values, name, always=name in roots or name == "vars")
        for path in known:
            values = _with_known(values, path, mapping)
        values = promptfoo.with_assertions(values, mapped) if has_assertions else values
        if not all(map(is_blank, values.values())):
            flattened.append(row if values is row.values else row._replace(values=values))
    return flattened


def _lifted(values: dict[str, Any], name: str, always: bool) -> dict[str, Any]:
    """`vars: {question: …}` becomes `vars.question`. A text with its aliases stays one value."""
    inner = as_data(values[name])
    if not isinstance(inner, dict) or not inner:
        return values
    parts = {f"{name}.{key}": value for key, value in inner.items()}
    if not always and not any(names.meaning_of(part, own_text=False) for part in parts):
        return values
    order = (column for key in values for column in (parts if key == name else [key]))
    return {column: values[column] if column in values else parts[column] for column in order}


def _with_known(
    values: dict[str, Any], path: str, mapping: Mapping[str, str | None]
) -> dict[str, Any]:
    """A known path gives way to a column of its field, and is meant by `field: its root`."""
    field, root = names.PATHS[path], root_of(path)
    items = as_data(values.get(root))
    wanted = [item for item in items if not is_distractor(item)] if type(items) is list else items
    found = column_value({root: wanted}, path)
    found = [item for item in found if item is not None] if type(found) is list else found
    if found in (None, []):
        return values
    opposite = [b if a == root else a for a, b in mapping.items() if root in (a, b)]
    if opposite:
        return values | {root: found} if names.field_of(opposite[0] or "") == field else values
    is_given = any(names.field_of(name) == field for name in (*values, *mapping) if name != root)
    return values if is_given else values | {path: found}
