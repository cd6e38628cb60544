"""Turns the reply of a command that failed into the error that says what kind of failure it was.

A site's job_submit plugin, cli_filter or wrapper may print anything beside Slurm's lines, and even in
their style. So only whole lines of Slurm's own forms decide, and the site's words are only passed on.
The one exception is in `_refusal`.
"""

import re

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    Batch,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    Reply,
    UnavailableError,
    UnknownParentError,
)
from anybatch_slurm import _messages

# When the controller's job table is full, sbatch says so and keeps trying for two minutes.
RETRYING = ", sleeping and retrying"
# `timeout` and shells report with this code or a higher one that their command was stopped.
_STOPPED = 124


def _line(pattern: str) -> re.Pattern[str]:
    """Match a whole line."""
    return re.compile(rf"^(?:{pattern})\r?$", re.MULTILINE)


def _log_line(pattern: str) -> re.Pattern[str]:
    """Match a line of Slurm's log. It starts with the program's name, which a site may have changed."""
    return _line(rf"\S+: (?:error|fatal): (?:{pattern})")


# Lines that end with the text of an error number.
_NOT_SUBMITTED = _log_line(r"Batch job submission failed: (.*?)")
_ERROR_LINES = (
    _log_line(r"Kill job error on job (?:step )?id \S+: (.*?)"),
    _log_line(r"(?:Problem talking to the database|slurmdbd|DBD_\w+ failure|Sending PersistInit msg): (.*?)"),
    _line(r"slurm_\w+(?: error)?: ?(.*?)"),
    _line(r"(?!\S+: )(.*) for job \d\S*?"),  # scontrol, of one job
    _line(r"\d+_[\d,\[\]-]+: (.*?)(?: \(.*\))?"),  # scontrol, of some tasks
)

# Lines that say all by their form.
_TABLE_FULL = _log_line(rf"Slurm (?:job queue full|temporarily unable to accept job){RETRYING}\.?")
_BAD_OPTION = _line(r"\S+: (?:unrecognized option|invalid option|option) .*")
_BAD_FIELD = _log_line(r"Invalid (?:job format specification|field requested): .*")
_ANY_ERROR = _log_line(r".*")
_BAD_SETUP = _log_line(r"Unable to process configuration file|failed to initialize \w+ plugin")
_UNKNOWN_CLUSTER = _log_line(r"No cluster '.*' known by database\.")
_NO_SERVER = _log_line(
    r"Could not establish a configuration source|There is a problem talking to the database: .*"
    r"|'.*' can't be reached now, .*"
)
_NO_MUNGE = _log_line(
    r"Munge (?:encode failed: .*|decode failed: (?!Invalid cred|Expired cred|Rewound cred).*)"
)
_REPLY_NOT_TRUSTED = _log_line(r"Munge decode failed: .*")
_SSH_REFUSED = _line(r"(?:\S+: )?Permission denied \(\S+\)\.|Host key verification failed\.")

_ADVICE_WHEN_DENIED = {
    "sacct": "Set accounting = false under [backends.slurm]",
    "sbatch": "Check that the partition is open to you, from this host and with no reservation",
}


def submit_error(reply: Reply, batch: Batch, *, shows_id: bool) -> AnybatchError:
    """Return the error for an sbatch that exited with anything but 0.

    Args:
        reply: What it answered.
        batch: What it was given.
        shows_id: Whether its output has a line that may be a job's id.
    """
    text = f"{reply.stdout}\n{reply.stderr}"  # a wrapper may join the two
    if failures := list(_NOT_SUBMITTED.finditer(text)):
        last = failures[-1]  # a plugin's words come first
        # The line before names the limit that was reached, if any: "sbatch: error: QOSMinGRES".
        limit = text[: last.start()].rstrip().rpartition(": ")[2]
        return _not_submitted_error(reply, batch, last[1], limit)
    if _TABLE_FULL.search(text):
        return reply.unavailable() if shows_id else QueueFullError(reply.message)
    if error := _setup_error(reply):
        return error
    if _BAD_OPTION.search(text):  # its exit status is that of a failed ssh
        return _refusal(reply, batch)
    # sbatch was stopped, or it took the job and then a wrapper or the prefix failed.
    may_be_submitted = shows_id or reply.returncode >= _STOPPED or RETRYING in reply.stderr
    if not reply.message or (may_be_submitted and not _ANY_ERROR.search(text)):
        return reply.unavailable()
    return _refusal(reply, batch)


def query_error(reply: Reply) -> AnybatchError:
    """Return the error for a query that gave nothing of use."""
    texts = error_texts(reply)
    if error := _setup_error(reply) or _access_error(reply, texts):
        return error
    if complaint := _BAD_OPTION.search(reply.stderr) or _BAD_FIELD.search(reply.stderr):
        return reply.unreadable(complaint[0])
    return _outage(reply) if texts else reply.unavailable()


def change_error(reply: Reply) -> AnybatchError | None:
    """Return the error for a reply of scancel or scontrol, if it failed.

    A job may have ended or started since our query, which is no failure. scontrol then also lists the
    tasks for which all went well.
    """
    texts = error_texts(reply)
    problems = texts - _messages.TOO_LATE - _messages.NO_ERROR
    if not problems and (texts or reply.returncode == 0):
        return None
    # To scontrol, "denied" is about this one change, such as a higher priority.
    about_access = problems - {_messages.DENIED} if reply.argv[0] == "scontrol" else problems
    if error := _setup_error(reply) or _access_error(reply, about_access):
        return error
    if problems & (_messages.NO_ANSWER | _messages.NOT_NOW | _messages.NOT_LOGGED_IN):
        return _outage(reply)
    if complaint := _BAD_OPTION.search(reply.stderr):
        return reply.unreadable(complaint[0])
    if not problems and (reply.returncode >= _STOPPED or not reply.message):
        return reply.unavailable()
    return RejectedError(reply.message)


def error_texts(reply: Reply) -> set[str]:
    """Return the errors that Slurm itself reported in answer to a query or a change."""
    return {text for pattern in _ERROR_LINES for text in pattern.findall(reply.stderr)}


def _not_submitted_error(reply: Reply, batch: Batch, text: str, limit: str) -> AnybatchError:
    """Return the error for "Batch job submission failed", by the text after it."""
    if text in _messages.NO_ANSWER | _messages.NO_ERROR:
        return _outage(reply)
    munge_failed = _NO_MUNGE.search(reply.stderr) or _REPLY_NOT_TRUSTED.search(reply.stderr)
    if text in _messages.NOT_LOGGED_IN and munge_failed:
        return _outage(reply)  # a reply that could not be checked may have held an id
    if error := _access_error(reply, {text}):
        return error
    if text in _messages.TABLE_FULL or (text == _messages.POLICY and limit in _messages.SUBMIT_LIMITS):
        return QueueFullError(reply.message)
    if text in _messages.CLOSED:
        return QueueClosedError(reply.message)
    if text == _messages.BAD_ARRAY and batch.size > 1:
        return ArrayTooLargeError(reply.message)
    return _refusal(reply, batch)


def _refusal(reply: Reply, batch: Batch) -> RejectedError:
    """Return the error for a submission that is refused for good.

    Slurm refuses parents with "Job dependency problem" or "Circular job dependency". A site's own words
    about dependencies count too: a mistake only delays the refusal until the parents have ended.
    """
    if batch.after and "depend" in reply.message.lower():
        return UnknownParentError(reply.message)
    return RejectedError(reply.message)


def _setup_error(reply: Reply) -> AnybatchError | None:
    """Return the error for a command that never came as far as asking the controller, if it is one."""
    if reply.prefix_failed and _SSH_REFUSED.search(reply.stderr):
        return _config_error(reply, "Renew your login, so that command_prefix needs no password")
    if _UNKNOWN_CLUSTER.search(reply.stderr):
        return ConfigError(f"[backends.slurm] cluster is wrong: {reply.message}")
    if _NO_SERVER.search(reply.stderr):
        return _outage(reply)
    if _BAD_SETUP.search(reply.stderr):
        return _config_error(reply, "Check SLURM_CONF and SLURM_JWT, or ask the cluster's administrator")
    return None


def _access_error(reply: Reply, texts: set[str]) -> ConfigError | None:
    """Return the error for "you may not", if one of these error texts says so."""
    # A munged that is restarting or overloaded is an outage like any other.
    if texts & _messages.NOT_LOGGED_IN and not _NO_MUNGE.search(reply.stderr):
        advice = "Renew SLURM_JWT if you use one, or have this host's key and clock checked"
    elif _messages.DENIED in texts:
        advice = _ADVICE_WHEN_DENIED.get(
            reply.argv[0], "Ask the cluster's administrator why the controller refuses you"
        )
    elif texts & _messages.UNKNOWN_USER:
        advice = "Ask the cluster's administrator why the controller does not know you"
    elif texts & _messages.BROKEN_INSTALLATION:
        advice = "Use the cluster's own Slurm commands, or tell its administrator"
    else:
        return None
    return _config_error(reply, advice)


def _config_error(reply: Reply, advice: str) -> ConfigError:
    return ConfigError(f"{reply.message.rstrip('.')}. {advice}")


def _outage(reply: Reply) -> UnavailableError:
    """Return the error for no answer, even after an exit with 0, as from sacct before 23.11."""
    return reply.unavailable() if reply.returncode else UnavailableError(reply.message)
