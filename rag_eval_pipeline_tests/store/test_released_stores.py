"""Stores that earlier releases wrote. Every later release must open them: never edit a sample.

Commit c14811a wrote format_1, and commit 87c9136 wrote format_2.

The right document's ranks, by commit: first 1 1 2; better 1 1 1, run twice; failed 3 2 1;
accepted 2 1 1; unfinished 2 1 1, killed at its last case. Only rank 1 has the right answer.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from rag_eval_pipeline.defs.resources import _Stored
from rag_eval_pipeline.records import Case, Document, Outcome
from rag_eval_pipeline.stages.results import read_scores
from rag_eval_pipeline.store.attempts import finished_attempts
from rag_eval_pipeline.store.documents import read_document
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.store.ledger import Ledger
from rag_eval_pipeline.store.objects import Objects
from rag_eval_pipeline_tests.support.projects import CASES, DOCUMENTS, json_lines

MRR = {"first": 2.5 / 3, "better": 1, "failed": (1 / 3 + 1 / 2 + 1) / 3, "accepted": 2.5 / 3}


@pytest.fixture(params=["format_1", "format_2"])
def sample(request):
    return Path(__file__).parent / request.param


@pytest.fixture
def commits(sample, project, repository):
    """The sample's repository with a copy of its store; subject to SHA."""
    with (sample / "history.txt").open("rb") as history:
        subprocess.run(
            ["git", "fast-import", "--quiet"], cwd=project.root, stdin=history, check=True
        )
    repository.git("checkout", "-q", "-f", "main")
    shutil.copytree(sample / "store", project.store)
    # An untracked configuration leaves the work tree clean.
    config = (project.root / "rag-eval.yaml").read_text().replace("s3://sample", ".rag-eval")
    project.write("local.yaml", config)
    return dict(line.split() for line in repository.git("log", "--format=%s %H").splitlines())


def test_all_of_it_opens(sample, commits, tmp_path):
    store = FolderStore(sample / "store")
    ledger, objects = Ledger(store, "drinks"), Objects(store, tmp_path)
    standings = ledger.standings()
    states = {name: [one.state for one in standings[commits[name]].entries] for name in MRR}
    assert states == {
        "first": ["inconclusive"],
        "better": ["pass", "pass"],
        "failed": ["fail"],
        "accepted": ["fail", "accepted"],
    }
    assert ledger.read(standings[commits["accepted"]].acceptance).reason == "Twice as fast"
    for name, mean in MRR.items():
        record = ledger.read(standings[commits[name]].decisive)
        assert record.metrics["MRR"].mean == pytest.approx(mean)
        assert json.loads(store.get(record.reports["report.json"]))["commit_sha"] == commits[name]
        attempts = finished_attempts(store, "drinks", commits[name])
        assert record.attempt == attempts[-1].id
        for attempt in attempts:
            texts = {one.text for one in objects.get(attempt.corpus, Document)}
            assert texts == {one["text"] for one in DOCUMENTS}
            assert [one.id for one in objects.get(attempt.cases, Case)] == [c["id"] for c in CASES]
            assert [len(one.reply.sources) for one in objects.get(attempt.replies, Outcome)] == [
                3
            ] * 3
    for key in store.keys("objects"):
        assert list(objects.get(Path(key).name.partition(".")[0], object))

    values = {
        key: read_document(store, key, _Stored) for key in store.keys("assets") if ".json" in key
    }
    tables = {
        key: pq.read_table(store.root / one.table) for key, one in values.items() if one.table
    }
    scores = read_scores(tables[f"assets/drinks/retrieval_metrics/{commits['failed']}/latest.json"])
    assert [one.value for one in scores["MRR"].values()] == pytest.approx([1 / 3, 1 / 2, 1])


def test_its_history_and_reports_are_shown(project, commits):
    shown = project.rag_eval("history", "--config", "local.yaml").suite["commits"]
    assert [(row["commit"], row["verdict"], row["failed"], row["accepted"]) for row in shown] == [
        (commits["first"], "inconclusive", False, False),
        (commits["better"], "pass", False, False),
        (commits["failed"], "fail", True, False),
        (commits["accepted"], "fail", False, True),
    ]
    for name, mean in MRR.items():
        flags = ("--config", "local.yaml", "--export", "cases.parquet", "--markdown", name)
        assert project.rag_eval("report", commits[name], *flags).code == 0
        scores = pq.read_table(project.root / "cases.parquet")["MRR"].to_pylist()
        assert sum(scores) / 3 == pytest.approx(mean)
        (report,) = (project.root / name).iterdir()
        assert commits[name][:7] in report.read_text()


def test_a_commit_is_rescored_with_a_new_metric_and_two_are_compared(project, commits):
    config = project.root / "local.yaml"
    config.write_text(config.read_text().replace("Hit@3", "Hit@2"))
    rescored = project.run("--config", config, "--commit", commits["failed"], "--rescore")
    assert (rescored.code, rescored.suite["baseline_sha"]) == (1, commits["better"])
    means = [rescored.mean(name) for name in ("MRR", "Hit@2", "exact_match")]
    assert means == pytest.approx([MRR["failed"], 2 / 3, 1 / 3])

    compared = project.rag_eval("compare", commits["better"], commits["failed"], "--config", config)
    assert compared.code == 1
    assert {one["id"] for one in compared.suite["worse"]} == {"steep", "roast"}
    assert compared.suite["comparison"]["attempts"] == [2, 1]
    assert not (project.root / "asked.txt").exists()


def test_the_unfinished_attempt_resumes_even_after_pruning(project, commits):
    pruned = project.rag_eval("prune", "--keep", 0, "--idle", "--config", "local.yaml")
    assert pruned.suite["kept"][commits["unfinished"]] == "has an unfinished attempt"

    resumed = project.run("--config", "local.yaml")
    assert (project.root / "asked.txt").read_text() == "Where do cocoa pods grow?\n"
    assert (resumed.code, resumed.json["verdict"]) == (0, "pass")
    assert resumed.suite["baseline_sha"] == commits["accepted"]
    assert resumed.mean("MRR") == pytest.approx(2.5 / 3)


@pytest.mark.parametrize("sample", ["format_1"], indirect=True)
def test_runs_with_objects_in_parts_are_added_and_leave_it_as_it_was(project, repository, commits):
    store = FolderStore(project.store)
    kept = ("format.json", "objects", "attempts", "verdicts", "reports")
    before = {key: store.get(key) for key in store.keys("") if key.startswith(kept)}
    for count in (100, 101):
        more = [{"id": f"more-{n}", "text": "Tea. " * 200} for n in range(count)]
        sha = repository.commit({"corpus.jsonl": json_lines(DOCUMENTS + more)})
        finished = project.run("--config", "local.yaml", "--baseline", commits["accepted"])
        assert (finished.code, finished.suite["comparison"]["shared"]) == (0, 3)
    assert [attempt.format for attempt in finished_attempts(store, "drinks", sha)] == [2]
    assert {key: store.get(key) for key in before} == before


@pytest.mark.parametrize("sample", ["format_2"], indirect=True)
def test_a_later_format_is_refused_and_left_as_it_is(project, commits):
    project.write(".rag-eval/format.json", '{"format": 2}')
    before = FolderStore(project.store).keys("attempts")
    project.run("--config", "local.yaml").refused("has format 2", "Upgrade")
    assert FolderStore(project.store).keys("attempts") == before
    assert (project.store / "format.json").read_text() == '{"format": 2}'
