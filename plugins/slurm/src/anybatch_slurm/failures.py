"""Which kind of failure a command's reply is.

A site's job_submit plugin, cli_filter or wrapper may print anything beside Slurm's lines, and even in
their style. So only whole lines of Slurm's own forms decide, and the site's words are only passed on.
"""

import re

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
from anybatch_slurm import messages

# When the controller's job table is full, sbatch says so and keeps trying for two minutes.
RETRYING = ", sleeping and retrying"
# `timeout` and shells report with this code or a higher one that their command was stopped.
STOPPED = 124
SSH_FAILED = 255


def _line(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"^(?:{pattern})\r?$", re.MULTILINE)


def _logged(pattern: str) -> re.Pattern[str]:
    """A line of Slurm's log. It starts with the program's name, which a site may have changed."""
    return _line(rf"\S+: (?:error|fatal): (?:{pattern})")


# Lines that end with the text of an error number.
NOT_SUBMITTED = _logged(r"Batch job submission failed: (.*?)")
ERROR_LINES = (
    _logged(r"Kill job error on job (?:step )?id \S+: (.*?)"),
    _logged(r"(?:Problem talking to the database|slurmdbd|DBD_\w+ failure|Sending PersistInit msg): (.*?)"),
    _line(r"slurm_\w+(?: error)?: ?(.*?)"),
    _line(r"(?!\S+: )(.*) for job \d\S*?"),
    _line(r"\d+_[\d,\[\]-]+: (.*?)(?: \(.*\))?"),
)
TABLE_FULL = _logged(rf"Slurm (?:job queue full|temporarily unable to accept job){RETRYING}\.?")
BAD_OPTION = _line(r"\S+: (?:unrecognized option|invalid option|option) .*")
BAD_FIELD = _logged(r"Invalid (?:job format specification|field requested): .*")
ANY_ERROR = _logged(r".*")
BAD_SETUP = _logged(r"Unable to process configuration file|failed to initialize \w+ plugin")
UNKNOWN_CLUSTER = _logged(r"No cluster '.*' known by database\.")
NO_SERVER = _logged(
    r"Could not establish a configuration source|There is a problem talking to the database: .*"
    r"|'.*' can't be reached now, .*"
)
NO_MUNGE = _logged(r"Munge (?:encode failed: .*|decode failed: (?!Invalid cred|Expired cred|Rewound cred).*)")
REPLY_NOT_TRUSTED = _logged(r"Munge decode failed: .*")
SSH_REFUSED = _line(r"(?:\S+: )?Permission denied \(\S+\)\.|Host key verification failed\.")


def of_submit(reply: Reply, size: int, *, shows_id: bool) -> AnybatchError:
    """The error for an sbatch that exited with anything but 0.

    Args:
        reply: What it answered.
        size: The number of jobs that it was given.
        shows_id: Whether its output has a line that may be a job's id.
    """
    text = f"{reply.stdout}\n{reply.stderr}"  # a wrapper may join the two
    if verdicts := list(NOT_SUBMITTED.finditer(text)):
        last = verdicts[-1]  # a plugin's words come first
        return _of_verdict(reply, last[1], text[: last.start()].rstrip().rpartition(": ")[2], size)
    if TABLE_FULL.search(text):
        return reply.unavailable() if shows_id else QueueFullError(reply.message)
    if error := _before_the_request(reply):
        return error
    if BAD_OPTION.search(text):  # its exit code is that of a failed ssh
        return RejectedError(reply.message)
    # sbatch was stopped, or it took the job and then a wrapper or the prefix failed.
    stopped = reply.returncode >= STOPPED or RETRYING in reply.stderr
    if not reply.message or ((stopped or shows_id) and not ANY_ERROR.search(text)):
        return reply.unavailable()
    return RejectedError(reply.message)


def of_query(reply: Reply) -> AnybatchError:
    """The error for a query that gave nothing of use."""
    said = error_texts(reply)
    if error := _before_the_request(reply) or _not_allowed(reply, said):
        return error
    if rejected := BAD_OPTION.search(reply.stderr) or BAD_FIELD.search(reply.stderr):
        return reply.unreadable(rejected[0])
    return _no_answer(reply) if said else reply.unavailable()


def of_change(reply: Reply) -> AnybatchError | None:
    """The error for scancel's or scontrol's reply, if there is one.

    A job may have ended or started since our query. scontrol then also lists the tasks that gave no trouble.
    """
    said = error_texts(reply)
    trouble = said - messages.TOO_LATE - messages.NO_ERROR
    if not trouble and (said or reply.returncode == 0):
        return None
    # To scontrol, "denied" is about this one change, such as a higher priority.
    general = trouble - {messages.DENIED} if reply.argv[0] == "scontrol" else trouble
    if error := _before_the_request(reply) or _not_allowed(reply, general):
        return error
    if trouble & (messages.NO_ANSWER | messages.NOT_NOW | messages.NOT_LOGGED_IN):
        return _no_answer(reply)
    if rejected := BAD_OPTION.search(reply.stderr):
        return reply.unreadable(rejected[0])
    if not trouble and (reply.returncode >= STOPPED or not reply.message):
        return reply.unavailable()
    return RejectedError(reply.message)


def error_texts(reply: Reply) -> set[str]:
    """The errors that Slurm itself reported in answer to a query or a change."""
    return {text for pattern in ERROR_LINES for text in pattern.findall(reply.stderr)}


def _of_verdict(reply: Reply, verdict: str, limit: str, size: int) -> AnybatchError:
    if verdict in messages.NO_ANSWER | messages.NO_ERROR:
        return _no_answer(reply)
    if verdict in messages.NOT_LOGGED_IN and (
        NO_MUNGE.search(reply.stderr) or REPLY_NOT_TRUSTED.search(reply.stderr)
    ):
        return _no_answer(reply)  # a reply that could not be checked may have held an id
    if error := _not_allowed(reply, {verdict}):
        return error
    if verdict in messages.TABLE_FULL or (verdict == messages.POLICY and limit in messages.SUBMIT_LIMITS):
        return QueueFullError(reply.message)
    if verdict in messages.CLOSED:
        return QueueClosedError(reply.message)
    if verdict == messages.BAD_ARRAY and size > 1:
        return ArrayTooLargeError(reply.message)
    return RejectedError(reply.message)


def _before_the_request(reply: Reply) -> AnybatchError | None:
    """The error for a command that never came as far as asking the controller."""
    if reply.returncode == SSH_FAILED and SSH_REFUSED.search(reply.stderr):
        return _to_mend(reply, "Renew your login, so that command_prefix needs no password")
    if UNKNOWN_CLUSTER.search(reply.stderr):
        return ConfigError(f"[backends.slurm] cluster is wrong: {reply.message}")
    if NO_SERVER.search(reply.stderr):
        return _no_answer(reply)
    if BAD_SETUP.search(reply.stderr):
        return _to_mend(reply, "Check SLURM_CONF and SLURM_JWT, or ask the cluster's administrator")
    return None


def _not_allowed(reply: Reply, said: set[str]) -> ConfigError | None:
    # A munged that is restarting or overloaded is an outage like any other.
    if said & messages.NOT_LOGGED_IN and not NO_MUNGE.search(reply.stderr):
        return _to_mend(reply, "Renew SLURM_JWT if you use one, or have this host's key and clock checked")
    if messages.DENIED in said:
        if reply.argv[0] == "sacct":
            return _to_mend(reply, "Set accounting = false under [backends.slurm]")
        if reply.argv[0] != "sbatch":
            return _to_mend(reply, "Ask the cluster's administrator why the controller refuses you")
        return _to_mend(
            reply, "Check that the partition is open to you, from this host and with no reservation"
        )
    if said & messages.UNKNOWN_USER:
        return _to_mend(reply, "Ask the cluster's administrator why the controller does not know you")
    if said & messages.BROKEN_INSTALLATION:
        return _to_mend(reply, "Use the cluster's own Slurm commands, or tell its administrator")
    return None


def _to_mend(reply: Reply, advice: str) -> ConfigError:
    return ConfigError(f"{reply.message.rstrip('.')}. {advice}")


def _no_answer(reply: Reply) -> UnavailableError:
    """Before 23.11, sacct exits with 0 in some outages."""
    return reply.unavailable() if reply.returncode else UnavailableError(reply.message)
