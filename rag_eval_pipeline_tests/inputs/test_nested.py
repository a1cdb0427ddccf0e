"""Nested values: paths in `columns`, and the layouts of well-known sets."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.inputs.paths import column_value
from rag_eval_pipeline.records import Case, Turn
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping
from rag_eval_pipeline.targets.reply_reader import ReplyReader
from rag_eval_pipeline_tests.support.golden_files import delimited, parquet
from rag_eval_pipeline_tests.support.projects import json_lines

POOL, SEVEN, OPENS = "When does the pool open?", "At seven.", "The pool opens at seven."
SAVED = {
    "g.jsonl": lambda row: json_lines([row]),
    "g.json": lambda row: {"version": 1, "notes": [1, 2, 3], "data": [row]},
    "g.yaml": lambda row: json.dumps([row]),
    "g.csv": lambda row: delimited(
        [row, [v if isinstance(v, str) else repr(v) for v in row.values()]]
    ),
}


@pytest.fixture(params=SAVED)
def golden(request, files):
    """Reads one row, saved in each format in turn."""
    name = request.param
    return lambda row, **columns: files.golden(name, SAVED[name](row), columns=columns)


def labels(golden):
    [case] = golden.cases
    return case.question, case.answers, case.relevant


def test_paths_reach_keys_positions_every_item_and_chosen_items(golden):
    row = {
        "Full thread": [{"said": "Hello"}, {"said": POOL}],
        "meta": {"Right one": {"text": SEVEN}},
        "seen": [
            {"name": "gym", "good": False, "p": 0.2},
            {"name": "pool", "good": True, "p": 0.9},
        ],
    }
    columns = {"question": "Full thread[-1].said", "answers": "meta.Right one.text"}
    for path, found in {
        "seen[?@.good == true].name": ["pool"],
        "seen[?@.p < 0.5].name": ["gym"],
        "seen[*].name": ["gym", "pool"],
        "seen.name": ["gym", "pool"],
        "$.seen[0].name": ["gym"],
        "Seen[*].Name": ["gym", "pool"],
    }.items():
        read = golden(row, **columns, relevant=path)
        assert labels(read) == (POOL, (SEVEN,), dict.fromkeys(found, 1))
        assert read.warnings == []


def test_a_path_that_is_wrong_or_doubtful_is_named(files):
    rows = [{"question": "A?", "seen": [{"id": "a", "ok": False}]}, {"question": "B?", "seen": "b"}]
    files.write("g.json", rows)
    assert "'seen[*].idd', which" in files.refusal("g.json", columns={"relevant": "seen[*].idd"})
    assert "not a JSON path" in files.refusal("g.json", columns={"relevant": "seen[*"})
    bare, partial = files.golden("g.json", columns={"relevant": "seen[?@.ok].id"}).warnings
    assert "[?@.ok == true]" in bare and "finds nothing" in partial


def test_a_column_with_the_very_name_of_a_path_comes_first(files):
    content = "Q [en],a.b,a\nTea?,x,\"{'b': 'y'}\"\n"
    case = files.case("g.csv", content, columns={"question": "Q [en]", "answers": "a.b"})
    assert (case.question, case.answers) == ("Tea?", ("x",))


def test_a_path_names_the_text_of_a_document(files):
    content = json_lines([{"key": {"id": "007"}, "body": [{"plain": "Tea."}]}])
    [one] = files.documents("c.jsonl", content, columns={"id": "key.id", "text": "body[0].plain"})
    assert (one.id, one.text, "body" in one.metadata) == ("007", "Tea.", False)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(steps=st.lists(st.integers(0, 2) | st.sampled_from(["a", "b_c", "é"]), max_size=5))
def test_a_path_leads_to_the_value_that_was_put_there(steps):
    value = "found"
    for step in reversed(steps):
        value = [*["other"] * step, value] if isinstance(step, int) else {"z": "other", step: value}
    path = "top" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    assert column_value({"top": value}, path) == "found"
    assert column_value({"top": json.dumps(value) if steps else value}, path) == "found"
    assert ReplyReader(ReplyMapping(answer=path)).read({"top": value}, "").answer == "found"


@pytest.mark.parametrize(
    "facts", [[["Pool", 0], ["Gym", 2], ["Gym", 3]], {"title": ["Pool", "Gym"], "sent_id": [0, 2]}]
)
@pytest.mark.parametrize("columns", [{}, {"relevant": "supporting_facts"}])
def test_supporting_facts_hold_positions_and_no_grades(golden, facts, columns):
    row = {"_id": "h1", "question": "Which?", "answer": "the pool", "supporting_facts": facts}
    read = golden(row | {"context": [["Pool", [OPENS]], ["Spa", ["It is shut."]]]}, **columns)
    assert labels(read) == ("Which?", ("the pool",), {"Pool": 1, "Gym": 1})
    assert read.cases[0].relevant_passages == ()


def test_a_known_path_gives_way_to_a_column_and_can_be_turned_off(golden):
    row = {"question": "A?", "supporting_facts": [["Pool", 0]]}
    assert labels(golden(row | {"doc_ids": ["gym"]}))[2] == {"gym": 1}
    assert labels(golden(row, supporting_facts="metadata"))[2] == {}


def test_a_zero_in_other_pairs_is_a_grade_with_a_warning(files):
    files.write("g.json", [{"question": "A?", "sp": [["Pool", 0]]}])
    assert "map sp[*][0]" in files.golden("g.json", columns={"relevant": "sp"}).warnings[0]
    assert files.case("g.json", columns={"relevant": "sp[*][0]"}).relevant == {"Pool": 1}


@pytest.mark.parametrize("text", ["text", "paragraph_text"])
def test_questions_with_paragraphs_are_not_squad(files, text):
    paragraphs = [
        {"idx": 0, "title": "Gym", text: "The gym is new.", "is_supporting": False},
        {"idx": 1, "title": "Pool", text: OPENS, "is_supporting": True},
    ]
    rows = [
        {"id": "m0", "question": POOL, "answer": "seven", "paragraphs": paragraphs},
        {"id": "m1", "question": "What opens?", "answer": "the pool", "paragraphs": paragraphs},
    ]
    assert [
        (c.id, c.answers, c.relevant, c.relevant_passages) for c in files.cases("g.json", rows)
    ] == [
        ("m0", ("seven",), {"Pool": 1}, ()),
        ("m1", ("the pool",), {"Pool": 1}, ()),
    ]


def test_conversation_turns(golden):
    turn = {"prompt": {"content": [{"text": POOL}]}}
    turn["referenceResponses"] = [{"content": [{"text": SEVEN}]}]
    turn["output"] = {"text": "At nine."}
    assert labels(golden({"conversationTurns": [turn]})) == (POOL, (SEVEN,), {})
    earlier = {"prompt": {"content": [{"text": "Is there a pool?"}]}}
    [case] = golden({"conversationTurns": [earlier, turn]}).cases
    assert (case.question, case.history) == (POOL, (Turn("Is there a pool?"),))


def test_a_query_and_its_truth_as_mappings(golden):
    row = {"query": {"query_id": 1, "content": POOL}}
    row["ground_truth"] = {"doc_ids": [4], "content": SEVEN}
    assert golden(row).cases == [Case("1", POOL, (SEVEN,), {"4": 1})]
    assert labels(golden({"query": {"content": POOL, "kind": "fact"}}))[0] == POOL


def test_answers_with_their_provenance(golden):
    output = [{"answer": "seven"}, {"provenance": [{"wikipedia_id": "12", "title": "Pool"}]}]
    assert labels(golden({"input": POOL, "output": output})) == (POOL, ("seven",), {"12": 1})


def test_turns_of_a_user_and_an_agent(golden):
    said = [("user", "Is there a pool?"), ("agent", "Yes."), ("user", "When does it open?")]
    row = {
        "task_id": "t1",
        "input": [{"speaker": speaker, "text": text} for speaker, text in said],
        "targets": [{"speaker": "agent", "text": SEVEN}],
        "contexts": [{"document_id": "pool", "text": OPENS}],
        "answerability": ["ANSWERABLE"],
    }
    read = golden(row)
    assert labels(read) == ("When does it open?", (SEVEN,), {"pool": 1})
    assert read.cases[0].history == (Turn("Is there a pool?", "Yes."),)
    assert read.cases[0].answerable is True
    assert golden(row | {"answerability": ["UNANSWERABLE"]}).cases[0].answerable is False


def test_inner_lists_are_the_required_parts_of_an_answer(golden):
    row = {"id": 0, "query": "When?", "answer": [["seven", "7"], ["nine"]], "answer2": ["nine"]}
    read = golden(row)
    assert read.cases[0].answers == ("seven, nine", "7, nine")
    assert "required part" in read.warnings[-1]
    assert golden(row | {"answer": [["seven", "7"]]}).cases[0].answers == ("seven", "7")
    assert golden(row, answers="answer[*]").cases[0].answers == ("seven", "7", "nine")


def test_a_matrix_in_a_cell_is_the_answer_itself(files):
    case = files.case("g.csv", 'question,answer\nA?,"[[1, 2], [3, 4]]"\n')
    assert case.answers == ("[[1, 2], [3, 4]]",)


def test_lists_of_lists_of_ids(files):
    row = {"qid": "a", "query": POOL, "retrieval_gt": [["pool"]], "generation_gt": [SEVEN]}
    read = files.golden("g.parquet", parquet([row]))
    assert (read.cases, read.warnings) == ([Case("a", POOL, (SEVEN,), {"pool": 1})], [])
    read = files.golden("g.parquet", parquet([row | {"retrieval_gt": [["pool", "spa"], ["gym"]]}]))
    assert list(read.cases[0].relevant) == ["pool", "spa", "gym"]
    assert "any one of them would do" in read.warnings[0]


@pytest.mark.parametrize("name", ["input_question", "Customer query"])
def test_a_lone_column_that_ends_in_question(files, name):
    case = files.case("g.csv", f"{name},output_text\n{POOL},{SEVEN}\n")
    assert (case.question, case.answers) == (POOL, (SEVEN,))
    content = f"{name},rewritten_question\nA?,B?\n"
    assert "recognised as the question" in files.refusal("g.csv", content)


def test_in_a_file_of_one_line_an_error_names_the_item(files):
    answers = ["open", "open", {"mon": "open"}, "open"]
    rows = [{"question": f"Lane {at}?", "gt_answer": one} for at, one in enumerate(answers)]
    assert "g.json, item 3: 'gt_answer'" in files.refusal("g.json", json.dumps(rows) + "\n")
