"""Where the failing cases could be won: what stands in their way, and what each remedy could gain.

It is worked out from stored replies, and gates nothing.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.inputs.passages import passage_matches
from rag_eval_pipeline.metrics.local_judge.correctness import mentions_answer
from rag_eval_pipeline.metrics.local_judge.statements import yes_or_no
from rag_eval_pipeline.metrics.ranking import gather, searches_of
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.records import Case, Reply, Source
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.diagnosis import Cause, Documents, diagnose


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
    """Each source, with its rank in its own search, from 1."""
    ranked = (found for search in searches_of(sources) for found in enumerate(search, 1))
    return sorted(ranked, key=lambda found: found[0])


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


# What was found, and the remedy. Equal gains stand in this order, which is the evidence's way.
_WORDS: dict[Kind, tuple[str, str]] = {
    "stale labels": (
        "the labels look stale: the evidence is not, or not only, where they say",
        "Checking the labels, and that the documents were read whole,",
    ),
    "missing from the corpus": ("the evidence is not in the corpus", "Adding its documents"),
    "found by keywords": (
        "a plain keyword search of the corpus finds evidence that was not retrieved",
        "A mended index, a keyword search or more results",
    ),
    "never retrieved": (
        "evidence was never retrieved",
        "Other embeddings, rewritten questions or more results",
    ),
    "cut by chunking": (
        "a chunk was retrieved that stops short of the evidence",
        "Larger chunks, or passing on their neighbours,",
    ),
    "ranked too low": ("the evidence is {where}", "Reranking"),
    "retrieved but not shown": (
        "the evidence is {where}, and the model was not shown it",
        "Passing on {depth}, or reranking,",
    ),
    "shown but refused": (
        "the system had the evidence and refused",
        "A prompt or threshold that refuses less",
    ),
    "shown but answered wrongly": (
        "the system had the evidence and answered wrongly",
        "A better prompt or model",
    ),
    "shown but scored low": (
        "the system had the evidence, and its answer scored low",
        "A better prompt or model",
    ),
    "should have refused": (
        "an unanswerable question was answered",
        "A prompt or threshold that refuses more",
    ),
}


class Advice(msgspec.Struct):
    """One thing to mend. No case is in two of a run's items."""

    kind: Kind
    statement: str
    cases: list[str]
    # The share of all cases that would turn to a pass if every one of `cases` were won.
    gain: float


def advise(
    yardstick: Yardstick,
    side: Side,
    causes: Mapping[str, Cause],
    documents: Documents,
    search: Search,
) -> list[Advice]:
    """Largest gain first. `causes` are those of `diagnose`, and `documents` the side's corpus."""
    causes = {**causes, **_behind_checks(yardstick, side, causes, documents)}
    tracer = Tracer(yardstick.min_grade, documents, search, deepest_cited(side.replies.values()))
    judged = side.scores.get("answer_correctness", {})
    by_kind: dict[Kind, dict[str, Obstacle]] = {kind: {} for kind in _WORDS}
    for case in yardstick.cases:
        if case.id in causes and (reply := side.replies[case.id]):
            is_right = case.id in judged and judged[case.id].value == 1
            if obstacle := tracer.obstacle(case, reply, causes[case.id], is_right):
                by_kind[obstacle.kind][case.id] = obstacle
    items = (_item(kind, own, len(yardstick.cases)) for kind, own in by_kind.items() if own)
    return sorted(items, key=lambda item: -item.gain)


def _behind_checks(
    yardstick: Yardstick, side: Side, causes: Mapping[str, Cause], documents: Documents
) -> dict[str, Cause]:
    """A broken check hides every other cause, though it often only follows from one."""
    cases = [case for case in yardstick.cases if causes.get(case.id) == "broke a check"]
    metrics = [metric for metric in yardstick.metrics if metric.family != "checks"]
    return diagnose(dataclasses.replace(yardstick, cases=cases, metrics=metrics), side, documents)


def _item(kind: Kind, obstacles: Mapping[str, Obstacle], total: int) -> Advice:
    ranks = sorted(obstacle.rank for obstacle in obstacles.values() if obstacle.rank)
    finding, remedy = _WORDS[kind]
    statement = (
        f"In {counted(len(obstacles), 'case')} {finding.format(where=_where(ranks))}. "
        f"{remedy.format(depth=counted(max(ranks, default=0), 'passage'))} could win up to "
        f"{math.ceil(100 * len(obstacles) / total)}% of all cases."
    )
    return Advice(kind, statement, list(obstacles), len(obstacles) / total)


def _where(ranks: Sequence[int]) -> str:
    if not ranks:
        return "below less relevant results"
    return f"at rank {ranks[0]}" if ranks[0] == ranks[-1] else f"at ranks {ranks[0]} to {ranks[-1]}"
