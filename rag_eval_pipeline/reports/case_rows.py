"""Builds a report's row for each case, and counts the rows by cause and by tag."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, get_args

from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.points import COVERAGE
from rag_eval_pipeline.metrics.ranking import grades_of, rank
from rag_eval_pipeline.records import Case, Citation, Document, Outcome, Reply, Score
from rag_eval_pipeline.reports.model import (
    CaseRow,
    CaseScore,
    CauseCount,
    EarlierRow,
    Excerpt,
    PointChange,
    SuiteSummary,
    TagFigure,
    TagSummary,
)
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.diagnosis import Cause, deciding_metrics, passed_by_layer
from rag_eval_pipeline.verdict.statistics import mean_interval, units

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
    filters = (f"{key}: {value}" for key, value in case.filters.items() if isinstance(value, str))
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
        scores={score.metric: score.value for score in scores if score and score.value is not None},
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
_MOST_EXCERPTS = 10


def excerpts_of(reply: Reply, documents: Mapping[str, Document] | None) -> list[Excerpt]:
    """An excerpt for each of the first citations, in order."""
    return [
        _excerpt(citation, _cited_texts(citation, reply, documents))
        for citation in reply.citations[:_MOST_EXCERPTS]
    ]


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


# The points of the references that a commit lost, gained or now contradicts.

# Rewording moves a point's credit by less than this.
_REAL_MOVE = 0.3
_WORST_FIRST = ("contradicted", "lost", "gained")
_POINTS_IN_A_SUMMARY = 50


def credits_in(detail: Mapping[str, Any]) -> dict[str, float]:
    """Each point's credit, from the `detail` of a coverage score. A refusal has none."""
    return {point["point"]: point["credit"] for point in detail.get("points", ())}


def add_point_changes(summary: SuiteSummary, rows: Sequence[CaseRow]) -> None:
    """Give each row the changes in its points, and the summary the worst of them all."""
    for row in rows:
        row.points = point_changes(row)
    every = (change for row in rows for change in row.points)
    ranked = sorted(every, key=lambda point: (_WORST_FIRST.index(point.change), -abs(point.move)))
    summary.points = ranked[:_POINTS_IN_A_SUMMARY]


def point_changes(row: CaseRow) -> list[PointChange]:
    """Against `row.before`; none unless both answers have a coverage."""
    score, earlier = row.scores.get(COVERAGE), row.before
    if not (score and earlier and score.value is not None and COVERAGE in earlier.scores):
        return []
    before, now = earlier.points, credits_in(score.detail)
    if not before and earlier.scores[COVERAGE]:
        return []  # The baseline's score came without its points.
    moved, changes = score.value - earlier.scores[COVERAGE], []
    for point in before | now:
        move = now.get(point, 0) - before.get(point, 0)
        # Two answers that fit different references differ only as far as their scores do.
        if not (point in before and point in now) and move * moved <= 0:
            continue
        if now.get(point, 0) < 0 <= before.get(point, 0):
            changes.append(PointChange(row.id, "contradicted", point, round(move, 2)))
        elif move <= -_REAL_MOVE:
            changes.append(PointChange(row.id, "lost", point, round(move, 2)))
        elif move >= _REAL_MOVE and now.get(point, 0) > 0:
            changes.append(PointChange(row.id, "gained", point, round(move, 2)))
    return changes


# The counts by cause and by tag.

# A tag for each case is no breakdown; report.json still has every case's tags.
_MOST_TAGS = 200


def count_causes(rows: Sequence[CaseRow]) -> dict[str, CauseCount]:
    """Commonest first. The change counts only cases that the baseline has too."""
    now = Counter(row.cause for row in rows)
    shared = [(row.before.cause, row.cause) for row in rows if row.before]
    before, after = Counter(old for old, _ in shared), Counter(new for _, new in shared)
    return {
        cause: CauseCount(now[cause], after[cause] - before[cause] if shared else None)
        for cause in sorted(get_args(Cause), key=lambda cause: -now[cause])
        if now[cause] or before[cause]
    }


def break_down_by_tag(
    rows: Sequence[CaseRow], metrics: Sequence[Metric[Any]]
) -> dict[str, TagSummary]:
    tagged: dict[str, list[CaseRow]] = {}
    for row in rows:
        for tag in row.tags:
            tagged.setdefault(tag, []).append(row)
    largest = sorted(tagged, key=lambda tag: -len(tagged[tag]))[:_MOST_TAGS]
    return {
        tag: TagSummary(
            cases=len(tagged[tag]),
            failed=sum(row.cause is not None for row in tagged[tag]),
            metrics={
                metric.name: found
                for metric in metrics
                if (found := _tag_figure(tagged[tag], metric))
            },
        )
        for tag in sorted(largest)
    }


def _tag_figure(rows: Sequence[CaseRow], metric: Metric[Any]) -> TagFigure | None:
    name = metric.name
    scored = [(row, value) for row in rows if (value := row.scores[name].value) is not None]
    if not scored:
        return None
    values = [value for _, value in scored]
    moves = [
        value - row.before.scores[name]
        for row, value in scored
        if row.before and name in row.before.scores
    ]
    groups = (row.group or frozenset(row.expected) or None for row, _ in scored)
    ends = mean_interval(values, metric.lowest, metric.highest, units(groups))
    return TagFigure(fmean(values), len(values), ends, fmean(moves) if moves else None)
