"""The process table on Linux, from /proc."""

import contextlib
import os
import resource

from anybatch_local._protocol import MARK_VARIABLE
from anybatch_local._supervisor.processes import Process

# Linux has ignored this limit since 2.4.25. Every descendant inherits it, whatever it does to its session,
# parent and environment, so its value can carry a job's mark.
_RLIMIT_LOCKS = 10
_PR_SET_CHILD_SUBREAPER = 36

_PAGE_BYTES = resource.getpagesize()
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_KIB = 1024
_READ_BYTES = 16 * _KIB
_MAX_DIGITS = 19  # of a 64-bit number

# Places in /proc/PID/stat, counted from the field after the program's name.
_STATE = 0
_PARENT = 1
_GROUP = 2
_SESSION = 3
_CPU_TICKS = slice(11, 15)  # user and system, its own and its reaped children's
_THREADS = 17
_START_TIME = 19
_RSS_PAGES = 21


class Linux:
    """See `System`."""

    def __init__(self) -> None:
        self._children_file: str | None = None  # known once orphans become our children
        _soft, hard = resource.getrlimit(_RLIMIT_LOCKS)
        self._marks_by_limit = hard == resource.RLIM_INFINITY

    def become_subreaper(self) -> None:
        """Have orphans below this process become its children, if this Python and kernel allow it."""
        children_file = f"/proc/self/task/{os.getpid()}/children"
        with contextlib.suppress(ImportError, AttributeError, OSError):
            import ctypes

            enable, unused = ctypes.c_ulong(1), ctypes.c_ulong(0)
            failed = ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, enable, unused, unused, unused)
            if not failed and os.path.exists(children_file):
                self._children_file = children_file

    def boot_id(self) -> str:
        return _read("/proc/sys/kernel/random/boot_id").decode().strip()

    def process(self, pid: int) -> Process | None:
        return parse_stat(_read(f"/proc/{pid}/stat"))

    def table(self, *, descendants_only: bool) -> dict[int, Process]:
        children = self.children() if descendants_only else None
        pids = _all_pids() if children is None else _with_descendants(children)
        return {process.pid: process for process in map(self.process, pids) if process}

    def children(self) -> set[int] | None:
        return set(_read_numbers(self._children_file)) if self._children_file else None

    def set_mark(self, mark: int | None) -> None:
        if self._marks_by_limit:
            resource.setrlimit(_RLIMIT_LOCKS, (mark or resource.RLIM_INFINITY, resource.RLIM_INFINITY))

    def mark_of(self, pid: int) -> int | None:
        if self._marks_by_limit and (mark := _number_after(b"Max file locks", _read(f"/proc/{pid}/limits"))):
            return mark
        environment = b"\0" + _read(f"/proc/{pid}/environ")  # so that each variable follows a NUL
        return _number_after(f"\0{MARK_VARIABLE}=".encode(), environment)

    def own_rss(self, process: Process) -> int:
        if _runs_in_parents_memory(process):
            return 0
        current = self.process(process.pid)
        return current.rss if current else 0

    def proportional_rss(self, process: Process) -> int:
        if _runs_in_parents_memory(process):
            return 0
        sizes = _read(f"/proc/{process.pid}/smaps_rollup")
        kibibytes = _number_after(b"\nPss:", sizes)
        if kibibytes is None:
            return self.own_rss(process)  # it may just have ended, and left its share to the others
        of_files = _number_after(b"\nPss_File:", sizes) or 0  # Linux 5.3 tells them apart
        return (kibibytes - of_files) * _KIB


def parse_stat(text: bytes) -> Process | None:
    """Read /proc/PID/stat. The program's name may hold anything, so fields count from its last `)`."""
    fields = text.rpartition(b")")[2].split()
    try:
        return Process(
            pid=int(text.partition(b" ")[0]),
            start_time=int(fields[_START_TIME]),
            parent=int(fields[_PARENT]),
            group=int(fields[_GROUP]),
            session=int(fields[_SESSION]),
            # A process whose main thread has left shows Z, and lives on in its other threads.
            zombie=fields[_STATE] in (b"Z", b"X") and int(fields[_THREADS]) <= 1,
            rss=int(fields[_RSS_PAGES]) * _PAGE_BYTES,
            cpu_seconds=sum(map(int, fields[_CPU_TICKS])) / _TICKS_PER_SECOND,
        )
    except (IndexError, ValueError):
        return None


def _runs_in_parents_memory(process: Process) -> bool:
    """Compare their sizes. The parent is read twice, since its other threads may change them meanwhile."""
    before, own, after = (
        _read_numbers(f"/proc/{pid}/statm") for pid in (process.parent, process.pid, process.parent)
    )
    sizes = list(zip(before, own, after, strict=False))  # none if either has gone
    return bool(sizes) and all(min(first, last) <= size <= max(first, last) for first, size, last in sizes)


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _with_descendants(roots: set[int]) -> list[int]:
    pids = list(roots)
    for pid in pids:  # the list grows, so this also visits the children that it finds
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                pids += _read_numbers(f"/proc/{pid}/task/{thread}/children")
    return pids


def _read_numbers(path: str) -> list[int]:
    return [int(word) for word in _read(path).split()]


def _read(path: str) -> bytes:
    """Return a file of /proc, which is empty once its process has gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)  # `open` takes twice the system calls
        try:
            text = b""
            while more := os.read(descriptor, _READ_BYTES):
                text += more
            return text
        finally:
            os.close(descriptor)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def _number_after(label: bytes, text: bytes) -> int | None:
    """Return the whole number that follows the label and ends at a space or a NUL, if there is one."""
    rest = text.partition(label)[2]
    words = rest.replace(b"\0", b" ").split(maxsplit=1)
    if words and words[0].isdigit() and len(words[0]) <= _MAX_DIGITS:
        return int(words[0])
    return None
