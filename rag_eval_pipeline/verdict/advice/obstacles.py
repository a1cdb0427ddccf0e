"""Follows a failing case's evidence from the corpus to the answer, and finds where it stopped."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.metrics.local_judge.statements import yes_or_no
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.records import Case, Reply, Source
from rag_eval_pipeline.verdict.advice.wanted import Wanted, by_rank
from rag_eval_pipeline.verdict.diagnosis import Cause, Documents

Kind = Literal[
    "stale labels",
    "missing from the corpus",
    "never retrieved",
    "found by keywords",
    "cut by chunking",
    "ranked too low",
    "retrieved but not shown",
    "shown but refused",
    "shown but answered wrongly",
    "shown but scored low",
    "should have refused",
]
# The best results of a plain search of the corpus for a case's question.
Search = Callable[[Case], Sequence[Source]]

# Better evidence would win none of these.
_UNRELATED = ("target error", "too slow", "too costly", "bad citation")
_OF_RETRIEVAL = (
    "not in the corpus",
    "not retrieved",
    "retrieved but ranked too low",
    "answer not in the returned text",
)
# Evidence within this many characters of a returned chunk would be in a chunk of a usual size.
_REACH = 1000


class Obstacle(NamedTuple):
    kind: Kind
    # Of the evidence, where that is the trouble.
    rank: int | None = None


@dataclass
class Tracer:
    min_grade: int
    documents: Documents
    search: Search
    # How many sources reach the model at least, where the target does not say.
    surely_shown: int
    _folded: dict[str, str] = field(default_factory=dict)

    def obstacle(self, case: Case, reply: Reply, cause: Cause, is_right: bool) -> Obstacle | None:
        """None where the labels and the reply cannot tell. `is_right` is a judge's word."""
        if cause == "should have refused":
            return Obstacle(cause)
        if cause in _UNRELATED or case.answerable is False or reply.sources is None:
            return None
        wanted, sources = self._wanted(case), tuple(map(self._with_text, reply.sources))
        if cause in _OF_RETRIEVAL and self._looks_stale(wanted, sources, is_right):
            return Obstacle("stale labels")
        if cause == "retrieved but ranked too low":
            return Obstacle("ranked too low", wanted.first_misplaced(sources))
        if cause not in _OF_RETRIEVAL:
            if depth := wanted.depth(sources):
                return self._after_retrieval(wanted, replace(reply, sources=sources), cause, depth)
            if not ((wanted.phrases or wanted.quotes) and all(source.text for source in sources)):
                return None
        return Obstacle(self._why_absent(wanted, sources, cause))

    def _wanted(self, case: Case) -> Wanted:
        # A bare yes or no stands in many texts by chance.
        answers = [fold(answer) for answer in case.answers if yes_or_no(answer)[1].strip(" .")]
        labelled = [id_ for id_, grade in case.relevant.items() if grade >= self.min_grade]
        quotes = [text for text in answers if any(text in self._text_of(id_) for id_ in labelled)]
        return Wanted(case, self.min_grade, quotes)

    def _after_retrieval(
        self, wanted: Wanted, reply: Reply, cause: Cause, depth: int
    ) -> Obstacle | None:
        """For a reply whose sources hold all the evidence by the rank `depth`."""
        sources = reply.sources or ()
        shown = [source for source in sources if source.in_prompt is not False]
        if len(shown) < len(sources) and not wanted.depth(shown):
            return Obstacle("retrieved but not shown", depth)
        is_refused = is_refusal(reply)
        if not is_refused and cause in ("broke a check", "wordier than the reference"):
            # Neither shows that the answer lacks anything.
            return None
        if depth > self.surely_shown and all(source.in_prompt is None for source in sources):
            above = (source for rank, source in by_rank(sources) if rank < depth)
            if not all(map(wanted.evidence_in, above)):
                return Obstacle("ranked too low", depth)
        if is_refused:
            return Obstacle("shown but refused")
        is_wrong = cause == "evidence there but answered wrongly"
        return Obstacle("shown but answered wrongly" if is_wrong else "shown but scored low")

    def _why_absent(self, wanted: Wanted, sources: Sequence[Source], cause: Cause) -> Kind:
        if cause == "not in the corpus":
            return "missing from the corpus"
        relevant, is_held = wanted.relevant_in(sources), wanted.depth(sources) is not None
        if not is_held and wanted.depth([self._widened(source) for source in sources]):
            return "cut by chunking"
        found = self.search(wanted.case)
        gains_evidence = not is_held and wanted.depth(found)
        if gains_evidence or len(wanted.relevant_in(found)) > len(relevant):
            return "found by keywords"
        return "never retrieved"

    def _looks_stale(self, wanted: Wanted, sources: Sequence[Source], is_right: bool) -> bool:
        """The answer is right without the labelled documents, or those lack the evidence."""
        labelled = wanted.case.relevant
        if labelled and is_right and sources and not wanted.relevant_in(sources):
            return True
        if not (labelled and wanted.phrases and self.documents()):
            return False
        texts = list(filter(None, map(self._text_of, labelled)))
        if len(texts) < len(labelled) and not wanted.depth(sources):
            # A document is gone, and nothing shows that its evidence has moved to another.
            return False
        return not all(any(phrase in text for text in texts) for phrase in wanted.phrases)

    def _with_text(self, source: Source) -> Source:
        """A bare document id stands for the whole document."""
        if source.text is None and source.chunk_id is None:
            return replace(source, text=self._text_of(source.id) or None)
        return source

    def _widened(self, source: Source) -> Source:
        """With the text around it in its document."""
        whole = self._text_of(source.id)
        chunk = fold(source.text or "") if whole else ""
        if not chunk or (start := whole.find(chunk)) < 0:
            return source
        return replace(source, text=whole[max(start - _REACH, 0) : start + len(chunk) + _REACH])

    def _text_of(self, document_id: str) -> str:
        if document_id not in self._folded:
            document = (self.documents() or {}).get(document_id)
            self._folded[document_id] = fold(document.text) if document else ""
        return self._folded[document_id]


def deepest_cited(replies: Iterable[Reply | None]) -> int:
    """A model that cites its third source was shown three. With no citation, only one is sure."""
    deepest = 1
    for reply in replies:
        if reply and reply.citations and len(reply.sources or ()) > deepest:
            ranked = reversed(by_rank(reply.sources or ()))
            ranks = {(s.id, chunk): rank for rank, s in ranked for chunk in (s.chunk_id, None)}
            cited = (ranks.get((c.document_id or "", c.chunk_id), 0) for c in reply.citations)
            deepest = max(deepest, *cited)
    return deepest
