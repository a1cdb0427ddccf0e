"""Attempts: each is one asking of a target, immutable once its manifest is written."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec

from rag_eval_pipeline.credentials.written import concealed
from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.records import Binding, IndexOrigin, Outcome, digest
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, PARTS_FORMAT, read_document, write_document
from rag_eval_pipeline.store.folder import FolderStore


class Addition(msgspec.Struct, frozen=True):
    """What the replies of an attempt that `confirm` made are for."""

    # A repeat may enter a mean. A recheck is of cases that were picked because they moved.
    kind: Literal["recheck", "repeat"]
    # The attempt that it adds to.
    extends: str
    # The comparison that asked for the replies. Empty where they came from the baseline.
    serves: str = ""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """All that is needed to score an attempt again. The hashes name objects in the store.

    The manifest is written after its objects. Their lines are `Outcome`s in `replies`, `Document`s
    in `corpus` and `Case`s in `cases`, without the fields that have their default.
    """

    NEWEST_FORMAT: ClassVar[int] = PARTS_FORMAT

    # The objects' format. An older release must refuse the manifest, not take its objects for lost.
    format: int = FORMAT
    id: str
    suite: str
    commit: str
    started: datetime
    finished: datetime
    # A digest of the target's settings, k and the corpus. Attempts that share it are pooled.
    fingerprint: str
    # The target's settings. Commands, and whatever else may hold a key, are digests here.
    target: dict[str, Any]
    # A digest of the settings as they were written. Ledger entries name the system by it.
    system: str = ""
    # None where whole lists were read from a file.
    k: int | None
    corpus: str | None
    cases: str
    # Pairs of a document id and the target's id; None where they are the same.
    id_mapping: str | None
    replies: str
    # Replies came from a file, or the target was sent {case_id}, so they belong to a case's id too.
    keyed_by_case_id: bool = False
    requests: int
    # Cases with a failed request.
    errors: int
    # How the replies are tied to the commit, and whether the commit made the index.
    binding: Binding
    index: IndexOrigin
    # Only some of the suite's cases were asked.
    limited: bool = False
    # Earlier attempts were set aside, and are not pooled with this one or later ones.
    fresh: bool = False
    # Unfinished attempts whose replies this one took over.
    resumed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # Says which parts of the work tree stood in for the commit's own, if any did.
    borrowed: str | None = None
    # Such an attempt is `limited` too, so that nothing takes it for a whole one.
    addition: Addition | None = None
    # A monitoring run measures one point in time, so its attempt is never pooled.
    monitor: bool = False

    def __post_init__(self) -> None:
        """Also on reading: settings that were stored in the clear must equal today's."""
        if not self.system:
            msgspec.structs.force_setattr(self, "system", digest(self.target)[:16])
            msgspec.structs.force_setattr(self, "target", concealed(self.target))


def manifest_key(suite: str, commit: str, attempt: str) -> str:
    return f"attempts/{suite}/{commit}/{attempt}/manifest.json"


def write_manifest(store: Store, manifest: Manifest) -> None:
    write_document(store, manifest_key(manifest.suite, manifest.commit, manifest.id), manifest)


def finished_attempts(store: Store, suite: str, commit: str) -> list[Manifest]:
    """Oldest first, without the additions of `confirm` and without monitoring runs."""
    stored = stored_manifests(store, suite, commit)
    return [attempt for attempt in stored if attempt.addition is None and not attempt.monitor]


def stored_manifests(store: Store, suite: str, commit: str) -> list[Manifest]:
    """Oldest first."""
    keys = store.keys(f"attempts/{suite}/{commit}")
    found = (read_document(store, key, Manifest) for key in keys if key.endswith("/manifest.json"))
    return [manifest for manifest in found if manifest is not None]


_UPLOAD_EVERY_S = 2.0


class Journal:
    """Saves the replies of an unfinished attempt as they arrive, so that a later run can resume.

    Each reply goes to a local file at once, and to the store in batches. The file survives
    `kill -9`; the batches survive the loss of the machine. A run never writes to the journal of
    another run, so two runs of one commit cannot damage each other.
    """

    def __init__(self, store: Store, work_folder: Path, suite: str, commit: str, system: str):
        self._store = store
        self._local = FolderStore(work_folder / "journal")
        self._folder = f"unfinished/{suite}/{commit}/{system}"

    def recover(self, leaving_out: Collection[str]) -> list[Outcome]:
        """The replies saved by unfinished attempts, other than those named."""
        decoder, outcomes = msgspec.json.Decoder(Outcome), []
        for store, key, attempt in self._entries():
            if attempt not in leaving_out:
                for line in (store.get(key) or b"").splitlines():
                    # A killed process may leave half a line; that request is asked again.
                    with suppress(msgspec.MsgspecError):
                        outcomes.append(decoder.decode(line))
        return outcomes

    @contextmanager
    def recording(self, attempt: str) -> Iterator[Callable[[Outcome], None]]:
        path = self._local.root / self._folder / f"{attempt}.local.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        stop = threading.Event()
        with path.open("ab", buffering=0) as file:

            def record(outcome: Outcome) -> None:
                file.write(msgspec.json.encode(outcome) + b"\n")

            uploader = threading.Thread(target=self._upload, args=(path, attempt, stop))
            uploader.start()
            try:
                yield record
            finally:
                stop.set()
                uploader.join()

    def discard(self, attempts: Collection[str]) -> None:
        """Tidy up once a manifest holds their replies. Leftovers are harmless."""
        with suppress(StoreError):
            for store, key, attempt in self._entries():
                if attempt in attempts:
                    store.delete(key)

    def _entries(self) -> Iterator[tuple[Store, str, str]]:
        for store in (self._local, self._store):
            for key in store.keys(self._folder):
                yield store, key, key.rpartition("/")[2].partition(".")[0]

    def _upload(self, path: Path, attempt: str, stop: threading.Event) -> None:
        sent, stopping = 0, False
        with suppress(StoreError, FileNotFoundError), path.open("rb") as file:
            while not stopping:
                stopping = stop.wait(_UPLOAD_EVERY_S)
                file.seek(sent)
                whole_lines, end, _ = file.read().rpartition(b"\n")
                if end:
                    self._store.put(f"{self._folder}/{attempt}.{sent}.jsonl", whole_lines + end)
                    sent += len(whole_lines) + 1
