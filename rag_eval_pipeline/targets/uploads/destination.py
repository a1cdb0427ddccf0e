"""What a place that takes documents offers to the reconciler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from rag_eval_pipeline.records import Document
from rag_eval_pipeline.targets.calls.caller import Caller
from rag_eval_pipeline.targets.calls.event_loop import EventLoop
from rag_eval_pipeline.targets.calls.transport import HttpTransport
from rag_eval_pipeline.targets.uploads.history import UploadHistory
from rag_eval_pipeline.targets.uploads.indexing import IndexGauge
from rag_eval_pipeline.targets.uploads.options import UploadOptions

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
    # The variable with the target's token, if it may be sent to that URL.
    token_env_for: Callable[[str], str | None]
    loop: EventLoop


@dataclass(frozen=True)
class Removal:
    document_id: str
    remote_id: str


@dataclass
class Plan:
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
    @abstractmethod
    def repeatable(self) -> bool:
        """Whether creating a document twice leaves just one."""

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
    async def survey(self) -> Plan: ...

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
