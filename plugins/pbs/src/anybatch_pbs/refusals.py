"""What PBS's error messages mean.

A hook, a wrapper or a login banner can print anything, so a message counts only where PBS puts it. The texts
are those of `pbs_messages.c` in OpenPBS, `pbs_error_db.h` in Torque, and `cnt2server.c` in both.
"""

import os
import re
from collections.abc import Sequence

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    Reply,
    UnavailableError,
)
from anybatch_pbs.dialects import PRO, Dialect


def _own(*messages: str) -> re.Pattern[str]:
    """Finds a line in which a command passes on one of these messages."""
    start = r"^q[a-z]+: (?:submit error \(|Error \(\d+ - )? ?"
    return re.compile(f"{start}(?:{'|'.join(messages)})", re.MULTILINE)


def _bare(*lines: str) -> re.Pattern[str]:
    """Finds one of these whole lines, which PBS's library or ssh prints without the command's name."""
    return re.compile(rf"^(?:{'|'.join(lines)})\.?\r?$", re.MULTILINE)


_OUTAGE = _own(
    "cannot connect to server ",
    "[Cc]ould not connect to (?:batch server|trqauthd)",
    "Can not establish connection",
    "Client connection not found",
    "Invalid credential",  # a busy server says so of a good one
    "Premature [Ee]nd of ",
    "End of File",
    "(?:Batch p|P)rotocol (?:error|failure)",
    "Bad DIS based Request Protocol",
    "System error",
    "PBS server internal error",
    "Request not allowed: Server shutting down",
    "Pbs Server is currently too busy",
    "Resource temporarily unavailable",
    "No free connections",
    "Server connection table full",
    "Time out",
    "Failed to save job",
    "Unable to get connection to socket",
    "Socket close detected",
    "Error (?:reading data|writing data|saving file|opening file|writing file|allocating)",
    r"Error \(\d+\) submitting job",  # the server gave no reason
    "[Cc]ould not (?:create|open)",
)
_NO_CONNECTION = _bare(
    "Connection (?:refused|timed out|reset by peer)",
    "No route to host|Broken pipe",
    "(?:Communication|protocol|System call) failure",
    "Too many open connections",
    r"Couldn't connect to cluster: \S+",
    r"Unable to communicate with \S+",
    "Cannot connect to (?:default|specified) server host .*",
    "ssh: .*|client_loop: .*|Connection closed by .*",
)
_DENIED = _own(
    "Unauthorized Request",
    "Access from host not allowed",
    "Expired credential",
    "Invalid credential MSG=.*(?:[Mm]unge|not authorized)",
    "Bad [UG]ID for job execution",
    "munge executable not found",
)
_NO_LOGIN = _bare(
    "No Permission",
    "auth: (?:MUNGE user-auth|Failed to load munge|User credentials|auth_process_handshake_data).*",
    "munge_encode failed: .*|ERROR: +cannot find munge executable",
    r"(?:\S+: )?Permission denied \([\w,-]+\)|Host key verification failed",
)
# Pro follows these with "No Permission", though its helper only failed to reach the server.
_LOGIN_CUT_OFF = _bare("pbs_iff: cannot connect to host", "auth: Failed to (?:send|receive) auth .*")
_PASSING = {
    ArrayTooLargeError: _own(
        "Array job exceeds server or queue size limit",
        "Bad Job Array Request MSG=Requested array size too large",
        "Queue does not allow job arrays",
    ),
    QueueFullError: _own("would exceed ", "Maximum number of jobs "),
    QueueClosedError: _own("Queue is not enabled", "Queue is currently not available"),
}
_ENDED_PARENT = _own("Invalid Job Dependency")
_BAD_OPTION = _own("(?:invalid|illegal) (?:option|-).*")
_FILTERED = _own("Your job has been administratively rejected")  # by Torque's submit filter
_HOOK_REFUSED = 15136 % 256  # how Pro's qsub exits after PBSE_HOOKERROR
# ssh fails with 255, and a shell with 126 or more. A script that refuses a job exits with 1 or 2.
_WRAPPER_CODES = range(1, 64)

NO_HISTORY = "not configured to maintain job history"
UNKNOWN = re.compile(r"Unknown (Job|Array) Id|nonexistent job id|Job has finished", re.IGNORECASE)
_OVER = re.compile(r"finished array subjob|invalid state for job - (COMPLETE|EXITING)", re.IGNORECASE)


def of_connection(reply: Reply, text: str | None = None) -> AnybatchError | None:
    """The error, if the command did not reach the server or was not let in. `text` replaces its stderr."""
    text = reply.stderr if text is None else text
    if (_DENIED.search(text) or _NO_LOGIN.search(text)) and not _LOGIN_CUT_OFF.search(text):
        return ConfigError(
            f"{reply.argv[0]} was refused: {reply.message.rstrip('.')}. Renew your login or ticket, and "
            "check that you may use this server and queue from this host"
        )
    if _OUTAGE.search(text) or _NO_CONNECTION.search(text):
        return UnavailableError(f"{reply.argv[0]} exited with {reply.returncode}: {reply.message}")
    return None


def of_query(reply: Reply, part: str | None = None) -> AnybatchError:
    """The error for a query that gave no result. `part` says what could not be read, if it did answer."""
    if error := of_connection(reply):
        return error
    if option := _BAD_OPTION.search(reply.stderr):
        return reply.unreadable(option[0])
    return reply.unreadable(part) if part else reply.unavailable()


def of_submit(reply: Reply, dialect: Dialect, prefix: Sequence[str]) -> AnybatchError:
    """The error for a `qsub` that printed no id."""
    if not reply.returncode:
        return reply.unavailable()
    # Leave out the usage text, which would crowd out the cause.
    text, *usage = re.split(r"(?m)^\s*usage:", reply.stderr)
    words = Reply(reply.argv, reply.returncode, reply.stdout, text).message or reply.message
    lines = re.findall(r"(?m)^\[?qsub: .*", text)
    connected = bool(lines) and not lines[-1].startswith("qsub: cannot connect to server ")
    if _FILTERED.search(text) or (connected and dialect is PRO and reply.returncode == _HOOK_REFUSED):
        return RejectedError(words)
    # qsub speaks last. Only after a failure to connect do the lines before that tell why.
    last = lines[-1] if connected else text
    if error := of_connection(reply, last):
        return error
    if _ENDED_PARENT.search(last):
        return UnavailableError(f"a job that this one waits for has just ended: {words}")
    own_code = not prefix or os.path.basename(prefix[0]) == "ssh"  # another prefix can fail with any code
    if not (lines or usage or (words and own_code and reply.returncode in _WRAPPER_CODES)):
        return reply.unavailable()
    kind = next((kind for kind, pattern in _PASSING.items() if pattern.search(last)), RejectedError)
    return kind(words)


def of_action(reply: Reply) -> AnybatchError | None:
    """The error for a command that acts on jobs, or `None` if it failed only for ones that have ended."""
    if not reply.returncode:
        return None
    program, text = reply.argv[0], reply.stderr
    lines = [line for line in text.splitlines() if line.startswith(f"{program}:")]
    if program != "qdel":  # an owner may always delete a job, but not, say, release an administrator's hold
        text = re.sub(r"(?m)^q[a-z]+: Unauthorized Request .*[0-9].*", "", text)
    if error := of_connection(reply, text):
        return error
    if not lines:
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
