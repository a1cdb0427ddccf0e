"""The model is tiny: these show that the protocol works, and nothing about a judge's worth."""

import json
import shutil

import pytest

from rag_eval_pipeline.llm.chat import CallFailed, read_prose
from rag_eval_pipeline_tests.support.language_models import open_model, real_ollama
from rag_eval_pipeline_tests.support.mcp_search_server import serving
from rag_eval_pipeline_tests.support.projects import CASES

pytestmark = pytest.mark.slow


def test_generation_sampling_and_judging_replay_once_the_server_is_stopped(project, tmp_path):
    project.write("cases.jsonl", CASES[:1])
    project.write("judge.txt", "Is the answer correct? Reply in JSON, with a reason of one word.")
    llm = {"recordings": "recordings", "max_tokens": 80, "timeout": 600}
    llm["prompts"] = {"answer_correctness": "judge.txt"}
    with serving() as mcp:
        target = {"type": "mcp", "url": mcp.url, "tool": "nc_semantic_search_answer"}
        project.configure(
            {"llm": llm}, target=target | {"timeout": 600}, metrics=["answer_correctness"]
        )
        with real_ollama(tmp_path) as host:
            variables = {"OLLAMA_HOST": host, "RAG_EVAL_OLLAMA_MODEL": "smol"}
            generated = project.rag_eval("generate", **variables)
            assert generated.suite["answers"] == {"model-generated": 1}, generated.stderr
            assert generated.suite["usage"]["ollama/smol"]["input_tokens"] > 50
            live = project.run("--provider", "ollama", **variables)
        assert live.code == 0, live.stderr
        assert "MCP sampling" in live.stderr
        shutil.rmtree(project.store)
        replayed = project.run("--provider", "ollama", "--llm-mode", "replay", **variables)
    assert replayed.code == 0, replayed.stderr
    (after,) = replayed.report()["cases"]
    recorded = [json.loads(path.read_text()) for path in (project.root / "recordings").iterdir()]
    said = {one["task"]: one["reply"]["text"].strip() for one in recorded}
    assert after["references"] == [said["ground_truth"]] and after["answer"] == said["sampling"]
    verdict = json.loads(said["answer_correctness"])["correct"]
    assert live.mean("answer_correctness") == replayed.mean("answer_correctness") == verdict


def test_a_prompt_that_overflows_the_window_is_an_error(tmp_path):
    with real_ollama(tmp_path) as host:
        block = {"provider": "ollama", "model": "smol", "base_url": host, "max_tokens": 8}
        model = open_model(tmp_path, block | {"context_tokens": 512})
        # A digit is a token, so this passes the estimate and only the server can refuse it.
        with pytest.raises(CallFailed, match="Nothing was cut"):
            model.ask(model.request("ground_truth", "1234567890" * 100), read_prose)
        assert model.usage.counts()["calls"] == 1
        unknown = open_model(tmp_path, block | {"model": "absent"})
        with pytest.raises(CallFailed, match="ollama pull absent"):
            unknown.ask(unknown.request("ground_truth", "Hello?"), read_prose)
