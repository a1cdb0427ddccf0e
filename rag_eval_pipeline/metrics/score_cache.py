"""A model's scores of pairs of texts, kept in the store so that empty CI runners share them.

A folder holds packs of fixed-size entries, usually one. No pack is ever changed: a run that
computed something writes all that it knows as a new pack, and only then deletes the packs that it
read. Concurrent runs therefore leave one pack each, which the next writer merges.
"""

import hashlib
import logging
import struct
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.models.batching import Loss, Pair, PairScore
from rag_eval_pipeline.models.entailment import EntailmentModel, Inference
from rag_eval_pipeline.models.hub import PinnedModel
from rag_eval_pipeline.progress import Progress
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.store.base import Store

FOLDER = "cache/scores"
# Beyond this many, the entries that have been unused for longest are dropped.
ENTRIES_KEPT = 200_000

_LOG = logging.getLogger(__name__)
_KEY_SIZE = 16
_FIELDS = struct.Struct(f"<{_KEY_SIZE}sdBB")
_ENTRY_SIZE = _FIELDS.size + 4
_SUFFIX = ".scores"


class ScoreCache:
    """No store, no cache. A store that fails costs time and one warning, never a score."""

    def __init__(
        self,
        store: Store | None,
        kind: str,
        settings: Mapping[str, Any],
        warn: Callable[[str], None] = _LOG.warning,
    ) -> None:
        """`settings` is all that shapes a score, apart from the two texts."""
        self._store = store
        self._warn = warn
        self._folder = f"{FOLDER}/{kind}"
        self._settings = digest([kind, settings])
        self._packs: set[str] = set()
        self._stored: dict[bytes, bytes] = {}
        self._used: dict[bytes, bytes] = {}
        self._changed = False

    def load(self) -> None:
        try:
            # A pack that vanishes after the listing was merged into one that a second one shows.
            if self._store is not None and not self._read_new_packs(self._store):
                self._read_new_packs(self._store)
        except StoreError as error:
            self._give_up(error)

    def get(self, pair: Pair) -> PairScore | None:
        key = self._key(pair)
        entry = self._used.get(key) or self._stored.get(key)
        if entry is None or entry != _sealed(entry[: _FIELDS.size]):
            return None
        self._used[key] = entry
        _, value, answer_loss, reference_loss = _FIELDS.unpack_from(entry)
        return PairScore(value, Loss(answer_loss), Loss(reference_loss))

    def add(self, pair: Pair, score: PairScore) -> None:
        key = self._key(pair)
        fields = _FIELDS.pack(key, score.value, score.answer_loss, score.reference_loss)
        self._used[key] = _sealed(fields)
        self._changed = True

    def save(self) -> None:
        if self._store is None or not self._changed:
            return
        entries = [entry for key, entry in self._stored.items() if key not in self._used]
        entries += self._used.values()
        # Room for a baseline's answers too, however large the suite.
        kept = entries[-max(ENTRIES_KEPT, 2 * len(self._used)) :]
        merged = f"{self._folder}/{time.time_ns():020}-{uuid.uuid4().hex}{_SUFFIX}"
        try:
            self._store.put(merged, b"".join(kept))
            for pack in self._packs:
                self._store.delete(pack)
        except StoreError as error:
            self._give_up(error)
        self._packs, self._changed = {merged}, False

    def _give_up(self, error: StoreError) -> None:
        self._store = None
        self._warn(f"the score cache is not in use, which only costs time. {error}")

    def _read_new_packs(self, store: Store) -> bool:
        """Whether every listed pack was still there."""
        complete = True
        for pack in store.keys(self._folder):
            if pack in self._packs or not pack.endswith(_SUFFIX):
                continue
            content = store.get(pack)
            if content is None:
                complete = False
                continue
            self._packs.add(pack)
            for start in range(0, len(content) - _ENTRY_SIZE + 1, _ENTRY_SIZE):
                entry = content[start : start + _ENTRY_SIZE]
                self._stored[entry[:_KEY_SIZE]] = entry
        return complete

    def _key(self, pair: Pair) -> bytes:
        return hashlib.sha256(msgspec.json.encode([self._settings, pair])).digest()[:_KEY_SIZE]


def _sealed(fields: bytes) -> bytes:
    return fields + zlib.crc32(fields).to_bytes(4, "little")


Inferences = Mapping[Pair, Inference]
# Gives each pair of a block one number for each side.
Reader = Callable[[Sequence[Pair]], Iterable[Sequence[float]]]

# Raise this when a change to models/entailment.py changes a probability.
_ENTAILMENT_METHOD = 1
# Further digits depend on the batch and the device.
_DECIMALS = 4
_READ_TOGETHER, _SAVED_TOGETHER = 128, 256


def read_once(
    pairs: Iterable[Pair],
    cache: ScoreCache,
    open_reader: Callable[[], Reader],
    progress: Progress,
    doing: str,
    sides: Sequence[str] = ("",),
) -> dict[Pair, Sequence[float]]:
    """A model's numbers for each pair. The model is opened only for a pair that the cache lacks.

    An entry of the cache holds one number, so a model that gives several names them as `sides`.
    """
    cache.load()
    found: dict[Pair, Sequence[float]] = {}
    missing = []
    for pair in dict.fromkeys(pairs):
        known = [score.value for side in sides if (score := cache.get((side + pair[0], pair[1])))]
        if len(known) == len(sides):
            found[pair] = known
        else:
            missing.append(pair)
    if not missing:
        return found
    missing.sort(key=lambda pair: len(pair[0]) + len(pair[1]))
    read = open_reader()
    try:
        with progress.task(doing, len(missing)) as advance:
            for start in range(0, len(missing), _READ_TOGETHER):
                if start % _SAVED_TOGETHER == 0:
                    cache.save()
                block = missing[start : start + _READ_TOGETHER]
                for pair, values in zip(block, read(block), strict=True):
                    found[pair] = values
                    for side, value in zip(sides, values, strict=True):
                        cache.add((side + pair[0], pair[1]), PairScore(value, Loss.NONE, Loss.NONE))
                advance(len(block))
    finally:
        cache.save()
    return found


def infer(
    pairs: Iterable[Pair], model: PinnedModel, store: Store | None, progress: Progress
) -> dict[Pair, Inference]:
    """What the entailment model makes of each (premise, hypothesis)."""

    def open_reader() -> Reader:
        reader = EntailmentModel(model, progress)
        return lambda block: [
            (round(read.entailment, _DECIMALS), round(read.contradiction, _DECIMALS))
            for read in reader.infer(block)
        ]

    cache = ScoreCache(store, "entailment", model.described() | {"method": _ENTAILMENT_METHOD})
    doing, sides = "Judging with the entailment model", ("entailment:", "contradiction:")
    found = read_once(pairs, cache, open_reader, progress, doing, sides)
    return {pair: Inference(*values) for pair, values in found.items()}
