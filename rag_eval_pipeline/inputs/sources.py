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
from rag_eval_pipeline.inputs.downloads import (
    cached_path,
    checksum_mismatch,
    download,
    is_archive,
    shown_url,
    unpack,
)
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import COMPRESSED, check_readable
from rag_eval_pipeline.local_files import cache_folder
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.progress import Progress

_NOT_A_PATH = re.compile(r"(beir|hf):|[a-z][a-z0-9+]+://", re.IGNORECASE)
_ALGORITHM_BY_LENGTH = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
_BEIR_URL = "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets"

# As published in the README of beir-cellar/beir.
_BEIR_MD5 = {
    "arguana": "8ad3e3c2a5867cdced806d6503f29b99",
    "climate-fever": "8b66f0a9126c521bae2bde127b4dc99d",
    "cqadupstack": "4e41456d7df8ee7760a7f866133bda78",
    "dbpedia-entity": "c2a39eb420a3164af735795df012ac2c",
    "fever": "5a818580227bfb4b35bb6fa46d9b6c03",
    "fiqa": "17918ed23cd04fb15047f73e6c3bd9d9",
    "hotpotqa": "f412724f78b0d91183a0e86805e16114",
    "msmarco": "444067daf65d982533ea17ebd59501e4",
    "nfcorpus": "a89dba18a62ef92f7d323ec890a0d38d",
    "nq": "d4d3d2e48787a744b6f6e691ff534307",
    "quora": "18fb154900ba42a600f84b839c173167",
    "scidocs": "38121350fc3a4d2f48850f6aff52e4a9",
    "scifact": "5f7d1de60b170fc8027bb7898e2efca1",
    "trec-covid": "ce62140cb23feb9becf6270d0d1fe6d1",
    "webis-touche2020": "46f650ba5a527fc69e0a6521c5a23563",
}


def _codec(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError("is not a known encoding; examples are cp1251 and shift_jis") from None
    return codecs.lookup(name).name


Encoding = Annotated[str, AfterValidator(_codec)]


class InputOptions(Options):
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


def local_path(options: InputOptions, folder: Path) -> Path | None:
    """The file or folder that `source` names, or None where it is fetched. Touches nothing."""
    if not options.source or _NOT_A_PATH.match(options.source):
        return None
    return folder / os.path.expanduser(options.source)  # noqa: PTH111 - this one never raises


def locate(
    options: InputOptions, folder: Path, problems: Problems, *, force: bool, progress: Progress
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
    return unpack(path) if is_archive(path, options.format) else _unwrapped(path)


def _fetch_url(options: InputOptions, problems: Problems, force: bool, progress: Progress) -> Path:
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


def _fetch_beir(options: InputOptions, force: bool, progress: Progress) -> Path:
    name, _, inner = options.source.removeprefix("beir:").strip().lower().partition("/")
    if name not in _BEIR_MD5:
        raise InputError(f"'{name}' is not a public BEIR set.", suggest(name, _BEIR_MD5))
    base = options.beir_url or os.environ.get("RAG_EVAL_BEIR_URL") or _BEIR_URL
    path = cache_folder("beir") / f"{name}.zip"
    checksum = options.checksum or f"md5:{_BEIR_MD5[name]}"
    download(f"{base.rstrip('/')}/{name}.zip", path, checksum, force=force, progress=progress)
    return _choose_set(unpack(path), inner)


def beir_file(folder: Path, name: str) -> Path | None:
    """`corpus` or `queries` of a BEIR folder, compressed or not."""
    candidates = (folder / f"{name}.jsonl{packed}" for packed in ("", *COMPRESSED))
    return next((path for path in candidates if path.is_file()), None)


def has_judgments(folder: Path) -> bool:
    return (folder / "qrels").is_dir() and beir_file(folder, "queries") is not None


def _splits(folder: Path) -> dict[str, Path]:
    files = sorted((folder / "qrels").glob("[!.]*.tsv*"))
    return {path.name.partition(".tsv")[0]: path for path in files}


def usual_beir_split(name: str) -> str:
    """Figures for MS MARCO are given on `dev`: its `test` is the 43 queries of a TREC track."""
    return "dev" if re.fullmatch(r"(.*/)?ms[-_]?marco([-_](v2|qrels))*", name, re.I) else "test"


def judgments_file(folder: Path, split: str | None) -> Path:
    found = _splits(folder)
    usual = usual_beir_split(folder.name)
    wanted = split or (usual if usual in found else "test")
    if wanted not in found:
        raise InputError(
            f"{folder} has no judgments for the split '{wanted}'.",
            f"Set `split`. {suggest(wanted, found)}" if found else f"Add qrels/{wanted}.tsv.",
        )
    return found[wanted]


def _unwrapped(path: Path) -> Path:
    """Unzipping by hand often leaves nfcorpus/nfcorpus/."""
    inner = path / path.name
    return (
        inner
        if path.is_dir() and beir_file(inner, "corpus") and not beir_file(path, "corpus")
        else path
    )


def _choose_set(folder: Path, name: str) -> Path:
    """The set `name` of a folder that holds several, as CQADupStack holds its forums."""
    inner = {path.name: path for path in folder.iterdir() if beir_file(path, "corpus")}
    if name in inner:
        return inner[name]
    if name or (len(inner) > 1 and not beir_file(folder, "corpus")):
        raise InputError(
            f"{folder} holds {len(inner)} BEIR sets, and '{name}' names none of them.",
            f"Name one, as in beir:cqadupstack/android. {suggest(name, inner)}",
        )
    return folder
