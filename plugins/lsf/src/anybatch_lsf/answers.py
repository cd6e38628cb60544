"""What the messages that all of LSF's commands share mean.

An esub, a wrapper or a login banner can print anything. So a message counts only where LSF puts it: at the
start of a line, or after `name: `. The texts are those of `lsb.err.c` and `lib.err.c` in Volclava.
"""

import re

from anybatch import AnybatchError, ConfigError, RejectedError, Reply, UnavailableError


def own(*messages: str) -> re.Pattern[str]:
    """Finds one of LSF's messages, after the job, queue, user or function that it is about."""
    subject = r"(?:(?:\S+|\w+ <[^<>\n]*>|Failed in an LSF library call): )*"
    return re.compile(rf"^{subject}(?:{'|'.join(messages)})(?=[.:;(\r]| \.\.|$)", re.M)


# Even "Job not submitted" does not prove that the server did nothing, when one of these comes with it.
OUTAGE = own(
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
_DENIED = own(
    "User permission denied",
    "External authentication failed",
    "Request from (?:a )?non-LSF host rejected",
    "Operation permission denied by LIM",
    "Root job submission is disabled",
    r"Unable to open file lsf\.conf",
    "Bad configuration environment[^.\n]*",
)
_SSH_DENIED = re.compile(r"^(\S+: )?Permission denied \([\w,-]+\)\.|^Host key verification failed\.", re.M)
_SSH_BROKE = re.compile(r"^(ssh: |client_loop: |Connection (closed by|to \S+ closed))", re.M)
_BAD_OPTION = re.compile(r"^Usage: b\w+|^b\w+: (illegal|invalid) option|is not a valid field name\.$", re.M)

# The job may have moved on between our look at it and the command.
_SETTLED = re.compile(
    r"(Parameters of job|Job) <[^<>]+>(: Operation is in progress| (is|are) being \w+| is not found"
    r"|: Job has (already finished|not started yet)|: No matching job found)|No matching job found"
)
_RETRY = re.compile(r"Please wait ?\.\.\.|still trying")


def words(reply: Reply, text: str) -> str:
    """This part of a reply, as one line for a message."""
    return Reply(reply.argv, reply.returncode, "", text).message


def denial(reply: Reply, text: str) -> ConfigError | None:
    """The error, if this part of a reply says "you may not"."""
    if not (_DENIED.search(text) or (reply.returncode == 255 and _SSH_DENIED.search(text))):
        return None
    return ConfigError(
        f"{reply.argv[0]} was refused: {words(reply, text).rstrip('.')}. Renew your login or ticket, and "
        "check that you may use LSF from this host"
    )


def is_bad_usage(reply: Reply) -> bool:
    """Whether the command does not take an option or a field of ours."""
    return bool(reply.returncode and _BAD_OPTION.search(reply.stderr))


def failure(reply: Reply, part: str | None = None) -> AnybatchError:
    """The error for a query that gave no result. `part` says what could not be read, if it did answer."""
    if error := denial(reply, reply.stderr):
        return error
    if OUTAGE.search(reply.stderr) or _SSH_BROKE.search(reply.stderr):
        return UnavailableError(f"{reply.argv[0]} exited with {reply.returncode}: {reply.message}")
    if option := _BAD_OPTION.search(reply.stderr):
        return reply.unreadable(reply.stderr[: option.end()].splitlines()[-1])
    return reply.unreadable(part) if part else reply.unavailable()


def check_action(reply: Reply, *, cancelling: bool = False) -> None:
    """Raise unless `bkill`, `bstop`, `bresume` or `bmod` did its work. The exit status does not tell."""
    if reply.returncode == 0:
        return
    settled = any(_SETTLED.match(line) for line in f"{reply.stdout}\n{reply.stderr}".splitlines())
    others = [line for line in reply.stderr.splitlines() if line.strip() and not _SETTLED.match(line)]
    faults = [line for line in others if not _RETRY.search(line)]
    text, refused = "\n".join(faults), "\n".join(line for line in faults if line.startswith("Job <"))
    # An owner may always cancel. Other actions can be denied for one job, as after an administrator's hold.
    if (cancelling or not refused) and (error := denial(reply, text)):
        raise error
    if OUTAGE.search(text) or _SSH_BROKE.search(text):
        raise failure(reply)
    if settled and not refused:  # any other line is a login banner
        return
    if not faults or not reply.stderr.endswith("\n"):
        raise reply.unavailable()
    raise RejectedError(words(reply, refused or text))
