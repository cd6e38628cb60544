"""What is known of the jobs with a label, and what stays of them once `clean` has removed their groups."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from anybatch._journal.database import IN, Database, many
from anybatch._journal.jobs import PAGE
from anybatch._journal.rows import OPEN, GroupRow


class ReceiptRow(NamedTuple):
    """A job that was cleaned away. Each field is the column of that name."""

    job: int
    label: bytes
    id: str
    name: bytes
    tag: bytes | None
    key: bytes | None
    submitted: float
    attempts: int
    native_id: str | None
    verdict: str
    retry_changes: str | None
    files_from: float | None
    files_until: float | None


_COLUMNS = ", ".join(ReceiptRow._fields)


class Receipts:
    """Reads and writes the table `receipts`."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, receipts: Iterable[ReceiptRow]) -> None:
        marks = ", ".join("?" * len(ReceiptRow._fields))
        self._db.each(f"INSERT OR REPLACE INTO receipts ({_COLUMNS}) VALUES ({marks})", receipts)

    def with_label(self, label: str) -> Iterator[ReceiptRow]:
        """Those that nothing has replaced, in the order of submission. A `clean` that was cut short has
        left receipts of jobs that are still there, which do not count.
        """
        query = f"""SELECT {_COLUMNS} FROM receipts
            WHERE label = ? AND job > ? AND latest_try IS NULL
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE pk = job) ORDER BY job LIMIT {PAGE}"""
        last = 0
        while page := self._db.rows(query, os.fsencode(label), last):
            yield from map(ReceiptRow._make, page)
            last = page[-1][0]

    def jobs_with_label(self, label: str) -> list[int]:
        """The keys of the journal's jobs with this label that are latest tries, or still open."""
        query = f"""SELECT j.pk FROM groups g CROSS JOIN jobs j ON j.group_pk = g.pk
            WHERE g.label = ? AND (latest_try IS NULL OR {OPEN})"""
        return self._db.column(query, os.fsencode(label))

    def owed_by(self, groups: Iterable[GroupRow]) -> list[int]:
        """The keys of these groups' jobs that are to leave one."""
        query = f"SELECT pk FROM jobs WHERE group_pk {IN} AND latest_try IS NULL AND NOT hidden"
        return self._db.column(query, many(group.pk for group in groups if group.receipts))

    def idle_labels(self, submitted_before: float) -> list[str]:
        """The labels of which only receipts are left, all of them older than that."""
        query = """SELECT label FROM receipts r GROUP BY label
            HAVING max(submitted) <= ? AND NOT EXISTS (SELECT 1 FROM groups WHERE label = r.label)"""
        return [os.fsdecode(label) for label in self._db.column(query, submitted_before)]

    def forget(self, label: str) -> None:
        self._db.run("DELETE FROM receipts WHERE label = ?", os.fsencode(label))
