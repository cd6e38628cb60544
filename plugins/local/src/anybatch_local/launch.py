"""How the supervisor detaches, and how a client learns why it could not start or keeps dying.

A client runs a launcher, which forks the supervisor and listens to it through a pipe. The launcher then
prints one of the words of `protocol`, or else the cause of the failure, and exits.
"""

import contextlib
import os
import signal
from typing import NoReturn

from anybatch_local.protocol import CRASH_STRIKES, STARTED, STRIKES, TAKEN

_READY, _SETTLED = "ready", "settled"


class Launcher:
    """The supervisor's end of the pipe. It also keeps the count of strikes, as the size of a file.

    A supervisor takes its strike in advance, since it may die by a signal, and `settled` clears them all.
    A size needs no room on the disk.
    """

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._strikes: int | None = None

    def lock_is_taken(self) -> None:
        self._say(TAKEN)

    def ready(self) -> None:
        """The supervisor has the lock and listens."""
        self._strikes = os.open(STRIKES, os.O_WRONLY | os.O_CREAT, 0o600)
        self._strike(1)
        self._say(_READY)

    def settled(self) -> None:
        """The supervisor has shown that it can live here."""
        if self._strikes is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._strikes, 0)
        self._say(_SETTLED)

    def crashed(self, cause: str) -> None:
        self._strike(CRASH_STRIKES - 1)
        self._say(" ".join(cause.split())[:1000])

    def _strike(self, count: int) -> None:
        if self._strikes is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._strikes, os.fstat(self._strikes).st_size + count)

    def _say(self, line: str) -> None:
        with contextlib.suppress(OSError):  # the launcher has gone
            os.write(self._pipe, f"{line}\n".encode(errors="replace"))


def detach(*, watch: bool) -> Launcher:
    """Fork, and return in the child. The parent exits when that is ready, or with `watch` settled."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no child leaves a status
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer)
        _finish(_outcome(pid, reader, _SETTLED if watch else _READY))
    os.close(reader)
    os.setsid()
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    return Launcher(writer)


def _outcome(pid: int, pipe: int, awaited: str) -> str:
    with open(pipe, encoding="utf-8", errors="replace") as lines:
        for line in map(str.strip, lines):
            if line == awaited:
                return STARTED
            if line != _READY:
                return line
    return describe_exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _finish(outcome: str) -> NoReturn:
    os.write(1, f"{outcome}\n".encode())
    os._exit(0)


def describe_exit(code: int) -> str:
    """How a process ended that did not say why. A negative code is a signal."""
    if code < 0:
        return f"it was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"it exited with {code} and said nothing"
