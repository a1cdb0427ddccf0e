"""Sentence embeddings, their cache on this machine, and cross-encoders."""

import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rag_eval_pipeline.errors import ModelError
from rag_eval_pipeline.local_files import cache_folder
from rag_eval_pipeline.models.batching import (
    LIKE_BERT,
    Loss,
    PairScore,
    batches,
    classify,
    read_texts,
)
from rag_eval_pipeline.models.hub import PinnedModel, best_device, load_once, running
from rag_eval_pipeline.models.terms import terms
from rag_eval_pipeline.progress import SILENT, Advance, Progress

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENCODER_OWNER = "sentence-transformers"
RERANKER_OWNER = "cross-encoder"

Vectors = NDArray[np.float32]


class SentenceEncoder:
    def __init__(self, model: PinnedModel, progress: Progress = SILENT) -> None:
        self._model = model
        self._encoder = load_once(
            model, "embed", progress, lambda: _load_encoder("SentenceTransformer", model)
        )

    def embed(self, texts: Sequence[str], advance: Advance = lambda done: None) -> Vectors:
        """A unit vector for each text."""
        return self._encode(texts, advance)[0]

    def score(self, pairs: Sequence[tuple[str, str]], advance: Advance) -> list[PairScore]:
        """The cosine of each (answer, reference) pair."""
        places: dict[str, int] = {}
        sides = [[places.setdefault(text, len(places)) for text in pair] for pair in pairs]
        vectors, losses = self._encode(list(places), lambda done: None)
        advance(len(pairs))
        return [
            PairScore(
                float(vectors[answer] @ vectors[reference]), losses[answer], losses[reference]
            )
            for answer, reference in sides
        ]

    def _encode(self, texts: Sequence[str], advance: Advance) -> tuple[Vectors, list[Loss]]:
        encoder = self._encoder
        vectors: dict[int, Vectors] = {}
        with running(self._model):
            rows, losses = read_texts(encoder.tokenizer, texts, encoder.max_seq_length)
            for batch in batches([len(row) for row in rows], encoder.device.type):
                found = encoder.encode(
                    [texts[place] for place in batch],
                    batch_size=len(batch),
                    normalize_embeddings=True,
                    show_progress_bar=False,
                )
                vectors.update(zip(batch, found, strict=True))
                advance(len(batch))
        return np.array([vectors[place] for place in range(len(texts))], np.float32), losses


class CrossEncoderReranker:
    def __init__(self, model: PinnedModel, progress: Progress = SILENT) -> None:
        self._model = model
        self._encoder = load_once(
            model, "rerank", progress, lambda: _load_encoder("CrossEncoder", model)
        )
        # Any other model would be given a scoring layer of random weights.
        if self._encoder.num_labels != 1 or not _has_scoring_layer(self._encoder):
            raise ModelError(
                f"The model '{model.name}' is not a cross-encoder that gives one score.",
                "Name a model that was trained to rerank, or use the default.",
            )

    def score(self, question: str, texts: Sequence[str]) -> list[float]:
        with running(self._model):
            pairs = [(question, text) for text in texts]
            scores = self._encoder.predict(pairs, batch_size=8, show_progress_bar=False)
        return [float(score) for score in scores]

    def logits(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For (question, text) pairs, before whatever activation the model was saved with."""
        import torch

        encoder = self._encoder
        with running(self._model):
            if pairs and _is_plain(encoder):
                encoded = encoder.tokenizer(
                    *map(list, zip(*pairs, strict=True)),
                    truncation="longest_first",
                    max_length=encoder.max_seq_length,
                )
                logits = classify(encoder.model.eval(), encoder.tokenizer, encoded)
                return [float(logit) for logit in logits[:, 0]]
            scores = encoder.predict(
                list(pairs),
                batch_size=4 if encoder.device.type == "cpu" else len(pairs),
                activation_fn=torch.nn.Identity(),
                show_progress_bar=False,
            )
        return [float(score) for score in scores]


def _is_plain(encoder: Any) -> bool:
    """Whether sentence-transformers would add nothing: no prompt, template or further layer."""
    module, *further = encoder
    adds = (
        encoder.default_prompt_name or encoder.tokenizer.chat_template or module.processing_kwargs
    )
    is_classifier = type(encoder.model).__name__.endswith("ForSequenceClassification")
    return is_classifier and encoder.config.model_type in LIKE_BERT and not (further or adds)


def _has_scoring_layer(encoder: Any) -> bool:
    saved_as = encoder.config.architectures or ()
    return any(name.endswith(("ForSequenceClassification", "ForCausalLM")) for name in saved_as)


def _load_encoder(kind: str, model: PinnedModel) -> Any:
    import sentence_transformers
    import torch

    return getattr(sentence_transformers, kind)(
        model.source,
        revision=model.hub_revision,
        device=best_device(),
        model_kwargs={"dtype": torch.float32},
    )


# The oldest go first. A vector of 384 numbers takes about 2 kB.
ROWS_KEPT = 500_000
# Saved as they come, so that an interrupted run keeps its work.
_SAVED_TOGETHER = 1024
_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB, checksum INTEGER)"
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class CachedEmbedder:
    """Loads its model only for a text that it has not met."""

    def __init__(self, model: PinnedModel, progress: Progress = SILENT) -> None:
        self._model = model
        self._progress = progress

    def embed(self, texts: Sequence[str]) -> Vectors:
        prefix = f"{self._model.name}\0{self._model.revision}\0"
        keys = {text: hashlib.sha256((prefix + text).encode()).digest() for text in texts}
        found = _read(list(keys.values()))
        if missing := [text for text, key in keys.items() if key not in found]:
            encoder = SentenceEncoder(self._model, self._progress)
            with self._progress.task("Embedding", len(missing)) as advance:
                for start in range(0, len(missing), _SAVED_TOGETHER):
                    block = missing[start : start + _SAVED_TOGETHER]
                    vectors = zip(block, encoder.embed(block, advance), strict=True)
                    fresh = {keys[text]: vector.astype("<f4").tobytes() for text, vector in vectors}
                    _write(fresh, keep=max(ROWS_KEPT, 2 * len(keys)))
                    found |= fresh
        return np.array([np.frombuffer(found[keys[text]], "<f4") for text in texts], np.float32)


def _read(keys: Sequence[bytes]) -> dict[bytes, bytes]:
    found = {}

    def select(database: sqlite3.Connection) -> None:
        query = "SELECT CAST(vector AS BLOB), checksum FROM vectors WHERE key = ?"
        for key in keys:
            for vector, checksum in database.execute(query, (key,)):
                if vector and zlib.crc32(key + vector) == checksum:
                    found[key] = vector

    _try_in_database(select)
    return found


def _write(vectors: Mapping[bytes, bytes], keep: int) -> None:
    def insert(database: sqlite3.Connection) -> None:
        rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in vectors.items()]
        database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        database.execute(
            "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", (keep,)
        )

    _try_in_database(insert)


def _try_in_database(work: Callable[[sqlite3.Connection], None]) -> None:
    """A cache that is locked, full or read-only costs time and nothing else."""
    with suppress(OSError):
        path = cache_folder("embeddings") / "vectors.sqlite"
        try:
            with closing(sqlite3.connect(path, timeout=30)) as database, database:
                database.execute(_TABLE)
                work(database)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(_DAMAGE):
                path.unlink()


class HashingEmbedder:
    """Texts that share words get close vectors, the same on every machine. It knows no synonyms."""

    def __init__(self, dimensions: int = 512, language: str = "english") -> None:
        self.dimensions = dimensions
        self.language = language

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row of unit length for each text; zeros for a text without words."""
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for term in terms(text, self.language):
                hashed = int.from_bytes(hashlib.blake2b(term.encode(), digest_size=8).digest())
                vector[(hashed >> 1) % self.dimensions] += 1 if hashed & 1 else -1
            vector /= np.linalg.norm(vector) or 1
        return vectors
