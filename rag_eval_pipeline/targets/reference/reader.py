"""Answers by quoting sentences: those with the question's words, or else with its meaning."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.models.sentences import sentence_spans
from rag_eval_pipeline.models.terms import is_unspaced, load_bm25s, terms
from rag_eval_pipeline.records import Citation, Document, Reply, Source, Turn
from rag_eval_pipeline.targets.reference.options import ReaderOptions
from rag_eval_pipeline.targets.reference.retriever import (
    bounded_sentences,
    recent_words,
    with_start_bytes,
)

_LONGEST = 600
# What a word of the question counts for when it is near the sentence, not in it.
_NEARBY_CREDIT = 0.7
_NEARBY_SENTENCES = 2


@dataclass(frozen=True, slots=True)
class Quote:
    text: str
    # Its place among the passage's sentences, and among its bytes.
    place: int
    start_byte: int
    terms: frozenset[str]
    # Its terms, with those of the title, the heading and the sentences around it.
    nearby: frozenset[str]

    def evidence(self, weights: Mapping[str, float]) -> float:
        return sum(
            weight if term in self.terms else weight * _NEARBY_CREDIT
            for term, weight in weights.items()
            if term in self.nearby
        )


def introduces(sentence: str) -> bool:
    """A heading, or the question of a FAQ: it tells what the next sentences are about."""
    return sentence.startswith("#") or sentence.rstrip("*_").endswith(("?", "？"))


def quotes_of(text: str, title: str, language: str) -> list[Quote]:
    pieces = list(with_start_bytes(text, bounded_sentences(text, _LONGEST)))
    own = [frozenset(terms(sentence, language)) for sentence, _ in pieces]
    titled = headed = frozenset(terms(title, language))
    quotes = []
    section_start = 0
    for place, (sentence, start_byte) in enumerate(pieces):
        if sentence.startswith("#"):
            section_start, headed = place, titled | own[place]
        around = own[max(place - _NEARBY_SENTENCES, section_start) : place + 1]
        for later in range(place + 1, min(place + 1 + _NEARBY_SENTENCES, len(pieces))):
            if introduces(pieces[later][0]):
                break
            around.append(own[later])
        quotes.append(Quote(sentence, place, start_byte, own[place], headed.union(*around)))
    return quotes


# Rarity is estimated from about this much of a larger corpus.
_SAMPLE_CHARACTERS = 2_000_000
# Words that ask, which the languages' lists of stop words leave in.
_ASKING = {
    "english": "could would must may might shall many much often long soon happen get need tell",
    "german": "wer wen wem wessen wann warum wieso weshalb woher wohin womit wofür viele",
    "french": "quel quelle quels quelles quand où comment pourquoi combien quoi est",
    "spanish": "quién quiénes cuál cuáles cuándo dónde cómo cuánto cuánta cuántos cuántas",
}
_ASKING_UNSPACED = re.compile(
    "为什么|什么|怎么样?|怎样|如何|多少|多久|哪[里儿个些种一]?|谁|吗|呢"
    "|[でま]すか|なぜ|いつ|どこ|どれ|どの|どう|いくら|いくつ|誰"
)


class QuestionTerms:
    def __init__(self, documents: Sequence[Document], language: str) -> None:
        self._language = language
        common = load_bm25s().stopwords.STOPWORDS_EN_PLUS if language == "english" else ()
        self._empty = set(terms(" ".join([*common, _ASKING.get(language, "")]), language))
        # Counted by sentence, so that a corpus of one book has rare and common words too.
        self._holding: Counter[str] = Counter()
        self._sentences = 0
        for document in _sample(documents):
            spans = sentence_spans(document.text)
            for text in [document.title, *(document.text[start:end] for start, end in spans)]:
                self._holding.update(set(terms(text, language)))
            self._sentences += len(spans) + 1

    def weigh(self, question: str) -> dict[str, float]:
        """Each term's share of the question. A word that the corpus lacks weighs most."""
        weights = {
            term: math.log(1 + (self._sentences + 1) / (self._holding[term] + 1))
            for term in terms(_ASKING_UNSPACED.sub(" ", question), self._language)
            if term not in self._empty and not self._straddles_words(term)
        }
        total = sum(weights.values())
        return {term: weight / total for term, weight in weights.items()}

    def _straddles_words(self, term: str) -> bool:
        """A pair of characters that no text holds is seldom a word."""
        return len(term) == 2 and term not in self._holding and is_unspaced(term)


def _sample(documents: Sequence[Document]) -> Sequence[Document]:
    """Chosen by id, so that editing or reordering the corpus hardly changes the sample."""
    sample = []
    room = _SAMPLE_CHARACTERS
    for document in sorted(
        documents, key=lambda document: (zlib.crc32(document.id.encode()), document.id)
    ):
        sample.append(document)
        room -= len(document.text)
        if room <= 0:
            break
    return sample


_PASSAGES_KEPT = 4096
# These choose among sentences with like evidence; they play no part in refusing.
_RANK_DISCOUNT = 0.95
_ECHO_DISCOUNT = 0.5
_NUMBER_BONUS = 1.2
_HISTORY_WEIGHT = 0.5
# A further sentence is quoted if it brings this much more of the question.
_WORTH_ADDING = 0.2

_ASKS_FOR_NUMBER = re.compile(r"\bhow (?:many|much|long|often|old|soon|far|large|big)\b", re.I)
_NUMBER = re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve)\b", re.I)

Weights = Mapping[str, float]
# A question and texts, to the cosine of each text's embedding with the question's.
Likeness = Callable[[str, Sequence[str]], Sequence[float]]


@dataclass(frozen=True, slots=True)
class _Candidate:
    rank: int
    quote: Quote
    evidence: float
    merit: float

    def adds(self, chosen: Sequence["_Candidate"], asked: Weights) -> float:
        """How much of the question it holds that the chosen sentences do not.

        A sentence from elsewhere has to bring words that are not even near them.
        """
        new = self.quote.terms
        for other in chosen:
            adjoins = other.rank == self.rank and abs(other.quote.place - self.quote.place) == 1
            new -= other.quote.terms if adjoins else other.quote.nearby
        return sum(weight for term, weight in asked.items() if term in new)


class Reader:
    """Quotes the sentences that hold most of a question's rarer words, or refuses.

    `documents` give the titles, and tell rare words from common ones. `likeness` is needed for
    `min_similarity`.
    """

    def __init__(
        self,
        documents: Iterable[Document],
        options: ReaderOptions | None = None,
        *,
        language: str = "english",
        likeness: Likeness | None = None,
    ) -> None:
        self._options = options or ReaderOptions()
        if self._options.min_similarity is not None and likeness is None:
            raise ConfigError("`min_similarity` is set, with no model.", "Pass a `likeness`.")
        self._likeness = likeness
        self._language = language
        self._documents = {document.id: document for document in documents}
        self._question_terms = QuestionTerms(list(self._documents.values()), language)
        self._quotes_of = lru_cache(_PASSAGES_KEPT)(quotes_of)

    def read(
        self, question: str, sources: Sequence[Source], *, history: Sequence[Turn] = ()
    ) -> Reply:
        topic = self._question_terms.weigh(recent_words(history))
        asked = self._question_terms.weigh(question) or topic
        wants_number = _ASKS_FOR_NUMBER.search(question) is not None
        candidates = list(self._candidates(sources, asked, topic, wants_number))
        metadata = {"evidence": max((candidate.evidence for candidate in candidates), default=0.0)}
        strong = [
            candidate
            for candidate in candidates
            if candidate.evidence >= self._options.min_evidence
        ]
        chosen = self._choose(strong, asked)
        # An embedding finds the topic, but cannot tell one amount, code or version from another.
        has_figure = wants_number or any(map(str.isdigit, question))
        if not chosen and not has_figure and (alike := self._by_meaning(question, sources)):
            metadata["similarity"] = alike[0].evidence
            bar = self._options.min_similarity or 0
            chosen = [
                candidate
                for candidate in alike[: self._options.sentences]
                if candidate.evidence >= bar
            ]
        if not chosen:
            return Reply("", True, tuple(sources), metadata=metadata)
        chosen.sort(key=lambda candidate: (candidate.rank, candidate.quote.place))
        answer = " ".join(word for candidate in chosen for word in candidate.quote.text.split())
        citations = tuple(
            _citation(sources[candidate.rank], candidate.quote) for candidate in chosen
        )
        return Reply(answer, False, tuple(sources), citations, metadata)

    def _quotes(self, sources: Sequence[Source]) -> Iterator[tuple[int, str, Quote]]:
        """The sentences that are read, each after its source's rank and title."""
        for rank, source in enumerate(sources[: self._options.passages]):
            document = self._documents.get(source.id) or Document(source.id, "")
            text = source.text or (document.text if source.chunk_id is None else "")
            for quote in self._quotes_of(text, document.title, self._language):
                if quote.terms:
                    yield rank, document.title, quote

    def _candidates(
        self, sources: Sequence[Source], asked: Weights, topic: Weights, wants_number: bool
    ) -> Iterator[_Candidate]:
        for rank, _, quote in self._quotes(sources):
            evidence = quote.evidence(asked)
            if not evidence and self._options.min_evidence:
                continue
            merit = (evidence + _HISTORY_WEIGHT * quote.evidence(topic)) * _RANK_DISCOUNT**rank
            if introduces(quote.text) or asked.keys() >= quote.terms:
                merit *= _ECHO_DISCOUNT
            if wants_number and _NUMBER.search(quote.text):
                merit *= _NUMBER_BONUS
            yield _Candidate(rank, quote, round(evidence, 3), merit)

    def _choose(self, candidates: Sequence[_Candidate], asked: Weights) -> list[_Candidate]:
        """The best sentence and those that complete it."""
        chosen: list[_Candidate] = []
        while candidates and len(chosen) < self._options.sentences:
            chosen.append(max(candidates, key=lambda candidate: candidate.merit))
            candidates = [
                candidate
                for candidate in candidates
                if candidate.adds(chosen, asked) >= _WORTH_ADDING
                and not introduces(candidate.quote.text)
            ]
        return chosen

    def _by_meaning(self, question: str, sources: Sequence[Source]) -> list[_Candidate]:
        """Every sentence, nearest first, with its cosine as its evidence."""
        if self._options.min_similarity is None or self._likeness is None or not question.strip():
            return []
        quotes = [read for read in self._quotes(sources) if not introduces(read[2].text)]
        texts = [f"{title}: {quote.text}" if title else quote.text for _, title, quote in quotes]
        candidates = (
            _Candidate(rank, quote, round(cosine, 3), cosine)
            for (rank, _, quote), cosine in zip(
                quotes, self._likeness(question, texts), strict=True
            )
        )
        return sorted(candidates, key=lambda candidate: -candidate.evidence)


def _citation(source: Source, quote: Quote) -> Citation:
    if source.start_byte is None and source.chunk_id is not None:
        return Citation(source.id, quote=quote.text, chunk_id=source.chunk_id)
    start = (source.start_byte or 0) + quote.start_byte
    return Citation(source.id, start, start + len(quote.text.encode()), quote.text, source.chunk_id)
