"""Counts the labels that `rag-eval review` needs to clear a better system that old labels fail.

    python -m benchmarks.review_queue [--folder FOLDER]

The golden set is nfcorpus's, cut down to BM25's top ten, and the gate is nDCG@10 with a max_drop
of 0.02. Hybrid search fails it. nfcorpus's own labels then stand in for the reviewer, and the
verdict is read after every ten. A figure is the count from which it stays at pass for 50 more.
Exits 1 if the product's order needs more than 250.
"""

import argparse
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.nfcorpus_dense import LOCAL_COPY
from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.inputs.label_file import Reviewer
from rag_eval_pipeline.review.label_book import Change, OwnLabel
from rag_eval_pipeline.review.session import ReviewSession
from rag_eval_pipeline.review.stored_run import ReviewEvaluation, StoredRun
from rag_eval_pipeline.stages.evaluation import Evaluation

GOAL, STEP, STAYS = 250, 10, 50


def configure(folder: Path, corpus: str, cases: str | None) -> Path:
    suites = {
        name: {
            "corpus": corpus,
            **({"cases": cases} if cases else {}),
            "target": {"type": "reference", "retriever": name},
            "metrics": ["nDCG@10"],
            "gates": [{"metric": "nDCG@10", "max_drop": 0.02}],
        }
        for name in ("bm25", "hybrid")
    }
    (folder / "rag-eval.yaml").write_text(json.dumps({"suites": suites}))
    return folder / "rag-eval.yaml"


def ask_both(config: Path):
    """nfcorpus's cases, and each system's top ten for each."""
    with Evaluation(load_config(config)) as evaluation:
        tops = {}
        for name, pipeline in evaluation.suites.items():
            attempts = pipeline.scorer().attempts
            cases, pool = attempts.suite.cases, attempts.ask_in_full(evaluation.commit())
            outcomes = attempts.replies(pool.attempts[0]).of(cases)
            tops[name] = {
                id_: [source.id for source in own[0].reply.sources] for id_, own in outcomes.items()
            }
        return cases, tops


def write_golden_set(path: Path, cases, top, with_zeros: bool) -> None:
    rows = []
    for case in cases:
        grades = {id_: case.relevant.get(id_, 0) for id_ in top[case.id]}
        relevant = {id_: grade for id_, grade in grades.items() if grade or with_zeros}
        if any(grades.values()):
            rows.append({"id": case.id, "question": case.question, "relevant": relevant})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def labels_needed(config: Path, truth, with_assessor: bool, rank_of=None) -> tuple[int, str, int]:
    """The length of the queue, the verdict before any label, and the labels needed."""
    config.with_name("golden.review-labels.jsonl").unlink(missing_ok=True)
    with ReviewEvaluation(load_config(config)) as evaluation:
        run = StoredRun(evaluation, ("bm25", "hybrid"))
        with closing(
            ReviewSession(run, Reviewer("nfcorpus"), ordered_by_model=with_assessor)
        ) as session:
            subjects = [item.subject for item in session.queue.still_open([])]
            if rank_of:
                subjects.sort(key=lambda subject: (rank_of(subject), subject.case))
            before, passing_since = session.outlook().verdict, len(subjects) + 1
            for count, subject in enumerate(subjects, 1):
                grade = truth[subject.case].get(subject.document, 0)
                session.apply(Change(subject, OwnLabel(str(count), grade)))
                if count % STEP == 0:
                    passes = session.outlook().verdict == "pass"
                    passing_since = min(passing_since, count) if passes else len(subjects) + 1
                    if count >= passing_since + STAYS:
                        break
            return len(subjects), before, passing_since


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", default=LOCAL_COPY if LOCAL_COPY.exists() else "beir:nfcorpus")
    parser.add_argument("--folder", type=Path, help="keeps the assessor's grades between runs")
    given = parser.parse_args()
    corpus = str(Path(given.corpus).resolve() if Path(given.corpus).exists() else given.corpus)
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        cases, tops = ask_both(configure(folder, corpus, None))
        truth = {case.id: case.relevant for case in cases}
        config, needed = configure(folder, corpus, "golden.jsonl"), []

        def rank_of(subject) -> int:
            lists = (top[subject.case] for top in tops.values())
            return min(ids.index(subject.document) for ids in lists if subject.document in ids)

        print(
            "| Golden set | Order | Unlabelled | Verdict | Labels to pass |\n|---|---|---|---|---|"
        )
        for with_zeros, order, *how in (
            (True, "the product's", True),
            (True, "--no-assessor", False),
            (True, "by rank", False, rank_of),
            (False, "the product's", True),
        ):
            write_golden_set(folder / "golden.jsonl", cases, tops["bm25"], with_zeros)
            length, verdict, count = labels_needed(config, truth, *how)
            needed.append(count)
            golden = "every grade" if with_zeros else "only relevant results"
            print(f"| {golden} | {order} | {length:,} | {verdict} | {count} |", flush=True)
    return int(needed[0] > GOAL)


if __name__ == "__main__":
    sys.exit(main())
