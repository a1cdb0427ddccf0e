"""Every way of running reaches the same verdict, from the assets' inputs, scoring once."""

import json
import shutil
from collections import Counter

import dagster as dg
import pytest

from rag_eval_pipeline import evaluate
from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.defs import build_definitions
from rag_eval_pipeline.metrics.ranking import Hit
from rag_eval_pipeline.verdict import comparison
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.projects import DOCUMENTS, JOB_EXECUTE
from rag_eval_pipeline_tests.support.rag_service import RagService, Raw

GATES = [
    {"metric": "Hit@1", "max_drop": 0.02},
    {"metric": "Hit@1", "max_worse": 8},
    {"metric": "Hit@1", "min": 0.7},
    {"metric": "Hit@1", "min": 1, "each": True, "tag": "critical"},
    {"metric": "Hit@1", "max_drop": 0.3, "blocking": False},
]


def gate_results(gates):
    """`against` is a commit for most commands, and a file for evaluate(), which has no history."""
    return [{key: gate[key] for key in gate if key not in ("against", "since")} for gate in gates]


def test_one_history_gives_the_same_gate_results_everywhere(project, repository):
    history = History(project, repository, gates=GATES, max_errors=1)
    history.set_cases(range(20), q0={"tags": ["critical"]}, q19={"tags": ["critical"]})
    good, bad = history.commit(broken=[15]), history.commit(broken=range(1, 8), failing=[8])
    found = {}

    def from_an_empty_store():
        shutil.rmtree(project.store, ignore_errors=True)
        return project

    from_an_empty_store().run("--commit", good)
    found["run"] = (ran := project.run()).suite["gates"]
    from_an_empty_store().run("--commit", good)
    job = project.process("dagster", *JOB_EXECUTE, RAG_EVAL_OUTPUT="job.json")
    found["job"] = json.loads((project.root / "job.json").read_text())["suites"]["drinks"]["gates"]
    found["compare"] = (compared := from_an_empty_store().rag_eval("compare", good, bad)).suite[
        "gates"
    ]
    found["bisect"] = from_an_empty_store().rag_eval("bisect", good, bad).suite["gates"]
    filled = from_an_empty_store().rag_eval("backfill", "main")
    found["backfill"] = filled.json["runs"][-1]["suites"]["drinks"]["gates"]
    project.rag_eval("baseline", "update", "--commit", good, "--file", "good.json")
    report = evaluate(
        project.root / "cases.jsonl",
        {"type": "file", "path": str(project.root / f"runs/{bad}.jsonl")},
        metrics=["Hit@1"],
        gates=GATES,
        max_errors=1,
        baseline=str(project.root / "good.json"),
    )
    found["evaluate"] = [
        {key: getattr(one, key) for key in found["run"][0]} for one in report.gates
    ]

    verdicts = [gate["verdict"] for gate in found["run"]]
    assert verdicts == ["fail", "pass", "fail", "pass", "fail"]
    for name, gates in found.items():
        assert gate_results(gates) == gate_results(found["run"]), name
    assert (ran.code, job.code, compared.code, filled.code, report.verdict) == (1, 1, 1, 1, "fail")


def test_a_newest_attempt_that_fails_alone_fails_every_command(project, repository):
    history = History(project, repository, size=10, gates=[{"metric": "Hit@1", "min": 0.6}])
    good, _ = history.evaluate()
    bad, _ = history.evaluate()
    history.set_replies(bad, broken=range(7))
    ran, compared = project.run(), project.rag_eval("compare", good, bad)
    assert (ran.code, compared.code) == (1, 1)
    assert compared.suite["gates"] == ran.suite["gates"]
    assert project.rag_eval("bisect", good, bad).json["first_bad"] == bad


@pytest.mark.parametrize("limit", [{"RAG_EVAL_MAX_CALLS": "0"}, {"RAG_EVAL_LLM_MODE": "replay"}])
def test_backfill_spends_nothing_that_run_would_refuse(project, repository, limit):
    with RagService(Raw("{}", 401)) as provider:
        llm = {"provider": "openai", "model": "m", "base_url": provider.url}
        project.configure({"llm": llm}, metrics=["answer_relevance"])
        repository.git("add", "-A")
        repository.commit()
        variables = {"OPENAI_API_KEY": "not-a-real-key", **limit}
        assert project.rag_eval("backfill", "main", **variables).code == 2
        assert project.run(**variables).code == 2
        assert provider.calls == []
        project.run(OPENAI_API_KEY="not-a-real-key")
        assert provider.calls


@pytest.mark.parametrize("asset", ["report", "comparison"])
def test_a_value_that_cannot_be_stored_is_no_pass(project, repository, asset):
    sha = repository.commit()
    project.configure().write(f".rag-eval/assets/drinks/{asset}/{sha}", "in the way")
    finished = project.run()
    finished.refused(f"{asset} could not be stored")
    assert finished.json["verdict"] == "error" and "Verdict: pass" not in finished.stderr


def test_evaluate_without_gates_has_one_verdict():
    report = evaluate([{"question": "Tea?", "relevant": ["tea"]}], lambda question: {"sources": []})
    assert (report.passed, report.verdict, report.full.summary.verdict) == (False, "fail", "fail")
    assert report.to_markdown().startswith("# evaluation: fail")


def test_each_side_is_scored_and_paired_once(project, repository, monkeypatch):
    history = History(project, repository, gates=GATES[:3])
    history.evaluate()
    work, measure, pair = Counter(), Hit.measure, comparison.pair_scores

    def counting_measure(self, trials, context):
        work["replies"] += len(trials)
        return measure(self, trials, context)

    monkeypatch.setattr(Hit, "measure", counting_measure)
    monkeypatch.setattr(
        comparison, "pair_scores", lambda *given: work.update(["pairings"]) or pair(*given)
    )
    assert history.evaluate(broken=[0])[1].code == 0
    assert work == {"replies": 2 * 20, "pairings": 1}


def test_assets_work_from_their_inputs_and_not_from_the_work_tree(project):
    project.configure(metrics=["Hit@1"])
    job = build_definitions(load_config(project.root)).resolve_job_def("evaluate")
    instance = dg.DagsterInstance.ephemeral()
    assert job.execute_in_process(instance=instance).success
    project.write("corpus.jsonl", "{ not a corpus")
    later = [key for key in job.asset_layer.executable_asset_keys if key.path[1] != "corpus"]
    result = job.execute_in_process(instance=instance, asset_selection=later)
    (mapping,) = result.asset_materializations_for_node("drinks__upload_mapping")
    (report,) = result.asset_materializations_for_node("drinks__report")
    assert mapping.metadata["documents"].value == len(DOCUMENTS)
    assert report.metadata["Hit@1"].value == 1
