"""Native ids (`41`, `64_3`) and Slurm's lists of array tasks (`0-8:2,11%5`)."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from anybatch import Handle

# Ids are reused, so a job is known by its id and its batch's token.
JobKey = tuple[str, str]

_RANGE = re.compile(r"(?P<first>\d{1,7})(?:-(?P<last>\d{1,7})(?::(?P<step>[1-9]\d{0,6}))?)?")
_MAX_RANGES = 2000  # in one argument, which keeps it far below the kernel's limit


def job_of(handle: Handle) -> str:
    """Return the id of the plain job, or of the whole array."""
    return handle.id.partition("_")[0]


def task_of(handle: Handle) -> int | None:
    """Return the index in the array, or `None` for a plain job."""
    task = handle.id.partition("_")[2]
    return int(task) if task else None


def element_ids(job: str, size: int, indices: Sequence[range] = ()) -> list[str]:
    """Return the native ids of a batch that Slurm gave this job id."""
    return [job] if size == 1 else [f"{job}_{task}" for tasks in indices or [range(size)] for task in tasks]


def by_job(handles: Iterable[Handle]) -> dict[JobKey, dict[int | None, Handle]]:
    """Group handles by job, and then by task."""
    jobs: dict[JobKey, dict[int | None, Handle]] = defaultdict(dict)
    for handle in handles:
        job, _, task = handle.id.partition("_")
        jobs[job, handle.token][int(task) if task else None] = handle
    return dict(jobs)


def parse_tasks(text: str) -> tuple[range, ...]:
    """Read a list of tasks. Raise `ValueError` for anything else, such as one that Slurm has cut short."""
    tasks, _, _throttle = text.partition("%")
    ranges = []
    for part in tasks.split(","):
        match = _RANGE.fullmatch(part)
        if not match:
            raise ValueError(text)
        last = int(match["last"] or match["first"])
        ranges.append(range(int(match["first"]), last + 1, int(match["step"] or 1)))
    return tuple(ranges)


def format_tasks(job: str, tasks: Iterable[int]) -> list[str]:
    """Return arguments for scancel and scontrol that name exactly these tasks, such as `64_[0-3,7]`."""
    runs: list[list[int]] = []
    for task in sorted(tasks):
        if runs and task == runs[-1][-1] + 1:
            runs[-1].append(task)
        else:
            runs.append([task])
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    starts = range(0, len(ranges), _MAX_RANGES)
    return [f"{job}_[{','.join(ranges[start : start + _MAX_RANGES])}]" for start in starts]
