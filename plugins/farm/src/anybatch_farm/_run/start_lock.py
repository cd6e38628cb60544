"""Keeps two starts of one file apart."""

import contextlib
import fcntl
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from anybatch import SpecError

_START_SECONDS = 15.0
_RETRY_SECONDS = 0.05


@contextlib.contextmanager
def held(folder: Path, whole_run: contextlib.ExitStack | None) -> Iterator[None]:
    """Keep any other start out until the block ends.

    `--workers` passes `whole_run`, since its commands are not in the journal for another start to see.
    Other starts are then refused until that stack is closed.
    """
    with _lock(folder / "start.lock", _START_SECONDS) as locked, contextlib.ExitStack() as this_block:
        if not locked:
            raise SpecError("another start of this file is slow or stopped: let it go on, or end it")
        holder = whole_run or this_block
        if not holder.enter_context(_lock(folder / "workers.lock", 0)):
            raise SpecError("an earlier start with --workers is still running: wait for it, or stop it")
        yield


@contextlib.contextmanager
def _lock(path: Path, patience: float) -> Iterator[bool]:
    """Hold a lock that the kernel gives up when we die. Yield False if another process keeps it too long."""
    with open(path, "a") as file:
        may_go_on, deadline = True, time.monotonic() + patience
        try:
            while not (may_go_on := _try_lock(file)) and time.monotonic() < deadline:
                time.sleep(_RETRY_SECONDS)
        except OSError as error:
            message = f"cannot lock {path} ({error.strerror}): do not start this file twice at once"
            warnings.warn(message, stacklevel=2)
        yield may_go_on


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
