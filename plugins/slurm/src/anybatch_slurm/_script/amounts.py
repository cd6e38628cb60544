"""Reads the options for memory, scratch space and GPUs, which count by node, task or CPU."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from anybatch import Directive, Script
from anybatch_slurm._script.counts import Shape
from anybatch_slurm._script.options import Option

_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
_GPUS = ("gres", "gpus-per-node", "gpus-per-task", "gpus")
NAMES = (*_MEMORY, *_GPUS, "tmp", "cpus-per-gpu")

_MIB = 1024**2
_UNITS = {"K": 1024, "": _MIB, "M": _MIB, "G": 1024**3, "T": 1024**4}
_SIZE = re.compile(r"([0-9]{1,15})(?:([KMGT])B?)?", re.IGNORECASE)
_GPU_COUNT = re.compile(r"(?:(?P<type>[\w.+-]+):)?(?P<count>[0-9]{1,6})", re.ASCII)
_GPU_GRES = re.compile(r"(?:gres[:/])?gpu(?::(?P<rest>.+))?")
_NEEDS_NODES = "it counts by node, and --ntasks alone leaves the nodes open, so give --nodes"


def directives(
    options: Mapping[str, Option], script: Script, job: Shape, memory_flag: str
) -> Iterator[Directive]:
    gpus = script.overrides.get("gpus")
    for name in _GPUS:
        if option := options.get(name):
            for directive in _gres(option, script, job) if name == "gres" else [_gpus(option, script, job)]:
                if "gpus" not in script.overrides:
                    gpus = {**directive.fields, **(directive.elsewhere or {})}.get("gpus", gpus)
                yield directive

    memories = [options[name] for name in _MEMORY if name in options]
    if len(memories) > 1:
        raise memories[1].error(f"sbatch takes only one of it and {memories[0].text:.60}")
    for option in memories:
        yield _memory(option, script, job, gpus, memory_flag)
    if option := options.get("tmp"):
        yield _per_node(option, script, job, {"disk": _bytes(option) or None})
    if option := options.get("cpus-per-gpu"):
        if gpus and job.nodes and "cpus-per-task" not in options:
            yield option.passed_on(elsewhere={"cpus": gpus * option.count()})
        else:
            yield _untranslatable(option, script, "cpus", "give --cpus")


def _bytes(option: Option) -> int:
    """In whole megabytes, which are also the unit of a bare number."""
    if (found := parse_size(option.value or "")) is None:
        raise option.error("write a whole number of K, M, G or T, such as 1500M")
    return found


def parse_size(text: str) -> int | None:
    """In bytes, or `None` if it is no size."""
    if not (match := _SIZE.fullmatch(text)):
        return None
    return math.ceil(int(match[1]) * _UNITS[(match[2] or "").upper()] / _MIB) * _MIB


def _memory(option: Option, script: Script, job: Shape, gpus: int | None, memory_flag: str) -> Directive:
    size = _bytes(option)
    if not size:
        whole = _untranslatable(option, script, "memory", "it asks for all of a node's, so give --memory")
        return replace(whole, most={"memory": None}) if whole.native else whole
    if option.name == "mem-per-gpu":
        if gpus:
            return option.passed_on(elsewhere={"memory": size * gpus})
        return _untranslatable(option, script, "memory", "give --memory")
    if option.name == "mem-per-cpu":
        memory = {"memory": size * job.cpus}
        return option.passed_on(elsewhere=memory) if job.nodes else option.means(fields=memory)
    if job.nodes:
        return option.means(fields={"memory": size})
    # Slurm packs such tasks on one node if it can, and they then share this.
    share = {"memory": math.ceil(size / job.tasks / _MIB) * _MIB}
    return option.passed_on(elsewhere=share) if memory_flag == "--mem" else option.means(fields=share)


def _gres(option: Option, script: Script, job: Shape) -> Iterator[Directive]:
    items = (option.value or "").split(",")
    gpus = [match for item in items if (match := _GPU_GRES.fullmatch(item))]
    if items == ["none"]:
        yield option.means(fields={"gpus": 0})
        return
    if len(gpus) != 1 or not (wanted := _gpu_fields(gpus[0]["rest"] or "1")):
        yield _untranslatable(option, script, "gpus", "give --gpus") if gpus else option.passed_on()
        return
    others = [item for item in items if item != gpus[0][0]]
    if not job.nodes and "gpus" not in script.overrides:
        yield option.passed_on(advice=_NEEDS_NODES)
        return
    yield option.means(fields=wanted)
    if others:
        yield option.means(native=[f"--gres={','.join(others)}"])


def _gpus(option: Option, script: Script, job: Shape) -> Directive:
    wanted = _gpu_fields(option.value or "")
    if not wanted:
        return _untranslatable(option, script, "gpus", "give --gpus")
    if option.name == "gpus-per-task":
        if not job.nodes:
            return option.means(fields=wanted)
        return option.passed_on(elsewhere=wanted | {"gpus": wanted["gpus"] * job.tasks_per_node})
    if option.name == "gpus-per-node":
        if job.nodes:
            return option.passed_on(elsewhere=wanted)
        return _untranslatable(option, script, "gpus", _NEEDS_NODES)
    each, rest = divmod(wanted["gpus"], job.nodes or job.tasks)
    if rest and not script.is_own:
        return _untranslatable(option, script, "gpus", "they cannot be shared out evenly, so give --gpus")
    return option.passed_on(elsewhere=wanted | {"gpus": each + bool(rest)})


def _gpu_fields(text: str) -> dict[str, Any] | None:
    """From `2`, `a100:2` or `a100`."""
    match = _GPU_COUNT.fullmatch(text) or _GPU_COUNT.fullmatch(f"{text}:1")
    if not match:
        return None
    return {"gpus": int(match["count"])} | ({"gpu_type": match["type"]} if match["type"] else {})


def _per_node(option: Option, script: Script, job: Shape, fields: Mapping[str, Any]) -> Directive:
    if job.nodes or not fields.keys().isdisjoint(script.overrides):
        return option.means(fields=fields)
    return option.passed_on(advice=_NEEDS_NODES)


def _untranslatable(option: Option, script: Script, field: str, advice: str) -> Directive:
    if field in script.overrides:
        return option.means(note="replaced by a flag")
    return option.passed_on(advice=advice)
