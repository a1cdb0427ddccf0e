"""One target's upload, from the login to an index that holds the corpus."""

import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from rag_eval_pipeline.errors import ConfigError, TargetError, some_of
from rag_eval_pipeline.records import Document, IndexOrigin
from rag_eval_pipeline.store.documents import encode_document
from rag_eval_pipeline.targets.base import Preparation, TargetContext
from rag_eval_pipeline.targets.calls.transport import LOOPBACK
from rag_eval_pipeline.targets.uploads.destination import Destination, IndexStatus, Surroundings
from rag_eval_pipeline.targets.uploads.history import Unindexed, UploadHistoryFile
from rag_eval_pipeline.targets.uploads.http_ingest import HttpIngest
from rag_eval_pipeline.targets.uploads.indexing import Expected, IndexGauge, await_index
from rag_eval_pipeline.targets.uploads.nextcloud import NextcloudNotes
from rag_eval_pipeline.targets.uploads.options import AnyUpload
from rag_eval_pipeline.targets.uploads.reconcile import Reconciler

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
        self._used = False
        # Why the index is not known to hold the whole corpus, if it is not.
        self.doubt: str | None = None

    def greet(self) -> str | None:
        self._used = True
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
            # Its index may be new, and still filling with what was uploaded before.
            history.unindexed.created = True
        reconciler = Reconciler(destination, file, self._context.progress)
        plan = self._loop.run(partial(reconciler.run, documents, plan))
        self._held = plan.held
        created = len(reconciler.created) if reconciler.ended_by_creating else 0
        size = self._loop.run(destination.size) if before else count
        expected = Expected(size, created, history.unindexed, before)
        self.doubt = doubt = self._await_index(gauge, expected)
        if doubt is None or (self._options.wait and before):
            # Having waited it out once, later runs need not.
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
                # They compete with the corpus for places in the results.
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
        if self._used:
            self._used = False
            self._loop.run(self._destination.transport.close)

    def _await_index(self, gauge: IndexGauge, expected: Expected) -> str | None:
        options = self._options
        if not options.wait:
            return None if gauge.prompt and gauge.read() is None else "'wait' is turned off."
        if expected.before is None and options.scan_interval and expected.unindexed != Unindexed():
            with self._context.progress.task("Giving the target time to index"):
                time.sleep(options.scan_interval)
        return await_index(gauge, expected, options.index_timeout, self._context.progress)
