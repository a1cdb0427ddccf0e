"""Refused parameters, throttles and odd replies, as the services document them."""

import json
import threading
import time
from collections import defaultdict
from email.utils import formatdate

import pytest
from botocore.loaders import Loader

from rag_eval_pipeline.llm.calling import Calling
from rag_eval_pipeline.llm.chat import CallFailed, Completion, read_prose
from rag_eval_pipeline.metrics.model_judge import CorrectnessVerdict
from rag_eval_pipeline_tests.support.language_models import (
    BODIES,
    CORRECT,
    WRONG,
    ask,
    ask_many,
    open_model,
)
from rag_eval_pipeline_tests.support.terminal import raises_showing, shown

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
THROTTLED = (429, {"error": "Too many requests", "message": "Too many requests"})
NO_FORMAT = "output_config.format: Extra inputs are not permitted"
every_provider = pytest.mark.parametrize("server", BODIES, indirect=True)
on_openai = pytest.mark.parametrize("server", ["openai"], indirect=True)
on_bedrock = pytest.mark.parametrize("server", ["bedrock"], indirect=True)


@pytest.fixture
def clock(monkeypatch):
    """No wait takes time. Calling this gives the seconds of the thread that has waited longest."""
    waited, lock = defaultdict(float), threading.Lock()

    def pause(calling, seconds):
        with lock:
            waited[threading.get_ident()] += seconds

    def now():
        with lock:
            return max(waited.values(), default=0)

    monkeypatch.setattr(Calling, "pause", pause)
    return now


def rejection(message, status=400, **fields):
    return (status, {"error": {"message": message, **fields}, "message": message}), False


def as_a_reasoning_model(call):
    if "max_tokens" in call.body:
        said = "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
        said += "'max_completion_tokens' instead."
        return rejection(said, param="max_tokens", code="unsupported_parameter")
    if "temperature" in call.body:
        said = "Unsupported value: 'temperature' does not support 0 with this model."
        return rejection(said, param="temperature", code="unsupported_value")
    return None


@on_openai
@pytest.mark.parametrize("concurrency", [1, 4])
def test_refused_parameters_are_learned_once(server, tmp_path, concurrency):
    server.fault = as_a_reasoning_model
    block = server.block(concurrency=concurrency, retries=0, max_tokens=99)
    model = open_model(tmp_path, block)
    assert [reply.text for reply in ask_many(model, 40)] == ["Hello."] * 40
    assert 2 <= len(server.faults) <= 2 * concurrency
    assert server.calls[-1].body["max_completion_tokens"] == 99
    assert "refuses max_tokens and temperature" in model.greet()
    assert ask(open_model(tmp_path, block | {"mode": "replay"}), "39") == "Hello."


@pytest.mark.parametrize(
    ("server", "name", "said"),
    [
        ("openai", "temperature", "invalid temperature: only 1 is allowed for this model"),
        ("openai", "response_format", "This response_format type is unavailable now"),
        ("bedrock", "temperature", "`temperature` is deprecated for this model."),
        ("bedrock", "temperature", "This model doesn't support the temperature field."),
        ("bedrock", "outputConfig", "This model doesn't support the outputConfig field."),
        ("bedrock", "outputConfig", f"The model returned the following errors: {NO_FORMAT}"),
        ("openai", "response_format", NO_FORMAT),
    ],
    indirect=["server"],
)
def test_only_the_refused_parameter_is_left_out(server, tmp_path, name, said):
    server.fault = lambda call: rejection(said) if f'"{name}"' in json.dumps(call.body) else None
    assert ask(open_model(tmp_path, server.block(temperature=0)), schema=SCHEMA) == "Hello."
    _, second = (json.dumps(call.body) for call in server.calls)
    assert ("temperature" in second) != ("json_schema" in second)


@on_openai
@pytest.mark.parametrize(
    "said",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: 1024.",
        "temperature must be at most 2. Images are not supported.",
    ],
)
def test_a_parameter_that_is_only_mentioned_is_still_sent(server, tmp_path, said):
    server.first = [rejection(said)[0]]
    first, _ = ask_many(open_model(tmp_path, server.block(concurrency=1)), 2)
    assert said in shown(first) and {"max_tokens", "temperature"} <= server.calls[1].body.keys()


@pytest.mark.parametrize("server", ["anthropic", "bedrock", "openai"], indirect=True)
def test_the_greeting_meets_what_a_judges_schema_would(server, tmp_path):
    def refusing(said):
        return lambda call: rejection(said) if "json_schema" in json.dumps(call.body) else None

    server.fault = refusing(NO_FORMAT)
    assert "so the requests were adapted" in open_model(tmp_path, server.block()).greet()
    server.fault = refusing("Something else is wrong.")
    with pytest.raises(CallFailed, match="HTTP 400"):
        open_model(tmp_path, server.block()).greet()


@pytest.mark.parametrize("server", ["anthropic", "bedrock"], indirect=True)
def test_an_effort_that_is_refused_is_an_error_and_costs_no_schema(server, tmp_path):
    server.fault = lambda call: rejection("This model does not support output_config.effort")
    with pytest.raises(CallFailed, match="HTTP 400"):
        ask(open_model(tmp_path, server.block(reasoning_effort="low")), schema=SCHEMA)
    assert len(server.calls) == 1


@on_openai
def test_a_model_that_refuses_both_limits_is_not_asked_for_ever(server, tmp_path):
    server.fault = lambda call: rejection("max_tokens, max_completion_tokens: not supported")
    with pytest.raises(CallFailed, match="HTTP 400"):
        ask(open_model(tmp_path, server.block()))
    assert len(server.calls) == 2


@every_provider
@pytest.mark.parametrize(("answered", "rejected"), [(0, 5), (3, 15)])
def test_the_same_rejection_again_and_again_stops_the_rest(server, tmp_path, answered, rejected):
    def out_of_credit(call):
        said = f"Your credit balance is too low. Request req_011CSH{len(server.calls)}oEeqs"
        return rejection(said) if len(server.calls) > answered else None

    server.fault = out_of_credit
    replies = ask_many(open_model(tmp_path, server.block(concurrency=1)), 200)
    assert len(server.calls) == answered + rejected
    assert "credit balance" in shown(replies[-1]) and "no more were sent" in str(replies[-1])


@on_openai
@pytest.mark.parametrize(
    "fault",
    [
        rejection("The prompt was filtered.", param="prompt", code="content_filter"),
        rejection("Reduce the length of the messages.", code="context_length_exceeded"),
        rejection("Your chosen model requires moderation and your input was flagged", 403),
    ],
)
def test_rejections_that_blame_the_prompt_cost_only_their_cases(server, tmp_path, fault):
    server.first = [fault[0]] * 8
    replies = ask_many(open_model(tmp_path, server.block(concurrency=1)), 10)
    assert [isinstance(reply, CallFailed) for reply in replies] == [True] * 8 + [False] * 2


@every_provider
@pytest.mark.parametrize(("status", "seconds"), [(429, 10), (429, 60), (503, 8), (529, 60)])
def test_a_busy_service_without_retry_after_is_waited_out(server, tmp_path, clock, status, seconds):
    server.fault = lambda call: rejection("Busy", status) if clock() < seconds else None
    replies = ask_many(open_model(tmp_path, server.block(backoff=0.5)), 12)
    assert [reply.text for reply in replies] == ["Hello."] * 12
    assert len(server.faults) <= 4 * 10


@on_openai
def test_a_throttle_that_never_ends_is_given_up(server, tmp_path, clock):
    server.fault = lambda call: (THROTTLED, False)
    model = open_model(tmp_path, server.block(concurrency=1, backoff=0.5))
    assert all("HTTP 429" in str(reply) for reply in ask_many(model, 200))
    assert len({json.dumps(call.body) for call in server.calls}) == 4
    assert 4 * 60 < clock() < 4 * 90


@on_openai
def test_a_request_keeps_waiting_while_others_are_answered(server, tmp_path, clock, monkeypatch):
    model, pause = open_model(tmp_path, server.block(backoff=10)), Calling.pause

    def let_another_go_first(calling, seconds):
        pause(calling, seconds)
        ask(model, f"Another at {clock()}")

    monkeypatch.setattr(Calling, "pause", let_another_go_first)
    server.fault = lambda call: (
        (THROTTLED, False) if "Unlucky" in str(call.body) and clock() < 200 else None
    )
    assert ask(model, "Unlucky") == "Hello."


@on_openai
@pytest.mark.parametrize("form", ["milliseconds", "date"])
def test_other_forms_of_retry_after_are_obeyed(server, tmp_path, clock, form):
    date = {"Retry-After": formatdate(time.time() + 50, usegmt=True)}
    server.first = [(*THROTTLED, date if form == "date" else {"retry-after-ms": "50000"})]
    assert ask(open_model(tmp_path, server.block())) == "Hello."
    assert 20 < clock() <= 50


@on_openai
@pytest.mark.parametrize("place", ["body", "choice"])
@pytest.mark.parametrize(("code", "calls"), [(429, 3), (502, 3), ("oops", 3), (400, 2), (402, 1)])
def test_an_error_inside_a_200_counts_as_its_code_says(server, tmp_path, place, code, calls):
    error, body = {"error": {"code": code, "message": "Upstream said no"}}, BODIES["openai"]("Hel")
    body["choices"][0] |= error
    server.first = [(200, error if place == "body" else body)]
    first, _ = ask_many(open_model(tmp_path, server.block(concurrency=1)), 2)
    assert len(server.calls) == calls
    assert first.text == "Hello." if calls == 3 else "Upstream said no" in shown(first)


@on_openai
def test_content_in_parts_is_read_without_the_thinking(server, tmp_path):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Ten days?"}]}
    parts = [thinking, {"type": "text", "text": "Thirty "}, {"type": "text", "text": "days."}]
    server.first = [(200, BODIES["openai"](parts))]
    assert ask(open_model(tmp_path, server.block())) == "Thirty days."


@on_openai
@pytest.mark.parametrize(
    ("reason", "message", "said"),
    [
        ("content_filter", {}, "content_filter"),
        ("content_filter: RECITATION", {"message": {"role": "assistant"}}, "RECITATION"),
        ("SAFETY", {"message": {"role": "assistant", "content": "Half of"}}, "Half of"),
    ],
)
def test_a_filtered_reply_is_a_refusal(server, tmp_path, reason, message, said):
    server.first = [(200, {"choices": [{"index": 0, "finish_reason": reason, **message}]})]
    with raises_showing(CallFailed, f"refused.*{said}"):
        ask(open_model(tmp_path, server.block()))


@on_openai
@pytest.mark.parametrize(
    "text",
    [
        f"At first {json.dumps(CORRECT)}, but no.\n</think>\n\n{json.dumps(WRONG)}",
        f"It has </think>{json.dumps(CORRECT)} in it.</think>```json\n{json.dumps(WRONG)}```",
        json.dumps(WRONG | {"reason": "It says:</think>true"}),
        "It could be true.</think>False",
    ],
)
def test_the_verdict_after_a_lone_closing_tag_is_read(server, tmp_path, text):
    server.write, model = lambda body: text, open_model(tmp_path, server.block())
    assert (
        model.ask(model.request("answer_correctness", "?"), CorrectnessVerdict.read).correct
        is False
    )


@pytest.mark.parametrize(
    ("text", "prose"),
    [
        ("Let me see.\n</think>\n\nThirty days.", "Thirty days."),
        ("Let me see. </think> Thirty days.", "Thirty days."),
        ("It ends with a </think> tag.", None),
        ("Write `</think>` last.", None),
        ("Write <think>\nfirst\n</think>\nand then the rest.", None),
    ],
)
def test_prose_loses_its_thinking_but_not_a_mention_of_the_tag(text, prose):
    assert read_prose(Completion(text)).text == (prose or text)


@on_openai
def test_the_greeting_leaves_room_to_think_and_tells_when_there_is_too_little(server, tmp_path):
    cut_off = (200, BODIES["openai"](None, "length")), False
    server.fault = lambda call: cut_off if call.body["max_tokens"] < 500 else None
    assert open_model(tmp_path, server.block()).greet() == "openai/m answers."
    with pytest.raises(CallFailed, match="raise 'max_tokens'"):
        open_model(tmp_path, server.block(max_tokens=16)).greet()


@on_bedrock
def test_bedrocks_api_key_is_used_unless_it_is_empty(server, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "")
    ask(open_model(tmp_path, server.block()))
    assert server.calls[0].headers["Authorization"].startswith("AWS4-HMAC-SHA256")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key-for-tests")
    # The client chooses the key, and then will not send it to a server without TLS.
    with raises_showing(CallFailed, match="Bearer authorization requires an HTTPS"):
        ask(open_model(tmp_path, server.block()), "Another")


@on_bedrock
def test_a_boto3_without_structured_output_is_named(server, tmp_path, monkeypatch):
    older = Loader().load_service_model("bedrock-runtime", "service-2")
    del older["shapes"]["ConverseRequest"]["members"]["outputConfig"]
    folder = tmp_path / "bedrock-runtime" / older["metadata"]["apiVersion"]
    folder.mkdir(parents=True)
    (folder / "service-2.json").write_text(json.dumps(older))
    monkeypatch.setenv("AWS_DATA_PATH", str(tmp_path))
    with raises_showing(CallFailed, match=r"outputConfig.*Install a newer boto3"):
        ask(open_model(tmp_path, server.block()), schema=SCHEMA)
