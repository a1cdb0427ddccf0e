"""Lists of records stored under the hash of their content, so that nothing can change them."""

import gzip
import hashlib
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from rag_eval_pipeline.errors import LostError, StoreError
from rag_eval_pipeline.local_files import replacing
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, PARTS_FORMAT, damaged
from rag_eval_pipeline.store.parts import (
    SMALLEST_PACK,
    Layout,
    Packs,
    Parts,
    RecentPacks,
    Series,
    encode_parts,
    parts_key,
    whole_line,
)

RecordT = TypeVar("RecordT")
_MISMATCH = "its content does not match its name"


def object_key(content_hash: str) -> str:
    return f"objects/{content_hash}.jsonl.gz"


class Objects:
    """Streams records to and from the store, through copies in a scratch folder.

    An object is stored whole or in parts. Its hash is the same either way, and is always checked.
    """

    def __init__(self, store: Store, scratch: Path) -> None:
        self.store = store
        self._scratch = scratch
        # The hashes of objects that the store is known to hold whole, and undamaged.
        self._whole: set[str] = set()

    def put(self, records: Iterable[object], series: Series | None = None) -> str:
        """Returns the SHA-256 of the records as JSON Lines.

        An object in a `series` stores only what earlier ones lack. A stored copy is read
        back before it is relied on, so writing an object mends it.
        """
        encoder = msgspec.json.Encoder()
        content_hash, size = self._keep(encoder.encode(record) + b"\n" for record in records)
        if series and size >= SMALLEST_PACK:
            self._put_in_series(content_hash, size, series)
        elif not self._is_whole(content_hash):
            self._upload(content_hash)
        return content_hash

    def get(self, content_hash: str, kind: type[RecordT]) -> Iterable[RecordT]:
        """The records, read afresh each time that they are iterated."""
        copy = self._scratch / content_hash
        if not copy.exists() and not self._fetch(content_hash):
            self._join(content_hash)
        return _RecordFile(copy, kind)

    def format_for(self, *hashes: str | None) -> int:
        """The format that a release must know, to read these objects."""
        return FORMAT if all(map(self._has_whole_key, filter(None, hashes))) else PARTS_FORMAT

    def _put_in_series(self, content_hash: str, size: int, series: Series) -> None:
        if self._is_whole(content_hash):
            # A whole corpus has a piece on each line, so it can serve as a pack.
            if series.cut is whole_line:
                RecentPacks(self.store, series).note({content_hash: size})
        elif self._has_whole_key(content_hash):
            # It is damaged, and a reader would find it before any parts.
            self._upload(content_hash)
        elif packs := self._packs_if_sound(content_hash):
            RecentPacks(self.store, series).note(packs)
        else:
            self._put_new(content_hash, series)

    def _put_new(self, content_hash: str, series: Series) -> None:
        layout = Layout(series.pieces(self._lines(content_hash)))
        if layout.unplaced_bytes < SMALLEST_PACK:
            self._upload(content_hash)
            return
        recent = RecentPacks(self.store, series)
        layout.reuse(recent.packs, self._unpacked)
        if series.cut is whole_line and not layout.packs:
            self._upload(content_hash)
            recent.note({content_hash: layout.unplaced_bytes})
            return
        if layout.unplaced_bytes >= SMALLEST_PACK:
            layout.pack_the_rest(series.pieces(self._lines(content_hash)), self._put_pack)
        parts = encode_parts(self._lines(content_hash), series.cut, layout.packs, layout.place_of)
        self.store.put(parts_key(content_hash), parts)
        recent.note(layout.packs)

    def _put_pack(self, lines: Iterable[bytes]) -> str:
        pack, _ = self._keep(lines)
        # A stored copy of this pack may be damaged, since its pieces were not found for reuse.
        self._upload(pack)
        return pack

    def _has_whole_key(self, content_hash: str) -> bool:
        with suppress(StoreError):
            return content_hash in self._whole or self.store.exists(object_key(content_hash))
        return False

    def _is_whole(self, content_hash: str) -> bool:
        # If even looking fails, the write that follows decides what becomes of the object.
        with suppress(StoreError):
            return content_hash in self._whole or self._fetch(content_hash)
        return False

    def _packs_if_sound(self, content_hash: str) -> Packs:
        """The packs of an object that is stored in parts; none if the object cannot be read."""
        with suppress(StoreError):
            return self._join(content_hash)
        return {}

    def _keep(self, blocks: Iterable[bytes]) -> tuple[str, int]:
        """Make the scratch copy; returns the content's hash and size."""
        draft, checksum = self._draft(), hashlib.sha256()
        with draft.open("wb") as file, gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
            for block in blocks:
                checksum.update(block)
                packed.write(block)
            size = packed.tell()
        draft.replace(self._scratch / checksum.hexdigest())
        return checksum.hexdigest(), size

    def _upload(self, content_hash: str) -> None:
        self.store.put_file(object_key(content_hash), self._scratch / content_hash)
        self._whole.add(content_hash)

    def _lines(self, content_hash: str) -> Iterator[bytes]:
        with gzip.open(self._scratch / content_hash) as packed:
            yield from packed

    def _fetch(self, content_hash: str) -> bool:
        """Copy an object that is stored whole; False if it is not."""
        key, draft = object_key(content_hash), self._draft()
        if not self.store.get_file(key, draft):
            return False
        try:
            with gzip.open(draft) as packed:
                found = hashlib.file_digest(packed, "sha256").hexdigest()
        except (OSError, EOFError, zlib.error) as error:
            raise damaged(self.store, key, str(error)) from error
        if found != content_hash:
            raise damaged(self.store, key, _MISMATCH)
        draft.replace(self._scratch / content_hash)
        self._whole.add(content_hash)
        return True

    def _join(self, content_hash: str) -> Packs:
        if (parts := Parts.read(self.store, content_hash)) is None:
            raise self._missing(content_hash)
        with ExitStack() as opened:
            files = [opened.enter_context(self._unpacked(pack).open("rb")) for pack in parts.packs]
            found, _ = self._keep(parts.joined(files))
        if found != content_hash:
            raise damaged(self.store, parts_key(content_hash), _MISMATCH)
        return parts.packs

    def _unpacked(self, pack: str) -> Path:
        path = self._scratch / f"{pack}.unpacked"
        if not path.exists():
            # From the store, whatever the scratch folder holds: other machines must find it there.
            if not self._fetch(pack):
                raise self._missing(pack)
            with (
                gzip.open(self._scratch / pack) as packed,
                replacing(path) as draft,
                draft.open("wb") as file,
            ):
                shutil.copyfileobj(packed, file)
        return path

    def _missing(self, content_hash: str) -> LostError:
        location = self.store.location(object_key(content_hash))
        return LostError(f"{location} is missing.", "Evaluate the commit again.")

    def _draft(self) -> Path:
        return self._scratch / uuid.uuid4().hex


@dataclass(frozen=True)
class _RecordFile(Generic[RecordT]):
    path: Path
    kind: type[RecordT]

    def __iter__(self) -> Iterator[RecordT]:
        decoder = msgspec.json.Decoder(self.kind)
        with gzip.open(self.path) as packed:
            yield from map(decoder.decode, packed)
