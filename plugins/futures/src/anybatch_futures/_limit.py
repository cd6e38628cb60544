"""`max_workers`: one limit for all of an executor's groups, where the core's `max_running` is one group's.

Every call gets its job at once, so the limit holds, and no call is lost, if the program ends or is killed.
A job that has to wait stands behind a *gate* of its own, which is a hidden barrier:

- The gates of a group open by themselves once so few earlier jobs are left that the whole group may run
  beside them, under its own `max_running`.
- That can leave workers idle behind one slow call. So while the program lives, it cancels the gates of the
  first `max_workers` open jobs, which opens them.

A job that may run is thus among the first `max_workers` open ones, or else in the first open group.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from anybatch import Job, JobSpec


@dataclass(frozen=True)
class Plan:
    """A group to submit: first the barriers, then the calls' jobs.

    Attributes:
        barriers: None at all; or the one that waits for earlier jobs, and the gates of the last `specs`.
        awaited: The earlier jobs that it adds to those of the barrier before it.
    """

    barriers: Sequence[JobSpec]
    specs: Sequence[JobSpec]
    awaited: Sequence[Job] = ()


class Limit:
    """Keeps the order of an executor's open jobs. The caller does the locking."""

    def __init__(self, max_workers: int | None) -> None:
        self.max_workers = max_workers
        self._open: dict[Job, Job | None] = {}  # each with its gate, unless that is known to be open
        self._latest_barrier: list[Job] = []  # it stands for all jobs before those in `_not_awaited`
        self._not_awaited: dict[Job, None] = {}

    def plan(self, specs: Sequence[JobSpec]) -> Plan:
        """Put gates before those of these jobs that have to wait for earlier groups."""
        if self.max_workers is None or not self._open or len(self._open) + len(specs) <= self.max_workers:
            return Plan((), specs)
        free = max(0, self.max_workers - len(self._open))
        may_stay_open = max(0, self.max_workers - len(specs))
        awaited = list(self._not_awaited)[: max(0, len(self._not_awaited) - may_stay_open)]
        barrier = JobSpec(None, after_any=[*self._latest_barrier, *awaited])
        gates = [JobSpec(None, after_any=[barrier]) for _ in specs[free:]]
        gated = [
            spec.replace(after_any=[*spec.after_any, gate])
            for spec, gate in zip(specs[free:], gates, strict=True)
        ]
        return Plan([barrier, *gates], [*specs[:free], *gated], awaited)

    def submitted(self, plan: Plan, barriers: Sequence[Job], jobs: Sequence[Job]) -> None:
        if self.max_workers is None:
            return
        if barriers:
            self._latest_barrier = [barriers[0]]
            for job in plan.awaited:
                self._not_awaited.pop(job, None)
        gates = barriers[1:]
        self._open.update(dict.fromkeys(jobs))
        self._open.update(zip(jobs[len(jobs) - len(gates) :], gates, strict=True))
        self._not_awaited.update(dict.fromkeys(jobs))

    def ended(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._open.pop(job, None)
            self._not_awaited.pop(job, None)

    def gates_to_open(self) -> dict[Job, Job]:
        """By their jobs."""
        first = itertools.islice(self._open.items(), self.max_workers)
        return {job: gate for job, gate in first if gate is not None}

    def opened(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job in self._open:
                self._open[job] = None
