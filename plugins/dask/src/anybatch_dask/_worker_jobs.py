"""The book-keeping of worker jobs: which count, which go, and how many to add. It does no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field

STABLE_SECONDS = 60.0
"""A job whose workers served this long shows that workers can live here."""


@dataclass(frozen=True, order=True)
class Load:
    """What a job's workers hold. Tasks weigh more than any amount of data."""

    tasks: int = 0
    bytes: int = 0


@dataclass(eq=False)
class WorkerJob:
    """One open job. Times are those of a monotonic clock.

    Attributes:
        failures_before: The count of failures in a row when it was submitted.
        started_at: When the job started to run.
        connected_at: When its first worker connected.
        last_seen_at: When it last had a worker.
        stable: Its workers have served for `STABLE_SECONDS`.
        leaving: It has died, or is being retired or cancelled.
    """

    id: str
    failures_before: int = 0
    started_at: float | None = None
    connected_at: float | None = None
    last_seen_at: float | None = None
    stable: bool = False
    leaving: bool = False


@dataclass
class WorkerJobs:
    """A cluster's open jobs, and its count of failures in a row.

    Jobs that were submitted together and die are one failure, so the loss of a node or of a whole array
    does not use up `replacements`. Only the death of a replacement is a further failure.

    Attributes:
        replacements: How many failures in a row are tolerated.
        target: The number of jobs to keep.
        probing: The last job to die never had a worker.
    """

    replacements: int
    target: int = 0
    failures: int = 0
    probing: bool = False
    by_id: dict[str, WorkerJob] = field(default_factory=dict)

    @property
    def active(self) -> list[WorkerJob]:
        """The jobs that count towards the target, whether they run or wait."""
        jobs = list(self.by_id.values())  # in one step, since `Cluster.workers` reads this from any thread
        return [job for job in jobs if not job.leaving]

    @property
    def exhausted(self) -> bool:
        """Whether the replacements are used up."""
        return self.failures > self.replacements

    def add(self, job_id: str) -> None:
        """Note a job that has been submitted."""
        self.by_id[job_id] = WorkerJob(job_id, failures_before=self.failures)

    def reset_failures(self) -> None:
        """Start counting afresh."""
        self.failures = 0
        self.probing = False
        for job in self.by_id.values():
            job.failures_before = 0

    def mark_connected(self, job: WorkerJob, now: float) -> None:
        """Note that this job has a worker now."""
        job.last_seen_at = now
        if job.started_at is None:
            job.started_at = now
        if job.connected_at is None:
            job.connected_at = now
            self.probing = False
        if not job.stable and now - job.connected_at >= STABLE_SECONDS:
            job.stable = True
            if job.failures_before == self.failures:  # an older job says nothing about the later failures
                self.reset_failures()

    def mark_expired(self, job: WorkerJob) -> None:
        """Note that this job has served until near its time limit."""
        job.leaving = True
        self.reset_failures()

    def mark_dead(self, job: WorkerJob) -> None:
        """Note that this job went without being asked to."""
        job.leaving = True
        self.probing = job.connected_at is None
        if not job.stable:
            self.failures = max(self.failures, job.failures_before + 1)

    def shortfall(self) -> int:
        """Return how many jobs to submit now. While none gets as far as a worker, one at a time is tried."""
        if self.exhausted:
            return 0
        active, wanted = self.active, self.target
        if self.probing and all(job.connected_at is None for job in active):
            wanted = min(1, wanted)
        return max(0, wanted - len(active))

    def surplus(self, loads: Mapping[str, Load]) -> list[WorkerJob]:
        """Return the jobs above the target. `loads` has an entry for each job with a worker.

        Pending jobs go first, then those with no worker yet, then the least loaded. Of equals, the newest.
        """

        def worth(job: WorkerJob) -> tuple[bool, bool, Load]:
            return job.id in loads, job.started_at is not None, loads.get(job.id, Load())

        newest_first = self.active[::-1]
        candidates = sorted(newest_first, key=worth)
        return candidates[: max(0, len(candidates) - self.target)]
