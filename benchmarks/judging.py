"""Times the local judge and the assessor beside the matrix-multiply floor.

    python -m benchmarks.judging [--only judge|assessor] [--replies N] [--processor-time]

The judge scores `faithfulness` on 240 answers of RAGTruth (Niu et al. 2024), and
`answer_correctness` on one answer to each question of FinanceBench (Islam et al. 2023), all of at
least 80 words. The assessor scores `assessed_relevance@10` on 30 questions of nfcorpus (Boteva et
al. 2016), each with ten whole abstracts. "Cold" has an empty store. Then every tenth reply is
replaced by a wholly different one, and all are scored again on that store.

The floor is the dense layers' multiplications alone, by `torch.mm`, for the tokens that reached the
model, without padding. The product can come in under it: it skips most of the last layer, and with
AVX-512 it multiplies through oneDNN. Its timings include loading the model from disk and all the
rules; none includes imports or downloads. Exits 1 if a goal is missed.
"""

import argparse
import json
import random
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import transformers

from benchmarks.floor import multiplications
from benchmarks.judge_data import DATA, ragtruth
from benchmarks.measuring import report
from rag_eval_pipeline.config import DEFAULT_ASSESSOR, AssessorConfig
from rag_eval_pipeline.metrics.answer_text import plain_text, prose_of
from rag_eval_pipeline.metrics.assessors import LocalAssessor
from rag_eval_pipeline.metrics.base import ScoringContext, Trial
from rag_eval_pipeline.metrics.local_judge.content import content_of
from rag_eval_pipeline.metrics.local_judge.judge import Local, LocalOptions
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.models.entailment import DEFAULT_ENTAILMENT_MODEL
from rag_eval_pipeline.models.hub import unload_models
from rag_eval_pipeline.progress import SILENT
from rag_eval_pipeline.records import Case, Reply, Source
from rag_eval_pipeline.store.folder import FolderStore

MOST_OVER_FLOOR, LEAST_GAIN = 1.3, 5
LEAST_WORDS = 80

# For each metric and case, a reply and the other reply that a change would put in its place.
Work = dict[str, list[tuple[Trial, Trial]]]


def long_answers(data: Path, count: int) -> Work:
    grounded, referenced = defaultdict(list), defaultdict(list)
    for labelled in ragtruth():
        question, answer, passages = labelled.row
        sources = tuple(Source(f"s{at}", text=text) for at, text in enumerate(passages))
        grounded[question].append(Trial(Case("", question), Reply(answer, sources=sources)))
    for line in (data / "financebench/answers.jsonl").read_bytes().splitlines():
        row = json.loads(line)
        case = Case("", row["question"], tuple(row["answers"]))
        referenced[case.question].append(Trial(case, Reply(row["answer"])))

    def two_long(by_question: dict[str, list[Trial]], most: int) -> Iterator[tuple[Trial, Trial]]:
        for trials in by_question.values():
            distinct = {trial.reply.answer: trial for trial in trials}
            long = [trial for text, trial in distinct.items() if len(text.split()) >= LEAST_WORDS]
            yield from list(zip(long[::2], long[1::2], strict=False))[:most]

    return {
        "faithfulness": list(two_long(grounded, 3))[:count],
        "answer_correctness": list(two_long(referenced, 1))[:count],
    }


def long_passages(data: Path, count: int) -> Work:
    with zipfile.ZipFile(data / "nfcorpus/nfcorpus.zip") as archive:
        documents, queries = (
            list(map(json.loads, archive.read(f"nfcorpus/{name}.jsonl").splitlines()))
            for name in ("corpus", "queries")
        )
    draw = random.Random(0)

    def trial(query: dict) -> Trial:
        sources = tuple(Source(one["_id"], text=one["text"]) for one in draw.sample(documents, 10))
        return Trial(Case(query["_id"], query["text"]), Reply(sources=sources))

    return {"assessed_relevance@10": [(trial(one), trial(one)) for one in queries[:count]]}


def score(work: Work, store: FolderStore, changed: bool = False) -> None:
    """As a new process would: with no model loaded, and no text remembered."""
    unload_models()
    for remembering in (content_of, plain_text, prose_of):
        remembering.cache_clear()
    judge = Local(LocalOptions(), Path(), store, SILENT)
    assessor = LocalAssessor(AssessorConfig(), store=store)
    context = ScoringContext(judge=lambda: judge, assessor=lambda: assessor)
    for metric, replies in work.items():
        trials = [both[changed and number % 10 == 0] for number, both in enumerate(replies)]
        if any(one.status == "error" for one in make_metric(metric).measure(trials, context)):
            sys.exit(f"{metric} could not score every reply.")


@contextmanager
def counting_tokens(model: str) -> Iterator[list[int]]:
    """The tokens of each batch, as the model's table of words is asked for them."""
    config, counts = transformers.AutoConfig.from_pretrained(model), []

    def count(module: torch.nn.Module, inputs: tuple) -> None:
        if getattr(module, "num_embeddings", None) == config.vocab_size:
            counts.append(int((inputs[0] != config.pad_token_id).sum()))

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        yield counts


def compare(name: str, model: str, work: Work, clock: Callable[[], float]) -> bool:
    def timed(step: Callable[[], object]) -> float:
        started = clock()
        step()
        return clock() - started

    with tempfile.TemporaryDirectory() as folder:
        # The replies that no timing uses bring the imports and the download.
        spare = {metric: [replies[1][::-1]] for metric, replies in work.items()}
        score(spare, FolderStore(Path(folder, "warm-up")))
        store = FolderStore(Path(folder, "store"))
        with counting_tokens(model) as counts:
            cold = timed(lambda: score(work, store))
        floor = timed(multiplications(model, sum(counts)))
        warm = timed(lambda: score(work, store, changed=True))
    replies = sum(map(len, work.values()))
    figure = f"{cold:.1f} s against {floor:.1f} s, {cold / floor:.2f} times the floor"
    title = f"{name}, cold, {replies} replies and {sum(counts):,} tokens"
    is_near = report(title, figure, cold <= MOST_OVER_FLOOR * floor)
    figure = f"{warm:.1f} s, {cold / warm:.1f} times as fast as cold"
    return report(f"{name}, 10% changed", figure, cold >= LEAST_GAIN * warm) and is_near


PARTS = {
    "judge": ("The local judge", DEFAULT_ENTAILMENT_MODEL, long_answers, 240),
    "assessor": ("The assessor", DEFAULT_ASSESSOR, long_passages, 30),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--replies", type=int, help="for each metric")
    parser.add_argument(
        "--processor-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1"
    )
    given = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"there is no data at {DATA}")
    clock = time.process_time if given.processor_time else time.perf_counter
    met = []
    for part in given.only or PARTS:
        name, model, read, count = PARTS[part]
        met.append(compare(name, model, read(DATA, given.replies or count), clock))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
