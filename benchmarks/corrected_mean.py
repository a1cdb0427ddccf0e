"""Measures how often the corrected interval from 30 reviewed answers covers people's mean.

    python -m benchmarks.corrected_mean [--store FOLDER] [--draws N]

The local judge grades FinanceBench's answers, and FinanceBench's own labels stand in for the
reviewer. For each system, a draw gives the cases new ids, which reshuffles the random sample, and
marks the first 30. Exits 1 if any system is covered in fewer than 90% of its draws.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from benchmarks.judge import PROJECT
from rag_eval_pipeline.metrics.base import ScoringContext, Trial
from rag_eval_pipeline.metrics.judged import REVIEWED_METRIC, answer_digest, as_reviewed
from rag_eval_pipeline.metrics.local_judge.judge import Local, LocalOptions
from rag_eval_pipeline.metrics.refusals import with_refusal_settled
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.progress import SILENT
from rag_eval_pipeline.records import Case, Reply, Score
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.verdict.corrected_mean import SAMPLE_SIZE, corrected_mean, in_sample_order
from rag_eval_pipeline.verdict.statistics import mean_interval

GOAL = 0.9


def judged_rows(path: Path, store: Path) -> list[dict]:
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    judge = Local(LocalOptions(), PROJECT, FolderStore(store), SILENT)
    replies = [with_refusal_settled(Reply(row["answer"])) for row in rows]
    trials = [
        Trial(Case("case", row["question"], tuple(row["answers"])), reply)
        for row, reply in zip(rows, replies, strict=True)
    ]
    found = make_metric(REVIEWED_METRIC).measure(trials, ScoringContext(judge=lambda: judge))
    return [
        row | {"reply": reply, "judged": judged}
        for row, reply, judged in zip(rows, replies, found, strict=True)
    ]


def draw(rows: list[dict], number: int):
    """The corrected mean, and the sample's own labels."""
    by_id = {f"{number}-{at}": row for at, row in enumerate(rows)}
    cases = in_sample_order(Case(id_, row["question"]) for id_, row in by_id.items())
    scores = []
    for place, case in enumerate(cases):
        row = by_id[case.id]
        marks = {answer_digest(row["reply"]): row["correct"]} if place < SAMPLE_SIZE else {}
        found = as_reviewed(Case("", "", reviewed_answers=marks), row["reply"], row["judged"])
        samples = (found.value,)
        scores.append(
            Score(case.id, REVIEWED_METRIC, "scored", *samples, samples, "", found.detail)
        )
    return corrected_mean(cases, scores), [score.value for score in scores[:SAMPLE_SIZE]]


def figures(rows: list[dict], draws: int) -> list[float]:
    truth = fmean(row["correct"] for row in rows)
    drawn = [draw(rows, number) for number in range(draws)]
    intervals = [found.interval for found, _ in drawn]
    return [
        fmean(low - 1e-9 <= truth <= high + 1e-9 for low, high in intervals),
        fmean(high - low for low, high in intervals),
        fmean(high - low for low, high in (mean_interval(own, 0, 1) for _, own in drawn)),
        fmean(abs(found.mean - truth) for found, _ in drawn),
        abs(drawn[0][0].judged - truth),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=PROJECT.parent / "shared/data")
    parser.add_argument("--store", type=Path, help="keeps the model's readings between runs")
    parser.add_argument("--draws", type=int, default=200)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = judged_rows(given.data / "financebench/answers.jsonl", given.store or Path(scratch))
    systems = defaultdict(list)
    for row in rows:
        systems[row["system"]].append(row)
    table = {name: figures(own, given.draws) for name, own in sorted(systems.items())}
    table["mean of the systems"] = list(map(fmean, zip(*table.values(), strict=True)))
    table["all answers as one set"] = figures(rows, given.draws)
    print("| System | Covered | Width | Width from the sample alone | Error | The judge's error |")
    print("|---|---|---|---|---|---|")
    for name, values in table.items():
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in values)} |")
    return int(min(values[0] for values in table.values()) < GOAL)


if __name__ == "__main__":
    sys.exit(main())
