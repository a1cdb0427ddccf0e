"""What the store holds for each suite and commit, and how a commit is taken out of it whole."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import PurePosixPath

from rag_eval_pipeline.progress import Advance
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import read_document
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.store.objects import object_key
from rag_eval_pipeline.store.parts import PARTS_SUFFIX, Parts

_SUITE = r"(?P<suite>[\w-]+)"
_COMMIT = r"(?P<commit>[0-9a-fA-F]{4,64}(?:-dirty)?|unversioned)"
_TIME = r"(?P<time>\d{8}T\d{12}Z)"
_NAME = rf"{_TIME}-[0-9a-f]+"
_RUN = r"[0-9a-f]{8}-[0-9a-f-]{27}"
# A key of any other form is not ours, and is never touched. This is also the order of removal:
# a commit stops serving as a baseline before it loses anything that a comparison would read.
_FORMS = {
    "verdicts": rf"{_SUITE}/{_COMMIT}/{_NAME}\.\w+\.\w+\.json",
    "assets": rf"{_SUITE}/\w+/{_COMMIT}/(?:{_RUN}|latest)\.(?:json|parquet)",
    "monitoring": rf"{_COMMIT}/{_TIME}-{_SUITE}-\w+\.\w+",
    "reports": rf"{_COMMIT}/{_TIME}-{_SUITE}-\w+\.\w+",
    "graphs": rf"{_SUITE}/{_COMMIT}/{_NAME}-(?:census|health)\.json",
    "logs": rf"{_SUITE}/{_COMMIT}/{_NAME}(?:-target)?\.log",
    "attempts": rf"{_SUITE}/{_COMMIT}/{_NAME}/manifest\.json",
    "unfinished": rf"{_SUITE}/{_COMMIT}/\w+/{_NAME}\.\w+\.jsonl",
}
_WORK_TREE_VALUE = re.compile(rf"assets/{_SUITE}/\w+/work-tree/(?P<run>{_RUN})\.(?:json|parquet)")
_OBJECT = re.compile(rf"objects/(?P<hash>[0-9a-f]{{64}})(?:\.jsonl\.gz|{re.escape(PARTS_SUFFIX)})")
_HASH = re.compile(rb'"([0-9a-f]{64})"')
_READERS = 8


@dataclass
class Holding:
    """All that one suite has stored about one commit."""

    suite: str
    commit: str
    # By top folder: the keys, and when the newest was written, where keys tell that.
    keys: dict[str, list[str]] = field(default_factory=dict)
    written: dict[str, datetime] = field(default_factory=dict)

    @property
    def last_written(self) -> datetime | None:
        return max(self.written.values(), default=None)


class Inventory:
    """One listing of the store. Whatever is written after it is never removed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._listed = {folder: store.keys(folder) for folder in ("objects", *_FORMS)}
        found: dict[tuple[str, str], Holding] = {}
        for folder, form in _FORMS.items():
            for match in filter(
                None, map(re.compile(f"{folder}/{form}").fullmatch, self._listed[folder])
            ):
                owner = match["suite"], match["commit"]
                holding = found.setdefault(owner, Holding(*owner))
                holding.keys.setdefault(folder, []).append(match[0])
                if time := match.groupdict().get("time"):
                    moment = datetime.strptime(time, "%Y%m%dT%H%M%S%fZ").replace(tzinfo=UTC)
                    holding.written[folder] = max(moment, holding.written.get(folder, moment))
        self.holdings = list(found.values())

    def keys_to_remove(self, going: Sequence[Holding], idle: bool) -> list[str]:
        """In the order of removal. Only if the store is `idle` do shared objects go too.

        A run does not store an input or a pack that is there already, and may name it only hours
        later. Replies are not shared in this way: they carry the id of their attempt.
        """
        keys = [
            key for folder in _FORMS for holding in going for key in holding.keys.get(folder, ())
        ]
        keys += self._work_tree_values(going)
        manifests = (key for holding in self.holdings for key in holding.keys.get("attempts", ()))
        # This also refuses a manifest that is damaged, or that a later release wrote.
        replies = self._own_replies(list(manifests))
        unnamed = {replies[key] for key in keys if key in replies}
        objects = list(filter(None, map(_OBJECT.fullmatch, self._listed["objects"])))
        if idle:
            unnamed = {match["hash"] for match in objects}
        if unnamed:
            folders = ("attempts", "assets", *["verdicts"] * idle)
            naming = (key for folder in folders for key in self._listed[folder])
            unnamed -= self._named_by({key for key in naming if key.endswith(".json")} - set(keys))
        in_parts = {match["hash"]: match[0] for match in objects if match[0].endswith(PARTS_SUFFIX)}
        # Parts go before their packs, so that an interrupted removal leaves none broken.
        keys += [key for content_hash, key in in_parts.items() if content_hash in unnamed]
        if idle and unnamed:
            unnamed -= self._packs_of(in_parts.keys() - unnamed)
        return keys + sorted(set(map(object_key, unnamed)).intersection(self._listed["objects"]))

    def _work_tree_values(self, going: Collection[Holding]) -> list[str]:
        """A run's corpus and cases are assets of no commit; they go with the run's other values."""
        runs: dict[str, set[str]] = defaultdict(set)
        for holding in going:
            runs[holding.suite] |= {
                PurePosixPath(key).stem for key in holding.keys.get("assets", ())
            }
        values = filter(None, map(_WORK_TREE_VALUE.fullmatch, self._listed["assets"]))
        return [match[0] for match in values if match["run"] in runs[match["suite"]]]

    def _own_replies(self, manifest_keys: Sequence[str]) -> dict[str, str]:
        with ThreadPoolExecutor(_READERS) as readers:
            read = readers.map(lambda key: read_document(self._store, key, Manifest), manifest_keys)
            return {
                key: manifest.replies
                for key, manifest in zip(manifest_keys, read, strict=True)
                if manifest and manifest.errors < manifest.requests
            }

    def _named_by(self, keys: Iterable[str]) -> set[str]:
        """Any text that looks like a hash counts, so fields added later are covered too."""
        with ThreadPoolExecutor(_READERS) as readers:
            hashes = readers.map(lambda key: _HASH.findall(self._store.get(key) or b""), keys)
            return {content_hash.decode() for found in hashes for content_hash in found}

    def _packs_of(self, hashes: Iterable[str]) -> set[str]:
        def packs(content_hash: str) -> Collection[str]:
            parts = Parts.read(self._store, content_hash)
            return parts.packs if parts else ()

        with ThreadPoolExecutor(_READERS) as readers:
            return {pack for found in readers.map(packs, hashes) for pack in found}


def remove_keys(store: Store, keys: Sequence[str], advance: Advance) -> None:
    for key in keys:
        store.delete(key)
        advance(1)
    if isinstance(store, FolderStore):
        # Only the folders of single commits: a run in progress may be about to use the others.
        folders = {parent for key in keys for parent in PurePosixPath(key).parents}
        for folder in sorted(folders, reverse=True):
            shared_levels = 1 if folder.parts[:1] == ("reports",) else 2
            if any(re.fullmatch(_COMMIT, part) for part in folder.parts[shared_levels:]):
                with suppress(OSError):
                    (store.root / folder).rmdir()
