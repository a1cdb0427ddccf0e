import json
import os
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.errors import ConfigError, TargetError
from rag_eval_pipeline.records import Document
from rag_eval_pipeline.targets.deployment.launch import ALWAYS_PASSED, fill_command
from rag_eval_pipeline_tests.support.deployments import PYTHON, SERVER, START, deployed
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.prerequisites import PROJECT
from rag_eval_pipeline_tests.support.servers import stopping, wait_for
from rag_eval_pipeline_tests.support.terminal import raises_showing

URL = "http://127.0.0.1:{port}/query"
# Leaves its parent, its group and its session, as a database that puts itself in the background.
DAEMON = """
import os, sys, time
if child := os.fork():
    print(child, file=open(sys.argv[1], "a"))
else:
    os.setsid()
    time.sleep(600)
"""


@pytest.fixture
def commit(repository):
    return repository.commit({"serve.py": SERVER, "daemon.py": DAEMON, "ranking.txt": "tea"})


@pytest.fixture
def watched(tmp_path):
    """Launch options that leave a daemon behind, and a check that all has been cleaned up."""
    pids, torn_down = tmp_path / "pids", tmp_path / "torn down"

    class Watched:
        launch = {
            "build": f"{PYTHON} daemon.py {pids}",
            "start": f"echo $$ >> {pids}; exec {START}",
            "teardown": ["exit 1", f"echo {{commit}} > '{torn_down}'"],
        }

        def cleaned_up(self, commit):
            alive = any(psutil.pid_exists(int(pid)) for pid in pids.read_text().split())
            done = torn_down.exists() and torn_down.read_text() == f"{commit}\n"
            return done and not alive and not list(tmp_path.glob("*/launch"))

    return Watched()


def about(deployment):
    return json.load(build_opener(ProxyHandler({})).open(deployment.fill(URL)))


def log_of(tmp_path, commit):
    (log,) = (tmp_path / "store" / "logs" / "drinks" / commit).iterdir()
    return log.read_text()


def test_each_commit_is_scored_by_its_own_code(project, repository, commit):
    repository.commit({"ranking.txt": "tea coffee cocoa"})
    target = {"type": "http", "url": URL, "launch": {"start": START, "builds_index": True}}
    project.configure(target=target, metrics=["Recall@3"])
    assert project.run("--commit", commit).mean("Recall@3") == pytest.approx(1 / 3)
    repository.write({"ranking.txt": "tea coffee"})
    assert project.run().mean("Recall@3") == pytest.approx(2 / 3)
    for manifest in project.store.rglob("manifest.json"):
        attempt = json.loads(manifest.read_text())
        assert (attempt["binding"], attempt["index"]) == ("launched", "built")


def test_the_steps_run_in_order_and_ingest_gets_the_corpus(tmp_path, commit):
    launch = {
        "build": ["echo 1 $(git rev-parse HEAD)", 'test -f "{checkout}/serve.py"'],
        "start": START,
        "ready": "http://127.0.0.1:{port}/health",
        "ingest": "echo 2 eval_{commit}; cat {corpus}",
        "teardown": "echo 3 {suite}",
    }
    with deployed(tmp_path, {"url": URL, "launch": launch}) as deployment:
        prepared = deployment.prepare([Document("tea", "お茶")])
        deployment.confirm()
    assert (prepared.binding, prepared.index) == ("launched", "built")
    printed = [line for line in log_of(tmp_path, commit).splitlines() if line[:3] != "---"]
    assert "GET /health" in printed[1]
    assert [line for line in printed if "GET" not in line] == [
        f"1 {commit}",
        f"2 eval_{commit}",
        '{"id":"tea","text":"お茶","title":"","metadata":{}}',
        "3 drinks",
    ]


def test_only_named_variables_are_passed_and_secrets_are_not_kept(tmp_path, commit, monkeypatch):
    named = {"LLM_API_KEY": "sk-launch-1", "DB": "pg://me:db%21pass@db/x", "MAX_TOKENS": "128000"}
    for name, value in {**named, "UNNAMED": "private"}.items():
        monkeypatch.setenv(name, value)
    launch = {"build": "env", "start": START, "env": list(named), "set_env": {"C": "c-{commit}"}}
    with deployed(tmp_path, {"url": URL, "launch": launch}) as deployment:
        assert deployment.prepare(None).index == "unknown"
        seen = about(deployment)["environment"]
        kept = json.dumps(deployment.settings())
        assert deployment.fill("{port}") not in kept
    for name in (*ALWAYS_PASSED, "PWD", "SHLVL", "_", "LC_CTYPE", "__CF_USER_TEXT_ENCODING"):
        seen.pop(name, None)
    assert seen == {**named, "C": f"c-{commit}"}
    kept += log_of(tmp_path, commit)
    assert "sk-launch-1" not in kept and "db%21pass" not in kept and "128000" not in kept
    assert "MAX_TOKENS=[redacted]" in kept and f"C=c-{commit}" in kept


@settings(derandomize=True, database=None, max_examples=30, deadline=None)
@given(st.text("a '\"\\$`();&|*{}\n#", min_size=1))
def test_a_value_stays_text_within_any_quotes(value):
    command = """printf '%s\\0' {checkout} "\\"{checkout}'" '"{checkout}\\' \\'{checkout} {other}"""
    line, variables = fill_command(command, {"checkout": value})
    printed = subprocess.run(line, shell=True, env=variables, capture_output=True, text=True).stdout
    assert printed.split("\0")[:-1] == [value, f"\"{value}'", f'"{value}\\', f"'{value}", "{other}"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"build": "echo no such $((6*7)); exit 3"}, r"(?s)did not build.*with 3.*\| no such 42"),
        ({"build": "sleep 600", "command_timeout": 0.5}, "ran past 'command_timeout'"),
        ({"start": "no-such-program {port}"}, r"(?s)did not start.*127.*\|.*not found"),
        ({"start": "sleep 600 # {port}", "ready_timeout": 0.3}, "Nothing listens"),
        ({"ingest": "kill -9 $$"}, "did not ingest.*signal 9"),
    ],
)
def test_a_commit_that_fails_shows_its_log_and_is_cleaned_up(
    tmp_path, commit, watched, change, message, caplog
):
    launch = watched.launch | change
    launch["build"] = [watched.launch["build"], change.get("build", "true")]
    with (
        raises_showing(TargetError, match=message) as error,
        deployed(tmp_path, {"url": URL, "launch": launch}) as deployment,
    ):
        deployment.prepare(None)
    assert str(tmp_path / "store" / "logs" / "drinks" / commit) in str(error.value)
    assert watched.cleaned_up(commit)
    assert "command 'teardown 1' failed" in caplog.text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_all_is_stopped_however_the_evaluator_ends(tmp_path, commit, watched, number):
    options = {"url": URL, "launch": watched.launch}
    script = f"""
import pathlib, time
from rag_eval_pipeline_tests.support.deployments import deployed
with deployed(pathlib.Path({str(tmp_path)!r}), {options!r}) as one:
    print(one.prepare(None).binding, flush=True)
    time.sleep(600)
"""
    evaluator = subprocess.Popen(
        [sys.executable, "-c", script], cwd=PROJECT, stdout=subprocess.PIPE, start_new_session=True
    )
    with evaluator, stopping(evaluator):
        assert evaluator.stdout.readline() == b"launched\n"
        assert not watched.cleaned_up(commit)
        os.killpg(evaluator.pid, number)
        evaluator.wait(60)
    wait_for(lambda: watched.cleaned_up(commit), "the clean-up", 60)


@pytest.mark.parametrize("start", [f"exec {START}", f"{START} &"])
def test_a_system_that_dies_while_it_is_asked_is_noticed(tmp_path, commit, start):
    launch = {"start": start, "ready_timeout": 60}
    with deployed(tmp_path, {"url": URL, "launch": launch}) as deployment:
        deployment.prepare(None)
        deployment.confirm()
        pid = about(deployment)["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not psutil.pid_exists(pid), "its end")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("rag_eval_pipeline.targets.deployment.launch._LAST_LOOK_S", 0.2)
            with pytest.raises(TargetError, match="stopped while it was being asked"):
                deployment.confirm()


def test_a_system_that_was_running_already_does_not_count_as_launched(tmp_path, commit):
    with JsonServer(lambda call: (200, commit)) as running:
        options = {"url": running.url, "launch": {"build": "true"}}
        with (
            deployed(tmp_path, options) as one,
            pytest.raises(TargetError, match="already listens"),
        ):
            one.prepare(None)
        with deployed(tmp_path, options | {"version": running.url}) as one:
            assert one.prepare(None).binding == "verified"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"launch": {"env": ["NEVER_SET"]}}, "NEVER_SET"),
        ({"launch": {"env": ["KEY=value"]}}, "not its value"),
        ({"launch": {"strat": "x"}}, "Did you mean 'start'"),
        ({"url": URL}, "nothing is launched on that port"),
        ({"url": URL, "launch": {"start": "serve"}}, "nothing is launched on that port"),
        ({"launch": {"ingest": "cat {corpus}"}}, "Add a 'corpus'"),
    ],
)
def test_what_cannot_be_launched_is_refused(tmp_path, commit, options, message):
    with pytest.raises(ConfigError, match=message), deployed(tmp_path, options) as deployment:
        deployment.prepare(None)


def test_a_launch_needs_a_repository(tmp_path):
    with deployed(tmp_path, {"launch": {}}) as one, pytest.raises(ConfigError, match="no git"):
        one.check()
