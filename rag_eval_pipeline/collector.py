"""Keeps the garbage collector from searching for cycles where it would find none."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and no cycle, where searching costs a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def starting_up() -> Iterator[None]:
    """For the imports of a process that makes one run and ends. Never use it in a library call.

    Imported objects live until the process ends, so the collector is told to ignore them.
    """
    with collector_paused():
        yield
        _set_aside_once()


@cache
def _set_aside_once() -> None:
    gc.freeze()
    atexit.register(gc.freeze)
    collect_rarely()


def collect_rarely() -> None:
    """Imports and scoring make millions of objects and few cycles; the default looks too often."""
    gc.set_threshold(50_000, 20, 100)
