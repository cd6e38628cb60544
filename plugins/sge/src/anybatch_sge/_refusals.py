"""Tells why qsub did not take a job. As in `_errors`, only whole lines in Grid Engine's words count."""

import re
from dataclasses import replace

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    Batch,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    Reply,
    UnknownParentError,
)
from anybatch_sge import _errors
from anybatch_sge._errors import message_pattern

_TRY_LATER = 25  # qsub's exit status
_FIRST_SHELL_STATUS = 126  # from here on: the program did not start, or was killed

# What the master or a JSV said. A JSV's log lines and a wrapper's words lie outside it.
_REFUSAL = re.compile(r"^Unable to run job: (.*?)^Exiting\.", re.MULTILINE | re.DOTALL)
# qsub gave up before it looked at the job. Open Cluster Scheduler cuts the cause off at 100 characters.
_NOT_SET_UP = re.compile(r"^Unable to initialize environment because of error: ", re.MULTILINE)
_FROM_QSUB = re.compile(r"^(?:Unable to (?:run job|read script)|qsub:|ERROR!)", re.MULTILINE)
_SUBMITTED = message_pattern(r'Your job(?:-array)? [0-9]\S* \(".*"\) has been submitted')
_NO_QUEUE = message_pattern("no suitable queues")
# Refusals that will pass.
_TEMPORARY: dict[type[AnybatchError], re.Pattern[str]] = {
    ArrayTooLargeError: message_pattern(
        "job rejected: [Yy]ou tr(?:y|ied) to submit a job with more than [0-9]+ tasks"
    ),
    QueueFullError: message_pattern("job rejected: [Oo]nly [0-9]+ jobs are allowed per (?:user|cluster).*"),
    QueueClosedError: message_pattern(
        "JSV temporarily rejected job",
        'got no response from JSV script ".*"',
        "job [0-9]+ was rejected (?:be)?cause it (?:can't|couldn't) be written.*",
    ),
}

# The reasons that `qsub -w v` gives, one to a line.
_NO_SLOTS = re.compile(
    r"^(?:Unable to run job: )?Job [0-9]+ .*?(cannot run .*because it "
    r'(?:offers only \w\w:slots=0(?:\.0*)?|exceeds limit ".*" in rule ".*"))\r?$',
    re.MULTILINE,
)
_UNKNOWN_RESOURCE = re.compile(r"because job requests unknown resource \((\S+)\)")


def submit_error(reply: Reply, batch: Batch) -> AnybatchError:
    """Return the error for a qsub that exited with anything but 0."""
    refusal = _refusal_text(reply)
    if _SUBMITTED.search(refusal):
        return reply.unavailable()  # a user whom no queue admits gets an error, and the job is queued anyway
    # A JSV's log lines, on stdout, often hold the reason.
    message = replace(reply, stderr=f"{reply.stdout}\n{reply.stderr}").message.replace("; Exiting.", "")
    for error_class, pattern in _TEMPORARY.items():
        if pattern.search(refusal):
            return error_class(message)
    if error := _errors.denial(reply) or _errors.outage(reply):
        return error
    is_cut_off = not (reply.stderr or reply.stdout).endswith("\n")
    if reply.returncode >= _FIRST_SHELL_STATUS or is_cut_off:
        return reply.unavailable()
    if _NOT_SET_UP.search(refusal):
        return ConfigError(
            f"{message}: load the cluster's settings.sh, and check that qsub works on this host"
        )
    if reply.returncode == _TRY_LATER and is_from_qsub(reply):
        return QueueClosedError(message)
    # Such as "could not create array dependence". A site's own words about dependencies count too: a
    # mistake only delays the refusal until the parents have ended.
    if batch.after and "depend" in message.lower():
        return UnknownParentError(message)
    if _NO_QUEUE.search(refusal):
        return RejectedError(
            f"{message}: no queue can ever run this request. "
            "To let it wait, set verify = false under [backends.sge]"
        )
    return RejectedError(message)


def is_explicit(reply: Reply) -> bool:
    """Return whether qsub says "Unable to run job", so that no number in its output is a job's."""
    return reply.returncode != 0 and bool(_REFUSAL.search(reply.stderr))


def is_from_qsub(reply: Reply) -> bool:
    """Return whether qsub itself explains its failure, rather than a wrapper or the command prefix."""
    return bool(_FROM_QSUB.search(_errors.output(reply)))


def cannot_pair(reply: Reply) -> bool:
    """Return whether the job was refused for its `-hold_jid_ad`."""
    return reply.returncode != 0 and "-hold_jid_ad" in _refusal_text(reply)


def no_suitable_queue(reply: Reply) -> bool:
    """Return whether `-w e` alone stopped the job."""
    return (
        reply.returncode != 0 and bool(_NO_QUEUE.search(_refusal_text(reply))) and not _errors.denial(reply)
    )


def why_no_slots(trial: Reply) -> str | None:
    """Return why `-w v` finds no slot even for the smallest job, if that is because slots are set to 0."""
    match = _NO_SLOTS.search(trial.stderr)
    if not match or "'forced' resource" in trial.stderr:  # the trial leaves out what the job would request
        return None
    return _errors.printable(match[1])


def misses_default_resource(trial: Reply) -> bool:
    """Return whether `-w v` misses a resource that the site adds to every job. It sees no load values."""
    return bool(_UNKNOWN_RESOURCE.search(trial.stderr))


def _refusal_text(reply: Reply) -> str:
    match = _REFUSAL.search(reply.stderr)
    return match[1] if match else _errors.output(reply)
