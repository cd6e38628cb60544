"""Native ids (`41`, `64_3`) and Slurm's lists of array tasks (`0-8:2,11%5`)."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable

from anybatch import Handle

_RANGE = r"(\d{1,7})(?:-(\d{1,7})(?::([1-9]\d{0,6}))?)?"
# The ranges in one argument, which keeps it far below the kernel's limit.
MOST_RANGES = 2000


def job_of(handle: Handle) -> str:
    """The id of the plain job, or of the whole array."""
    return handle.id.partition("_")[0]


def task_of(handle: Handle) -> int | None:
    task = handle.id.partition("_")[2]
    return int(task) if task else None


def elements(job: str, size: int) -> list[str]:
    return [job] if size == 1 else [f"{job}_{task}" for task in range(size)]


def by_job(handles: Iterable[Handle]) -> dict[tuple[str, str], dict[int | None, Handle]]:
    """Handles by job and token, since ids are reused, and then by task."""
    jobs: dict[tuple[str, str], dict[int | None, Handle]] = defaultdict(dict)
    for handle in handles:
        job, _, task = handle.id.partition("_")
        jobs[job, handle.token][int(task) if task else None] = handle
    return dict(jobs)


def parse_tasks(text: str) -> tuple[range, ...]:
    """Raise `ValueError` for anything else, such as a list that Slurm has cut short."""
    ranges = []
    for part in text.partition("%")[0].split(","):
        if not (found := re.fullmatch(_RANGE, part)):
            raise ValueError(text)
        ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
    return tuple(ranges)


def compress(job: str, tasks: Iterable[int]) -> list[str]:
    """Arguments for scancel and scontrol that name exactly these tasks."""
    ranges = []
    for _, pairs in itertools.groupby(enumerate(sorted(tasks)), lambda pair: pair[1] - pair[0]):
        run = [task for _, task in pairs]
        ranges.append(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]))
    return [f"{job}_[{','.join(ranges[n : n + MOST_RANGES])}]" for n in range(0, len(ranges), MOST_RANGES)]
