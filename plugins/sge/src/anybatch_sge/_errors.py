"""Tells why a command failed: no answer, "you may not", or a command line that it does not take.

Only whole lines in Grid Engine's own words count. A login banner, a wrapper or a job submission verifier
(JSV) can say anything around them. The words are those of Son of Grid Engine 8.1.9 and of the `msg_*.h`
files of Open Cluster Scheduler 9. What only qsub says is in `_refusals`.
"""

import re

from anybatch import AnybatchError, ConfigError, Reply, UnavailableError

# What a command may put before a message.
_PREAMBLE = r"(?:(?:critical )?error: |Unable to (?:run job|initialize environment because of error): )*"


def message_pattern(*messages: str) -> re.Pattern[str]:
    """Match a line that is one of these messages. Group 1 is the message without its preamble."""
    return re.compile(rf"^{_PREAMBLE}((?:{'|'.join(messages)}))\.?[ \r]*$", re.MULTILINE)


_NO_ANSWER = message_pattern(
    "commlib error: .*",
    "unable to (?:send message to|contact) qmaster using port .*",
    "failed (?:sending|receiving) gdi request.*",
    "no answer list - gdi request failed",
    "Error reading answer list from qmaster",
    "unable to read qmaster name: .*",  # its file is rewritten during a fail-over
    'request limit ".*" exceeded',
    "<comunication_error.*",  # spelt so by `qstat -xml`
)
# Ways to say "you may not", and the advice for each.
_DENIALS = {
    message_pattern('denied: host ".*" is (?:not an?|no|neither) (?:submit|submit nor admin|admin) host'): (
        "run anybatch on a submit host, or reach one with command_prefix under [scheduler]"
    ),
    message_pattern(
        r"job rejected: \S+ is not allowed to submit jobs",
        "job rejected: your (?:user|group) id [0-9]+ is lower than minimum .*",
        r"warning: \S+ (?:your )?job is not allowed to run in any queue",
        r"\S+ - you do not have the necessary privileges to delete .*",
        'denied: ".*" must be at least owner of job .*',
    ): "ask the cluster's administrators for access",
    message_pattern(
        "denied: request for user .* does not match (?:Kerberos )?credentials .*",
        "job [0-9]+ rejected because authentication failed.*",
        "failed to munge (?:en|de)code authinfo.*",
        "[ug]id mismatch between munge .*",
        "failed to extract authentication information",
        r"commlib error: (?:access denied|ssl certificate error|.*certificate is expired).*",
    ): "renew your credentials, or ask the cluster's administrators to check this host",
    message_pattern(
        "Please set the environment variable SGE_ROOT",
        "(?:SGE_ROOT|cell) directory .* doesn't exist",
        "could not get environment variable SGE_QMASTER_PORT or service .*",
        r"denied: client \(.*\) uses (?:\w+ )?GDI version .*",
    ): "load the cluster's settings.sh, which sets SGE_ROOT, SGE_CELL and PATH",
}
_BAD_OPTION = message_pattern('invalid option argument ".*"', r"usage: q[a-z]+ \[options\].*")


def denial(reply: Reply) -> ConfigError | None:
    """Return the error for a refusal that a person must put right, if the reply holds one."""
    for pattern, advice in _DENIALS.items():
        if match := pattern.search(output(reply)):
            return ConfigError(f"{reply.argv[0]}: {printable(match[1])}: {advice}")
    return None


def outage(reply: Reply) -> UnavailableError | None:
    """Return the error for a master that gave no answer, if the reply says so. The exit status may be 0."""
    if messages := _NO_ANSWER.findall(output(reply)):
        distinct = "; ".join(dict.fromkeys(messages))
        return UnavailableError(f"{reply.argv[0]}: {printable(distinct)}")
    return reply.unavailable() if reply.prefix_failed else None


def query_error(reply: Reply) -> AnybatchError:
    """Return the error for a query whose reply is of no use."""
    if error := denial(reply) or outage(reply):
        return error
    if complaints := _BAD_OPTION.findall(output(reply)):  # the options of a query are all ours
        return reply.unreadable(complaints[-1])
    return reply.unavailable()


def require_answer(reply: Reply) -> Reply:
    """Return the reply if the master gave it, and otherwise raise. It may still complain of the request."""
    if reply.returncode and (error := denial(reply) or outage(reply)):
        raise error
    return reply


def output(reply: Reply) -> str:
    """Return both streams, since the commands differ in where they complain."""
    return f"{reply.stderr}\n{reply.stdout}"


def printable(text: str) -> str:
    """Replace what was not UTF-8 in a command's output."""
    return text.encode(errors="replace").decode()
