"""Where a corpus or golden set is: a path, a URL, `beir:NAME` or `hf:NAME`."""

import codecs
import os
import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ValidatorFunctionWrapHandler, field_validator, model_validator

from rag_eval_pipeline.errors import InputError, suggest
from rag_eval_pipeline.inputs import beir
from rag_eval_pipeline.inputs.downloads import (
    cached_path,
    checksum_mismatch,
    download,
    is_archive,
    shown_url,
    unpack,
)
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import check_readable
from rag_eval_pipeline.local_files import cache_folder
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.progress import Progress

_NOT_A_PATH = re.compile(r"(beir|hf):|[a-z][a-z0-9+]+://", re.IGNORECASE)
_ALGORITHM_BY_LENGTH = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}


def _codec(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError("is not a known encoding; examples are cp1251 and shift_jis") from None
    return codecs.lookup(name).name


Encoding = Annotated[str, AfterValidator(_codec)]


class SourceOptions(Options):
    """What a corpus and a golden set have in common. A bare string stands for `source`."""

    source: str
    """A path, a URL, `beir:NAME` or `hf:NAME`. Also spelled `path` or `url`."""
    format: str | None = None
    """The format, as an extension such as `csv`, where the file's own does not tell."""
    encoding: Encoding | None = None
    """The encoding of text files, such as `cp1251`, where it is detected wrongly."""
    split: str | None = None
    """The split of a BEIR set or a dataset; `test` by default (MS MARCO: `dev`)."""
    subset: str | None = None
    """The subset (configuration) of a Hugging Face dataset."""
    revision: str | None = None
    """The branch, tag or commit of a Hugging Face dataset."""
    sheet: str | None = None
    """The sheet of a workbook, where several could be meant."""
    columns: dict[str, str | None] = {}
    """Field to column (or column to field), for those not recognised. A column may be a path."""
    checksum: str | None = None
    """What a download must match, such as `sha256:…` or `md5:…`."""
    beir_url: str | None = None
    """A mirror of the BEIR zips. RAG_EVAL_BEIR_URL does the same."""

    # A wrap validator, so that it runs before the base class looks for unknown keys.
    @model_validator(mode="wrap")
    @classmethod
    def _spell_source(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(given, str | os.PathLike):
            given = {"source": given}
        if isinstance(given, Mapping):
            spellings = [key for key in ("source", "path", "url") if key in given]
            if len(spellings) > 1:
                raise ValueError(f"{' and '.join(spellings)} mean the same; give only one")
            given = {"source" if key in spellings else key: given[key] for key in given}
        return validate(given)

    @field_validator("source", mode="before")
    @classmethod
    def _source_as_text(cls, source: Any) -> Any:
        if isinstance(source, str) and not source.strip():
            raise ValueError("is empty")
        return os.fspath(source) if isinstance(source, os.PathLike) else source

    @field_validator("checksum")
    @classmethod
    def _name_algorithm(cls, checksum: str | None) -> str | None:
        if checksum is None:
            return None
        named, _, digits = checksum.strip().lower().rpartition(":")
        algorithm = _ALGORITHM_BY_LENGTH.get(len(digits))
        if not algorithm or named not in ("", algorithm) or not re.fullmatch("[0-9a-f]+", digits):
            raise ValueError("should be md5:, sha1:, sha256: or sha512: and the hexadecimal digest")
        return f"{algorithm}:{digits}"

    @property
    def shown(self) -> str:
        """The source as it may be printed or stored: a URL loses its password and its query."""
        return shown_url(self.source) if "://" in self.source else self.source


def local_path(options: SourceOptions, folder: Path) -> Path | None:
    """The file or folder that `source` names, or None where it is fetched. Touches nothing."""
    if not options.source or _NOT_A_PATH.match(options.source):
        return None
    return folder / os.path.expanduser(options.source)  # noqa: PTH111 - this one never raises


def locate(
    options: SourceOptions, folder: Path, problems: Problems, *, force: bool, progress: Progress
) -> Path:
    """The source on this machine: downloaded and unpacked, where it needs that."""
    if options.source.startswith("beir:"):
        return _fetch_beir(options, force, progress)
    path = local_path(options, folder)
    if path is None:
        path = _fetch_url(options, problems, force, progress)
    elif not os.path.exists(path):  # noqa: PTH110 - this one never raises
        raise InputError(f"{path} does not exist.", "Check the path.")
    if not path.is_dir():
        check_readable(path)
    if options.checksum and local_path(options, folder):
        wrong = "it is a folder" if path.is_dir() else checksum_mismatch(path, options.checksum)
        if wrong:
            raise InputError(f"{path} does not match: {wrong}.", "Correct or remove 'checksum'.")
    return unpack(path) if is_archive(path, options.format) else beir.unwrapped(path)


def _fetch_url(options: SourceOptions, problems: Problems, force: bool, progress: Progress) -> Path:
    if not options.source.lower().startswith(("http://", "https://")):
        raise InputError(
            f"{options.shown} is a kind of address that cannot be read.",
            "Give a path, an http or https URL, beir:NAME or hf:NAME.",
        )
    path = cached_path(options.source)
    fetched = download(options.source, path, options.checksum, force=force, progress=progress)
    if not fetched and not options.checksum:
        problems.note(
            f"this is the copy downloaded on {date.fromtimestamp(path.stat().st_mtime)}. "
            "--force-download fetches it again, and `checksum` pins it."
        )
    return path


def _fetch_beir(options: SourceOptions, force: bool, progress: Progress) -> Path:
    name, _, inner = options.source.removeprefix("beir:").strip().lower().partition("/")
    if name not in beir.MD5:
        raise InputError(f"'{name}' is not a public BEIR set.", suggest(name, beir.MD5))
    base = options.beir_url or os.environ.get("RAG_EVAL_BEIR_URL") or beir.BASE_URL
    path = cache_folder("beir") / f"{name}.zip"
    checksum = options.checksum or f"md5:{beir.MD5[name]}"
    download(f"{base.rstrip('/')}/{name}.zip", path, checksum, force=force, progress=progress)
    return beir.choose_set(unpack(path), inner)
