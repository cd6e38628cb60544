"""Submits one batch, at most once: its files first, then its entry in the spool's log and in the journal,
and then the call. No lock is needed for that, so a client that is stopped on the way holds up no other.
"""

import contextlib
import os
import time
from collections.abc import Sequence
from dataclasses import replace

from anybatch._engine import job_files
from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import build, enter, labels, outcomes, recheck, recover
from anybatch._engine.dispatch.batching import count_elements
from anybatch._engine.dispatch.dependencies import ReadyJob
from anybatch._engine.dispatch.outcomes import Accepted, FilesDeleted, JobsChanged, Outcome
from anybatch._engine.late_successes import settle_late_successes
from anybatch._journal.errors import JournalError
from anybatch._journal.rows import Phase
from anybatch._model import log
from anybatch._model.request import resources_of
from anybatch._model.values import Batch
from anybatch._spool import files, group_folder, lanes, layout, script
from anybatch._spool.protocol import BatchContents, BatchSpool
from anybatch._spool.scripts.copies import KeptScripts
from anybatch.errors import (
    AnybatchError,
    BackendFault,
    ConfigError,
    QueueFullError,
    RejectedError,
    SpecError,
    UnavailableError,
)

_NOTHING_SUBMITTED = (QueueFullError, RejectedError, SpecError, ConfigError)
_QUICK_SECONDS = 3.0  # a submit that failed sooner was no time-out, so ask at once what became of it


def submit_batch(cluster: Cluster, jobs: Sequence[ReadyJob], pack: int, throttle: int | None) -> Outcome:
    """Submit these jobs, which have one request, as one array. Only an error of the journal is raised."""
    try:
        return files.despite_purges(lambda: _submit(cluster, jobs, pack, throttle))
    except JournalError:
        raise
    except AnybatchError as error:
        elements = count_elements(len(jobs), pack)
        return outcomes.of_error(error, elements=elements, has_parents=bool(jobs[0].parents))


def _submit(cluster: Cluster, jobs: Sequence[ReadyJob], pack: int, throttle: int | None) -> Outcome:
    jobs = sorted(jobs, key=lambda job: job.pk)  # as the rows are
    rows = list(cluster.journal.jobs.load(job.pk for job in jobs))
    if len(rows) < len(jobs) or any(row.phase is not Phase.UNSENT for row in rows):
        return JobsChanged()
    if any(row.request != jobs[0].request for row in rows):
        return JobsChanged()
    group, request = rows[0].group, rows[0].request
    assert request is not None
    cluster.check_request(request)
    recheck.check_limits(cluster, request)

    given_up = cluster.journal.batches.given_up(row.pk for row in rows if row.attempt > 1)
    for earlier in given_up:  # one that has not started must not start beside its retry
        job_files.spool_of(earlier.batch).revoke_claim(earlier.slot)
    if settle_late_successes(cluster.journal, given_up):
        return JobsChanged()
    with files.writing(group.spool):
        variables = group_folder.read_variables(group.spool, group.id)
    if variables is None:
        return FilesDeleted(layout.group_folder(group.spool, group.id))
    if recheck.show_to_policies(cluster, rows, variables):
        return JobsChanged()

    indices = [row.job_index for row in rows]
    outline = build.new_outline(cluster, rows[0].name, request, indices, pack=pack, throttle=throttle)
    spool = build.new_spool(cluster, group.spool, group.id, outline)
    with files.writing(group.spool):
        batch = build.describe(cluster, outline, spool, [job.parents for job in jobs])
    earlier_of = {earlier.job_pk: earlier for earlier in given_up}
    scripts = KeptScripts(group.spool, group.id)
    with files.writing(group.spool):
        to_run = [
            build.job_to_run(slot, row, variables, scripts, jobs[slot].parents, earlier_of.get(row.pk))
            for slot, row in enumerate(rows)
        ]
    batch = replace(batch, comment=labels.comment(to_run))
    contents = BatchContents(batch, cluster.capabilities, resources_of(request), variables, to_run)
    if lanes.suit(contents, pack):
        batch = replace(batch, lane_script=script.stub(batch.folder, 1, cluster.capabilities, as_lane=True))
        contents = replace(contents, batch=batch)
    with recover.awaiting_answer(cluster, batch.token):
        entered = enter.write_and_enter(cluster, lambda: spool.write(contents), batch, spool, outline, rows)
        if not isinstance(entered, enter.Entered):
            return entered
        native_ids = _call_scheduler(cluster, batch, entered, spool, len(rows))
        log.event(
            "submitted", site=cluster.site.key, token=batch.token, jobs=len(rows), first_id=native_ids[0]
        )
        recover.record_answer(cluster, batch.token, native_ids, "submit")
    return Accepted()


def _call_scheduler(
    cluster: Cluster, batch: Batch, entered: enter.Entered, spool: BatchSpool, slots: int
) -> list[str]:
    """The ids of the batch's elements. If it raises, the batch is withdrawn, settled, or left unanswered."""
    began = time.monotonic()
    try:
        return cluster.backend.submit(batch)
    except _NOTHING_SUBMITTED as error:
        # A wrapper or a broken link can refuse what the scheduler took. Only the claims are certain.
        if _any_has_started(spool, slots):
            raise UnavailableError(str(error)) from error
        was_purged = isinstance(error, ConfigError) and not os.path.isdir(spool.folder)
        enter.withdraw(cluster, entered, spool)
        if was_purged:  # the backend could not write there
            raise files.Vanished(str(error)) from error
        raise
    except BackendFault:
        recover.recover_own(cluster, batch.token)
        raise
    except AnybatchError:
        if time.monotonic() - began < _QUICK_SECONDS:
            with contextlib.suppress(AnybatchError):
                if native_ids := cluster.backend.find(batch):
                    return native_ids
        raise


def _any_has_started(spool: BatchSpool, slots: int) -> bool:
    """Revoke the claims in turn, until one is found that a script has taken."""
    if not spool.can_revoke_claims:
        return False
    return any(not spool.revoke_claim(slot) and spool.read_record(slot) is not None for slot in range(slots))
