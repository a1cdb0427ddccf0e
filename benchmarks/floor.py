"""The matrix-multiply floor: the least that an encoder must compute for so many tokens."""

from collections.abc import Callable
from functools import partial

import torch
import transformers

from rag_eval_pipeline.models.hub import best_device

ROWS = 2048


def multiplications(
    model: str, tokens: int, layers: int | None = None
) -> Callable[[], list[float]]:
    """Only the dense layers' multiplications, with no padding. By default, of every layer."""
    config = transformers.AutoConfig.from_pretrained(model)
    narrow, wide = config.hidden_size, config.intermediate_size
    shapes = [(narrow, narrow)] * 4 + [(narrow, wide), (wide, narrow)]
    random = partial(torch.randn, device=best_device())
    products = [(random(ROWS, n), random(m, n), random(ROWS, m)) for n, m in shapes]

    def multiply() -> list[float]:
        for start in range(0, tokens, ROWS):
            rows = min(ROWS, tokens - start)
            for inputs, weights, outputs in products * (layers or config.num_hidden_layers):
                torch.mm(inputs[:rows], weights.T, out=outputs[:rows])
        # Reading a result waits for a GPU.
        return [float(products[-1][2][0, 0])]

    return multiply
