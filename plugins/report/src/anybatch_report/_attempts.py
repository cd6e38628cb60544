"""Collects the attempts of jobs, which are what a report measures."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from anybatch import Client, ExitInfo, Job, Resources, Snapshot, State
from anybatch_report._causes import is_spare_worker

_SHORTEST_MEASURED_SECONDS = 1  # below this, CPU time says more about starting up than about the work


@dataclass(frozen=True, slots=True)
class Attempt:
    """One attempt that started. Times are seconds since the epoch, and `ended` is now if it is open."""

    name: str
    state: State
    asked: Resources
    started: float
    ended: float
    wall_seconds: float
    cpu_seconds: float | None = None
    peak_memory: int | None = None
    spare: bool = False  # it was cancelled, but as planned

    @property
    def cpus_held(self) -> int:
        """The CPUs that it asked for, over all its nodes."""
        return (self.asked.on_one_node().cpus or 1) * (self.asked.nodes or 1)

    @property
    def cpu_seconds_held(self) -> float:
        """What it cost, whether or not it used its CPUs."""
        return self.wall_seconds * self.cpus_held

    @property
    def cpus_used(self) -> float | None:
        """How many CPUs it kept busy on average, over all its nodes, if that can be told."""
        if self.cpu_seconds is None or self.wall_seconds < _SHORTEST_MEASURED_SECONDS:
            return None
        return self.cpu_seconds / self.wall_seconds


def gather(jobs: Sequence[Job], snapshots: Sequence[Snapshot]) -> tuple[list[Attempt], list[float]]:
    """Return every attempt that started, and the seconds that each job waited for its first start."""
    now = time.time()
    attempts, waits = [], []
    for job, snapshot in zip(jobs, snapshots, strict=True):
        if started := _attempts_of(job, snapshot, now):
            attempts += started
            waits.append(max(0.0, started[0].started - snapshot.submitted.timestamp()))
    return attempts, waits


def of_workers(client: Client, jobs: Sequence[Job]) -> list[Attempt]:
    """Return the runs that have ended of the workers of these jobs' groups."""
    runs = (_ended_attempt("worker", each.resources, each.info) for each in client.worker_attempts(jobs))
    return [run for run in runs if run]


def _attempts_of(job: Job, snapshot: Snapshot, now: float) -> list[Attempt]:
    attempts: list[Attempt | None] = []
    if snapshot.attempts > 1:  # a snapshot shows only the last, and asking for the others costs a query
        for earlier in job.attempts()[: snapshot.attempts - 1]:
            attempts.append(_ended_attempt(snapshot.name, earlier.resources, earlier.info))
    if snapshot.info:
        spare = is_spare_worker(snapshot)
        attempts.append(_ended_attempt(snapshot.name, snapshot.resources, snapshot.info, spare=spare))
    elif snapshot.started:
        started = min(now, snapshot.started.timestamp())  # the node's clock may be ahead
        attempts.append(
            Attempt(snapshot.name, snapshot.state, snapshot.resources, started, now, now - started)
        )
    return [attempt for attempt in attempts if attempt]


def _ended_attempt(
    name: str, asked: Resources, info: ExitInfo | None, *, spare: bool = False
) -> Attempt | None:
    """Return `None` for an attempt that never started."""
    if info is None or info.started is None:
        return None
    started, usage = info.started.timestamp(), info.usage
    if usage.wall_seconds is not None:
        wall = usage.wall_seconds
    elif info.ended:
        wall = max(0.0, info.ended.timestamp() - started)
    else:
        wall = 0.0
    return Attempt(
        name,
        info.state,
        asked,
        started=started,
        ended=started + wall,
        wall_seconds=wall,
        cpu_seconds=usage.cpu_seconds,
        peak_memory=usage.max_rss_bytes,
        spare=spare,
    )
