"""Cancelling jobs of another site, which may never have a client again: a host that is gone, say."""

from collections.abc import Sequence
from dataclasses import replace

from anybatch._engine import job_files, retries, verdict
from anybatch._engine.cluster import Clusters
from anybatch._engine.forced_ends import apply_forced_ends
from anybatch._journal import Journal
from anybatch._journal.rows import JobRow, Phase, Route
from anybatch._model.values import ExitInfo, State


def cancel_elsewhere(journal: Journal, clusters: Clusters, route: Route, pks: Sequence[int]) -> bool:
    """End those of these jobs that are the route's, if it is another site's and its backend can stop them.

    Returns whether it did. It raises if they may still be running.
    """
    owed = journal.batches.deliverable_cancels(route.site)
    jobs = [job for job in journal.jobs.load(pks) if job.group.site == route.site and _is_stopping(job)]
    if not owed and not jobs:
        return False
    cluster = clusters.get(route.backend, route.profile)
    if "cancel_elsewhere" not in cluster.backend.hooks or clusters.serving(route):
        return False
    site = route.site.removeprefix(f"{route.backend}:")
    outcome = cluster.backend.cancel_elsewhere(site, job_files.handles_to_cancel(owed))
    if outcome is None:
        return False

    if outcome == "stopped":  # a job whose pack runs on is left to its script, and to a client there
        stopped = {(each.batch.pk, each.element) for each in owed}
        jobs = [job for job in jobs if (job.batch.pk, job.element) in stopped]
    records = {job.pk: job_files.spool_of(job.batch).read_record(job.slot) for job in jobs}
    reported = ExitInfo(State.CANCELLED)
    with journal.changing() as change:
        journal.batches.cancels_delivered(owed)
        for job in filter(_is_stopping, journal.jobs.load(records)):
            fields = job.attempt_fields()
            info = verdict.decide(records[job.pk], reported, fields, cancel_requested=True, grace_over=True)
            info = info or reported
            if outcome == "gone" and info.state is State.CANCELLED:
                info = replace(info, reason=f"cancelled after {site} had gone")
            retries.end_attempt(change, job, info, clusters.limits)
    apply_forced_ends(journal)
    return True


def _is_stopping(job: JobRow) -> bool:
    return job.phase is Phase.SUBMITTED and job.cancel_requested
