"""A node that the scheduler has given up for dead may run a job to its end. Then the retry must not run.

The retry's own script looks at the earlier record too, and defers if that has succeeded by then.
"""

from collections.abc import Iterable

from anybatch._engine import job_files, verdict
from anybatch._journal import Journal
from anybatch._journal.batches import GivenUp
from anybatch._journal.rows import JobRow, Phase


def settle_late_successes(journal: Journal, attempts: Iterable[GivenUp]) -> bool:
    """End the jobs of those attempts that have succeeded, unless the next has started. True if any did."""
    any_ended = False
    for earlier in attempts:
        record = job_files.spool_of(earlier.batch).read_record(earlier.slot)
        info = verdict.decide(record, None, {}) if record and record.succeeded else None
        job = journal.jobs.get(earlier.job_pk) if info else None
        if not (info and job and _will_not_start(job)):
            continue
        with journal.changing() as change:
            now = journal.jobs.get(job.pk)
            if now and now.attempt == job.attempt and _is_unsent_or_where_it_was(now, job):
                if now.phase is Phase.SUBMITTED:
                    change.cancel_element_if_idle(now)
                change.end_as_given_up(now, earlier, info)
                any_ended = True
    return any_ended


def _will_not_start(job: JobRow) -> bool:
    if job.phase is Phase.SUBMITTED:
        return job_files.spool_of(job.batch).revoke_claim(job.slot)
    return job.phase is Phase.UNSENT


def _is_unsent_or_where_it_was(job: JobRow, before: JobRow) -> bool:
    if job.phase is Phase.SUBMITTED:
        return before.current_batch is not None and job.batch.pk == before.batch.pk
    return job.phase is Phase.UNSENT
