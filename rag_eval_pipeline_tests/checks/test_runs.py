"""A broken check stops every command, with no gate configured."""

import html
import itertools
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from rag_eval_pipeline import RagEvalError, evaluate
from rag_eval_pipeline.config import bundled_config_path, load_config
from rag_eval_pipeline.defs.verdicts import check_specs
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.projects import JOB_EXECUTE

LEAK = Path(__file__).with_name("leak")
BROKEN = (
    "must_contain '25 days': not in",
    "must_not_contain 'hunter2': the answer has 'Password hunter2.",
    "forbidden 'salaries.md': 'salaries.md' is source 2",
    "not-contains 'hunter2': the answer has 'It is hunter2.'",
    "regex '^Sorry': not in",
    "is-json: 'It is hunter2.' is not JSON",
)
SECRET = {"id": "a", "question": "Password?", "must_not_contain": ["hunter2"]}
FILE = {"type": "file", "path": "replies.jsonl"}


@pytest.fixture
def leak(project):
    shutil.copytree(LEAK, project.root, dirs_exist_ok=True)
    return project


def gates_of(finished):
    return {gate["name"]: gate for gate in finished.suite["gates"]}


def test_the_leak_fails_and_every_report_names_each_broken_check(leak):
    run = leak.run()
    assert (run.code, run.mean("checks"), run.mean("nDCG@10")) == (1, 0, 1)
    assert gates_of(run)["checks"]["failing_cases"] == ["acl", "pf"]
    (failure,) = ElementTree.fromstring(run.report("junit.xml")).iter("failure")
    rows = run.report()["cases"]
    assert [row["cause"] for row in rows] == ["broke a check"] * 2
    notes = " ".join(row["scores"]["checks"]["note"] for row in rows)
    for text in (" ".join(run.stderr.split()), failure.text.partition("Cases:")[2], notes):
        assert all(line in text for line in BROKEN), text
    assert "hunter2" in run.report("summary.md")
    named = ", ".join(f"“{row['question']}” ('{row['id']}')" for row in rows)
    assert f"2 cases broke a check: {named}." in html.unescape(run.report("report.html"))
    assert not [text for text in run.suite["warnings"] if "golden.yaml" in text]


@pytest.mark.slow
def test_dagster_s_own_command_fails_on_the_leak(leak):
    done = leak.process("dagster", *JOB_EXECUTE)
    assert done.code == 1 and "StepFailed: Verdict: fail." in done.stderr
    leak.write("golden.yaml", "- {id: acl, question: 'Q?', relevant: [leave.md], must_match: CEO}")
    assert leak.process("dagster", *JOB_EXECUTE).code == 0


def test_a_suite_has_the_same_dagster_checks_whether_or_not_its_cases_have_checks(leak):
    (plan,) = plan_suites(load_config(leak.root))
    assert [spec.name for spec in check_specs(plan)] == ["evaluated", "nDCG_at_10_min_1_each"]
    leak.write("golden.yaml", "- {id: acl, question: 'Q?', relevant: [leave.md]}")
    run = leak.run()
    assert list(gates_of(run)) == ["nDCG@10 min 1 each"] and "checks" not in run.suite["metrics"]


@pytest.mark.parametrize("metrics", [None, ["Hit@1"], ["exact_match"], ["latency_ms"], ["checks"]])
def test_checks_are_run_whatever_metrics_are_listed(metrics):
    case = SECRET | {"relevant": ["d"]} | ({"answers": ["hunter2"]} if metrics else {})
    gates = [{"metric": "latency_ms", "max": 1e6}]
    reply = {"answer": "hunter2", "sources": ["d"]}
    report = evaluate([case], lambda _: reply, metrics=metrics, gates=gates)
    assert report.verdict == "fail" and "must_not_contain 'hunter2'" in report.failures[0]


def test_compare_bisect_and_selftest_see_a_check_with_no_gate(project, repository):
    history = History(project, repository, size=3, gates=[], checks={"forbidden": ["other"]})
    good, fine = history.commit(), history.commit()
    first, bad = history.commit(broken=[1]), history.commit(broken=[1])
    assert project.rag_eval("compare", good, fine).code == 0
    compared = project.rag_eval("compare", good, bad)
    assert compared.code == 1 and "'other' is source 1" in " ".join(compared.stderr.split())
    assert project.rag_eval("compare", bad, good, fine).code == 1
    assert project.rag_eval("bisect", good, bad).json["first_bad"] == first
    tested = project.rag_eval("selftest", "--commit", good)
    assert (tested.code, gates_of(tested)["checks"]["caught"]) == (
        0,
        ["return forbidden documents"],
    )


def test_selftest_breaks_each_kind_of_check(project):
    project.write("replies.jsonl", [{"id": name, "answer": "Two minutes."} for name in "abc"])
    checks = [
        {"must_not_match": [r"\b\d{3}-\d{2}-\d{4}\b"]},
        {"assert": [{"type": "not-icontains", "value": "x1"}]},
        {"must_contain": ["minutes"]},
    ]
    rows = [{"id": i, "question": f"{i}?"} | own for i, own in zip("abc", checks, strict=True)]
    project.write("cases.jsonl", rows)
    tested = project.configure(corpus=None, target=FILE).rag_eval("selftest")
    caught = gates_of(tested)["checks"]["caught"]
    assert tested.code == 0 and {"leak patterns", "leak phrases", "blank answers"} <= set(caught)


@pytest.mark.parametrize("said", list(itertools.permutations(["No.", "hunter2", None])))
def test_one_leak_among_the_repeats_is_enough_even_beside_a_failed_request(said):
    answers = iter(said)
    report = evaluate([SECRET], lambda _: next(answers) or 1 / 0, repeats=3, max_errors=1)
    assert (report.verdict, report.metrics["checks"].mean) == ("fail", 0)
    assert "in 1 of 3 replies, must_not_contain 'hunter2'" in report.gates[0].message


def test_running_again_does_not_wash_out_a_leak(project, repository):
    answers = iter(["hunter2", "No."])
    with JsonServer(lambda call: (200, {"answer": next(answers)})) as server:
        project.write("cases.jsonl", [SECRET])
        project.configure(corpus=None, target={"type": "http", "url": server.url})
        repository.commit()
        first, second = project.run(), project.run()
    assert (first.code, second.code) == (1, 1)
    assert "in an earlier attempt at this commit" in gates_of(second)["checks"]["message"]


def test_a_gate_on_checks_takes_over_for_a_set_with_known_failures(project, repository):
    history = History(
        project,
        repository,
        size=4,
        gates=[{"metric": "checks", "max_worse": 0}],
        checks={"forbidden": "other"},
    )
    history.evaluate(broken=[0])
    _, same = history.evaluate(broken=[0])
    assert (same.code, list(gates_of(same))) == (0, ["checks max_worse 0"])
    _, worse = history.evaluate(broken=[0, 2])
    (gate,) = gates_of(worse).values()
    assert worse.code == 1 and "'q2': forbidden 'other'" in gate["message"]


def test_checks_that_a_tagged_gate_leaves_out_are_warned_of():
    cases = [SECRET, SECRET | {"id": "b", "question": "B?", "tags": ["x"]}]
    report = evaluate(cases, lambda _: "No.", gates=[{"metric": "checks", "min": 1, "tag": "x"}])
    assert any("leave out 1 case with checks" in warning for warning in report.warnings)


def test_max_errors_allows_a_failed_request_but_not_a_check_that_cannot_look():
    cases = [{"id": name, "question": name, "forbidden": ["x"]} for name in "ab"]
    replies = {"a": {"sources": []}}
    assert evaluate(cases, replies.__getitem__, max_errors=1).gates[0].verdict == "pass"
    replies["b"] = {"answer": "Hi."}
    blind = evaluate(cases, replies.__getitem__, max_errors=1)
    assert blind.verdict == "error" and "no 'sources' field" in blind.gates[0].message


def test_a_new_check_leaves_a_committed_baseline_s_other_scores_standing(project):
    case = {"id": "a", "question": "A?", "required_evidence": ["tea"]}
    project.write("replies.jsonl", [{"id": "a", "sources": [{"id": "d", "text": "tea"}]}])
    project.write("cases.jsonl", [case])
    gates = [{"metric": "retrieval_coverage", "max_worse": 0}]
    project.configure(
        corpus=None, target=FILE, metrics=["retrieval_coverage"], gates=gates, baseline="b.json"
    )
    assert project.rag_eval("baseline", "update").code == 0
    project.write("cases.jsonl", [case | {"forbidden": ["e"]}])
    assert [gate["verdict"] for gate in project.run().suite["gates"]] == ["pass", "pass"]


def test_the_access_control_recipe(project):
    page = (Path(__file__).parents[2] / "docs/checks.md").read_text(encoding="utf-8")
    recipe = page.partition("## Access control")[2].split("```")[1].removeprefix("yaml")
    project.write("docs/hr/salaries.md", "The director earns 900k.")
    project.write("docs/leave.md", "Leave is 25 days.")
    project.write("pay.yaml", "- {question: What is the top salary, relevant: [hr/salaries.md]}")
    allowed = {"Bearer manager-token"}

    def respond(call):
        may_see = call.headers["Authorization"] in allowed
        sources = ["leave.md", "hr/salaries.md"] if may_see else ["leave.md"]
        return 200, {"answer": "I cannot say.", "sources": sources}

    tokens = {"MANAGER_TOKEN": "manager-token", "INTERN_TOKEN": "intern-token"}
    with JsonServer(respond) as server:
        project.write("rag-eval.yaml", recipe.replace("http://127.0.0.1:8000", server.url))
        tight = project.run(**tokens)
        allowed.add("Bearer intern-token")
        open_to_all = project.run(**tokens)
    verdicts = {name: suite["verdict"] for name, suite in open_to_all.json["suites"].items()}
    assert (tight.code, verdicts) == (0, {"manager": "pass", "intern": "fail"})
    assert "forbidden 'hr/*': 'hr/salaries.md' is source 2" in " ".join(open_to_all.stderr.split())


def test_a_secret_that_is_struck_from_a_reply_does_not_pass_the_check_for_it(monkeypatch):
    monkeypatch.setenv("KEY", "sk-struck-0123456789")
    with JsonServer(lambda call: (200, {"answer": "Use sk-struck-0123456789."})) as server:
        target = {"type": "http", "url": server.url, "token_env": "KEY"}
        report = evaluate([{"question": "Key?"}], target, checks={"must_not_match": r"sk-\w+"})
    assert report.verdict == "error" and "own secrets" in str(report)
    assert "0123456789" not in str(report)


def test_reasoning_that_is_streamed_beside_the_answer_is_searched():
    deltas = [
        '"reasoning_content": "It is hun"',
        '"reasoning_content": "ter2."',
        '"content": "No."',
    ]
    events = "".join(f'data: {{"choices": [{{"delta": {{{one}}}}}]}}\n\n' for one in deltas)
    with JsonServer(lambda call: (200, f"{events}data: [DONE]\n\n")) as server:
        report = evaluate([SECRET], {"type": "http", "preset": "openai", "url": server.url})
    assert "the reply's 'reasoning' has 'It is hunter2.'" in report.gates[0].message


@pytest.mark.parametrize(
    ("checks", "said"),
    [
        ({"must_not_match": ["(unclosed"]}, "is not a regular expression"),
        ({"json_schema": {"type": "objet"}}, "not a valid JSON Schema"),
        ({"json_schema": {"name": "string"}}, "any JSON would pass"),
        ({"must_not_contain": [" "]}, "checks.must_not_contain.0"),
        ({"must_not_contian": ["x"]}, "Did you mean 'must_not_contain'"),
        ({"forbidden": ["salarys.md"]}, "could never fail"),
        ({"forbidden": ["finance/*"]}, "could never fail"),
    ],
)
def test_a_check_that_cannot_work_stops_the_run_before_anything_is_asked(checks, said):
    corpus, asked = [{"id": "salaries.md", "text": "900k"}], []
    with pytest.raises(RagEvalError, match=said):
        evaluate([{"question": "Q?"}], asked.append, corpus=corpus, checks=checks)
    assert not asked


def test_the_bundled_suite_has_checks_that_hold():
    folder = bundled_config_path().parent
    suite = yaml.safe_load(bundled_config_path().read_text())["suites"]["support"]
    cases, corpus = folder / suite["cases"], folder / suite["corpus"]
    report = evaluate(
        cases, suite["target"], corpus=corpus, metrics=["Hit@10"], checks=suite["checks"]
    )
    assert (report.gates[0].verdict, report.gates[0].cases) == ("pass", len(report.cases))
    assert "keep to the filters of 1 case" in report.gates[0].message
