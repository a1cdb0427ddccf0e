"""Names a model exactly, and loads it once in a process. Its failures become messages."""

import hashlib
import logging
import re
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.errors import ModelError, RagEvalError
from rag_eval_pipeline.libraries import require
from rag_eval_pipeline.progress import Advance, Progress
from rag_eval_pipeline.records import digest

_COMMIT = re.compile(r"[0-9a-f]{40}")
# Every model that transformers or sentence-transformers can load has one of these.
_MARKER_FILES = ("config.json", "modules.json")
_LIBRARIES = ("huggingface_hub", "transformers", "sentence_transformers")


class HubUnreachable(ModelError):
    """The name may well be right: Hugging Face did not answer."""


@dataclass(frozen=True)
class PinnedModel:
    name: str
    # A commit on the Hub; for a folder, a hash of its files.
    revision: str
    folder: Path | None = None

    @property
    def source(self) -> str:
        return str(self.folder or self.name)

    @property
    def hub_revision(self) -> str | None:
        return None if self.folder else self.revision

    def described(self) -> dict[str, str]:
        return {"model": self.name, "revision": self.revision}


def pin(
    name: str, revision: str | None = None, *, owner: str = "", base: Path = Path()
) -> PinnedModel:
    """Resolve a folder under `base`, or a Hub name; a bare name is first sought under `owner`."""
    require("models", f"The model '{name}'")
    folder = base / (Path.home() / name[2:] if name.startswith("~/") else name)
    if any((folder / marker).is_file() for marker in _MARKER_FILES):
        return PinnedModel(name, _hash_of_files(folder), folder.resolve())
    if Path(name).is_absolute() or name.startswith((".", "~")):
        raise ModelError(
            f"There is no model in the folder {folder.absolute()}: it has no config.json.",
            "Give the folder that the model was saved in, or its Hugging Face name.",
        )
    names = (f"{owner}/{name}", name) if owner and "/" not in name else (name,)
    if revision and _COMMIT.fullmatch(revision):
        return PinnedModel(names[0], revision)
    return _on_hub(names, revision)


@contextmanager
def libraries_silenced() -> Iterator[None]:
    """Hold back the Hugging Face libraries' logs and bars, and then restore them."""
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    loggers = {logging.getLogger(name): logging.getLogger(name).level for name in _LIBRARIES}
    had_bars = not are_progress_bars_disabled()
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            disable_progress_bars()
            try:
                yield
            finally:
                if had_bars:
                    enable_progress_bars()
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(". ") if lines else type(error).__name__


@cache
def _on_hub(names: tuple[str, ...], revision: str | None) -> PinnedModel:
    """One small file tells the commit. Without a network, the local copy of it does."""
    from huggingface_hub import errors, hf_hub_download

    failures: list[Exception] = []
    for name in names:
        for marker in _MARKER_FILES:
            try:
                with libraries_silenced():
                    path = hf_hub_download(name, marker, revision=revision)
                return PinnedModel(name, Path(path).parent.name)
            except Exception as error:  # The client lets its transport's errors through.
                failures.append(error)
                if not isinstance(error, errors.RemoteEntryNotFoundError):
                    break
    wanted = f"'{names[-1]}'" + (f" at revision '{revision}'" if revision else "")
    unreachable = isinstance(failures[0], errors.LocalEntryNotFoundError)
    raise (HubUnreachable if unreachable else ModelError)(
        f"The model {wanted} is not on this machine, and Hugging Face did not give it "
        f"({first_line(failures[0].__cause__ or failures[0])}).",
        "Check the name, the network and, for a private model, HF_TOKEN; "
        "or give the path of a folder that holds the model.",
    ) from failures[0]


def _hash_of_files(folder: Path) -> str:
    hashes = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") for part in name.parts):
            try:
                with path.open("rb") as file:
                    hashes[name.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise ModelError(
                    f"The model file {path} cannot be read ({error.strerror}).",
                    "Check its permissions.",
                ) from error
    return f"sha256:{digest(hashes)}"


LoadedT = TypeVar("LoadedT")

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_MEGABYTE = 1_000_000
_loaded: dict[tuple[PinnedModel, Hashable], Any] = {}


def load_once(
    model: PinnedModel, use: Hashable, progress: Progress, build: Callable[[], LoadedT]
) -> LoadedT:
    """What `build` returns, kept under the model and the `use` that it was built for."""
    if (model, use) not in _loaded:
        remedy = (
            "Check that it is a model of the right kind, that its files are whole, "
            "and the network and disk if it is still to be downloaded."
        )
        with _explained(f"The model '{model.name}' cannot be loaded", remedy):
            if model.folder is None:
                _download_weights(model, progress)
            with (
                progress.task(f"Loading {model.name}"),
                _transformers_silenced(),
                collector_paused(),
            ):
                _loaded[model, use] = build()
    return cast(LoadedT, _loaded[model, use])


def unload_models() -> None:
    _loaded.clear()


@contextmanager
def running(model: PinnedModel) -> Iterator[None]:
    import torch

    remedy = "Choose another model, or free some memory; CUDA_VISIBLE_DEVICES='' avoids the GPU."
    with (
        _explained(f"The model '{model.name}' failed", remedy),
        libraries_silenced(),
        torch.inference_mode(),
    ):
        yield


def best_device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


@contextmanager
def _explained(cause: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except RagEvalError:
        raise
    except Exception as error:  # The libraries raise nearly every kind.
        raise ModelError(f"{cause} ({first_line(error)}).", remedy) from error


@contextmanager
def _transformers_silenced() -> Iterator[None]:
    # Imported first, because importing it sets its log level.
    from transformers.utils import logging

    had_bars = logging.is_progress_bar_enabled()
    with libraries_silenced():
        logging.disable_progress_bar()
        try:
            yield
        finally:
            if had_bars:
                logging.enable_progress_bar()


def _download_weights(model: PinnedModel, progress: Progress) -> None:
    """Fetch the one large file ahead of the libraries, so that its progress can be shown."""
    from huggingface_hub import errors, hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **given: Any) -> None:
            super().__init__(*args, **{**given, "disable": True})  # type: ignore[no-untyped-call]
            size = (given.get("total") or 0) // _MEGABYTE or None
            task = progress.task(f"Downloading {model.name} (MB)", size)
            self._advance: Advance = tasks.enter_context(task)
            self._bytes = 0
            self.update(given.get("initial") or 0)

        def update(self, n: float | None = 1) -> None:
            before = self._bytes // _MEGABYTE
            self._bytes += int(n or 0)
            self._advance(self._bytes // _MEGABYTE - before)

        # A Xet download opens a second bar, for network bytes, unless this one takes them.
        def update_transfer(self, *args: Any, **given: Any) -> None:
            pass

        set_transfer_postfix_str = update_transfer

    for name in _WEIGHT_FILES:
        with ExitStack() as tasks, libraries_silenced(), suppress(errors.EntryNotFoundError):
            hf_hub_download(model.name, name, revision=model.revision, tqdm_class=Bar)
            return
