"""Reads a decoded reply through a mapping. What cannot be read is a fault, never an empty reply."""

import json
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.messages import TOOL, is_message, step_of, steps_in
from rag_eval_pipeline.inputs.paths import (
    NOT_FOUND,
    Match,
    Trail,
    each_path,
    fan_outs,
    matches,
    pick,
    root_of,
    value_or_none,
)
from rag_eval_pipeline.inputs.problems import Unreadable
from rag_eval_pipeline.inputs.replies import (
    ReplyShapeError,
    amount,
    is_nested,
    parse_citations,
    parse_reply,
    parse_searches,
    with_first_shown,
)
from rag_eval_pipeline.records import Reply, Source, Step
from rag_eval_pipeline.targets.calls import Fault, FaultKind
from rag_eval_pipeline.targets.fields import as_list
from rag_eval_pipeline.targets.reply_mapping import CitationMapping, ReplyMapping, SourceMapping

CONTENT_FIELDS = ("answer", "sources", "citations", "abstained", "refusal", "answered")
_ERROR_STATUS = r"[45]\d\d"
# Fields, and the values with which they report a failure.
_FAILED = {
    "success": "false|0",
    "ok": "false|0",
    "status": f"error|fail(ed|ure)?|{_ERROR_STATUS}",
    "status_code": _ERROR_STATUS,
}
# These can also go with a real reply, so they count only beside one that is empty.
_ERROR_FIELDS = ("error_message", "error_code", "exception", "traceback")
_REMARKS = ("detail", "message", "msg")
_REMEDY = "Say where the fields are under 'reply'; rag-eval init can work that out."


class ReplyReader:
    def __init__(self, mapping: ReplyMapping) -> None:
        self._mapping = mapping
        self._has_fitted = False

    def read(self, document: Any, what: str, streamed: tuple[str, str] | None = None) -> Reply:
        """`what` reads like "The reply to POST /query"; `streamed` is the answer and preamble."""

        def fault(problem: str, kind: FaultKind, remedy: str = "", shown: Any = document) -> Fault:
            text = json.dumps(shown, ensure_ascii=False)
            return Fault(f"{what} {problem}: {withhold(text)}", remedy, kind=kind)

        mapping = self._mapping
        if failure := self._failure(document):
            raise fault("reports an error", "transient", shown=failure)
        found = self._fields(document, streamed)
        if not any(name in ("answer", "sources") or value for name, value in found.items()):
            paths = (path for name in CONTENT_FIELDS for path in each_path(getattr(mapping, name)))
            # Once other replies have fitted, it is this one that is wrong, not the mapping.
            kind: FaultKind = "transient" if self._has_fitted else "permanent"
            raise fault(f"has nothing at {', '.join(paths)}", kind, _REMEDY)
        if mapping.error is not None and _is_error_in_disguise(found, document):
            raise fault("reports an error", "transient")
        try:
            reply = _with_prompt(self._parsed(found, document), mapping, document)
            reply = with_steps(reply, mapping, document)
        except (ReplyShapeError, Unreadable) as error:
            raise fault(f"cannot be read, as {error}", "permanent", _REMEDY) from None
        if mapping.apology and reply.answer and mapping.apology.search(reply.answer):
            raise fault("is an apology, not an answer", "transient", shown=reply.answer)
        self._has_fitted = True
        return replace(reply, metadata=self._metadata(document, found))

    def _failure(self, document: Any) -> Any:
        """The fields of a reply that reports an error. The error is first, as excerpts are cut."""
        if self._mapping.error is None:
            return None
        fields = document if isinstance(document, dict) else {}
        for path in each_path(self._mapping.error):
            if said := value_or_none(path, document):
                return {path: said} | fields
        return fields if says_it_failed(fields) else None

    def _fields(self, document: Any, streamed: tuple[str, str] | None) -> dict[str, Any]:
        picked = {name: pick(getattr(self._mapping, name), document) for name in CONTENT_FIELDS}
        found = {name: value for name, value in picked.items() if value is not NOT_FOUND}
        if isinstance(document, list) and "sources" in each_path(self._mapping.sources):
            found.setdefault("sources", document)
        if isinstance(answer := found.get("answer"), list):
            path = next(p for p in each_path(self._mapping.answer) if pick(p, document) == answer)
            parts = matches(path, document)
            # A path such as content[*].text gives an answer in parts; a plain list may be rivals.
            is_in_parts = "[" in path or all(part.is_one_of_many for part in parts)
            if is_in_parts and all(isinstance(part, str | None) for part in answer):
                found["answer"], found["preamble"] = last_message(parts)
        if streamed and found.get("answer") in (None, ""):
            found["answer"], found["preamble"] = streamed
        if found.get("refusal"):
            found["abstained"] = True
        elif found.get("answered") is not None and found.get("abstained") is None:
            found["abstained"] = found["answered"] is False
        return found

    def _parsed(self, found: dict[str, Any], document: Any) -> Reply:
        mapping, given = self._mapping, found.get("sources")
        searches = separate_searches(mapping, document)
        if searches is None and mapping.searches and is_nested(given):
            searches = given
        listed = None if searches else standard_sources(given, mapping)
        reply = parse_reply(found | {"sources": listed, "citations": None})
        if searches:
            sources = parse_searches([standard_sources(items, mapping) for items in searches])
            reply = replace(reply, sources=sources)
        cited = standard_citations(found.get("citations"), mapping, reply.sources or ())
        citations = parse_citations(cited)
        # Some systems call their sources citations. Such a list does not say what the answer cites.
        is_sources = given is found.get("citations") and "citations" not in mapping.model_fields_set
        if is_sources and all(cite.quote is None and cite.start_byte is None for cite in citations):
            return reply
        return replace(reply, citations=citations)

    def _metadata(self, document: Any, found: dict[str, Any]) -> dict[str, Any]:
        mapping = self._mapping
        kept = {name: value_or_none(path, document) for name, path in mapping.metadata.items()}
        # Checks search what the agent said on its way, too.
        kept.setdefault("preamble", found.get("preamble") or None)
        refusal = found.get("refusal")
        if isinstance(refusal, list) and all(isinstance(part, str) for part in refusal):
            refusal = "".join(refusal)
        kept["refusal"] = refusal if isinstance(refusal, str) and refusal else None
        for name in ("input_tokens", "output_tokens", "cost"):
            if (told := amount(name, value_or_none(getattr(mapping, name), document))) is not None:
                kept[name] = told
        # A path that matches many gives an empty list, which must not end the search.
        thoughts = (value_or_none(path, document) for path in each_path(mapping.reasoning))
        if thought := next(filter(None, thoughts), None):
            in_parts = isinstance(thought, list) and all(isinstance(p, str) for p in thought)
            kept.setdefault("reasoning", "".join(thought) if in_parts else thought)
        return {name: _storable(value) for name, value in kept.items() if value is not None}


def _with_prompt(reply: Reply, mapping: ReplyMapping, document: Any) -> Reply:
    """The reply, with a mark on each source that the model was shown."""
    stated = mapping.sources_in_prompt
    if stated is None or not reply.sources:
        return reply
    count = stated if isinstance(stated, int) else value_or_none(stated, document)
    if type(count) is not int or count < 0:
        raise ReplyShapeError("'sources_in_prompt' does not lead to a whole number")
    return replace(reply, sources=with_first_shown(reply.sources, count))


def says_it_failed(fields: dict[str, Any]) -> bool:
    """Whether a body has `success: false`, `status: error` or the like."""
    return any(_holds(fields, name, values) for name, values in _FAILED.items())


def _holds(document: Any, name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, str(value_or_none(name, document)), re.IGNORECASE))


def _is_error_in_disguise(found: dict[str, Any], document: Any) -> bool:
    """Whether the reply's usual fields are there, but empty, beside word of a failure."""
    if any(found.values()):
        return False
    if _holds(document, "code", _ERROR_STATUS):
        return True
    # "No documents found" goes with an empty answer or list; a crash leaves them null.
    is_null = found.get("answer") is None and found.get("sources") is None
    names = (*_ERROR_FIELDS, *_REMARKS) if is_null else _ERROR_FIELDS
    return any(value_or_none(name, document) for name in names)


def _storable(value: Any) -> Any:
    """Python's JSON reader lets through NaN and halves of surrogate pairs."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return json.loads(text, parse_constant=lambda _: None)


# Brings a reply's sources and citations into the documented shape.


_ID_SPELLINGS = ("id", "documentid", "docid")


def standard_sources(found: Any, mapping: ReplyMapping) -> Any:
    """`found` is what `mapping.sources` picked. What is no list is left for the parser to name."""
    if mapping.split_sources_at and isinstance(found, list):
        return [_split(item, mapping.split_sources_at) for item in found]
    return _standard(found, mapping.sources, mapping.source, "id")


def standard_citations(found: Any, mapping: ReplyMapping, sources: Sequence[Source]) -> Any:
    """`found` is what `mapping.citations` picked. A block of text without any gives None there."""
    found = [item for item in found if item is not None] if isinstance(found, list) else found
    id_name = "source_index" if mapping.citation.source_index else "document_id"
    cited = _standard(found, mapping.citations, mapping.citation, id_name)
    if id_name == "document_id" or not isinstance(cited, list):
        return cited
    by_place = {str(at): source.id for at, source in enumerate(sources)}
    places = (str(value_or_none(id_name, item)) for item in cited)
    return [by_place.get(place, f"source {place}") for place in places]


def _split(item: Any, separator: str) -> dict[str, str]:
    if not isinstance(item, str) or separator not in item:
        raise ReplyShapeError(f"a source is not text with '{separator}' after its id")
    id_, _, text = item.partition(separator)
    return {"id": id_, "text": text}


def _standard(found: Any, paths: Any, within: SourceMapping | CitationMapping, id_name: str) -> Any:
    found = as_data(found)
    if isinstance(found, dict) and getattr(within, id_name):
        found = [found] if found else []
    if not isinstance(found, list):
        return found
    found = [member for item in found for member in _decoded(item)]
    if any(fan_outs(path) > 1 for path in each_path(paths)):
        found = _without_repeats(found)
    if not within.model_fields_set:
        return found
    return [member for item in found for member in _members(item, within, id_name)]


def _decoded(item: Any) -> list[Any]:
    """A tool's result is often a text that holds its objects. An id such as [1] stays text."""
    data = as_data(item) if isinstance(item, str) else None
    listed = data if isinstance(data, list) else [data]
    return listed if all(isinstance(member, dict) for member in listed) else [item]


def _without_repeats(items: list[Any]) -> list[Any]:
    """Gathered from several lists, an object comes once for each event or sentence that has it."""
    kept: list[Any] = []
    for item in items:
        if not (isinstance(item, dict) and item in kept):
            kept.append(item)
    return kept


def _members(item: Any, mapping: SourceMapping | CitationMapping, id_name: str) -> list[Any]:
    """The item with its mapped fields under their documented names, or each of a group."""
    if not isinstance(item, dict | list) and "$" not in dict(mapping).values():
        return [item]
    mapped = {name: value_or_none(paths, item) for name, paths in mapping if paths is not None}
    replaced = {*map(name_key, mapped), *(_ID_SPELLINGS if id_name in mapped else ())}
    others = item.items() if isinstance(item, dict) else ()
    rest = {key: value for key, value in others if name_key(key) not in replaced}
    rows = _rows(mapped, id_name)
    if id_name in mapped and any(row[id_name] is None for row in rows):
        paths = " or ".join(each_path(getattr(mapping, id_name)))
        raise ReplyShapeError(f"an item has no id at {paths}")
    return [rest | row for row in rows]


def _rows(mapped: dict[str, Any], id_name: str) -> list[dict[str, Any]]:
    """Lists are read side by side, and a single value goes with each of their places."""
    if mapped.get(id_name) == []:
        return []
    lengths = {
        name: len(value)
        for name, value in mapped.items()
        # Scores are only shown, so a list of them that does not fit is dropped.
        if isinstance(value, list) and value and name != "score"
    }
    if len(set(lengths.values())) > 1:
        raise ReplyShapeError(f"the lists for {' and '.join(lengths)} differ in length")
    count = max(lengths.values(), default=1)

    def at(value: Any, place: int) -> Any:
        if not isinstance(value, list):
            return value
        return value[place] if len(value) == count else None

    return [{name: at(value, place) for name, value in mapped.items()} for place in range(count)]


# Tells an agent's several searches from one result list that comes in groups.


# Names of a list whose items are searches, and of the fields that say what one search asked.
_LISTS = {"searches", "queries", "subqueries", "retrievals", "toolcalls", "toolresults", "hops"}
_ASKED = {"query", "queries", "q", "searchquery", "tool", "toolinput", "args", "arguments"}


def separate_searches(mapping: ReplyMapping, document: Any) -> list[list[Any]] | None:
    """The items of each search, if `mapping.sources` gathers them from several.

    Lists such as each document's chunks, or a retriever's and then a reranker's, are no searches:
    to give each a first place would hide a worse ranking.
    """
    paths = (path for path in each_path(mapping.sources) if isinstance(pick(path, document), list))
    if mapping.searches is False or (path := next(paths, None)) is None:
        return None
    lists: dict[tuple[Any, ...], list[Any]] = {}
    asked = set()
    for value, trail, is_one_of_many in matches(path, document):
        items = value if isinstance(value, list) else [value]
        if items is not value:
            steps = (at for at, (holder, _) in enumerate(trail) if isinstance(holder, list))
            trail = trail[: max(steps, default=0)]
        lists.setdefault(tuple(key for _, key in trail if is_one_of_many), []).extend(items)
        asked.add(_asked(trail))
    if len(lists) < 2:
        return None
    named = all(_LISTS.intersection(name_key(str(step)) for step in place) for place in lists)
    return list(lists.values()) if mapping.searches or named or len(asked - {""}) > 1 else None


def _asked(trail: Trail) -> str:
    """What the objects on the way to a list say was searched for."""
    fields = (field for holder, _ in trail if isinstance(holder, dict) for field in holder.items())
    return "".join(repr(value) for key, value in fields if name_key(key) in _ASKED)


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


_CALLS_OF_A_MESSAGE = re.compile(r"(.+)\.tool_?calls(\[\*\])?", re.IGNORECASE)


def with_steps(reply: Reply, mapping: ReplyMapping, document: Any) -> Reply:
    """Where the sources lie within the steps, an agent that did not search has found none."""
    steps = _steps_in(mapping, document)
    roots = [set(map(root_of, each_path(paths))) for paths in (mapping.steps, mapping.sources)]
    is_within = "steps" in mapping.model_fields_set and not roots[0].isdisjoint(roots[1])
    if reply.sources is None and steps is not None and is_within:
        reply = replace(reply, sources=())
    return replace(reply, steps=steps)


def _steps_in(mapping: ReplyMapping, document: Any) -> tuple[Step, ...] | None:
    """None where the steps cannot be read: an empty list would pass `must_not_call`."""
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
