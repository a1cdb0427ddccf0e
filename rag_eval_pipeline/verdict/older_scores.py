"""Keeps a correction of a metric from looking like a change in the system.

Stored replies are simply scored again. But a committed baseline keeps scores and only a part of
each reply, and replies that were stored before pages were read have none.
"""

import re
from typing import Any

import msgspec

from rag_eval_pipeline.metrics.answer_text import without_reasoning
from rag_eval_pipeline.metrics.base import Metric, ScoringContext
from rag_eval_pipeline.metrics.citations import CitationValidity, Cited, markers
from rag_eval_pipeline.metrics.judged import AgainstReferences, AnswerRelevance, JudgedMetric
from rag_eval_pipeline.metrics.local_judge.judge import Local
from rag_eval_pipeline.metrics.ranking import RankingMetric, is_labelled_by_text
from rag_eval_pipeline.metrics.refusals import (
    Abstention,
    Phrases,
    expects_refusal,
    with_refusal_settled,
)
from rag_eval_pipeline.models.declining import declines
from rag_eval_pipeline.records import Case, Reply, Score
from rag_eval_pipeline.verdict.comparison import Side

# Raise this when a correction changes what a metric gives, and say below which scores it touches.
SCORING = 3


def with_todays_refusal(stored: Reply, today: Reply | None, phrases: Phrases) -> Reply:
    """The file does not say whether the target flagged a refusal, or the old patterns found it."""
    if today is not None and today.answer == stored.answer:
        return msgspec.structs.replace(stored, abstained=today.abstained)
    if stored.abstained and declines(stored.answer or ""):
        stored = msgspec.structs.replace(stored, abstained=None)
    return with_refusal_settled(stored, phrases)


def is_outdated(
    metric: Metric[Any], case: Case, stored: Reply, refusal_changed: bool, context: ScoringContext
) -> bool:
    """Whether today's rules may give the stored reply another score than the first scoring did."""
    answer = stored.answer or ""
    reads_otherwise = refusal_changed or without_reasoning(answer) != answer.strip()
    if isinstance(metric, RankingMetric):
        return is_labelled_by_text(case)
    if isinstance(metric, Cited | CitationValidity):
        # The first scoring knew only markers such as [1] and [2, 3].
        written = (answer[marker.start : marker.end] for marker in markers(stored))
        return reads_otherwise or not all(re.fullmatch(r"\[[\^0-9,;– -]+\]", w) for w in written)
    if isinstance(metric, JudgedMetric):
        is_local = context.judge is not None and isinstance(context.judge(), Local)
        return is_local or reads_otherwise or expects_refusal(case)
    return metric.family == "similarity" or isinstance(metric, Abstention)


def needs_only_the_answer(metric: Metric[Any]) -> bool:
    """Whether a committed baseline keeps all that the metric reads."""
    kinds = Abstention | AgainstReferences | AnswerRelevance
    return metric.family == "similarity" or isinstance(metric, kinds)


def carried_over(metric: Metric[Any], stored: Reply, old: Score, current: Side) -> Score | None:
    """For an outdated score that cannot be worked out again: today's, if the reply is the same."""
    today, new = current.replies.get(old.case_id), current.scores[metric.name].get(old.case_id)
    is_ranking = isinstance(metric, RankingMetric)
    if today is None or new is None or new.status == "error" or _ids(today) != _ids(stored):
        return old if is_ranking else None
    if is_ranking:
        # Chunks that find a passage together only raise a score, so a lower one is a real drop.
        return max(old, new, key=lambda score: score.value or 0)
    return new if today.answer == stored.answer else None


def _ids(reply: Reply) -> list[tuple[str, str | None]]:
    return [(source.id, source.chunk_id) for source in reply.sources or ()]
