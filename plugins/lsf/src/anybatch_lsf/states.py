"""LSF's words for where a job stands and why it ended."""

import re

from anybatch import State, Status, unknown_state

_LIVE = {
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
_REQUEUED = ("REQUEUE_OWNER", "REQUEUE_ADMIN", "REQUEUE_RC", "OTHER")
_CAUSES = {
    **dict.fromkeys(("OWNER", "ADMIN", "FORCE_OWNER", "FORCE_ADMIN", "BUCKET_KILL"), State.CANCELLED),
    **dict.fromkeys(("RUNLIMIT", "CPULIMIT", "DEADLINE", "WINDOW"), State.TIMEOUT),
    **dict.fromkeys(("MEMLIMIT", "SWAP"), State.OUT_OF_MEMORY),
    **dict.fromkeys(("PREEMPT", "LOAD", "RC", *_REQUEUED), State.PREEMPTED),
    **dict.fromkeys(("ZOMBIE", "REMOVE_HUNG_JOB"), State.NODE_FAILURE),
    "ORPHAN_SYSTEM": State.SKIPPED,
}
_TERM = re.compile(r"\bTERM_([A-Z_]+)")
_ORPHAN = re.compile("Dependency condition invalid or never satisfied", re.I)


def status(word: str, exit_reason: str | None = None, pend_reason: str | None = None) -> Status:
    """The status of a job that `bjobs` lists."""
    if word in _ENDED:
        if _term(exit_reason) in _REQUEUED:  # it shows as EXIT on its way back to the queue
            return Status(State.PENDING, exit_reason)
        return Status(end(word, exit_reason), exit_reason)
    if word == "PEND" and _ORPHAN.search(pend_reason or ""):
        return Status(State.SKIPPED, pend_reason, parked=True)
    if word in ("PEND", "PSUSP"):
        return Status(_LIVE[word].state, pend_reason)
    return _LIVE.get(word) or unknown_state(word)


def end(word: str, reason: str | None) -> State:
    """The state for `DONE` or `EXIT`. A cause that LSF names comes first."""
    return _CAUSES.get(_term(reason), _ENDED[word])


def _term(reason: str | None) -> str:
    return match[1] if (match := _TERM.search(reason or "")) else ""
