"""Turn a failed command's messages into the right error.

An esub, a wrapper or a login banner can print anything. So a message counts only where LSF puts it: at the
start of a line, or after `name: `. The texts are those of `lsb.err.c` and `lib.err.c` in Volclava.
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


def _lsf_message(*messages: str) -> re.Pattern[str]:
    """Return a pattern for these messages, after the job, queue, user or function that they are about."""
    subject = r"(?:(?:\S+|\w+ <[^<>\n]*>|Failed in an LSF library call): )*"
    return re.compile(rf"^{subject}(?:{'|'.join(messages)})(?=[.:;(\r]| \.\.|$)", re.MULTILINE)


# Even "Job not submitted" does not prove that the server did nothing, when one of these comes with it.
_OUTAGE = _lsf_message(
    "Failed in an LSF library call",
    "(?:Master LIM|LIM|LSF) is down",
    "Cannot locate master LIM now, try later",
    r"(?:LSF daemon \(LIM\)|batch system daemon) not responding",
    "Cannot connect to LSF",
    "LSF is processing your request",
    "Batch system concurrent job query limit exceeded",
    "Connection (?:refused|reset by peer|timed out|is lost|refused by server)",
    "(?:Contacting batch daemon: )?Communication time ?out",
    "Timeout on connect call to server",
    "Server is not connected",
    "XDR (?:encode/decode|operation) error",
    "(?:Batch|LIM) protocol error",
    "(?:Master batch daemon|Slave batch daemon|Batch library) internal error",
    "Internal library error",
    "System call failed",
    "End of file",
    "Batch daemon cannot fork",
    "Cannot allocate memory",
    "Failed in sending/receiving a message",
    "Unable to contact execution host",
    "mbatchd did not handled this job",
)
_DENIED = _lsf_message(
    "User permission denied",
    "External authentication failed",
    "Request from (?:a )?non-LSF host rejected",
    "Operation permission denied by LIM",
    "Root job submission is disabled",
    r"Unable to open file lsf\.conf",
    "Bad configuration environment[^.\n]*",
)
_SSH_DENIED = re.compile(
    r"^(\S+: )?Permission denied \([\w,-]+\)\.|^Host key verification failed\.", re.MULTILINE
)
_SSH_DISCONNECTED = re.compile(r"^(ssh: |client_loop: |Connection (closed by|to \S+ closed))", re.MULTILINE)
_BAD_OPTION = re.compile(
    r"^Usage: b\w+|^b\w+: (illegal|invalid) option|is not a valid field name\.$", re.MULTILINE
)

# What bsub says.
_NOT_SUBMITTED = re.compile("Job not submitted|^Usage: bsub", re.MULTILINE)
_BSUB_USAGE = re.compile(r"^Usage: bsub.*(\n\s.*)*", re.MULTILINE)
_TEMPORARY_REFUSALS = {
    ArrayTooLargeError: _lsf_message("Job array index too large"),
    QueueFullError: _lsf_message(
        "Pending (?:job |slot |job slots? )threshold reached",
        "The destination queue has reached its job limit",
    ),
    QueueClosedError: _lsf_message("Queue has been closed", "No job Id can be used now"),
}
_BAD_CONDITION = re.compile(
    r"(^|: )(No matching job found|Dependency condition|Dependent arrays|Job array does not exist)"
)
# A script that refuses a job exits with 1 or 2. LSF's commands, a shell and ssh fail with 126 or more.
_WRAPPER_EXIT_CODES = range(1, 64)

# What bkill, bstop, bresume and bmod say. The job may have moved on since we listed it.
_DONE_OR_NOT_NEEDED = re.compile(
    r"(Parameters of job|Job) <[^<>]+>(: Operation is in progress| (is|are) being \w+| is not found"
    r"|: Job has (already finished|not started yet)|: No matching job found)|No matching job found"
)
_RETRYING = re.compile(r"Please wait ?\.\.\.|still trying")


def both_streams(reply: Reply) -> str:
    """Return stdout and then stderr. LSF and a site's scripts write their messages to either."""
    return f"{reply.stdout}\n{reply.stderr}"


def is_bad_usage(reply: Reply) -> bool:
    """Return True if the command does not know an option or a field that we gave it."""
    return reply.returncode != 0 and bool(_BAD_OPTION.search(reply.stderr))


def query_error(reply: Reply, unreadable: str | None = None) -> AnybatchError:
    """Return the error for a query that gave no result.

    Args:
        reply: Its answer.
        unreadable: What could not be read, if the scheduler did answer.
    """
    if error := _permission_error(reply, reply.stderr):
        return error
    if _is_outage(reply.stderr):
        return _outage_error(reply)
    if option := _BAD_OPTION.search(reply.stderr):
        return reply.unreadable(reply.stderr[: option.end()].splitlines()[-1])
    if unreadable:
        return reply.unreadable(unreadable)
    return reply.unavailable()


def says_not_submitted(reply: Reply) -> bool:
    """Return True if `bsub` itself says that it refused a job."""
    return bool(_NOT_SUBMITTED.search(both_streams(reply)))


def says_bad_condition(reply: Reply) -> bool:
    """Return True if `bsub` itself says that it refused a job because of the jobs named in `-w`."""
    return bool(_BAD_CONDITION.search(_refusal_line(reply)))


def submit_error(reply: Reply, prefix: Sequence[str], *, has_parents: bool) -> AnybatchError:
    """Return the error for a `bsub` that named no job."""
    # An esub explains itself on either stream, and a usage message only buries the cause.
    message = _one_line(reply, _BSUB_USAGE.sub("", both_streams(reply))) or reply.message

    if not says_not_submitted(reply):
        if error := _permission_error(reply, reply.stderr):
            return error
        if message and _wrapper_refused(reply, prefix):
            return _rejection(message, has_parents=has_parents)
        return reply.unavailable()

    line = _refusal_line(reply)
    if error := _permission_error(reply, line):
        return error
    if _OUTAGE.search(line):
        return _outage_error(reply)
    for error_class, pattern in _TEMPORARY_REFUSALS.items():
        if pattern.search(line):
            return error_class(message)
    return _rejection(message, has_parents=has_parents)


def check_action(reply: Reply, *, cancelling: bool = False) -> None:
    """Raise unless `bkill`, `bstop`, `bresume` or `bmod` did its work. It can fail and still have done it."""
    if reply.returncode == 0:
        return
    complaints = [line for line in reply.stderr.splitlines() if _is_complaint(line)]
    all_complaints = "\n".join(complaints)
    about_jobs = "\n".join(line for line in complaints if line.startswith("Job <"))

    # An owner may always cancel. Other actions can be denied for one job, as after an administrator's hold.
    if (cancelling or not about_jobs) and (error := _permission_error(reply, all_complaints)):
        raise error
    if _is_outage(all_complaints):
        raise query_error(reply)
    acknowledged = any(_DONE_OR_NOT_NEEDED.match(line) for line in both_streams(reply).splitlines())
    if acknowledged and not about_jobs:  # any other line is a login banner
        return
    if not complaints or not reply.stderr.endswith("\n"):  # silent, or cut short
        raise reply.unavailable()
    raise RejectedError(_one_line(reply, about_jobs or all_complaints))


def _is_complaint(line: str) -> bool:
    return bool(line.strip()) and not _DONE_OR_NOT_NEEDED.match(line) and not _RETRYING.search(line)


def _is_outage(text: str) -> bool:
    return bool(_OUTAGE.search(text) or _SSH_DISCONNECTED.search(text))


def _outage_error(reply: Reply) -> UnavailableError:
    """Unlike `Reply.unavailable`, this is a plain outage even after an exit with 0."""
    return UnavailableError(f"{reply.argv[0]} exited with {reply.returncode}: {reply.message}")


def _permission_error(reply: Reply, text: str) -> ConfigError | None:
    """Return an error if `text`, a part of the reply, says that the user is not let in."""
    ssh_denied = reply.prefix_failed and _SSH_DENIED.search(text)
    if not (_DENIED.search(text) or ssh_denied):
        return None
    return ConfigError(
        f"{reply.argv[0]} was refused: {_one_line(reply, text).rstrip('.')}. Renew your login or ticket, and "
        "check that you may use LSF from this host"
    )


def _wrapper_refused(reply: Reply, prefix: Sequence[str]) -> bool:
    """Return True if a failure in words that are not LSF's is a refusal by a site's wrapper of `bsub`."""
    if prefix and os.path.basename(prefix[0]) != "ssh":  # only ssh keeps its own failures apart
        return False
    return reply.returncode in _WRAPPER_EXIT_CODES and not _OUTAGE.search(reply.stderr)


def _rejection(message: str, *, has_parents: bool) -> RejectedError:
    # Here a site's words count too. At worst, the job is refused again when it is sent without -w.
    if has_parents and "depend" in message.lower():
        return UnknownParentError(message)
    return RejectedError(message)


def _refusal_line(reply: Reply) -> str:
    """Return the line in which `bsub` itself says why it refused, or `""` if an esub refused."""
    text = both_streams(reply)
    lines = [line for line in text.splitlines() if "Job not submitted" in line]
    if not lines or "Request aborted by esub" in text:
        return ""
    return lines[-1]


def _one_line(reply: Reply, text: str) -> str:
    """Return a part of the reply in the form of `Reply.message`."""
    return replace(reply, stdout="", stderr=text).message
