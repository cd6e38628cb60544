"""Forgets groups that have ended, and deletes their files in the spool."""

import os
from collections.abc import Sequence

from anybatch._engine import job_files
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow
from anybatch._spool import event_log, files, layout

_GROUPS_PER_TRANSACTION = 200


def remove_groups(journal: Journal, groups: Sequence[GroupRow], *, keep_label_folders: bool = False) -> None:
    """The files go first, so that none is ever orphaned."""
    for group in groups:
        folder = layout.group_folder(group.spool, group.id)
        if not _names_a_file_in(journal, group, folder):
            files.remove(folder)
    for start in range(0, len(groups), _GROUPS_PER_TRANSACTION):
        with journal.transaction():
            for group in groups[start : start + _GROUPS_PER_TRANSACTION]:
                journal.groups.forget(group)
    if not keep_label_folders:
        _remove_label_folders(journal, groups)
    in_use = journal.batches.event_logs()
    for root in {group.spool for group in groups}:
        event_log.remove_old(root, in_use)


def _names_a_file_in(journal: Journal, group: GroupRow, folder: str) -> bool:
    """A file that a job names is the user's, wherever it is."""
    for job in journal.jobs.naming_streams(group):
        fields = job.submitted_fields()
        for stream in ("stdout", "stderr"):
            path = layout.named_path(fields, stream, job_files.names(job))
            if path and os.path.normpath(path).startswith(f"{folder}/"):
                return True
    return False


def _remove_label_folders(journal: Journal, groups: Sequence[GroupRow]) -> None:
    for root, label in {(group.spool, group.label) for group in groups}:
        if label and not journal.groups.any_labelled(label):
            files.remove(layout.label_folder(root, label))
