import sqlite3
from contextlib import closing

import numpy as np
import pytest

from rag_eval_pipeline.models import encoders
from rag_eval_pipeline.models.hub import PinnedModel


@pytest.fixture
def computed(monkeypatch, tmp_path):
    """The texts that reached the model, which here measures them."""
    seen = []

    class Encoder:
        def __init__(self, model, progress):
            pass

        def embed(self, texts, advance):
            seen.extend(texts)
            return np.array([[len(text), 0.5] for text in texts], np.float32)

    monkeypatch.setattr(encoders, "SentenceEncoder", Encoder)
    monkeypatch.setenv("RAG_EVAL_CACHE", str(tmp_path))
    return seen


@pytest.fixture
def database(tmp_path):
    return tmp_path / "embeddings" / "vectors.sqlite"


def embed(*texts, name="model", revision="1"):
    vectors = encoders.CachedEmbedder(PinnedModel(name, revision)).embed(texts)
    assert vectors.tolist() == [[len(text), 0.5] for text in texts]


def test_a_text_is_embedded_once_for_each_model_and_revision(computed):
    embed("a", "bb", "a")
    embed("ccc", "bb")
    assert computed == ["a", "bb", "ccc"]
    embed("a", revision="2")
    embed("a", name="other")
    assert computed[3:] == ["a", "a"]


@pytest.mark.parametrize("damage", ["zeroblob(8)", "NULL", "'text'"])
def test_a_damaged_entry_is_recomputed_and_replaced(computed, database, damage):
    embed("a", "bb")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(f"UPDATE vectors SET vector = {damage} WHERE rowid = 2")
    embed("a", "bb")
    embed("a", "bb")
    assert computed == ["a", "bb", "bb"]


def test_a_damaged_file_is_started_again(computed, database):
    embed("a")
    database.write_bytes(b"not a database" * 100)
    embed("a")
    embed("a")
    assert computed == ["a", "a"]


def test_a_cache_that_cannot_be_written_only_costs_time(computed, database):
    database.parent.write_text("a file where the folder should be")
    embed("a")
    embed("a")
    assert computed == ["a", "a"]


def test_the_oldest_entries_are_dropped(computed, monkeypatch):
    monkeypatch.setattr(encoders, "ROWS_KEPT", 2)
    for text in ("a", "bb", "ccc", "bb", "a"):
        embed(text)
    assert computed == ["a", "bb", "ccc", "a"]
