"""What a job's native commands make of its request, for the site's limits and policies."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from typing import Any

from anybatch import Request
from anybatch_htcondor import _native

_KIB = 1024
_MIB = 1024 * _KIB
# By a command or its attribute, in lower case and without underscores: the field, and a bare number's unit.
_AMOUNTS = {
    "requestcpus": ("cpus", 1),
    "requestgpus": ("gpus", 1),
    "requestmemory": ("memory", _MIB),
    "requestdisk": ("disk", _KIB),
    "allowedjobduration": ("time", 1),
    "priority": ("priority", 1),
    "prio": ("priority", 1),
    "jobprio": ("priority", 1),
}
_NUMBER = re.compile(r"(-?[0-9]{1,12}(?:\.[0-9]{1,9})?) *(?:([KMGT])B?)?", re.IGNORECASE)


def interpret(request: Request) -> dict[str, Any]:
    """Return the fields that the native commands decide. An expression can come to anything."""
    found: dict[str, Any] = {}
    for key, value in _native.commands(request.native, throttled=False):
        name = key.removeprefix("my.").replace("_", "").lower()
        if name in ("accountinggroup", "acctgroup"):
            found["account"] = value.strip('"')
        elif name in _AMOUNTS:
            field, unit = _AMOUNTS[name]
            found[field] = _amount(value, unit)
    if found.get("time"):
        found["time"] = timedelta(seconds=min(found["time"], 10**10))
    elif "time" in found:
        found["time"] = None
    return found


def _amount(text: str, unit: int) -> int | None:
    if not (match := _NUMBER.fullmatch(text)):
        return None
    if match[2]:
        unit = _KIB ** " KMGT".index(match[2].upper())
    return math.ceil(Fraction(match[1]) * unit)
