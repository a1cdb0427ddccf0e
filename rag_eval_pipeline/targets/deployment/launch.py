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
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Annotated, Self, cast

import msgspec
from pydantic import BeforeValidator, Field, model_validator

from rag_eval_pipeline.credentials import REDACTED, protect_variable
from rag_eval_pipeline.credentials.shapes import (
    PASSWORD_IN_URL,
    has_secret_word,
    hints_at_credential,
)
from rag_eval_pipeline.errors import ConfigError, TargetError
from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.records import Document, digest
from rag_eval_pipeline.store.documents import unique_name
from rag_eval_pipeline.targets.base import TargetContext
from rag_eval_pipeline.targets.deployment.checkout import check_out
from rag_eval_pipeline.targets.fields import Address, VariableName, as_list, as_text
from rag_eval_pipeline.targets.processes import keep_log, log_ending, passed_on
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


def child_environment(launch: LaunchOptions, values: Mapping[str, str]) -> dict[str, str]:
    """All the variables that a launched process may see. Raises for one that is not set."""
    for name in filter(hints_at_credential, launch.set_env):
        protect_variable(name, launch.set_env[name])
    minimum = {name: os.environ[name] for name in ALWAYS_PASSED if name in os.environ}
    given = {name: fill_text(value, values) for name, value in launch.set_env.items()}
    return minimum | passed_on(launch.env, "launch.env") | given


def described_variables(launch: LaunchOptions) -> dict[str, object]:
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


class _WardenClient:
    """Runs commands through warden.py. Each has an id such as "build 2"; only "start" stays up.

    Messages and the log name a command by its id, since its text may hold a key.
    """

    def __init__(self, options: LaunchOptions, values: Mapping[str, str], log: Path) -> None:
        self._values = values
        self._log = log
        self._teardown = {f"teardown {at}": line for at, line in enumerate(options.teardown, 1)}
        self._codes: dict[str, int] = {}
        self._heard = b""
        self._gone = False
        with log.open("ab") as log_file:
            self._warden = subprocess.Popen(
                [sys.executable, "-P", str(_WARDEN)],
                # Its commands could read its environment, so it gets no more than they do.
                env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
                | {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_file,
                start_new_session=True,
            )
        self._input = cast(IO[bytes], self._warden.stdin)
        self._output = cast(IO[bytes], self._warden.stdout)
        self._send(
            folder=values["checkout"],
            scratch=str(log.parent),
            environment=child_environment(options, values),
            teardown=[self._command(id_, line) for id_, line in self._teardown.items()],
            teardown_timeout=options.teardown_timeout,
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
                    f"The process that watches over the launch has ended.{log_ending(self._log)}",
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
        with suppress(OSError):
            self._input.close()
        while not self._gone:
            self._listen(0.2)
        self._warden.wait()
        self._output.close()
        return [id_ for id_ in self._teardown if self._codes.get(id_) != 0]

    def _command(self, id_: str, command: str) -> dict[str, object]:
        line, variables = fill_command(command, self._values)
        return {"id": id_, "line": line, "variables": variables}

    def _send(self, **message: object) -> None:
        # A warden that has gone is reported by `exit_code`.
        with suppress(BrokenPipeError):
            self._input.write(json.dumps(message).encode() + b"\n")
            self._input.flush()

    def _listen(self, seconds: float) -> None:
        if self._gone:
            return
        with selectors.DefaultSelector() as selector:
            selector.register(self._output, selectors.EVENT_READ)
            if not selector.select(seconds):
                return
        received = os.read(self._output.fileno(), 65_536)
        self._gone = not received
        *lines, self._heard = (self._heard + received).split(b"\n")
        self._codes.update(json.loads(line) for line in lines)


_POLL_S = 0.05
_SLOWEST_POLL_S = 1
# A system that was ready may be busy with the last questions for a moment.
_LAST_LOOK_S = 5
_NOT_FOUND = 127


class CommitLaunch:
    """Calls come in the order build, start, ingest, confirm, close.

    `values` fill the placeholders. `unready` says why the system cannot be asked yet, if so.
    """

    # There from `build` on.
    _warden: _WardenClient

    def __init__(
        self,
        options: LaunchOptions,
        context: TargetContext,
        values: Mapping[str, str],
        unready: Callable[[], str | None],
    ) -> None:
        self.options = options
        self._context = context
        self._values = values
        self._unready = unready
        self._scratch = context.scratch / "launch"
        self.checkout = self._scratch / "checkout"
        self.corpus = self._scratch / "corpus.jsonl"
        self._log = self._scratch / "launch.log"
        self._name = f"Commit {context.commit.key[:10]}"
        self._log_key = f"logs/{context.suite}/{context.commit.key}/{unique_name()}.log"
        self._cleanup = ExitStack()

    def source(self) -> tuple[Repository, str]:
        """The repository and the SHA to check out. Raises if nothing can be launched."""
        repository, sha = self._context.repository, self._context.commit.sha
        if os.name != "posix":
            raise ConfigError("'launch' needs Linux or macOS.", "On Windows, use WSL.")
        if repository is None or sha is None or repository.resolve(sha) is None:
            raise ConfigError(
                "The target has 'launch', but there is no git commit to check out.",
                "Point 'repo' at the system's repository, and commit its files.",
            )
        return repository, sha

    def build(self, documents: Iterable[Document] | None) -> None:
        commit, submodules = self._context.commit, self.options.submodules
        self._cleanup.callback(shutil.rmtree, self._scratch, ignore_errors=True)
        if self.options.uses("corpus"):
            self._write_corpus(documents)
        with self._context.progress.task(f"Checking out {commit.key[:10]}"):
            try:
                check_out(*self.source(), self.checkout, dirty=commit.dirty, submodules=submodules)
            except OSError as error:
                raise TargetError(
                    f"{self._name} cannot be checked out: {error}.",
                    "Check the files' permissions, and the free space in TMPDIR.",
                ) from error
        self._warden = _WardenClient(self.options, self._values, self._log)
        self._cleanup.callback(self._tear_down)
        self._run("build", self.options.build)

    def start(self) -> None:
        """Ends with a system that is ready."""
        if self.options.start:
            self._warden.start("start", self.options.start)
        with self._context.progress.task(f"Starting {self._context.suite}"):
            if problem := self._await(self.options.ready_timeout):
                raise self._failure(f"did not start: {problem}")

    def lost(self, port: int) -> bool:
        """Whether another launch on this machine is the one that listens on the port."""
        return self._warden.other_warden_holds(port)

    def ingest(self) -> None:
        self._run("ingest", self.options.ingest)

    def raise_if_exited(self) -> None:
        if problem := self._exit():
            raise self._failure(f"stopped before it was asked: {problem}")

    def confirm(self) -> None:
        if problem := self._await(min(_LAST_LOOK_S, self.options.ready_timeout)):
            raise self._failure(f"stopped while it was being asked: {problem}")

    def close(self) -> None:
        self._cleanup.close()

    def _write_corpus(self, documents: Iterable[Document] | None) -> None:
        if documents is None:
            raise ConfigError("'launch' uses {corpus}.", "Add a 'corpus' to the suite.")
        self._scratch.mkdir(parents=True, exist_ok=True)
        with self.corpus.open("wb") as file:
            for document in documents:
                file.write(msgspec.json.encode(msgspec.structs.asdict(document)) + b"\n")

    def _tear_down(self) -> None:
        failed = self._warden.finish()
        place = keep_log(self._log, self._context.store, self._log_key)
        for id_ in failed:
            logging.getLogger(__name__).warning(f"Warning: the command '{id_}' failed.{place}")

    def _run(self, step: str, commands: Sequence[str]) -> None:
        limit = self.options.command_timeout
        for number, command in enumerate(commands, 1):
            with self._context.progress.task(f"Running the {step} of {self._context.suite}"):
                self._warden.start(f"{step} {number}", command)
                code = self._warden.exit_code(f"{step} {number}", limit)
            if code != 0:
                ending = f"ran past 'command_timeout', {limit:g} s" if code is None else _end(code)
                raise self._failure(f"did not {step}: its command {number} {ending}.")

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
                ended = self._warden.exit_code("start") == 0
                return (
                    f"it was not ready after {seconds:g} s"
                    f"{', and its start command had ended' if ended else ''}. {unready}"
                )
            time.sleep(min(max(_POLL_S, waited / 10), _SLOWEST_POLL_S))

    def _exit(self) -> str | None:
        """Exit code 0 is no failure: the command may have put the system in the background."""
        code = self._warden.exit_code("start")
        return f"its start command {_end(code)}." if code else None

    def _failure(self, what: str) -> TargetError:
        return TargetError(
            f"{self._name} {what}{log_ending(self._log)}",
            "Mend the commit or the suite's 'launch'; commands see only the variables that it "
            f"names.{keep_log(self._log, self._context.store, self._log_key)}",
        )


def _end(code: int) -> str:
    if code < 0:
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with {code}" + (" (not found)" if code == _NOT_FOUND else "")
