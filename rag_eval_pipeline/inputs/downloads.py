"""Files that are fetched, and archives that are unpacked, once into the cache."""

import hashlib
import logging
import os
import re
import shutil
import ssl
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from netrc import NetrcParseError
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs import limits
from rag_eval_pipeline.inputs.text import check_readable, extension, opened, reading
from rag_eval_pipeline.local_files import cache_folder, replacing
from rag_eval_pipeline.progress import Progress
from rag_eval_pipeline.text_encoding import detect_encoding

if TYPE_CHECKING:
    import httpx2

_CONNECT_S, _READ_S = 15, 60
_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
_UTF8_FLAG = 0x800


def shown_url(url: str) -> str:
    """A URL without the parts that may hold a secret."""
    login = r"(?<=://)[^/]*@" if url.lower().startswith("http") else r"(?s)(?<=://).*@"
    return re.sub(login, "", url).partition("?")[0]


def cached_path(url: str) -> Path:
    try:
        name = PurePosixPath(unquote(urlsplit(url).path)).name
    except ValueError:
        raise InputError(f"{shown_url(url)} is not a valid URL.", "Correct it.") from None
    safe_name = re.sub(r"[^\w.-]", "_", name).lstrip(".")[-100:] or "download"
    return cache_folder("downloads") / hashlib.sha256(url.encode()).hexdigest()[:16] / safe_name


def download(
    url: str, path: Path, checksum: str | None, *, force: bool, progress: Progress
) -> bool:
    """Makes `path` hold the file; says whether it was fetched. A failure keeps the old file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not force and path.is_file() and not checksum_mismatch(path, checksum):
                return False
            with replacing(path) as draft:
                failure = _fetch(url, draft, path.name, progress) or checksum_mismatch(
                    draft, checksum
                )
                if failure:
                    raise InputError(
                        f"Could not download {shown_url(url)}: {failure}.",
                        f"Try again, or download it by hand and put it at {path}",
                    )
    except OSError as error:
        raise InputError(
            f"Could not write {path}: {error.strerror}.", "Set RAG_EVAL_CACHE to another folder."
        ) from None
    return True


def _fetch(url: str, draft: Path, name: str, progress: Progress) -> str | None:
    """Returns the reason for a failure, worded here because the client's own repeats the URL."""
    import httpx2

    try:
        with _get(url) as response:
            if not response.is_success:
                return f"the server answered {response.status_code} {response.reason_phrase}"
            is_page = response.headers.get("Content-Type", "").startswith("text/html")
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else None
            with draft.open("wb") as out, progress.task(f"Downloading {name}", total) as advance:
                for block in response.iter_bytes(limits.MB):
                    if not out.tell() and is_page and _is_unwanted_page(name, block):
                        return "the server sent a web page, perhaps to sign in, and not the file"
                    out.write(block)
                    advance(len(block))
                    if max(out.tell(), total or 0) > limits.DOWNLOAD_BYTES:
                        return f"it passes the limit of {limits.DOWNLOAD_BYTES // limits.MB:,} MB"
    except httpx2.TimeoutException:
        return "the server did not answer in time"
    except (httpx2.ReadError, httpx2.RemoteProtocolError):
        return "the connection broke before the end of the file"
    # A proxy of a kind that the client cannot use is a ValueError or an ImportError.
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, ImportError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return "the server's certificate could not be verified"
        return f"the server could not be reached ({type(error).__name__})"
    return None


@contextmanager
def _get(url: str) -> Iterator["httpx2.Response"]:
    """As curl would: it follows redirects, and uses ~/.netrc and the usual certificate bundles."""
    import httpx2

    login = None
    with suppress(OSError, NetrcParseError):
        login = None if urlsplit(url).username else httpx2.NetRCAuth(os.environ.get("NETRC"))
    # The client logs each URL with its query, which may hold a signature.
    log = logging.getLogger("httpx2")
    was_disabled, log.disabled = log.disabled, True
    try:
        timeout = httpx2.Timeout(_READ_S, connect=_CONNECT_S)
        with httpx2.stream(
            "GET", url, auth=login, follow_redirects=True, timeout=timeout, verify=_authorities()
        ) as response:
            yield response
    finally:
        log.disabled = was_disabled


def _authorities() -> ssl.SSLContext | bool:
    """The certificates to trust. True stands for those of the operating system."""
    name = next((name for name in _BUNDLES if os.environ.get(name)), None)
    if name is None:
        return True
    bundle = Path(os.environ[name])
    try:
        if bundle.is_dir():
            return ssl.create_default_context(capath=bundle)
        return ssl.create_default_context(cafile=bundle)
    except OSError:
        raise InputError(f"{bundle} holds no certificates.", f"Correct or unset {name}.") from None


def _is_unwanted_page(name: str, start: bytes) -> bool:
    wanted_page = Path(name).suffix.lower() in ("", ".html", ".htm")
    return not wanted_page and start.lstrip().lower().startswith((b"<!doctype", b"<html"))


def checksum_mismatch(path: Path, checksum: str | None) -> str | None:
    if checksum is None:
        return None
    algorithm, expected = checksum.split(":")
    found = file_digest(path, algorithm)
    return None if found == expected else f"its {algorithm} checksum is {found}, not {expected}"


def file_digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest()


def is_archive(path: Path, named_format: str | None = None) -> bool:
    kind = (named_format or extension(path)).lower().lstrip(".")
    return kind in ("zip", "tar", "tgz") and path.is_file()


def unpack(path: Path) -> Path:
    """The folder of the archive's content; where all of that is in one folder, that folder."""
    check_readable(path)
    with reading(path):
        folder = cache_folder("archives") / file_digest(path, "sha256")[:32]
        with FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    draft = Path(scratch, "content")
                    draft.mkdir()
                    _extract(path, draft)
                    draft.rename(folder)
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


def only_file(path: Path) -> Path:
    """The file itself, or the one file within it if it is an archive."""
    if not is_archive(path):
        return path
    files = [found for found in unpack(path).rglob("[!.]*") if found.is_file()]
    if len(files) != 1:
        raise InputError(f"{path} holds {len(files)} files, not one.", "Unpack it, and name one.")
    return files[0]


def check_members(path: Path, archive: zipfile.ZipFile) -> None:
    """Sizes can be taken as declared, because zipfile reads no further than they say."""
    members = archive.infolist()
    _check_limits(path, len(members), sum(member.file_size for member in members))


def _check_limits(path: Path, members: int, expanded: int) -> None:
    if members > limits.ARCHIVE_MEMBERS:
        raise InputError(
            f"{path} holds more than the limit of {limits.ARCHIVE_MEMBERS:,} files.",
            "If you trust it, unpack it yourself and name the folder.",
        )
    limits.check_expansion(path, path.stat().st_size, expanded)


def _zip_files(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    # Most programs write names in the machine's encoding without saying so. zipfile assumes DOS.
    with zipfile.ZipFile(path, metadata_encoding="latin-1") as archive:
        check_members(path, archive)
        unmarked = [item.filename for item in archive.infolist() if not item.flag_bits & _UTF8_FLAG]
    encoding = detect_encoding("\n".join(unmarked).encode("latin-1"))
    with zipfile.ZipFile(path, metadata_encoding=encoding) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(("/", "\\")):
                with archive.open(member) as content:
                    yield member.filename, content


def _tar_files(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Regular files only: a link could lead out of the folder."""
    with opened(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        expanded = 0
        for number, member in enumerate(archive, 1):
            expanded += member.size
            _check_limits(path, number, expanded)
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content


def _extract(path: Path, folder: Path) -> None:
    # A tar whose last member is a workbook passes for a zip, so the name counts first.
    kind = extension(path)
    is_tar = kind in (".tar", ".tgz") or not (kind == ".zip" or zipfile.is_zipfile(path))
    files = _tar_files if is_tar else _zip_files
    try:
        for written, content in files(path):
            # Windows' rules take both kinds of slash, and know of drives.
            name = PureWindowsPath(written)
            if name.anchor or ".." in name.parts:
                raise InputError(
                    f"{path} holds {written!r}, which lies outside its own folder.",
                    "Make the archive again with relative paths.",
                )
            if "__MACOSX" not in name.parts:
                target = folder.joinpath(*name.parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as out:
                    shutil.copyfileobj(content, out)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, RuntimeError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be unpacked: {error}.", "Get a whole copy that has no password."
        ) from None
