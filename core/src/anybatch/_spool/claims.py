"""A claim on the disk: a file that the job's script made, or a link by which a client took it first.

missing            the job has not started
a link to void     revoked: the script does nothing, and the attempt may be sent again
a link to closed   the job has ended with no record: the script does nothing, and no journal sends it again
a file             the job has started, or was deferred to the client: see exit_record.py
"""

import contextlib
import errno
import os

from anybatch._spool import exit_record
from anybatch._spool.exit_record import Record

_REVOKED_TARGET = "void"
_CLOSED_TARGET = "closed"
_MAX_BYTES = 1 << 18


def read(path: str) -> Record | None:
    """What a claim says, or `None` if it is free, closed or out of reach."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            data = os.read(descriptor, _MAX_BYTES)
        finally:
            os.close(descriptor)
    except OSError as error:
        return _read_link(path) if error.errno == errno.ELOOP else None
    return exit_record.parse(data.decode(errors="replace"))


def _read_link(path: str) -> Record | None:
    try:
        return None if os.readlink(path) == _CLOSED_TARGET else exit_record.REVOKED
    except OSError:
        return None


def revoke(path: str) -> bool:
    """Take a claim. True if its job did not run and never will."""
    try:
        os.symlink(_REVOKED_TARGET, path)  # one atomic operation that also says who took it
    except OSError:
        record = read(path)
        return record is not None and record.never_ran
    return True


def close(path: str) -> None:
    """Take a free claim for good. It has no record, and nobody can revoke it to send its job again."""
    with contextlib.suppress(OSError):
        os.symlink(_CLOSED_TARGET, path)
