"""Holds a job to the site's `[limits]` and policies, by what the scheduler will really be asked."""

import contextlib
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from anybatch._engine.cluster import Cluster
from anybatch._model import fields, ranks
from anybatch._model.placement import BEFORE_POLICIES, PLACEMENT
from anybatch._model.request import encode_request, resources_of
from anybatch._model.spec import restore
from anybatch._model.units import MAX_SECONDS, MAX_SIZE, format_duration, format_size
from anybatch._model.values import Request
from anybatch.errors import RejectedError, SpecError

Fields = Mapping[str, Any]

# What a policy is shown of a request that has no bound: the most that each field takes.
_LARGEST: Fields = {
    "cpus": 100_000,
    "memory": MAX_SIZE,
    "disk": MAX_SIZE,
    "gpus": 10_000,
    "nodes": 1_000_000,
    "ranks": 10_000_000,
    "time": timedelta(seconds=MAX_SECONDS),
}


def shown(name: str, value: Any) -> str:
    """A field and its amount, for a message."""
    if value is None:
        return f"{name} without a bound"
    return f"{name} {amount(name, value)}"


def amount(name: str, value: Any) -> str:
    if isinstance(value, timedelta):
        return format_duration(value)
    return format_size(value) if name in ("memory", "disk") else str(value)


class SiteRules:
    """For the jobs of one call or batch. The backend is asked once about each request.

    Args:
        pack: How many of these jobs share one of the scheduler's.
    """

    def __init__(self, cluster: Cluster, pack: int | None = None) -> None:
        self._cluster = cluster
        self._pack = pack or 1
        self._interpreted: dict[str, Fields] = {}

    def above_limits(self, job: Fields) -> tuple[str, Any] | None:
        """A limited field that the backend makes too large, and what it comes to. `None` is no bound."""
        limits = self._cluster.config.limits
        if not limits:
            return None
        really = self._interpret(job)
        for name, value in really.items():
            if name in limits and (value is None or value > limits[name]):
                return name, value
        if really.get("ranks") and "nodes" not in really:  # the limit on nodes makes them share some
            placed = {"ranks": really["ranks"], "cpus_per_rank": really.get("cpus_per_rank") or 1}
            return next(iter(self._cluster.excess_of_ranks(placed)), None)
        return None

    def adjust(self, job: Fields) -> dict[str, Any]:
        """The job with the policies' changes, and a note of where it would have gone without them."""
        in_turn = self._jobs_in_turn(job)
        changes = self._changes(job, in_turn)
        if changes.get("time") and in_turn > 1:
            if "time" not in job:  # a default is for each job, and their sum has yet to be judged
                return self.adjust({**job, "time": changes["time"]})
            changes["time"] = timedelta(seconds=max(1, changes["time"].total_seconds() // in_turn))
        adjusted = {name: value for name, value in {**job, **changes}.items() if value is not None}
        if changes and "native" in job:
            self._refuse_overruled(job, adjusted, changes)
        if before := {name: job.get(name) for name in PLACEMENT if name in changes}:
            adjusted[BEFORE_POLICIES] = before
        return adjusted

    def _jobs_in_turn(self, job: Fields) -> int:
        limit = self._cluster.config.limits.get("time")
        return max(1, min(self._pack, limit // job["time"])) if limit and "time" in job else self._pack

    def _changes(self, job: Fields, in_turn: int) -> dict[str, Any]:
        """The fields that the policies set or, as `None`, remove."""
        asked = {**job, **_settled(job)}
        if "time" in job:
            asked["time"] = min(job["time"] * in_turn, _LARGEST["time"])
        for name, value in self._interpret(job).items():
            if name in _LARGEST:
                value = _LARGEST[name] if value is None else min(value, _LARGEST[name])
            if value == "":  # as in --account=, which asks for none
                asked.pop(name, None)
            with contextlib.suppress(SpecError):  # the scheduler will judge its own words
                asked |= fields.normalise({name: value})
        spec = restore(asked)
        before, after = vars(spec), vars(self._cluster.backend.adjust(spec))
        return {name: after.get(name) for name in {**before, **after} if after.get(name) != before.get(name)}

    def _refuse_overruled(self, job: Fields, adjusted: Fields, changes: Fields) -> None:
        """Native words beat fields, so a policy's change to such a field would do nothing."""
        before, after = self._interpret(job), self._interpret(adjusted)
        for name in sorted(changes.keys() & before.keys() & after.keys()):
            if before[name] == after[name]:
                raise RejectedError(
                    f"a site policy changes this job's {name}, and the scheduler's own options ask for "
                    f"{shown(name, after[name])}: leave that out of native, or of the script"
                )

    def _interpret(self, job: Fields) -> Fields:
        backend = self._cluster.backend
        if "interpret" not in backend.hooks:
            return {}
        request = encode_request(_settled(job))
        if request not in self._interpreted:
            native = job.get("native", {}).get(backend.name)
            self._interpreted[request] = backend.interpret(Request(resources_of(request), native))
        return self._interpreted[request]


def _settled(job: Fields) -> Fields:
    settled = dict(job)
    try:
        ranks.settle_counts(settled)
    except SpecError:  # a policy may yet mend that, or else the job is refused
        return job
    return settled
