"""From the answer of `qsub` to ids, or to the reason why there are none."""

import re
from dataclasses import replace

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    Reply,
)
from anybatch_sge import _answers
from anybatch_sge._answers import own

_TRY_LATER = 25  # qsub's exit status
_NOT_RUN = 126  # from here on, a status is a shell's: the program did not start, or was killed

# What the master or a JSV said. A JSV's log lines and a wrapper's words lie outside it.
_REFUSAL = re.compile(r"^Unable to run job: (.*?)^Exiting\.", re.MULTILINE | re.DOTALL)
# qsub gave up before it looked at the job. Open Cluster Scheduler cuts the cause off at 100 characters.
_NOT_SET_UP = re.compile(r"^Unable to initialize environment because of error: ", re.MULTILINE)
_TAKEN = own(r'Your job(?:-array)? [0-9]\S* \(".*"\) has been submitted')
_NO_QUEUE = own("no suitable queues")
_PASSING: dict[type[AnybatchError], re.Pattern[str]] = {
    ArrayTooLargeError: own("job rejected: [Yy]ou tr(?:y|ied) to submit a job with more than [0-9]+ tasks"),
    QueueFullError: own("job rejected: [Oo]nly [0-9]+ jobs are allowed per (?:user|cluster).*"),
    QueueClosedError: own(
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
_NOT_OFFERED = re.compile(r"because job requests unknown resource \((\S+)\)")


def element_ids(number: str, size: int) -> list[str]:
    return [number] if size == 1 else [f"{number}.{task}" for task in range(1, size + 1)]


def parse_ids(reply: Reply, size: int) -> list[str]:
    if reply.returncode and _REFUSAL.search(reply.stderr):
        raise _refusal(reply)
    tasks = rf"\.1-{size}:1" if size > 1 else r"(?:\.1-1:1)?"
    # A banner or a site's verification script may print a number too, and the start of an id is another
    # job's. So it must be the only one, in an answer that is whole. Otherwise `find` tells by the name.
    numbers = set(re.findall(rf"(?m)^([0-9]+){tasks}\r?$", reply.stdout))
    if len(numbers) == 1 and not reply.returncode and reply.stdout.endswith("\n"):
        return element_ids(numbers.pop(), size)
    if numbers or not reply.returncode:
        raise reply.unavailable() if reply.returncode else reply.unreadable(reply.stdout)
    raise _refusal(reply)


def is_from_qsub(reply: Reply) -> bool:
    """Whether qsub itself explains its failure, rather than a wrapper or the command prefix."""
    return bool(
        re.search(r"(?m)^(?:Unable to (?:run job|read script)|qsub:|ERROR!)", _answers.text_of(reply))
    )


def cannot_pair(reply: Reply) -> bool:
    """Whether the job was refused for its `-hold_jid_ad`."""
    return bool(reply.returncode and "-hold_jid_ad" in _said(reply))


def no_suitable_queue(reply: Reply) -> bool:
    """Whether `-w e` alone stopped the job."""
    return bool(reply.returncode and _NO_QUEUE.search(_said(reply)) and not _answers.denial(reply))


def closed_for(trial: Reply) -> str | None:
    """Why `-w v` finds no slot even for the smallest job, if that is because slots are set to none."""
    match = _NO_SLOTS.search(trial.stderr)
    if not match or "'forced' resource" in trial.stderr:  # the trial leaves out what the job would request
        return None
    return _answers.printable(match[1])


def lacks_a_default(trial: Reply) -> bool:
    """Whether `-w v` misses a resource that the site adds to every job. It does not see load values."""
    return bool(_NOT_OFFERED.search(trial.stderr))


def _said(reply: Reply) -> str:
    refusal = _REFUSAL.search(reply.stderr)
    return refusal[1] if refusal else _answers.text_of(reply)


def _refusal(reply: Reply) -> AnybatchError:
    said = _said(reply)
    if _TAKEN.search(said):  # a user whom no queue admits gets an error, and the job is queued all the same
        return reply.unavailable()
    # A JSV's log lines, on stdout, often hold the reason.
    words = replace(reply, stderr=f"{reply.stdout}\n{reply.stderr}").message.replace("; Exiting.", "")
    for kind, pattern in _PASSING.items():
        if pattern.search(said):
            return kind(words)
    if error := _answers.denial(reply) or _answers.outage(reply):
        return error
    if reply.returncode >= _NOT_RUN or not (reply.stderr or reply.stdout).endswith("\n"):
        return reply.unavailable()
    if _NOT_SET_UP.search(said):
        return ConfigError(f"{words}: load the cluster's settings.sh, and check that qsub works on this host")
    if reply.returncode == _TRY_LATER and is_from_qsub(reply):
        return QueueClosedError(words)
    if _NO_QUEUE.search(said):
        words += (
            ": no queue can ever run this request. To let it wait, set verify = false under [backends.sge]"
        )
    return RejectedError(words)
