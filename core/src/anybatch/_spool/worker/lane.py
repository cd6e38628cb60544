"""Runs one element of a batch after another, as a scheduler names them: see `Batch.lane_script`.

The scheduler takes a lane for the script of whichever job it is running. So the limits, the cancels and
what a job leaves behind are the scheduler's business, and after any of them the lane ends as a script would.
"""

from __future__ import annotations

import contextlib
import ctypes  # noqa: F401 (a Python without it cannot see what a job leaves behind, and must not be a lane)
import json
import os
import signal
import socket
import struct
import sys
import time
from typing import Any, NamedTuple

from . import claims, parents, processes
from .memory import KillCounter
from .run import NEVER, SIGNAL_CODE_BASE, Run
from .runner import Runner
from .task import Batch, Task, TaskReader

_MAX_ORDER_BYTES = 1 << 16
_FILES_BYTES = socket.CMSG_SPACE(8 * 4)  # for eight descriptors
_FAILED = 1  # the exit code in place of one that would look like a signal
_LOOK_SECONDS = 0.1
_IDLE_AFTER = struct.pack(
    "ll", 0, 50_000
)  # a `timeval`. Python's own time-out would cost a call for each job

_decode = json.JSONDecoder().raw_decode


class _End(NamedTuple):
    """Of one element, with the code that its script would exit with."""

    code: int
    cpu_seconds: float = 0.0
    is_last: bool = False  # no other may follow on this lane


class Lane:
    """Its description comes from ../lanes.py, and its node from the job script."""

    def __init__(self, folder: str, description: dict[str, Any]) -> None:
        self._batch = Batch(folder, description)
        self._index_variable: str = description["element_variable"]
        self._host = os.environ["ANYBATCH_HOSTS"]
        self._events = claims.Events()
        kills = KillCounter(*description["kill_counts"])
        self._runner = Runner(self._host, 1, kills, self._events, is_lane=True)
        self._reader = TaskReader()
        self._scheduler = socket.socket(fileno=os.dup(0))
        self._scheduler.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _IDLE_AFTER)
        with open(os.devnull, "rb") as nothing:  # a job may name /dev/stdin
            os.dup2(nothing.fileno(), 0)

    def run(self) -> int:
        """Returns the code to exit with."""
        code = 0
        try:
            self._scheduler.send(b"%d %d" % (os.getpid(), self._runner.guard_pid))
            while order := self._next_order():
                code, cpu_seconds, is_last = self._run_element(*order)
                if is_last:
                    break
                self._scheduler.send(b"%d %.3f" % (code, cpu_seconds))
        except ConnectionError:
            pass  # the scheduler has gone
        self._events.flush()
        # Or it would kill what a job has left, which the scheduler gives time to end.
        processes.send(self._runner.guard_pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._runner.guard_pid, 0)
        return code

    def _next_order(self) -> tuple[int, dict[str, str]] | None:
        while True:
            try:
                message, attached, _, _ = self._scheduler.recvmsg(_MAX_ORDER_BYTES, _FILES_BYTES)
                break
            except BlockingIOError:  # it is idle
                self._events.flush()
        if not message:
            return None
        element, variables, receipt = _decode(message.decode())[0]
        files = memoryview(attached[0][2]).cast("i")
        try:
            os.write(files[0], receipt.encode())
        except OSError:
            pass  # the disk is full, and the claim still keeps the job from running twice
        finally:
            for file in files:
                os.close(file)
        return element, variables

    def _run_element(self, element: int, variables: dict[str, str]) -> _End:
        runner = self._runner
        while not runner.may_start:
            runner.wait(time.monotonic() + _LOOK_SECONDS)
            if runner.signal:
                return _End(_FAILED, is_last=True)
        try:
            task = self._reader.read(self._batch, element)
            if not self._claim(task):
                return _End(0)
        except OSError as error:
            problem = f"cannot use {error.filename or self._batch.folder} on {self._host}: {error.strerror}"
            print(f"anybatch: {problem}: is the spool full, read-only or gone?", file=sys.stderr)
            return _End(_FAILED, is_last=True)
        runner.start(task, {self._index_variable: str(element), **variables})
        while not (ended := runner.wait(NEVER)):
            pass
        [run] = ended
        is_last = not runner.may_start or run.needs_witness or runner.has_orphans()
        return _End(_exit_code(run), run.cpu_seconds, is_last)

    def _claim(self, task: Task) -> bool:
        """Returns whether the job is to run, by the rules of runner/claim.sh."""
        must_defer = not parents.have_allowed(task) or parents.find_obstacle(task)
        is_ours = claims.take(
            task.claim, claims.DEFERRED if must_defer else f"start {claims.now()} {self._host}\n"
        )
        if (
            not is_ours
            and (text := claims.read(task.claim))
            and text.startswith("start ")
            and " .\n" not in text
        ):
            claims.append(task.claim, "note restart\n")
        self._events.add(task)
        return is_ours and not must_defer


def _exit_code(run: Run) -> int:
    return run.code if run.code is not None and run.code < SIGNAL_CODE_BASE else _FAILED


def main() -> int:
    with open(sys.argv[2], "rb") as file:
        description = json.loads(os.fsdecode(file.read()))
    return Lane(os.path.dirname(sys.argv[2]), description).run()
