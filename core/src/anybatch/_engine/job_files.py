"""From the journal's rows to places in the spool, and to the handles that a backend is given."""

import functools
import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anybatch._journal.batches import OwedCancel
from anybatch._journal.rows import BatchRow, JobRow
from anybatch._model.values import Handle
from anybatch._spool import forms, layout
from anybatch._spool.layout import JobNames, Streams
from anybatch._spool.protocol import BatchSpool


def spool_of(batch: BatchRow) -> BatchSpool:
    """A batch's folder."""
    group = batch.group
    return forms.for_batch(
        group.spool,
        group.id,
        batch.token,
        slots=batch.slots,
        pack=batch.pack,
        log=batch.event_log,
        has_manifest=batch.number is not None,
    )


def names(job: JobRow) -> JobNames:
    """What the placeholders in the job's paths stand for."""
    return JobNames(job.id, job.job_index, job.name)


def log_folder(job: JobRow, attempt: int) -> str:
    """Where an attempt's streams go, unless the job names other files."""
    return layout.log_folder(job.group.spool, job.group.id, job.pk - job.group.first_job, attempt)


def streams(job: JobRow, fields: Mapping[str, Any], attempt: int) -> Streams:
    """Where an attempt's stdout and stderr are now. A retry moves a file that the job named aside."""
    logs = log_folder(job, attempt)
    written = layout.streams(fields, logs, names(job))
    if attempt == job.attempt and not job.latest_try:
        return written

    def moved(path: str) -> str:
        if path.startswith(logs):
            return _behind_link(path, job, attempt)
        if layout.is_device(path):
            return path
        if attempt != job.attempt:
            path = layout.set_aside(path, attempt)
        if job.latest_try and os.path.exists(kept := layout.set_aside_for_next_try(path, job.id)):
            return kept
        return path

    return Streams(moved(written.stdout), moved(written.stderr))


def _behind_link(path: str, job: JobRow, attempt: int) -> str:
    """A file that a script's pattern named has a link in the spool, which stays when the file moves."""
    if not os.path.islink(path):
        return path
    named = os.readlink(path)
    places = [named] if attempt == job.attempt else [layout.set_aside(named, attempt), named]
    if job.latest_try:
        places = [each for place in places for each in (layout.set_aside_for_next_try(place, job.id), place)]
    return next(filter(os.path.exists, places), path)


@functools.lru_cache(maxsize=64)
def _shared_by_handles(root: str, group: str, token: str, submitted: float) -> tuple[datetime, Path]:
    """Made once for a batch, which may have 20,000 handles."""
    return datetime.fromtimestamp(submitted, UTC), Path(layout.batch_folder(root, group, token))


def name_for_handle(name: str, token: str) -> str | None:
    """`Handle.name` for a batch with this name."""
    return None if name.startswith(token) else name


def handles(batch: BatchRow, elements: Mapping[str | None, int]) -> dict[str | None, Handle]:
    """The handles of a batch's elements, from the number of each by its id. One with no id has no handle."""
    submitted, folder = _shared_by_handles(batch.group.spool, batch.group.id, batch.token, batch.submitted)
    name = name_for_handle(batch.name, batch.token)
    return {id: Handle(id, batch.token, submitted, folder, name, n) for id, n in elements.items() if id}


def handles_to_cancel(owed: Iterable[OwedCancel]) -> list[Handle]:
    """The handles of those elements that the scheduler has given an id."""
    return [
        handles(each.batch, {each.native_id: each.element})[each.native_id] for each in owed if each.native_id
    ]


def handle(job: JobRow) -> Handle | None:
    """The handle of the job's element, once the scheduler has given that an id. A worker's job has none."""
    if not job.native_id or job.batch.for_workers:
        return None
    return handles(job.batch, {job.native_id: job.element})[job.native_id]
