"""Fits the network that finds declining clauses, and writes it into the package.

    python -m benchmarks.refusal_network

Its examples are drawn from the model-written templates in refusals_fitted.yaml. Ordinary sentences
come from EVOUNA's right answers and the passages of CLAPNQ and MTRAG-UN (all Apache-2.0), and for
other languages from words drawn by their frequency. The vocabulary is that of the templates, so
the file holds no text of those sets.
"""

import random
import re
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
import wordfreq
import yaml
from torch.nn.functional import binary_cross_entropy_with_logits, dropout, max_pool1d

from benchmarks import judge_data as data
from rag_eval_pipeline.models.declining import (
    NETWORK,
    STRETCH,
    UNKNOWN,
    WINDOW,
    numbered,
    words_of,
)
from rag_eval_pipeline.models.sentences import sentence_spans

DRAWS_A_TEMPLATE = {"declining": 130, "stating": 260}
LANGUAGES = ("en", "de", "fr", "es", "pt", "it", "nl", "zh", "ja", "hi", "ru", "ko", "pl")
DIMENSIONS, FILTERS, HIDDEN, EPOCHS, BATCH = 24, 96, 32, 12, 128
# The share of words before which an unknown one is put.
NOISE = 0.04
CHOICE, NAME = re.compile(r"\{([^{}]*)\}"), re.compile(r"<([A-Z_]+)>")
# A right answer may still begin by hedging, and a forum's passage may do so too.
MAY_DECLINE = re.compile(
    r"\bi(?:['’]m| am| do| can| could| have| was)?(?: not|n?['’]t|not| no| unable)\b"
    r"|(?:\bno\b|\bnot\b|n['’]t|unclear|unable).*\b(?:information|context|answer|question|specif)"
    r"|\b(?:question|unclear)\b"
)


class Network(torch.nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.words = torch.nn.Embedding(words, DIMENSIONS)
        torch.nn.init.normal_(self.words.weight, std=0.1)
        self.filters = torch.nn.Linear(DIMENSIONS * WINDOW, FILTERS)
        self.hidden = torch.nn.Linear(FILTERS, HIDDEN)
        self.output = torch.nn.Linear(HIDDEN, 1)

    def forward(self, rows: list[list[int]]) -> torch.Tensor:
        width = max(map(len, rows))
        vectors = self.words(torch.tensor([row + [0] * (width - len(row)) for row in rows]))
        windows = vectors.unfold(1, WINDOW, 1).transpose(2, 3).flatten(2)
        counts = torch.tensor([len(row) - WINDOW + 1 for row in rows])
        is_real = torch.arange(windows.shape[1]) < counts[:, None]
        matches = self.filters(windows).relu() * is_real[..., None]
        stretches = max_pool1d(matches.mT, min(STRETCH, matches.shape[1]), 1).mT
        scores = self.output(self.hidden(dropout(stretches, 0.15)).relu())[..., 0]
        is_whole = torch.arange(scores.shape[1]) <= (counts[:, None] - STRETCH).clamp(min=0)
        return scores.masked_fill(~is_whole, -1e4).amax(1)


def drawn(template: str, names: dict[str, list[str]], draw: random.Random) -> str:
    while NAME.search(template):
        template = NAME.sub(lambda name: draw.choice(names[name[1]]), template)
    while CHOICE.search(template):
        template = CHOICE.sub(lambda choice: draw.choice(choice[1].split("|")), template)
    return template


def ordinary_sentences() -> list[str]:
    texts = [row.row[2] for row in data.evouna() if row.good]
    texts += [row["passages"][0]["text"] for row in data.records(data.CLAPNQ)]
    texts += [text for row in data.records("mtrag-un/answers.jsonl") for text in row["passages"]]
    sentences = {text[start:end] for text in texts for start, end in sentence_spans(text)}
    return sorted(text for text in sentences if not MAY_DECLINE.search(text.casefold()))


def babble(language: str, count: int, draw: random.Random) -> list[list[str]]:
    """Words of a language at their natural rates, in no order."""
    frequencies = wordfreq.get_frequency_dict(language, "small")
    words, totals = list(frequencies), list(accumulate(frequencies.values()))
    texts = (draw.choices(words, cum_weights=totals, k=draw.randint(1, 25)) for _ in range(count))
    return [words_of(" ".join(text)) for text in texts]


def main() -> None:
    draw = random.Random(0)
    torch.manual_seed(0)
    written = yaml.safe_load(Path(__file__).with_name("refusals_fitted.yaml").read_bytes())

    def examples() -> list[tuple[list[str], bool]]:
        return [
            (words_of(drawn(template, written["names"], draw)), kind == "declining")
            for kind, count in DRAWS_A_TEMPLATE.items()
            for template in written[kind]
            for _ in range(count)
        ]

    drawn_by_epoch = [examples() for _ in range(EPOCHS)]
    vocabulary = ["", *sorted({w for rows in drawn_by_epoch for words, _ in rows for w in words})]
    numbers = {word: number for number, word in enumerate(vocabulary)}
    ordinary = [words_of(text)[:40] for text in ordinary_sentences()]

    def noisy(words: list[str]) -> list[str]:
        """A real clause has other words in places, and real words for its topic."""
        changed = []
        for word in words:
            chance = draw.random() if len(words) > 5 else 1
            if word == UNKNOWN and draw.random() < 0.2:
                text = draw.choice(ordinary) or [UNKNOWN]
                start = draw.randrange(len(text))
                changed += [UNKNOWN, *text[start : start + draw.randint(1, 4)], UNKNOWN]
            else:
                changed += [UNKNOWN, word] if chance < NOISE else [word]
        has_tail = len(words) > 5 and words[-1] == UNKNOWN and draw.random() < 0.4
        return changed + (draw.choice(ordinary)[-10:] if has_tail else [])

    network = Network(len(vocabulary))
    optimiser = torch.optim.AdamW(network.parameters(), 0.004, weight_decay=0.1)
    for epoch, templated in enumerate(drawn_by_epoch):
        optimiser.param_groups[0]["lr"] = 0.004 * (1 - epoch / EPOCHS)
        plain = draw.sample(ordinary, 10_000)
        plain += [words for language in LANGUAGES for words in babble(language, 600, draw)]
        rows = [(numbered(noisy(words), numbers), label) for words, label in templated]
        rows += [(numbered(words, numbers), False) for words in plain]
        rows.sort(key=lambda row: len(row[0]) + draw.random() * 8)
        batches = [rows[at : at + BATCH] for at in range(0, len(rows), BATCH)]
        for batch in draw.sample(batches, len(batches)):
            clauses, labels = zip(*batch, strict=True)
            loss = binary_cross_entropy_with_logits(
                network(list(clauses)), torch.tensor(labels).float()
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    weights = {
        name.removesuffix(".weight").replace(".", "_"): value.half().numpy()
        for name, value in network.state_dict().items()
    }
    weights |= {name: weights[name].T.squeeze() for name in ("filters", "hidden", "output")}
    listed = np.frombuffer("\n".join(vocabulary).encode(), np.uint8)
    np.savez_compressed(NETWORK, vocabulary=listed, **weights)
    print(f"{len(vocabulary):,} words, {NETWORK.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
