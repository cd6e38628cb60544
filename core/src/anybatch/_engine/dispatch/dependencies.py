"""Which jobs can go out before their parents have ended, because the scheduler will keep the order.

Slurm, Grid Engine, LSF and PBS can each run the child of a parent that did not succeed, so a scheduler is
trusted only with order. A child's script reads its parents' records. It runs if they are plain successes, and
otherwise defers to the client, which skips the job or submits it again.

A client keeps the order itself if a parent is retried, runs on several nodes or is at another site, if a
group has `max_running` and dependencies of its own, and for a job that is over 100 steps deep or waits for
over 200 submissions.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from anybatch._engine import job_files
from anybatch._engine.cluster import Cluster
from anybatch._journal.rows import GroupRow, JobRow, Phase
from anybatch._model.request import resources_of
from anybatch._model.values import Handle

MAX_CHECKS = 200_000  # records that one group's scripts read, in one go
MAX_BATCHES = 200  # that one job waits for
_MAX_BARRIERS = 50  # in a row
_TURN_SECONDS = 5.0  # in which an earlier group's job may still go out


@dataclass(frozen=True, slots=True)
class QueuedParent:
    """A parent that is in the queue: the scheduler waits for its element, and the child reads its claim."""

    handle: Handle
    claim: str
    must_succeed: bool


class ReadyJob(NamedTuple):
    """A job that can be submitted now."""

    pk: int
    request: str
    parents: Sequence[QueuedParent] = ()


class _Blocked(Enum):
    """Why a job cannot go out yet."""

    FOR_NOW = auto()  # a parent may still be submitted
    UNTIL_PARENTS_END = auto()  # the client will have to see their verdicts


class _Parents:
    """Looks at each parent once, however many children it has."""

    def __init__(self, cluster: Cluster, group: GroupRow) -> None:
        self._group = group
        self._site = cluster.site.key
        self._jobs = cluster.journal.jobs
        self._known: dict[tuple[int, bool], list[QueuedParent] | _Blocked] = {}

    def of(self, child: int, strict: bool = True, barriers: int = 0) -> list[QueuedParent] | _Blocked:
        """A job's open parents. Behind an `after_any`, which `strict` turns off, none has to succeed."""
        found: list[QueuedParent] = []
        for parent, strict_edge in self._jobs.open_parents(child):
            must_succeed = strict and strict_edge
            if (parent, must_succeed) not in self._known:
                self._known[parent, must_succeed] = self._look_at(parent, must_succeed, barriers)
            queued = self._known[parent, must_succeed]
            if isinstance(queued, _Blocked):
                return queued
            found += queued
        return list(dict.fromkeys(found)) if len(found) > 1 else found

    def _look_at(self, pk: int, must_succeed: bool, barriers: int) -> list[QueuedParent] | _Blocked:
        parent = self._jobs.get(pk)
        if parent is None or parent.forced_state:
            return _Blocked.FOR_NOW
        if parent.is_barrier:  # it stands for its own parents
            if barriers >= _MAX_BARRIERS:
                return _Blocked.UNTIL_PARENTS_END
            return self.of(parent.pk, must_succeed, barriers + 1)
        if parent.group.site != self._site or parent.group.workers:
            return _Blocked.UNTIL_PARENTS_END
        if resources_of(parent.request).may_span_nodes:  # then its record is never plain
            return _Blocked.UNTIL_PARENTS_END
        if parent.phase is not Phase.SUBMITTED:
            held = parent.held_for_parents and parent.open_parents
            # An earlier group has had its turn. To look at its children on every pass would cost too much.
            is_held_back = (
                parent.group.pk != self._group.pk and time.time() - self._group.created > _TURN_SECONDS
            )
            return _Blocked.UNTIL_PARENTS_END if held or is_held_back else _Blocked.FOR_NOW
        handle, spool = job_files.handle(parent), job_files.spool_of(parent.batch)
        if handle is None or parent.left_queue_at or parent.doubtful or not spool.shows_progress:
            return _Blocked.FOR_NOW
        # Any end will do only if no other run can follow it.
        return [QueuedParent(handle, spool.claim_path(parent.slot), must_succeed or _may_run_again(parent))]


def _may_run_again(job: JobRow) -> bool:
    fields = job.submitted_fields()
    return bool(job.attempt <= fields.get("retries", 0) or fields.get("restartable"))


def _in_too_many_batches(parents: Sequence[QueuedParent]) -> bool:
    return len(parents) > MAX_BATCHES and len({parent.handle.token for parent in parents}) > MAX_BATCHES


def _candidates(cluster: Cluster, group: GroupRow, skipped: Collection[str]) -> Iterator[tuple[int, str]]:
    last = 0
    while page := cluster.journal.jobs.awaiting_parents(group, skipped, after=last):
        yield from page
        last = page[-1][0]


def orderable(
    cluster: Cluster, group: GroupRow, limit: int | None, skipped: Collection[str]
) -> list[ReadyJob]:
    """Up to `limit` of a group's jobs whose open parents are all in the queue, but for `skipped` requests.

    Jobs that the scheduler will never be able to order are from now on held for their parents.
    """
    lookup = _Parents(cluster, group)
    found: list[ReadyJob] = []
    to_hold = []
    checks = 0
    for pk, request in _candidates(cluster, group, skipped):
        parents = lookup.of(pk) if checks <= MAX_CHECKS else _Blocked.UNTIL_PARENTS_END
        if isinstance(parents, _Blocked):
            if parents is _Blocked.UNTIL_PARENTS_END:
                to_hold.append(pk)
            continue
        checks += len(parents)
        if _in_too_many_batches(parents):
            to_hold.append(pk)
        elif parents:
            found.append(ReadyJob(pk, request, parents))
            if len(found) == limit:
                break
    if to_hold:
        with cluster.journal.changing() as change:
            change.hold_for_parents(to_hold)
    return found
