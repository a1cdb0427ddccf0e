"""Reads a reply's steps through a mapping."""

import re
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.inputs.paths import NOT_FOUND, each_path, pick, root_of, value_or_none
from rag_eval_pipeline.inputs.steps import step_of, steps_in
from rag_eval_pipeline.records import Reply, Step
from rag_eval_pipeline.targets.mapping.options import ReplyMapping

_CALLS_OF_A_MESSAGE = re.compile(r"(.+)\.tool_?calls(\[\*\])?", re.IGNORECASE)


def with_steps(reply: Reply, mapping: ReplyMapping, document: Any) -> Reply:
    """Where the sources lie within the steps, an agent that did not search has found none."""
    steps = _read(mapping, document)
    roots = [set(map(root_of, each_path(paths))) for paths in (mapping.steps, mapping.sources)]
    is_within = "steps" in mapping.model_fields_set and not roots[0].isdisjoint(roots[1])
    if reply.sources is None and steps is not None and is_within:
        reply = replace(reply, sources=())
    return replace(reply, steps=steps)


def _read(mapping: ReplyMapping, document: Any) -> tuple[Step, ...] | None:
    """None where they cannot be read. Taken for no steps, that would pass `must_not_call`."""
    given = pick(mapping.steps, document)
    if given is NOT_FOUND:
        # A message that calls nothing leaves the key out.
        holders = filter(None, map(_CALLS_OF_A_MESSAGE.fullmatch, each_path(mapping.steps)))
        return () if any(value_or_none(holder[1], document) for holder in holders) else None
    if given is None or given == []:
        return ()
    if not (mapping.step.model_fields_set and isinstance(given, list)):
        return steps_in(given)
    paths = mapping.step
    named = ((value_or_none(paths.tool, item), item) for item in given)
    steps = [
        step_of(tool, value_or_none(paths.arguments, item))
        for tool, item in named
        if tool and isinstance(tool, str)
    ]
    return tuple(steps) if steps or not any(given) else None
