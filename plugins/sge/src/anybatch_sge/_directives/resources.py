"""Reads `-pe`, `-l` and `-q`.

Each site names its own parallel environments and resources. So Grid Engine gets these as they are written,
and only another scheduler gets what their names usually mean.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from fractions import Fraction

from anybatch import Directive, Script
from anybatch_sge._directives.options import Option
from anybatch_sge._site import USUAL_NAMES

_MIB = 1024**2
_ONE_NODE = re.compile(r"smp|local|(open|o)mp|thread(s|ed)?|shm|shared(mem)?|serial|multicore|by_?node", re.I)
_ANY_NODES = re.compile(r"(open|o|i|intel)?mpi(ch)?|orte|mvapich|fill_?up|round_?robin", re.I)
_SLOT_RANGE = re.compile(r"(?P<least>[1-9][0-9]{0,6})(-([1-9][0-9]{0,6})?)?|-[1-9][0-9]{0,6}")
_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,18})?"
_TIME = re.compile(rf"(?:([0-9]{{0,6}}):([0-9]{{0,6}}):)?({_NUMBER})?")
_MAX_SECONDS = 10**9
_SIZE = re.compile(rf"({_NUMBER})([kmgtKMGT]?)")
_BYTES_IN = {
    "": 1,
    "k": 10**3,
    "m": 10**6,
    "g": 10**9,
    "t": 10**12,
    "K": 2**10,
    "M": 2**20,
    "G": 2**30,
    "T": 2**40,
}
_HOSTS = re.compile(r"\w[\w.-]*(\|\w[\w.-]*)*", re.ASCII)
_QUEUES = re.compile(r"\w[\w.+-]*(,\w[\w.+-]*)*", re.ASCII)
_COUNTS = ("cpus", "ranks", "nodes", "ranks_per_node", "cpus_per_rank")
_OTHER_MEMORY_NAMES = ("rmem", "vf", "mf")  # Sheffield's, and the shortcuts of virtual_free and mem_free


@dataclass(frozen=True, slots=True)
class _Request:
    """One `name=value` of `-l`, as an option of its own, and the field that it is about."""

    option: Option
    name: str
    value: str
    field: str | None


def read(options: list[Option], script: Script, resource_names: Mapping[str, str | None]) -> list[Directive]:
    """Return the meaning of these options. `resource_names` has the backend's, such as `gpu_resource`."""
    directives = []
    slots = 1  # that share one amount of `memory`: those of a node, or of a rank
    hard = []
    for option in options:
        if option.name == "-pe":
            directives.append(_parallel_environment(option, script))
            slots = directives[-1].fields.get("cpus", 1)
        elif option.is_soft:
            native = ["-soft", *option.words, "-hard"]
            directives.append(option.means(native=native, elsewhere={}, note="a wish, which need not be met"))
        else:
            hard.append(option)
    slots = script.overrides.get("cpus") or script.overrides.get("cpus_per_rank") or slots
    is_parallel = any(option.name == "-pe" and option.values[1] != "1" for option in options)

    directives += _queues([option for option in hard if option.name == "-q"], script)
    requests = [each for option in hard if option.name == "-l" for each in _split(option, resource_names)]
    last = {request.name: request for request in requests}
    sizes: dict[
        str | None, int
    ] = {}  # for each slot. Of a reservation and a limit, the larger one is enough.
    for request in last.values():
        if request.field in ("memory", "disk"):
            sizes[request.field] = max(sizes.get(request.field, 0), parse_size(request.value) or 0)
    for request in requests:
        option = request.option
        if last[request.name] is not request:
            directives.append(option.means(note=f"replaced by line {last[request.name].option.line.number}"))
        elif request.field in script.overrides:
            directives.append(option.means(note=f"replaced by the given {request.field}"))
        elif size := sizes.get(request.field):
            directives.append(
                option.means(native=option.words, elsewhere={request.field: max(size * slots, _MIB)})
            )
        else:
            directives.append(_resource(request, is_parallel))
    return directives


def _parallel_environment(option: Option, script: Script) -> Directive:
    name, slot_range = option.values
    match = _SLOT_RANGE.fullmatch(slot_range)
    if not match:
        raise option.line.error(f"{slot_range!r:.60} is no number of slots: write it like 4 or 4-8")
    slots = int(match["least"] or 1)  # any number in a range satisfies it
    if any(count in script.overrides for count in _COUNTS):
        return option.means(note="replaced by the given CPUs or ranks")
    upper_end = slot_range.rpartition("-")[2]
    most = int(upper_end) if upper_end else None
    if _ONE_NODE.fullmatch(name):
        return option.means(fields={"cpus": slots}, native=option.words, elsewhere={}, most={"cpus": most})
    if _ANY_NODES.fullmatch(name):
        return option.means(fields={"ranks": slots}, native=option.words, elsewhere={}, most={"ranks": most})
    advice = f"only its own site knows where it puts the slots: give --cpus {slots} or --ranks {slots}"
    return option.means(native=option.words, most={"ranks": most}, advice=advice)


def _queues(options: list[Option], script: Script) -> Iterator[Directive]:
    """All `-q` add up to one list."""
    queues = ",".join(option.value for option in options)
    for option in options:
        if "queue" in script.overrides or _QUEUES.fullmatch(queues):
            yield option.means(fields={"queue": script.overrides.get("queue", queues)})
        else:
            yield option.means(native=option.words, advice="name a queue with --queue")


def _split(option: Option, resource_names: Mapping[str, str | None]) -> Iterator[_Request]:
    for item in option.value.replace(",", " ").split():
        name, _, value = item.partition("=")
        yield _Request(replace(option, values=(item,)), name, value, field_of(name, resource_names))


def field_of(name: str, resource_names: Mapping[str, str | None]) -> str | None:
    """Return the field that a resource of this name is about, if any."""
    if name == "h_rt":
        return "time"
    if name in ("hostname", "h"):
        return "hosts"
    for field in USUAL_NAMES:
        if name == resource_names.get(f"{field.removesuffix('s')}_resource"):
            return field
    if name in _OTHER_MEMORY_NAMES:
        return "memory"
    return next((field for field, usual in USUAL_NAMES.items() if re.fullmatch(usual, name)), None)


def parse_size(text: str) -> int | None:
    """Return the bytes, or `None` for what only Grid Engine can judge, such as INFINITY."""
    match = _SIZE.fullmatch(text)
    return math.ceil(Fraction(match[1]) * _BYTES_IN[match[2]]) if match else None


def _resource(request: _Request, is_parallel: bool) -> Directive:
    option, value = request.option, request.value
    if request.field == "time" and value.upper() != "INFINITY":
        return option.means(fields={"time": _time(request)})
    if request.field == "hosts" and _HOSTS.fullmatch(value):
        return option.means(fields={"hosts": value.split("|")})
    if request.field == "gpu_type" and re.fullmatch(r"\w[\w.-]*", value):
        return option.means(native=option.words, elsewhere={"gpu_type": value})
    # Some sites multiply GPUs by the slots and some do not, so only one slot leaves no doubt.
    if request.field == "gpus" and re.fullmatch("[0-9]{1,3}", value) and not is_parallel:
        return option.means(native=option.words, elsewhere={"gpus": int(value)})
    if request.field:
        advice = f"say what the job needs with --{request.field.replace('_', '-')}"
    elif request.name == "s_rt":
        advice = "give --time and --warn-before"
    else:
        advice = "ask for what it stands for with --queue or --native"
    most: dict[str, int | None] = {}
    if request.field and value.upper() == "INFINITY":
        most[request.field] = None
    elif request.field == "gpus" and re.fullmatch("[0-9]{1,3}", value):
        most["gpus"] = int(value)
    return option.means(native=option.words, most=most, advice=advice)


def _time(request: _Request) -> timedelta:
    if time := parse_time(request.value):
        return time
    raise request.option.line.error(f"h_rt is seconds or H:M:S, such as 1:30:00, not {request.value!r:.60}")


def parse_time(text: str) -> timedelta | None:
    """Return `None` for text that is no time."""
    match = _TIME.fullmatch(text)
    seconds = 0
    if match:
        seconds = int(match[1] or 0) * 3600 + int(match[2] or 0) * 60 + math.ceil(Fraction(match[3] or 0))
    return timedelta(seconds=seconds) if 0 < seconds < _MAX_SECONDS else None
