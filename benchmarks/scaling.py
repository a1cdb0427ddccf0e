"""Times each feature at its usual size and at ten times that size.

    python -m benchmarks.scaling [FEATURE ...] [--times 1] [--repeats 2]

Each feature's function below says what is timed, and its size is in FEATURES. The work runs in
this process on a fresh copy of a made-up project, with a real store and git, and must show that the
feature took effect. No timing includes imports or Dagster's start-up, which would hide the growth.
The figure is processor time, git's included, and the least of the repeats. `--times` multiplies
both sizes. Exits 1 if ten times the size takes more than 11 times as long.
"""

import argparse
import gc
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from benchmarks.measuring import report
from benchmarks.scaling_projects import (
    NO_DROP,
    SUITE,
    case,
    commit,
    make_project,
    paragraphs,
    reply,
    run,
    sentence,
)
from rag_eval_pipeline.collector import collect_rarely
from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.inputs.label_file import Reviewer
from rag_eval_pipeline.reports.files import DATA_KIND
from rag_eval_pipeline.review.label_book import Change, OwnLabel
from rag_eval_pipeline.review.session import ReviewSession
from rag_eval_pipeline.review.stored_run import ReviewEvaluation, StoredRun
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.publish.dashboard import rebuild_dashboard
from rag_eval_pipeline.store.attempts import finished_attempts, write_manifest
from rag_eval_pipeline.store.ledger import Ledger
from rag_eval_pipeline_tests.support.assessors import grading
from rag_eval_pipeline_tests.support.in_memory import scripted
from rag_eval_pipeline_tests.support.projects import Project
from rag_eval_pipeline_tests.support.repositories import ScratchRepository

MOST_GROWTH = 11

# The timed work, on a copy of the prepared project. It returns whether the feature took effect.
Work = Callable[[Project], object]


def two_commits(folder: Path, count: int, cases: list[dict], replies=reply, **suite) -> None:
    """An evaluated commit, and after it one that misses three times as often."""
    project = make_project(folder, count, cases, **suite)
    commit(project, (replies(number, count, "old") for number in range(count)))
    run(project)
    commit(project, (replies(number, count, "new", 0.3) for number in range(count)))


def confirming(folder: Path, count: int) -> Work:
    """A run with `confirm`, where a fifth of the cases toss a coin and one in twenty broke."""
    cases = [case(n) for n in range(count)]
    project = make_project(folder, count, cases, confirm=True, target={"type": "reference"})

    def system(seed: int):
        toss = random.Random(seed).getrandbits
        return scripted(lambda at, n: toss(1) if n % 5 == 0 else at == old or n % 20 != 1)

    old = commit(project)
    run(project, system(0))
    commit(project)
    return lambda copy: run(copy, system(1)).extra_calls


def groups(folder: Path, count: int) -> Work:
    """A run against a baseline, with the cases in groups of five."""
    two_commits(folder, count, [case(n, group=f"g{n // 5}") for n in range(count)])
    return lambda copy: "groups" in run(copy).gates[0].message


def checks(folder: Path, count: int) -> Work:
    """A run against a baseline, with four checks a case, a function as a metric, and a budget."""

    def answered(number: int, *given: object) -> dict:
        leak = " 078-05-1120" * (number % 50 == 0 and "new" in given)
        return reply(number, *given, answer=" ".join(paragraphs(number)) + leak, latency_ms=number)

    Project(folder).write(
        "mine.py", "def words(case, reply):\n    return len(reply.answer.split())"
    )
    own = [
        {"must_contain": paragraphs(n)[:1], "forbidden": [f"d{(n + 1) % count}"]}
        for n in range(count)
    ]
    two_commits(
        folder,
        count,
        [case(number, **labels) for number, labels in enumerate(own)],
        answered,
        checks={"must_not_match": [r"\b\d{3}-\d{2}-\d{4}\b"], "must_not_contain": ["secret"]},
        metrics=[{"name": "words", "function": "mine.py:words"}],
        gates=[
            {"metric": "words", "max": 99},
            {"metric": "latency_ms", "percentile": 95, "max": 9},
        ],
    )
    return lambda copy: any(gate.reasons for gate in run(copy).gates)


def importing(folder: Path, count: int) -> Work:
    """`cases import` of a table and of OpenTelemetry's spans, keeping one question in twenty."""
    draw, project = random.Random(0), Project(folder)
    asked = [sentence(str(int(count * draw.random() ** 3))) for _ in range(count)]
    rows = [{"question": one, "answer": sentence(one, 40)} for one in asked]
    project.write(
        "log.jsonl", [row | {"feedback": draw.choice([1, -1, None])} for row in rows[::2]]
    )

    def span(trace: int, name: str, attributes: dict, **more: str) -> dict:
        listed = [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()]
        return {"traceId": f"t{trace}", "spanId": f"{name}{trace}", "attributes": listed, **more}

    def trace(number: int, row: dict) -> dict:
        root = {"input.value": row["question"], "output.value": row["answer"]}
        search = {"retrieval.documents.0.document.id": f"d{number}"}
        spans = [span(number, "a", root), span(number, "b", search, parentSpanId=f"a{number}")]
        return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}

    project.write("traces.jsonl", [trace(*one) for one in enumerate(rows[1::2])])
    command = ("cases", "import", "log.jsonl", "traces.jsonl", "--count", count // 20)
    return lambda copy: copy.rag_eval(*command).json["counts"]["logged"] == count


def unlabelled(folder: Path, count: int) -> Work:
    """A run on bare questions against a baseline. A scripted assessor stands in for the model."""
    cases = [{"id": one["id"], "question": one["question"]} for one in map(case, range(count))]
    gates = [{"metric": "assessed_relevance@2", "max_drop": 0.02}]
    two_commits(
        folder,
        count,
        cases,
        metrics=[gates[0]["metric"]],
        gates=gates,
        **grading(fully=["bada", "kilo"]),
    )
    return lambda copy: (found := run(copy)).gates[0].cases and found.comparison.replies.changed


def review(folder: Path, count: int) -> Work:
    """`review` without the assessor: the queue, the page's state, one label and the new verdict."""
    two_commits(folder, count, [case(n) for n in range(count)])
    run(Project(folder))

    def work(copy: Project) -> bool:
        with ReviewEvaluation(load_config(copy.root)) as evaluation:
            session = ReviewSession(
                StoredRun(evaluation), Reviewer("bench"), ordered_by_model=False
            )
            with closing(session):
                session.apply(Change(session.state().waiting[0].subject, OwnLabel("first", 1)))
                return session.outlook().gates and len(session.queue.items) > 10 * count

    return work


def ranking(folder: Path, count: int, sides: int = 4) -> Work:
    """`compare` of a suite's variants, each of them read from a file of replies."""
    variants = {f"v{side}": {"path": f"v{side}.jsonl"} for side in range(1, sides)}
    project = make_project(folder, count, [case(n) for n in range(count)], variants=variants)
    for name, variant in variants.items():
        project.write(variant["path"], (reply(number, count, name) for number in range(count)))
    commit(project, (reply(number, count, "first") for number in range(count)))
    return lambda copy: (
        len(copy.rag_eval("compare", SUITE).json["rankings"][SUITE]["sides"]) == sides
    )


def sides(folder: Path, count: int) -> Work:
    """The same on 200 cases, with more sides."""
    return ranking(folder, 200, count)


def patterns(folder: Path, count: int) -> Work:
    """A run in which only the start of each document is found, with its passages in the report."""

    def with_texts(number: int, count: int, system: str, *misses: float) -> dict:
        row, kept = reply(number, count, "same"), 1 if system == "new" else 3
        texts = ("\n\n".join(paragraphs(int(id_[1:]))[:kept]) for id_ in row["sources"])
        sources = zip(row["sources"], texts, strict=True)
        return row | {"sources": [{"id": id_, "text": text} for id_, text in sources]}

    cases = [case(n, required_evidence=paragraphs(n)[-1:]) for n in range(count)]
    gates = [{"metric": "retrieval_coverage", "max_drop": 0.02}, *NO_DROP]
    two_commits(folder, count, cases, with_texts, gates=gates)
    return lambda copy: run(copy).patterns


def long_history(folder: Path, count: int) -> tuple[str, list[str]]:
    """So many commits on main, of 20 cases. The tip has no run, nor has the second commit.

    Returns that one, which is better than all others, and those from the fifth to before the tip.
    """
    project = make_project(folder, 20, [case(n) for n in range(20)])
    usual = [reply(number, 20, "same", 0.9) for number in range(20)]
    commit(project, usual)
    run(project)
    gain = commit(project, (reply(number, 20, "same", 0) for number in range(20)))
    commit(project, usual)
    run(project)
    ScratchRepository(folder).commit()
    run(project)
    # The later commits get copies of the fourth one's attempt, verdict and report.
    stream = "commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 0\n"
    script = f"{stream}from refs/heads/main^0\n{stream * (count - 4)}"
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=script.encode(), check=True)
    last, *copies, _ = ScratchRepository(folder).git("rev-list", "--reverse", "main").split()[3:]
    with Evaluation(load_config(folder)) as evaluation:
        ledger = Ledger(store := evaluation.open_store(), SUITE)
        (attempt,) = finished_attempts(store, SUITE, last)
        record = ledger.read(ledger.standings()[last].shown)
        report = store.get(record.reports[DATA_KIND])
        for parent, sha in zip([last, *copies], copies, strict=False):
            write_manifest(store, replace(attempt, commit=sha))
            keys = {kind: key.replace(last, sha) for kind, key in record.reports.items()}
            store.put(keys[DATA_KIND], report.replace(last.encode(), sha.encode()))
            own = replace(record, baseline=parent, previous=parent, follows=[parent], reports=keys)
            ledger.add(sha, "pass", "main", own)
        rebuild_dashboard(evaluation)
    return gain, copies


def history(folder: Path, count: int) -> Work:
    """A run after so many evaluated commits on main, an old commit's, and `history`."""
    _, copies = long_history(folder, count)

    def work(copy: Project) -> bool:
        is_held = run(copy).baseline_sha == copies[-1]
        is_held &= run(copy, ref=copies[10]).baseline_sha == copies[9]
        return is_held and copies[-1] in copy.rag_eval("history").stdout

    return work


def old_gain(folder: Path, count: int) -> Work:
    """The first run of an old commit that turns every later one red, each with a new report."""
    gain, copies = long_history(folder, count)
    return lambda copy: (
        run(copy, ref=gain).verdict == "pass"
        and copy.rag_eval("history").suite["commits"][-1]["since"] not in (None, copies[-1])
    )


# Each feature's usual size, and what that counts.
FEATURES = {
    confirming: (100, "cases"),
    groups: (200, "cases"),
    checks: (200, "cases"),
    importing: (2000, "logged questions"),
    unlabelled: (100, "cases"),
    review: (100, "cases"),
    ranking: (200, "cases"),
    sides: (3, "sides"),
    patterns: (100, "cases"),
    history: (200, "commits"),
    old_gain: (200, "commits"),
}


def processor_time() -> float:
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


def timed(work: Work, prepared: Path) -> float:
    copy = Project(shutil.copytree(prepared, prepared.with_name("copy")))
    gc.collect()
    started = processor_time()
    took_effect = work(copy)
    seconds = processor_time() - started
    if not took_effect:
        sys.exit(f"{work.__qualname__} did not do what it is meant to time.")
    shutil.rmtree(copy.root)
    return seconds


def measure(feature: Callable[[Path, int], Work], times: int, repeats: int) -> bool:
    usual, unit = FEATURES[feature]
    sizes = (times * usual, times * usual * 10)
    with tempfile.TemporaryDirectory() as scratch:
        works = {(at := Path(scratch, str(size))): feature(at, size) for size in sizes}
        # The sizes take turns, so that both meet the same noise.
        rounds = [[timed(work, at) for at, work in works.items()] for _ in range(repeats)]
    small, large = map(min, zip(*rounds, strict=True))
    what = f"{feature.__name__}, {sizes[1]:,} {unit} against {sizes[0]:,}"
    figure = f"{large:.2f} s against {small:.2f} s, {large / small:.1f} times"
    return report(what, figure, large <= MOST_GROWTH * small)


def main() -> int:
    named = {feature.__name__: feature for feature in FEATURES}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=", ".join(named))
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=2)
    given = parser.parse_args()
    if unknown := set(given.features) - set(named):
        parser.error(f"there is no feature {', '.join(unknown)}; choose from {', '.join(named)}")
    collect_rarely()
    met = [measure(named[name], given.times, given.repeats) for name in given.features or named]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
