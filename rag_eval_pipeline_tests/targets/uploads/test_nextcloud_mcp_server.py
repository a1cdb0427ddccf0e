"""The real nextcloud-mcp-server over the stand-in Notes API, through `rag-eval run`."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from rag_eval_pipeline_tests.support import offline_nextcloud_mcp
from rag_eval_pipeline_tests.support.notes_server import LOGIN, NotesServer
from rag_eval_pipeline_tests.support.prerequisites import PROJECT, missing
from rag_eval_pipeline_tests.support.projects import CASES, DOCUMENTS
from rag_eval_pipeline_tests.support.servers import free_port, listening, stopping, wait_for

# Long enough to be many chunks, each of which matches the question about tea.
LONG = {"id": "notes/long:1", "title": "Tea", "text": "How long is green tea steeped? " * 300}
SENTENCES = {case["question"]: one["text"] for case, one in zip(CASES, DOCUMENTS, strict=True)}
# Answers with the sentence about the question's subject, if the server put it in the prompt.
SAMPLER = f"""
SENTENCES = {SENTENCES!r}

def answer(request):
    prompt = request.messages[-1][1]
    sentence = SENTENCES[min((one for one in SENTENCES if one in prompt), key=prompt.index)]
    return sentence if sentence in prompt else "The notes do not say."
"""


def server_command(version):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rag-eval-tests"
    environment = Path(os.environ.get("RAG_EVAL_TESTS_CACHE") or cache) / "nextcloud-mcp" / version
    installed, pins = environment / "installed.txt", PROJECT / f".ci/nextcloud-mcp/{version}.txt"
    if not installed.exists() or installed.read_text() != pins.read_text():
        missing(f"needs nextcloud-mcp-server {version}: run .ci/install-nextcloud-mcp")
    return [str(environment / "bin" / "python"), "-I", offline_nextcloud_mcp.__file__]


@pytest.fixture
def notes(project):
    project.write("corpus.jsonl", [*DOCUMENTS, LONG])
    cases = [case | {"answers": [one["text"]]} for case, one in zip(CASES, DOCUMENTS, strict=True)]
    cases[0]["relevant"] = ["tea", LONG["id"]]
    project.write("cases.jsonl", cases)
    with NotesServer() as server:
        server.add("Shopping", "Buy stamps.", category="")
        yield server


@pytest.mark.slow
def test_the_newest_release_is_launched_filled_and_searched(project, repository, notes):
    target = {
        "type": "mcp",
        "url": "http://127.0.0.1:{port}/mcp",
        "tool": "nc_semantic_search",
        "launch": {
            "start": f"{shlex.join(server_command('0.202.1'))} {{port}}",
            "env": list(LOGIN),
            "set_env": {"NEXTCLOUD_HOST": notes.url},
            "ready_timeout": 300,
        },
        "upload": {"type": "nextcloud", "url": notes.url, "scan_interval": 1},
    }
    project.configure(target=target, metrics=["Recall@3"], confirm=False)
    commit = repository.commit()

    finished = project.run(**LOGIN)

    assert finished.code == 0, finished.stderr
    assert finished.mean("Recall@3") == 1
    (manifest,) = project.store.rglob("manifest.json")
    attempt = json.loads(manifest.read_text())
    assert (attempt["binding"], attempt["index"]) == ("launched", "built")
    (log,) = (project.store / "logs" / "drinks" / commit).iterdir()
    assert "Uvicorn running" in log.read_text()
    assert offline_nextcloud_mcp.REFUSED not in log.read_text()


@pytest.mark.slow
def test_the_last_release_with_sampling_searches_and_answers(project, notes, tmp_path):
    command, port, log = server_command("0.154.2"), free_port(), tmp_path / "server.log"
    project.write("scripted_answers.py", SAMPLER)
    answering = {"tool": "nc_semantic_search_answer", "sampling": "scripted_answers:answer"}
    target = {"type": "mcp", "url": f"http://127.0.0.1:{port}/mcp"}
    target["upload"] = {"type": "nextcloud", "url": notes.url, "scan_interval": 1}
    suite = {"corpus": "corpus.jsonl", "cases": "cases.jsonl"}
    suites = {
        "search": {**suite, "target": {**target, "preset": "nextcloud"}, "metrics": ["Recall@3"]},
        "answer": {**suite, "target": target | answering, "metrics": ["exact_match"]},
    }
    project.configure(top={"suites": suites})
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, str(port)],
            cwd=tmp_path,
            env={"NEXTCLOUD_HOST": notes.url, "HOME": str(tmp_path), **LOGIN},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    with stopping(server):
        wait_for(lambda: listening(port) or server.poll() is not None, "the server", 300)
        assert server.poll() is None, log.read_text()
        finished = project.run(**LOGIN)

    assert finished.code == 0, finished.stderr
    search, answer = (finished.json["suites"][name]["metrics"] for name in suites)
    assert (search["Recall@3"]["mean"], answer["exact_match"]["mean"]) == (1, 1)
    assert len(notes.notes) == 5
    assert offline_nextcloud_mcp.REFUSED not in log.read_text()
