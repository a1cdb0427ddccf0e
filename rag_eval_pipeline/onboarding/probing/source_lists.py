"""The lists in a reply that may hold its sources, and the id, text and score of their items."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from rag_eval_pipeline.inputs.column_names import name_key, words_of
from rag_eval_pipeline.inputs.names import (
    ADDRESSES,
    CHUNK_KEYS,
    DOCUMENT_IDS,
    SCORE_KEYS,
    TEXT_KEYS,
)
from rag_eval_pipeline.inputs.paths import fan_outs, value_or_none
from rag_eval_pipeline.onboarding.probing.samples import (
    ALTERNATIVES,
    DEEPEST,
    JsonPlace,
    Knowledge,
    KnownNames,
    Sample,
    may_be_id,
    names,
    rank_of,
)
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.targets.streams import UNNAMED

# The most telling first.
_RETRIEVED = names(
    "sources sourcedocuments sourcenodes documents docs contexts context passages chunks "
    "retrieved retrievedchunks retrieveddocuments retrieverresources retrievalresults "
    "searchresults datapoints references reference evidence records results hits matches nodes "
    "source sourceurl items data result"
)
# Lists with these names may hold fewer sources than the system used, or more.
_CITED_NAMES = names(
    "retrievedreferences citations citation annotations allretrieveddocuments docaggs"
)
_CITING = re.compile("citation|cited|annotation|supports$")
SOURCE_NAMES = frozenset([*_RETRIEVED, *_CITED_NAMES])
# What is under these was sent to the system, or is said about the next turn.
_ECHOES = names("request input inputs query queries filter filters tools history suggestions")
# Lists with these names hold something else, unless the labels say otherwise.
_OTHER_THINGS = names(
    "choices candidates content parts messages output outputs steps thoughts toolcalls errors "
    "warnings images attachments buttons actions summary answers"
)
# The AI SDK has an event for each kind of source.
_SOURCE_EVENTS = ("source-url", "source-document")
_NO_FIELD_NAME = re.compile(r"\d+|[0-9a-f-]{16,}|.*[./].*")

_KEYS = "$[~]"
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
class SourceList:
    """`place.path` picks a list of items, or for the kind "object" one thing that holds them."""

    place: JsonPlace
    kind: Literal["list", "object"] = "list"
    # Where the format says that an item may have its id, also if no sample shows it.
    usual_ids: tuple[str, ...] = ()

    @property
    def name_rank(self) -> int:
        """Higher for a more telling name, and 0 for an unknown one."""
        own, holder = self.place.name, "".join(map(name_key, self.place.keys[-2:-1]))
        rank = rank_of(own, [*_RETRIEVED, *_CITED_NAMES])
        return rank or (rank_of(holder, [*_RETRIEVED, *_CITED_NAMES]) if own == "text" else 0)

    @property
    def is_cited(self) -> bool:
        return self.place.name in _CITED_NAMES or any(
            map(_CITING.search, map(name_key, self.place.keys))
        )

    @property
    def is_event(self) -> bool:
        """Whether each event of one name is an item."""
        return self.place.keys[:1] == ("events",) and self.place.path.endswith("].data")

    @property
    def sounds_right(self) -> bool:
        """Whether the list is the whole reply, or its name is that of sources or ends in one."""
        last_word = words_of("".join(self.place.keys[-1:]))[-1:]
        return not self.place.keys or bool(self.name_rank or SOURCE_NAMES.intersection(last_word))

    @property
    def sounds_wrong(self) -> bool:
        return self.place.name in _OTHER_THINGS


def lists_in(value: Any, place: JsonPlace = JsonPlace()) -> Iterator[SourceList]:  # noqa: B008
    """Every list in a value. A list within the items of another is gathered from all the items."""
    if len(place.keys) > DEEPEST or fan_outs(place.path) > DEEPEST or place.name in _ECHOES:
        return
    gathered = fan_outs(place.path) > 0
    if isinstance(value, list):
        yield SourceList(place.step("[*]") if gathered else place)
        is_first_only = place.name in ALTERNATIVES and place.keys[0] in (place.keys[-1], "events")
        for item in value[:1] if is_first_only else value:
            yield from lists_in(item, place.step("[0]" if is_first_only else "[*]"))
    elif isinstance(value, dict):
        if not gathered:
            yield SourceList(place, "object")
        elif place.name in ("citation", "annotation"):
            yield SourceList(place)
        if is_keyed(value, place):
            yield SourceList(place.step(".*"))
            return
        for key, inner in value.items():
            yield from lists_in(inner, place.field(key))


def lists_in_events(document: Any) -> Iterator[SourceList]:
    """`document` is a folded stream. An event may also be one source, or hold one."""
    for event in document["events"]:
        if not isinstance(event, dict) or "event" not in event:
            continue
        name, data = str(event["event"]), event.get("data")
        named = JsonPlace("events", ("events",)).where("event", name)
        place = JsonPlace(f"{named.path}.data", named.keys)
        if name in _SOURCE_EVENTS:
            either = " || ".join(f"@.event=='{kind}'" for kind in _SOURCE_EVENTS)
            both = JsonPlace(f"events[?{either}].data", ("events", "source"))
            yield SourceList(both, usual_ids=("url", "filename", "title"))
            continue
        if isinstance(data, dict) and name != UNNAMED:
            yield SourceList(place)
        for key, value in data.items() if isinstance(data, dict) and name == UNNAMED else ():
            inner = JsonPlace("data").field(key)
            if isinstance(value, dict) and name_key(key) in SOURCE_NAMES:
                yield SourceList(
                    JsonPlace(f"events[?@.{inner.path}].{inner.path}", ("events", key))
                )
        yield from lists_in(data, place)


def is_keyed(value: dict[str, Any], place: JsonPlace) -> bool:
    """Whether an object is a collection, whose keys are numbers or ids and not names of fields."""
    if not (value and place.keys):
        return False
    if all(map(_NO_FIELD_NAME.fullmatch, value)):
        return True
    items = list(value.values())
    are_alike = all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items)
    is_plural = place.name.endswith("s") and place.name in SOURCE_NAMES
    if len(items) == 1 and place.name in ("results", "items"):
        return False
    return are_alike and is_plural and SOURCE_NAMES.isdisjoint(map(name_key, value))


@dataclass(frozen=True)
class ItemField:
    """A place within an item, and what every item has there: a value, None or a list."""

    place: JsonPlace
    # Each with the case whose reply has the item.
    cells: tuple[tuple[Case, Any], ...]

    @cached_property
    def values(self) -> list[Any]:
        return [item for _, cell in self.cells for item in _listed(cell) if item not in (None, "")]

    @cached_property
    def ids(self) -> list[str]:
        """The values, if they can be ids. Among ids, some may be as long as a passage."""
        texts = [str(value) for value in self.values if type(value) in (str, int)]
        are_ids = len(texts) == len(self.values) <= 2 * sum(map(may_be_id, texts))
        return texts if are_ids else []

    @property
    def lengths(self) -> list[int] | None:
        """For a column of a group, its length in each item."""
        if not (fan_outs(self.place.path) or self.place.path == _KEYS):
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

    def hits(self, known: KnownNames) -> int:
        """The number of cases for which the field names a labelled document."""
        found = (c for c, cell in self.cells if known.finds_label(c, [*map(str, _listed(cell))]))
        return len({case.question for case in found})


@dataclass
class ItemReading:
    """How the items of a list are read. The first of `ids` that an item has is its id."""

    ids: list[ItemField] = dataclasses.field(default_factory=list)
    others: dict[str, ItemField] = dataclasses.field(default_factory=dict)
    # Further fields that could be the id.
    rivals: list[ItemField] = dataclasses.field(default_factory=list)

    @property
    def paths(self) -> dict[str, Any]:
        """The `source` block."""
        ids = [field.place.path for field in self.ids]
        own = {"id": ids[0] if len(ids) == 1 else ids} if ids else {}
        return own | {name: field.place.path for name, field in self.others.items()}

    @property
    def missing(self) -> set[int]:
        """The items that have no id."""
        return set.intersection(*(field.missing for field in self.ids)) if self.ids else set()


def items_at(path: str, samples: Sequence[Sample]) -> list[tuple[Case, Any]]:
    """The first items of a list in every reply, each with the reply's case."""
    lists = ((case, value_or_none(path, document)) for case, document in samples)
    return [(c, item) for c, found in lists if type(found) is list for item in found[:_MOST_ITEMS]]


def fields_of(items: Sequence[tuple[Case, Any]], keyed: bool = False) -> list[ItemField]:
    """Every place at which some item has a value. `keyed` items map ids to what they name."""
    places: dict[JsonPlace, None] = {JsonPlace(_KEYS): None} if keyed else {}
    for _, item in items:
        for value in item.values() if keyed else [item]:
            places |= dict.fromkeys(_places(value, JsonPlace("$.*" if keyed else "$")))
    return [
        ItemField(place, tuple((case, value_or_none(place.path, item)) for case, item in items))
        for place in places
    ]


def read_fields(
    fields: Sequence[ItemField], known: KnownNames, knowledge: Knowledge
) -> ItemReading:
    """A field whose values name documents is the id; failing that, one with a telling name."""
    texts = [field for field in fields if _text_rank(field, known, knowledge)]
    texts.sort(key=lambda field: _text_rank(field, known, knowledge), reverse=True)
    opaque = any(_is_chunk_id(field, fields) for field in fields if field.name in _OWN_IDS)
    possible = [
        field
        for field in fields
        if field.ids and (_name_rank(field, opaque) or _names_documents(field, known))
        # A list within an item is a column of ids only beside a column of texts.
        if field.lengths is None
        or field.place.path == _KEYS
        or any(text is not field and text.lengths == field.lengths for text in texts)
    ]
    possible.sort(key=lambda field: _id_rank(field, known, knowledge, opaque), reverse=True)
    reading = ItemReading(possible[:1])
    for other in possible[1:]:
        if reading.missing - other.missing and other.lengths == possible[0].lengths:
            reading.ids.append(other)
    lengths = possible[0].lengths if possible else None
    free = [field for field in fields if field not in reading.ids]
    # One id may go with a list of texts, as where a document lists its chunks.
    if text := next((t for t in texts if t in free and lengths in (None, t.lengths)), None):
        lengths = text.lengths
    own_ids = possible[0].ids if possible else None
    beside = [field for field in free if field.lengths == lengths and field.ids != own_ids]
    found = {"chunk_id": possible and _chunk_id(beside, knowledge), "text": text}
    found["score"] = _named([field for field in beside if _are(field, int | float)], _SCORES)
    reading.others = {name: field for name, field in found.items() if isinstance(field, ItemField)}
    reading.rivals = [field for field in possible if field in free and field not in found.values()]
    return reading


def is_prose(text: str) -> bool:
    """Whether a text reads like a passage and not like an id or a title."""
    ends_a_sentence = text.rstrip().endswith((".", "!", "?")) and len(text.split()) > 2
    return ends_a_sentence or "。" in text or len(text.split()) > _MOST_WORDS_IN_AN_ID


def is_file_name(text: str) -> bool:
    return bool(_FILE_NAME.fullmatch(text))


def _places(value: Any, place: JsonPlace) -> Iterator[JsonPlace]:
    if len(place.keys) > DEEPEST or place.path.count("[") > 3:
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            # Such a key names one item of a collection, and other replies will not have it.
            is_id = key.isdigit() or _OPAQUE.fullmatch(key) or is_file_name(key)
            if not (is_id and isinstance(inner, dict)):
                yield from _places(inner, place.field(key))
    elif isinstance(value, list):
        # A pair such as [document, score] is no list of like things.
        is_tuple = place.path == "$" and len(set(map(type, value))) > 1
        for at, inner in enumerate(value[:20]):
            yield from _places(inner, place.step(f"[{at}]" if is_tuple else "[*]"))
    elif value is not None:
        yield place


def _names_documents(field: ItemField, known: KnownNames) -> bool:
    """A page or a rank equals a numbered document by chance, so its name must say "id" too."""
    may_count = _are(field, str) or not field.place.keys or field.place.name.endswith("id")
    return may_count and any(id_ in known.documents for id_ in field.ids)


def _id_rank(
    field: ItemField, known: KnownNames, knowledge: Knowledge, opaque: bool
) -> tuple[float, ...]:
    label = min(knowledge.labels, default="")
    return (
        field.hits(known),
        knowledge.chunk_labels.isdisjoint(field.ids),
        sum(id_ in known.exact for id_ in field.ids) / len(field.ids),
        sum(id_ in known.documents for id_ in field.ids) / len(field.ids),
        # Where no reply found a labelled document, the form of the labels still tells.
        is_file_name(label) and all(map(is_file_name, field.ids)),
        _name_rank(field, opaque),
        -len(field.missing),
        -len(field.place.keys),
    )


def _name_rank(field: ItemField, own_id_is_a_chunks: bool) -> int:
    """An id that people can read comes before a UUID, which changes with every upload."""
    if not field.ids or (all(map(is_prose, field.ids)) and field.name not in _TITLES):
        return 0
    if field.place.path in ("$", "$[0]", _KEYS):
        return int(field.place.path != _KEYS or not all(id_.isdigit() for id_ in field.ids))
    name = field.name
    if name in _TITLES and all(map(is_file_name, field.ids)):
        name = "filename"
    own = [] if own_id_is_a_chunks or len(field.place.keys) > 1 else _OWN_IDS
    documents = [] if all(map(_OPAQUE.fullmatch, field.ids)) else _DOCUMENT_IDS
    return rank_of(name, [*documents, *own, *_ADDRESSES, *_DOCUMENT_IDS, *_OWN_IDS, *_TITLES])


def _is_chunk_id(own: ItemField, fields: Sequence[ItemField]) -> bool:
    """Whether `id` stands beside a document's id, is a UUID, or extends a file's name."""
    if any(field.name in _DOCUMENT_IDS and field.ids for field in fields):
        return True
    addresses = [field.ids[0] for field in fields if field.name in _ADDRESSES and field.ids]
    return any(
        _OPAQUE.fullmatch(id_)
        or any(id_ != address and id_.startswith(address) for address in addresses)
        for id_ in own.ids[:1]
    )


def _chunk_id(fields: Sequence[ItemField], knowledge: Knowledge) -> ItemField | None:
    ids = [field for field in fields if field.ids]
    labelled = (field for field in ids if knowledge.chunk_labels.intersection(field.ids))
    return _named([field for field in ids if field.name in _CHUNK_IDS], _CHUNK_IDS, [*labelled])


def _text_rank(field: ItemField, known: KnownNames, knowledge: Knowledge) -> tuple[int, ...]:
    """Empty for a field that does not hold the passages."""
    if not _are(field, str) or field.place.path == _KEYS or field.values[0] in known.documents:
        return ()
    named = rank_of(field.place.name, _TEXTS)
    prose = any(map(is_prose, field.values))
    if named and (prose or field.place.name not in _ADDRESSES):
        return (1, named, -len(field.place.keys))
    is_bare = not field.place.keys and prose
    return (0,) if is_bare or (prose and knowledge.is_passage(field.values[0])) else ()


def _named(
    fields: Sequence[ItemField], order: list[str], first: Sequence[ItemField] = ()
) -> ItemField | None:
    ranked = sorted(fields, key=lambda field: (-rank_of(field.name, order), len(field.place.keys)))
    preferred = [field for field in ranked if field in first] or first
    return next(iter(preferred or [field for field in ranked if field.name in order]), None)


def _are(field: ItemField, kind: Any) -> bool:
    return bool(field.values) and all(isinstance(value, kind) for value in field.values)


def _listed(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [] if cell is None else [cell]
