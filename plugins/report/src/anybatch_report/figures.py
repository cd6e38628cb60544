"""From jobs to the figures of a report. Pure."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from anybatch import ExitInfo, Resources, Snapshot, State, format_duration, format_size

MARGIN = 1.2  # on the largest use, for the request that would have been enough
MAX_KINDS = 12
_MIB = 1024**2


@dataclass(frozen=True, slots=True)
class Run:
    """One attempt that started. Times are seconds since the epoch, and `ended` is now if it is open."""

    name: str
    state: State
    asked: Resources
    started: float
    ended: float
    wall: float
    cpu: float | None
    memory: int | None

    @property
    def cpus(self) -> int:
        """The CPUs that it held."""
        return (self.asked.cpus or 1) * (self.asked.nodes or 1)


@dataclass(frozen=True)
class Spread:
    """How a figure is distributed over the attempts that have it."""

    count: int
    median: float
    p95: float
    max: float


@dataclass(frozen=True)
class Cause:
    """Jobs that did not succeed, for one reason."""

    state: State
    reason: str
    count: int
    example: str
    host: str | None  # if they are several, and all ran there


@dataclass(frozen=True)
class Kind:
    """The attempts that share a name, or else their resources. `enough` is empty if none succeeded."""

    name: str
    attempts: int
    asked: dict[str, float | None]  # the most that any asked for, by field
    cpus: Spread | None
    memory: Spread | None
    time: Spread | None
    enough: dict[str, float]
    too_small: dict[str, float]  # the largest limits that a job ended at, and never got past


@dataclass(frozen=True)
class Report:
    """All that a report shows. Durations are seconds, and sizes bytes."""

    jobs: int
    attempts: int
    counts: dict[State, int]
    causes: list[Cause]
    wait: Spread | None
    cpu_seconds_held: float
    cpu_seconds_used: float | None
    cpu_seconds_wasted: float  # held by attempts that ended and did not succeed
    kinds: list[Kind]


def run(name: str, asked: Resources, info: ExitInfo) -> Run | None:
    """An attempt that has ended, if it ever started."""
    if info.started is None:
        return None
    started, usage = info.started.timestamp(), info.usage
    wall = usage.wall_seconds
    if wall is None:
        wall = max(0.0, info.ended.timestamp() - started) if info.ended else 0.0
    return Run(name, info.state, asked, started, started + wall, wall, usage.cpu_seconds, usage.max_rss_bytes)


def spread(values: Iterable[float | None]) -> Spread | None:
    """The spread of the values that are known."""
    known = sorted(value for value in values if value is not None)
    if not known:
        return None
    return Spread(len(known), statistics.median(known), known[math.ceil(0.95 * len(known)) - 1], known[-1])


def causes(jobs: Iterable[Snapshot]) -> list[Cause]:
    """Failures by cause, the commonest first. Where a job ran is no part of its cause."""
    found: dict[tuple[State, str], list[Snapshot]] = defaultdict(list)
    for job in jobs:
        if job.state.ended and job.state is not State.SUCCEEDED:
            reason = (job.reason or "").replace(f" on {job.host}", "", 1)
            found[job.state, "a parent did not succeed" if job.state is State.SKIPPED else reason].append(job)
    return [
        Cause(state, reason, len(alike), alike[0].id, alike[0].host if _one_host(alike) else None)
        for (state, reason), alike in sorted(found.items(), key=lambda item: -len(item[1]))
    ]


def _one_host(jobs: Sequence[Snapshot]) -> bool:
    return len(jobs) > 1 and len({job.host for job in jobs}) == 1


def _round_up(value: float, steps: Sequence[float]) -> float:
    """Up to a multiple of the largest step that is at most a quarter of the value."""
    step = max((step for step in steps if step <= value / 4), default=steps[0])
    return max(1, math.ceil(value / step)) * step


def _seconds(asked: Resources) -> float | None:
    return asked.time.total_seconds() if asked.time else None


def _kind(name: str, runs: Sequence[Run], failed_for_good: Sequence[Snapshot]) -> Kind:
    def load(run: Run) -> float | None:
        return run.cpu / run.wall / (run.asked.nodes or 1) if run.cpu is not None and run.wall >= 1 else None

    good = [run for run in runs if run.state is State.SUCCEEDED]
    enough: dict[str, float] = {}
    if busy := spread(map(load, good)):
        enough["cpus"] = max(1, math.ceil(busy.p95 - 0.1))
    if memory := spread(run.memory for run in good):
        # Accounting samples, so it can miss a peak. A limit that a job ended at is certain.
        floor = max((run.asked.memory or 0 for run in runs if run.state is State.OUT_OF_MEMORY), default=0)
        enough["memory"] = _round_up(
            max(memory.max, floor) * MARGIN, [10 * _MIB, 100 * _MIB, 512 * _MIB, 1024 * _MIB]
        )
    if wall := spread(run.wall for run in good):
        enough["time"] = _round_up(wall.max * MARGIN, [60, 300, 900, 3600])
    too_small: dict[str, float] = {}
    for job in failed_for_good:
        field = "memory" if job.state is State.OUT_OF_MEMORY else "time"
        limit = job.resources.memory if field == "memory" else _seconds(job.resources)
        too_small[field] = max(too_small.get(field, 0), limit or 0)
        enough.pop(field, None)
    asked = {
        "cpus": max(run.asked.cpus or 1 for run in runs),
        "memory": max(run.asked.memory or 0 for run in runs) or None,
        "time": max(_seconds(run.asked) or 0 for run in runs) or None,
    }
    used = spread(map(load, runs)), spread(run.memory for run in runs), spread(run.wall for run in runs)
    return Kind(name, len(runs), asked, *used, enough, too_small)


def _request(name: str, asked: Resources) -> str:
    words = [f"{asked.cpus or 1} CPU{'s' * ((asked.cpus or 1) > 1)}"]
    words += [format_size(asked.memory)] if asked.memory else []
    return ", ".join(words + ([format_duration(asked.time)] if asked.time else []))


def kinds(jobs: Sequence[Snapshot], runs: Sequence[Run]) -> list[Kind]:
    """Figures by name, or by request where most jobs have a name of their own. The costliest come first."""
    ended = [run for run in runs if run.state.ended]
    names = {run.name for run in ended}
    by_name = len(names) <= max(MAX_KINDS, len(ended) // 10)
    key: Callable[[str, Resources], str] = (lambda name, _: name) if by_name else _request
    found: dict[str, list[Run]] = defaultdict(list)
    for run in ended:
        found[key(run.name, run.asked)].append(run)
    stopped: dict[str, list[Snapshot]] = defaultdict(list)
    for job in jobs:
        if job.state in (State.OUT_OF_MEMORY, State.TIMEOUT):
            stopped[key(job.name, job.resources)].append(job)
    ordered = sorted(found.items(), key=lambda item: -sum(run.wall * run.cpus for run in item[1]))
    return [_kind(name, alike, stopped[name]) for name, alike in ordered]


def report(jobs: Sequence[Snapshot], runs: Sequence[Run], waits: Sequence[float]) -> Report:
    """Sum it all up."""
    counts = Counter(job.state for job in jobs)
    known = [run.cpu for run in runs if run.cpu is not None]
    return Report(
        jobs=len(jobs),
        attempts=len(runs),
        counts={state: counts[state] for state in State if counts[state]},
        causes=causes(jobs),
        wait=spread(waits),
        cpu_seconds_held=sum(run.wall * run.cpus for run in runs),
        cpu_seconds_used=sum(known) if known else None,
        cpu_seconds_wasted=sum(
            r.wall * r.cpus for r in runs if r.state.ended and r.state is not State.SUCCEEDED
        ),
        kinds=kinds(jobs, runs),
    )
