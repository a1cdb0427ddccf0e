"""`init` finds an agent's steps in each usual shape, and a run reads them alike."""

import json
import time

import pytest
import yaml

from rag_eval_pipeline.inputs.messages import steps_in
from rag_eval_pipeline.records import Step
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping
from rag_eval_pipeline.targets.reply_reader import ReplyReader
from rag_eval_pipeline_tests.support.json_server import JsonServer, LoopbackServer, QuietHandler

SAID = "Green tea is steeped for two minutes."
QUERY, PAGE = {"query": "green tea"}, {"page": 2}
CALLS = [("c1", "search", QUERY), ("c2", "read", PAGE)]
STEPS = [{"tool": "search", "arguments": QUERY}, {"tool": "read", "arguments": PAGE}]
WORDS = [f"{word} " for word in SAID.split()]
OPENAI = [
    {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
    for id_, name, given in CALLS
]
WHOLE = {
    "ours": {"answer": SAID, "steps": STEPS},
    "names": {"answer": SAID, "trace": [{"name": n, "args": a} for _, n, a in CALLS]},
    "openai": {
        "choices": [{"message": {"role": "assistant", "content": SAID, "tool_calls": OPENAI}}]
    },
    "responses": {
        "tools": [{"type": "function", "name": "delete", "parameters": {}}],
        "output": [
            *({"type": "function_call", "call_id": one["id"], **one["function"]} for one in OPENAI),
            {"type": "message", "content": [{"type": "output_text", "text": SAID}]},
        ],
    },
    "anthropic": {
        "messages": [
            {"role": "user", "content": "An earlier question?"},
            {"role": "assistant", "content": [{"type": "tool_use", "name": "old", "input": {}}]},
            {"role": "user", "content": "Tea?"},
            {
                "role": "assistant",
                "content": [
                    {"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in CALLS
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "content": "Two minutes."}]},
            {"role": "assistant", "content": [{"type": "text", "text": SAID}]},
        ]
    },
    "vercel": {
        "text": SAID,
        "steps": [
            {
                "content": [{"type": "tool-call", **call}, {"type": "tool-result", **call}],
                "toolCalls": [call],
            }
            for call in ({"toolCallId": i, "toolName": n, "input": a} for i, n, a in CALLS)
        ],
    },
}


def halves(arguments):
    text = json.dumps(arguments)
    return text[:5], text[5:]


def delta(**fields):
    return {"choices": [{"delta": fields}]}


STREAMS = {
    # The pieces of two calls alternate.
    "openai stream": [
        *(
            delta(tool_calls=[{"index": at, "id": i, "function": {"name": n, "arguments": ""}}])
            for at, (i, n, _) in enumerate(CALLS)
        ),
        *(
            delta(tool_calls=[{"index": at, "function": {"arguments": halves(call[2])[half]}}])
            for half in (0, 1)
            for at, call in enumerate(CALLS)
        ),
        *(delta(content=word) for word in WORDS),
    ],
    "anthropic stream": [
        *(
            event
            for i, n, a in CALLS
            for event in (
                {
                    "type": "content_block_start",
                    "content_block": {"type": "tool_use", "id": i, "name": n, "input": {}},
                },
                *({"type": "content_block_delta", "delta": {"partial_json": p}} for p in halves(a)),
            )
        ),
        *({"type": "content_block_delta", "delta": {"text": word}} for word in WORDS),
        {"type": "message_stop"},
    ],
    "vercel stream": [
        *(
            event
            for i, n, a in CALLS
            for event in (
                {"type": "tool-input-start", "toolCallId": i, "toolName": n},
                {"type": "tool-input-delta", "toolCallId": i, "inputTextDelta": json.dumps(a)},
                {"type": "tool-input-available", "toolCallId": i, "toolName": n, "input": a},
                {"type": "tool-output-available", "toolCallId": i, "output": {"tool": "hammer"}},
            )
        ),
        *({"type": "text-delta", "delta": word} for word in WORDS),
        {"type": "finish"},
    ],
    "own stream": [
        *(
            event
            for _, n, a in CALLS
            for event in (
                {"type": "tool_start", "name": n, "input": a},
                {"type": "tool_end", "name": n},
            )
        ),
        *({"type": "token", "text": word} for word in WORDS),
    ],
}


def sent(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


@pytest.mark.parametrize("shape", [*WHOLE, *STREAMS])
def test_init_finds_the_steps(project, shape):
    body = WHOLE.get(shape) or sent(STREAMS[shape])
    project.write("cases.yaml", "- {question: 'Tea?', must_call: [search]}")
    with JsonServer(lambda call: (200, body)) as server:
        started = project.rag_eval("init", "--url", server.url, "--cases", "cases.yaml")
        assert "1 with calls of tools" in started.stderr
        finished = project.run()
    (row,) = finished.report()["cases"]
    assert (finished.code, row["steps"], row["answer"].strip()) == (0, STEPS, SAID)


def read(document, **mapping):
    return ReplyReader(ReplyMapping(**mapping)).read({"answer": "Yes."} | document, "It").steps


def test_no_calls_are_told_from_calls_that_cannot_be_read():
    message = {"choices": [{"message": {"content": "Yes."}}]}
    assert read(message, steps="choices[0].message.tool_calls") == ()
    assert read(message, steps="choices") == read({"trace": []}, steps="trace[*]") == ()
    assert read(message, steps="choises[0].message.tool_calls") is None
    assert read({}) is read({"steps": 3}) is read({"steps": [{"action": "delete"}]}) is None
    trace = {"trace": [{"note": "Hm."}, {"action": "delete", "with": PAGE}]}
    assert read(trace, steps="trace[*]", step={"tool": "verb"}) is None
    step = {"tool": "action", "arguments": "with"}
    assert read(trace, steps="trace[*]", step=step) == (Step("delete", PAGE),)


def test_calls_that_share_an_id_or_have_none_are_each_a_step():
    reused = [{"id": "0", "name": "read", "args": {"page": page}} for page in (1, 12, 3)]
    assert [step.arguments["page"] for step in steps_in(reused)] == [1, 12, 3]
    assert steps_in(["search", "search"]) == (Step("search"), Step("search"))


def test_secrets_are_struck_from_arguments(project):
    arguments = {
        "query": "password: forgotten",
        "auth": {"api_key": "kept-nowhere"},
        "url": "postgres://app:hunter2x9@db/main",
        "note": "sent with tok-8f3a91c2d7e4",
    }
    project.write("cases.jsonl", [{"question": "Tea?", "must_call": ["fetch"]}])
    reply = {"answer": SAID, "steps": [{"tool": "fetch", "arguments": arguments}]}
    with JsonServer(lambda call: (200, reply)) as server:
        project.configure(target={"type": "http", "url": server.url, "token_env": "RAG_TOKEN"})
        finished = project.run(RAG_TOKEN="tok-8f3a91c2d7e4")
    assert finished.report()["cases"][0]["steps"][0]["arguments"] == {
        "query": "password: forgotten",
        "auth": {"api_key": "[redacted]"},
        "url": "postgres://app:[redacted]@db/main",
        "note": "sent with [redacted]",
    }


def test_first_token_ms_is_when_the_first_word_came(project):
    parts = [
        sent([{"type": "status", "note": "é" * 200}, {"type": "reasoning", "text": "Hm."}]),
        sent([{"type": "token", "text": "Two "}]),
        sent([{"type": "token", "text": "minutes."}, {"type": "done"}]),
    ]

    class Slow(QuietHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send(200, parts[0].encode(), {"Content-Length": len("".join(parts).encode())})
            for part, pause in zip(parts[1:], (0.3, 1.0), strict=True):
                time.sleep(pause)
                self.wfile.write(part.encode())

    project.write("cases.yaml", yaml.safe_dump([{"question": "Tea?"}]))
    with LoopbackServer(Slow) as server:
        target = {"type": "http", "url": server.url, "stream": {"text": "text"}}
        gates = [{"metric": "first_token_ms", "max": 200}]
        project.configure(cases="cases.yaml", target=target, metrics=["latency_ms"], gates=gates)
        finished = project.run()
    assert finished.code == 1
    assert 300 <= finished.mean("first_token_ms") < 1300 <= finished.mean("latency_ms")
