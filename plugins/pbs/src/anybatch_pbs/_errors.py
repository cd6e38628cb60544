"""Turn a failed command's messages into the right error.

A hook, a wrapper or a login banner can print anything, so a message counts only where PBS puts it. The texts
are those of `pbs_messages.c` in OpenPBS, `pbs_error_db.h` in Torque, and `cnt2server.c` in both.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    Reply,
    UnavailableError,
    UnknownParentError,
)
from anybatch_pbs._dialects import PRO, Dialect


def _command_says(*messages: str) -> re.Pattern[str]:
    """Return a pattern for a line in which a command gives one of these messages after its own name."""
    start = r"^q[a-z]+: (?:submit error \(|Error \(\d+ - )? ?"
    return re.compile(f"{start}(?:{'|'.join(messages)})", re.MULTILINE)


def _whole_line(*lines: str) -> re.Pattern[str]:
    """Return a pattern for these lines, which PBS's library or ssh prints without the command's name."""
    return re.compile(rf"^(?:{'|'.join(lines)})\.?\r?$", re.MULTILINE)


_OUTAGE = _command_says(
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
_NO_CONNECTION = _whole_line(
    "Connection (?:refused|timed out|reset by peer)",
    "No route to host|Broken pipe",
    "(?:Communication|protocol|System call) failure",
    "Too many open connections",
    r"Couldn't connect to cluster: \S+",
    r"Unable to communicate with \S+",
    "Cannot connect to (?:default|specified) server host .*",
    "ssh: .*|client_loop: .*|Connection closed by .*",
)
_DENIED = _command_says(
    "Unauthorized Request",
    "Access from host not allowed",
    "Expired credential",
    "Invalid credential MSG=.*(?:[Mm]unge|not authorized)",
    "Bad [UG]ID for job execution",
    "munge executable not found",
)
_LOGIN_FAILED = _whole_line(
    "No Permission",
    "auth: (?:MUNGE user-auth|Failed to load munge|User credentials|auth_process_handshake_data).*",
    "munge_encode failed: .*|ERROR: +cannot find munge executable",
    r"(?:\S+: )?Permission denied \([\w,-]+\)|Host key verification failed",
)
# Pro follows these with "No Permission", though its helper only failed to reach the server.
_LOGIN_UNREACHABLE = _whole_line(
    "pbs_iff: cannot connect to host", "auth: Failed to (?:send|receive) auth .*"
)
_TEMPORARY_REFUSALS = {
    ArrayTooLargeError: _command_says(
        "Array job exceeds server or queue size limit",
        "Bad Job Array Request MSG=Requested array size too large",
        "Queue does not allow job arrays",
    ),
    QueueFullError: _command_says("would exceed ", "Maximum number of jobs "),
    QueueClosedError: _command_says("Queue is not enabled", "Queue is currently not available"),
}
_ENDED_PARENT = _command_says("Invalid Job Dependency")
_BAD_OPTION = _command_says("(?:invalid|illegal) (?:option|-).*")
_SUBMIT_FILTER_REFUSED = _command_says("Your job has been administratively rejected")  # Torque
_PBSE_HOOKERROR = 15136
_HOOK_REFUSED_EXIT_CODE = _PBSE_HOOKERROR % 256  # Pro's qsub exits with the error's number
# A script that refuses a job exits with 1 or 2. A shell and ssh fail with 126 or more.
_WRAPPER_EXIT_CODES = range(1, 64)
_USAGE = re.compile(r"^\s*usage:", re.MULTILINE)
_QSUB_LINE = re.compile(r"^\[?qsub: .*", re.MULTILINE)

_UNKNOWN_JOB = re.compile(r"Unknown (Job|Array) Id|nonexistent job id|Job has finished", re.IGNORECASE)
_JOB_HAS_ENDED = re.compile(
    r"finished array subjob|invalid state for job - (COMPLETE|EXITING)", re.IGNORECASE
)
_DENIED_FOR_ONE_JOB = re.compile(r"^q[a-z]+: Unauthorized Request .*[0-9].*", re.MULTILINE)


def says_no_history(reply: Reply) -> bool:
    """Return True if Pro refuses `-x` because its server keeps no history."""
    return "not configured to maintain job history" in reply.stderr


def says_unknown_job(line: str) -> bool:
    return bool(_UNKNOWN_JOB.search(line))


def connection_error(reply: Reply, text: str) -> AnybatchError | None:
    """Return an error if `text`, from the reply, says that the server was not reached or denied the user."""
    denied = _DENIED.search(text) or _LOGIN_FAILED.search(text)
    if denied and not _LOGIN_UNREACHABLE.search(text):
        return ConfigError(
            f"{reply.argv[0]} was refused: {reply.message.rstrip('.')}. Renew your login or ticket, and "
            "check that you may use this server and queue from this host"
        )
    if _OUTAGE.search(text) or _NO_CONNECTION.search(text):
        return UnavailableError(f"{reply.argv[0]} exited with {reply.returncode}: {reply.message}")
    return None


def query_error(reply: Reply, unreadable: str | None = None) -> AnybatchError:
    """Return the error for a query that gave no result.

    Args:
        reply: Its answer.
        unreadable: What could not be read, if the scheduler did answer.
    """
    if error := connection_error(reply, reply.stderr):
        return error
    if option := _BAD_OPTION.search(reply.stderr):
        return reply.unreadable(option[0])
    if unreadable:
        return reply.unreadable(unreadable)
    return reply.unavailable()


def submit_error(
    reply: Reply, dialect: Dialect, prefix: Sequence[str], *, has_parents: bool
) -> AnybatchError:
    """Return the error for a `qsub` that printed no id."""
    if reply.returncode == 0:
        return reply.unavailable()
    # Leave out the usage text, which would crowd out the cause.
    usage = _USAGE.search(reply.stderr)
    stderr = reply.stderr[: usage.start()] if usage else reply.stderr
    message = replace(reply, stderr=stderr).message or reply.message

    qsub_lines = _QSUB_LINE.findall(stderr)
    connected = bool(qsub_lines) and not qsub_lines[-1].startswith("qsub: cannot connect to server ")
    hook_refused = connected and dialect is PRO and reply.returncode == _HOOK_REFUSED_EXIT_CODE
    if hook_refused or _SUBMIT_FILTER_REFUSED.search(stderr):
        return _rejection(message, has_parents=has_parents)

    # qsub speaks last. Only after a failure to connect do the lines before that tell why.
    cause = qsub_lines[-1] if connected else stderr
    if error := connection_error(reply, cause):
        return error
    if _ENDED_PARENT.search(cause):
        return UnavailableError(f"a job that this one waits for has just ended: {message}")
    if not (qsub_lines or usage or _wrapper_refused(reply, prefix)):
        return reply.unavailable()
    for error_class, pattern in _TEMPORARY_REFUSALS.items():
        if pattern.search(cause):
            return error_class(message)
    return _rejection(message, has_parents=has_parents)


def action_error(reply: Reply) -> AnybatchError | None:
    """Return the error for a command that acts on jobs, or `None` if it failed only for ended ones."""
    if reply.returncode == 0:
        return None
    program = reply.argv[0]
    # An owner may always delete a job. Other actions can be denied for one, as for an administrator's hold.
    about_login = reply.stderr if program == "qdel" else _DENIED_FOR_ONE_JOB.sub("", reply.stderr)
    if error := connection_error(reply, about_login):
        return error
    own_lines = [line for line in reply.stderr.splitlines() if line.startswith(f"{program}:")]
    if not own_lines:
        return reply.unavailable()
    refusals = [line for line in own_lines if not _says_too_late(line, program)]
    if not refusals:
        return None
    return RejectedError(replace(reply, stderr="\n".join(refusals)).message)


def _says_too_late(line: str, program: str) -> bool:
    """Return True if the line is about a job that has ended, or is ending."""
    if program == "qdel" and "invalid for state" in line:  # Pro, for a job that is exiting
        return True
    return says_unknown_job(line) or bool(_JOB_HAS_ENDED.search(line))


def _wrapper_refused(reply: Reply, prefix: Sequence[str]) -> bool:
    """Return True if a failure in words that are not PBS's is a refusal by a site's wrapper of `qsub`."""
    if prefix and os.path.basename(prefix[0]) != "ssh":  # only ssh keeps its own failures apart
        return False
    return reply.returncode in _WRAPPER_EXIT_CODES and bool(reply.message)


def _rejection(message: str, *, has_parents: bool) -> RejectedError:
    # Here a site's words count too. At worst, the job is refused again when it is sent without -W depend.
    if has_parents and "depend" in message.lower():
        return UnknownParentError(message)
    return RejectedError(message)
