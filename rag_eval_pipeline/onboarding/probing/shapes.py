"""Works out the `reply` block from some replies, and from what is known of their cases."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.paths import value_or_none
from rag_eval_pipeline.inputs.steps import steps_in
from rag_eval_pipeline.onboarding.probing.answers import Sources, best_answer, texts_in
from rag_eval_pipeline.onboarding.probing.citations import infer_citations
from rag_eval_pipeline.onboarding.probing.knowledge import Knowledge, Sample, possible_ids
from rag_eval_pipeline.onboarding.probing.places import DEEPEST, Place, fields_in, names, rank_of
from rag_eval_pipeline.onboarding.probing.source_fields import is_file_name
from rag_eval_pipeline.onboarding.probing.source_lists import (
    SOURCE_NAMES,
    SourceList,
    lists_in,
    lists_in_events,
)
from rag_eval_pipeline.onboarding.probing.sources import Candidate, doubts, ranked_candidates
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping, decoded
from rag_eval_pipeline.targets.streams import UNNAMED

# The fields that are known by their name and type alone.
_BY_NAME = {
    "abstained": (bool, names("abstained refused declined noanswer")),
    "answered": (bool, names("answered answerable")),
    "input_tokens": (int, names("inputtokens prompttokens promptevalcount prompttokencount")),
    "output_tokens": (int, names("outputtokens completiontokens evalcount candidatestokencount")),
}
_NAMES_CALLS = re.compile("toolcalls|toolsused|toolscalled|functioncalls|^steps$")
_OF_ONE_EVENT = re.compile(r"^events\[\?@\.event=='[^']*'\]")


def infer_mapping(
    samples: Sequence[Sample], knowledge: Knowledge, notes: list[str]
) -> dict[str, Any]:
    """The `reply` block for replies that come whole. Doubts are added to `notes`."""
    if all(isinstance(sample.document, str) for sample in samples):
        notes += _out_of_reach(samples)
        return {"answer": "$"}
    samples = [Sample(case, _decoded(document)) for case, document in samples]
    mapping, sources = _without_answer(samples, lists_in, knowledge, notes)
    if answer := best_answer(texts_in(samples), [one.case for one in samples], sources, notes):
        mapping = {"answer": answer.place.path} | mapping
    elif any(value_or_none("answer", sample.document) is not None for sample in samples):
        mapping = {"answer": None} | mapping
    return mapping


def infer_streamed_mapping(
    samples: Sequence[Sample], knowledge: Knowledge, notes: list[str]
) -> tuple[dict[str, Any], Sources]:
    """The same for folded streams, whose answer is elsewhere, and what was taken for sources."""
    samples = [Sample(case, _decoded(document)) for case, document in samples]
    mapping, sources = _without_answer(samples, lists_in_events, knowledge, notes)
    if sources.place:
        # From here on, keys are those within an event.
        name, *keys = sources.place.keys[1:]
        sources = Sources(Place(keys=(*keys,) if name == UNNAMED else (name, *keys)), sources.texts)
    return mapping, sources


def _without_answer(
    samples: Sequence[Sample],
    find_lists: Callable[[Any], Iterable[SourceList]],
    knowledge: Knowledge,
    notes: list[str],
) -> tuple[dict[str, Any], Sources]:
    documents = [sample.document for sample in samples]
    known = knowledge.names_among(set(possible_ids(documents)))
    lists = dict.fromkeys(found for document in documents for found in find_lists(document))
    candidates = ranked_candidates(lists, samples, known, knowledge)
    best = candidates[0] if candidates else None
    mapping: dict[str, Any] = {}
    sources = Sources()
    if best:
        path = _from_any_event(best, documents)
        mapping = best.mapping | {"sources": path}
        notes += (doubt.replace(best.path, path) for doubt in doubts(candidates, known))
        # An object at the top holds the answer as well.
        is_apart = best.found.place.keys or best.found.kind == "list"
        text = best.reading.others.get("text")
        sources = Sources(best.found.place if is_apart else None, text.values if text else ())
    if not (best and any(id_ in known.documents for id_ in best.ids)):
        notes += _out_of_reach(samples)
    fields = [one for document in documents for one in fields_in(document)]
    mapping |= infer_citations(lists, samples, best) | _by_name(fields, documents)
    mapping |= _steps(fields, documents, mapping.get("sources"))
    unread = [value_or_none("citations", d) for d in documents if "citations" not in mapping]
    if any(unread) and not (best and set(best.ids).intersection(possible_ids(unread))):
        notes.append(
            "The citations are not read, as they do not name documents as the sources do. To "
            "score them, set reply.citations and reply.citation."
        )
    # What was passed over must not be read under its default name either.
    for name in ("sources", "citations"):
        if name not in mapping and any(value_or_none(name, d) is not None for d in documents):
            mapping[name] = None
    if any(isinstance(document, list) for document in documents):
        mapping.setdefault("sources", None)
    return mapping, sources


def _decoded(value: Any, name: str = "", depth: int = 0) -> Any:
    """With objects in place of the texts that hold them, such as a model's structured output."""
    inner = decoded(value) if isinstance(value, str) else value
    if depth > DEEPEST:
        return value
    if isinstance(inner, dict):
        return {key: _decoded(item, name_key(key), depth + 1) for key, item in inner.items()}
    is_data = isinstance(inner, list) and (inner is value or any(type(i) is dict for i in inner))
    if not is_data:
        return value
    # A passage may be JSON and is text all the same.
    return inner if name in SOURCE_NAMES else [_decoded(item, name, depth + 1) for item in inner]


def _out_of_reach(samples: Sequence[Sample]) -> list[str]:
    """A note where a labelled id is in a reply, although no list of sources has it."""
    for case, document in samples:
        whole = json.dumps(document, ensure_ascii=False)
        for label in filter(is_file_name, case.relevant):
            if label in whole:
                return [
                    f"The label '{label}' is in the reply, but only within a text or in a place "
                    "that is not read. A python target can take it from there."
                ]
    return []


def _from_any_event(sources: Candidate, documents: Sequence[Any]) -> str:
    """Without the event's name where a field says enough: another reply may use another event."""
    path, keys = sources.path, sources.found.place.keys
    wider = _OF_ONE_EVENT.sub("events[*]", path)
    is_told = UNNAMED in keys[1:2] or (keys[2:] and keys[-1] != "data" and sources.found.name_rank)
    if not (is_told and wider.endswith(("[*]", ".*"))):
        return path
    return wider if all(_distinct(wider, d) == _distinct(path, d) for d in documents) else path


def _distinct(path: str, document: Any) -> list[str]:
    return list(dict.fromkeys(map(repr, value_or_none(path, document) or ())))


def _steps(
    fields: Sequence[tuple[Place, Any]], documents: Sequence[Any], sources: str | None
) -> dict[str, str]:
    """The list with the most calls of tools. A stream's events win over its last event's fields."""
    calls: Counter[str] = Counter()
    lists = [(Place(), document) for document in documents]
    for place, value in (*lists, *fields):
        if isinstance(value, list) and place.name != "tools":
            is_named = bool(_NAMES_CALLS.search(place.name)) and place.path != sources
            calls[place.path] += len(steps_in(value, is_named) or ())
    best = max(+calls, key=lambda one: (one == "steps", calls[one], one == "events"), default=None)
    return {} if best in (None, "steps") else {"steps": best}


def _by_name(fields: Sequence[tuple[Place, Any]], documents: Sequence[Any]) -> dict[str, str]:
    found = {}
    for name, (kind, order) in _BY_NAME.items():
        fitting = [place for place, value in fields if type(value) is kind and place.name in order]
        default = getattr(ReplyMapping(), name)
        if fitting and all(value_or_none(default, document) is None for document in documents):
            found[name] = max(fitting, key=lambda p: (rank_of(p.name, order), -len(p.keys))).path
    return found
