"""File locks, which the kernel gives up when their process dies."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from anybatch.errors import ConfigError


def path(state_dir: Path, purpose: str, site: str) -> Path:
    """The lock file for one purpose at one site."""
    digest = hashlib.sha256(os.fsencode(site)).hexdigest()
    return state_dir / f"{purpose}-{digest[:12]}.lock"


def acquire(file: Path, *, wait: bool = False, shared: bool = False) -> int | None:
    """An open descriptor that holds the lock, or `None` if another process or thread does."""
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    try:
        descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, operation)
        except BaseException:
            os.close(descriptor)
            raise
    except BlockingIOError:
        return None
    except OSError as error:
        raise ConfigError(
            f"cannot lock {file}: {error.strerror}. Set state_dir to a folder that can"
        ) from None
    return descriptor


def release(descriptor: int) -> None:
    """Give the lock up, also for a forked child that has a copy of the descriptor."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


@contextlib.contextmanager
def holding(file: Path, *, wait: bool) -> Iterator[bool]:
    """Yield whether the lock was taken."""
    descriptor = acquire(file, wait=wait)
    try:
        yield descriptor is not None
    finally:
        if descriptor is not None:
            release(descriptor)
