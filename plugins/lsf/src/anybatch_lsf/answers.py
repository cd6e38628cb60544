"""Messages that all of LSF's commands share."""

import re

from anybatch import RejectedError, Reply

# Even "Job not submitted" does not prove that the server did nothing, when one of these comes with it.
OUTAGE = re.compile(
    r"LSF library call|LIM is down|LSF is down|try later|not responding|Cannot connect|Please wait"
    r"|Connection (refused|reset|timed out)|Communication time|Timeout on|not connected|XDR|protocol error"
    r"|internal error|System call failed|End of file|cannot fork|Cannot allocate memory|sending a message"
    r"|receiving a message|Unable to contact|did not handle|Cannot locate master"
    r"|^ssh: |Connection closed|closed by remote|Broken pipe|Host key verification|denied \(publickey",
    re.I | re.M,
)
_DONE = re.compile(r"\b(is|are) being \w+|Operation is in progress")
# The job moved on between our look at it and the command.
_MOOT = re.compile(r"already finished|No matching job found|has not started yet|is not found")
_RETRY = re.compile(r"Please wait|still trying")


def check_action(reply: Reply) -> None:
    """Raise unless `bkill`, `bstop`, `bresume` or `bmod` did its work. The exit status does not tell."""
    lines = [line for line in f"{reply.stdout}\n{reply.stderr}".splitlines() if line.strip()]
    settled = [line for line in lines if _DONE.search(line) or _MOOT.search(line)]
    others = [line for line in reply.stderr.splitlines() if line.strip() and line not in settled]
    faults = [line for line in others if not _RETRY.search(line)]
    if settled:  # then a line that names no job is a login banner, or news of an outage
        faults = [line for line in faults if line.startswith("Job <") or OUTAGE.search(line)]
    if reply.returncode == 0 or (settled and not faults):
        return
    if not faults or not reply.stderr.endswith("\n") or any(OUTAGE.search(line) for line in faults):
        raise reply.unavailable()
    raise RejectedError(Reply(reply.argv, reply.returncode, "", "\n".join(faults)).message)
