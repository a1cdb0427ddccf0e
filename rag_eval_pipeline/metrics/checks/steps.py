"""Checks on an agent's calls of tools: ours, and promptfoo's `trajectory:` assertions."""

import json
import math
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from rag_eval_pipeline.credentials import REDACTED
from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.inputs.golden.case_checks import WantedCall
from rag_eval_pipeline.metrics.checks.examined import CannotLook, Examined, typed
from rag_eval_pipeline.records import Check, Step

_MOST_SHOWN = 8
_LONGEST_ARGUMENTS = 80


def must_call(check: Check, seen: Examined) -> str | None:
    return None if _calls_of(check.value, seen) else _told(seen)


def must_not_call(check: Check, seen: Examined) -> str | None:
    calls = _calls_of(check.value, seen)
    return f"it calls {spelt(calls[0], _LONGEST_ARGUMENTS)}" if calls else None


def max_steps(check: Check, seen: Examined) -> str | None:
    count = len(_steps(seen))
    is_more = count > check.value
    return f"{counted(count, 'step')} against {check.value}, as {_told(seen)}" if is_more else None


def spelt(step: Step, longest: int) -> str:
    """Such as `search({"query": "tea"})`, with the arguments cut to `longest` characters."""
    text = json.dumps(step.arguments, ensure_ascii=False) if step.arguments else ""
    return f"{step.tool}({text[:longest]}{'…' * (len(text) > longest)})"


def _steps(seen: Examined) -> Sequence[Step]:
    if (steps := seen.trial.reply.steps) is None:
        raise CannotLook(
            "the reply has no steps that can be read; say where they are with the target's "
            "'reply.steps' and 'reply.step', which rag-eval init can work out"
        )
    if not seen.has_any_step():
        seen.context.warn("checks", "no reply calls any tool. If some do, correct 'reply.steps'.")
    return steps


def _told(seen: Examined) -> str:
    steps = _steps(seen)
    listed = ", ".join(spelt(step, _LONGEST_ARGUMENTS) for step in steps[:_MOST_SHOWN])
    return f"it calls {listed or 'no tool'}{', …' * (len(steps) > _MOST_SHOWN)}"


def _is_named(step: Step, pattern: str) -> bool:
    """In any letter case. Only * and ? are special."""
    return fnmatchcase(step.tool.casefold(), pattern.casefold().replace("[", "[[]"))


def _calls_of(wanted: WantedCall, seen: Examined) -> list[Step]:
    fields: dict[str, Any] = {"tool": wanted} if isinstance(wanted, str) else wanted
    named = [step for step in _steps(seen) if _is_named(step, fields["tool"])]
    arguments, is_exact = fields.get("arguments"), fields.get("exact", False)
    if not (arguments or is_exact):
        return named
    calls = [step for step in named if _fits(step.arguments, arguments, is_exact)]
    if not calls and any(_may_fit(step.arguments, arguments) for step in named):
        raise CannotLook("a call's arguments are not known, or were struck out as a secret")
    return calls


def _fits(given: Any, wanted: Any, is_exact: bool = False) -> bool:
    """A mapping may have further keys, at any depth. A list must have the same length."""
    if isinstance(wanted, dict) and isinstance(given, dict) and not is_exact:
        return all(key in given and _fits(given[key], value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(given, list) and not is_exact:
        return len(given) == len(wanted) and all(map(_fits, given, wanted))
    return bool(typed(given) == typed(wanted))


def _may_fit(given: Any, wanted: Any) -> bool:
    """Whether what is not known of the arguments could make them fit."""
    if not isinstance(given, dict) or not isinstance(wanted, dict):
        return given is None
    return all(
        key in given and (REDACTED in str(given[key]) or _fits(given[key], value))
        for key, value in wanted.items()
    ) and REDACTED in str([given[key] for key in wanted])


def _is_counted(check: Check, seen: Examined) -> bool:
    count = len(_calls_of(check.value["tool"], seen))
    return bool(check.value.get("min", 0) <= count <= check.value.get("max", math.inf))


def _is_used(check: Check, seen: Examined) -> bool:
    if isinstance(check.value, dict):
        return _is_counted(check, seen)
    # With `not-`, each of the tools is forbidden, and not only all of them together.
    needed = any if check.type.startswith("not-") else all
    return needed(_calls_of(tool, seen) for tool in check.value)


def _is_in_order(check: Check, seen: Examined) -> bool:
    steps, tools = _steps(seen), check.value["tools"]
    if check.value["exact"]:
        return len(steps) == len(tools) and all(map(_is_named, steps, tools))
    remaining = iter(steps)
    return all(any(_is_named(step, tool) for step in remaining) for tool in tools)


def _assertion(
    holds: Callable[[Check, Examined], object],
) -> Callable[[Check, Examined], tuple[bool, str]]:
    return lambda check, seen: (bool(holds(check, seen)), _told(seen))


ON_TRAJECTORIES = {
    "trajectory:tool-used": _assertion(_is_used),
    "trajectory:tool-sequence": _assertion(_is_in_order),
    "trajectory:tool-args-match": _assertion(lambda check, seen: _calls_of(check.value, seen)),
    "trajectory:step-count": _assertion(_is_counted),
}
