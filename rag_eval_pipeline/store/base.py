"""The interface that a folder and an S3 prefix both offer."""

from abc import ABC, abstractmethod
from pathlib import Path, PurePosixPath

_CONTENT_TYPES = {
    ".json": "application/json",
    ".jsonl": "application/x-ndjson",
    ".md": "text/markdown; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".xml": "application/xml",
    ".csv": "text/csv; charset=utf-8",
    ".log": "text/plain; charset=utf-8",
    ".gz": "application/gzip",
    ".parquet": "application/vnd.apache.parquet",
}


def content_type(key: str) -> str:
    return _CONTENT_TYPES.get(PurePosixPath(key).suffix, "application/octet-stream")


class Store(ABC):
    """Whole objects under slash-separated keys. Every method raises StoreError on failure."""

    # Whether all machines see this one store, and not copies of it.
    is_shared = False

    @abstractmethod
    def put(self, key: str, content: bytes) -> None:
        """Write an object in one step: a reader sees all of it or none."""

    @abstractmethod
    def put_file(self, key: str, path: Path) -> None:
        """As `put`, for content that may not fit in memory."""

    @abstractmethod
    def get(self, key: str) -> bytes | None:
        """The object, or None if there is none."""

    @abstractmethod
    def get_file(self, key: str, path: Path) -> bool:
        """Copy the object to `path`; False if there is none."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def keys(self, folder: str) -> list[str]:
        """Every key at any depth under `folder`, sorted."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove an object, if it is there."""

    @abstractmethod
    def location(self, key: str = "") -> str:
        """Where a person finds the object: a path or an s3:// address."""

    @abstractmethod
    def link(self, key: str) -> str:
        """An address for a browser. It holds no credential."""

    def presigned_link(self, key: str, seconds: int) -> str | None:
        """An address that opens the object for anybody, for a while. Never store or log it."""
        return None

    def put_rebuildable(self, key: str, content: bytes) -> None:
        """As `put`, for what a later run may rewrite: it is written now or never, not late."""
        self.put(key, content)

    def unpublished(self) -> str | None:
        """Why some of what was written is still only on this machine, if it is."""
        return None
