"""Keeps the files that a failed job named as its streams from being overwritten by its next try."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence

from anybatch._engine import job_files
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow, JobRow
from anybatch._model.values import State
from anybatch._spool import layout
from anybatch._spool.scripts import setting
from anybatch._spool.scripts.copies import KeptScripts
from anybatch._spool.scripts.setting import Setting


def set_aside(journal: Journal, group: GroupRow, replaces: Sequence[int | None]) -> list[tuple[str, str]]:
    """Rename those that the new group's jobs would write. Returns each file's old and new path."""
    earlier_of = dict(zip(group.job_pks, replaces, strict=True))
    written: dict[int, list[str]] = {}
    for new in journal.jobs.naming_streams([group]):
        if (earlier := earlier_of[new.pk]) is not None:
            written[earlier] = list(_streams(new, 1))
    for new, path in _named_by_scripts(journal, group):
        if (earlier := earlier_of[new.pk]) is not None:
            written.setdefault(earlier, []).append(path)
    moved = []
    for job in journal.jobs.load(written):
        info = job.exit_info()
        if job.state is State.SUCCEEDED or not (job.attempt > 1 or job.started or (info and info.started)):
            continue
        for stream in _at_risk(job, written[job.pk]):
            for path in (stream, *(layout.set_aside(stream, number) for number in range(1, job.attempt))):
                target = layout.set_aside_for_next_try(path, job.id)
                if os.path.isfile(path) and not layout.is_device(path) and not os.path.lexists(target):
                    with contextlib.suppress(OSError):  # the folder is not the user's to change
                        os.rename(path, target)
                        moved.append((path, target))
    return moved


def _named_by_scripts(journal: Journal, group: GroupRow) -> Iterator[tuple[JobRow, str]]:
    """The files that scripts' patterns name, and that would be emptied. A node may complete a name."""
    scripts, decode = KeptScripts(group.spool, group.id), functools.cache(Setting.decode)
    settings = {}
    for position, pk in enumerate(group.job_pks):
        if (script := scripts.of_job(position)) and script.setting:
            around = decode(script.setting)
            if around.streams and not around.appends:
                settings[pk] = around
    for job in journal.jobs.load(settings):
        fields, around = job.submitted_fields(), settings[job.pk]
        values = around.values(job.id, job.job_index, fields, None)
        for template in around.streams.values():
            if not any(name.startswith(("job_id", "array_id")) for name in setting.placeholders(template)):
                yield job, os.path.join(fields["cwd"], setting.fill(template, values))


def _at_risk(job: JobRow, written: Sequence[str]) -> set[str]:
    """Those of the job's files that are among these."""
    logs = job_files.log_folder(job, job.attempt)
    own = {
        os.readlink(path) if path.startswith(logs) and os.path.islink(path) else path
        for path in _streams(job, job.attempt)
    }
    return {path for path in own if any(setting.may_become(each, path) for each in written)}


def _streams(job: JobRow, attempt: int) -> layout.Streams:
    return layout.streams(job.submitted_fields(), job_files.log_folder(job, attempt), job_files.names(job))


def put_back(moved: Iterable[tuple[str, str]]) -> None:
    """The next try was refused."""
    for path, target in moved:
        with contextlib.suppress(OSError):
            os.rename(target, path)
