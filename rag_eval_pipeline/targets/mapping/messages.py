"""An agent's last message is its answer. What it says before, as it calls its tools, is not."""

from collections.abc import Sequence
from typing import Any

from rag_eval_pipeline.inputs.messages import TOOL, is_message
from rag_eval_pipeline.inputs.paths import Match
from rag_eval_pipeline.targets.fields import as_list


def last_message(parts: Sequence[Match]) -> tuple[str, str]:
    """The text of the parts after the last call of a tool or change of message, and the rest."""
    said = [Match(text, part.trail) for part in parts for text in as_list(part.value or []) if text]
    last = next((part for part in reversed(said) if part.value.strip()), Match(""))
    start = 0
    for depth, (items, at) in enumerate(last.trail):
        if isinstance(items, list) and isinstance(at, int) and at > 0:
            tools = [n for n, item in enumerate(items[:at]) if _is_tool(item)]
            first = at if is_message(items[at]) else max(tools, default=0)
            inside = (n for n, part in enumerate(said) if _is_from(part, depth, items, first))
            start = max(start, next(inside, 0)) if first else start
    texts = [part.value for part in said]
    return "".join(texts[start:]), "\n".join(texts[:start])


def _is_tool(item: Any) -> bool:
    return isinstance(item, dict) and bool(TOOL.search(str(item.get("type"))))


def _is_from(part: Match, depth: int, items: list[Any], first: int) -> bool:
    """Whether the part is within `items`, at the place `first` or later."""
    return any(holder is items and at >= first for holder, at in part.trail[depth : depth + 1])
