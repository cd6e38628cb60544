"""Step 3: for jobs that have left the queue, gather both witnesses, and apply a verdict that is certain."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from anybatch._engine import job_files, retries, verdict
from anybatch._engine.cluster import Cluster, failures
from anybatch._engine.retries import LimitsOf
from anybatch._journal import locks
from anybatch._journal.jobs import PAGE
from anybatch._journal.rows import JobRow, Phase
from anybatch._journal.sites import FailureKind
from anybatch._journal.transitions import Transitions
from anybatch._model import log
from anybatch._model.values import ExitInfo, Handle, State, Status
from anybatch._spool import files
from anybatch._spool.exit_record import REVOKED, Record
from anybatch._spool.protocol import BatchSpool, Destination
from anybatch.errors import AnybatchError


@dataclass(frozen=True, slots=True)
class _Witnesses:
    """What is known of one job.

    Attributes:
        record: Its claim, if it has one that counts.
        reported: How the scheduler says that it ended.
        left_at: When it was first missed in the queue.
        grace_over: Nothing more will come.
        parked: The scheduler would keep it in the queue for good.
        record_is_late: The script has written more than the file system shows yet.
    """

    record: Record | None
    reported: ExitInfo | None
    left_at: float
    grace_over: bool
    parked: bool
    record_is_late: bool


class Settlement:
    """The jobs that one poll did not find live.

    Args:
        left_queue: Their keys, each with the ended status that `monitor` gave, if it gave one.
        batches: The keys of the batches that were asked about. A job that is in another by now is left alone.
        asked_at: When that was.

    Attributes:
        lacks_reports: After `run`, whether the scheduler has yet to say how some job ended.
        next_grace_end: After `run`, when the next job's grace period ends.
    """

    def __init__(
        self,
        cluster: Cluster,
        left_queue: Mapping[int, Status | None],
        batches: Collection[int],
        asked_at: float,
        limits_of: LimitsOf,
    ) -> None:
        self._cluster = cluster
        self._left_queue = left_queue
        self._batches = batches
        self._asked_at = asked_at
        self._limits_of = limits_of
        self._records: dict[int, Record | None] = {}
        self._answers: Mapping[Handle, ExitInfo] = {}
        self._accounting_failure: FailureKind | None = None
        self.lacks_reports = False
        self.next_grace_end: float | None = None

    def run(self) -> None:
        """Read their records, call `exit_info` once, and judge them a page at a time."""
        self._ask_accounting(self._read_records())
        pks = list(self._left_queue)
        for start in range(0, len(pks), PAGE):
            jobs = self._still_submitted(pks[start : start + PAGE])
            self._judge_page({job.pk: known for job in jobs if (known := self._gather(job))})

    def _still_submitted(self, pks: Iterable[int]) -> Iterable[JobRow]:
        jobs = self._cluster.journal.jobs.load(pks)
        return (job for job in jobs if job.phase is Phase.SUBMITTED and job.batch.pk in self._batches)

    def _read_records(self) -> list[Handle]:
        """Returns the elements whose records do not say it all."""
        doubtful: dict[Handle, None] = {}
        for job in self._still_submitted(self._left_queue):
            spool = job_files.spool_of(job.batch)
            record = self._records[job.pk] = spool.read_record(job.slot)
            conclusive = record is not None and (record.plain or record.never_ran)
            if (spool.needs_delivery or not conclusive) and (handle := job_files.handle(job)):
                doubtful[handle] = None
        return list(doubtful)

    def _ask_accounting(self, handles: list[Handle]) -> None:
        cluster = self._cluster
        try:
            self._answers = cluster.backend.exit_info(handles)
        except AnybatchError as error:
            self._accounting_failure = failures.kind_of(error)
            if self._accounting_failure is not FailureKind.OUTAGE:
                cluster.health.call_failed("exit_info", error)
                return
            log.event("no_accounting", site=cluster.site.key, error=str(error))  # the controller may be up
        # An earlier denial or unreadable answer no longer stops the grace period, which bounds an outage.
        cluster.health.forget_failures("exit_info")

    def _gather(self, job: JobRow) -> _Witnesses | None:
        """This touches the spool, so it comes before the transaction. `None` leaves the job to another."""
        handle, spool = job_files.handle(job), job_files.spool_of(job.batch)
        status = self._left_queue[job.pk]
        left_at = job.left_queue_at or self._asked_at
        if handle:  # only a job with no id is given a time in the future, by `Transitions.abandon`
            left_at = min(left_at, self._asked_at)
        grace_over = self._asked_at >= left_at + self._cluster.grace and not self._awaits_repair(job)
        answer = self._answers.get(handle) if handle else None
        reported = combine_reports(
            answer if answer and answer.state.ended else job.reported_info(),
            status,
            accounting_done=self._accounting_failure is None or grace_over,
        )
        record = self._records.get(job.pk)
        if record and spool.needs_delivery:
            is_complete = reported is not None or grace_over  # until then, files may still be on their way
            record = self._deliver(job, spool, record, reported) if is_complete else None
            if is_complete and record is None:
                return None
        may_go_again = record is None and should_resubmit(job, reported, spool, grace_over=grace_over)
        if may_go_again and spool.revoke_claim(job.slot):
            record = REVOKED
        is_late = False
        if not grace_over and job.batch.pack and spool.can_revoke_claims:
            # With no record, a claim that could not be revoked is there all the same.
            is_late = _pack_went_on(job, record, spool) if record else may_go_again
        parked = bool(status and status.parked)
        return _Witnesses(record, reported, left_at, grace_over, parked, record_is_late=is_late)

    def _awaits_repair(self, job: JobRow) -> bool:
        """Whether `exit_info` was denied or unreadable, so that the job's grace period does not run out.

        The scheduler has the answer, and it can be had once somebody mends that. Grace bounds only an outage
        of accounting. A job with a forced state does not wait for the repair.
        """
        mendable = self._accounting_failure in (FailureKind.UNREADABLE, FailureKind.DENIED)
        return mendable and bool(job.native_id) and not job.forced_state

    def _deliver(
        self, job: JobRow, spool: BatchSpool, record: Record, reported: ExitInfo | None
    ) -> Record | None:
        """`None` if another client is at it: polls can overlap, and a large file takes long to move."""
        fields = job.attempt_fields()
        destination = Destination(fields, job_files.streams(job, fields, job.attempt), job.attempt)
        with locks.holding(self._cluster.journal.folder, f"deliver {job.batch.token} {job.slot}") as locked:
            return spool.deliver(job.slot, record, reported, destination) if locked else None

    def _judge_page(self, evidence: Mapping[int, _Witnesses]) -> None:
        unclaimed = []
        with self._cluster.journal.changing() as change:
            for job in self._still_submitted(evidence):
                if not self._judge(change, job, evidence[job.pk]):
                    self._keep_waiting(change, job, evidence[job.pk])
                elif evidence[job.pk].record is None:
                    unclaimed.append(job)
        self._take_claims(unclaimed)

    def _take_claims(self, jobs: Collection[JobRow]) -> None:
        """Keep each verdict true, even if the scheduler or a stale journal would run the job."""
        standings = self._cluster.journal.jobs.standings({job.pk for job in jobs})
        ended = {pk for pk, _, state in standings if state.ended}
        for job in jobs:
            spool = job_files.spool_of(job.batch)
            if job.pk in ended:
                spool.close_claim(job.slot)
            else:  # it has a retry left
                spool.revoke_claim(job.slot)

    def _judge(self, change: Transitions, job: JobRow, evidence: _Witnesses) -> bool:
        """Returns whether the job's attempt is over."""
        record, reported = evidence.record, evidence.reported
        if evidence.parked:
            change.cancel_element(job)
        if record and record.never_ran:
            change.did_not_run(job)
            return True
        if evidence.record_is_late:
            return False
        if record is None and reported and reported.state is State.FAILED:
            reported = _explain_missing_claim(reported, job_files.spool_of(job.batch))
        info = verdict.decide(
            record,
            reported,
            job.attempt_fields(),
            cancel_requested=job.cancel_requested,
            grace_over=evidence.grace_over or evidence.parked,
        )
        if info:
            retries.end_attempt(change, job, info, self._limits_of)
        return info is not None

    def _keep_waiting(self, change: Transitions, job: JobRow, evidence: _Witnesses) -> None:
        change.mark_left_queue(job, evidence.left_at, evidence.reported)
        if evidence.reported is None and job.native_id:
            self.lacks_reports = True
        grace_end = evidence.left_at + self._cluster.grace
        if grace_end > self._asked_at:
            self.next_grace_end = min(self.next_grace_end or grace_end, grace_end)


def combine_reports(
    accounted: ExitInfo | None, listed: Status | None, *, accounting_done: bool
) -> ExitInfo | None:
    """How the scheduler says that a job ended, from `exit_info` and from `monitor`.

    An end from `monitor` that names no cause counts only once `exit_info` has had its say.
    """
    if listed is None:
        return accounted
    names_cause = listed.parked or listed.state in verdict.CAUSES or listed.state is State.SKIPPED
    if accounted is None:
        return ExitInfo(listed.state, reason=listed.reason) if names_cause or accounting_done else None
    if listed.parked or (names_cause and accounted.state not in verdict.CAUSES):
        return replace(accounted, state=listed.state, reason=listed.reason or accounted.reason)
    return accounted


def should_resubmit(job: JobRow, reported: ExitInfo | None, spool: BatchSpool, *, grace_over: bool) -> bool:
    """Whether a job left the queue without starting, through no fault of its own."""
    if not spool.can_revoke_claims:
        return False  # we could not prove that it never ran
    dropped = reported.state is State.SKIPPED if reported else grace_over
    if job.batch.ordered and dropped:
        return True  # the scheduler gave up on its parents, which only we can judge
    return _pack_stopped_before_turn(job, spool)


def _pack_went_on(job: JobRow, record: Record, spool: BatchSpool) -> bool:
    """Whether a job that seems to run has ended, so that the scheduler's report is about a later one.

    To take a claim asks the file server, whatever a cache says. The pack has stopped, so that costs nothing.
    """
    if not record.started or record.code is not None or record.restarted:
        return False
    end_of_pack = min((job.element + 1) * job.batch.jobs_per_element, job.batch.slots)
    return any(not spool.revoke_claim(slot) for slot in range(job.slot + 1, end_of_pack))


def _pack_stopped_before_turn(job: JobRow, spool: BatchSpool) -> bool:
    first_of_pack = job.element * job.batch.jobs_per_element
    earlier = (spool.read_record(slot) for slot in range(first_of_pack, job.slot))
    return any(record and record.started for record in earlier)


def _explain_missing_claim(reported: ExitInfo, spool: BatchSpool) -> ExitInfo:
    """A script that failed before it could take its claim has said why in the scheduler's log.

    After a purge the job may well have run, and the script's failure may be that of another job in its pack.
    """
    if spool.was_purged():
        reason = f"its files in {spool.folder} were deleted"
        return replace(reported, state=State.LOST, exit_code=None, signal=None, reason=reason)
    line = files.last_logged_line(spool.folder)
    if not line:
        return reported
    if reported.reason and line not in reported.reason:
        return replace(reported, reason=f"{reported.reason}; {line}")
    return replace(reported, reason=line)
