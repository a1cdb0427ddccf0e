"""The calls of tools that checks name: ours, and those of promptfoo's `trajectory:` assertions."""

from collections.abc import Callable, Collection
from typing import Any

from rag_eval_pipeline.inputs.formats.rows import number_of, plain
from rag_eval_pipeline.inputs.problems import Unreadable, excerpt

# A tool's name or a pattern, alone or as {tool, arguments}.
WantedCall = str | dict[str, Any]
_STEP_KEYS = ("name", "pattern", "type")


def wanted_call(given: Any) -> WantedCall:
    match plain(given):
        case str(tool) if tool.strip():
            return tool.strip()
        case {"tool": str(tool), **rest} if tool.strip() and not rest:
            return tool.strip()
        case {"tool": str(tool), "arguments": dict(arguments), **rest} if tool and not rest:
            return {"tool": tool.strip(), "arguments": arguments}
    raise Unreadable(
        f"{excerpt(given)} should be a tool's name, or read {{tool: search, arguments: {{k: 5}}}}"
    )


def count_of(given: Any) -> int:
    number = None if isinstance(given, bool) else number_of(given)
    if number is None or number < 0 or number % 1:
        raise Unreadable(f"{excerpt(given)} should be a whole number, 0 or more")
    return int(number)


def is_on_other_steps(value: Any) -> bool:
    """Whether an assertion is on such steps as messages, which only promptfoo's traces have."""
    return isinstance(value, dict) and value.get("type", "tool") not in ("tool", ["tool"])


def _fields(value: Any, known: Collection[str]) -> dict[str, Any]:
    """A key that is not known may change the meaning, so it is refused."""
    if not isinstance(value, dict):
        raise Unreadable(f"needs a mapping, not {excerpt(value)}")
    if unknown := [key for key in value if key not in known]:
        raise Unreadable(f"'{unknown[0]}' is not understood; it takes {', '.join(known)}")
    return value


def _tool(value: Any) -> str:
    named = value.get("pattern") or value.get("name") if isinstance(value, dict) else value
    if not isinstance(named, str) or not named or is_on_other_steps(value):
        raise Unreadable("needs the name or pattern of a tool")
    return named


def _tools(value: Any) -> list[str]:
    return [_tool(item) for item in (value if isinstance(value, list) and value else [value])]


def _is_exact(fields: dict[str, Any], usual: str) -> bool:
    if fields.get("mode", usual) not in (usual, "exact"):
        raise Unreadable(f"its mode should be {usual} or exact")
    return fields.get("mode") == "exact"


def _range(value: Any) -> dict[str, int]:
    fields = _fields(value, (*_STEP_KEYS, "min", "max"))
    return {end: count_of(fields[end]) for end in ("min", "max") if end in fields}


def _used(value: Any) -> list[str] | dict[str, Any]:
    if isinstance(value, dict):
        return {"tool": _tool(value), "min": 1} | _range(value)
    return _tools(value)


def _count(value: Any) -> dict[str, Any]:
    if not (ends := _range(value)):
        raise Unreadable("needs 'min' or 'max'")
    return {"tool": _tool({"name": "*"} | value)} | ends


def _sequence(value: Any) -> dict[str, Any]:
    fields = _fields({"steps": value} if isinstance(value, list) else value, ("steps", "mode"))
    return {"tools": _tools(fields.get("steps")), "exact": _is_exact(fields, "in_order")}


def _arguments(value: Any) -> dict[str, Any]:
    fields = _fields(value, (*_STEP_KEYS, "args", "arguments", "mode"))
    if (arguments := fields.get("args", fields.get("arguments"))) is None:
        raise Unreadable("needs 'args'")
    return {"tool": _tool(fields), "arguments": arguments, "exact": _is_exact(fields, "partial")}


# How the value of each kind is read.
TRAJECTORIES: dict[str, Callable[[Any], Any]] = {
    "trajectory:tool-used": _used,
    "trajectory:tool-sequence": _sequence,
    "trajectory:tool-args-match": _arguments,
    "trajectory:step-count": _count,
}
