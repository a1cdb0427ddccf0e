"""One row for each case: what was expected, what came back, and how it scored."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.points import COVERAGE
from rag_eval_pipeline.metrics.ranking import grades_of, rank
from rag_eval_pipeline.records import Case, Citation, Document, Outcome, Reply, Score
from rag_eval_pipeline.reports.model import CaseRow, CaseScore, EarlierRow, Excerpt
from rag_eval_pipeline.reports.points import credits_in
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.diagnosis import Cause, deciding_metrics, passed_by_layer

# Whole lists stay in the retrieval_results table.
_RETURNED_AT_LEAST = 10


def case_row(
    case: Case,
    outcomes: Sequence[Outcome],
    scores: Sequence[tuple[Metric[Any], Score]],
    min_grade: int,
) -> CaseRow:
    first = outcomes[0] if outcomes else None
    reply = (first and first.reply) or Reply()
    relevant = {id_: grade for id_, grade in grades_of(case).items() if grade >= min_grade}
    returned, first_hit = _returned(case, reply, [metric for metric, _ in scores], min_grade)
    cells = {metric.name: _cell(metric, score, case, min_grade) for metric, score in scores}
    results = ((metric, cells[metric.name].passed) for metric, _ in scores)
    passes = {metric: passed for metric, passed in results if passed is not None}
    for metric in passes.keys() - deciding_metrics(passes):
        cells[metric.name].advisory = True
    # Filters, such as the document type, break the metrics down just as tags do.
    filters = (f"{key}: {one}" for key, one in case.filters.items() if isinstance(one, str))
    return CaseRow(
        id=case.id,
        question=case.question,
        tags=tuple(dict.fromkeys((*case.tags, *filters))),
        expected=sorted(relevant, key=relevant.__getitem__, reverse=True),
        returned=returned,
        rank=first_hit,
        references=case.answers,
        answer_origin=case.answer_origin if case.answers else None,
        answer=reply.answer,
        abstained=reply.abstained,
        citations=reply.citations,
        latency_ms=first.latency_ms if first else None,
        error=next((outcome.error for outcome in outcomes if outcome.error), None),
        scores=cells,
        passed=passed_by_layer(passes),
        history=case.history,
        group=case.group,
        steps=reply.steps,
    )


def earlier_row(
    case: Case, baseline: Side, yardstick: Yardstick, cause: Cause | None
) -> EarlierRow:
    reply = baseline.replies[case.id] or Reply()
    returned, first_hit = _returned(case, reply, yardstick.metrics, yardstick.min_grade)
    scores = (column.get(case.id) for column in baseline.scores.values())
    coverage = baseline.scores.get(COVERAGE, {}).get(case.id)
    return EarlierRow(
        id=case.id,
        returned=returned,
        rank=first_hit,
        answer=reply.answer,
        abstained=reply.abstained,
        scores={one.metric: one.value for one in scores if one and one.value is not None},
        cause=cause,
        steps=reply.steps,
        points=credits_in(coverage.detail) if coverage else {},
    )


def _returned(
    case: Case, reply: Reply, metrics: Sequence[Metric[Any]], min_grade: int
) -> tuple[list[str], int | None]:
    """The top of the list, and the rank of the first relevant result."""
    ranking = rank(case, reply.sources)
    shown = max([_RETURNED_AT_LEAST, *(metric.depth or 0 for metric in metrics)])
    places = enumerate(ranking.ids, 1)
    hits = (place for place, id_ in places if ranking.grades.get(id_ or "", 0) >= min_grade)
    return [id_ or "(other)" for id_ in ranking.ids[:shown]], next(hits, None)


def _cell(metric: Metric[Any], score: Score, case: Case, min_grade: int) -> CaseScore:
    passed = None if score.value is None else metric.passes_case(score.value, case, min_grade)
    return CaseScore(score.status, score.value, passed, score.note, score.detail)


# Citations with the words around them, so that a reader need not open the corpus.


_AROUND = 160
_LONGEST_QUOTE = 1000
_MOST = 10


def excerpts_of(reply: Reply, documents: Mapping[str, Document] | None) -> list[Excerpt]:
    """One for each of the first citations, in order."""
    return [_excerpt(one, _cited_texts(one, reply, documents)) for one in reply.citations[:_MOST]]


def _cited_texts(
    citation: Citation, reply: Reply, documents: Mapping[str, Document] | None
) -> Iterator[tuple[str, int]]:
    """Texts that may hold the quote, each with the byte at which it begins."""
    for source in reply.sources or ():
        if source.text and citation.document_id in (None, source.id):
            yield source.text, source.start_byte or 0
    if document := (documents or {}).get(citation.document_id or ""):
        yield document.text, 0


def _excerpt(citation: Citation, texts: Iterator[tuple[str, int]]) -> Excerpt:
    quote = citation.quote or ""
    for text, offset in texts if quote else ():
        # A quote may occur twice; the span says which is meant.
        ahead = max((citation.start_byte or 0) - offset, 0)
        start = text.find(quote, len(text.encode()[:ahead].decode(errors="ignore")))
        if (start := text.find(quote) if start < 0 else start) >= 0:
            before, after = (
                text[max(start - _AROUND, 0) : start],
                text[start + len(quote) :][:_AROUND],
            )
            return Excerpt(citation.document_id, quote[:_LONGEST_QUOTE], True, before, after)
    return Excerpt(citation.document_id, quote[:_LONGEST_QUOTE], False)
