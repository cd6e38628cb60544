"""Whether an attempt that has ended is followed by another, and what that one asks for."""

import math
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from anybatch._journal.rows import JobRow
from anybatch._journal.transitions import Transitions
from anybatch._model import fields, ranks
from anybatch._model.request import decode_request
from anybatch._model.units import MAX_SECONDS, MAX_SIZE, MIB
from anybatch._model.values import ExitInfo, State

LimitsOf = Callable[[JobRow], Mapping[str, Any]]
"""Gives the configured limits that hold for a job."""


def end_attempt(change: Transitions, job: JobRow, info: ExitInfo, limits_of: LimitsOf) -> None:
    """Retry the job if it asks for that, or else end it."""
    if job.is_worker and not job.forced_state:
        change.rest_worker(job, info)
        return
    if info.state is State.SUCCEEDED or job.forced_state:
        change.end(job, info)
        return
    spec = job.submitted_fields()
    if job.attempt <= spec.get("retries", 0) and info.state in spec.get("retry_on", fields.RETRY_ON):
        change.retry(job, info, _grown(job.request, spec.get("grow", 1), info.state, limits_of(job)))
    else:
        change.end(job, info)


def _grown(request: str | None, factor: float, state: State, limits: Mapping[str, Any]) -> str:
    """The request with more of what the attempt ran out of, up to the limit, and never less."""
    asked = dict(decode_request(request))
    if state is State.OUT_OF_MEMORY and "memory" in asked and factor > 1:
        more = math.ceil(asked["memory"] * factor / MIB) * MIB
        most = limits.get("memory", MAX_SIZE) // ranks.sharing_a_node(asked, limits)
        asked["memory"] = max(asked["memory"], min(more, most))
    if state is State.TIMEOUT and "time" in asked:
        longer = timedelta(seconds=min(MAX_SECONDS, math.ceil(asked["time"].total_seconds() * factor)))
        asked["time"] = max(asked["time"], min(longer, limits.get("time", longer)))
    return fields.encode(asked)
