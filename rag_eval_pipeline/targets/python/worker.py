"""Calls the user's function. It runs as a program, on any Python 3.9 or later, with no packages.

It reads a line of JSON with its orders, loads the function, and then answers a line for each line
that it reads. When its input closes, even because the evaluator was killed, it ends with its
children.
"""

from __future__ import annotations

import asyncio
import atexit
import dataclasses
import functools
import importlib
import inspect
import json
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable, KeysView, Mapping, Sequence, ValuesView
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

_GRACE_S = 2


class _Worker:
    def __init__(self) -> None:
        # The function may print or read as it likes: the conversation moves to other descriptors.
        self.input = os.fdopen(os.dup(0), "rb")
        self.output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.orders = json.loads(self.input.readline())
        self.calls: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self.writing = threading.Lock()
        self.loop = asyncio.new_event_loop()
        self.modules_seen: set[str] = set()

    def serve(self) -> None:
        for work in (self.listen, self.loop.run_forever):
            threading.Thread(target=work, daemon=True).start()
        try:
            function = self.load()
        except BaseException as error:
            self.send(0, _described(error))
            return
        self.send(0, {"result": parameters_of(function)})
        while (call := self.calls.get()) is not None:
            if self.orders["threads"]:
                threading.Thread(target=self.answer, args=(function, call), daemon=True).start()
            else:
                # The thread that imported it: an SQLite connection works in no other.
                self.answer(function, call)

    def listen(self) -> None:
        for line in self.input:
            self.calls.put(json.loads(line))
        self.calls.put(None)
        threading.Event().wait(_GRACE_S)
        _end()

    def load(self) -> Any:
        sys.path[:0] = self.orders["path"]
        module, _, names = self.orders["function"].partition(":")
        function = functools.reduce(getattr, names.split("."), importlib.import_module(module))
        if not callable(function):
            raise TypeError(f"{names} is not a function")
        self.refuse_other_code()
        return function

    def refuse_other_code(self) -> None:
        """An editable install would answer with today's code under the commit's name."""
        if not self.orders["work_tree"] or len(sys.modules) == len(self.modules_seen):
            return
        work_tree, allowed = Path(self.orders["work_tree"]), (Path.cwd(), Path(sys.prefix))
        for name, module in list(sys.modules.items()):
            file = (
                None
                if name in self.modules_seen
                else getattr(module, "__dict__", {}).get("__file__")
            )
            if isinstance(file, str) and name != "__main__":
                place = Path(file).resolve().parents
                if work_tree in place and not any(root.resolve() in place for root in allowed):
                    raise ImportError(
                        f"'{name}' was imported from the work tree ({file}), not from the "
                        "commit. Add its folder to 'path', or build an environment for 'python'"
                    )
            self.modules_seen.add(name)

    def answer(self, function: Callable[..., Any], call: dict[str, Any]) -> None:
        try:
            result = function(call["question"], **call["keywords"])
            if inspect.isawaitable(result):
                result = asyncio.run_coroutine_threadsafe(_awaited(result), self.loop).result()
            self.refuse_other_code()
            self.send(call["id"], {"result": result})
        except BaseException as error:
            self.send(call["id"], _described(error))

    def send(self, id_: int, message: dict[str, Any]) -> None:
        line = json.dumps({"id": id_, **message}, default=as_data, skipkeys=True)
        if len(line) > self.orders["max_bytes"] and len(_compact(line)) > self.orders["max_bytes"]:
            line = json.dumps({"id": id_, "too_large": True})
        with self.writing, suppress(BrokenPipeError):
            self.output.write(line.encode() + b"\n")
            self.output.flush()


async def _awaited(awaitable: Any) -> Any:
    try:
        return await awaitable
    except SystemExit as error:
        # It would stop the loop that the other calls share.
        raise RuntimeError(f"the function called exit({error.code!r})") from error


def _compact(line: str) -> bytes:
    return json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")


def parameters_of(function: Callable[..., Any]) -> dict[str, bool]:
    """The parameters after the question, and whether each must be given."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except (TypeError, ValueError):
        return {}
    named = (
        parameter
        for parameter in parameters
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    )
    return {parameter.name: parameter.default is parameter.empty for parameter in named}


def as_data(value: Any) -> Any:
    """For json.dumps. Never an object's repr, which would be scored as an answer or an id."""
    if (
        isinstance(value, (set, frozenset))
        or inspect.isgenerator(value)
        or inspect.isasyncgen(value)
    ):
        raise TypeError(f"the result holds a {type(value).__name__}; return a list, or text")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "tolist"):
        if callable(getattr(value, method, None)):
            return getattr(value, method)()
    kinds = type(value).__mro__[:-1]
    # A path, a UUID or a date has its own way to be text.
    if any("__str__" in vars(kind) for kind in kinds):
        return str(value)
    if isinstance(value, (Sequence, KeysView, ValuesView)):
        return list(value)
    slots = [name for kind in kinds for name in vars(kind).get("__slots__", ())]
    names = (name for name in (*getattr(value, "__dict__", ()), *slots) if name[0] != "_")
    return {name: getattr(value, name, None) for name in names} or {"type": type(value).__name__}


def _described(error: BaseException) -> dict[str, Any]:
    traceback.print_exception(type(error), error, error.__traceback__)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        frame
        for frame in frames
        if frame.filename != __file__ and "importlib" not in frame.filename
    ]
    status = getattr(error, "status_code", None) or getattr(
        getattr(error, "response", None), "status_code", None
    )
    return {
        "error": f"{type(error).__name__}: {error}"[:10_000],
        "place": f"{Path(theirs[-1].filename).name}, line {theirs[-1].lineno}" if theirs else "",
        "classes": [kind.__name__ for kind in type(error).__mro__],
        "status": status if isinstance(status, int) else None,
    }


def _end() -> None:
    if os.name == "posix" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    # Registered first, so it runs after the function's own clean-up.
    atexit.register(_end)
    if Path(sys.path[0]).resolve() == Path(__file__).resolve().parent:
        del sys.path[0]
    _Worker().serve()
