"""Sizes and durations as people write them. Rounding is always up."""

import math
import re
from datetime import timedelta
from fractions import Fraction

from anybatch.errors import SpecError

MIB = 1024**2
MAX_SIZE = 1024**6

_BYTES_IN = {"K": 1024, "M": 1024**2, "G": 1024**3, "T": 1024**4, "P": 1024**5}
_SECONDS_IN = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}

MAX_SECONDS = 3650 * _SECONDS_IN["d"]
_MAX_DURATION_TEXT = 200  # characters

_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"
_SIZE = re.compile(rf"(?P<number>{_NUMBER}) ?(?P<unit>[kmgtp])(?:i?b?)", re.IGNORECASE | re.ASCII)
# Slurm's 1-12:00:00. Each group is named after its unit.
_CLOCK = re.compile(r"(?:(?P<d>[0-9]{1,9})-)?(?P<h>[0-9]{1,9}):(?P<m>[0-5][0-9]):(?P<s>[0-5][0-9])")
# One part of 2h30m.
_PART = rf"({_NUMBER}) ?(weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s) ?"


def parse_size(value: object, field: str = "memory") -> int:
    """Bytes, from `"512M"`, `"4 GB"`, `"1.5GiB"` (all powers of 1024) or an int from 1 MiB up."""
    text = value.strip() if isinstance(value, str) else ""
    if isinstance(value, int) and not isinstance(value, bool):
        if 0 < value < MIB:
            raise SpecError(f"{field} {value} has no unit: write '{value}M' or '{value}G'")
        size = value
    elif match := _SIZE.fullmatch(text):
        size = math.ceil(Fraction(match["number"]) * _BYTES_IN[match["unit"].upper()])
    elif re.fullmatch(_NUMBER, text):
        raise SpecError(f"{field} {value!r} has no unit: write '{text}M' or '{text}G'")
    else:
        raise SpecError(f"{field} {value!r:.80} is not a size: write it like '512M', '4G' or '1.5GiB'")
    if not MIB <= size <= MAX_SIZE:
        raise SpecError(f"{field} must be between 1M and 1024P, not {value!r:.80}")
    return size


def parse_duration(value: object, field: str = "time") -> timedelta:
    """A duration, from `"90s"`, `"2h30m"`, `"1-12:00:00"`, `"01:30:00"` or a `timedelta`."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else _parse_seconds(value, field)
    if not 0 < seconds <= MAX_SECONDS:
        raise SpecError(f"{field} must be more than zero and at most 3650d, not {value!r:.80}")
    if isinstance(value, timedelta):
        return value
    return timedelta(microseconds=math.ceil(seconds * 1_000_000))


def _parse_seconds(value: object, field: str) -> Fraction | int:
    """The exact seconds in a written duration. Forms that schedulers read differently are refused."""
    text = str(value).strip().lower()[:_MAX_DURATION_TEXT]
    if match := _CLOCK.fullmatch(text):
        return sum(int(count) * _SECONDS_IN[unit] for unit, count in match.groupdict("0").items())
    if re.fullmatch(f"(?:{_PART})+", text):
        return sum(Fraction(count) * _SECONDS_IN[unit[0]] for count, unit in re.findall(_PART, text))
    if re.fullmatch(_NUMBER, text):
        raise SpecError(f"{field} {value!r} has no unit: write '{text}s', '{text}m' or '{text}h'")
    if match := re.fullmatch(r"([0-9]+):([0-9]+)", text):
        first, second = int(match[1]), int(match[2])
        raise SpecError(f"{field} {value!r} is ambiguous: write '{first}m{second}s' or '{first}h{second}m'")
    raise SpecError(f"{field} {value!r:.80} is not a duration: write it like '90s', '2h30m' or '01:30:00'")


def format_size(size: float) -> str:
    """Bytes as `parse_size` reads them, rounded up to a tenth of the unit: `"1.5G"`."""
    unit = "K"
    for larger, bytes_in_larger in _BYTES_IN.items():
        if abs(size) >= bytes_in_larger:
            unit = larger
    tenths = math.ceil(size * 10 / _BYTES_IN[unit])
    return f"{tenths / 10:g}{unit}"


def format_duration(duration: timedelta | float) -> str:
    """A duration or seconds as `parse_duration` reads them, rounded up to a second: `"2h30m"`."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    remaining = max(0, math.ceil(seconds))
    parts = []
    for unit in ("d", "h", "m", "s"):
        count, remaining = divmod(remaining, _SECONDS_IN[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"
