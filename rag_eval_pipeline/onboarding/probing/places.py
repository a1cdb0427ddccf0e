"""Places in a reply: the JSON path to each, and the keys on the way there."""

import json
import re
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.inputs.column_names import name_key

DEEPEST = 12
# Lists of rival replies, of which a client shows the first.
ALTERNATIVES = ("choices", "candidates", "generations")
_PLAIN_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
# At the start of a path, these are words of the path language.
_RESERVED = re.compile(r"and|or|not|in|contains|true|false|null|nil|none|undefined|missing", re.I)


@dataclass(frozen=True)
class Place:
    path: str = "$"
    keys: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The last key, without case or separators."""
        return name_key(self.keys[-1]) if self.keys else ""

    def field(self, key: str) -> "Place":
        if not _PLAIN_KEY.fullmatch(key) or _RESERVED.fullmatch(key):
            path = f"{self.path}[{json.dumps(key, ensure_ascii=False)}]"
        else:
            path = key if self.path == "$" else f"{self.path}.{key}"
        return Place(path, (*self.keys, key))

    def step(self, selector: str) -> "Place":
        """Into a list, by a selector such as `[0]` or `[*]`."""
        return Place(self.path + selector, self.keys)

    def where(self, key: str, value: str) -> "Place":
        """The items of a list that have this value, which then counts as a key."""
        quoted = f"'{value}'" if re.fullmatch(r"[\w .:-]*", value) else json.dumps(value)
        return Place(f"{self.path}[?@.{key}=={quoted}]", (*self.keys, value))


def fields_in(value: Any, place: Place = Place()) -> list[tuple[Place, Any]]:
    """Every field that can be reached without entering a list."""
    if not isinstance(value, dict) or len(place.keys) > DEEPEST:
        return []
    own = [(place.field(key), one) for key, one in value.items()]
    return own + [found for inner, one in own for found in fields_in(one, inner)]


def names(listed: str) -> list[str]:
    """Keys without case or separators, from a text that lists them."""
    return listed.split()


def rank_of(name: str, order: list[str]) -> int:
    """Higher for a name that comes earlier, and 0 for one that is not listed."""
    return len(order) - order.index(name) if name in order else 0
