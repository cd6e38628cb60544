"""Which limit a job was killed for, where accounting does not name one."""

import re
from collections.abc import Callable

from anybatch import State, format_duration, format_size
from anybatch_sge._fields import Fields, quantity

Cause = tuple[State, str]
QueueLimits = Callable[[str], Fields]

# Son of Grid Engine keeps the job's requests. The others keep only its command line.
_REQUESTS = ("category", "submit_cmd_line", "submit_cmd")
_MEMORY_LIMITS = {"h_vmem": ("maxvmem", "maxrss"), "h_rss": ("maxrss",)}
_ROUNDING = 0.999  # qacct rounds sizes


def exceeded(record: Fields, queue_limits: QueueLimits) -> Cause | None:
    """The limit that the job's use has reached: one of its own, or else one of its queue's."""
    return _reached(record, _requested(record)) or _reached(record, queue_limits(record.get("qname", "")))


def by_elimination(record: Fields) -> Cause | None:
    """For a job that was killed at a limit which is out of sight, such as one from `sge_request`."""
    requested, wall = _requested(record), _used(record, "ru_wallclock", "wallclock")
    if (limit := quantity(requested.get("h_rt", ""))) and wall is not None:
        # The limit's clock also runs during the prolog.
        if wall >= limit - min(30, limit / 20):
            return State.TIMEOUT, f"exceeded h_rt of {format_duration(limit)}"
        return State.OUT_OF_MEMORY, "exceeded a memory limit of the site's"
    if requested.keys() & _MEMORY_LIMITS.keys() and _used(record, "maxvmem", "maxrss"):
        return State.TIMEOUT, "exceeded a time limit of the site's"
    return None


def _requested(record: Fields) -> Fields:
    text = next((record[field] for field in _REQUESTS if field in record), "")
    return dict(re.findall(r"[ ,']([hs]_[a-z]+)=([^ ,']+)", text))


def _used(record: Fields, *fields: str) -> float | None:
    amounts = (quantity(record.get(field, "")) for field in fields)
    return max((amount for amount in amounts if amount is not None), default=None)


def _reached(record: Fields, limits: Fields) -> Cause | None:
    slots = quantity(record.get("slots", "")) or 1
    for name, fields in _MEMORY_LIMITS.items():
        limit = (quantity(limits.get(name, "")) or 0) * slots
        if limit and (_used(record, *fields) or 0) >= limit * _ROUNDING:
            return State.OUT_OF_MEMORY, f"exceeded {name} of {format_size(limit)}"
    for name, fields, factor in (("h_rt", ("ru_wallclock", "wallclock"), 1), ("h_cpu", ("cpu",), slots)):
        limit = (quantity(limits.get(name, "")) or 0) * factor
        if limit and (_used(record, *fields) or 0) >= limit:
            return State.TIMEOUT, f"exceeded {name} of {format_duration(limit)}"
    return None
