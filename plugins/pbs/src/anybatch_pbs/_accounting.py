"""Read how a job ended from its attributes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from signal import SIGKILL, SIGTERM

from anybatch import ExitInfo, Handle, State, Usage
from anybatch_pbs._dialects import PRO, Dialect
from anybatch_pbs._qstat.job import MOVED, SUBSTATE_DELETED, SUBSTATE_FAILED, SUBSTATE_FINISHED, Job
from anybatch_pbs._qstat.values import parse_duration, parse_size, parse_time
from anybatch_pbs._script import NO_SPOOL_EXIT_CODE
from anybatch_pbs._site import Site

# PBS adds 256 to a signal that killed the job's login shell, and that shell adds 128 for the script's.
_PBS_SIGNAL_BASE = 256
_SHELL_SIGNAL_BASE = 128
_MAX_SIGNAL = 64

# An exit status below zero is PBS's own, and the dialects number them differently.
_SHARED_NEGATIVE_STATUSES = {
    -1: ExitInfo(State.FAILED, reason="the job could not be started"),
    -2: ExitInfo(State.FAILED, reason="the job could not be started"),
    -3: ExitInfo(State.FAILED, reason="the job could not be started"),
    -4: ExitInfo(State.NODE_FAILURE, reason="the node's PBS daemon restarted"),
    -5: ExitInfo(State.NODE_FAILURE, reason="the node's PBS daemon restarted"),
    -6: ExitInfo(State.NODE_FAILURE, reason="the node's PBS daemon restarted"),
    -7: ExitInfo(State.FAILED, reason="the job could not be restarted from its checkpoint"),
}
_PRO_NEGATIVE_STATUSES = {
    **_SHARED_NEGATIVE_STATUSES,
    -10: ExitInfo(State.FAILED, reason="the node does not know the job's user or group"),
    -11: ExitInfo(State.PREEMPTED, reason="the job was stopped in order to be rerun"),
    -12: ExitInfo(State.PREEMPTED, reason="the job was checkpointed and stopped"),
    -13: ExitInfo(State.FAILED, reason="the user's password is wrong"),
    -14: ExitInfo(State.NODE_FAILURE, reason="the job lost one of its nodes"),
    -15: ExitInfo(State.FAILED, reason="the job was requeued while it started"),
    -16: ExitInfo(State.FAILED, reason="a site's hook requeued the job"),
    -17: ExitInfo(State.FAILED, reason="a site's hook deleted the job"),
    -18: ExitInfo(State.FAILED, reason="a site's hook requeued the job"),
    -19: ExitInfo(State.FAILED, reason="a site's hook deleted the job"),
    -20: ExitInfo(State.NODE_FAILURE, reason="the job lost its first node"),
    -21: ExitInfo(State.FAILED, reason="the job failed a security check"),
    -22: ExitInfo(State.FAILED, reason="a site's hook failed"),
    -23: ExitInfo(State.FAILED, reason="the job had no Kerberos credentials"),
    -24: ExitInfo(State.FAILED, reason="the job exceeded its ncpus limit"),
    -25: ExitInfo(State.FAILED, reason="the job exceeded its ncpus limit"),
    -26: ExitInfo(State.OUT_OF_MEMORY, reason="the job exceeded its vmem limit"),
    -27: ExitInfo(State.OUT_OF_MEMORY, reason="the job exceeded its mem limit"),
    -28: ExitInfo(State.TIMEOUT, reason="the job exceeded its cput limit"),
    -29: ExitInfo(State.TIMEOUT, reason="the job exceeded its walltime limit"),
    -30: ExitInfo(State.NODE_FAILURE, reason="one of the job's nodes could not join it"),
}
_TORQUE_NEGATIVE_STATUSES = {
    **_SHARED_NEGATIVE_STATUSES,
    -8: ExitInfo(State.FAILED, reason="the job's shell could not be run"),
    -9: ExitInfo(State.FAILED, reason="the job's output files could not be opened"),
    -10: ExitInfo(State.OUT_OF_MEMORY, reason="the job exceeded its memory limit"),
    -11: ExitInfo(State.TIMEOUT, reason="the job exceeded its walltime limit"),
    -12: ExitInfo(State.TIMEOUT, reason="the job exceeded its cput limit"),
    -13: ExitInfo(State.FAILED, reason="the job's cgroups could not be made"),
    -14: ExitInfo(State.FAILED, reason="the site's prologue failed"),
}
# With these Pro queues a job again, so they can be left over from an earlier start.
_PRO_REQUEUE_STATUSES = (-3, -11)


def exit_infos(site: Site, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
    """Return how each job ended, for those that have ended and that PBS remembers."""
    listing = site.list_jobs(handle.id for handle in handles)
    infos = {}
    for handle, job in listing.find(handles).items():
        if info := exit_info(job, site.dialect):
            infos[handle] = info
    return infos


def exit_info(job: Job, dialect: Dialect) -> ExitInfo | None:
    """Return how the job ended, or `None` if it has not, or PBS does not know."""
    if not job.ended or job["job_state"] == MOVED:
        return None
    if job.array and not job["run_count"]:
        # PBS kept nothing of this element, and shows the array's exit status and times in its place.
        # Those hold for the element only if the array ended before any of it started.
        array = Job(job.id, job.array)
        if array.ended and not array["stime"]:
            return _outcome(array, dialect)
        return None

    usage = Usage(
        wall_seconds=parse_duration(job["resources_used.walltime"]),
        cpu_seconds=parse_duration(job["resources_used.cput"]),
        max_rss_bytes=parse_size(job["resources_used.mem"]) or None,  # zero until the node's first sample
    )
    started = parse_time(job["stime"] or job["start_time"])
    ended = parse_time(job["obittime"] or job["comp_time"] or job["mtime"])
    if ended is None and started and usage.wall_seconds is not None:
        ended = started + timedelta(seconds=usage.wall_seconds)
    first_host = re.split("[/+:]", job["exec_host"])[0] or None
    return replace(_outcome(job, dialect), host=first_host, started=started, ended=ended, usage=usage)


def _outcome(job: Job, dialect: Dialect) -> ExitInfo:
    """Return the state, the exit code, the signal and the reason."""
    if not _has_started(job):
        if _was_dropped_for_dependency(job, dialect):
            reason = job["comment"] or f"PBS dropped it for its dependency {job['depend']}"
            return ExitInfo(State.SKIPPED, reason=reason)
        if _was_deleted(job, dialect):
            return ExitInfo(State.CANCELLED, reason="deleted before it started")
    status = _exit_status(job)
    if status is None:
        return _outcome_without_status(job, dialect)
    if status < 0:
        return _outcome_of_negative_status(job, dialect, status)
    return _outcome_of_script(job, dialect, status)


def _outcome_without_status(job: Job, dialect: Dialect) -> ExitInfo:
    comment = job["comment"]
    if dialect is PRO and _was_deleted(job, dialect):
        return ExitInfo(State.CANCELLED, reason=comment or "deleted")
    if job["exit_status"]:  # one that cannot be read says nothing about the cause
        return ExitInfo(State.FAILED, reason=f"PBS gives the exit status {job['exit_status']!r:.40}")
    if _has_started(job) and job["substate"] == SUBSTATE_FAILED:  # as when Pro gives up on the node
        return ExitInfo(State.NODE_FAILURE, reason=comment or "PBS lost the job's node")
    return ExitInfo(State.FAILED, reason=comment or "PBS has no exit status for it")


def _outcome_of_negative_status(job: Job, dialect: Dialect, status: int) -> ExitInfo:
    comment = job["comment"]
    if dialect is PRO and _was_deleted(job, dialect) and status in _PRO_REQUEUE_STATUSES:
        return ExitInfo(State.CANCELLED, reason=comment or "deleted")
    meanings = _PRO_NEGATIVE_STATUSES if dialect is PRO else _TORQUE_NEGATIVE_STATUSES
    meaning = meanings.get(status, ExitInfo(State.FAILED, reason=comment or "the job could not be run"))
    return replace(meaning, reason=f"{meaning.reason} (PBS exit status {status})")


def _outcome_of_script(job: Job, dialect: Dialect, status: int) -> ExitInfo:
    exit_code = status if status < _PBS_SIGNAL_BASE else None
    signal = _signal(status)
    deleted = _was_deleted(job, dialect)
    # Older versions of Pro have no status for a time limit. On Torque, Moab and Maui enforce it with qdel.
    deleted_by_user = deleted and dialect is PRO
    if signal in (SIGKILL, SIGTERM) and _used_up_walltime(job) and not deleted_by_user:
        return ExitInfo(State.TIMEOUT, exit_code, signal, "the job was killed past its walltime limit")
    if deleted:
        reason = job["comment"] if "terminated" in job["comment"] else "deleted"
        return ExitInfo(State.CANCELLED, exit_code, signal, reason)
    if status == 0:
        return ExitInfo(State.SUCCEEDED, 0)
    if status == NO_SPOOL_EXIT_CODE:
        reason = "the node cannot write to the spool folder: set spool_dir to a shared one"
        return ExitInfo(State.FAILED, exit_code, signal, reason)
    return ExitInfo(State.FAILED, exit_code, signal)


def _exit_status(job: Job) -> int | None:
    text = job["exit_status"]
    return int(text) if re.fullmatch("-?[0-9]{1,9}", text) else None


def _signal(status: int) -> int | None:
    signal = status % _SHELL_SIGNAL_BASE  # this takes off PBS's base too
    if status > _SHELL_SIGNAL_BASE and 0 < signal <= _MAX_SIGNAL:
        return signal
    return None


def _has_started(job: Job) -> bool:
    return bool(job["stime"] or job["start_time"] or job["exec_host"])


def _was_deleted(job: Job, dialect: Dialect) -> bool:
    if dialect is PRO:
        return job["substate"] == SUBSTATE_DELETED
    return not job["exit_status"] or _exit_status(job) == _PBS_SIGNAL_BASE + SIGTERM


def _was_dropped_for_dependency(job: Job, dialect: Dialect) -> bool:
    if dialect is PRO:
        return job["substate"] == SUBSTATE_FINISHED and bool(job["depend"])
    return "dependency" in job["comment"]


def _used_up_walltime(job: Job) -> bool:
    used = parse_duration(job["resources_used.walltime"])
    limit = parse_duration(job["resource_list.walltime"])
    return used is not None and limit is not None and used >= limit > 0
