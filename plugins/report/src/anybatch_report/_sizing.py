"""Compares what each kind of job used with what it asked for, and finds what would have been enough."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from anybatch import Resources, Snapshot, State, format_duration, format_size
from anybatch_report._attempts import Attempt
from anybatch_report._spread import Spread, spread

MAX_NAMES_SHOWN = 50
_MAX_REQUESTS_SHOWN = 10

_MARGIN = 1.2  # on the largest use of memory and time
_CPU_TOLERANCE = 0.1  # a job that keeps 2.05 CPUs busy needs 2, not 3
_NEGLIGIBLE_SHARE = 0.1  # of the longest run time
_MIB = 1024**2
_MEMORY_STEPS = (10 * _MIB, 100 * _MIB, 512 * _MIB, 1024 * _MIB)
_TIME_STEPS = (60, 300, 900, 3600)


class Unknown(StrEnum):
    """Why there is no advice on a resource."""

    NO_SUCCESS = "no_success"
    TOO_SHORT = "too_short"
    NOT_MEASURED = "not_measured"
    PARTLY_MEASURED = "partly_measured"


@dataclass(frozen=True)
class Kind:
    """The attempts that share a name, or else their resources. `--json` prints these fields.

    Attributes:
        asked: The most that any asked for, by resource.
        least_asked: The least, among those that asked for it.
        enough: The request that would have done, by resource. It covers every attempt that succeeded.
        too_small: The largest limits that a job ended at and never got past, by resource.
        unknown: Why a resource is in neither of those.
    """

    name: str
    attempts: int
    asked: dict[str, float | None]
    least_asked: dict[str, float | None]
    cpus: Spread | None
    memory: Spread | None
    time: Spread | None
    enough: dict[str, float]
    too_small: dict[str, float]
    unknown: dict[str, Unknown]


def kinds(jobs: Sequence[Snapshot], attempts: Sequence[Attempt]) -> list[Kind]:
    """Return one for each name. The costliest come first."""
    return _grouped(jobs, attempts, lambda name, _: name)


def other_kinds(by_name: Sequence[Kind], jobs: Sequence[Snapshot], attempts: Sequence[Attempt]) -> list[Kind]:
    """Sum up the names past `MAX_NAMES_SHOWN` by their request, or as one if the requests are many too."""
    names = {kind.name for kind in by_name[MAX_NAMES_SHOWN:]}
    jobs = [job for job in jobs if job.name in names]
    attempts = [attempt for attempt in attempts if attempt.name in names]
    by_request = _grouped(jobs, attempts, lambda _, asked: f"others with {_describe_request(asked)}")
    if len(by_request) <= _MAX_REQUESTS_SHOWN:
        return by_request
    return _grouped(jobs, attempts, lambda _, __: "others")


def _grouped(
    jobs: Sequence[Snapshot], attempts: Sequence[Attempt], kind_name: Callable[[str, Resources], str]
) -> list[Kind]:
    ended = [attempt for attempt in attempts if attempt.state.ended]
    groups: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in ended:
        groups[kind_name(attempt.name, attempt.asked)].append(attempt)
    ended_at_limit: dict[str, list[Snapshot]] = defaultdict(list)
    for job in jobs:
        if job.state in (State.OUT_OF_MEMORY, State.TIMEOUT):
            ended_at_limit[kind_name(job.name, job.resources)].append(job)

    def cost(name: str) -> float:
        return sum(attempt.cpu_seconds_held for attempt in groups[name])

    return [
        _kind(name, groups[name], ended_at_limit[name]) for name in sorted(groups, key=cost, reverse=True)
    ]


def _cpus(asked: Resources) -> int:
    """Like memory, they are those of each node, or with `ranks` of each rank."""
    return asked.cpus or asked.cpus_per_rank or 1


def _describe_request(asked: Resources) -> str:
    cpus = _cpus(asked)
    parts = ["1 CPU" if cpus == 1 else f"{cpus} CPUs"]
    if asked.memory:
        parts.append(format_size(asked.memory))
    if asked.time:
        parts.append(format_duration(asked.time))
    return ", ".join(parts)


def _kind(name: str, attempts: Sequence[Attempt], ended_at_limit: Sequence[Snapshot]) -> Kind:
    succeeded = [attempt for attempt in attempts if attempt.state is State.SUCCEEDED]
    too_small = _too_small(ended_at_limit, succeeded)
    enough = {
        resource: amount
        for resource, amount in _enough(attempts, succeeded).items()
        if resource not in too_small
    }
    unadvised = [resource for resource in ("cpus", "memory", "time") if resource not in enough | too_small]
    asked: dict[str, list[float | None]] = {
        "cpus": [_cpus(attempt.asked) for attempt in attempts],
        "memory": [attempt.asked.memory for attempt in attempts],
        "time": [_time_limit(attempt.asked) for attempt in attempts],
    }
    return Kind(
        name=name,
        attempts=len(attempts),
        asked={resource: max(filter(None, amounts), default=None) for resource, amounts in asked.items()},
        least_asked={
            resource: min(filter(None, amounts), default=None) for resource, amounts in asked.items()
        },
        cpus=spread(_cpus_used_per_node(attempt) for attempt in attempts),
        memory=spread(attempt.peak_memory for attempt in attempts),
        time=spread(attempt.wall_seconds for attempt in attempts),
        enough=enough,
        too_small=too_small,
        unknown={resource: _why_unknown(resource, succeeded) for resource in unadvised},
    )


def _enough(attempts: Sequence[Attempt], succeeded: Sequence[Attempt]) -> dict[str, float]:
    if not succeeded:
        return {}
    enough: dict[str, float] = {}
    if cpus := spread(_cpus_used_per_node(attempt) for attempt in succeeded):
        enough["cpus"] = max(1, math.ceil(cpus.max - _CPU_TOLERANCE))
    if _peaks_speak_for_all(succeeded):
        # An attempt that failed would have needed its peak too. Accounting samples, so it can miss a peak,
        # but a limit that an attempt ended at is certain.
        peaks = [attempt.peak_memory or 0 for attempt in attempts]
        exceeded = [attempt.asked.memory or 0 for attempt in attempts if attempt.state is State.OUT_OF_MEMORY]
        enough["memory"] = _round_up(max(peaks + exceeded) * _MARGIN, _MEMORY_STEPS)
    enough["time"] = _round_up(max(attempt.wall_seconds for attempt in succeeded) * _MARGIN, _TIME_STEPS)
    return enough


def _peaks_speak_for_all(succeeded: Sequence[Attempt]) -> bool:
    """A peak that is missing may be the largest, unless that attempt had next to nothing to do."""
    measured = [attempt.wall_seconds for attempt in succeeded if attempt.peak_memory]
    missed = [attempt.wall_seconds for attempt in succeeded if not attempt.peak_memory]
    return bool(measured) and max(missed, default=0) <= max(measured) * _NEGLIGIBLE_SHARE


def _why_unknown(resource: str, succeeded: Sequence[Attempt]) -> Unknown:
    if not succeeded:
        return Unknown.NO_SUCCESS
    if resource == "cpus":
        has_cpu_time = any(attempt.cpu_seconds is not None for attempt in succeeded)
        return Unknown.TOO_SHORT if has_cpu_time else Unknown.NOT_MEASURED
    has_a_peak = any(attempt.peak_memory for attempt in succeeded)
    return Unknown.PARTLY_MEASURED if has_a_peak else Unknown.NOT_MEASURED


def _too_small(ended_at_limit: Sequence[Snapshot], succeeded: Sequence[Attempt]) -> dict[str, float]:
    """A limit of 0 stands for one that the job did not ask for, such as a queue's default."""
    limits: dict[str, float] = {}
    for job in ended_at_limit:
        if job.state is State.OUT_OF_MEMORY:
            limits["memory"] = max(limits.get("memory", 0), job.resources.memory or 0)
        else:
            limits["time"] = max(limits.get("time", 0), _time_limit(job.resources))
    # A job with a higher limit may have succeeded, and needed more than the one that was stopped had.
    needed = {
        "memory": max((attempt.peak_memory or 0 for attempt in succeeded), default=0),
        "time": max((attempt.wall_seconds for attempt in succeeded), default=0),
    }
    return {resource: max(limit, needed[resource]) if limit else 0 for resource, limit in limits.items()}


def _cpus_used_per_node(attempt: Attempt) -> float | None:
    used = attempt.cpus_used
    return None if used is None else used / (attempt.asked.ranks or attempt.asked.nodes or 1)


def _time_limit(asked: Resources) -> float:
    return asked.time.total_seconds() if asked.time else 0


def _round_up(value: float, steps: Sequence[float]) -> float:
    """Round up to a multiple of the largest step that is at most a quarter of the value."""
    step = max((step for step in steps if step <= value / 4), default=steps[0])
    return max(1, math.ceil(value / step)) * step
