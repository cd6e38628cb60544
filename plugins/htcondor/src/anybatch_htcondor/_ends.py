"""Whether a job's ad shows that it has ended, and what its hold, eviction or removal names as the cause."""

import re
from dataclasses import dataclass

from anybatch import State, Status
from anybatch_htcondor import _ads
from anybatch_htcondor._ads import COMPLETED, HELD, IDLE, REMOVED, Ad

NEVER_STARTED = Status(State.CANCELLED, "removed before it started")
_EVICTED = Status(State.PREEMPTED, "it was evicted from its machine, and is not restartable")

# From condor_holdcodes.h. Any other code is a plain failure, such as a missing file.
_JOB_POLICY = 3
_MACHINE_POLICY = 21
_SCHEDD_POLICY = 26
_OUT_OF_RESOURCES = 34
_TIME_LIMITS = (46, 47)
# The starter's subcodes, and those of the ready-made machine policies.
_RESOURCE_SUBCODES = {
    101: State.FAILED,  # CPUs
    102: State.OUT_OF_MEMORY,
    103: State.TIMEOUT,
    104: State.FAILED,  # disk
}

_MACHINE_NAME = re.compile(r"Error from \S+: ")  # a machine may be called "bigmemory"
_DISK = re.compile(r"disk|KB of space", re.IGNORECASE)
_POLICY_CAUSES = {
    State.OUT_OF_MEMORY: re.compile(r"memory", re.IGNORECASE),
    State.TIMEOUT: re.compile(r"(wall|run)[ -]?(clock )?time|time limit", re.IGNORECASE),
    State.FAILED: _DISK,
}

# The schedd signs what a command asked for. Its own removals, and a site's message for them, have no name.
_REMOVED_BY_PERSON = re.compile(
    r"\(by user [^()]*\)$|^via condor_rm|^removed because <OtherJobRemoveRequirements"
)
# The schedd quotes periodic_remove in RemoveReason. These must agree with `_description._remove_conditions`.
_OUR_UNEXTENDED_POLICY = "The job attribute PeriodicRemove expression '(JobStatus == 5 "
_OUR_RUN_ONCE_CONDITION = "NumJobStarts > 0"

# A job that had one of these just before its removal was not on hold.
_NOT_ON_HOLD = (IDLE, _ads.RUNNING, _ads.TRANSFERRING_OUTPUT, _ads.SUSPENDED, _ads.BLOCKED, _ads.PREPARING)


@dataclass(frozen=True, slots=True)
class _Stop:
    """A hold or an eviction. HTCondor uses the same codes for both."""

    code: int
    subcode: int | None
    reason: str | None

    @classmethod
    def read(cls, ad: Ad, name: str) -> "_Stop | None":
        """Read the attributes NAME, NAMECode and NAMESubCode, if the ad has the code."""
        code = _ads.integer(ad, f"{name}Code")
        if code is None:
            return None
        return cls(code, _ads.integer(ad, f"{name}SubCode"), _ads.text(ad, name))

    @property
    def state(self) -> State:
        """The ended state that it means."""
        message = _MACHINE_NAME.sub("", self.reason or "")
        if self.code in _TIME_LIMITS:
            return State.TIMEOUT
        if self.code in (_OUT_OF_RESOURCES, _MACHINE_POLICY) and self.subcode in _RESOURCE_SUBCODES:
            return _RESOURCE_SUBCODES[self.subcode]
        if self.code == _OUT_OF_RESOURCES:  # before 24.0.12, memory and disk both have subcode 0
            return State.FAILED if _DISK.search(message) else State.OUT_OF_MEMORY
        if self.code in (_JOB_POLICY, _MACHINE_POLICY, _SCHEDD_POLICY):
            return _state_from_policy(message)
        return State.FAILED

    @property
    def exceeded_limit(self) -> bool:
        """Whether it says that a running job outgrew a limit."""
        if self.code == _OUT_OF_RESOURCES:
            return True
        if self.code == _MACHINE_POLICY and self.subcode in _RESOURCE_SUBCODES:
            return True
        return self.state is not State.FAILED


def end_of(ad: Ad) -> Status | None:
    """Return the job's end, if it has ended or is bound to leave the queue without running again."""
    job_status = _ads.integer(ad, "JobStatus")
    if job_status == COMPLETED:
        succeeded = ad.get("ExitCode") == 0 and not ad.get("ExitBySignal")
        return Status(State.SUCCEEDED if succeeded else State.FAILED)
    if job_status == HELD:
        return _end_by_hold(ad, "HoldReason")
    if job_status == IDLE and ad.get(_ads.RUN_ONCE) is True and _ads.has_started(ad):
        return _end_by_interruption(ad)
    if job_status == REMOVED:
        return _end_by_removal(ad)
    return None


def _end_by_hold(ad: Ad, attribute: str) -> Status | None:
    """Return the end that the hold in this attribute means, unless there is none or it is harmless."""
    hold = _Stop.read(ad, attribute)
    if hold is None or hold.code in _ads.HARMLESS_HOLDS:
        return None
    return Status(hold.state, hold.reason)


def _end_by_interruption(ad: Ad) -> Status:
    """Return the end of a job that is idle again after its start.

    A policy may release or requeue a job that outgrew a limit, and that limit is still what stopped it.
    """
    for attribute in ("VacateReason", "LastHoldReason"):
        stop = _Stop.read(ad, attribute)
        if stop and stop.exceeded_limit:
            return Status(stop.state, stop.reason)
    return _EVICTED


def _end_by_removal(ad: Ad) -> Status:
    previous_status = _ads.integer(ad, "LastJobStatus")
    if previous_status not in _NOT_ON_HOLD:  # a hold that was released is not the cause
        attribute = "HoldReason" if "HoldReasonCode" in ad else "LastHoldReason"  # removal renames them
        if end := _end_by_hold(ad, attribute):
            return end
    reason = _ads.text(ad, "RemoveReason")
    if not reason or _REMOVED_BY_PERSON.search(reason):
        return Status(State.CANCELLED, reason or None)
    # The reason quotes our whole periodic_remove, so the job's past tells which part fired.
    started = _ads.has_started(ad)
    if _OUR_RUN_ONCE_CONDITION in reason and started and previous_status in (IDLE, None):
        return _end_by_interruption(ad)
    if reason.startswith(_OUR_UNEXTENDED_POLICY) and not started:
        return NEVER_STARTED
    return Status(_state_from_policy(reason), reason)


def _state_from_policy(message: str) -> State:
    """Return the one cause that a policy's message names, or else `failed`.

    A policy with no message of its own is quoted whole, which does not say what part of it fired.
    """
    named = [state for state, pattern in _POLICY_CAUSES.items() if pattern.search(message)]
    if len(named) == 1 and "||" not in message:
        return named[0]
    return State.FAILED
