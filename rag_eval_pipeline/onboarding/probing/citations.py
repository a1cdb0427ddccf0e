"""Finds a reply's citations. Each names a source as the sources do, or it would count as false."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from rag_eval_pipeline.inputs.paths import fan_outs
from rag_eval_pipeline.onboarding.probing.knowledge import Sample
from rag_eval_pipeline.onboarding.probing.source_fields import Field, fields_of, items_at
from rag_eval_pipeline.onboarding.probing.source_lists import SourceList
from rag_eval_pipeline.onboarding.probing.sources import Candidate, having

# A citation's own fields say which words it is about, in the document or in the answer.
_OF_DOCUMENT = re.compile("quote|citedtext|startbyte")
_SPAN = re.compile("start(index|offset|char)?|offset|span")
# Gemini and Vertex AI cite a source by its place in the list.
_PLACE = re.compile("(grounding)?(chunk|source|reference)(indices|index)|referenceid")


def infer_citations(
    lists: Iterable[SourceList], samples: Sequence[Sample], sources: Candidate | None
) -> dict[str, Any]:
    """`citations` and `citation` for the `reply` block; nothing if the replies show none."""
    cited = (found for found in lists if found.kind == "list" and found.is_cited)
    for found in sorted(cited, key=lambda found: len(found.place.keys)):
        fields = fields_of(items_at(found.place.path, samples))
        if mapping := _mapping(found, fields, sources):
            return mapping
    return {}


def _mapping(
    found: SourceList, fields: Sequence[Field], sources: Candidate | None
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
        path = having(path, [named])
    # `start` and `text` are read as a place in the document, unless they are left behind here.
    if not quotes_document and own.keys() & {"start", "startoffset", "startchar", "text"}:
        each = "" if path.endswith("]") or fan_outs(path) else "[*]"
        return {"citations": f"{path}{each}.{named.place.path}".replace(".$", "")}
    is_usual = named.place.name in ("", "id", "documentid", "docid") and len(named.place.keys) < 2
    return {"citations": path} | (
        {} if is_usual else {"citation": {"document_id": named.place.path}}
    )
