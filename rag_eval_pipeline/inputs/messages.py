"""Chat messages, in OpenAI's, LangChain's, ShareGPT's or OpenTelemetry's form."""

import re
from typing import Any

from rag_eval_pipeline.inputs.formats.rows import scalar_text
from rag_eval_pipeline.inputs.paths import value_or_none
from rag_eval_pipeline.inputs.text import tidy

ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "bot", "model", "agent", "gpt"), "assistant"),
    **dict.fromkeys(("system", "developer", "tool", "function"), "other"),
}
# The type of a block, or the name of an event, in which a model calls a tool or gets its result.
TOOL = re.compile(r"(^|[_.-])tool|(function|search|mcp)_?call", re.IGNORECASE)
_MESSAGE_TYPES = ("message", "assistant", "ai")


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
