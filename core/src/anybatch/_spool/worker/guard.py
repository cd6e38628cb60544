"""A process that does for the jobs what a scheduler does only for the worker's own process group.

Each job has a group of its own, so that its `kill 0` harms no other. The guard has one too. It kills the jobs
when the worker dies, and stops them while that is stopped. And a signal that has reached the guard has
reached them, so the worker must not send it a second time.
"""

from __future__ import annotations

import mmap
import os
import select
import signal
import time
from collections.abc import Iterable

from . import processes
from .task import Task

_INT_BYTES = 4
_ID_BYTES = 64
_NO_ID = bytes(_ID_BYTES)
_LOOK_SECONDS = 0.5
_EXEC_SECONDS = 0.05  # for a new process to show its variables


class Guard:
    """The worker's side. They share memory, so a job costs no system call."""

    def __init__(self, most_jobs: int, signals: Iterable[int]) -> None:
        shared = memoryview(mmap.mmap(-1, (signal.NSIG + most_jobs) * _INT_BYTES)).cast("i")
        self._signals, self._groups = shared[: signal.NSIG], shared[signal.NSIG :]
        self._ids = mmap.mmap(-1, most_jobs * _ID_BYTES)
        self._places: dict[Task, int] = {}
        self._free = list(range(most_jobs))
        worker = os.getpid()
        reader, self._lifeline = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.close(self._lifeline)
                for number in signals:
                    signal.signal(number, self._note_signal)
                self._watch(worker, reader)
            finally:
                os._exit(0)
        os.close(reader)
        os.setpgid(self.pid, self.pid)

    def add(self, task: Task) -> None:
        """Call it before the job starts, since the worker may die at any moment."""
        self._places[task] = place = self._free.pop()
        id = task.id.encode()[: _ID_BYTES - 1]
        self._ids[place * _ID_BYTES : place * _ID_BYTES + len(id)] = id

    def set_group(self, task: Task, group: int) -> None:
        self._groups[self._places[task]] = group

    def remove(self, task: Task) -> None:
        place = self._places.pop(task)
        self._groups[place] = 0
        self._ids[place * _ID_BYTES : (place + 1) * _ID_BYTES] = _NO_ID
        self._free.append(place)

    def got(self, number: int) -> bool:
        """Whether this signal has come to it since the last call."""
        has_come, self._signals[number] = self._signals[number], 0
        return bool(has_come)

    def _note_signal(self, number: int, _frame: object) -> None:
        self._signals[number] = 1

    def _watch(self, worker: int, lifeline: int) -> None:
        was_stopped = False
        while not select.select([lifeline], [], [], _LOOK_SECONDS)[0]:
            is_stopped = _is_stopped(worker)
            if is_stopped != was_stopped:
                self._signal_jobs(signal.SIGSTOP if is_stopped else signal.SIGCONT)
            was_stopped = is_stopped
        self._signal_jobs(signal.SIGKILL)
        self._kill_strays()

    def _kill_strays(self) -> None:
        """Those that left a job's group and lost their parent, and a job whose group is not noted yet."""
        if ids := set(filter(None, os.fsdecode(self._ids[:]).split("\0"))):
            time.sleep(_EXEC_SECONDS)
            strays = [pid for pid in processes.in_session(os.getsid(0)) if processes.job_id_of(pid) in ids]
            for process in processes.trees(strays):
                processes.send(process.pid, signal.SIGKILL)

    def _signal_jobs(self, number: int) -> None:
        for group in filter(None, self._groups):
            for process in processes.trees([group]):
                processes.send(process.pid, number)
            processes.send(-group, number)


def _is_stopped(pid: int) -> bool:
    process = processes.find(pid)
    return process is not None and process.state == "T"
