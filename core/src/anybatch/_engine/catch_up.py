"""Brings a journal that is behind the spool up to date, as after a restore: see _spool/batch_log.py."""

from collections.abc import Iterable

from anybatch._journal import Journal
from anybatch._journal.encoding import decode_info
from anybatch._journal.rows import AttemptRow, GroupRow
from anybatch._journal.transitions import LoggedJob, NewBatch, Transitions
from anybatch._model import log
from anybatch._spool import archive, batch_log
from anybatch._spool.batch_log import Manifest, NoManifest

_NOTHING_TO_LEARN = (NoManifest.FREE, NoManifest.DELETED)


def catch_up(journal: Journal, groups: Iterable[GroupRow]) -> bool:
    """Enter the batches that these groups' logs have and the journal lacks. Returns whether there were any.

    They are entered as unanswered, so their ids are found as those of any other such batch are.
    """
    was_behind = False
    for group in groups:
        if group.open_jobs:
            archive.unfold(group.spool, group.id)
        number = group.logged_batches
        while (entry := batch_log.read(group.spool, group.id, number)) not in _NOTHING_TO_LEARN:
            was_behind = True
            with journal.changing() as change:
                if journal.groups.logged_batches(group) == number:  # or else another client was quicker
                    _enter(journal, change, group, number, entry)
            number += 1
    return was_behind


def new_batch(group: GroupRow, number: int, manifest: Manifest) -> NewBatch:
    """What the journal keeps of a manifest."""
    return NewBatch(
        group=group,
        number=number,
        token=manifest.token,
        name=manifest.name,
        request=manifest.request,
        pack=manifest.pack,
        indices=manifest.indices,
        throttle=manifest.throttle,
        ordered=manifest.ordered,
        event_log=manifest.event_log,
        needs_client=manifest.needs_client,
        submitted=manifest.submitted,
        for_workers=manifest.for_workers,
    )


def _enter(
    journal: Journal, change: Transitions, group: GroupRow, number: int, entry: Manifest | NoManifest
) -> None:
    if not isinstance(entry, Manifest):
        change.pass_over(group, number)
        return
    log.event("caught_up", group=group.id, token=entry.token)
    journal.sites.register(entry.site)
    journal.groups.move_to_site([group], entry.site)
    slots = {group.first_job + position: slot for slot, position in enumerate(entry.positions)}
    jobs = {}
    for job in journal.jobs.load(slots):
        slot = slots[job.pk]
        if retry := entry.retries.get(slot):
            before = AttemptRow(retry.attempt - 1, retry.native_id, retry.request, decode_info(retry.verdict))
            jobs[slot] = LoggedJob(job, retry.attempt, before)
        else:
            jobs[slot] = LoggedJob(job, 1, None)
    change.catch_up(new_batch(group, number, entry), len(slots), jobs)
