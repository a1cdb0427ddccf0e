import io
import sys

import pytest
import yaml

from rag_eval_pipeline_tests.support.projects import DOCUMENTS

GOLDEN = "# Keep me\ncases:\n  - id: steep  # and me\n    question: Tea?\n    relevant: [tea]\n"
ROAST = "When are coffee beans roasted?"


def test_show_prints_the_cases_and_an_account_of_the_columns(project):
    project.write("g.csv", "ID;Wortlaut;Expected Sources;Owner\n007;Où?;a.md;Zoë\n8;B?;;\n")
    shown = project.process(
        "rag-eval",
        "cases",
        "show",
        "g.csv",
        "--column",
        "question=Wortlaut",
        LC_ALL="C",
        PYTHONUTF8="0",
        PYTHONCOERCECLOCALE="0",
    )
    assert shown.json == [
        {
            "id": "007",
            "question": "Où?",
            "answers": [],
            "relevant": {"a.md": 1},
            "metadata": {"Owner": "Zoë"},
        },
        {"id": "8", "question": "B?", "answers": [], "relevant": {}},
    ]
    assert (
        "Expected Sources  read as relevant" in shown.stderr and "metadata: Owner" in shown.stderr
    )
    project.write("again.json", shown.stdout)
    assert project.rag_eval("cases", "show", "again.json").json == shown.json


def test_show_refuses_with_one_message(project):
    project.write("g.csv", "question,query\nA?,B?\n")
    project.rag_eval("cases", "show", "g.csv").refused("g.csv", "--column question=question")
    project.rag_eval("cases", "show", "absent.yaml").refused("does not exist")


def test_a_column_in_doubt_stops_each_command_until_the_block_is_pasted(project):
    project.write("g.csv", "question,doc_id,final answer\nHow long is green tea steeped?,tea,Two\n")
    project.configure(cases="g.csv", metrics=["Hit@1"])
    for command in (["cases", "show", "g.csv"], ["cases", "check"], ["run"]):
        stopped = project.rag_eval(*command)
        stopped.refused("\ncolumns:\n  final answer: answers  # 'Two'")
    block = yaml.safe_load("columns:" + stopped.stderr.partition("\ncolumns:")[2].split("#")[0])
    assert project.configure(cases="g.csv", metrics=["Hit@1"], **block).run().code == 0


def test_check_rewrites_the_labels_of_a_renamed_document(project, repository):
    golden = "- {question: 'Tea?', relevant: [%s#page=2], answers: [In tea.md]}  # keep\n"
    project.configure(corpus="docs", cases="g.yaml")
    repository.commit({"docs/a/tea.md": "Steep it.", "g.yaml": golden % "tea.md"})
    repository.git("mv", "docs/a/tea.md", "docs/green.md")
    repository.commit()
    found = project.rag_eval("cases", "check")
    assert found.code == 1 and "--fix" in found.stderr
    assert project.rag_eval("cases", "check", "--fix").code == 0
    assert (project.root / "g.yaml").read_text() == golden % "green.md"


def test_check_lists_every_finding(project):
    project.write("corpus.jsonl", [*DOCUMENTS, *({"id": f"{n}/a.md", "text": "x"} for n in "12")])
    project.write(
        "g.jsonl",
        [
            {
                "id": "good",
                "question": "Tea?",
                "required_evidence": ["green  TEA is"],
                "relevant": {"x": 0},
            },
            {"id": "good", "question": "Other?", "relevant": ["tea"]},
            {"id": "again", "question": " tea ?"},
            {"id": "labels", "question": "A?", "relevant": ["milk", "a.md"]},
            {
                "id": "text",
                "question": "B?",
                "required_evidence": ["black tea"],
                "reference_contexts": ["Milk."],
            },
            {"id": "both", "question": "C?", "answerable": False, "answers": ["Yes"]},
        ],
    )
    checked = project.rag_eval("cases", "check", "g.jsonl", "--corpus", "corpus.jsonl")
    assert checked.code == 1
    assert [
        (one["case_id"], one["kind"]) for one in checked.json["checked"]["g.jsonl"]["findings"]
    ] == [
        ("good", "duplicate"),
        ("again", "duplicate"),
        ("both", "contradiction"),
        ("labels", "unknown-document"),
        ("labels", "ambiguous-document"),
        ("text", "evidence-not-found"),
        ("text", "passage-not-found"),
    ]
    assert "'milk' names no document" in checked.stderr
    alone = project.rag_eval("cases", "check", "g.jsonl")
    assert alone.json["findings"] == 3 and "no corpus" in alone.stderr


def test_check_passes_the_configured_and_the_bundled_suite(project):
    assert project.rag_eval("cases", "check").json["checked"]["support"]["findings"] == []
    checked = project.configure().rag_eval("cases", "check")
    assert (checked.code, checked.json["checked"]["drinks"]["cases"]) == (0, 3)
    assert not project.store.exists()


@pytest.fixture
def golden(project):
    project.configure(cases="golden.yaml")
    return project.write("golden.yaml", GOLDEN)


def test_add_shows_the_results_and_appends_those_picked(project, golden, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("9\n1=2\n"))
    added = project.rag_eval("cases", "add", ROAST, "--id", "roast", "--tag", "new")
    assert added.code == 0, added.stderr
    assert "1. coffee" in added.stderr and "'9' is not the number" in added.stderr
    assert golden.read_text().startswith(GOLDEN)
    case = project.rag_eval("cases", "show", "golden.yaml").json[1]
    assert (case["id"], case["relevant"], case["tags"]) == ("roast", {"coffee": 2}, ["new"])


def test_add_without_a_prompt(project, golden):
    added = project.rag_eval("cases", "add", ROAST, "--pick", "1", "--relevant", "cocoa=2")
    assert added.json["relevant"] == {"coffee": 1, "cocoa": 2}
    added = project.rag_eval("cases", "add", "Who won?", "--unanswerable", "--file", "new.yaml")
    assert project.rag_eval("cases", "show", "new.yaml").json[0]["answerable"] is False


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([ROAST], "--pick"),
        ([ROAST, "--pick", ""], "no label"),
        ([ROAST, "--relevant", "milk"], "names no document"),
        (["tea?", "--pick", "1"], "already has this question"),
        ([ROAST, "--file", "cases.xlsx"], "YAML or CSV"),
    ],
)
def test_add_refuses_and_changes_nothing(project, golden, monkeypatch, arguments, cause):
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    project.rag_eval("cases", "add", *arguments).refused(cause)
    assert golden.read_text() == GOLDEN


def test_add_does_not_edit_the_bundled_suite(project):
    project.rag_eval("cases", "add", ROAST).refused("--file")
