"""The shipped configuration with real Redis, PostgreSQL and MinIO, a daemon and two workers."""

import json
from collections import Counter

import pytest

from rag_eval_pipeline.config import S3Config
from rag_eval_pipeline.store.attempts import finished_attempts
from rag_eval_pipeline.store.ledger import Ledger
from rag_eval_pipeline.store.s3 import S3Store
from rag_eval_pipeline_tests.support.cluster import kill, running_cluster
from rag_eval_pipeline_tests.support.minio import BUCKET, running_minio
from rag_eval_pipeline_tests.support.servers import wait_for

pytestmark = pytest.mark.slow

# Where each commit ranks the right document, for the four cases.
RANKS = [
    *([1, 1, 1, 1], [1, 1, 1, 2], [1, 1, 2, 2], [1, 1, 1, 3], [1, 2, 2, 2], [1, 1, 1, 4]),
    *([5, 5, 5, 5], [1, 1, 3, 3], [1, 1, 2, 3], [1, 1, 1, 5], [1, 1, 2, 4], [1, 1, 2, 5]),
    [1, 1, 1, 1],
]
KILLED, FAILING, HANGING = 2, 6, 12
# It waits at its last case for as long as a file named after the commit is there.
SYSTEM = """\
import os, pathlib, time

def answer(question):
    case, hold = int(question), pathlib.Path({signals!r}, "hold-{number}")
    if case == 3 and hold.exists():
        hold.with_name(f"waiting-{number}-{{os.getpid()}}").touch()
        while hold.exists():
            time.sleep(0.1)
    return {{"sources": [*(f"x{{n}}" for n in range({ranks}[case] - 1)), f"d{{case}}"]}}
"""


class System:
    def __init__(self, project, repository, signals):
        self.repository, self.signals, self.commits = repository, signals, []
        signals.mkdir()
        cases = [{"id": f"q{n}", "question": str(n), "relevant": [f"d{n}"]} for n in range(4)]
        project.write("cases.jsonl", cases)
        self.suite = {
            "corpus": None,
            "target": {
                "type": "python",
                "function": "system:answer",
                "launch": {},
                "timeout": 900,
                "concurrency": 1,
            },
            "metrics": ["MRR"],
            "gates": [{"metric": "MRR", "min": 0.5}],
        }
        sensor = {"interval_seconds": 1, "max_commits": 20}
        project.configure({"store": f"s3://{BUCKET}/rag", "sensor": sensor}, **self.suite)
        repository.git("add", "rag-eval.yaml", "cases.jsonl")

    def commit(self):
        number = len(self.commits)
        text = SYSTEM.format(signals=str(self.signals), number=number, ranks=RANKS[number])
        self.commits.append(self.repository.commit({"system.py": text}))
        return self.commits[-1]

    def hold(self, number):
        (self.signals / f"hold-{number}").touch()

    def wait_until_held(self, number, runs=1):
        def held():
            return len(list(self.signals.glob(f"waiting-{number}-*"))) >= runs

        wait_for(held, f"commit {number} to be asked", 600)

    def release(self, number):
        (self.signals / f"hold-{number}").unlink()


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as variables:
        yield variables


@pytest.fixture
def store(aws, monkeypatch):
    for name, value in aws.items():
        monkeypatch.setenv(name, value)
    store = S3Store(f"s3://{BUCKET}/rag", S3Config())
    for key in store.keys(""):
        store.delete(key)
    return store


@pytest.fixture
def system(project, repository, tmp_path):
    return System(project, repository, tmp_path / "signals")


def whole_reports(store, commit):
    """Each verdict's report, having checked that every file it names is there."""
    ledger, reports = Ledger(store, "drinks"), []
    for entry in ledger.standings()[commit].entries:
        files = ledger.read(entry).reports
        assert {"report.json", "report.md", "junit.xml"} <= files.keys()
        assert all(store.get(key) for key in files.values())
        reports.append(json.loads(store.get(files["report.json"])))
    return reports


def test_twelve_commits_score_as_on_one_machine_though_runs_are_lost(
    system, project, store, aws, tmp_path
):
    first = system.commit()
    system.hold(KILLED)
    system.hold(HANGING)
    with running_cluster(tmp_path / "cluster", project.root, aws) as cluster:
        workers = {name: cluster.start_worker(name) for name in ("one", "two")}
        cluster.start_daemon()
        wait_for(lambda: cluster.runs(first), "the sensor", 600)
        # No machine's clone holds these yet.
        commits = [first, *(system.commit() for _ in RANKS[1:])]

        def finished(commit, count=1):
            return sum(run.is_finished for run in cluster.runs(commit)) >= count

        # A later commit overtakes the held one, and then the held one's machine dies.
        system.wait_until_held(KILLED)
        wait_for(lambda: finished(commits[KILLED + 1]), "the next commit", 600)
        wait_for(lambda: store.keys(f"unfinished/drinks/{commits[KILLED]}"), "its first replies")
        kill(workers[cluster.worker_of(cluster.runs(commits[KILLED])[0])])
        system.release(KILLED)
        cluster.start_worker("three")

        # A thirteenth run hangs, until it has had the longest time allowed.
        system.wait_until_held(HANGING)
        (hanging,) = cluster.runs(commits[HANGING])
        limits = {"dagster/max_runtime": "1", "dagster/max_retries": "0"}
        cluster.instance.add_run_tags(hanging.run_id, limits)
        wait_for(lambda: finished(commits[HANGING]), "the hanging run to be stopped", 600)
        assert commits[HANGING] not in Ledger(store, "drinks").standings()
        system.release(HANGING)
        wait_for(lambda: finished(commits[HANGING], 2), "the sensor's second try", 600)

        wait_for(lambda: finished(commits[KILLED], 2), "the lost run's retry", 600)
        wait_for(lambda: all(map(finished, commits)), "every commit", 600)
        runs = [cluster.runs(commit) for commit in commits]
        lost, retry = runs[KILLED]
        retried_steps = {one.step_key for one in cluster.instance.get_run_step_stats(retry.run_id)}

    assert (lost.status.value, retry.status.value) == ("FAILURE", "SUCCESS")
    assert retry.parent_run_id == lost.run_id
    assert "drinks__ask" in retried_steps and "drinks__cases" not in retried_steps
    (failed,) = runs[FAILING]
    assert (failed.status.value, failed.tags["dagster/will_retry"]) == ("FAILURE", "false")
    assert [run.status.value for run in runs[HANGING]] == ["FAILURE", "SUCCESS"]
    assert whole_reports(store, commits[HANGING])
    for number in set(range(12)) - {KILLED, FAILING}:
        assert [run.status.value for run in runs[number]] == ["SUCCESS"]
    (resumed,) = finished_attempts(store, "drinks", commits[KILLED])
    assert len(resumed.resumed) == 1

    project.configure({"store": str(tmp_path / "alone")}, **system.suite)
    for number, commit in enumerate(commits[:12]):
        alone = project.run("--commit", commit)
        reports = whole_reports(store, commit)
        assert reports
        for report in reports:
            # One that overtook its parent gets a new report only if that changes its verdict.
            assert report["summary"]["baseline_sha"] in (commits[:number] or [None])
            assert report["commit_sha"] == commit
            assert report["summary"]["metrics"] == alone.suite["metrics"]
            assert report["summary"]["verdict"] == alone.suite["verdict"]
        assert alone.mean("MRR") == pytest.approx(sum(1 / rank for rank in RANKS[number]) / 4)
        assert alone.code == (number == FAILING)


def test_two_runs_of_one_commit_at_once_leave_a_whole_result(system, project, store, tmp_path):
    system.commit()
    commit = system.commit()
    system.hold(1)
    homes = (str(tmp_path / name) for name in ("one", "two"))
    both = [project.start("rag-eval", "run", RAG_EVAL_HOME=home) for home in homes]
    try:
        system.wait_until_held(1, runs=2)
    finally:
        system.release(1)
        said = [run.communicate()[1] for run in both]

    assert [run.returncode for run in both] == [0, 0], said
    means = [one["summary"]["metrics"]["MRR"]["mean"] for one in whole_reports(store, commit)]
    assert means == [3.5 / 4] * 2
    attempts = finished_attempts(store, "drinks", commit)
    assert Counter((one.requests, one.errors) for one in attempts) == {(4, 0): 2}
    assert not store.keys("unfinished")
    assert project.run("--rescore").mean("MRR") == 3.5 / 4
