"""Ends the jobs whose outcome is already decided: cancelled, skipped, or a barrier's success."""

from anybatch._engine import job_files
from anybatch._engine.catch_up import catch_up
from anybatch._journal import Journal
from anybatch._journal.rows import JobRow, Phase
from anybatch._journal.transitions import Transitions


def apply_forced_ends(journal: Journal) -> None:
    """It never calls the scheduler. The cancels that one is then owed are left in the journal."""
    while page := journal.jobs.with_forced_state():
        if catch_up(journal, {job.group.pk: job.group for job in page}.values()):
            continue  # a job that seemed unsent may have run
        before = {job.pk: job for job in page}
        prevented = {job.pk for job in page if _prevent_start(job)}
        with journal.changing() as change:
            for job in journal.jobs.load(before):
                if job.phase is Phase.UNSENT:
                    change.end_as_forced(job)
                elif job.phase is Phase.ENDED:
                    change.mark_forced_applied(job)
                elif _is_unchanged(job, before[job.pk]):  # or else the next page has it again
                    _end_submitted(change, job, prevented=job.pk in prevented)


def _prevent_start(job: JobRow) -> bool:
    """Whether a submitted job is now certain not to start. One in a pack or a worker is told to stop."""
    if job.phase is not Phase.SUBMITTED:
        return False
    spool = job_files.spool_of(job.batch)
    if spool.revoke_claim(job.slot):
        return True
    if job.batch.shares_elements and job.cancel_requested:
        spool.request_stop(job.slot)
    return False


def _is_unchanged(job: JobRow, before: JobRow) -> bool:
    same_batch = before.current_batch is not None and before.batch.pk == job.batch.pk
    return same_batch and before.forced_state is job.forced_state


def _end_submitted(change: Transitions, job: JobRow, *, prevented: bool) -> None:
    if prevented:
        change.end_as_forced(job)
    else:
        change.mark_forced_applied(job)  # it has started, so its record and the scheduler decide
    if prevented or job.cancel_requested:
        change.cancel_element_if_idle(job)
