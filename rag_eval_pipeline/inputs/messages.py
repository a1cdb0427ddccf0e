"""Chat messages and an agent's calls of tools, in the shapes of the usual SDKs and streams."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.credentials import without_credentials
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.formats.rows import plain, scalar_text
from rag_eval_pipeline.inputs.paths import value_or_none
from rag_eval_pipeline.inputs.text import clean_text, tidy
from rag_eval_pipeline.records import Step

ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "bot", "model", "agent", "gpt"), "assistant"),
    **dict.fromkeys(("system", "developer", "tool", "function"), "other"),
}
# The type of a block, or the name of an event, in which a model calls a tool or gets its result.
TOOL = re.compile(r"(^|[_.-])tool|(function|search|mcp)_?call", re.IGNORECASE)
_MESSAGE_TYPES = ("message", "assistant", "ai")
_ARGUMENTS = ("arguments", "args", "toolinput", "input", "parameters", "params")
# Tools that are only on offer, and what tools found.
_NO_CALLS = ("tools", "toolchoice", "metadata", "artifact", "sources", "results", "toolresults")
_RESULT = re.compile(r"(tool|function|call).*(result|output|response|return|end$)", re.IGNORECASE)
# A list with one of these in its items is a conversation or a stream, which may well call nothing.
_MAY_CALL = {"role", "type", "event", "message", "messages", "content", "toolcalls", "tool"}
_DEEPEST = 12


def is_message(item: Any) -> bool:
    """Whether an item of a list is a turn of a conversation, and not a part of one."""
    if not isinstance(item, dict):
        return False
    content = item.get("content")
    has_role = "role" in item or (isinstance(content, dict) and "role" in content)
    return has_role or item.get("type") in _MESSAGE_TYPES


def message_in(item: Any) -> tuple[str, str] | None:
    """The role and the text, if the item is a message."""
    match item:
        case [str(role), str(text)] if role in ROLES:
            return ROLES[role], tidy(text)
        case {"kwargs": dict(inner), "id": [*_, str(kind)]}:
            return message_in({"type": kind.lower().partition("message")[0], **inner})
        case {"message": dict(inner)} | {"data": dict(inner), "type": str()}:
            return message_in({key: item[key] for key in ("role", "type") if key in item} | inner)
        case dict():
            role = str(value_or_none(("role", "type", "from", "speaker"), item)).lower()
            content = value_or_none(
                ("content", "parts", "contents", "text", "value", "message"), item
            )
            return (ROLES[role], _text_of(content)) if role in ROLES else None
    return None


def _text_of(content: Any) -> str:
    """Of a message's parts, only the text: no image, tool call or reasoning."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text_of, content)))
    if isinstance(content, dict):
        part = content.get("message_content", content)
        is_text = isinstance(part, dict) and "text" in str(part.get("type", "text"))
        return _text_of(value_or_none(("text", "content"), part)) if is_text else ""
    return tidy(scalar_text(content))


@dataclass
class _Call:
    tool: str = ""
    # An object, or a text that may be only a piece of one.
    arguments: Any = None
    id: Any = None
    # Which of several calls at once a piece belongs to.
    index: Any = None


def steps_in(given: Any, lists_calls: bool = True) -> tuple[Step, ...] | None:
    """The calls within a list of steps, messages, blocks or events. None for any other value.

    With `lists_calls`, an item that is only a name, or has only a `name`, is a call too.
    """
    items = [given] if isinstance(given, dict) else given
    if not isinstance(items, list | tuple):
        return None
    if lists_calls:
        items = [{"tool": item} if _is_name(item) else item for item in items]
    # LangChain's events tell of a call as the model writes it, and again as it starts.
    started = [_as_started(item) for item in items if _is_start(item)]
    calls = _joined(_calls(started or list(items), "tool" * lists_calls, 0))
    keys = {name_key(str(key)) for item in items if isinstance(item, dict) for key in item}
    if items and not calls and _MAY_CALL.isdisjoint(keys):
        return None
    return tuple(step_of(call.tool, call.arguments) for call in calls)


def step_of(tool: str, arguments: Any) -> Step:
    """With arguments that are JSON in a text decoded, and without the credentials among them."""
    return Step(clean_text(tool), without_credentials(plain(_decoded(arguments), clean_text)))


def _is_name(item: Any) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"[\w./:-]+", item))


def _is_start(item: Any) -> bool:
    return isinstance(item, dict) and item.get("event") == "on_tool_start"


def _as_started(event: dict[str, Any]) -> dict[str, Any]:
    while "name" not in event and isinstance(event.get("data"), dict):
        event = event["data"]
    data = event.get("data")
    return {
        "tool": event.get("name"),
        "input": (data if type(data) is dict else event).get("input"),
    }


def _calls(value: Any, kind: str, depth: int) -> Iterator[_Call]:
    """`kind` is the key or the event that the value stands under."""
    if isinstance(value, list) and depth < _DEEPEST:
        # A whole conversation also holds the calls of its earlier turns.
        asked = max((at for at, item in enumerate(value) if _is_question(item)), default=-1)
        for item in value[asked + 1 :]:
            yield from _calls(item, kind, depth + 1)
    if not isinstance(value, dict) or depth >= _DEEPEST:
        return
    fields = {name_key(str(key)): item for key, item in value.items() if item is not None}
    own = str(fields.get("type") or fields.get("event") or fields.get("role") or "")
    is_result = _RESULT.search(own or kind) or (own in ("tool", "function") and "content" in fields)
    if is_result and fields.keys().isdisjoint(_ARGUMENTS):
        return
    if call := _call(fields, "" if is_message(value) and own != "tool" else own or kind):
        yield call
        return
    # A piece of LangChain's message repeats its chunks under other keys, half parsed.
    for key in ["toolcallchunks"] if fields.get("toolcallchunks") else fields:
        if key not in _NO_CALLS or (key == "tools" and depth and isinstance(fields[key], dict)):
            yield from _calls(fields[key], own or kind if key == "data" else key, depth + 1)


def _is_question(item: Any) -> bool:
    """Anthropic sends a tool's result as a user's message."""
    role, text = (isinstance(item, dict) and message_in(item)) or ("", "")
    return role == "user" and bool(text) and "tool_result" not in str(item.get("content"))


def _call(fields: dict[str, Any], kind: str) -> _Call | None:
    """The call that an object is, or the piece of one; None if it is neither."""
    if "partialjson" in fields:
        return _Call(arguments=fields["partialjson"])
    if isinstance(fields.get("function"), dict):
        fields, kind = fields | fields["function"], "tool"
    arguments = next((fields[key] for key in _ARGUMENTS if key in fields), None)
    id_ = next(filter(None, map(fields.get, ("toolcallid", "callid", "tooluseid", "id"))), None)
    names = [fields.get("tool"), fields.get("toolname")]
    if TOOL.search(kind) or kind == "function" or not fields.keys().isdisjoint(_ARGUMENTS[:2]):
        names.append(fields.get("name"))
    if kind.startswith("tool-") and "state" in fields:
        # A part of a message of the AI SDK.
        names.append(kind.removeprefix("tool-"))
    if built_in := re.fullmatch(r"(\w+_search|code_interpreter|computer)_call", kind):
        names.append(built_in[1])
        arguments = {key: fields[key] for key in ("queries", "action", "code") if key in fields}
    tool = next((name for name in names if isinstance(name, str) and name), "")
    is_piece = isinstance(arguments, str) and "index" in fields
    return _Call(tool, arguments, id_, fields.get("index")) if tool or is_piece else None


def _joined(parts: Iterator[_Call]) -> list[_Call]:
    """Streams send a call's arguments in pieces, and tell of one call in several events."""
    calls: list[_Call] = []
    for part in parts:
        if part.tool:
            fitting = (c for c in calls[::-1] if part.id and (c.id, c.tool) == (part.id, part.tool))
        else:
            fitting = (call for call in calls[::-1] if part.index in (None, call.index))
        call, whole = next(fitting, None), _decoded(part.arguments)
        known = _decoded(call.arguments) if call else None
        # Some models give the same id to the calls of each turn.
        differs = (
            all(isinstance(value, dict) and value for value in (whole, known)) and whole != known
        )
        if part.tool and (call is None or differs):
            calls.append(part)
        elif call and part.tool and isinstance(whole, dict):
            call.arguments = whole if whole or known is None else call.arguments
        elif call and isinstance(part.arguments, str) and not (part.tool and known):
            so_far = call.arguments if isinstance(call.arguments, str) else ""
            call.arguments = so_far + part.arguments
    return calls


def _decoded(arguments: Any) -> Any:
    try:
        is_json = isinstance(arguments, str) and arguments.lstrip().startswith("{")
        return json.loads(arguments) if is_json else arguments
    except (ValueError, RecursionError):
        return arguments
