"""Map the jobs that `qstat` lists to states."""

from collections.abc import Iterable, Mapping, Sequence

from anybatch import ConfigError, Handle, State, Status, UnavailableError, unknown_state
from anybatch_pbs import _accounting
from anybatch_pbs._dialects import PRO, Dialect
from anybatch_pbs._qstat.job import MANUAL_HOLDS, MOVED, NOT_ENDED_STATES, SYSTEM_HOLD, THROTTLE_HOLD, Job
from anybatch_pbs._qstat.listing import Listing
from anybatch_pbs._site import Site


def statuses(site: Site, handles: Sequence[Handle]) -> dict[Handle, Status]:
    """Return the status of each job that PBS knows."""
    listing = site.list_jobs(handle.id for handle in handles)
    jobs = listing.find(handles)
    found = {}
    for handle, job in jobs.items():
        if job_status := status(job, site.dialect):
            found[handle] = job_status
    return found | _held_for_ended_parents(site, jobs, listing)


def status(job: Job, dialect: Dialect) -> Status | None:
    """Return where the job stands, or `None` if it has ended and PBS does not know how."""
    if job.ended:
        info = _accounting.exit_info(job, dialect)
        return Status(info.state, info.reason) if info else None
    if job.waiting:
        return _waiting_status(job, dialect)
    if job["job_state"] in NOT_ENDED_STATES:
        return Status(NOT_ENDED_STATES[job["job_state"]])
    return unknown_state(job["job_state"])


def _waiting_status(job: Job, dialect: Dialect) -> Status:
    """Tell from a job's holds and its comment why it waits."""
    comment = job["comment"]
    holds = job.holds
    if SYSTEM_HOLD in holds:
        for text in (comment, job.array.get("comment", "")):
            if "too many failed attempts" in text:
                return Status(State.FAILED, text, parked=True)
    if holds & MANUAL_HOLDS:
        return Status(State.HELD, comment if "held" in comment else None)
    if job.awaited_parents:
        return Status(State.PENDING, "waiting for other jobs to end")
    if THROTTLE_HOLD in holds:
        return Status(State.PENDING, "waiting for other elements of its array")
    if SYSTEM_HOLD in holds and dialect is PRO:
        return Status(State.HELD, comment or "held by the system or an administrator")
    if job["job_state"] == MOVED:
        return Status(State.PENDING, f"moved to {job['queue']}")
    if comment.startswith("Job Array Began"):  # an element that waits shows its array's comment
        return Status(State.PENDING)
    return Status(State.PENDING, comment or None)


def _held_for_ended_parents(site: Site, jobs: Mapping[Handle, Job], listing: Listing) -> dict[Handle, Status]:
    """Find jobs that will never start. Pro keeps holding the child of a job that was deleted unstarted."""
    ended = _ended_parents(site, jobs.values(), listing)
    suspects = [handle for handle, job in jobs.items() if ended.intersection(job.awaited_parents)]
    # A parent may have ended since its child was listed, so look at the child once more.
    second_listing = site.list_jobs(handle.id for handle in suspects)
    parked = {}
    for handle, job in second_listing.find(suspects).items():
        if still_awaited := ended.intersection(job.awaited_parents):
            reason = f"PBS holds it for {min(still_awaited)}, which has ended"
            parked[handle] = Status(State.SKIPPED, reason, parked=True)
    return parked


def _ended_parents(site: Site, jobs: Iterable[Job], listing: Listing) -> set[str]:
    """Return those parents that these jobs are held for, and that have ended or are forgotten."""
    parents = [parent for job in jobs for parent in job.awaited_parents]
    parents = list(dict.fromkeys(parents))
    try:
        others = site.list_jobs(parent for parent in parents if not listing.members(parent))
    except (UnavailableError, ConfigError):  # `native` may name a parent that we are not allowed to see
        return set()
    ended = set()
    for parent in parents:
        members = listing.members(parent) or others.members(parent)
        if all(member.ended for member in members) and not others.is_cache_miss(parent):
            ended.add(parent)
    return ended
