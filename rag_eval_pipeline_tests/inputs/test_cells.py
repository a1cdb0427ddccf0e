"""Values as people type them."""

import pytest

from rag_eval_pipeline_tests.support.golden_files import delimited


def cell(files, column, text):
    return files.case("g.csv", delimited([["question", column], ["A?", text]]))


@pytest.mark.parametrize(
    "text",
    [
        *('["a", "b"]', "['a', 'b']", "('a', 'b')", "{'a', 'b'}", "[a, b]", "{a,b}"),
        *("['a' 'b']", "['a'\n 'b']", "array(['a', 'b'], dtype=object)"),
        *("[np.str_('a'), np.str_('b')]", "[“a”, “b”]", '{"a": 1, "b": 1.0}'),
        *("a,b", "a, b", "a; b", "a|b", "a\nb", "- a\n- b", " a ;b; ", "a=1, b=1"),
        '[{"id": "a"}, {"doc_id": "b", "grade": 1}]',
    ],
)
def test_lists_of_ids_inside_a_cell(files, text):
    assert cell(files, "expected_sources", text).relevant == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("column", "text", "ids"),
    [
        ("doc_ids", "[007, 1e5, 12]", ["007", "1e5", "12"]),
        ("doc_ids", "[1e5, 1.10, 12.0]", ["1e5", "1.10", "12"]),
        ("doc_ids", "['a', 1e5]", ["a", "1e5"]),
        ("doc_ids", "[1 2 3]", ["1", "2", "3"]),
        ("sources", "Smith, John.pdf", ["Smith, John.pdf"]),
        ("sources", "https://x.example/a,b", ["https://x.example/a,b"]),
        ("sources", "[draft] plan.md", ["[draft] plan.md"]),
        ("sources", "a.pdf#page=7", ["a.pdf#page=7"]),
        ("sources", "urn:doc:2", ["urn:doc:2"]),
        ("document", "Fresno,_California#3", ["Fresno,_California#3"]),
        ("document", "a.pdf, b.pdf", ["a.pdf", "b.pdf"]),
        ("sources", "intro; faq.md", ["intro", "faq.md"]),
        ("document", "Home | Acme.html", ["Home | Acme.html"]),
        ("sources", "a.md, b.md\nc.md; d.md", ["a.md", "b.md", "c.md", "d.md"]),
        ("sources", "N/A", []),
        ("sources", "no", ["no"]),
    ],
)
def test_ids_stay_as_typed(files, column, text, ids):
    assert list(cell(files, column, text).relevant) == ids


@pytest.mark.parametrize(
    "text",
    ["None", "NA", "No", "null", "N/A", "007", "a, b; c | d", "[1, 2]", '{"a": 1}', "[1] Yes [2]"],
)
def test_an_answer_is_text(files, text):
    assert cell(files, "answer", text).answers == (text,)


@pytest.mark.parametrize("text", ['["a, b", "it\'s"]', "['a, b', \"it's\"]", "a, b | it's"])
def test_several_answers_in_a_cell(files, text):
    assert cell(files, "answers", text).answers == ("a, b", "it's")


@pytest.mark.parametrize(
    ("column", "text", "cause"),
    [
        ("sources", '["a", "b"', "not valid JSON or Python"),
        ("reference_contexts", "['a' ... 'z']", "not valid JSON or Python"),
        ("relevant", '{"a": 1.5}', "whole number"),
        ("relevant", '{"a": 1, "a": 2}', "given twice"),
        ("answerable", "maybe", "true or false"),
        ("filters", "year 2026", "mapping"),
        ("answer_origin", "guessed", "given, extracted"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(files, column, text, cause):
    message = files.refusal("g.csv", delimited([["question", column], ["A?", text]]))
    assert f"g.csv, line 2: '{column}'" in message and cause in message


def test_code_in_a_cell_is_not_run(files):
    mark = files.root / "ran"
    files.refusal(
        "g.csv", delimited([["question", "sources"], ["A?", f"['a', open('{mark}', 'w')]"]])
    )
    assert not mark.exists()


@pytest.mark.parametrize(
    ("column", "text", "answerable"),
    [
        *(("answerable", word, True) for word in ("TRUE", "yes", "1", "WAHR")),
        *(("answerable", word, False) for word in ("False", "no", "0.0", "faux")),
        ("is_impossible", "true", False),
        ("should_refuse", "no", True),
        ("answerable", "", None),
    ],
)
def test_truth_values(files, column, text, answerable):
    assert cell(files, column, text).answerable is answerable


@pytest.mark.parametrize(
    ("written", "relevant"),
    [
        ("{a, b}", {"a": 1, "b": 1}),
        ("[a: 2, b: 0]", {"a": 2, "b": 0}),
        ("{id: 3, grade: 2}", {"3": 2}),
        ("{source: 2, path: 1}", {"source": 2, "path": 1}),
        ("{doc_id: 12, page: 3}", {"12": 1}),
        ("[{id: a, _id: 65f0}]", {"a": 1}),
        ("[{id: a, is_relevant: false}, {id: b, is_relevant: true}]", {"a": 0, "b": 1}),
        ("[{file: a.pdf, page: 2}]", {"a.pdf": 1}),
        ("[How do I reset my password]", {"How do I reset my password": 1}),
    ],
)
def test_relevance_in_yaml(files, written, relevant):
    assert files.case("g.yaml", f"- query: A?\n  expected_sources: {written}").relevant == relevant


def test_a_page_alone_is_not_a_document_with_a_grade(files):
    assert "name no document" in files.refusal("g.yaml", "- {question: A, relevant: [page: 3]}")


@pytest.mark.parametrize("text", ["D-1, faq.md", "intro; faq.md", "a=2; b"])
def test_a_doubtful_list_of_ids_is_warned_of(files, text):
    golden = files.golden("g.csv", delimited([["question", "sources"], ["A?", text]]))
    assert "line 2: in 'sources'" in golden.warnings[0]


def test_a_word_for_an_empty_cell_is_no_label_or_filter(files):
    golden = files.golden("g.csv", "query,required_evidence,gold_passage,doctype\nA?,N/A,-,n/a\n")
    [case] = golden.cases
    assert (case.required_evidence, case.relevant_passages, case.filters) == ((), (), {})
    assert len(golden.warnings) == 3


def test_an_answer_that_is_marked_as_wrong_is_no_reference(files):
    choices = [{"text": "Ten", "correct": False}, {"text": "Two", "correct": True}]
    assert files.case("g.json", [{"question": "A?", "answers": choices}]).answers == ("Two",)


def test_an_id_without_its_grade_is_not_dropped_in_silence(files):
    golden = files.golden("g.jsonl", '{"question": "A?", "relevant": {"a": NaN, "b": 1}}')
    assert golden.cases[0].relevant == {"b": 1} and "grade is null" in golden.warnings[0]


def test_tags_that_differ_only_in_spelling_are_warned_of(files):
    golden = files.golden("g.csv", "question,answer,tags\nA?,a,critical\nB?,b,Critical\n")
    assert "'critical' and 'Critical' are two tags" in golden.warnings[0]


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("“泳池七点开放。”", ("泳池七点开放。",)),
        ("「a」、「b; c」", ("a", "b; c")),
        ('"at seven"; "on Sundays"', ("at seven", "on Sundays")),
        ("the “pool” opens", ("the “pool” opens",)),
        ("无", ()),
    ],
)
def test_quotation_marks_are_no_evidence(files, text, phrases):
    assert cell(files, "Gold Evidence", text).required_evidence == phrases


@pytest.mark.parametrize(
    "passages",
    [
        ["| Day | Opens |\n| --- | --- |\n| Monday | 07:00 |"],
        ["Before.", "|Day|Opens|\n|---|---|\n|Monday||", "After."],
        ["Hours:\n| Day | Opens |\n| Monday | 07:00 |\nMore.", "Next."],
        ["Day | Opens\n--- | ---\nMonday | 07:00"],
    ],
)
def test_a_table_within_joined_passages_stays_whole(files, passages):
    rows = [["input", "expected_output", "context"], ["A?", "a", "|".join(passages)]]
    assert list(files.case("g.csv", delimited(rows)).relevant_passages) == passages
