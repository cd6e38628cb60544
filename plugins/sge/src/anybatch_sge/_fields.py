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
_UNITS = {"K": 1024, "M": 1024**2, "G": 1024**3, "T": 1024**4, "k": 10**3, "m": 10**6, "g": 10**9}
# Under systemd, Open Cluster Scheduler 9.1 can print 2**64 for a figure that it failed to measure.
_UNMEASURED = 1e18


def parse_fields(text: str) -> dict[str, str]:
    """The whole lines only. The first counts: a banner may follow."""
    pairs = (line.partition(" ") for line in reversed(text.replace("\\\n", " ").split("\n")[:-1]))
    return {key: value.strip() for key, _, value in pairs if key}


def quantity(text: str) -> float | None:
    """The number that starts a value, in seconds or bytes: `137 (Killed)`, `3s`, `5.797MB`, `1::30`."""
    if match := re.match(r"([0-9]{0,9}):([0-9]{0,9}):([0-9]{0,9})", text):
        hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return hours * 3600 + minutes * 60 + seconds
    if not (match := re.match(r"([0-9]{1,30}(?:\.[0-9]{1,20})?)(.?)", text)):
        return None
    amount = float(match[1]) * _UNITS.get(match[2], 1)
    return amount if amount < _UNMEASURED else None


def moment(text: str) -> datetime | None:
    """qacct is run with its zone set to UTC."""
    for layout in _TIME_FORMATS:
        try:
            return datetime.strptime(text, layout).replace(tzinfo=UTC)
        except ValueError:
            continue
    return None
