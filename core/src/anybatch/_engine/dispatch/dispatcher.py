"""One pass over a cluster's groups: submits their ready jobs, and acts on the outcome of each batch."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import assert_never

from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import outcomes, readiness, unsent
from anybatch._engine.dispatch.batching import PlannedBatch, count_elements
from anybatch._engine.dispatch.closed_queues import ClosedQueues
from anybatch._engine.dispatch.dependencies import ReadyJob
from anybatch._engine.dispatch.publish import publish
from anybatch._engine.dispatch.submit import submit_batch
from anybatch._engine.workers import ends, refusals, staffing
from anybatch._journal.errors import JournalError
from anybatch._journal.rows import GroupRow, Phase, Route
from anybatch.errors import AnybatchError, ConfigError, SpecError

_PASS_SECONDS = 5.0  # then a waiting client looks at its results again
_AT_ONCE = 0.0


@dataclass(frozen=True)
class Stop:
    """Nothing more is sent in this pass.

    Attributes:
        resume_at: When there may be more to send, if no change of the journal will show that.
        refusal: Why a new group was refused before any of it was submitted. Its submitter is to hear that.
    """

    resume_at: float = math.inf
    refusal: AnybatchError | None = None


class _Next(Enum):
    """What follows a batch, if not a `Stop`."""

    GO_ON = auto()
    PLAN_AGAIN = auto()  # something has changed which jobs can go, or in what arrays


class Dispatcher:
    """Sends the ready jobs of every group on a route, the oldest group first, for a few seconds at most.

    With `new_group` it sends that group alone, however long that takes, while its submitter waits.
    """

    def __init__(self, cluster: Cluster, route: Route, new_group: GroupRow | None = None) -> None:
        self._route = route
        self._cluster = cluster
        self._journal = cluster.journal
        self._new_group = new_group
        self._deadline = math.inf if new_group else time.monotonic() + _PASS_SECONDS
        self._closed = ClosedQueues(cluster, route)
        self._groups_sent_from: set[int] = set()

    def run(self) -> Stop:
        """Send what can go."""
        cluster = self._cluster
        if self._new_group:
            groups = self._journal.groups.load([self._new_group.pk])
        else:
            groups = self._journal.groups.with_jobs_to_send(
                self._route, can_order=readiness.can_order(cluster)
            )
            self._closed.take_turns(cluster.budget.interval)
        if groups and cluster.backend.policy_error:
            return self._call_failed(ConfigError(cluster.backend.policy_error))
        for group in groups:
            if stop := self._send_group(group):
                return stop
        return Stop()

    def _send_group(self, group: GroupRow) -> Stop | None:
        """Plan and send until none of the group's jobs can go: a batch can make its children ready."""
        if group.workers and (stop := self._publish(group)):
            return stop
        while True:
            room = readiness.queue_room(self._cluster)
            if room.is_full and room.by_max_queued:
                return self._held_back(f"max_queued is {self._cluster.config.scheduler.max_queued:,}")
            if room.is_full:
                return Stop()
            may_gather = not self._new_group and group.pk not in self._groups_sent_from
            planned = readiness.plan_now(
                self._cluster, group, room.elements, self._closed.requests, may_gather=may_gather
            )
            if not planned:
                return None
            for batch in planned:
                result = self._send_batch(group, batch)
                if isinstance(result, Stop):
                    return result
                if result is _Next.PLAN_AGAIN:
                    break

    def _publish(self, group: GroupRow) -> Stop | None:
        """Give its workers the jobs that can go. It is then the workers that are sent."""
        cluster = self._cluster
        try:
            cluster.check_workers()
            publish(cluster, group)
        except JournalError:
            raise
        except SpecError as error:  # it was entered before its scheduler had answered
            ready = self._journal.workers.to_publish(group, 0, group.size)
            stop = self._rejected([ReadyJob(pk, "") for pk in ready], error)
            return stop if isinstance(stop, Stop) else None
        except AnybatchError as error:
            return self._call_failed(error)
        self._wake_workers_if_new(group)
        return None

    def _wake_workers_if_new(self, group: GroupRow) -> None:
        """Later, the loop sees to that."""
        if self._new_group:
            staffing.wake_needed(self._journal, group, self._cluster.config.limits, lambda: None)

    def _send_batch(self, group: GroupRow, batch: PlannedBatch[ReadyJob]) -> Stop | _Next:
        """Submit a planned batch. If the queue is full, find by halving how much of it fits."""
        remaining, elements = batch.jobs_now, batch.elements_now
        full: outcomes.QueueFull | None = None
        while elements:
            if time.monotonic() > self._deadline:
                return Stop(_AT_ONCE)
            if pause := readiness.pause_for_submit_rate(self._cluster):
                if full:
                    break
                return self._held_back(pause.reason, pause.until)
            jobs = remaining[: elements * (batch.pack or 1)]
            outcome = submit_batch(self._cluster, jobs, batch.pack, batch.throttle)
            if isinstance(outcome, outcomes.QueueFull):
                full = outcome
            else:
                result = self._act_on(outcome, group, batch, jobs)
                if result is not _Next.GO_ON:
                    return result
                self._closed.taken(batch.request)
                remaining = remaining[len(jobs) :]
                if batch.throttle:  # it took the free share of max_running, which a second would exceed
                    break
            # Halve after a success too: twice this size was refused, so it will not fit again.
            elements = min(elements // 2, count_elements(len(remaining), batch.pack))
        return self._queue_full(full.error) if full else _Next.GO_ON

    def _act_on(
        self,
        outcome: outcomes.Final,
        group: GroupRow,
        batch: PlannedBatch[ReadyJob],
        jobs: Sequence[ReadyJob],
    ) -> Stop | _Next:
        match outcome:
            case outcomes.Accepted():
                self._groups_sent_from.add(group.pk)
                return _Next.GO_ON
            case outcomes.JobsChanged():
                return _Next.PLAN_AGAIN
            case outcomes.FilesDeleted(folder):
                unsent.end_as_deleted(self._journal, (job.pk for job in jobs), folder)
                return _Next.GO_ON
            case outcomes.QueueClosed(error):
                self._closed.turned_down(batch.request, str(error))
                return _Next.PLAN_AGAIN
            case outcomes.ArrayTooLarge():
                self._cluster.array_limits[batch.request] = count_elements(len(jobs), batch.pack) // 2
                return _Next.PLAN_AGAIN
            case outcomes.ParentUnknown():
                with self._journal.changing() as change:
                    change.hold_for_parents(job.pk for job in jobs)
                return _Next.GO_ON
            case outcomes.Rejected(error):
                if group.workers:
                    return self._workers_rejected(group, batch.request, jobs, error)
                return self._rejected(jobs, error)
            case outcomes.Failed(error):
                return self._call_failed(error)
            case _:
                assert_never(outcome)

    def _workers_rejected(
        self, group: GroupRow, request: str, workers: Sequence[ReadyJob], error: AnybatchError
    ) -> Stop | _Next:
        """They ask for less if they can, or go on without the jobs that the refusal is about."""
        why, limits = ends.with_request(group, request, error), self._cluster.config.limits
        rows = list(self._journal.jobs.load(each.pk for each in workers))
        if not rows or any(row.phase is not Phase.UNSENT or row.request != request for row in rows):
            return _Next.PLAN_AGAIN
        if not refusals.answer(self._journal, group, rows, f"was refused: {why}", limits):
            error.args = (why,)
            return self._rejected(workers, error)
        self._wake_workers_if_new(group)
        return _Next.PLAN_AGAIN

    def _rejected(self, jobs: Sequence[ReadyJob], error: AnybatchError) -> Stop | _Next:
        """End jobs that the scheduler will not take, in its words. An updated one goes out as before."""
        with self._journal.changing() as change:
            undone = change.undo_updates((job.pk for job in jobs), str(error))
        if undone:
            return _Next.PLAN_AGAIN
        if self._submitter_can_be_refused():
            return Stop(refusal=error)
        unsent.end_as_refused(self._journal, (job.pk for job in jobs), error)
        return _Next.GO_ON

    def _call_failed(self, error: AnybatchError) -> Stop:
        if isinstance(error, ConfigError) and self._submitter_can_be_refused():
            return Stop(refusal=error)
        self._cluster.health.call_failed("submit", error)
        return Stop()

    def _submitter_can_be_refused(self) -> bool:
        """Whether this is a new group of which nothing has gone out, so that it can still be undone."""
        return self._new_group is not None and not self._journal.jobs.any_submitted(self._new_group.pk)

    def _queue_full(self, error: AnybatchError) -> Stop:
        site = self._cluster.site.key
        self._journal.sites.set_queue_limit(site, self._journal.batches.queued_at(site))
        return self._held_back(f"the queue is full: {error}")

    def _held_back(self, reason: str, resume_at: float = math.inf) -> Stop:
        self._journal.sites.set_throttle_reason(self._cluster.site.key, reason)
        return Stop(resume_at)
