"""One upload: it looks at what is there and makes the missing changes, until none is left."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from rag_eval_pipeline.errors import ConfigError, TargetError, counted, some_of
from rag_eval_pipeline.progress import Advance, Progress
from rag_eval_pipeline.records import Document, IndexOrigin
from rag_eval_pipeline.retries import backoff_after
from rag_eval_pipeline.store.documents import encode_document
from rag_eval_pipeline.targets.base import Preparation, TargetContext
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.transport import LOOPBACK
from rag_eval_pipeline.targets.uploads.destination import (
    Destination,
    IndexStatus,
    Removal,
    Surroundings,
    UploadHistoryFile,
    UploadPlan,
)
from rag_eval_pipeline.targets.uploads.http_ingest import HttpIngest
from rag_eval_pipeline.targets.uploads.indexing import Expected, IndexGauge, Unindexed, await_index
from rag_eval_pipeline.targets.uploads.nextcloud import NextcloudNotes
from rag_eval_pipeline.targets.uploads.options import AnyUpload

DESTINATIONS: dict[str, type[Destination[Any]]] = {"nextcloud": NextcloudNotes, "http": HttpIngest}


class Upload:
    """Constructing one reads its credentials, and contacts nothing."""

    def __init__(
        self, options: AnyUpload, context: TargetContext, surroundings: Surroundings
    ) -> None:
        self._options = options
        self._context = context
        self._loop = surroundings.loop
        self._launched = surroundings.launched
        self._destination = DESTINATIONS[options.type](options, surroundings)
        self._held: Mapping[str, str] | None = None
        # Why the index is not known to hold the whole corpus, if it is not.
        self.doubt: str | None = None

    def greet(self) -> str | None:
        return self._loop.run(self._destination.greet)

    def run(
        self, documents: Iterable[Document] | None, index_status: IndexStatus | None
    ) -> Preparation:
        destination, commit = self._destination, self._context.commit
        count = 0
        for document in documents or ():
            destination.want(document)
            count += 1
        if documents is None or not count:
            raise ConfigError("The target has 'upload'.", "Add a 'corpus' to the suite.")
        self.greet()
        is_local = urlsplit(self._options.url).hostname in LOOPBACK
        file = UploadHistoryFile(self._context.store, destination.place(), is_local)
        destination.history = history = file.history
        if file.may_be_stale and not self._launched:
            history.built_by = None
            destination.distrust_history()
        same_builder = commit.reproducible and history.built_by == commit.key
        gauge = destination.gauge(index_status)
        before = gauge.read() if self._options.wait else None
        indexed = before.documents if before else None
        destination.begin(same_builder, None if before and before.pending else indexed)
        plan = self._loop.run(destination.survey)
        from_nothing = not plan.held or (self._launched and indexed == 0)
        unseen = len(plan.held) if indexed is None and not destination.lists else 0
        history.built_by = commit.key if from_nothing or same_builder else None
        if self._launched:
            # A launched system may still be filling a new index with earlier uploads.
            history.unindexed.created = True
        reconciler = Reconciler(destination, file, self._context.progress)
        plan = self._loop.run(partial(reconciler.run, documents, plan))
        self._held = plan.held
        created = len(reconciler.created) if reconciler.ended_by_creating else 0
        size = self._loop.run(destination.size) if before else count
        expected = Expected(size, created, history.unindexed, before)
        self.doubt = doubt = self._await_index(gauge, expected)
        if doubt is None or (self._options.wait and before):
            # This run has waited for these changes, so later runs need not.
            history.unindexed = Unindexed()
        history.built_by = None if doubt else history.built_by
        file.save()
        warnings = [f"Some documents may not have been indexed yet. {doubt}"] if doubt else []
        if unseen:
            self.doubt = (
                f"{unseen:,} documents were sent earlier, and nothing shows that the target still "
                "has them. Add 'list' or 'status.documents' under 'upload'."
            )
            warnings.append(self.doubt)
        index: IndexOrigin = "unknown"
        if history.built_by and not self.doubt:
            index = "built" if from_nothing else "verified"
        ids = dict(sorted(plan.held.items()))
        return Preparation(
            index=index,
            ids=None if destination.keeps_ids else ids,
            counts={
                "created": len(reconciler.created),
                "updated": len(reconciler.updated),
                "removed": len(reconciler.removed),
                "unchanged": count - len(reconciler.created | reconciler.updated),
                # Other documents compete with the corpus for places in the results.
                **({"others": size - count} if size > count else {}),
            },
            exports={destination.export_name: encode_document(destination.exported(ids))},
            warnings=[*plan.warnings, *warnings],
        )

    def confirm(self) -> None:
        if self._held is None:
            return
        now = self._loop.run(self._destination.survey).held
        if changed := [id_ for id_, remote_id in self._held.items() if now.get(id_) != remote_id]:
            raise TargetError(
                f"{len(changed):,} uploaded documents were changed or removed while the target "
                f"was asked: {some_of(changed)}. The replies were discarded.",
                "Run again, and keep runs with different corpora from sharing a destination.",
            )

    def close(self) -> None:
        if self._destination.transport.is_open:
            self._loop.run(self._destination.transport.close)

    def _await_index(self, gauge: IndexGauge, expected: Expected) -> str | None:
        options = self._options
        if not options.wait:
            return None if gauge.prompt and gauge.read() is None else "'wait' is turned off."
        if expected.before is None and options.scan_interval and expected.unindexed != Unindexed():
            with self._context.progress.task("Giving the target time to index"):
                time.sleep(options.scan_interval)
        return await_index(gauge, expected, options.index_timeout, self._context.progress)


# A document's id, and one try at changing it.
_Change = tuple[str, Callable[[], Awaitable[None]]]
_SAVE_EVERY_S = 5
# With these statuses, the request was turned away before anything was done.
_NO_EFFECT = (408, 425, 429)


class Reconciler:
    """Makes the changes of a plan and surveys again, in rounds."""

    def __init__(
        self, destination: Destination[Any], file: UploadHistoryFile, progress: Progress
    ) -> None:
        self._destination = destination
        self._file = file
        self._progress = progress
        self._saved = time.monotonic()
        # By document: failures for good, and those that the next look may settle.
        self._refused: dict[str, Fault] = {}
        self._unsure: dict[str, Fault] = {}
        self._unsure_in_a_row = 0
        # A listing may lag, or be misread. What was accepted is not sent again because of that.
        self._accepted: set[str] = set()
        self.created: set[str] = set()
        self.updated: set[str] = set()
        self.removed: set[Removal] = set()
        # Whether something was created after the last update.
        self.ended_by_creating = False

    async def run(self, documents: Iterable[Document], plan: UploadPlan) -> UploadPlan:
        """Returns the plan once it has nothing left to do. Raises if some changes keep failing."""
        options, stalls = self._destination.options, 0
        with self._progress.task("Uploading", len(_outstanding(plan))) as advance:
            try:
                while todo := _outstanding(plan) - self._refused.keys():
                    if stalls > options.retries or self._destination.caller.gave_up:
                        break
                    await self._round(documents, plan, advance)
                    if self._destination.caller.gave_up:
                        break
                    if self._unsure or stalls:
                        await asyncio.sleep(self._pause(stalls))
                    plan = await self._destination.survey()
                    advance(len(self._unsure.keys() - _outstanding(plan)))
                    left = _outstanding(plan) - self._refused.keys()
                    stalls = 0 if len(left) < len(todo) else stalls + 1
                    self._unsure = {id_: self._unsure[id_] for id_ in left & self._unsure.keys()}
            finally:
                self._file.save()
        if _outstanding(plan) or self._destination.caller.gave_up:
            raise self._failure(plan)
        return plan

    async def _round(
        self, documents: Iterable[Document], plan: UploadPlan, advance: Advance
    ) -> None:
        destination, unindexed = self._destination, self._file.history.unindexed
        unindexed.created |= bool(plan.create)
        unindexed.updated |= bool(plan.update)
        unindexed.removed |= bool(plan.remove)
        # Written first, so that a run that is killed is known to have left changes behind.
        self._file.save()
        self._unsure_in_a_row = 0
        # Where there is no way to update, a document is removed and then created.
        replaced = plan.create & {removal.document_id for removal in self.removed} - self.created
        self.created |= plan.create - replaced - self.updated
        self.updated |= replaced | plan.update.keys() - self.created
        self.removed = {removal for removal in self.removed if removal.document_id not in replaced}
        self.removed.update(plan.remove)
        if plan.create or plan.update:
            self.ended_by_creating = bool(plan.create) and self.updated.isdisjoint(plan.create)
        removals = (
            (removal.document_id, partial(destination.remove, removal)) for removal in plan.remove
        )
        updates = (
            (document.id, partial(destination.update, document, plan.update[document.id]))
            for document in (documents if plan.update else ())
            if document.id in plan.update
        )
        creations = (
            (document.id, partial(destination.create, document))
            for document in (documents if plan.create else ())
            if document.id in plan.create and document.id not in self._accepted
        )

        def was_updated(id_: str) -> None:
            del plan.update[id_]
            advance(1)

        def was_created(id_: str) -> None:
            self._accepted.add(id_)
            plan.create.remove(id_)
            advance(1)

        await self._apply(removals, lambda _: advance(1), repeatable=True)
        await self._apply(updates, was_updated, repeatable=True)
        await self._apply(creations, was_created, repeatable=destination.repeatable)

    async def _apply(
        self, changes: Iterable[_Change], succeeded: Callable[[str], None], repeatable: bool
    ) -> None:
        caller, options = self._destination.caller, self._destination.options

        def worth_trying() -> Iterator[_Change]:
            for change in changes:
                if caller.gave_up or self._unsure_in_a_row >= options.give_up_after:
                    return
                if change[0] not in self._refused:
                    yield change

        async def work(change: _Change) -> Fault | None:
            return await caller.call(partial(_try, change[1], repeatable))

        def done(change: _Change, fault: Fault | None) -> None:
            id_ = change[0]
            if fault is None:
                self._unsure_in_a_row = 0
                self._unsure.pop(id_, None)
                succeeded(id_)
            elif not repeatable and _may_have_worked(fault):
                self._unsure_in_a_row += 1
                self._unsure[id_] = fault
            else:
                self._refused[id_] = fault
            if time.monotonic() - self._saved > _SAVE_EVERY_S:
                self._file.save()
                self._saved = time.monotonic()

        pending = worth_trying()
        # One goes alone, so that wrong credentials are tried just once.
        if first := next(pending, None):
            await caller.each([first], work, done)
        await caller.each(pending, work, done)

    def _pause(self, stalls: int) -> float:
        """Also lets a request that timed out finish, so that the next look sees its effect."""
        options = self._destination.options
        asked = max((fault.retry_after or 0 for fault in self._unsure.values()), default=0)
        return float(
            max(backoff_after(options.backoff, stalls), min(asked, options.max_retry_after))
        )

    def _failure(self, plan: UploadPlan) -> TargetError:
        missing = sorted(plan.create | plan.update.keys())
        total = len(plan.held.keys() | self.created | self.updated)
        ids = missing or sorted(removal.document_id for removal in plan.remove)
        faults = self._refused | self._unsure
        fault = self._destination.caller.gave_up or next(
            (faults[id_] for id_ in ids if id_ in faults), None
        )
        if not ids and fault:
            return fault
        what = (
            f"{len(ids):,} of {counted(total, 'document')} could not be uploaded"
            if missing
            else f"{len(ids):,} documents that do not belong to the corpus could not be removed"
        )
        why = fault.cause if fault else "The target accepted the requests, and does not show them"
        return TargetError(
            f"{what}: {some_of(ids)}. {why.rstrip('.')}.",
            f"{fault.remedy if fault else ''} The next run sends only what is missing.".strip(),
        )


async def _try(change: Callable[[], Awaitable[None]], repeatable: bool) -> Fault | None:
    """A fault is returned, and so not retried, where a second try could leave a duplicate."""
    try:
        await change()
    except Fault as fault:
        if repeatable or not _may_have_worked(fault):
            raise
        return fault
    return None


def _may_have_worked(fault: Fault) -> bool:
    return fault.kind in ("transient", "timeout") and fault.status not in _NO_EFFECT


def _outstanding(plan: UploadPlan) -> set[str]:
    return {*plan.create, *plan.update, *(removal.document_id for removal in plan.remove)}
