"""The process table: from /proc on Linux, and from psutil elsewhere."""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from anybatch_local.protocol import MARK_VARIABLE

# Linux has ignored this limit since 2.4.25. Every descendant inherits it, whatever it does to its session,
# parent and environment, so its value can say which job a process belongs to.
_RLIMIT_LOCKS = 10
_PR_SET_CHILD_SUBREAPER = 36
_PAGE = resource.getpagesize()
_TICKS = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    """One row of the table. `pid` and `born` together are never reused within a boot."""

    pid: int
    born: float
    parent: int
    group: int
    session: int
    zombie: bool
    rss: int
    cpu_seconds: float


class System(Protocol):
    """What the supervisor needs to know of an operating system."""

    def boot(self) -> str:
        """Text that changes when the machine restarts."""

    def process(self, pid: int) -> Process | None: ...

    def table(self, *, descendants_only: bool) -> dict[int, Process]:
        """All processes. With `descendants_only`, those that are not below this one may be left out."""

    def children(self) -> set[int] | None:
        """This process's children, if orphans come to it and that is cheap to say."""

    def set_mark(self, mark: int | None) -> None:
        """Mark the processes that are started from now on, beyond their environment."""

    def mark(self, pid: int) -> int | None: ...

    def share(self, process: Process) -> int:
        """Resident bytes, with pages that several processes map divided among them."""


def send(system: System, pid: int, born: float, number: int, *, group: bool = False) -> None:
    """Signal a process or the group that it leads, unless its pid has passed to another."""
    descriptor = None
    # A build of Python may lack these calls, and a kernel or a container may refuse them.
    with contextlib.suppress(AttributeError, OSError):
        descriptor = None if group else os.pidfd_open(pid)
    try:
        found = system.process(pid)
        if found is None or found.born != born:
            return
        if descriptor is None or not _send_by_descriptor(descriptor, number):
            os.kill(-pid if group else pid, number)
    except (ProcessLookupError, PermissionError):
        pass
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _send_by_descriptor(descriptor: int, number: int) -> bool:
    """Return False if signals cannot be sent in this way here."""
    try:
        signal.pidfd_send_signal(descriptor, number)
    except (AttributeError, OSError) as error:
        return isinstance(error, ProcessLookupError)
    return True


def _read(path: str) -> bytes:
    """A file of /proc, which is empty once its process has gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)  # `open` takes twice the system calls
        try:
            text = b""
            while more := os.read(descriptor, 16384):
                text += more
            return text
        finally:
            os.close(descriptor)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def _number_after(label: bytes, text: bytes) -> int | None:
    words = text.partition(label)[2].replace(b"\0", b" ").split(None, 1)
    return int(words[0]) if words and words[0].isdigit() and len(words[0]) < 20 else None


def parse_stat(text: bytes) -> Process | None:
    """Read /proc/PID/stat. The program's name may hold anything, so fields count from its end."""
    fields = text.rpartition(b")")[2].split()
    try:
        return Process(
            pid=int(text.partition(b" ")[0]),
            born=int(fields[19]),
            parent=int(fields[1]),
            group=int(fields[2]),
            session=int(fields[3]),
            # A process whose main thread has left shows Z, and lives on in its other threads.
            zombie=fields[0] in (b"Z", b"X") and int(fields[17]) <= 1,
            rss=int(fields[21]) * _PAGE,
            cpu_seconds=sum(map(int, fields[11:15])) / _TICKS,
        )
    except (IndexError, ValueError):
        return None


class Linux:
    def __init__(self) -> None:
        self._own_children: str | None = None
        self._can_mark = resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY

    def collect_orphans(self) -> None:
        """Have orphans below this process become its children."""
        path = f"/proc/self/task/{os.getpid()}/children"
        with contextlib.suppress(ImportError, AttributeError, OSError):
            import ctypes

            arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
            if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments) == 0 and os.path.exists(path):
                self._own_children = path

    def boot(self) -> str:
        return _read("/proc/sys/kernel/random/boot_id").decode().strip()

    def process(self, pid: int) -> Process | None:
        return parse_stat(_read(f"/proc/{pid}/stat"))

    def table(self, *, descendants_only: bool) -> dict[int, Process]:
        pids: Iterable[int]
        if descendants_only and (children := self.children()) is not None:
            pids = found = list(children)
            for pid in found:
                with contextlib.suppress(OSError):
                    for thread in os.listdir(f"/proc/{pid}/task"):
                        found.extend(map(int, _read(f"/proc/{pid}/task/{thread}/children").split()))
        else:
            pids = map(int, filter(str.isdigit, os.listdir("/proc")))
        return {process.pid: process for process in map(self.process, pids) if process}

    def children(self) -> set[int] | None:
        return set(map(int, _read(self._own_children).split())) if self._own_children else None

    def set_mark(self, mark: int | None) -> None:
        if self._can_mark:
            resource.setrlimit(_RLIMIT_LOCKS, (mark or resource.RLIM_INFINITY, resource.RLIM_INFINITY))

    def mark(self, pid: int) -> int | None:
        if self._can_mark and (mark := _number_after(b"Max file locks", _read(f"/proc/{pid}/limits"))):
            return mark
        return _number_after(f"\0{MARK_VARIABLE}=".encode(), b"\0" + _read(f"/proc/{pid}/environ"))

    def share(self, process: Process) -> int:
        kilobytes = _number_after(b"\nPss:", _read(f"/proc/{process.pid}/smaps_rollup"))
        if kilobytes is not None:
            return kilobytes * 1024
        # It may have ended since the table was read, and left its share to the others.
        return now.rss if (now := self.process(process.pid)) else 0


def this_system() -> System:
    """Prepare this process to supervise others."""
    system: System
    if sys.platform == "linux":
        system = linux = Linux()
        linux.collect_orphans()
    else:
        from anybatch_local.portable import Portable

        system = Portable()
    return system
