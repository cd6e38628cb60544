"""Cancelling jobs. The wish is noted first, so that any client can finish what an outage cuts short."""

from collections.abc import Sequence

from anybatch._engine import job_files
from anybatch._engine.cancel_elsewhere import cancel_elsewhere
from anybatch._engine.catch_up import catch_up
from anybatch._engine.cluster import Cluster, Clusters
from anybatch._engine.dispatch.recover import recover_unanswered
from anybatch._engine.forced_ends import apply_forced_ends
from anybatch._engine.workers import staffing
from anybatch._journal import Journal
from anybatch._journal.errors import JournalError
from anybatch._journal.jobs import PAGE
from anybatch._journal.rows import JobRow, Phase
from anybatch._journal.sites import FailureKind
from anybatch.errors import AnybatchError, ConfigError, RejectedError, UnavailableError, UnreadableError


def cancel(journal: Journal, clusters: Clusters, pks: Sequence[int]) -> None:
    """Cancel these jobs. It raises if a scheduler could not be told, after all others were."""
    routes = dict.fromkeys(group.route for group in journal.groups.of_open_jobs(pks))
    _refuse_to_split_unreachable_packs(journal, pks)
    with journal.changing() as change:
        change.request_cancel(pks)
    apply_forced_ends(journal)
    staffing.release_unneeded(journal)
    failure: AnybatchError | None = None
    for route in routes:
        try:
            ended_elsewhere = cancel_elsewhere(journal, clusters, route, pks)
            if not ended_elsewhere and journal.batches.any_cancel_owed(route.site):
                _deliver_now(clusters.reach(route), pks)
        except JournalError:
            raise
        except (UnavailableError, ConfigError) as error:
            cause = str(error).removesuffix(".")
            failure = type(error)(
                f"{cause}. The cancel is noted, and the next client that can will deliver it"
            )
    if failure:
        raise failure


def cancel_unstarted(journal: Journal, pks: Sequence[int]) -> list[int]:
    """Cancel those of these jobs that certainly never started, and return them. It calls no scheduler."""
    catch_up(journal, journal.groups.of_open_jobs(pks))  # a job that seems unsent may have run
    cancelled = []
    for start in range(0, len(pks), PAGE):
        # One transaction, or another client could find a claim revoked and send its job again.
        with journal.changing() as change:
            prevented = [
                job.pk for job in journal.jobs.load(pks[start : start + PAGE]) if _keep_from_starting(job)
            ]
            change.request_cancel(prevented)
        cancelled += prevented
    apply_forced_ends(journal)
    return cancelled


def _keep_from_starting(job: JobRow) -> bool:
    """False if the job has started, or may have. Whoever takes a submitted job's claim first decides."""
    if job.phase is Phase.ENDED or job.attempt > 1:
        return False
    return job.phase is Phase.UNSENT or job_files.spool_of(job.batch).revoke_claim(job.slot)


def _refuse_to_split_unreachable_packs(journal: Journal, pks: Sequence[int]) -> None:
    unreachable = [
        batch for batch in journal.batches.packed(pks) if not job_files.spool_of(batch).can_revoke_claims
    ]
    chosen = set(pks) if unreachable else set()
    for batch in unreachable:
        jobs = journal.jobs.submitted_in(batch.pk)
        to_cancel = {job.element for job in jobs if job.pk in chosen}
        if any(job.element in to_cancel and job.pk not in chosen for job in jobs):
            raise RejectedError(
                "with no shared file system a pack can only be cancelled whole: cancel its group"
            )


def _deliver_now(cluster: Cluster, pks: Sequence[int]) -> None:
    """Deliver what the scheduler is owed, and raise if a cancel of one of these jobs is left."""
    journal, site = cluster.journal, cluster.site.key
    groups = [group.pk for group in journal.groups.of_jobs(pks)]
    deliver_owed(cluster)
    if journal.batches.hook_that_cancels_await(site, groups) == "find":
        recover_unanswered(cluster, eager=True)
        deliver_owed(cluster)
    hook = journal.batches.hook_that_cancels_await(site, groups)
    if hook and (failure := cluster.health.failure_of(hook)):
        error_type = ConfigError if failure.kind is FailureKind.DENIED else UnreadableError
        raise error_type(cluster.describe(failure))


def deliver_owed(cluster: Cluster) -> None:
    """Give the scheduler the cancels that it is owed.

    A failure is noted and leaves them owed. Only an outage is raised.
    """
    journal = cluster.journal
    owed = journal.batches.deliverable_cancels(cluster.site.key)
    if not owed:
        return
    handles = job_files.handles_to_cancel(owed)
    with cluster.health.noting_failure("cancel"):
        if handles:
            cluster.backend.cancel(handles)
        with journal.transaction():
            journal.batches.cancels_delivered(owed)
            cluster.health.call_worked("cancel")
            open_batches = {each.batch.pk for each in owed if each.batch.open_jobs}
            if any(journal.jobs.any_being_cancelled(batch_pk) for batch_pk in open_batches):
                cluster.budget.request_poll()
