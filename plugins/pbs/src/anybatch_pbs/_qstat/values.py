"""Parse the durations, sizes and times in a job's attributes. Each gives `None` for any other text."""

import re
from datetime import UTC, datetime

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_PLAUSIBLE_YEARS = range(1970, 9000)  # a duration can be added to these without an overflow
_SIZE = re.compile("(?P<count>[0-9]{1,20})(?P<prefix>[kmgtp]?)(?P<unit>[bw]?)")
_PREFIXES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40, "p": 2**50}
_BYTES_PER_WORD = 8


def parse_duration(text: str) -> float | None:
    """Return the seconds in `[[hours:]minutes:]seconds`."""
    if not re.fullmatch(r"([0-9]{1,6}:){0,2}[0-9]{1,9}", text):
        return None
    seconds = 0
    for part in text.split(":"):
        seconds = seconds * 60 + int(part)
    return float(seconds)


def parse_size(text: str) -> int | None:
    """Return the bytes in a size such as `3500kb` or `2mw`."""
    match = _SIZE.fullmatch(text.lower())
    if not match:
        return None
    size = int(match["count"]) * _PREFIXES[match["prefix"]]
    return size * _BYTES_PER_WORD if match["unit"] == "w" else size


def parse_time(text: str) -> datetime | None:
    """Read epoch seconds, or `ctime`'s format in UTC. `strptime` would follow the host program's locale."""
    if re.fullmatch("[0-9]{1,11}", text):
        return datetime.fromtimestamp(int(text), UTC)
    try:
        _weekday, month, day, clock, year = text.split()
        hour, minute, second = map(int, clock.split(":"))
        moment = datetime(int(year), _MONTHS.index(month) + 1, int(day), hour, minute, second, tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return moment if moment.year in _PLAUSIBLE_YEARS else None
