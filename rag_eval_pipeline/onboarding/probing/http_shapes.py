"""Works out the options that read an HTTP endpoint's replies, whole or streamed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rag_eval_pipeline.inputs.paths import fan_outs, value_or_none
from rag_eval_pipeline.onboarding.probing.answers import Sources, Text, best_answer, text_places
from rag_eval_pipeline.onboarding.probing.knowledge import Knowledge, Sample
from rag_eval_pipeline.onboarding.probing.places import Place, fields_in
from rag_eval_pipeline.onboarding.probing.shapes import infer_mapping, infer_streamed_mapping
from rag_eval_pipeline.options import over
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.http import HttpOptions
from rag_eval_pipeline.targets.reply_mapping import decoded
from rag_eval_pipeline.targets.streams import (
    LAST_WORD,
    UNNAMED,
    Event,
    StreamOptions,
    answer_pieces,
    are_cumulative,
    end_marks,
    ending_of,
    fold,
    is_stream,
    joined,
    piece_of,
    read_events,
)
from rag_eval_pipeline.targets.transport import HttpReply

Received = Sequence[tuple[Case, HttpReply]]
_USUAL_ERRORS = ["error", "errors"]


def infer_reading(
    received: Received, options: HttpOptions, knowledge: Knowledge, notes: list[str]
) -> dict[str, Any]:
    """The `stream` and `reply` blocks, or a `preset`, to go on top of `options`.

    The first reply says whether the service streams. Replies that are broken are passed over.
    """
    if is_stream(received[0][1]):
        found = _streamed(received, options, knowledge, notes)
    else:
        found = _whole(received, knowledge, notes)
    reply = found.get("reply", {})
    # A preset's own answer is kept, unless it is known to be elsewhere.
    if options.preset and reply.get("answer") in (None, options.reply.answer):
        reply.pop("answer", None)
    return {name: block for name, block in found.items() if block}


def _whole(received: Received, knowledge: Knowledge, notes: list[str]) -> dict[str, Any]:
    samples = []
    for case, reply in received:
        is_plain = reply.headers.get("content-type", "").lower().startswith("text/plain")
        with suppress(Fault):
            samples.append(Sample(case, decoded(reply.text) if is_plain else reply.json()))
    if not samples:
        return {}
    mapping = infer_mapping(samples, knowledge, notes)
    # Where 0 means success, another code is a failure although the status is 200.
    if any(_has_code_zero(sample.document) for sample in samples):
        mapping["error"] = [*_USUAL_ERRORS, "code"]
    return {"reply": mapping}


def _streamed(
    received: Received, options: HttpOptions, knowledge: Knowledge, notes: list[str]
) -> dict[str, Any]:
    named_by = None
    with suppress(Fault):
        named_by = naming_field([read_events(received[0][1])])
    samples, streams = [], []
    for case, reply in received:
        with suppress(Fault):
            samples.append(Sample(case, fold(reply, StreamOptions(named_by=named_by)).document))
            streams.append(read_events(reply, named_by))
    if not streams:
        return {}
    names = {event.name for event in streams[0]}
    if "retrieved" in names and names & {"verified", "refused"}:
        return {"preset": "graphbridge"}
    mapping, sources = infer_streamed_mapping(samples, knowledge, notes)
    stream = infer_stream(streams, [sample.case for sample in samples], sources, notes)
    found = {"stream": ({"named_by": named_by} if named_by else {}) | stream, "reply": mapping}
    # An `answer` among the fields would be read in place of the pieces.
    is_shadowed = any(value_or_none("answer", sample.document) for sample in samples)
    if is_shadowed and stream.get("text") != "answer":
        found["reply"] = {"answer": None} | found["reply"]
    if any(_has_code_zero(event.data) for event in streams[0]):
        found["reply"]["error"] = [*_USUAL_ERRORS, "events[?@.data.code > 0].data"]
    return _beside_preset(found, options) if options.preset else found


def _beside_preset(found: dict[str, Any], options: HttpOptions) -> dict[str, Any]:
    """Only what differs from the preset. Not every service sends the end mark that it expects."""
    stream = over({"end": []}, found["stream"])
    same = {"text": options.stream.text, "end": options.stream.end[0]}
    return found | {"stream": {key: one for key, one in stream.items() if same.get(key) != one}}


def _has_code_zero(data: Any) -> bool:
    return isinstance(data, dict) and type(data.get("code")) is int and data["code"] == 0


# Works out the `stream` block: where the answer's pieces are, and what marks the end.


# These say "answer" whatever the event is called.
_TELLING = re.compile("answer|response")
_NAMES_A_KIND = re.compile("(kind|type|event|status|stage|phase|channel|action|step)$")
Stream = Sequence[Event]


def naming_field(streams: Sequence[Stream]) -> str | None:
    """The field that tells unnamed events of several kinds apart, if there is one."""
    unnamed = [event for stream in streams for event in stream if event.name == UNNAMED]
    values: dict[str, set[str]] = {}
    for place, value in (found for event in unnamed for found in fields_in(event.data)):
        if isinstance(value, str) and len(place.keys) == 1 and _NAMES_A_KIND.search(place.name):
            values.setdefault(place.path, set()).add(value)
    return next((path for path, some in values.items() if len(some) > 1), None)


def infer_stream(
    streams: Sequence[Stream], cases: Sequence[Case], sources: Sources, notes: list[str]
) -> dict[str, Any]:
    """The `stream` block, from one stream for each case. Doubts are added to `notes`."""
    marks = [mark for stream in streams for mark in end_marks(stream)]
    ending = max(marks, key=marks.count, default={})
    if not any(stream and ending_of(stream, None) for stream in streams):
        notes.append("No event marks the stream's end, so one that is cut short may pass.")
    mark = ending.get("end")
    contents = [[event for event in one if event.text.strip() != mark] for one in streams]
    readings = {}
    for place, own in _readings(contents).items():
        options = _with_last_event(own, contents)
        readings[_text(place, options, contents)] = options
    remarks: list[str] = []
    answer = best_answer(list(readings), cases, sources, remarks)
    notes += [remark.replace("reply.answer", "stream.text") for remark in remarks]
    if answer is None:
        return ending
    options = readings[answer]
    if not _needs_event(answer.place, options, contents):
        options = options.model_copy(update={"event": None})
    return options.model_dump(mode="json", exclude_defaults=True) | ending


def _readings(streams: Sequence[Stream]) -> dict[Place, StreamOptions]:
    """Each text of each kind of event, with the options that would take it for the answer."""
    found = {}
    for event in (event for stream in streams for event in stream):
        for inner in text_places(event.data):
            # Lists of parts come in events that repeat what the pieces have said.
            path = inner.path.replace("[*]", "[0]").replace("[?@.thought!=true]", "[0]")
            keys = inner.keys if event.name == UNNAMED else (event.name, *inner.keys)
            if not fan_outs(path):
                found[Place(path, keys)] = (path, event.name)
    readings = {}
    for place, (path, name) in found.items():
        # Unnamed text is taken only where it is no JSON, and so without naming the event.
        options = StreamOptions(text=path, event=None if (path, name) == ("$", UNNAMED) else name)
        votes = [are_cumulative(answer_pieces(stream, options), 2) for stream in streams]
        cumulative = votes.count(True) > votes.count(False)
        readings[place] = options.model_copy(update={"cumulative": cumulative})
    return readings


def _with_last_event(options: StreamOptions, streams: Sequence[Stream]) -> StreamOptions:
    """The event that ends a stream may bring the last piece, unless its text is a fixed notice."""
    anywhere = options.model_copy(update={"event": None})
    names, texts, continues = set(), set(), False
    for stream in streams:
        so_far = joined(answer_pieces(stream, options), options.cumulative)
        for event in stream[-2:]:
            piece = piece_of(event, anywhere)
            is_end = event.name != options.event and LAST_WORD.fullmatch(event.name)
            if is_end and so_far and piece and piece != so_far:
                names.add(event.name)
                texts.add(piece)
                continues |= piece.startswith(so_far)
    if options.event is None or not (continues or len(texts) > 1):
        return options
    return options.model_copy(update={"event": (options.event, *sorted(names))})


def _text(place: Place, options: StreamOptions, streams: Sequence[Stream]) -> Text:
    pieces = [answer_pieces(stream, options) for stream in streams]
    changes = any(len(set(some)) > 1 for some in pieces)
    # A field that is the same in every event, such as an echo, is there once.
    values = (joined(some, options.cumulative or not changes) or None for some in pieces)
    return Text(place, tuple(values), in_pieces=changes or not place.keys)


def _needs_event(place: Place, options: StreamOptions, streams: Sequence[Stream]) -> bool:
    """Whether events of another name have, or may well have, other text in the same field."""
    anywhere = options.model_copy(update={"event": None})
    others = (event for stream in streams for event in stream if event.name != options.event)
    if any(piece_of(event, anywhere) for event in others if not event.name.endswith("_replace")):
        return True
    return options.event != UNNAMED and not (options.text != "$" and _TELLING.search(place.name))
