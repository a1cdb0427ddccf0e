"""Chooses the list that holds a reply's sources: at best, the one whose values are labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.inputs.paths import value_or_none
from rag_eval_pipeline.onboarding.probing.knowledge import Knowledge, Names, Sample
from rag_eval_pipeline.onboarding.probing.places import Place
from rag_eval_pipeline.onboarding.probing.source_fields import (
    Field,
    Reading,
    fields_of,
    is_file_name,
    is_prose,
    items_at,
    read_fields,
)
from rag_eval_pipeline.onboarding.probing.source_lists import SourceList, is_keyed
from rag_eval_pipeline.records import Case

_SEPARATOR = ": "
# A store such as Chroma returns these side by side, in place of a list of objects.
_COLUMNS = ("ids", "metadatas", "documents", "texts", "scores")


@dataclass(frozen=True)
class Candidate:
    """A list, and how its items would be read."""

    found: SourceList
    reading: Reading
    fields: Sequence[Field]
    # Items are text such as "pool.md: It opens at seven."
    is_split: bool = False

    @property
    def ids(self) -> list[str]:
        return [id_ for one in self.reading.ids for id_ in one.ids]

    @property
    def path(self) -> str:
        """Lists of other things, gathered along with the sources, are filtered out."""
        path = self.found.place.path
        return having(path, self.reading.ids) if self.reading.missing else path

    @property
    def mapping(self) -> dict[str, Any]:
        if self.is_split:
            return {"sources": self.path, "split_sources_at": _SEPARATOR}
        within = self.reading.paths
        if usual := self.found.usual_ids:
            own = [one.place.path for one in self.reading.ids]
            within["id"] = list(dict.fromkeys([*own, *usual]))
        return {"sources": self.path} | (
            {"source": within} if within not in ({}, {"id": "$"}) else {}
        )


def having(path: str, fields: Sequence[Field]) -> str:
    """The path to those items of a list that have one of the fields."""
    tests = (f"@.{field.place.path}".replace("@.$", "@") for field in fields)
    return f"{path.removesuffix('[*]')}[?{' || '.join(tests)}]"


def ranked_candidates(
    lists: Iterable[SourceList], samples: Sequence[Sample], known: Names, knowledge: Knowledge
) -> list[Candidate]:
    """The lists that may be the sources, the likeliest first."""
    read = [*filter(None, (_candidate(found, samples, known, knowledge) for found in lists))]
    cited = [candidate for candidate in read if candidate.found.is_cited and candidate.ids]

    def has_the_cited(candidate: Candidate) -> bool:
        """Whatever its name, a list that has all that the answer cites is what was retrieved."""
        is_plain = all(field.lengths is None for field in candidate.reading.ids)
        is_list = is_plain and candidate.found.kind == "list" and not candidate.found.is_cited
        return is_list and any(set(other.ids) <= set(candidate.ids) for other in cited)

    possible = [one for one in read if has_the_cited(one) or _is_possible(one, known, knowledge)]
    return sorted(possible, key=lambda one: _rank(one, known, has_the_cited(one)), reverse=True)


def doubts(candidates: Sequence[Candidate], known: Names) -> Iterable[str]:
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
    prose = (one for one in best.fields if any(is_prose(str(value)) for value in one.values))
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
    found: SourceList, samples: Sequence[Sample], known: Names, knowledge: Knowledge
) -> Candidate | None:
    if found.kind == "object":
        return _object_candidate(found, samples, known, knowledge)
    items = items_at(found.place.path, samples)
    if items and all(isinstance(one, str) and _SEPARATOR in one for _, one in items):
        heads = Field(Place(), tuple((case, one.partition(_SEPARATOR)[0]) for case, one in items))
        whole = Field(Place(), tuple(items))
        is_whole_id = any(id_ in known.exact for id_ in whole.ids)
        if not is_whole_id and any(
            id_ in known.documents or is_file_name(id_) for id_ in heads.ids
        ):
            return Candidate(found, Reading([heads], {"text": whole}), [whole], is_split=True)
    fields = fields_of(items)
    if found.is_event:
        fields = [one for one in fields if one.lengths is None]
    if found.usual_ids:
        fields = [one for one in fields if one.name not in ("id", "sourceid") or one.hits(known)]
    reading = read_fields(fields, known, knowledge)
    # Leaving out a source that lacks its id would move those after it up.
    if reading.missing and not (found.place.path.endswith("[*]") and _are_others(reading, items)):
        return None
    return Candidate(found, reading, fields) if fields or not items else None


def _are_others(reading: Reading, items: Sequence[tuple[Case, Any]]) -> bool:
    """Whether the items without an id are things of another kind, such as a prompt's messages."""
    kinds: dict[bool, set[Any]] = {True: set(), False: set()}
    for at, (_, item) in enumerate(items):
        kinds[at in reading.missing].add(frozenset(item) if isinstance(item, dict) else None)
    return not any(a and b and a <= b for a in kinds[True] for b in kinds[False])


def _object_candidate(
    found: SourceList, samples: Sequence[Sample], known: Names, knowledge: Knowledge
) -> Candidate | None:
    """An object is keyed by ids, holds columns, or names the one source that there is."""
    picked = ((case, value_or_none(found.place.path, document)) for case, document in samples)
    items = [(case, one) for case, one in picked if isinstance(one, dict) and one]
    if items and all(is_keyed(one, found.place) or _has_named_keys(one, known) for _, one in items):
        fields = fields_of(items, keyed=True)
    else:
        every = fields_of(items)
        fields = [one for one in every if one.lengths and one.place.keys[0] in _COLUMNS]
        if not any(one.place.keys[0] in _COLUMNS[:2] for one in fields):
            fields = [one for one in every if len(one.place.keys) == 1 and one.lengths is None]
            # At the top, the text beside a source's name is the answer.
            fields = [one for one in fields if found.place.keys or one.hits(known)]
            if not any(one.hits(known) for one in fields):
                return None
    reading = read_fields(fields, known, knowledge)
    return Candidate(found, reading, fields) if reading.ids and not reading.missing else None


def _has_named_keys(item: dict[str, Any], known: Names) -> bool:
    return len(set(map(type, item.values()))) == 1 and any(key in known.exact for key in item)


def _is_possible(candidate: Candidate, known: Names, knowledge: Knowledge) -> bool:
    found, reading = candidate.found, candidate.reading
    are_bare = [one.place.path for one in reading.ids] == ["$"] and not candidate.is_split
    if are_bare and all(type(one) is int for one in reading.ids[0].values):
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


def _evidence(candidate: Candidate, known: Names) -> tuple[bool, bool, bool]:
    """Whether its ids are labels of the cases asked, known ids, and paths that fit known ids."""
    chunks = candidate.reading.others.get("chunk_id")
    ids = candidate.ids + [id_ for id_ in (chunks.ids if chunks else ()) if not id_.isdigit()]
    return (
        any(one.hits(known) for one in candidate.reading.ids),
        any(id_ in known.exact for id_ in ids),
        any(id_ in known.documents for id_ in ids),
    )


def _rank(candidate: Candidate, known: Names, has_the_cited: bool) -> tuple[int, ...]:
    found, reading = candidate.found, candidate.reading
    own, exact, fits = _evidence(candidate, known)
    is_column = any(one.lengths for one in reading.ids)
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


def _documents(candidate: Candidate, known: Names) -> list[tuple[str, str]]:
    """Each reply's documents in their order."""
    pairs = (
        (case.question, known.documents.get(str(id_), str(id_)))
        for case, cell in candidate.reading.ids[0].cells
        for id_ in (cell if isinstance(cell, list) else [cell])
    )
    return list(dict.fromkeys(pairs))
