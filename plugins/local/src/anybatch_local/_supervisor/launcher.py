"""How the supervisor detaches, and how a client learns why it could not start or keeps dying.

A client runs a launcher, which forks the supervisor and listens to it through a pipe. The launcher then
prints `STARTED`, `LOCK_TAKEN` or else the cause of the failure, and exits.
"""

import contextlib
import os
import signal

from anybatch_local._protocol import LOCK_TAKEN, STARTED, STRIKES_FILE, STRIKES_PER_CRASH, describe_exit

# Lines on the pipe. The launcher passes any other on to the client.
_READY = "ready"
_STABLE = "stable"

_MAX_CAUSE_CHARACTERS = 1000
_STDOUT = 1


class Launcher:
    """The supervisor's end of the pipe. It also keeps the count of strikes.

    A supervisor takes one strike in advance, since it may die by a signal, and clears them all once it is
    stable. The count is the size of a file, which needs no room on the disk.
    """

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._strikes_file: int | None = None  # open once this process is the supervisor

    def report_lock_taken(self) -> None:
        """Say that there is another supervisor."""
        self._send(LOCK_TAKEN)

    def report_ready(self) -> None:
        """Say that this supervisor has the lock and listens."""
        self._strikes_file = os.open(STRIKES_FILE, os.O_WRONLY | os.O_CREAT, 0o600)
        self._add_strikes(1)
        self._send(_READY)

    def report_stable(self) -> None:
        """Say that this supervisor has worked for a while, or until there was nothing to do."""
        if self._strikes_file is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._strikes_file, 0)
        self._send(_STABLE)

    def report_crash(self, cause: str) -> None:
        """Say why this supervisor is about to exit."""
        self._add_strikes(STRIKES_PER_CRASH - 1)  # one was taken in advance
        one_line = " ".join(cause.split())
        self._send(one_line[:_MAX_CAUSE_CHARACTERS])

    def _add_strikes(self, count: int) -> None:
        if self._strikes_file is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._strikes_file, os.fstat(self._strikes_file).st_size + count)

    def _send(self, line: str) -> None:
        with contextlib.suppress(OSError):  # the launcher has gone
            os.write(self._pipe, f"{line}\n".encode(errors="replace"))


def detach(*, watch: bool) -> Launcher:
    """Fork, and return in the child. The parent exits when that is ready or, with `watch`, stable."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no child leaves a status
    reader, writer = os.pipe()
    child = os.fork()
    if child:
        os.close(writer)
        outcome = _await_outcome(child, reader, _STABLE if watch else _READY)
        os.write(_STDOUT, f"{outcome}\n".encode())
        os._exit(0)
    os.close(reader)
    os.setsid()
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), _STDOUT)
    return Launcher(writer)


def _await_outcome(child: int, pipe: int, awaited: str) -> str:
    with open(pipe, encoding="utf-8", errors="replace") as lines:
        for line in map(str.strip, lines):
            if line == awaited:
                return STARTED
            if line != _READY:
                return line
    _, status = os.waitpid(child, 0)
    return describe_exit(os.waitstatus_to_exitcode(status))
