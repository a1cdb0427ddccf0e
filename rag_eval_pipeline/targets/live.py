"""What the http, mcp and python targets share: a deployment, and asking through faults."""

import re
import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from pydantic import field_validator

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import some_of
from rag_eval_pipeline.records import Document, Outcome, Reply, Request
from rag_eval_pipeline.store.documents import unique_name
from rag_eval_pipeline.targets.base import Deliver, Preparation, Target, TargetContext
from rag_eval_pipeline.targets.calls import Caller, CallOptions, EventLoop, Fault
from rag_eval_pipeline.targets.deployment.deployment import Deployment, DeploymentOptions
from rag_eval_pipeline.targets.fields import Texts
from rag_eval_pipeline.targets.processes import keep_log
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping
from rag_eval_pipeline.targets.templates import Filling, earlier_requests

ResultT = TypeVar("ResultT")


class LiveOptions(CallOptions, DeploymentOptions):
    reply: ReplyMapping = ReplyMapping()
    """Where the reply has each field."""
    ignore: Texts = ()
    """Parts of a case to leave unsent on purpose: history, filters, or filters.NAME."""

    @field_validator("ignore")
    @classmethod
    def _names_parts_of_a_case(cls, parts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"history|filters(\..+)?", part) for part in parts):
            raise ValueError("should list history, filters or filters.NAME")
        return parts


class Answered(NamedTuple):
    """A reply, and how long it took."""

    reply: Reply
    latency_ms: float
    first_token_ms: float | None = None


LiveOptionsT = TypeVar("LiveOptionsT", bound=LiveOptions)


class LiveTarget(Target[LiveOptionsT]):
    """A target with retries, launching and uploads. A subclass makes the calls, all on `loop`."""

    # How to send history and filters, for the message about a case that has them.
    carrying_remedy: ClassVar[str]

    def __init__(self, options: LiveOptionsT, context: TargetContext) -> None:
        super().__init__(options, context)
        self.deployment = Deployment(options, context)
        self.caller = Caller(options)
        self.loop = EventLoop()

    @classmethod
    def follows_commit(cls, options: LiveOptionsT) -> bool:
        return options.launch is not None

    def settings(self) -> dict[str, Any]:
        aside = {*CallOptions.model_fields, *DeploymentOptions.model_fields, "token_env"}
        # Without the defaults, a new option does not change the fingerprints that are stored.
        own = self.options.model_dump(mode="json", exclude=aside, exclude_defaults=True)
        return own | self.deployment.settings()

    def check(self) -> None:
        self.deployment.check()

    def prepare(self, documents: Iterable[Document] | None) -> Preparation:
        prepared = self.deployment.prepare(documents, self.index_status, self.before_upload)
        self.loop.run(self.open)
        return replace(prepared, from_work_tree=prepared.binding == "asserted")

    def ask(self, requests: Sequence[Request], deliver: Deliver) -> None:
        def done(request: Request, result: Answered | Fault) -> None:
            if isinstance(result, Fault):
                deliver(Outcome(request, error=str(result)))
            else:
                reply, whole, first = result
                deliver(Outcome(request, reply, latency_ms=round(whole, 3), first_token_ms=first))

        self.loop.run(lambda: self.caller.each(requests, self._answer_in_full, done))

    def is_unchanged(self) -> bool:
        return self.deployment.version is not None and self.deployment.version.is_unchanged()

    def confirm(self) -> None:
        self.deployment.confirm()

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self.deployment.close)
            stack.callback(self._keep_log)
            stack.enter_context(self.loop).run(self.disconnect)

    def index_status(self, tool: str) -> Mapping[str, Any] | None:
        """The result of a tool that reports on indexing; None where there is no such tool."""
        return None

    def before_upload(self) -> None:
        """Raise for what can be found wrong already, since an upload may take an hour."""

    async def open(self) -> None:
        """Raise if the system, now deployed, does not fit the options."""

    @abstractmethod
    def unsent(self, request: Request) -> list[str]:
        """The parts of the case, history or filters.NAME, that would not reach the system."""

    @abstractmethod
    async def answer(self, request: Request) -> Answered:
        """Make the calls for one case through `caller`."""

    @abstractmethod
    async def disconnect(self) -> None:
        """Close what `open` and `answer` opened. It is called even if neither was."""

    def filling(self, request: Request) -> Filling:
        return Filling(request, self.context.k, self.deployment.fill)

    def to_replay(self, request: Request, used: Collection[str]) -> list[Request]:
        """The earlier turns that a call with these placeholders must ask first."""
        return [] if "history" in self.options.ignore else earlier_requests(request, used)

    async def converse(
        self, request: Request, used: Collection[str], send: Callable[[Filling], Awaitable[ResultT]]
    ) -> ResultT:
        """The result of `send` for the case's question, after its earlier turns in one session.

        A call that failed may have reached the server, so a retry starts over in a new session.
        """

        async def attempt() -> ResultT:
            filling, turns = self.new_conversation(request), self.to_replay(request, used)
            for number, turn in enumerate(turns, 1):
                try:
                    result = await send(replace(filling, request=turn))
                    filling = self.continued(filling, result)
                except Fault as fault:
                    place = f"At earlier turn {number} of {len(turns)}"
                    raise fault.reworded(f"{place}: {fault.cause}") from None
                await self.caller.wait_turn()
            return await send(filling)

        return await self.caller.call(attempt)

    def new_conversation(self, request: Request) -> Filling:
        return self.filling(request)

    def continued(self, filling: Filling, result: Any) -> Filling:
        """The filling for the next turn, given the result of the last."""
        return filling

    @property
    def log(self) -> Path:
        """For the output of a process that the target starts itself."""
        return self.context.scratch / "target.log"

    async def _answer_in_full(self, request: Request) -> Answered:
        if not request.question.strip():
            raise Fault("The case has no question to ask.", "Add one to the golden set.")
        self.refuse_unsent(request)
        answered = await self.answer(request)
        _refuse_secret_ids(answered.reply)
        return answered

    def refuse_unsent(self, request: Request) -> None:
        ignored = self.options.ignore
        unsent = [
            part
            for part in self.unsent(request)
            if part not in ignored and part.partition(".")[0] not in ignored
        ]
        if unsent:
            raise Fault(
                f"The case '{request.case_id}' has {some_of(unsent)}, which the target would not "
                "send.",
                f"{self.carrying_remedy}, or set 'ignore: [{', '.join(unsent)}]' on the target.",
            )

    def _keep_log(self) -> None:
        if self.options.launch:
            key = f"logs/{self.context.suite}/{self.context.commit.key}/{unique_name()}-target.log"
            keep_log(self.log, self.context.store, key)


def _refuse_secret_ids(reply: Reply) -> None:
    """With a part struck out, an id would match no label, and would score as a miss."""
    ids = "\n".join([source.id for source in reply.sources or ()])
    if (struck := redact(ids)) != ids:
        raise Fault(
            f"A source's id holds a value from the environment: {withhold(struck)}.",
            "If that is no secret, list its variable under 'plain_env'. Otherwise map another id.",
        )


async def timed(call: Awaitable[ResultT]) -> tuple[ResultT, float]:
    """The result, and the milliseconds that it took."""
    started = time.perf_counter()
    return await call, (time.perf_counter() - started) * 1000
