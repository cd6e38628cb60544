"""Cancelling jobs in the queue of another host, of which only the folder can be seen from here."""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from anybatch import UnavailableError
from anybatch_local._protocol import (
    CANCEL_TAKEN,
    CANCEL_WANTED,
    CANCELS_CHECK_SECONDS,
    CANCELS_FOLDER,
    LOCK_FILE,
    Element,
)

# Locks do not reach other hosts on every file system, so a supervisor has this long to show itself anyway.
ANSWER_SECONDS = 4 * CANCELS_CHECK_SECONDS
PATIENT_SECONDS = 30.0  # for one that is known to be there
_PAUSE_SECONDS = 0.1


def cancel(folder: Path, site: str, elements: Sequence[Element]) -> Literal["stopped", "gone"]:
    """Have the queue's supervisor cancel these. If there is none, the request stays for the next."""
    request = folder / CANCELS_FOLDER / os.urandom(8).hex()
    wanted, taken = request.with_suffix(CANCEL_WANTED), request.with_suffix(CANCEL_TAKEN)
    try:
        request.parent.mkdir(0o700, exist_ok=True)
        request.touch(0o600)
        request.write_text(json.dumps(elements))
        request.rename(wanted)
    except OSError as error:
        raise UnavailableError(f"cannot write to the local queue in {folder}: {error.strerror}") from None

    def is_taken() -> bool:
        return wanted.name not in _listing(request.parent)

    def is_done() -> bool:
        return _listing(request.parent).isdisjoint({wanted.name, taken.name})

    if not _wait(is_taken, ANSWER_SECONDS) and not _is_locked(folder) and not is_taken():
        return "gone"
    # A supervisor that exits meanwhile has had no job left.
    if _wait(lambda: is_done() or not (is_taken() or _is_locked(folder)), PATIENT_SECONDS):
        return "stopped" if is_done() else "gone"
    raise UnavailableError(
        f"the local supervisor on {site} is alive, and has not stopped these jobs yet: "
        "cancel them again, or on that host"
    )


def _listing(folder: Path) -> set[str]:
    """Opening a folder makes NFS look at it anew, which asking for one file does not."""
    try:
        return set(os.listdir(folder))
    except OSError as error:
        raise UnavailableError(f"cannot read {folder}: {error.strerror}") from None


def _is_locked(folder: Path) -> bool:
    with contextlib.suppress(OSError), open(folder / LOCK_FILE, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_PAUSE_SECONDS)
    return True
