"""What a job's native options make of its request, for the site's limits and policies."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from itertools import pairwise
from typing import Any

from anybatch import Request
from anybatch_lsf._options import Options
from anybatch_lsf._site import Site
from anybatch_lsf._submit import resources
from anybatch_lsf._units import unit_bytes

_TEXT_FIELDS = {"-q": "queue", "-P": "account"}
_AMOUNT = r"(?P<number>[0-9]{1,15}(?:\.[0-9]{1,9})?) ?(?P<unit>[KMGTP]B?)?(?:/(?P<per>host|task|job))?"
_RUN_LIMIT = re.compile(r"(?:([0-9]{1,6}):)?([0-9]{1,9})(?:/.*)?")


def interpret(request: Request, site: Site | None, options: Options) -> dict[str, Any]:
    """Return the fields that the native options decide. With no `site`, its units are not known."""
    words = request.native_words(single_dash_names=True)
    given = dict(pairwise(words))
    requirement = " ".join(value for flag, value in pairwise(words) if flag == "-R")

    found: dict[str, Any] = {name: given[flag] for flag, name in _TEXT_FIELDS.items() if flag in given}
    found |= _slots(given, requirement)
    slots = found.get("cpus") or request.resources.cpus or 1
    if "-x" in words:
        found["cpus"] = None
    if match := _RUN_LIMIT.fullmatch(given.get("-W", "")):
        found["time"] = timedelta(hours=int(match[1] or 0), minutes=int(match[2]))
    if "-gpu" in given:
        found["gpus"] = _amount(r"\bnum=", given["-gpu"], 1, slots, False) or request.resources.gpus or 1

    reserved = " ".join(re.findall(r"rusage\[([^\]]*)", requirement))
    if options.gpu_resource:
        name = rf"\b{re.escape(options.gpu_resource)} *= *"
        if gpus := _amount(name, reserved, 1, slots, bool(options.gpus_per_slot)):
            found["gpus"] = gpus
    if site and ("-M" in given or reserved):
        limit_unit, memory_unit, disk_unit = resources.units_of_bare_numbers(site, options)
        per_slot = site.reserves_per_slot if options.reserve_per_slot is None else options.reserve_per_slot
        sizes = {
            "memory": max(
                _amount("^", given.get("-M", ""), limit_unit, slots, options.limit_per_slot),
                _amount(r"\bmem *= *", reserved, memory_unit, slots, per_slot),
            ),
            "disk": _amount(r"\btmp *= *", reserved, disk_unit, slots, per_slot),
        }
        found |= {name: size for name, size in sizes.items() if size}
    return found


def _slots(given: dict[str, str], requirement: str) -> dict[str, int]:
    found = {}
    if match := re.fullmatch(r"(?:[0-9]+,)?([0-9]{1,9})", given.get("-n", "")):
        found["ranks"] = total = int(match[1])
        if span := re.search(r"span\[ *(?:hosts *= *1\b|ptile *= *([1-9][0-9]{0,5}))", requirement):
            per_node = max(1, min(int(span[1] or total), total))
            found |= {"cpus": per_node, "nodes": math.ceil(total / per_node)}
    if re.fullmatch("[0-9]{1,9}", given.get("-nnodes", "")):
        found["nodes"] = int(given["-nnodes"])
    return found


def _amount(name: str, text: str, unit: int, slots: int, is_per_slot: bool) -> int:
    """The largest amount for one node that follows this pattern, or 0."""
    largest = 0
    for match in re.finditer(name + _AMOUNT, text, re.IGNORECASE):
        times = slots if (match["per"].lower() == "task" if match["per"] else is_per_slot) else 1
        size = Fraction(match["number"]) * (unit_bytes(match["unit"] or "") or unit) * times
        largest = max(largest, math.ceil(size))
    return largest
