"""Reads `-n`, `-R`, `-M` and `-gpu`.

A site decides the unit of memory, and whether an amount is for each slot. So LSF gets amounts as they are
written, and only another scheduler gets what they mean under the backend's options.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from anybatch import Directive, Script
from anybatch_lsf._directives.options import Option
from anybatch_lsf._options import Options
from anybatch_lsf._units import MB, unit_bytes

OPTIONS = ("-n", "-nnodes", "-R", "-M", "-gpu")

_COUNTS = frozenset({"nodes", "cpus", "ranks", "ranks_per_node", "cpus_per_rank"})
_SECTION = re.compile(r"\b(\w+)\[([^\[\]]*)\]")
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?"
_SIZE = re.compile(rf"(?P<number>{_NUMBER}) ?(?P<unit>[KMGTP]B?)?(?:/(?P<per>host|task))?", re.IGNORECASE)
_RESERVATION = re.compile(r"(?P<name>\w+)=(?P<amount>[\w./]+)")
_FREE_AMOUNT = re.compile(r"select\[ *(?P<name>mem|tmp) *>=? *(?P<amount>[\w.]+) *\]")
_SPAN = re.compile(r"span\[ *(?:hosts *= *1|ptile *= *(?P<ptile>[1-9][0-9]{0,5})) *\]")
_GPU_SETTING = re.compile(r"num=(?P<count>[0-9]{1,3})(?:/(?P<per>host|task))?|gmodel=(?P<model>\w[\w.-]*)")
_USUAL_GPU_SETTINGS = ("mode=shared", "j_exclusive=yes", "mps=no")  # as other schedulers hand out GPUs


@dataclass(frozen=True, slots=True)
class _Amount:
    """An option that asks for memory, disk or GPUs. `text` is the amount as it is written."""

    option: Option
    field: str
    text: str
    is_per_slot: bool = False


def read(options: list[Option], script: Script, site: Options) -> list[Directive]:
    """Return the meaning of these options."""
    options = [part for option in options for part in _sections(option)]
    of_slots = [o for o in options if o.flag in ("-n", "-nnodes") or o.value.startswith("span[")]
    directives, layout = _slots(of_slots, script)
    layout = {**layout, **script.overrides}
    slots = layout.get("cpus", 1)  # that share an amount: those of a node, or else one rank

    amounts = []
    for option in options:
        if option.flag == "-gpu":
            directives.append(_gpus(option, layout, script))
        elif amount := _amount(option, site):
            amounts.append(amount)
        elif option not in of_slots:
            advice = "ask for what it stands for with --queue or --native"
            directives.append(option.means(native=option.words, advice=advice))

    values = [_value(amount, amounts, slots, site) for amount in amounts]
    largest: dict[str, int] = {}  # of a reservation and a limit, the larger one is enough
    for amount, value in zip(amounts, values, strict=True):
        largest[amount.field] = max(largest.get(amount.field, 0), value or 0)
    for amount, value in zip(amounts, values, strict=True):
        option, field = amount.option, amount.field
        is_shared_by_ranks = field == "gpus" and "ranks" in layout and not amount.is_per_slot
        if field in script.overrides:
            directives.append(option.means(note=f"replaced by the given {field}"))
        elif value is None or is_shared_by_ranks:
            advice = f"its meaning depends on the site: give --{field}"
            if option.flag == "-M":
                advice += ", or set memory_unit under [backends.lsf]"
            directives.append(option.means(native=option.words, advice=advice))
        else:
            directives.append(option.means(native=option.words, elsewhere={field: largest[field]}))
    return directives


def _sections(option: Option) -> Iterator[Option]:
    """Cut a simple `-R` into one for each section and plain reservation. Alternatives stay whole."""
    if option.flag != "-R" or _SECTION.sub("", option.value).strip():
        yield option
        return
    for name, body in _SECTION.findall(option.value):
        items = re.split("[:,]", body.replace(" ", ""))
        is_plain = all(_RESERVATION.fullmatch(item) for item in items) and not re.search(
            "duration|decay", body
        )
        for part in items if name == "rusage" and is_plain else [body]:
            yield replace(option, value=f"{name}[{part}]")


def _slots(options: list[Option], script: Script) -> tuple[list[Directive], dict[str, Any]]:
    """Read `-n` with its `span`. Return their meaning, and the fields."""
    if not _COUNTS.isdisjoint(script.overrides):
        return [option.means(note="replaced by the given nodes, CPUs or ranks") for option in options], {}
    count = next((option for option in options if option.flag == "-n"), None)
    if count and not re.fullmatch("[1-9][0-9]{0,6}(,[1-9][0-9]{0,6})?", count.value):
        raise count.line.error(f"-n takes a number of slots, such as 4 or 4,8, not {count.value!r:.60}")
    least, is_range, upper_end = (count.value if count else "1").partition(",")  # any in a range satisfies it
    most = {"ranks": int(upper_end or least)}
    layout = _layout(int(least), [option for option in options if option is not count])
    if layout is None:
        advice = "describe the nodes with --nodes and --cpus"
        return [option.means(native=option.words, most=most, advice=advice) for option in options], {}
    if is_range:
        return [option.means(native=option.words, elsewhere=layout, most=most) for option in options], layout
    return [option.means(fields=layout) for option in options], layout


def _layout(slots: int, spans: list[Option]) -> dict[str, int] | None:
    """Return the fields that place slots in just this way, if there are any. Each slot is a rank."""
    if not spans:
        return {"ranks": slots} if slots > 1 else {"cpus": 1}
    span = _SPAN.fullmatch(spans[0].value)
    if not span or len(spans) > 1:
        return None
    per_node = min(int(span["ptile"] or slots), slots)
    if slots % per_node:
        return None
    return {"nodes": slots // per_node, "cpus": per_node, "ranks_per_node": per_node}


def _amount(option: Option, site: Options) -> _Amount | None:
    if option.flag == "-M":
        return _Amount(option, "memory", option.value, site.limit_per_slot)
    fields = {"mem": "memory", "tmp": "disk"}
    if match := _FREE_AMOUNT.fullmatch(option.value):
        return _Amount(option, fields[match["name"]], match["amount"])
    match = _RESERVATION.fullmatch(option.value.removeprefix("rusage[").removesuffix("]"))
    if not match or not option.value.startswith("rusage["):
        return None
    if match["name"] == site.gpu_resource:
        return _Amount(option, "gpus", match["amount"], bool(site.gpus_per_slot))
    if match["name"] in fields:
        return _Amount(option, fields[match["name"]], match["amount"], bool(site.reserve_per_slot))
    return None


def _value(amount: _Amount, all_amounts: list[_Amount], slots: int, site: Options) -> int | None:
    """Return the field's value for one node or rank, or `None` if it is not certain."""
    match = _SIZE.fullmatch(amount.text)
    if not match:
        return None
    is_per_slot = match["per"].lower() == "task" if match["per"] else amount.is_per_slot
    number = Fraction(match["number"]) * (slots if is_per_slot else 1)
    if amount.field == "gpus":
        return math.ceil(number)
    unit = unit_bytes(match["unit"] or (amount.field == "memory" and site.memory_unit) or "")
    # The unit of -M is KB at some sites and MB at others. The same number in -R shows that it is that of -R.
    is_in_requirement = any(other.text == amount.text and other.option.flag == "-R" for other in all_amounts)
    if unit is None and not is_in_requirement:
        return None
    return max(math.ceil(number * (unit or MB)), MB)


def _gpus(option: Option, layout: dict[str, Any], script: Script) -> Directive:
    if "gpus" in script.overrides:
        return option.means(note="replaced by the given gpus")
    refused = option.means(native=option.words, advice="give the GPUs of each node with --gpus")
    fields: dict[str, Any] = {"gpus": 1}
    is_per_slot = False
    for setting in option.value.replace(" ", "").split(":"):
        if setting == "-" or setting in _USUAL_GPU_SETTINGS:
            continue
        match = _GPU_SETTING.fullmatch(setting)
        if not match:
            return refused
        if match["model"]:
            fields["gpu_type"] = match["model"]
        else:
            is_per_slot = match["per"] == "task"
            fields["gpus"] = int(match["count"]) * (layout.get("cpus", 1) if is_per_slot else 1)
    if "ranks" in layout and not is_per_slot:  # how many nodes there will be is not known
        return refused
    return option.means(native=option.words, elsewhere=fields)
