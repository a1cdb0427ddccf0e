"""How close an answer is to a reference in meaning, by a local model."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar

from pydantic import Field

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.metrics.base import MetricOptions, ScoringContext
from rag_eval_pipeline.metrics.similarity_base import Pair, ReferenceSimilarity
from rag_eval_pipeline.metrics.similarity_cache import ScoreCache
from rag_eval_pipeline.models.bertscore import BertScorer, tuned_layers
from rag_eval_pipeline.models.encoders import DEFAULT_ENCODER, ENCODER_OWNER, SentenceEncoder
from rag_eval_pipeline.models.hub import HubUnreachable, PinnedModel, pin
from rag_eval_pipeline.models.languages import ENGLISH
from rag_eval_pipeline.models.tokens import Loss, PairScore
from rag_eval_pipeline.progress import Advance, Progress

# Raise this when a change to the code changes a score, so that cached ones are not used.
_METHOD = 1
# Further digits depend on the batch and the device.
_DECIMALS = 6
_PAIRS_SCORED_TOGETHER = 500
_LOSSES = {Loss.TRUNCATED: "truncated", Loss.UNKNOWN_TOKENS: "with many unknown tokens"}


class Scorer(Protocol):
    def score(self, pairs: Sequence[Pair], advance: Advance) -> list[PairScore]: ...


class SentenceCosineOptions(MetricOptions):
    model: str = Field(default=DEFAULT_ENCODER, min_length=1)
    """A Hugging Face name, or a folder. Cases that are not English get a multilingual default."""
    revision: str | None = None
    """Pins the model to a commit, tag or branch."""


class BertF1Options(SentenceCosineOptions):
    model: str = Field(default="bert-base-uncased", min_length=1)
    """A Hugging Face name, or a folder. Cases that are not English get a multilingual default."""
    layers: int | None = Field(default=None, ge=0)
    """How many of its layers are run; by default, as many as the bert-score package runs."""


ModelOptionsT = TypeVar("ModelOptionsT", bound=SentenceCosineOptions)


class _ModelSimilarity(ReferenceSimilarity[ModelOptionsT]):
    model_scored = True
    kind: ClassVar[str]
    owner: ClassVar[str] = ""
    multilingual_model: ClassVar[str]

    @abstractmethod
    def scorer(self, model: PinnedModel, progress: Progress) -> Scorer: ...

    def settings(self) -> dict[str, Any]:
        """What shapes a score, beside the model."""
        return {}

    def check(self) -> None:
        self.settings()
        # An outage costs this metric alone, when it scores; a wrong name stops the run now.
        with suppress(HubUnreachable):
            self._pinned()

    def compare(
        self, pairs: Sequence[Pair], context: ScoringContext
    ) -> Mapping[Pair, tuple[float, Sequence[str]]]:
        if self._wants_multilingual(context):
            options = self.options.model_copy(update={"model": self.multilingual_model})
            multilingual = type(self)(self.name, options)
            multilingual.folder = self.folder
            return multilingual.compare(pairs, context)
        settings = self.settings()
        if not pairs:
            unused = {"model": self.options.model, "revision": self.options.revision}
            context.models.setdefault(self.name, unused | settings)
            return {}
        model = self._pinned()
        context.models[self.name] = described = model.described() | settings
        warn = partial(context.warn, self.name)
        cache = ScoreCache(context.store, self.kind, described | {"method": _METHOD}, warn)
        cache.load()
        scores = {pair: score for pair in pairs if (score := cache.get(pair))}
        try:
            missing = [pair for pair in pairs if pair not in scores]
            for pair, score in self._computed(missing, model, context.progress):
                scores[pair] = score
                if math.isfinite(score.value):
                    cache.add(pair, score)
        finally:
            cache.save()
        self._warn_of_losses(scores, context)
        return {pair: (score.value, _remarks(score)) for pair, score in scores.items()}

    def _wants_multilingual(self, context: ScoringContext) -> bool:
        """A revision or a number of layers was chosen for the English model, and so keeps it."""
        is_chosen = self.options.model_fields_set - {"threshold"}
        return not is_chosen and context.language() != ENGLISH

    def _pinned(self) -> PinnedModel:
        return pin(self.options.model, self.options.revision, owner=self.owner, base=self.folder)

    def _computed(
        self, pairs: Sequence[Pair], model: PinnedModel, progress: Progress
    ) -> Iterator[tuple[Pair, PairScore]]:
        if not pairs:
            return
        scorer = self.scorer(model, progress)
        with progress.task(f"Scoring {self.name}", len(pairs)) as advance:
            for start in range(0, len(pairs), _PAIRS_SCORED_TOGETHER):
                block = pairs[start : start + _PAIRS_SCORED_TOGETHER]
                for pair, score in zip(block, scorer.score(block, advance), strict=True):
                    yield pair, replace(score, value=round(score.value, _DECIMALS))

    def _warn_of_losses(self, scores: Mapping[Pair, PairScore], context: ScoringContext) -> None:
        losses: dict[str, Loss] = {}
        for (answer, reference), score in scores.items():
            losses |= {answer: score.answer_loss, reference: score.reference_loss}
        counts = {kind: sum(kind in loss for loss in losses.values()) for kind in _LOSSES}
        if not any(counts.values()):
            return
        listed = " and ".join(f"{n:,} {_LOSSES[kind]}" for kind, n in counts.items() if n)
        message = f"{self.options.model} read {counted(len(losses), 'text')}, {listed}."
        if counts[Loss.TRUNCATED]:
            message += " The end of a truncated text is not scored."
        if counts[Loss.UNKNOWN_TOKENS]:
            message += " Unknown tokens all look alike, which inflates the score."
            if "multilingual" not in self.options.model:
                message += f" Try a multilingual model, such as `model: {self.multilingual_model}`."
        context.warn(self.name, message)


def _remarks(score: PairScore) -> list[str]:
    sides = {"answer": score.answer_loss, "reference": score.reference_loss}
    return [f"{side} {_LOSSES[kind]}" for side, loss in sides.items() for kind in loss]


class BertF1(_ModelSimilarity[BertF1Options]):
    """BERTScore F1, without IDF weights or baseline rescaling."""

    options_type = BertF1Options
    default_threshold = 0.6
    kind = "bert_f1"
    multilingual_model = "bert-base-multilingual-cased"

    def settings(self) -> dict[str, Any]:
        chosen = self.options.layers
        return {"layers": tuned_layers(self.options.model) if chosen is None else chosen}

    def scorer(self, model: PinnedModel, progress: Progress) -> Scorer:
        return BertScorer(model, self.settings()["layers"], progress)


class SentenceCosine(_ModelSimilarity[SentenceCosineOptions]):
    """The cosine between the embeddings of the two texts."""

    options_type = SentenceCosineOptions
    default_threshold = 0.6
    lowest = -1.0
    kind = "sentence_bert_cosine"
    owner = ENCODER_OWNER
    multilingual_model = "paraphrase-multilingual-MiniLM-L12-v2"

    def scorer(self, model: PinnedModel, progress: Progress) -> Scorer:
        return SentenceEncoder(model, progress)
