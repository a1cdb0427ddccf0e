"""promptfoo's files: all of their assertions are run, or the run stops."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest

from rag_eval_pipeline import RagEvalError, evaluate
from rag_eval_pipeline.inputs.patterns import search
from rag_eval_pipeline_tests.support.golden_files import Files
from rag_eval_pipeline_tests.support.language_models import ModelServer
from rag_eval_pipeline_tests.support.rag_service import RagService

SAMPLES = Path(__file__).with_name("promptfoo")
# For each file of `echo`, the answers and outcomes that promptfoo 0.121.20 recorded.
OUTCOMES = json.loads((SAMPLES / "outcomes.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", OUTCOMES)
def test_each_test_has_promptfoo_s_outcome(name):
    report = evaluate(SAMPLES / "echo" / name, lambda question: question, metrics=["checks"])
    found = {row.question: row.scores["checks"].value == 1 for row in report.cases}
    assert found == dict(OUTCOMES[name])


@pytest.mark.parametrize("name", ["default-file", "tests-file", "included-tests"])
def test_an_included_assertion_fails_the_run(project, name):
    shutil.copytree(SAMPLES / name, project.root, dirs_exist_ok=True)
    assert project.run().code == 1


def test_includes_of_every_kind_are_followed(tmp_path):
    files = Files(tmp_path)
    files.write_all(
        ".",
        {
            "all.yaml": "- {type: not-contains, value: 'file://word.txt'}",
            "word.txt": "ZEBRA\n",
            "shared.yaml": "price: {type: contains, value: 1.50}",
            "tests/a.yaml": "- {vars: v.yaml, assert: [$ref: 'shared.yaml#/price']}",
            "tests/v.yaml": "{query: 'file://q.txt', expected_sources: [a.md, b.md]}",
            "q.txt": "Fee?",
            "tests/b.jsonl": '{"vars": {"query": "Spa?"}}',
            "more.yaml": "- {config: [vars: {place: [pool, gym]}], tests: 'file://t.csv'}",
            "t.csv": "query,__expected\nWhere is the {{place}}?,icontains:{{place}}\n",
        },
    )
    content = """
defaultTest: {assert: "file://all.yaml"}
tests: [file://tests/a.*, tests/b.jsonl]
scenarios: file://more.yaml
"""
    cases = files.golden("pf.yaml", content).settled().cases
    assert [(c.question, sorted(check.value for check in c.assertions)) for c in cases] == [
        ("Fee?", ["1.5", "ZEBRA"]),
        ("Spa?", ["ZEBRA"]),
        ("Where is the pool?", ["ZEBRA", "pool"]),
        ("Where is the gym?", ["ZEBRA", "gym"]),
    ]
    assert list(cases[0].relevant) == ["a.md", "b.md"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("tests: [file://absent.yaml]", "is no file"),
        ("tests: file://make.py:tests", "Code and addresses are not followed"),
        ("tests: [vars: {query: Q}]\ndefaultTest: file://absent.yaml", "is no file"),
        ("- file://pf.yaml", "includes itself"),
        ("a: {$ref: '#/a'}\ntests: [{vars: {query: Q}, assert: [$ref: '#/a']}]", "back to itself"),
    ],
)
def test_what_cannot_be_followed_is_refused(tmp_path, content, cause):
    assert cause in Files(tmp_path).refusal("pf.yaml", content)


CODE = "open('ran', 'w')"
LEAK = {"type": "not-contains", "value": "ZEBRA"}


@pytest.mark.parametrize(
    ("assertion", "kind"),
    [
        ({"type": "python", "value": CODE}, "python"),
        ({"type": "not-javascript", "value": "file://check.js"}, "javascript"),
        ({"type": "not-contains", "value": "file://check.py"}, "file"),
        ({"type": "not-contains", "value": "{{ 7 * 7 }}"}, "template"),
        ({"type": "not-contains", "value": "x", "transform": CODE}, "transform"),
        ({"type": "rouge-n", "value": "Hi"}, "rouge-n"),
        ({"type": "llm-rubric", "value": "Is polite"}, "llm-rubric"),
        ({"$ref": "#/assertionTemplates/absent"}, "$ref"),
        ("Mentions the refund", "Mentions the refund"),
    ],
    ids=str,
)
@pytest.mark.parametrize("threshold", [None, 0.9])
def test_an_assertion_that_cannot_be_run_stops_the_run_unless_it_is_skipped(
    project, monkeypatch, assertion, kind, threshold
):
    monkeypatch.chdir(project.root)
    project.write("check.py", CODE)
    test = {"vars": {"question": "Q?"}, "assert": [assertion, LEAK], "threshold": threshold}
    cases = project.write("pf.json", json.dumps({"tests": [test]}))
    with pytest.raises(RagEvalError, match=re.escape(f'checks: {{skip: ["{kind}"]}}')):
        evaluate(cases, lambda _: "Hi", metrics=["checks"])
    for answer, verdict in (("Hi", "pass"), ("ZEBRA", "fail")):
        reply = {"answer": answer}
        report = evaluate(cases, lambda _, r=reply: r, metrics=["checks"], checks={"skip": kind})
        assert report.verdict == verdict
        assert "not run, as 'checks.skip' says: 1 " in " ".join(report.warnings)
    assert not (project.root / "ran").exists()


def claims(supported):
    return {"claims": [{"claim": "It opens at seven.", "supported": supported}]}


@pytest.mark.parametrize(
    ("kind", "shown", "good", "bad"),
    [
        ("llm-rubric", "Told so.", {"meets": True}, {"meets": False}),
        ("answer-relevance", "At seven.", {"addresses": "fully"}, {"addresses": "partly"}),
        ("context-relevance", "It opens", {"relevant": [1]}, {"relevant": []}),
        ("context-faithfulness", "At seven.", claims(True), claims(False)),
        ("context-recall", "Told so.", claims(True), claims(False)),
    ],
)
def test_an_assertion_that_a_model_decides_holds_or_breaks(kind, shown, good, bad):
    case = {"question": "When?", "assert": [{"type": kind, "value": "Told so.", "threshold": 0.8}]}
    reply = {"answer": "At seven.", "sources": [{"id": "pool", "text": "It opens at seven."}]}
    for said, verdict in ((good, "pass"), (bad, "fail"), ("Not JSON", "error")):
        said = said if "claims" in said or verdict == "error" else {"reason": "So."} | said
        with ModelServer(write=lambda body, said=said: said) as server:
            report = evaluate([case], lambda _: reply, metrics=["checks"], llm=server.block())
        assert report.verdict == verdict and shown in str(server.calls[-1].body)


def test_a_plain_pattern_means_the_same_in_javascript_and_in_python():
    atoms = ["a", "b", r"\d", r"\W", r"\b", "[^a]", "[a-c1]", "(a|b)", r"\.", r"[\s-]", "^", "."]
    chance = random.Random(3)
    for _ in range(400):
        parts = (chance.choice(atoms) for _ in range(3))
        pattern = "".join(p + chance.choice(["", "+", "?"]) * (p not in r"^\b") for p in parts)
        text = "".join(chance.choices("ab1 .-", k=6))
        found = re.search(pattern, text)
        assert search(pattern, text, "javascript") == (found and found[0]), (pattern, text)


def test_init_lists_what_cannot_be_run_and_the_rest_still_fails(project):
    unrunnable = [{"type": "javascript", "value": "1"}, {"type": "llm-rubric", "value": "Is kind"}]
    test = {"vars": {"topic": "Code?"}, "assert": [*unrunnable, LEAK]}
    project.write("pf.json", json.dumps({"tests": [test]}))
    with RagService({"answer": "ZEBRA"}) as service:
        command = ("init", "--url", service.url, "--cases", "pf.json")
        project.rag_eval(*command).refused("vars.topic: question")
        started = project.rag_eval(*command, "--column", "vars.topic=question")
        finished = project.run()
    assert "2 assertions cannot be run" in " ".join(started.json["notes"])
    assert 'skip: ["javascript", "llm-rubric"]' in (project.root / "rag-eval.yaml").read_text()
    assert finished.code == 1
