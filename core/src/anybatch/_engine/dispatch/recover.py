"""Learns what became of a batch whose submit gave no answer: adopts it, or makes sure that it never runs.

The journal has a batch's token before the scheduler hears of it, and its client holds the send lock until
the answer. So a batch that is unanswered when somebody else has that lock lost its answer, or its client.
"""

import time
from collections.abc import Sequence

from anybatch._engine import job_files
from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import build
from anybatch._journal.rows import BatchRow
from anybatch._model import log
from anybatch._model.values import Batch
from anybatch.errors import UnavailableError


def record_answer(cluster: Cluster, batch_pk: int, native_ids: Sequence[str], hook: str) -> None:
    """The scheduler has the batch, as this hook has said."""
    with cluster.journal.changing() as change:
        change.accept(batch_pk, native_ids)
        cluster.health.call_worked(hook)
        cluster.budget.jobs_submitted()


def recover_unanswered(cluster: Cluster) -> None:
    """Settle each unanswered batch. A failure is noted and leaves them so. Only an outage is raised."""
    with cluster.health.noting_failure("find"):
        for row in cluster.journal.batches.unanswered(cluster.site.key):
            _recover(cluster, row)


def _recover(cluster: Cluster, row: BatchRow) -> None:
    journal, spool = cluster.journal, job_files.spool_of(row)
    outline = build.Outline(
        token=row.token,
        name=row.name,
        request=row.request,
        slots=row.slots,
        pack=row.pack,
        throttle=row.throttle,
    )
    batch = build.describe(cluster, outline, spool)
    if _adopt(cluster, row, batch):
        return
    recent = abs(time.time() - row.submitted) < min(cluster.grace, cluster.budget.interval)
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
    record_answer(cluster, row.pk, native_ids, "find")
    return True
