"""The check that a case's filter brings: no result may lie outside it."""

from typing import Any

from rag_eval_pipeline.errors import TargetError
from rag_eval_pipeline.inputs.filters import matches
from rag_eval_pipeline.inputs.formats.rows import plain
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.metrics.checks.examined import Examined
from rag_eval_pipeline.records import Check, Source


class NotCheckable(Exception):
    """Nobody asked for this check, so it is no error. It is named, and does not pass."""


def within_filter(check: Check, seen: Examined) -> str | None:
    """The corpus says what a document's metadata is, and the reply where the corpus does not."""
    ((name, wanted),) = check.value.items()
    reply, corpus = seen.trial.reply, seen.context.documents() or {}
    results = [(f"source {rank}", source) for rank, source in enumerate(reply.sources or (), 1)]
    cited = (citation.document_id or "" for citation in reply.citations)
    results += [("a citation", Source(id_)) for id_ in cited if id_ in corpus]
    unknown = 0
    for place, source in results:
        document = corpus.get(source.id)
        told = ((document and document.metadata) or {}, source.metadata or {})
        held = next((one[name] for one in told if one.get(name) is not None), None)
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
