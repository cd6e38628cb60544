"""Brings a journal to the current format. A new one is made from schema.sql, and N_to_M.sql updates one."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from anybatch.errors import ConfigError

FORMAT = 2

_HERE = Path(__file__).parent
_EMPTY = 0  # the format of a file that SQLite has just made


def _format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _statements(script: Path) -> Iterator[str]:
    """One by one, because `executescript` would commit the transaction."""
    statement = ""
    for line in script.read_text().splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _scripts(found: int) -> list[Path]:
    if found == _EMPTY:
        return [_HERE.parent / "schema.sql"]
    return [_HERE / f"{number}_to_{number + 1}.sql" for number in range(found, FORMAT)]


def upgrade(connection: sqlite3.Connection, path: Path) -> None:
    """Make or migrate the journal, all or nothing. One of a later format is refused untouched."""
    if _format_of(connection) < FORMAT:
        connection.execute("BEGIN IMMEDIATE")
        found = _format_of(connection)  # another client may have done it while this one waited for the lock
        for script in _scripts(found):
            for statement in _statements(script):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {max(found, FORMAT)}")
        connection.execute("COMMIT")
    if (found := _format_of(connection)) > FORMAT:
        raise ConfigError(f"{path} has format {found}, from a newer anybatch: upgrade this one")
