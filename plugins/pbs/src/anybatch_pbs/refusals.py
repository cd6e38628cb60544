"""What PBS's error messages mean. Exit codes are no guide: one code has two meanings in the dialects."""

import re

from anybatch import AnybatchError, QueueFullError, RejectedError, Reply, UnavailableError

OUTAGE = re.compile(
    r"(cannot|could ?n[o']t|unable to) (connect|communicate)|connection (refused|reset|closed)|timed? ?out"
    r"|invalid credential|premature end|end of file|pbs_iff|trqauthd|^auth:|protocol|communication failure"
    r"|system error|internal (server )?error|server.*(shutting|busy)|try again|temporarily|broken pipe"
    r"|no route to host|failed to save|read (error|failure)|could not (create|open)",
    re.IGNORECASE | re.MULTILINE,
)
NO_HISTORY = "not configured to maintain job history"
UNKNOWN = re.compile(r"Unknown (Job|Array) Id|nonexistent job id|Job has finished", re.IGNORECASE)
_OVER = re.compile(r"finished array subjob|invalid state for job - (COMPLETE|EXITING)", re.IGNORECASE)
_FULL = re.compile(
    r"would exceed|Maximum number of jobs|Array job exceeds|array size too large", re.IGNORECASE
)


def of_submit(reply: Reply) -> AnybatchError:
    """The error for a `qsub` that printed no id."""
    # Leave out the usage text, which would crowd out the cause.
    words = Reply(reply.argv, reply.returncode, "", re.split(r"(?m)^\s*usage:", reply.stderr)[0]).message
    # A failure that does not name qsub comes from a command prefix, or from something we do not know.
    if not reply.returncode or OUTAGE.search(words) or "qsub" not in reply.stderr:
        return reply.unavailable()
    if "Invalid Job Dependency" in words:
        return UnavailableError(f"a job that this one waits for has just ended: {words}")
    return QueueFullError(words) if _FULL.search(words) else RejectedError(words)


def of_action(reply: Reply) -> AnybatchError | None:
    """The error for a command that acts on jobs, or `None` if it failed only for ones that have ended."""
    if not reply.returncode:
        return None
    program = reply.argv[0]
    lines = [line for line in reply.stderr.splitlines() if line.startswith(f"{program}:")]
    if not lines or OUTAGE.search(reply.stderr):
        return reply.unavailable()
    refused = [
        line
        for line in lines
        if not (UNKNOWN.search(line) or _OVER.search(line))
        and not (program == "qdel" and "invalid for state" in line)  # Pro, for a job that is exiting
    ]
    return (
        RejectedError(Reply(reply.argv, reply.returncode, "", "\n".join(refused)).message)
        if refused
        else None
    )
