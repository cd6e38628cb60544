"""Locks among a user's clients, which the kernel gives up when their process dies. Nothing waits for one.

Each is one byte of one file beside the journal. They are POSIX locks, as SQLite's are, so they reach the
same hosts; `flock` does not on GPFS. Such a lock belongs to a whole process, and closing any descriptor of
the file drops it. So a process opens the file once, and keeps its own table of who holds what.
"""

import contextlib
import fcntl
import hashlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from anybatch._journal.errors import JournalError

Name = str | int
"""Locks whose names are neighbouring numbers cost the kernel no more than one does."""

_FIRST_TEXT_BYTE = 1 << 38  # twice this is an offset that every file system allows
_EXCLUSIVE = -1


class _LockFile:
    """An open lock file. `holders` counts those who share each byte, or is `_EXCLUSIVE`."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self.identity = _identity(os.fstat(self.descriptor))
        self.holders: dict[int, int] = {}
        self.users = 0  # calls in progress, and locks

    def try_lock(self, byte: int, *, shared: bool) -> bool:
        try:
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.lockf(self.descriptor, kind | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def drop_user(self) -> None:
        self.users -= 1
        if not self.users:
            del _files[self.identity]
            os.close(self.descriptor)


_files: dict[tuple[int, int], _LockFile] = {}
_mutex = threading.RLock()  # the garbage collector may release a lock in the middle of any call


def _start_afresh() -> None:
    """A forked child has none of its parent's locks."""
    global _mutex
    _mutex = threading.RLock()
    for file in _files.values():
        os.close(file.descriptor)
    _files.clear()


os.register_at_fork(after_in_child=_start_afresh)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _byte(name: Name) -> int:
    if isinstance(name, int):
        return name
    digest = hashlib.sha256(os.fsencode(name)).digest()
    return _FIRST_TEXT_BYTE + int.from_bytes(digest) % _FIRST_TEXT_BYTE


@contextlib.contextmanager
def _opened(state_dir: Path) -> Iterator[_LockFile]:
    path = state_dir / "clients.lock"
    with _mutex:
        try:
            file = None
            with contextlib.suppress(FileNotFoundError):
                file = _files.get(_identity(os.stat(path)))
            file = file or _LockFile(path)
            file.users += 1
            _files[file.identity] = file
            try:
                yield file
            finally:
                file.drop_user()
        except OSError as error:
            raise JournalError(
                f"cannot lock {path}: {error.strerror}. Set state_dir to a folder of yours that can lock"
            ) from None


class Lock:
    """A lock that is held."""

    __slots__ = ("_byte", "_file", "_pid")

    def __init__(self, file: _LockFile, byte: int) -> None:
        self._file = file
        self._byte = byte
        self._pid: int | None = os.getpid()
        file.users += 1

    def renew(self) -> None:
        """Take an exclusive lock again, in case this process has dropped it by copying the state folder."""
        self._file.try_lock(self._byte, shared=False)

    def release(self) -> None:
        """Give it up. A second call does nothing, and nor does one in a forked child."""
        with _mutex:
            if self._pid != os.getpid():
                return
            self._pid = None
            holders = self._file.holders
            if holders[self._byte] > 1:
                holders[self._byte] -= 1
            else:
                del holders[self._byte]
                with contextlib.suppress(OSError):  # the folder is gone
                    fcntl.lockf(self._file.descriptor, fcntl.LOCK_UN, 1, self._byte)
            self._file.drop_user()


def acquire(state_dir: Path, name: Name, *, shared: bool = False) -> Lock | None:
    """The lock, or `None` if another process or thread is in the way."""
    byte = _byte(name)
    with _opened(state_dir) as file:
        if byte not in file.holders:
            if not file.try_lock(byte, shared=shared):
                return None
            file.holders[byte] = 1 if shared else _EXCLUSIVE
        elif shared and file.holders[byte] != _EXCLUSIVE:
            file.holders[byte] += 1
        else:
            return None
        return Lock(file, byte)


def is_held(state_dir: Path, name: Name) -> bool:
    """Whether somebody has this exclusive lock. To look gets in nobody's way."""
    byte = _byte(name)
    with _opened(state_dir) as file:
        if byte in file.holders:
            return True
        os.lseek(file.descriptor, byte, os.SEEK_SET)
        try:
            os.lockf(file.descriptor, os.F_TEST, 1)
        except (BlockingIOError, PermissionError):
            return True
        return False


@contextlib.contextmanager
def holding(state_dir: Path, name: Name) -> Iterator[bool]:
    """Yield whether the exclusive lock was taken."""
    lock = acquire(state_dir, name)
    try:
        yield lock is not None
    finally:
        if lock:
            lock.release()
