"""What a whole run costs, each figure beside another from the same machine and minute.

    python -m benchmarks.pipeline [small] [unchanged] [scaling] [baseline] [startup]

Exits 1 if a goal is missed. The data is made here, from a fixed seed.
"""

import json
import os
import random
import re
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import yaml

from benchmarks.measuring import Measured, fastest, measure, report
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.projects import JOB_EXECUTE
from rag_eval_pipeline_tests.support.repositories import ScratchRepository

TRIVIAL_JOB = """
import dagster as dg

@dg.op
def step(before=None):
    return 1

@dg.job(executor_def=dg.in_process_executor)
def trivial():
    step(step(step(step(step()))))
"""
WORDS = [
    "tea",
    "water",
    "leaf",
    "minute",
    "boil",
    "green",
    "cup",
    "steep",
    "plan",
    "price",
    "file",
    "folder",
    "backup",
    "limit",
    "team",
    "account",
    "restore",
    "version",
    "device",
    "share",
    "link",
    "region",
    "invoice",
    "month",
    "error",
    "support",
    "password",
    "key",
]


def write_suite(folder: Path, count: int, answers: bool, **top: object) -> None:
    """Replies from a file, so that the time is the pipeline's own and not a target's."""
    draw = random.Random(0)
    with (
        (folder / "cases.jsonl").open("w") as cases,
        (folder / "replies.jsonl").open("w") as replies,
    ):
        for number in range(count):
            pool = [f"d{id_}" for id_ in draw.sample(range(count * 4 + 50), 13)]
            case = {
                "id": f"q{number}",
                "question": f"Question {number}?",
                "relevant": draw.sample(pool, 3),
            }
            reply = {"id": case["id"], "sources": pool[:10]}
            if answers:
                case["answers"] = [" ".join(draw.choices(WORDS, k=12))]
                reply["answer"] = " ".join(draw.choices(WORDS, k=12))
            cases.write(json.dumps(case) + "\n")
            replies.write(json.dumps(reply) + "\n")
    suite = {"cases": "cases.jsonl", "target": {"type": "file", "path": "replies.jsonl"}}
    suite["gates"] = [{"metric": "nDCG@10", "max_drop": 0.02}]
    (folder / "rag-eval.yaml").write_text(yaml.safe_dump({"suites": {"bench": suite}, **top}))


def small(folder: Path) -> bool:
    """Each run is a new commit with a baseline and a gate, on an empty Dagster instance as in CI.

    The commands take turns, so that all of them meet the same load. The fastest of each counts.
    """
    repository, draw = ScratchRepository(folder), random.Random(0)
    write_suite(folder, 100, answers=False)
    (folder / "trivial.py").write_text(TRIVIAL_JOB)
    replies = {}
    for number, line in enumerate((folder / "replies.jsonl").read_text().splitlines()):
        ids = json.loads(line)["sources"]
        sources = [{"id": id_, "text": " ".join(draw.choices(WORDS, k=60))} for id_ in ids]
        replies[f"Question {number}?"] = {"answer": sources[0]["text"][:80], "sources": sources}

    def evaluate(*command: str) -> Measured:
        output, home = folder / "run.json", tempfile.mkdtemp(dir=folder)
        before = repository.git("rev-parse", "HEAD")
        repository.commit()
        measured = measure(*command, folder=folder, RAG_EVAL_HOME=home, RAG_EVAL_OUTPUT=str(output))
        found = json.loads(output.read_text())["suites"]["bench"]
        if (found["verdict"], found["baseline_sha"], found["case_count"]) != ("pass", before, 100):
            sys.exit(f"The run did not pass against its baseline:\n{measured.output[-2000:]}")
        return measured

    with JsonServer(lambda call: (200, replies[call.body["q"]])) as service:
        config = yaml.safe_load((folder / "rag-eval.yaml").read_text())
        target = {"type": "http", "url": service.url, "body": {"q": "{question}"}}
        config["suites"]["bench"]["target"] = target
        repository.commit({"rag-eval.yaml": yaml.safe_dump(config)})
        measure("rag-eval", "run", "--allow-no-baseline", folder=folder)
        rounds = [
            (
                measure("dagster", "job", "execute", "-f", "trivial.py", folder=folder),
                evaluate("rag-eval", "run"),
                evaluate("dagster", *JOB_EXECUTE),
            )
            for _ in range(5)
        ]
    trivial, *ours = (min(runs, key=lambda one: one.seconds) for runs in zip(*rounds, strict=True))
    met = []
    for name, run in zip(("rag-eval run", "dagster job execute"), ours, strict=True):
        ratio = run.seconds / trivial.seconds
        figure = f"{run} against {trivial}, {ratio:.2f} times"
        met.append(report(f"100 cases of an instant service, {name}", figure, ratio <= 1.5))
    return all(met)


def unchanged(folder: Path) -> bool:
    """Each run is a new commit on an empty Dagster instance, compared with the one before."""
    repository = ScratchRepository(folder)
    write_suite(folder, 500, answers=True)
    (folder / "trivial.py").write_text(TRIVIAL_JOB)

    def evaluate(number: int, **variables: str):
        repository.commit(message=str(number))
        home = str(folder / f"home-{number}")
        return measure("rag-eval", "run", folder=folder, RAG_EVAL_HOME=home, **variables)

    evaluate(0)
    ours = min((evaluate(number) for number in (1, 2, 3)), key=lambda one: one.seconds)
    trivial = fastest(3, "dagster", "job", "execute", "-f", "trivial.py", folder=folder)
    imports = evaluate(4, PYTHONPROFILEIMPORTTIME="1").output
    torch = re.search(r"\| +torch$", imports, re.MULTILINE) is not None
    ratio = ours.seconds / trivial.seconds
    figure = f"{ours} against {trivial}, {ratio:.2f} times; torch imported: {torch}"
    return report(
        "500 unchanged cases", figure, ratio <= 2.5 and not torch and "bert_f1" in ours.output
    )


def scaling(folder: Path) -> bool:
    """The second commit, so that the baseline is scored and compared as well."""
    runs = []
    for count in (5_000, 50_000):
        repository = ScratchRepository(folder / str(count))
        write_suite(repository.root, count, answers=False)
        for message in ("first", "second"):
            repository.commit(message=message)
            measured = measure("rag-eval", "run", folder=repository.root)
        runs.append(measured)
    small, large = runs
    ratio = large.seconds / small.seconds
    figure = f"{large} against {small}, {ratio:.1f} times"
    return report("50,000 cases against 5,000", figure, ratio <= 11 and large.peak_mib < 2048)


def baseline(folder: Path) -> bool:
    from rag_eval_pipeline_tests.support.s3_server import S3Server

    server = S3Server()
    os.environ.update(server.variables)
    few, many = (_requests_to_find(server, folder / str(count), count) for count in (20, 2000))
    server.stop()
    figure = f"{many} requests among 2,000 commits, {few} among 20"
    return report("Finding the baseline and the anchor on S3", figure, many <= few + 2)


def _requests_to_find(server, folder: Path, commits: int) -> int:
    from msgspec.structs import replace

    from rag_eval_pipeline.config import load_config
    from rag_eval_pipeline.stages.deciding.baselines import find_baseline
    from rag_eval_pipeline.stages.evaluation import Evaluation
    from rag_eval_pipeline.stages.publish.dashboard import rebuild_dashboard
    from rag_eval_pipeline.store.attempts import write_manifest
    from rag_eval_pipeline.store.ledger import Ledger, Record

    repository = ScratchRepository(folder)
    write_suite(folder, 10, answers=False, store=f"s3://{server.bucket}/{commits}")
    history = [repository.commit(message=str(number)) for number in range(commits + 1)]
    with Evaluation(load_config(folder)) as evaluation:
        attempts, store = evaluation.suites["bench"].scorer().attempts, evaluation.open_store()
        (attempt,) = attempts.ask_in_full(evaluation.commit()).attempts
        for sha in history[:-1]:
            write_manifest(store, replace(attempt, commit=sha))
            record = Record(timestamp=datetime.now(UTC), attempt=attempt.id)
            Ledger(store, "bench").add(sha, "pass", "main", record)
        rebuild_dashboard(evaluation)  # As the end of every run does.
        server.requests.clear()
        found = find_baseline(attempts, evaluation.commit())
    if (found.baseline.commit, found.anchors[0][1].commit) != (history[-2], history[0]):
        sys.exit("The wrong baseline or anchor was found.")
    return len(server.requests)


def startup(folder: Path) -> bool:
    ours = fastest(5, "rag-eval", "--help", folder=folder)
    theirs = fastest(5, "python", "-c", "import dagster", folder=folder)
    ratio = ours.seconds / theirs.seconds
    return report("rag-eval --help", f"{ours} against {theirs}, {ratio:.2f} times", ratio <= 1 / 3)


def main() -> int:
    parts = {part.__name__: part for part in (small, unchanged, scaling, baseline, startup)}
    # An installed package is compiled once, as Dagster is here, and not again by every run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    met = []
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            met.append(parts[name](Path(scratch)))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
