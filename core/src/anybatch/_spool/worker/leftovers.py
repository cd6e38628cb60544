"""Waits for what a command left behind, and tells work from helpers, by the rule of runner/linger.sh."""

from __future__ import annotations

import contextlib
import os
import stat
from collections import defaultdict
from collections.abc import Collection, Sequence

from . import processes
from .processes import TICKS_PER_SECOND, Process

LOOK_SECONDS = 0.2

_IDLE_LOOKS = 100
_MOST_LOOKS = 3000
_BUSY_WEIGHT = 3
_BUSY_TICKS = 2
_BUSY_BYTES = 16384


class Leftovers:
    """One job's, from the end of its command.

    Args:
        of_setup: What its setup left in the background, which is not waited for.

    Attributes:
        waited_for: The name of a process that is left, as of the last look.
        work: That of one which is no helper.
    """

    def __init__(self, of_setup: Collection[int]) -> None:
        self._of_setup = of_setup
        self._ended_at = float(processes.read("/proc/uptime").partition(" ")[0] or 0) * TICKS_PER_SECOND
        self._used: dict[int, tuple[int, int]] = {}  # ticks and bytes, by process
        self._sleeps: dict[int, set[int]] = defaultdict(set)  # by topmost process
        self._looks = self._idle_looks = 0
        self.waited_for = self.work = ""

    def look(self, tree: Sequence[Process]) -> None:
        """`tree` has those that are left, parents first, without daemons."""
        root_of: dict[int, int] = {}
        is_busy = False
        for process in tree:
            root = root_of[process.pid] = root_of.get(process.parent, process.pid)
            if root not in self._of_setup:
                is_busy |= self._is_busy(process)
                if process.name == "sleep":
                    self._sleeps[root].add(process.pid)
        self.waited_for = self.work = ""
        for process in tree:
            if root_of[process.pid] == process.pid:
                self._sort(process, root_of)
        self._looks += 1
        self._idle_looks = max(0, self._idle_looks - _BUSY_WEIGHT) if is_busy else self._idle_looks + 1

    def _is_busy(self, process: Process) -> bool:
        written = processes.number_after("wchar:", f"/proc/{process.pid}/io") or 0
        ticks_before, written_before = self._used.get(process.pid, (0, 0))
        self._used[process.pid] = process.cpu, written
        if process.state in "RD":
            return True
        return process.cpu - ticks_before >= _BUSY_TICKS or written - written_before >= _BUSY_BYTES

    def _sort(self, root: Process, others: Collection[int]) -> None:
        if pipe := _pipe(root.pid, 0):
            # The rest of a pipeline goes with its head. With no writer left, as in >(...), it is finishing.
            if not any(_pipe(pid, output) == pipe for pid in others for output in (1, 2)):
                self.waited_for = self.work = root.name
        elif root.pid not in self._of_setup:
            self.waited_for = root.name
            ran_beside_command = root.start <= self._ended_at - TICKS_PER_SECOND
            if not ran_beside_command and len(self._sleeps[root.pid]) <= 1:
                self.work = root.name

    def are_idle_helpers(self, *, limit_is_near: bool) -> bool:
        return not self.work and self._idle_looks > 1 and (self._idle_looks >= _IDLE_LOOKS or limit_is_near)

    @property
    def are_given_up(self) -> bool:
        return self._idle_looks >= _IDLE_LOOKS or self._looks >= _MOST_LOOKS


def _pipe(pid: int, descriptor: int) -> int | None:
    with contextlib.suppress(OSError):
        status = os.stat(f"/proc/{pid}/fd/{descriptor}")
        if stat.S_ISFIFO(status.st_mode):
            return status.st_ino
    return None
