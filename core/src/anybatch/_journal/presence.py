"""Keeps a second host out of a journal whose locks hold on one host only, as on AFS.

SQLite would let both write, and damage the file. So each client holds a lock of its own, and touches a file
of the same name while it uses the journal. A fresh file whose lock is free is that of a client which has
just died, or of one whose locks do not reach us. If it is touched again, it is the second.
"""

import contextlib
import os
import random
import secrets
import time
import weakref
from pathlib import Path
from urllib.parse import quote, unquote

from anybatch._journal import locks
from anybatch._journal.errors import JournalError
from anybatch._journal.processes import Process, this_process

_TOUCH_SECONDS = 2.0
_AWAY_SECONDS = 6.0  # a client that has not touched its file for so long looks for others again
_STALE_SECONDS = 10.0  # and after so long it no longer counts
_CLOCK_STEP_SECONDS = 1.0  # of the coarsest file times
_PAUSE_SECONDS = (0.1, 0.3)  # at random, so that of two who come together one gets in


def _process_of(name: str) -> Process | None:
    match name.split(" "):
        case [host, pid, _] if pid.isdecimal():
            return Process(unquote(host), int(pid))
        case _:
            return None


def _leave(file: Path, lock: locks.Lock, pid: int) -> None:
    if pid == os.getpid():
        with contextlib.suppress(OSError):
            file.unlink()
        lock.release()


class Presence:
    """One client's, for as long as this object lives.

    Attributes:
        name: Unique to it, and the name of its lock.
    """

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._folder = state_dir / "clients"
        process = this_process()
        self.name = f"{quote(process.host, safe='')} {process.pid} {secrets.token_hex(6)}"
        self._file = self._folder / self.name
        lock = locks.acquire(state_dir, self.name)
        assert lock, "nobody else knows the name"
        self._lock = lock
        self._touched_at: float | None = None
        weakref.finalize(self, _leave, self._file, lock, process.pid)

    def renew(self) -> None:
        """Call this before each use of the journal. It raises if another host has that."""
        now = time.monotonic()
        if self._touched_at is not None and now - self._touched_at < _TOUCH_SECONDS:
            return
        # With no room for one more file, the journal must still open, or nothing could be cleaned.
        with contextlib.suppress(OSError):
            self._lock.renew()
            if self._touched_at is None or now - self._touched_at > _AWAY_SECONDS:
                self._arrive()
            else:
                self._touch()
        self._touched_at = time.monotonic()

    def clients(self) -> list[Process]:
        """The processes that use the journal, and some that did."""
        try:
            return [process for name in os.listdir(self._folder) if (process := _process_of(name))]
        except OSError:
            return []

    def _touch(self) -> float:
        """Returns the time by the file system's clock, which all hosts share."""
        self._file.touch(0o600)
        return self._file.stat().st_mtime

    def _arrive(self) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        arrived = now = self._touch()
        while unexplained := self._fresh_without_lock(now):
            self._file.unlink(missing_ok=True)  # so that the other does not take us for its rival
            for process, touched in unexplained.items():
                if touched > arrived + _CLOCK_STEP_SECONDS:
                    raise JournalError(
                        f"the journal in {self._state_dir} is in use by {process}, whose locks do not reach "
                        "here, so sharing it would damage it. Work there until that has ended, or set "
                        "state_dir to a folder whose locks hold on every host"
                    )
            time.sleep(random.uniform(*_PAUSE_SECONDS))
            now = self._touch()

    def _fresh_without_lock(self, now: float) -> dict[Process, float]:
        """When each such file was touched. Those of clients that are gone are removed."""
        found = {}
        for name in os.listdir(self._folder):
            process, file = _process_of(name), self._folder / name
            if process is None:
                continue
            with contextlib.suppress(FileNotFoundError):
                with open(file, "rb") as opened:  # opening it makes NFS look again
                    touched = os.fstat(opened.fileno()).st_mtime
                if locks.is_held(self._state_dir, name):
                    continue
                if process.has_ended() or abs(now - touched) > _STALE_SECONDS:
                    file.unlink()
                elif file.exists():  # or else it has left just now
                    found[process] = touched
        return found
