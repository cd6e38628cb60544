"""Factories: clusters whose jobs the schedd makes only as others leave ("late materialization").

A cluster is a factory because of `max_running`, or because the site wants it so.

A job that its factory has yet to make cannot be removed or held. It is *marked* instead. The cluster has one
string of "0" and "1" for cancels and one for holds, indexed by ProcId, and a job obeys its own character
once it exists.
"""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from anybatch import ConfigError, State, Status, UnavailableError
from anybatch_htcondor import _ads, _ends
from anybatch_htcondor._ads import CANCEL_MARK, HOLD_MARK, Ad

# An empty file of this name in a batch's folder says that the cluster may be a factory. Batches without it
# cost one query less.
FLAG_FILE = "throttled"

# The attributes by which a job reads its marks. They are set only along with the first mark: they name
# ProcId, so the schedd must match each job that has them on its own.
IS_CANCELLED = "AnybatchCancelled"
IS_HELD = "AnybatchHeld"
MARK_READERS = {
    IS_CANCELLED: f'substr(MY.{CANCEL_MARK}, MY.ProcId, 1) =?= "1"',
    IS_HELD: f'substr(MY.{HOLD_MARK}, MY.ProcId, 1) =?= "1"',
}

# Values of JobMaterializePaused.
_PAUSED_BY_ERROR = -1
_PAUSED_BY_HOLD = 1

_LOCK_SECONDS = 15.0
_RETRY_SECONDS = 0.05


def may_be_factory(folder: Path) -> bool:
    """Return False only if the batch's folder certainly has no `FLAG_FILE`."""
    try:
        (folder / FLAG_FILE).read_bytes()  # not `exists`: a recording keeps only the files that are read
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


@contextlib.contextmanager
def marks_locked(folder: Path) -> Iterator[None]:
    """Keep other clients from changing this batch's marks, which would undo our change."""
    try:
        with open(folder / FLAG_FILE, "a") as lock:
            _take(lock)
            yield
    except OSError as error:
        raise UnavailableError(f"cannot write to the spool: {error}") from error


def _take(lock: IO[str]) -> None:
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_RETRY_SECONDS)
            continue
        except OSError:  # some parallel file systems have no locks
            pass
        return
    raise ConfigError("a client that is changing these same jobs is slow or stopped: let it go on, or end it")


def next_proc(factory: Ad) -> int:
    """Return the ProcId of the first job that the factory is not known to have made."""
    return _ads.integer(factory, "JobMaterializeNextProcId") or 0


def total_jobs(factory: Ad) -> int | None:
    """Return how many jobs the factory is to make in all."""
    return _ads.integer(factory, "TotalSubmitProcs") or _ads.integer(factory, _ads.SIZE)


def marks(factory: Ad, attribute: str) -> str:
    """Return the factory's `CANCEL_MARK` or `HOLD_MARK` string. It ends at its last "1"."""
    return str(factory.get(attribute, ""))


def is_marked(factory: Ad, attribute: str, proc: int) -> bool:
    """Return True if the factory has this mark for the job."""
    return marks(factory, attribute)[proc : proc + 1] == "1"


def changed_marks(factory: Ad, attribute: str, procs: set[int], marked: bool) -> str:
    """Return the string of marks as it is once these jobs are marked, or unmarked."""
    length = max(len(marks(factory, attribute)), max(procs) + 1)
    characters = []
    for proc in range(length):
        is_set = marked if proc in procs else is_marked(factory, attribute, proc)
        characters.append("1" if is_set else "0")
    return "".join(characters).rstrip("0")


def marked_status(factory: Ad, proc: int) -> Status | None:
    """Return the status that its marks give to a job that has not started, if it has any."""
    if is_marked(factory, CANCEL_MARK, proc):
        return _ends.NEVER_STARTED
    if is_marked(factory, HOLD_MARK, proc):
        return Status(State.HELD)
    return None


def unmade_status(factory: Ad, proc: int) -> Status:
    """Return the status of a job that the factory has yet to make."""
    if status := marked_status(factory, proc):
        return status
    paused = factory.get("JobMaterializePaused")
    reason = _ads.text(factory, "JobMaterializePauseReason")
    if paused == _PAUSED_BY_ERROR:
        return Status(State.FAILED, reason or "the schedd cannot make this job", parked=True)
    if paused == _PAUSED_BY_HOLD:
        return Status(State.HELD, reason)
    if _ads.integer(factory, "JobMaterializeLimit") != total_jobs(factory):
        return Status(State.PENDING, "waiting under max_running")
    return Status(State.PENDING, "waiting for the schedd to make it")
