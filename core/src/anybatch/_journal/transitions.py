"""Every change to a job, one named method each. Nothing else updates the table `jobs`.

A job is in one of three phases. The states that users see are in brackets.

                     Groups.add
                         │
                         ▼
    ┌────────────── UNSENT ───────────────┐   hold_unsent, release_unsent, wait_for_parents,
    │          (pending, held)            │   hold_for_parents, update, undo_updates
    └──┬──────────────▲───────────────┬───┘
       │              │ withdraw      │
       │ submit       │ requeue       │
       │              │ retry         │
       ▼              │ take_from_queue
    ┌──────────── SUBMITTED ──────┐   │       accept, mark_held, mark_released, mark_started,
    │ (pending, held, running,    │   │       mark_listed, mark_doubtful, mark_left_queue
    │  suspended)                 │   │
    └──┬──────────────────────────┘   │
       │ end, end_as_forced           │ end (refused), end_as_forced
       │ end_as_given_up              │ end_as_given_up
       ▼                              ▼
    ┌─────────────── ENDED ───────────────┐   add_usage, mark_shown, drop
    │ (succeeded, failed, cancelled, …)   │   The state never changes again.
    └─────────────────────────────────────┘

An open job may also get a *forced state*, in which it is to end without running on: `cancelled` by
`request_cancel`, `skipped` when a parent fails, and `succeeded` for a barrier whose parents are done.
That changes no phase: the engine's `apply_forced_ends` stops the job and ends it, or, if it has started,
calls `mark_forced_applied`. `did_not_run` chooses between `end_as_forced` and `requeue`, and `abandon`
does that for a batch whose submit was lost.

A worker is a job too: see workers.py. `wake_worker` lets a sleeping one be sent, and `rest_worker` is its
`retry`. `try_worker_again` follows a refusal, and `note_work_done` clears the strikes against its group.

`catch_up` and `pass_over` enter a batch that the spool knows of and the journal does not, as after a
restore. `replace`, `undo_replace` and `take_back` are for any job, and change only what names and groups
stand for: see tries.py. `change_request` is for any open job. `cancel_element` and
`cancel_element_if_idle` note what the scheduler is to be told.

To add a transition, write a method here, put it in the diagram, and call it inside
`with journal.changing() as change:`. One that takes a job out of a batch or ends it goes through
`requeue` or `end`, which keep the counts of open jobs and release the children.

A transition changes only the journal, and a submitted job is also in a queue. Before `requeue`, revoke the
job's claim, or it can run twice. `hold` in _engine/control.py shows every step.
"""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anybatch._journal import spans
from anybatch._journal.batches import GivenUp
from anybatch._journal.database import IN, Database, many
from anybatch._journal.encoding import encode_info, storable
from anybatch._journal.rows import (
    BARRIER,
    ENDED,
    OPEN,
    SUBMITTED,
    UNSENT,
    AttemptRow,
    BatchRow,
    GroupRow,
    JobRow,
    Phase,
)
from anybatch._model import log
from anybatch._model.values import ExitInfo, State, Status

_LONGEST_HOST = 255
_GIVEN_UP_STATES = (State.NODE_FAILURE, State.PREEMPTED, State.LOST)
_SENDABLE = f"{UNSENT} AND state = 'pending' AND forced_state IS NULL"
_LEAVE_BATCH = f"{UNSENT}, batch_pk = NULL, slot = NULL, forced_applied = 0"
_FORGET_RUN = (
    "native_id = NULL, started = NULL, host = NULL, doubtful = 0, left_queue_at = NULL, reported = NULL, "
    "worker = NULL"
)


class Dependant(NamedTuple):
    """A new job with its open parents, each with whether it has to succeed."""

    pk: int
    parents: dict[int, bool]
    held_for_parents: bool
    forced_state: State | None
    forced_reason: str | None


@dataclass(frozen=True, kw_only=True)
class NewBatch:
    """A batch that is about to be submitted. The fields are those of `BatchRow`."""

    group: GroupRow
    token: str
    name: str
    request: str
    pack: int
    throttle: int | None
    ordered: bool
    event_log: str | None
    needs_client: bool
    submitted: float
    number: int
    indices: str | None
    for_workers: bool = False


class LoggedJob(NamedTuple):
    """A job as the journal has it, the attempt that a batch has of it, and the attempt before that."""

    job: JobRow
    attempt: int
    before: AttemptRow | None


class Listing(NamedTuple):
    """What the scheduler lists for a job, and what the journal said of that job when it was asked."""

    pk: int
    batch_pk: int
    started: float | None
    state: State
    status: Status


def root_cause(parent: JobRow, state: State) -> str | None:
    """Why the children of a parent that ended so are skipped: the failure that began the chain."""
    if state is State.SKIPPED and parent.forced_reason:
        return parent.forced_reason
    return storable(f"{parent.id} ({parent.title}) ended as {state}")


def _is_no_news(job: JobRow, info: ExitInfo) -> bool:
    if job.hidden or job.latest_try:
        return True
    return info.state is State.SUCCEEDED or (info.state is State.CANCELLED and job.cancel_requested)


class Transitions:
    """The changes of one transaction. Give it rows that were read inside that transaction.

    Ends are gathered, and `Journal.changing` writes them in bulk as the transaction closes.
    """

    def __init__(self, database: Database) -> None:
        self._db = database
        self._ends: list[tuple[JobRow, ExitInfo]] = []
        self._left_batches: Counter[int] = Counter()
        self._idle_elements: set[tuple[int, int, int]] = set()  # batch, element, and jobs in an element
        self._sites_to_poll: set[str] = set()

    # While unsent

    def wait_for_parents(self, jobs: Sequence[Dependant]) -> None:
        """New jobs depend on others."""
        edges = ((parent, job.pk, strict) for job in jobs for parent, strict in job.parents.items())
        self._db.each("INSERT INTO edges VALUES (?, ?, ?)", edges)
        self._db.each(
            """UPDATE jobs SET open_parents = ?, held_for_parents = ?, forced_state = ?, forced_reason = ?
            WHERE pk = ?""",
            ((len(j.parents), j.held_for_parents, j.forced_state, j.forced_reason, j.pk) for j in jobs),
        )

    def hold_for_parents(self, pks: Iterable[int]) -> None:
        """The scheduler cannot order these jobs, so they stay unsent until their parents have ended."""
        self._db.run(f"UPDATE jobs SET held_for_parents = 1 WHERE pk {IN}", many(pks))

    def hold_unsent(self, pks: Iterable[int]) -> None:
        """A person holds these jobs. Those that are not unsent and pending stay as they are."""
        self._swap_state(pks, Phase.UNSENT, State.PENDING, State.HELD)

    def release_unsent(self, pks: Iterable[int]) -> None:
        """A person releases these jobs. Those that are not unsent and held stay as they are."""
        self._swap_state(pks, Phase.UNSENT, State.HELD, State.PENDING)

    def _swap_state(self, pks: Iterable[int], phase: Phase, old: State, new: State) -> None:
        statement = f"""UPDATE jobs SET state = ?, reason = NULL
            WHERE pk {IN} AND phase = ? AND state = ? AND NOT {BARRIER}"""
        self._db.run(statement, new, many(pks), phase, old)

    def update(self, job: JobRow, spec: str, request: str) -> None:
        """An unsent job has other fields from now on. The old ones are kept until a scheduler accepts it."""
        self._db.run("INSERT OR IGNORE INTO updates VALUES (?, ?, ?)", job.pk, job.spec, job.request)
        statement = "UPDATE jobs SET spec = ?, request = ?, reason = NULL WHERE pk = ?"
        self._db.run(statement, spec, request, job.pk)

    def undo_updates(self, pks: Iterable[int], refusal: str) -> list[int]:
        """The scheduler refuses these jobs. Those that were updated become as before, and are returned."""
        query = f"SELECT job FROM updates JOIN jobs ON pk = job WHERE job {IN} AND {UNSENT}"
        undone: list[int] = self._db.column(query, many(pks))
        statement = f"""UPDATE jobs SET reason = ?,
            (spec, request) = (SELECT spec, request FROM updates WHERE job = jobs.pk) WHERE pk {IN}"""
        self._db.run(statement, storable(f"its update was refused: {refusal}"), many(undone))
        self._db.run(f"DELETE FROM updates WHERE job {IN}", many(undone))
        return undone

    # Submitting

    def submit(self, new: NewBatch, pks: Sequence[int]) -> int | None:
        """These jobs are about to be given to the scheduler, each in the slot of its position.

        Returns the batch's key. If somebody has cancelled, held or updated one of them, nothing changes.
        """
        query = f"SELECT count(*) FROM jobs WHERE pk {IN} AND {_SENDABLE} AND (request = ? OR ?)"
        if self._db.value(query, many(pks), new.request, new.for_workers) < len(pks):
            return None
        return self._add_batch(new, len(pks), dict(enumerate(pks)))

    def catch_up(self, new: NewBatch, slots: int, jobs: Mapping[int, LoggedJob]) -> None:
        """A client submitted this batch, and this journal never heard of it. `jobs` are by slot.

        That client took the jobs out of their earlier batches, so those claims are settled.
        """
        taken = {}
        for slot, (job, attempt, before) in jobs.items():
            if job.phase is Phase.ENDED or job.attempt > attempt:
                continue
            taken[slot] = job.pk
            if before and job.attempt < attempt:
                self._close_attempt(job, before)
            if job.phase is Phase.SUBMITTED:
                self.requeue(job)
            statement = (
                "UPDATE jobs SET state = 'pending', forced_applied = 0, attempt = ?, request = ? WHERE pk = ?"
            )
            self._db.run(statement, attempt, job.request if new.for_workers else new.request, job.pk)
        self._add_batch(new, slots, taken)

    def pass_over(self, group: GroupRow, number: int) -> None:
        """This entry of a group's log is of a batch that the scheduler refused."""
        self._db.run("UPDATE groups SET logged_batches = ? WHERE pk = ?", number + 1, group.pk)

    def _add_batch(self, new: NewBatch, slots: int, pks: Mapping[int, int]) -> int:
        """`pks` are the keys of its open jobs, by slot."""
        batch_pk = self._db.insert(
            "batches",
            token=new.token,
            group_pk=new.group.pk,
            name=new.name,
            request=new.request,
            slots=slots,
            pack=new.pack,
            throttle=new.throttle,
            ordered=new.ordered,
            event_log=None if new.event_log is None else os.fsencode(new.event_log),
            submitted=new.submitted,
            number=new.number,
            indices=new.indices,
            open_jobs=len(pks),
            for_workers=new.for_workers,
            unanswered=not new.for_workers,
        )
        self._db.each(
            f"UPDATE jobs SET {SUBMITTED}, reason = NULL, batch_pk = ?, slot = ? WHERE pk = ?",
            [(batch_pk, slot, pk) for slot, pk in pks.items()],
        )
        now = time.time()
        statement = """UPDATE groups SET last_submit_at = ?, logged_batches = ?,
            needs_client = needs_client OR ? WHERE pk = ?"""
        self._db.run(statement, now, new.number + 1, new.needs_client, new.group.pk)
        if new.for_workers:
            self._db.run(f"DELETE FROM updates WHERE job {IN}", many(pks.values()))
        else:
            self._db.run("UPDATE sites SET last_submit_at = ? WHERE site = ?", now, new.group.site)
        return batch_pk

    def accept(self, batch_pk: int, native_ids: Sequence[str]) -> None:
        """The scheduler has the batch, and these are the ids of its elements."""
        query = "SELECT group_pk, max(pack, 1), open_jobs < slots, unanswered FROM batches WHERE pk = ?"
        group_pk, per_element, some_ended, unanswered = self._db.rows(query, batch_pk)[0]
        if not unanswered and not self._db.exists("SELECT 1 FROM elements WHERE batch_pk = ?", batch_pk):
            # Another client has abandoned it, so elements whose claims that one revoked would wait in vain.
            self._idle_elements.update((batch_pk, number, per_element) for number in range(len(native_ids)))
        self._db.each(
            "INSERT OR REPLACE INTO elements VALUES (?, ?, ?)",
            [(batch_pk, number, id) for number, id in enumerate(native_ids)],
        )
        statement = """UPDATE jobs SET native_id = (
            SELECT native_id FROM elements WHERE batch_pk = ?1 AND number = jobs.slot / ?2
            ) WHERE batch_pk = ?1"""
        self._db.run(f"{statement} AND {SUBMITTED}", batch_pk, per_element)
        if some_ended:  # before their ids were known
            self._db.run(f"{statement} AND {ENDED} AND group_pk = ?3", batch_pk, per_element, group_pk)
        self._db.run("UPDATE batches SET unanswered = 0 WHERE pk = ?", batch_pk)
        in_batch = f"SELECT pk FROM jobs WHERE {SUBMITTED} AND batch_pk = ?"
        self._db.run(f"DELETE FROM updates WHERE job IN ({in_batch})", batch_pk)

    def withdraw(self, batch_pk: int) -> None:
        """The scheduler certainly did not take the batch, so it is as if it had never been."""
        self._db.run(f"UPDATE jobs SET {_LEAVE_BATCH} WHERE {SUBMITTED} AND batch_pk = ?", batch_pk)
        self._db.run("DELETE FROM cancels WHERE batch_pk = ?", batch_pk)
        self._db.run("DELETE FROM batches WHERE pk = ?", batch_pk)

    def abandon(
        self, batch: BatchRow, *, never_ran: Iterable[JobRow], may_run: Iterable[JobRow], until: float
    ) -> None:
        """A submit gave no answer, and the scheduler does not know the batch.

        Args:
            never_ran: Its jobs that are certain not to run. They go out again at once.
            may_run: The others. Only their records can speak for them.
            until: When these count as having left the queue.
        """
        for job in never_ran:
            self.did_not_run(job)
            # Its parents are not why it came back, so the scheduler may be asked to order it again.
            self._db.run("UPDATE jobs SET held_for_parents = 0 WHERE pk = ?", job.pk)
        self._db.each("UPDATE jobs SET left_queue_at = ? WHERE pk = ?", [(until, job.pk) for job in may_run])
        self._db.run("UPDATE batches SET unanswered = 0 WHERE pk = ?", batch.pk)
        self._db.run("UPDATE groups SET last_submit_at = NULL WHERE pk = ?", batch.group.pk)

    # While submitted

    def mark_held(self, pks: Iterable[int]) -> None:
        """These pending jobs are now held in the queue."""
        self._swap_state(pks, Phase.SUBMITTED, State.PENDING, State.HELD)

    def mark_released(self, pks: Iterable[int]) -> None:
        """These held jobs are pending in the queue again."""
        self._swap_state(pks, Phase.SUBMITTED, State.HELD, State.PENDING)

    def mark_started(self, job: JobRow, started: float, host: str | None, *, doubtful: bool) -> None:
        """The job's claim says that it runs, or has ended in a way that needs the scheduler's report."""
        statement = """UPDATE jobs SET state = 'running', reason = NULL, started = ?, host = ?, doubtful = ?
            WHERE pk = ?"""
        self._db.run(statement, started, host[:_LONGEST_HOST] if host else None, doubtful, job.pk)
        if job.worker:
            statement = """UPDATE jobs SET worker = ?, worker_attempt = ?, native_id = ?, left_queue_at = NULL
                WHERE pk = ?"""
            self._db.run(statement, job.worker, job.worker_attempt, job.native_id, job.pk)
        if doubtful:
            self._sites_to_poll.add(job.group.site)

    def mark_doubtful(self, batch: BatchRow, pks: Iterable[int]) -> None:
        """Files of these jobs have come back, and the scheduler has to say whether they are complete."""
        statement = f"UPDATE jobs SET doubtful = 1 WHERE pk {IN} AND {SUBMITTED} AND batch_pk = ?"
        self._db.run(statement, many(pks), batch.pk)
        self._sites_to_poll.add(batch.group.site)

    def mark_listed(self, listings: Iterable[Listing]) -> None:
        """The scheduler lists these jobs as live. One that has moved on since it was asked stays as it is."""
        self._db.each(
            f"""UPDATE jobs SET state = ?, reason = ?, left_queue_at = NULL, reported = NULL
            WHERE pk = ? AND {SUBMITTED} AND batch_pk = ? AND started IS ? AND state = ?""",
            (
                (status.state, storable(status.reason), pk, batch, started, state)
                for pk, batch, started, state, status in listings
            ),
        )

    def mark_left_queue(self, job: JobRow, since: float, reported: ExitInfo | None) -> None:
        """The job is no longer live, and its verdict has to wait for its record or for accounting."""
        stored = encode_info(reported) if reported else None
        self._db.run("UPDATE jobs SET left_queue_at = ?, reported = ? WHERE pk = ?", since, stored, job.pk)

    # Back to unsent

    def requeue(self, job: JobRow, state: State = State.PENDING, reason: str | None = None) -> None:
        """A submitted job is to go out again. From now on the client waits for its parents."""
        self._left_batches[job.batch.pk] += 1
        statement = f"""UPDATE jobs SET {_LEAVE_BATCH}, {_FORGET_RUN}, held_for_parents = 1,
            state = ?, reason = ? WHERE pk = ?"""
        self._db.run(statement, state, reason, job.pk)

    def take_from_queue(self, job: JobRow) -> None:
        """Like `requeue`, but a hold stays, and the scheduler may be asked to order the job again."""
        self.requeue(job, job.state)
        self._db.run("UPDATE jobs SET held_for_parents = ? WHERE pk = ?", job.held_for_parents, job.pk)

    def retry(self, job: JobRow, info: ExitInfo, request: str) -> None:
        """An attempt has ended so, and the next one makes this request."""
        log.event("retry", job=job.id, attempt=job.attempt, state=str(info.state))
        self._close_attempt(job, AttemptRow(job.attempt, job.native_id, job.request, info))
        self._db.run("UPDATE jobs SET attempt = attempt + 1, request = ? WHERE pk = ?", request, job.pk)
        self.requeue(job, reason=f"attempt {job.attempt} ended as {info.state}")

    def _close_attempt(self, job: JobRow, attempt: AttemptRow) -> None:
        assert attempt.info
        statement = "INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?, ?)"
        verdict = encode_info(attempt.info)
        self._db.run(statement, job.pk, attempt.number, attempt.native_id, attempt.request, verdict)
        self._db.run("DELETE FROM given_up WHERE job = ?", job.pk)
        may_run_on = attempt.info.state in _GIVEN_UP_STATES or attempt.info.exit_code is None
        if job.current_batch and may_run_on and not job.is_worker:
            self._db.run("INSERT INTO given_up VALUES (?, ?, ?)", job.pk, job.batch.pk, job.slot)

    def did_not_run(self, job: JobRow) -> None:
        """The job's claim was revoked or deferred. It ends if that is decided, or else goes out again."""
        if job.forced_state:
            self.end_as_forced(job)
        elif job.state is State.HELD and not job.left_queue_at:
            self.requeue(job, State.HELD)
        else:
            self.requeue(job)

    # Workers

    def wake_worker(self, worker: JobRow, request: str) -> None:
        """A sleeping worker is to be sent, with this request."""
        statement = "UPDATE jobs SET state = 'pending', reason = NULL, request = ? WHERE pk = ?"
        self._db.run(statement, request, worker.pk)

    def rest_worker(self, worker: JobRow, info: ExitInfo) -> None:
        """A worker's attempt has ended so, and it sleeps until it is needed again."""
        self._close_attempt(worker, AttemptRow(worker.attempt, worker.native_id, worker.request, info))
        self._db.run("UPDATE jobs SET attempt = attempt + 1 WHERE pk = ?", worker.pk)
        self._db.run("UPDATE groups SET worker_strikes = worker_strikes + 1 WHERE pk = ?", worker.group.pk)
        self.requeue(worker, State.HELD)

    def try_worker_again(self, worker: JobRow, request: str) -> None:
        """A worker that was refused is to be sent with a smaller request. That refusal is no strike."""
        self.wake_worker(worker, request)
        if worker.state is State.HELD:
            statement = "UPDATE groups SET worker_strikes = max(worker_strikes - 1, 0) WHERE pk = ?"
            self._db.run(statement, worker.group.pk)

    def note_work_done(self, group: GroupRow) -> None:
        """One of its workers has seen a job to its end, or the jobs that they were refused for are gone."""
        self._db.run("UPDATE groups SET worker_strikes = 0 WHERE pk = ? AND worker_strikes", group.pk)

    # While open

    def change_request(self, job: JobRow, request: str) -> None:
        """This attempt and later ones ask for something else, unless a retry has changed that meanwhile."""
        self._db.run("UPDATE jobs SET request = ? WHERE pk = ? AND request = ?", request, job.pk, job.request)

    def request_cancel(self, pks: Iterable[int]) -> None:
        """Those of these jobs that are open are to end as `cancelled`."""
        statement = f"UPDATE jobs SET forced_state = 'cancelled', forced_applied = 0 WHERE pk {IN} AND {OPEN}"
        self._db.run(statement, many(pks))

    def mark_forced_applied(self, job: JobRow) -> None:
        """A client has done what it can about the job's forced state. It runs, or has ended by itself."""
        self._db.run("UPDATE jobs SET forced_applied = 1 WHERE pk = ?", job.pk)

    # Ending

    def end(self, job: JobRow, info: ExitInfo) -> None:
        """The job has ended so, for good."""
        if log.enabled():
            log.event("ended", job=job.id, state=str(info.state), reason=info.reason)
        if job.phase is Phase.SUBMITTED:
            self._left_batches[job.batch.pk] += 1
        self._ends.append((job, info))

    def end_as_forced(self, job: JobRow) -> None:
        """A job that has not run, and never will, ends in its forced state."""
        assert job.forced_state
        reason = None
        if job.forced_state is State.CANCELLED:
            reason = "stopped on request before it started"
        elif job.forced_state is State.SKIPPED:
            reason = f"did not run, because {job.forced_reason}"
        self.end(job, ExitInfo(job.forced_state, reason=reason))

    def end_as_given_up(self, job: JobRow, earlier: GivenUp, info: ExitInfo) -> None:
        """The attempt before this one has succeeded after all. This one never ran, and is forgotten."""
        self._db.run(
            """UPDATE jobs SET batch_pk = ?, slot = ?, attempt = attempt - 1, (native_id, request) = (
                SELECT native_id, request FROM attempts WHERE job = jobs.pk AND number = jobs.attempt - 1
            ) WHERE pk = ?""",
            earlier.batch.pk,
            earlier.slot,
            job.pk,
        )
        self._db.run("DELETE FROM attempts WHERE job = ? AND number = ?", job.pk, job.attempt - 1)
        self.end(job, info)

    def add_usage(self, pk: int, info: ExitInfo, *, complete: bool) -> None:
        """An ended job's verdict gains figures from accounting. Unless `complete`, more may come."""
        self._db.run(
            "UPDATE jobs SET verdict = ?, accounted = ? WHERE pk = ?", encode_info(info), complete, pk
        )

    def mark_shown(self, pks: Iterable[int]) -> None:
        """Somebody has been told how these jobs ended."""
        statement = f"""UPDATE jobs SET shown = 1, shown_after = (SELECT max(pk) FROM groups)
            WHERE pk {IN} AND NOT shown"""
        self._db.run(statement, many(pks))

    # Tries

    def replace(self, successors: Mapping[int, int]) -> None:
        """Each of these jobs, or its receipt, has a new try. It is also the latest of the tries before."""
        pairs = list(successors.items())
        for table, key in (("jobs", "pk"), ("receipts", "job")):
            self._db.each(f"UPDATE {table} SET latest_try = ?2 WHERE {key} = ?1 OR latest_try = ?1", pairs)

    def undo_replace(self, group: GroupRow) -> None:
        """This group was refused, so the tries before its jobs are the latest again."""
        bounds = group.job_pks[0], group.job_pks[-1]
        query = """SELECT latest_try, max(pk) FROM (SELECT latest_try, pk FROM jobs
            UNION ALL SELECT latest_try, job FROM receipts) WHERE latest_try BETWEEN ? AND ? GROUP BY 1"""
        pairs = self._db.rows(query, *bounds)
        for table, key in (("jobs", "pk"), ("receipts", "job")):
            self._db.each(f"UPDATE {table} SET latest_try = nullif(?2, {key}) WHERE latest_try = ?1", pairs)

    def drop(self, pks: Collection[int]) -> None:
        """These ended jobs are no longer part of their series' work."""
        self._db.run(f"UPDATE jobs SET dropped = 1, shown = 1 WHERE pk {IN}", many(pks))

    def take_back(self, chosen: spans.Spans) -> None:
        """These jobs are part of it, whether or not they were dropped."""
        statement = f"UPDATE jobs SET dropped = 0 WHERE pk IN (SELECT j.pk {spans.WITHIN} WHERE j.dropped)"
        self._db.run(statement, spans.encode(chosen))

    # What the scheduler is to be told

    def cancel_element(self, job: JobRow) -> None:
        """The job's element is to be cancelled."""
        self._db.run("INSERT OR IGNORE INTO cancels VALUES (?, ?)", job.batch.pk, job.element)

    def cancel_element_if_idle(self, job: JobRow) -> None:
        """The job's element is to be cancelled, unless other jobs of its pack still need it."""
        if not job.batch.for_workers:
            self._idle_elements.add((job.batch.pk, job.element, job.batch.jobs_per_element))

    # Writing what was gathered

    def flush(self) -> None:
        """For `Journal.changing` alone."""
        if self._ends:
            self._write_ends()
            self._release_children()
        for batch_pk, count in self._left_batches.items():
            self._db.run("UPDATE batches SET open_jobs = open_jobs - ? WHERE pk = ?", count, batch_pk)
        if self._idle_elements:
            self._cancel_idle_elements(self._idle_elements)
        for site in self._sites_to_poll:
            statement = "UPDATE sites SET poll_requested_at = ? WHERE site = ? AND poll_requested_at IS NULL"
            self._db.run(statement, time.time(), site)

    def _write_ends(self) -> None:
        before = self._db.value("SELECT ends FROM counters")
        self._db.each(
            f"""UPDATE jobs SET {ENDED}, forced_applied = 1, state = ?, reason = ?, verdict = ?,
            end_number = ?, shown = ? WHERE pk = ?""",
            [
                (info.state, storable(info.reason), encode_info(info), number, _is_no_news(job, info), job.pk)
                for number, (job, info) in enumerate(self._ends, before + 1)
            ],
        )
        self._db.each(
            "UPDATE jobs SET native_id = ? WHERE pk = ?",
            [(job.native_id, job.pk) for job, _ in self._ends if job.worker],
        )
        if retried := [job.pk for job, _ in self._ends if job.attempt > 1]:
            self._db.run(f"DELETE FROM given_up WHERE job {IN}", many(retried))
        self._db.run("UPDATE counters SET ends = ?", before + len(self._ends))
        for group_pk, count in Counter(job.group.pk for job, _ in self._ends).items():
            statement = "UPDATE groups SET open_jobs = open_jobs - ?, last_end_at = ? WHERE pk = ?"
            self._db.run(statement, count, time.time(), group_pk)

    def _release_children(self) -> None:
        """Each child has fewer open parents. It is to be skipped if it needed one that did not succeed."""
        parents = {job.pk: (job, info.state) for job, info in self._ends}
        edges = self._db.rows(f"SELECT parent, child, strict FROM edges WHERE parent {IN}", many(parents))
        if not edges:
            return
        doomed = []
        for parent_pk, child, strict in edges:
            parent, state = parents[parent_pk]
            if strict and state is not State.SUCCEEDED:
                doomed.append((root_cause(parent, state), child))
        self._db.each(
            f"""UPDATE jobs SET forced_state = 'skipped', forced_reason = ?
            WHERE pk = ? AND forced_state IS NULL AND {OPEN}""",
            doomed,
        )
        ended_parents = Counter(child for _, child, _ in edges)
        self._db.each(
            "UPDATE jobs SET open_parents = open_parents - ? WHERE pk = ?",
            [(count, child) for child, count in ended_parents.items()],
        )
        finished_barriers = f"pk {IN} AND {BARRIER} AND open_parents = 0 AND forced_state IS NULL"
        self._db.run(
            f"UPDATE jobs SET forced_state = 'succeeded' WHERE {finished_barriers}", many(ended_parents)
        )

    def _cancel_idle_elements(self, elements: Collection[tuple[int, int, int]]) -> None:
        self._db.each(
            f"""INSERT OR IGNORE INTO cancels SELECT ?1, ?2 WHERE NOT EXISTS (
                SELECT 1 FROM jobs WHERE {SUBMITTED} AND batch_pk = ?1
                AND slot BETWEEN ?2 * ?3 AND ?2 * ?3 + ?3 - 1 AND forced_state IS NOT 'cancelled')""",
            elements,
        )
