"""The built-in system as a target."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from rag_eval_pipeline.errors import ModelError, TargetError
from rag_eval_pipeline.inputs.replies import with_first_shown
from rag_eval_pipeline.models.encoders import (
    ENCODER_OWNER,
    RERANKER_OWNER,
    CachedEmbedder,
    CrossEncoderReranker,
)
from rag_eval_pipeline.models.hub import PinnedModel, pin
from rag_eval_pipeline.records import Document, Outcome, Request
from rag_eval_pipeline.targets.base import Deliver, Preparation, Target
from rag_eval_pipeline.targets.reference.options import ReferenceOptions
from rag_eval_pipeline.targets.reference.reader import Reader
from rag_eval_pipeline.targets.reference.retriever import DenseIndex, Embedder, Retriever

_QUESTIONS_EMBEDDED_TOGETHER = 512


class ReferenceTarget(Target[ReferenceOptions]):
    options_type = ReferenceOptions
    needs_corpus = True
    options_from_commit = True

    _retriever: Retriever
    _reader: Reader
    _pinned: dict[str, PinnedModel] | None = None

    def _models(self) -> dict[str, PinnedModel]:
        """By role. The first call finds each model, and loads none."""
        if self._pinned is None:
            options, find = self.options, partial(pin, base=self.context.folder)
            models = {}
            if options.retriever != "bm25" or options.reader.min_similarity is not None:
                models["embedder"] = find(options.model, options.revision, owner=ENCODER_OWNER)
            if name := options.rerank_model:
                models["reranker"] = find(name, options.rerank_revision, owner=RERANKER_OWNER)
            self._pinned = models
        return self._pinned

    def settings(self) -> dict[str, Any]:
        models = {role: model.described() for role, model in self._models().items()}
        settings = super().settings() | models
        if self.options.reader.min_similarity is None:
            # Attempts that were stored before this option existed keep their fingerprint.
            del settings["reader"]["min_similarity"]
        return settings

    def check(self) -> None:
        self._models()

    def prepare(self, documents: Iterable[Document] | None) -> Preparation:
        options = self.options
        corpus = list(documents or ())
        if not corpus:
            raise TargetError(
                "The built-in system has no documents to search.", "Give the suite a `corpus`."
            )
        progress = self.context.progress
        embedding, reranking = self._models().get("embedder"), self._models().get("reranker")
        embedder = CachedEmbedder(embedding, progress) if embedding else None
        reranker = CrossEncoderReranker(reranking, progress) if reranking else None
        with progress.task("Indexing"):
            self._retriever = Retriever(corpus, options, embedder=embedder, reranker=reranker)
            likeness = partial(_likeness, embedder, options) if embedder else None
            self._reader = Reader(
                corpus, options.reader, language=options.language, likeness=likeness
            )
        counts = {"documents": len(corpus)}
        if options.chunk_size:
            counts["chunks"] = len(self._retriever.passages)
        return Preparation(binding="launched", index="built", counts=counts)

    def ask(self, requests: Sequence[Request], deliver: Deliver) -> None:
        for start in range(0, len(requests), _QUESTIONS_EMBEDDED_TOGETHER):
            batch = requests[start : start + _QUESTIONS_EMBEDDED_TOGETHER]
            try:
                self._retriever.expect((request.question, request.history) for request in batch)
            except ModelError as error:
                for request in batch:
                    deliver(Outcome(request, error=str(error)))
            else:
                for request in batch:
                    deliver(self._outcome(request))

    def _outcome(self, request: Request) -> Outcome:
        started = time.perf_counter()
        try:
            sources = self._retriever.search(
                request.question, self.context.k, history=request.history, filters=request.filters
            )
            shown = with_first_shown(sources, self.options.reader.passages)
            reply = self._reader.read(request.question, shown, history=request.history)
        except (ModelError, TargetError) as error:
            return Outcome(request, error=str(error))
        return Outcome(request, reply, latency_ms=(time.perf_counter() - started) * 1000)


def _likeness(
    embedder: Embedder, options: ReferenceOptions, question: str, texts: Sequence[str]
) -> list[float]:
    prefixed = [options.document_prefix + text for text in texts]
    cosines = DenseIndex(prefixed, embedder, options.query_prefix).scores(question)
    return [float(cosine) for cosine in cosines]
