"""A folder of documents: which files it has, and the text of each."""

import codecs
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.formats.rows import plain, scalar_text
from rag_eval_pipeline.inputs.formats.yaml_files import parse_yaml
from rag_eval_pipeline.inputs.problems import Problems, Unreadable
from rag_eval_pipeline.inputs.text import BYTE_ORDER_MARK, decode, read_bytes, read_text
from rag_eval_pipeline.records import Document

_NEVER = (".", "~$", "__pycache__", "__MACOSX", "node_modules")
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*\n(.*?)^(?:\1|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE
)
_HEADING = re.compile(r"\s*# +([^\n]+)")


def list_files(
    root: Path, include: Sequence[str], exclude: Sequence[str], problems: Problems
) -> list[tuple[str, Path]]:
    """Each file under its relative path, with forward slashes and composed accents."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.", "Check its rights.")

    found = []
    for parent, folders, files in os.walk(root, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(_NEVER)]
        for entry in (*folders, *files):
            path = Path(parent, entry)
            relative = os.fsencode(path.relative_to(root).as_posix()).decode(errors="replace")
            name = unicodedata.normalize("NFC", relative)
            if entry.startswith(_NEVER) or _matches(name, exclude):
                continue
            if path.is_symlink() and not (
                path.is_file() and path.resolve().is_relative_to(root.resolve())
            ):
                problems.note(
                    "a link to a folder, or out of the corpus, is not followed.", str(path)
                )
            elif path.is_file() and (not include or _matches(name, include)):
                found.append((name, path))
    return sorted(found)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """A pattern matches a path, a file name, or a folder above; `*` also crosses folders."""
    return any(
        fnmatchcase(name, form) or fnmatchcase(name, f"{form}/*")
        for pattern in patterns
        for bare in [pattern.removeprefix("./").rstrip("/")]
        for form in (bare, bare.replace("**/", ""), *([] if "/" in bare else [f"*/{bare}"]))
    )


def _text_file(path: Path, name: str, problems: Problems) -> Document:
    """The text is the file, with its mark, line endings and front matter, so spans stay true."""
    content = read_bytes(path)
    text = decode(content, str(path), problems)
    if content.startswith(codecs.BOM_UTF8):
        text = BYTE_ORDER_MARK + text
    if text.encode() != content:
        problems.note("not UTF-8, so spans count the bytes that it has as UTF-8.", str(path))
    body = text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\r", "\n")
    metadata: dict[str, Any] = {}
    if front := _FRONT_MATTER.match(body):
        metadata = _front_matter(front[1], front[2], path, problems)
        body = body[front.end() :]
    heading = _HEADING.match(body)
    title = metadata.get("title")
    if title is None or isinstance(title, list | dict):
        title = heading[1].strip(" #") if heading else ""
    return Document(name, text, scalar_text(title), metadata)


def _front_matter(fence: str, text: str, path: Path, problems: Problems) -> dict[str, Any]:
    import tomllib

    try:
        found = plain(
            parse_yaml(f"\n{text}", str(path), problems) if fence == "---" else tomllib.loads(text)
        )
    except (InputError, Unreadable, tomllib.TOMLDecodeError, RecursionError):
        problems.note("the front matter is not valid, so it gives no metadata.", str(path))
        return {}
    return found if isinstance(found, dict) else {}


class _VisibleText(HTMLParser):
    _HIDDEN = frozenset({"script", "style", "template", "noscript", "svg"})
    _INLINE = frozenset(
        "a abbr b bdi bdo cite code data del dfn em font i ins kbd mark q s samp small span "  # noqa: SIM905
        "strong sub sup time tt u var wbr".split()
    )

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.title = ""
        self._open: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in self._HIDDEN or tag in ("title", "pre"):
            self._open.append(tag)
        self._separate(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in self._open:
            del self._open[self._open.index(tag) :]
        self._separate(tag)

    def _separate(self, tag: str) -> None:
        if tag not in self._INLINE and tag not in self._HIDDEN:
            self.parts.append(" " if tag in ("td", "th", "img") else "\n")

    def handle_data(self, data: str) -> None:
        if self._open == ["title"]:
            self.title += data
        elif self._HIDDEN.isdisjoint(self._open):
            self.parts.append(data if self._open else re.sub(r"\s+", " ", data))


def _html_file(path: Path, name: str, problems: Problems) -> Document:
    parser = _VisibleText()
    parser.feed(read_text(path, problems))
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.parts).split("\n"))
    return Document(name, "\n".join(filter(None, lines)), " ".join(parser.title.split()))


def _pdf_file(path: Path, name: str, problems: Problems) -> Document:
    import pypdf

    # pypdf logs every flaw that it repairs, and with no handler that would reach the terminal.
    logger = logging.getLogger("pypdf")
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
    content = BytesIO(read_bytes(path))
    try:
        reader = pypdf.PdfReader(content)
        pages = [page.extract_text().strip() for page in reader.pages]
        title = str(reader.metadata.title or "") if reader.metadata else ""
    except Exception as error:  # a damaged PDF fails in any number of ways
        raise InputError(
            f"{path} cannot be read as a PDF: {error}.",
            "Repair it, or leave it out with `exclude`.",
        ) from None
    if not all(pages):
        problems.note("some pages have no text. If they are scans, run OCR first.", str(path))
    text = "\n\n".join(filter(None, pages)).encode(errors="replace").decode()
    return Document(name, text, title.strip(), {"pages": len(pages)})


PAGES: dict[str, Callable[[Path, str, Problems], Document]] = {
    **dict.fromkeys(("md", "markdown", "mdx", "txt", "text", "rst", "adoc"), _text_file),
    **dict.fromkeys(("html", "htm", "xhtml"), _html_file),
    "pdf": _pdf_file,
}
