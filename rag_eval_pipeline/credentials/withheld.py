"""What a server said, or a process logged, stays out of messages.

It may hold a secret that nobody named, and messages go to comments, JUnit and webhooks. So a
message holds a pointer to a log in the store. Only a terminal shows the text in its place.
"""

import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from rag_eval_pipeline.credentials import redact_log
from rag_eval_pipeline.errors import StoreError, printable

_POINTER = re.compile(r"\(see logs/errors/[0-9a-f-]+\.log, entry \d+, in the store\)")
_KEPT_CHARACTERS = 8000


class _Log:
    def __init__(self) -> None:
        self.key = f"logs/errors/{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(4)}.log"
        # Each text, to its number.
        self.entries: dict[str, int] = {}


_lock = threading.Lock()
_unwritten: list[_Log] = []
# A pointer, to what a terminal shows in its place.
_shown: dict[str, str] = {}


def withhold(text: str, length: int = 200) -> str:
    """A pointer to the text, to put in a message. A terminal shows its start, on one line."""
    # Secrets go first: a cut could leave half of one.
    struck = redact_log(reveal(text))
    line = " ".join(struck.split(maxsplit=length)[:length])
    shown = f"«{line[:length]}{'…' * (len(line) > length)}»"
    return _pointer(struck, shown) if line else "(nothing)"


def withhold_lines(lines: list[str]) -> str:
    """As `withhold`, for lines of a log that was redacted when it was read."""
    return _pointer("\n".join(lines), "".join(f"\n  | {line}" for line in lines) + "\n")


def reveal(message: str) -> str:
    """For a terminal: the message with the texts that this process withheld from it."""
    return _POINTER.sub(lambda pointer: _shown.get(pointer[0], pointer[0]), message)


def keep_withheld(put: Callable[[str, bytes], None]) -> None:
    """Write what was withheld since the last call. `put` is a store's."""
    with _lock:
        log = _unwritten.pop() if _unwritten else None
    if log:
        entries = "".join(f"--- entry {number}\n{text}\n" for text, number in log.entries.items())
        # A store that fails must not hide the failure that the log is about.
        with suppress(StoreError):
            put(log.key, entries.encode())


def _pointer(text: str, shown: str) -> str:
    with _lock:
        if not _unwritten:
            _unwritten.append(_Log())
        log = _unwritten[0]
        number = log.entries.setdefault(printable(text[:_KEPT_CHARACTERS]), len(log.entries) + 1)
        pointer = f"(see {log.key}, entry {number}, in the store)"
        _shown[pointer] = printable(shown)
    return pointer
