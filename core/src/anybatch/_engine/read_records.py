"""Step 1: read claims and exit records from the spool, and settle what needs no scheduler."""

import functools
import time
from collections.abc import Iterable, Sequence

from anybatch._engine import job_files, retries, verdict
from anybatch._engine.catch_up import catch_up
from anybatch._engine.late_successes import settle_late_successes
from anybatch._engine.retries import LimitsOf
from anybatch._journal import Journal
from anybatch._journal.jobs import PAGE, Progress
from anybatch._journal.rows import BatchRow, GroupRow, JobRow
from anybatch._journal.transitions import Transitions
from anybatch._model import log
from anybatch._spool import event_log
from anybatch._spool.exit_record import Flag, Record

NewRecords = dict[int, dict[int, Record]]
"""Records that say more than the journal does, by their batch's key and their slot."""

_SHORTEST_SWEEP_SECONDS = 2.0
_LONGEST_SWEEP_SECONDS = 60.0
_SWEEP_SHARE = 300  # sweeps take at most one part in this many of a waiting client's time
_MOST_GATHERED = 500  # batches, or records of one batch, before a sweep writes what it has found

_EMPTY = Record()


class RecordReader:
    """Finds new records by the event logs, and now and then by a sweep of every open batch."""

    def __init__(self, journal: Journal, limits_of: LimitsOf) -> None:
        self._journal = journal
        self._limits_of = limits_of
        self._offsets: dict[str, int] = {}  # by event log
        self._next_sweep = 0.0

    def read(self, *, journal_changed: bool) -> None:
        """Read what is new. If the journal has changed, there may be batches that we have not seen."""
        if journal_changed:
            self._follow(self._journal.batches.event_logs())
        touched = self._read_events()
        if time.monotonic() >= self._next_sweep:
            self._sweep()
        elif touched:
            batches = self._journal.batches.with_tokens(touched)
            self._apply({batch.pk: self._new_records(batch, touched[batch.token]) for batch in batches})

    def read_claims_of(self, groups: Sequence[GroupRow]) -> None:
        """Look at the claims of these groups alone, at a cost that the rest of the journal does not raise."""
        catch_up(self._journal, groups)
        for batch in self._journal.batches.open_in(group.pk for group in groups):
            self._apply({batch.pk: self._new_records(batch, job_files.spool_of(batch).claimed_slots())})

    def sweep_next(self) -> None:
        """Sweep at the next read, because events that were read may not have reached the journal."""
        self._next_sweep = 0

    def _follow(self, logs: set[str]) -> None:
        """Follow just these logs. A new one is read from its end, and a sweep makes up for the rest."""
        offsets = {}
        for path in logs:
            if path in self._offsets:
                offsets[path] = self._offsets[path]
            else:
                offsets[path] = event_log.end(path)
                self.sweep_next()
        self._offsets = offsets

    def _read_events(self) -> dict[str, set[int]]:
        """The slots whose claims have changed, by their batch's token."""
        touched: dict[str, set[int]] = {}
        for path, offset in self._offsets.items():
            events, self._offsets[path] = event_log.read_since(path, offset)
            for event in events:
                touched.setdefault(event.token, set()).add(event.slot)
        return touched

    def _sweep(self) -> None:
        """Look at the claims of every open batch, since a shared file system can lose an event."""
        began = time.perf_counter()
        catch_up(self._journal, self._journal.groups.open())
        settle_late_successes(self._journal, self._journal.batches.given_up())
        cost = time.perf_counter() - began
        found: NewRecords = {}
        for batch in self._journal.batches.open():
            began = time.perf_counter()
            spool = job_files.spool_of(batch)
            if returned := spool.returned_elements():
                self._request_report(batch, returned)
            if claimed := spool.claimed_slots():
                found[batch.pk] = self._new_records(batch, claimed)
            cost += time.perf_counter() - began
            if max(len(found), len(found.get(batch.pk, ()))) > _MOST_GATHERED:
                self._apply(found)
                found = {}
        self._apply(found)
        pause = min(_LONGEST_SWEEP_SECONDS, max(_SHORTEST_SWEEP_SECONDS, cost * _SWEEP_SHARE))
        self._next_sweep = time.monotonic() + pause

    def _request_report(self, batch: BatchRow, elements: Iterable[int]) -> None:
        """Files that came back may be incomplete until the scheduler says that the job has ended."""
        if pks := self._journal.jobs.not_doubtful_in(batch, elements):
            with self._journal.changing() as change:
                change.mark_doubtful(batch, pks)

    def _new_records(self, batch: BatchRow, slots: Iterable[int]) -> dict[int, Record]:
        spool, found = job_files.spool_of(batch), {}
        for known in self._journal.jobs.progress(batch, slots):
            record = spool.read_record(known.slot)
            if batch.for_workers and record == _EMPTY:
                record = None if known.started else self._of_dead_worker(batch)
            if record and _says_more(record, known):
                found[known.slot] = record
        return found

    def _of_dead_worker(self, batch: BatchRow) -> Record | None:
        """What an empty claim stands for, until it says more: a worker can die before its first line."""
        if death := self._journal.workers.last_death(batch.group):
            return Record(started=time.time(), flags={Flag.WORKER: "{}.{}".format(*death)})
        return None

    def _apply(self, found: NewRecords) -> None:
        """Act on these records, in short transactions."""
        places = [(batch_pk, slot) for batch_pk, records in found.items() for slot in records]
        for start in range(0, len(places), PAGE):
            page: NewRecords = {}
            for batch_pk, slot in places[start : start + PAGE]:
                page.setdefault(batch_pk, {})[slot] = found[batch_pk][slot]
            with self._journal.changing() as change:
                for batch_pk, records in page.items():
                    self._apply_to_batch(change, batch_pk, records)

    def _apply_to_batch(self, change: Transitions, batch_pk: int, records: dict[int, Record]) -> None:
        """In the order in which the jobs ended, which is the order in which a wait reports them."""
        jobs = self._journal.jobs.submitted_in(batch_pk, records)
        if jobs and jobs[0].batch.for_workers:
            self._note_workers(change, jobs, records)
        for job in sorted(jobs, key=lambda job: records[job.slot].ended or 0):
            self._act_on(change, job, records[job.slot])

    def _note_workers(self, change: Transitions, jobs: list[JobRow], records: dict[int, Record]) -> None:
        """Put into each row the worker that its record names, and that worker's id at the scheduler."""
        group, attempt_of = jobs[0].group, functools.cache(self._journal.workers.attempt)
        for job in jobs:
            number, job.worker_attempt = records[job.slot].worker or (0, None)
            if 0 < number <= group.workers:
                job.worker = group.worker_pks[number - 1]
                attempt = attempt_of(job.worker, job.worker_attempt)
                job.native_id = attempt.native_id if attempt else None
        if any(each.plain or Flag.PACK_WENT_ON in each.flags for each in records.values()):
            change.note_work_done(group)

    def _act_on(self, change: Transitions, job: JobRow, record: Record) -> None:
        if record.never_ran:
            if record.revoked and not job.left_queue_at:
                change.cancel_element_if_idle(job)
            change.did_not_run(job)
            return
        finished = record.code is not None
        if finished or record.restarted:
            fields = {} if record.succeeded else job.attempt_fields()  # a success needs no explaining
            info = verdict.decide(record, job.reported_info(), fields, cancel_requested=job.cancel_requested)
            if info:
                retries.end_attempt(change, job, info, self._limits_of)
                return
        if record.started and (record.started != job.started or (finished and not job.doubtful)):
            log.event("started", job=job.id, host=record.host)
            change.mark_started(job, record.started, record.host, doubtful=finished)


def _says_more(record: Record, known: Progress) -> bool:
    newly_finished = record.code is not None and not known.doubtful
    return newly_finished or record.never_ran or record.restarted or record.started != known.started
