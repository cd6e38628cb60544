"""Converts amounts of workers, cores and memory to whole jobs."""

import contextlib
import math
from typing import Any

from dask.utils import parse_bytes

from anybatch import SpecError, parse_size
from anybatch_dask._job_spec import WorkerJobSpec
from anybatch_dask._options import whole_number

_UNITS = ("jobs", "cores", "memory")
_MAX_CORES = 10**9


def count_jobs(
    job: WorkerJobSpec,
    workers: float | None = None,
    jobs: float | None = None,
    cores: float | None = None,
    memory: str | float | None = None,
) -> int:
    """Return the fewest jobs that give all of these."""
    needed_workers = max(
        whole_number(_rounded_up(workers), "the number of workers", minimum=0),
        whole_number(_rounded_up(cores), "cores", minimum=0, maximum=_MAX_CORES) / job.threads,
        _workers_for_memory(job, memory),
    )
    asked_jobs = whole_number(_rounded_up(jobs), "jobs", minimum=0)
    count = max(asked_jobs, math.ceil(needed_workers / job.processes))
    return whole_number(count, "the number of jobs", minimum=0)


def _rounded_up(amount: Any) -> Any:
    """Dask's clusters take any number as an amount, such as `tasks / 4` or `64e9`."""
    if isinstance(amount, float) and 0 <= amount < math.inf:
        return math.ceil(amount)
    return amount or 0


def _is_no_memory(memory: str | float | None) -> bool:
    """A job's size cannot be zero, but a cluster's can."""
    if isinstance(memory, str):
        with contextlib.suppress(ValueError, IndexError):  # `parse_size` will say what is wrong
            return bool(parse_bytes(memory) == 0)
    return not memory


def _workers_for_memory(job: WorkerJobSpec, memory: str | float | None) -> float:
    if _is_no_memory(memory):
        return 0
    if job.worker_memory is None:
        raise SpecError("to scale by memory, give the cluster its jobs' memory")
    size = parse_size(_rounded_up(memory), "memory")
    # A worker's share was rounded down. Round alike, or exactly one job's memory would take two jobs.
    size -= size % job.processes
    return size / job.worker_memory


def pop_bounds(
    job: WorkerJobSpec, minimum: int, maximum: float, options: dict[str, Any]
) -> tuple[int, float]:
    """Return the fewest and the most workers for `adapt`. Bounds in other units leave `options`."""
    minimums = {unit: options.pop(f"minimum_{unit}", None) for unit in _UNITS}
    maximums = {unit: options.pop(f"maximum_{unit}", None) for unit in _UNITS}
    maximums["workers"] = maximum
    fewest_jobs = count_jobs(job, workers=minimum, **minimums)
    most_jobs = math.inf
    for unit, amount in maximums.items():
        if amount not in (None, math.inf):
            most_jobs = min(most_jobs, count_jobs(job, **{unit: amount}))
    if fewest_jobs > most_jobs:
        raise SpecError(f"the minimum, {fewest_jobs} jobs, is above the maximum, {most_jobs}")
    return fewest_jobs * job.processes, most_jobs * job.processes
