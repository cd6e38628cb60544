"""What a job's native options make of its request, for the site's limits and policies.

DRMAA does not say what an option means, but the site's templates do. So `native` is searched for each
template's option. An amount there that cannot be read counts as having no bound.
"""

import math
import re
from collections.abc import Mapping
from datetime import timedelta
from fractions import Fraction
from typing import Any

from anybatch import Request
from anybatch_drmaa import _resources

_AMOUNTS = ("nodes", "cpus", "ranks_per_node", "memory", "disk", "gpus", "time", "priority")
_NAMES = ("queue", "account")
_UNITS = {"bytes": 1, "kb": 2**10, "mb": 2**20, "mb_per_cpu": 2**20, "gb": 2**30, "seconds": 1, "minutes": 60}
_MAX_SECONDS = 10**9
_NUMBER = re.compile(r"(-?[0-9]{1,18}(?:\.[0-9]{1,12})?)([KMGT]?)B?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:([0-9]{1,4})-)?([0-9]{1,6}):([0-9]{1,2}):([0-9]{1,2})")
_VALUE = r"""["']?([^\s,"']*)"""


def interpret(request: Request, templates: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields whose option is in `native`. As for the scheduler, the last one counts."""
    native = " ".join(_resources.native_options(request.native))
    wanted = request.resources.on_one_node()
    found: dict[str, Any] = {}
    for resource in (*_AMOUNTS, *_NAMES):  # nodes and cpus come first, since others are counted by them
        for pattern, placeholder, suffix in _options(resource, templates.get(resource, "")):
            if not (values := re.findall(pattern, native)):
                continue
            if resource in _NAMES:
                found[resource] = values[-1]
                continue
            cpus, nodes = found.get("cpus") or wanted.cpus or 1, found.get("nodes") or wanted.nodes or 1
            amount = _amount(resource, values[-1], placeholder, suffix)
            if amount and placeholder.endswith("_per_cpu"):
                amount *= cpus
            elif amount and placeholder == "total_cpus":
                amount /= nodes
            found[resource] = _value(resource, amount)
    return found


def _options(resource: str, template: str) -> list[tuple[str, str, str]]:
    """For each option that gives the resource: a pattern for its value, its placeholder, and its unit."""
    own = {*_resources.OWN_PLACEHOLDERS[resource], *(["total_cpus"] if resource == "cpus" else [])}
    options = []
    for match in re.finditer(r"\{(\w+)\}([A-Za-z]*)", template):
        before = template[: match.start()]
        if match[1] not in own:
            continue
        if named := re.search(r"([\w-]+)=(?:\w+:)?$", before):  # -l h_rt={seconds}, --gres=gpu:{gpus}
            option = rf"{re.escape(named[1])}[= ]+(?:[A-Za-z]\w*:)*"
        elif flag := re.search(r"(?<!\S)(-[\w-]+) +((?:[^\s-]\S* +)*)$", before):  # -pe smp {cpus}
            option = re.escape(flag[1]) + "[= ]+" + r"\S+ +" * len(flag[2].split())
        else:
            continue
        options.append((rf"(?<![\w-]){option}{_VALUE}", match[1], match[2]))
    return options


def _amount(resource: str, text: str, placeholder: str, suffix: str) -> Fraction | None:
    """In bytes, in seconds, or as a count."""
    if resource == "time" and (clock := _CLOCK.fullmatch(text)):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return Fraction(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
    if not (number := _NUMBER.fullmatch(text)) or placeholder == "hms":
        return None
    if number[2]:
        unit: int = 1024 ** ("KMGT".index(number[2].upper()) + 1)
        return Fraction(number[1]) * unit if resource in ("memory", "disk") else None
    # Where the template spells its unit out, a bare number has the scheduler's own, which is not known.
    return None if suffix else Fraction(number[1]) * _UNITS.get(placeholder, 1)


def _value(resource: str, amount: Fraction | None) -> int | timedelta | None:
    if amount is None or (resource in ("memory", "time") and amount <= 0):  # 0 is all that there is
        return None
    if resource == "time":
        return timedelta(seconds=math.ceil(amount)) if amount <= _MAX_SECONDS else None
    return math.ceil(amount)
