import threading

import pytest

from rag_eval_pipeline.config import S3Config
from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.llm.chat import CallFailed, read_prose
from rag_eval_pipeline.store.s3 import S3Store
from rag_eval_pipeline_tests.support.language_models import ModelServer, open_model, scripted

HELLO = {"reply": "Hello."}
both_places = pytest.mark.parametrize("place", [{}, {"recordings": "kept"}])


def ask(model, *texts):
    asked = [(model.request("ground_truth", text), read_prose) for text in texts]
    return [getattr(one, "text", one) for one in model.ask_all(asked, "Asking")]


@both_places
def test_the_three_modes(place, tmp_path):
    with ModelServer() as server:
        server.write = lambda body: f"Reply {len(server.calls)}"

        def command(*texts, **options):
            return ask(open_model(tmp_path, server.block(**place, **options)), *texts)

        assert command("a\nb", "a\nb", "a\r\nb") == ["Reply 1"] * 3
        assert command("a\nb") == ["Reply 1"]
        assert command("a\nb", "a\nb", mode="record") == ["Reply 2"] * 2
        known, unknown = command("a\nb", "c", mode="replay")
        assert known == "Reply 2" and "strict replay makes no call" in str(unknown)
        assert len(server.calls) == 2


def test_whatever_shapes_a_reply_is_in_the_key_and_nothing_else(tmp_path):
    (tmp_path / "own.txt").write_text("Be brief.")

    def key(**options):
        model = open_model(tmp_path, {"provider": "ollama", "model": "m"} | options)
        return model.key(model.request("ground_truth", "Hi"))

    changes = {"provider": "openai", "model": "n", "revision": "2", "temperature": 1, "seed": 1}
    changes |= {"max_tokens": 9, "prompts": {"ground_truth": "own.txt"}}
    assert len({key(), *(key(**{name: value}) for name, value in changes.items())}) == 8
    assert key(base_url="http://127.0.0.1:1", timeout=1, concurrency=9, mode="replay") == key()
    assert key(temperature=0) == key(temperature=0.0) == key()
    assert key(provider="openai", temperature=0.0) == key(provider="openai")


@both_places
def test_no_failure_and_no_secret_is_recorded(place, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_SERVICE_TOKEN", "s3cret-value-0123")
    rules = {"when": "fail", "error": "Down."}, {"when": "blank", "reply": " "}
    with ModelServer(write=lambda body: "It is s3cret-value-0123.") as server:
        model = open_model(tmp_path, server.block(**place))
        assert ask(model, "Is it s3cret-value-0123?") == ["It is [redacted]."]
    failures = ask(open_model(tmp_path, scripted(*rules, **place)), "fail", "blank")
    assert all(isinstance(one, CallFailed) for one in failures)
    (only,) = tmp_path.rglob("*.json")
    assert "s3cret" not in only.read_text()


def test_recording_the_same_reply_again_changes_no_committed_byte(tmp_path):
    ask(open_model(tmp_path, scripted(HELLO, recordings="kept")), "a")
    (file,) = (tmp_path / "kept").iterdir()
    before = file.read_bytes()
    again = open_model(tmp_path, scripted(HELLO, recordings="kept", mode="record"))
    ask(again, "a")
    assert len(again.provider.requests) == 1 and file.read_bytes() == before
    file.write_text("<<<<<<< HEAD")
    with pytest.raises(StoreError, match="damaged"):
        ask(open_model(tmp_path, scripted(HELLO, recordings="kept")), "a")


def test_max_calls_stops_with_the_work_kept(tmp_path):
    def command():
        model = open_model(tmp_path, scripted(HELLO, max_calls=4))
        return ask(model, *"abcdefg").count("Hello."), len(model.provider.requests)

    assert [command(), command(), command()] == [(4, 4), (7, 3), (7, 0)]


def test_calls_overlap_up_to_the_concurrency(tmp_path):
    model = open_model(tmp_path, scripted(HELLO, concurrency=3))
    together, complete = threading.Barrier(3, timeout=20), model.provider.complete
    model.provider.complete = lambda request: (together.wait(), complete(request))[1]
    assert ask(model, *"abcdef") == ["Hello."] * 6


def test_many_batches_are_merged_without_loss(tmp_path):
    texts = [str(number) for number in range(40)]
    for text in texts:
        ask(open_model(tmp_path, scripted(HELLO)), text)
    assert len(list((tmp_path / "store/recordings").iterdir())) < 10
    assert ask(open_model(tmp_path, scripted(HELLO, mode="replay")), *texts) == ["Hello."] * 40


def test_a_stray_file_among_the_batches_is_passed_over(tmp_path):
    ask(open_model(tmp_path, scripted(HELLO)), "a")
    for stray in (".DS_Store", ".gitkeep"):
        (tmp_path / "store/recordings" / stray).write_bytes(b"\0")
    assert ask(open_model(tmp_path, scripted(HELLO, mode="replay")), "a") == ["Hello."]


def test_a_thousand_calls_cost_a_few_s3_requests(tmp_path, s3, monkeypatch):
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    store, texts = S3Store(f"s3://{s3.bucket}/x", S3Config()), list(map(str, range(1000)))
    ask(open_model(tmp_path, scripted(HELLO), store), *texts)
    replayed = ask(open_model(tmp_path, scripted(HELLO, mode="replay"), store), *texts)
    assert replayed == ["Hello."] * 1000 and len(s3.requests) < 30
