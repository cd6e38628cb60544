"""Batches, how much of the queue they take, and the cancels that their scheduler is owed."""

import os
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from anybatch._journal.database import IN, Database, many
from anybatch._journal.rows import SUBMITTED, BatchRow, GroupRow, column_names, columns

_COLUMNS = f"{columns(GroupRow, 'g')}, {columns(BatchRow, 'b')}"
_BATCH_START = len(column_names(GroupRow))

_ANY = "FROM batches b JOIN groups g ON g.pk = b.group_pk"
_OPEN = "FROM batches b INDEXED BY open_batches JOIN groups g ON g.pk = b.group_pk WHERE b.open_jobs > 0"
_QUEUED = f"{_OPEN} AND NOT b.for_workers"
_POLLABLE = f"{_QUEUED} AND NOT b.unanswered AND g.site = ?"
_UNANSWERED = """FROM batches b INDEXED BY unanswered_batches JOIN groups g ON g.pk = b.group_pk
    WHERE b.unanswered"""
_CANCELS = "FROM cancels c CROSS JOIN batches b ON b.pk = c.batch_pk CROSS JOIN groups g ON g.pk = b.group_pk"
_OPEN_ELEMENTS = f"""CASE WHEN b.pack > 1
    THEN (SELECT count(DISTINCT slot / b.pack) FROM jobs WHERE {SUBMITTED} AND batch_pk = b.pk)
    ELSE b.open_jobs END"""


class OwedCancel(NamedTuple):
    """An element to cancel. It has no id if its batch was given up without an answer."""

    batch: BatchRow
    element: int
    native_id: str | None


class GivenUp(NamedTuple):
    """Where an open job's attempt before this one ran. Its node was given up, and may have run on."""

    job_pk: int
    batch: BatchRow
    slot: int


class Batches:
    """Reads the table `batches`. transitions.py writes it, since a batch changes with its jobs."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def _select(self, source: str, *parameters: Any) -> list[BatchRow]:
        rows = self._db.rows(f"SELECT {_COLUMNS} {source}", *parameters)
        return [BatchRow(GroupRow(*values[:_BATCH_START]), *values[_BATCH_START:]) for values in rows]

    def open(self) -> list[BatchRow]:
        """Those that still have a submitted job."""
        return self._select(_OPEN)

    def open_in(self, groups: Iterable[int]) -> list[BatchRow]:
        return self._select(f"{_OPEN} AND b.group_pk {IN}", many(groups))

    def pollable(self, site: str) -> list[BatchRow]:
        """The open ones that the site's scheduler can be asked about."""
        return self._select(_POLLABLE, site)

    def any_pollable(self, site: str) -> bool:
        return self._db.exists(f"SELECT 1 {_POLLABLE}", site)

    def unanswered(self, site: str, token: str | None = None) -> list[BatchRow]:
        """Those whose submit has given no answer: all, or the one with this token."""
        return self._select(f"{_UNANSWERED} AND g.site = ?1 AND (?2 IS NULL OR b.token = ?2)", site, token)

    def with_tokens(self, tokens: Iterable[str]) -> list[BatchRow]:
        return self._select(f"{_ANY} WHERE b.token {IN}", many(tokens))

    def key_of(self, token: str) -> int | None:
        """For after a scheduler call: a journal that was restored meanwhile gives the old key out again."""
        pk: int | None = self._db.value("SELECT pk FROM batches WHERE token = ?", token)
        return pk

    def given_up(self, job_pks: Iterable[int] | None = None) -> list[GivenUp]:
        """The attempts that may yet succeed: all, or those of these jobs."""
        if job_pks is None:
            rows = self._db.rows("SELECT job, batch_pk, slot FROM given_up")
        else:
            rows = self._db.rows(f"SELECT job, batch_pk, slot FROM given_up WHERE job {IN}", many(job_pks))
        batches = self.by_pk({batch_pk for _, batch_pk, _ in rows})
        return [GivenUp(job, batches[pk], slot) for job, pk, slot in rows if pk in batches]

    def by_pk(self, pks: Collection[int]) -> dict[int, BatchRow]:
        found = self._select(f"{_ANY} WHERE b.pk {IN}", many(pks)) if pks else []
        return {batch.pk: batch for batch in found}

    def packed(self, job_pks: Iterable[int]) -> list[BatchRow]:
        """Those in which one of these jobs is submitted in a pack."""
        theirs = f"SELECT batch_pk FROM jobs WHERE pk {IN} AND {SUBMITTED}"
        return self._select(f"{_ANY} WHERE b.pack > 1 AND b.pk IN ({theirs})", many(job_pks))

    def event_logs(self) -> set[str]:
        """The logs that open jobs append to."""
        query = "SELECT DISTINCT event_log FROM batches INDEXED BY open_batches WHERE open_jobs > 0"
        return {os.fsdecode(path) for path in self._db.column(query) if path}

    # The scheduler's ids

    def elements_starting(self, start: str) -> list[tuple[int, int, str]]:
        """The batch's key, the number and the id of each element whose id starts so."""
        query = "SELECT batch_pk, number, native_id FROM elements WHERE instr(native_id, ?) = 1"
        return self._db.rows(query, start)

    def elements_named(self, name: str) -> list[tuple[int, int, str]]:
        """Likewise for each element of the batch that has this name in the scheduler."""
        named = "SELECT pk FROM batches WHERE name = ?"
        return self._db.rows(
            f"SELECT batch_pk, number, native_id FROM elements WHERE batch_pk IN ({named})", name
        )

    def first_ids_since(self, site: str, since: float) -> list[str]:
        """The id of the first element of each batch that went to this site after that time."""
        query = f"""SELECT e.native_id {_ANY} JOIN elements e ON e.batch_pk = b.pk AND e.number = 0
            WHERE g.site = ? AND b.submitted > ?"""
        return self._db.column(query, site, since)

    # Elements in the queue

    def queued_at(self, site: str) -> int:
        return int(self._db.value(f"SELECT total({_OPEN_ELEMENTS}) {_QUEUED} AND g.site = ?", site))

    def queued_for(self, groups: Iterable[int]) -> int:
        return int(
            self._db.value(f"SELECT total({_OPEN_ELEMENTS}) {_QUEUED} AND b.group_pk {IN}", many(groups))
        )

    def places_taken(self, group: GroupRow) -> int:
        """How many of a group's elements could be running: the part of `max_running` that is in use."""
        query = f"SELECT total(min(coalesce(throttle, slots), {_OPEN_ELEMENTS})) {_OPEN} AND b.group_pk = ?"
        return int(self._db.value(query, group.pk))

    # Cancels

    def any_cancel_owed(self, site: str) -> bool:
        return self._db.exists(f"SELECT 1 {_CANCELS} WHERE g.site = ?", site)

    def deliverable_cancels(self, site: str) -> list[OwedCancel]:
        """The cancels that a site is owed, but for those of a batch whose ids are not yet known."""
        query = f"""SELECT c.batch_pk, c.number, e.native_id {_CANCELS}
            LEFT JOIN elements e ON (e.batch_pk, e.number) = (c.batch_pk, c.number)
            WHERE g.site = ? AND NOT b.unanswered"""
        rows = self._db.rows(query, site)
        batches = self.by_pk({batch_pk for batch_pk, _, _ in rows})
        return [
            OwedCancel(batches[pk], element, native_id) for pk, element, native_id in rows if pk in batches
        ]

    def hook_that_cancels_await(self, site: str, groups: Iterable[int]) -> str | None:
        """What these groups' owed cancels need next: `cancel`, or `find` if all are in unanswered batches."""
        query = f"SELECT min(b.unanswered) {_CANCELS} WHERE g.site = ? AND g.pk {IN}"
        unanswered = self._db.value(query, site, many(groups))
        if unanswered is None:
            return None
        return "find" if unanswered else "cancel"

    def cancels_delivered(self, cancels: Iterable[OwedCancel]) -> None:
        delivered = [(cancel.batch.pk, cancel.element) for cancel in cancels]
        self._db.each("DELETE FROM cancels WHERE batch_pk = ? AND number = ?", delivered)
