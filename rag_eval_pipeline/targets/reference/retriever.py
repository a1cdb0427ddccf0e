"""Cuts documents into passages, and finds those that best match a question."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rag_eval_pipeline.errors import ConfigError, ModelError
from rag_eval_pipeline.inputs.filters import matches, refuse_joins
from rag_eval_pipeline.models.sentences import sentence_spans
from rag_eval_pipeline.models.terms import load_bm25s, terms
from rag_eval_pipeline.records import Document, Source, Turn, digest
from rag_eval_pipeline.targets.reference.options import ReferenceOptions

Span = tuple[int, int]

_WORD_START = re.compile(r"(?<!\S)\S|[\u3041-\u9fff]")


@dataclass(frozen=True, slots=True)
class SearchedPassage:
    """A whole document, or a chunk of one."""

    document: Document
    text: str
    chunk_id: str | None = None
    start_byte: int = 0

    def searched_text(self, fields: Sequence[str]) -> str:
        parts = {"title": self.document.title, "text": self.text}
        return " ".join(part for name, part in parts.items() if name in fields and part)

    def source(self, score: float) -> Source:
        return Source(self.document.id, self.chunk_id, self.text, score, self.start_byte)


def passages_of(
    document: Document, size: int | None, overlap: int = 0
) -> Iterator[SearchedPassage]:
    """Chunks of at most `size` characters, cut between sentences where they fit."""
    if size is None:
        yield SearchedPassage(document, document.text)
        return
    spans = _packed(document.text, size, overlap)
    for number, (chunk, start_byte) in enumerate(with_start_bytes(document.text, spans)):
        yield SearchedPassage(document, chunk, f"{document.id}#{number}", start_byte)


def with_start_bytes(text: str, spans: Iterable[Span]) -> Iterator[tuple[str, int]]:
    """The text of each span, and where it starts in UTF-8. The spans are in order."""
    previous = start_byte = 0
    for start, end in spans:
        start_byte += len(text[previous:start].encode())
        previous = start
        yield text[start:end], start_byte


def bounded_sentences(text: str, size: int) -> Iterator[Span]:
    """Sentences; one that is longer than `size` is cut between words, or else anywhere."""
    piece = re.compile(rf"(?=\S)(?:.{{1,{size}}}(?<=\S)(?!\S)|\S{{{size}}})", re.DOTALL)
    for start, end in sentence_spans(text):
        if end - start <= size:
            yield start, end
        else:
            yield from (match.span() for match in piece.finditer(text, start, end))


def _packed(text: str, size: int, overlap: int) -> Iterator[Span]:
    sentences = list(bounded_sentences(text, size))
    starts = [start for start, _ in sentences]
    # A document with no text is one empty chunk, which is still found by its title.
    start, end = sentences[0] if sentences else (0, 0)
    for following_start, following_end in sentences[1:]:
        if following_end - start > size:
            yield start, end
            earliest = max(end - overlap, following_end - size)
            start = starts[bisect_left(starts, earliest)]
            # Whole sentences are repeated if any fit, and otherwise words.
            if start == following_start and (word := _WORD_START.search(text, earliest, end)):
                start = word.start()
        end = following_end
    yield start, end


Scores = NDArray[np.float32]


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> NDArray[np.floating]:
        """One row for each text, all of one length."""


class PassageIndex(Protocol):
    # A passage that scores no more than this has nothing to do with the text.
    floor: float

    def scores(self, text: str) -> Scores: ...


class Bm25Index:
    floor = 0.0

    def __init__(self, texts: Iterable[str], language: str, k1: float, b: float) -> None:
        self._language = language
        self._ids: dict[str, int] = {}
        rows = [
            [self._ids.setdefault(term, len(self._ids)) for term in terms(text, language)]
            for text in texts
        ]
        self._size = len(rows)
        self._index = load_bm25s().BM25(k1=k1, b=b, method="lucene")
        if self._ids:
            self._index.index((rows, self._ids), create_empty_token=False, show_progress=False)

    def scores(self, text: str) -> Scores:
        ids = [self._ids[term] for term in terms(text, self._language) if term in self._ids]
        if not ids:
            return np.zeros(self._size, np.float32)
        return np.asarray(self._index.get_scores_from_ids(ids), np.float32)


class DenseIndex:
    """Cosine similarity, by exhaustive search."""

    floor = -np.inf

    def __init__(self, texts: Sequence[str], embedder: Embedder, query_prefix: str = "") -> None:
        self._embedder = embedder
        self._query_prefix = query_prefix
        # Equal texts share a row, so that they tie exactly.
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        self._rows = np.array([rows[text] for text in texts], np.intp)
        self._vectors = self._unit_vectors(list(rows))
        self._expected: dict[str, Scores] = {}

    def expect(self, texts: Sequence[str]) -> None:
        """Embed the coming questions together, which is many times faster than one by one."""
        vectors = self._unit_vectors([self._query_prefix + text for text in texts])
        self._expected = dict(zip(texts, vectors, strict=True))

    def scores(self, text: str) -> Scores:
        if not (text.strip() and self._rows.size):
            return np.full(self._rows.size, self.floor, np.float32)
        vector = self._expected.get(text)
        if vector is None:
            vector = self._unit_vectors([self._query_prefix + text])[0]
        return np.asarray((self._vectors @ vector)[self._rows], np.float32)

    def _unit_vectors(self, texts: Sequence[str]) -> Scores:
        if not texts:
            return np.empty((0, 0), np.float32)
        vectors = np.asarray(self._embedder.embed(texts), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise ModelError(
                "The embedding model did not give one finite vector for each text.",
                "Choose another model.",
            )
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)


# What the conversation so far counts for, beside the question itself.
_HISTORY_WEIGHT = 0.5
_HISTORY_TURNS = 2
# The customary constant of reciprocal rank fusion.
_FUSION_OFFSET = 60
_FILTERS_KEPT = 64

Hit = tuple[int, float]


class Reranker(Protocol):
    def score(self, question: str, texts: Sequence[str]) -> Sequence[float]:
        """How well each text answers the question; higher is better."""


def recent_words(history: Sequence[Turn]) -> str:
    """What a follow-up question may refer to."""
    return " ".join(f"{turn.question} {turn.answer}" for turn in history[-_HISTORY_TURNS:]).strip()


class Retriever:
    """Searches documents in memory. Equal scores are ordered by document id, then by position."""

    def __init__(
        self,
        documents: Iterable[Document],
        options: ReferenceOptions | None = None,
        *,
        embedder: Embedder | None = None,
        reranker: Reranker | None = None,
    ) -> None:
        self._options = options = options or ReferenceOptions()
        self._reranker = reranker
        self.passages = [
            passage
            for document in sorted(documents, key=lambda document: document.id)
            for passage in passages_of(document, options.chunk_size, options.chunk_overlap)
        ]
        texts = [passage.searched_text(options.fields) for passage in self.passages]
        self._searchable = np.array([bool(text.strip()) for text in texts], np.bool_)
        self._allowed_by_filter: dict[str, NDArray[np.bool_]] = {}
        self._indexes: list[PassageIndex] = []
        if options.retriever != "dense":
            self._indexes.append(Bm25Index(texts, options.language, options.k1, options.b))
        if options.retriever != "bm25":
            if embedder is None:
                raise ConfigError(
                    f"The {options.retriever} retriever has no embedder.", "Pass one as `embedder`."
                )
            prefixed = [options.document_prefix + text for text in texts]
            self._indexes.append(DenseIndex(prefixed, embedder, options.query_prefix))
        if options.rerank and reranker is None:
            raise ConfigError("`rerank` is set, with no reranker.", "Pass one as `reranker`.")

    def expect(self, questions: Iterable[tuple[str, Sequence[Turn]]]) -> None:
        """Optional: name the next questions, with their histories, to embed them in one batch."""
        texts = {text for asked, history in questions for text in (asked, recent_words(history))}
        for index in self._indexes:
            if isinstance(index, DenseIndex):
                index.expect(sorted(texts - {""}))

    def search(
        self,
        question: str,
        k: int = 10,
        *,
        history: Sequence[Turn] = (),
        filters: Mapping[str, Any] | None = None,
    ) -> list[Source]:
        """The best passages, best first, until they come from `k` documents."""
        earlier = recent_words(history)
        allowed = self._allowed(filters or {})
        found = [_matching(index, question, earlier, allowed) for index in self._indexes]
        scores = found[0] if len(found) == 1 else _fused(found)
        hits = _best_first(scores, 2 * k)
        if self._reranker is not None:
            hits = self._reranked(self._reranker, f"{earlier} {question}".strip(), hits)

        # Without a limit, a corpus of fewer than k documents would be returned whole.
        limit = self._options.chunks_per_document or k
        taken: Counter[str] = Counter()
        sources = []
        for row, score in hits:
            passage = self.passages[row]
            taken[passage.document.id] += 1
            if taken[passage.document.id] <= limit:
                sources.append(passage.source(round(score, 6)))
            if len(taken) >= k:
                break
        return sources

    def _allowed(self, filters: Mapping[str, Any]) -> NDArray[np.bool_]:
        if not filters:
            return self._searchable
        key = digest(filters)
        if key not in self._allowed_by_filter:
            refuse_joins(filters)
            if len(self._allowed_by_filter) >= _FILTERS_KEPT:
                self._allowed_by_filter.clear()
            passing = [matches(passage.document.metadata, filters) for passage in self.passages]
            self._allowed_by_filter[key] = self._searchable & np.array(passing, np.bool_)
        return self._allowed_by_filter[key]

    def _reranked(self, reranker: Reranker, question: str, hits: Iterator[Hit]) -> Iterator[Hit]:
        rows = [row for row, _ in islice(hits, self._options.rerank_depth)]
        if not rows:
            return hits
        texts = [self.passages[row].searched_text(self._options.fields) for row in rows]
        scores = map(float, reranker.score(question, texts))
        head = sorted(zip(rows, scores, strict=True), key=lambda hit: -hit[1])
        # The rest keep their order, with scores that go on falling.
        tail = ((row, head[-1][1] - step) for step, (row, _) in enumerate(hits, 1))
        return chain(head, tail)


def _matching(
    index: PassageIndex, question: str, earlier: str, allowed: NDArray[np.bool_]
) -> Scores:
    """Every passage's score; minus infinity for those that are not to be returned."""
    scores = index.scores(question)
    if earlier:
        scores = scores + np.float32(_HISTORY_WEIGHT) * index.scores(earlier)
    return np.where(allowed & (scores > index.floor), scores, np.float32(-np.inf))


def _fused(rankings: Sequence[Scores]) -> Scores:
    fused = np.zeros_like(rankings[0])
    for scores in rankings:
        order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
        fused[order] += 1 / (_FUSION_OFFSET + np.arange(1, order.size + 1))
    return np.where(fused > 0, fused, np.float32(-np.inf))


def _best_first(scores: Scores, batch: int) -> Iterator[Hit]:
    """Rows by falling score, sorting only as many as are consumed."""
    rows = np.flatnonzero(np.isfinite(scores))
    while rows.size:
        values = scores[rows]
        place = max(rows.size - batch, 0)
        leading = values >= np.partition(values, place)[place]
        best = rows[leading][np.argsort(-values[leading], kind="stable")]
        yield from zip(best.tolist(), scores[best].tolist(), strict=True)
        rows = rows[~leading]
        batch *= 4
