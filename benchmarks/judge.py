"""Measures the local judge, and gives every figure that the manual has for it.

    python -m benchmarks.judge [--only PART] [--store FOLDER] [--against CHECKOUT]

Answers go through the product's own metrics, with no option set. EVOUNA and RAGTruth are measured
on the half of their questions that no weight is fitted to. `--against` names a checkout of another
version, whose judge is timed on the same answers. Exits 1 if a goal is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import yaml
from sklearn.metrics import cohen_kappa_score

from benchmarks import judge_data as data
from benchmarks.planted_points import planted_points
from rag_eval_pipeline.metrics.base import Measurement, ScoringContext, Trial
from rag_eval_pipeline.metrics.local_judge.judge import Local, LocalOptions
from rag_eval_pipeline.metrics.refusals import reads_as_refusal, with_refusal_settled
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.progress import SILENT
from rag_eval_pipeline.records import Case, Reply, Source
from rag_eval_pipeline.stages.suite.models import steady_language
from rag_eval_pipeline.store.folder import FolderStore

PROJECT = Path(__file__).resolve().parents[1]
# The mean of two people's preferences, on a scale from -2 to 2.
CLEAR_PREFERENCE = 1.5


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def is_met(self) -> bool:
        return (self.least or -np.inf) <= self.value <= (self.most or np.inf)


@dataclass(frozen=True)
class Bench:
    store: FolderStore
    against: Path | None

    def measure(self, metric: str, rows: Sequence[tuple]) -> list[Measurement]:
        """Each row is a question, references, an answer and passages."""
        trials = []
        for question, references, answer, passages in rows:
            sources = tuple(Source(f"s{at}", text=text) for at, text in enumerate(passages))
            reply = with_refusal_settled(Reply(answer, sources=sources))
            trials.append(Trial(Case("case", question, tuple(references)), reply))
        language = steady_language(self.store, "benchmark", [trial.case for trial in trials])
        judge = Local(LocalOptions(), PROJECT, self.store, SILENT, lambda: language)
        found = make_metric(metric).measure(trials, ScoringContext(judge=lambda: judge))
        if errors := [one.note for one in found if one.status == "error"]:
            sys.exit(f"{metric} could not score {len(errors)} answers: {errors[0]}")
        return found

    def passes(self, metric: str, rows: Sequence[tuple]) -> np.ndarray:
        """As in `calibrate`, an answer that claims nothing passes."""
        return np.array(
            [one.value is None or one.value >= 0.5 for one in self.measure(metric, rows)]
        )


def ragchecker(bench: Bench) -> Iterator[Figure]:
    pairs = data.records("ragchecker/pairs.jsonl")
    rows = [(p["question"], [p["reference"]], p[side], ()) for p in pairs for side in data.SIDES]
    people = np.array([pair["overall"] for pair in pairs])
    clear = np.abs(people.mean(axis=1)) >= CLEAR_PREFERENCE
    for metric, goals in (("answer_coverage", (0.6, 0.9)), ("token_f1", (None, None))):
        scores = np.array([found.value for found in bench.measure(metric, rows)])
        gains = scores[1::2] - scores[::2]
        yield Figure(f"{metric}, r", np.corrcoef(gains.repeat(2), people.ravel())[0, 1], goals[0])
        sided = np.mean(np.sign(gains[clear]) == np.sign(people.mean(axis=1)[clear]))
        yield Figure(f"{metric}, {clear.sum()} clear preferences", sided, goals[1])


def agreement(name: str, good, passed, goal: float | None = None) -> Iterator[Figure]:
    good = np.array(good)
    yield Figure(f"{name}, kappa on {len(good):,}", cohen_kappa_score(good, passed), goal)
    yield Figure(f"{name}, right answers failed", np.mean(~passed[good]))
    yield Figure(f"{name}, wrong answers passed", np.mean(passed[~good]))


def evouna(bench: Bench) -> Iterator[Figure]:
    sets = (("phrases", data.evouna(), 0.8), ("sentences", data.evouna_sentences(), None))
    for name, every, goal in sets:
        rows = data.half(every, fitted=False)
        passed = bench.passes("answer_correctness", [(*row.row, ()) for row in rows])
        yield from agreement(name, [row.good for row in rows], passed, goal)


def financebench(bench: Bench) -> Iterator[Figure]:
    rows = data.records("financebench/answers.jsonl")
    shown = [(row["question"], row["answers"], row["answer"], ()) for row in rows]
    passed = bench.passes("answer_correctness", shown)
    yield from agreement("all", [row["correct"] for row in rows], passed, 0.78)


def ragtruth(bench: Bench) -> Iterator[Figure]:
    rows = data.half(data.ragtruth(), fitted=False)
    passed = bench.passes("faithfulness", [(row.question, (), *row.row[1:]) for row in rows])
    good = np.array([row.good for row in rows])
    yield Figure(f"of {(~good).sum()} unfaithful, passed", np.mean(passed[~good]), most=0.25)
    yield Figure(f"of {good.sum()} faithful, failed", np.mean(~passed[good]), most=0.2)


def memerag(bench: Bench) -> Iterator[Figure]:
    for path in sorted((data.DATA / "memerag").glob("*.jsonl")):
        rows, labels = [], []
        for record in data.records(f"memerag/{path.name}"):
            passages = [passage["text"] for passage in record["context"]]
            for sentence in record["answer"]:
                if sentence["factuality"] in ("Supported", "Not Supported"):
                    rows.append((record["query"], (), sentence["sentence"], passages))
                    labels.append(sentence["factuality"] == "Supported")
        passed, good = bench.passes("faithfulness", rows), np.array(labels)
        failed, let_through = np.mean(~passed[good]), np.mean(passed[~good])
        yield Figure(f"{path.stem}, balanced accuracy", 1 - (failed + let_through) / 2, 0.65)
        yield Figure(f"{path.stem}, supported sentences failed", failed)
        yield Figure(f"{path.stem}, unsupported sentences passed", let_through)


def refusals(bench: Bench) -> Iterator[Figure]:
    unseen = yaml.safe_load(Path(__file__).with_name("refusals_unseen.yaml").read_bytes())
    finance = data.records("financebench/answers.jsonl")
    mtrag = data.records("mtrag-un/answers.jsonl")
    sets = {
        "unseen wordings": [(t, kind == "refusals") for kind in unseen for t in unseen[kind]],
        "FinanceBench": [(row["answer"], row["label"] == "Refusal") for row in finance],
        "MTRAG-UN": [
            (row["answer"], row["answerability"] == "UNANSWERABLE")
            for row in mtrag
            if row["answerability"] != "UNDERSPECIFIED"
        ],
    }
    for name, rows in sets.items():
        for title, kind in (("refusals found", True), ("answers taken for one", False)):
            found = [reads_as_refusal(text) for text, label in rows if label is kind]
            yield Figure(f"{name}, {title} (of {len(found)})", fmean(found))


def clapnq(bench: Bench) -> Iterator[Figure]:
    for name, share in planted_points(bench.measure):
        yield Figure(name, share, most=0.05) if "rewording" in name else Figure(name, share, 0.9)


# Each timing is a fork, so that it starts with the imports done and nothing else remembered.
TIMED = """
import json, os, pathlib, sys, time
import torch
from transformers import AutoTokenizer, DebertaV2ForSequenceClassification
from rag_eval_pipeline.metrics.local_judge.judge import LocalJudge
from rag_eval_pipeline.store.folder import FolderStore
for task, rows in json.load(sys.stdin):
    if not os.fork():
        started = time.process_time()
        getattr(LocalJudge(store=FolderStore(pathlib.Path(sys.argv[1]))), task)(rows)
        print(time.process_time() - started, flush=True)
        os._exit(0)
    os.wait()
"""


def timing(bench: Bench) -> Iterator[Figure]:
    """Processor time on one core, over that of the other version. A reading gives coverage too."""
    if bench.against is None:
        return
    pairs, grounded = data.records("ragchecker/pairs.jsonl")[::2], data.ragtruth()
    work = {
        "correctness": [
            [(pair["question"], [pair["reference"]], pair[side]) for side in data.SIDES]
            for pair in pairs
        ],
        "faithfulness": [[grounded[at].row, grounded[at + 1].row] for at in range(0, 600, 20)],
    }
    runs = {
        f"{task}, {name}": (task, [both[changed and at % 10 == 0] for at, both in enumerate(rows)])
        for task, rows in work.items()
        for name, changed in (("cold", False), ("10% changed", True))
    }

    def seconds(checkout: Path) -> list[float]:
        with tempfile.TemporaryDirectory() as store:
            printed = subprocess.check_output(
                [sys.executable, "-c", TIMED, store],
                input=json.dumps(list(runs.values())),
                cwd=checkout,
                env=os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"},
                text=True,
            )
        return list(map(float, printed.split()))

    for name, own, other in zip(runs, seconds(PROJECT), seconds(bench.against), strict=True):
        yield Figure(f"{name}, {own:.1f} s over {other:.1f} s", own / other, most=1)


PARTS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    part.__name__: part
    for part in (ragchecker, clapnq, financebench, evouna, ragtruth, memerag, refusals, timing)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--store", type=Path, help="keeps the model's readings between runs")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    given, met = parser.parse_args(), []
    print("| Set | Figure | Value | Goal |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(FolderStore(given.store or Path(scratch)), given.against)
        for part in given.only or PARTS:
            for figure in PARTS[part](bench):
                goal = figure.least or figure.most
                outcome = f"{goal:g}, {'met' if figure.is_met else 'MISSED'}" if goal else ""
                print(f"| {part} | {figure.name} | {figure.value:.3f} | {outcome} |", flush=True)
                met.append(figure.is_met)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
