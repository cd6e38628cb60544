"""Wakes a group's workers while it has work for them, and lets them go. It calls no scheduler."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from anybatch._engine import job_files
from anybatch._engine.forced_ends import apply_forced_ends
from anybatch._engine.workers import ends, refusals
from anybatch._journal import Journal
from anybatch._journal.jobs import PAGE
from anybatch._journal.rows import GroupRow, JobRow, Phase
from anybatch._model import workers
from anybatch._model.request import decode_request, encode_request
from anybatch._model.values import ExitInfo, State
from anybatch._spool import for_workers, layout
from anybatch._spool.exit_record import Record

_STRIKES_EACH = 3  # ends of a worker in a row, between which no job of the group came to its own end
_MOST_CANCELS = 2  # of one worker, from outside. Whoever does that twice means it
_EMPTY_CLAIM = ExitInfo(
    State.LOST, reason="did not start: its worker took its claim, and could not write to it"
)


def release_unneeded(journal: Journal) -> None:
    """Take back the workers that nothing is left for. The cancels that this needs are left in the journal."""
    for group in journal.groups.with_workers():
        _release_unneeded(journal, group)
    apply_forced_ends(journal)


def _release_unneeded(journal: Journal, group: GroupRow) -> None:
    staff, work = journal.workers.staff(group), journal.workers.work(group)
    open_jobs = group.open_jobs - sum(map(len, staff))
    is_all_cancelled = open_jobs == work.being_cancelled and staff.started
    if open_jobs > 0 and not is_all_cancelled and (work.unstarted or not staff.waiting):
        return
    with journal.changing() as change:
        for now in journal.groups.load([group.pk]):
            rows = [row for row in journal.jobs.load(now.worker_pks) if row.phase is not Phase.ENDED]
            open_jobs, work = now.open_jobs - len(rows), journal.workers.work(now)
            for row in rows if not work.unstarted else ():
                is_queued = row.phase is Phase.SUBMITTED and job_files.spool_of(row.batch).revoke_claim(
                    row.slot
                )
                if is_queued:
                    change.cancel_element(row)
                if not open_jobs:  # one that runs is about to leave by itself
                    _dismiss(row)
                    change.end(row, _released(row))
                elif is_queued:
                    change.requeue(row, State.HELD)
                elif row.phase is Phase.UNSENT:
                    change.hold_unsent([row.pk])
                elif open_jobs == work.being_cancelled and not row.cancel_requested:
                    change.request_cancel([row.pk])  # it may be suspended, and not see its jobs' cancels


def _released(worker: JobRow) -> ExitInfo:
    """With its times, which a report counts."""
    if worker.started is None:
        return ExitInfo(State.SUCCEEDED)
    started = datetime.fromtimestamp(worker.started, UTC)
    return ExitInfo(State.SUCCEEDED, host=worker.host, started=started, ended=datetime.now(UTC))


def _dismiss(worker: JobRow) -> None:
    if worker.phase is Phase.SUBMITTED:
        folder = layout.group_folder(worker.group.spool, worker.group.id)
        for_workers.dismiss(folder, -worker.job_index, worker.attempt)


def wake_needed(
    journal: Journal, group: GroupRow, limits: Mapping[str, Any], read_claims: Callable[[], None]
) -> None:
    """Have more workers sent if jobs wait for them, or end those jobs if no more may be.

    Args:
        read_claims: Brings the journal up to date, since a worker's end may be seen before its jobs'.
    """
    if not _missing(journal, group):
        return
    if journal.workers.strikes(group):
        read_claims()
    _retire_hopeless(journal, group)
    refusals.answer_late(
        journal, group, journal.workers.staff(group).asleep[: _missing(journal, group)], limits
    )
    with journal.changing() as change:
        staff = journal.workers.staff(group)
        missing, may_wake = _missing(journal, group), _may_wake(journal, group)
        if chosen := list(journal.jobs.load(staff.asleep[:missing])) if may_wake else []:
            jobs = [decode_request(each) for each in journal.workers.unstarted_requests(group)]
            for row, hosts in zip(chosen, workers.hosts_for(jobs, len(chosen)), strict=True):
                change.wake_worker(row, _request(row, jobs, hosts, limits))
    if missing and not (chosen or staff.waiting or staff.started):
        _give_up(journal, group)


def _may_wake(journal: Journal, group: GroupRow) -> bool:
    return journal.workers.strikes(group) < _STRIKES_EACH * len(group.worker_pks)


def _missing(journal: Journal, group: GroupRow) -> int:
    """How many more workers the group can use, and its pool allows."""
    plan = group.worker_plan()
    allowed = plan.count - (journal.workers.awake_in_pool(plan.pool, plan.count) if plan.pool else 0)
    return min(allowed, _useful(journal, group)) if allowed else 0


def _useful(journal: Journal, group: GroupRow) -> int:
    """How many more workers the jobs could keep busy."""
    plan, staff, work = group.worker_plan(), journal.workers.staff(group), journal.workers.work(group)
    live = len(staff.waiting) + len(staff.started)
    if not work.unstarted or (live and not (staff.asleep and _may_wake(journal, group))):
        return 0
    ready = len(journal.workers.unstarted(group, plan.count * plan.slots, only_ready=True))
    if not ready:
        return 0
    if not live:  # there may be no client later, when the others become ready
        return plan.needed_for(work.unstarted)
    return max(0, min(plan.needed_for(ready + work.running) - live, plan.needed_for(ready)))


def _request(
    worker: JobRow, jobs: Sequence[Mapping[str, Any]], hosts: Sequence[str], limits: Mapping[str, Any]
) -> str:
    """What it first asked for, but for time that was refused, and with room for the jobs that have grown."""
    asked, last = worker.submitted_fields(), decode_request(worker.request)
    if "time" in asked:
        asked["time"] = min(asked["time"], last["time"])
    asked = workers.raised_to_fit(asked, [job for job in jobs if workers.is_for(hosts, job)], limits)
    return encode_request(asked | {"hosts": hosts} if hosts else asked)


def _retire_hopeless(journal: Journal, group: GroupRow) -> None:
    """End for good the sleeping workers of which another attempt would go the same way."""
    with journal.changing() as change:
        for row in journal.jobs.load(journal.workers.staff(group).asleep):
            last = journal.workers.attempt(row.pk, row.attempt - 1)
            if last and last.info:
                is_unwanted = last.info.state is State.CANCELLED and (
                    journal.workers.times_cancelled(row.pk) >= _MOST_CANCELS
                )
                if is_unwanted or ends.lacked_python(last.info):
                    change.end(row, last.info)


def _give_up(journal: Journal, group: GroupRow) -> None:
    """End the jobs that have not started, with the reason of the worker that ended last."""
    info = ends.for_jobs_left_over(journal, group)
    while pks := journal.workers.unstarted(group, PAGE, only_ready=False):
        ended = 0
        with journal.changing() as change:
            for job in journal.jobs.load(pks):
                if job.phase is Phase.SUBMITTED:
                    spool = job_files.spool_of(job.batch)
                    spool.close_claim(job.slot)
                    record = spool.read_record(job.slot)
                    if record in (None, Record()):
                        change.end(job, _EMPTY_CLAIM if record else info)
                        ended += 1
        if not ended:  # their records will be read first
            return
