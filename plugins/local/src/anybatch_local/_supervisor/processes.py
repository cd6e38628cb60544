"""What the supervisor needs of an operating system, and sending a signal to the right process."""

import contextlib
import os
import signal
from typing import NamedTuple, Protocol


class Process(NamedTuple):
    """One row of the process table. `pid` and `start_time` together are never reused within a boot."""

    pid: int
    start_time: float  # in the system's own unit, so only for comparing
    parent: int
    group: int
    session: int
    zombie: bool
    rss: int
    cpu_seconds: float


class System(Protocol):
    """An operating system's process table.

    A *mark* is a number that all processes of a job inherit, and that tells which job they belong to.
    """

    def boot_id(self) -> str:
        """Return text that changes when the machine restarts."""

    def process(self, pid: int) -> Process | None:
        """Return the process with this pid, if there is one."""

    def table(self, *, descendants_only: bool) -> dict[int, Process]:
        """Return all processes by pid. With `descendants_only`, those not below this one may be left out."""

    def children(self) -> set[int] | None:
        """Return this process's children, if orphans become its children and they are cheap to list."""

    def set_mark(self, mark: int | None) -> None:
        """Mark the processes that are started from now on, in a way that outlasts their environment."""

    def mark_of(self, pid: int) -> int | None:
        """Return a process's mark, if it has one."""

    def own_rss(self, process: Process) -> int:
        """Return its resident bytes now. Between `vfork` and `exec` they are its parent's, and this is 0."""

    def proportional_rss(self, process: Process) -> int:
        """Return `own_rss` with shared pages divided up, and without those of files, which can be dropped."""


def signal_process(system: System, pid: int, start_time: float, number: int) -> None:
    """Signal a process, unless its pid has passed to another."""
    # A pidfd that is opened before the check cannot come to mean another process after it.
    pidfd = _open_pidfd(pid)
    try:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if _is_same_process(system, pid, start_time) and not _signal_by_pidfd(pidfd, number):
                os.kill(pid, number)
    finally:
        if pidfd is not None:
            os.close(pidfd)


def signal_group(system: System, leader: int, start_time: float, number: int) -> bool:
    """Signal the group that a process leads. Return False if that has gone, or its pid is another's."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if _is_same_process(system, leader, start_time):
            os.killpg(leader, number)
            return True
    return False


def group_exists(group: int) -> bool:
    """Return True if the group has a process that we may signal."""
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def _is_same_process(system: System, pid: int, start_time: float) -> bool:
    process = system.process(pid)
    return process is not None and process.start_time == start_time


def _open_pidfd(pid: int) -> int | None:
    pidfd = None
    # A build of Python may lack the pidfd calls, and a kernel or a container may refuse them.
    with contextlib.suppress(AttributeError, OSError):
        pidfd = os.pidfd_open(pid)
    return pidfd


def _signal_by_pidfd(pidfd: int | None, number: int) -> bool:
    """Return False if signals cannot be sent in this way here."""
    if pidfd is None:
        return False
    try:
        signal.pidfd_send_signal(pidfd, number)
    except ProcessLookupError:
        return True  # it has ended
    except (AttributeError, OSError):
        return False
    return True
