"""What every kind of target offers to the pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.progress import Progress
from rag_eval_pipeline.records import Binding, Document, IndexOrigin, Outcome, Request
from rag_eval_pipeline.store.base import Store

OptionsT = TypeVar("OptionsT", bound=Options)
Deliver = Callable[[Outcome], None]


@dataclass(frozen=True)
class SamplingRequest:
    """A target's request that the evaluator's language model write something for it."""

    # Pairs of a role, "user" or "assistant", and its text.
    messages: tuple[tuple[str, str], ...]
    system: str | None = None
    max_tokens: int = 500


@dataclass(frozen=True)
class SampledText:
    text: str
    model: str


@dataclass(frozen=True)
class TargetContext:
    """Where and for which commit a target runs."""

    suite: str
    commit: Commit
    repository: Repository | None
    # Paths in the options are relative to this folder.
    folder: Path
    # Private to this target, and removed after `close`.
    scratch: Path
    k: int
    store: Store
    progress: Progress
    # Blocks until the model has answered. None where no model is configured.
    sampler: Callable[[SamplingRequest], SampledText] | None = None


@dataclass(frozen=True)
class Preparation:
    """What is known once a target is ready to be asked."""

    binding: Binding = "asserted"
    index: IndexOrigin = "unknown"
    # Document id to the target's id. None: the target uses the corpus's ids.
    ids: Mapping[str, str] | None = None
    # Whether the replies would be the same whichever commit was named.
    from_work_tree: bool = False
    # Counts worth showing, such as {"chunks": 120} or {"created": 3, "unchanged": 47}.
    counts: Mapping[str, int] = field(default_factory=dict)
    # File name to content, published as exports/<suite>/<name> in the store.
    exports: Mapping[str, bytes] = field(default_factory=dict)
    warnings: Sequence[str] = ()


class Target(ABC, Generic[OptionsT]):
    """A system under test. Calls come in the order check, prepare, ask, confirm, close.

    Constructing one does no work. `close` is always called, whatever failed before. For example:

        class Echo(Target[Options]):
            options_type = Options

            def prepare(self, documents):
                return Preparation("asserted")

            def ask(self, requests, deliver):
                for request in requests:
                    deliver(Outcome(request, Reply(answer=request.question)))
    """

    options_type: ClassVar[type[Options]]
    needs_corpus: ClassVar[bool] = False
    # Replies made elsewhere: found by case id, used whole whatever k is, and never resumed.
    recorded: ClassVar[bool] = False
    # The options are the system itself, so a tracked configuration is read at the commit.
    options_from_commit: ClassVar[bool] = False

    def __init__(self, options: OptionsT, context: TargetContext) -> None:
        self.options = options
        self.context = context

    @classmethod
    def expand(cls, given: Mapping[str, Any]) -> Mapping[str, Mapping[str, Any]]:
        """Split options that describe several systems: a suffix for each suite, to its options."""
        return {"": given}

    @classmethod
    def follows_commit(cls, options: OptionsT) -> bool:
        """Whether it can be made to stand for any commit, not only for the one now deployed."""
        return True

    @classmethod
    def sends_case_id(cls, options: OptionsT) -> bool:
        """Whether the system is told the case's id, so that cases worded alike are asked apart."""
        return False

    def replayed_turns(self, request: Request) -> int:
        """How many calls put the request's history into the system before it is asked."""
        return 0

    @property
    def calls_per_request(self) -> int:
        """What one request costs when nothing fails."""
        return 0 if self.recorded else 1

    @property
    def carries_k(self) -> bool:
        """Whether the system is told how many results to return. Known after `prepare`."""
        return True

    def settings(self) -> dict[str, Any]:
        """All that shapes the replies, as JSON with no variable's value.

        It is fingerprinted, and stored with a digest in place of each command.
        """
        return self.options.model_dump(mode="json")

    def check(self) -> None:
        """Raise for what is wrong before any work: a missing file, variable or extra."""

    def check_requests(self, requests: Iterable[Request]) -> None:
        """Raise for a request that the options alone show cannot be sent whole."""

    @abstractmethod
    def prepare(self, documents: Iterable[Document] | None) -> Preparation:
        """Start the system and give it the corpus, which can be iterated more than once."""

    @abstractmethod
    def ask(self, requests: Sequence[Request], deliver: Deliver) -> None:
        """Deliver one outcome for each request, as soon as it is known and one at a time.

        A request that fails is an outcome with an error, not an exception.
        """

    def is_unchanged(self) -> bool:
        """A quick `confirm`, from another thread, while a verified system is asked.

        False means that it cannot be told just now.
        """
        return False

    def confirm(self) -> None:
        """Raise if the system may have changed while it was asked; its replies are then void."""

    def close(self) -> None:
        """Stop whatever `prepare` started."""
