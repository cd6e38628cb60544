"""What HTCondor says about jobs: reading its ads, and what they mean."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from anybatch import ExitInfo, Reply, State, Status, Usage, unknown_state
from anybatch_htcondor import _causes, _failures
from anybatch_htcondor._description import CANCEL_MARK, HOLD_MARK, SIZE, SPARED_HOLDS, TOKEN

Ad = dict[str, Any]

ID_ATTRIBUTES = f"{TOKEN},ClusterId,ProcId"
ATTRIBUTES = (
    f"{ID_ATTRIBUTES},JobStatus,NumJobStarts,AnybatchOnce,RemoveReason,"
    "HoldReason,HoldReasonCode,HoldReasonSubCode,LastHoldReason,LastHoldReasonCode,LastHoldReasonSubCode,"
    "VacateReason,VacateReasonCode,VacateReasonSubCode,JobFinishedHookDone,"
    "ExitBySignal,ExitCode,ExitSignal,LastRemoteHost,JobCurrentStartDate,EnteredCurrentStatus,"
    "RemoteUserCpu,RemoteSysCpu,ResidentSetSize_RAW,LastJobStatus"
)
FACTORY_ATTRIBUTES = (
    f"{TOKEN},ClusterId,{SIZE},TotalSubmitProcs,{CANCEL_MARK},{HOLD_MARK},"
    "JobMaterializeLimit,JobMaterializeNextProcId,JobMaterializePaused,JobMaterializePauseReason"
)
IDLE, RUNNING, REMOVED, COMPLETED, HELD, SENDING_OUTPUT, SUSPENDED = range(1, 8)
BLOCKED, PREPARING = 9, 10  # in 25, as while files that several jobs share are sent
_SPOOLING = 16  # a hold code
_FACTORY_BROKEN, _FACTORY_HELD = -1, 1

NEVER_STARTED = Status(State.CANCELLED, "removed before it started")
_EVICTED = Status(State.PREEMPTED, "it was evicted from its machine, and is not restartable")
_LIVE = {
    RUNNING: State.RUNNING,
    SENDING_OUTPUT: State.RUNNING,
    SUSPENDED: State.SUSPENDED,
    BLOCKED: State.PENDING,
    PREPARING: State.PENDING,
}
# The schedd signs what a command asked for. Its own removals, and a site's message for them, have no name.
_BY_PERSON = re.compile(r"\(by user [^()]*\)$|^via condor_rm|^removed because <OtherJobRemoveRequirements")
_ONLY_OUR_POLICY = "The job attribute PeriodicRemove expression '(JobStatus == 5 "


def parse_ads(reply: Reply) -> list[Ad]:
    """The ads of a `-json` answer, without their undefined attributes.

    No ads prove nothing: condor_q prints nothing at all for no match, and so does a broken link.
    """
    if reply.returncode:
        raise _failures.of_command(reply)
    start = re.search(r"^\[\s*\{", reply.stdout, re.MULTILINE)  # a login banner may stand on either side
    try:
        ads = json.JSONDecoder(strict=False).raw_decode(reply.stdout, start.start())[0] if start else []
    except (ValueError, RecursionError):
        raise reply.unreadable(reply.stdout[-200:]) from None
    if not all(isinstance(ad, dict) for ad in ads):
        raise reply.unreadable(reply.stdout[-200:])
    return [{name: value for name, value in ad.items() if value is not None} for ad in ads]


def integer(ad: Ad, name: str) -> int | None:
    """An attribute, if it is a whole number."""
    value = ad.get(name)
    return value if type(value) is int else None


def cluster_of(ad: Ad) -> tuple[str, str] | None:
    """An ad's token and cluster, if they can be read."""
    token, cluster = _text(ad, TOKEN), integer(ad, "ClusterId")
    return None if token is None or cluster is None else (token, str(cluster))


def job_of(ad: Ad) -> tuple[str, str] | None:
    """An ad's token and job id, if they can be read."""
    cluster, proc = cluster_of(ad), integer(ad, "ProcId")
    return None if cluster is None or proc is None else (cluster[0], f"{cluster[1]}.{proc}")


def lists_none(reply: Reply) -> bool:
    """Whether `condor_q -xml` says outright that nothing matches."""
    return not reply.returncode and bool(re.search(r"<classads>\s*</classads>", reply.stdout))


def status(ad: Ad) -> Status:
    """Where a job in the queue stands."""
    code = integer(ad, "JobStatus")
    if code in _LIVE:
        return Status(_LIVE[code])
    # It leaves the queue once its processes are dead, unless leave_in_queue keeps it there.
    if code == REMOVED and _has_started(ad) and "JobFinishedHookDone" not in ad:
        return Status(State.RUNNING, "being removed")
    if end := ending(ad):
        return Status(end.state, end.reason, parked=code in (IDLE, HELD))
    if code == HELD:
        spooling = ad.get("HoldReasonCode") == _SPOOLING
        return Status(State.PENDING if spooling else State.HELD, _text(ad, "HoldReason"))
    if code == IDLE:
        return Status(State.PENDING)
    return unknown_state(f"JobStatus {ad.get('JobStatus', 'undefined')!r}")


def made(factory: Ad) -> int:
    """How many elements a factory is known to have made."""
    return integer(factory, "JobMaterializeNextProcId") or 0


def size(factory: Ad) -> int | None:
    """How many elements a factory is to make in all."""
    return integer(factory, "TotalSubmitProcs") or integer(factory, SIZE)


def has_mark(factory: Ad, mark: str, proc: int) -> bool:
    """Whether a factory has this mark for an element."""
    return str(factory.get(mark, ""))[proc : proc + 1] == "1"


def marked_status(factory: Ad, proc: int) -> Status | None:
    """What the marks on a factory make of an element that has not started."""
    if has_mark(factory, CANCEL_MARK, proc):
        return NEVER_STARTED
    return Status(State.HELD) if has_mark(factory, HOLD_MARK, proc) else None


def unmade_status(factory: Ad, proc: int) -> Status:
    """Where an element stands that its factory has yet to make."""
    paused, why = factory.get("JobMaterializePaused"), _text(factory, "JobMaterializePauseReason")
    if marked := marked_status(factory, proc):
        return marked
    if paused == _FACTORY_BROKEN:
        return Status(State.FAILED, why or "the schedd cannot make this job", parked=True)
    if paused == _FACTORY_HELD:
        return Status(State.HELD, why)
    if integer(factory, "JobMaterializeLimit") != size(factory):
        return Status(State.PENDING, "waiting under max_running")
    return Status(State.PENDING, "waiting for the schedd to make it")


def ending(ad: Ad) -> Status | None:
    """The end that a job has met, or is bound to meet without running again."""
    code = integer(ad, "JobStatus")
    if code == COMPLETED:
        clean = ad.get("ExitCode") == 0 and not ad.get("ExitBySignal")
        return Status(State.SUCCEEDED if clean else State.FAILED)
    if code == HELD:
        return _ending_hold(ad, "HoldReason")
    if code == IDLE:
        return _interruption(ad) if ad.get("AnybatchOnce") is True and _has_started(ad) else None
    return _removal(ad) if code == REMOVED else None


def _ending_hold(ad: Ad, name: str) -> Status | None:
    """The end that the hold in the attributes NAME, NAMECode and NAMESubCode means, if any."""
    code, reason = integer(ad, f"{name}Code"), _text(ad, name)
    if code is None or code in SPARED_HOLDS:
        return None
    return Status(_causes.of_code(code, integer(ad, f"{name}SubCode"), reason or ""), reason)


def _interruption(ad: Ad) -> Status:
    """The end of a job that is idle again after its start.

    A policy may release or requeue a job that outgrew a limit, and that limit is still what stopped it.
    """
    for name in ("VacateReason", "LastHoldReason"):
        code, subcode, reason = integer(ad, f"{name}Code"), integer(ad, f"{name}SubCode"), _text(ad, name)
        if code is not None and _causes.is_limit(code, subcode, reason or ""):
            return Status(_causes.of_code(code, subcode, reason or ""), reason)
    return _EVICTED


def _removal(ad: Ad) -> Status:
    before = integer(ad, "LastJobStatus")
    if before != IDLE and before not in _LIVE:  # or else any hold was released, and is not the cause
        hold = "HoldReason" if "HoldReasonCode" in ad else "LastHoldReason"  # removal renames them
        if end := _ending_hold(ad, hold):
            return end
    reason = _text(ad, "RemoveReason")
    if not reason or _BY_PERSON.search(reason):
        return Status(State.CANCELLED, reason or None)
    # The reason quotes our whole periodic_remove, so the job's past tells which part fired.
    if "NumJobStarts > 0" in reason and _has_started(ad) and before in (IDLE, None):
        return _interruption(ad)
    if reason.startswith(_ONLY_OUR_POLICY) and not _has_started(ad):
        return NEVER_STARTED
    return Status(_causes.of_policy(reason), reason)


def exit_info(ad: Ad) -> ExitInfo | None:
    """How a job ended, if it has. A job that was stopped has no exit code of its own."""
    if not (end := ending(ad)):
        return None
    completed, by_signal = ad["JobStatus"] == COMPLETED, ad.get("ExitBySignal")
    started, ended = _time(ad, "JobCurrentStartDate"), _time(ad, "EnteredCurrentStatus")
    user, system = _number(ad, "RemoteUserCpu"), _number(ad, "RemoteSysCpu")
    rss = _number(ad, "ResidentSetSize_RAW")
    usage = Usage(
        wall_seconds=max(0.0, (ended - started).total_seconds()) if started and ended else None,
        cpu_seconds=user + system if started and user is not None and system is not None else None,
        max_rss_bytes=int(rss * 1024) if rss else None,  # sampled, so 0 for a short job
    )
    code = _number(ad, "ExitCode") if completed and not by_signal else None
    signal = _number(ad, "ExitSignal") if completed and by_signal else None
    host = (_text(ad, "LastRemoteHost") or "").rpartition("@")[2] or None
    return ExitInfo(end.state, code, signal, end.reason, host, started, ended, usage)


def _has_started(ad: Ad) -> bool:
    return bool(_number(ad, "NumJobStarts"))


def _text(ad: Ad, name: str) -> str | None:
    value = ad.get(name)
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def _number(ad: Ad, name: str) -> Any:
    value = ad.get(name)
    return value if isinstance(value, int | float) and 0 <= value < 2**36 else None


def _time(ad: Ad, name: str) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if (seconds := _number(ad, name)) else None
