"""The processes below this one, from Linux's /proc. Elsewhere there seem to be none."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_PR_SET_CHILD_SUBREAPER = 36
_READ_BYTES = 1 << 14


class Process(NamedTuple):
    """See proc(5). Times are in ticks, and in a mask of signals, signal N is bit N - 1."""

    pid: int
    name: str
    state: str
    parent: int
    group: int
    session: int
    cpu: int
    start: int
    rss: int
    ignored: int
    caught: int


def adopt_orphans() -> None:
    """Have a process whose parent has gone become our child, so that no job can lose one."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):  # a Python that was built without libffi
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def read(path: str) -> str:
    """A file of /proc, which is empty once its process has gone."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return os.fsdecode(b"".join(iter(lambda: os.read(file, 1 << 16), b"")))
        finally:
            os.close(file)
    except OSError:
        return ""


class OpenFile:
    """A file of /proc that is read for every job. To open it would cost more than that."""

    def __init__(self, path: str) -> None:
        self._file = None
        with contextlib.suppress(OSError):
            self._file = os.open(path, os.O_RDONLY)

    def read(self) -> bytes:
        if self._file is None:
            return b""
        try:
            text = part = os.pread(self._file, _READ_BYTES, 0)
            while len(part) > _PAGE_BYTES // 2:  # the kernel gives about a page at a time
                part = os.pread(self._file, _READ_BYTES, len(text))
                text += part
        except OSError:
            return b""
        return text


def number_after(label: str, path: str) -> int | None:
    return number_in(read(path), label)


def number_in(text: str, label: str) -> int | None:
    """The number on the line that starts with this label."""
    found = re.search(rf"\n{label}\s*([0-9]+)", f"\n{text}")  # far quicker than a search for ^
    return int(found[1]) if found else None


def find(pid: int) -> Process | None:
    start, _, rest = read(f"/proc/{pid}/stat").rpartition(")")  # its name may hold anything
    fields = rest.split()
    if not start or (fields[0] == "Z" and fields[17] == "1"):  # with more threads, it lives on in those
        return None
    numbers = (int(fields[place]) for place in (1, 2, 3, 11, 12, 19, 21, 30, 31))
    parent, group, session, user, system, started, pages, ignored, caught = numbers
    name, rss = start.partition("(")[2], pages * _PAGE_BYTES
    return Process(pid, name, fields[0], parent, group, session, user + system, started, rss, ignored, caught)


def own_children() -> OpenFile:
    """The ids of this process's children, as words."""
    pid = os.getpid()
    return OpenFile(f"/proc/{pid}/task/{pid}/children")


def trees(roots: Iterable[int]) -> list[Process]:
    """These and all below them, parents first."""
    pids = list(roots)
    for pid in pids:  # the list grows
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                pids += map(int, read(f"/proc/{pid}/task/{thread}/children").split())
    return [process for process in map(find, pids) if process]


def in_session(session: int) -> list[int]:
    with contextlib.suppress(OSError):
        everyone = (find(int(name)) for name in os.listdir("/proc") if name.isdigit())
        return [process.pid for process in everyone if process and process.session == session]
    return []


def job_id_of(pid: int) -> str | None:
    found = re.search(r"(?:^|\0)ANYBATCH_JOB_ID=([^\0]*)", read(f"/proc/{pid}/environ"))
    return found[1] if found else None


def send(pid: int, number: int) -> None:
    """Signal a process, or with a negative id a group, if it is still there."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
