"""A place that takes documents, and what the store remembers about it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
import platformdirs

from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.local_files import write_whole
from rag_eval_pipeline.records import Document, digest
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, read_document
from rag_eval_pipeline.targets.calls import Caller, EventLoop
from rag_eval_pipeline.targets.transport import HttpTransport
from rag_eval_pipeline.targets.uploads.indexing import IndexGauge, Unindexed
from rag_eval_pipeline.targets.uploads.options import UploadOptions


class Sent(msgspec.Struct, array_like=True, gc=False):
    """What is known of one document that was uploaded."""

    owners: list[str]
    remote_id: str | None = None
    # A digest of the request. It is empty while the request is under way.
    digest: str = ""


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
        # While the new history waited in an outbox, other machines would believe the old one.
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


OptionsT = TypeVar("OptionsT", bound=UploadOptions)
# Calls the MCP tool of that name; None where the server has none.
IndexStatus = Callable[[str], Mapping[str, Any] | None]


@dataclass(frozen=True)
class Surroundings:
    """What an upload needs to know of its target."""

    owner: str
    # {port}, {commit} and the like.
    values: Mapping[str, str]
    launched: bool
    # The target's own address, as written.
    target_url: str | None
    # The variable with the target's token, if it may be sent to the upload's URL.
    token_env: str | None
    loop: EventLoop


@dataclass(frozen=True)
class Removal:
    document_id: str
    remote_id: str


@dataclass
class UploadPlan:
    """What is left to do. Each document of the corpus is in `held`, `create` or `update`."""

    held: dict[str, str] = field(default_factory=dict)
    create: set[str] = field(default_factory=set)
    update: dict[str, str] = field(default_factory=dict)
    remove: list[Removal] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Destination(ABC, Generic[OptionsT]):
    """Constructing one reads its credentials. `create`, `update` and `remove` make one try."""

    export_name: ClassVar[str]

    def __init__(self, options: OptionsT, surroundings: Surroundings) -> None:
        self.options = options
        self.surroundings = surroundings
        self.transport = HttpTransport(options, self.headers())
        self.caller = Caller(options)
        self.history = UploadHistory()

    @abstractmethod
    def headers(self) -> dict[str, str]: ...

    @abstractmethod
    def place(self) -> object:
        """Identifies where the documents go, from one run to the next."""

    @property
    def repeatable(self) -> bool:
        """Whether creating a document twice leaves just one."""
        return False

    @abstractmethod
    async def greet(self) -> str | None:
        """Try the address and the credentials with one harmless request, and say what was found.

        None where there is no such request.
        """

    @abstractmethod
    def want(self, document: Document) -> None:
        """Called for every document of the corpus, before the first survey."""

    def distrust_history(self) -> None:
        """Called after the last `want` if documents may have changed without the history."""

    def begin(self, same_builder: bool, indexed: int | None) -> None:
        """Called after the last `want`. `same_builder`: this commit sent what is there."""

    @property
    def lists(self) -> bool:
        """Whether a survey looks at what is there, and does not just go by the history."""
        return True

    @abstractmethod
    async def survey(self) -> UploadPlan: ...

    @abstractmethod
    async def create(self, document: Document) -> None: ...

    @abstractmethod
    async def update(self, document: Document, remote_id: str) -> None: ...

    @abstractmethod
    async def remove(self, removal: Removal) -> None: ...

    @abstractmethod
    async def size(self) -> int:
        """How many documents the index should come to hold, other people's included."""

    @abstractmethod
    def gauge(self, index_status: IndexStatus | None) -> IndexGauge: ...

    def exported(self, ids: Mapping[str, str]) -> Mapping[str, object]:
        return ids

    @property
    def keeps_ids(self) -> bool:
        """Whether the target returns the corpus's own ids."""
        return False
