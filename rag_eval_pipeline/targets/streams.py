"""Reads a streamed reply into one document, so that the same paths read streams and JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from typing import Any

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.messages import TOOL
from rag_eval_pipeline.inputs.paths import root_of, value_or_none
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.fields import JsonPath, Texts, as_list
from rag_eval_pipeline.targets.reply_mapping import decoded
from rag_eval_pipeline.targets.transport import HttpReply

UNNAMED = "message"
# Data that is no part of an answer, such as [DONE] or <END>.
END_MARK = re.compile(r"[\[<_|]+(stream_)?(done|end|eo[fs]|complete)[\]>_|]+", re.IGNORECASE)
_SERVER_SENT = "text/event-stream"
_STARTS_SERVER_SENT = re.compile(r"\s*((:|id:|retry:).*\s+)*(data|event):")
_JSON_LINES = re.compile(r"application/(x-)?(ndjson|jsonl|json-?lines)", re.IGNORECASE)
# The Vercel AI SDK up to version 4 starts each line with a code, as in 0:"Hello".
_CODED_LINE = re.compile(r'[0-9a-k]:["{\[]')
# The codes under the names that its later versions use.
_NAME_OF_CODE = {
    "0": "text-delta",
    "2": "data",
    "3": "error",
    "8": "annotations",
    "9": "tool-input-available",
    "a": "tool-output-available",
    "d": "finish",
    "e": "finish-step",
    "f": "start-step",
    "g": "reasoning-delta",
    "h": "source-url",
}


@dataclass(frozen=True)
class Event:
    name: str
    text: str
    # The text as JSON if it is an object or a list, and otherwise as it is.
    data: Any


def is_stream(reply: HttpReply) -> bool:
    """Servers often leave the content type of a stream at its default, so the text counts too."""
    return _is_server_sent(reply) or _is_in_lines(reply)


def read_events(reply: HttpReply, named_by: str | None = None) -> list[Event]:
    """Server-sent events, lines of JSON, or the AI SDK's coded lines. Half a line is a fault.

    An event without a name takes it from its data: at `named_by`, or else `type` or `event`.
    """
    try:
        events = _server_sent(reply.text) if _is_server_sent(reply) else _lines(reply.text)
    except (ValueError, RecursionError):
        raise reply.fault("is a stream that was cut short", kind="transient") from None
    return [_named(event, named_by) if event.name == UNNAMED else event for event in events]


def _is_server_sent(reply: HttpReply) -> bool:
    if _STARTS_SERVER_SENT.match(reply.text[:1000]):
        return True
    declared = reply.headers.get("content-type", "").lower().startswith(_SERVER_SENT)
    # Lines of JSON are often sent under this type, because proxies do not buffer it.
    return declared and not (reply.text.lstrip().startswith("{") or _CODED_LINE.match(reply.text))


def _is_in_lines(reply: HttpReply) -> bool:
    content_type = reply.headers.get("content-type", "").lower()
    first, _, rest = reply.text.strip().partition("\n")
    if content_type.startswith(_SERVER_SENT) or _CODED_LINE.match(first):
        return True
    # One line is an ordinary JSON reply, unless its type says that more could have followed.
    return bool(rest or _JSON_LINES.match(content_type)) and isinstance(decoded(first), dict)


def _server_sent(text: str) -> list[Event]:
    import httpx2

    whole = httpx2.Response(
        200,
        headers={"content-type": _SERVER_SENT},
        content=f"{text}\n\n".encode(),
        request=httpx2.Request("GET", "/"),
    )
    sent = httpx2.EventSource(whole, max_event_size=None)
    return [Event(event.event, event.data, decoded(event.data)) for event in sent]


def _lines(text: str) -> list[Event]:
    return [_line(line.strip()) for line in text.split("\n") if line.strip()]


def _line(line: str) -> Event:
    if not _CODED_LINE.match(line):
        return Event(UNNAMED, line, line if END_MARK.fullmatch(line) else json.loads(line))
    name, data = _NAME_OF_CODE.get(line[0], line[0]), json.loads(line[2:])
    return Event(name, line, {"delta": data} if name.endswith("-delta") else data)


def _named(event: Event, named_by: str | None) -> Event:
    fields = event.data if isinstance(event.data, dict) else {}
    given = (value_or_none(named_by, fields), fields.get("type"), fields.get("event"))
    name = next((value for value in given if isinstance(value, str)), UNNAMED)
    return Event(name, event.text, event.data)


# How a stream marks its end. A system that marks one stream marks all that are whole.


LAST_WORD = re.compile(
    r"(\w+[_.-])?(done|end|stop|finish(ed)?|completed?|final|close)", re.IGNORECASE
)
# These end a part of the stream, and more may follow.
_ENDS_A_PART = re.compile(
    r"text|reasoning|block|step|node|tool|item|part|tts|search|retriev|think", re.IGNORECASE
)
# An envelope's `data: true` is an end too.
_END_FLAG = re.compile(r"(is)?(done|closed?|finished|final|end|last|stop|completed?)|data")
_FINISH_REASONS = (
    *("finish_reason", "stop_reason", "done_reason"),
    *("choices[0].finish_reason", "candidates[0].finishReason"),
)
# A mark may be followed by the usage, and by another mark.
_LAST_EVENTS = 3


class Ending(IntEnum):
    """How far a stream is known to have got."""

    UNMARKED = 0
    # The model has finished. Sources and an end mark may still follow.
    FINISH_REASON = 1
    END_MARK = 2


def ending_of(events: Sequence[Event], text_path: str | None) -> Ending:
    """`text_path` is where events have the answer's pieces."""
    text = events[-1].text.strip()
    # Where all of an event's data is text, a last "done" may be a word of the answer.
    is_a_word = text_path == "$" and events[-1].name != text and not END_MARK.fullmatch(text)
    if any(mark != {"end": text} or not is_a_word for mark in end_marks(events)):
        return Ending.END_MARK
    last = [event for event in events[-_LAST_EVENTS:] if not _ENDS_A_PART.search(event.name)]
    has_reason = any(value_or_none(_FINISH_REASONS, event.data) for event in last)
    has_status = any(LAST_WORD.fullmatch(str(value_or_none("status", e.data))) for e in last[-1:])
    return Ending.FINISH_REASON if has_reason or has_status else Ending.UNMARKED


def end_marks(events: Sequence[Event]) -> Iterator[dict[str, str]]:
    """Each `stream` option that would know this stream's end, the latest event's first."""
    earlier, text = events[:-_LAST_EVENTS], events[-1].text.strip() if events else ""
    if END_MARK.fullmatch(text) or LAST_WORD.fullmatch(text):
        yield {"end": text}
    for event in reversed(events[-_LAST_EVENTS:]):
        is_once = sum(other.name == event.name for other in events) == 1
        if _ENDS_A_PART.search(event.name) and LAST_WORD.fullmatch(event.name):
            continue
        if is_once and LAST_WORD.fullmatch(event.name):
            yield {"end": event.name}
        for path in _end_flags(event.data):
            if not any(value_or_none(path, other.data) is True for other in earlier):
                yield {"end_flag": path}


def _end_flags(data: Any) -> Iterator[str]:
    for key, value in data.items() if isinstance(data, dict) else ():
        if value is True and _END_FLAG.fullmatch(name_key(key)):
            yield key
        elif key.isidentifier():
            yield from (f"{key}.{inner}" for inner in _end_flags(value))


# Names of events with which a server says that it gave up. An end mark may still follow.
_GAVE_UP = re.compile(r"abort(ed)?|cancell?ed|response\.failed", re.IGNORECASE)
_ABORT_REASONS = ("finishReason", "choices[0].finish_reason")
# Fewer pieces may look cumulative, or not, by chance.
_ENOUGH_PIECES = 4


class StreamOptions(Options):
    """How to read server-sent events, lines of JSON, or the Vercel AI SDK's coded lines."""

    text: JsonPath | None = None
    """Where an event's data has a piece of the answer; `$` is all of the data."""
    event: str | tuple[str, ...] | None = None
    """Take pieces only from events of this name, or of these."""
    named_by: JsonPath | None = None
    """Where an event's data has its name, if that is not `type` or `event`."""
    end: Texts = ()
    """Names or data of events. A stream with none of them was cut short."""
    end_flag: JsonPath | None = None
    """Where the last event has `true`, for a stream that marks its end so."""
    cumulative: bool = False
    """Each piece holds all the text so far."""


@dataclass
class Folded:
    """Each event's data is under its name, its fields are at the top, and all are in `events`."""

    document: dict[str, Any] = field(default_factory=dict)
    answer: str | None = None
    # What an agent said before its last call of a tool.
    preamble: str = ""
    # Fields that a later event replaced, so that the last value is only a part.
    overwritten: set[str] = field(default_factory=set)
    ending: Ending = Ending.END_MARK
    first_token_ms: float | None = None


def fold(reply: HttpReply, options: StreamOptions) -> Folded:
    """Raises a `Fault` for a stream that was aborted or cut short."""
    events = read_events(reply, options.named_by)
    content = _without_end_marks(events, options)
    _refuse_aborted(reply, events)
    _refuse_truncated(reply, events, options, marked=len(content) < len(events))
    result = Folded()
    if not (options.end or options.end_flag or any(map(_is_error, events))):
        result.ending = ending_of(events, options.text)
    for event in content:
        fields = dict(event.data) if isinstance(event.data, dict) else {}
        if piece_of(event, options) is not None:
            fields.pop(root_of(options.text or "") or "", None)
        elif event.name != UNNAMED:
            fields = {event.name: event.data or event.name == "error" or None} | fields
            # An empty list of sources is a result too.
            fields |= {event.name: []} if event.data == [] else {}
        _merge(result, fields)
    result.document.setdefault("events", [{"event": e.name, "data": e.data} for e in events])
    if pieces := answer_pieces(content, options):
        if are_cumulative(pieces, _ENOUGH_PIECES) is (not options.cumulative):
            sends = "only new text" if options.cumulative else "all the text so far"
            remedy = f"Set 'stream.cumulative' to {str(not options.cumulative).lower()}."
            raise reply.fault(f"has {sends} in each event", remedy)
        earlier = answer_pieces(content[: last_message_start(content, options)], options)
        # Pieces that were withdrawn later are gone already, and a sentence may go on after a tool.
        goes_on = re.match(r" [a-z]|[,.]", "".join(pieces[len(earlier) :]))
        count = len(earlier) * (pieces[: len(earlier)] == earlier and not goes_on)
        result.preamble = joined(pieces[:count], options.cumulative)
        result.answer = joined(pieces[count:], options.cumulative)
        result.first_token_ms = _first_token_ms(reply, content, options)
    return result


def _first_token_ms(reply: HttpReply, events: list[Event], options: StreamOptions) -> float | None:
    """When the first event came that has text for the reader. Status and reasoning have none."""
    end = 0
    for event in events:
        last_line = event.text.rpartition("\n")[2]
        end = reply.text.find(last_line, end) + len(last_line)
        if "".join(answer_pieces([event], options)).strip():
            size = len(reply.text[:end].encode())
            return next((round(ms, 3) for so_far, ms in reply.arrivals if so_far >= size), None)
    return None


def _without_end_marks(events: list[Event], options: StreamOptions) -> list[Event]:
    """Data such as `done` marks the end, unless it is just a word of the answer."""
    pieces = [event for event in events if piece_of(event, options) is not None]
    named = any(event.name in options.end for event in events)
    words = set(map(id, pieces if named else pieces[:-1]))
    return [
        event for event in events if id(event) in words or event.text.strip() not in options.end
    ]


def _refuse_aborted(reply: HttpReply, events: list[Event]) -> None:
    # A reason for finishing comes last, or just before the usage and an end mark.
    failed = [e for e in events[-3:] if value_or_none(_ABORT_REASONS, e.data) == "error"]
    errors = [event for event in events if event.name == "error"] if failed else []
    for event in (*errors, *(e for e in events if _GAVE_UP.fullmatch(e.name)), *failed):
        said = value_or_none(("error", "response.error"), event.data) or event.text
        cause = f"The reply to {reply.call} is a stream that was aborted: {withhold(str(said))}"
        raise Fault(cause, kind="transient", status=reply.status)


def _refuse_truncated(
    reply: HttpReply, events: list[Event], options: StreamOptions, marked: bool
) -> None:
    if (options.end or options.end_flag) and not marked:
        ended = any(
            event.name in options.end or value_or_none(options.end_flag, event.data) is True
            for event in reversed(events)
        )
        # After an error, which is reported as such, a stream may just stop.
        if not (ended or any(map(_is_error, events))):
            marks = [*options.end, *([f"{options.end_flag}: true"] if options.end_flag else [])]
            raise reply.fault(f"ends without {' or '.join(marks)}", kind="transient")
    unfinished = not reply.text.endswith(("\n", "\r"))
    last = events[-1] if events else None
    text = last.text.strip() if last else ""
    whole = last and (
        not isinstance(last.data, str) or text in options.end or END_MARK.fullmatch(text)
    )
    if last is None or (unfinished and not whole):
        raise reply.fault("is a stream that was cut short", kind="transient")


def _is_error(event: Event) -> bool:
    return event.name == "error" or bool(value_or_none("error", event.data))


def _merge(result: Folded, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        earlier = result.document.get(name)
        if value is None or (earlier and value in ("", [], {})):
            continue
        # A later `error: false` does not take back an earlier error.
        if name == "error" and earlier:
            continue
        if earlier and not _continues(earlier, value):
            result.overwritten.add(name_key(name))
        result.document[name] = value


def _continues(earlier: Any, later: Any) -> bool:
    """Some systems send the whole value so far in every event."""
    if type(earlier) is type(later) and isinstance(later, str | list):
        return bool(later[: len(earlier)] == earlier)
    return bool(earlier == later)


# Puts a streamed answer together from its pieces, without the model's reasoning.


REASONING = re.compile(r"reasoning|think|thought", re.IGNORECASE)
# Part of an answer, although it reads as JSON.
_FOOTNOTE = re.compile(r"\s*\[[\d, ]+\]\s*")
_TOOL_CALLS = ("tool", "tool_calls", "choices[0].delta.tool_calls", "message.tool_calls")
_REASONING_FLAGS = ("thought", "thinking", "is_thinking", "is_reasoning")


def piece_of(event: Event, options: StreamOptions) -> str | None:
    """The text that an event has where the options say, be it reasoning or answer."""
    named = as_list(options.event)
    if options.text is None or (named is not None and event.name not in named):
        return None
    if options.text == "$":
        is_prose = isinstance(event.data, str) or _FOOTNOTE.fullmatch(event.text)
        is_text = options.event or (event.name == UNNAMED and is_prose)
        return event.text if is_text and not END_MARK.fullmatch(event.text) else None
    piece = None if event.name == "error" else value_or_none(options.text, event.data)
    return piece if isinstance(piece, str) else None


def answer_pieces(events: Sequence[Event], options: StreamOptions) -> list[str]:
    """The pieces that a reader would see at the end, in order."""
    pieces: list[str] = []
    is_thinking, step_start = False, 0
    holder = (options.text or "").rpartition(".")[0] or "$"
    for event in events:
        # The AI SDK withdraws the text of a step that it tries again.
        if event.name == "start-step":
            step_start = len(pieces)
        elif event.name == "reset-step":
            del pieces[step_start:]
        beside = value_or_none(holder, event.data)
        beside = beside if isinstance(beside, dict) else {}
        # RAGFlow sends reasoning in the answer's own field, between two flags.
        is_thinking = (is_thinking or beside.get("start_to_think") is True) and (
            beside.get("end_to_think") is not True
        )
        piece = piece_of(event, options)
        if piece is None or is_thinking or _is_reasoning(event, beside, options):
            continue
        # Dify's moderation withdraws what was sent so far.
        pieces = [] if event.name.endswith("_replace") else pieces
        pieces.append(piece.removeprefix("</think>") if beside.get("end_to_think") else piece)
    return _unquoted(pieces) if options.text == "$" else pieces


def last_message_start(events: Sequence[Event], options: StreamOptions) -> int:
    """The place of the last event that calls a tool, and that is followed by more of the answer."""
    last = len(events) - 1
    while last > 0 and not "".join(answer_pieces(events[last : last + 1], options)).strip():
        last -= 1
    calls = (at for at in reversed(range(last)) if _calls_a_tool(events[at]))
    return next((at for at in calls if not piece_of(events[at], options)), 0)


def _calls_a_tool(event: Event) -> bool:
    kind = value_or_none(("content_block.type", "item.type"), event.data) or event.name
    return bool(TOOL.search(str(kind)) or value_or_none(_TOOL_CALLS, event.data))


def joined(pieces: Sequence[str], cumulative: bool) -> str:
    """The answer. A last piece that says it all once more stands in for the others."""
    *earlier, last = [piece for piece in pieces if piece] or [""]
    so_far = "".join(earlier)
    return last if cumulative or _restates(last, so_far) else so_far + last


def are_cumulative(pieces: Sequence[str], fewest: int) -> bool | None:
    """Whether pieces hold all the text so far. None where fewer than `fewest` are there to tell."""
    texts = [piece.strip() for piece in dict.fromkeys(pieces) if piece.strip()]
    # The last is often revised: citation marks are put in, or reasoning is taken out.
    if len(texts) > 2:
        texts, fewest = texts[:-1], fewest - 1
    if len(texts) < max(fewest, 2):
        return None
    growing = sum(b.startswith(a.removesuffix("</think>")) for a, b in pairwise(texts))
    return growing > (len(texts) - 1) / 2


def _is_reasoning(event: Event, beside: dict[str, Any], options: StreamOptions) -> bool:
    if options.event is None and REASONING.search(event.name):
        return True
    kind = beside.get("type")
    is_typed = kind != event.name and isinstance(kind, str) and REASONING.search(kind)
    return bool(is_typed) or any(beside.get(flag) is True for flag in _REASONING_FLAGS)


def _restates(last: str, so_far: str) -> bool:
    """Whether `last` is the text so far, at most with some marks put in."""
    if len(so_far) < 4 or so_far.isdigit() or not last.lstrip().startswith(so_far.lstrip()[:4]):
        return False
    remaining = iter(last)
    return len(last) <= 3 * len(so_far) and all(c in remaining for c in "".join(so_far.split()))


def _unquoted(pieces: list[str]) -> list[str]:
    """Many servers send each piece as a JSON string. One quotation among bare pieces is text."""
    try:
        values = [json.loads(piece) for piece in pieces if piece]
    except (ValueError, RecursionError):
        return pieces
    return values if all(isinstance(value, str) for value in values) else pieces
