"""Each record has the shape that its tool's documentation, or its SDK, gives it."""

import csv
import json
import random

import pyarrow.parquet
import pytest

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.logs.files import read_log
from rag_eval_pipeline.records import Turn

QUESTION, ANSWER, TEXT = "When does the pool open?", "At seven.", "The pool opens at seven."
PROMPT = f"Context: {TEXT}\nQuestion: {QUESTION}"
DOCUMENTS = [{"page_content": TEXT, "metadata": {"source": "pool.md"}, "id": None}]
SEARCH = {
    "openinference.span.kind": "RETRIEVER",
    "input.value": "pool hours",
    "retrieval.documents.0.document.id": "0b9e",
    "retrieval.documents.0.document.metadata": '{"source": "pool.md"}',
}
CHAIN = {
    "openinference.span.kind": "CHAIN",
    "input.value": json.dumps({"question": QUESTION, "k": 3}),
    "output.value": json.dumps({"answer": ANSWER}),
}
CALL = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.content": PROMPT,
}


def typed(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(typed, value))}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    return {"stringValue": value} if isinstance(value, str) else {"intValue": str(value)}


def pairs(attributes):
    return [{"key": key, "value": typed(value)} for key, value in attributes.items()]


def otlp(*spans, event=None):
    """The first span is the parent of the others, and ends last."""
    events = [{"name": "gen_ai.evaluation.result", "attributes": pairs(event)}] if event else []
    listed = [
        {"traceId": "t", "spanId": str(at), "attributes": pairs(span), "events": events}
        | ({"parentSpanId": "0"} if at else {})
        for at, span in enumerate(spans)
    ]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]} for span in listed[::-1]]


def said(role, text):
    parts = [{"type": "reasoning", "content": "Hm."}, {"type": "text", "content": text}]
    return {"role": role, "parts": parts}


def phoenix_row(id_, parent, attributes):
    ids = {"context.span_id": id_, "context.trace_id": "t", "parent_id": parent}
    columns = ("input.value", "output.value", "retrieval.documents", "openinference.span.kind")
    return ids | {f"attributes.{name}": attributes.get(name) for name in columns}


FRAME = [
    phoenix_row("1", "0", SEARCH | {"retrieval.documents": [{"document.id": "pool.md"}]}),
    phoenix_row("0", None, CHAIN),
]
ANNOTATION = {"span_id": "0", "annotation_name": "user feedback", "annotator_kind": "HUMAN"}
RUN = {"id": "r", "run_type": "chain", "inputs": {"input": QUESTION}, "outputs": {"output": ANSWER}}
CHILD = {"run_type": "retriever", "inputs": {"query": "pool"}, "outputs": {"documents": DOCUMENTS}}
CHILD |= {"id": "c", "parent_run_id": "r", "trace_id": "r"}
TRACE = {"id": "t", "input": {"args": [QUESTION], "kwargs": {}}, "output": ANSWER}
OBSERVATION = {"id": "o", "type": "RETRIEVER", "input": "pool", "output": DOCUMENTS}
SCORE = {"name": "user-feedback", "value": 0, "source": "API"}
EXPORTED = {"trace_id": "t", "start_time": "2024-05-29 13:46:19.963000"}

# The files of one trace that got a thumbs-down.
EXPORTS = {
    "openinference": [
        otlp(
            *({"http.route": "/ask"}, CHAIN, SEARCH, CALL),
            event={"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.value": 0},
        )
    ],
    "genai": [
        otlp(
            {"http.route": "/ask"},
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.input.messages": json.dumps([said("user", PROMPT)]),
                "gen_ai.output.messages": [said("assistant", ANSWER)],
            },
            {
                "gen_ai.operation.name": "retrieval",
                "gen_ai.retrieval.query.text": QUESTION,
                "gen_ai.retrieval.documents": [{"id": "pool.md", "score": 1}],
            },
            event={"gen_ai.evaluation.name": "feedback", "gen_ai.evaluation.score.label": "bad"},
        )
    ],
    "phoenix frame": [FRAME, [ANNOTATION | {"result.label": "thumbs-down", "result.score": None}]],
    "phoenix api": [
        {
            "data": [
                {"context": {"trace_id": "t", "span_id": id_}, "span_kind": kind, "attributes": own}
                for id_, kind, own in (("0", "CHAIN", CHAIN), ("1", "RETRIEVER", SEARCH))
            ]
        },
        {"data": [ANNOTATION | {"result": {"score": 0}}]},
    ],
    "langsmith": [[CHILD, RUN | {"feedback_stats": {"user_score": {"n": 1, "avg": 0.0}}}]],
    "langsmith nested": [
        {"runs": [RUN | {"child_runs": [CHILD]}]},
        [{"run_id": "r", "key": "user_feedback", "score": False}],
    ],
    "langfuse download": [{"trace": TRACE | {"scores": [SCORE]}, "observations": [OBSERVATION]}],
    "langfuse api": [{"data": [TRACE | {"observations": [OBSERVATION], "scores": [SCORE]}]}],
    "langfuse table": [
        [TRACE | {"bookmarked": False, "user-feedback": [0]}],
        [OBSERVATION | {"traceId": "t", "startTime": ""}],
    ],
    "langfuse, encoded twice": [
        {
            "trace": TRACE
            | {"input": json.dumps(json.dumps(QUESTION)), "output": json.dumps(ANSWER)}
            | {"scores": [SCORE], "observations": [OBSERVATION | {"output": None}]},
            "observations": [OBSERVATION | {"output": json.dumps(json.dumps(DOCUMENTS))}],
        }
    ],
    "langfuse observations": [
        [
            EXPORTED | OBSERVATION | {"parent_observation_id": "s"},
            EXPORTED | TRACE | {"id": "s", "type": "SPAN", "user-feedback": [0]},
        ]
    ],
    "langfuse storage": [
        [
            EXPORTED
            | OBSERVATION
            | {"parent_observation_id": "s", "output": json.dumps(DOCUMENTS)},
            EXPORTED | {"id": "s", "type": "SPAN", "input": QUESTION, "output": ANSWER},
        ],
        [{"trace_id": "t"} | SCORE | {"value": 1, "string_value": "negative"}],
    ],
}


def write_csv(path, rows, index=None):
    columns = [*([index] if index else []), *dict.fromkeys(key for row in rows for key in row)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *([row.get(c) for c in columns] for row in rows)])


def read(folder, *files, columns=None, as_csv=False):
    for number, content in enumerate(files):
        if as_csv:
            write_csv(folder / f"{number}.csv", content)
        elif isinstance(content, list):
            (folder / f"{number}.jsonl").write_text("\n".join(map(json.dumps, content)))
        else:
            (folder / f"{number}.json").write_text(json.dumps(content, indent=1))
    return read_log([folder], columns)


def facts(log):
    (only,) = log.exchanges
    return only.question, only.answer, [source.id for source in only.sources], only.liked


@pytest.mark.parametrize("name", EXPORTS)
def test_a_trace_gives_the_users_question_and_not_the_prompt(tmp_path, name):
    log = read(tmp_path, *EXPORTS[name])
    assert facts(log) == (QUESTION, ANSWER, ["pool.md"], False)
    assert log.warnings == []


@pytest.mark.parametrize(
    "name", ["phoenix frame", "langsmith", "langfuse table", "langfuse storage"]
)
def test_a_table_of_spans_reads_alike_from_csv(tmp_path, name):
    log = read(tmp_path, *EXPORTS[name], as_csv=True)
    assert facts(log) == (QUESTION, ANSWER, ["pool.md"], False)


def test_a_data_frame_reads_with_its_index_and_from_parquet(tmp_path):
    write_csv(tmp_path / "spans.csv", FRAME, index="context.span_id")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(FRAME), tmp_path / "spans.parquet")
    for path in tmp_path.iterdir():
        assert facts(read_log([path])) == (QUESTION, ANSWER, ["pool.md"], None)


@pytest.mark.parametrize(
    "files",
    [
        [FRAME, [ANNOTATION | {"annotator_kind": "LLM", "result.score": 1}]],
        [[TRACE | {"observations": [], "scores": [SCORE | {"value": 1, "source": "EVAL"}]}]],
        [[RUN], [{"run_id": "r", "key": "vote", "score": 1, "feedback_source": {"type": "model"}}]],
        [[RUN | {"feedback_stats": {"helpful": {"n": 1, "avg": 1}}}]],
        [[TRACE | {"bookmarked": False, "helpful": [1]}]],
        [[{"input": QUESTION, "output": ANSWER, "helpful": 1}]],
        [[RUN | {"feedback_stats": {"toxicity": {"n": 1, "avg": 1}}}]],
    ],
)
def test_a_models_score_is_no_thumbs_up(tmp_path, files):
    assert read(tmp_path, *files).exchanges[0].liked is None


def test_a_score_and_a_question_of_another_name_can_be_named(tmp_path):
    run = RUN | {"inputs": {"a": "x y", "b": {"c": QUESTION}}, "feedback_stats": {"ok": {"avg": 1}}}
    with pytest.raises(InputError, match="--column question=NAME"):
        read(tmp_path, [run])
    assert "--column feedback=ok" in read(tmp_path, [run], columns={"question": "b.c"}).warnings[0]
    log = read(tmp_path, [run], columns={"question": "b.c", "feedback": "ok"})
    assert facts(log) == (QUESTION, ANSWER, [], True)


def langchain(kind, text):
    return {"lc": 1, "id": ["langchain", "schema", "messages", kind], "kwargs": {"content": text}}


@pytest.mark.parametrize(
    "message",
    [
        lambda role, text: {"role": role, "content": text},
        lambda role, text: {"role": role, "content": [{"type": "text", "text": text}]},
        lambda role, text: [role, text],
        lambda role, text: langchain({"user": "Human", "assistant": "AI"}.get(role, role), text),
        said,
    ],
)
def test_a_conversation_keeps_its_history(tmp_path, message):
    turns = [("system", "Be brief."), ("user", QUESTION), ("assistant", ANSWER), ("user", "Gym?")]
    messages = [message(*turn) for turn in turns]
    outputs = {"messages": [*messages, message("assistant", "At six.")]}
    run = RUN | {"inputs": {"messages": messages}, "outputs": outputs}
    (only,) = read(tmp_path, [run]).exchanges
    assert (only.history, only.question) == ((Turn(QUESTION, ANSWER),), "Gym?")
    assert only.answer == "At six."


def test_text_that_was_only_embedded_is_no_question(tmp_path):
    with pytest.raises(InputError, match="records content"):
        read(tmp_path, otlp({"openinference.span.kind": "EMBEDDING", "input.value": TEXT}))


@pytest.mark.parametrize(
    "given",
    [
        {"args": ["u-123", QUESTION], "kwargs": {}},
        {"args": ["Ann Lee", QUESTION, 3]},
        {"args": ["ann"], "kwargs": {"asked": QUESTION}},
        {"who": "Ann Lee", "asked": QUESTION},
        {"args": ["ann", {"question": QUESTION}]},
    ],
)
def test_a_user_is_no_question(tmp_path, given):
    assert facts(read(tmp_path, [RUN | {"inputs": given}]))[0] == QUESTION


@pytest.mark.parametrize(
    "runs",
    [
        [RUN | {"inputs": {"args": ["ann", "hours"]}}],
        [RUN | {"inputs": {"input": "u-123"}}],
        [RUN | {"inputs": {"text": TEXT, "doc_id": "pool.md"}}],
        [RUN | {"inputs": {"args": [DOCUMENTS]}}],
        [RUN | {"name": "index_file", "inputs": {}}, CHILD | {"run_type": "llm"}],
        [RUN | {"inputs": {"input": TEXT}}, CHILD | {"run_type": "embedding"}],
    ],
)
def test_a_trace_of_a_user_s_id_or_of_indexing_holds_no_question(tmp_path, runs):
    with pytest.raises(InputError, match="No question was found"):
        read(tmp_path, runs)


def test_the_ai_sdk_s_spans(tmp_path):
    def span(operation, attributes):
        ids = {"traceId": "t", "spanId": operation}
        return {"spanContext": ids, "attributes": {"ai.operationId": operation} | attributes}

    asked = {"ai.prompt": json.dumps({"system": "Be brief.", "prompt": QUESTION})}
    spans = [
        span("ai.embed", {"ai.value": '"pool"', "ai.model.id": "e"}),
        span("ai.generateText", asked | {"ai.response.text": ANSWER, "ai.model.id": "m"}),
    ]
    assert facts(read(tmp_path, spans)) == (QUESTION, ANSWER, [], None)


def test_damaged_records_give_exchanges_or_a_message(tmp_path):
    chance = random.Random(0)

    def damaged(value):
        if chance.random() < 0.04:
            return chance.choice([None, 3, "", "{", "[1]", [], {}, [None], {"0": 1}, [[]], True])
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    path, whole = tmp_path / "log.json", 0
    for export in list(EXPORTS.values()) * 40:
        path.write_text(json.dumps(damaged(export)))
        try:
            whole += all(one.question for one in read_log([path]).exchanges)
        except InputError as error:
            assert "log.json" in str(error)
    assert whole > 250
