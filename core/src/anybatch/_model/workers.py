"""What a group's workers ask the scheduler for, given what its jobs ask. Pure."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from anybatch._model.units import MIB, format_duration, format_size
from anybatch.errors import SpecError

Asked = Mapping[str, Any]

OWN_MEMORY = 64 * MIB
"""What a worker asks for on top of its jobs' memory."""

SIZES = ("cpus", "memory", "disk", "gpus")
PLACE = ("queue", "account", "priority", "gpu_type", "inherit_env", "native")
"""In these fields all the jobs of a group have to agree, since any worker may run any of them."""

_NEED_OWN_JOB = ("nodes", "ranks_per_node", "ranks", "launcher", "warn_before", "restartable")

_SPARE_TIME = timedelta(minutes=1)  # for a worker to start, and to write its last record
_LONGEST_DEFAULT_TIME = timedelta(hours=12)
_SHORTENING = 4  # divides the extra time after each refusal, so that five of them use it up


@dataclass(frozen=True)
class Workers:
    """How a group is to be run. `Client.submit_many` describes each, and `seconds` is its `worker_time`."""

    count: int
    slots: int
    seconds: int | None
    python: str
    pool: str | None = None

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, stored: str) -> "Workers":
        return cls(**json.loads(stored))

    def check_job(self, job: Asked) -> None:
        """Refuse a job that no worker can run as it asks."""
        for name in _NEED_OWN_JOB:
            if job.get(name):
                raise SpecError(f"with {name} a job cannot share a worker: leave out {name}, or the workers")
        if self.seconds and job.get("time", timedelta(0)) > (limit := timedelta(seconds=self.seconds)):
            raise SpecError(
                f"its time {format_duration(job['time'])} is above the workers' {format_duration(limit)}: "
                "give the workers more"
            )

    def needed_for(self, jobs: int) -> int:
        """How many of them so many jobs can keep busy."""
        return min(self.count, math.ceil(jobs / self.slots))

    def first_request(self, jobs: Sequence[tuple[Asked, int]], limits: Asked) -> dict[str, Any]:
        """Room and time for these jobs. `jobs` has each different request, and how many make it."""
        asked = self.room_for([each for each, _ in jobs], limits)
        if self.seconds:
            asked["time"] = timedelta(seconds=self.seconds)
        elif all("time" in each for each, _ in jobs):
            asked["time"] = self._time_for_all(jobs, limits)
        return asked

    def room_for(self, jobs: Collection[Asked], limits: Asked) -> dict[str, Any]:
        """Room for `slots` of the largest job."""
        asked = {name: each[name] for each in jobs for name in PLACE if name in each}
        if self.slots > 1:
            asked["cpus"] = self.slots
        for name in SIZES:
            if largest := _largest(name, jobs):
                asked[name] = largest * self.slots
        if "memory" in asked:
            asked["memory"] = _with_extra("memory", asked["memory"], OWN_MEMORY, limits)
        return asked

    def shortened(self, worker: Asked, jobs: Collection[Asked]) -> dict[str, Any]:
        """A worker's request, with less of the time that neither the user nor one of these jobs asks for."""
        needed = max(_largest("time", jobs) or timedelta(0), timedelta(seconds=self.seconds or 0))
        if not needed or worker.get("time", needed) <= needed:
            return dict(worker)
        minutes = (worker["time"] - needed) // (_SHORTENING * timedelta(minutes=1))
        return {**worker, "time": needed + timedelta(minutes=minutes)}

    def _time_for_all(self, jobs: Sequence[tuple[Asked, int]], limits: Asked) -> timedelta:
        """Enough for one worker's share of the list, if every job took as long as it may."""
        longest: timedelta = _largest("time", [each for each, _ in jobs])
        total = sum(each["time"].total_seconds() * count for each, count in jobs)
        lanes = self.needed_for(sum(count for _, count in jobs)) * self.slots
        share = timedelta(seconds=math.ceil(min(total / lanes, _LONGEST_DEFAULT_TIME.total_seconds())))
        extra = max(min(share, _LONGEST_DEFAULT_TIME - longest), _SPARE_TIME)
        enough: timedelta = _with_extra("time", longest, extra, limits)
        return enough


def raised_to_fit(worker: Asked, jobs: Collection[Asked], limits: Asked) -> dict[str, Any]:
    """A worker's request, with more wherever one of these jobs would not fit, as after `grow`."""
    asked = dict(worker)
    for name in SIZES:
        if (largest := _largest(name, jobs)) and largest > asked.get(name, 0):
            asked[name] = _with_extra(name, largest, OWN_MEMORY if name == "memory" else 0, limits)
    if "time" in asked and (longest := _largest("time", jobs)) and longest > asked["time"]:
        asked["time"] = _with_extra("time", longest, _SPARE_TIME, limits)
    return asked


def fits(job: Asked, worker: Asked) -> bool:
    """Whether the worker has the room and the time for it."""
    return raised_to_fit(worker, [job], {}) == worker


def at_most(worker: Asked, other: Asked) -> dict[str, Any]:
    """A worker's request, with no more of anything than the other has. Time counts only if that has one."""
    unwanted = {*SIZES, "gpu_type"} - other.keys()
    return {
        name: min(value, other.get(name, value)) if name in (*SIZES, "time") else value
        for name, value in worker.items()
        if name not in unwanted
    }


def is_for(hosts: Sequence[str] | None, job: Asked) -> bool:
    """Whether a worker that is placed on these hosts, or on none, is meant for this job."""
    return not job.get("hosts") or job["hosts"] == hosts


def describe(worker: Asked) -> str:
    """Such as `cpus 2, memory 4G, time 1h`."""
    formats: dict[str, Any] = {"memory": format_size, "disk": format_size, "time": format_duration}
    formats["hosts"] = ",".join
    names = (name for name in (*SIZES, "time", "hosts") if name in worker)
    return ", ".join(f"{name} {formats.get(name, str)(worker[name])}" for name in names)


def hosts_for(jobs: Collection[Asked], workers: int) -> list[tuple[str, ...]]:
    """Where to put each of so many new workers. Each list of hosts that a job has gets one first."""
    lists = list(dict.fromkeys(each["hosts"] for each in jobs if each.get("hosts")))
    others = lists if all(each.get("hosts") for each in jobs) else [()]
    return (lists + others * workers)[:workers]


def _largest(name: str, jobs: Collection[Asked]) -> Any:
    return max((each[name] for each in jobs if name in each), default=None)


def _with_extra(name: str, amount: Any, extra: Any, limits: Asked) -> Any:
    """The extra alone must not take a request past a limit."""
    return max(amount, min(amount + extra, limits.get(name, amount + extra)))
