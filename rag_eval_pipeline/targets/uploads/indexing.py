"""Waits until the target has indexed an upload, and says so when that cannot be known.

"Idle" is also what a scanner says before it has looked, and the count of documents is the same
before and after an update. So a wait ends only on a count that nothing but this upload explains.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from rag_eval_pipeline.errors import TargetError, counted
from rag_eval_pipeline.progress import Progress

_POLL_S, _SLOWEST_POLL_S = 0.1, 5
# In scan intervals. A scanner may keep a vanished document for a few scans, in case it returns.
_UNTIL_SEEN, _UNTIL_DROPPED = 1.5, 3.5


class Unindexed(msgspec.Struct):
    """Kinds of change that were made, and that the index has not been seen to take in."""

    created: bool = False
    updated: bool = False
    removed: bool = False


@dataclass(frozen=True)
class IndexReading:
    documents: int | None = None
    chunks: int | None = None
    # Accepted, and not yet indexed.
    pending: int = 0


@dataclass(frozen=True)
class IndexGauge:
    # None where the target does not report on its index.
    read: Callable[[], IndexReading | None]
    scan_interval: float
    # The target counts a document as pending, or has indexed it, by the time that it replies.
    prompt: bool
    # What to configure where there is no reading.
    remedy: str


@dataclass(frozen=True)
class Expected:
    size: int
    # Documents that this run created after its updates. A scan that saw them saw the updates too.
    created: int
    unindexed: Unindexed
    before: IndexReading | None


def await_index(
    gauge: IndexGauge, expected: Expected, timeout: float, progress: Progress
) -> str | None:
    """None once the index is known to be complete; otherwise why it is not known."""
    unindexed = expected.unindexed
    patience = gauge.scan_interval * (_UNTIL_DROPPED if unindexed.removed else _UNTIL_SEEN)
    started = moved = time.monotonic()
    last, peak, shown = None, 0, 0
    with progress.task("Waiting for the index", expected.size) as advance:
        while reading := gauge.read():
            now = time.monotonic()
            steady, last = reading == last, reading
            moved = moved if steady else now
            peak = max(peak, reading.documents or 0)
            advance(min(peak, expected.size) - shown)
            shown = min(peak, expected.size)
            # The queue is empty a moment before its last document is searchable.
            if steady and not reading.pending and _enough(reading, expected.size):
                if gauge.prompt or _proves(reading, peak, expected):
                    return None
                if now - started >= patience:
                    return _doubt(reading, expected, now - started)
            elif now - max(moved, started + patience) >= timeout:
                raise _stuck(reading, expected.size, now - moved)
            time.sleep(min(max(_POLL_S, (now - started) / 10), _SLOWEST_POLL_S))
    if gauge.prompt:
        return None
    return f"The target does not report on its index. {gauge.remedy}"


def _enough(reading: IndexReading, size: int) -> bool:
    """Each document is at least one chunk; but enough chunks prove nothing."""
    count = reading.chunks if reading.documents is None else reading.documents
    return count is None or count >= size


def _proves(reading: IndexReading, peak: int, expected: Expected) -> bool:
    unindexed, before = expected.unindexed, expected.before
    if reading.documents is None or before is None or before.documents is None:
        return unindexed == Unindexed() and reading == before
    if expected.created:
        if peak < before.documents + expected.created:
            return False
    elif unindexed.updated:
        return False
    if reading.documents == expected.size:
        # Before this run, as many documents may have been created as were removed.
        return bool(expected.created) or not (unindexed.created and unindexed.removed)
    # The index holds other things too, such as files. Only what it gained can be counted.
    if unindexed.removed or before.pending or before.documents < expected.size - expected.created:
        return False
    return bool(expected.created) or not unindexed.created


def _doubt(reading: IndexReading, expected: Expected, waited: float) -> str:
    if reading.documents is None:
        why = "it does not count documents"
    elif reading.documents > expected.size:
        why = (
            f"it holds {counted(reading.documents, 'document')}, and should hold {expected.size:,}"
        )
    else:
        why = "its count does not show changed documents"
    return f"The index was idle after {waited:.0f} s, but {why}."


def _stuck(reading: IndexReading, size: int, seconds: float) -> TargetError:
    held = {"documents": reading.documents, "chunks": reading.chunks, "pending": reading.pending}
    counts = ", ".join(f"{count:,} {name}" for name, count in held.items() if count is not None)
    return TargetError(
        f"The index should hold {counted(size, 'document')}, and has stood at {counts} "
        f"for {seconds:.0f} s.",
        "Look in the target's log for what it could not index, or raise 'index_timeout' under "
        "'upload'. The documents stay uploaded.",
    )
