"""Opening users' files: compressed or not, in their encoding, with any line ending."""

import bz2
import gzip
import io
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs import limits
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.text_encoding import detect_encoding

BYTE_ORDER_MARK = "\ufeff"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
# Invisible characters that come along when text is pasted, and that str.strip leaves.
_INVISIBLE = "\ufeff\u200b\u2060"
_BLOCK = 1 << 16
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\s+(ext-.*\s+)*oid \w+:\w+\s+size \d+\s*"
)


def read_text(path: Path, problems: Problems | None = None) -> str:
    """The whole text, with its line endings as they are and no byte-order mark.

    `problems` says which encoding the user gave, and takes the warning about a guessed one.
    """
    return decode(read_bytes(path), str(path), problems)


def read_lines(path: Path, problems: Problems | None = None) -> Iterator[tuple[int, str]]:
    """Streams numbered lines without their endings. Only LF, CRLF and CR end a line."""
    encoding = _encoding(_blocks(path), str(path), problems)
    with opened(path) as binary, io.TextIOWrapper(binary, encoding) as stream:
        number = expanded = 0
        packed = path.stat().st_size
        try:
            while line := stream.readline(limits.LINE_CHARACTERS + 1):
                number += 1
                if len(line) > limits.LINE_CHARACTERS:
                    raise InputError(
                        f"{path}, line {number}: longer than the limit of "
                        f"{limits.LINE_CHARACTERS:,} characters.",
                        "Put each record on a line of its own.",
                    )
                if (expanded := expanded + len(line)) > packed:
                    limits.check_expansion(path, packed, expanded)
                # Files that were joined with `cat` have a mark at the start of each part.
                yield number, line.removesuffix("\n").removeprefix(BYTE_ORDER_MARK)
        except UnicodeError as error:
            raise _undecodable(str(path), encoding, error, number) from None


def first_line(path: Path, problems: Problems | None = None) -> str:
    """The first line that is not blank, without its outer space."""
    return next((text for _, line in read_lines(path, problems) if (text := line.strip())), "")


def read_bytes(path: Path) -> bytes:
    """The content, unpacked if it is compressed."""
    with reading(path):
        limits.check_size(path, path.stat().st_size)
    content = bytearray()
    for block in _blocks(path):
        content += block
        limits.check_size(path, len(content))
    return bytes(content)


def decode(content: bytes, name: str, problems: Problems | None = None) -> str:
    """As `read_text`, for the content of the file `name`."""
    blocks = (content[start : start + _BLOCK] for start in range(0, len(content), _BLOCK))
    encoding = _encoding(blocks, name, problems)
    try:
        return content.decode(encoding).removeprefix(BYTE_ORDER_MARK)
    except UnicodeError as error:
        raise _undecodable(name, encoding, error) from None


def _encoding(blocks: Iterator[bytes], name: str, problems: Problems | None) -> str:
    if problems and problems.encoding:
        return problems.encoding
    sample = next(blocks, b"")
    if sample.isascii() and b"\0" not in sample:  # which says nothing of the later blocks
        sample = next((block for block in blocks if not block.isascii()), b"")
    encoding = detect_encoding(sample)
    before, nul, _ = sample[:4096].decode(encoding, "replace").partition("\0")
    if nul:
        line = before.count("\n") + 1
        raise InputError(
            f"{name}, line {line}: holds a NUL byte, which text does not.",
            "Check the file's format and extension, or save it again as UTF-8.",
        )
    if problems and not encoding.startswith(("utf", "ascii")):
        problems.note_once(
            f"not UTF-8, and read as {encoding}. If letters come out wrong, save it as UTF-8 or "
            "set `encoding` (--encoding).",
            name,
        )
    return encoding


def _undecodable(name: str, encoding: str, error: UnicodeError, lines_read: int = 0) -> InputError:
    before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
    line = lines_read + before.count(b"\n") + 1
    return InputError(
        f"{name}, line {line}: this cannot be read as {encoding.removesuffix('-sig').upper()}.",
        "Save it as UTF-8. For cases, a corpus or replies, you can set `encoding` instead.",
    )


def tidy(text: str) -> str:
    """Text without the differences that nobody sees: outer space, line endings, accent forms."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).strip().strip(_INVISIBLE).strip()


def extension(path: Path) -> str:
    """The extension in lower case, looking past that of a compression."""
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSED else name.suffix


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the failures of reading `path` into a message."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.", "Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder, not a file.", "Check the path.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path} cannot be read: {reason}.", "Check that it is whole and that you may read it."
        ) from None


def _zstandard(stream: BinaryIO) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(stream, "zstd")


# By how a file starts, since a download often has the wrong extension or none.
_UNPACKERS: dict[bytes | tuple[bytes, ...], Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": _zstandard,
}


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file's content, unpacked. A Git LFS pointer is refused: it would read as a short text."""
    with reading(path), path.open("rb") as stream:
        start = stream.peek(1024)
        if _LFS_POINTER.fullmatch(start):
            raise InputError(
                f"{path} is a Git LFS pointer, not the file itself.",
                "Run `git lfs pull`; in CI, check out with LFS turned on.",
            )
        unpacker = next((_UNPACKERS[mark] for mark in _UNPACKERS if start.startswith(mark)), None)
        with unpacker(stream) if unpacker else stream as content:
            yield content


def check_readable(path: Path) -> None:
    """Raises what `opened` would, for a file that a library opens by its name."""
    with opened(path):
        pass


def _blocks(path: Path) -> Iterator[bytes]:
    with opened(path) as stream:
        packed, expanded = path.stat().st_size, 0
        while block := stream.read(_BLOCK):
            expanded += len(block)
            limits.check_expansion(path, packed, expanded)
            yield block


def clean_text(text: str) -> str:
    """JSON allows half of a surrogate pair, which no UTF-8 file can hold."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
