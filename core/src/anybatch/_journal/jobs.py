"""Questions about jobs. transitions.py has every change to one."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from anybatch._journal import spans
from anybatch._journal.database import IN, Database, many
from anybatch._journal.encoding import STARTED_PATH, decode_info
from anybatch._journal.rows import (
    BARRIER,
    ENDED,
    OPEN,
    SUBMITTED,
    UNSENT,
    WORKER,
    AlikeJobs,
    AttemptRow,
    BatchRow,
    GroupRow,
    JobRow,
    column_names,
    columns,
)
from anybatch._journal.spans import WITHIN, Spans
from anybatch._model.values import ExitInfo, State

PAGE = 2000
"""Rows in memory, and in one transaction, at a time."""

_SELECT = f"""SELECT {columns(GroupRow, "g")}, {columns(BatchRow, "b")}, {columns(JobRow, "j")}
    FROM jobs j JOIN groups g ON g.pk = j.group_pk LEFT JOIN batches b ON b.pk = j.batch_pk"""
_BATCH_START = len(column_names(GroupRow))
_JOB_START = _BATCH_START + len(column_names(BatchRow))

_ID = "CASE WHEN g.numbered THEN g.id || '.' || j.job_index ELSE g.id END"
# The two expressions are those of the index, which SQLite uses only if they are written the same way.
_SENDABLE = f"""SELECT pk, request FROM jobs INDEXED BY unsent_jobs WHERE group_pk = ? AND {UNSENT}
    AND (open_parents > 0) = ? AND held_for_parents * (open_parents > 0) = 0 AND pk > ?
    AND state = 'pending' AND forced_state IS NULL AND NOT {BARRIER} AND request NOT {IN}
    ORDER BY pk LIMIT ?"""
# Jobs that started, and had an element to themselves.
_LACKS_USAGE = f"""j.{ENDED} AND NOT j.accounted AND j.native_id IS NOT NULL
    AND json_extract(j.verdict, '{STARTED_PATH}')
    AND (SELECT pack <= 1 AND NOT for_workers FROM batches WHERE pk = j.batch_pk)"""
_OPEN_GROUPS = "SELECT pk FROM groups INDEXED BY open_groups WHERE open_jobs > 0"
# The jobs in any state but `succeeded`, found without a look at the others.
_IN_RARE_STATES = f"""SELECT pk FROM jobs INDEXED BY unsuccessful_jobs
    WHERE {ENDED} AND state <> 'succeeded' AND state {IN.replace("?", "?1")}
    UNION ALL SELECT pk FROM jobs WHERE group_pk IN ({_OPEN_GROUPS})
    AND {OPEN} AND state {IN.replace("?", "?1")}"""
_NO_LIMIT = -1


class Progress(NamedTuple):
    """What the journal knows of a submitted job's claim."""

    slot: int
    started: float | None
    doubtful: bool


class Jobs:
    """Reads the table `jobs`."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def _select(self, condition: str, *parameters: Any) -> list[JobRow]:
        """Jobs that are read together share the rows of their groups and batches."""
        groups: dict[int, GroupRow] = {}
        batches: dict[int | None, BatchRow | None] = {None: None}
        jobs = []
        for values in self._db.rows(f"{_SELECT} WHERE {condition}", *parameters):
            group_pk, batch_pk = values[0], values[_BATCH_START]
            if group_pk not in groups:
                groups[group_pk] = GroupRow(*values[:_BATCH_START])
            if batch_pk not in batches:
                batches[batch_pk] = BatchRow(groups[group_pk], *values[_BATCH_START:_JOB_START])
            jobs.append(JobRow(groups[group_pk], batches[batch_pk], *values[_JOB_START:]))
        return jobs

    # By key

    def get(self, pk: int) -> JobRow | None:
        """One job, unless it was cleaned away."""
        found = self._select("j.pk = ?", pk)
        return found[0] if found else None

    def load(self, pks: Iterable[int]) -> Iterator[JobRow]:
        """These jobs in the order of submission, read a page at a time."""
        wanted = sorted(pks)
        for start in range(0, len(wanted), PAGE):
            yield from self._select(f"j.pk {IN} ORDER BY j.pk", many(wanted[start : start + PAGE]))

    def ids(self, pks: Iterable[int]) -> list[tuple[int, str]]:
        """These jobs' keys with their ids, in the order of submission."""
        query = f"""SELECT j.pk, {_ID} FROM jobs j JOIN groups g ON g.pk = j.group_pk
            WHERE j.pk {IN} ORDER BY j.pk"""
        return self._db.rows(query, many(pks))

    def standings(self, pks: Iterable[int]) -> list[tuple[int, int, State]]:
        """Each job's key, its group's key and its state, which cost far less than its row."""
        states = {str(state): state for state in State}
        rows = self._db.rows(f"SELECT pk, group_pk, state FROM jobs WHERE pk {IN}", many(pks))
        return [(pk, group_pk, states[state]) for pk, group_pk, state in rows]

    def verdicts(self, pks: Iterable[int]) -> list[ExitInfo | None]:
        """How each ended, in the order given. It is `None` for one that is open or was cleaned away."""
        query = (
            "SELECT verdict FROM json_each(?) wanted LEFT JOIN jobs ON pk = wanted.value ORDER BY wanted.key"
        )
        return [decode_info(stored) if stored else None for stored in self._db.column(query, many(pks))]

    def hidden_among(self, pks: Sequence[int]) -> list[JobRow]:
        return self._select(f"j.pk {IN} AND j.hidden", many(pks)) if pks else []

    def attempts(self, job: JobRow) -> list[AttemptRow]:
        """A job's attempts, the current one last."""
        query = """SELECT number, native_id, request, verdict FROM attempts
            WHERE job = ? AND number < ? ORDER BY number"""
        earlier = [
            AttemptRow(number, native_id, request, decode_info(verdict))
            for number, native_id, request, verdict in self._db.rows(query, job.pk, job.attempt)
        ]
        return [*earlier, AttemptRow(job.attempt, job.native_id, job.request, job.exit_info())]

    def attempts_before(self, jobs: Sequence[JobRow]) -> dict[int, AttemptRow]:
        """By each job's key, its attempt before the current one."""
        query = """SELECT job, number, native_id, request, verdict
            FROM json_each(?) wanted CROSS JOIN attempts
            ON job = json_extract(wanted.value, '$[0]') AND number = json_extract(wanted.value, '$[1]')"""
        rows = self._db.rows(query, json.dumps([(job.pk, job.attempt - 1) for job in jobs])) if jobs else []
        return {
            job: AttemptRow(number, native_id, request, decode_info(verdict))
            for job, number, native_id, request, verdict in rows
        }

    # By what a person knows of them

    def with_index(self, group: GroupRow, index: int) -> int | None:
        """The key of a group's job."""
        found: int | None = self._db.value(
            "SELECT pk FROM jobs WHERE group_pk = ? AND job_index = ?", group.pk, index
        )
        return found

    def with_index_among(self, pks: Iterable[int], index: int) -> list[int]:
        return self._db.column(
            f"SELECT pk FROM jobs WHERE pk {IN} AND job_index = ? ORDER BY pk", many(pks), index
        )

    def index_bounds(self, group: GroupRow) -> tuple[int, int]:
        """The lowest and the highest index in a group."""
        query = f"SELECT min(job_index), max(job_index) FROM jobs WHERE group_pk = ? AND NOT {WORKER}"
        low, high = self._db.rows(query, group.pk)[0]
        return low, high

    def with_native_ids(self, group: GroupRow, native_ids: Iterable[str]) -> list[int]:
        """The keys of a group's jobs that have one of these ids, or had it in an earlier attempt."""
        chosen = f"BETWEEN ?1 AND ?2 AND native_id {IN.replace('?', '?3')}"
        query = f"SELECT pk FROM jobs WHERE pk {chosen} UNION SELECT job FROM attempts WHERE job {chosen}"
        return self._db.column(query, group.job_pks[0], group.job_pks[-1], many(native_ids))

    def with_id_starting(self, group_id: str, digits: str, limit: int) -> list[JobRow]:
        """Jobs of a numbered group whose index starts with these digits."""
        condition = "g.id = ? AND g.numbered AND instr('.' || j.job_index, '.' || ?) = 1 LIMIT ?"
        return self._select(condition, group_id, digits, limit)

    def matching(
        self,
        pks: Iterable[int] | None,
        states: Collection[State] | None,
        label: str | None = None,
        since: float | None = None,
        backend: str | None = None,
    ) -> list[int]:
        """The keys of the jobs that are not hidden, and pass each test that is not `None`."""
        tests: dict[str, object] = {}
        if pks is None and label is None and states is not None and State.SUCCEEDED not in states:
            pks = self._db.column(_IN_RARE_STATES, many(states))
        if pks is not None:
            tests[f"j.pk {IN}"] = many(pks)
        if states is not None:
            tests[f"j.state {IN}"] = many(states)
        if label is not None:
            tests["g.label = ?"] = os.fsencode(label)
        if since is not None:
            tests["g.created >= ?"] = since
        if backend is not None:
            tests["g.backend = ?"] = backend
        condition = " AND ".join([*tests, "NOT j.hidden"])
        query = f"SELECT j.pk FROM groups g JOIN jobs j ON g.pk = j.group_pk WHERE {condition}"
        return self._db.column(query, *tests.values())

    def in_states(self, chosen: Spans, states: Iterable[State], limit: int | None = None) -> list[int]:
        """The keys of the first of these jobs that are in these states."""
        query = f"SELECT j.pk {WITHIN} WHERE j.state {IN} LIMIT ?"
        return self._db.column(
            query, spans.encode(chosen), many(states), _NO_LIMIT if limit is None else limit
        )

    def without_native_id(self, chosen: Spans) -> list[int]:
        """Those of these jobs that have yet to reach their scheduler, or whose workers have."""
        query = f"""SELECT j.pk {WITHIN} WHERE {OPEN} AND native_id IS NULL AND NOT {BARRIER}
            AND NOT ({SUBMITTED} AND group_pk IN (
                SELECT group_pk FROM jobs INDEXED BY set_aside_jobs
                WHERE (latest_try IS NOT NULL OR dropped OR hidden) AND {WORKER}
                AND native_id IS NOT NULL))"""
        return self._db.column(query, spans.encode(chosen))

    def naming_streams(self, groups: Iterable[GroupRow]) -> Iterator[JobRow]:
        """These groups' jobs that may name a file for stdout or stderr."""
        query = f"""SELECT j.pk {WITHIN} WHERE instr(j.spec, '"stdout"') OR instr(j.spec, '"stderr"')"""
        return self.load(self._db.column(query, spans.encode([group.job_pks for group in groups])))

    def group_keys(self, pks: Iterable[int]) -> list[int]:
        return self._db.column(f"SELECT DISTINCT group_pk FROM jobs WHERE pk {IN}", many(pks))

    # Ends that did not succeed, and that no command or call has shown

    def unshown_among(self, pks: Iterable[int]) -> list[int]:
        return self._db.column(f"SELECT pk FROM jobs WHERE pk {IN} AND NOT shown", many(pks))

    def unshown(self) -> list[int]:
        return self._db.column("SELECT pk FROM jobs WHERE NOT shown")

    # For waiting

    def end_count(self) -> int:
        """How many jobs have ever ended. Each end has the next number."""
        return int(self._db.value("SELECT ends FROM counters"))

    def ended_between(self, after: int, last: int) -> list[int]:
        """The jobs with these end numbers, in that order, but for those that were cleaned away."""
        query = "SELECT pk FROM jobs WHERE end_number > ? AND end_number <= ? ORDER BY end_number"
        return self._db.column(query, after, last)

    def ended_among(self, pks: Iterable[int]) -> list[int]:
        """Those that were cleaned away, and then those that have ended, in that order."""
        query = f"""SELECT value FROM json_each(?) LEFT JOIN jobs ON pk = value
            WHERE pk IS NULL OR {ENDED} ORDER BY end_number"""
        return self._db.column(query, many(pks))

    # For sending

    def ready(self, group: GroupRow, skipped: Collection[str], limit: int | None) -> list[tuple[int, str]]:
        """The key and the request of unsent jobs that wait for nothing, unless that request is `skipped`.

        Of a group with workers, only those go to the scheduler.
        """
        after = group.job_pks[-1] if group.workers else 0
        return self._db.rows(
            _SENDABLE, group.pk, False, after, many(skipped), _NO_LIMIT if limit is None else limit
        )

    def awaiting_parents(
        self, group: GroupRow, skipped: Collection[str], after: int
    ) -> list[tuple[int, str]]:
        """Like `ready`, the next page of those that a scheduler might be asked to hold for their parents."""
        return self._db.rows(_SENDABLE, group.pk, True, after, many(skipped), PAGE)

    def count_unsent(self, group: GroupRow, limit: int) -> int:
        """A group's unsent jobs, counted no further than the limit."""
        query = f"SELECT count(*) FROM (SELECT 1 FROM jobs WHERE group_pk = ? AND {UNSENT} LIMIT ?)"
        return int(self._db.value(query, group.pk, limit))

    def any_submitted(self, group_pk: int) -> bool:
        """Whether a batch for the scheduler has, or had, one of a group's jobs."""
        query = """SELECT 1 FROM jobs WHERE group_pk = ?1
            AND batch_pk IN (SELECT pk FROM batches WHERE group_pk = ?1 AND NOT for_workers)"""
        return self._db.exists(query, group_pk)

    def open_parents(self, child: int) -> list[tuple[int, bool]]:
        """The key of each open parent, and whether it has to succeed."""
        query = f"""SELECT e.parent, e.strict FROM edges e JOIN jobs j ON j.pk = e.parent
            WHERE e.child = ? AND j.{OPEN}"""
        return [(parent, bool(strict)) for parent, strict in self._db.rows(query, child)]

    def first_skipped(self) -> list[JobRow]:
        """Of each group, the first job that is skipped, and has no later try."""
        query = """SELECT min(pk) FROM jobs WHERE state = ? AND latest_try IS NULL AND NOT hidden
            GROUP BY group_pk"""
        return list(self.load(self._db.column(query, State.SKIPPED.value)))

    def open_children(self, parents: Iterable[int]) -> list[int]:
        query = f"""SELECT DISTINCT e.child FROM edges e JOIN jobs j ON j.pk = e.child
            WHERE e.parent {IN} AND j.{OPEN} ORDER BY 1"""
        return self._db.column(query, many(parents))

    # For following

    def submitted_in(self, batch_pk: int, slots: Iterable[int] | None = None) -> list[JobRow]:
        """The jobs that a batch still has: all, or those in some slots."""
        condition = f"j.{SUBMITTED} AND j.batch_pk = ?"
        if slots is None:
            return self._select(condition, batch_pk)
        return self._select(f"{condition} AND j.slot {IN}", batch_pk, many(slots))

    def progress(self, batch: BatchRow, slots: Iterable[int]) -> list[Progress]:
        query = f"SELECT slot, started, doubtful FROM jobs WHERE {SUBMITTED} AND batch_pk = ? AND slot {IN}"
        rows = self._db.rows(query, batch.pk, many(slots))
        return [Progress(slot, started, bool(doubtful)) for slot, started, doubtful in rows]

    def alike(self, batch: BatchRow) -> list[AlikeJobs]:
        """A batch's submitted jobs, gathered so that a long queue costs no row for each."""
        same = "state, reason, started, doubtful, left_queue_at, forced_state"
        query = f"""SELECT json_group_array(pk), json_group_array(slot), json_group_array(native_id), {same}
            FROM jobs WHERE {SUBMITTED} AND batch_pk = ? GROUP BY {same}"""
        return [
            AlikeJobs(
                stored_pks=pks,
                stored_slots=slots,
                native_ids=json.loads(ids),
                state=State(state),
                reason=reason,
                started=started,
                doubtful=bool(doubtful),
                left_queue_at=left_at,
                cancel_requested=forced == State.CANCELLED,
            )
            for pks, slots, ids, state, reason, started, doubtful, left_at, forced in self._db.rows(
                query, batch.pk
            )
        ]

    def not_doubtful_in(self, batch: BatchRow, elements: Iterable[int]) -> list[int]:
        """The submitted jobs of these elements that are not yet known to need the scheduler's report."""
        query = f"SELECT pk FROM jobs WHERE {SUBMITTED} AND batch_pk = ? AND NOT doubtful AND slot / ? {IN}"
        return self._db.column(query, batch.pk, batch.jobs_per_element, many(elements))

    def with_forced_state(self) -> list[JobRow]:
        """A page of the jobs whose end is decided, and about which nothing has been done."""
        keys = "SELECT pk FROM jobs WHERE forced_state IS NOT NULL AND forced_applied = 0 LIMIT ?"
        return self._select(f"j.pk IN ({keys})", PAGE)

    def any_being_cancelled(self, batch_pk: int) -> bool:
        query = f"SELECT 1 FROM jobs WHERE {SUBMITTED} AND batch_pk = ? AND forced_state = 'cancelled'"
        return self._db.exists(query, batch_pk)

    def lacking_usage(self, pks: Iterable[int]) -> list[int]:
        """Those of these jobs for which accounting may have more figures."""
        return self._db.column(f"SELECT pk FROM jobs j WHERE pk {IN} AND {_LACKS_USAGE}", many(pks))

    def lacking_usage_near(self, pk: int, distance: int) -> list[int]:
        """The same, among a job's neighbours in its group."""
        query = f"""SELECT pk FROM jobs j WHERE pk BETWEEN ?1 - ?2 AND ?1 + ?2
            AND group_pk = (SELECT group_pk FROM jobs WHERE pk = ?1) AND {_LACKS_USAGE}"""
        return self._db.column(query, pk, distance)
