"""Chooses the lists of a reply that hold its sources and its citations."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.inputs.paths import fan_outs, value_or_none
from rag_eval_pipeline.onboarding.probing.samples import JsonPlace, Knowledge, KnownNames, Sample
from rag_eval_pipeline.onboarding.probing.source_lists import (
    ItemField,
    ItemReading,
    SourceList,
    fields_of,
    is_file_name,
    is_keyed,
    is_prose,
    items_at,
    read_fields,
)
from rag_eval_pipeline.records import Case

_SEPARATOR = ": "
# A store such as Chroma returns these side by side, in place of a list of objects.
_COLUMNS = ("ids", "metadatas", "documents", "texts", "scores")
# A citation's own fields say which words it is about, in the document or in the answer.
_OF_DOCUMENT = re.compile("quote|citedtext|startbyte")
_SPAN = re.compile("start(index|offset|char)?|offset|span")
# Gemini and Vertex AI cite a source by its place in the list.
_PLACE = re.compile("(grounding)?(chunk|source|reference)(indices|index)|referenceid")


@dataclass(frozen=True)
class SourceChoice:
    """A list, and how its items would be read."""

    found: SourceList
    reading: ItemReading
    fields: Sequence[ItemField]
    # Items are text such as "pool.md: It opens at seven."
    is_split: bool = False

    @property
    def ids(self) -> list[str]:
        return [id_ for field in self.reading.ids for id_ in field.ids]

    @property
    def path(self) -> str:
        """Lists of other things, gathered along with the sources, are filtered out."""
        path = self.found.place.path
        return _having(path, self.reading.ids) if self.reading.missing else path

    @property
    def mapping(self) -> dict[str, Any]:
        if self.is_split:
            return {"sources": self.path, "split_sources_at": _SEPARATOR}
        within = self.reading.paths
        if usual := self.found.usual_ids:
            own = [field.place.path for field in self.reading.ids]
            within["id"] = list(dict.fromkeys([*own, *usual]))
        return {"sources": self.path} | (
            {"source": within} if within not in ({}, {"id": "$"}) else {}
        )


def _having(path: str, fields: Sequence[ItemField]) -> str:
    """The path to those items of a list that have one of the fields."""
    tests = (f"@.{field.place.path}".replace("@.$", "@") for field in fields)
    return f"{path.removesuffix('[*]')}[?{' || '.join(tests)}]"


def ranked_candidates(
    lists: Iterable[SourceList], samples: Sequence[Sample], known: KnownNames, knowledge: Knowledge
) -> list[SourceChoice]:
    """The lists that may be the sources, the likeliest first."""
    read = [*filter(None, (_candidate(found, samples, known, knowledge) for found in lists))]
    cited = [candidate for candidate in read if candidate.found.is_cited and candidate.ids]

    def has_the_cited(candidate: SourceChoice) -> bool:
        """Whatever its name, a list that has all that the answer cites is what was retrieved."""
        is_plain = all(field.lengths is None for field in candidate.reading.ids)
        is_list = is_plain and candidate.found.kind == "list" and not candidate.found.is_cited
        return is_list and any(set(other.ids) <= set(candidate.ids) for other in cited)

    possible = [
        choice for choice in read if has_the_cited(choice) or _is_possible(choice, known, knowledge)
    ]
    return sorted(
        possible, key=lambda choice: _rank(choice, known, has_the_cited(choice)), reverse=True
    )


def doubts(candidates: Sequence[SourceChoice], known: KnownNames) -> Iterable[str]:
    """What the user should check about the first of the candidates, as sentences."""
    best, *others = candidates
    if not best.fields:
        yield (
            f"{best.path} was empty in every reply, so the fields of a source could not be seen. "
            "If a source's id is not under 'id' or 'document_id', set reply.source.id."
        )
        return
    if not best.ids:
        yield "The sources are passages with no ids, so they are read as text alone."
        return
    evidence = _evidence(best, known)
    if not any(evidence) and (rivals := best.reading.rivals[:3]):
        yield (
            f"A source's id is read from {best.reading.ids[0].place.path} ({best.ids[0]}). If your "
            f"labels are more like {' or '.join(f'{r.place.path} ({r.ids[0]})' for r in rivals)}, "
            "change reply.source.id."
        )
    if best.found.kind == "object" and best.reading.ids[0].lengths is None:
        yield (
            f"Only one source is read, from {best.reading.ids[0].place.path}. A reply that names "
            "several there, or none, will be misread; a list would be safer."
        )
    prose = (field for field in best.fields if any(is_prose(str(value)) for value in field.values))
    if "text" not in best.reading.others and (unread := next(prose, None)):
        yield f"Not found: a source's text. If it is in {unread.place.path}, set reply.source.text."
    if best.found.is_cited and "context" not in best.found.place.keys:
        yield (
            f"The sources are read from {best.path}, which may hold only those that the answer "
            "cites. Retrieval scores then also depend on the model."
        )
    for other in others:
        is_as_likely = _evidence(other, known) == evidence and other.found.kind == "list"
        differs = other.ids and _documents(other, known) != _documents(best, known)
        if is_as_likely and differs and (best.found.is_cited or not other.found.is_cited):
            yield (
                f"The sources are read from {best.path}. {other.path} lists other documents, or "
                "another order; if that is what the system used, change reply.sources."
            )
            break


def _candidate(
    found: SourceList, samples: Sequence[Sample], known: KnownNames, knowledge: Knowledge
) -> SourceChoice | None:
    if found.kind == "object":
        return _object_candidate(found, samples, known, knowledge)
    items = items_at(found.place.path, samples)
    if items and all(isinstance(item, str) and _SEPARATOR in item for _, item in items):
        heads = ItemField(
            JsonPlace(), tuple((case, item.partition(_SEPARATOR)[0]) for case, item in items)
        )
        whole = ItemField(JsonPlace(), tuple(items))
        is_whole_id = any(id_ in known.exact for id_ in whole.ids)
        if not is_whole_id and any(
            id_ in known.documents or is_file_name(id_) for id_ in heads.ids
        ):
            return SourceChoice(
                found, ItemReading([heads], {"text": whole}), [whole], is_split=True
            )
    fields = fields_of(items)
    if found.is_event:
        fields = [field for field in fields if field.lengths is None]
    if found.usual_ids:
        fields = [
            field for field in fields if field.name not in ("id", "sourceid") or field.hits(known)
        ]
    reading = read_fields(fields, known, knowledge)
    # Leaving out a source that lacks its id would move those after it up.
    if reading.missing and not (found.place.path.endswith("[*]") and _are_others(reading, items)):
        return None
    return SourceChoice(found, reading, fields) if fields or not items else None


def _are_others(reading: ItemReading, items: Sequence[tuple[Case, Any]]) -> bool:
    """Whether the items without an id are things of another kind, such as a prompt's messages."""
    kinds: dict[bool, set[Any]] = {True: set(), False: set()}
    for at, (_, item) in enumerate(items):
        kinds[at in reading.missing].add(frozenset(item) if isinstance(item, dict) else None)
    return not any(a and b and a <= b for a in kinds[True] for b in kinds[False])


def _object_candidate(
    found: SourceList, samples: Sequence[Sample], known: KnownNames, knowledge: Knowledge
) -> SourceChoice | None:
    """An object is keyed by ids, holds columns, or names the one source that there is."""
    picked = ((case, value_or_none(found.place.path, document)) for case, document in samples)
    items = [(case, value) for case, value in picked if isinstance(value, dict) and value]
    if items and all(
        is_keyed(item, found.place) or _has_named_keys(item, known) for _, item in items
    ):
        fields = fields_of(items, keyed=True)
    else:
        every = fields_of(items)
        fields = [field for field in every if field.lengths and field.place.keys[0] in _COLUMNS]
        if not any(field.place.keys[0] in _COLUMNS[:2] for field in fields):
            fields = [
                field for field in every if len(field.place.keys) == 1 and field.lengths is None
            ]
            # At the top, the text beside a source's name is the answer.
            fields = [field for field in fields if found.place.keys or field.hits(known)]
            if not any(field.hits(known) for field in fields):
                return None
    reading = read_fields(fields, known, knowledge)
    return SourceChoice(found, reading, fields) if reading.ids and not reading.missing else None


def _has_named_keys(item: dict[str, Any], known: KnownNames) -> bool:
    return len(set(map(type, item.values()))) == 1 and any(key in known.exact for key in item)


def _is_possible(candidate: SourceChoice, known: KnownNames, knowledge: Knowledge) -> bool:
    found, reading = candidate.found, candidate.reading
    are_bare = [field.place.path for field in reading.ids] == ["$"] and not candidate.is_split
    if are_bare and all(type(value) is int for value in reading.ids[0].values):
        # Ollama's `context` is a list of tokens.
        return found.sounds_right and found.place.name != "context"
    if any(_evidence(candidate, known)):
        return True
    if found.sounds_wrong:
        return "text" in reading.others and any(map(is_file_name, candidate.ids))
    if not candidate.fields:
        return found.sounds_right and found.place.name not in ("annotations", "citations")
    if text := None if reading.ids else reading.others.get("text"):
        return found.sounds_right or knowledge.is_passage(text.values[0])
    if are_bare or found.is_event:
        return found.sounds_right and bool(reading.ids)
    return bool(reading.ids)


def _evidence(candidate: SourceChoice, known: KnownNames) -> tuple[bool, bool, bool]:
    """Whether its ids are labels of the cases asked, known ids, and paths that fit known ids."""
    chunks = candidate.reading.others.get("chunk_id")
    ids = candidate.ids + [id_ for id_ in (chunks.ids if chunks else ()) if not id_.isdigit()]
    return (
        any(field.hits(known) for field in candidate.reading.ids),
        any(id_ in known.exact for id_ in ids),
        any(id_ in known.documents for id_ in ids),
    )


def _rank(candidate: SourceChoice, known: KnownNames, has_the_cited: bool) -> tuple[int, ...]:
    found, reading = candidate.found, candidate.reading
    own, exact, fits = _evidence(candidate, known)
    is_column = any(field.lengths for field in reading.ids)
    return (
        fits,
        found.kind == "list" or is_column,
        # What is cited is a part of what was retrieved, so it is no better for matching a label.
        has_the_cited or not (found.is_cited or found.sounds_wrong),
        own,
        exact,
        bool(candidate.ids) and found.sounds_right,
        bool(candidate.fields) and found.sounds_right,
        found.place.path == "sources",
        "text" in reading.others,
        not is_column,
        found.name_rank,
        len(candidate.ids),
        -len(found.place.path),
    )


def _documents(candidate: SourceChoice, known: KnownNames) -> list[tuple[str, str]]:
    """Each reply's documents in their order."""
    pairs = (
        (case.question, known.documents.get(str(id_), str(id_)))
        for case, cell in candidate.reading.ids[0].cells
        for id_ in (cell if isinstance(cell, list) else [cell])
    )
    return list(dict.fromkeys(pairs))


def infer_citations(
    lists: Iterable[SourceList], samples: Sequence[Sample], sources: SourceChoice | None
) -> dict[str, Any]:
    """`citations` and `citation` for the `reply` block; nothing if the replies show none."""
    cited = (found for found in lists if found.kind == "list" and found.is_cited)
    for found in sorted(cited, key=lambda found: len(found.place.keys)):
        fields = fields_of(items_at(found.place.path, samples))
        if mapping := _citation_mapping(found, fields, sources):
            return mapping
    return {}


def _citation_mapping(
    found: SourceList, fields: Sequence[ItemField], sources: SourceChoice | None
) -> dict[str, Any]:
    path, ids = found.place.path, sources.ids if sources else []
    own = {field.place.name: field for field in fields if len(field.place.keys) == 1}
    quotes_document = any(map(_OF_DOCUMENT.fullmatch, own))
    naming = [field for field in fields if set(ids).intersection(field.ids)]
    if not naming:
        places = (field for field in fields if _PLACE.fullmatch(field.place.name))
        if ids and (place := next(places, None)):
            return {"citations": path, "citation": {"source_index": place.place.path}}
        is_documented = quotes_document or own.keys() & {"documentid", "chunkid"}
        is_unknown = path == "citations" and not (ids and fields)
        return {"citations": path} if is_documented or is_unknown else {}
    named = max(naming, key=lambda field: sum(id_ in ids for id_ in field.ids))
    is_on_a_block = fan_outs(re.sub(r"^events\[[^\]]*\]", "", path).removesuffix("[*]")) > 0
    has_span = any(_SPAN.fullmatch(field.place.name) for field in fields)
    # A list that has every source, and says no more of them, is the list of sources.
    is_attached = quotes_document or has_span or is_on_a_block or named.lengths is not None
    if named.ids == ids and not is_attached and sources and sources.path != "sources":
        return {}
    if named.missing and not found.is_event:
        path = _having(path, [named])
    # `start` and `text` are read as a place in the document, unless they are left behind here.
    if not quotes_document and own.keys() & {"start", "startoffset", "startchar", "text"}:
        each = "" if path.endswith("]") or fan_outs(path) else "[*]"
        return {"citations": f"{path}{each}.{named.place.path}".replace(".$", "")}
    is_usual = named.place.name in ("", "id", "documentid", "docid") and len(named.place.keys) < 2
    return {"citations": path} | (
        {} if is_usual else {"citation": {"document_id": named.place.path}}
    )
