"""What the table of `status` and `wait` says about each job or group."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from anybatch._client.client import Client
from anybatch._client.selection import GroupSummary, Selection
from anybatch._client.snapshots import Snapshot
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli._output.states import tally

_MOST_LISTED = 50  # of a group's jobs, if only some are chosen


class Row(NamedTuple):
    """One job, or with `counts` one group."""

    id: str
    name: str
    backend: str
    state: State
    seconds: float | None
    detail: str
    counts: Counter[State] | None = None


def for_jobs(jobs: Selection) -> list[Row]:
    """A row for each job."""
    return [_job_row(job) for job in jobs.snapshots()]


def for_groups(client: Client, groups: Sequence[GroupSummary]) -> list[Row]:
    """A row for each group, or for each job where only a few of a group are chosen."""
    job_rows: dict[str, list[Row]] = {group.id: [] for group in groups if _is_listed_by_job(group)}
    for job in client.select(group.jobs for group in groups if group.id in job_rows).snapshots():
        job_rows[job.group].append(_job_row(job))
    rows = []
    for group in groups:
        rows += job_rows[group.id] if group.id in job_rows else [_group_row(group)]
    return rows


def _is_listed_by_job(group: GroupSummary) -> bool:
    chosen = group.counts.total()
    return chosen == 1 or chosen < min(group.size, _MOST_LISTED)


def _seconds_run(job: Snapshot) -> float | None:
    if job.info and job.info.usage.wall_seconds is not None:
        return job.info.usage.wall_seconds
    until = job.info.ended if job.info else datetime.now(UTC)
    return (until - job.started).total_seconds() if job.started and until else None


def _job_row(job: Snapshot) -> Row:
    notes = []
    if job.host and (job.state is State.RUNNING or not job.reason):
        notes.append(f"on {job.host}")
    if job.reason:
        notes.append(job.reason)
    if job.attempts > 1:
        notes.append(f"attempt {job.attempts}")
    return Row(job.id, job.name, job.backend, job.state, _seconds_run(job), "; ".join(notes))


def _group_row(group: GroupSummary) -> Row:
    detail = f"{counted(group.size)}: {tally(group.counts)}"
    if (chosen := group.counts.total()) < group.size:
        detail = f"{chosen:,} of {detail}"
    if group.state is State.PENDING:
        example = next(group.examples[State.PENDING].snapshots(), None)
        if example and example.reason:
            detail += f" ({example.reason})"
    seconds = (group.ended or time.time()) - group.submitted
    name = f"{group.name}, ..." if group.has_other_names else group.name
    return Row(group.id, name, group.backend, group.state, seconds, detail, group.counts)
