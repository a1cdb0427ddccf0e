"""The places in a reply that may hold its sources: lists at any depth, keyed objects, events."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from rag_eval_pipeline.inputs.column_names import name_key, words_of
from rag_eval_pipeline.inputs.paths import fan_outs
from rag_eval_pipeline.onboarding.probing.places import ALTERNATIVES, DEEPEST, Place, names, rank_of
from rag_eval_pipeline.targets.streams import UNNAMED

# The most telling first.
_RETRIEVED = names(
    "sources sourcedocuments sourcenodes documents docs contexts context passages chunks "
    "retrieved retrievedchunks retrieveddocuments retrieverresources retrievalresults "
    "searchresults datapoints references reference evidence records results hits matches nodes "
    "source sourceurl items data result"
)
# These may hold fewer sources than the system used, or more.
_CITED = names("retrievedreferences citations citation annotations allretrieveddocuments docaggs")
_CITING = re.compile("citation|cited|annotation|supports$")
SOURCE_NAMES = frozenset([*_RETRIEVED, *_CITED])
# What is under these was sent to the system, or is said about the next turn.
_ECHOES = names("request input inputs query queries filter filters tools history suggestions")
# These hold something else, unless the labels say otherwise.
_OTHER_THINGS = names(
    "choices candidates content parts messages output outputs steps thoughts toolcalls errors "
    "warnings images attachments buttons actions summary answers"
)
# The AI SDK has an event for each kind of source.
_SOURCE_EVENTS = ("source-url", "source-document")
_NO_FIELD_NAME = re.compile(r"\d+|[0-9a-f-]{16,}|.*[./].*")


@dataclass(frozen=True)
class SourceList:
    """`place.path` picks a list of items, or for the kind "object" one thing that holds them."""

    place: Place
    kind: Literal["list", "object"] = "list"
    # Where the format says that an item may have its id, also if no sample shows it.
    usual_ids: tuple[str, ...] = ()

    @property
    def name_rank(self) -> int:
        """Higher for a more telling name, and 0 for an unknown one."""
        own, holder = self.place.name, "".join(map(name_key, self.place.keys[-2:-1]))
        rank = rank_of(own, [*_RETRIEVED, *_CITED])
        return rank or (rank_of(holder, [*_RETRIEVED, *_CITED]) if own == "text" else 0)

    @property
    def is_cited(self) -> bool:
        return self.place.name in _CITED or any(map(_CITING.search, map(name_key, self.place.keys)))

    @property
    def is_event(self) -> bool:
        """Whether each event of one name is an item."""
        return self.place.keys[:1] == ("events",) and self.place.path.endswith("].data")

    @property
    def sounds_right(self) -> bool:
        """Whether it is the whole reply, or its name is that of sources or ends in one."""
        last_word = words_of("".join(self.place.keys[-1:]))[-1:]
        return not self.place.keys or bool(self.name_rank or SOURCE_NAMES.intersection(last_word))

    @property
    def sounds_wrong(self) -> bool:
        return self.place.name in _OTHER_THINGS


def lists_in(value: Any, place: Place = Place()) -> Iterator[SourceList]:  # noqa: B008
    """Those within the items of a list are gathered from all of its items."""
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
        for key, one in value.items():
            yield from lists_in(one, place.field(key))


def lists_in_events(document: Any) -> Iterator[SourceList]:
    """`document` is a folded stream. An event may also be one source, or hold one."""
    for event in document["events"]:
        if not isinstance(event, dict) or "event" not in event:
            continue
        name, data = str(event["event"]), event.get("data")
        named = Place("events", ("events",)).where("event", name)
        place = Place(f"{named.path}.data", named.keys)
        if name in _SOURCE_EVENTS:
            either = " || ".join(f"@.event=='{one}'" for one in _SOURCE_EVENTS)
            both = Place(f"events[?{either}].data", ("events", "source"))
            yield SourceList(both, usual_ids=("url", "filename", "title"))
            continue
        if isinstance(data, dict) and name != UNNAMED:
            yield SourceList(place)
        for key, value in data.items() if isinstance(data, dict) and name == UNNAMED else ():
            inner = Place("data").field(key)
            if isinstance(value, dict) and name_key(key) in SOURCE_NAMES:
                yield SourceList(Place(f"events[?@.{inner.path}].{inner.path}", ("events", key)))
        yield from lists_in(data, place)


def is_keyed(value: dict[str, Any], place: Place) -> bool:
    """Whether an object is a collection, whose keys are numbers or ids and not names of fields."""
    if not (value and place.keys):
        return False
    if all(map(_NO_FIELD_NAME.fullmatch, value)):
        return True
    items = list(value.values())
    are_alike = all(isinstance(one, dict) and one.keys() == items[0].keys() for one in items)
    is_plural = place.name.endswith("s") and place.name in SOURCE_NAMES
    if len(items) == 1 and place.name in ("results", "items"):
        return False
    return are_alike and is_plural and SOURCE_NAMES.isdisjoint(map(name_key, value))
