"""Files that hold what a system returned: as its replies, and never as labels."""

import bz2
import json

import pytest

from rag_eval_pipeline.errors import ConfigError, InputError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.inputs.cases import CasesOptions, read_cases
from rag_eval_pipeline.inputs.filters import with_filtered_fields
from rag_eval_pipeline.progress import SILENT
from rag_eval_pipeline.records import Reply, Request, Source, Turn
from rag_eval_pipeline.targets.base import TargetContext
from rag_eval_pipeline.targets.file import FileOptions, FileTarget, without_replies
from rag_eval_pipeline_tests.support.golden_files import delimited, parquet, workbook, zipped
from rag_eval_pipeline_tests.support.projects import Project, json_lines

POOL, SEVEN = "When does the pool open?", "At seven."
OPENS, COINS = "The pool opens at seven.", "Lockers take coins."
BY_TEXT = (Source("", text=OPENS), Source("", text=COINS))
WITH_IDS = (Source("pool", text=OPENS), Source("007", text=COINS))
RAGAS = {
    "user_input": POOL,
    "retrieved_contexts": [OPENS, COINS],
    "reference_contexts": ["A label."],
    "response": SEVEN,
    "reference": "The label.",
}
ROW_A_PASSAGE = f"""query_id,query,query_run,passage_id,passage,generated_answer
q1,{POOL},1,[1],{OPENS},At seven [1]
q1,{POOL},1,[2],{COINS},
"""


def target(files, name, content=None, **options):
    if content is not None:
        files.write(name, content)
    context = TargetContext("s", Commit(None), None, files.root, files.root, 10, None, SILENT)
    return FileTarget(FileOptions(path=name, **options), context)


def ask(target, *requests):
    outcomes = []
    target.check()
    target.ask(requests or [Request("q1", POOL)], outcomes.append)
    # As they are stored for a case without filters.
    return [one.error or with_filtered_fields(one.reply, {}) for one in outcomes]


def cells(row):
    return [list(row), [value if isinstance(value, str) else repr(value) for value in row.values()]]


SAVED = {
    "r.csv": lambda row: delimited(cells(row)),
    "r.tsv": lambda row: delimited([["Run of Monday"], *cells(row)], "\t").encode("utf-16"),
    "r.xlsx": lambda row: workbook(Results=cells(row)),
    "r.parquet": lambda row: parquet([row]),
    "r.jsonl.bz2": lambda row: bz2.compress(json_lines([row]).encode()),
    "list.json": lambda row: [row],
    "wrapped.json": lambda row: json.dumps({"results": [row], "metrics": {"f1": 0.5}}),
    "columns.json": lambda row: {name: [value] for name, value in row.items()},
    "r.yaml": lambda row: json.dumps([row]),
    "r.zip": lambda row: zipped({"out/r.csv": delimited(cells(row))}),
}
DESCRIBED = [{"doc_id": "pool", "text": OPENS}, {"doc_id": "007", "text": COINS}]
FRAMEWORK = [{"page_content": s.text, "metadata": {"source": s.id}} for s in WITH_IDS]


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize(
    ("row", "sources"),
    [
        (RAGAS, BY_TEXT),
        (RAGAS | {"retrieved_context_ids": ["pool", "007"]}, WITH_IDS),
        ({"question": POOL, "answer": SEVEN, "contexts": [OPENS, COINS], "truth": "x"}, BY_TEXT),
        (
            {"query": POOL, "gt_answer": "x", "response": SEVEN, "retrieved_context": DESCRIBED},
            WITH_IDS,
        ),
        ({"query": POOL, "result": SEVEN, "source_documents": FRAMEWORK}, WITH_IDS),
        (
            {"input": POOL, "actual_output": SEVEN, "context": ["x"], "retrieval_context": [OPENS]},
            BY_TEXT[:1],
        ),
    ],
    ids=["Ragas", "Ragas with ids", "older Ragas", "RAGChecker", "LangChain", "DeepEval"],
)
def test_results_in_any_format_are_replies(files, name, row, sources):
    assert ask(target(files, name, SAVED[name](row))) == [Reply(SEVEN, sources=sources)]


def test_results_as_both_the_cases_and_the_replies(tmp_path):
    project = Project(tmp_path)
    row = {"user_input": POOL, "retrieved_contexts": [OPENS], "response": SEVEN, "reference": SEVEN}
    replies = {"type": "file", "path": "results.csv"}
    project.configure(corpus=None, cases="results.csv", target=replies, metrics=["exact_match"])
    for response, score in ((SEVEN, 1), ("At nine.", 0)):
        project.write("results.csv", delimited(cells(row | {"response": response})))
        assert project.run().mean("exact_match") == score


def test_an_answer_is_never_compared_with_itself(tmp_path):
    project = Project(tmp_path)
    row = {"question": POOL, "answer": "At nine.", "contexts": [OPENS], "Right": SEVEN}
    project.write("results.csv", delimited(cells(row)))
    suite = {"corpus": None, "cases": "results.csv", "metrics": ["exact_match"]}
    suite["target"] = {"type": "file", "path": "./results.csv"}
    assert project.configure(**suite, columns={"answers": "Right"}).run().mean("exact_match") == 0
    project.configure(**suite, columns={"answers": "answer"}).run().refused("both the label")
    options = without_replies(
        CasesOptions(source="results.csv"), FileOptions(path="results.csv"), tmp_path
    )
    assert read_cases(options, tmp_path).columns == {"question": "question"}
    assert project.configure(**suite).run().code == 2  # no case has a reference
    for columns in ({"Answer": "answers"}, {"reference": "answer"}):
        with pytest.raises(ConfigError, match="both the label"):
            cases = CasesOptions(source="results.csv", columns=columns)
            without_replies(cases, FileOptions(path="results.csv"), tmp_path)


def test_a_spreadsheet_has_ids_truth_values_errors_and_empty_cells(files):
    content = (
        "ID;Answer;Sources;Abstained;Error\n007;42;a.md, b.md;no;\n8;;;yes;-\n9;;;;Timed out\n"
    )
    asked = [Request(name, "") for name in ("007", "8", "9")]
    assert ask(target(files, "r.csv", content), *asked) == [
        Reply("42", False, (Source("a.md"), Source("b.md"))),
        Reply("", True, ()),
        "Timed out",
    ]


def test_nested_replies_of_other_tools(files):
    node = {"node": {"id_": "n1", "text": OPENS, "metadata": {"file_name": "a.md"}}, "score": 0.8}
    row = {"query": POOL, "response": SEVEN, "source_nodes": [node]}
    assert ask(target(files, "r.json", [row])) == [
        Reply(SEVEN, sources=(Source("a.md", "n1", OPENS, 0.8),))
    ]
    found = {"retrievalResults": [{"content": {"text": text}} for text in (OPENS, COINS)]}
    turn = {"prompt": {"content": [{"text": POOL}]}}
    turn["output"] = {"text": SEVEN, "retrievedPassages": found}
    predicted = {"content": SEVEN, "references": [OPENS, COINS]}
    for row in (
        {"conversationTurns": [turn]},
        {"query": {"content": POOL}, "prediction": predicted},
    ):
        assert ask(target(files, "r.jsonl", json_lines([row]))) == [Reply(SEVEN, sources=BY_TEXT)]


def test_a_row_for_each_source(files):
    assert ask(target(files, "r.csv", ROW_A_PASSAGE)) == [Reply("At seven [1]", sources=BY_TEXT)]
    with pytest.raises(InputError, match="line 4: a second reply to 'q1'"):
        ask(target(files, "r.csv", f"{ROW_A_PASSAGE}q1,{POOL},2,[1],{OPENS},At nine\n"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", "query_id,doc_id,rank\nq1,b,10\nq1,a,9\n"),
        ("r.csv", "query_id,doc_id,score\nq1,b,0.2\nq1,a,0.9\n"),
        ("r.json", {"q1": {"b": 0.2, "a": 0.9}}),
        ("r.tsv", "q1\tQ0\tb\t2\t0.2\tt\nq1\tQ0\ta\t1\t0.9\tt\n"),
    ],
)
def test_rows_of_sources_are_put_in_order(files, name, content):
    [reply] = ask(target(files, name, content))
    assert [source.id for source in reply.sources] == ["a", "b"]


@pytest.mark.parametrize("rank", ["", "NaN", "1"])
def test_a_source_without_a_rank_of_its_own_is_refused(files, rank):
    with pytest.raises(InputError, match="line 3: the source needs a number"):
        ask(target(files, "r.csv", f"query_id,doc_id,rank\nq1,a,1\nq1,b,{rank}\n"))


def test_columns_and_paths_name_the_parts_of_a_reply(files):
    row = {"Gefragt": "Чай?", "out": {"said": "Да", "hits": [{"url": "u"}]}, "answer": "label"}
    columns = {"question": "Gefragt", "answer": "out.said", "sources": "out.hits[*].url"}
    content = json_lines([row]).encode("cp1251")
    replies = target(files, "r.jsonl", content, columns=columns, encoding="cp1251")
    assert ask(replies, Request("a", "чай")) == [Reply("Да", sources=(Source("u"),))]


def test_two_answers_are_settled_aloud_or_refused(files):
    replies = target(files, "r.csv", f"question,answer,response\n{POOL},label,said\n")
    assert ask(replies) == [Reply("said")]
    assert "'answer' is not" in replies.prepare(None).warnings[0]
    replies = target(files, "r.csv", f"question,answer,Reply of v2\n{POOL},label,said\n")
    assert "'Reply of v2' is not" in replies.prepare(None).warnings[0]
    for rivals in ("llm_answer,response", "answer,output"):
        with pytest.raises(InputError, match="could each be the reply's `answer`"):
            ask(target(files, "r.csv", f"question,{rivals}\n{POOL},a,b\n"))


def test_extra_fields_of_the_documented_shape_are_not_read(files):
    row = {"id": "q1", "answer": SEVEN, "response": 200, "context": {"user": 1}}
    replies = target(files, "r.jsonl", json_lines([row]))
    assert ask(replies) == [Reply(SEVEN)]
    assert "'response' is not" in replies.prepare(None).warnings[0]
    row = {"id": "q1", "question": POOL, "sources": ["a", "b"], "context": OPENS}
    assert ask(target(files, "r.json", [row])) == [Reply(sources=(Source("a"), Source("b")))]


def test_a_file_with_ids_and_no_questions_has_other_names_too(files):
    replies = target(files, "r.csv", f"id,answer,retrieved_docs\nq1,{SEVEN},a|b\n")
    assert ask(replies) == [Reply(SEVEN, sources=(Source("a"), Source("b")))]


def test_replies_are_matched_by_id_and_otherwise_by_question(files):
    rows = [("1", "B?", "b"), ("2", "A?", "a"), ("3", "C, reworded?", "c"), ("", " d ", "d")]
    replies = target(files, "r.csv", delimited([("id", "question", "response"), *rows]))
    asked = [Request(str(at), f"{letter}?") for at, letter in enumerate("ABCDE", 1)]
    *found, missing = ask(replies, *asked)
    assert [reply.answer for reply in found] == ["a", "b", "c", "d"]
    assert "has no reply to this case" in missing
    with pytest.raises(InputError, match="belongs to a case"):
        ask(replies, Request("9", "Z?"))


def test_a_repeated_question_is_told_by_its_history_or_fails(files):
    rows = [{"question": "Why?", "history": [[about, "."]], "response": about} for about in "AB"]
    rows += [{"question": "Twice?", "response": said} for said in "xy"]
    asked = [Request(about, "Why?", (Turn(about, "."),)) for about in "BAC"]
    b, a, c, twice = ask(target(files, "r.json", rows), *asked, Request("t", "Twice?"))
    assert (b.answer, a.answer) == ("B", "A")
    assert "no reply" in c and "2 different replies" in twice


@pytest.mark.parametrize("name", ["r.txt", "r.jsonl", "r.csv", "r.parquet", "r.zip"])
def test_a_pointer_is_no_file_of_replies(files, name):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    with pytest.raises(InputError, match="git lfs pull"):
        ask(target(files, name, pointer))


def test_new_options_at_their_defaults_leave_the_stored_settings_alone(files):
    assert target(files, "r.jsonl").settings() == {"path": "r.jsonl", "missing": "error"}
    assert target(files, "r.xlsx", sheet="B").settings()["sheet"] == "B"


def test_retrieved_passages_are_no_labels(files):
    golden = files.golden("g.csv", ROW_A_PASSAGE)
    [case] = golden.cases
    assert (case.id, case.answers, case.relevant, case.relevant_passages) == ("q1", (), {}, ())
    assert "'passage_id' is taken for what a system retrieved" in golden.warnings[0]


@pytest.mark.parametrize("sign", ["response", "LLM answer", "bot_response", "latency_ms"])
@pytest.mark.parametrize("column", ["passages", "chunk_ids", "source_documents", "doc_ids"])
def test_beside_a_sign_of_a_run_vague_names_are_results(files, sign, column):
    golden = files.golden("g.json", [{"question": "A?", sign: "1", column: ["a"], "truth": "t"}])
    assert golden.columns == {"question": "question", "truth": "answers"}
    assert f"'{column}' is taken for what a system retrieved" in golden.warnings[0]


@pytest.mark.parametrize(
    ("row", "doubted"),
    [
        ({"question": "A?", "response": "x", "document": "a.pdf"}, "document"),
        ({"question": "A?", "answer": "x", "retrieved_contexts": ["c"]}, "answer"),
        ({"question": "A?", "passages": [{"text": OPENS, "score": 0.83}]}, "passages"),
        ({"input": "A?", "output": "x", "latency": 2}, "output"),
    ],
)
def test_a_label_that_may_be_an_output_is_a_doubt(files, row, doubted):
    golden = files.golden("g.json", [row])
    assert doubted in golden.columns and f"'{doubted}'" in str(golden.doubt)
    assert files.golden("g.json", columns={doubted: golden.columns[doubted]}).doubt is None


def test_an_answer_beside_contexts_is_a_label_with_a_warning(files):
    golden = files.golden("g.json", [{"question": "A?", "answer": "x", "contexts": ["c"]}])
    assert golden.settled().cases[0].answers == ("x",) and "as in Ragas" in golden.warnings[0]


@pytest.mark.parametrize("name", ["r.csv", "list.json"])
@pytest.mark.parametrize("found", [[""], [" ", OPENS], [{"text": ""}], [None]])
def test_an_empty_context_is_no_source(files, name, found):
    row = RAGAS | {"retrieved_contexts": found}
    sources = BY_TEXT[: OPENS in found]
    assert ask(target(files, name, SAVED[name](row))) == [Reply(SEVEN, sources=sources)]


def test_results_that_people_graded_are_labels(files):
    content = "query,response,passage_id,relevance\nA?,x,a,1\nA?,x,b,0\n"
    assert files.case("g.csv", content).relevant == {"a": 1, "b": 0}
