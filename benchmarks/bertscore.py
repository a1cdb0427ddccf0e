"""Times bert_f1 beside the bert-score package and the matrix-multiply floor.

    python -m benchmarks.bertscore [--pairs 300] [--repeats 1]

Each pair is the first two sentences of a CLAP NQ passage (Rosenthal et al. 2024) against its
reference answer. Every timing but the floor's includes loading the model from disk; none includes
imports or downloads. Exits 1 if the scores differ or a goal is missed.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import bert_score
import huggingface_hub.constants
import torch
import transformers

from benchmarks.floor import multiplications
from rag_eval_pipeline.metrics.answer_text import plain_text
from rag_eval_pipeline.metrics.base import ScoringContext, Trial
from rag_eval_pipeline.metrics.similarity import BertF1, BertF1Options
from rag_eval_pipeline.models.bertscore import tuned_layers
from rag_eval_pipeline.models.hub import best_device, unload_models
from rag_eval_pipeline.records import Case, Reply
from rag_eval_pipeline.store.folder import FolderStore

DATA = Path(__file__).resolve().parents[2] / "shared/data/clapnq/clapnq_dev_answerable.jsonl"
MODEL = "bert-base-uncased"
DEFAULT_BATCH = 64

Pairs = Sequence[tuple[str, str]]


def read_pairs(path: Path, count: int) -> tuple[Pairs, Pairs]:
    """The pairs, and the same with every tenth answer changed."""
    pairs, changed = [], []
    for number, line in enumerate(path.read_bytes().splitlines()[:count]):
        row = json.loads(line)
        first, *second = row["passages"][0]["sentences"][:2]
        reference = next(output["answer"] for output in row["output"] if output["answer"])
        pairs.append((" ".join([first, *second]), reference))
        changed.append(pairs[-1] if number % 10 else (" ".join(["So", *second, first]), reference))
    return as_read(pairs), as_read(changed)


def as_read(pairs: Pairs) -> Pairs:
    """Our metric takes off Markdown and citations first, so both are given texts without them."""
    return [(plain_text(answer), plain_text(reference)) for answer, reference in pairs]


def ours(pairs: Pairs, store: Path) -> list[float]:
    unload_models()
    trials = [Trial(Case("", "", (reference,)), Reply(answer)) for answer, reference in pairs]
    metric = BertF1("bert_f1", BertF1Options(model=MODEL))
    measured = metric.measure(trials, ScoringContext(store=FolderStore(store)))
    return [one.value for one in measured if one.value is not None]


def theirs(pairs: Pairs, batch_size: int) -> list[float]:
    answers, references = map(list, zip(*pairs, strict=True))
    *_, f1 = bert_score.score(answers, references, model_type=MODEL, batch_size=batch_size)
    return list(f1.clamp(0, 1).tolist())


def floor(pairs: Pairs) -> Callable[[], list[float]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    texts = list({text.strip() for pair in pairs for text in pair})
    tokens = sum(map(len, tokenizer(texts, truncation=True)["input_ids"]))
    return multiplications(MODEL, tokens, tuned_layers(MODEL))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--pairs", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=1, help="the fastest of them counts")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[4, 8, 16])
    arguments = parser.parse_args()
    if not arguments.data.is_file():
        parser.error(f"there is no CLAP NQ file at {arguments.data}; name it with --data")
    pairs, changed = read_pairs(arguments.data, arguments.pairs)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    timings, scores = defaultdict(list), {}
    with tempfile.TemporaryDirectory() as folder:
        ours(pairs[:1], Path(folder, "warm-up"))
        theirs(pairs[:1], 1)
        # Otherwise bert-score would be timed with its requests to the Hub.
        huggingface_hub.constants.HF_HUB_OFFLINE = True
        for repeat in range(arguments.repeats):
            store = Path(folder, str(repeat))
            works: dict[str, Callable[[], list[float]]] = {
                "cold": partial(ours, pairs, store),
                "10% changed": partial(ours, changed, store),
                "floor": floor(pairs),
                "bert-score": partial(theirs, pairs, DEFAULT_BATCH),
                "bert-score, 10% changed": partial(theirs, changed, DEFAULT_BATCH),
            }
            for size in arguments.batch_sizes:
                works[f"bert-score, batches of {size}"] = partial(theirs, pairs, size)
            for name, work in works.items():
                started = time.perf_counter()
                scores[name] = work()
                timings[name].append(time.perf_counter() - started)
                print(f"{name}: {timings[name][-1]:.2f} s", flush=True)

    took = {name: min(seconds) for name, seconds in timings.items()}
    best = min(took[name] for name in took if "bert-score" in name and "changed" not in name)
    difference = max(
        abs(one - other)
        for mine, package in (("cold", "bert-score"), ("10% changed", "bert-score, 10% changed"))
        for one, other in zip(scores[mine], scores[package], strict=True)
    )
    warm = took["bert-score, 10% changed"] / took["10% changed"]
    rows = [
        ("Largest difference from bert-score", difference, "at most", 1e-4),
        ("Cold: speed over its defaults", took["bert-score"] / took["cold"], "at least", 1.7),
        ("Cold: speed over its best batch size", best / took["cold"], "at least", 1),
        ("Cold: time over the floor", took["cold"] / took["floor"], "at most", 1.25),
        ("10% changed: speed over its defaults", warm, "at least", 10),
    ]
    print(f"\n{len(pairs)} pairs on {best_device()}, {torch.get_num_threads()} threads\n")
    print("| Measure | Value | Goal | Met |\n|---|---|---|---|")
    missed = False
    for name, value, side, goal in rows:
        met = value >= goal if side == "at least" else value <= goal
        missed |= not met
        print(f"| {name} | {value:.3g} | {side} {goal:g} | {'yes' if met else 'no'} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
