"""Native ids (`7`, `7.3`) and Grid Engine's lists of array tasks (`1-9:2,12`)."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from anybatch import Batch, Handle

PLAIN_JOB = 0  # stands for the task of a job that is no array; real tasks count from 1

_RANGE = re.compile(r"(?P<first>[0-9]{1,10})(?:-(?P<last>[0-9]{1,10})(?::(?P<step>[1-9][0-9]{0,9}))?)?")


@dataclass
class _Run:
    """Consecutive tasks of one job."""

    job: str
    first: int
    last: int


def job_of(handle: Handle) -> str:
    """Return the number of the plain job, or of the whole array."""
    return handle.id.partition(".")[0]


def task_of(handle: Handle) -> int:
    """Return the index in the array, or `PLAIN_JOB`."""
    task = handle.id.partition(".")[2]
    return int(task) if task else PLAIN_JOB


def tasks_of(batch: Batch) -> range:
    """Return the indices of an array's tasks."""
    return batch.indices[0] if batch.indices else range(1, batch.size + 1)


def has_token(name: str, token: str) -> bool:
    """Return whether a job of this name is the batch with this token."""
    return name.startswith(token) or name.endswith(f"-{token}")


def element_ids(job: str, batch: Batch) -> list[str]:
    """Return the native ids of a batch that Grid Engine gave this job number."""
    return [job] if batch.size == 1 else [f"{job}.{task}" for task in tasks_of(batch)]


def parse_tasks(text: str) -> tuple[range, ...]:
    """Read a list of tasks, which is empty for a plain job. Return nothing if any part cannot be read."""
    if not text:
        return (range(PLAIN_JOB, PLAIN_JOB + 1),)
    ranges = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part)
        if not match:
            return ()
        last = int(match["last"] or match["first"])
        ranges.append(range(int(match["first"]), last + 1, int(match["step"] or 1)))
    return tuple(ranges)


def format_ids(handles: Iterable[Handle]) -> list[str]:
    """Return ids for qdel and its like, with each run of tasks as one range: `7.1-500`."""
    runs: list[_Run] = []
    for job, task in sorted({(job_of(handle), task_of(handle)) for handle in handles}):
        if runs and runs[-1].job == job and runs[-1].last + 1 == task:
            runs[-1].last = task
        else:
            runs.append(_Run(job, task, task))
    return [run.job if run.first == PLAIN_JOB else f"{run.job}.{run.first}-{run.last}" for run in runs]
