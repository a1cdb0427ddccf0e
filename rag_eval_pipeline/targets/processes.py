"""A process that the evaluator starts: its variables, its log, and stopping it."""

import os
import signal
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rag_eval_pipeline.credentials import protect_variable, redact_log
from rag_eval_pipeline.credentials.withheld import withhold_lines
from rag_eval_pipeline.errors import ConfigError, StoreError, some_of
from rag_eval_pipeline.store.base import Store

_KEPT_BYTES = 5_000_000
_TAIL_LINES, _TAIL_WIDTH = 20, 300


def passed_on(names: Collection[str], option: str) -> dict[str, str]:
    """The variables that `option` hands to a process. Their values are struck out from now on."""
    if unset := [name for name in names if not os.environ.get(name)]:
        raise ConfigError(
            f"{option} names variables that are empty or not set: {some_of(unset, 10)}.",
            "Set them, or take them off the list.",
        )
    for name in names:
        protect_variable(name, os.environ[name])
    return {name: os.environ[name] for name in names}


def _read_log(path: Path) -> str:
    """Redacted. Of a very long log, the start and the end."""
    if not path.exists():
        return ""
    size = path.stat().st_size
    with path.open("rb") as file:
        content = file.read(min(size, 2 * _KEPT_BYTES))
        if size > 2 * _KEPT_BYTES:
            # Whole lines only: a cut could leave half of a secret.
            file.seek(size - _KEPT_BYTES)
            start = content[:_KEPT_BYTES].rpartition(b"\n")[0]
            end = file.read(_KEPT_BYTES).partition(b"\n")[2]
            content = b"%b\n[%d bytes left out]\n%b" % (start, size - len(start + end), end)
    return redact_log(content.decode(errors="replace"))


def log_ending(path: Path) -> str:
    """A sentence to append to a message about the process, or nothing."""
    lines = [line[:_TAIL_WIDTH] for line in _read_log(path).splitlines() if line.strip()]
    return f" Its log ends: {withhold_lines(lines[-_TAIL_LINES:])}" if lines else ""


def keep_log(path: Path, store: Store, key: str) -> str:
    """Store the log, if there is one. Returns a sentence that says where it is, or nothing."""
    # A store that fails must not hide the failure that the log is about.
    with suppress(StoreError):
        if text := _read_log(path):
            store.put(key, text.encode())
            return f" The whole log is {store.location(key)}"
    return ""


def kill_group(leader: int) -> None:
    """Kill a process that leads its own group, and those of its children that are left."""
    with suppress(OSError):
        if os.name == "posix":
            os.killpg(leader, signal.SIGKILL)
        else:
            os.kill(leader, signal.SIGTERM)
