"""Runs a model over many texts: their tokens, the batches, and the cores that take them."""

import copy
import enum
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

# Two texts that a model reads together, such as an answer and a reference.
Pair = tuple[str, str]

# Padded tokens in a batch. On a CPU, larger batches are no faster and hold more padding.
_TOKEN_BUDGETS = {"cpu": 1024}
# Below this, reading the weights costs a batch more than multiplying by them.
_SMALLEST_CPU_BUDGET = 384
_GPU_TOKEN_BUDGET = 16_384
_MANY_UNKNOWN = 0.1


class Loss(enum.IntFlag):
    """What a model does not see of a text."""

    NONE = 0
    TRUNCATED = 1
    UNKNOWN_TOKENS = 2


@dataclass(frozen=True, slots=True)
class PairScore:
    value: float
    answer_loss: Loss
    reference_loss: Loss


def read_texts(
    tokenizer: Any, texts: Sequence[str], limit: int
) -> tuple[list[list[int]], list[Loss]]:
    """Each text's token ids, cut to `limit`, and what is lost of it."""
    rows: list[list[int]] = tokenizer(list(texts), truncation=False, verbose=False)["input_ids"]
    added = tokenizer.num_special_tokens_to_add()
    unknown = tokenizer.unk_token_id
    losses = []
    for place, text in enumerate(texts):
        loss = Loss.NONE
        if len(rows[place]) > limit:
            loss |= Loss.TRUNCATED
            rows[place] = tokenizer(text, truncation=True, max_length=limit)["input_ids"]
        if rows[place].count(unknown) >= _MANY_UNKNOWN * (len(rows[place]) - added):
            loss |= Loss.UNKNOWN_TOKENS
        losses.append(loss)
    return rows, losses


def batches(lengths: Sequence[int], device: str, wanted: int = 1) -> Iterator[list[int]]:
    """Places of texts of like length, longest first, so that little of a batch is padding.

    A small job on a CPU is cut finer, towards the `wanted` number of batches.
    """
    budget = _TOKEN_BUDGETS.get(device, _GPU_TOKEN_BUDGET)
    if device == "cpu" and wanted > 1:
        budget = min(budget, max(sum(lengths) // wanted, _SMALLEST_CPU_BUDGET))
    order = sorted(range(len(lengths)), key=lambda place: -lengths[place])
    start = 0
    while start < len(order):
        size = max(budget // max(lengths[order[start]], 1), 1)
        yield order[start : start + size]
        start += size


BatchT = TypeVar("BatchT")
ResultT = TypeVar("ResultT")

# With fewer, cores would stand idle for much of the time while the last batch finishes.
_BATCHES_A_WORKER = 4


def batches_to_fill_cores() -> int:
    import torch

    return int(torch.get_num_threads()) * _BATCHES_A_WORKER


@contextmanager
def side_by_side(
    work: Callable[[BatchT], ResultT], batches: Sequence[BatchT], device: str
) -> Iterator[Iterator[ResultT]]:
    """The results, in order. Cores that each take a batch never wait for one another."""
    import torch

    threads = torch.get_num_threads()
    most = min(threads, len(batches) // _BATCHES_A_WORKER) if device == "cpu" else 1
    workers = max((count for count in range(1, most + 1) if threads % count == 0), default=1)
    if workers == 1:
        yield map(work, batches)
        return
    pool = ThreadPoolExecutor(
        workers, initializer=torch.set_num_threads, initargs=(threads // workers,)
    )
    try:
        # Inference mode belongs to a thread.
        yield pool.map(torch.inference_mode()(work), batches)
    finally:
        pool.shutdown(cancel_futures=True)
        # The workers' setting also became the default of threads yet to start.
        torch.set_num_threads(threads)


# These have BERT's layers, and classify by the first token alone.
LIKE_BERT = frozenset(("bert", "deberta-v2", "electra", "roberta", "xlm-roberta"))
# The shortcuts change a model that threads share.
_ONE_AT_A_TIME = threading.Lock()


def classify(classifier: Any, tokenizer: Any, encoded: Mapping[str, Sequence[list[int]]]) -> Any:
    """A row of logits for each row that the tokenizer `encoded`. Call it inside `running`."""
    import torch

    device = classifier.device
    lengths = [len(ids) for ids in encoded["input_ids"]]
    batched = list(batches(lengths, device.type, batches_to_fill_cores()))
    inputs = [
        tokenizer.pad(
            {name: [rows[at] for at in batch] for name, rows in encoded.items()},
            return_tensors="pt",
        )
        for batch in batched
    ]

    def logits_of(padded: Any) -> Any:
        return classifier(**padded.to(device)).logits.cpu()

    with _shortcuts(classifier), side_by_side(logits_of, inputs, device.type) as results:
        logits = torch.cat(list(results))
    return logits[torch.tensor(list(chain.from_iterable(batched))).argsort()]


@contextmanager
def _shortcuts(classifier: Any) -> Iterator[None]:
    """They change a logit only by rounding. Other users of the model find it unchanged."""
    import torch

    with _ONE_AT_A_TIME, ExitStack() as undo:

        def stand_in(module: Any, method: str, function: Callable[..., Any]) -> None:
            setattr(module, method, partial(function, module))
            undo.callback(delattr, module, method)

        if classifier.config.model_type in LIKE_BERT:
            layers = classifier.base_model.encoder.layer
            # DeBERTa can have a convolution after its first layer, which needs every token.
            if len(layers) > 1:
                last = layers[-1].attention.output
                undo.enter_context(last.register_forward_pre_hook(_first_token_only))
            has_onednn = classifier.device.type == "cpu" and _has_onednn_with_avx512()
            for module in layers.modules():
                if hasattr(module, "disentangled_attention_bias"):
                    stand_in(module, "disentangled_attention_bias", _near_positions)
                elif has_onednn and type(module) is torch.nn.Linear:
                    stand_in(module, "forward", _through_onednn)
        yield


def _has_onednn_with_avx512() -> bool:
    from torch.backends import cpu, mkldnn

    return bool(mkldnn.is_available() and mkldnn.enabled and cpu.get_cpu_capability() == "AVX512")


def _through_onednn(dense: Any, states: Any) -> Any:
    """On AMD's processors, torch's usual library multiplies at little more than half this speed."""
    from torch.nn.functional import linear

    return linear(states.to_mkldnn(), dense.weight, dense.bias).to_dense()


def _first_token_only(module: Any, states: tuple[Any, ...]) -> tuple[Any, ...]:
    """Once the last layer has attended, no token affects another."""
    return tuple(state[:, :1] for state in states)


def _near_positions(
    attention: Any, queries: Any, keys: Any, distances: Any, embeddings: Any, scale: int
) -> Any:
    """DeBERTa sets each token against 512 distances, of which a short text has only the nearest."""
    middle = attention.pos_ebd_size
    # A copy, because batches of other lengths use the layer at the same time.
    narrowed = copy.copy(attention)
    narrowed.pos_ebd_size = reach = min(int(distances.abs().max()) + 1, middle)
    near = embeddings[middle - reach : middle + reach]
    bias = type(attention).disentangled_attention_bias
    return bias(narrowed, queries, keys, distances, near, scale)
