"""Which of a group's jobs go out now: those that wait for nothing, as far as the limits leave room."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, replace

from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import batching, dependencies
from anybatch._engine.dispatch.batching import Kind, Limits, PlannedBatch
from anybatch._engine.dispatch.dependencies import ReadyJob
from anybatch._journal.rows import GroupRow

# The scheduler's limit also counts jobs that are not ours, so we feel for more room as time passes.
_GROWTH_PART = 4  # each period adds this part of the limit
_PERIODS_REMEMBERED = 10
_HURRY_IF_EMPTY = 6  # periods in a poll interval, and not one, if the queue has none of ours

_WORTHWHILE_PART = 3  # ready jobs go out once they are this part of those in the queue
_LAST_JOBS_PART = 6  # a group's last jobs wait for no more than this part of the poll interval


@dataclass(frozen=True)
class QueueRoom:
    """The elements that may be added to the queue, if there is a limit, and whether that is `max_queued`."""

    elements: int | None
    by_max_queued: bool = False

    @property
    def is_full(self) -> bool:
        return self.elements is not None and self.elements <= 0


@dataclass(frozen=True)
class Pause:
    """Nothing may be submitted until then."""

    reason: str
    until: float


def queue_room(cluster: Cluster) -> QueueRoom:
    """Under the lower of the configured limit and the one that the scheduler has shown."""
    configured = cluster.config.scheduler.max_queued
    limits = [limit for limit in (configured, _learnt_limit(cluster)) if limit is not None]
    if not limits:
        return QueueRoom(None)
    queued = cluster.journal.batches.queued_at(cluster.site.key)
    return QueueRoom(min(limits) - queued, by_max_queued=min(limits) == configured)


def _learnt_limit(cluster: Cluster) -> int | None:
    site = cluster.journal.sites.get(cluster.site.key)
    if site.queue_limit is None:
        return None
    periods = abs(time.time() - site.queue_limit_at) / cluster.budget.interval
    if site.queue_limit == 0:
        periods *= _HURRY_IF_EMPTY
    if periods >= _PERIODS_REMEMBERED:
        return None
    return site.queue_limit + int(periods) * (site.queue_limit // _GROWTH_PART + 1)


def pause_for_submit_rate(cluster: Cluster) -> Pause | None:
    per_second = cluster.config.scheduler.submit_rate
    if not per_second:
        return None
    last = cluster.journal.sites.get(cluster.site.key).last_submit_at
    if not 0 <= time.time() - last < 1 / per_second:
        return None
    return Pause(f"submit_rate is {per_second * 60:g} a minute", last + 1 / per_second)


def still_fits(cluster: Cluster, group: GroupRow, elements: int, throttle: int | None) -> bool:
    """Whether a planned batch keeps the configured limits, although other clients may have sent theirs."""
    batches, max_queued = cluster.journal.batches, cluster.config.scheduler.max_queued
    if max_queued and batches.queued_at(cluster.site.key) + elements > max_queued:
        return False
    if group.max_running and batches.places_taken(group) + (throttle or elements) > group.max_running:
        return False
    return pause_for_submit_rate(cluster) is None


def limits_when_idle(cluster: Cluster, pack: int | None, max_running: int | None) -> Limits:
    """What bounds a group's batches if the queue is empty and takes any number."""
    return Limits(
        max_array_size=cluster.capabilities.max_array_size,
        array_limits=cluster.array_limits,
        can_throttle=cluster.capabilities.throttle,
        pack=pack,
        time_limit=cluster.config.limits.get("time"),
        free_places=max_running,
    )


def plan_now(
    cluster: Cluster, group: GroupRow, room: int | None, skipped: Collection[str], *, may_gather: bool
) -> list[PlannedBatch[ReadyJob]]:
    """The group's batches that go out now.

    Args:
        room: Elements that may be added to the queue.
        skipped: Requests that are not to be offered.
        may_gather: Whether to wait for more jobs to become ready, so that they go out together.
    """
    limits = _limits_now(cluster, group, room)
    if limits.free_places is not None and limits.free_places <= 0:
        return []
    jobs = _ready_jobs(cluster, group, _most_jobs(limits), skipped)
    if not jobs or (may_gather and _should_gather(cluster, group, len(jobs), limits)):
        return []
    planned = batching.plan(((Kind(job.request, wave=bool(job.parents)), job) for job in jobs), limits)
    return [batch for batch in planned if batch.elements_now]


def _limits_now(cluster: Cluster, group: GroupRow, room: int | None) -> Limits:
    limits = replace(limits_when_idle(cluster, group.pack, group.max_running), queue_room=room)
    if not group.max_running:
        return limits
    taken = cluster.journal.batches.places_taken(group)
    if not taken:
        return limits
    per_place = math.ceil(batching.count_elements(group.open_jobs, group.pack) / group.max_running)
    return replace(limits, free_places=group.max_running - taken, elements_per_place=per_place)


def _most_jobs(limits: Limits) -> int | None:
    """No more than these can go, so no more need be read."""
    bounds = [limits.queue_room]
    if not limits.can_throttle or limits.max_array_size == 1:  # each element in the queue takes a place
        bounds.append(limits.free_places)
    elements = min((bound for bound in bounds if bound is not None), default=None)
    return None if elements is None else elements * (limits.pack or 1)


def can_order(cluster: Cluster) -> bool:
    """A child's script has to read its parents' records, since a scheduler is trusted with order alone."""
    return cluster.capabilities.ordering and cluster.capabilities.shared_filesystem


def _ready_jobs(
    cluster: Cluster, group: GroupRow, limit: int | None, skipped: Collection[str]
) -> list[ReadyJob]:
    jobs = [ReadyJob(pk, request) for pk, request in cluster.journal.jobs.ready(group, skipped, limit)]
    if can_order(cluster) and len(jobs) != limit and not group.workers:
        left = None if limit is None else limit - len(jobs)
        jobs += dependencies.orderable(cluster, group, left, skipped)
    return jobs


def _should_gather(cluster: Cluster, group: GroupRow, ready: int, limits: Limits) -> bool:
    """Jobs that become ready one by one would each cost a submission. They wait for one interval at most."""
    journal, interval = cluster.journal, cluster.budget.interval
    waited = time.time() - (group.last_submit_at or group.created)
    if limits.max_array_size == 1 or not 0 <= waited < interval:
        return False
    elements = batching.count_elements(ready, group.pack)
    if limits.queue_room is not None and elements >= limits.queue_room:
        queued = journal.batches.queued_at(cluster.site.key)
    elif group.max_running and limits.free_places is not None and elements >= limits.free_places:
        elements = limits.free_places
        queued = group.max_running - limits.free_places
    elif waited >= interval / _LAST_JOBS_PART and journal.jobs.count_unsent(group, ready + 1) == ready:
        return False  # these are the last, but for retries
    else:
        queued = journal.batches.queued_for([group.pk, *journal.groups.parents_of(group)])
    return elements * _WORTHWHILE_PART < queued
