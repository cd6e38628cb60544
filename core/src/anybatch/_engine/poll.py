"""Step 2: ask the scheduler about all open jobs at once. Those that have left the queue go on to step 3."""

import itertools
import operator
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from anybatch._engine import job_files
from anybatch._engine.cluster import Cluster
from anybatch._engine.retries import LimitsOf
from anybatch._engine.settle import Settlement
from anybatch._journal.encoding import storable
from anybatch._journal.rows import AlikeJobs, BatchRow
from anybatch._journal.transitions import Listing
from anybatch._model import log
from anybatch._model.request import decode_request
from anybatch._model.values import Handle, State, Status
from anybatch.errors import AnybatchError


@dataclass
class _Comparison:
    """The scheduler's list, held against the journal.

    Attributes:
        changed: Live jobs of which it says something new.
        left_queue: The others, by key, with how it says that they ended if it still lists them.
        verdict_waits: Whether a live job is known to be ending.
    """

    changed: list[Listing] = field(default_factory=list)
    left_queue: dict[int, Status | None] = field(default_factory=dict)
    verdict_waits: bool = False


def poll(cluster: Cluster, limits_of: LimitsOf) -> None:
    """Ask once. With no answer, no job changes."""
    journal, cpu_at_start = cluster.journal, time.thread_time()
    batches = journal.batches.pollable(cluster.site.key)
    jobs_by_batch = {batch.pk: journal.jobs.alike(batch) for batch in batches}
    handles = {batch.token: _handles(cluster, batch, jobs_by_batch[batch.pk]) for batch in batches}
    cluster.polled_handles = handles
    asked = [handle for of_batch in handles.values() for handle in of_batch.values()]
    asked_at = time.time()
    try:
        listed = cluster.backend.monitor(asked)
    except AnybatchError as error:
        cluster.health.call_failed("monitor", error)
        cluster.budget.poll_finished(verdict_waits=True, grace_ends=None)
        return

    comparison = _Comparison()
    for batch in batches:
        for jobs in jobs_by_batch[batch.pk]:
            _compare(comparison, batch, jobs, handles[batch.token], listed)
    cluster.budget.poll_cost = time.thread_time() - cpu_at_start
    if comparison.changed:
        log.event("states", site=cluster.site.key, changed=len(comparison.changed))
        with journal.changing() as change:
            change.mark_listed(comparison.changed)

    settlement = Settlement(cluster, comparison.left_queue, jobs_by_batch.keys(), asked_at, limits_of)
    settlement.run()
    with journal.transaction():
        cluster.health.call_worked("monitor")
        verdict_waits = comparison.verdict_waits or settlement.lacks_reports
        cluster.budget.poll_finished(verdict_waits=verdict_waits, grace_ends=settlement.next_grace_end)


def _handles(cluster: Cluster, batch: BatchRow, jobs: list[AlikeJobs]) -> dict[str | None, Handle]:
    """The handles of a batch's open elements: those of the last poll, if they are still the same."""
    native_ids = dict.fromkeys(itertools.chain.from_iterable(alike.native_ids for alike in jobs))
    last = cluster.polled_handles.get(batch.token, {})
    if last.keys() == native_ids.keys():
        return last
    return job_files.handles(batch, {id: n for alike in jobs for id, n in alike.elements(batch).items()})


def _compare(
    comparison: _Comparison,
    batch: BatchRow,
    jobs: AlikeJobs,
    handles: Mapping[str | None, Handle],
    listed: Mapping[Handle, Status],
) -> None:
    """Neighbours mostly have the same status, so each run of them is looked at once."""
    statuses = [listed.get(handles[id]) if id else None for id in jobs.native_ids]
    for status, run in itertools.groupby(zip(jobs.pks(), statuses, strict=True), operator.itemgetter(1)):
        if status is None or status.state.ended:
            comparison.left_queue.update(run)
            continue
        if jobs.doubtful or jobs.cancel_requested:
            comparison.verdict_waits = True
        own = _status_of_job(batch, status, has_started=bool(jobs.started))
        if (
            own.state is not jobs.state
            or storable(own.reason) != jobs.reason
            or jobs.left_queue_at is not None
        ):
            comparison.changed += [Listing(pk, batch.pk, jobs.started, jobs.state, own) for pk, _ in run]


def _status_of_job(batch: BatchRow, element: Status, *, has_started: bool) -> Status:
    """A job's own status, given that of its live element and whether its claim shows a start."""
    element_waits = element.state in (State.PENDING, State.HELD)
    if element_waits and has_started and not decode_request(batch.request).get("restartable"):
        return Status(State.RUNNING)  # its claim is newer than the scheduler's list
    if batch.pack and not element_waits and not has_started and job_files.spool_of(batch).shows_progress:
        return Status(State.PENDING, "waits for its turn in a pack")
    return element
