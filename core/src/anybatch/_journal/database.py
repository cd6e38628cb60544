"""The SQLite file that holds all state, so that any client can carry on for any other.

Homes are often on NFS: there is no WAL, and no transaction spans a scheduler call. schema/ has the
tables: file N takes a journal from format N - 1 to N, and a new journal is made by all of them in turn.
"""

import contextlib
import errno
import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anybatch._config.folders import make_private
from anybatch._model.values import ExitInfo, State, Usage
from anybatch.errors import ConfigError

VERSION = 2
UNSENT, OUT, ENDED = 0, 1, 2
Row = sqlite3.Row

IN = "IN (SELECT value FROM json_each(?))"
"""Tests for membership in a list of any length, given by `many`."""

_SCHEMA = Path(__file__).with_name("schema")
_DAMAGED = "Restore it from a backup, or move it aside to start anew: jobs that were sent run on, unlisted"
_NOT_YOURS = "Mend that, or set state_dir to a folder of yours that you can write to"
_NO_SPACE = "Free some space there, or set state_dir to a folder on another file system"
_NO_LOCKS = "Set state_dir to a folder of yours on a file system that can lock"
# What can be wrong with the file. Any other error of SQLite is a mistake in a statement.
_FIXES = {
    sqlite3.SQLITE_BUSY: "Another process has held it for two minutes: resume or end that one",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_FULL: _NO_SPACE,
    sqlite3.SQLITE_IOERR: "Free some space there, or set state_dir to a folder that can lock",
    sqlite3.SQLITE_PERM: _NOT_YOURS,
    sqlite3.SQLITE_READONLY: _NOT_YOURS,
    sqlite3.SQLITE_CANTOPEN: _NOT_YOURS,
    sqlite3.SQLITE_PROTOCOL: _NO_LOCKS,
    sqlite3.SQLITE_NOLFS: _NO_SPACE,
}
_PRIMARY_CODE = 0xFF  # of an extended result code


class JournalError(ConfigError):
    """The journal cannot be read or written now."""


class JournalBug(RuntimeError):
    """One of our own statements is wrong. It is no `AnybatchError`, so that nothing waits it out."""


def many(values: Iterable[int | str]) -> str:
    """The parameter for `IN`."""
    return json.dumps(list(values))


def printable(text: str | None) -> str | None:
    """Text that SQLite can store, which a lone surrogate is not."""
    return text if text is None or text.isascii() else text.encode(errors="backslashreplace").decode()


def encode_info(info: ExitInfo) -> str:
    """An `ExitInfo` as the journal stores it."""
    times = [moment and moment.timestamp() for moment in (info.started, info.ended)]
    usage = [info.usage.wall_seconds, info.usage.cpu_seconds, info.usage.max_rss_bytes]
    return json.dumps([info.state, info.exit_code, info.signal, info.reason, info.host, *times, *usage])


def decode_info(stored: str) -> ExitInfo:
    """The inverse of `encode_info`."""
    state, code, signal, reason, host, started, ended, *usage = json.loads(stored)
    started, ended = (None if at is None else datetime.fromtimestamp(at, UTC) for at in (started, ended))
    return ExitInfo(State(state), code, signal, reason, host, started, ended, Usage(*usage))


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        """A `Client` needs no closing, so spare its user the `ResourceWarning` of Python 3.13 and later."""
        with contextlib.suppress(sqlite3.ProgrammingError):  # it could not be opened
            self.close()


class Journal:
    """One connection, opened on first use and shared by a client's threads."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / "journal.sqlite"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._pid = os.getpid()

    def _open(self) -> sqlite3.Connection:
        make_private(self.path.parent)
        if not self.path.exists():  # closing another descriptor would drop this process's locks on it
            with _creating, contextlib.suppress(FileExistsError):
                os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        with _creating:
            db = sqlite3.connect(
                self.path, timeout=120, isolation_level=None, check_same_thread=False, factory=_Connection
            )
        try:
            db.row_factory = Row
            db.execute("PRAGMA journal_mode = TRUNCATE")
            if db.execute("PRAGMA user_version").fetchone()[0] < VERSION:
                self._migrate(db)
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                raise ConfigError(
                    f"{self.path} has format {version}, from a newer anybatch: upgrade this one"
                )
        except BaseException:
            db.close()
            raise
        return db

    @staticmethod
    def _migrate(db: sqlite3.Connection) -> None:
        db.execute("BEGIN IMMEDIATE")
        # Another client may have done it while this one waited for the lock.
        for version in range(db.execute("PRAGMA user_version").fetchone()[0] + 1, VERSION + 1):
            statement = ""
            for line in (_SCHEMA / f"{version}.sql").read_text().splitlines(keepends=True):
                if sqlite3.complete_statement(statement := statement + line):
                    db.execute(statement)
                    statement = ""
            db.execute(f"PRAGMA user_version = {version}")
        db.execute("COMMIT")

    def _db(self) -> sqlite3.Connection:
        if self._connection is None:
            try:
                self._connection = self._open()
            except OSError as error:
                raise self._error(error) from None
        return self._connection

    def _guard(self) -> threading.RLock:
        if self._pid != os.getpid():  # a connection must not cross a fork, nor be closed after one
            _inherited.append(self._connection)
            self._pid, self._connection, self._lock = os.getpid(), None, threading.RLock()
        return self._lock

    def _error(self, error: OSError | sqlite3.Error) -> JournalError | JournalBug:
        if isinstance(error, OSError):
            cause = error.strerror
            fix = _NO_SPACE if error.errno in (errno.ENOSPC, errno.EDQUOT) else _NOT_YOURS
            return JournalError(f"cannot use the journal {self.path}: {cause}. {fix}")
        code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE
        if code not in _FIXES:
            return JournalBug(f"anybatch made a faulty request of its journal: {error}. Please report this")
        return JournalError(f"cannot use the journal {self.path}: {error}. {_FIXES[code]}")

    def rows(self, query: str, *parameters: Any) -> list[Row]:
        """Run one statement: in the caller's transaction, or else in one of its own."""
        with self._guard():
            try:
                return self._db().execute(query, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._error(error) from error

    def value(self, query: str, *parameters: Any) -> Any:
        """The first value of the first row, or `None`."""
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def each(self, query: str, parameters: Iterable[Sequence[Any]]) -> int:
        """Run a statement for each set of parameters, and count the rows that changed."""
        with self.transaction():
            return self._db().executemany(query, parameters).rowcount

    def insert(self, table: str, **values: Any) -> int:
        """Add a row, and return its key."""
        with self.transaction():
            query = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
            return self._db().execute(query, tuple(values.values())).lastrowid or 0

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, with other writers shut out. One inside another is part of the outer one."""
        with self._guard():
            try:
                db = self._db()
                if db.in_transaction:
                    yield
                    return
                try:
                    db.execute("BEGIN IMMEDIATE")
                    yield
                    db.execute("COMMIT")
                finally:
                    if db.in_transaction:
                        db.execute("ROLLBACK")
            except sqlite3.Error as error:
                raise self._error(error) from error

    def version(self) -> tuple[int, int]:
        """A value that changes whenever anybody has written."""
        with self._guard():
            return self.value("PRAGMA data_version"), self._db().total_changes


_creating = threading.Lock()
_inherited: list[sqlite3.Connection | None] = []
