"""Sizes and durations as people write them. Rounding is always up."""

import math
import re
from datetime import timedelta
from fractions import Fraction

from anybatch.errors import SpecError

MIB = 1024**2
MAX_SIZE = 1024**6
MAX_SECONDS = 3650 * 86400

_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"
_SIZE = re.compile(rf"({_NUMBER}) ?([kmgtp])(?:i?b?)", re.IGNORECASE | re.ASCII)
_CLOCK = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}):([0-5][0-9]):([0-5][0-9])")
_SPANS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN = rf"({_NUMBER}) ?(weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s) ?"


def parse_size(value: object, field: str = "memory") -> int:
    """Bytes, from `"512M"`, `"4 GB"`, `"1.5GiB"` (all powers of 1024) or an int from 1 MiB up."""
    if isinstance(value, int) and not isinstance(value, bool):
        if 0 < value < MIB:
            raise SpecError(f"{field} {value} has no unit: write '{value}M' or '{value}G'")
        size = value
    elif isinstance(value, str) and (match := _SIZE.fullmatch(value.strip())):
        size = math.ceil(Fraction(match[1]) * 1024 ** ("kmgtp".index(match[2].lower()) + 1))
    elif isinstance(value, str) and re.fullmatch(_NUMBER, number := value.strip()):
        raise SpecError(f"{field} {value!r} has no unit: write '{number}M' or '{number}G'")
    else:
        raise SpecError(f"{field} {value!r:.80} is not a size: write it like '512M', '4G' or '1.5GiB'")
    if not MIB <= size <= MAX_SIZE:
        raise SpecError(f"{field} must be between 1M and 1024P, not {value!r:.80}")
    return size


def parse_duration(value: object, field: str = "time") -> timedelta:
    """A duration, from `"90s"`, `"2h30m"`, `"1-12:00:00"`, `"01:30:00"` or a `timedelta`."""
    text = "" if isinstance(value, bool) else str(value).strip().lower()[:200]
    seconds: Fraction | float
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif match := _CLOCK.fullmatch(text):
        seconds = sum(
            int(n or 0) * unit for n, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True)
        )
    elif re.fullmatch(f"(?:{_SPAN})+", text):
        seconds = sum(Fraction(number) * _SPANS[unit[0]] for number, unit in re.findall(_SPAN, text))
    elif re.fullmatch(_NUMBER, text):
        raise SpecError(f"{field} {value!r} has no unit: write '{text}s', '{text}m' or '{text}h'")
    elif match := re.fullmatch(r"([0-9]+):([0-9]+)", text):
        a, b = map(int, match.groups())
        raise SpecError(f"{field} {value!r} is ambiguous: write '{a}m{b}s' or '{a}h{b}m'")
    else:
        raise SpecError(
            f"{field} {value!r:.80} is not a duration: write it like '90s', '2h30m' or '01:30:00'"
        )
    if not 0 < seconds <= MAX_SECONDS:
        raise SpecError(f"{field} must be more than zero and at most 3650d, not {value!r:.80}")
    return (
        timedelta(microseconds=math.ceil(seconds * 1_000_000)) if not isinstance(value, timedelta) else value
    )


def format_size(size: float) -> str:
    """Bytes as `parse_size` reads them, rounded up to a tenth of the unit: `"1.5G"`."""
    power = min(5, max(1, (int(size).bit_length() - 1) // 10))
    return f"{math.ceil(size * 10 / 1024**power) / 10:g}{'KMGTP'[power - 1]}"


def format_duration(duration: timedelta | float) -> str:
    """A duration or seconds as `parse_duration` reads them, rounded up to a second: `"2h30m"`."""
    left = math.ceil(duration.total_seconds() if isinstance(duration, timedelta) else duration)
    parts = []
    for unit in "dhms":
        count, left = divmod(max(left, 0), _SPANS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"
