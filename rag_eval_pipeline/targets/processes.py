"""A process that the evaluator starts: its variables, its log, and stopping it."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from rag_eval_pipeline.credentials import redact_log
from rag_eval_pipeline.credentials.withheld import withhold_lines

_KEPT_BYTES = 5_000_000
_TAIL_LINES, _TAIL_WIDTH = 20, 300


def read_log(path: Path) -> str:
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
    lines = [line[:_TAIL_WIDTH] for line in read_log(path).splitlines() if line.strip()]
    return f" Its log ends: {withhold_lines(lines[-_TAIL_LINES:])}" if lines else ""


def kill_group(leader: int) -> None:
    """Kill a process that leads its own group, and those of its children that are left."""
    with suppress(OSError):
        if os.name == "posix":
            os.killpg(leader, signal.SIGKILL)
        else:
            os.kill(leader, signal.SIGTERM)
