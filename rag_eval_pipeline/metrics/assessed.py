"""The retrieval metrics for missing labels: how much is labelled, and an assessor's opinion."""

import math
import operator
from collections.abc import Sequence
from itertools import chain

from rag_eval_pipeline.errors import ModelError
from rag_eval_pipeline.metrics.base import (
    UNANSWERABLE,
    Documents,
    Measurement,
    Metric,
    MetricOptions,
    Passage,
    ScoringContext,
    Trial,
    why_no_question,
)
from rag_eval_pipeline.metrics.ranking import gather, searches_of
from rag_eval_pipeline.records import Case

_NOTHING = "nothing was retrieved"
NO_TEXT = "no result's text is known; have the target return it, or give the suite a 'corpus'"


class Judged(Metric[MetricOptions]):
    """The share of the top k results that have a label, of any grade.

    As in ir_measures, a shorter list is measured by its own length, and an empty one scores 0.
    """

    layer = "retrieval"
    family = "retrieval"
    cutoff = "required"
    # It describes the labels, so it fails no case unless a threshold is set.
    default_threshold = 0.0
    advisory = True

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return UNANSWERABLE if case.answerable is False else None

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        rankings = (gather(trial.case, trial.reply.sources, self.depth) for trial in trials)
        return [
            Measurement(sum(id_ in ranking.grades for id_ in ranking.ids) / len(ranking.ids))
            if ranking.ids
            else Measurement(0.0, note=_NOTHING)
            for ranking in rankings
        ]


class AssessedRelevance(Metric[MetricOptions]):
    """How early a relevant passage comes, and how relevant all the top k are, in equal parts.

    The first part is the expected reciprocal rank; alone, it would miss a loss below a good first
    result. The second is DCG over that of k relevant passages; alone, it would hardly move where a
    question has one answer. A repeated or unknown text keeps its rank and earns nothing.
    """

    layer = "retrieval"
    family = "assessed"
    lenient_without = ("sources.text",)
    cutoff = "required"
    # One relevant passage among the first three is enough.
    default_threshold = 0.2
    model_scored = True
    # Where labels score a case, they decide whether it passes.
    advisory = True

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return why_no_question(case)

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        if context.assessor is None:
            raise ModelError(f"{self.name} cannot be scored without an assessor.")
        assessor = context.assessor()
        context.models[self.name] = assessor.identity()
        questions = [trial.case.question for trial in trials]
        for warning in assessor.warnings(questions, context.target):
            context.warn(self.name, warning)
        by_search = [self._passages(trial, context.documents) for trial in trials]
        shown = [passages for searches in by_search for passages in searches]
        if any(None in passages and any(passages) for passages in shown):
            context.warn(self.name, "some results have no known text, and earn nothing.")
        distinct = list(dict.fromkeys(filter(None, chain.from_iterable(shown))))
        grades = dict(zip(distinct, assessor.assess(distinct), strict=True))
        depth = self.depth or 1
        return [_best([_combined(search, grades, depth) for search in own]) for own in by_search]

    def _passages(self, trial: Trial, documents: Documents) -> list[list[Passage | None]]:
        """The top of each search."""
        case = trial.case
        sources = [source for source in trial.reply.sources or () if source.id != case.own_document]
        return [
            [Passage.of(case, source, documents) for source in search[: self.depth]]
            for search in searches_of(sources)
        ]


def _best(searches: Sequence[Measurement]) -> Measurement:
    """The value of the best search, unless one could not be assessed."""
    return max(
        searches,
        key=lambda found: (found.status == "error", found.value is not None, found.value or 0),
    )


def _combined(
    passages: Sequence[Passage | None], grades: dict[Passage, Measurement], depth: int
) -> Measurement:
    if not passages:
        return Measurement(0.0, note=_NOTHING)
    if not any(passages):
        return Measurement.not_applicable(NO_TEXT)
    values = []
    for place, passage in enumerate(passages):
        grade = grades[passage] if passage and passage not in passages[:place] else Measurement(0.0)
        if grade.value is None:
            return grade
        values.append(grade.value)
    early = sum(
        value / (place + 1) * math.prod(1 - earlier for earlier in values[:place])
        for place, value in enumerate(values)
    )
    weights = [1 / math.log2(place + 2) for place in range(depth)]
    whole = sum(map(operator.mul, values, weights)) / sum(weights)
    return Measurement(
        (early + whole) / 2, detail={"assessed": [round(value, 3) for value in values]}
    )
