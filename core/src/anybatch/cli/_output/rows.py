"""What the table of `status` and `wait` says about each job or group."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from anybatch._client.client import Client
from anybatch._client.selection import GroupSummary, Selection, overall_state, total
from anybatch._client.snapshots import Snapshot
from anybatch._client.status import WAITS_FOR_OTHERS
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli._output.states import tally

_MOST_LISTED = 50  # of a group's jobs, if only some are chosen
_MOST_STEPS = 20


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
    """A row for each series of groups, or for each of a farm's steps, or for each job if a few are chosen."""
    by_series: dict[str, list[GroupSummary]] = {}
    for group in groups:
        by_series.setdefault(group.series, []).append(group)
    listed = [group for series in by_series.values() if _is_listed_by_job(series) for group in series]
    series_of = {group.id: group.series for group in listed}
    job_rows: dict[str, list[Row]] = {group.series: [] for group in listed}
    for job in client.select(group.jobs for group in listed).snapshots():
        job_rows[series_of[job.group]].append(_job_row(job))
    rows = []
    for id, series in by_series.items():
        if id in job_rows:
            rows += job_rows[id]
        else:
            rows += _step_rows(client, series) or [_series_row(series)]
    return rows


def shown_id(series: Sequence[GroupSummary]) -> str:
    """The id that stands for these groups of one series."""
    return series[0].id if len(series) == 1 and series[0].is_retry else series[0].series


def _is_listed_by_job(series: Sequence[GroupSummary]) -> bool:
    chosen = total(series).total()
    return chosen == 1 or chosen < min(sum(group.size for group in series), _MOST_LISTED)


def _has_several_names(series: Sequence[GroupSummary]) -> bool:
    return any(group.has_other_names or group.name != series[0].name for group in series)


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
    if job.replaced_by:
        notes.append(f"tried again as {job.replaced_by}")
    return Row(job.id, job.title, job.backend, job.state, _seconds_run(job), "; ".join(notes))


def _step_rows(client: Client, series: Sequence[GroupSummary]) -> list[Row]:
    """The names in a tool's group are its steps, unless they are many."""
    if not (series[0].is_labelled and _has_several_names(series)):
        return []
    rows = []
    for step in client.select(group.jobs for group in series).by_name(_MOST_STEPS):
        state, size = overall_state(step.counts), step.counts.total()
        detail = f"{counted(size)}: {tally(step.counts)}"
        if state is State.PENDING and not (reason := _why_pending(step.examples)).startswith(
            WAITS_FOR_OTHERS
        ):
            detail += f" ({reason})" if reason else ""
        rows.append(
            Row(shown_id(series), step.name, series[-1].backend, state, step.seconds, detail, step.counts)
        )
    return rows


def _series_row(series: Sequence[GroupSummary]) -> Row:
    counts, size = total(series), sum(group.size for group in series)
    state, size = overall_state(counts), max(size, counts.total())
    detail = f"{counted(size)}: {tally(counts)}"
    if counts.total() < size:
        detail = f"{counts.total():,} of {detail}"
    if state is State.PENDING:
        waiting = next(group for group in series if group.counts[State.PENDING])
        if reason := _why_pending(waiting.examples):
            detail += f" ({reason})"
    seconds = max((group.ended or time.time()) - group.submitted for group in series)
    name = f"{series[0].name}, ..." if _has_several_names(series) else series[0].name
    return Row(shown_id(series), name, series[-1].backend, state, seconds, detail, counts)


def _why_pending(examples: Mapping[State, Selection]) -> str:
    example = next(examples[State.PENDING].snapshots(), None)
    return (example and example.reason) or ""
