"""A claim on the disk: a file that the job's script made, or a link by which a client took it first."""

import errno
import os

from anybatch._spool import exit_record
from anybatch._spool.exit_record import Record

_REVOKED_TARGET = "void"
_MAX_BYTES = 1 << 18


def read(path: str) -> Record | None:
    """What a claim says, or `None` if it is free or out of reach."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            data = os.read(descriptor, _MAX_BYTES)
        finally:
            os.close(descriptor)
    except OSError as error:
        is_link = error.errno == errno.ELOOP
        return exit_record.REVOKED if is_link else None
    return exit_record.parse(data.decode(errors="replace"))


def revoke(path: str) -> bool:
    """Take a claim. True if its job did not run and never will."""
    try:
        os.symlink(_REVOKED_TARGET, path)  # one atomic operation that also says who took it
    except OSError:
        record = read(path)
        return record is not None and record.never_ran
    return True
