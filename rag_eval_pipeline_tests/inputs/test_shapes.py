"""How files arrange their cases, and what other tools export."""

import json

import pytest

from rag_eval_pipeline.records import Turn
from rag_eval_pipeline_tests.support.golden_files import delimited

ROWS = [{"question": "A?", "answer": "a"}, {"question": "B?", "answer": "b"}]


def asked(cases):
    return [(case.question, case.answers) for case in cases]


@pytest.mark.parametrize(
    "tree",
    [
        ROWS,
        {"version": 2, "anything": ROWS, "authors": [{"name": "x"}]},
        {"prompt": "Be brief.", "settings": {"prompt": "x"}, "qa_pairs": ROWS},
        {"dataset": {"items": ROWS}},
        {"one": ROWS[0], "two": ROWS[1]},
        {"sections": [{"name": "x", "questions": ROWS[:1]}, {"name": "y", "questions": ROWS[1:]}]},
        {"question": ["A?", "B?"], "ground_truth": ["a", "b"]},
        {"questions": ["A?", "B?"], "answers": [["a"], ["b"]]},
        {"question": {"0": "A?", "1": "B?"}, "answer": {"0": "a", "1": "b"}},
        {"columns": ["question", "answer"], "index": [0, 1], "data": [["A?", "a"], ["B?", "b"]]},
        [{"inputs": {"question": r["question"]}, "outputs": {"answer": r["answer"]}} for r in ROWS],
        [
            {"input": [{"role": "user", "content": r["question"]}], "ideal": r["answer"]}
            for r in ROWS
        ],
    ],
)
def test_arrangements(files, tree):
    assert asked(files.cases("g.json", tree)) == [("A?", ("a",)), ("B?", ("b",))]


def test_keys_become_ids_and_sections_hand_down_their_labels(files):
    assert files.case("g.json", {"cases": {"007": ROWS[0]}}).id == "007"
    cases = files.cases("g.json", [{"id": "s1", "document": "a.pdf", "questions": ROWS}])
    assert [case.relevant for case in cases] == [{"a.pdf": 1}] * 2


def test_parallel_arrays_of_unequal_length_are_refused(files):
    tree = {"question": ["A?", "B?"], "ground_truth": ["a"]}
    assert "'ground_truth' has 1 entries for 2 questions" in files.refusal("g.json", tree)


def test_several_lists_of_cases_need_a_choice(files):
    assert "'easy', 'hard'" in files.refusal("g.json", {"easy": ROWS[:1], "hard": ROWS[1:]})
    assert files.case("g.json", split="hard").question == "B?"
    assert [case.metadata["group"] for case in files.cases("g.json", split="all")] == [
        "easy",
        "hard",
    ]
    assert [case.group for case in files.cases("g.json", split="all")] == ["", ""]


def test_a_folder_of_one_file_a_case_with_defaults(files):
    defaults = {"tags": ["all"], "relevant": {"z": 1}, "filters": {"lang": "en", "year": 2025}}
    files.write_all(
        "golden",
        {
            "_defaults.json": defaults,
            "a.json": {
                "id": "a",
                "question": "A?",
                "filters": {"year": 2026},
                "relevant": {"a": 2},
            },
            "deep/_defaults.json": {"tags": ["deep"]},
            "deep/b.yaml": "id: b\nquery: B?\nexpected_sources: [b]\n",
            ".hidden.json": "broken",
        },
    )
    first, second = files.cases("golden")
    assert (first.filters, first.relevant, first.tags) == (
        {"lang": "en", "year": 2026},
        {"a": 2},
        ("all",),
    )
    assert (second.relevant, second.tags) == ({"b": 1}, ("deep",))
    assert files.case("golden/a.json") == first


def test_a_pattern_reads_its_files_and_reports_on_all(files):
    files.write_all(
        "golden", {"b.yaml": json.dumps(ROWS[1:]), "a.yaml": json.dumps(ROWS[:1]), "c.json": "{"}
    )
    assert [case.question for case in files.cases("golden/*.yaml")] == ["A?", "B?"]
    files.write("golden/d.yaml", "- question: C?\n  answerable: perhaps")
    message = files.refusal("golden")
    assert "c.json, line 1" in message and "d.yaml, line 1" in message
    assert "No file matches" in files.refusal("golden/*.csv")


def test_ragas_outputs_are_never_labels(files):
    header = ["user_input", "retrieved_contexts", "reference_contexts", "response", "reference"]
    row = ["A?", str(["found"]), str(["<1-hop>\n\nIt's hot.", "two"]), "said", "right"]
    case = files.case("g.csv", delimited([header, row]))
    assert (case.answers, case.relevant_passages) == (("right",), ("It's hot.", "two"))
    assert set(case.metadata) == {"retrieved_contexts", "response"}


def test_older_ragas_contexts_are_labels_only_in_a_test_set(files):
    generated = {"question": "A?", "contexts": ["c"], "ground_truth": "right"}
    assert files.case("g.json", [generated]).relevant_passages == ("c",)
    rows = [generated | {"answer": "said"}, {"question": "B?", "answer": "said"}]
    golden = files.golden("g.json", rows)
    assert asked(golden.cases) == [("A?", ("right",)), ("B?", ())]
    assert golden.left_over == ["contexts", "answer"]


def test_ragas_conversations(files):
    messages = [("human", "Who?"), ("ai", "Mara."), ("human", "Why?")]
    row = {
        "user_input": [{"content": text, "type": kind} for kind, text in messages],
        "reference": "r",
    }
    case = files.case("g.json", [row])
    assert (case.question, case.history) == ("Why?", (Turn("Who?", "Mara."),))


def test_deepeval_as_json_and_as_csv(files):
    row = {"input": "A?", "actual_output": "said", "expected_output": "a|b"}
    row |= {"retrieval_context": None, "context": ["one", "two"], "source_file": "docs/a.pdf"}
    case = files.case("g.json", [row])
    assert (case.answers, case.relevant_passages) == (("a|b",), ("one", "two"))
    assert case.relevant == {"docs/a.pdf": 1}
    assert files.case("g.csv", delimited([row, (row | {"context": "one|two"}).values()])) == case


def test_deepeval_conversations(files):
    said = [("user", "Who?"), ("assistant", "Mara."), ("user", "Why?")]
    turns = [{"role": role, "content": text} for role, text in said]
    row = {"scenario": "A child asks", "expected_outcome": "Explains", "turns": turns}
    (case,) = files.golden("g.json", [row]).settled().cases
    assert (case.question, case.history) == ("Why?", (Turn("Who?", "Mara."),))


def test_llamaindex_datasets(files):
    example = {"query": "A?", "query_by": {"model_name": "m", "type": "ai"}}
    example |= {"reference_contexts": ["c"], "reference_answer": "a", "reference_answer_by": None}
    case = files.case("g.json", {"examples": [example]})
    assert (case.answers, case.relevant_passages) == (("a",), ("c",))
    assert files.case("g.json", {"queries": {"u": "A?"}, "responses": {"u": "a"}}).answers == ("a",)

    pairs = {
        "queries": {"u": "A?"},
        "corpus": {"n": "Text."},
        "relevant_docs": {"u": ["n"]},
        "mode": "text",
    }
    case = files.case("g.json", pairs)
    assert (case.id, case.relevant, case.metadata) == ("u", {"n": 1}, {})
    assert [(one.id, one.text) for one in files.documents("g.json")] == [("n", "Text.")]
    assert files.corpus("g.json").cases().cases == [case]


def test_promptfoo_assertions_give_references_only_where_they_hold_one(files):
    content = """
prompts: ["{{query}}"]
defaultTest: {vars: {doctype: faq}}
tests:
  - vars: {query: A?}
    assert: [{type: factuality, value: a}, {type: contains, value: x}]
  - vars: {query: B?}
    assert: [{type: llm-rubric, value: Is polite}, {type: equals, value: "{{other}}"}]
"""
    cases = files.cases("promptfooconfig.yaml", content)
    assert asked(cases) == [("A?", ("a",)), ("B?", ())]
    assert cases[0].filters == {"doctype": "faq"}
    cells = ["Note: hot", "similar(0.8): a", "python:file://x.py", "contains: x", "is-json"]
    table = delimited([["query", "__expected"], *([f"{n}?", text] for n, text in enumerate(cells))])
    assert [case.answers for case in files.cases("g.csv", table)] == [
        ("Note: hot",),
        ("a",),
        (),
        (),
        (),
    ]


def test_labels_keyed_by_their_question_are_not_taken_for_questions(files):
    tree = {"Tea?": ["tea.md", "pot.md"], "Name a bean.": ["cocoa.md"]}
    assert "value: relevant" in str(files.golden("g.json", tree).unlabelled)
    cases = files.cases("g.json", columns={"relevant": "value"})
    assert {case.question: list(case.relevant) for case in cases} == tree
    assert files.case("g.json", {"Tea?": {"answer": "Yes"}}).answers == ("Yes",)
    by_id = {"q1": ["tea.md", "pot.md"], "q2": ["cocoa.md"]}
    assert "recognised as the question" in files.refusal("g.json", by_id)


@pytest.mark.parametrize("name", ["ids", "query_ids", "questionIDs"])
def test_parallel_arrays_keep_their_ids(files, name):
    cases = files.cases("g.json", {name: ["007", "no"], "questions": ["Tea?", "Cocoa?"]})
    assert [(case.id, case.question) for case in cases] == [("007", "Tea?"), ("no", "Cocoa?")]


def test_queries_beside_a_longer_list_of_documents(files):
    tree = {
        "documents": [{"id": "a", "text": "Steep it."}, {"id": "b", "text": "Roast it."}],
        "queries": [{"id": "q1", "text": "Tea?", "relevant_docs": ["a"]}],
    }
    case = files.case("g.json", tree)
    assert (case.id, case.question, case.relevant) == ("q1", "Tea?", {"a": 1})


@pytest.mark.parametrize(
    "rest", ["relevant: [b.md]", "tags: [tea]", "history: [{question: Who, answer: Mara}]"]
)
def test_the_lists_of_a_case_that_lacks_its_question_are_no_cases(files, rest):
    files.write_all("golden", {"a.yaml": "question: A?", "b.yaml": f"qestion: B?\n{rest}"})
    assert "b.yaml, line 1: the case has no question" in files.refusal("golden")


def test_a_list_with_labels_but_no_question_is_not_dropped_in_silence(files):
    content = "easy: [{question: A, answer: a}]\nhard: [{qestion: B, answer: b}]\ndocs: [{url: u}]"
    [warning] = files.golden("g.yaml", content).warnings
    assert "line 2: this has labels but no question" in warning


@pytest.mark.parametrize("default", [{"doctype": "faq"}, {"filters": {"doctype": "faq"}}])
@pytest.mark.parametrize("own", [{"doc_type": "guide"}, {"filters": {"doctype": "guide"}}])
def test_a_case_wins_over_a_default_that_is_spelled_otherwise(files, default, own):
    files.write("_defaults.json", default | {"answerable": True})
    case = files.case("g.json", {"question": "A?", "should_refuse": True} | own)
    assert (case.filters, case.answerable) == ({"doctype": "guide"}, False)


def test_a_split_that_a_table_cannot_have_is_warned_of(files):
    golden = files.golden("g.csv", "query,answer,split\nA?,a,train\nB?,b,test\n", split="test")
    assert len(golden.cases) == 2 and "every row is read" in golden.warnings[0]
