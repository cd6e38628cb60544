"""Keeps the files that a failed job named as its streams from being overwritten by its next try."""

import contextlib
import os
from collections.abc import Iterable, Sequence

from anybatch._engine import job_files
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow, JobRow
from anybatch._model.values import State
from anybatch._spool import layout


def set_aside(journal: Journal, group: GroupRow, replaces: Sequence[int | None]) -> list[tuple[str, str]]:
    """Rename those that the new group's jobs would write. Returns each file's old and new path."""
    earlier_of = dict(zip(group.job_pks, replaces, strict=True))
    written: dict[int, set[str]] = {}
    for new in journal.jobs.naming_streams([group]):
        if (earlier := earlier_of[new.pk]) is not None:
            written[earlier] = set(_streams(new, 1))
    moved = []
    for job in journal.jobs.load(written):
        info = job.exit_info()
        if job.state is State.SUCCEEDED or not (job.attempt > 1 or job.started or (info and info.started)):
            continue
        for stream in written[job.pk].intersection(_streams(job, job.attempt)):
            for path in (stream, *(layout.set_aside(stream, number) for number in range(1, job.attempt))):
                target = layout.set_aside_for_next_try(path, job.id)
                if os.path.isfile(path) and not path.startswith("/dev/") and not os.path.lexists(target):
                    with contextlib.suppress(OSError):  # the folder is not the user's to change
                        os.rename(path, target)
                        moved.append((path, target))
    return moved


def _streams(job: JobRow, attempt: int) -> layout.Streams:
    return layout.streams(job.submitted_fields(), job_files.log_folder(job, attempt), job_files.names(job))


def put_back(moved: Iterable[tuple[str, str]]) -> None:
    """The next try was refused."""
    for path, target in moved:
        with contextlib.suppress(OSError):
            os.rename(target, path)
