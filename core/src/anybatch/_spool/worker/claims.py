"""Takes claims and writes exit records, as runner/claim.sh does. ../exit_record.py has the format."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterable

from .task import Task

DEFERRED = "aside\n"
SKIPPED = f"{DEFERRED}note skipped\n"  # and it never will run, so a job that waits for any end of it may

_MAX_BYTES = 1 << 18
_EVENT_SECONDS = 0.05  # for which events are gathered


def now() -> int:
    return time.time_ns() // 1000


def take(path: str, text: str) -> bool:
    """Create a claim, with its first lines. False if another has. A job cannot run if this raises."""
    try:
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        if isinstance(error, FileExistsError) or os.path.lexists(path):  # sshfs has one error for every cause
            return False
        raise
    _write_and_close(file, text)
    return True


def append(path: str, text: str) -> None:
    """Each write ends with a close, which is when NFS shows it to other hosts."""
    _write_and_close(os.open(path, os.O_WRONLY | os.O_APPEND), text)


def _write_and_close(file: int, text: str) -> None:
    try:
        rest = text.encode("utf-8", "surrogateescape")
        while rest:  # a full disk takes a part, and only then refuses
            rest = rest[os.write(file, rest) :]
    finally:
        os.close(file)


def end_lines(code: int, ended: int, notes: Iterable[str], flags: Iterable[str]) -> str:
    return "".join(f"note {note}\n" for note in notes) + f"end {code} {ended} {' '.join([*flags, '.'])}\n"


def read(path: str) -> str | None:
    """A claim's text, which is empty if it is free. `None` if a client has taken it."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except OSError:
        return None if os.path.islink(path) else ""
    try:
        return os.fsdecode(os.read(file, _MAX_BYTES))
    finally:
        os.close(file)


def last_note(record: str, name: str) -> str | None:
    """The value of the latest note of that name."""
    values: list[str] = re.findall(rf"^note {name}=([0-9,]*)$", record, re.MULTILINE)
    return values[-1] if values else None


class Events:
    """Tells waiting clients which claims to read, in few writes.

    Attributes:
        due: The `time.monotonic` by which to call `flush`.
    """

    def __init__(self) -> None:
        self._lines: dict[str, dict[str, None]] = {}  # by log
        self.due = float("inf")

    def add(self, task: Task) -> None:
        if not self._lines:
            self.due = time.monotonic() + _EVENT_SECONDS
        self._lines.setdefault(task.batch.event_log, {})[f"{task.batch.token} {task.slot}\n"] = None

    def flush(self) -> None:
        for log, lines in self._lines.items():
            with contextlib.suppress(OSError):  # it is only a hint
                append(log, "".join(lines))
        self._lines.clear()
        self.due = float("inf")
