"""A store in a folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.local_files import PARTIAL_SUFFIX, replacing, write_whole
from rag_eval_pipeline.store.base import Store


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, key: str, content: bytes) -> None:
        with self._explained("write", key):
            write_whole(self.root / key, content)

    def put_file(self, key: str, path: Path) -> None:
        with self._explained("write", key), replacing(self.root / key) as draft:
            shutil.copyfile(path, draft)

    def get(self, key: str) -> bytes | None:
        with self._explained("read", key):
            try:
                return (self.root / key).read_bytes()
            except FileNotFoundError:
                return None

    def get_file(self, key: str, path: Path) -> bool:
        if not self.exists(key):
            return False
        with self._explained("read", key), replacing(path) as draft:
            shutil.copyfile(self.root / key, draft)
        return True

    def exists(self, key: str) -> bool:
        with self._explained("read", key):
            return (self.root / key).is_file()

    def keys(self, folder: str) -> list[str]:
        with self._explained("list", folder):
            return sorted(
                Path(parent, name).relative_to(self.root).as_posix()
                for parent, _, names in os.walk(self.root / folder, onerror=_raise_unless_absent)
                for name in names
                if not name.endswith(PARTIAL_SUFFIX)
            )

    def delete(self, key: str) -> None:
        with self._explained("delete", key):
            (self.root / key).unlink(missing_ok=True)

    def location(self, key: str = "") -> str:
        return str(self.root / key)

    def link(self, key: str) -> str:
        return (self.root / key).as_uri()

    @contextmanager
    def _explained(self, action: str, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot {action} {self.root / key}: {error.strerror}.",
                "Check the folder's permissions and free space, or set 'store' to another.",
            ) from error


def _raise_unless_absent(error: OSError) -> None:
    """If a folder that cannot be read counted as empty, a baseline or a failure would be hidden."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
