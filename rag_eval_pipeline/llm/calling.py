"""Calls a provider within its limits: concurrency, retries, the budget, and giving up."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Completion, Rejected
from rag_eval_pipeline.llm.provider import ModelOptions, Provider
from rag_eval_pipeline.retries import Retries

_COUNTS = ("calls", "replayed", "input_tokens", "output_tokens")


class Budget:
    """Counts the calls of all of a command's suites and models."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spent = 0

    def spend(self, limit: int | None) -> None:
        with self._lock:
            if limit is not None and self._spent >= limit:
                raise CallFailed(
                    f"The limit of {limit:,} model calls (max_calls) is reached.",
                    "The replies so far are recorded: run again to go on, or raise the limit.",
                    "fatal",
                )
            self._spent += 1


class Usage:
    """One model's counts. Tokens are those of real calls; a replay costs none."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()

    def add(self, **counts: int) -> None:
        with self._lock:
            self._counts.update(counts)

    def counts(self) -> dict[str, int]:
        return {name: self._counts[name] for name in _COUNTS}


_MAX_RETRY_AFTER_S = 60
# Rate limits are counted by the minute, so a busy service is given a little longer than that.
_THROTTLE_PATIENCE_S = 75
# When this many requests in a row have used up their retries, the model is down.
_GIVE_UP_AFTER = 4
# When this many in a row are rejected alike, the fault is not in the requests. A model that has
# answered is trusted for longer.
_ALIKE_AT_FIRST, _ALIKE_LATER = 5, 15


class Calling:
    """All calls to one model. Once it is found to be down, the remaining ones fail unsent."""

    def __init__(self, provider: Provider[Any], budget: Budget, usage: Usage) -> None:
        self._provider = provider
        self._options: ModelOptions = provider.options
        self._budget = budget
        self._usage = usage
        self._slots = threading.Semaphore(self._options.concurrency)
        self._lock = threading.Lock()
        self._opened = False
        self._answered = 0
        self._failed_in_a_row = 0
        # The complaints about the requests since the last reply.
        self._complaints: list[str] = []
        self._stopped = threading.Event()
        self._why_stopped = RagEvalError("The calls were interrupted.")

    def call(self, request: ChatRequest) -> Completion:
        """From any thread. Raises the last try's CallFailed."""
        with self._slots:
            try:
                completion = self._keep_trying(request)
            except CallFailed as failure:
                self._note(failure)
                raise
            with self._lock:
                self._answered += 1
                self._failed_in_a_row, self._complaints = 0, []
        return completion

    def pause(self, seconds: float) -> None:
        """Wait between two tries; `stop` ends the wait. Tests replace this."""
        self._stopped.wait(seconds)

    def stop(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        self.stop()
        if self._opened:
            self._provider.close()

    def _keep_trying(self, request: ChatRequest) -> Completion:
        options, answered = self._options, 0
        retries = Retries(
            options.retries, options.backoff, _MAX_RETRY_AFTER_S, _THROTTLE_PATIENCE_S
        )
        while True:
            try:
                return self._try(request)
            except CallFailed as failure:
                if isinstance(failure, Rejected) and failure.adapted:
                    continue
                # While the model answers others, a throttle only means that they went first.
                if answered != self._answered:
                    answered = self._answered
                    retries.renew_patience()
                seconds = retries.wait_after(failure.retry_after, failure.throttled)
                if failure.kind != "transient" or seconds is None:
                    raise
            self.pause(seconds)

    def _try(self, request: ChatRequest) -> Completion:
        self._open()
        self._budget.spend(self._options.max_calls)
        self._usage.add(calls=1)
        try:
            reply = self._provider.complete(request)
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            # How the clients meet a body that is not their API's, such as a proxy's page.
            raise CallFailed(
                f"The reply is not in the form of {self._provider.name}'s API: "
                f"{withhold(str(error))}.",
                "Check 'base_url'.",
                "transient",
            ) from error
        self._usage.add(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
        return reply

    def _open(self) -> None:
        with self._lock:
            if self._stopped.is_set():
                raise CallFailed(self._why_stopped.cause, self._why_stopped.remedy, "fatal")
            if not self._opened:
                try:
                    self._provider.check()
                    self._provider.open()
                except RagEvalError as error:
                    raise CallFailed(error.cause, error.remedy, "fatal") from error
                self._opened = True

    def _note(self, failure: CallFailed) -> None:
        with self._lock:
            self._failed_in_a_row += failure.kind == "transient"
            if failure.kind == "fatal" or self._failed_in_a_row >= _GIVE_UP_AFTER:
                self._give_up(failure)
            elif isinstance(failure, Rejected):
                self._complaints.append(failure.complaint)
                alike = self._complaints.count(failure.complaint)
                if alike >= (_ALIKE_LATER if self._answered else _ALIKE_AT_FIRST):
                    remedy = (
                        f"{alike} requests got this answer, so no more were sent. Check the "
                        "model's options and the account."
                    )
                    self._give_up(RagEvalError(failure.cause, remedy))

    def _give_up(self, why: RagEvalError) -> None:
        if not self._stopped.is_set():
            self._why_stopped = why
            self._stopped.set()


ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def map_in_threads(
    work: Callable[[ItemT], ResultT], items: Sequence[ItemT], threads: int
) -> list[ResultT]:
    """Unlike with a ThreadPoolExecutor, Ctrl-C does not wait for the calls in flight."""
    futures = [Future[ResultT]() for _ in items]
    waiting = deque(zip(items, futures, strict=True))

    def serve() -> None:
        with suppress(IndexError):
            while True:
                item, future = waiting.popleft()
                try:
                    future.set_result(work(item))
                except BaseException as error:
                    future.set_exception(error)

    for _ in range(min(threads, len(items))):
        threading.Thread(target=serve, daemon=True).start()
    try:
        return [_result(future) for future in futures]
    finally:
        waiting.clear()


def _result(future: Future[ResultT]) -> ResultT:
    # Short waits, because a signal that another thread receives does not end a long one.
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()
