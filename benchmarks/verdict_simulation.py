"""Simulates the `max_drop` gate: its false alarms, the drops that it lets pass, and its power.

    python -m benchmarks.verdict_simulation [--corpus beir:nfcorpus] [--trials 1000]

Every verdict comes from the product's `max_drop_result`, at a margin of 0.02. Exits 1 if a goal is
missed by more than two standard errors of the simulation.

binary    Each gate has scores of its own, which is the hardest case for the correction. A fifth
          of the cases are coin tosses, so a tenth flip between runs; 7 in 8 of the others pass.
nfcorpus  Queries are drawn with replacement. Each reply comes from one of four BM25 variants of
          the built-in system, picked at random, and the gates are six metrics of that reply.

A drop replaces replies at random: with a failure (binary), or with the reply of a system that
searches titles alone (nfcorpus). Its size is that of the first gate, whose verdict is counted.
"Steady" rows have no noise but the drop.
"""

import argparse
import itertools
import json
import math
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

from rag_eval_pipeline.config import GateConfig, load_config
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.stages.deciding.scorer import todays_yardstick
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.verdict.pairs import Pairs
from rag_eval_pipeline.verdict.rules.drops import max_drop_result
from rag_eval_pipeline.verdict.rules.table import make_gate

LOCAL_COPY = Path(__file__).resolve().parents[2] / "shared/data/nfcorpus/nfcorpus.zip"
MARGIN, GOAL = 0.02, 0.05
METRICS = ["nDCG@10", "Recall@10", "Precision@5", "Hit@10", "MRR", "MAP"]
VARIANTS = {
    "default": {},
    "long-texts": {"k1": 1.5, "b": 0.75},
    "untitled": {"fields": ["text"]},
    "unstemmed": {"language": "none"},
    "titles": {"fields": ["title"]},
}


class Binary:
    name = "binary"

    def sides(self, draw, cases, repeats, drop=0.0, noisy=True):
        """Scores before and after, each by gate, case and repeat."""
        odds = [0.1, 0.2, 0.7] if noisy else [0.2, 0.0, 0.8]
        chances = draw.choice([0, 0.5, 1], p=odds, size=(len(METRICS), cases, 1))
        before, after = (draw.random((2, len(METRICS), cases, repeats)) < chances).astype(float)
        return before, after * (draw.random((cases, 1)) >= drop / 0.8)


class Nfcorpus:
    name = "nfcorpus"

    def __init__(self, corpus):
        scores = real_scores(corpus)
        self.equals, self.titles = scores[:, :, :-1], scores[:, :, -1]

    def sides(self, draw, cases, repeats, drop=0.0, noisy=True):
        variants = self.equals if noisy else self.equals[:, :, :1]
        queries = draw.integers(variants.shape[1], size=(cases, 1))
        before, after = (
            variants[:, queries, draw.integers(variants.shape[2], size=(cases, repeats))]
            for _ in range(2)
        )
        share = drop / (variants[0].mean() - self.titles[0].mean())
        if share > 1:
            sys.exit(f"Searching titles alone loses less than {drop}.")
        return before, np.where(draw.random((cases, 1)) < share, self.titles[:, queries], after)


def real_scores(corpus):
    """By metric, query and variant."""
    suites = {
        name: {"corpus": corpus, "target": {"type": "reference", **options}, "metrics": METRICS}
        for name, options in VARIANTS.items()
    }
    found = []
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "rag-eval.yaml")
        config.write_text(json.dumps({"suites": suites}))
        with Evaluation(load_config(config)) as evaluation:
            for name, pipeline in evaluation.suites.items():
                scorer = pipeline.scorer()
                pool = scorer.attempts.ask_in_full(evaluation.commit())
                scores = scorer.side(pool, todays_yardstick(scorer, pool)).scores
                found.append([[one.value for one in scores[each].values()] for each in METRICS])
                print(f"{name}: {METRICS[0]} {np.mean(found[-1][0]):.4f}", file=sys.stderr)
    return np.moveaxis(np.array(found, dtype=float), 0, -1)


def drop_gate(name, blocking):
    return make_gate(GateConfig(metric=name, max_drop=MARGIN, blocking=blocking), make_metric(name))


def verdict(gate, before, after, gates):
    sides = (list(map(tuple, side.tolist())) for side in (before, after))
    pairs = Pairs(gate.metric, list(map(str, range(len(before)))), *sides)
    return max_drop_result(gate, pairs, MARGIN, gates).verdict


def rate(events):
    return float(np.mean(events)), float(np.std(events, ddof=1) / math.sqrt(len(events)))


class Table:
    def __init__(self):
        self.missed = 0

    def start(self, title, *columns):
        print(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")

    def held(self, events):
        """Two cells: the rate of `events`, and whether it is within the goal."""
        mean, error = rate(events)
        met = mean - 2 * error <= GOAL
        self.missed += not met
        return f"{mean:.1%} ± {error:.1%}", "pass" if met else "MISS"

    def row(self, *cells):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def false_alarms(table, source, cases, count, repeats, trials):
    # Blocking only turns an inconclusive gate that could never fail into an error. Finding that
    # out takes a second permutation test, so it is asked only where it happens: on the fewest.
    gates = [drop_gate(name, blocking=cases <= 5) for name in METRICS[:count]]
    draw, found = np.random.default_rng([cases, count, repeats]), []
    for _ in range(trials):
        sides = zip(gates, *source.sides(draw, cases, repeats), strict=False)
        found.append({verdict(gate, before, after, count) for gate, before, after in sides})
    others = (np.mean([name in one for one in found]) for name in ("inconclusive", "error"))
    held = table.held(["fail" in one for one in found])
    table.row(source.name, cases, count, repeats, *held, *(f"{one:.0%}" for one in others))


def drops(table, source, cases, count, repeats, drop, noisy, trials):
    gate = drop_gate(METRICS[0], blocking=False)
    draw = np.random.default_rng([cases, count, repeats, round(drop * 100), noisy])
    found, differences = [], []
    for _ in range(trials):
        before, after = (side[0] for side in source.sides(draw, cases, repeats, drop, noisy))
        found.append(verdict(gate, before, after, count))
        differences.append(before.mean(axis=1) - after.mean(axis=1))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        p_values = stats.ttest_1samp(differences, 0, axis=1, alternative="greater").pvalue
    ours, theirs = np.array(found) == "fail", p_values <= GOAL / count
    table.row(
        *(source.name, "noisy" if noisy else "steady", cases, count, repeats, drop),
        *table.held(np.array(found) == "pass"),
        *(f"{ours.mean():.1%}", f"{theirs.mean():.1%}"),
        *table.held(theirs.astype(float) - ours),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", default=LOCAL_COPY if LOCAL_COPY.exists() else "beir:nfcorpus")
    parser.add_argument("--trials", type=int, default=1000, help="Rows with repeats get a third.")
    arguments = parser.parse_args()
    given, trials = str(arguments.corpus), arguments.trials
    sources = [Binary(), Nfcorpus(str(Path(given).resolve()) if Path(given).exists() else given)]
    table = Table()

    table.start(
        "Exchangeable systems fail at most 5% of the time, all gates together.",
        *("Scores", "Cases", "Gates", "Repeats", "Fails", "Goal", "Inconclusive", "Error"),
    )
    for source, cases, count in itertools.product(sources, (5, 22, 100, 500), (1, 6)):
        false_alarms(table, source, cases, count, 1, trials)
    for source in sources:
        false_alarms(table, source, 100, 1, 3, trials // 3)

    table.start(
        "A drop passes at most 5% of the time, and power is within 5 points of a paired t-test.",
        *("Scores", "System", "Cases", "Gates", "Repeats", "Drop", "Passes", "Goal"),
        *("Power", "t-test", "Shortfall", "Goal"),
    )
    settings = itertools.product(sources, (True, False), (100, 500), (1, 6), (0.04, 0.06))
    for source, noisy, cases, count, drop in settings:
        drops(table, source, cases, count, 1, drop, noisy, trials)
    for source in sources:
        drops(table, source, 100, 1, 3, 0.04, True, trials // 3)

    print(f"\nGoals missed: {table.missed}. CPU time: {time.process_time():.0f} s.")
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
