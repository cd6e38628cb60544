"""The processes of a user's clients: which still run, and what to do when a stopped one has the journal."""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

_TERMINAL_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_STOPPED = "T"
_ZOMBIE = "Z"


class Process(NamedTuple):
    """One on any host. Of another host's, nothing is known."""

    host: str
    pid: int

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"

    def _state(self) -> str | None:
        """Its letter in proc(5), where Linux tells."""
        if self.host != socket.gethostname():
            return None
        try:
            return os.fsdecode(Path(f"/proc/{self.pid}/stat").read_bytes()).rpartition(") ")[2][:1]
        except OSError:
            return None

    def is_stopped(self) -> bool:
        return self._state() == _STOPPED

    def has_ended(self) -> bool:
        if self.host != socket.gethostname():
            return False
        try:
            os.kill(self.pid, 0)
        except OSError:  # there is none, or it is now another user's
            return True
        return self._state() == _ZOMBIE


def this_process() -> Process:
    return Process(socket.gethostname(), os.getpid())


@contextlib.contextmanager
def deferring_ctrl_z() -> Iterator[None]:
    """Let the terminal stop this thread only after the block, since it would stop with the journal locked."""
    if threading.current_thread() is not threading.main_thread():
        # The main thread would take the stop anyway. And a thread that changes its mask can take a Ctrl-C
        # that was on its way to the main one, which then sleeps on.
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _TERMINAL_STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _lockers(path: Path) -> set[int]:
    """The processes of this host that have a lock on a file."""
    try:
        inode = f":{path.stat().st_ino}"
        lines = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
    except OSError:
        return set()
    # Each line ends in `PID MAJOR:MINOR:INODE START END`.
    return {int(words[-4]) for words in lines if words[-3].endswith(inode)}


@contextlib.contextmanager
def letting_lockers_run(path: Path, clients: Collection[Process]) -> Iterator[None]:
    """Resume, for the block, the stopped clients that have this file locked. They need only a moment.

    `deferring_ctrl_z` cannot help against STOP, nor in a program whose other threads take the signal.
    """
    lockers = _lockers(path)
    stopped = {client.pid for client in clients if client.pid in lockers and client.is_stopped()}
    try:
        _signal(stopped, signal.SIGCONT)
        yield
    finally:
        _signal(stopped, signal.SIGSTOP)


def _signal(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)
