"""Ask `qstat` about jobs, and accept only an answer that accounts for every one of them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from anybatch import Reply, Shell
from anybatch_pbs import _errors, _ids
from anybatch_pbs._dialects import PRO, TORQUE, Dialect
from anybatch_pbs._qstat import formats
from anybatch_pbs._qstat.formats import AttributesById
from anybatch_pbs._qstat.listing import Listing

# A command may connect once for each id, and all of that must fit the time limit of one call.
MAX_IDS_PER_COMMAND = 200

# Times are printed in the client's zone, without its name.
_ENVIRONMENT = {"TZ": "UTC0"}
# PBS itself calls a job unknown on stderr. On stdout it is a site's cache (github.com/NCAR/qstat-cache),
# which also says so of a job that is newer than its copy.
_CACHE_MISS = re.compile(r"^qstat: (?:Unknown Job Id |(?=\S+ Job has finished))([0-9]+).*\n", re.MULTILINE)
_BYPASS_CACHE = {"QSCACHE_BYPASS": "true"}
_ID_IN_MESSAGE = re.compile(r"(?<!\S)([0-9]+(?:\[\])?)(?=[.@\s]|$)")
_ANY_LISTED_JOB = re.compile(r'Job Id: |"Jobs"|<Job>')


@dataclass(frozen=True, slots=True)
class _Format:
    flags: tuple[str, ...]
    parse: Callable[[str], AttributesById]


# The first format is the cheapest; with -E, Pro sends all ids in one request. It may be invalid, lack jobs
# without saying why, or be unknown to an old qstat. Plain text then answers for what is left.
_TEXT = _Format(("-f",), formats.parse_text)
_FORMATS = {
    PRO: (_Format(("-f", "-F", "json", "-E"), formats.parse_json), _TEXT),
    TORQUE: (_Format(("-x",), formats.parse_xml), _TEXT),
}


@dataclass(frozen=True, slots=True)
class _Answer:
    """What is left open after one call of `qstat`.

    Attributes:
        reply: What it printed.
        missing: The ids that it does not account for.
        problem: Why it does not.
        from_cache: Whether a site's cache gave it.
    """

    reply: Reply
    missing: list[str]
    problem: str
    from_cache: bool = False


def list_jobs(shell: Shell, dialect: Dialect, job_ids: Iterable[str]) -> Listing:
    """List these jobs and the rest of their arrays. Raise unless each is listed or called unknown."""
    query = _Query(shell, dialect)
    for chunk in shell.chunks(_ids.whole_jobs(job_ids), MAX_IDS_PER_COMMAND):
        query.account_for(chunk)
    return Listing(query.listed, query.cache_misses)


class _Query:
    """Collects the answers of as many calls of `qstat` as it takes."""

    def __init__(self, shell: Shell, dialect: Dialect) -> None:
        self._shell = shell
        self._dialect = dialect
        self._with_history = dialect is PRO  # until the server says that it keeps none
        self.listed: AttributesById = {}
        self.cache_misses: set[str] = set()  # job numbers

    def account_for(self, job_ids: list[str]) -> None:
        """Try each format in turn on the jobs that the earlier ones left open."""
        missing = job_ids
        for output_format in _FORMATS[self._dialect]:
            answer = self._ask(output_format, missing, bypass_cache=False)
            if answer.missing and answer.from_cache:
                answer = self._ask(output_format, answer.missing, bypass_cache=True)
            missing = answer.missing
            if not missing:
                return
        if _ANY_LISTED_JOB.search(answer.reply.stdout):
            # A listing holds each job's environment, so it must not be quoted.
            raise _errors.query_error(answer.reply, f"job {missing[0]}: {answer.problem}")
        raise _errors.query_error(answer.reply)

    def _ask(self, output_format: _Format, job_ids: list[str], *, bypass_cache: bool) -> _Answer:
        environment = (_ENVIRONMENT | _BYPASS_CACHE) if bypass_cache else _ENVIRONMENT
        reply = self._run([*output_format.flags, *job_ids], environment)
        try:
            listed = output_format.parse(_CACHE_MISS.sub("", reply.stdout))
        except ValueError as error:
            return _Answer(reply, job_ids, str(error))
        self.listed |= listed

        answered = {_ids.without_server(job_id) for job_id in _ids.whole_jobs(listed)}
        answered |= _called_unknown(reply)
        missing = [job_id for job_id in job_ids if _ids.without_server(job_id) not in answered]
        not_in_cache = set(_CACHE_MISS.findall(reply.stdout))
        if bypass_cache:  # a cache that still answers cannot be bypassed, so its word has to do
            self.cache_misses |= not_in_cache & {_ids.number_of(job_id) for job_id in missing}
            missing = [job_id for job_id in missing if _ids.number_of(job_id) not in self.cache_misses]
        problem = "it is neither listed nor called unknown"
        return _Answer(reply, missing, problem, from_cache=bool(not_in_cache))

    def _run(self, arguments: list[str], environment: dict[str, str]) -> Reply:
        argv = ["qstat", "-t", "-x"] if self._with_history else ["qstat", "-t"]
        # With PBS_QSTAT_EXECONLY and the like, Torque would hide jobs.
        reply = self._shell.run(argv + arguments, check=False, env=environment, unset=["PBS_QSTAT_*"])
        if self._with_history and _errors.says_no_history(reply):
            self._with_history = False
            return self._run(arguments, environment)
        if reply.returncode and (error := _errors.connection_error(reply, reply.stderr)):
            raise error
        if reply.prefix_failed:  # the text may stop between two elements of an array
            raise replace(reply, stdout="").unavailable()
        return reply


def _called_unknown(reply: Reply) -> set[str]:
    """Return the ids that PBS calls unknown. A line that is cut short could name another job."""
    unknown = set()
    for line in reply.stderr.split("\n")[:-1]:
        if _errors.says_unknown_job(line):
            unknown.update(_ID_IN_MESSAGE.findall(line))
    return unknown
