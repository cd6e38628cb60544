"""Compares what each kind of job used with what it asked for, and finds what would have been enough."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from anybatch import Resources, Snapshot, State, format_duration, format_size
from anybatch_report._attempts import Attempt
from anybatch_report._spread import Spread, spread

MAX_KINDS_SHOWN = 12
_MIN_ATTEMPTS_PER_NAME = 10  # on average, for more names than are shown to be worth grouping by

_MARGIN = 1.2  # on the largest use of memory and time
_CPU_TOLERANCE = 0.1  # a job that keeps 2.05 CPUs busy needs 2, not 3
_MIB = 1024**2
_MEMORY_STEPS = (10 * _MIB, 100 * _MIB, 512 * _MIB, 1024 * _MIB)
_TIME_STEPS = (60, 300, 900, 3600)


@dataclass(frozen=True)
class Kind:
    """The attempts that share a name, or else their resources. `--json` prints these fields.

    Attributes:
        asked: The most that any asked for, by resource.
        enough: The request that would have done, by resource. It is empty if none succeeded.
        too_small: The largest limits that a job ended at and never got past, by resource.
    """

    name: str
    attempts: int
    asked: dict[str, float | None]
    cpus: Spread | None
    memory: Spread | None
    time: Spread | None
    enough: dict[str, float]
    too_small: dict[str, float]


def kinds(jobs: Sequence[Snapshot], attempts: Sequence[Attempt]) -> list[Kind]:
    """Group by name, or by request where most jobs have a name of their own. The costliest come first."""
    ended = [attempt for attempt in attempts if attempt.state.ended]
    names = {attempt.name for attempt in ended}
    by_name = len(names) <= max(MAX_KINDS_SHOWN, len(ended) // _MIN_ATTEMPTS_PER_NAME)

    def kind_name(name: str, asked: Resources) -> str:
        return name if by_name else _describe_request(asked)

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


def _describe_request(asked: Resources) -> str:
    cpus = asked.cpus or 1
    parts = ["1 CPU" if cpus == 1 else f"{cpus} CPUs"]
    if asked.memory:
        parts.append(format_size(asked.memory))
    if asked.time:
        parts.append(format_duration(asked.time))
    return ", ".join(parts)


def _kind(name: str, attempts: Sequence[Attempt], ended_at_limit: Sequence[Snapshot]) -> Kind:
    too_small = _too_small(ended_at_limit)
    enough = {resource: amount for resource, amount in _enough(attempts).items() if resource not in too_small}
    return Kind(
        name=name,
        attempts=len(attempts),
        asked={
            "cpus": max(attempt.asked.cpus or 1 for attempt in attempts),
            "memory": max(attempt.asked.memory or 0 for attempt in attempts) or None,
            "time": max(_time_limit(attempt.asked) for attempt in attempts) or None,
        },
        cpus=spread(_cpus_used_per_node(attempt) for attempt in attempts),
        memory=spread(attempt.peak_memory for attempt in attempts),
        time=spread(attempt.wall_seconds for attempt in attempts),
        enough=enough,
        too_small=too_small,
    )


def _enough(attempts: Sequence[Attempt]) -> dict[str, float]:
    succeeded = [attempt for attempt in attempts if attempt.state is State.SUCCEEDED]
    enough: dict[str, float] = {}
    if cpus := spread(_cpus_used_per_node(attempt) for attempt in succeeded):
        enough["cpus"] = max(1, math.ceil(cpus.p95 - _CPU_TOLERANCE))
    if memory := spread(attempt.peak_memory for attempt in succeeded):
        # Accounting samples, so it can miss a peak. A limit that an attempt ended at is certain.
        exceeded = [attempt.asked.memory or 0 for attempt in attempts if attempt.state is State.OUT_OF_MEMORY]
        enough["memory"] = _round_up(max([memory.max, *exceeded]) * _MARGIN, _MEMORY_STEPS)
    if wall := spread(attempt.wall_seconds for attempt in succeeded):
        enough["time"] = _round_up(wall.max * _MARGIN, _TIME_STEPS)
    return enough


def _too_small(ended_at_limit: Sequence[Snapshot]) -> dict[str, float]:
    """A limit of 0 stands for one that the job did not ask for, such as a queue's default."""
    limits: dict[str, float] = {}
    for job in ended_at_limit:
        if job.state is State.OUT_OF_MEMORY:
            limits["memory"] = max(limits.get("memory", 0), job.resources.memory or 0)
        else:
            limits["time"] = max(limits.get("time", 0), _time_limit(job.resources))
    return limits


def _cpus_used_per_node(attempt: Attempt) -> float | None:
    used = attempt.cpus_used
    return None if used is None else used / (attempt.asked.nodes or 1)


def _time_limit(asked: Resources) -> float:
    return asked.time.total_seconds() if asked.time else 0


def _round_up(value: float, steps: Sequence[float]) -> float:
    """Round up to a multiple of the largest step that is at most a quarter of the value."""
    step = max((step for step in steps if step <= value / 4), default=steps[0])
    return max(1, math.ceil(value / step)) * step
