import gzip
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from rag_eval_pipeline.records import Request
from rag_eval_pipeline.retries import seconds_to_wait
from rag_eval_pipeline_tests.support.live_targets import ask, ask_one, ids, prepared
from rag_eval_pipeline_tests.support.rag_service import HANG, TRANSIENT, RagService, Raw, in_turn
from rag_eval_pipeline_tests.support.servers import free_port

GOOD = {"sources": ["tea"]}
MANY = [f"question {number}" for number in range(200)]


def http(service, **options):
    return {"type": "http", "url": f"{service.url}/query"} | options


@pytest.mark.parametrize("fault", TRANSIENT)
def test_a_transient_fault_is_retried(fault):
    with RagService(in_turn(TRANSIENT[fault], GOOD)) as service:
        outcome = ask_one(http(service, timeout=0.5))
    assert ids(outcome) == ["tea"]
    assert len(service.calls) == 2


@pytest.mark.parametrize(
    ("fault", "phrases"),
    [
        ("500", ["HTTP 500", "/query", "boom"]),
        ("html", ["HTTP 200", "not JSON", "Please sign in"]),
        ("error body", ["HTTP 200", "index is busy"]),
        ("hang", ["timed out after 0.2 s"]),
        ("cut short", ["connection broke"]),
    ],
)
def test_a_lasting_fault_is_an_error_that_says_what_came(fault, phrases):
    with RagService(TRANSIENT[fault]) as service:
        outcome = ask_one(http(service, retries=1, timeout=0.2 if fault == "hang" else 9))
    assert (outcome.reply, outcome.latency_ms) == (None, None)
    for phrase in (*phrases, "tried 2 times"):
        assert phrase in outcome.error


@pytest.mark.parametrize("status", [400, 403, 404, 422])
def test_a_rejection_is_not_retried(status):
    with RagService(Raw("no", status)) as service:
        assert f"HTTP {status}" in ask_one(http(service)).error
    assert len(service.calls) == 1


def test_after_a_401_nothing_more_is_sent_and_every_case_has_an_error():
    with RagService(Raw("expired", 401)) as service:
        outcomes = ask(http(service, concurrency=1), *MANY)
    assert len(service.calls) == 1
    assert all("HTTP 401" in outcome.error and "expired" in outcome.error for outcome in outcomes)


def test_retry_after_is_waited_for_and_is_no_part_of_the_latency():
    with RagService(in_turn(Raw("", 429, headers={"Retry-After": "0.4"}), GOOD)) as service:
        started = time.monotonic()
        outcome = ask_one(http(service))
        elapsed_ms = (time.monotonic() - started) * 1000
    assert 0 < outcome.latency_ms <= elapsed_ms - 400


def test_an_endless_retry_after_is_not_waited_for():
    with RagService(Raw("", 429, headers={"Retry-After": "86400"})) as service:
        assert "a wait of 86,400 s" in ask_one(http(service)).error
    assert len(service.calls) == 1


def test_retry_after_may_be_a_date_or_nonsense():
    soon = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert seconds_to_wait(soon) == pytest.approx(3600, abs=60)
    assert seconds_to_wait("Wed, 21 Oct 2015 07:28:00 GMT") == 0
    assert [seconds_to_wait(one) for one in ("soon", "-1", "nan", "")] == [None] * 4


def test_the_size_limit_counts_bytes_after_decompression():
    packed = gzip.compress(b'{"answer": "%b"}' % (b"a" * 2_000_000))
    with RagService(Raw(packed, headers={"Content-Encoding": "gzip"})) as service:
        assert "limit of 1 MB" in ask_one(http(service, max_reply_mb=1)).error
        assert len(service.calls) == 1
        assert len(ask_one(http(service)).reply.answer) == 2_000_000


def test_a_port_where_nothing_listens_is_given_up_on():
    outcomes = ask({"type": "http", "url": f"http://127.0.0.1:{free_port()}/"}, *MANY)
    assert all("connection refused" in outcome.error for outcome in outcomes)
    assert sum("Not tried" in outcome.error for outcome in outcomes) >= len(MANY) - 4


@pytest.mark.parametrize(("fault", "tries"), [(Raw("down", 503), 8), (HANG, 2)])
def test_a_system_that_dies_on_the_way_is_given_up_on(fault, tries):
    with RagService(in_turn(*[GOOD] * 10, fault)) as service:
        outcomes = ask(http(service, timeout=0.5), *MANY)
    assert sum(outcome.reply is not None for outcome in outcomes) == 10
    # Four calls in flight when it died, eight that fail in a row, and four in flight by then.
    assert len(service.calls) <= 10 + (4 + 8 + 4) * tries


@pytest.mark.parametrize(("status", "bad"), [(500, MANY[::3]), (400, MANY[20:60])])
def test_bad_cases_do_not_make_a_live_system_look_dead(status, bad):
    def respond(call):
        return Raw("", status) if call.body["question"] in bad else GOOD

    with RagService(respond) as service:
        outcomes = ask(http(service, concurrency=12, retries=2), *MANY)
    assert [outcome.request.question for outcome in outcomes if outcome.error] == bad


def test_concurrency_is_reached_and_not_exceeded():
    together, inside, most = threading.Barrier(5), set(), []

    def respond(call):
        inside.add(call.body["question"])
        together.wait(10)
        most.append(len(inside))
        inside.discard(call.body["question"])
        return GOOD

    with RagService(respond) as service:
        outcomes = ask(http(service, concurrency=5, retries=0), *MANY[:20])
    assert all(outcome.reply for outcome in outcomes)
    assert max(most) == 5


def test_the_rate_limit_counts_retries():
    with RagService(in_turn(*[Raw("", 500)] * 5, GOOD)) as service:
        started = time.monotonic()
        ask(http(service, rate_limit=25, concurrency=8), *MANY[:6])
        assert time.monotonic() - started >= 10 / 25
    assert len(service.calls) == 11


def test_a_redirect_is_followed_only_within_the_origin(monkeypatch):
    monkeypatch.setenv("TOKEN", "redirected-secret")

    def moved(call):
        return GOOD if call.path == "/new" else Raw("", 307, headers={"Location": "/new"})

    with RagService(moved) as home:
        assert ids(ask_one(http(home, token_env="TOKEN"))) == ["tea"]
        assert home.calls[-1].headers["authorization"] == "Bearer redirected-secret"
        assert home.calls[-1].body == {"question": "Why?"}
        with RagService(Raw("", 307, headers={"Location": f"{home.url}/new"})) as away:
            assert f"redirects to «{home.url}/new" in ask_one(http(away, token_env="TOKEN")).error
    assert len(home.calls) == 2


def test_no_cookie_links_one_case_to_the_next():
    with RagService(Raw('{"sources": []}', headers={"Set-Cookie": "chat=1"})) as service:
        ask(
            {
                "type": "http",
                "url": service.url.replace("127.0.0.1", "localhost"),
                "concurrency": 1,
            },
            "a",
            "b",
        )
    assert "cookie" not in service.calls[1].headers


def test_a_failure_to_save_a_reply_stops_the_asking():
    def deliver(outcome):
        raise OSError("disk full")

    with RagService(GOOD) as service, prepared(http(service)) as target:
        with pytest.raises(OSError, match="disk full"):
            target.ask([Request(one, one) for one in MANY], deliver)
        assert len(service.calls) <= 4
