"""Sees that a job's declared outputs are its own, by the rule of runner/outputs.sh."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterator

from .task import Task

# For a file system's clock to move on, so that what the command writes gets another time than the old file.
_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 1.1
_NANOSECONDS = 10**9


class Outputs:
    """Describes them before the command, to compare after it."""

    def __init__(self, task: Task) -> None:
        self._paths = [f"{task.cwd}/{path}" for path in task.outputs]
        self._before = [_describe(path) for path in self._paths]

    def notes(self) -> Iterator[str]:
        """Those that the record gets for the outputs that are missing or old."""
        for number, path in enumerate(self._paths):
            if not os.path.exists(path):
                yield f"output={number}"
            elif self._before[number] is not None and self._before[number] == _describe(path):
                yield from (f"stale={number}", f"output={number}")

    def ready_at(self) -> float:
        """The `time.monotonic` to start the command at, or 0. Some file systems keep only whole seconds."""
        pause = 0.0
        for path in self._paths:
            with contextlib.suppress(OSError):
                changed = os.stat(path).st_ctime_ns
                pause = max(pause, _TICK_SECONDS if changed % _NANOSECONDS else _COARSE_TICK_SECONDS)
        return pause and time.monotonic() + pause


def _describe(path: str) -> int | None:
    """A checksum, or `None` where there is nothing that could be old: no file, or a device."""
    try:
        mode = os.stat(path).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            return None
        with contextlib.suppress(PermissionError):
            os.close(os.open(path, os.O_RDONLY))  # NFS asks its server again when a file is opened
        checksum = _hash(path, os.lstat(path)) + _hash("", os.stat(path))
    except OSError:
        return None
    for folder, folders, files in os.walk(path):
        for name in folders + files:
            with contextlib.suppress(OSError):
                checksum += _hash(f"{folder}/{name}", os.lstat(f"{folder}/{name}"))
    return checksum


def _hash(path: str, status: os.stat_result) -> int:
    return hash((path, status.st_ino, status.st_size, status.st_ctime_ns))
