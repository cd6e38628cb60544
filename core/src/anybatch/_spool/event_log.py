"""The day's event log. A job appends `TOKEN SLOT` as it starts and ends, so clients know which claim to read.

It is only a hint: NFS can lose an appended line, so clients also look at all open claims now and then.
"""

import contextlib
import os
import re
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from anybatch._spool import files, layout

_EVENT = re.compile(rb"([a-z0-9]{12}) ([0-9]{1,9})\n")
_LONGEST_LINE = 64
_READ_BYTES = 1 << 20
_KEPT_SECONDS = 7 * 86400


class Event(NamedTuple):
    """The claim of this slot of this batch has changed."""

    token: str
    slot: int


def todays(root: Path | str) -> str:
    """The log for the jobs that are submitted today."""
    return str(Path(root, layout.EVENT_LOGS, time.strftime("%Y%m%d")))


def create(path: str) -> None:
    """Make a log, unless it exists."""
    files.make_top_folder(Path(path).parents[1], layout.EVENT_LOGS)
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))


def end(path: str) -> int:
    """The offset from which to read only what is appended after now."""
    try:
        with open(path, "rb", buffering=0) as file:  # opening it makes NFS look again
            return os.fstat(file.fileno()).st_size
    except OSError:
        return 0


def read_since(path: str, offset: int) -> tuple[list[Event], int]:
    """The events after this offset, and the offset to go on from."""
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if size <= offset:
                return [], size
            data = os.pread(file.fileno(), min(size - offset, _READ_BYTES), offset)
    except OSError:
        return [], offset
    consumed = data.rfind(b"\n") + 1
    if not consumed:  # half a line, which may yet be finished, or damage that must not stop us for good
        consumed = len(data) - len(data) % _LONGEST_LINE
    events = [Event(token.decode(), int(slot)) for token, slot in _EVENT.findall(data)]
    return events, offset + consumed


def remove_old(root: Path | str, in_use: Collection[str]) -> None:
    """Delete the logs that no open job appends to, and that have been quiet for a week."""
    for path in Path(root, layout.EVENT_LOGS).glob("[0-9]" * len("YYYYMMDD")):
        with contextlib.suppress(OSError):
            if str(path) not in in_use and path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
