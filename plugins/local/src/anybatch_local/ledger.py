"""The queue on disk: a file of events for open batches, and a file of results for each finished one.

Paths are relative, since the supervisor works inside its folder. If that is deleted and made again, an
old supervisor cannot write over the files of a new one.
"""

import contextlib
import functools
import json
import os
import time
from collections.abc import Iterable, Iterator

from anybatch_local.protocol import Result
from anybatch_local.schedule import Event

EVENTS = "events"
KEEP_SECONDS = 30 * 86400
KEEP_BATCHES = 10_000
KEEP_BYTES = 64 << 20
_SYNC_SECONDS = 5.0
_SLACK_BYTES = 1 << 20

_encode = json.JSONEncoder(separators=(",", ":")).encode


def _line(event: Event) -> bytes:
    # The first newline keeps this event apart from one that a crash or a full disk cut short.
    return f"\n{_encode(event)}\n".encode()


def write_file(path: str, data: bytes, *, sync: bool = False) -> None:
    """Replace a private file, wholly or not at all."""
    with open(os.open("new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())
    os.replace("new", path)


def parse_events(lines: Iterable[bytes]) -> Iterator[Event]:
    """The whole events among these lines."""
    for line in lines:
        if line.startswith(b"["):
            with contextlib.suppress(ValueError, RecursionError):
                yield json.loads(line)


class Ledger:
    """Appends events.

    Attributes:
        descriptor: The file of events, open for appending.
        trouble: Why the last write failed, while events wait to be written.
        sync_due: When `flush` should next be called, if there is anything to do.
    """

    def __init__(self) -> None:
        self.trouble: str | None = None
        self.sync_due: float | None = None
        self._unwritten = b""
        self._open()

    def _open(self) -> None:
        self.descriptor = os.open(EVENTS, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = os.fstat(self.descriptor).st_size
        self._compact_at = 2 * self._size + _SLACK_BYTES

    def read(self) -> Iterator[Event]:
        with open(EVENTS, "rb") as file:
            yield from parse_events(file)

    def commit(self, event: Event) -> None:
        """Write an event that has yet to happen, so that it survives a power cut, or raise `OSError`."""
        self._write(self._unwritten + _line(event))
        os.fsync(self.descriptor)

    def note(self, event: Event) -> None:
        """Write an event that has happened. If the disk is full, keep it for later."""
        self._unwritten += _line(event)
        if self.sync_due is None:
            self.sync_due = time.monotonic() + _SYNC_SECONDS
        if not self.trouble:
            self.retry()

    def retry(self) -> None:
        try:
            self._write(self._unwritten)
        except OSError as error:
            self.trouble = error.strerror

    def flush(self) -> None:
        """Bound what a power cut can take."""
        self.sync_due = None
        with contextlib.suppress(OSError):
            os.fsync(self.descriptor)

    def _write(self, data: bytes) -> None:
        self._size += len(data)
        while data:
            data = data[os.write(self.descriptor, data) :]
        self._unwritten, self.trouble = b"", None

    def overgrown(self) -> bool:
        """Whether it is time for `rewrite`. Says so once, in case that fails."""
        if self._size < self._compact_at:
            return False
        self._compact_at = self._size + _SLACK_BYTES
        return True

    def rewrite(self, events: Iterable[Event]) -> None:
        """Replace the history by events that give the same state."""
        write_file(EVENTS, b"".join(map(_line, events)), sync=True)
        old = self.descriptor
        self._open()
        os.close(old)
        self._unwritten, self.trouble = b"", None


def archive(token: str, number: int, results: list[Result]) -> None:
    """Keep the results of a finished batch."""
    write_file(f"ended/{token}", _encode([number, results]).encode())
    archived.cache_clear()


@functools.lru_cache(maxsize=2)
def archived(token: str) -> tuple[int, list[Result]] | None:
    """The number and results of a finished batch, if they are still kept."""
    try:
        with open(f"ended/{token}", "rb") as file:
            number, rows = json.load(file)
        return number, [Result(*row) for row in rows]
    except (FileNotFoundError, ValueError, TypeError):
        return None


def prune() -> None:
    """Delete the oldest results beyond the limits on age, number and size."""
    with os.scandir("ended") as entries:
        files = sorted(((e.stat().st_mtime, e.stat().st_size, e.path) for e in entries), reverse=True)
    oldest, total = time.time() - KEEP_SECONDS, 0
    for count, (written, size, path) in enumerate(files):
        total += size
        if written < oldest or count >= KEEP_BATCHES or total > KEEP_BYTES:
            os.unlink(path)
