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
def held(folder: Path) -> Iterator[None]:
    """Keep any other start out until the block ends. The kernel gives the lock up when we die."""
    path, deadline = folder / "start.lock", time.monotonic() + _START_SECONDS
    with open(path, "a") as file:
        try:
            while not _try_lock(file):
                if time.monotonic() >= deadline:
                    raise SpecError("another start of this file is slow or stopped: let it go on, or end it")
                time.sleep(_RETRY_SECONDS)
        except OSError as error:
            message = f"cannot lock {path} ({error.strerror}): do not start this file twice at once"
            warnings.warn(message, stacklevel=2)
        yield


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
