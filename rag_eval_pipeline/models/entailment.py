"""Whether one text follows from another, by a natural language inference model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.errors import ModelError
from rag_eval_pipeline.models.batching import classify
from rag_eval_pipeline.models.hub import PinnedModel, best_device, load_once, running
from rag_eval_pipeline.models.languages import ENGLISH
from rag_eval_pipeline.progress import SILENT, Advance, Progress

DEFAULT_ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-small"
_MULTILINGUAL_MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"

_LABELS = ("entailment", "contradiction")
# Such models are trained on a sentence or two, and lose a fact in a longer premise.
_WINDOW = 256
# A piece cut from a text can take a few more tokens than it did in place.
_SLACK = 8


@dataclass(frozen=True, slots=True)
class Inference:
    """Two probabilities. What is left of 1 is for "neither"."""

    entailment: float
    contradiction: float


def entailment_model_for(language: str) -> str:
    return DEFAULT_ENTAILMENT_MODEL if language == ENGLISH else _MULTILINGUAL_MODEL


class EntailmentModel:
    def __init__(self, model: PinnedModel, progress: Progress = SILENT) -> None:
        self._model = model
        self._tokenizer, self._classifier, self._columns = load_once(
            model, "entail", progress, lambda: _load(model)
        )
        self._room = min(self._tokenizer.model_max_length, _WINDOW) - _SLACK

    def infer(
        self, pairs: Sequence[tuple[str, str]], advance: Advance = lambda done: None
    ) -> list[Inference]:
        """Read (premise, hypothesis) pairs of any length.

        A long premise is read in overlapping windows, of which the most decided one counts.
        A long hypothesis is read in pieces, all of which must follow.
        """
        with running(self._model):
            layouts = [self._layout(*pair) for pair in pairs]
            parts = list(
                dict.fromkeys(part for layout in layouts for piece in layout for part in piece)
            )
            found = dict(zip(parts, self._classify(parts), strict=True))
        inferences = []
        for layout in layouts:
            pieces = [max((found[part] for part in piece), key=_decidedness) for piece in layout]
            inferences.append(
                Inference(
                    min(piece.entailment for piece in pieces),
                    max(piece.contradiction for piece in pieces),
                )
            )
        advance(len(pairs))
        return inferences

    def _layout(self, premise: str, hypothesis: str) -> list[list[tuple[str, str]]]:
        """For each piece of the hypothesis, its pairs with the windows of the premise."""
        return [
            [(window, piece) for window, _ in self._windows(premise, self._room - size, 0.25)]
            for piece, size in self._windows(hypothesis, self._room // 2, 0)
        ]

    def _windows(self, text: str, size: int, overlap: float) -> list[tuple[str, int]]:
        """Parts that together hold the whole text, each with its number of tokens."""
        offsets = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        if len(offsets) <= size:
            return [(text, len(offsets))]
        step = size - int(size * overlap)
        # The last window ends with the text, so that no scrap is read alone.
        starts = [*range(0, len(offsets) - size, step), len(offsets) - size]
        return [(text[offsets[at][0] : offsets[at + size - 1][1]], size) for at in starts]

    def _classify(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        if not pairs:
            return []
        encoded = self._tokenizer(*map(list, zip(*pairs, strict=True)), verbose=False)
        shares = classify(self._classifier, self._tokenizer, encoded).softmax(-1)[:, self._columns]
        if not shares.isfinite().all():
            raise ValueError("it gave a probability that is not a number")
        return [Inference(*values) for values in shares.tolist()]


def _decidedness(inference: Inference) -> float:
    # Such models also call unrelated text a contradiction, so support anywhere outweighs one.
    return max(2 * inference.entailment, inference.contradiction)


def _load(model: PinnedModel) -> tuple[Any, Any, list[int]]:
    import torch
    from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

    where = {"revision": model.hub_revision, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(model.source, **where)
    columns = {str(label).lower(): int(column) for column, label in config.id2label.items()}
    unfit = ModelError(
        f"The model '{model.name}' was not trained to tell entailment from contradiction.",
        f"Name a natural language inference model, such as {DEFAULT_ENTAILMENT_MODEL}.",
    )
    if not set(_LABELS) <= set(columns):
        raise unfit
    classifier, report = AutoModelForSequenceClassification.from_pretrained(
        model.source, config=config, dtype=torch.float32, output_loading_info=True, **where
    )
    # Missing weights are filled at random, which would give believable verdicts.
    if report["missing_keys"]:
        raise unfit
    tokenizer = AutoTokenizer.from_pretrained(model.source, **where)
    return tokenizer, classifier.eval().to(best_device()), [columns[label] for label in _LABELS]
