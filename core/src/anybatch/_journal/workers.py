"""Questions about a group that has workers.

Its workers are hidden jobs, whose rows follow those of its own jobs, with the indices -1, -2 and so on. One
that is not needed **sleeps**: it is unsent and held. Each time that it is sent is an attempt.
"""

from collections.abc import Iterable
from typing import NamedTuple

from anybatch._journal.database import IN, Database, many
from anybatch._journal.encoding import decode_info
from anybatch._journal.rows import BARRIER, ENDED, OPEN, SUBMITTED, UNSENT, AttemptRow, GroupRow
from anybatch._model.values import State

_BATCHES = (
    "SELECT pk FROM batches INDEXED BY open_batches WHERE open_jobs > 0 AND for_workers AND group_pk = ?"
)
_PUBLISHED = f"FROM jobs INDEXED BY submitted_jobs WHERE {SUBMITTED} AND batch_pk IN ({_BATCHES})"
_RUNNING = f"FROM jobs j INDEXED BY jobs_on_workers WHERE j.worker IS NOT NULL AND j.{SUBMITTED}"


class Staff(NamedTuple):
    """The keys of a group's workers that have not ended for good."""

    asleep: list[int]
    waiting: list[int]  # to be sent, or in the queue
    started: list[int]


class Work(NamedTuple):
    """How many of a group's jobs its workers have been given, by what the journal knows of them."""

    unstarted: int
    running: int
    being_cancelled: int  # of those that run


class Edge(NamedTuple):
    """A job's open parent, with its place if workers have been given it."""

    child: int
    parent: int
    must_succeed: bool
    is_barrier: bool
    is_forced: bool
    attempt: int
    retries: int
    token: str | None
    slot: int


class WorkerGroups:
    """Reads the table `jobs`."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def staff(self, group: GroupRow) -> Staff:
        query = f"""SELECT pk,
            CASE WHEN {UNSENT} AND state = 'held' THEN 0 WHEN started IS NULL THEN 1 ELSE 2 END
            FROM jobs WHERE pk >= ? AND pk < ? AND {OPEN}"""
        staff = Staff([], [], [])
        for pk, standing in self._db.rows(query, group.worker_pks.start, group.worker_pks.stop):
            staff[standing].append(pk)
        return staff

    def awake_in_pool(self, pool: str, limit: int) -> int:
        """How many workers of the groups in this pool are waiting or have started, up to a limit."""
        query = f"""SELECT count(*) FROM (SELECT 1 FROM groups g INDEXED BY groups_with_workers
            CROSS JOIN jobs j ON j.pk >= g.first_job + g.size AND j.pk < g.first_job + g.size + g.workers
            WHERE g.open_jobs > 0 AND g.workers > 0 AND json_extract(g.workers_wanted, '$.pool') = ?
            AND j.{OPEN} AND NOT (j.{UNSENT} AND j.state = 'held') LIMIT ?)"""
        return int(self._db.value(query, pool, limit))

    def work(self, group: GroupRow) -> Work:
        published = self._db.value(f"SELECT total(open_jobs) FROM batches WHERE pk IN ({_BATCHES})", group.pk)
        query = f"SELECT count(*), count(j.forced_state) {_RUNNING} AND j.worker >= ? AND j.worker < ?"
        running, cancelled = self._db.rows(query, group.worker_pks.start, group.worker_pks.stop)[0]
        return Work(int(published) - running, running, cancelled)

    def unstarted(self, group: GroupRow, limit: int, *, only_ready: bool) -> list[int]:
        """The first so many published jobs that have not started: all, or those that wait for no other."""
        query = f"SELECT pk {_PUBLISHED} AND started IS NULL AND NOT (? AND open_parents) LIMIT ?"
        return self._db.column(query, group.pk, only_ready, limit)

    def unstarted_requests(self, group: GroupRow) -> list[str]:
        """Each different one among the published jobs that have not started."""
        return self._db.column(f"SELECT DISTINCT request {_PUBLISHED} AND started IS NULL", group.pk)

    def strikes(self, group: GroupRow) -> int:
        return int(self._db.value("SELECT worker_strikes FROM groups WHERE pk = ?", group.pk) or 0)

    def attempt(self, worker_pk: int, number: int) -> AttemptRow | None:
        """One run of a worker, if the journal knows of it."""
        query = """SELECT native_id, request, verdict FROM attempts WHERE job = ?1 AND number = ?2
            UNION ALL SELECT native_id, request, verdict FROM jobs WHERE pk = ?1 AND attempt = ?2"""
        for native_id, request, verdict in self._db.rows(query, worker_pk, number):
            return AttemptRow(number, native_id, request, decode_info(verdict) if verdict else None)
        return None

    def times_cancelled(self, worker_pk: int) -> int:
        query = "SELECT verdict FROM attempts WHERE job = ?"
        return sum(decode_info(each).state is State.CANCELLED for each in self._db.column(query, worker_pk))

    def last_death(self, group: GroupRow) -> tuple[int, int] | None:
        """The number and the attempt of the last worker that started and did not leave by itself."""
        query = "SELECT job, number, verdict FROM attempts WHERE job >= ? AND job < ?"
        deaths = [
            (info.ended or info.started, pk - group.worker_pks.start + 1, attempt)
            for pk, attempt, stored in self._db.rows(query, group.worker_pks.start, group.worker_pks.stop)
            if (info := decode_info(stored)).started and info.state is not State.SUCCEEDED
        ]
        return max(deaths)[1:] if deaths else None

    def orphans(self, group: GroupRow) -> list[int]:
        """The jobs that were running on a worker when that ended."""
        query = f"""SELECT j.pk {_RUNNING} AND j.worker >= ? AND j.worker < ? AND EXISTS (
            SELECT 1 FROM jobs w WHERE w.pk = j.worker AND (w.attempt > j.worker_attempt OR w.{ENDED}))"""
        return self._db.column(query, group.worker_pks.start, group.worker_pks.stop)

    # For publishing

    def to_publish(self, group: GroupRow, after: int, limit: int) -> list[int]:
        """Unsent jobs, in the order of submission, but for those whose parents the client waits for."""
        query = f"""SELECT pk FROM jobs INDEXED BY unsent_jobs WHERE group_pk = ?1 AND {UNSENT}
            AND (open_parents > 0) = {{}} AND held_for_parents * (open_parents > 0) = 0
            AND pk > ?2 AND pk < ?3 AND state = 'pending' AND forced_state IS NULL AND NOT {BARRIER}
            ORDER BY pk LIMIT ?4"""
        bounds = group.pk, after, group.job_pks.stop, limit
        return sorted(pk for waits in (0, 1) for pk in self._db.column(query.format(waits), *bounds))[:limit]

    def open_edges(self, children: Iterable[int]) -> list[Edge]:
        query = f"""SELECT e.child, e.parent, e.strict, p.request IS NULL, p.forced_state IS NOT NULL,
            p.attempt, coalesce(json_extract(p.spec, '$.retries'), 0), b.token, p.slot
            FROM edges e JOIN jobs p ON p.pk = e.parent LEFT JOIN batches b
            ON b.pk = p.batch_pk AND b.for_workers
            AND b.group_pk = (SELECT group_pk FROM jobs WHERE pk = e.child)
            WHERE e.child {IN} AND p.{OPEN}"""
        return [Edge(*row) for row in self._db.rows(query, many(children))]

    def requests(self, pks: Iterable[int]) -> dict[int, str | None]:
        return dict(self._db.rows(f"SELECT pk, request FROM jobs WHERE pk {IN}", many(pks)))
