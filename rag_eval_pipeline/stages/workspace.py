"""What all the suites of one run share: the configuration, the store and the repository."""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property, wraps
from pathlib import Path
from typing import Self, TypeVar, cast

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.git import Commit, Repository, resolve_commit
from rag_eval_pipeline.history.reading import History, read_history
from rag_eval_pipeline.llm.model import ModelPool
from rag_eval_pipeline.progress import SILENT, Progress
from rag_eval_pipeline.records import Case, Document
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.ledger import Ledger, Records
from rag_eval_pipeline.store.objects import Objects
from rag_eval_pipeline.store.opening import open_store

OwnerT = TypeVar("OwnerT")
OpenedT = TypeVar("OpenedT")


def once(method: Callable[[OwnerT], OpenedT]) -> Callable[[OwnerT], OpenedT]:
    """For a method that opens something: later calls return what the first one opened."""
    key = f"result of {method.__qualname__}"

    @wraps(method)
    def remembered(owner: OwnerT) -> OpenedT:
        if key not in vars(owner):
            vars(owner)[key] = method(owner)
        return cast(OpenedT, vars(owner)[key])

    return remembered


class Archive(Objects):
    """The store's objects. It keeps the golden sets, and the corpora's ids, that it has read."""

    def __init__(self, store: Store, scratch: Path) -> None:
        super().__init__(store, scratch)
        self._cases: dict[str, list[Case]] = {}
        self._document_ids: dict[str, set[str]] = {}

    def put_cases(self, cases: list[Case]) -> str:
        """Store them, and return their hash."""
        content = self.put(cases)
        self._cases[content] = cases
        return content

    def cases(self, content: str) -> list[Case]:
        if content not in self._cases:
            self._cases[content] = list(self.get(content, Case))
        return self._cases[content]

    def documents(self, corpus: str | None) -> Iterable[Document]:
        """A stored corpus, streamed afresh each time that it is iterated."""
        return self.get(corpus, Document) if corpus else ()

    def document_ids(self, corpus: str) -> set[str]:
        if corpus not in self._document_ids:
            self._document_ids[corpus] = {document.id for document in self.documents(corpus)}
        return self._document_ids[corpus]


def find_repository(config: Config) -> Repository | None:
    folder = config.home / Path(config.repo).expanduser()
    repository = Repository.find(folder) if folder.is_dir() else None
    if repository is None and config.repo != ".":
        raise ConfigError(
            f"'repo' points at {folder}, which is not in a git repository.",
            "Correct it, or leave it out.",
        )
    return repository


class Workspace:
    """Nothing is opened until a method asks for it. Leaving the `with` block closes it all."""

    def __init__(
        self, config: Config, options: RunOptions | None = None, progress: Progress = SILENT
    ) -> None:
        self.config = config
        self.options = options or RunOptions()
        self.progress = progress
        self.cleanup = ExitStack()
        self.model_pool = ModelPool(config.folder, self.open_store, progress)
        self.cleanup.callback(self.model_pool.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cleanup.close()

    @once
    def open_store(self) -> Store:
        return open_store(self.config)

    @once
    def open_archive(self) -> Archive:
        return Archive(self.open_store(), self.new_scratch())

    @cached_property
    def repository(self) -> Repository | None:
        return find_repository(self.config)

    @cached_property
    def work_tree(self) -> Commit:
        return resolve_commit(self.repository, None)

    def commit(self, ref: str | None = None) -> Commit:
        """The commit that `ref` names; by default the run's."""
        ref = ref or self.options.commit
        return resolve_commit(self.repository, ref) if ref else self.work_tree

    def history(self, suite: str, records: Records | None = None) -> History:
        """The suite's history, as the ledger has it at this moment."""
        ledger = Ledger(self.open_store(), suite, records)
        return read_history(self.config, self.repository, ledger, self.open_archive())

    def required_repository(self) -> Repository:
        if self.repository is None or self.work_tree.sha is None:
            raise ConfigError(
                "There is no git history here.", "Point 'repo' at the system's repository."
            )
        return self.repository

    def commit_holds(self, commit: Commit, path: Path) -> bool:
        """Whether the file or folder is tracked in that commit."""
        name = self.repository.relative(path) if self.repository else None
        if self.repository is None or name is None or commit.sha is None:
            return False
        return bool(self.repository.run("ls-tree", "--full-tree", commit.sha, "--", name))

    def new_scratch(self) -> Path:
        folder = tempfile.TemporaryDirectory(prefix="rag-eval-", ignore_cleanup_errors=True)
        return Path(self.cleanup.enter_context(folder)).resolve()
