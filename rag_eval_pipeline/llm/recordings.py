"""Replies kept under the hash of their request: in the store, or in a folder to be committed."""

import threading
import time
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.llm.chat import ChatRequest, Completion
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import (
    FORMAT,
    encode_document,
    read_document,
    unique_name,
    write_document,
)
from rag_eval_pipeline.store.folder import FolderStore

_FOLDER = "recordings"
_FLUSH_EVERY_S = 5.0
_MOST_BATCHES = 32
_READERS = 8


class Recordings(ABC):
    """Safe to use from several threads."""

    def __init__(self) -> None:
        # Recorded by this command, so that even "record afresh" asks each thing only once.
        self.fresh: set[str] = set()

    @property
    @abstractmethod
    def location(self) -> str: ...

    @abstractmethod
    def get(self, key: str) -> Completion | None: ...

    @abstractmethod
    def put(
        self, key: str, model: dict[str, Any], request: ChatRequest, reply: Completion
    ) -> None: ...

    def flush(self) -> None:  # noqa: B027
        """Write out whatever `put` has held back."""


class _Recording(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    model: dict[str, Any]
    task: str
    # For the reader only, a line to an item.
    request: list[str]
    reply: Completion


class FolderRecordings(Recordings):
    """A file for each request, with no date in it: branches merge, and a diff shows a change."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._files = FolderStore(folder)

    @property
    def location(self) -> str:
        return self._files.location()

    def get(self, key: str) -> Completion | None:
        entry = read_document(self._files, f"{key}.json", _Recording)
        return entry.reply if entry else None

    def put(self, key: str, model: dict[str, Any], request: ChatRequest, reply: Completion) -> None:
        lines = redact("\n".join(text for _, text in request.messages)).splitlines()
        entry = _Recording(model=model, task=request.task, request=lines, reply=reply)
        self._files.put(f"{key}.json", encode_document(entry))


class _RecordingBatch(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    # A key, to when it was recorded and its reply. The latest stands.
    replies: dict[str, tuple[float, Completion]]


class StoreRecordings(Recordings):
    """Batches that are never rewritten, so runs can share a store at a few requests each."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._lock = threading.RLock()
        self._known: dict[str, tuple[float, Completion]] | None = None
        self._held: dict[str, tuple[float, Completion]] = {}
        self._flushed = time.monotonic()

    @property
    def location(self) -> str:
        return self._store.location(_FOLDER)

    def get(self, key: str) -> Completion | None:
        found = self._all().get(key)
        return found[1] if found else None

    def put(self, key: str, model: dict[str, Any], request: ChatRequest, reply: Completion) -> None:
        with self._lock:
            self._all()[key] = self._held[key] = (time.time(), reply)
            if time.monotonic() - self._flushed >= _FLUSH_EVERY_S:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            if self._held:
                self._write(self._held)
            self._held, self._flushed = {}, time.monotonic()

    def _write(self, replies: dict[str, tuple[float, Completion]]) -> None:
        write_document(
            self._store, f"{_FOLDER}/{unique_name()}.json", _RecordingBatch(replies=replies)
        )

    def _all(self) -> dict[str, tuple[float, Completion]]:
        with self._lock:
            if self._known is None:
                self._known = self._load()
            return self._known

    def _load(self) -> dict[str, tuple[float, Completion]]:
        batches: dict[str, _RecordingBatch | None] = {}
        # Listing again finds the merger of any batch that another run removed meanwhile.
        while unread := [key for key in self._listed() if key not in batches]:
            with ThreadPoolExecutor(_READERS) as pool:
                read = list(
                    pool.map(lambda key: read_document(self._store, key, _RecordingBatch), unread)
                )
            batches.update(zip(unread, read, strict=True))
            if all(read):
                break
        entries = (entry for batch in batches.values() if batch for entry in batch.replies.items())
        known = dict(sorted(entries, key=lambda entry: entry[1][0]))
        if len(batches) > _MOST_BATCHES:
            self._merge(known, list(batches))
        return known

    def _listed(self) -> list[str]:
        return [key for key in self._store.keys(_FOLDER) if key.endswith(".json")]

    def _merge(self, known: dict[str, tuple[float, Completion]], keys: list[str]) -> None:
        """Only saves time, so a store that refuses it is no error."""
        with suppress(StoreError), ThreadPoolExecutor(_READERS) as pool:
            self._write(known)
            if not self._store.unpublished():
                list(pool.map(self._store.delete, keys))
