"""One launch of a commit: check out, build, start, await, ingest, and always clean up."""

import json
import logging
import os
import re
import selectors
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

import msgspec
from pydantic import BeforeValidator, Field, model_validator

from rag_eval_pipeline.credentials import REDACTED, protect_variable
from rag_eval_pipeline.credentials.shapes import (
    PASSWORD_IN_URL,
    has_secret_word,
    hints_at_credential,
)
from rag_eval_pipeline.errors import ConfigError, StoreError, TargetError, some_of
from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.records import Document, digest
from rag_eval_pipeline.store.documents import unique_name
from rag_eval_pipeline.targets.base import TargetContext
from rag_eval_pipeline.targets.deployment.checkout import check_out
from rag_eval_pipeline.targets.fields import Address, VariableName, as_list, as_text
from rag_eval_pipeline.targets.processes import log_ending, read_log
from rag_eval_pipeline.targets.templates import PLAIN_PLACEHOLDER, fill_text

Command = Annotated[str, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Commands = Annotated[tuple[Command, ...], BeforeValidator(as_list)]


class LaunchOptions(Options):
    """Shell commands that run in a checkout of the commit, in this order."""

    build: Commands = ()
    """One command or a list."""
    start: Command | None = None
    """Starts the system on {port}. Left out where the target starts it: MCP on stdio, Python."""
    ready: Address | None = None
    """A URL that answers 2xx once the system is ready. By default an open port is enough."""
    ingest: Commands = ()
    """Builds the index from {corpus}, a JSON Lines file."""
    teardown: Commands = ()
    """Runs at the end whatever happened, before the system is stopped."""
    env: Annotated[tuple[VariableName, ...], BeforeValidator(as_list)] = ()
    """The variables that are passed on to the commands. Each must be set."""
    set_env: dict[VariableName, Annotated[str, BeforeValidator(as_text)]] = {}
    """Further variables with their values, which may hold placeholders."""
    builds_index: bool = False
    """The system builds a new index by itself, as one that keeps it in memory does."""
    submodules: bool = True
    """Check out the commit's submodules too."""
    ready_timeout: float = Field(default=120, gt=0)
    """Seconds from `start` until the system must be ready."""
    command_timeout: float = Field(default=3600, gt=0)
    """Seconds for each build and ingest command."""
    teardown_timeout: float = Field(default=120, gt=0)
    """Seconds for each teardown command."""

    @model_validator(mode="after")
    def _tells_the_port(self) -> Self:
        if self.ready and "{port}" in self.ready and not self.uses("port"):
            raise ValueError("'ready' has {port}, but no command and nothing in 'set_env' has")
        return self

    def uses(self, placeholder: str) -> bool:
        """Whether the system is told this value before it is asked."""
        texts = (*self.build, self.start or "", *self.ingest, *self.set_env.values())
        return any(f"{{{placeholder}}}" in text for text in texts)


ALWAYS_PASSED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")


def passed_on(launch: LaunchOptions) -> dict[str, str]:
    """The variables under `env`. Their values are struck out from now on."""
    if unset := [name for name in launch.env if not os.environ.get(name)]:
        raise ConfigError(
            f"launch.env names variables that are empty or not set: {some_of(unset, 10)}.",
            "Set them, or take them off the list.",
        )
    named = {name: os.environ[name] for name in launch.env}
    written = {name: value for name, value in launch.set_env.items() if hints_at_credential(name)}
    for name, value in (named | written).items():
        protect_variable(name, value)
    return named


def child_environment(launch: LaunchOptions, values: Mapping[str, str]) -> dict[str, str]:
    minimum = {name: os.environ[name] for name in ALWAYS_PASSED if name in os.environ}
    given = {name: fill_text(value, values) for name, value in launch.set_env.items()}
    return minimum | passed_on(launch) | given


def described(launch: LaunchOptions) -> dict[str, object]:
    """For the fingerprint: a variable that is passed on, such as a model's name, shapes replies."""
    return {
        "env": {
            name: REDACTED
            if has_secret_word(name)
            else f"sha256:{digest(_without_secret(name, os.environ.get(name, '')))[:8]}"
            for name in launch.env
        },
        "set_env": {name: _without_secret(name, value) for name, value in launch.set_env.items()},
    }


def _without_secret(name: str, value: str) -> str:
    return REDACTED if has_secret_word(name) else PASSWORD_IN_URL.sub("://", value)


_SHELL_TOKEN = re.compile(rf"{PLAIN_PLACEHOLDER}|\\[\\\"]|\\'|['\"]")
# By the quote that is open: how a variable is spelt so that it stays one word.
_REFERENCES = {"": '"${%s}"', '"': "${%s}", "'": "'\"${%s}\"'"}


def fill_command(command: str, values: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The command, and the variables that carry the values which the shell must not read."""
    variables: dict[str, str] = {}
    quote = ""

    def replace(found: re.Match[str]) -> str:
        nonlocal quote
        name, token = found["name"], found[0]
        if name is None:
            # Between single quotes a backslash escapes nothing.
            mark = token[-1] if quote == "'" else token
            if mark in ("'", '"') and quote in ("", mark):
                quote = "" if quote else mark
            return token
        if name not in values:
            return token
        if shlex.quote(values[name]) == values[name]:
            return values[name]
        variable = f"RAG_EVAL_LAUNCH_{name.upper()}"
        variables[variable] = values[name]
        return _REFERENCES[quote] % variable

    return _SHELL_TOKEN.sub(replace, command), variables


_WARDEN = Path(__file__).with_name("warden.py")


class Processes:
    """Commands are known by an id such as "build 2". The one called "start" stays up.

    Messages and the log name a command by its id, since its text may hold a key.
    """

    def __init__(
        self,
        *,
        folder: Path,
        scratch: Path,
        environment: Mapping[str, str],
        values: Mapping[str, str],
        teardown: Sequence[str],
        teardown_timeout: float,
    ) -> None:
        self._values = values
        self.log = scratch / "launch.log"
        self._teardown = {f"teardown {number}": line for number, line in enumerate(teardown, 1)}
        self._codes: dict[str, int] = {}
        self._heard = b""
        self._gone = False
        with self.log.open("ab") as log:
            self._warden = subprocess.Popen(
                [sys.executable, "-P", str(_WARDEN)],
                # Its commands could read its environment, so it gets no more than they do.
                env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
                | {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        self._send(
            folder=str(folder),
            scratch=str(scratch),
            environment=dict(environment),
            teardown=[self._command(id_, line) for id_, line in self._teardown.items()],
            teardown_timeout=teardown_timeout,
        )

    def start(self, id_: str, command: str) -> None:
        self._send(**self._command(id_, command))

    def exit_code(self, id_: str, seconds: float = 0) -> int | None:
        """None if the command is still running after that long."""
        deadline = time.monotonic() + seconds
        while True:
            self._listen(min(0.2, max(0, deadline - time.monotonic())))
            if self._gone and id_ not in self._codes:
                raise TargetError(
                    f"The process that watches over the launch has ended.{log_ending(self.log)}",
                    "Look for what stopped it, such as a lack of memory.",
                )
            if id_ in self._codes or time.monotonic() >= deadline:
                return self._codes.get(id_)

    def other_warden_holds(self, port: int) -> bool:
        import psutil

        with suppress(psutil.Error):
            for held in psutil.net_connections("tcp"):
                if held.status == psutil.CONN_LISTEN and held.pid and held.laddr[1:] == (port,):
                    wardens = [
                        parent.pid
                        for parent in psutil.Process(held.pid).parents()
                        if any(
                            Path(word).parts[-3:] == _WARDEN.parts[-3:] for word in parent.cmdline()
                        )
                    ]
                    return bool(wardens) and self._warden.pid not in wardens
        return False

    def finish(self) -> list[str]:
        """Tear down and stop everything. Returns the ids of the teardown commands that failed."""
        if self._warden.stdin:
            with suppress(OSError):
                self._warden.stdin.close()
        while not self._gone:
            self._listen(0.2)
        self._warden.wait()
        if self._warden.stdout:
            self._warden.stdout.close()
        return [id_ for id_ in self._teardown if self._codes.get(id_) != 0]

    def _command(self, id_: str, command: str) -> dict[str, object]:
        line, variables = fill_command(command, self._values)
        return {"id": id_, "line": line, "variables": variables}

    def _send(self, **message: object) -> None:
        if self._warden.stdin:
            # A warden that has gone is reported by `exit_code`.
            with suppress(BrokenPipeError):
                self._warden.stdin.write(json.dumps(message).encode() + b"\n")
                self._warden.stdin.flush()

    def _listen(self, seconds: float) -> None:
        if self._gone or self._warden.stdout is None:
            return
        with selectors.DefaultSelector() as selector:
            selector.register(self._warden.stdout, selectors.EVENT_READ)
            if not selector.select(seconds):
                return
        received = os.read(self._warden.stdout.fileno(), 65_536)
        self._gone = not received
        *lines, self._heard = (self._heard + received).split(b"\n")
        self._codes.update(json.loads(line) for line in lines)


_POLL_S = 0.05
_SLOWEST_POLL_S = 1
# A system that was ready may be busy with the last questions for a moment.
_LAST_LOOK_S = 5
_NOT_FOUND = 127


class LaunchError(TargetError):
    """The commit does not build, start or ingest. Another commit may."""


class CommitLaunch:
    """`unready` says why the system cannot be asked yet, or returns None."""

    def __init__(
        self,
        options: LaunchOptions,
        context: TargetContext,
        unready: Callable[[], str | None],
        before_start: Callable[[], None],
    ) -> None:
        self._options = options
        self._context = context
        self._unready = unready
        self._before_start = before_start
        self._scratch = context.scratch / "launch"
        self.checkout = self._scratch / "checkout"
        self.corpus = self._scratch / "corpus.jsonl"
        self._name = f"Commit {context.commit.key[:10]}"
        self._log_key = f"logs/{context.suite}/{context.commit.key}/{unique_name()}.log"
        self._processes: Processes | None = None

    def open(
        self,
        repository: Repository,
        sha: str,
        values: Mapping[str, str],
        environment: Mapping[str, str],
    ) -> None:
        """Ends with a system that is ready."""
        options, context = self._options, self._context
        with context.progress.task(f"Checking out {context.commit.key[:10]}"):
            try:
                check_out(
                    repository,
                    sha,
                    self.checkout,
                    dirty=context.commit.dirty,
                    submodules=options.submodules,
                )
            except OSError as error:
                raise TargetError(
                    f"{self._name} cannot be checked out: {error}.",
                    "Check the files' permissions, and the free space in TMPDIR.",
                ) from error
        self._processes = processes = Processes(
            folder=self.checkout,
            scratch=self._scratch,
            environment=environment,
            values=values,
            teardown=options.teardown,
            teardown_timeout=options.teardown_timeout,
        )
        self._run("build", options.build)
        if options.start:
            self._before_start()
            processes.start("start", options.start)
        with context.progress.task(f"Starting {context.suite}"):
            if problem := self._await(options.ready_timeout):
                raise self._failure(LaunchError, f"did not start: {problem}")

    def lost(self, port: int) -> bool:
        """Whether another launch on this machine is the one that listens on the port."""
        return self._processes is not None and self._processes.other_warden_holds(port)

    def write_corpus(self, documents: Iterable[Document]) -> None:
        self._scratch.mkdir(parents=True, exist_ok=True)
        with self.corpus.open("wb") as file:
            for document in documents:
                file.write(msgspec.json.encode(msgspec.structs.asdict(document)) + b"\n")

    def ingest(self) -> None:
        self._run("ingest", self._options.ingest)

    def raise_if_exited(self) -> None:
        if problem := self._exit():
            raise self._failure(LaunchError, f"stopped before it was asked: {problem}")

    def confirm(self) -> None:
        if problem := self._await(min(_LAST_LOOK_S, self._options.ready_timeout)):
            raise self._failure(TargetError, f"stopped while it was being asked: {problem}")

    def close(self) -> None:
        processes, self._processes = self._processes, None
        if processes:
            failed = processes.finish()
            place = self._keep_log(processes)
            for id_ in failed:
                logging.getLogger(__name__).warning(f"Warning: the command '{id_}' failed.{place}")
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _run(self, step: str, commands: Sequence[str]) -> None:
        limit = self._options.command_timeout
        for number, command in enumerate(commands if self._processes else (), 1):
            with self._context.progress.task(f"Running the {step} of {self._context.suite}"):
                code = self._finished(f"{step} {number}", command, limit)
            if code != 0:
                ending = f"ran past 'command_timeout', {limit:g} s" if code is None else _end(code)
                raise self._failure(LaunchError, f"did not {step}: its command {number} {ending}.")

    def _finished(self, id_: str, command: str, limit: float) -> int | None:
        if self._processes is None:
            return None
        self._processes.start(id_, command)
        return self._processes.exit_code(id_, limit)

    def _await(self, seconds: float) -> str | None:
        """Why the system is not ready within that time."""
        started = time.monotonic()
        while True:
            unready = self._unready()
            waited = time.monotonic() - started
            if problem := self._exit():
                return problem
            if unready is None:
                return None
            if waited >= seconds:
                ended = self._processes and self._processes.exit_code("start") == 0
                return (
                    f"it was not ready after {seconds:g} s"
                    f"{', and its start command had ended' if ended else ''}. {unready}"
                )
            time.sleep(min(max(_POLL_S, waited / 10), _SLOWEST_POLL_S))

    def _exit(self) -> str | None:
        """Exit code 0 is no failure: the command may have put the system in the background."""
        code = self._processes.exit_code("start") if self._processes else None
        return f"its start command {_end(code)}." if code else None

    def _failure(self, kind: type[TargetError], what: str) -> TargetError:
        processes = self._processes
        log = log_ending(processes.log) if processes else ""
        place = self._keep_log(processes) if processes else ""
        return kind(
            f"{self._name} {what}{log}",
            f"Mend the commit or the suite's 'launch'; commands see only the variables that it "
            f"names.{place}",
        )

    def _keep_log(self, processes: Processes) -> str:
        """A sentence that says where it is. A store that fails must not hide the real failure."""
        with suppress(StoreError):
            self._context.store.put(self._log_key, read_log(processes.log).encode())
            return f" The whole log is {self._context.store.location(self._log_key)}"
        return ""


def _end(code: int) -> str:
    if code < 0:
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with {code}" + (" (not found)" if code == _NOT_FOUND else "")
