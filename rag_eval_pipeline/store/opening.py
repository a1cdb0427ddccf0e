"""Opens the configured store. A remote one gets an outbox for the writes that it refuses."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.errors import ConfigError, StoreError
from rag_eval_pipeline.libraries import require
from rag_eval_pipeline.local_files import make_untracked_folder
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, read_document
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.store.parts import PARTS_SUFFIX

_MARKER = "format.json"


class _FormatMarker(msgspec.Struct):
    format: int


def open_store(config: Config) -> Store:
    """The store, checked. Results that an earlier run could not upload are published now."""
    store = _connect(config)
    marked = read_document(store, _MARKER, _FormatMarker)
    if isinstance(store, OutboxStore):
        store.publish()
    if marked is None:
        store.put(_MARKER, msgspec.json.encode(_FormatMarker(FORMAT)))
    return store


def open_work_folder(config: Config) -> Path:
    try:
        return make_untracked_folder(config.work_folder)
    except OSError as error:
        raise StoreError(
            f"Cannot write to {config.work_folder}: {error.strerror}.",
            "Set RAG_EVAL_HOME to a folder that can be written.",
        ) from error


def _connect(config: Config) -> Store:
    work_folder = open_work_folder(config)
    if config.store.startswith("s3://"):
        require("aws", "An s3:// store")
        from rag_eval_pipeline.store.s3 import S3Store

        remote = S3Store(config.store, config.s3)
        return OutboxStore(remote, work_folder / "outbox" / digest(remote.location())[:12])
    if "://" in config.store:
        raise ConfigError(
            f"'store' cannot be a {config.store.partition('://')[0]}:// address.",
            "Give a folder, or s3://bucket/prefix.",
        )
    return FolderStore((config.home / Path(config.store).expanduser()).resolve())


_LARGEST_SINGLE_PUT = 1 << 30


class OutboxStore(Store):
    """A remote store, overlaid with the writes that have not reached it.

    After one failed write all later ones wait too, so that no manifest is published before
    the replies that it vouches for.
    """

    is_shared = True

    def __init__(self, remote: Store, folder: Path) -> None:
        self.remote = remote
        self.waiting = FolderStore(folder)
        self._failure: StoreError | None = None

    def put(self, key: str, content: bytes) -> None:
        self._write(lambda store: store.put(key, content))

    def put_file(self, key: str, path: Path) -> None:
        self._write(lambda store: store.put_file(key, path))

    def get(self, key: str) -> bytes | None:
        content = self.waiting.get(key)
        return self.remote.get(key) if content is None else content

    def get_file(self, key: str, path: Path) -> bool:
        return self.waiting.get_file(key, path) or self.remote.get_file(key, path)

    def exists(self, key: str) -> bool:
        return self.waiting.exists(key) or self.remote.exists(key)

    def keys(self, folder: str) -> list[str]:
        return sorted({*self.waiting.keys(folder), *self.remote.keys(folder)})

    def delete(self, key: str) -> None:
        self.waiting.delete(key)
        if self._failure is None:
            self.remote.delete(key)

    def location(self, key: str = "") -> str:
        return self._holder(key).location(key)

    def link(self, key: str) -> str:
        return self._holder(key).link(key)

    def presigned_link(self, key: str, seconds: int) -> str | None:
        return self._holder(key).presigned_link(key, seconds)

    def put_rebuildable(self, key: str, content: bytes) -> None:
        # After a failure, the content could point to results that are only on this machine.
        if self._failure is None:
            self.remote.put(key, content)

    def unpublished(self) -> str | None:
        if self._failure is not None:
            self.publish()
        if self._failure is None:
            return None
        return (
            f"{self._failure} The results are kept in {self.waiting.root}; "
            "running again publishes them."
        )

    def publish(self) -> None:
        """Send what is waiting, each thing before whatever names it."""
        try:
            for key in sorted(self.waiting.keys(""), key=_publishing_order):
                # Another run may be publishing the same folder.
                with suppress(FileNotFoundError):
                    self._send(key)
        except StoreError as error:
            self._failure = error
        else:
            self._failure = None

    def _send(self, key: str) -> None:
        path = self.waiting.root / key
        if path.stat().st_size > _LARGEST_SINGLE_PUT:
            self.remote.put_file(key, path)
        else:
            self.remote.put(key, path.read_bytes())
        self.waiting.delete(key)

    def _holder(self, key: str) -> Store:
        return self.waiting if self.waiting.exists(key) else self.remote

    def _write(self, write: Callable[[Store], None]) -> None:
        if self._failure is None:
            try:
                write(self.remote)
                return
            except StoreError as error:
                self._failure = error
        write(self.waiting)


def _publishing_order(key: str) -> tuple[int, bool]:
    """A ledger entry makes its commit a baseline, and report.json stands for a whole report."""
    rank = {"objects": 0, "attempts": 1, "verdicts": 3}.get(key.partition("/")[0], 2)
    return rank, key.endswith(("-report.json", "/latest.json", PARTS_SUFFIX))
