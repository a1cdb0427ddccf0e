"""Format 2 of an object: a list of parts, most of them copied from packs that commits share.

A pack is an ordinary object, with one piece on each line: a document, or a passage's text.
"""

import gzip
import hashlib
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec

from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import PARTS_FORMAT, check_format, damaged

PARTS_SUFFIX = ".parts.gz"
# A pack's hash, to its size in bytes when unpacked.
Packs = dict[Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")], int]
# Where the pieces of a line start and end.
Cut = Callable[[bytes], Iterable[tuple[int, int]]]
# A pack's number, and where a piece starts in it.
Place = tuple[int, int]
# Text as it stands. Or a copy: the pack's number, how far to move in it, and how many bytes.
_Part = str | tuple[int, int, int]
_PASSAGE = re.compile(rb'"(?:text|quote)":("[^"\\]*+(?:\\.[^"\\]*+)*+")')
_SHORTEST_PASSAGE = 32
_BLOCK = 1 << 20


class _Header(msgspec.Struct):
    format: int
    packs: Packs


def parts_key(content_hash: str) -> str:
    return f"objects/{content_hash}{PARTS_SUFFIX}"


def whole_line(line: bytes) -> Iterable[tuple[int, int]]:
    return [(0, len(line) - 1)]


def passages(line: bytes) -> Iterable[tuple[int, int]]:
    """The texts of sources and quotes. Answers are not shared, so pruning a commit removes them."""
    spans = (match.span(1) for match in _PASSAGE.finditer(line))
    return [(start, end) for start, end in spans if end - start >= _SHORTEST_PASSAGE]


def encode_parts(
    lines: Iterable[bytes], cut: Cut, packs: Packs, place_of: Callable[[bytes], Place | None]
) -> bytes:
    """The stored form of `lines`. A piece without a place is written out."""
    encoded, encoder, positions = io.BytesIO(), msgspec.json.Encoder(), [0] * len(packs)
    with io.BufferedWriter(gzip.GzipFile("", "wb", 6, encoded, mtime=0)) as packed:
        packed.write(encoder.encode(_Header(PARTS_FORMAT, packs)) + b"\n")
        for part in _merged(_split(lines, cut, place_of)):
            if isinstance(part, bytes):
                packed.write(encoder.encode(part.decode()) + b"\n")
            else:
                # Moves are mostly alike, so they take less room than positions would.
                pack, start, end = part
                packed.write(encoder.encode((pack, start - positions[pack], end - start)) + b"\n")
                positions[pack] = end
    return encoded.getvalue()


# A pack's number, and the start and end of some bytes in it.
_Range = tuple[int, int, int]


def _split(
    lines: Iterable[bytes], cut: Cut, place_of: Callable[[bytes], Place | None]
) -> Iterator[bytes | _Range]:
    for line in lines:
        done = 0
        for start, end in cut(line):
            if place := place_of(line[start:end]):
                if start > done:
                    yield line[done:start]
                yield *place, place[1] + end - start
                done = end
        yield line[done:]


def _merged(parts: Iterable[bytes | _Range]) -> Iterator[bytes | _Range]:
    """Lines that also follow each other in their pack become one range."""
    run: _Range | None = None
    for part in parts:
        if run and part == b"\n":
            run = run[0], run[1], run[2] + 1
        elif run and not isinstance(part, bytes) and part[:2] == (run[0], run[2]):
            run = run[0], run[1], part[2]
        else:
            if run:
                yield run
            run = None if isinstance(part, bytes) else part
            if run is None:
                yield part
    if run:
        yield run


class Parts:
    """A stored list of parts. Raises LostError where it is damaged."""

    def __init__(self, store: Store, key: str, content: bytes) -> None:
        self._store, self._key = store, key
        self._lines = gzip.GzipFile(fileobj=io.BytesIO(content))
        with self._explained():
            first = self._lines.readline()
            check_format(store, key, first, PARTS_FORMAT)
            self.packs = msgspec.json.decode(first, type=_Header).packs

    @classmethod
    def read(cls, store: Store, content_hash: str) -> "Parts | None":
        content = store.get(key := parts_key(content_hash))
        return None if content is None else cls(store, key, content)

    def joined(self, files: Sequence[BinaryIO]) -> Iterator[bytes]:
        """The object's bytes, once. `files` are its packs, unpacked and at their start."""
        with self._explained():
            for part in map(msgspec.json.Decoder(_Part).decode, self._lines):
                if isinstance(part, str):
                    yield part.encode()
                    continue
                pack, move, left = part
                files[pack].seek(move, io.SEEK_CUR)
                while left > 0 and (block := files[pack].read(min(left, _BLOCK))):
                    left -= len(block)
                    yield block

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, IndexError, zlib.error, msgspec.MsgspecError) as error:
            raise damaged(self._store, self._key, str(error)) from error


# Which packs a new object copies from, so that it is small to store and quick to read.


# Fewer bytes than this are not worth a request of their own.
SMALLEST_PACK = 1 << 16
# Reading an object takes at most this many packs, and at most four times its own bytes.
MOST_PACKS = 16
_LEAST_USED = 1 / 4
# Packs that the newest object does not use are remembered too, since branches take turns.
_MOST_REMEMBERED = 24
_REMEMBERED_BYTES_TO_LARGEST = 3


@dataclass(frozen=True)
class Series:
    """Objects that are mostly alike from one commit to the next."""

    name: str
    cut: Cut

    @classmethod
    def of_corpora(cls, suite: str) -> "Series":
        return cls(f"{suite}/corpus", whole_line)

    @classmethod
    def of_replies(cls, suite: str) -> "Series":
        return cls(f"{suite}/replies", passages)

    def pieces(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        return (line[start:end] for line in lines for start, end in self.cut(line))


class RecentPacks:
    """The packs that a series used last. It is a hint: a wrong or lost one only costs room."""

    def __init__(self, store: Store, series: Series) -> None:
        self._store, self._key = store, f"cache/packs/{series.name}.json"
        self.packs: Packs = {}
        with suppress(StoreError, msgspec.MsgspecError):
            self.packs = msgspec.json.decode(store.get(self._key) or b"{}", type=Packs)

    def note(self, used: Packs) -> None:
        packs = dict(used)
        room = _REMEMBERED_BYTES_TO_LARGEST * max([*used.values(), *self.packs.values()])
        for pack, size in self.packs.items():
            if len(packs) < _MOST_REMEMBERED and sum(packs.values()) + size <= room:
                packs[pack] = size
        if list(packs) != list(self.packs):
            with suppress(StoreError):
                self._store.put_rebuildable(self._key, msgspec.json.encode(packs))


class Layout:
    """Where each piece of a new object is to be copied from."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self.packs: Packs = {}
        self._places: dict[bytes, Place] = {}
        # The size of each piece that has no place yet, as a line.
        self._unplaced = {_digest(piece): len(piece) + 1 for piece in pieces}

    @property
    def unplaced_bytes(self) -> int:
        return sum(self._unplaced.values())

    def place_of(self, piece: bytes) -> Place | None:
        return self._places.get(_digest(piece))

    def reuse(self, packs: Packs, unpacked: Callable[[str], Path]) -> None:
        """Place what earlier packs hold. One that cannot be read holds nothing."""
        wanted, found = dict(self._unplaced), []
        for pack in sorted(packs, key=packs.__getitem__, reverse=True):
            with suppress(StoreError):
                starts = _starts(unpacked(pack), wanted) if wanted else {}
                used = sum(wanted[piece] for piece in starts)
                if starts and used >= _LEAST_USED * packs[pack]:
                    found.append((used, pack, starts))
                    for piece in starts:
                        del wanted[piece]
        if len(found) >= MOST_PACKS:
            # The smaller half goes into the new pack at once, so that this is seldom needed.
            found = sorted(found, reverse=True)[: MOST_PACKS // 2]
        for _, pack, starts in found:
            self._add(pack, packs[pack], starts)

    def pack_the_rest(self, pieces: Iterable[bytes], put: Callable[[Iterable[bytes]], str]) -> None:
        """`put` stores the lines of a new pack, and returns its hash."""
        starts: dict[bytes, int] = {}

        def lines() -> Iterator[bytes]:
            start = 0
            for piece in pieces:
                if (digest := _digest(piece)) in self._unplaced and digest not in starts:
                    starts[digest] = start
                    start += len(piece) + 1
                    yield piece + b"\n"

        self._add(put(lines()), self.unplaced_bytes, starts)

    def _add(self, pack: str, size: int, starts: dict[bytes, int]) -> None:
        for piece, start in starts.items():
            self._places[piece] = len(self.packs), start
            del self._unplaced[piece]
        self.packs[pack] = size


def _starts(pack: Path, wanted: dict[bytes, int]) -> dict[bytes, int]:
    starts, start = {}, 0
    with pack.open("rb") as lines:
        for line in lines:
            if (digest := _digest(line[:-1])) in wanted:
                starts[digest] = start
            start += len(line)
    return starts


def _digest(piece: bytes) -> bytes:
    return hashlib.sha256(piece).digest()[:16]
