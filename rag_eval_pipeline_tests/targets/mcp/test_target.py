import json
import sys
import time

import pytest

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import ConfigError, TargetError
from rag_eval_pipeline.records import Request
from rag_eval_pipeline.stages.suite.plan import plan_targets
from rag_eval_pipeline.targets.base import SampledText, SamplingRequest
from rag_eval_pipeline.targets.mcp.options import PRESETS, ServerOptions
from rag_eval_pipeline.targets.mcp.transports import check_secrets
from rag_eval_pipeline_tests.support import mcp_search_server
from rag_eval_pipeline_tests.support.live_targets import (
    ask,
    ask_one,
    has_ended,
    ids,
    outcomes_of,
    prepared,
)
from rag_eval_pipeline_tests.support.rag_service import HANG, RagService
from rag_eval_pipeline_tests.support.servers import free_port, wait_for
from rag_eval_pipeline_tests.support.terminal import raises_showing

ANSWER_TOOL = "nc_semantic_search_answer"
both_protocols = pytest.mark.parametrize("protocol", ["auto", "legacy"])


@pytest.fixture(scope="module")
def running():
    with mcp_search_server.serving() as server:
        yield server


@pytest.fixture
def server(running):
    running.calls.clear()
    running.interfere = None
    return running


def mcp(server, tool="search_context", **options):
    return {"type": "mcp", "url": server.url, "tool": tool} | options


def filtered(**filters):
    return Request("c", "cocoa?", filters=filters)


def test_k_and_filters_reach_the_tool(server):
    outcome = ask_one(mcp(server), filtered(doctype="faq"), k=2)
    assert server.calls == [("search_context", "cocoa?", "faq", 2)]
    assert [(one.id, one.chunk_id, one.text) for one in outcome.reply.sources] == [
        ("cocoa", "cocoa#0", "cocoa"),
        ("tea", "tea#0", "tea"),
    ]


def test_a_filter_that_the_tool_would_ignore_or_refuse_is_an_error(server):
    unknown, wrong = ask(mcp(server), filtered(year=2020), filtered(doctype=5))
    assert "'filters.year'" in unknown.error
    assert "refuses these arguments: doctype" in wrong.error
    assert server.calls == []


@pytest.mark.parametrize(("k", "expected"), [(1, ["cocoa"]), (2, ["cocoa", "coffee"])])
def test_a_list_without_structured_content(server, k, expected):
    assert ids(ask_one(mcp(server, "find_drinks"), "tea", k=k)) == expected


def returning(server, **result):
    def interfere(_, sent):
        body = json.dumps({"jsonrpc": "2.0", "id": sent.get("id"), "result": result})
        return sent["method"] == "tools/call" and (200, {"content-type": "application/json"}, body)

    server.interfere = interfere
    return ask_one(mcp(server, "find_drinks", protocol="legacy"))


def test_links_alone_are_not_a_search_that_found_nothing(server):
    link = {"type": "resource_link", "uri": "file:///tea.md", "name": "tea"}
    assert "only resource_link content" in returning(server, content=[link]).error
    assert ids(returning(server, content=[])) == []


def test_the_id_of_a_search_is_not_taken_for_a_source(server):
    found = {"id": "search-1", "hits": [{"id": "tea"}]}
    assert "has nothing at" in returning(server, content=[], structuredContent=found).error


def test_arguments_that_do_not_fit_are_found_before_the_upload(server, project):
    with RagService({}) as ingest:
        upload = {"type": "http", "url": ingest.url, "synchronous": True}
        project.configure(target=mcp(server, arguments={"doctyp": "faq"}, upload=upload))
        finished = project.run()
    assert (finished.code, ingest.calls) == (2, [])
    assert "no argument 'doctyp'" in finished.stderr


def test_a_variable_that_names_a_field_is_not_struck_from_replies(monkeypatch):
    monkeypatch.setenv("TEXT_KEY", "body_of_the_page")
    monkeypatch.setenv("SEARCH_KEY", "stdio-search-secret")
    options = ServerOptions(command="server", env=["TEXT_KEY", "SEARCH_KEY"])
    check_secrets(options)
    assert redact("body_of_the_page stdio-search-secret") == "body_of_the_page [redacted]"


def test_without_granularity_nextcloud_is_asked_for_more_rows():
    preset, accepted = PRESETS["nc_semantic_search"], {"granularity": {}}
    assert "limit" not in preset.arguments(accepted, {}, 3)
    assert preset.arguments(accepted, {"granularity": None}, 3)["limit"] == 30


def test_plain_text_is_an_answer_only_when_the_mapping_says_so(server):
    assert "answer: $" in ask_one(mcp(server, "ask"), "coffee").error
    assert (
        ask_one(mcp(server, "ask", reply={"answer": "$"}), "coffee").reply.answer == "Try coffee."
    )


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"tool": "search_contxt"}, "Did you mean 'search_context'"),
        ({"arguments": {"doctyp": "faq"}}, "no argument 'doctyp'. Did you mean 'doctype'"),
        ({"arguments": {"k": "many"}}, "refuses these arguments: k"),
        ({"tool": "nc_get_vector_sync_status"}, "which argument"),
        ({"tool": "nc_semantic_search", "reply": {"sources": "result"}}, "Did you mean 'results'"),
        ({"tool": "nc_semantic_search", "reply": {"source": {"text": "exerpt"}}}, "'excerpt'"),
        ({"tool": ANSWER_TOOL}, "language model"),
        ({"command": "server"}, "'url' for a server on HTTP, or 'command'"),
        ({"url": None, "command": "server --api-key hunter22"}, "looks like a credential"),
        ({"url": None, "command": "server", "env": {"DB": "pg://a:hunter22@db"}}, "a password"),
        ({"url": None, "command": "server", "env": ["UNSET"]}, "UNSET"),
    ],
)
def test_options_are_checked_before_any_call(server, options, phrase):
    with pytest.raises(ConfigError, match=phrase):
        ask_one(mcp(server) | options)
    assert server.calls == []


def test_nextcloud_chunks_become_k_notes_and_other_types_are_no_notes(server):
    target = {"type": "mcp", "url": server.url, "preset": "nextcloud", "concurrency": 1}
    notes, mixed = ask(target, "tea", filtered(doctype=["note", "file"]), k=2)
    assert (ids(notes), ids(mixed)) == (["1", "2"], ["1", "file:1"])
    assert server.calls[0] == ("nc_semantic_search", 20, ["note"], 0.0)
    assert ids(ask_one(target, filtered(doctype="file"))) == ["file:1"]
    with raises_showing(ConfigError, match="maximum of 100"):
        ask_one(target, k=101)


def test_sampling_is_answered_and_an_apology_is_an_error(server):
    asked = []

    def sampler(request):
        asked.append(request)
        return SampledText("Two minutes.", "scripted")

    target = mcp(server, ANSWER_TOOL, retries=1)
    real, nothing, apology = ask(target, "tea", "nothing", "slow model", sampler=sampler)
    assert asked == [SamplingRequest((("user", "tea"),), None, 77)]
    assert (real.reply.answer, real.reply.metadata) == ("Two minutes.", {"model": "scripted"})
    assert (nothing.reply.answer, nothing.reply.abstained, ids(nothing)) == (None, True, [])
    assert "semantic_sampling_timeout" in apology.error


def test_a_scripted_sampler_that_fails_is_an_error_however_the_server_words_it(server, tmp_path):
    (tmp_path / "scripted_model.py").write_text(
        "def write(request):\n    return {'tea': 'Green.'}[request.messages[0][1]]\n"
    )
    target = mcp(server, ANSWER_TOOL, sampling="scripted_model:write", concurrency=1, retries=0)
    good, bad = ask(target, "tea", "coffee", folder=tmp_path)
    assert good.reply.answer == "Green."
    assert "sampling request failed" in bad.error and "KeyError" in bad.error


def test_index_status_is_none_for_a_tool_that_is_not_there(server):
    with prepared(mcp(server)) as target:
        assert target.index_status("nc_get_vector_sync_status")["indexed_documents"] == 3
        assert target.index_status("absent") is None


@both_protocols
def test_faults_of_the_tool(server, protocol):
    target = mcp(server, "misbehave", protocol=protocol, retries=0, timeout=1, max_reply_mb=0.03)
    raised, large, hung = ask(target, "raise", "large", "hang")
    assert "The tool 'misbehave' failed" in raised.error
    assert "limit of 0.03 MB" in large.error
    assert "timed out after 1 s" in hung.error


@both_protocols
def test_http_faults_are_retried_on_the_same_terms(server, protocol, capfd, caplog):
    faults = [
        (429, {"retry-after": "0.3"}, "slow down"),
        (502, {}, "bad gateway"),
        (200, {"content-type": "text/html"}, "<html>"),
        (200, {"content-type": "application/json"}, '{"jsonrpc": '),
        (200, {"content-type": "text/event-stream"}, 'data: {"json'),
        *([(404, {}, "no such session")] if protocol == "legacy" else []),
    ]
    server.interfere = lambda _, sent: (
        sent.get("method") == "tools/call" and faults and faults.pop(0)
    )
    with prepared(mcp(server, protocol=protocol)) as target:
        started = time.monotonic()
        assert ids(outcomes_of(target, "coffee")[0])[0] == "coffee"
        assert time.monotonic() - started >= 0.3
    assert faults == []
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_fault_is_told_of_its_own_case_with_status_and_body(server):
    server.interfere = lambda _, sent: "bad" in json.dumps(sent) and (403, {}, "not for you")
    bad, *good = ask(mcp(server), "bad", "tea", "coffee")
    assert "HTTP 403" in bad.error and "not for you" in bad.error
    assert [ids(one)[0] for one in good] == ["tea", "coffee"]


def test_the_token_is_sent_and_follows_no_redirect(server, monkeypatch):
    monkeypatch.setenv("TOKEN", "mcp-bearer-token")
    server.interfere = lambda headers, _: (
        headers.get("authorization") != "Bearer mcp-bearer-token" and (401, {}, "who?")
    )
    assert ids(ask_one(mcp(server, token_env="TOKEN")))
    with raises_showing(TargetError, match=r"HTTP 401 .*«who\?» Check"):
        ask_one(mcp(server))
    with RagService({}) as other, pytest.raises(TargetError, match="redirects to"):
        server.interfere = lambda *_: (307, {"location": other.url}, "")
        ask_one(mcp(server, token_env="TOKEN"))
    assert other.calls == []


def test_a_server_that_is_not_there():
    with pytest.raises(TargetError, match="Cannot connect"):
        ask_one({"type": "mcp", "url": f"http://127.0.0.1:{free_port()}/mcp", "tool": "search"})
    with raises_showing(TargetError, match=r"(?s)did not start.*no-such-server"):
        ask_one({"type": "mcp", "command": "no-such-server --stdio", "tool": "search"})


@pytest.mark.parametrize(("reply", "phrase"), [({"a": 1}, "not valid MCP"), (HANG, "in 0.5 s")])
def test_a_server_that_does_not_speak_mcp(reply, phrase):
    with RagService(reply) as service, pytest.raises(TargetError, match=phrase):
        ask_one(mcp(service, retries=0, start_timeout=0.5 if reply is HANG else 60))


def test_a_server_on_stdio_sees_only_named_variables_is_restarted_and_leaves_no_child(monkeypatch):
    for name in ("NAMED", "UNNAMED"):
        monkeypatch.setenv(name, "yes")
    command = [sys.executable, mcp_search_server.__file__]
    target = {"type": "mcp", "command": command, "tool": "misbehave", "env": ["NAMED"]}
    seen, ended, spawned = ask(target | {"retries": 0, "concurrency": 1}, "env", "exit", "spawn")
    assert {"NAMED", "UNNAMED"}.intersection(json.loads(seen.reply.answer)) == {"NAMED"}
    assert "server ended" in ended.error and "out of memory" in ended.error
    wait_for(lambda: has_ended(spawned.reply.answer), "the server's child to end", 10)


def test_each_tool_is_a_suite_of_its_own(server, project):
    tools = ["search_context", {"tool": "find_drinks", "name": "worst first"}]
    target = {"type": "mcp", "url": server.url, "tools": tools}
    finished = project.configure(target=target, metrics=["MRR"], k=3).run()
    means = {name: one["metrics"]["MRR"]["mean"] for name, one in finished.json["suites"].items()}
    assert means == {"drinks-search_context": 1, "drinks-worst_first": pytest.approx(1 / 3)}
    with pytest.raises(ConfigError, match="twice"):
        plan_targets(target | {"tools": ["a.b", "a/b"]}, "target")
