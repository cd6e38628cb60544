"""What a job's native flags make of its request, for the site's limits and policies."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from anybatch import Request
from anybatch_slurm import _defaults, _native, _node_cpus, _submit
from anybatch_slurm._script.amounts import parse_size

_TEXT_FIELDS = {"--partition": "queue", "--account": "account"}
_GPU_FLAGS = {
    "--gres",
    "--gpus",
    "--gpus-per-node",
    "--gpus-per-socket",
    "--gpus-per-task",
    "--tres-per-task",
}
_TASK_FLAGS = {"--nodes", "--ntasks", "--ntasks-per-node"}
_CPU_FLAGS = {"--cpus-per-task", "--cpus-per-gpu", "--mincpus", "--tres-per-task"}


def interpret(request: Request) -> dict[str, Any]:
    """Return the fields that the native flags decide."""
    native = _native.in_full(_native.flags(request.native_words()))
    if not native:
        return {}
    given = {flag: value for flag, _, value in (word.partition("=") for word in native)}  # the last counts
    flags = _native.merge(_submit.size_flags(request.resources), native)

    found: dict[str, Any] = {name: given[flag] for flag, name in _TEXT_FIELDS.items() if flag in given}
    found |= _counts(given, flags) | _sizes(given, flags)
    if given.get("--exclusive") == "":  # with a value, the job has only the CPUs that it asks for
        found["cpus"] = None
    if _defaults.NO_TIME_LIMIT.fullmatch(time := given.get("--time", "")):
        found["time"] = None
    elif isinstance(limit := _defaults.duration(time), timedelta):
        found["time"] = limit
    if re.fullmatch("[+-]?[0-9]{1,9}", given.get("--nice", "")):
        found["priority"] = -int(given["--nice"])
    return found


def _counts(given: Mapping[str, str], flags: Sequence[str]) -> dict[str, int]:
    found = {}
    nodes, tasks_here = _node_cpus.last(flags, "--nodes="), _node_cpus.tasks(flags)
    if not _GPU_FLAGS.isdisjoint(given) or not _TASK_FLAGS.isdisjoint(given):
        found["gpus"] = _node_cpus.gpus(flags)
    if not _TASK_FLAGS.isdisjoint(given):
        found["nodes"], found["ranks_per_node"] = nodes, tasks_here
        found["ranks"] = _node_cpus.last(flags, "--ntasks=") or (nodes or 1) * tasks_here
    if not given.keys().isdisjoint(_TASK_FLAGS | _CPU_FLAGS):
        found["cpus"], found["cpus_per_rank"] = _node_cpus.count(flags), _node_cpus.cpus_per_task(flags)
    return {name: count for name, count in found.items() if count}


def _sizes(given: Mapping[str, str], flags: Sequence[str]) -> dict[str, int | None]:
    found: dict[str, int | None] = {}
    times = {
        "--mem": 1,
        "--mem-per-cpu": _node_cpus.count(flags),
        "--mem-per-gpu": _node_cpus.gpus(flags) or 1,
    }
    for flag, factor in times.items():
        if (size := parse_size(given.get(flag, ""))) is not None:
            found["memory"] = size * factor or None  # 0 is all that a node has
    if size := parse_size(given.get("--tmp", "")):
        found["disk"] = size
    return found
