"""Splits a streamed reply into events, whichever way they are framed."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.paths import value_or_none
from rag_eval_pipeline.targets.calls.transport import HttpReply
from rag_eval_pipeline.targets.mapping.options import decoded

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
    return [Event(one.event, one.data, decoded(one.data)) for one in sent]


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
    name = next((one for one in given if isinstance(one, str)), UNNAMED)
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
