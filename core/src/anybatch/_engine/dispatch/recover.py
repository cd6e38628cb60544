"""Learns what became of a batch whose submit gave no answer: adopts it, or makes sure that it never runs.

The journal has a batch's token before the scheduler hears of it, and its sender holds a lock of that name
until the answer. So an unanswered batch whose lock is free lost its answer, or its sender. A sender that is
stopped keeps the lock, and is given up once no answer can be on its way.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence

from anybatch._engine import job_files
from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import build
from anybatch._journal import locks
from anybatch._journal.rows import BatchRow
from anybatch._model import log
from anybatch._model.values import Batch
from anybatch.errors import UnavailableError

_SLOW_SECONDS = 10.0  # after which a batch is looked for, once, although its sender is alive


@contextlib.contextmanager
def awaiting_answer(cluster: Cluster, token: str) -> Iterator[None]:
    """Tell other clients that this batch's answer is on its way."""
    with locks.holding(cluster.journal.folder, token):
        yield


def record_answer(cluster: Cluster, token: str, native_ids: Sequence[str], hook: str) -> None:
    """The scheduler has the batch, as this hook has said."""
    with cluster.journal.changing() as change:
        if batch_pk := cluster.journal.batches.key_of(token):  # `clean` may have passed a stopped client
            change.accept(batch_pk, native_ids)
        cluster.health.call_worked(hook)
        cluster.budget.jobs_submitted()


def recover_unanswered(cluster: Cluster, *, eager: bool = False) -> None:
    """Settle each unanswered batch. A failure is noted and leaves them so. Only an outage is raised.

    Args:
        eager: A person needs the ids now, so look also for the batches whose answer is on its way.
    """
    with cluster.health.noting_failure("find"):
        for row in cluster.journal.batches.unanswered(cluster.site.key):
            if not _answer_may_come(cluster, row):
                _recover_if_still_unanswered(cluster, row.token)
            elif eager or (_age(row) > _SLOW_SECONDS and row.token not in cluster.looked_for):
                cluster.looked_for.add(row.token)
                _adopt(cluster, row, _describe(cluster, row))


def recover_own(cluster: Cluster, token: str) -> None:
    """The same for a batch that this very thread has sent."""
    with cluster.health.noting_failure("find"):
        _recover_if_still_unanswered(cluster, token)


def _age(row: BatchRow) -> float:
    return abs(time.time() - row.submitted)


def _answer_may_come(cluster: Cluster, row: BatchRow) -> bool:
    if not locks.is_held(cluster.journal.folder, row.token):
        return False
    # A stopped sender may yet submit it, which is harmless only where its claims can be revoked.
    patience = cluster.config.scheduler.command_timeout.total_seconds() + _SLOW_SECONDS
    return _age(row) < patience or not job_files.spool_of(row).can_revoke_claims


def _recover_if_still_unanswered(cluster: Cluster, token: str) -> None:
    for row in cluster.journal.batches.unanswered(cluster.site.key, token):
        _recover(cluster, row)


def _describe(cluster: Cluster, row: BatchRow) -> Batch:
    outline = build.Outline(
        token=row.token,
        name=row.name,
        request=row.request,
        slots=row.slots,
        pack=row.pack,
        throttle=row.throttle,
        indices=row.indices,
    )
    return build.describe(cluster, outline, job_files.spool_of(row))


def _recover(cluster: Cluster, row: BatchRow) -> None:
    journal, spool, batch = cluster.journal, job_files.spool_of(row), _describe(cluster, row)
    if _adopt(cluster, row, batch):
        return
    recent = _age(row) < min(cluster.grace, cluster.budget.interval)
    if recent and not spool.can_revoke_claims:
        raise UnavailableError("a submit gave no answer, and may yet be carried out")
    jobs = journal.jobs.submitted_in(row.pk)
    never_ran = {job.pk for job in jobs if spool.rule_out(job.slot)}
    a_script_came_first = len(never_ran) < len(jobs)
    if a_script_came_first and _adopt(cluster, row, batch):
        return  # the claims that were revoked just now are read like any others
    until = time.time()
    if "find" not in cluster.backend.hooks and batch.resources.time:  # it may be running, up to its limit
        until += batch.resources.time.total_seconds()
    with journal.changing() as change:
        jobs = journal.jobs.submitted_in(row.pk)
        change.abandon(
            row,
            never_ran=[job for job in jobs if job.pk in never_ran],
            may_run=[job for job in jobs if job.pk not in never_ran],
            until=until,
        )
        cluster.health.forget_failures("find")


def _adopt(cluster: Cluster, row: BatchRow, batch: Batch) -> bool:
    """Whether the scheduler knows the batch. If so, the journal now has its ids."""
    native_ids = cluster.backend.find(batch)
    if not native_ids:
        return False
    log.event("adopted", site=cluster.site.key, token=batch.token)
    record_answer(cluster, row.token, native_ids, "find")
    return True
