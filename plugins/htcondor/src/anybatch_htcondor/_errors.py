"""Why a command failed: no answer, an answer that cannot be read, "you may not", or a refused job.

Only HTCondor's own messages count, at the start of a line. Their wording is that of 23.0 to 25.14.
"""

import re
from dataclasses import replace

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueFullError,
    RejectedError,
    Reply,
    UnavailableError,
)

ALLOW_FACTORIES = "SCHEDD_ALLOW_LATE_MATERIALIZE"  # a setting in HTCondor's configuration


def _line_starts(*patterns: str) -> re.Pattern[str]:
    """Return a pattern that matches where a line starts with one of these."""
    return re.compile("|".join(f"^(?:{pattern})" for pattern in patterns), re.MULTILINE)


# The tools print their stack of errors as SUBSYSTEM:CODE:text. The codes are in condor_error_codes.h.
_ERROR_STACK = _line_starts(r"[A-Za-z_:]+:-?\d+:")
_DENIED = _line_starts("SECMAN:2010:")
_NOT_AUTHENTICATED = _line_starts(
    "AUTHENTICATE:1003:", "SECMAN:(2002|2008|2009):", "SECMAN:2005:Protocol Error: No auth methods"
)
_BROKEN_HANDSHAKE = _line_starts("AUTHENTICATE:(1002|1006):", r"CEDAR:\d+:")
_UNREACHABLE = _line_starts(
    r"(condor_\w+: |\S*/condor_qedit: )?(ERROR: |Error: )?Can't find address",
    "(ERROR: )?Failed to connect to (local )?queue manager",
    "-- Failed to fetch ads from",
    r"Failed to process job credential requests.*(Can't find address of credd|locate\(credd\) failed)",
    r"ERROR: locate\(credd\) failed",
)
_BAD_USAGE = _line_starts(
    "Error: (unrecognized|Unknown) argument ",
    "Unrecognized option: ",
    r"\S*condor_qedit: (\S+ is not a valid option|invalid constraint)",
    "-- (Parse error in constraint expression|Unsupported query option)",
    r"DCSchedd::actOnJobs:\d+:Can't insert constraint",
)
_NO_MATCH = _line_starts(r"Couldn't find/\w+ all jobs", "Failed to set attribute .* by constraint")
_FIXED_ATTRIBUTE = _line_starts(r'Update of \w+ attribute ".*" is not allowed')

_NOT_COMMITTED = re.compile(
    r"^ERROR: Failed to commit job submission into the queue\.\r?\nERROR: (?P<reason>.*)",
    re.MULTILINE | re.DOTALL,
)
_MAY_BE_STALE = re.compile(
    r"MAX_JOBS_SUBMITTED exceeded\. Current=|User \S+ is disabled|Unknown User \S+\. Use"
)
_NO_ACCOUNT_AT_COMMIT = re.compile(
    r"Project \S+ is suspended( : .*)?|Unknown User \S+\.|No OS user for \S+\."
    r"|Setting (OsUser|owner) to \S+, which is not a valid (OS|user) account"
    r"|username is '\S+', but only users with domain \S+ can submit jobs\."
)
_NO_ACCOUNT = _line_starts("User is disabled", "The given user is not allowed to own jobs")
_NO_CREDENTIAL = _line_starts(
    "ERROR: (proxy has expired|proxy lifetime too short|unable to read proxy file)",
    "ERROR: (Can't determine proxy filename|No Scitokens filename specified)",
    "Failed to process job credential requests",
    r"Hellow?, \S+\.\r?\nPlease visit: ",
    # In 23.0:
    r"ERROR: (store_cred of \w+ credential failed|failed to read any data from |SEC_CREDENTIAL_STORER=)",
    "OAuth error: ",
)
_QUEUE_FULL = _line_starts("Number of submitted jobs would exceed MAX_JOBS_(PER_OWNER|SUBMITTED)")
_TOO_LARGE = _line_starts(
    "Number of submitted jobs would exceed MAX_JOBS_PER_SUBMISSION",
    "ERROR: number of procs exceeds SUBMIT_MAX_PROCS_IN_CLUSTER",
)
_NO_FACTORIES = _line_starts("ERROR: Late materialization is not allowed")
_DISABLED_KEY = _line_starts("ERROR: .* has been disabled by the administrator")
_TYPO = _line_starts(r"WARNING: .* Is it a typo\?")


def denial(reply: Reply) -> ConfigError | None:
    """Return the error for a command that the schedd would not let in, if that is what happened."""
    if _DENIED.search(reply.stderr):
        advice = "Ask the pool's administrator for access, or use a host that has it"
    elif _NOT_AUTHENTICATED.search(reply.stderr) and not _BROKEN_HANDSHAKE.search(reply.stderr):
        advice = "Renew your token or ticket; `condor_ping -verbose WRITE` shows what is tried"
    else:
        return None
    return ConfigError(f"HTCondor refuses {reply.argv[0]}: {reply.message.rstrip('.')}. {advice}")


def is_unreachable(reply: Reply) -> bool:
    """Return True if the command says that it did not get through to a daemon."""
    return bool(_UNREACHABLE.search(reply.stderr) or _UNREACHABLE.search(reply.stdout))


def is_bad_usage(reply: Reply) -> bool:
    """Return True if the command does not take an option or a constraint of ours."""
    return bool(_BAD_USAGE.search(reply.stderr))


def warns_of_typo(reply: Reply) -> bool:
    """Return True if condor_submit warns of a key that it does not know."""
    return bool(_TYPO.search(reply.stderr))


def command_error(reply: Reply) -> AnybatchError:
    """Return the error for any reply that is of no use."""
    reply = replace(reply, stderr=reply.stderr.partition("Extra Info:")[0])  # a page of advice follows
    if denied := denial(reply):
        return denied
    if usage := _BAD_USAGE.search(reply.stderr):
        return reply.unreadable(reply.stderr[usage.start() :].splitlines()[0])
    if not reply.returncode and (is_unreachable(reply) or not reply.message):
        return UnavailableError(f"{reply.argv[0]} gave no answer: {reply.message or 'no output'}")
    return reply.unavailable()


def control_error(reply: Reply) -> AnybatchError | None:
    """Return the error for a failed condor_rm, hold, release or qedit, or `None` if it just found no job.

    They also say that they "couldn't find" the jobs when they could not ask, after a stack of errors.
    """
    if _NO_MATCH.search(reply.stderr) and not _ERROR_STACK.search(reply.stderr):
        return None
    if _FIXED_ATTRIBUTE.search(reply.stderr):
        return RejectedError(reply.message)
    return command_error(reply)


def may_be_stale_refusal(reply: Reply) -> bool:
    """Return True if a submit may have got the refusal of the one before it, perhaps somebody else's.

    A schedd of 23 keeps the error with which it turned a cluster away, and fails the next commit with it.
    """
    refused = _NOT_COMMITTED.search(reply.stderr)
    return bool(refused and _MAY_BE_STALE.match(refused["reason"]))


def submit_refusal(reply: Reply) -> AnybatchError | None:
    """Return the error for a condor_submit that certainly submitted nothing, or `None`."""
    if refused := _NOT_COMMITTED.search(reply.stderr):
        # The reason may be a submit requirement's, in any words and on any number of lines.
        if _NO_ACCOUNT_AT_COMMIT.fullmatch(refused["reason"].strip()):
            return _no_account_error(reply)
        return RejectedError(reply.message)
    if _NO_FACTORIES.search(reply.stderr):  # some releases exit with 0 here
        return RejectedError(
            f"{reply.message}, so it cannot keep max_running: set _CONDOR_{ALLOW_FACTORIES}=false in the "
            "environment, and anybatch holds jobs back itself"
        )
    if is_unreachable(reply):
        return denial(reply)
    if _NO_ACCOUNT.search(reply.stderr):  # before the limits, since it quotes the administrator
        return _no_account_error(reply)
    if _NO_CREDENTIAL.search(reply.stderr) or _NO_CREDENTIAL.search(reply.stdout):
        message = replace(reply, stderr=f"{reply.stderr}\n{reply.stdout}").message
        return ConfigError(
            f"HTCondor needs a credential for the job: {message.rstrip('.')}. "
            "Get or renew it, as with kinit or voms-proxy-init"
        )
    if _TOO_LARGE.search(reply.stderr):
        return ArrayTooLargeError(reply.message)
    if _QUEUE_FULL.search(reply.stderr):
        return QueueFullError(reply.message)
    if _DISABLED_KEY.search(reply.stderr):
        return RejectedError(reply.message)
    return None


def _no_account_error(reply: Reply) -> ConfigError:
    return ConfigError(
        f"HTCondor takes no jobs from you: {reply.message.rstrip('.')}. Ask the pool's administrator"
    )
