"""A model's readings of pairs of texts, behind the store's cache. It loads only for a new pair."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence

from rag_eval_pipeline.metrics.similarity_base import Pair
from rag_eval_pipeline.metrics.similarity_cache import ScoreCache
from rag_eval_pipeline.models.entailment import EntailmentModel, Inference
from rag_eval_pipeline.models.hub import PinnedModel
from rag_eval_pipeline.models.tokens import Loss, PairScore
from rag_eval_pipeline.progress import Progress
from rag_eval_pipeline.store.base import Store

Inferences = Mapping[Pair, Inference]
# Gives each pair of a block one number for each side.
Reader = Callable[[Sequence[Pair]], Iterable[Sequence[float]]]

# Raise this when a change to models/entailment.py changes a probability.
_METHOD = 1
# Further digits depend on the batch and the device.
_DECIMALS = 4
_READ_TOGETHER, _SAVED_TOGETHER = 128, 256


def read_once(
    pairs: Iterable[Pair],
    cache: ScoreCache,
    open_reader: Callable[[], Reader],
    progress: Progress,
    doing: str,
    sides: Sequence[str] = ("",),
) -> dict[Pair, Sequence[float]]:
    """The cache holds one number for two texts, so each of a reading's `sides` has an entry."""
    cache.load()
    found: dict[Pair, Sequence[float]] = {}
    missing = []
    for pair in dict.fromkeys(pairs):
        known = [score.value for side in sides if (score := cache.get((side + pair[0], pair[1])))]
        if len(known) == len(sides):
            found[pair] = known
        else:
            missing.append(pair)
    if not missing:
        return found
    missing.sort(key=lambda pair: len(pair[0]) + len(pair[1]))
    read = open_reader()
    try:
        with progress.task(doing, len(missing)) as advance:
            for start in range(0, len(missing), _READ_TOGETHER):
                if start % _SAVED_TOGETHER == 0:
                    cache.save()
                block = missing[start : start + _READ_TOGETHER]
                for pair, values in zip(block, read(block), strict=True):
                    found[pair] = values
                    for side, value in zip(sides, values, strict=True):
                        cache.add((side + pair[0], pair[1]), PairScore(value, Loss.NONE, Loss.NONE))
                advance(len(block))
    finally:
        cache.save()
    return found


def infer(
    pairs: Iterable[Pair], model: PinnedModel, store: Store | None, progress: Progress
) -> dict[Pair, Inference]:
    """What the entailment model makes of each (premise, hypothesis)."""

    def open_reader() -> Reader:
        reader = EntailmentModel(model, progress)
        return lambda block: [
            (round(read.entailment, _DECIMALS), round(read.contradiction, _DECIMALS))
            for read in reader.infer(block)
        ]

    cache = ScoreCache(store, "entailment", model.described() | {"method": _METHOD}, _warn)
    doing, sides = "Judging with the entailment model", ("entailment:", "contradiction:")
    found = read_once(pairs, cache, open_reader, progress, doing, sides)
    return {pair: Inference(*values) for pair, values in found.items()}


def _warn(message: str) -> None:
    logging.getLogger(__name__).warning("The local judge: %s", message)
