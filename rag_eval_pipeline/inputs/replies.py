"""Replies in the documented shape, from a file or from a live target."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.errors import printable
from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.column_names import name_key, value_under
from rag_eval_pipeline.inputs.formats.rows import id_text
from rag_eval_pipeline.inputs.golden.values import NOTHING, TEXT_KEYS
from rag_eval_pipeline.inputs.labels import page_of_id, pages_in
from rag_eval_pipeline.inputs.messages import steps_in
from rag_eval_pipeline.inputs.text import clean_text, tidy
from rag_eval_pipeline.records import Citation, Reply, Source

# The first spelling is the documented one. Case and word separators do not matter.
_SOURCE_ID = ("id", "documentid", "docid")
_READ = {*_SOURCE_ID, "chunkid", "text", "score", "startbyte", "page", "inprompt", "metadata"}
_CITED_ID = ("documentid", "docid", "id")
_START = ("startbyte", "start", "startoffset", "startchar")
_END = ("endbyte", "end", "endoffset", "endchar")
_QUOTE = ("quote", "citedtext", "text", "snippet", "excerpt")
REPLY_SHAPE = 'A reply reads: {"id": "q1", "answer": "…", "sources": ["doc-1", {"id": "doc-2"}]}.'


class ReplyShapeError(ValueError):
    """A reply has a field of the wrong kind. Guessing would give a believable wrong score."""


def parse_reply(given: object) -> Reply:
    fields = _fields(given, "a reply")
    sources = fields.get("sources")
    return Reply(
        answer=_text(fields.get("answer"), "answer"),
        abstained=_truth(fields.get("abstained"), "abstained"),
        sources=None if sources is None else _sources(_list(sources, "sources")),
        citations=parse_citations(fields.get("citations")),
        steps=steps_in(fields.get("steps")),
    )


def is_nested(given: object) -> bool:
    """Whether it is a list of nothing but lists."""
    return isinstance(given, list) and bool(given) and all(isinstance(item, list) for item in given)


def parse_searches(searches: Sequence[Sequence[Any]]) -> tuple[Source, ...]:
    """The sources of several searches, in order, each marked with its search."""
    return tuple(
        replace(parse_source(item), search=number)
        for number, items in enumerate(searches)
        for item in items
    )


def with_first_shown(sources: Sequence[Source], count: int) -> tuple[Source, ...]:
    """The first `count` sources of each search were in the prompt, unless they say otherwise."""
    return tuple(
        replace(source, in_prompt=at < count) if source.in_prompt is None else source
        for _, search in groupby(sources, lambda source: source.search)
        for at, source in enumerate(search)
    )


def _sources(given: Sequence[Any]) -> tuple[Source, ...]:
    if not is_nested(given):
        return tuple(map(parse_source, given))
    # A database's rows would each get first place, and so a perfect score.
    plain = [item for items in given for item in items if not isinstance(item, Mapping)]
    short = {len(items) for items in given} in ({1}, {2}, {3})
    if plain and (short or any(" " in str(item) for item in plain)):
        raise ReplyShapeError(
            "its sources are lists, which may be searches or rows such as [id, text]; give "
            "each source as an object, or for a live target set 'reply.searches' or 'reply.source'"
        )
    return parse_searches(given)


def parse_source(given: object) -> Source:
    if not isinstance(given, Mapping):
        return Source(parse_id(given, "a source"))
    fields = _fields(given, "a source")
    document, chunk, text = _first(fields, _SOURCE_ID), fields.get("chunkid"), fields.get("text")
    if document is None and chunk is None and not text:
        raise ReplyShapeError(f"a source has no 'id' (its keys: {', '.join(map(str, given))})")
    # Beside a document id, a bare `id` names the chunk.
    if (parent := _first(fields, _SOURCE_ID[1:])) is not None and parent != document:
        document, chunk = parent, document if chunk is None else chunk
    chunk_id = None if chunk is None else parse_id(chunk, "'chunk_id'")
    return Source(
        id=(chunk_id or "") if document is None else parse_id(document, "a source's id"),
        chunk_id=chunk_id,
        text=_text(text, "text"),
        score=_score(fields.get("score")),
        start_byte=_offset(fields.get("startbyte"), "start_byte"),
        page=_page(fields, str(document)),
        in_prompt=_truth(fields.get("inprompt"), "in_prompt"),
        metadata=_metadata(given, fields.get("metadata")),
    )


def _metadata(source: Mapping[str, Any], nested: object) -> dict[str, Any] | None:
    """A source with no `metadata` may have such fields beside its id."""
    if isinstance(nested, Mapping):
        return dict(nested) or None
    return {key: value for key, value in source.items() if name_key(str(key)) not in _READ} or None


def _page(fields: Mapping[str, Any], document: str) -> int | None:
    """The first, if a chunk runs over several. LangChain keeps it under `metadata`."""
    metadata = fields.get("metadata")
    nested = pages_in(metadata) if isinstance(metadata, Mapping) else ()
    return next(iter(page_of_id(document) or pages_in(fields) or nested), None)


def parse_citations(given: object) -> tuple[Citation, ...]:
    return tuple(map(parse_citation, _list(given or [], "citations")))


def parse_citation(given: object) -> Citation:
    if not isinstance(given, Mapping):
        return Citation(document_id=parse_id(given, "a citation"))
    fields = _fields(given, "a citation")
    document, chunk = _first(fields, _CITED_ID), fields.get("chunkid")
    return Citation(
        document_id=None if document is None else parse_id(document, "'document_id'"),
        start_byte=_offset(_first(fields, _START), "start_byte"),
        end_byte=_offset(_first(fields, _END), "end_byte"),
        quote=_text(_first(fields, _QUOTE), "quote"),
        chunk_id=None if chunk is None else parse_id(chunk, "'chunk_id'"),
    )


def _fields(given: object, what: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ReplyShapeError(f"{what} should be an object, not {_kind(given)}")
    fields = {name_key(str(key)): value for key, value in given.items()}
    if len(fields) < len(given):
        # MongoDB and Elasticsearch put an `_id` of their own beside the `id`.
        fields |= {key: given[key] for key in fields if given.get(key) is not None}
    return fields


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _list(given: object, name: str) -> list[Any] | tuple[Any, ...]:
    if not isinstance(given, list | tuple):
        raise ReplyShapeError(f"'{name}' should be a list, not {_kind(given)}")
    return given


def parse_id(given: object, what: str) -> str:
    """An id as text. `what` names it in the error."""
    if isinstance(given, float) and given.is_integer() and abs(given) < 2**53:
        given = int(given)
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise ReplyShapeError(f"{what} should be text or a whole number, not {_kind(given)}")
    return tidy(clean_text(str(given)))


def _text(given: object, name: str) -> str | None:
    if given is None:
        return None
    if isinstance(given, bool) or not isinstance(given, str | int | float) or given != given:
        raise ReplyShapeError(f"'{name}' should be text, not {_kind(given)}")
    return clean_text(str(given))


def _truth(given: object, name: str) -> bool | None:
    if given not in (None, True, False):
        raise ReplyShapeError(f"'{name}' should be true or false, not {_kind(given)}")
    return None if given is None else bool(given)


def _score(given: Any) -> float | None:
    """Scores are only shown, never used for ranking, so an odd one is dropped."""
    try:
        return float(given) if math.isfinite(float(given)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _offset(given: object, name: str) -> int | None:
    if given is None:
        return None
    if not re.fullmatch(r"-?[0-9]{1,15}(\.0)?", str(given)):
        raise ReplyShapeError(f"'{name}' should be a whole number, not {_kind(given)}")
    return int(str(given).removesuffix(".0"))


def _kind(given: object) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", type(None): "null or absent"}
    return kinds.get(type(given)) or repr(given)[:40]


def described_source(item: dict[str, Any]) -> dict[str, Any]:
    """The item with the documented fields added, as far as it has them under other names."""
    # LlamaIndex, Phoenix and LangChain's serialiser each put the document under a key.
    for wrapper in ("node", "document", "kwargs"):
        if isinstance(inner := item.get(wrapper), dict):
            item = {key: item[key] for key in item if key not in (wrapper, "id")} | inner
    metadata = found if isinstance(found := as_data(item.get("metadata")), dict) else {}
    # A framework's own `id` is that of the chunk, where the metadata names the document.
    places = (
        (item, names.DOCUMENT_IDS),
        (metadata, (*names.DOCUMENT_IDS, *names.ADDRESSES, *names.DOCUMENT_KEYS)),
        (item, names.DOCUMENT_KEYS),
    )
    document = next((id_ for place in places if (id_ := value_under(*place)) is not None), None)
    chunk = value_under(item, names.CHUNK_KEYS)
    ids = {"id": document, "chunk_id": None if chunk == document else chunk}
    source = {name: id_text(id_) if isinstance(id_, str) else id_ for name, id_ in ids.items()}
    source["text"] = value_under(item, TEXT_KEYS)
    return item | {name: value for name, value in source.items() if value is not None}


def amount(name: str, given: Any) -> int | float | str | None:
    """A number from 0 up, or None if the reply does not tell. Tokens are whole numbers.

    What is there but is no such number, such as "1,5", stays text. A budget that left it out
    would read too low.
    """
    text, is_count = str(given).strip(), name.endswith("tokens")
    if not isinstance(given, str | int | float) or text.casefold() in (*NOTHING, "", "nan"):
        return None
    if is_count and re.fullmatch(r"[1-9]\d{0,2}([,.\s']\d{3})+", text):
        return int(re.sub(r"\D", "", text))
    try:
        number = float(text.strip("$€£ ").removesuffix("ms"))
    except ValueError:
        number = math.nan
    if not 0 <= number < 2**53 or (is_count and not number.is_integer()):
        return printable(text[:40])
    return int(number) if number.is_integer() else number
