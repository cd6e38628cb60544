"""Ask `qstat` about jobs, and accept only an answer that accounts for every one of them."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta

from anybatch import Handle, Reply, Shell
from anybatch_pbs import documents, ids, refusals
from anybatch_pbs.dialects import PRO, TORQUE, Dialect
from anybatch_pbs.meaning import Job

# The first form is the cheapest; with -E, Pro sends all ids in one request. It may be invalid, lack jobs
# without saying why, or be unknown to an old qstat. Plain text then answers for what is left.
_FORMS: dict[Dialect, list[tuple[list[str], Callable[[str], documents.Listing]]]] = {
    PRO: [(["-f", "-F", "json", "-E"], documents.from_json), (["-f"], documents.from_text)],
    TORQUE: [(["-x"], documents.from_xml), (["-f"], documents.from_text)],
}
# qstat may connect once for each id, and all of that must fit the time limit of one call.
MOST_IDS = 200

# Times are printed in the client's zone, without its name.
_ZONE = {"TZ": "UTC0"}
# PBS itself calls a job unknown on stderr. On stdout it is a site's cache (github.com/NCAR/qstat-cache),
# which also says so of a job that is newer than its copy.
_CACHE_MISS = re.compile(r"^qstat: (?:Unknown Job Id |(?=\S+ Job has finished))([0-9]+).*\n", re.MULTILINE)
_PAST_THE_CACHE = {"QSCACHE_BYPASS": "true"}
_OLDEST_CACHE = timedelta(minutes=11)  # that one serves a copy for up to ten


class Listing:
    """The jobs that PBS knows among those asked for. Asking for an element lists its whole array."""

    def __init__(self, shell: Shell, dialect: Dialect, jobs: Iterable[str]) -> None:
        self._shell = shell
        self._dialect = dialect
        self._history = dialect is PRO
        self._uncached: set[str] = set()  # numbers that only a cache has called unknown
        found: documents.Listing = {}
        for chunk in shell.chunks(dict.fromkeys(map(ids.whole, jobs)), MOST_IDS):
            found |= self._read(chunk)
        self._families: dict[str, list[Job]] = {}
        self._jobs: dict[str, list[Job]] = {}  # two servers may use one number
        for name, attributes in found.items():
            array = found.get(ids.whole(name), {}) if ids.whole(name) != name else {}
            job = Job(name, attributes, array)
            self._jobs.setdefault(ids.key(name), []).append(job)
            if "[]" not in name:
                self._families.setdefault(ids.key(ids.whole(name)), []).append(job)

    def get(self, handle: Handle) -> Job | None:
        """The handle's job. One with its id but not its token is a stranger's."""
        jobs = self._jobs.get(ids.key(handle.id), [])
        if not jobs and self.unfinished(handle.id):
            jobs = [Job(handle.id, {"job_name": self.family(handle.id)[0]["job_name"], "job_state": "Q"})]
        if not jobs and self.in_doubt(handle.id) and datetime.now(UTC) - handle.submitted < _OLDEST_CACHE:
            comment = "the site's cache of qstat does not list it yet"
            jobs = [Job(handle.id, {"job_name": handle.token, "job_state": "Q", "comment": comment})]
        return next((job for job in jobs if job["job_name"].startswith(handle.token)), None)

    def live(self, handles: Iterable[Handle]) -> dict[Handle, Job]:
        """Those of the jobs that are ours and have not ended."""
        return {handle: job for handle in handles if (job := self.get(handle)) and not job.ended}

    def in_doubt(self, job: str) -> bool:
        """Whether this job may be newer than the cache that called it unknown."""
        return ids.number(job) in self._uncached

    def unfinished(self, job: str) -> bool:
        """Whether Torque is still making this job's array. It does so after `qsub` has returned."""
        return any(element.waiting and "a" in element.holds for element in self.family(job))

    def family(self, job: str) -> Sequence[Job]:
        """All listed elements of this job's array, or the job alone."""
        return self._families.get(ids.key(ids.whole(job)), [])

    def _read(self, jobs: list[str]) -> documents.Listing:
        found: documents.Listing = {}
        for flags, parse in _FORMS[self._dialect]:
            for past_the_cache in (False, True):
                reply = self._ask(flags, jobs, _ZONE | _PAST_THE_CACHE if past_the_cache else _ZONE)
                try:
                    listed = parse(_CACHE_MISS.sub("", reply.stdout))
                except ValueError as error:
                    fault = str(error)
                    break
                found |= listed
                answered = {ids.key(ids.whole(job)) for job in listed} | _unknown(reply)
                jobs = [job for job in jobs if ids.key(job) not in answered]
                missed = set(_CACHE_MISS.findall(reply.stdout)).intersection(map(ids.number, jobs))
                if past_the_cache:  # then this is another cache, which cannot be passed
                    self._uncached |= missed
                    jobs = [job for job in jobs if not self.in_doubt(job)]
                if not jobs:
                    return found
                fault = "it is neither listed nor called unknown"
                if not _CACHE_MISS.search(reply.stdout):
                    break
        # A listing holds each job's environment, so it is not quoted.
        has_jobs = re.search(r'Job Id: |"Jobs"|<Job>', reply.stdout)
        raise refusals.of_query(reply, f"job {jobs[0]}: {fault}" if has_jobs else None)

    def _ask(self, flags: list[str], jobs: list[str], env: dict[str, str]) -> Reply:
        argv = ["qstat", "-t", *(["-x"] if self._history else []), *flags, *jobs]
        reply = self._shell.run(argv, check=False, env=env, unset=["PBS_QSTAT_*"])  # Torque would hide jobs
        if self._history and refusals.NO_HISTORY in reply.stderr:
            self._history = False
            return self._ask(flags, jobs, env)
        if reply.returncode and (error := refusals.of_connection(reply)):
            raise error
        if reply.returncode == 255:  # ssh's: the text may stop between two elements of an array
            raise Reply(reply.argv, reply.returncode, "", reply.stderr).unavailable()
        return reply


def _unknown(reply: Reply) -> set[str]:
    """The ids that are called unknown, in whole lines: the start of an id is another job's."""
    lines = (line for line in reply.stderr.split("\n")[:-1] if refusals.UNKNOWN.search(line))
    return {job for line in lines for job in re.findall(r"(?<!\S)([0-9]+(?:\[\])?)(?=[.@\s]|$)", line)}
