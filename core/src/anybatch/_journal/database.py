"""The connection to SQLite.

Homes are often on NFS: there is no WAL, and no transaction may span a scheduler call.
"""

import contextlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from anybatch._config.folders import make_private
from anybatch._journal import errors, migrations, processes
from anybatch._journal.presence import Presence

T = TypeVar("T")

IN = "IN (SELECT value FROM json_each(?))"
"""Tests for membership in a list of any length. Its parameter comes from `many`."""

_BUSY_SECONDS = 120
_TRY_SECONDS = 0.5  # that SQLite waits by itself, deaf to Ctrl-C
_NO_GROUP = (0, "")

# Closing any descriptor of a file drops this process's locks on it. So no thread may be making the
# file while another connects, and a connection that came through a fork is kept, unused, for good.
_creating = threading.Lock()
_inherited: list[sqlite3.Connection | None] = []


def many(values: Iterable[int | str]) -> str:
    """The parameter for `IN`."""
    return json.dumps(list(values))


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        """A `Client` needs no closing, so spare its user the `ResourceWarning` of Python 3.13 and later."""
        with contextlib.suppress(sqlite3.ProgrammingError):  # it could not be opened
            self.close()


def _connect(path: Path) -> sqlite3.Connection:
    with _creating:
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        connection = sqlite3.connect(
            path, timeout=_TRY_SECONDS, isolation_level=None, check_same_thread=False, factory=_Connection
        )
    try:
        connection.execute("PRAGMA journal_mode = TRUNCATE")
        migrations.upgrade(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


class Database:
    """One connection, opened on first use and shared by a client's threads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._presence: Presence | None = None
        self._pid = os.getpid()
        self._inode: int | None = None
        self._newest_group = _NO_GROUP  # the key and id of the newest that this client knows of
        self._version_checked: int | None = None

    def presence(self) -> Presence:
        """This client's, which is not yet announced."""
        with self._own_lock():
            if self._presence is None:
                try:
                    make_private(self._path.parent)
                except OSError as error:
                    raise errors.explain(error, self._path) from None
                self._presence = Presence(self._path.parent)
            return self._presence

    def _connected(self) -> sqlite3.Connection:
        if not (self._connection and self._connection.in_transaction):
            self.presence().renew()
        if self._connection is None:
            try:
                self._connection = self._patiently(lambda: _connect(self._path))
                self._inode, self._version_checked = _inode(self._path), None
            except OSError as error:
                raise errors.explain(error, self._path) from None
        return self._connection

    def _patiently(self, action: Callable[[], T]) -> T:
        """Repeat what another process's lock keeps from being done."""
        deadline = None
        while True:
            try:
                if deadline is None:
                    with processes.deferring_ctrl_z():
                        return action()
                self.presence().renew()
                with (
                    processes.deferring_ctrl_z(),
                    processes.letting_lockers_run(self._path, self.presence().clients()),
                ):
                    return action()
            except sqlite3.OperationalError as error:
                deadline = deadline or time.monotonic() + _BUSY_SECONDS
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise

    def _execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        connection = self._connected()
        return self._patiently(lambda: connection.execute(statement, parameters).fetchall())

    def _own_lock(self) -> threading.RLock:
        """The lock on the connection. A forked child starts with a new one of each."""
        if self._pid != os.getpid():
            _inherited.append(self._connection)
            self._pid = os.getpid()
            self._connection = self._presence = None
            self._lock = threading.RLock()
        return self._lock

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """Run one statement: in the caller's transaction, or else in one of its own."""
        with self._own_lock():
            try:
                return self._execute(query, parameters)
            except sqlite3.Error as error:
                raise errors.explain(error, self._path) from error

    def run(self, statement: str, *parameters: Any) -> None:
        """Run a statement that gives no rows."""
        self.rows(statement, *parameters)

    def column(self, query: str, *parameters: Any) -> list[Any]:
        """The first value of each row."""
        return [row[0] for row in self.rows(query, *parameters)]

    def value(self, query: str, *parameters: Any) -> Any:
        """The first value of the first row, or `None`."""
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def exists(self, query: str, *parameters: Any) -> bool:
        """Whether the query has any row."""
        return bool(self.rows(f"{query} LIMIT 1", *parameters))

    def each(self, statement: str, parameters: Iterable[Sequence[Any]]) -> None:
        """Run a statement for each set of parameters."""
        with self.transaction():
            self._connected().executemany(statement, parameters)

    def insert(self, table: str, **values: Any) -> int:
        """Add a row, and return its key."""
        statement = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' for _ in values)})"
        with self.transaction():
            return self._connected().execute(statement, tuple(values.values())).lastrowid or 0

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, with other writers shut out. One inside another is part of the outer one."""
        with self._own_lock(), processes.deferring_ctrl_z():
            try:
                connection = self._connected()
                if connection.in_transaction:
                    yield
                    return
                try:
                    self._execute("BEGIN IMMEDIATE")
                    self._refuse_older_copy()
                    yield
                    newest = self._newest_group_now()
                    self._execute("COMMIT")
                    self._newest_group = newest
                finally:
                    if connection.in_transaction:
                        connection.execute("ROLLBACK")
            except sqlite3.Error as error:
                raise errors.explain(error, self._path) from error

    def version(self) -> tuple[int, int]:
        """A value that changes whenever anybody has written: another connection, or this one.

        It raises if the journal is no longer the one that this client knows.
        """
        with self._own_lock():
            version = self.value("PRAGMA data_version")
            with contextlib.suppress(OSError):  # if that lasts, SQLite tells of it
                if _inode(self._path) != self._inode:
                    raise errors.replaced(self._path)
            if version != self._version_checked and not self._connected().in_transaction:
                self._refuse_older_copy()
                self._newest_group, self._version_checked = self._newest_group_now(), version
            return version, self._connected().total_changes

    def _newest_group_now(self) -> tuple[int, str]:
        rows = self.rows("SELECT pk, id FROM groups ORDER BY pk DESC LIMIT 1")
        return max([self._newest_group, *rows])

    def _refuse_older_copy(self) -> None:
        """A backup that is copied over the file gives keys out again, which this client may still hold."""
        pk, id = self._newest_group
        query = """SELECT (SELECT id FROM groups WHERE pk = ?),
            (SELECT seq FROM sqlite_sequence WHERE name = 'groups')"""
        ((id_now, last_pk),) = self.rows(query, pk)
        if id_now not in (id, None) or (last_pk or 0) < pk:
            raise errors.replaced(self._path)
