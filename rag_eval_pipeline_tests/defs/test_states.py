"""What Dagster records of a commit that passes, fails or cannot be evaluated."""

import contextlib
import json
import re
import shutil

import dagster as dg
import pytest
import yaml

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.defs import build_definitions
from rag_eval_pipeline.defs.partitions import COMMITS, sort_partitions
from rag_eval_pipeline.git import Repository
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.prerequisites import PROJECT

PER_COMMIT = ["upload_mapping", "retrieval_results", "retrieval_metrics", "comparison", "report"]


def evaluate(fresh_for):
    """Dagster keeps a job for each set of arguments, and each test has another configuration."""
    return build_definitions(load_config()).resolve_job_def("evaluate")


class Dagster:
    """Runs the job as the UI does, on an instance that lasts for the test."""

    def __init__(self, project, instance):
        self.project, self.instance = project, instance

    def run(self, partition, tags=None, **settings):
        self.instance.add_dynamic_partitions("commits", [partition])
        job = dg.build_reconstructable_job(
            "rag_eval_pipeline_tests.defs.test_states",
            "evaluate",
            reconstructable_args=(str(self.project.root),),
            reconstructor_working_directory=str(PROJECT),
        )
        tags = {"dagster/partition": partition, **(tags or {})}
        return dg.execute_job(job, self.instance, tags=tags, **settings)

    def state(self, commit, asset="report"):
        """By the function that Dagster's own lists use."""
        key = dg.AssetKey(["drinks", asset])
        status = self.instance.get_status_by_partition(key, [commit], COMMITS)[commit]
        return status and status.name

    def tags(self, result):
        return self.instance.get_run_by_id(result.run_id).tags

    @property
    def partitions(self):
        return self.instance.get_dynamic_partitions("commits")


@pytest.fixture
def dagster(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return Dagster(project, dg.DagsterInstance.ephemeral())


@pytest.fixture
def history(project, repository):
    return History(project, repository, size=4, gates=[{"metric": "Hit@1", "min": 1}])


def steps(result, kind):
    found = (event for event in result.all_events if event.event_type_value == f"STEP_{kind}")
    return [event.step_key.removeprefix("drinks__") for event in found]


def assets(*names):
    return [dg.AssetKey(["drinks", name]) for name in names]


def cause(result):
    return result.all_events[-1].job_failure_data.error.message


def stored_verdicts(project, commit):
    reports = sorted(project.store.glob(f"reports/{commit}/*report.json"))
    return [json.loads(report.read_text())["summary"]["verdict"] for report in reports]


def test_a_commit_that_passed_turns_red_when_it_fails_and_keeps_its_report(dagster, history):
    commit = history.commit()
    passed = dagster.run(commit)
    assert dagster.state(commit) == "MATERIALIZED"
    assert dagster.tags(passed)["rag-eval/verdict"] == "pass"
    assert dagster.tags(passed)["rag-eval/subject"] == "Change 1"

    history.set_replies(commit, broken=[2])
    failed = dagster.run(commit)
    assert (dagster.state(commit), dagster.state(commit, "comparison")) == (
        "FAILED",
        "MATERIALIZED",
    )
    assert dagster.tags(failed)["rag-eval/verdict"] == "fail"
    assert "Verdict: fail.\nHit@1 min 1: " in cause(failed)
    checks = {(one.partition, one.passed) for one in failed.get_asset_check_evaluations()}
    assert checks == {(commit, True), (commit, False)}
    (seen,) = failed.asset_observations_for_node("drinks__report")
    assert (seen.partition, seen.metadata["Hit@1"].value) == (commit, 0.75)
    assert (seen.metadata["verdict"].value, seen.metadata["subject"].value) == ("fail", "Change 1")
    assert stored_verdicts(dagster.project, commit) == ["pass", "fail"]


def test_only_the_report_of_an_error_is_red_and_a_retry_asks_again(dagster, history):
    commit = history.commit(failing=[1, 2])
    first = dagster.run(commit)
    assert steps(first, "FAILURE") == ["report"]
    assert "2 of 4 cases" in cause(first)
    (asked,) = first.asset_materializations_for_node("drinks__ask")
    assert "2 of 4 cases got no reply. 'q1': HTTP 500" in asked.metadata["error"].value
    assert [dagster.state(commit, one) for one in PER_COMMIT] == [*["MATERIALIZED"] * 4, "FAILED"]
    assert dagster.tags(first)["rag-eval/verdict"] == "error"

    history.set_replies(commit)
    from_failure = dg.ReexecutionOptions.from_failure(first.run_id, dagster.instance)
    second = dagster.run(commit, dagster.tags(first), reexecution_options=from_failure)
    assert dagster.state(commit) == "MATERIALIZED"
    assert dagster.tags(second)["rag-eval/verdict"] == "pass"
    assert stored_verdicts(dagster.project, commit) == ["error", "pass"]


def test_a_step_that_went_wrong_is_red_in_a_run_without_the_report(dagster, history):
    commit = history.commit(failing=[1, 2])
    dagster.run(commit, asset_selection=assets("cases", "upload_mapping", "retrieval_results"))
    assert dagster.state(commit, "retrieval_results") == "FAILED"


def test_the_report_alone_does_not_republish_a_superseded_pass(dagster, history):
    commit = history.commit()
    assert dagster.run(commit).success
    history.set_replies(commit, broken=[2])
    dagster.run(commit, asset_selection=assets("upload_mapping", "retrieval_results"))
    dagster.run(commit, asset_selection=assets("report"))
    assert dagster.state(commit) == "FAILED"
    assert stored_verdicts(dagster.project, commit) == ["pass", "fail"]


def test_the_report_alone_heeds_strict(dagster, history):
    history.configure(gates=["default"])
    commit = history.commit()
    assert dagster.tags(dagster.run(commit))["rag-eval/verdict"] == "inconclusive"
    assert dagster.run(commit, asset_selection=assets("report")).success
    strict = {"resources": {"rag_eval": {"config": {"strict": True}}}}
    assert not dagster.run(commit, asset_selection=assets("report"), run_config=strict).success


def test_the_report_alone_without_replies_keeps_each_commits_colour(dagster, history):
    commits = history.commit(), history.commit(broken=[0]), history.commit()
    for commit in commits[:2]:
        dagster.run(commit)
    for folder in ("attempts", "assets"):
        shutil.rmtree(dagster.project.store / folder)
    for commit in commits:
        dagster.run(commit, asset_selection=assets("report"))
    assert [dagster.state(commit) for commit in commits] == ["MATERIALIZED", "FAILED", "FAILED"]
    verdicts = [stored_verdicts(dagster.project, commit) for commit in commits]
    assert verdicts == [["pass"], ["fail"], []]


@pytest.mark.parametrize("from_dagster", [False, True])
def test_a_commit_that_deletes_labelled_documents_leaves_a_report_and_a_point(
    dagster, project, repository, from_dagster
):
    documents = [{"id": f"d{n}", "text": f"word{n}"} for n in range(50)]
    cases = [{"question": f"word{n}", "relevant": [f"d{n}"]} for n in range(50)]
    project.write("cases.jsonl", cases)
    project.configure()
    for kept in (documents, documents[12:]):
        project.write("corpus.jsonl", kept)
        repository.git("add", "-A")
        commit = repository.commit()
        went_well = dagster.run(commit).success if from_dagster else project.run().code == 0
    assert not went_well and stored_verdicts(project, commit) == ["error"]
    (page,) = project.store.glob(f"reports/{commit}/*report.html")
    assert "12 of the 50 labelled documents are missing" in page.read_text()
    assert page.name in (project.store / "index.html").read_text()


def test_failed_cases_within_the_allowance_fail_no_step(dagster, history):
    history.configure(gates=[{"metric": "Hit@1", "min": 0.5}], max_errors=1)
    assert dagster.run(history.commit(failing=[1])).success


@pytest.mark.parametrize("raise_on_error", [False, True])
def test_in_process_the_report_of_an_error_is_written_and_red(
    dagster, history, repository, raise_on_error
):
    commit = repository.commit(message="It has no file of replies")
    dagster.instance.add_dynamic_partitions("commits", [commit])
    with pytest.raises(dg.Failure) if raise_on_error else contextlib.nullcontext():
        evaluate(None).execute_in_process(
            instance=dagster.instance, partition_key=commit, raise_on_error=raise_on_error
        )
    assert dagster.state(commit) == "FAILED"
    assert stored_verdicts(dagster.project, commit) == ["error"]


def test_a_retry_of_a_step_whose_input_was_never_made_ends(dagster, history):
    dagster.project.write("cases.jsonl", "{ not a case")
    commit = history.commit()
    first = dagster.run(commit)
    assert dagster.tags(first)["rag-eval/verdict"] == "error"
    alone = dg.ReexecutionOptions(first.run_id, step_selection=["drinks__comparison"])
    assert "is not in" in cause(dagster.run(commit, reexecution_options=alone))


def test_a_pass_on_a_few_cases_turns_no_commit_green(dagster, history, monkeypatch):
    commit = history.commit(broken=[3])
    monkeypatch.setenv("RAG_EVAL_LIMIT", "2")
    assert dagster.run(commit).success
    assert dagster.state(commit) is None


def test_the_verdict_of_several_suites_is_the_worst(dagster, history):
    commit = history.commit(broken=[0])
    config = yaml.safe_load((dagster.project.root / "rag-eval.yaml").read_text())
    config["suites"]["lenient"] = config["suites"]["drinks"] | {"gates": []}
    dagster.project.write("rag-eval.yaml", json.dumps(config))
    tags = dagster.tags(dagster.run(commit))
    names = ("", "/drinks", "/lenient")
    assert [tags[f"rag-eval/verdict{name}"] for name in names] == ["fail", "fail", "pass"]


def test_a_short_sha_or_a_branch_is_refused_with_the_full_sha(dagster, history):
    commit = history.commit()
    for typed in (commit[:8], "main"):
        assert f"another name for {commit}" in cause(dagster.run(typed))
        assert (dagster.partitions, dagster.state(commit)) == ([commit], None)
    assert stored_verdicts(dagster.project, commit) == []


@pytest.mark.parametrize(
    ("typed", "tags", "said", "stays"),
    [
        ("mian", {}, "The partition 'mian' was removed", False),
        ("f" * 40, {}, "Fetch it.*'Delete partitions'", True),
        ("main", {"dagster/backfill": "b"}, "another name for.*'Delete partitions'", True),
    ],
)
def test_a_wrong_partition_goes_or_says_how_to_remove_it(
    dagster, history, typed, tags, said, stays
):
    history.commit()
    result = dagster.run(typed, tags)
    assert re.search(said, cause(result))
    assert steps(result, "SUCCESS") == ["cases"]
    assert (typed in dagster.partitions) == stays


def test_partitions_are_put_in_the_order_of_their_commits(repository):
    first, second, third = (repository.commit(message=str(number)) for number in range(3))
    instance = dg.DagsterInstance.ephemeral()
    for key in (f"{third}-dirty", third, "gone", first, second):
        instance.add_dynamic_partitions("commits", [key])
    sort_partitions(instance, Repository(repository.root))
    wanted = ["gone", first, second, third, f"{third}-dirty"]
    assert instance.get_dynamic_partitions("commits") == wanted
