"""Works out the `reply` and `stream` blocks from some replies, whole or streamed."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.messages import steps_in
from rag_eval_pipeline.inputs.paths import fan_outs, value_or_none
from rag_eval_pipeline.onboarding.probing.answers import (
    ReplyText,
    Sources,
    best_answer,
    text_places,
    texts_in,
)
from rag_eval_pipeline.onboarding.probing.samples import (
    DEEPEST,
    JsonPlace,
    Knowledge,
    Sample,
    fields_in,
    names,
    possible_ids,
    rank_of,
)
from rag_eval_pipeline.onboarding.probing.source_lists import (
    SOURCE_NAMES,
    SourceList,
    is_file_name,
    lists_in,
    lists_in_events,
)
from rag_eval_pipeline.onboarding.probing.sources import (
    SourceChoice,
    doubts,
    infer_citations,
    ranked_candidates,
)
from rag_eval_pipeline.options import over
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.http import HttpOptions
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping, decoded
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

# The fields that are known by their name and type alone.
_BY_NAME = {
    "abstained": (bool, names("abstained refused declined noanswer")),
    "answered": (bool, names("answered answerable")),
    "input_tokens": (int, names("inputtokens prompttokens promptevalcount prompttokencount")),
    "output_tokens": (int, names("outputtokens completiontokens evalcount candidatestokencount")),
}
_NAMES_CALLS = re.compile("toolcalls|toolsused|toolscalled|functioncalls|^steps$")
_OF_ONE_EVENT = re.compile(r"^events\[\?@\.event=='[^']*'\]")
Received = Sequence[tuple[Case, HttpReply]]
_USUAL_ERRORS = ["error", "errors"]
# A field with one of these words holds the answer, whatever its event is called.
_TELLING = re.compile("answer|response")
_NAMES_A_KIND = re.compile("(kind|type|event|status|stage|phase|channel|action|step)$")
Stream = Sequence[Event]


def infer_mapping(
    samples: Sequence[Sample], knowledge: Knowledge, notes: list[str]
) -> dict[str, Any]:
    """The `reply` block for replies that come whole. Doubts are added to `notes`."""
    if all(isinstance(sample.document, str) for sample in samples):
        notes += _out_of_reach(samples)
        return {"answer": "$"}
    samples = [Sample(case, _decoded(document)) for case, document in samples]
    mapping, sources = _without_answer(samples, lists_in, knowledge, notes)
    if answer := best_answer(
        texts_in(samples), [sample.case for sample in samples], sources, notes
    ):
        mapping = {"answer": answer.place.path} | mapping
    elif any(value_or_none("answer", sample.document) is not None for sample in samples):
        mapping = {"answer": None} | mapping
    return mapping


def _streamed_mapping(
    samples: Sequence[Sample], knowledge: Knowledge, notes: list[str]
) -> tuple[dict[str, Any], Sources]:
    """The `reply` block for folded streams, without the answer, and what was taken for sources."""
    samples = [Sample(case, _decoded(document)) for case, document in samples]
    mapping, sources = _without_answer(samples, lists_in_events, knowledge, notes)
    if sources.place:
        # From here on, keys are those within an event.
        name, *keys = sources.place.keys[1:]
        sources = Sources(
            JsonPlace(keys=(*keys,) if name == UNNAMED else (name, *keys)), sources.texts
        )
    return mapping, sources


def _without_answer(
    samples: Sequence[Sample],
    find_lists: Callable[[Any], Iterable[SourceList]],
    knowledge: Knowledge,
    notes: list[str],
) -> tuple[dict[str, Any], Sources]:
    documents = [sample.document for sample in samples]
    known = knowledge.names_among(set(possible_ids(documents)))
    lists = dict.fromkeys(found for document in documents for found in find_lists(document))
    candidates = ranked_candidates(lists, samples, known, knowledge)
    best = candidates[0] if candidates else None
    mapping: dict[str, Any] = {}
    sources = Sources()
    if best:
        path = _from_any_event(best, documents)
        mapping = best.mapping | {"sources": path}
        notes += (doubt.replace(best.path, path) for doubt in doubts(candidates, known))
        # An object at the top holds the answer as well.
        is_apart = best.found.place.keys or best.found.kind == "list"
        text = best.reading.others.get("text")
        sources = Sources(best.found.place if is_apart else None, text.values if text else ())
    if not (best and any(id_ in known.documents for id_ in best.ids)):
        notes += _out_of_reach(samples)
    fields = [found for document in documents for found in fields_in(document)]
    mapping |= infer_citations(lists, samples, best) | _by_name(fields, documents)
    mapping |= _steps(fields, documents, mapping.get("sources"))
    unread = [value_or_none("citations", d) for d in documents if "citations" not in mapping]
    if any(unread) and not (best and set(best.ids).intersection(possible_ids(unread))):
        notes.append(
            "The citations are not read, as they do not name documents as the sources do. To "
            "score them, set reply.citations and reply.citation."
        )
    # What was passed over must not be read under its default name either.
    for name in ("sources", "citations"):
        if name not in mapping and any(value_or_none(name, d) is not None for d in documents):
            mapping[name] = None
    if any(isinstance(document, list) for document in documents):
        mapping.setdefault("sources", None)
    return mapping, sources


def _decoded(value: Any, name: str = "", depth: int = 0) -> Any:
    """With objects in place of the texts that hold them, such as a model's structured output."""
    inner = decoded(value) if isinstance(value, str) else value
    if depth > DEEPEST:
        return value
    if isinstance(inner, dict):
        return {key: _decoded(item, name_key(key), depth + 1) for key, item in inner.items()}
    is_data = isinstance(inner, list) and (inner is value or any(type(i) is dict for i in inner))
    if not is_data:
        return value
    # A passage may be JSON and is text all the same.
    return inner if name in SOURCE_NAMES else [_decoded(item, name, depth + 1) for item in inner]


def _out_of_reach(samples: Sequence[Sample]) -> list[str]:
    """A note where a labelled id is in a reply, although no list of sources has it."""
    for case, document in samples:
        whole = json.dumps(document, ensure_ascii=False)
        for label in filter(is_file_name, case.relevant):
            if label in whole:
                return [
                    f"The label '{label}' is in the reply, but only within a text or in a place "
                    "that is not read. A python target can take it from there."
                ]
    return []


def _from_any_event(sources: SourceChoice, documents: Sequence[Any]) -> str:
    """The sources' path, without the event's name if possible, since that name may vary."""
    path, keys = sources.path, sources.found.place.keys
    wider = _OF_ONE_EVENT.sub("events[*]", path)
    is_told = UNNAMED in keys[1:2] or (keys[2:] and keys[-1] != "data" and sources.found.name_rank)
    if not (is_told and wider.endswith(("[*]", ".*"))):
        return path
    return wider if all(_distinct(wider, d) == _distinct(path, d) for d in documents) else path


def _distinct(path: str, document: Any) -> list[str]:
    return list(dict.fromkeys(map(repr, value_or_none(path, document) or ())))


def _steps(
    fields: Sequence[tuple[JsonPlace, Any]], documents: Sequence[Any], sources: str | None
) -> dict[str, str]:
    """The list with the most calls of tools. A stream's events win over its last event's fields."""
    calls: Counter[str] = Counter()
    lists = [(JsonPlace(), document) for document in documents]
    for place, value in (*lists, *fields):
        if isinstance(value, list) and place.name != "tools":
            is_named = bool(_NAMES_CALLS.search(place.name)) and place.path != sources
            calls[place.path] += len(steps_in(value, is_named) or ())
    best = max(
        +calls, key=lambda path: (path == "steps", calls[path], path == "events"), default=None
    )
    return {} if best in (None, "steps") else {"steps": best}


def _by_name(fields: Sequence[tuple[JsonPlace, Any]], documents: Sequence[Any]) -> dict[str, str]:
    found = {}
    for name, (kind, order) in _BY_NAME.items():
        fitting = [place for place, value in fields if type(value) is kind and place.name in order]
        default = getattr(ReplyMapping(), name)
        if fitting and all(value_or_none(default, document) is None for document in documents):
            found[name] = max(fitting, key=lambda p: (rank_of(p.name, order), -len(p.keys))).path
    return found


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
        named_by = _naming_field(read_events(received[0][1]))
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
    mapping, sources = _streamed_mapping(samples, knowledge, notes)
    stream = _infer_stream(streams, [sample.case for sample in samples], sources, notes)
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
    return found | {
        "stream": {key: value for key, value in stream.items() if same.get(key) != value}
    }


def _has_code_zero(data: Any) -> bool:
    return isinstance(data, dict) and type(data.get("code")) is int and data["code"] == 0


def _naming_field(stream: Stream) -> str | None:
    """The field that tells unnamed events of several kinds apart, if there is one."""
    unnamed = [event for event in stream if event.name == UNNAMED]
    values: dict[str, set[str]] = {}
    for place, value in (found for event in unnamed for found in fields_in(event.data)):
        if isinstance(value, str) and len(place.keys) == 1 and _NAMES_A_KIND.search(place.name):
            values.setdefault(place.path, set()).add(value)
    return next((path for path, some in values.items() if len(some) > 1), None)


def _infer_stream(
    streams: Sequence[Stream], cases: Sequence[Case], sources: Sources, notes: list[str]
) -> dict[str, Any]:
    """The `stream` block, from one stream for each case. Doubts are added to `notes`."""
    marks = [mark for stream in streams for mark in end_marks(stream)]
    ending = max(marks, key=marks.count, default={})
    if not any(stream and ending_of(stream, None) for stream in streams):
        notes.append("No event marks the stream's end, so one that is cut short may pass.")
    mark = ending.get("end")
    contents = [[event for event in stream if event.text.strip() != mark] for stream in streams]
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


def _readings(streams: Sequence[Stream]) -> dict[JsonPlace, StreamOptions]:
    """Each text of each kind of event, with the options that would take it for the answer."""
    found = {}
    for event in (event for stream in streams for event in stream):
        for inner in text_places(event.data):
            # Lists of parts come in events that repeat what the pieces have said.
            path = inner.path.replace("[*]", "[0]").replace("[?@.thought!=true]", "[0]")
            keys = inner.keys if event.name == UNNAMED else (event.name, *inner.keys)
            if not fan_outs(path):
                found[JsonPlace(path, keys)] = (path, event.name)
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


def _text(place: JsonPlace, options: StreamOptions, streams: Sequence[Stream]) -> ReplyText:
    pieces = [answer_pieces(stream, options) for stream in streams]
    changes = any(len(set(some)) > 1 for some in pieces)
    # A field that is the same in every event, such as an echo, is there once.
    values = (joined(some, options.cumulative or not changes) or None for some in pieces)
    return ReplyText(place, tuple(values), in_pieces=changes or not place.keys)


def _needs_event(place: JsonPlace, options: StreamOptions, streams: Sequence[Stream]) -> bool:
    """Whether events of another name have, or may well have, other text in the same field."""
    anywhere = options.model_copy(update={"event": None})
    others = (event for stream in streams for event in stream if event.name != options.event)
    if any(piece_of(event, anywhere) for event in others if not event.name.endswith("_replace")):
        return True
    return options.event != UNNAMED and not (options.text != "$" and _TELLING.search(place.name))
