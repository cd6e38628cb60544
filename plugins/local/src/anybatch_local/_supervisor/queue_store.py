"""The queue on disk: a file of events for open batches, and a file of results for each finished one.

Paths are relative, since the supervisor works inside its folder. If that is deleted and made again, an
old supervisor cannot write over the files of a new one.
"""

import contextlib
import functools
import json
import math
import os
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from anybatch_local._protocol import Result
from anybatch_local._supervisor.events import Event, compact_json, encode_event, parse_events

_EVENTS_FILE = "events"
_TEMPORARY_FILE = "new"
_ARCHIVE_FOLDER = "ended"

_MIB = 1024 * 1024
_SYNC_SECONDS = 5.0  # the most that a power cut can take
_GROWTH_BYTES = _MIB  # the least by which the events grow between two compactions

# Limits on the archive.
_KEEP_SECONDS = 30 * 24 * 3600
_KEEP_BATCHES = 10_000
_KEEP_BYTES = 64 * _MIB


class QueueStore:
    """The file of events.

    Attributes:
        descriptor: The file, open for appending.
        write_error: Why the last write failed, while events wait to be written.
        sync_at: The `time.monotonic` at which to call `sync`, or infinity.
    """

    def __init__(self) -> None:
        os.makedirs(_ARCHIVE_FOLDER, 0o700, exist_ok=True)
        self.write_error: str | None = None
        self.sync_at = math.inf
        self._unwritten = b""
        self._open()

    def _open(self) -> None:
        self.descriptor = os.open(_EVENTS_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = os.fstat(self.descriptor).st_size
        self._compact_at_size = 2 * self._size + _GROWTH_BYTES

    def read(self) -> Iterator[Event]:
        """Yield all events, the oldest first."""
        with open(_EVENTS_FILE, "rb") as file:
            yield from parse_events(file)

    def commit(self, event: Event) -> None:
        """Write an event that has yet to happen, so that it survives a power cut, or raise `OSError`."""
        self._write(self._unwritten + encode_event(event))
        os.fsync(self.descriptor)

    def append(self, event: Event) -> None:
        """Write an event that has happened. If the disk is full, keep it for later."""
        self.append_later(encode_event(event))
        if not self.write_error:
            self.write_pending()

    def append_later(self, line: bytes) -> None:
        """Write an encoded event before the next one, or at the next sync."""
        self._unwritten += line
        if self.sync_at == math.inf:
            self.sync_at = time.monotonic() + _SYNC_SECONDS

    def write_pending(self) -> None:
        """Try to write the events that wait, and set `write_error` if that fails."""
        try:
            self._write(self._unwritten)
        except OSError as error:
            self.write_error = error.strerror

    def sync(self) -> None:
        """Make what has been written survive a power cut."""
        self.sync_at = math.inf
        self.write_pending()
        with contextlib.suppress(OSError):
            os.fsync(self.descriptor)

    def _write(self, data: bytes) -> None:
        self._size += len(data)
        while data:
            written = os.write(self.descriptor, data)
            data = data[written:]
        self._unwritten = b""
        self.write_error = None

    def compaction_is_due(self) -> bool:
        """Return True if it is time for `rewrite`. In case that fails, it is not due again for a while."""
        if self._size < self._compact_at_size:
            return False
        self._compact_at_size = self._size + _GROWTH_BYTES
        return True

    def rewrite(self, events: Iterable[Event]) -> None:
        """Replace the history by events that give the same state."""
        replace_file(_EVENTS_FILE, b"".join(map(encode_event, events)), sync=True)
        old_descriptor = self.descriptor
        self._open()
        os.close(old_descriptor)
        self._unwritten = b""
        self.write_error = None


class ArchivedBatch(NamedTuple):
    """A finished batch, with one result for each element."""

    number: int
    results: list[Result]


def archive(token: str, batch: ArchivedBatch) -> None:
    """Keep the results of a finished batch."""
    replace_file(f"{_ARCHIVE_FOLDER}/{token}", compact_json(batch).encode())
    read_archived.cache_clear()


@functools.lru_cache(maxsize=2)
def read_archived(token: str) -> ArchivedBatch | None:
    """Return a finished batch, if it is still kept."""
    try:
        with open(f"{_ARCHIVE_FOLDER}/{token}", "rb") as file:
            number, rows = json.load(file)
        return ArchivedBatch(number, [Result(*row) for row in rows])
    except (FileNotFoundError, ValueError, TypeError):
        return None


def prune_archive() -> None:
    """Delete the oldest results beyond the limits on age, number and size."""
    with os.scandir(_ARCHIVE_FOLDER) as entries:
        newest_first = sorted(entries, key=lambda entry: entry.stat().st_mtime, reverse=True)
    cutoff = time.time() - _KEEP_SECONDS
    total_bytes = 0
    for count, entry in enumerate(newest_first, start=1):
        total_bytes += entry.stat().st_size
        if entry.stat().st_mtime < cutoff or count > _KEEP_BATCHES or total_bytes > _KEEP_BYTES:
            os.unlink(entry.path)


def replace_file(path: str, data: bytes, *, sync: bool = False) -> None:
    """Replace a private file, wholly or not at all."""
    descriptor = os.open(_TEMPORARY_FILE, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with open(descriptor, "wb") as file:
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())
    os.replace(_TEMPORARY_FILE, path)
