"""From workers, cores and memory to whole jobs."""

import math
from typing import Any

from anybatch import SpecError, parse_size
from anybatch_dask.recipe import Recipe, whole

_UNITS = ("jobs", "cores", "memory")


def count_jobs(
    each: Recipe,
    n: int | None = None,
    jobs: int | None = None,
    cores: int | None = None,
    memory: str | int | None = None,
) -> int:
    """The fewest jobs that give all of these."""
    workers = [
        whole(n or 0, "the number of workers", 0),
        whole(cores or 0, "cores", 0, 10**9) / each.threads,
    ]
    if memory:
        if each.memory is None:
            raise SpecError("to scale by memory, give the cluster its jobs' memory")
        workers.append(parse_size(memory, "memory") // each.processes * each.processes / each.memory)
    count = max(whole(jobs or 0, "jobs", 0), math.ceil(max(workers) / each.processes))
    return whole(count, "the number of jobs", 0)


def take_bounds(each: Recipe, minimum: int, maximum: float, options: dict[str, Any]) -> tuple[int, float]:
    """The fewest and the most workers of `adapt`. The bounds in other units are taken out of `options`."""
    least = count_jobs(each, minimum, *(options.pop(f"minimum_{unit}", None) for unit in _UNITS))
    bounds: dict[str, Any] = {"n": maximum}
    bounds |= {unit: options.pop(f"maximum_{unit}", None) for unit in _UNITS}
    given = {unit: value for unit, value in bounds.items() if value not in (None, math.inf)}
    most = min((count_jobs(each, **{unit: value}) for unit, value in given.items()), default=math.inf)
    if least > most:
        raise SpecError(f"the minimum, {least} jobs, is above the maximum, {most}")
    return least * each.processes, most * each.processes
