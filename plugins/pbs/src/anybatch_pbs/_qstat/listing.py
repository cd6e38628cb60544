"""Look jobs up in what `qstat` has listed."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta

from anybatch import Handle
from anybatch_pbs import _ids
from anybatch_pbs._qstat.formats import AttributesById
from anybatch_pbs._qstat.job import NEW_ARRAY_HOLD, Job

_MAX_CACHE_AGE = timedelta(minutes=11)  # NCAR's cache of qstat serves one copy for up to ten


class Listing:
    """The jobs that PBS knows among those asked for, with the rest of their arrays.

    Args:
        listed: What `qstat` printed.
        cache_misses: The numbers of jobs that only a site's cache of `qstat` has called unknown.
    """

    def __init__(self, listed: AttributesById, cache_misses: Collection[str]) -> None:
        self._cache_misses = cache_misses
        # The keys lack the server. Two servers may use one number, so even an id can have several jobs.
        self._by_id: dict[str, list[Job]] = {}
        self._by_whole_job: dict[str, list[Job]] = {}
        for job_id, attributes in listed.items():
            whole_job = _ids.whole_job(job_id)
            array = listed.get(whole_job, {}) if _ids.is_element(job_id) else {}
            job = Job(job_id, attributes, array)
            self._by_id.setdefault(_ids.without_server(job_id), []).append(job)
            if not _ids.is_array(job_id):
                self._by_whole_job.setdefault(_ids.without_server(whole_job), []).append(job)

    def find(self, handles: Iterable[Handle]) -> dict[Handle, Job]:
        """Return the job of each handle that has one."""
        return {handle: job for handle in handles if (job := self._job_of(handle))}

    def find_not_ended(self, handles: Iterable[Handle]) -> dict[Handle, Job]:
        return {handle: job for handle, job in self.find(handles).items() if not job.ended}

    def members(self, job_id: str) -> Sequence[Job]:
        """Return all listed elements of this job's array, or the plain job alone."""
        return self._by_whole_job.get(_ids.without_server(_ids.whole_job(job_id)), [])

    def is_cache_miss(self, job_id: str) -> bool:
        """Return True if only a cache has called this job unknown. It may be newer than the cache's copy."""
        return _ids.number_of(job_id) in self._cache_misses

    def is_being_created(self, job_id: str) -> bool:
        """Return True if Torque is still making this job's array. It does so after `qsub` has returned."""
        return any(member.waiting and NEW_ARRAY_HOLD in member.holds for member in self.members(job_id))

    def _job_of(self, handle: Handle) -> Job | None:
        """PBS reuses ids, so the job must also have been submitted under the handle's token."""
        candidates = self._by_id.get(_ids.without_server(handle.id)) or self._placeholders(handle)
        for job in candidates:
            if job.has_token(handle.token):
                return job
        return None

    def _placeholders(self, handle: Handle) -> list[Job]:
        """Return a queued job in place of one that is too new to be listed, or else none."""
        if self.is_being_created(handle.id):
            name = self.members(handle.id)[0]["job_name"]
            return [Job(handle.id, {"job_name": name, "job_state": "Q"})]
        if self.is_cache_miss(handle.id) and datetime.now(UTC) - handle.submitted < _MAX_CACHE_AGE:
            comment = "the site's cache of qstat does not list it yet"
            return [Job(handle.id, {"job_name": handle.token, "job_state": "Q", "comment": comment})]
        return []
