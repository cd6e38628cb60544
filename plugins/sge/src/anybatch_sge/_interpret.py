"""What native options and the site's environments make of a request, for its limits and policies."""

import contextlib
import math
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from anybatch import Request, Resources, SpecError, UnavailableError
from anybatch_sge._directives import resources
from anybatch_sge._site import Site

_TEXT_FIELDS = {"-q": "queue", "-P": "account"}
_SLOTS = re.compile(r"(?:[0-9]*-)?([0-9]{1,9})")
_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]{1,12})?")


def interpret(request: Request, site: Site, resource_names: Mapping[str, str | None]) -> dict[str, Any]:
    """Return the fields that come out otherwise than the request says."""
    words, wanted = _without_wishes(request.native_words(single_dash_names=True)), request.resources
    if "-pe" in words[:-2]:
        at = max(at for at, word in enumerate(words[:-2]) if word == "-pe")
        found = _environment(words[at + 1], words[at + 2], site)
    else:
        found = _ranks_on_one_node(wanted, site)
    slots = found.get("cpus") or wanted.cpus or wanted.cpus_per_rank or 1

    limits: dict[str, str] = {}
    for option, value in pairwise(words):
        if option in _TEXT_FIELDS:
            found[_TEXT_FIELDS[option]] = value
        elif option == "-p" and re.fullmatch("-?[0-9]{1,4}", value):
            found["priority"] = int(value)
        elif option in ("-l", "-masterl"):
            limits.update(item.partition("=")[::2] for item in value.replace(",", " ").split())
    for name, value in limits.items():
        field = resources.field_of(name, resource_names)
        if field in ("time", "memory", "disk", "gpus") and value.upper() == "INFINITY":
            found[field] = None
        elif field and (amount := _amount(field, name, value, slots, site)):
            # Of a reservation and a limit, the larger one counts.
            found[field] = found.get(field, amount) and max(found.get(field, amount), amount)
    return found


def _without_wishes(words: list[str]) -> list[str]:
    """Leave out the resources and queues that follow `-soft`."""
    kept, is_soft = [], False
    for word in words:
        if word in ("-soft", "-hard"):
            is_soft = word == "-soft"
        elif not (is_soft and word in ("-l", "-q")):
            kept.append(word)
    return kept


def _environment(name: str, slot_range: str, site: Site) -> dict[str, Any]:
    match = _SLOTS.fullmatch(slot_range)
    slots = int(match[1]) if match else None  # `4-` is as many as there are
    rule = None
    with contextlib.suppress(UnavailableError):
        rule = site.allocation_rule(name)
    if rule == "$pe_slots":
        return {"cpus": slots}
    if rule and rule.isdecimal() and int(rule):
        return {"cpus": int(rule), "nodes": slots and math.ceil(slots / int(rule))}
    return {"ranks": slots}


def _ranks_on_one_node(wanted: Resources, site: Site) -> dict[str, Any]:
    """That is where they go at a site with no environment that spreads them."""
    try:
        if not wanted.ranks or site.spreading_environment(wanted.ranks, wanted.cpus_per_rank or 1):
            return {}
    except (UnavailableError, SpecError):
        return {}
    node = wanted.on_one_node()
    names = ("cpus", "ranks_per_node", "memory", "disk", "gpus")
    return {name: getattr(node, name) for name in names if getattr(node, name)}


def _amount(field: str, name: str, value: str, slots: int, site: Site) -> Any:
    if field == "time":
        return resources.parse_time(value)
    each: float | None = None
    if field in ("memory", "disk"):
        each = resources.parse_size(value)
    elif field == "gpus" and _NUMBER.fullmatch(value):
        each = float(value)
    if not each:
        return None
    with contextlib.suppress(UnavailableError):
        slots = site.multiplier(name, slots)
    return math.ceil(each * slots)
