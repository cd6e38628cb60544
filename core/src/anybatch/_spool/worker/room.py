"""What a worker has to give its jobs: CPUs, memory, disk, GPUs and time."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable

from .task import Need, Task

GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"

# The scheduler's clock started before ours, and a record has to be written before it runs out.
_SPARE_PART = 20
_MOST_SPARE_SECONDS = 30.0


class Room:
    """Counts what the running jobs take.

    Args:
        whole: What the worker's own job asked for.
        shared_memory: The part of its memory that is for its jobs.
        usual_memory: What a job counts as that does not say.
        host: Its node.
    """

    def __init__(self, whole: Need, shared_memory: int, usual_memory: int, host: str) -> None:
        self._whole = whole
        self._usual_memory = usual_memory
        self._host = _short_names([host])
        self._cpus, self._memory, self._disk = whole.cpus, shared_memory, whole.disk
        visible = os.environ.get(GPU_VARIABLE, "").split(",")
        if not all(visible) or len(visible) < whole.gpus:  # the scheduler does not say which
            visible = [str(number) for number in range(whole.gpus)]
        self._gpus = visible[: whole.gpus]
        self._started: dict[Task, tuple[float, list[str]]] = {}
        self._is_fresh = True
        self._longest_run = 0.0
        self._deadline = float("inf")
        if whole.seconds:
            spare = min(_MOST_SPARE_SECONDS, whole.seconds / _SPARE_PART)
            self._deadline = time.monotonic() + whole.seconds - spare

    @property
    def is_full(self) -> bool:
        return self._cpus <= 0

    def could_fit(self, need: Need) -> bool:
        """Whether the worker could run such a job if it ran no other."""
        whole = self._whole
        if need.cpus > whole.cpus or need.gpus > whole.gpus or need.disk > whole.disk:
            return False
        if (need.memory or 0) > (whole.memory or 0) or (need.hosts and not self._is_on(need.hosts)):
            return False
        return not whole.seconds or not need.cpus or self._has_time(need, whole.seconds)

    def _is_on(self, hosts: Iterable[str]) -> bool:
        """The scheduler may have another name for this node than the node has."""
        wanted = _short_names(hosts)
        return self._host <= wanted or bool(self._whole.hosts and _short_names(self._whole.hosts) <= wanted)

    def _has_time(self, need: Need, own_limit: float) -> bool:
        """A job with no limit is taken to run as long as the longest so far."""
        if self._is_fresh:  # no other worker would have more
            return (need.seconds or 0) <= own_limit
        return time.monotonic() + (need.seconds or self._longest_run) <= self._deadline

    def fits(self, need: Need) -> bool:
        """Whether it can run such a job now."""
        if self._started and (
            need.cpus > self._cpus
            or need.gpus > len(self._gpus)
            or need.disk > self._disk
            or self._memory_of(need) > max(self._memory, 0)
        ):
            return False
        return self.could_fit(need)

    def _memory_of(self, need: Need) -> int:
        return self._usual_memory if need.memory is None else need.memory

    def occupy(self, task: Task) -> dict[str, str]:
        """Returns the variables that tell the job what it has."""
        need = task.need
        gpus, self._gpus = self._gpus[: need.gpus], self._gpus[need.gpus :]
        self._count(need, -1)
        self._started[task] = time.monotonic(), gpus
        return {GPU_VARIABLE: ",".join(gpus)} if self._whole.gpus else {}

    def release(self, task: Task) -> None:
        started, gpus = self._started.pop(task)
        self._gpus += gpus
        self._count(task.need, +1)
        self._longest_run = max(self._longest_run, time.monotonic() - started)

    def _count(self, need: Need, sign: int) -> None:
        self._cpus += sign * need.cpus
        self._memory += sign * self._memory_of(need)
        self._disk += sign * need.disk

    def settle_in(self) -> None:
        """It has had its first look, so any job from now on has to fit the time that is left."""
        self._is_fresh = False


def _short_names(hosts: Iterable[str]) -> set[str]:
    return {host.partition(".")[0].lower() for host in hosts}
