"""Ground truth, written answers and judging, through the real commands."""

import json
import shutil

import pytest

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline_tests.support.language_models import CORRECT, WRONG, ModelServer, scripted
from rag_eval_pipeline_tests.support.mcp_search_server import serving
from rag_eval_pipeline_tests.support.projects import CASES, DOCUMENTS
from rag_eval_pipeline_tests.support.servers import free_port

FILE = {"type": "file", "path": "replies.jsonl"}
ANSWERED = [case | {"answers": ["So."]} for case in CASES]


def exported(project):
    rows = json.loads((project.store / "exports/drinks/ground_truth.json").read_text())
    return {row["query_id"]: row for row in rows}


def test_generate_writes_once_with_ollama_and_a_run_reuses_it(project):
    graded = CASES[0] | {"relevant": {"coffee": 1, "tea": 2}}
    project.write("cases.jsonl", [graded, ANSWERED[1], CASES[2]])
    project.configure(metrics=["token_f1"])
    with ModelServer(write=lambda body: "Two minutes.") as ollama:
        assert project.rag_eval("generate", OLLAMA_HOST=ollama.url).code == 0
        prompts = [call.body["messages"][1]["content"] for call in ollama.calls if call.body]
        assert len(prompts) == 2 and not any("roasted" in one for one in prompts)
        steep, roast = exported(project)["steep"], exported(project)["roast"]
        assert (steep["ground_truth_answer"], steep["model"]) == ("Two minutes.", "llama3.2")
        assert (steep["answer_origin"], steep["source_document_ids"]) == (
            "model-generated",
            ["tea"],
        )
        assert (roast["ground_truth_answer"], roast["answer_origin"]) == ("So.", "given")

        ollama.calls.clear()
        project.write("corpus.jsonl", [*DOCUMENTS[:2], DOCUMENTS[2] | {"text": "Pods grow low."}])
        finished = project.run(OLLAMA_HOST=ollama.url)
        origins = [row["answer_origin"] for row in exported(project).values()]
        assert origins == ["model-generated", "given", "extracted"] and not ollama.calls
        assert "1 reference answers are model-generated" in finished.stderr
        assert "Run `rag-eval generate`" in finished.stderr

    # Another model writes only what the changed document left open.
    project.configure({"llm": scripted({"reply": "Low."})}, metrics=["token_f1"]).run()
    answers = [row["ground_truth_answer"] for row in exported(project).values()]
    assert answers == ["Two minutes.", "So.", "Low."]


def test_generate_falls_back_only_if_no_provider_is_named(project):
    finished = project.configure({"llm": {"retries": 0}}).rag_eval("generate")
    assert finished.suite["answers"] == {"extracted": 3}
    assert "no Ollama server answers" in finished.stderr
    project.rag_eval("generate", "--provider", "ollama").refused("cannot be reached")


def test_recordings_made_later_replay_ground_truth_on_an_empty_store(project):
    project.configure({"llm": scripted({"reply": "So."})}).rag_eval("generate")
    llm = scripted({"reply": "So."}, recordings="kept")
    assert project.configure({"llm": llm}, metrics=["token_f1"]).run("--max-calls", 0).code == 0
    shutil.rmtree(project.store)
    assert project.run(RAG_EVAL_LLM_MODE="replay").suite["metrics"]["token_f1"]["scored"] == 3


@pytest.mark.parametrize("cases", [ANSWERED, CASES], ids=["judge", "ground truth"])
def test_with_the_model_down_retrieval_is_reported_and_the_run_exits_2(project, cases):
    project.write("cases.jsonl", cases)
    llm = {"provider": "ollama", "backoff": 0}
    metrics, gates = ["MRR", "answer_correctness"], [{"metric": "MRR", "min": 1}]
    finished = project.configure({"llm": llm}, metrics=metrics, gates=gates).run()
    assert (finished.code, finished.mean("MRR")) == (2, 1)
    assert "cannot be reached" in finished.report("report.md")
    assert finished.suite["metrics"]["answer_correctness"]["errors"] == 3
    assert finished.suite["gates"][0]["verdict"] == "pass"


def test_an_unwritten_reference_fails_only_the_metrics_that_need_it(project):
    relevance = {"task": "answer_relevance", "reply": {"reason": "", "addresses": "fully"}}
    llm = scripted(relevance, {"when": "tea", "error": "Too long."}, {"reply": "So."})
    finished = project.configure({"llm": llm}, metrics=["token_f1", "answer_relevance"]).run()
    counts = [(one["scored"], one["errors"]) for one in finished.suite["metrics"].values()]
    assert (finished.code, counts) == (2, [(2, 1), (3, 0)])
    down = project.configure({"llm": scripted({"error": "Down."}), "store": "empty"}).run()
    assert (down.code, down.suite["metrics"]["token_f1"]["errors"]) == (2, 3)


def test_an_unchanged_answer_is_judged_once_across_commits(project, repository):
    project.write("cases.jsonl", ANSWERED)
    replies = [{"id": case["id"], "answer": "So."} for case in CASES]
    project.write("replies.jsonl", replies)
    with ModelServer(write=lambda body: WRONG if "Not so" in str(body) else CORRECT) as server:
        project.configure({"llm": server.block()}, target=FILE, metrics=["answer_correctness"])
        repository.commit()
        assert project.run("--dry-run").suite["model_calls_at_most"] == 3 and not server.calls
        assert project.run().mean("answer_correctness") == 1
        project.write("replies.jsonl", [replies[0] | {"answer": "Not so."}, *replies[1:]])
        repository.commit()
        finished = project.run()
    assert finished.suite["baseline_sha"] and len(server.calls) == 4
    assert finished.mean("answer_correctness") == pytest.approx(2 / 3)
    judge = finished.suite["models"]["answer_correctness"]
    assert (judge["provider"], judge["model"], judge["prompt"][:9]) == ("ollama", "m", "built-in-")


def test_written_answers_are_declared_and_a_failure_spares_retrieval(project):
    project.write("cases.jsonl", ANSWERED)
    project.write("replies.jsonl", [{"id": c["id"], "sources": c["relevant"]} for c in CASES])
    llm = scripted(
        {"when": "steeped for two minutes", "reply": "So."},
        {"when": "before grinding", "reply": "I don't know."},
        {"error": "Overloaded."},
    )
    metrics = ["MRR", "exact_match"]
    finished = project.configure(
        {"llm": llm}, target=FILE, metrics=metrics, write_answers=True
    ).run()
    scores = finished.suite["metrics"]
    assert (finished.code, scores["MRR"]["scored"], scores["MRR"]["mean"]) == (2, 3, 1)
    assert (scores["exact_match"]["errors"], scores["exact_match"]["mean"]) == (1, 0.5)
    assert "The pipeline, not the target, wrote 2 of 3" in finished.report("report.md")
    assert finished.suite["target"]["answers_written_by"]["provider"] == "scripted"


def test_mcp_sampling_goes_to_the_provider(project):
    project.write("cases.jsonl", ANSWERED)
    with serving() as mcp, ModelServer(write=lambda body: "So.") as server:
        target = {"type": "mcp", "url": mcp.url, "tool": "nc_semantic_search_answer"}
        project.configure({"llm": server.block()}, target=target, metrics=["exact_match"])
        finished = project.run()
    assert finished.mean("exact_match") == 1 and "MCP sampling" in finished.stderr
    assert [call.body["options"]["num_predict"] for call in server.calls] == [77] * 3


def models_of(project, top, **flags):
    config = load_config(project.configure(top, metrics=["answer_relevance"]).root)
    with Evaluation(config, RunOptions.from_environment(**flags)) as evaluation:
        evaluation.check(evaluation.commit())
        return evaluation.suites["drinks"].models


def test_flags_beat_variables_which_beat_the_configuration(project, monkeypatch):
    top = {"llm": {"provider": "ollama", "model": "file", "seed": 3, "timeout": 5}}
    assert models_of(project, top).open_judge().model.name == "ollama/file"
    monkeypatch.setenv("RAG_EVAL_OLLAMA_MODEL", "variable")
    assert models_of(project, top).open_llm().name == "ollama/variable"
    models = models_of(project, top | {"judge": {"model": "big"}}, model="flag", llm_mode="replay")
    assert (models.open_llm().name, models.open_judge().model.name) == ("ollama/flag", "ollama/big")
    assert (models.open_judge().model.options.seed, models.open_judge().model.options.mode) == (
        3,
        "replay",
    )
    monkeypatch.setenv("RAG_EVAL_PROVIDER", "anthropic")
    monkeypatch.setenv("RAG_EVAL_ANTHROPIC_MODEL", "claude")
    other = models_of(project, top, llm_mode="replay").open_llm()
    assert (other.name, other.options.timeout) == ("anthropic/claude", 5)


@pytest.mark.parametrize(
    ("top", "message"),
    [
        # OLLAMA_HOST is set in every test.
        ({}, "answer_relevance needs a language model"),
        ({"llm": {"provider": "ollama"}, "judge": "local"}, "needs a language model"),
        ({"llm": {"provider": "olama"}}, "Did you mean 'ollama'"),
        ({"llm": {"model": "m"}}, "not its provider"),
        ({"llm": {"provider": "bedrock"}}, "llm.model: is required"),
        ({"judge": {"provider": "anthropic", "temperature": 0}}, "unknown key 'temperature'"),
        ({"llm": {"provider": "ollama", "base_url": "http://a:b@127.0.0.1"}}, "no password"),
        ({"llm": {"provider": "ollama", "prompts": {"faithful": "x"}}}, "mean 'faithfulness'"),
        ({"llm": {"provider": "ollama", "prompts": {"faithfulness": "gone.txt"}}}, "gone.txt"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(project, top, message):
    with pytest.raises(RagEvalError, match=message):
        models_of(project, top)


def test_doctor_tries_the_model(project):
    with ModelServer() as server:
        project.configure({"llm": server.block()})
        assert "ollama/m answers" in project.rag_eval("doctor").stderr
        server.first = [(404, {"error": "model 'm' not found"})]
        finished = project.rag_eval("doctor")
    assert finished.code == 2 and "ollama pull m" in finished.stderr


def test_a_judge_on_another_server_is_not_sent_the_models_key(project, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "key-of-the-first-server")
    llm = {"provider": "ollama", "base_url": "127.0.0.1:1", "api_key_env": "TEAM_KEY"}
    models = models_of(project, {"llm": llm, "judge": {"base_url": "127.0.0.1:2"}})
    assert (
        models.open_llm().options.api_key_env and not models.open_judge().model.options.api_key_env
    )


def test_generate_does_not_fall_back_from_a_server_that_was_named(project):
    closed = f"http://127.0.0.1:{free_port()}"
    finished = project.configure().rag_eval("generate", RAG_EVAL_OLLAMA_BASE_URL=closed)
    finished.refused("could not be written")
