"""What the store remembers about one place that documents are uploaded to."""

from contextlib import suppress

import msgspec
import platformdirs

from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.local_files import write_whole
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, read_document


class Sent(msgspec.Struct, array_like=True, gc=False):
    owners: list[str]
    remote_id: str | None = None
    # Of the request. Empty from before it is sent until its reply has come.
    digest: str = ""


class Unindexed(msgspec.Struct):
    """Kinds of change that were made, and that the index has not been seen to take in."""

    created: bool = False
    updated: bool = False
    removed: bool = False


class UploadHistory(msgspec.Struct):
    format: int = FORMAT
    # Without a record, what is already there may have arrived a moment ago.
    unindexed: Unindexed = msgspec.field(default_factory=lambda: Unindexed(created=True))
    # The commit that was running whenever any of the documents was indexed.
    built_by: str | None = None
    # Only for places that cannot tell by themselves which documents are ours.
    documents: dict[str, Sent] = {}


class UploadHistoryFile:
    """The history is true only if every upload to the place went through this very file.

    A bucket is shared by all who upload. A folder is not: CI gives each branch a copy, and each
    developer has their own. So a folder's history is believed only of a system on this machine,
    and only if the machine's own note, kept outside any store or CI cache, names it as the newest.
    """

    def __init__(self, store: Store, place: object, is_local: bool) -> None:
        self._store = store
        self._key = f"uploads/{digest(place)[:16]}.json"
        self._note = platformdirs.user_state_path("rag-eval") / self._key.removesuffix(".json")
        stored = read_document(store, self._key, UploadHistory)
        self.history = stored or UploadHistory()
        self._saved = digest(stored)
        self.may_be_stale = not (store.is_shared or (is_local and self._noted() == self._saved))

    def save(self) -> None:
        if (now := digest(self.history)) == self._saved:
            return
        # Until it left an outbox, other machines would believe the history that it replaces.
        if problem := self._store.unpublished():
            raise StoreError(f"The upload cannot be recorded. {problem}")
        self._store.put_rebuildable(self._key, msgspec.json.encode(self.history))
        self._saved = now
        with suppress(OSError):
            write_whole(self._note, now.encode())

    def _noted(self) -> str | None:
        with suppress(OSError):
            return self._note.read_text()
        return None
