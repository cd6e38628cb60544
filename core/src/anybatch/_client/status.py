"""A job's status. One that has not reached its scheduler says what it waits for."""

from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow, JobRow, Phase
from anybatch._journal.sites import Failure, FailureKind
from anybatch._model.values import State, Status
from anybatch._model.wording import counted

NOT_SENT = "not sent yet"
WAITS_FOR_OTHERS = "waits for"


class Statuses:
    """For jobs that are read together. Most of those that are unsent are so for the same reason."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._sites = journal.sites
        self._delays: dict[tuple[int, Phase, str | None], str] = {}
        self._workers: dict[int, JobRow | None] = {}

    def of(self, job: JobRow) -> Status:
        if job.state is State.RUNNING and job.worker and self._is_suspended(job.worker):
            return Status(job.state, "its worker is suspended")
        if job.phase is Phase.ENDED or job.state is not State.PENDING or job.native_id:
            return Status(job.state, job.reason)
        is_published = job.phase is Phase.SUBMITTED and job.batch.for_workers
        if (job.phase is Phase.UNSENT or is_published) and job.open_parents:
            noun = "job" if job.open_parents == 1 else "jobs"
            return Status(job.state, f"{WAITS_FOR_OTHERS} {job.open_parents:,} other {noun} to end")
        alike = job.group.pk, job.phase, None if is_published else job.request
        if is_published and alike not in self._delays:
            self._delays[alike] = self._why_no_worker(job.group)
        elif alike not in self._delays:
            self._delays[alike] = self._why_unsent(job) if job.phase is Phase.UNSENT else self._why_no_id(job)
        delay = self._delays[alike]
        return Status(job.state, f"{job.reason}; {delay}" if job.reason else delay)

    def _is_suspended(self, worker_pk: int) -> bool:
        if worker_pk not in self._workers:
            self._workers[worker_pk] = self._journal.jobs.get(worker_pk)
        worker = self._workers[worker_pk]
        return worker is not None and worker.state is State.SUSPENDED

    def _why_no_worker(self, group: GroupRow) -> str:
        staff = self._journal.workers.staff(group)
        if staff.started:
            return f"waits for its turn on {counted(len(staff.started), 'worker')}"
        for worker in self._journal.jobs.load(staff.waiting[:1]):
            status = self.of(worker)
            if not worker.native_id and status.reason:
                return status.reason
            return f"its workers are {status.state}" + (f": {status.reason}" if status.reason else "")
        return "waits for a new worker"

    def _submit_failure(self, site: str) -> Failure | None:
        return self._sites.outage(site) or self._sites.hook_failure(site, "submit")

    def _why_no_id(self, job: JobRow) -> str:
        failure = self._submit_failure(job.group.site) or self._sites.hook_failure(job.group.site, "find")
        if failure is None:
            return "being submitted"
        answer = "no answer" if failure.kind is FailureKind.OUTAGE else "no usable answer"
        return f"its submit got {answer}: {failure.message}"

    def _why_unsent(self, job: JobRow) -> str:
        group = job.group
        if failure := self._submit_failure(group.site):
            return f"{NOT_SENT}: {failure.message}"
        if closed := self._sites.why_closed(group.route, job.request):
            return f"held back: {closed}"
        if group.max_running:
            return f"held back: max_running is {group.max_running:,}"
        if limit := self._sites.throttle_reason(group.site):
            return f"held back: {limit}"
        return NOT_SENT
