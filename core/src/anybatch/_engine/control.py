"""What a person can do to open jobs, short of cancelling them: hold, release, signal and reorder."""

from collections.abc import Iterator, Sequence

from anybatch._engine import cancels, job_files
from anybatch._engine.cluster import Cluster, failures
from anybatch._engine.dispatch.recover import recover_unanswered
from anybatch._engine.loop import Loop
from anybatch._journal.rows import JobRow, Phase
from anybatch._model.request import with_field
from anybatch._model.values import Action, State
from anybatch._spool import for_workers
from anybatch.errors import RejectedError, UnavailableError, UnreadableError

_SIGNALS_THAT_LEAVE_NO_RECORD = ("KILL", "STOP", "CONT")


def _submitted(loop: Loop, pks: Sequence[int]) -> Iterator[tuple[Cluster, list[JobRow]]]:
    """Those of these jobs that are submitted, by cluster. One that is just being sent may have no id."""
    for route in dict.fromkeys(group.route for group in loop.journal.groups.of_submitted_jobs(pks)):
        cluster = loop.clusters.reach(route)
        with cluster.turn.for_submitter():
            recover_unanswered(cluster, eager=True)
            jobs = loop.journal.jobs.load(pks)
            yield cluster, [job for job in jobs if job.phase is Phase.SUBMITTED and job.group.route == route]


def _tell_scheduler(
    cluster: Cluster, jobs: Sequence[JobRow], action: Action, value: str | int | None = None
) -> None:
    jobs = [job for job in jobs if not job.batch.for_workers]
    if jobs and action not in cluster.capabilities.controls:
        raise RejectedError(f"the {cluster.name} backend has no {action} for a job that it has been given")
    handles = dict.fromkeys(handle for job in jobs if (handle := job_files.handle(job)))
    if not handles:
        return
    try:
        cluster.backend.control(list(handles), action, value)
    except UnreadableError as error:
        raise UnreadableError(cluster.describe(failures.from_error(error))) from error


def hold(loop: Loop, pks: Sequence[int]) -> None:
    """Keep pending jobs from starting. Where the scheduler cannot, take them back from it."""
    journal = loop.journal
    loop.step(wait=True)
    with journal.changing() as change:
        change.hold_unsent(pks)
    for cluster, jobs in _submitted(loop, pks):
        pending = [job for job in jobs if job.state is State.PENDING]
        if any(not job.native_id and not _client_must_hold(cluster, job) for job in pending):
            raise UnavailableError(
                "some of these jobs are being submitted just now: hold them again in a moment"
            )
        to_take_back = {job.pk: job for job in pending if _client_must_hold(cluster, job)}
        _tell_scheduler(cluster, [job for job in pending if job.pk not in to_take_back], "hold")
        with journal.changing() as change:
            change.mark_held(job.pk for job in pending)
        revoked = [
            pk for pk, job in to_take_back.items() if job_files.spool_of(job.batch).revoke_claim(job.slot)
        ]
        with journal.changing() as change:
            for job in journal.jobs.load(revoked):
                if job.phase is Phase.SUBMITTED and job.batch.pk == to_take_back[job.pk].batch.pk:
                    change.cancel_element_if_idle(job)
                    change.requeue(job, State.HELD)
            change.hold_unsent(pks)  # those that became unsent meanwhile
        cancels.deliver_owed(cluster)
    loop.records.sweep_next()


def _client_must_hold(cluster: Cluster, job: JobRow) -> bool:
    """A scheduler may have no hold, and none can hold one job of a pack, or one whose id is unknown."""
    scheduler_can = (
        "hold" in cluster.capabilities.controls and not job.batch.shares_elements and job.native_id
    )
    return not scheduler_can and job_files.spool_of(job.batch).can_revoke_claims


def release(loop: Loop, pks: Sequence[int]) -> None:
    """Undo a hold, also one that was set outside anybatch."""
    with loop.journal.changing() as change:
        change.release_unsent(pks)
    workers = [pk for group in loop.journal.groups.of_open_jobs(pks) for pk in group.worker_pks]
    for cluster, jobs in _submitted(loop, [*pks, *workers]):
        maybe_held = {State.HELD}
        if "release" in cluster.capabilities.controls:
            # The journal may not know of a hold yet, and on some schedulers one suspends a job that runs.
            maybe_held |= {State.PENDING, State.SUSPENDED}
        _tell_scheduler(cluster, [job for job in jobs if job.state in maybe_held], "release")
        with loop.journal.changing() as change:
            change.mark_released(job.pk for job in jobs)
    loop.step(wait=True)


def send_signal(loop: Loop, pk: int, name: str) -> None:
    """Send a signal to a running job. One that has ended is no error."""
    loop.step(wait=True)
    for cluster, jobs in _submitted(loop, [pk]):
        if jobs and jobs[0].state in (State.RUNNING, State.SUSPENDED):
            if jobs[0].batch.for_workers:
                for_workers.request_signal(job_files.spool_of(jobs[0].batch).claim_path(jobs[0].slot), name)
            _tell_scheduler(cluster, jobs, "signal", name)
            if name in _SIGNALS_THAT_LEAVE_NO_RECORD:
                cluster.budget.request_poll()
            return
    job = loop.journal.jobs.get(pk)
    if job and job.phase is not Phase.ENDED:
        raise RejectedError(f"{job.id} is {job.state}: only a running job can get a signal")


def set_priority(loop: Loop, pk: int, priority: int) -> None:
    """Change a job's priority, for this attempt and later ones."""
    job = loop.journal.jobs.get(pk)
    if job is None or job.phase is Phase.ENDED or job.request is None:
        return
    if job.group.workers:
        raise RejectedError(f"{job.id} is for workers, which have one priority for all their jobs")
    limit = loop.clusters.limits(job).get("priority", priority)
    if priority > limit:
        raise RejectedError(f"priority {priority} is above the limit of {limit}")
    request = with_field(job.request, "priority", priority)
    own_cluster = loop.clusters.reach(job.group.route)
    if job.phase is Phase.UNSENT:
        own_cluster.check_request(request)
    for cluster, jobs in _submitted(loop, [pk]):
        _tell_scheduler(cluster, jobs, "priority", priority)
    if "priority" in own_cluster.capabilities.resources:
        with loop.journal.changing() as change:
            change.change_request(job, request)
