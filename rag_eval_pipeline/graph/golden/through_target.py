"""The system's own graph search, reached through an http, mcp or python target."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.graph.golden.cases import Answer, Query, Search
from rag_eval_pipeline.graph.options import CASE_TYPES
from rag_eval_pipeline.options import over, parse_options
from rag_eval_pipeline.records import Outcome, Request
from rag_eval_pipeline.targets.base import Target, TargetContext
from rag_eval_pipeline.targets.table import TARGETS

# A graph search returns neither an answer nor sources, so any reply that is not empty will do.
_REPLY = {
    **dict.fromkeys(("answer", "sources", "citations", "abstained")),
    "answered": "$",
    "metadata": {name: name for name in ("nodes", "paths", "stale_count")},
}


def target_searches(
    given: Mapping[str, Any], key_property: str, context: Callable[[], TargetContext]
) -> dict[str, Search]:
    """By type of case. The options are checked now; a target starts when it is first asked."""

    def search(target: Mapping[str, Any], where: str) -> Search:
        options = dict(target)
        name, kind = TARGETS.load(str(options.pop("type")), where)
        if "reply" not in kind.options_type.model_fields:
            raise ConfigError(
                f"{where}: the {name} target cannot search a graph.", "Use http, mcp or python."
            )
        parsed = parse_options(kind.options_type, over({"reply": _REPLY}, options), where)
        ask = partial(_ask, lambda: kind(parsed, context()), key_property)
        return Search(f"the system's own search ({name} target)", ask)

    if "type" in given:
        return dict.fromkeys(CASE_TYPES, search(given, "graph.search"))
    return {name: search(target, f"graph.search.{name}") for name, target in given.items()}


def _ask(
    make: Callable[[], Target[Any]], key_property: str, queries: Sequence[Query]
) -> list[Answer | str]:
    requests = [
        Request(
            query.case,
            query.start,
            filters={"operation": query.operation, "tenant": query.tenant, **query.arguments},
        )
        for query in queries
    ]
    outcomes: list[Outcome] = []
    with closing(make()) as target:
        target.check()
        target.prepare(None)
        target.ask(requests, outcomes.append)
        target.confirm()
    answers = {outcome.request.case_id: _answer(outcome, key_property) for outcome in outcomes}
    return [answers.get(query.case, "the target was not asked") for query in queries]


def _answer(outcome: Outcome, key_property: str) -> Answer | str:
    if outcome.reply is None:
        return redact(outcome.error or "the target gave no reply")
    given = outcome.reply.metadata
    nodes, paths, stale = (given.get(name) for name in _REPLY["metadata"] or ())
    ends = (outcome.request.question, outcome.request.filters.get("end"))
    try:
        if stale is not None and (type(stale) is not int or stale < 0):
            raise ValueError("'stale_count' should be a count")
        keys = (
            None if nodes is None else [_key(node, key_property) for node in _list(nodes, "nodes")]
        )
        lengths = None
        if paths is not None and ends[1] is not None:
            lengths = [_length(path, ends, key_property) for path in _list(paths, "paths")]
    except ValueError as error:
        return f"the reply cannot be read: {error}"
    return Answer(
        None if keys is None else frozenset(keys),
        None if lengths is None else frozenset(lengths),
        stale,
    )


def _list(value: Any, name: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"'{name}' should be a list")
    return value


def _key(node: Any, key_property: str) -> str:
    key = node.get(key_property) if isinstance(node, dict) else node
    if type(key) not in (str, int):
        raise ValueError(f"a node should be its key, or an object with '{key_property}'")
    return str(key)


def _length(path: Any, ends: tuple[str, Any], key_property: str) -> int:
    nodes = path.get("nodes") if isinstance(path, dict) else path
    if not isinstance(nodes, list) or len(nodes) < 2:
        raise ValueError("a path should list its nodes, both ends included")
    first, last = (_key(node, key_property) for node in (nodes[0], nodes[-1]))
    if {first, last} != set(ends):
        raise ValueError(f"a path joins '{first}' and '{last}', not '{ends[0]}' and '{ends[1]}'")
    return len(nodes) - 1
