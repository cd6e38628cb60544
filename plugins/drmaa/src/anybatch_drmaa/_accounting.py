"""How a job ended, from the `JobInfo` that DRMAA's `wait` returns."""

import signal
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from anybatch import ExitInfo, State, Usage

_KIB = 1024
_SIGNAL_EXIT_BASE = 128  # a shell reports signal N as exit code 128 + N
_IMPLAUSIBLE_USAGE = 1e14
_IMPLAUSIBLE_SECONDS = 1e11  # since 1970


def exit_info(info: Any) -> ExitInfo:
    """Return a job's end. Its `exitStatus` is 0 after a signal or an abort too, so that needs `hasExited`."""
    exit_code = signal_number = reason = None
    if info.hasSignal:
        if info.terminatedSignal in signal.Signals.__members__:
            signal_number = signal.Signals[info.terminatedSignal].value
            exit_code = _SIGNAL_EXIT_BASE + signal_number
        else:
            reason = f"killed by {info.terminatedSignal}"
    elif info.hasExited and not info.wasAborted:
        exit_code = info.exitStatus
    else:
        reason = "the scheduler aborted the job, and DRMAA does not say why"
    return ExitInfo(
        State.SUCCEEDED if exit_code == 0 else State.FAILED,
        exit_code=exit_code,
        signal=signal_number,
        reason=reason,
        started=_timestamp(info.resourceUsage, "start_time"),
        ended=_timestamp(info.resourceUsage, "end_time"),
        usage=_usage(info.resourceUsage),
    )


def _usage(usage: Mapping[str, str]) -> Usage:
    rss_kib = _number(usage, "ru_maxrss")
    return Usage(
        wall_seconds=_number(usage, "ru_wallclock"),
        cpu_seconds=_number(usage, "cpu"),
        max_rss_bytes=round(rss_kib * _KIB) if rss_kib else None,
    )


def _number(usage: Mapping[str, str], key: str, limit: float = _IMPLAUSIBLE_USAGE) -> float | None:
    try:
        value = float(usage[key])
    except (KeyError, ValueError):
        return None
    return value if 0 <= value < limit else None


def _timestamp(usage: Mapping[str, str], key: str) -> datetime | None:
    """Read a time in seconds, or Univa's milliseconds, or Open Cluster Scheduler's microseconds.

    Only the number's size tells its unit.
    """
    count = _number(usage, key, limit=_IMPLAUSIBLE_SECONDS * 1_000_000)
    if not count:
        return None
    while count > _IMPLAUSIBLE_SECONDS:
        count /= 1000
    return datetime.fromtimestamp(count, UTC)
