"""BERTScore F1 (Zhang et al. 2020), as the bert-score package computes it at its defaults."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import ConfigError, ModelError, some_of
from rag_eval_pipeline.models.batching import (
    PairScore,
    batches,
    batches_to_fill_cores,
    read_texts,
    side_by_side,
)
from rag_eval_pipeline.models.hub import PinnedModel, best_device, load_once, running
from rag_eval_pipeline.progress import Advance, Progress

# The layer that BERTScore's authors found best for each model. A test holds it to their package.
_LAYERS: dict[str, int] = json.loads(Path(__file__).with_name("bertscore_layers.json").read_bytes())
# The table knows these owners' models by the bare names that they had at first.
_LATER_OWNERS = ("google-bert", "FacebookAI", "distilbert", "albert", "google-t5", "xlnet")
# Settings that some architectures list once for each layer.
_PER_LAYER = ("layer_types", "attention_window")
_USUAL_LIMIT = 512
_NO_LIMIT = 1_000_000


def tuned_layers(name: str) -> int:
    """How many layers bert-score runs of this model."""
    owner, _, bare = name.partition("/")
    layers = _LAYERS.get(bare if owner in _LATER_OWNERS else name)
    if layers is None:
        raise ConfigError(
            f"bert-score has no recommended layer for the model '{name}'.",
            "Check the name, or set `layers` to the number of layers to run, "
            "such as three quarters of them.",
        )
    return layers


class BertScorer:
    """Runs a model up to its layer number `layers`."""

    def __init__(self, model: PinnedModel, layers: int, progress: Progress) -> None:
        self._model = model
        self._tokenizer, self._encoder = load_once(
            model, layers, progress, lambda: _load(model, layers)
        )
        stated = self._tokenizer.model_max_length
        positions = getattr(self._encoder.config, "max_position_embeddings", 0)
        # RoBERTa's family keeps two positions for padding: 514 positions hold 512 tokens.
        unstated = positions - positions % 4 if positions > 0 else _USUAL_LIMIT
        self._limit = stated if stated < _NO_LIMIT else unstated

    def score(self, pairs: Sequence[tuple[str, str]], advance: Advance) -> list[PairScore]:
        """Score (answer, reference) pairs. A text is encoded once, and kept while it is needed."""
        places: dict[str, int] = {}
        sides = [[places.setdefault(text.strip(), len(places)) for text in pair] for pair in pairs]
        waiting: dict[int, set[int]] = defaultdict(set)
        for number, pair in enumerate(sides):
            for place in pair:
                waiting[place].add(number)

        scores = {}
        encoded = {}
        device = self._encoder.device.type
        with running(self._model):
            rows, losses = read_texts(self._tokenizer, list(places), self._limit)
            batched = list(batches([len(row) for row in rows], device, batches_to_fill_cores()))
            with side_by_side(partial(self._encode, rows), batched, device) as results:
                for place, tokens in chain.from_iterable(results):
                    encoded[place] = tokens
                    ready = [n for n in waiting[place] if all(side in encoded for side in sides[n])]
                    for number in ready:
                        answer, reference = sides[number]
                        value = _f1(*encoded[answer], *encoded[reference])
                        scores[number] = PairScore(value, losses[answer], losses[reference])
                        for side in {answer, reference}:
                            waiting[side].remove(number)
                            if not waiting[side]:
                                del encoded[side]
                    advance(len(ready))
        return [scores[number] for number in range(len(pairs))]

    def _encode(self, rows: list[list[int]], batch: list[int]) -> list[tuple[int, tuple[Any, Any]]]:
        """Each text's place, its tokens' unit vectors, and which of those tokens count."""
        import torch

        device = self._encoder.device
        padding = self._tokenizer.pad_token_id or 0
        framing = (self._tokenizer.cls_token_id, self._tokenizer.sep_token_id)
        width = max(len(rows[batch[0]]), 1)
        ids = torch.tensor([rows[at] + [padding] * (width - len(rows[at])) for at in batch])
        mask = torch.arange(width) < torch.tensor([[len(rows[at])] for at in batch])
        states = self._encoder(ids.to(device), attention_mask=mask.long().to(device))[0]
        states = torch.nn.functional.normalize(states, dim=-1).cpu()
        encoded = []
        for vectors, place in zip(states, batch, strict=True):
            counted = torch.tensor([id_ not in framing for id_ in rows[place]], dtype=bool)
            encoded.append((place, (vectors[: len(counted)].clone(), counted)))
        return encoded


def _f1(answer: Any, answer_counted: Any, reference: Any, reference_counted: Any) -> float:
    """Each token is matched with its nearest on the other side, where [CLS] and [SEP] are too."""
    if not (answer_counted.any() and reference_counted.any()):
        return 0.0
    cosines = answer @ reference.T
    precision = float(cosines.amax(dim=1)[answer_counted].mean())
    recall = float(cosines.amax(dim=0)[reference_counted].mean())
    if precision <= 0 or recall <= 0:
        return 0.0
    return 2 * precision * recall / (precision + recall)


def _load(model: PinnedModel, layers: int) -> tuple[Any, Any]:
    import torch
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    where = {"revision": model.hub_revision, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(model.source, **where)
    if layers > config.num_hidden_layers:
        raise ModelError(
            f"The model '{model.name}' has {config.num_hidden_layers} layers, not {layers}.",
            "Lower `layers`.",
        )
    config.num_hidden_layers = layers
    for name in _PER_LAYER:
        if isinstance(getattr(config, name, None), list):
            setattr(config, name, getattr(config, name)[:layers])
    encoder, report = AutoModel.from_pretrained(
        model.source, config=config, dtype=torch.float32, output_loading_info=True, **where
    )
    # transformers fills missing weights at random, which would give believable scores.
    unused = ("pooler.", "decoder.")
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise ModelError(
            f"The model '{model.name}' has no weights for {some_of(missing)}.",
            "Choose a model that transformers' AutoModel can load whole.",
        )
    if config.is_encoder_decoder:
        encoder = encoder.get_encoder()
    return AutoTokenizer.from_pretrained(model.source, **where), encoder.eval().to(best_device())
