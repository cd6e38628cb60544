"""Judges the jobs that a worker was running when it ended. Its verdict is their second witness."""

import math
import time
from dataclasses import replace

from anybatch._engine import job_files, retries, verdict
from anybatch._engine.retries import LimitsOf
from anybatch._engine.workers import ends
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow, JobRow, Phase
from anybatch._model.values import ExitInfo, State
from anybatch._spool import for_workers, layout
from anybatch._spool.exit_record import Flag, Record


def settle(journal: Journal, group: GroupRow, grace: float, limits_of: LimitsOf) -> float:
    """Returns when to come back. A record with no end gets the grace period, since its end may be late."""
    come_back = math.inf
    for job in list(journal.jobs.load(journal.workers.orphans(group))):
        assert job.worker and job.worker_attempt
        worker, attempt = (
            journal.jobs.get(job.worker),
            journal.workers.attempt(job.worker, job.worker_attempt),
        )
        if job.phase is not Phase.SUBMITTED or not (worker and attempt and attempt.info):
            continue
        spool, now = job_files.spool_of(job.batch), time.time()
        record = spool.read_record(job.slot) or Record(started=job.started, host=job.host)
        if record.worker not in (None, (-worker.job_index, attempt.number)):
            continue  # its claim was read while another worker had yet to write to it
        since = min(job.left_queue_at or now, now)
        if record.code is None and not job.left_queue_at:
            for_workers.dismiss(layout.group_folder(group.spool, group.id), -worker.job_index, attempt.number)
            with journal.changing() as change:
                change.mark_left_queue(job, since, None)
        if record.code is None and not job.cancel_requested and now < since + grace:
            come_back = min(come_back, since + grace)
            continue
        info = _decide(job, record, attempt.info, ends.describe(worker, attempt.number, attempt.info))
        with journal.changing() as change:
            current = journal.jobs.get(job.pk)
            if current and current.phase is Phase.SUBMITTED and current.batch.pk == job.batch.pk:
                if record.code is None:
                    for_workers.abandon(spool.claim_path(job.slot))
                retries.end_attempt(change, current, info, limits_of)
    return come_back


def _decide(job: JobRow, record: Record, worker: ExitInfo, what_happened: str) -> ExitInfo:
    was_cut_off = record.code is None or Flag.STOP_SIGNAL in record.flags
    reported = None
    if job.cancel_requested and was_cut_off:
        reported = ExitInfo(State.CANCELLED)
    elif worker.state in verdict.CAUSES:
        reported = ExitInfo(worker.state, ended=worker.ended)
    elif was_cut_off:
        reported = ExitInfo(State.NODE_FAILURE, ended=worker.ended)
    info = verdict.decide(
        record, reported, job.attempt_fields(), cancel_requested=job.cancel_requested, grace_over=True
    )
    assert info
    if reported and not job.cancel_requested and verdict.decide(record, None, {}) is None:
        return replace(info, reason=f"was cut off when its worker {what_happened}")
    return info
