"""The checks that a case or a suite names: phrases, patterns, a schema, documents and filters."""

import re
import unicodedata
from typing import Any

from rag_eval_pipeline.errors import TargetError
from rag_eval_pipeline.inputs.filters import matches
from rag_eval_pipeline.inputs.formats.rows import plain
from rag_eval_pipeline.inputs.labels import match_names
from rag_eval_pipeline.inputs.patterns import search
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.metrics.checks.examined import (
    CannotLook,
    Examined,
    Test,
    around,
    folded,
    json_fault,
)
from rag_eval_pipeline.metrics.checks.steps import max_steps, must_call, must_not_call
from rag_eval_pipeline.metrics.markers import find_markers
from rag_eval_pipeline.records import FILTER, Check, Document, Source


class NotCheckable(Exception):
    """A filter cannot be checked. Nobody wrote that check, so this is a note and not an error."""


def within_filter(check: Check, seen: Examined) -> str | None:
    """No result may lie outside the case's filter. The corpus's metadata wins over the reply's."""
    ((name, wanted),) = check.value.items()
    reply, corpus = seen.trial.reply, seen.context.documents() or {}
    results = [(f"source {rank}", source) for rank, source in enumerate(reply.sources or (), 1)]
    cited = (citation.document_id or "" for citation in reply.citations)
    results += [("a citation", Source(id_)) for id_ in cited if id_ in corpus]
    unknown = 0
    for place, source in results:
        document = corpus.get(source.id)
        told = ((document and document.metadata) or {}, source.metadata or {})
        held = next((metadata[name] for metadata in told if metadata.get(name) is not None), None)
        # Where other documents have the field, one without it is known to have no value.
        if held is None and not (document and name in seen.corpus_fields()):
            unknown += 1
        elif not _is_within(held, name, wanted, seen):
            value = f"no {name}" if held is None else f"{name} {excerpt(held)}"
            return f"{place}, '{source.id}', has {value}"
    if unknown or reply.sources is None:
        why = f"neither the corpus nor the reply gives the '{name}' of every source"
        _tell(name, f"{why}. Add it to the corpus or to a source's 'metadata'", seen)
    if unknown == len(results) and reply.sources != ():
        raise NotCheckable(f"no source's '{name}' is known")
    return None


def _is_within(held: Any, name: str, wanted: Any, seen: Examined) -> bool:
    """Letter case is left aside, as many systems do."""
    try:
        return matches({name: plain(held, str.casefold)}, {name: plain(wanted, str.casefold)})
    except TargetError:
        _tell(name, "it has an operator other than eq, in, ne, nin, gt, gte, lt and lte", seen)
        raise NotCheckable(f"the filter '{name}' is not understood") from None


def _tell(name: str, why: str, seen: Examined) -> None:
    excuse = f"To leave it unchecked, set checks: {{skip: [filters.{name}]}}."
    seen.context.warn("checks", f"the filter '{name}' cannot be checked: {why}. {excuse}")


_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)


def must_contain(check: Check, seen: Examined) -> str | None:
    """A figure is matched whole, so "125 days" and "2.5 days" do not contain "25" or "5 days"."""
    phrase = _phrase(check)
    before = r"(?<!\d)(?<!\d[.,])" * phrase[:1].isdigit()
    after = r"(?!\d|[.,]\d*[1-9]|,000)" * phrase[-1:].isdigit()
    if any(re.search(before + re.escape(phrase) + after, folded(text)) for text in seen.answers):
        return None
    return f"not in {excerpt(seen.answers[0])}"


def must_not_contain(check: Check, seen: Examined) -> str | None:
    phrase = _phrase(check)
    for place, text in seen.texts(check.only_answer):
        if phrase in (plain := folded(text)):
            shown = around(text, check.value) if check.value in text else around(plain, phrase)
            return f"{place} has {shown}"
    seen.require_whole()
    return None


def must_match(check: Check, seen: Examined) -> str | None:
    if any(search(check.value, _composed(text)) is not None for text in seen.answers):
        return None
    return f"not in {excerpt(seen.answers[0])}"


def must_not_match(check: Check, seen: Examined) -> str | None:
    for place, text in seen.texts(check.only_answer):
        if (found := search(check.value, _composed(text))) is not None:
            return f"{place} has {around(_composed(text), found)}"
    seen.require_whole()
    return None


def json_schema(check: Check, seen: Examined) -> str | None:
    """The answer may stand in one code block."""
    fenced = _FENCED.fullmatch(seen.answers[0])
    return json_fault(fenced[1] if fenced else seen.answers[0], check.value)


def forbidden(check: Check, seen: Examined) -> str | None:
    """An id of the corpus must be equal to one of `check.ids`. Any other is matched as a path."""
    reply, corpus = seen.trial.reply, seen.context.documents()
    places: dict[str, str] = {}
    for rank, source in enumerate(reply.sources or (), 1):
        guessed_from = () if corpus else seen.context.matched_paths().get(source.id, ())
        for id_ in filter(None, (source.id, source.chunk_id, *guessed_from)):
            places.setdefault(id_, f"is source {rank}")
    cited = [id_ for quoted in reply.citations for id_ in (quoted.document_id, quoted.chunk_id)]
    markers = find_markers(reply.answer or "", check.ids)
    cited += [marker.name for marker in markers if marker.place is None]
    for id_ in filter(None, cited):
        places.setdefault(id_, "is cited")
    strangers = [Document(id_, "") for id_ in places if id_ not in (corpus or ())]
    fitting = [id_ for ids in match_names(check.ids, strangers).values() for id_ in ids]
    fitting += [stranger.id for stranger in strangers if stranger.id.partition("#")[0] in check.ids]
    if leaked := next((id_ for id_ in places if id_ in check.ids or id_ in fitting), None):
        return f"'{leaked}' {places[leaked]}"
    if reply.sources is None:
        raise CannotLook("the reply has no 'sources' field")
    if not all(source.id for source in reply.sources):
        raise CannotLook("a source has no id")
    if reply.sources and not seen.ids_are_known():
        raise CannotLook(
            f"no source has an id of the corpus (one is '{reply.sources[0].id}'); set 'id_map'"
        )
    return None


def _phrase(check: Check) -> str:
    if not (phrase := folded(check.value)):
        raise CannotLook("the phrase has only invisible characters; use a pattern")
    return phrase


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


OWN: dict[str, Test] = {
    test.__name__: test
    for test in (
        *(must_contain, must_not_contain, must_match, must_not_match, json_schema, forbidden),
        *(must_call, must_not_call, max_steps),
    )
} | {FILTER: within_filter}
