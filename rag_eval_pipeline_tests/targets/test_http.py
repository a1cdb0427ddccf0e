from urllib.parse import unquote

import pytest

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.records import Citation, Reply, Request, Source, Turn
from rag_eval_pipeline_tests.support.live_targets import ask, ask_one, ids, prepared
from rag_eval_pipeline_tests.support.rag_service import RagService, Raw, events, in_turn

GOOD = {"answer": "Two minutes.", "sources": ["tea"]}
FOLLOW_UP = Request("c", "And black?", (Turn("Green tea?", "Two minutes."),), {"doctype": "faq"})
HISTORY = [{"question": "Green tea?", "answer": "Two minutes."}]


def http(service, **options):
    return {"type": "http", "url": service.url} | options


def test_by_default_exactly_the_question_is_posted(monkeypatch):
    monkeypatch.setenv("TOKEN", "default-shape-token\n")
    with RagService(GOOD | {"usage": {"prompt_tokens": 7, "completion_tokens": 2}}) as service:
        plain, _ = ask(http(service, token_env="TOKEN", concurrency=1), "Why?", FOLLOW_UP)
    assert [call.body for call in service.calls] == [
        {"question": "Why?"},
        {"question": "And black?", "history": HISTORY, "filters": {"doctype": "faq"}},
    ]
    assert service.calls[0].headers["authorization"] == "Bearer default-shape-token"
    assert service.calls[0].headers["content-type"] == "application/json"
    usage = {"input_tokens": 7, "output_tokens": 2}
    assert plain.reply == Reply("Two minutes.", sources=(Source("tea"),), metadata=usage)


def test_a_question_stays_text_in_the_path_and_the_query(monkeypatch):
    monkeypatch.setenv("KEY", "a&b=secret")
    question = 'a/b?c=1&d=%41 #"é" + {k}'
    with RagService(GOOD) as service:
        params = {"q": "{question}", "n": "{k}", "api_key": "${KEY}", "type": "{filters.type}"}
        url = f"{service.url}/ask/{{question}}?also={{question}}"
        ask_one({"type": "http", "url": url, "method": "get", "params": params}, question, k=3)
    (call,) = service.calls
    assert (call.method, call.body) == ("GET", None)
    assert list(map(unquote, call.path.split("/"))) == ["", "ask", question]
    assert call.query == {
        "also": [question],
        "q": [question],
        "n": ["3"],
        "api_key": ["a&b=secret"],
    }


def test_a_header_is_left_out_where_the_case_has_no_value():
    with RagService(GOOD) as service:
        ask(http(service, headers={"X-Type": "{filters.doctype}"}, concurrency=1), "a", FOLLOW_UP)
    assert [call.headers.get("x-type") for call in service.calls] == [None, "faq"]


def test_a_question_cannot_add_a_header():
    with RagService(GOOD) as service:
        outcome = ask_one(http(service, headers={"X-Q": "{question}"}), "a\r\nX-Admin: 1")
    assert "cannot be sent" in outcome.error
    assert service.calls == []


@pytest.mark.parametrize("naming", [{"token_env": "UNSET"}, {"headers": {"X-Key": "${UNSET}"}}])
def test_a_missing_secret_is_found_before_any_call(naming):
    with RagService(GOOD) as service, pytest.raises(ConfigError, match="UNSET"):
        ask_one(http(service, **naming))
    assert service.calls == []


def test_history_and_filters_are_never_dropped_silently():
    with RagService(GOOD) as service:
        target = http(service, body={"query": "{question}"})
        assert "'history', 'filters.doctype'" in ask_one(target, FOLLOW_UP).error
        assert service.calls == []
        assert ids(ask_one(target | {"ignore": ["history", "filters"]}, FOLLOW_UP)) == ["tea"]


def test_settings_hold_only_what_shapes_replies(monkeypatch):
    monkeypatch.setenv("KEY", "settings-secret")
    target = {"type": "http", "url": "http://127.0.0.1:9/", "headers": {"X-Api-Key": "${KEY}"}}
    with prepared(target | {"concurrency": 9, "timeout": 1, "token_env": "KEY"}) as made:
        assert made.settings() == {"url": target["url"], "headers": target["headers"]}
        assert not made.follows_commit(made.options)
        assert (made.preparation.binding, made.preparation.from_work_tree) == ("asserted", True)


def test_a_search_endpoint_gets_the_token_only_at_the_same_origin(monkeypatch):
    monkeypatch.setenv("TOKEN", "search-secret")
    with RagService(GOOD) as home, RagService({"hits": ["cocoa"]}) as other:
        target = http(home, token_env="TOKEN")
        elsewhere = ask_one(target | {"search": {"url": other.url, "reply": {"sources": "hits"}}})
        ask_one(target | {"search": {"url": f"{home.url}/search"}})
    assert (elsewhere.reply.answer, ids(elsewhere)) == ("Two minutes.", ["cocoa"])
    assert "authorization" not in other.calls[0].headers
    assert home.calls[-1].headers["authorization"] == "Bearer search-secret"


def test_a_dead_search_endpoint_stops_the_asking_too():
    with RagService(lambda call: Raw("", 503) if call.path == "/s" else GOOD) as service:
        outcomes = ask(
            http(service, search={"url": f"{service.url}/s"}, retries=1), *map(str, range(99))
        )
    assert all("HTTP 503" in outcome.error for outcome in outcomes)
    assert sum(call.path == "/" for call in service.calls) < 20


def chunk(**delta):
    return {"model": "m", "choices": [{"delta": delta, "finish_reason": None}]}


def test_openai_chat_whole_and_streamed():
    usage = {"usage": {"prompt_tokens": 5, "completion_tokens": 2}}
    whole = {"model": "m", "choices": [{"message": {"content": "Four min"}}]} | usage
    pieces = [chunk(role="assistant"), chunk(content="Four"), chunk(content=" min"), chunk()]
    streamed = events(*pieces, {"choices": []} | usage, "[DONE]")
    with RagService(in_turn(whole, events(*pieces[:2]), streamed)) as service:
        target = http(service, url=f"{service.url}/v1", preset="openai", body={"model": "m"})
        replies = [ask_one(target | {"ignore": "filters"}, FOLLOW_UP).reply for _ in range(2)]
    metadata = {"model": "m", "input_tokens": 5, "output_tokens": 2}
    assert replies == [Reply("Four min", metadata=metadata)] * 2
    assert [call.path for call in service.calls] == ["/v1/chat/completions"] * 3
    assert [one["role"] for one in service.calls[0].body["messages"]] == [
        "user",
        "assistant",
        "user",
    ]
    assert service.calls[0].body["model"] == "m"


@pytest.mark.parametrize(
    ("stream", "reply", "sent"),
    [
        ({"text": "$"}, {}, events("1", " 2", ("sources", ["a"]), "[DONE]")),
        ({"text": "$"}, {}, events('"1"', '"\\u00202"', ("sources", ["a"]))),
        ({"text": "answer"}, {}, events({"answer": "1"}, {"answer": " 2"}, {"sources": ["a"]})),
        ({}, {}, events({"answer": "1", "sources": ["a"]}, {"answer": "1 2", "sources": []})),
        (
            {"text": "text", "event": "token", "end": "done"},
            {"sources": "events[?@.event=='source'].data"},
            events(
                {"type": "status", "text": "thinking"},
                ("source", {"id": "a"}),
                {"type": "token", "text": "1 2"},
                ("done", {}),
            ),
        ),
    ],
)
def test_other_streams(stream, reply, sent):
    with RagService(sent) as service:
        outcome = ask_one(http(service, stream=stream, reply=reply))
    assert (ids(outcome), outcome.reply.answer) == (["a"], "1 2")


@pytest.mark.parametrize("last", [("done", ""), "done"])
def test_no_word_of_a_streamed_answer_is_lost_or_taken_for_its_end(last):
    words = ["It", " is", " done", ' "soon"', " [1]"]
    with RagService(in_turn(events(*words), events(*words, last))) as service:
        outcome = ask_one(http(service, stream={"text": "$", "end": "done"}))
    assert (outcome.reply.answer, len(service.calls)) == ('It is done "soon" [1]', 2)


def test_a_streamed_openai_refusal_is_an_abstention():
    first = chunk(role="assistant", content="", refusal=None)
    refused = events(first, chunk(refusal="I can"), chunk(refusal="not."), chunk(), "[DONE]")
    with RagService(in_turn(refused, events(first, chunk(content="Yes"), "[DONE]"))) as service:
        no, yes = (ask_one(http(service, preset="openai")).reply for _ in range(2))
    assert (no.abstained, no.metadata["refusal"]) == (True, "I cannot.")
    assert (yes.abstained, yes.answer) == (None, "Yes")


@pytest.mark.parametrize(
    ("sent", "phrase"),
    [
        (events({"answer": "Two"}, {"answer": " minutes"}), "stream.text"),
        (Raw('data: {"answer": "Two"}\n\ndata: {"sour'), "cut short"),
        (events({"answer": "Two"}, ("error", "")), "reports an error"),
        (Raw("", content_type="text/event-stream"), "cut short"),
    ],
)
def test_part_of_a_stream_never_passes_for_the_answer(sent, phrase):
    with RagService(sent) as service:
        assert phrase in ask_one(http(service, retries=0)).error


def graphbridge(*last):
    retrieved = {"items": 2, "rewrite": {"asked": "And black?", "standalone": "Black tea?"}}
    passage = {"documentId": "tea", "chunkId": "t1", "startByte": 4, "text": "Four.", "score": 1}
    stream = events(("retrieved", retrieved), ("delta", {"text": "Provisional"}), *last)
    return RagService(lambda call: stream if call.path == "/rag/ask" else {"passages": [passage]})


def ask_graphbridge(service):
    target = http(service, url=f"{service.url}/rag", preset="graphbridge", retries=0)
    return ask_one(target, Request("c", "And black?", FOLLOW_UP.history))


def test_graphbridge_is_searched_for_the_question_as_it_rewrote_it():
    cited = {"documentId": "tea", "chunkId": "t1", "startByte": 4, "endByte": 8, "quote": "Four"}
    verified = {"answer": "Four.", "citations": [cited], "receipt": {"inputTokens": 9}}
    with graphbridge(("verified", verified)) as service:
        assert ask_graphbridge(service).reply == Reply(
            "Four.",
            False,
            (Source("tea", "t1", "Four.", 1.0, 4),),
            (Citation("tea", 4, 8, "Four", "t1"),),
            {"input_tokens": 9},
        )
    assert [call.body for call in service.calls] == [
        {"question": "And black?", "history": HISTORY},
        {"query": "Black tea?", "limit": 2},
    ]


def test_graphbridge_refusals_errors_and_cut_streams():
    with graphbridge(("refused", {"reason": "no-citations", "withdraws": True})) as service:
        reply = ask_graphbridge(service).reply
    assert (reply.answer, reply.abstained, reply.metadata) == (
        None,
        True,
        {"refusal": "no-citations"},
    )
    with graphbridge(("error", {"code": "model-failed"})) as service:
        assert "model-failed" in ask_graphbridge(service).error
    with graphbridge() as service:
        assert "ends without verified" in ask_graphbridge(service).error
