"""Changes what jobs ask for before they start. No scheduler is asked to alter a job.

A job is taken back from the queue, and goes out again under its own id. So it passes the scheduler's checks
as a new job does, its script has the new time limit, and one element of an array or one job of a pack can
change alone. Its claim is revoked first, which is what keeps it from running twice.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from anybatch._engine import cancels, job_files
from anybatch._engine.catch_up import catch_up
from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import batching, build, readiness
from anybatch._engine.loop import Loop
from anybatch._journal import Journal
from anybatch._journal.jobs import PAGE
from anybatch._journal.rows import GroupRow, JobRow, Phase
from anybatch._journal.transitions import Transitions
from anybatch._model.values import Handle, State
from anybatch._spool import files
from anybatch.errors import AnybatchError, QueueClosedError, QueueFullError, UnavailableError

_TRIAL_SCRIPT = "#!/bin/bash\nexit 0\n"
_MOST_TRIALS = 5  # in one call. The refusal of any other request undoes its update when it is sent


class Update(NamedTuple):
    """A job as it was read, and the encoded fields and the request that it is to have."""

    job: JobRow
    spec: str
    request: str


def can_change(job: JobRow) -> bool:
    """Whether it waits for its start, as far as the journal knows, and can be kept from that."""
    if job.state not in (State.PENDING, State.HELD) or job.is_barrier or job.forced_state:
        return False
    if job.phase is Phase.UNSENT:
        return True
    has_moved_on = job.started or job.left_queue_at or job.doubtful
    return not has_moved_on and job_files.spool_of(job.batch).can_revoke_claims


def try_out(loop: Loop, updates: Iterable[Update], *, since: float) -> None:
    """Raise the scheduler's refusal of a new request now, while the jobs still have their places.

    A scheduler that has failed to answer `since` that time is not tried.
    """
    examples = {(each.job.group.route, each.request): each.job for each in updates}
    for (route, request), job in list(examples.items())[:_MOST_TRIALS]:
        cluster = loop.clusters.sender(route)
        outage = loop.journal.sites.outage(cluster.site.key)
        if outage and outage.last >= since:  # a trial might arrive, and could not be cancelled
            raise UnavailableError(f"{cluster.name} cannot be reached: {outage.message}")
        if cluster.capabilities.shared_filesystem:  # or else a job needs files to travel with it
            _submit_trial(cluster, job, request)


def _submit_trial(cluster: Cluster, job: JobRow, request: str) -> None:
    """A job that does nothing, and is cancelled at once. Not every scheduler can check without a submit."""
    group = job.group
    limits = readiness.limits_when_idle(cluster, group.pack, None)
    one_element = [(batching.Kind(request, None), slot) for slot in range(min(group.pack or 1, group.size))]
    planned = batching.plan(one_element, limits)[0]
    outline = build.new_outline(cluster, "trial", request, planned.jobs, pack=planned.pack, throttle=None)
    spool = build.new_spool(cluster, group.spool, group.id, outline)
    with files.writing(group.spool):
        os.makedirs(spool.folder, 0o700)
        batch = replace(build.describe(cluster, outline, spool), script=_TRIAL_SCRIPT)
    submitted = datetime.now(UTC)
    try:
        ids = cluster.backend.submit(batch)
    except QueueClosedError:
        raise
    except QueueFullError:  # which says nothing about the request
        return
    except UnavailableError as error:
        raise UnavailableError(
            f"{error}. An empty job {batch.name} may have reached the queue, and can be cancelled"
        ) from None
    name = job_files.name_for_handle(batch.name, batch.token)
    with contextlib.suppress(AnybatchError):  # then it ends by itself
        cluster.backend.cancel([Handle(id, batch.token, submitted, batch.folder, name) for id in ids])


def apply(loop: Loop, updates: Sequence[Update]) -> list[int]:
    """Change those that have still not started, send them again, and return their keys."""
    journal = loop.journal
    by_pk = {each.job.pk: each for each in updates}
    catch_up(journal, journal.groups.of_open_jobs(by_pk))  # a job that seems unsent may have run
    changed: list[int] = []
    pks = sorted(by_pk)
    for start in range(0, len(pks), PAGE):
        changed += _change(journal, {pk: by_pk[pk] for pk in pks[start : start + PAGE]})
    dependants = _take_back_dependants(journal, changed)
    loop.records.sweep_next()
    _send(loop, journal.groups.of_open_jobs([*changed, *dependants]))
    return changed


def _change(journal: Journal, updates: Mapping[int, Update]) -> list[int]:
    """One transaction, or another client could find a claim revoked and send the job as it was."""
    changed = []
    with journal.changing() as change:
        for job in journal.jobs.load(updates):
            read, spec, request = updates[job.pk]
            if (job.spec, job.request) == (read.spec, read.request) and _take_back(change, job):
                change.update(job, spec, request)
                changed.append(job.pk)
    return changed


def _take_back(change: Transitions, job: JobRow) -> bool:
    """Whether the job is unsent now. Whoever takes a submitted job's claim first decides."""
    if not can_change(job):
        return False
    if job.phase is Phase.SUBMITTED:
        if not job_files.spool_of(job.batch).revoke_claim(job.slot):
            return False
        change.cancel_element_if_idle(job)
        change.take_from_queue(job)
    return True


def _take_back_dependants(journal: Journal, parents: Sequence[int]) -> set[int]:
    """Those in the queue wait for elements that are gone. They would start, only to find that out."""
    taken: set[int] = set()
    seen = set(parents)
    while parents:
        children = [pk for pk in journal.jobs.open_children(parents) if pk not in seen]
        seen.update(children)
        parents = []
        for start in range(0, len(children), PAGE):
            with journal.changing() as change:
                for job in journal.jobs.load(children[start : start + PAGE]):
                    if job.is_barrier or (job.phase is Phase.SUBMITTED and _take_back(change, job)):
                        parents.append(job.pk)
        taken.update(parents)
    return taken


def _send(loop: Loop, groups: Iterable[GroupRow]) -> None:
    """What cannot go now waits for the next step of any client, like any unsent job."""
    for group in groups:
        with contextlib.suppress(AnybatchError):
            cluster = loop.clusters.sender(group.route)
            with cluster.turn.for_submitter():
                cancels.deliver_owed(cluster)
                loop.send(cluster, group.route, group, eager=True)
