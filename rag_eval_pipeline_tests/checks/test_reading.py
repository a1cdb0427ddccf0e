"""Checks in golden sets: their spellings, and promptfoo's assertions."""

import json
from pathlib import Path

import msgspec
import pytest
import yaml

from rag_eval_pipeline import evaluate
from rag_eval_pipeline_tests.support.golden_files import Files, delimited, parquet, workbook
from rag_eval_pipeline_tests.support.projects import json_lines

PROMPTFOO = Path(__file__).with_name("promptfooconfig.yaml")


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def scored(files, cases, replies):
    path = files.write("replies.jsonl", json_lines(replies))
    report = evaluate(cases, {"type": "file", "path": str(path)}, metrics=["checks"])
    return {row.question: row.scores["checks"].value for row in report.cases}


@pytest.mark.parametrize("place", [0, -1])
@pytest.mark.parametrize(("side", "value"), [("holds", 1), ("breaks", 0)])
def test_promptfoo_s_assertions_give_promptfoo_s_outcomes(files, side, value, place):
    tests = [test["vars"] for test in yaml.safe_load(PROMPTFOO.read_text())["tests"]]
    answers = {test["query"]: test[side][place] for test in tests}
    replies = [
        {"question": question} | (said if isinstance(said, dict) else {"answer": said})
        for question, said in answers.items()
    ]
    assert scored(files, PROMPTFOO, replies) == dict.fromkeys(answers, value)


def test_promptfoo_s_assertions_in_a_table(files):
    rows = [
        ("Paris", "", "Paris", "Paris."),
        ("Note: hot", "", "Note: hot", "hot"),
        ("contains: Paris", "not-icontains:rome", "Paris!", "Paris or Rome"),
        ('contains-all: "1,000", in stock', "", "1,000 in stock", "1 000 in stock"),
        ("icontains-any:a1,b2", "", "B2", "c3"),
        (r"regex:^\d+$", "", "12", "a12"),
        ("is-json", "", "{}", "{"),
        ("is-json: {required: [a]}", "", '{"a": 1}', "{}"),
        ("levenshtein(1):tea", "", "sea", "see"),
        ("starts-with:{{city}}", "", "Oslo it is", "In Oslo"),
        ("word-count:2", "", "a b", "a"),
    ]
    header = ["query", "city", "__expected1", "__expected2"]
    table = delimited([header, *([f"Q{n}", "Oslo", *row[:2]] for n, row in enumerate(rows))])
    for column, value in ((2, 1), (3, 0)):
        replies = [{"question": f"Q{n}", "answer": row[column]} for n, row in enumerate(rows)]
        found = scored(files, files.write("tests.csv", table), replies)
        assert found == {f"Q{n}": value for n in range(len(rows))}


@pytest.mark.parametrize(
    ("column", "field"),
    [
        ("Expected Keywords", "must_contain"),
        ("mustInclude", "must_contain"),
        ("should_contain", "must_contain"),
        ("forbidden_keywords", "must_not_contain"),
        ("must_not_include", "must_not_contain"),
        ("banned_phrases", "must_not_contain"),
        ("expected_regex", "must_match"),
        ("forbidden_patterns", "must_not_match"),
        ("forbidden_docs", "forbidden"),
        ("Forbidden Source IDs", "forbidden"),
        ("must_not_retrieve", "forbidden"),
    ],
)
def test_the_usual_spellings_read_alike_in_every_format(files, column, field):
    listed = [{"question": "Q?", column: ["a1", "007"]}]
    table = [["question", column], ["Q?", "a1\n007"]]
    contents = {
        "g.json": listed,
        "g.yaml": f"- question: Q?\n  checks:\n    {column}: [a1, 007]",
        "g.csv": delimited(table),
        "h.csv": delimited([table[0], ["Q?", '["a1", "007"]']]),
        "g.xlsx": workbook(cases=table),
        "g.parquet": parquet(listed),
    }
    for name, content in contents.items():
        golden = files.golden(name, content)
        assert (getattr(golden.cases[0], field), golden.warnings) == (("a1", "007"), []), name


def test_how_a_cell_is_split(files):
    header = ["question", "expected_keywords", "must_not_contain", "must_match"]
    case = files.case(
        "g.csv", delimited([header, ["Q?", "tea, 1,000 cups", "a, b; c", "[12]|b,c"]])
    )
    assert case.must_contain == ("tea", "1,000 cups")
    assert (case.must_not_contain, case.must_match) == (("a, b", "c"), ("[12]|b,c",))
    case = files.case("g.yaml", "- {question: 'Q?', must_contain: 'a, b', must_match: '[12]'}")
    assert (case.must_contain, case.must_match) == (("a, b",), ("[12]",))


def test_a_case_s_checks_add_to_the_defaults_and_to_its_other_rows(files):
    content = """
defaults: {must_not_contain: [a], forbidden_docs: x}
cases:
  - {question: 'A?', must_not_contain: b, forbidden: [y]}
  - {question: 'B?'}
"""
    first, second = files.cases("g.yaml", content)
    assert (first.must_not_contain, sorted(first.forbidden)) == (("a", "b"), ["x", "y"])
    assert (second.must_not_contain, second.forbidden) == (("a",), ("x",))
    rows = [["query", "doc_id", "grade", "forbidden"], ["Q?", "d", 1, ""], ["Q?", "e", 1, "x"]]
    assert files.case("g.csv", delimited(rows)).forbidden == ("x",)
    by_column = {"question": ["A?", "B?"], "must_contain": [["a"], ["b"]]}
    assert [case.must_contain for case in files.cases("g.json", by_column)] == [("a",), ("b",)]
    stray = files.golden("h.yaml", "checks: {must_not_contain: [a]}\ncases: [{question: 'A?'}]")
    assert "'checks' applies to no case" in stray.warnings[0]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"must_not_match": ["a("]}, "'a(' is not a regular expression"),
        ({"json_schema": "schema.json"}, "should be a JSON Schema"),
        ({"assert": [{"type": "regex", "value": "*"}]}, "the assertion 'regex'"),
        ({"assert": [{"type": "regex", "value": "(?i)a"}]}, "JavaScript allows no"),
        ({"json_schema": {"items": {"format": "phone"}}}, "'phone' cannot be checked"),
        ({"assert": [{"type": "not-contains"}]}, "needs a value"),
        ({"assert": [{"type": "cost"}]}, "needs a threshold"),
        ({"must_not_contian": ["a"]}, "misspelling of `must_not_contain`"),
    ],
)
def test_a_check_that_cannot_be_read_is_refused_with_its_line(files, fields, said):
    rows = [{"question": "A?"}, {"question": "B?", **fields}]
    refusal = files.refusal("g.jsonl", json_lines(rows))
    assert said in refusal and "line 2" in refusal


def test_cases_that_are_written_out_read_back_with_the_same_checks(files):
    cases = files.cases(str(PROMPTFOO))
    bare = [msgspec.structs.replace(case, metadata={}) for case in cases]
    again = files.cases("g.json", json.loads(msgspec.json.encode(bare)))
    assert [case.assertions for case in again] == [case.assertions for case in cases]
