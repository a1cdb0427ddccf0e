import json
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.errors import TargetError
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.streams import StreamOptions, fold, is_stream
from rag_eval_pipeline.targets.transport import HttpReply
from rag_eval_pipeline_tests.support.live_targets import ask, outcomes_of, prepared
from rag_eval_pipeline_tests.support.rag_service import RagService, events, in_turn

WORDS = ["It", " opens", " at", " seven", " daily."]


def reply(text, content_type="application/json"):
    return HttpReply(200, {"content-type": content_type}, text, "POST /")


def answer(*sent, **options):
    return fold(reply(events(*sent).body), StreamOptions(**{"text": "t"} | options)).answer


def pieces(*texts):
    return [{"t": text} for text in texts]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (pieces("10", "10"), "1010"),
        (pieces("very", " very", " good"), "very very good"),
        (pieces("It is", " so.", "It is so [1]."), "It is so [1]."),
        ([{"type": "reasoning-delta", "t": "Hm"}, {"type": "text-delta", "t": "Yes"}], "Yes"),
        ([{"t": "Hm", "is_thinking": True}, {"t": "Yes", "is_thinking": False}], "Yes"),
        ([*pieces("Rude", " words"), {"event": "message_replace", "t": "Withheld."}], "Withheld."),
        ([{"t": "Let me look."}, {"type": "tool_call"}, *pieces("At", " seven.")], "At seven."),
        ([{"t": "At"}, {"type": "tool_result"}, {"t": " seven."}], "At seven."),
        ([{"t": "At seven."}, {"type": "tool_call"}, {"t": "\n"}], "At seven.\n"),
        (
            [
                *({"type": "start-step"}, {"t": "So: "}, {"type": "start-step"}, {"t": "Nine"}),
                *({"type": "reset-step"}, {"t": "Seven"}),
            ],
            "So: Seven",
        ),
    ],
)
def test_the_answer_is_what_a_reader_would_see(sent, expected):
    assert answer(*sent) == expected


def test_a_cumulative_stream_may_revise_its_last_text():
    assert (
        answer(*pieces(*accumulate(WORDS), "At seven [1].", ""), cumulative=True) == "At seven [1]."
    )


@pytest.mark.parametrize(("texts", "cumulative"), [(WORDS, True), ([*accumulate(WORDS)], False)])
def test_the_wrong_kind_of_pieces_is_an_error_and_not_a_wrong_answer(texts, cumulative):
    with pytest.raises(Fault, match=f"'stream.cumulative' to {str(not cumulative).lower()}"):
        answer(*pieces(*texts), cumulative=cumulative)


def test_an_abort_is_an_error_whatever_the_options_are():
    with pytest.raises(Fault, match="aborted") as raised:
        answer({"t": "It"}, {"type": "abort"}, "[DONE]", end="[DONE]")
    assert raised.value.retryable


@pytest.mark.parametrize(
    "text", ['{"a": 1}\n', '{\n"a": {"b": 1}\n}', "[\n{}\n]", "1: Open it\n2: Go"]
)
def test_a_whole_reply_is_not_taken_for_a_stream(text):
    assert not is_stream(reply(text))


FRAMINGS = {
    "events": lambda texts: events(*({"delta": text} for text in texts)).body,
    "lines": lambda texts: "".join(
        json.dumps({"delta": text}, ensure_ascii=False) + "\r\n" for text in texts
    ),
    "coded lines": lambda texts: "".join(f"0:{json.dumps(text)}\n" for text in texts),
}


@settings(derandomize=True, database=None, max_examples=100, deadline=None)
@given(st.sampled_from(list(FRAMINGS)), st.lists(st.text('a \n\u2028"{:é'), min_size=2, max_size=6))
def test_no_framing_changes_the_text(framing, texts):
    # Numbered, so that no piece happens to repeat those before it.
    texts = [f"{number}{text}" for number, text in enumerate(texts)]
    received = reply(FRAMINGS[framing](texts))
    assert is_stream(received)
    assert fold(received, StreamOptions(text="delta")).answer == "".join(texts)


FINISHED = {"finish_reason": "stop"}


def streaming(service, **options):
    return {"type": "http", "url": service.url, "stream": {"text": "t"}, "concurrency": 1} | options


@pytest.mark.parametrize("cut_one", ["a", "b", "c"])
@pytest.mark.parametrize(
    ("kept", "end"),
    [
        ([], ["[DONE]"]),
        ([], [("done", "")]),
        ([], [{"type": "message_stop"}]),
        ([], [{"done": True}, {"usage": {}}]),
        ([], [FINISHED]),
        ([], [{"status": "completed"}]),
        ([{"type": "text-end"}], [{"type": "finish"}]),
        ([FINISHED], [{"sources": ["pool.md"]}, "[DONE]"]),
    ],
)
def test_a_stream_without_the_end_mark_of_the_others_is_a_fault(kept, end, cut_one):
    def respond(call):
        return events(*pieces(*WORDS), *kept, *([] if call.body["question"] == cut_one else end))

    with RagService(respond) as service:
        outcomes = ask(streaming(service, retries=0), *"abc")
    assert [o.request.question for o in outcomes if "cut short" in (o.error or "")] == [cut_one]
    assert [o.reply.answer for o in outcomes if o.reply] == ["".join(WORDS)] * 2


def test_a_cut_stream_that_came_first_is_asked_again():
    with RagService(in_turn(events(*pieces("It")), events(*pieces(*WORDS), "[DONE]"))) as service:
        outcomes = ask(streaming(service), *"ab")
    assert [outcome.reply.answer for outcome in outcomes] == ["".join(WORDS)] * 2


def test_a_system_that_marks_no_end_is_asked_once_even_if_an_answer_ends_in_done():
    with RagService(in_turn(events("Not", "yet"), events("All", "done"), events("No"))) as service:
        outcomes = ask(streaming(service, stream={"text": "$"}), *"abc")
    assert [outcome.reply.answer for outcome in outcomes] == ["Notyet", "Alldone", "No"]
    assert len(service.calls) == 3


def test_cut_streams_that_were_delivered_make_the_replies_void(monkeypatch):
    monkeypatch.setattr("rag_eval_pipeline.targets.http._MOST_WAITING", 1)
    cut, whole = events(*pieces("It")), events(*pieces(*WORDS), "[DONE]")
    with RagService(in_turn(cut, cut, whole)) as service, prepared(streaming(service)) as target:
        outcomes_of(target, *"abc")
        with pytest.raises(TargetError, match="cut short"):
            target.confirm()
