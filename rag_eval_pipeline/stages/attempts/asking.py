"""Makes one attempt: asks the target for every case, and stores the replies as they came."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from typing import Self

from msgspec.structs import replace

from rag_eval_pipeline.credentials import redact, redact_record, redact_reply
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.inputs.filters import with_filtered_fields
from rag_eval_pipeline.llm.chat import ChatRequest, Completion, read_prose
from rag_eval_pipeline.llm.model import LanguageModel, answering_request
from rag_eval_pipeline.metrics.judged import retrieved_texts
from rag_eval_pipeline.metrics.scoring import UNWRITTEN
from rag_eval_pipeline.records import Document, Outcome, Reply, Request, digest
from rag_eval_pipeline.stages.attempts.replies import Slot, slot_of, translation_of
from rag_eval_pipeline.stages.attempts.system import System
from rag_eval_pipeline.stages.suite.suite import Suite
from rag_eval_pipeline.stages.workspace import Archive, Workspace
from rag_eval_pipeline.store.attempts import (
    Addition,
    Journal,
    Manifest,
    stored_manifests,
    write_manifest,
)
from rag_eval_pipeline.store.documents import unique_name
from rag_eval_pipeline.store.parts import Series


def requests_for(suite: Suite) -> list[Request]:
    """Cases that are worded alike share one request. A follow-up is also asked alone."""
    asked, recorded = suite.cases, suite.plan.recorded
    if suite.plan.config.follow_ups == "both" and not recorded:
        asked = [*asked, *(replace(case, history=()) for case in asked if case.history)]
    requests: dict[Slot, Request] = {}
    for repeat in range(suite.plan.repeats):
        for case in asked:
            request = Request.of(case, repeat)
            requests.setdefault(slot_of(request, suite.plan.by_case_id), request)
    return list(requests.values())


class Asking:
    """One attempt, from its first request to its manifest."""

    def __init__(
        self,
        workspace: Workspace,
        suite: Suite,
        commit: Commit,
        system: System,
        addition: Addition | None = None,
    ) -> None:
        self.workspace = workspace
        self.archive = workspace.open_archive()
        self.suite = suite
        self.commit = commit
        self.system = system
        self.addition = addition
        self.finished = stored_manifests(self.archive.store, suite.plan.name, commit.key)
        self.id = unique_name(after=[attempt.id for attempt in self.finished])
        self.by_id = suite.plan.by_case_id
        self.outcomes: dict[Slot, Outcome] = {}

    def make(self, wanted: Sequence[Request], warnings: Sequence[str]) -> Manifest:
        workspace, system, started = self.workspace, self.system, datetime.now(UTC)
        prepared, recorded = system.prepare(), system.target.recorded
        ids = None if prepared.ids is None else self.archive.put(sorted(prepared.ids.items()))
        requests = {slot_of(request, self.by_id): request for request in wanted}
        # A limited run must not use up the replies that an unfinished full one is waiting with.
        resumable = self.commit.reproducible and not recorded and not self.suite.limited
        # Nor may a monitoring run take over the replies of another hour.
        resumable &= not workspace.options.monitor
        journal = self._journal(ids) if resumable else None
        resumed = self._resume(journal, requests) if journal else set()
        due = [request for slot, request in requests.items() if slot not in self.outcomes]
        changed = self._ask(due, journal)
        try:
            if changed:
                raise changed
            system.target.confirm()
        except Exception:
            # Replies from a system that changed meanwhile must not be resumed either.
            if journal:
                journal.discard({self.id, *resumed})
            raise
        outcomes = [
            self.outcomes.get(slot) or Outcome(request, error="the target gave no outcome")
            for slot, request in requests.items()
        ]
        limited = self.suite.limited or self.addition is not None
        manifest = Manifest(
            id=self.id,
            suite=self.suite.plan.name,
            commit=self.commit.key,
            started=started,
            finished=datetime.now(UTC),
            fingerprint=system.fingerprint(),
            target=system.settings,
            k=system.k,
            corpus=system.read_corpus(),
            cases=self.suite.content,
            id_mapping=ids,
            replies=_put_replies(self.archive, self.suite, outcomes, limited),
            keyed_by_case_id=self.by_id,
            requests=len(outcomes),
            errors=self._failed_cases(outcomes),
            binding=prepared.binding,
            index=prepared.index,
            limited=limited,
            fresh=workspace.options.fresh and self.addition is None,
            resumed=tuple(sorted(resumed)),
            warnings=tuple(map(redact, (*prepared.warnings, *warnings))),
            borrowed=system.borrowed,
            addition=self.addition,
            monitor=workspace.options.monitor,
        )
        if system.sampler:
            manifest = replace(manifest, warnings=(*manifest.warnings, *system.sampler.warnings()))
        if system.writer:
            manifest = with_written_answers(
                self.archive, workspace.repository, self.suite, system.writer, manifest, outcomes
            )
        version = self.archive.format_for(manifest.corpus, manifest.replies)
        manifest = replace(manifest, format=version)
        write_manifest(self.archive.store, manifest)
        if journal:
            journal.discard({self.id, *resumed})
        return manifest

    def _failed_cases(self, outcomes: Sequence[Outcome]) -> int:
        by_id = self.by_id
        failed = {
            slot_of(outcome.request, by_id)[0] for outcome in outcomes if outcome.reply is None
        }
        asked = self.suite.cases if failed else ()
        return sum(slot_of(Request.of(case), by_id)[0] in failed for case in asked)

    def _journal(self, id_mapping: str | None) -> Journal:
        workspace = self.workspace
        # Replies hold the target's ids, so they can be resumed only under the same mapping.
        parts = [self.system.fingerprint(), id_mapping]
        # Replies to cases that were picked must not find their way into a mean.
        parts += [self.addition.kind] if self.addition else []
        # The first release saved a deployed system's replies without checking whose they were.
        system = digest([*parts, "vouched"] if self._is_verified() else parts)[:16]
        folder = workspace.config.work_folder
        return Journal(self.archive.store, folder, self.suite.plan.name, self.commit.key, system)

    def _resume(self, journal: Journal, requests: dict[Slot, Request]) -> set[str]:
        """Take over the replies of unfinished attempts; returns the attempts' ids."""
        spent = {id_ for manifest in self.finished for id_ in (manifest.id, *manifest.resumed)}
        recovered = journal.recover(leaving_out=spent)
        for outcome in recovered:
            slot = slot_of(outcome.request, self.by_id)
            if slot in requests and outcome.reply and not self.workspace.options.fresh:
                self.outcomes.setdefault(slot, outcome)
        return {outcome.asked_in for outcome in recovered}

    def _is_verified(self) -> bool:
        return self.system.prepare().binding == "verified"

    def _ask(self, requests: Sequence[Request], journal: Journal | None) -> RagEvalError | None:
        """Returns the error, if the system was seen to change meanwhile."""
        target, progress = self.system.target, self.workspace.progress
        with ExitStack() as stack:
            again = f" again, at {self.commit.key[:10]}" * bool(self.addition)
            title = f"Asking {self.suite.plan.name}{again}"
            advance = stack.enter_context(progress.task(title, len(requests)))
            record = stack.enter_context(journal.recording(self.id)) if journal else None
            voucher = None
            if self._is_verified():
                voucher = stack.enter_context(Voucher(target.is_unchanged, record))
                record = voucher.add

            def deliver(outcome: Outcome) -> None:
                kept = outcome.reply and with_filtered_fields(
                    outcome.reply, outcome.request.filters
                )
                reply, error = redact_reply(kept), redact_record(outcome.error)
                outcome = replace(outcome, reply=reply, error=error, asked_in=self.id)
                self.outcomes[slot_of(outcome.request, self.by_id)] = outcome
                if record:
                    record(outcome)
                advance(1)

            if requests:
                target.ask(requests, deliver)
        return voucher.change if voucher else None


def _put_replies(archive: Archive, suite: Suite, outcomes: Iterable[Outcome], limited: bool) -> str:
    """Replies to a few cases are stored whole: reading them should not take every passage."""
    return archive.put(outcomes, None if limited else Series.of_replies(suite.plan.name))


_NO_TEXT = RagEvalError(
    "its sources have no text, and the corpus does not hold them.",
    "Map the sources' text, or give the suite a 'corpus'.",
)
# What the built-in prompt asks for when the documents hold no answer.
_DECLINED = "i don't know"


def with_written_answers(
    archive: Archive,
    repository: Repository | None,
    suite: Suite,
    model: LanguageModel,
    attempt: Manifest,
    outcomes: Sequence[Outcome],
) -> Manifest:
    """The attempt, with an answer in each reply that had none. A target's own is never replaced."""
    silent = {
        place: outcome.reply
        for place, outcome in enumerate(outcomes)
        if outcome.reply and outcome.reply.answer is None and not outcome.reply.abstained
    }
    if not silent:
        unused = "'write_answers' is set, but no reply lacked an answer, so none was written."
        return replace(attempt, warnings=(*attempt.warnings, unused))
    translation = translation_of(archive, repository, suite, attempt, silent.values())
    unanswered = {place: translation.apply(outcomes[place]) for place in silent}
    requests = _requests(archive, model, attempt, unanswered, translation.renames, suite.k)
    results = model.ask_all(
        [(request, read_prose) for request in requests.values()], "Writing answers"
    )
    written = dict(zip(requests, results, strict=True))
    replies = {
        place: _answered(reply, written.get(place, _NO_TEXT)) for place, reply in silent.items()
    }
    failed = sum(UNWRITTEN in reply.metadata for reply in replies.values())
    warnings = [
        f"The pipeline, not the target, wrote {len(replies) - failed:,} of {len(outcomes):,} "
        f"answers, with {model.name}, from what the target retrieved. The answer scores measure "
        "the two together."
    ]
    if cut := sum(
        isinstance(result, Completion) and result.finish == "length" for result in results
    ):
        warnings.append(f"{cut:,} written answers were cut off. Raise the model's 'max_tokens'.")
    completed = (
        replace(outcome, reply=replies.get(at, outcome.reply))
        for at, outcome in enumerate(outcomes)
    )
    return replace(
        attempt,
        replies=_put_replies(archive, suite, completed, attempt.limited),
        # So an attempt with missing answers does not pass for a complete baseline.
        errors=attempt.errors + failed,
        warnings=(*attempt.warnings, *warnings),
    )


def _requests(
    archive: Archive,
    model: LanguageModel,
    attempt: Manifest,
    outcomes: Mapping[int, Outcome],
    renames: Mapping[str, str],
    k: int,
) -> dict[int, ChatRequest]:
    @cache
    def documents() -> dict[str, Document]:
        held = archive.documents(attempt.corpus)
        return {renames.get(document.id, document.id): document for document in held}

    requests = {}
    for place, outcome in outcomes.items():
        sources = (outcome.reply or Reply()).sources or ()
        # A file's lists are used whole for ranking, and may be a thousand long.
        if texts := retrieved_texts(sources if attempt.k else sources[:k], documents):
            asked = outcome.request
            requests[place] = answering_request(
                model, "write_answers", asked.question, asked.history, texts
            )
    return requests


def _answered(reply: Reply, result: Completion | RagEvalError) -> Reply:
    if not reply.sources:
        return replace(reply, answer="", abstained=True)
    if isinstance(result, RagEvalError):
        why = f"The answer could not be written: {result}"
        return replace(reply, metadata=reply.metadata | {UNWRITTEN: why})
    declined = result.text.casefold().replace("’", "'").rstrip(".") == _DECLINED
    return replace(reply, answer=result.text, abstained=declined or None)


# Keeps another commit's replies out of the journal, when a deployment happens in mid-run.


_LOOK_EVERY_S = 1.0


class Voucher:
    """Passes a reply on only once the system has named the commit again since giving it.

    `is_unchanged` raises if the system has changed, and is False if that cannot be told now.
    """

    def __init__(
        self, is_unchanged: Callable[[], bool], record: Callable[[Outcome], None] | None
    ) -> None:
        self._is_unchanged = is_unchanged
        self._record = record
        self._waiting: deque[Outcome] = deque()
        self._stop = threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self.change: RagEvalError | None = None

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, interruption: object, *_: object) -> None:
        self._stop.set()
        self._watcher.join()
        # An attempt that finishes is confirmed as a whole.
        if interruption:
            self._vouch()

    def add(self, outcome: Outcome) -> None:
        self._waiting.append(outcome)

    def _watch(self) -> None:
        while not self._stop.wait(_LOOK_EVERY_S):
            self._vouch()

    def _vouch(self) -> None:
        count = len(self._waiting)
        try:
            if self.change or not count or not self._is_unchanged():
                return
        except RagEvalError as error:
            self.change = error
            return
        for _ in range(count):
            outcome = self._waiting.popleft()
            if self._record:
                self._record(outcome)
