"""What a case's labels say its reply needs, and which sources hold that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.inputs.passages import passage_matches
from rag_eval_pipeline.metrics.local_judge.correctness import mentions_answer
from rag_eval_pipeline.metrics.ranking import gather, searches_of
from rag_eval_pipeline.records import Case, Source


@dataclass(frozen=True)
class Wanted:
    """The labels that tell evidence from other text, the most exact first."""

    case: Case
    min_grade: int
    # The reference answers that stand word for word in a labelled document.
    quotes: Sequence[str] = ()

    @cached_property
    def phrases(self) -> set[str]:
        return set(filter(None, map(fold, self.case.required_evidence)))

    def relevant_in(self, sources: Sequence[Source]) -> set[str]:
        ranking = gather(self.case, sources)
        return {id_ for id_ in ranking.ids if id_ and ranking.grades.get(id_, 0) >= self.min_grade}

    def evidence_in(self, source: Source) -> set[str]:
        """The required phrases that it holds. Without any, one source is all that an answer needs.

        A source without text is taken to hold all the evidence if it is labelled relevant.
        """
        case, text, phrases = self.case, source.text, self.phrases
        if text and phrases:
            folded = fold(text)
            return {phrase for phrase in phrases if phrase in folded}
        if text and case.relevant_passages:
            holds = any(passage_matches(passage, text) for passage in case.relevant_passages)
        elif case.relevant or case.relevant_chunks:
            holds = bool(self.relevant_in([source])) and (not text or self._may_answer(text))
        else:
            holds = bool(text and case.answers and self._may_answer(text))
        return (phrases or {""}) if holds else set()

    def depth(self, sources: Sequence[Source]) -> int | None:
        """The rank by which the sources hold all the evidence, or None if they never do."""
        lacking = self.phrases or {""}
        for rank, source in by_rank(sources):
            if not (lacking := lacking - self.evidence_in(source)):
                return rank
        return None

    def first_misplaced(self, sources: Sequence[Source]) -> int | None:
        """The best rank at which something wanted stands below a result that is not."""
        is_below_other = False
        for rank, source in by_rank(sources):
            is_wanted = self.relevant_in([source]) or (self.phrases and self.evidence_in(source))
            if is_wanted and is_below_other and rank > 1:
                return rank
            is_below_other |= not is_wanted
        return None

    def _may_answer(self, text: str) -> bool:
        if self.quotes:
            folded = fold(text)
            return any(quote in folded for quote in self.quotes)
        return mentions_answer(self.case.question, self.case.answers, [text])


def by_rank(sources: Sequence[Source]) -> list[tuple[int, Source]]:
    """Each with its rank in its own search, from 1."""
    ranked = (found for search in searches_of(sources) for found in enumerate(search, 1))
    return sorted(ranked, key=lambda found: found[0])
