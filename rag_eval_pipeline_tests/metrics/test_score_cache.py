import pytest

from rag_eval_pipeline.metrics import score_cache
from rag_eval_pipeline.metrics.score_cache import ScoreCache
from rag_eval_pipeline.models.batching import Loss, PairScore
from rag_eval_pipeline_tests.support.similarity import CountingStore

SCORE = PairScore(-0.25, Loss.TRUNCATED, Loss.TRUNCATED | Loss.UNKNOWN_TOKENS)


@pytest.fixture
def store(tmp_path):
    return CountingStore(tmp_path)


def opened(store, revision="1"):
    cache = ScoreCache(store, "kind", {"revision": revision}, pytest.fail)
    cache.load()
    return cache


def save(cache, answers):
    for answer in answers:
        cache.add((answer, "reference"), SCORE)
    cache.save()


def held(store, answers="abcdef"):
    cache = opened(store)
    found = {answer: cache.get((answer, "reference")) for answer in answers}
    assert set(found.values()) <= {SCORE, None}
    return "".join(answer for answer, score in found.items() if score)


def test_a_score_belongs_to_its_texts_and_settings(store):
    save(opened(store), "a")
    assert held(store) == "a"
    assert opened(store).get(("reference", "a")) is None
    assert opened(store).get(("ar", "eference")) is None
    assert opened(store, revision="2").get(("a", "reference")) is None


def test_requests_do_not_grow_with_pairs_or_runs(store):
    for run in range(5):
        store.requests.clear()
        save(opened(store), [f"{run}-{number}" for number in range(500)])
    assert store.requests == {"keys": 1, "get": 1, "put": 1, "delete": 1}
    store.requests.clear()
    save(opened(store), [])
    assert store.requests == {"keys": 1, "get": 1}


def test_saving_again_replaces_the_runs_own_pack(store):
    cache = opened(store)
    for answers in ("a", "b", ""):
        save(cache, answers)
    assert store.requests == {"keys": 1, "put": 2, "delete": 1}
    assert held(store) == "ab"


def test_concurrent_runs_keep_each_others_scores(store):
    save(opened(store), "a")
    one, other = opened(store), opened(store)
    save(one, "b")
    save(other, "c")
    assert held(store) == "abc"
    save(opened(store), "d")
    assert held(store) == "abcd"
    assert len(store.keys("cache")) == 1


def test_a_pack_that_is_merged_away_during_a_read_is_followed(store, tmp_path):
    save(opened(store), "a")
    writers = [opened(store)]

    class Overtaken(CountingStore):
        def get(self, key):
            if writers:
                save(writers.pop(), "b")
            return super().get(key)

    assert held(Overtaken(tmp_path)) == "ab"


def test_any_damaged_byte_loses_its_entry_and_no_other(store, tmp_path):
    save(opened(store), "ab")
    (pack,) = tmp_path.rglob("*.scores")
    whole = pack.read_bytes()
    for place in range(len(whole)):
        pack.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert held(store) == ("b" if place < len(whole) / 2 else "a")
    pack.write_bytes(whole[:-1])
    assert held(store) == "a"
    save(opened(store), "b")
    assert held(store) == "ab"


def test_the_scores_unused_for_longest_are_dropped(store, monkeypatch):
    monkeypatch.setattr(score_cache, "ENTRIES_KEPT", 4)
    save(opened(store), "abcd")
    cache = opened(store)
    cache.get(("a", "reference"))
    save(cache, "e")
    assert held(store) == "acde"
