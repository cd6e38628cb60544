"""The laptop's own record of its files. It alone decides what a download may write."""

import contextlib
import glob
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from anybatch import ConfigError
from anybatch_remote._files.plan import Plan
from anybatch_remote._places import state_folder
from anybatch_remote._wire.files import Output, signature

_FORMAT = 1
_BUSY_SECONDS = 120.0
# A path is bytes, and a signature is what `signature` gives.
_SCHEMA = f"""
BEGIN IMMEDIATE;
-- Tells this laptop's farms from those of another that has the same folders.
CREATE TABLE IF NOT EXISTS laptop (id TEXT);
INSERT INTO laptop SELECT lower(hex(randomblob(8))) WHERE NOT EXISTS (SELECT 1 FROM laptop);
-- A folder on a cluster. `awaited` until all its jobs have ended and their outputs have been asked for.
CREATE TABLE IF NOT EXISTS folders (
    name TEXT PRIMARY KEY, host TEXT, submitted REAL, plan TEXT, awaited INTEGER
);
-- The files that were in the place of its outputs at the submit.
CREATE TABLE IF NOT EXISTS before (folder TEXT, path BLOB, signature TEXT, PRIMARY KEY (folder, path));
-- Which state of each of its outputs has come back. `placed` is its signature here, unless it went elsewhere.
CREATE TABLE IF NOT EXISTS fetched (
    folder TEXT, path BLOB, signature TEXT, placed TEXT, PRIMARY KEY (folder, path)
);
-- The files that downloads have written, and when the job was submitted that made each.
CREATE TABLE IF NOT EXISTS written (path BLOB PRIMARY KEY, signature TEXT, submitted REAL);
-- The contents that have gone to a host. It may have dropped them since.
CREATE TABLE IF NOT EXISTS sent (host TEXT, digest TEXT, PRIMARY KEY (host, digest));
CREATE TABLE IF NOT EXISTS digests (path BLOB PRIMARY KEY, signature TEXT, digest TEXT);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""


class Folder(NamedTuple):
    plan: Plan
    submitted: float


@contextlib.contextmanager
def opened() -> Iterator["Ledger"]:
    """What the block changes is one transaction."""
    path = state_folder() / "files.sqlite"
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > _FORMAT:
                raise ConfigError(f"{path} was written by a later anybatch: upgrade this one")
            if not version:
                database.executescript(_SCHEMA)
            with database:
                yield Ledger(database)
    except sqlite3.Error as error:
        raise ConfigError(f"cannot use {path}: {error}") from None


class Ledger:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    def _row(self, query: str, *arguments: object) -> tuple[str, ...] | None:
        row: tuple[str, ...] | None = self._db.execute(query, arguments).fetchone()
        return row

    @property
    def laptop(self) -> str:
        return str(self._db.execute("SELECT id FROM laptop").fetchone()[0])

    def folder(self, name: str) -> Folder | None:
        row = self._row("SELECT plan, submitted FROM folders WHERE name = ?", name)
        return Folder(Plan.from_text(row[0]), float(row[1])) if row else None

    def awaited(self, host: str) -> list[str]:
        return [
            row[0] for row in self._db.execute("SELECT name FROM folders WHERE host = ? AND awaited", [host])
        ]

    def note_submit(self, name: str, host: str, plan: Plan) -> None:
        """An output that was declared before keeps its state of then, so an edit since is never lost."""
        earlier = known.plan if (known := self.folder(name)) else Plan()
        new = [*plan.outputs - earlier.outputs]
        new += [path for pattern in plan.patterns - earlier.patterns for path in glob.glob(pattern)]
        states = [(name, os.fsencode(path), signature(os.lstat(path))) for path in _files_in(new)]
        whole = Plan(
            **vars(plan) | {key: vars(plan)[key] | vars(earlier)[key] for key in ("outputs", "patterns")}
        )
        self._db.executemany("INSERT OR IGNORE INTO before VALUES (?, ?, ?)", states)
        row = name, host, time.time(), whole.to_text(), whole.brings_back
        self._db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?, ?)", row)

    def stop_awaiting(self, names: Iterable[str]) -> None:
        self._db.executemany("UPDATE folders SET awaited = 0 WHERE name = ?", [[name] for name in names])

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._db.execute("DELETE FROM folders WHERE name = ?", [name])
            self._db.execute("DELETE FROM before WHERE folder = ?", [name])
            self._db.execute("DELETE FROM fetched WHERE folder = ?", [name])

    def was_there_before(self, name: str, path: str, state: str) -> bool:
        query = "SELECT signature FROM before WHERE folder = ? AND path = ?"
        return self._row(query, name, os.fsencode(path)) == (state,)

    def has_fetched(self, output: Output, *, to_its_place: bool = False) -> bool:
        query = "SELECT placed FROM fetched WHERE folder = ? AND path = ? AND signature = ?"
        row = self._row(query, output.folder, os.fsencode(output.path), output.signature)
        return row is not None and bool(row[0] or not to_its_place)

    def note_fetched(self, output: Output, *, to_its_place: bool) -> None:
        if to_its_place or not self.has_fetched(output):
            placed = signature(os.lstat(output.path)) if to_its_place else None
            row = output.folder, os.fsencode(output.path), output.signature, placed
            self._db.execute("INSERT OR REPLACE INTO fetched VALUES (?, ?, ?, ?)", row)

    def placed(self, name: str) -> list[tuple[str, str, str]]:
        """Each output that has come to its place, with its signature there and here."""
        query = "SELECT path, signature, placed FROM fetched WHERE folder = ? AND placed IS NOT NULL"
        return [(os.fsdecode(path), there, here) for path, there, here in self._db.execute(query, [name])]

    def note_corrected(self, name: str, paths: Iterable[str]) -> None:
        """The cluster has them as the laptop does, so what a job now makes of them may replace them."""
        for path in paths:
            key = name, os.fsencode(path)
            self._db.execute("DELETE FROM fetched WHERE folder = ? AND path = ?", key)
            if os.path.lexists(path):
                self._db.execute(
                    "INSERT OR REPLACE INTO before VALUES (?, ?, ?)", (*key, signature(os.lstat(path)))
                )

    def submit_behind(self, path: str, state: str) -> float | None:
        """If the file is as a download left it, when the job that made it was submitted."""
        row = self._row(
            "SELECT submitted FROM written WHERE path = ? AND signature = ?", os.fsencode(path), state
        )
        return float(row[0]) if row else None

    def note_written(self, path: str, submitted: float) -> None:
        row = os.fsencode(path), signature(os.lstat(path)), submitted
        self._db.execute("INSERT OR REPLACE INTO written VALUES (?, ?, ?)", row)

    def has_sent(self, host: str, digest: str) -> bool:
        return self._row("SELECT 1 FROM sent WHERE host = ? AND digest = ?", host, digest) is not None

    def note_sent(self, host: str, digests: Iterable[str]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO sent VALUES (?, ?)", [(host, each) for each in digests])

    def digest(self, path: str, state: str) -> str | None:
        row = self._row(
            "SELECT digest FROM digests WHERE path = ? AND signature = ?", os.fsencode(path), state
        )
        return row[0] if row else None

    def note_digests(self, digests: Mapping[tuple[str, str], str]) -> None:
        """By path and signature."""
        rows = [(os.fsencode(path), state, digest) for (path, state), digest in digests.items()]
        self._db.executemany("INSERT OR REPLACE INTO digests VALUES (?, ?, ?)", rows)


def _files_in(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if os.path.lexists(path):
            yield path
        for folder, folders, names in os.walk(path):
            yield from (os.path.join(folder, name) for name in (*folders, *names))
