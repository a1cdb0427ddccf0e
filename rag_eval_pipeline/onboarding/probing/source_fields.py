"""Finds the id, text and score within the items of one list."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.names import (
    ADDRESSES,
    CHUNK_KEYS,
    DOCUMENT_IDS,
    SCORE_KEYS,
    TEXT_KEYS,
)
from rag_eval_pipeline.inputs.paths import fan_outs, value_or_none
from rag_eval_pipeline.onboarding.probing.knowledge import Knowledge, Names, Sample, may_be_id
from rag_eval_pipeline.onboarding.probing.places import DEEPEST, Place, names, rank_of
from rag_eval_pipeline.records import Case

KEYS = "$[~]"
_DOCUMENT_IDS = [*DOCUMENT_IDS, "refdocid", "sourceid", "parentid", "fileid"]
_ADDRESSES = [*ADDRESSES, "key", "slug", "ref"]
_OWN_IDS = ("id", "ids")
_TITLES = names("name title documenttitle")
_CHUNK_IDS = [*CHUNK_KEYS, "ids"]
_TEXTS = [*TEXT_KEYS, *names("contentwithweight chunk body blurb document documents texts")]
_SCORES = [*SCORE_KEYS, "scores"]
_OPAQUE = re.compile(r"file-\w{8,}|[0-9a-f]{8}-[0-9a-f-]{27}|(?=.*\d)(?=.*[a-z])[A-Za-z0-9]{16,}")
_FILE_NAME = re.compile(r".+\.[A-Za-z][A-Za-z0-9]{1,4}(#.*)?")
_MOST_WORDS_IN_AN_ID = 8
_MOST_ITEMS = 100


@dataclass(frozen=True)
class Field:
    """A place within an item, and what every item has there: a value, None or a list."""

    place: Place
    # Each with the case whose reply has the item.
    cells: tuple[tuple[Case, Any], ...]

    @cached_property
    def values(self) -> list[Any]:
        return [one for _, cell in self.cells for one in _listed(cell) if one not in (None, "")]

    @cached_property
    def ids(self) -> list[str]:
        """Empty unless its values can be ids. Among ids, some may be as long as a passage."""
        texts = [str(value) for value in self.values if type(value) in (str, int)]
        are_ids = len(texts) == len(self.values) <= 2 * sum(map(may_be_id, texts))
        return texts if are_ids else []

    @property
    def lengths(self) -> list[int] | None:
        """For a column of a group, its length in each item."""
        if not (fan_outs(self.place.path) or self.place.path == KEYS):
            return None
        return [len(_listed(cell)) for _, cell in self.cells]

    @property
    def missing(self) -> set[int]:
        return {at for at, (_, cell) in enumerate(self.cells) if cell in (None, "")}

    @property
    def name(self) -> str:
        """`document.name` is called `documentname`."""
        both = "".join(map(name_key, self.place.keys[-2:]))
        return both if both in (*_DOCUMENT_IDS, *_ADDRESSES, *_CHUNK_IDS) else self.place.name

    def hits(self, known: Names) -> int:
        """The cases for which it names a labelled document."""
        found = (c for c, cell in self.cells if known.finds_label(c, [*map(str, _listed(cell))]))
        return len({case.question for case in found})


@dataclass
class Reading:
    """How the items of a list are read. The first of `ids` that an item has is its id."""

    ids: list[Field] = field(default_factory=list)
    others: dict[str, Field] = field(default_factory=dict)
    # Further fields that could be the id.
    rivals: list[Field] = field(default_factory=list)

    @property
    def paths(self) -> dict[str, Any]:
        """The `source` block."""
        ids = [one.place.path for one in self.ids]
        own = {"id": ids[0] if len(ids) == 1 else ids} if ids else {}
        return own | {name: one.place.path for name, one in self.others.items()}

    @property
    def missing(self) -> set[int]:
        """The items that have no id."""
        return set.intersection(*(one.missing for one in self.ids)) if self.ids else set()


def items_at(path: str, samples: Sequence[Sample]) -> list[tuple[Case, Any]]:
    """The first items of a list in every reply, each with the reply's case."""
    lists = ((case, value_or_none(path, document)) for case, document in samples)
    return [(c, item) for c, found in lists if type(found) is list for item in found[:_MOST_ITEMS]]


def fields_of(items: Sequence[tuple[Case, Any]], keyed: bool = False) -> list[Field]:
    """Every place at which some item has a value. `keyed` items map ids to what they name."""
    places: dict[Place, None] = {Place(KEYS): None} if keyed else {}
    for _, item in items:
        for value in item.values() if keyed else [item]:
            places |= dict.fromkeys(_places(value, Place("$.*" if keyed else "$")))
    return [
        Field(place, tuple((case, value_or_none(place.path, item)) for case, item in items))
        for place in places
    ]


def read_fields(fields: Sequence[Field], known: Names, knowledge: Knowledge) -> Reading:
    """A field whose values name documents is the id; failing that, one with a telling name."""
    texts = [one for one in fields if _text_rank(one, known, knowledge)]
    texts.sort(key=lambda one: _text_rank(one, known, knowledge), reverse=True)
    opaque = any(_is_chunk_id(one, fields) for one in fields if one.name in _OWN_IDS)
    possible = [
        one
        for one in fields
        if one.ids and (_name_rank(one, opaque) or _names_documents(one, known))
        # A list within an item is a column of ids only beside a column of texts.
        if one.lengths is None
        or one.place.path == KEYS
        or any(text is not one and text.lengths == one.lengths for text in texts)
    ]
    possible.sort(key=lambda one: _id_rank(one, known, knowledge, opaque), reverse=True)
    reading = Reading(possible[:1])
    for other in possible[1:]:
        if reading.missing - other.missing and other.lengths == possible[0].lengths:
            reading.ids.append(other)
    lengths = possible[0].lengths if possible else None
    free = [one for one in fields if one not in reading.ids]
    # One id may go with a list of texts, as where a document lists its chunks.
    if text := next((t for t in texts if t in free and lengths in (None, t.lengths)), None):
        lengths = text.lengths
    own_ids = possible[0].ids if possible else None
    beside = [one for one in free if one.lengths == lengths and one.ids != own_ids]
    found = {"chunk_id": possible and _chunk_id(beside, knowledge), "text": text}
    found["score"] = _named([one for one in beside if _are(one, int | float)], _SCORES)
    reading.others = {name: one for name, one in found.items() if isinstance(one, Field)}
    reading.rivals = [one for one in possible if one in free and one not in found.values()]
    return reading


def is_prose(text: str) -> bool:
    """Whether a text reads like a passage and not like an id or a title."""
    ends_a_sentence = text.rstrip().endswith((".", "!", "?")) and len(text.split()) > 2
    return ends_a_sentence or "。" in text or len(text.split()) > _MOST_WORDS_IN_AN_ID


def is_file_name(text: str) -> bool:
    return bool(_FILE_NAME.fullmatch(text))


def _places(value: Any, place: Place) -> Iterator[Place]:
    if len(place.keys) > DEEPEST or place.path.count("[") > 3:
        return
    if isinstance(value, dict):
        for key, one in value.items():
            # Such a key names one item of a collection, and other replies will not have it.
            is_id = key.isdigit() or _OPAQUE.fullmatch(key) or is_file_name(key)
            if not (is_id and isinstance(one, dict)):
                yield from _places(one, place.field(key))
    elif isinstance(value, list):
        # A pair such as [document, score] is no list of like things.
        is_tuple = place.path == "$" and len(set(map(type, value))) > 1
        for at, one in enumerate(value[:20]):
            yield from _places(one, place.step(f"[{at}]" if is_tuple else "[*]"))
    elif value is not None:
        yield place


def _names_documents(one: Field, known: Names) -> bool:
    """A page or a rank equals a numbered document by chance, so its name must say "id" too."""
    may_count = _are(one, str) or not one.place.keys or one.place.name.endswith("id")
    return may_count and any(id_ in known.documents for id_ in one.ids)


def _id_rank(one: Field, known: Names, knowledge: Knowledge, opaque: bool) -> tuple[float, ...]:
    label = min(knowledge.labels, default="")
    return (
        one.hits(known),
        knowledge.chunk_labels.isdisjoint(one.ids),
        sum(id_ in known.exact for id_ in one.ids) / len(one.ids),
        sum(id_ in known.documents for id_ in one.ids) / len(one.ids),
        # Where no reply found a labelled document, the form of the labels still tells.
        is_file_name(label) and all(map(is_file_name, one.ids)),
        _name_rank(one, opaque),
        -len(one.missing),
        -len(one.place.keys),
    )


def _name_rank(one: Field, own_id_is_a_chunks: bool) -> int:
    """An id that people can read comes before a UUID, which changes with every upload."""
    if not one.ids or (all(map(is_prose, one.ids)) and one.name not in _TITLES):
        return 0
    if one.place.path in ("$", "$[0]", KEYS):
        return int(one.place.path != KEYS or not all(id_.isdigit() for id_ in one.ids))
    name = one.name
    if name in _TITLES and all(map(is_file_name, one.ids)):
        name = "filename"
    own = [] if own_id_is_a_chunks or len(one.place.keys) > 1 else _OWN_IDS
    documents = [] if all(map(_OPAQUE.fullmatch, one.ids)) else _DOCUMENT_IDS
    return rank_of(name, [*documents, *own, *_ADDRESSES, *_DOCUMENT_IDS, *_OWN_IDS, *_TITLES])


def _is_chunk_id(own: Field, fields: Sequence[Field]) -> bool:
    """It is beside a document's id, or it is a UUID or a file's name with a suffix."""
    if any(one.name in _DOCUMENT_IDS and one.ids for one in fields):
        return True
    addresses = [one.ids[0] for one in fields if one.name in _ADDRESSES and one.ids]
    return any(
        _OPAQUE.fullmatch(id_) or any(id_ != one and id_.startswith(one) for one in addresses)
        for id_ in own.ids[:1]
    )


def _chunk_id(fields: Sequence[Field], knowledge: Knowledge) -> Field | None:
    ids = [one for one in fields if one.ids]
    labelled = (one for one in ids if knowledge.chunk_labels.intersection(one.ids))
    return _named([one for one in ids if one.name in _CHUNK_IDS], _CHUNK_IDS, [*labelled])


def _text_rank(one: Field, known: Names, knowledge: Knowledge) -> tuple[int, ...]:
    """Empty for a field that does not hold the passages."""
    if not _are(one, str) or one.place.path == KEYS or one.values[0] in known.documents:
        return ()
    named = rank_of(one.place.name, _TEXTS)
    prose = any(map(is_prose, one.values))
    if named and (prose or one.place.name not in _ADDRESSES):
        return (1, named, -len(one.place.keys))
    is_bare = not one.place.keys and prose
    return (0,) if is_bare or (prose and knowledge.is_passage(one.values[0])) else ()


def _named(fields: Sequence[Field], order: list[str], first: Sequence[Field] = ()) -> Field | None:
    ranked = sorted(fields, key=lambda one: (-rank_of(one.name, order), len(one.place.keys)))
    preferred = [one for one in ranked if one in first] or first
    return next(iter(preferred or [one for one in ranked if one.name in order]), None)


def _are(one: Field, kind: Any) -> bool:
    return bool(one.values) and all(isinstance(value, kind) for value in one.values)


def _listed(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [] if cell is None else [cell]
