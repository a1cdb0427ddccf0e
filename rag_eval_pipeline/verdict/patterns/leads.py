"""What the search for a pattern looks at, and what each of its parts proposes."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence, Set, Sized
from dataclasses import dataclass
from functools import cached_property

from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.metrics.ranking import is_labelled_by_text, rank, top_of_each
from rag_eval_pipeline.records import Case, Document, Reply, Source

# What lies deeper in a list seldom reaches a prompt or a metric.
_DEEPEST = 30


@dataclass
class Results:
    """One side's reply to a case."""

    reply: Reply

    @cached_property
    def sources(self) -> Sequence[Source]:
        return top_of_each(self.reply.sources, _DEEPEST)

    @cached_property
    def documents(self) -> list[str]:
        """Ids, best first, each once."""
        return list(dict.fromkeys(source.id for source in self.sources))

    @cached_property
    def texts(self) -> list[str]:
        return [source.text for source in self.sources if source.text]


@dataclass
class Compared:
    """A case that both sides replied to."""

    case: Case
    before: Results
    after: Results
    # Above zero where it got worse.
    drop: float
    min_grade: int

    @cached_property
    def evidence(self) -> list[str]:
        """The labelled phrases and passages, folded."""
        labelled = (*self.case.required_evidence, *self.case.relevant_passages)
        return list(filter(None, map(fold, labelled)))

    @cached_property
    def needed(self) -> list[Source]:
        """The baseline's results that the labels ask for. Without a label, its best result."""
        case, sources = self.case, self.before.sources
        if is_labelled_by_text(case):
            return [source for source in sources if any(rank(case, [source]).ids)]
        if grades := case.relevant_chunks or case.relevant:
            ids = (
                (source.chunk_id if case.relevant_chunks else None) or source.id
                for source in sources
            )
            pairs = zip(sources, ids, strict=True)
            return [source for source, id_ in pairs if grades.get(id_, 0) >= self.min_grade]
        if self.evidence:
            return list(filter(self.evidence_in, sources))
        return list(sources[:1])

    def evidence_in(self, source: Source) -> list[str]:
        text = fold(source.text or "") if self.evidence else ""
        return [part for part in self.evidence if part in text]

    def needs_any(self, documents: Collection[str]) -> bool:
        return any(source.id in documents for source in self.needed)


@dataclass
class Scene:
    """The cases, with each side's corpus where it is known."""

    cases: Sequence[Compared]
    corpus_before: Mapping[str, Document] | None
    corpus_after: Mapping[str, Document] | None
    # Whether the drops are in a metric of answers, and not of retrieval.
    about_answers: bool

    def where(self, holds: Callable[[Compared], object]) -> set[str]:
        return {compared.case.id for compared in self.cases if holds(compared)}

    def both_ways(
        self, changed: Callable[[Compared, Results, Results], object]
    ) -> tuple[set[str], set[str]]:
        """The cases with that change, and with its reverse. Noise makes as many of each."""
        return (
            self.where(lambda compared: changed(compared, compared.before, compared.after)),
            self.where(lambda compared: changed(compared, compared.after, compared.before)),
        )


@dataclass(frozen=True)
class Lead:
    """A change that may explain the worse cases. It has yet to be tested against the others."""

    kind: str
    # What changed, as a sentence without its full stop.
    statement: str
    # What is true of `cases`, in words that follow "12 cases".
    trait: str
    cases: set[str]
    # The chance that noise alone would show the change. It is 0 for a fact about the corpus.
    chance: float = 0.0
    # How many leads of this kind were tried, such as one for each tag.
    tried: int = 1
    # All the cases whose replies show the change, whether it could harm them or not.
    reached: Set[str] = frozenset()
    documents: Sequence[str] = ()


# Two exact tests on counts. Both are one-sided.


def lopsided(these: Sized, those: Sized) -> float:
    """The sign test: the chance of at least so many `these` among both, for a fair coin."""
    heads, total = len(these), len(these) + len(those)
    terms = (_log_choices(total, count) - total * math.log(2) for count in range(heads, total + 1))
    return min(sum(map(math.exp, terms)), 1.0)


def overrepresented(hits: int, drawn: int, marked: int, total: int) -> float:
    """Fisher's test: the chance of at least `hits` marked cases among `drawn` of the `total`."""
    terms = (
        _log_choices(marked, count)
        + _log_choices(total - marked, drawn - count)
        - _log_choices(total, drawn)
        for count in range(hits, min(drawn, marked) + 1)
    )
    return min(sum(map(math.exp, terms)), 1.0)


def _log_choices(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
