"""The `key  value` lines that qacct and qconf print, and the values in them."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

Fields = Mapping[str, str]

_TIME_FORMATS = (
    "%a %b %d %H:%M:%S %Y",
    "%m/%d/%Y %H:%M:%S.%f",  # Univa and Altair
    "%Y-%m-%d %H:%M:%S.%f",  # Open Cluster Scheduler
)
_DURATION = re.compile(r"([0-9]{0,9}):([0-9]{0,9}):([0-9]{0,9})")
_NUMBER_AND_UNIT = re.compile(r"([0-9]{1,30}(?:\.[0-9]{1,20})?)(.?)")
_UNITS = {"K": 1024, "M": 1024**2, "G": 1024**3, "T": 1024**4, "k": 10**3, "m": 10**6, "g": 10**9}
# Under systemd, Open Cluster Scheduler 9.1 can print 2**64 for a figure that it failed to measure.
_UNMEASURED = 1e18


def parse_fields(text: str) -> dict[str, str]:
    """Read the lines that are whole. Of two with one key the first counts, since a banner may follow."""
    *lines, _unfinished = text.replace("\\\n", " ").split("\n")
    fields: dict[str, str] = {}
    for line in lines:
        key, _, value = line.partition(" ")
        if key:
            fields.setdefault(key, value.strip())
    return fields


def quantity(fields: Fields, key: str) -> float | None:
    """Return the number that starts a value, in seconds or bytes: `137 (Killed)`, `5.797MB`, `1::30`."""
    text = fields.get(key, "")
    if match := _DURATION.match(text):
        hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return hours * 3600 + minutes * 60 + seconds
    if match := _NUMBER_AND_UNIT.match(text):
        amount = float(match[1]) * _UNITS.get(match[2], 1)
        return amount if amount < _UNMEASURED else None
    return None


def timestamp(fields: Fields, key: str) -> datetime | None:
    """Return a value as a time in UTC, which is the zone that qacct is run in."""
    for time_format in _TIME_FORMATS:
        try:
            return datetime.strptime(fields.get(key, ""), time_format).replace(tzinfo=UTC)
        except ValueError:
            continue
    return None
