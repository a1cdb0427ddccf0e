"""Calling a live system: the limits, the faults, and retrying within those limits."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack
from typing import Literal, Self, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal
from pydantic import Field

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import TargetError, printable
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.retries import Retries, seconds_to_wait


class CallOptions(Options):
    concurrency: int = Field(default=4, ge=1, le=1024)
    """Calls in flight at once."""
    timeout: float = Field(default=60, gt=0)
    """Seconds for one try, from connecting to the last byte."""
    retries: int = Field(default=7, ge=0, le=100)
    """Further tries after a transient fault."""
    backoff: float = Field(default=0.1, ge=0)
    """Seconds before the first retry. The wait doubles, up to 40 times this."""
    max_retry_after: float = Field(default=120, ge=0)
    """The longest Retry-After, in seconds, that is waited for."""
    rate_limit: float | None = Field(default=None, gt=0)
    """Most tries a second, retries included."""
    max_reply_mb: float = Field(default=10, gt=0)
    """A larger reply, in millions of bytes after decompression, is an error."""
    give_up_after: int = Field(default=8, ge=1)
    """When this many cases in a row have failed, the rest are not asked."""

    @property
    def max_reply_bytes(self) -> int:
        return int(self.max_reply_mb * 1_000_000)


# transient: worth another try, and it may have taken effect. timeout: the same, after a long wait.
# unreachable: nothing was sent. permanent: this call will never work. fatal: no call will.
FaultKind = Literal["transient", "timeout", "unreachable", "permanent", "fatal"]

_KIND_OF_STATUS: dict[int, FaultKind] = {
    401: "fatal",
    407: "fatal",
    **dict.fromkeys((408, 423, 425, 429), "transient"),
    **dict.fromkeys((501, 505, 507), "permanent"),
}
_REMEDY_OF_STATUS = {
    401: "Check the credentials that the target's options name.",
    403: "Check that the credentials allow this.",
    404: "Check the URL.",
    405: "Check the URL and the method.",
    422: "Check the names in the request's body.",
    429: "Lower 'concurrency', or set 'rate_limit'.",
}


class Fault(TargetError):
    """A failed try. Its message holds no secret, and is fit to be a case's error."""

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        kind: FaultKind = "permanent",
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(printable(redact(cause)), remedy)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after

    @property
    def retryable(self) -> bool:
        return self.kind in ("transient", "timeout", "unreachable")

    def reworded(self, cause: str) -> "Fault":
        return Fault(
            cause, self.remedy, kind=self.kind, status=self.status, retry_after=self.retry_after
        )


def kind_of_status(status: int) -> FaultKind:
    return _KIND_OF_STATUS.get(status, "transient" if status >= 500 else "permanent")


def status_fault(status: int, call: str, body: str, retry_after: str | None = None) -> Fault:
    """The fault that an HTTP status stands for. `call` reads like "POST http://host/query"."""
    return Fault(
        f"HTTP {status} from {call}: {withhold(body)}",
        _REMEDY_OF_STATUS.get(status, ""),
        kind=kind_of_status(status),
        status=status,
        retry_after=seconds_to_wait(retry_after),
    )


def connect_fault(call: str, reason: BaseException | str) -> Fault:
    if "CERTIFICATE_VERIFY_FAILED" in str(reason):
        remedy = "Point SSL_CERT_FILE at the certificate of the authority that signed it."
        return Fault(f"{call} has an untrusted certificate: {_said(reason)}.", remedy, kind="fatal")
    said = "connection refused" if isinstance(reason, ConnectionRefusedError) else _said(reason)
    remedy = "Check the URL, and that the system is running."
    return Fault(f"Cannot connect for {call}: {said}.", remedy, kind="unreachable")


def broken_fault(call: str, reason: BaseException | str) -> Fault:
    return Fault(
        f"The connection broke during {call}: {withhold(_said(reason))}.", kind="transient"
    )


def redirect_fault(status: int, call: str, location: str) -> Fault:
    return Fault(
        f"HTTP {status} from {call} redirects to {withhold(location.partition('?')[0])}, which "
        "was not followed.",
        "If that address is the right one, write it as the URL.",
        status=status,
    )


def timeout_fault(call: str, options: CallOptions) -> Fault:
    cause = f"{call} timed out after {options.timeout:g} s."
    return Fault(cause, "Raise 'timeout' if the system is just slow.", kind="timeout")


def size_fault(call: str, options: CallOptions) -> Fault:
    cause = f"The reply to {call} is larger than the limit of {options.max_reply_mb:g} MB."
    return Fault(cause, "Raise 'max_reply_mb' if that is expected.")


def _said(reason: BaseException | str) -> str:
    return str(reason).rstrip(".") or type(reason).__name__


ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

# A system that has never answered and refuses connections is not running.
_TRIES_TO_FIRST_CONNECTION = 4
# Time-outs are slow to add up to failed calls, so after this many in a row none is retried.
_TIMEOUTS_IN_A_ROW = 8


class Caller:
    """Makes calls to one system under one policy. Use it on a single event loop.

    An attempt is a coroutine function that makes one try and raises `Fault` when it fails.
    It is called again after a transient fault, so one that is not idempotent must first look
    whether the last try took effect.
    """

    def __init__(self, options: CallOptions) -> None:
        self._options = options
        self._next_turn = 0.0
        self._successes = 0
        # Both count from the last success.
        self._failed_calls = 0
        self._timeouts = 0
        # Once set, no further try is made.
        self.gave_up: Fault | None = None

    async def call(self, attempt: Callable[[], Awaitable[ResultT]]) -> ResultT:
        """The result of the first try that works; otherwise raises the last `Fault`."""
        successes_before, tries, last = self._successes, 0, None
        options = self._options
        retries = Retries(options.retries, options.backoff, options.max_retry_after)
        while await self._may_try():
            tries += 1
            try:
                result = await attempt()
            except Fault as fault:
                last = fault
                self._timeouts += fault.kind == "timeout"
                wait = retries.wait_after(fault.retry_after)
                if wait is None or self._is_final(fault, tries):
                    break
                await asyncio.sleep(wait)
            else:
                self._successes += 1
                self._failed_calls = self._timeouts = 0
                return result
        if last is None:
            reason = self.gave_up or Fault("")
            raise reason.reworded(f"Not tried, after giving up on: {reason.cause}")
        self._note_failure(last, self._successes > successes_before)
        raise last.reworded(last.cause + self._postscript(last, retries, tries))

    async def each(
        self,
        items: Iterable[ItemT],
        work: Callable[[ItemT], Awaitable[ResultT]],
        done: Callable[[ItemT, ResultT | Fault], None],
    ) -> None:
        """Run `work`, which uses `call` for its calls, on `concurrency` items at a time.

        `done` gets every item exactly once, with its result or its fault, also after giving up.
        Items are read lazily. Any other exception cancels the rest and is raised as it is.
        """
        remaining = iter(items)

        async def lane() -> None:
            for item in remaining:
                result: ResultT | Fault
                try:
                    result = await work(item)
                except Fault as fault:
                    result = fault
                done(item, result)

        try:
            async with asyncio.TaskGroup() as lanes:
                for _ in range(self._options.concurrency):
                    lanes.create_task(lane())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def wait_turn(self) -> None:
        """Keep to the rate limit. An attempt that makes several calls awaits it between them."""
        if self._options.rate_limit and not self.gave_up:
            turn = max(self._next_turn, time.monotonic())
            self._next_turn = turn + 1 / self._options.rate_limit
            await asyncio.sleep(turn - time.monotonic())

    async def _may_try(self) -> bool:
        await self.wait_turn()
        return self.gave_up is None

    def _is_final(self, fault: Fault, tries: int) -> bool:
        never_connected = fault.kind == "unreachable" and not self._successes
        # A system that is warming up can time out on all the calls in flight, so allow twice that.
        hangs = self._timeouts >= max(_TIMEOUTS_IN_A_ROW, 2 * self._options.concurrency)
        return (
            not fault.retryable
            or self.gave_up is not None
            or (hangs and fault.kind == "timeout")
            or (never_connected and tries >= _TRIES_TO_FIRST_CONNECTION)
        )

    def _postscript(self, fault: Fault, retries: Retries, tries: int) -> str:
        if retries.is_too_long(fault.retry_after):
            return (
                f" (it asks for a wait of {fault.retry_after:,.0f} s, and 'max_retry_after' is "
                f"{self._options.max_retry_after:g})"
            )
        return f" (tried {tries} times)" if tries > 1 else ""

    def _note_failure(self, fault: Fault, others_succeeded: bool) -> None:
        # A system that answers others meanwhile, or rejects just this call, is alive.
        telling = not others_succeeded and (fault.retryable or not self._successes)
        self._failed_calls += telling
        if (
            fault.kind == "fatal"
            or (telling and fault.kind == "unreachable")
            or self._failed_calls >= self._options.give_up_after
        ):
            self.gave_up = self.gave_up or fault


_CANCELLING_S = 5


class EventLoop(AbstractContextManager["EventLoop"]):
    """An event loop in a thread of its own, started on first use.

    It works whether or not the caller has a loop, as in a notebook, and connections outlive a
    single `run`. Ctrl-C reaches the waiting thread, which cancels the work before it re-raises.
    """

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._portal: BlockingPortal | None = None

    def run(self, work: Callable[[], Awaitable[ResultT]]) -> ResultT:
        """Wait for `work()`. Never call this from a coroutine that runs on this loop."""
        if self._portal is None:
            self._portal = self._stack.enter_context(start_blocking_portal())
        ended = threading.Event()

        async def watched() -> ResultT:
            try:
                return await work()
            finally:
                ended.set()

        future = self._portal.start_task_soon(watched)
        try:
            # Short waits, because a signal that another thread receives does not end a long one.
            while not ended.wait(0.2) and not future.done():
                pass
            return future.result()
        except BaseException:
            future.cancel()
            ended.wait(_CANCELLING_S)
            raise

    def close(self) -> None:
        if portal := self._portal:
            self._portal = None
            portal.call(portal.stop, True)
            self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


async def in_daemon_thread(work: Callable[[], ResultT]) -> ResultT:
    """Like `asyncio.to_thread`, but a call that hangs cannot keep the process from ending."""
    future: Future[ResultT] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
