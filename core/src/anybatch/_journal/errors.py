"""What can go wrong in the journal, told by its true cause."""

import errno
import sqlite3
from pathlib import Path

from anybatch.errors import ConfigError

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_RESTORE = "Restore it from a backup, or move it aside to start anew: jobs that were sent run on, unlisted"
_NOT_YOURS = "Mend that, or set state_dir to a folder of yours that you can write to"
_NO_SPACE = "Free some space there, or set state_dir to a folder on another file system"
# What can be wrong with the file. Any other error of SQLite is a mistake in a statement.
_FIXES = {
    sqlite3.SQLITE_BUSY: "Another process has held it for two minutes: resume or end that one",
    sqlite3.SQLITE_FULL: _NO_SPACE,
    sqlite3.SQLITE_NOLFS: _NO_SPACE,
    sqlite3.SQLITE_IOERR: "Free some space there, or set state_dir to a folder that can lock",
    sqlite3.SQLITE_PERM: _NOT_YOURS,
    sqlite3.SQLITE_READONLY: _NOT_YOURS,
    sqlite3.SQLITE_CANTOPEN: _NOT_YOURS,
    sqlite3.SQLITE_PROTOCOL: "Set state_dir to a folder of yours on a file system that can lock",
}
_PRIMARY_CODE = 0xFF  # the part of an extended result code that says its kind


class JournalError(ConfigError):
    """The journal cannot be read or written now."""


class JournalDamaged(JournalError):
    """The file is no sound database. Its `__cause__` has SQLite's words."""


class JournalBug(RuntimeError):
    """One of our own statements is wrong. It is no `AnybatchError`, so that nothing waits it out."""


def replaced(path: Path) -> JournalError:
    return JournalError(
        f"cannot use the journal {path}: it was moved, deleted or replaced while in use. "
        "Start this program again"
    )


def explain(error: OSError | sqlite3.Error, path: Path) -> JournalError | JournalBug:
    """The error to raise in place of this one."""
    start = f"cannot use the journal {path}"
    if isinstance(error, OSError):
        fix = _NO_SPACE if error.errno in (errno.ENOSPC, errno.EDQUOT) else _NOT_YOURS
        return JournalError(f"{start}: {error.strerror}. {fix}")
    extended_code = getattr(error, "sqlite_errorcode", 0)
    if extended_code == sqlite3.SQLITE_READONLY_DBMOVED:
        return replaced(path)
    code = extended_code & _PRIMARY_CODE
    if code in _DAMAGE:
        return JournalDamaged(f"{start}: {error}. {_RESTORE}")
    if code in _FIXES:
        return JournalError(f"{start}: {error}. {_FIXES[code]}")
    return JournalBug(f"anybatch made a faulty request of its journal: {error}. Please report this")
