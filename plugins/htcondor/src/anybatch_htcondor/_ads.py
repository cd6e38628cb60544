"""What HTCondor says about jobs: reading its ads and event logs, and what they mean."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from anybatch import ExitInfo, Reply, State, Status, Usage, unknown_state
from anybatch_htcondor._description import CANCEL_MARK, HOLD_MARK, SPARED_HOLDS, TOKEN

Ad = dict[str, Any]

ATTRIBUTES = (
    f"{TOKEN},ClusterId,ProcId,JobStatus,NumJobStarts,AnybatchOnce,RemoveReason,"
    "HoldReason,HoldReasonCode,HoldReasonSubCode,LastHoldReason,LastHoldReasonCode,LastHoldReasonSubCode,"
    "ExitBySignal,ExitCode,ExitSignal,LastRemoteHost,JobCurrentStartDate,EnteredCurrentStatus,"
    "RemoteUserCpu,RemoteSysCpu,ResidentSetSize_RAW,LastJobStatus"
)
IDLE, RUNNING, REMOVED, COMPLETED, HELD, SENDING_OUTPUT, SUSPENDED = range(1, 8)

NEVER_STARTED = Status(State.CANCELLED, "removed before it started")
_EVICTED = Status(State.PREEMPTED, "it was evicted from its machine, and is not restartable")
_LIVE = {RUNNING: State.RUNNING, SENDING_OUTPUT: State.RUNNING, SUSPENDED: State.SUSPENDED}
_TIME_HOLDS = (46, 47)
_POLICY_HOLDS = (3, 21, 26)  # the job's, the machine's and the schedd's: only their text names a cause
_CAUSES = {
    State.OUT_OF_MEMORY: re.compile(r"memory", re.IGNORECASE),
    State.TIMEOUT: re.compile(r"(wall|run)[ -]?(clock )?time|time limit", re.IGNORECASE),
}
_EVENT = re.compile(r"^(\d{3}) \((\d{1,9})\.(-?\d{1,9})\.\d+\).*\n((?:[ \t].*\n|\n)*)\.\.\.$", re.MULTILINE)


def parse_ads(reply: Reply, *numbers: str) -> list[Ad]:
    """The ads of a `-json` answer. Each must hold a token, a cluster and these whole numbers.

    No ads prove nothing: condor_q prints nothing at all for no match, and so does a broken link.
    """
    if reply.returncode:  # the cause comes first, then a page of advice
        raise replace(reply, stderr=reply.stderr.partition("Extra Info:")[0]).unavailable()
    start = re.search(r"^\[\s*\{", reply.stdout, re.MULTILINE)  # a login banner may stand on either side
    try:
        ads = json.JSONDecoder(strict=False).raw_decode(reply.stdout, start.start())[0] if start else []
    except (ValueError, RecursionError):
        raise reply.unavailable() from None
    if not all(
        isinstance(ad, dict)
        and isinstance(ad.get(TOKEN), str)
        and all(type(ad.get(name)) is int for name in ("ClusterId", *numbers))
        for ad in ads
    ):
        raise reply.unavailable()
    return [{name: value for name, value in ad.items() if value is not None} for ad in ads]  # undefined


def lists_none(reply: Reply) -> bool:
    """Whether `condor_q -xml` says outright that nothing matches."""
    return not reply.returncode and bool(re.search(r"<classads>\s*</classads>", reply.stdout))


def parse_events(text: str) -> dict[str, Ad]:
    """An event log as ads by job id. A throttled cluster's own events come under proc -1."""
    ads: dict[str, Ad] = {}
    for event, cluster, proc, body in _EVENT.findall(text):
        ad = ads.setdefault(f"{int(cluster)}.{int(proc)}", {"JobStatus": IDLE})
        first = body.strip().partition("\n")[0]
        if event == "001":
            ad["NumJobStarts"] = 1
        elif event == "005" and (end := re.search(r"\((return value|signal) (\d{1,9})\)", first)):
            by_signal = end[1] == "signal"
            ad.update(JobStatus=COMPLETED, ExitBySignal=by_signal)
            ad["ExitSignal" if by_signal else "ExitCode"] = int(end[2])
        elif event == "009":
            ad.update(JobStatus=REMOVED, RemoveReason=first)
        elif event == "012" and (codes := re.search(r"Code (\d{1,9}) Subcode (\d{1,9})", body)):
            ad.update(HoldReason=first, HoldReasonCode=int(codes[1]), HoldReasonSubCode=int(codes[2]))
        elif event == "013":
            ad.pop("HoldReasonCode", None)
        elif event == "036" and (made := re.search(r"Materialized (\d{1,9}) jobs", body)):
            ad["JobMaterializeNextProcId"] = int(made[1])
    return ads


def status(ad: Ad) -> Status:
    """Where a job in the queue stands."""
    code = ad["JobStatus"]
    if code in _LIVE:
        return Status(_LIVE[code])
    if code == REMOVED and ad.get("NumJobStarts"):
        return Status(State.RUNNING, "being removed")  # it leaves the queue once its processes are dead
    if end := ending(ad):
        return Status(end.state, end.reason, parked=code in (IDLE, HELD))
    if code == HELD:
        spooling = ad.get("HoldReasonCode") == 16
        return Status(State.PENDING if spooling else State.HELD, _text(ad, "HoldReason"))
    if code == IDLE:
        return Status(State.PENDING)
    return unknown_state(f"JobStatus {code}")


def has_mark(factory: Ad, mark: str, proc: int) -> bool:
    """Whether a throttled cluster has this mark for an element."""
    return str(factory.get(mark, ""))[proc : proc + 1] == "1"


def marked_status(factory: Ad, proc: int) -> Status | None:
    """What the marks on a throttled cluster make of an element that has not started."""
    if has_mark(factory, CANCEL_MARK, proc):
        return NEVER_STARTED
    return Status(State.HELD) if has_mark(factory, HOLD_MARK, proc) else None


def unmade_status(factory: Ad, proc: int) -> Status:
    """Where an element stands that its throttled cluster has yet to make."""
    paused, why = factory.get("JobMaterializePaused"), _text(factory, "JobMaterializePauseReason")
    if marked := marked_status(factory, proc):
        return marked
    if paused == -1:
        return Status(State.FAILED, why or "the schedd cannot make this job", parked=True)
    return Status(State.HELD, why) if paused == 1 else Status(State.PENDING, "waiting under max_running")


def ending(ad: Ad) -> Status | None:
    """The end that a job has met, or is bound to meet without running again."""
    code = ad["JobStatus"]
    if code == COMPLETED:
        clean = ad.get("ExitCode") == 0 and not ad.get("ExitBySignal")
        return Status(State.SUCCEEDED if clean else State.FAILED)
    if code not in (IDLE, HELD, REMOVED):
        return None
    # Removal renames the attributes of a hold.
    hold = "HoldReason" if "HoldReasonCode" in ad or code != REMOVED else "LastHoldReason"
    if code != IDLE and ad.get(f"{hold}Code", 1) not in SPARED_HOLDS:
        reason = _text(ad, hold)
        return Status(_hold_cause(ad[f"{hold}Code"], ad.get(f"{hold}SubCode"), reason or ""), reason)
    if code == HELD:
        return None
    if code == IDLE:
        return _EVICTED if ad.get("AnybatchOnce") and ad.get("NumJobStarts") else None
    reason = _text(ad, "RemoveReason") or ""
    if not re.search("periodic_?remove", reason, re.IGNORECASE):
        return Status(State.CANCELLED, reason or None)
    # The reason quotes our whole periodic_remove, so the job's past tells which part fired.
    if "NumJobStarts > 0" in reason and ad.get("NumJobStarts") and ad.get("LastJobStatus", IDLE) == IDLE:
        return _EVICTED
    if "AnybatchCancelled" in reason and not ad.get("NumJobStarts"):
        return NEVER_STARTED
    return Status(_named_cause(reason), reason)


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


def _hold_cause(code: object, subcode: object, reason: str) -> State:
    if code in _TIME_HOLDS:
        return State.TIMEOUT
    if (code == 34 and subcode != 104) or (code, subcode) == (21, 102):  # 104 is for disk
        return State.OUT_OF_MEMORY
    return _named_cause(reason) if code in _POLICY_HOLDS else State.FAILED


def _named_cause(reason: str) -> State:
    """A policy with no message of its own is quoted whole, which does not say what part of it fired."""
    named = [state for state, words in _CAUSES.items() if words.search(reason)]
    return named[0] if len(named) == 1 and "||" not in reason else State.FAILED


def _text(ad: Ad, name: str) -> str | None:
    value = ad.get(name)
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def _number(ad: Ad, name: str) -> Any:
    value = ad.get(name)
    return value if isinstance(value, int | float) and 0 <= value < 2**36 else None


def _time(ad: Ad, name: str) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if (seconds := _number(ad, name)) else None
