"""`confirm`, over real sockets, on thirty cases of which four vary."""

import json
import signal
import threading
from collections import Counter

import pytest

from rag_eval_pipeline_tests.support.deployments import PYTHON
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.rag_service import HANG, RagService

FLAKY, BROKEN = ["q26", "q27", "q28", "q29"], ["q0", "q1"]
GATES = [{"metric": "Hit@1", "max_drop": 0.02}, {"metric": "Hit@1", "max_worse": 0}]
# A flaky case is right on every other call, counted over all commits in the log. Half start right.
SERVICE = """
import json, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

system, log = json.load(open("system.json")), sys.argv[2]

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        case = "q" + asked["q"].split()[1][:-1]
        with open(log, "a") as calls:
            print(system["name"], case, file=calls)
        turn = open(log).read().split().count(case) + int(case[1:])
        is_wrong = case in system["broken"] or (case in system["flaky"] and turn % 2)
        self.send_response(200)
        self.end_headers()
        source = "other" if is_wrong else "d" + case[1:]
        self.wfile.write(json.dumps({"sources": [source]}).encode())

HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


class Launched:
    def __init__(self, project, repository, log, **suite):
        self.project, self.repository, self.log = project, repository, log
        target = {
            "type": "http",
            "url": "http://127.0.0.1:{port}/query",
            "body": {"q": "{question}"},
            "launch": {"start": f"{PYTHON} serve.py {{port}} {log}"},
        }
        History(project, repository, 30, target=target, gates=GATES, **{"confirm": True} | suite)
        log.write_text("")

    def commit(self, name, broken=(), flaky=FLAKY):
        system = json.dumps({"name": name, "broken": list(broken), "flaky": list(flaky)})
        return self.repository.commit({"serve.py": SERVICE, "system.json": system}, message=name)

    def during(self, *arguments):
        """What the command printed, and the calls that each commit's system got meanwhile."""
        earlier = len(self.log.read_text().splitlines())
        finished = self.project.rag_eval(*arguments)
        lines = self.log.read_text().splitlines()[earlier:]
        return finished, Counter(line.split()[0] for line in lines)


def test_a_launched_system_is_confirmed_by_run_compare_and_bisect(project, repository, tmp_path):
    system = Launched(project, repository, tmp_path / "calls")
    good = system.commit("good")
    assert system.during("run")[1] == {"good": 60}
    # One more turn each, so that the flaky cases move.
    system.log.write_text(system.log.read_text() + "".join(f"nobody {id_}\n" for id_ in FLAKY))
    system.commit("harmless")
    planned, calls = system.during("run", "--dry-run")
    assert (planned.suite["confirming_calls_at_most"], calls) == (120, {})
    harmless, calls = system.during("run")
    drop, worse = harmless.suite["gates"]
    assert (harmless.code, worse["verdict"], drop["confirmed"]) == (0, "pass", [])
    assert 0 < harmless.suite["extra_calls"] == calls.total() - 30 <= 120
    assert sorted(drop["unstable"]) == FLAKY
    assert "| Hit@1 | 0.9333 | 0.9333 | +0.0000 |" in harmless.report("report.md")
    assert harmless.suite["comparison"]["metrics"]["Hit@1"]["worse"] == 0

    bad = system.commit("bad", BROKEN)
    system.commit("later", BROKEN)
    failed, calls = system.during("run", "--commit", bad)
    drop, worse = failed.suite["gates"]
    assert (failed.code, drop["verdict"], worse["verdict"]) == (1, "fail", "fail")
    assert drop["confirmed"] == worse["confirmed"] == BROKEN
    assert set(drop["unstable"]) <= set(FLAKY)
    passed = drop["tallies"]["q0"].split()[1]
    assert drop["tallies"]["q0"].startswith(f"passed {passed} of {passed} before, 0 of ")
    assert calls["harmless"] > 0 and failed.suite["extra_calls"] == calls.total() - 30 <= 120
    # The mean is of the first pass: 24 steady cases, and the flaky ones whose turn it was.
    lines = system.log.read_text().splitlines()
    firsts = [lines[: lines.index(f"bad {id_}") + 1] for id_ in FLAKY]
    turns = [" ".join(own).split().count(id_) for id_, own in zip(FLAKY, firsts, strict=True)]
    right = sum((turn + number) % 2 == 0 for number, turn in enumerate(turns, 26))
    assert failed.mean("Hit@1") == pytest.approx((24 + right) / 30)
    assert "Hit@1 is confirmed worse in 2 of 30 cases; " in failed.report("report.html")
    for shown in (failed.report("report.html"), failed.report("report.md")):
        assert f"confirmed: {drop['tallies']['q1']}" in shown

    rescored, calls = system.during("run", "--commit", bad, "--rescore")
    assert (rescored.suite["gates"], calls) == (failed.suite["gates"], {})
    compared, _ = system.during("compare", good, bad)
    assert (compared.code, "Confirmed worse (2)" in compared.stderr) == (1, True)
    assert system.during("compare", good, bad)[1] == {}
    bisected, calls = system.during("bisect", good, "HEAD")
    assert (bisected.json["first_bad"], calls["later"] > 30) == (bad, True)


def test_turned_off_it_makes_no_extra_call(project, repository, tmp_path):
    system = Launched(project, repository, tmp_path / "calls", confirm=False)
    system.commit("good", flaky=())
    system.during("run")
    system.commit("bad", BROKEN, flaky=())
    finished, calls = system.during("run")
    assert calls == {"bad": 30}
    assert "'confirm: false'" in finished.suite["gates"][0]["message"]


def test_max_calls_is_kept(project, repository, tmp_path):
    system = Launched(project, repository, tmp_path / "calls", confirm={"max_calls": 7})
    system.commit("good")
    system.during("run")
    system.commit("bad", BROKEN)
    assert system.during("run")[1].total() == 37


def test_replies_from_a_file_are_never_said_to_be_askable(project, repository):
    history = History(project, repository, 30, confirm=True)
    history.evaluate()
    _, finished = history.evaluate(broken=range(4))
    (gate,) = finished.suite["gates"]
    assert (gate["verdict"], finished.suite["extra_calls"]) == ("inconclusive", 0)
    assert not any(word in gate["message"] for word in ("confirm", "again", "repeats"))


class Staging:
    """A deployed system. Flaky cases are right on every other call."""

    def __init__(self, flaky=()):
        self.asked, self.broken, self.flaky = Counter(), [], flaky
        self.hang_at, self.stalled = None, threading.Event()

    def __call__(self, call):
        case = "q" + call.body["q"].split()[1][:-1]
        if self.asked.total() == self.hang_at and not self.stalled.is_set():
            self.stalled.set()
            return HANG
        self.asked[case] += 1
        is_wrong = case in self.broken or (case in self.flaky and self.asked[case] % 2)
        return {"sources": ["other" if is_wrong else f"d{case[1:]}"]}


def deployed_history(project, repository, service, **suite):
    target = {"type": "http", "url": service.url, "body": {"q": "{question}"}, "concurrency": 1}
    return History(project, repository, 30, target=target, confirm=True, **suite)


def test_a_steady_system_is_asked_twice_once_and_then_only_about_what_moved(project, repository):
    with RagService(staging := Staging()) as service:
        history = deployed_history(project, repository, service)
        assert [history.evaluate()[1].suite["extra_calls"] for _ in range(3)] == [30, 0, 0]
        staging.broken = BROKEN
        _, failed = history.evaluate()
    (gate,) = failed.suite["gates"]
    assert (gate["verdict"], gate["confirmed"]) == ("fail", BROKEN)
    assert failed.suite["extra_calls"] == len(BROKEN)


def test_a_deployed_main_stores_the_repeats_that_later_commits_need(project, repository):
    with RagService(staging := Staging(FLAKY)) as service:
        history = deployed_history(project, repository, service)
        assert history.evaluate()[1].suite["extra_calls"] >= 90
        staging.broken = BROKEN
        _, failed = history.evaluate()
    (gate,) = failed.suite["gates"]
    assert (gate["verdict"], gate["confirmed"]) == ("fail", BROKEN)
    assert int(gate["tallies"]["q0"].split()[1]) >= 4


def test_the_flakiest_cases_are_listed(project, repository):
    with RagService(Staging(FLAKY)) as service:
        history = deployed_history(project, repository, service)
        _, finished = history.evaluate()
    assert finished.suite["flakiest"] == {id_: [1, 1] for id_ in FLAKY}


def test_a_killed_round_is_resumed(project, repository):
    with RagService(staging := Staging(FLAKY)) as service:
        history = deployed_history(project, repository, service)
        history.commit()
        # After the first pass, the sample that shows it to vary, and 70 repeats.
        staging.hang_at = 130
        with project.start("rag-eval", "run") as killed:
            assert staging.stalled.wait(120)
            killed.send_signal(signal.SIGKILL)
        finished = project.run()
    assert finished.suite["extra_calls"] - (staging.asked.total() - 130 - 30) >= 60
