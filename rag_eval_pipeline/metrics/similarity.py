"""How close an answer is to its nearest reference: in its words, or by a local model."""

import math
import re
import string
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import Field

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.metrics.answer_text import names_in, plain_text
from rag_eval_pipeline.metrics.base import (
    Measurement,
    Metric,
    MetricOptions,
    OptionsT,
    ScoringContext,
    Trial,
    why_no_reference,
)
from rag_eval_pipeline.metrics.refusals import is_declining, why_unanswered
from rag_eval_pipeline.metrics.score_cache import ScoreCache
from rag_eval_pipeline.models.batching import Loss, Pair, PairScore
from rag_eval_pipeline.models.bertscore import BertScorer, tuned_layers
from rag_eval_pipeline.models.encoders import DEFAULT_ENCODER, ENCODER_OWNER, SentenceEncoder
from rag_eval_pipeline.models.hub import HubUnreachable, PinnedModel, pin
from rag_eval_pipeline.models.languages import ENGLISH
from rag_eval_pipeline.models.terms import UNSPACED
from rag_eval_pipeline.progress import Progress
from rag_eval_pipeline.records import Case, Reply


class ReferenceSimilarity(Metric[OptionsT]):
    """An answer counts as its best match among the references."""

    layer = "answer"
    family = "similarity"

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return why_no_reference(case)

    def references(self, case: Case) -> dict[int, str]:
        """The reference answers that count, by their place in the case."""
        return {place: text for place, text in enumerate(case.answers) if text.strip()}

    def read(self, text: str, reply: Reply) -> str:
        """What is compared of the reply's answer, or of a reference: the two are read alike."""
        return plain_text(text, names_in(text, reply)) or text.strip()

    @abstractmethod
    def compare(
        self, pairs: Sequence[Pair], context: ScoringContext
    ) -> Mapping[Pair, tuple[float, Sequence[str]]]:
        """Each distinct pair's value, with any remarks on it. No text is blank."""

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        asked = [self._texts(trial) for trial in trials]
        pairs = dict.fromkeys(
            (answer, text) for answer, references in asked if answer for text in references.values()
        )
        compared = self.compare(list(pairs), context)
        measurements = []
        for trial, (answer, references) in zip(trials, asked, strict=True):
            if not answer:
                why = why_unanswered(trial.reply) or ""
                measurement = Measurement(0.0, note=why, detail={"reference": min(references)})
            else:
                found = {place: compared[answer, text] for place, text in references.items()}
                measurement = self._best(found)
            measurements.append(measurement)
        return measurements

    def _texts(self, trial: Trial) -> tuple[str, dict[int, str]]:
        """The answer, empty if there is none to score, and the references by their place."""
        reply, given = trial.reply, self.references(trial.case)
        references = {place: self.read(text, reply) for place, text in given.items()}
        if not why_unanswered(reply):
            return self.read(reply.answer or "", reply), references
        # A refusal is compared only with references that are refusals themselves.
        if refusals := {at: text for at, text in references.items() if is_declining(text)}:
            return self.read(reply.answer or "", reply), refusals
        return "", references

    def _best(self, found: Mapping[int, tuple[float, Sequence[str]]]) -> Measurement:
        if not all(math.isfinite(value) for value, _ in found.values()):
            return Measurement.error("the model gave no number for this answer")
        best = max(found, key=lambda place: found[place][0])
        remarks = dict.fromkeys(remark for _, remarks in found.values() for remark in remarks)
        value = min(max(found[best][0], self.lowest), 1.0)
        return Measurement(value, note="; ".join(remarks), detail={"reference": best})


_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_PLAIN_SIGNS = str.maketrans("−–‑⁄", "---/")
_FIGURE = re.compile(
    r"((?:(?<![^\s(=$€£])-[$€£]?|(?<![^\s($€£])(?=\.\d))\.?\d+(?:[-.,:/]\d+)*|(?<!\d)\d+(?:[-.,:/]\d+)+)"
)
_GROUPING = re.compile(r",(?=\d{3}(?!\d))|[$€£]")


class LexicalOptions(MetricOptions):
    rules: Literal["any_script", "squad"] = "any_script"
    """`squad` follows SQuAD's script exactly: the answer as it came, and only ASCII punctuation."""


def squad_tokens(text: str) -> list[str]:
    """Lower-case words, without ASCII punctuation or English articles."""
    return _ARTICLE.sub(" ", text.lower().translate(_WITHOUT_PUNCTUATION)).split()


def folded_tokens(text: str) -> list[str]:
    """As SQuAD's, but figures keep their signs and points, and no script keeps its punctuation.

    In a script without spaces, each character is a token.
    """
    tokens: list[str] = []
    # The odd parts are figures, whose sign, point or dash is part of what they say.
    for place, part in enumerate(_FIGURE.split(_composed(text))):
        tokens += [_GROUPING.sub("", part)] if place % 2 else squad_tokens(_folded(part))
    return tokens


def _composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS)


def _folded(text: str) -> str:
    if text.isascii():
        return text
    composed = unicodedata.normalize("NFKC", text)
    # Punctuation, and invisible characters such as the soft hyphen.
    kept = (c for c in composed if not unicodedata.category(c).startswith(("P", "Cf")))
    return UNSPACED.sub(r" \g<0> ", "".join(kept).replace("−", "").casefold())


class _TokenMetric(ReferenceSimilarity[LexicalOptions]):
    """By the rules of SQuAD (Rajpurkar et al. 2016), made to work in any script."""

    options_type = LexicalOptions

    @abstractmethod
    def agreement(self, answer: list[str], reference: list[str]) -> float: ...

    def settings(self) -> dict[str, Any]:
        # Older committed baselines have no key for the default.
        return self.options.model_dump(include={"rules"}, exclude_defaults=True)

    def references(self, case: Case) -> dict[int, str]:
        given = super().references(case)
        return {place: text for place, text in given.items() if self._tokens(text)} or given

    def read(self, text: str, reply: Reply) -> str:
        return text.strip() if self.options.rules == "squad" else super().read(text, reply)

    def compare(
        self, pairs: Sequence[Pair], context: ScoringContext
    ) -> Mapping[Pair, tuple[float, Sequence[str]]]:
        return {pair: (self._value(*pair), ()) for pair in pairs}

    def _value(self, answer: str, reference: str) -> float:
        if expected := self._tokens(reference):
            return self.agreement(self._tokens(answer), expected)
        # The rules leave nothing of a reference such as "A", which "the" or "?" would then equal.
        return self.agreement(_bare_tokens(answer), _bare_tokens(reference))

    def _tokens(self, text: str) -> list[str]:
        return squad_tokens(text) if self.options.rules == "squad" else folded_tokens(text)


def _bare_tokens(text: str) -> list[str]:
    return _folded(text).lower().translate(_WITHOUT_PUNCTUATION).split() or text.split()


class ExactMatch(_TokenMetric):
    """1 if the answer has the same tokens as a reference, in the same order."""

    default_threshold = 1.0
    advisory = True

    def agreement(self, answer: list[str], reference: list[str]) -> float:
        return float(answer == reference)


class TokenF1(_TokenMetric):
    """2 * shared tokens / (the answer's tokens + the reference's), repeats included."""

    default_threshold = 0.5

    def agreement(self, answer: list[str], reference: list[str]) -> float:
        shared = (Counter(answer) & Counter(reference)).total()
        return 2 * shared / (len(answer) + len(reference))


# Raise this when a change to the code changes a score, so that cached ones are not used.
_METHOD = 1
# Further digits depend on the batch and the device.
_DECIMALS = 6
_PAIRS_SCORED_TOGETHER = 500
_LOSSES = {Loss.TRUNCATED: "truncated", Loss.UNKNOWN_TOKENS: "with many unknown tokens"}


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
    def scorer(self, model: PinnedModel, progress: Progress) -> BertScorer | SentenceEncoder: ...

    def method(self) -> dict[str, Any]:
        """What shapes a score, beside the model."""
        return {}

    def settings(self) -> dict[str, Any]:
        named = self.options.model_dump(include={"model", "revision"}, exclude_defaults=True)
        return named | self.method()

    def check(self) -> None:
        self.method()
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
        if not pairs:
            unused = {"model": self.options.model, "revision": self.options.revision}
            context.models.setdefault(self.name, unused | self.method())
            return {}
        model = self._pinned()
        context.models[self.name] = described = model.described() | self.method()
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
        """Not if a revision or layers were chosen, since those are the English model's."""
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

    def method(self) -> dict[str, Any]:
        chosen = self.options.layers
        return {"layers": tuned_layers(self.options.model) if chosen is None else chosen}

    def scorer(self, model: PinnedModel, progress: Progress) -> BertScorer:
        return BertScorer(model, self.method()["layers"], progress)


class SentenceCosine(_ModelSimilarity[SentenceCosineOptions]):
    """The cosine between the embeddings of the two texts."""

    options_type = SentenceCosineOptions
    default_threshold = 0.6
    lowest = -1.0
    kind = "sentence_bert_cosine"
    owner = ENCODER_OWNER
    multilingual_model = "paraphrase-multilingual-MiniLM-L12-v2"

    def scorer(self, model: PinnedModel, progress: Progress) -> SentenceEncoder:
        return SentenceEncoder(model, progress)
