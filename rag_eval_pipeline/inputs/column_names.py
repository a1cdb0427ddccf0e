"""Comparing column names whatever their case and separators, and applying `columns:`."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

from rag_eval_pipeline.errors import InputError, suggest

# The "field" of a column that `columns:` says to keep as metadata.
LEFT_OVER = "left over"
_LEAVE = {"ignore", "metadata", "leftover"}


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """`Expected Sources` and `expectedSources` have one key, as have `réponse` and `reponse`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", name).casefold())


def words_of(name: str) -> list[str]:
    """The keys of the words of a name in any style, such as `topK` or `Gold answer`."""
    return list(map(name_key, re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name))))


def mapped_columns(
    mapping: Mapping[str, str | None],
    columns: Collection[str],
    fields: Collection[str],
    field_of: Callable[[str], str | None],
    source: str,
) -> dict[str, str]:
    """Column to field, from a mapping that may be written either way round.

    A field mapped to nothing appears under the name "no FIELD", which no column has.
    """

    def find(name: str) -> str | None:
        alike = [column for column in columns if name_key(column) == name_key(name)]
        alike = alike or [column for column in columns if column == f"vars.{name}"]
        return name if name in columns else alike[0] if len(alike) == 1 else None

    chosen = {}
    for left, right in mapping.items():
        as_field, as_column = field_of(left), find(left)
        reverse = field_of(right) if right and as_column else None
        # In `{query: question}` both words could be either; the field's own name decides.
        is_reversed = reverse and right in fields and left not in fields
        if right is None and left in fields:
            chosen[f"no {left}"] = left
        elif as_field and right and (column := find(right)) and not is_reversed:
            chosen[column] = as_field
        elif as_column and (right is None or name_key(right) in _LEAVE):
            chosen[as_column] = LEFT_OVER
        elif as_column and reverse:
            chosen[as_column] = reverse
        elif left in fields or (as_field and not as_column):
            raise _no_column(right or left, columns, source)
        elif right is None or right in fields or name_key(right) in _LEAVE:
            raise _no_column(left, columns, source)
        else:
            unknown = right if as_column else left
            raise InputError(
                f"`columns` names '{unknown}', which is not a field.", suggest(unknown, fields)
            )
    return chosen


def _no_column(name: str, columns: Collection[str], source: str) -> InputError:
    return InputError(
        f"`columns` names the column '{name}', which {source} does not have.",
        suggest(name, columns),
    )


def value_under(mapping: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """The value under the first of `keys` that the mapping has, however it spells it."""
    by_key = {name_key(str(name)): value for name, value in mapping.items()}
    by_key.update(mapping)  # `id` wins over `_id`
    return next((by_key[key] for key in keys if by_key.get(key) is not None), None)
