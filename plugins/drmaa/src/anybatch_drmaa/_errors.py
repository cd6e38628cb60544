"""Which kind of failure an error of the library is.

The standard's codes say too little: libraries give a full queue, a closed one and a bad request the same
code, and call much an internal error. So each library's own messages come first. They must fill or start a
line, since a site's verifier or plugin can add any words.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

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


class Code(IntEnum):
    """The standard's error codes, by their names after `DRMAA_ERRNO_`."""

    INTERNAL_ERROR = 1
    DRM_COMMUNICATION_FAILURE = 2
    AUTH_FAILURE = 3
    INVALID_ARGUMENT = 4
    NO_ACTIVE_SESSION = 5
    NO_MEMORY = 6
    INVALID_CONTACT_STRING = 7
    DEFAULT_CONTACT_STRING_ERROR = 8
    NO_DEFAULT_CONTACT_STRING_SELECTED = 9
    DRMS_INIT_FAILED = 10
    ALREADY_ACTIVE_SESSION = 11
    DRMS_EXIT_ERROR = 12
    INVALID_ATTRIBUTE_FORMAT = 13
    INVALID_ATTRIBUTE_VALUE = 14
    CONFLICTING_ATTRIBUTE_VALUES = 15
    TRY_LATER = 16
    DENIED_BY_DRM = 17
    INVALID_JOB = 18
    RESUME_INCONSISTENT_STATE = 19
    SUSPEND_INCONSISTENT_STATE = 20
    HOLD_INCONSISTENT_STATE = 21
    RELEASE_INCONSISTENT_STATE = 22
    EXIT_TIMEOUT = 23
    NO_RUSAGE = 24


INCONSISTENT_STATE = (
    Code.RESUME_INCONSISTENT_STATE,
    Code.SUSPEND_INCONSISTENT_STATE,
    Code.HOLD_INCONSISTENT_STATE,
    Code.RELEASE_INCONSISTENT_STATE,
)
_BAD_CONTACT = (
    Code.INVALID_CONTACT_STRING,
    Code.DEFAULT_CONTACT_STRING_ERROR,
    Code.NO_DEFAULT_CONTACT_STRING_SELECTED,
)
_JOB_REFUSED = (
    Code.INVALID_ARGUMENT,
    Code.INVALID_ATTRIBUTE_FORMAT,
    Code.INVALID_ATTRIBUTE_VALUE,
    Code.CONFLICTING_ATTRIBUTE_VALUES,
    Code.DENIED_BY_DRM,
    Code.INVALID_JOB,
)
_NO_ANSWER = (
    Code.INTERNAL_ERROR,
    Code.DRM_COMMUNICATION_FAILURE,
    Code.NO_ACTIVE_SESSION,
    Code.NO_MEMORY,
    Code.DRMS_INIT_FAILED,
    Code.DRMS_EXIT_ERROR,
    Code.TRY_LATER,
    Code.EXIT_TIMEOUT,
)


def _whole_lines(*messages: str) -> re.Pattern[str]:
    """Return a pattern for a line that holds one of these and nothing else, but for a full stop."""
    return re.compile(rf"^(?:{'|'.join(messages)})\.? *$", re.MULTILINE)


def _slurm_message(*texts: str) -> str:
    """Return a pattern for slurm-drmaa's failed submission, with one of these texts of `slurm_strerror`."""
    return rf"slurm_submit_batch_job error(?: \(-?[0-9]+\))?: (?:{'|'.join(map(re.escape, texts))})"


def _lsf_message(*starts: str) -> str:
    """Return a pattern for lsf-drmaa's failed submission, which always has the code for a denial."""
    return rf"Submission failed: '(?:{'|'.join(starts)}).*"


_SLURM_LOGIN = (
    "Protocol authentication error",
    "Invalid authentication credential",
    "Authentication credential expired",
    "Incompatible versions of client and server code",
)
_NOT_AUTHORISED = _whole_lines(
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
    _slurm_message(*_SLURM_LOGIN, "Access/permission denied", "Invalid user id"),
    rf"slurm_(?:load_jobs|update_job|terminate_job) error: (?:{'|'.join(_SLURM_LOGIN)}),job_id: .*",
    # pbs-drmaa
    "(?:PBS error: )?(?i:(?:invalid|expired) credential).*",
    # lsf-drmaa
    _lsf_message(
        "User permission denied", "External authentication failed", "Request from (?:a )?non-LSF host"
    ),
)
_NO_SETTINGS = _whole_lines(
    "Please set the environment variable SGE_ROOT",
    "(?:SGE_ROOT|cell) directory .* doesn't exist",
    "could not get environment variable SGE_QMASTER_PORT or service .*",
)
# These come with the code for a denial.
_OUTAGE = _whole_lines(
    "unable to (?:send message to|contact) qmaster using port .*",
    "failed (?:sending|receiving) gdi request.*",
    'request limit ".*" exceeded',
    _slurm_message("Slurm backup controller in standby mode"),
    _lsf_message(
        "Failed in an LSF library call",
        "(?:Master LIM|LIM|LSF) is down",
        "Cannot connect to LSF",
        "Connection refused",
        "(?:Contacting batch daemon: )?Communication time ?out",
        "Timeout on connect call",
    ),
)
_TOO_LARGE = _whole_lines(
    "job rejected: [Yy]ou tr(?:y|ied) to submit a job with more than [0-9]+ tasks",
    _slurm_message("Invalid job array specification"),
    _lsf_message("Job array index too large"),
)
_QUEUE_FULL = _whole_lines(
    "job rejected: [Oo]nly [0-9]+ jobs are allowed per (?:user|cluster).*",
    _slurm_message(
        "Resource temporarily unavailable",
        "Unable to create job record, try again",
        "MaxJobCount limit reached",
    ),
    "(?:PBS error: )?(?:would exceed .* limit|Maximum number of jobs already in ).*",
    _lsf_message("Pending (?:job |slot |job slots? )threshold reached"),
)
_QUEUE_CLOSED = _whole_lines(
    "JSV temporarily rejected job",
    'got no response from JSV script ".*"',
    "job [0-9]+ was rejected (?:be)?cause it (?:can't|couldn't) be written.*",
    _slurm_message(
        "Required partition not available (inactive or drain)",
        "Partition in DOWN state",
        "System submissions disabled",
        "Required node not available (down, drained or reserved)",
        "Requested nodes are busy",
        "Requested reservation not usable now",
        "I/O error writing script/environment to file",
    ),
    "(?:PBS error: )?Queue is not enabled.*",
    _lsf_message("Queue has been closed"),
)

# Slurm has one error for every limit, and names the limit on stderr. So does a job_submit plugin its reason.
_SLURM_POLICY = _whole_lines(_slurm_message("Job violates accounting/QOS policy") + ".*")
_SLURM_SUBMIT_LIMIT = _whole_lines(
    "(?:Assoc|QOS)GrpSubmitJobsLimit|AssocMaxSubmitJobLimit|QOSMaxSubmitJobPerUserLimit|MaxSubmitJobsPerAccount"
)


@dataclass(frozen=True, slots=True)
class Failure:
    """An error of the library. `code` is usually a `Code`."""

    code: int
    text: str

    @classmethod
    def of(cls, error: Exception) -> "Failure | None":
        """Read an exception of the `drmaa` package, or return `None` for any other.

        The package raises a bare `Exception` for some errors, but starts every message with `code N:`.
        """
        match = re.match(r"code (?P<code>[0-9]{1,9}): ?(?P<text>.*)", str(error), re.DOTALL)
        return cls(int(match["code"]), match["text"]) if match else None

    def exception(self) -> Exception:
        """Return the exception that the package would raise for it."""
        return Exception(f"code {self.code:d}: {self.text}")

    @property
    def message(self) -> str:
        """The text on one line, for the user."""
        lines = [" ".join(line.split()) for line in self.text.splitlines() if line.strip()]
        return "DRMAA: " + "; ".join(lines)


def code_of(error: Exception) -> int | None:
    """Return the code in an exception of the `drmaa` package."""
    failure = Failure.of(error)
    return failure.code if failure else None


@contextlib.contextmanager
def translated() -> Iterator[None]:
    """Turn the package's exceptions in the block into anybatch's, as for a query."""
    try:
        yield
    except AnybatchError:
        raise
    except ValueError as error:  # bytes that are not UTF-8, or usage that the package cannot split
        raise UnreadableError(f"the DRMAA library gave an answer that cannot be read: {error}") from None
    except Exception as error:
        if failure := Failure.of(error):
            raise query_error(failure) from None
        raise


def query_error(failure: Failure) -> AnybatchError:
    """Return the error for a call that starts a session or asks about a job."""
    if error := _config_error(failure):
        return error
    if failure.code in _NO_ANSWER or _OUTAGE.search(failure.text):
        return UnavailableError(failure.message)
    if failure.code == Code.DENIED_BY_DRM:
        return ConfigError(f"{failure.message}: ask the cluster's administrators for access")
    return UnreadableError(f"{failure.message} (code {failure.code}, which makes no sense here)")


def control_error(failure: Failure) -> AnybatchError:
    """Return the error for a cancel, hold or release."""
    if failure.code == Code.DENIED_BY_DRM and not _affects_any_call(failure):
        return RejectedError(failure.message)
    return query_error(failure)


def submit_error(failure: Failure, size: int, slurm_errors: str) -> AnybatchError:
    """Return the error for a submission of `size` jobs, during which Slurm printed `slurm_errors`."""
    message = Failure(failure.code, f"{slurm_errors}\n{failure.text}").message
    if size > 1 and _TOO_LARGE.search(failure.text):
        return ArrayTooLargeError(message)
    if _QUEUE_FULL.search(failure.text):
        return QueueFullError(message)
    if _QUEUE_CLOSED.search(failure.text):
        return QueueClosedError(message)
    if _SLURM_POLICY.search(failure.text):
        if slurm_errors and not _SLURM_SUBMIT_LIMIT.search(slurm_errors):
            return RejectedError(message)
        return QueueFullError(message)
    if _affects_any_call(failure):
        return query_error(failure)
    if failure.code == Code.TRY_LATER:
        return QueueFullError(message)
    if failure.code in _JOB_REFUSED:
        return RejectedError(message)
    return query_error(failure)


def _affects_any_call(failure: Failure) -> bool:
    """Return True for an outage or a fault in the set-up, which says nothing about the request."""
    return bool(_config_error(failure) or _OUTAGE.search(failure.text))


def _config_error(failure: Failure) -> ConfigError | None:
    """Return the error for a failure that a person must mend, if it is one."""
    if failure.code == Code.ALREADY_ACTIVE_SESSION:
        return ConfigError(
            "DRMAA: this program has a session of its own, and a process can hold only one: close it first"
        )
    if failure.code in _BAD_CONTACT:
        return ConfigError(f"{failure.message}: set contact under [backends.drmaa]")
    if _NO_SETTINGS.search(failure.text):
        return ConfigError(f"{failure.message}: load the cluster's settings.sh")
    if failure.code == Code.AUTH_FAILURE or _NOT_AUTHORISED.search(failure.text):
        return ConfigError(
            f"{failure.message}: use a submit host, renew your credentials, or ask the site for access"
        )
    return None
