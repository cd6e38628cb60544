"""Map LSF's STAT column and its termination reasons to states."""

import re

from anybatch import State, Status, unknown_state

_NOT_ENDED = {
    "PEND": Status(State.PENDING),
    "WAIT": Status(State.PENDING, "waiting for its turn in a chunk job"),
    "PROV": Status(State.PENDING, "its host is waking up"),
    "PSUSP": Status(State.HELD),
    "RUN": Status(State.RUNNING),
    "USUSP": Status(State.SUSPENDED, "suspended by its owner or an administrator"),
    "SSUSP": Status(State.SUSPENDED, "suspended by LSF"),
    "UNKWN": Status(State.RUNNING, "LSF has lost contact with its host (UNKWN)"),
    "ZOMBI": Status(State.RUNNING, "killed while its host cannot be reached (ZOMBI)"),
}
_ENDED = {"DONE": State.SUCCEEDED, "EXIT": State.FAILED}

# Termination reasons, without their `TERM_`.
_REQUEUED = ("REQUEUE_OWNER", "REQUEUE_ADMIN", "REQUEUE_RC", "OTHER")
_STATE_BY_TERMINATION = {
    **dict.fromkeys(("OWNER", "ADMIN", "FORCE_OWNER", "FORCE_ADMIN", "BUCKET_KILL"), State.CANCELLED),
    **dict.fromkeys(("RUNLIMIT", "CPULIMIT", "DEADLINE", "WINDOW"), State.TIMEOUT),
    **dict.fromkeys(("MEMLIMIT", "SWAP"), State.OUT_OF_MEMORY),
    **dict.fromkeys(("PREEMPT", "LOAD", "RC", *_REQUEUED), State.PREEMPTED),
    **dict.fromkeys(("ZOMBIE", "REMOVE_HUNG_JOB"), State.NODE_FAILURE),
    "ORPHAN_SYSTEM": State.SKIPPED,
}
_TERMINATION = re.compile(r"\bTERM_([A-Z_]+)")
_NEVER_SATISFIED = re.compile("Dependency condition invalid or never satisfied", re.IGNORECASE)


def status(stat: str, exit_reason: str | None = None, pend_reason: str | None = None) -> Status:
    """Return the status of a job that `bjobs` lists."""
    if stat in _ENDED:
        if _termination(exit_reason) in _REQUEUED:  # it shows as EXIT on its way back to the queue
            return Status(State.PENDING, exit_reason)
        return Status(end_state(stat, exit_reason), exit_reason)
    if stat == "PEND" and _NEVER_SATISFIED.search(pend_reason or ""):
        return Status(State.SKIPPED, pend_reason, parked=True)
    if stat in ("PEND", "PSUSP"):
        return Status(_NOT_ENDED[stat].state, pend_reason)
    return _NOT_ENDED.get(stat) or unknown_state(stat)


def end_state(stat: str, exit_reason: str | None) -> State:
    """Return the state for `DONE` or `EXIT`. A termination reason that we know comes first."""
    return _STATE_BY_TERMINATION.get(_termination(exit_reason), _ENDED[stat])


def _termination(exit_reason: str | None) -> str:
    match = _TERMINATION.search(exit_reason or "")
    return match[1] if match else ""
