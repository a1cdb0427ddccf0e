"""The parent of every launched command. It runs as a program, in a session of its own.

It reads a line of JSON with its orders, then one for each command to start, and writes one when
a command ends. Its input closes when the evaluator is done with it or dies, even by `kill -9`;
it then runs the teardown, and stops everything that descends from it.
"""

import ctypes
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 5
_TICK_S = 0.02
_TICKS_BETWEEN_LOOKS = 25


class _Warden:
    def __init__(self, orders: dict[str, Any]) -> None:
        self.orders = orders
        self.evaluator = os.getppid()
        self.running: dict[int, tuple[dict[str, Any], subprocess.Popen[bytes]]] = {}
        # Where orphans do not come back to this process, it stops those that it has seen.
        self.seen: list[psutil.Process] = []
        self.adopts = (
            sys.platform == "linux"
            and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        )
        self.dismissed = False

    def serve(self, commands: "queue.SimpleQueue[dict[str, Any] | None]") -> None:
        ticks = 0
        while not self.dismissed and os.getppid() == self.evaluator:
            with suppress(queue.Empty):
                if (command := commands.get(timeout=_TICK_S)) is None:
                    return
                self.start(command)
            self.reap()
            ticks += 1
            if not self.adopts and ticks % _TICKS_BETWEEN_LOOKS == 0:
                self.descendants()

    def start(self, command: dict[str, Any]) -> int:
        with suppress(OSError):
            print(f"--- {command['id']}", file=sys.stderr, flush=True)
        try:
            process = subprocess.Popen(
                command["line"],
                shell=True,
                cwd=self.orders["folder"],
                env=self.orders["environment"] | command["variables"],
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self.tell(command, 127)
            print(error, file=sys.stderr, flush=True)
            return 0
        self.running[process.pid] = command, process
        return process.pid

    def reap(self) -> None:
        """Adopted orphans are collected too, so that they do not linger as zombies."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self.running:
                    command, process = self.running.pop(ended[0])
                    process.returncode = os.waitstatus_to_exitcode(ended[1])
                    self.tell(command, process.returncode)

    def tell(self, command: dict[str, Any], code: int) -> None:
        with suppress(OSError):
            os.write(1, json.dumps([command["id"], code]).encode() + b"\n")

    def finish(self) -> None:
        try:
            # A build or an ingest that went on would race with the teardown.
            for pid, (command, _) in list(self.running.items()):
                if command["id"] != "start":
                    self.stop_command(pid)
            for command in self.orders["teardown"]:
                pid = self.start(command)
                deadline = time.monotonic() + self.orders["teardown_timeout"]
                while pid in self.running and time.monotonic() < deadline:
                    time.sleep(_TICK_S)
                    self.reap()
                self.stop_command(pid)
        finally:
            self.stop(self.descendants())
            # A process may have started another on its way out.
            while left := self.descendants():
                if not self.signal(left, signal.SIGKILL):
                    break
                time.sleep(_TICK_S)
        if os.getppid() != self.evaluator:
            shutil.rmtree(self.orders["scratch"], ignore_errors=True)

    def stop_command(self, pid: int) -> None:
        if pid in self.running:
            with suppress(psutil.Error):
                self.stop([psutil.Process(pid), *psutil.Process(pid).children(recursive=True)])

    def stop(self, processes: list[psutil.Process]) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            self.signal(processes, number)
            deadline = time.monotonic() + _GRACE_S
            while (processes := list(filter(_alive, processes))) and time.monotonic() < deadline:
                time.sleep(_TICK_S)
        self.reap()

    @staticmethod
    def signal(processes: list[psutil.Process], number: int) -> bool:
        """False if none may be signalled, as when they were started through sudo."""
        refused = 0
        for process in processes:
            try:
                process.send_signal(number)
            except psutil.Error as error:
                refused += isinstance(error, psutil.AccessDenied)
        return refused < len(processes)

    def descendants(self) -> list[psutil.Process]:
        """Parents come first, so that none is left to restart a child that was stopped."""
        self.reap()
        known = dict.fromkeys([*psutil.Process().children(recursive=True), *self.seen])
        self.seen = list(filter(_alive, known))
        return self.seen


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def main() -> None:
    # Not sys.stdin: Python cannot exit while a thread waits on that.
    lines = os.fdopen(0, "rb", closefd=False)
    warden = _Warden(json.loads(lines.readline()))
    commands: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()

    def read() -> None:
        try:
            for line in lines:
                commands.put(json.loads(line))
        finally:
            commands.put(None)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(warden, "dismissed", True))
    threading.Thread(target=read, daemon=True).start()
    try:
        warden.serve(commands)
    finally:
        warden.finish()


if __name__ == "__main__":
    main()
