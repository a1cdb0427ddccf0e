"""A reply belongs to the commit that gave it."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_eval_pipeline.errors import TargetError
from rag_eval_pipeline_tests.support.deployments import PYTHON, SERVER, deployed
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.rag_service import HANG, RagService
from rag_eval_pipeline_tests.support.servers import free_port


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_cancelled_run_keeps_no_other_commits_replies_and_no_old_pass(project, repository):
    """The commit gets everything wrong. In mid-run a good one is deployed, and CI cancels."""
    history = History(project, repository)
    ours, answered, stalled = history.commit(), [], threading.Event()
    deployed_now = [ours]

    def respond(call):
        if call.path == "/version":
            return {"commit": deployed_now[0]}
        answered.append(number := call.body["q"].split()[1][:-1])
        if len(answered) == 4 and not stalled.is_set():
            wait_for(
                lambda: any(f.stat().st_size for f in project.store.glob("journal/**/*.jsonl"))
            )
            deployed_now[0] = "c" * 40
        if len(answered) == 19 and not stalled.is_set():
            stalled.set()
            return HANG
        return {"sources": ["wrong" if deployed_now[0] == ours else f"d{number}"]}

    with RagService(respond) as staging:
        target = {"type": "http", "url": staging.url, "body": {"q": "{question}"}, "concurrency": 1}
        history.configure(target=target | {"version": f"{staging.url}/version"}, confirm=False)
        output = project.write("result.json", '{"verdict": "pass"}')
        with project.start("rag-eval", "run", "--output", output) as cancelled:
            assert stalled.wait(120)
            cancelled.send_signal(signal.SIGKILL)
        assert json.loads(output.read_text())["verdict"] == "error"
        deployed_now[0] = ours
        finished = project.run()
    assert (finished.mean("Hit@1"), finished.suite["binding"]) == (0, "verified")
    assert 17 <= len(answered) - 19 < 20


@pytest.mark.parametrize("slow_at", ["build", "start"])
def test_the_slower_of_two_launches_on_one_port_is_refused(tmp_path, repository, slow_at):
    repository.commit({"serve.py": SERVER, "ranking.txt": "tea"})
    port, began, go = free_port(), tmp_path / "began", tmp_path / "go"
    url, start = f"http://127.0.0.1:{port}", f"{PYTHON} serve.py {port}"
    waiting = f"touch {began}; until [ -e {go} ]; do sleep 0.05; done"
    slow = {"build": [waiting], "start": start}
    if slow_at == "start":
        slow = {"start": f"{waiting}; sleep 60; {start}"}

    def launch_slowly():
        with deployed(tmp_path, {"url": url, "launch": slow}) as deployment:
            return deployment.prepare(None)

    with ThreadPoolExecutor() as threads:
        slower = threads.submit(launch_slowly)
        wait_for(began.exists)
        with deployed(tmp_path, {"url": url, "launch": {"start": start}}) as quicker:
            assert quicker.prepare(None).binding == "launched"
            go.touch()
            with pytest.raises(TargetError, match="already listens"):
                slower.result()
