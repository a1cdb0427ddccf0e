"""Metrics that a team writes itself: functions and rubrics."""

import asyncio
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from rag_eval_pipeline import RagEvalError, evaluate
from rag_eval_pipeline_tests.support.language_models import ModelServer, scripted

CASES = [{"id": "a", "question": "One two", "tags": ["x"]}, {"id": "b", "question": "Three"}]
FILE = {"type": "file", "path": "replies.jsonl"}
MEETS, MISSES = {"reason": "Kind.", "meets": True}, {"reason": "Rude.", "meets": False}


def values(report, name):
    return [row.scores[name].value for row in report.cases]


def replying(project, *answers):
    rows = zip("ab", answers, strict=True)
    project.write("replies.jsonl", [{"id": id_, "answer": text} for id_, text in rows])


def test_the_recipe_for_a_function_is_gated_compared_and_broken_down_by_tag(project):
    page = (Path(__file__).parents[2] / "docs/checks.md").read_text(encoding="utf-8")
    blocks = page.partition("## Functions")[2].split("```")[1:4:2]
    code, suite = (block.partition("\n")[2] for block in blocks)
    project.write("mine.py", code)
    project.write("cases.jsonl", CASES)
    start = f"suites:\n  s:\n    cases: cases.jsonl\n    target: {json.dumps(FILE)}\n"
    indented = "".join(f"    {line}\n" for line in ["baseline: b.json", *suite.splitlines()])
    project.write("rag-eval.yaml", start + indented)
    replying(project, "a b c", "d")
    assert project.rag_eval("baseline", "update").code == 0
    assert project.rag_eval("selftest").code == 0
    replying(project, "a " * 130, "See http://x.example")
    run = project.run()
    assert [gate["verdict"] for gate in run.suite["gates"]] == ["fail", "fail"]
    assert (run.mean("words"), run.suite["comparison"]["metrics"]["words"]["delta"]) == (66, 64)
    assert run.suite["tags"]["x"]["metrics"]["words"]["mean"] == 130
    assert "http://x.example" in run.report()["cases"][1]["scores"]["safe_links"]["note"]
    assert not list(project.root.rglob("__pycache__"))
    # Scores that another function gave are not compared.
    project.write("mine.py", code.replace('"http://"', '"ftp://"'))
    assert "baseline update" in project.run().suite["gates"][1]["message"]


def test_a_function_may_print_import_its_neighbours_and_raise(project):
    project.write("evals/neighbour_of_mine.py", "LIMIT = 2")
    project.write(
        "evals/mine.py",
        "from neighbour_of_mine import LIMIT\nprint('loading')\n"
        "async def ratio(case, reply):\n    print(case.id)\n    return LIMIT / len(reply.answer)\n",
    )
    project.write("cases.jsonl", CASES)
    replying(project, "four", "")
    metrics = [{"name": "ratio", "function": "evals/mine.py:ratio"}]
    run = project.configure(corpus=None, target=FILE, metrics=metrics).run()
    assert (run.code, run.mean("ratio")) == (2, 0.5)
    assert "'b': ratio raised ZeroDivisionError" in run.suite["errors"][0]


def test_callables_in_evaluate_even_inside_a_running_loop():
    async def is_long(case, reply):
        await asyncio.sleep(0)
        return len(reply.answer) > 5, "It is short."

    def share(case, reply, of):
        return {"score": np.float32(len(reply.answer) / of), "reason": "Counted."}

    async def inside():
        metrics = [
            is_long,
            partial(share, of=10),
            lambda case, reply: (case.tags and np.True_) or None,
        ]
        return evaluate(CASES, lambda question: question, metrics=metrics)

    report = asyncio.run(inside())
    assert values(report, "is_long") == [1, 0] and values(report, "lambda") == [1, None]
    assert values(report, "share") == pytest.approx([0.7, 0.5])
    assert report.failures == [
        "b (Three): fails an own metric. is_long 0.0000 (It is short.); answered 'Three'"
    ]


@pytest.mark.parametrize("result", ["yes", float("nan"), 6, [1], (1, 2, 3)])
def test_a_result_that_is_no_value_in_the_range_is_the_case_s_error(result):
    metric = {"name": "stars", "function": lambda case, reply: result, "range": [1, 5]}
    report = evaluate(CASES, str, metrics=[metric])
    assert report.verdict == "error" and report.metrics["stars"].errors == 2


def test_a_range_and_a_direction_decide_which_cases_pass():
    metric = {"name": "n", "function": lambda case, reply: len(reply.answer)}
    for options, passes in [
        ({}, [True, True]),
        ({"range": [0, 12]}, [True, False]),
        ({"range": [0, 12], "higher_is_better": False}, [False, True]),
        ({"threshold": 6, "higher_is_better": False}, [False, True]),
    ]:
        report = evaluate(CASES, str, metrics=[metric | options])
        assert [row.scores["n"].passed for row in report.cases] == passes


def test_an_allowed_error_does_not_lift_a_function_without_a_range_over_its_minimum():
    metric = {"name": "ok", "function": lambda case, reply: case.id == "a" or 1 / 0}
    report = evaluate(CASES, str, metrics=metric, gates={"metric": "OK", "min": 0.9}, max_errors=1)
    assert (report.verdict, report.gates[0].value) == ("fail", 0.5)


@pytest.mark.parametrize(
    ("metric", "said"),
    [
        ({"function": "absent.py:f"}, "cannot load absent.py"),
        ({"function": "broken.py:f"}, "SyntaxError"),
        ({"function": "mine.py:word"}, "Did you mean 'words'"),
        ({"function": "mine.py:words"}, "cannot be called with two arguments"),
        ({"function": "mine.py"}, "file.py:name"),
        ({"function": "mine.py:words", "name": "MRR"}, "is a built-in metric"),
        ({"function": "mine.py:words", "range": [5, 1]}, "lowest value and then the highest"),
        ({"rubric": "Polite."}, "needs a language model"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_anything_is_asked(
    project, monkeypatch, metric, said
):
    project.write("mine.py", "def words(reply): return 1")
    project.write("broken.py", "def f(:")
    monkeypatch.chdir(project.root)
    asked = []
    with pytest.raises(RagEvalError, match=said):
        evaluate(CASES, asked.append, metrics=[{"name": "mine"} | metric])
    assert not asked


def test_a_rubric_is_graded_recorded_and_replayed(project):
    def grade(body):
        return MISSES if "Go away" in body["messages"][-1]["content"] else MEETS

    project.write("cases.jsonl", CASES)
    replying(project, "<think>Go away</think>Gladly.", "Go away.")
    tone = {"name": "tone", "rubric": "Polite, and promises no refund."}
    suite = {"corpus": None, "target": FILE, "metrics": [tone]}
    gates = [{"metric": "tone", "min": 1, "blocking": True}]
    with ModelServer(write=grade) as server:
        run = project.configure(llm=server.block(), gates=gates, **suite).run()
        asked = [call.body["messages"][-1]["content"] for call in server.calls if call.body]
    assert {"rubric": tone["rubric"], "question": "Three", "answer": "Go away."} in [
        json.loads(text) for text in asked
    ]
    replayed = project.run("--llm-mode", "replay")
    for finished in (run, replayed):
        assert (finished.code, finished.mean("tone")) == (1, 0.5)
        assert finished.report()["cases"][1]["scores"]["tone"]["note"] == "Rude."
    project.configure(llm=server.block(), **suite | {"metrics": [tone | {"rubric": "Short."}]})
    assert project.run("--llm-mode", "replay").code == 2


def test_a_rubric_is_calibrated_and_reports_show_the_result_for_that_wording_only(project):
    llm = scripted({"when": "Go away", "reply": MISSES}, {"reply": MEETS})
    tone, brief = {"name": "tone", "rubric": "Polite."}, {"name": "brief", "rubric": "Short."}
    project.write("cases.jsonl", CASES)
    replying(project, "Gladly.", "Gladly.")
    project.configure(corpus=None, target=FILE, metrics=[tone, brief], llm=llm)
    rows = ["Q1,Gladly.,yes", "Q2,Sure.,yes", "Q3,Go away.,no", "Q4,Whatever.,no"]
    project.write("labels.csv", "\n".join(["question,answer,Tone", *rows]))
    project.rag_eval("calibrate", "labels.csv", "--metric", "tone", "--provider", "local").refused(
        "needs a language model"
    )
    found = project.rag_eval("calibrate", "labels.csv", "--metric", "tone").json["rubric"]
    assert (found["accuracy"], found["kappa"], found["false_pass_rate"]) == (0.75, 0.5, 0.5)
    models = project.run().suite["models"]
    assert models["tone"]["calibration"]["kappa"] == 0.5 and "calibration" not in models["brief"]
    project.write("open.jsonl", [{"question": "Q", "answer": "Go away.", "meets": False}])
    project.rag_eval("calibrate", "open.jsonl").refused("--metric")
    project.write("own.jsonl", [{"question": "Q", "answer": "A", "rubric": "R", "meets": True}])
    assert project.rag_eval("calibrate", "own.jsonl").json["rubric"]["accuracy"] == 1


def test_a_case_s_own_rubric_is_graded_where_there_is_a_language_model():
    cases = [
        CASES[0] | {"rubric": ["Is kind.", "Is short."]},
        CASES[1] | {"assert": [{"type": "llm-rubric", "value": "Rhymes."}]},
        {"question": "None?", "must_contain": "None"},
    ]
    llm = scripted({"when": r"Is kind.\nIs short.", "reply": MEETS}, {"reply": MISSES})
    assert values(evaluate(cases, str, llm=llm), "rubric") == [1, 0, None]
    without = evaluate(cases, str, checks={"skip": "llm-rubric"})
    assert "rubric" not in without.metrics
    assert "The rubric of 2 cases is not run" in " ".join(without.warnings)
