"""Writes a batch to the spool, and enters it in its group's log and in the journal, ahead of its submit."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from anybatch._engine.catch_up import catch_up, new_batch
from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import readiness
from anybatch._engine.dispatch.build import Outline
from anybatch._engine.dispatch.outcomes import FilesDeleted, JobsChanged
from anybatch._journal import Journal
from anybatch._journal.encoding import encode_info
from anybatch._journal.rows import AttemptRow, GroupRow, JobRow
from anybatch._model.values import Batch
from anybatch._spool import batch_log, files, layout
from anybatch._spool.batch_log import Manifest, NoManifest, Retry
from anybatch._spool.protocol import BatchSpool
from anybatch.errors import AnybatchError, ConfigError


class Entered(NamedTuple):
    """A batch that may now be submitted, and its entry in its group's log."""

    token: str
    group: GroupRow
    number: int


class _EntryTaken(Exception):
    """The log has a batch that the journal lacks. Raising this rolls the transaction back."""


def write_and_enter(
    cluster: Cluster,
    write: Callable[[], None],
    batch: Batch | None,
    spool: BatchSpool,
    outline: Outline,
    rows: Sequence[JobRow],
) -> Entered | JobsChanged | FilesDeleted:
    """Write a batch, and enter it unless its plan is out of date.

    Args:
        write: Makes its folder.
        batch: What the scheduler is to be given, or `None` if it is for workers.
        rows: The jobs of its slots, as they were when it was planned.
    """
    group, entered = rows[0].group, None
    earlier = cluster.journal.jobs.attempts_before([row for row in rows if row.attempt > 1])
    if len(earlier) < sum(row.attempt > 1 for row in rows):  # such a job has ended meanwhile
        return JobsChanged()
    manifest = _manifest(batch, spool, outline, rows, earlier)
    try:
        with files.writing(group.spool):
            write()
            batch_log.write_manifest(spool.folder, manifest)
            entered = _enter(cluster, manifest, batch, rows)
    except _EntryTaken:
        files.remove(spool.folder)
        return _learn_from_log(cluster.journal, group)
    except AnybatchError:
        # If only the journal failed, the log has the batch, and it is recovered like any unanswered one.
        if batch_log.read(group.spool, group.id, group.logged_batches) != manifest:
            files.remove(spool.folder)
        raise
    if entered is None:
        files.remove(spool.folder)
    return entered or JobsChanged()


def _enter(
    cluster: Cluster, manifest: Manifest, batch: Batch | None, rows: Sequence[JobRow]
) -> Entered | None:
    group, number = rows[0].group, rows[0].group.logged_batches
    with cluster.journal.changing() as change:
        # With no other batch since the rows were read, each job is still in the same attempt.
        if cluster.journal.groups.logged_batches(group) != number:
            return None
        if batch and not readiness.still_fits(cluster, group, batch.size, manifest.throttle):
            return None
        if not batch and (asked := {row.pk: row.request for row in rows}) != cluster.journal.workers.requests(
            asked
        ):
            return None
        if change.submit(new_batch(group, number, manifest), [row.pk for row in rows]) is None:
            return None
        if not batch_log.append(group.spool, group.id, number, manifest.token):
            raise _EntryTaken
    return Entered(manifest.token, group, number)


def _learn_from_log(journal: Journal, group: GroupRow) -> JobsChanged | FilesDeleted:
    if batch_log.read(group.spool, group.id, group.logged_batches) is NoManifest.DELETED:
        return FilesDeleted(layout.group_folder(group.spool, group.id))
    if not catch_up(journal, [group]):
        raise ConfigError(f"cannot read {layout.batch_link(group.spool, group.id, group.logged_batches)}")
    return JobsChanged()


def _manifest(
    batch: Batch | None,
    spool: BatchSpool,
    outline: Outline,
    rows: Sequence[JobRow],
    earlier: Mapping[int, AttemptRow],
) -> Manifest:
    return Manifest(
        site=rows[0].group.site,
        token=outline.token,
        name=outline.name,
        request=outline.request,
        pack=outline.pack,
        indices=outline.indices,
        throttle=batch.max_running if batch else None,
        ordered=bool(batch and batch.after),
        for_workers=batch is None,
        event_log=spool.event_log,
        needs_client=spool.needs_delivery,
        submitted=time.time(),
        positions=[row.pk - row.group.first_job for row in rows],
        retries={slot: _retry(earlier[row.pk]) for slot, row in enumerate(rows) if row.attempt > 1},
    )


def _retry(before: AttemptRow) -> Retry:
    assert before.info
    return Retry(before.number + 1, before.native_id, before.request, encode_info(before.info))


def withdraw(cluster: Cluster, entered: Entered, spool: BatchSpool) -> None:
    """The scheduler certainly did not take the batch."""
    with cluster.journal.changing() as change:
        if batch_pk := cluster.journal.batches.key_of(entered.token):
            change.withdraw(batch_pk)
    if batch_log.withdraw(entered.group.spool, entered.group.id, entered.number):
        files.remove(spool.folder)
