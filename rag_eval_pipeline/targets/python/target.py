"""Calls `module:function`, always in a process of its own.

That keeps a commit's modules apart from the work tree's and from an earlier commit's, keeps what
the function prints out of the JSON on stdout, and lets a call that hangs be stopped.
"""

import asyncio
import itertools
import json
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from rag_eval_pipeline.credentials import protect_inherited
from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.records import Request
from rag_eval_pipeline.targets.base import TargetContext
from rag_eval_pipeline.targets.calls import (
    Fault,
    FaultKind,
    kind_of_status,
    size_fault,
    timeout_fault,
)
from rag_eval_pipeline.targets.fields import FunctionName, Texts
from rag_eval_pipeline.targets.live import Answered, LiveOptions, LiveTarget, timed
from rag_eval_pipeline.targets.processes import kill_group, log_ending
from rag_eval_pipeline.targets.reply_reader import ReplyReader
from rag_eval_pipeline.targets.templates import (
    K_NAMES,
    Filling,
    keywords_for,
    left_behind,
    placeholders_of,
)

_WORKER = Path(__file__).with_name("worker.py")
_GRACE_S = 2
# Escapes can make a line of JSON six times as long as its text.
_ESCAPED = 8


@dataclass(frozen=True)
class WorkerSetup:
    interpreter: str
    folder: Path
    environment: Mapping[str, str] | None
    log: Path
    # The first line that the worker reads.
    orders: Mapping[str, Any]


class WorkerProcess:
    """One life of a worker. When it has ended, every call is a transient fault."""

    def __init__(self, process: asyncio.subprocess.Process, log: Path) -> None:
        self._process = process
        self._log = log
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self._listening = asyncio.create_task(self._listen())
        self._killed = False

    @classmethod
    async def start(cls, setup: WorkerSetup) -> "WorkerProcess":
        """The first `exchange` must send the orders."""
        try:
            with setup.log.open("ab") as log:
                process = await asyncio.create_subprocess_exec(
                    *(setup.interpreter, "-u", str(_WORKER)),
                    cwd=setup.folder,
                    env=setup.environment,
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,
                    limit=_ESCAPED * setup.orders["max_bytes"] + 65_536,
                )
        except OSError as error:
            cause = f"Cannot run {setup.interpreter}: {error.strerror}."
            raise Fault(cause, "Correct the target's 'python'.", kind="fatal") from None
        return cls(process, setup.log)

    @property
    def alive(self) -> bool:
        return not (self._killed or self._listening.done())

    async def exchange(self, message: Mapping[str, Any]) -> dict[str, Any]:
        id_, answer = next(self._ids), None
        if self.alive and self._process.stdin:
            self._waiting[id_] = asyncio.get_running_loop().create_future()
            self._process.stdin.write(json.dumps({**message, "id": id_}).encode() + b"\n")
            try:
                answer = await self._waiting[id_]
            finally:
                del self._waiting[id_]
        if answer is None:
            raise Fault(f"The function's process ended.{log_ending(self._log)}", kind="transient")
        return answer

    def kill(self) -> None:
        if not self._killed:
            self._killed = True
            kill_group(self._process.pid)

    async def stop(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        await asyncio.wait([self._listening], timeout=_GRACE_S)
        self.kill()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _GRACE_S)

    async def _listen(self) -> None:
        try:
            while self._process.stdout and (line := await self._process.stdout.readline()):
                # Whatever the interpreter prints before the worker starts is not JSON.
                with suppress(ValueError, TypeError, KeyError, asyncio.InvalidStateError):
                    answer = json.loads(line)
                    self._waiting[answer["id"]].set_result(answer)
        finally:
            for waiting in self._waiting.values():
                if not waiting.done():
                    waiting.set_result(None)


_TRANSIENT = re.compile("Timeout|Connect|RateLimit|Throttl|Unavailable|Overloaded")


class PythonOptions(LiveOptions):
    function: FunctionName
    """module:function. It is given the question, and k, history and filters if it names them."""
    path: Texts = (".", "src")
    """Folders to import from, relative to the configuration; when launched, in the checkout."""
    python: str | None = None
    """The interpreter, such as .venv/bin/python. By default the evaluator's own."""
    concurrency: int = Field(default=1, ge=1, le=1024)
    """Calls in flight at once. Above 1, a function that is not async must be thread-safe."""
    start_timeout: float = Field(default=300, gt=0)
    """Seconds for importing the module."""


class PythonTarget(LiveTarget[PythonOptions]):
    options_type = PythonOptions
    carrying_remedy = (
        "Give the function a parameter 'history', 'session' (with no default) or 'filters'"
    )

    def __init__(self, options: PythonOptions, context: TargetContext) -> None:
        super().__init__(options, context)
        self._reader = ReplyReader(options.reply)
        self._worker: WorkerProcess | None = None
        self._starting = asyncio.Lock()
        # The function's parameters after the question, and whether each must be given.
        self._parameters: dict[str, bool] = {}

    @property
    def carries_k(self) -> bool:
        return not self._parameters.keys().isdisjoint(K_NAMES)

    async def open(self) -> None:
        await self._running()

    def unsent(self, request: Request) -> list[str]:
        return left_behind(request, placeholders_of(self._parameters))

    async def answer(self, request: Request) -> Answered:
        return await self.converse(request, placeholders_of(self._parameters), self._send)

    async def disconnect(self) -> None:
        if self._worker:
            await self._worker.stop()

    async def _send(self, filling: Filling) -> Answered:
        worker, name = await self._running(), self.options.function
        keywords = keywords_for(filling, self._parameters)
        call = {"question": filling.request.question, "keywords": keywords}
        try:
            async with asyncio.timeout(self.options.timeout):
                answer, latency_ms = await timed(worker.exchange(call))
        except TimeoutError:
            if self.options.concurrency == 1:
                # Every later call would wait behind this one.
                worker.kill()
            raise timeout_fault(name, self.options) from None
        if "too_large" in answer:
            raise size_fault(name, self.options)
        if "error" in answer:
            raise _raised(name, answer)
        result = answer["result"]
        if isinstance(result, str) and self.options.reply.answer == "answer":
            result = {"answer": result}
        return Answered(self._reader.read(result, f"The result of {name}"), latency_ms)

    async def _running(self) -> WorkerProcess:
        async with self._starting:
            if self._worker is None or not self._worker.alive:
                await self.disconnect()
                setup = self._worker_setup()
                self._worker = await WorkerProcess.start(setup)
                try:
                    self._parameters = await self._load(self._worker, setup.orders)
                except BaseException:
                    self._worker.kill()
                    raise
            return self._worker

    async def _load(self, worker: WorkerProcess, orders: Mapping[str, Any]) -> dict[str, bool]:
        name, seconds = self.options.function, self.options.start_timeout
        try:
            loaded = await asyncio.wait_for(worker.exchange(orders), seconds)
        except TimeoutError:
            cause = f"{name} was not loaded within {seconds:g} s.{log_ending(self.log)}"
            raise Fault(cause, "Raise 'start_timeout' if it is just slow.", kind="fatal") from None
        if "error" in loaded:
            raise Fault(
                f"{name} cannot be loaded. {_raised('It', loaded).cause}",
                "Check 'function' and 'path', and that 'python' has the packages that it needs.",
                kind="fatal",
            )
        return dict(loaded["result"])

    def _worker_setup(self) -> WorkerSetup:
        options, folder, repository = self.options, self.deployment.folder, self.context.repository
        work_tree = repository.root.resolve() if options.launch and repository else None
        homes = [folder]
        if work_tree and (configured := self.context.folder.resolve()).is_relative_to(work_tree):
            homes.insert(0, folder / configured.relative_to(work_tree))
        path = [
            str(home / self.deployment.fill(relative))
            for home in homes
            for relative in options.path
        ]
        interpreter = self.deployment.fill(options.python or sys.executable)
        if Path(interpreter).name != interpreter:
            interpreter = str(folder / Path(interpreter).expanduser())
        if self.deployment.environment is None:
            # The function sees every variable, and may put one in a reply or an exception.
            protect_inherited()
        orders = {
            "function": options.function,
            "path": list(dict.fromkeys(path)),
            "work_tree": work_tree and str(work_tree),
            "threads": options.concurrency > 1,
            "max_bytes": options.max_reply_bytes,
        }
        return WorkerSetup(interpreter, folder, self.deployment.environment, self.log, orders)


def _raised(name: str, answer: dict[str, Any]) -> Fault:
    """An exception is retried if its HTTP status or its class says that it may pass."""
    kind: FaultKind = "permanent"
    if answer["status"]:
        kind = kind_of_status(answer["status"])
    elif any(map(_TRANSIENT.search, answer["classes"])):
        kind = "transient"
    place = f" at {answer['place']}" if answer["place"] else ""
    exception, _, said = answer["error"].partition(": ")
    return Fault(f"{name} raised {exception}{place}: {withhold(said, 500)}.", kind=kind)
