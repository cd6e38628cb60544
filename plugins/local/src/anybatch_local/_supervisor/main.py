"""Where the supervisor's process starts. There is one for each folder, which a lock ensures."""

import contextlib
import fcntl
import os
import resource
import signal
import sys

from anybatch_local._protocol import LOCK_FILE, LOG_FILE, WATCH_VARIABLE, Refused
from anybatch_local._supervisor.launcher import Launcher, detach
from anybatch_local._supervisor.processes import System
from anybatch_local._supervisor.server import Server, ignore_signal
from anybatch_local._supervisor.supervisor import Supervisor

_MAX_LOG_BYTES = 1024 * 1024
_STDERR = 2


def main() -> None:
    """Serve the working folder. The first process exits once the supervisor is ready, or cannot be."""
    launcher = detach(watch=WATCH_VARIABLE in os.environ)
    try:
        _supervise(launcher)
    except Refused as error:
        launcher.report_crash(str(error))
    except Exception as error:
        launcher.report_crash(f"{type(error).__name__}: {error}")
        raise


def _supervise(launcher: Launcher) -> None:
    _reset_inherited_settings()
    lock = _take_lock()
    if lock is None:
        launcher.report_lock_taken()
        return
    _send_stderr_to_log()
    system = _this_system()
    system.set_mark(None)  # the client that started us may be a job
    server = Server(Supervisor(system, lock))
    launcher.report_ready()
    server.serve(on_stable=launcher.report_stable)


def _reset_inherited_settings() -> None:
    """Undo what the client that happened to start us had set for itself."""
    for number in signal.valid_signals():
        if number == signal.SIGHUP or signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, ignore_signal)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for limit in (resource.RLIMIT_CPU, resource.RLIMIT_FSIZE):
        _soft, hard = resource.getrlimit(limit)
        resource.setrlimit(limit, (hard, hard))
    os.umask(0o077)


def _take_lock() -> int | None:
    """Return the locked file's descriptor, or `None` if another supervisor holds the lock."""
    lock = os.open(LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return None
    with contextlib.suppress(OSError):  # the pid is there for people, and the disk may be full
        length = os.pwrite(lock, f"{os.getpid()}\n".encode(), 0)
        os.ftruncate(lock, length)
    return lock


def _send_stderr_to_log() -> None:
    log = os.open(LOG_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    if os.fstat(log).st_size > _MAX_LOG_BYTES:
        os.ftruncate(log, 0)
    os.dup2(log, _STDERR)


def _this_system() -> System:
    """Return this operating system's process table, and prepare this process to supervise others."""
    system: System
    if sys.platform == "linux":
        from anybatch_local._supervisor.linux import Linux

        system = Linux()
        system.become_subreaper()
    else:
        from anybatch_local._supervisor.portable import Portable

        system = Portable()
    return system
