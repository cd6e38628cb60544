"""Works out which limit a job was killed for, where accounting does not name one."""

import re
from collections.abc import Callable, Iterable

from anybatch import State, Status, format_duration, format_size
from anybatch_sge._fields import Fields, quantity

# From a queue's name to its configuration.
QueueLimits = Callable[[str], Fields]

# Son of Grid Engine keeps the job's requests, as its category. The others keep only its command line.
_REQUEST_FIELDS = ("category", "submit_cmd_line", "submit_cmd")
# The fields of a record that show the use of each limit.
_MEMORY_USE = {"h_vmem": ("maxvmem", "maxrss"), "h_rss": ("maxrss",)}
_WALL_TIME = ("ru_wallclock", "wallclock")
_SIZE_ROUNDING = 0.999  # qacct rounds sizes
# The clock of h_rt also runs during the prolog, for which we allow the smaller of these.
_PROLOG_SECONDS = 30
_PROLOG_SHARE = 0.05


def exceeded(record: Fields, queue_limits: QueueLimits) -> Status | None:
    """Return the end for a limit that the job's use has reached: its own, or else its queue's."""
    return _reached(record, _requested(record)) or _reached(record, queue_limits(record.get("qname", "")))


def by_elimination(record: Fields) -> Status | None:
    """Return the end of a job that was killed at a limit out of our sight, as from `sge_request`."""
    requested = _requested(record)
    time_limit = quantity(requested, "h_rt")
    wall_time = _used(record, _WALL_TIME)
    if time_limit and wall_time is not None:
        if wall_time >= time_limit - min(_PROLOG_SECONDS, time_limit * _PROLOG_SHARE):
            return Status(State.TIMEOUT, f"exceeded h_rt of {format_duration(time_limit)}")
        return Status(State.OUT_OF_MEMORY, "exceeded a memory limit of the site's")
    # It stayed within a memory limit of its own, so it was time that ran out.
    if requested.keys() & _MEMORY_USE.keys() and _used(record, _MEMORY_USE["h_vmem"]):
        return Status(State.TIMEOUT, "exceeded a time limit of the site's")
    return None


def _requested(record: Fields) -> Fields:
    """Return the limits that the job itself asked for."""
    text = next((record[field] for field in _REQUEST_FIELDS if field in record), "")
    return dict(re.findall(r"[ ,']([hs]_[a-z]+)=([^ ,']+)", text))


def _used(record: Fields, fields: Iterable[str]) -> float | None:
    amounts = [quantity(record, field) for field in fields]
    return max((amount for amount in amounts if amount is not None), default=None)


def _reached(record: Fields, limits: Fields) -> Status | None:
    """Compare the job's use with these limits. All but h_rt are for each slot."""
    slots = quantity(record, "slots") or 1
    for name, fields in _MEMORY_USE.items():
        limit = (quantity(limits, name) or 0) * slots
        if limit and (_used(record, fields) or 0) >= limit * _SIZE_ROUNDING:
            return Status(State.OUT_OF_MEMORY, f"exceeded {name} of {format_size(limit)}")
    wall_limit = quantity(limits, "h_rt")
    if wall_limit and (_used(record, _WALL_TIME) or 0) >= wall_limit:
        return Status(State.TIMEOUT, f"exceeded h_rt of {format_duration(wall_limit)}")
    cpu_limit = (quantity(limits, "h_cpu") or 0) * slots
    if cpu_limit and (quantity(record, "cpu") or 0) >= cpu_limit:
        return Status(State.TIMEOUT, f"exceeded h_cpu of {format_duration(cpu_limit)}")
    return None
