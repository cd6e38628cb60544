"""How jobs ended: from the queue, or else from condor_history, or else from the batch's event log."""

from collections.abc import Sequence

from anybatch import ExitInfo, Handle, Shell, State, UnavailableError, Usage
from anybatch_htcondor import _ads, _ends, _errors, _event_log, _factories, _ids, _status
from anybatch_htcondor._ads import Ad

QUICK_HISTORY_SECONDS = 5  # the time limit where the event log can stand in for the history
_KIB = 1024


def exit_infos(shell: Shell, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
    """Return the end of each job that is known to have ended."""
    unmade = _status.unmade_jobs(shell, handles)
    queued = _status.job_ads(shell, handles)
    left_queue = [handle for handle in handles if handle not in queued and handle not in unmade]

    ended_in_queue = {handle: ad for handle, ad in queued.items() if _status.job_status(ad).state.ended}
    in_history = _history_ads(shell, left_queue)
    ends = {}
    for handle, ad in (ended_in_queue | in_history).items():
        if end := exit_info(ad):
            ends[handle] = end
    for handle, factory in unmade.items():
        status = _factories.unmade_status(factory, _ids.proc(handle.id))
        if status.state.ended:
            ends[handle] = ExitInfo(status.state, reason=status.reason)
    return ends | _ends_in_event_logs([handle for handle in left_queue if handle not in in_history])


def exit_info(ad: Ad) -> ExitInfo | None:
    """Return how a job ended, if it has. A job that was stopped has no exit code of its own."""
    end = _ends.end_of(ad)
    if end is None:
        return None
    exit_code = signal = None
    if ad["JobStatus"] == _ads.COMPLETED:
        if ad.get("ExitBySignal"):
            signal = _ads.quantity(ad, "ExitSignal")
        else:
            exit_code = _ads.quantity(ad, "ExitCode")
    slot = _ads.text(ad, "LastRemoteHost") or ""  # such as slot1@node7
    return ExitInfo(
        end.state,
        exit_code=exit_code,
        signal=signal,
        reason=end.reason,
        host=slot.rpartition("@")[2] or None,
        started=_ads.timestamp(ad, "JobCurrentStartDate"),
        ended=_ads.timestamp(ad, "EnteredCurrentStatus"),
        usage=_usage(ad),
    )


def _usage(ad: Ad) -> Usage:
    started = _ads.timestamp(ad, "JobCurrentStartDate")
    ended = _ads.timestamp(ad, "EnteredCurrentStatus")
    user_cpu = _ads.quantity(ad, "RemoteUserCpu")
    system_cpu = _ads.quantity(ad, "RemoteSysCpu")
    rss_kib = _ads.quantity(ad, "ResidentSetSize_RAW")  # sampled, so 0 for a short job
    cpu_is_known = started and user_cpu is not None and system_cpu is not None
    return Usage(
        wall_seconds=max(0.0, (ended - started).total_seconds()) if started and ended else None,
        cpu_seconds=user_cpu + system_cpu if cpu_is_known else None,
        max_rss_bytes=int(rss_kib * _KIB) if rss_kib else None,
    )


def query_history(shell: Shell, constraint: str, limit: int, timeout: float | None) -> list[Ad]:
    """Return up to `limit` ads from condor_history. With no `timeout`, the shell's own applies."""
    options = ["-json", "-attributes", _ads.JOB_ATTRIBUTES, "-match", str(limit)]
    reply = shell.run(["condor_history", *options, "-constraint", constraint], check=False, timeout=timeout)
    if reply.returncode and not _errors.is_bad_usage(reply):
        return []  # a site may keep no history, or show it to nobody; the event log then has the answer
    return _ads.parse(reply)


def _history_ads(shell: Shell, handles: Sequence[Handle]) -> dict[Handle, Ad]:
    """Return the jobs' ads from the history.

    If that is slow or unreadable, it gets a second and longer try, for the jobs whose end no event log has.
    """
    ads: dict[Handle, Ad] = {}

    def look_up(wanted: Sequence[Handle], timeout: float | None) -> None:
        for chunk in _ids.chunks(wanted):
            found = query_history(shell, _ids.constraint(chunk), len(chunk), timeout)
            ads.update(_ids.match_jobs(chunk, found))

    try:
        look_up(handles, QUICK_HISTORY_SECONDS)
    except UnavailableError:
        logged = _ends_in_event_logs(handles)
        look_up([handle for handle in handles if handle not in ads and handle not in logged], None)
    return ads


def _ends_in_event_logs(handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
    logs = {folder: _event_log.read(folder) for folder in {handle.folder for handle in handles}}
    ends = {}
    for handle in handles:
        if end := _logged_end(handle.id, logs[handle.folder]):
            ends[handle] = end
    return ends


def _logged_end(job_id: str, log: dict[str, Ad]) -> ExitInfo | None:
    if job_id in log:
        ad = log[job_id]
        return None if ad["JobStatus"] == _ads.IDLE else exit_info(ad)
    # A job with no events was never made, if its factory was removed before it came to that job.
    factory = log.get(f"{_ids.cluster(job_id)}.{_event_log.FACTORY_PROC}", {})
    first_unmade = factory.get("JobMaterializeNextProcId")
    if first_unmade is not None and _ids.proc(job_id) >= first_unmade:
        return ExitInfo(State.CANCELLED, reason=_ends.NEVER_STARTED.reason)
    return None
