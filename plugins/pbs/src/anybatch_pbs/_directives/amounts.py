"""Sizes and times as PBS writes them."""

import math
import re
from datetime import timedelta
from fractions import Fraction

from anybatch_pbs._directives.options import Option

_MIB = 1024**2
_BYTES_IN_WORD = 8
_MAX_SECONDS = 10**9
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?)([kmgtp]?)([bw]?)")
_TIME = re.compile(r"([0-9]{1,9}:){0,3}[0-9]{1,9}(\.[0-9]{1,9})?")
_SECONDS_IN = (1, 60, 3600, 86400)  # from the right. Only Torque has days.


def size(option: Option, text: str, times: Fraction | int = 1) -> int:
    """Return the bytes in a size such as `4gb`, multiplied, and at least the 1 MiB that a field takes."""
    if (found := parse_size(text, times)) is None:
        raise option.line.error(f"{text!r:.60} is no size: write it like 512mb or 4gb")
    return found


def parse_size(text: str, times: Fraction | int = 1) -> int | None:
    """As `size`, with `None` for text that is no size."""
    match = _SIZE.fullmatch(text.lower())
    if not match:
        return None
    unit = 1024 ** " kmgtp".index(match[2] or " ") * (_BYTES_IN_WORD if match[3] == "w" else 1)
    return max(math.ceil(Fraction(match[1]) * unit * times), _MIB)


def duration(option: Option) -> timedelta:
    """Return a time such as `1:30:00`. One number is seconds, and two are minutes and seconds."""
    if time := parse_duration(option.text):
        return time
    raise option.line.error(f"{option.text!r:.60} is no time limit: write it like 1:30:00")


def parse_duration(text: str) -> timedelta | None:
    """As `duration`, with `None` for text that is no time."""
    seconds = 0
    if _TIME.fullmatch(text):
        parts = reversed(text.split(":"))
        seconds = math.ceil(
            sum(Fraction(part) * unit for part, unit in zip(parts, _SECONDS_IN, strict=False))
        )
    return timedelta(seconds=seconds) if 0 < seconds < _MAX_SECONDS else None
