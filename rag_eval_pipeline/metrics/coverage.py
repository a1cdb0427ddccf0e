"""Whether the retrieved text holds the evidence. It needs no id, so it survives rechunking."""

from collections.abc import Sequence

from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.metrics.base import (
    UNANSWERABLE,
    Measurement,
    Metric,
    MetricOptions,
    ScoringContext,
    Trial,
)
from rag_eval_pipeline.metrics.ranking import top_of_each
from rag_eval_pipeline.records import Case, Source


class RetrievalCoverage(Metric[MetricOptions]):
    """The share of required phrases that lie whole within one retrieved passage."""

    layer = "retrieval"
    family = "grounding"
    lenient_without = ("sources.text",)
    cutoff = "optional"
    default_threshold = 1.0

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        if case.answerable is False:
            return UNANSWERABLE
        return None if any(map(fold, case.required_evidence)) else "the case requires no evidence"

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        return [self._measure(trial, context) for trial in trials]

    def _measure(self, trial: Trial, context: ScoringContext) -> Measurement:
        sources = top_of_each(trial.reply.sources, self.depth)
        texts = (_passage(source, context) for source in sources)
        passages = [fold(text) for text in texts if text is not None]
        if sources and not passages:
            return Measurement.not_applicable("the sources come without their text")
        phrases = [phrase for phrase in trial.case.required_evidence if fold(phrase)]
        # Folding leaves no line break, so no phrase can span two passages.
        retrieved = "\n".join(passages)
        missing = [phrase for phrase in phrases if fold(phrase) not in retrieved]
        return Measurement(
            (len(phrases) - len(missing)) / len(phrases),
            note=f"not retrieved: {'; '.join(missing)}" if missing else "",
            detail={"missing": missing} if missing else {},
        )


def _passage(source: Source, context: ScoringContext) -> str | None:
    """A bare document id stands for the whole document; a chunk's id says nothing of its text."""
    if source.text is not None or source.chunk_id is not None:
        return source.text
    document = (context.documents() or {}).get(source.id)
    return document.text if document else None
