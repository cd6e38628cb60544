"""Which kind of failure an error of the library is.

The standard's codes say too little: libraries give a full queue, a closed one and a bad request the same
code, and call much an internal error. So each library's own messages come first. They must fill or start a
line, since a site's verifier or plugin can add any words.
"""

import re
from dataclasses import dataclass

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    UnavailableError,
    UnreadableError,
)

# By the number that the DRMAA standard gives each error.
NO_SESSION = 5
NO_SUCH_JOB = 18
WRONG_STATE = (19, 20, 21, 22)
STILL_OPEN = 23
NO_USAGE = 24
DENIED = 17
_NOT_AUTHORISED = 3
_BAD_CONTACT = (7, 8, 9)
_ALREADY_ACTIVE = 11
_BAD_REQUEST = (4, 13, 14, 15)
_TRY_LATER = 16
_NO_ANSWER = (1, 2, NO_SESSION, 6, 10, 12, _TRY_LATER, STILL_OPEN)


def _lines(*messages: str) -> re.Pattern[str]:
    return re.compile(rf"^(?:{'|'.join(messages)})\.? *$", re.MULTILINE)


def _slurm(*texts: str) -> str:
    """slurm-drmaa's message for a submission that failed with one of these texts of `slurm_strerror`."""
    return rf"slurm_submit_batch_job error(?: \(-?[0-9]+\))?: (?:{'|'.join(map(re.escape, texts))})"


def _lsf(*starts: str) -> str:
    """lsf-drmaa's message for a submission that failed in any way. It always has the code for a denial."""
    return rf"Submission failed: '(?:{'|'.join(starts)}).*"


_SLURM_LOGIN = (
    "Protocol authentication error",
    "Invalid authentication credential",
    "Authentication credential expired",
    "Incompatible versions of client and server code",
)
_MAY_NOT = _lines(
    # Grid Engine
    'denied: host ".*" is (?:not an?|no|neither) (?:submit|submit nor admin|admin) host',
    r"denied: client \(.*\) uses (?:\w+ )?GDI version .*",
    "denied: request for user .* does not match (?:Kerberos )?credentials .*",
    "failed to munge (?:en|de)code authinfo.*",
    "[ug]id mismatch between munge .*",
    "failed to extract authentication information",
    "commlib error: (?:access denied|ssl certificate error|.*certificate is expired).*",
    "job [0-9]+ rejected because authentication failed.*",
    r"job rejected: \S+ is not allowed to submit jobs",
    "job rejected: your (?:user|group) id [0-9]+ is lower than minimum .*",
    r"warning: \S+ (?:your )?job is not allowed to run in any queue",
    # slurm-drmaa
    _slurm(*_SLURM_LOGIN, "Access/permission denied", "Invalid user id"),
    rf"slurm_(?:load_jobs|update_job|terminate_job) error: (?:{'|'.join(_SLURM_LOGIN)}),job_id: .*",
    # pbs-drmaa
    "(?:PBS error: )?(?i:(?:invalid|expired) credential).*",
    # lsf-drmaa
    _lsf("User permission denied", "External authentication failed", "Request from (?:a )?non-LSF host"),
)
_NO_SETTINGS = _lines(
    "Please set the environment variable SGE_ROOT",
    "(?:SGE_ROOT|cell) directory .* doesn't exist",
    "could not get environment variable SGE_QMASTER_PORT or service .*",
)
# These come with the code for a denial.
_OUTAGE = _lines(
    "unable to (?:send message to|contact) qmaster using port .*",
    "failed (?:sending|receiving) gdi request.*",
    'request limit ".*" exceeded',
    _slurm("Slurm backup controller in standby mode"),
    _lsf(
        "Failed in an LSF library call",
        "(?:Master LIM|LIM|LSF) is down",
        "Cannot connect to LSF",
        "Connection refused",
        "(?:Contacting batch daemon: )?Communication time ?out",
        "Timeout on connect call",
    ),
)
_TOO_LARGE = _lines(
    "job rejected: [Yy]ou tr(?:y|ied) to submit a job with more than [0-9]+ tasks",
    _slurm("Invalid job array specification"),
    _lsf("Job array index too large"),
)
_FULL = _lines(
    "job rejected: [Oo]nly [0-9]+ jobs are allowed per (?:user|cluster).*",
    _slurm(
        "Resource temporarily unavailable",
        "Unable to create job record, try again",
        "MaxJobCount limit reached",
    ),
    "(?:PBS error: )?(?:would exceed .* limit|Maximum number of jobs already in ).*",
    _lsf("Pending (?:job |slot |job slots? )threshold reached"),
)
_CLOSED = _lines(
    "JSV temporarily rejected job",
    'got no response from JSV script ".*"',
    "job [0-9]+ was rejected (?:be)?cause it (?:can't|couldn't) be written.*",
    _slurm(
        "Required partition not available (inactive or drain)",
        "Partition in DOWN state",
        "System submissions disabled",
        "Required node not available (down, drained or reserved)",
        "Requested nodes are busy",
        "Requested reservation not usable now",
        "I/O error writing script/environment to file",
    ),
    "(?:PBS error: )?Queue is not enabled.*",
    _lsf("Queue has been closed"),
)

# Slurm has one error for every limit, and names the limit on stderr. So does a job_submit plugin its reason.
_SLURM_POLICY = _lines(_slurm("Job violates accounting/QOS policy") + ".*")
_SLURM_SUBMIT_LIMIT = _lines(
    "(?:Assoc|QOS)GrpSubmitJobsLimit|AssocMaxSubmitJobLimit|QOSMaxSubmitJobPerUserLimit|MaxSubmitJobsPerAccount"
)


@dataclass(frozen=True, slots=True)
class Failure:
    """An error of the library: its code, and its words."""

    code: int
    words: str

    @classmethod
    def of(cls, error: Exception) -> "Failure | None":
        """The package raises a bare `Exception` for some errors, but starts every message with `code N:`."""
        match = re.match(r"code ([0-9]{1,9}): ?(.*)", str(error), re.DOTALL)
        return cls(int(match[1]), match[2]) if match else None

    @property
    def message(self) -> str:
        return "DRMAA: " + "; ".join(
            " ".join(line.split()) for line in self.words.splitlines() if line.strip()
        )


def code_of(error: Exception) -> int | None:
    failure = Failure.of(error)
    return failure.code if failure else None


def of_query(failure: Failure) -> AnybatchError:
    """The error for a call that starts a session or asks about a job."""
    if error := _to_mend(failure):
        return error
    if failure.code in _NO_ANSWER or _OUTAGE.search(failure.words):
        return UnavailableError(failure.message)
    if failure.code == DENIED:
        return ConfigError(f"{failure.message}: ask the cluster's administrators for access")
    return UnreadableError(f"{failure.message} (code {failure.code}, which makes no sense here)")


def of_control(failure: Failure) -> AnybatchError:
    """The error for a cancel, hold or release."""
    if failure.code == DENIED and not (_to_mend(failure) or _OUTAGE.search(failure.words)):
        return RejectedError(failure.message)
    return of_query(failure)


def of_submit(failure: Failure, size: int, logged: str = "") -> AnybatchError:
    """The error for a submission of `size` jobs. `logged` holds the errors that Slurm printed meanwhile."""
    words = failure.words
    message = Failure(failure.code, f"{logged}\n{words}").message
    if size > 1 and _TOO_LARGE.search(words):
        return ArrayTooLargeError(message)
    if _FULL.search(words):
        return QueueFullError(message)
    if _CLOSED.search(words):
        return QueueClosedError(message)
    if _SLURM_POLICY.search(words):
        return (
            QueueFullError(message)
            if _SLURM_SUBMIT_LIMIT.search(logged) or not logged
            else RejectedError(message)
        )
    if _to_mend(failure) or _OUTAGE.search(words):
        return of_query(failure)
    if failure.code == _TRY_LATER:
        return QueueFullError(message)
    if failure.code in (*_BAD_REQUEST, DENIED, NO_SUCH_JOB):
        return RejectedError(message)
    return of_query(failure)


def _to_mend(failure: Failure) -> ConfigError | None:
    if failure.code == _ALREADY_ACTIVE:
        return ConfigError(
            "DRMAA: this program has a session of its own, and a process can hold only one: close it first"
        )
    if failure.code in _BAD_CONTACT:
        return ConfigError(f"{failure.message}: set contact under [backends.drmaa]")
    if _NO_SETTINGS.search(failure.words):
        return ConfigError(f"{failure.message}: load the cluster's settings.sh")
    if failure.code == _NOT_AUTHORISED or _MAY_NOT.search(failure.words):
        return ConfigError(
            f"{failure.message}: use a submit host, renew your credentials, or ask the site for access"
        )
    return None
