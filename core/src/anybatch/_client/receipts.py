"""Receipts, by which a tool learns what need not run again, also after `clean`."""

import functools
import itertools
import json
import os
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from anybatch._client.context import Context
from anybatch._client.job import Job
from anybatch._engine import job_files
from anybatch._journal import Journal
from anybatch._journal.encoding import decode_info
from anybatch._journal.jobs import PAGE
from anybatch._journal.receipts import ReceiptRow
from anybatch._journal.rows import BatchRow, GroupRow, JobRow
from anybatch._model.values import ExitInfo, State
from anybatch._spool import layout
from anybatch._spool.layout import JobNames, Streams

_STREAM_FIELDS = ('"stdout"', '"stderr"', '"join_output"')


class Receipt:
    """The latest try of one job. It is small, since a tool may hold a million. `Client.receipts` makes them.

    Attributes:
        id: The job's id.
        name: Its name, or else its program's.
        tag: That of its `Caption`.
        key: What `submit_many` was given for it in `keys`.
        state: Its state.
        stopping: It is open, and has been cancelled or is to be skipped.
        submitted: When it entered the journal.
        attempts: The number of its latest attempt.
        native_id: The scheduler's id of that attempt.
        retry_changes: The fields that `retry` has changed since it was given its key, and as `$NAME`
            the inherited variables.
    """

    __slots__ = (
        "_pk",
        "_verdict",
        "attempts",
        "id",
        "key",
        "name",
        "native_id",
        "retry_changes",
        "state",
        "stopping",
        "submitted",
        "tag",
    )

    id: str
    name: str
    tag: str | None
    key: str | None
    state: State
    stopping: bool
    submitted: datetime
    attempts: int
    native_id: str | None
    retry_changes: tuple[str, ...]
    _pk: int
    _verdict: str | None

    def __repr__(self) -> str:
        return f"Receipt({self.id!r}, {self.state})"

    @property
    def info(self) -> ExitInfo | None:
        """How it ended, or `None` while it is open."""
        return decode_info(self._verdict) if self._verdict else None

    @property
    def job(self) -> Job | None:
        """The job, unless `clean` has removed it."""
        return None

    @property
    def replaced_by(self) -> str | None:
        """The id of its latest try. Only a job that is still open is listed once it has one."""
        return None

    def streams(self) -> tuple[Path, Path] | None:
        """Its stdout and stderr, unless `clean` has removed the job."""
        return None

    def file_times(self) -> tuple[float, float] | None:
        """When it started and ended, to compare with the times of its files. `None` if it has not started.

        They are seconds since the epoch, by the clock of the spool's file server as far as that can be told.
        The end of an open job is infinite.
        """
        raise NotImplementedError


class _OfCleanedJob(Receipt):
    __slots__ = ("_from", "_until")

    def __init__(self, row: ReceiptRow, submitted: datetime) -> None:
        self._pk, self.id, self.name = row.job, row.id, sys.intern(os.fsdecode(row.name))
        self.tag = None if row.tag is None else os.fsdecode(row.tag)
        self.key = None if row.key is None else os.fsdecode(row.key)
        self.state, self.stopping = decode_info(row.verdict).state, False
        self.submitted, self.attempts, self.native_id = submitted, row.attempts, row.native_id
        self.retry_changes = _changes(row.retry_changes)
        self._verdict, self._from, self._until = row.verdict, row.files_from, row.files_until

    def file_times(self) -> tuple[float, float] | None:
        return None if self._from is None or self._until is None else (self._from, self._until)


class _OfJob(Receipt):
    __slots__ = ("_batch", "_context", "_named", "_replaced_by", "_slot", "_started")

    def __init__(self, context: Context, job: JobRow, submitted: datetime) -> None:
        self.id, self.name, self.tag, self.key = job.id, sys.intern(job.name), job.tag, job.key
        self.state, self.submitted = job.state, submitted
        self.stopping = not job.state.ended and job.forced_state in (State.CANCELLED, State.SKIPPED)
        self.attempts, self.native_id = job.attempt, job.native_id
        self.retry_changes = _changes(job.group.retry_changes)
        self._context, self._pk, self._verdict = context, job.pk, job.verdict
        self._batch, self._slot, self._started = job.current_batch, job.slot, _open_since(job)
        self._replaced_by = context.journal.jobs.ids([job.latest_try])[0][1] if job.latest_try else None
        self._named: Streams | None = None
        if any(field in job.spec for field in _STREAM_FIELDS):
            self._named = job_files.streams(job, job.submitted_fields(), job.attempt)

    @property
    def job(self) -> Job:
        return Job(self._context, self._pk, self.id)

    @property
    def replaced_by(self) -> str | None:
        return self._replaced_by

    def streams(self) -> tuple[Path, Path] | None:
        if self._batch is None:
            return None
        group, index = self._batch.group, int(self.id.partition(".")[2] or 0)
        logs = layout.log_folder(group.spool, group.id, self._pk - group.first_job, self.attempts)
        streams = self._named or layout.streams({}, logs, JobNames(self.id, index, self.name))
        return Path(streams.stdout), Path(streams.stderr)

    def file_times(self) -> tuple[float, float] | None:
        if self._started is not None:
            return self._started, float("inf")
        return _file_times(self.info, self._batch, self._slot)


@functools.lru_cache(maxsize=64)
def _changes(stored: str | None) -> tuple[str, ...]:
    return tuple(json.loads(stored)) if stored else ()


def _open_since(job: JobRow) -> float | None:
    if job.verdict or not (job.started or job.state is State.RUNNING):
        return None
    return job.started or job.batch.submitted


def _file_times(info: ExitInfo | None, batch: BatchRow | None, slot: int) -> tuple[float, float] | None:
    if not (info and info.started and info.ended and batch):
        return None
    start, end = info.started.timestamp(), info.ended.timestamp()
    spool = job_files.spool_of(batch)
    if spool.needs_delivery:  # its inputs were copied, and a client has put its outputs in place
        return batch.submitted, batch.group.last_end_at
    try:
        recorded = os.stat(spool.claim_path(slot)).st_mtime
    except OSError:
        return start, end
    # A record that is late may only have been written late, so that moves no start.
    return start + min(0.0, recorded - end), recorded


def receipts_with_label(context: Context, label: str) -> Iterator[Receipt]:
    """Those of cleaned jobs, and then those of the journal's."""
    journal = context.journal
    moments: dict[float, datetime] = {}  # one object for a whole group

    def moment(seconds: float) -> datetime:
        if seconds not in moments:
            moments[seconds] = datetime.fromtimestamp(seconds, UTC)
        return moments[seconds]

    for row in journal.receipts.with_label(label):
        yield _OfCleanedJob(row, moment(row.submitted))
    for job in journal.jobs.load(journal.receipts.jobs_with_label(label)):
        yield _OfJob(context, job, moment(job.group.created))


def receipts_of_jobs(context: Context, pks: Sequence[int]) -> Iterator[Receipt]:
    """Those of these jobs of the journal."""
    for job in context.journal.jobs.load(pks):
        yield _OfJob(context, job, datetime.fromtimestamp(job.group.created, UTC))


def keep(journal: Journal, groups: Sequence[GroupRow]) -> None:
    """Write the receipts of these groups, which are about to be removed."""
    jobs = journal.jobs.load(journal.receipts.owed_by(groups))
    while page := [_row(job) for job in itertools.islice(jobs, PAGE)]:
        with journal.transaction():
            journal.receipts.add(page)


def _row(job: JobRow) -> ReceiptRow:
    assert job.group.label is not None and job.verdict
    start, end = _file_times(job.exit_info(), job.current_batch, job.slot) or (None, None)
    return ReceiptRow(
        job=job.pk,
        label=os.fsencode(job.group.label),
        id=job.id,
        name=os.fsencode(job.name),
        tag=None if job.tag is None else os.fsencode(job.tag),
        key=None if job.key is None else os.fsencode(job.key),
        submitted=job.group.created,
        attempts=job.attempt,
        native_id=job.native_id,
        verdict=job.verdict,
        retry_changes=job.group.retry_changes,
        files_from=start,
        files_until=end,
    )
