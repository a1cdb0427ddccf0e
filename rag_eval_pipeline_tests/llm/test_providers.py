"""Each maker's real client, against a loopback server that follows the documented protocol."""

import json
import random
import threading
import time

import pytest

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.llm.chat import CallFailed
from rag_eval_pipeline.llm.providers.ollama import server_url
from rag_eval_pipeline_tests.support.language_models import BODIES, KEY, ask, ask_many, open_model
from rag_eval_pipeline_tests.support.servers import free_port
from rag_eval_pipeline_tests.support.terminal import shown

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
every_provider = pytest.mark.parametrize("server", BODIES, indirect=True)


@every_provider
def test_a_reply_is_read_and_its_tokens_counted(server, tmp_path):
    model = open_model(tmp_path, server.block(max_tokens=99))
    assert ask(model, schema=SCHEMA) == "Hello."
    counts = {"calls": 1, "replayed": 0, "input_tokens": 11, "output_tokens": 7}
    assert model.usage.counts() == counts
    (call,) = server.calls
    body = call.body
    if server.provider == "ollama":
        assert (call.path, body["truncate"], body["shift"]) == ("/api/chat", False, False)
        assert body["format"] == SCHEMA and body["stream"] is False
        assert body["options"] == {"temperature": 0, "seed": 0, "num_predict": 99, "num_ctx": 4096}
    elif server.provider == "anthropic":
        assert call.path == "/v1/messages" and KEY in str(call.headers)
        assert body["output_config"]["format"]["schema"] == SCHEMA and "temperature" not in body
        assert body["max_tokens"] == 99 and body["system"].startswith("Write the reference")
    elif server.provider == "bedrock":
        assert call.path == "/model/m/converse" and body["inferenceConfig"] == {"maxTokens": 99}
        sent = body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"]
        assert json.loads(sent) == SCHEMA
    else:
        assert body["response_format"]["json_schema"]["schema"] == SCHEMA
        # OpenAI's key is not for whatever server `base_url` names.
        assert KEY not in str(call.headers)


@every_provider
def test_transient_failures_are_retried_up_to_the_limit(server, tmp_path):
    busy = {"error": "busy"}
    server.first = [
        (429, busy, {"Retry-After": "0"}),
        (529, busy),
        None,
        (200, "<html>Down</html>"),
    ]
    assert ask(open_model(tmp_path, server.block(retries=4))) == "Hello."
    server.calls, server.first = [], [(500, busy)] * 5
    with pytest.raises(CallFailed, match="HTTP 500"):
        ask(open_model(tmp_path, server.block(retries=2)), "Another")
    assert len(server.calls) == 3


@every_provider
def test_a_bad_request_costs_one_case_and_a_bad_key_stops_all(server, tmp_path):
    server.first = [(400, {"error": "too long"}), (401, {"error": "no", "message": "no"})]
    first, *rest = ask_many(open_model(tmp_path, server.block(concurrency=1)), 6)
    assert "HTTP 400" in str(first) and all("HTTP 401" in str(one) for one in rest)
    assert len(server.calls) == 2


@every_provider
def test_a_slow_server_and_an_absent_one_are_named(server, tmp_path):
    released = threading.Event()
    server.write = lambda body: released.wait(10) and "Late."
    with pytest.raises(CallFailed, match=r"did not answer within 0\.1 s"):
        ask(open_model(tmp_path, server.block(timeout=0.1, retries=0)))
    released.set()
    absent = server.block(base_url=f"http://127.0.0.1:{free_port()}", retries=1, concurrency=1)
    model = open_model(tmp_path, absent)
    assert all("cannot be reached" in str(one) for one in ask_many(model, 50))
    assert model.usage.counts()["calls"] == 4 * 2


@pytest.mark.parametrize(
    ("server", "finish"),
    [("anthropic", "refusal"), ("bedrock", "guardrail_intervened"), ("openai", "content_filter")],
    indirect=["server"],
)
def test_a_refusal_is_an_error_with_its_text(server, finish, tmp_path):
    server.first = [(200, BODIES[server.provider]("I won't.", finish))]
    with pytest.raises(CallFailed, match="refused") as raised:
        ask(open_model(tmp_path, server.block()))
    assert raised.value.raw == "I won't."


@pytest.mark.parametrize("finish", ["error", "abort"])
@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_a_reply_that_the_server_broke_off_is_asked_for_again(server, finish, tmp_path):
    server.first = [(200, BODIES["openai"]("Hel", finish))]
    assert ask(open_model(tmp_path, server.block())) == "Hello."


@pytest.mark.parametrize("server", ["anthropic"], indirect=True)
def test_a_spent_quota_is_not_waited_for_and_an_echoed_key_is_not_shown(server, tmp_path):
    server.first = [(429, {"error": f"{KEY} is over its cap"}, {"x-should-retry": "false"})]
    failures = ask_many(open_model(tmp_path, server.block(concurrency=1)), 3)
    assert len(server.calls) == 1
    assert all("[redacted] is over its cap" in shown(one) for one in failures)


def test_retry_after_is_obeyed_unless_it_is_too_long(server, tmp_path):
    server.provider, busy = "openai", {"error": "busy"}
    server.first = [(429, busy, {"Retry-After": "0.3"}), (429, busy, {"Retry-After": "86400"})]
    times = []
    server.fault = lambda call: times.append(time.monotonic())
    with pytest.raises(CallFailed, match="HTTP 429"):
        ask(open_model(tmp_path, server.block()))
    assert len(times) == 2 and times[1] - times[0] >= 0.3


def test_ollamas_window_grows_with_the_prompt_and_a_fixed_one_is_never_overrun(server, tmp_path):
    ask(open_model(tmp_path, server.block()), "word " * 5000)
    assert server.calls[0].body["options"]["num_ctx"] == 16384
    with pytest.raises(CallFailed, match="Nothing was cut"):
        ask(open_model(tmp_path, server.block(context_tokens=4096)), "word " * 5000)
    assert len(server.calls) == 1


def test_ollamas_window_never_shrinks_so_its_model_is_seldom_loaded_again(server, tmp_path):
    chance, models = random.Random(1), [open_model(tmp_path, server.block()) for _ in range(2)]
    for number in range(100):
        ask(chance.choice(models), f"{number} " + "word " * chance.choice([10, 1500, 5000]))
    windows = [call.body["options"]["num_ctx"] for call in server.calls]
    assert windows == sorted(windows) and len(set(windows)) <= 3


@every_provider
def test_effort_and_extra_fields_are_sent_and_set_recordings_apart(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TENANT", "tenant-Zq81Lm90xYv")
    extra = {"options": {"top_k": 5}, "user": "${TENANT}"}
    for options in (
        {},
        {"reasoning_effort": "low"},
        {"reasoning_effort": "low", "extra_body": extra},
    ):
        model = open_model(tmp_path, server.block(recordings="kept", **options))
        ask(model, schema=SCHEMA)
    first, _, body = (call.body for call in server.calls)
    assert '"low"' not in json.dumps(first) and "additionalProperties" in json.dumps(body)
    effort = {
        "ollama": lambda: body["think"],
        "anthropic": lambda: body["output_config"]["effort"],
        "bedrock": lambda: body["outputConfig"]["effort"],
        "openai": lambda: body["reasoning_effort"],
    }
    assert effort[server.provider]() == "low"
    fields = body.get("additionalModelRequestFields", body)
    assert (fields["options"]["top_k"], fields["user"]) == (5, "tenant-Zq81Lm90xYv")
    assert server.provider != "ollama" or body["options"]["num_ctx"] == 4096
    assert "top_k" not in json.dumps(model.identity())


@pytest.mark.parametrize("extra", [{"truncate": True}, {"options": {"num_ctx": 9}}, {"model": "x"}])
def test_extra_fields_cannot_undo_the_guard_or_the_recordings(tmp_path, extra):
    with pytest.raises(ConfigError, match="cannot replace"):
        open_model(tmp_path, {"provider": "ollama", "extra_body": extra})


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_thinking_that_only_the_total_holds_is_counted(server, tmp_path):
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 318}
    server.first = [(200, BODIES["openai"]("Hello.") | {"usage": usage})]
    ask(model := open_model(tmp_path, server.block()))
    assert model.usage.counts()["output_tokens"] == 307


def test_a_missing_key_is_named_except_in_strict_replay(tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(ConfigError, match="RAG_EVAL_ANTHROPIC_API_KEY"):
        open_model(tmp_path, {"provider": "anthropic"}).check()
    model = open_model(tmp_path, {"provider": "anthropic", "mode": "replay"})
    model.check()
    with pytest.raises(CallFailed, match="no recording"):
        ask(model)


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("gpu", "http://gpu:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("[::1]/ollama/", "http://[::1]:11434/ollama"),
        ("https://gpu", "https://gpu"),
        ("http://me:hunter22@gpu:81/ollama", "http://gpu:81/ollama"),
    ],
)
def test_ollamas_address_is_read_as_ollama_reads_it(address, url):
    assert server_url(address) == url


def test_ollamas_own_key_is_sent_unless_another_is_named(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "the-usual-key")
    monkeypatch.setenv("PROXY_TOKEN", "the-named-key")
    ask(open_model(tmp_path, server.block()))
    ask(open_model(tmp_path, server.block(api_key_env="PROXY_TOKEN")), "Another")
    sent = [call.headers["Authorization"] for call in server.calls]
    assert sent == ["Bearer the-usual-key", "Bearer the-named-key"]
