"""Reads the options that count nodes, tasks and CPUs."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from anybatch import Directive, Script
from anybatch_slurm._script.options import Option

NAMES = ("nodes", "ntasks", "ntasks-per-node", "cpus-per-task")
# With any of these, the job's counts are all fields, so that the flag acts on the whole of them.
_FLAGS = {"nodes", "ranks", "ranks_per_node", "cpus_per_rank", "cpus", "launcher"}
_NODE_RANGE = re.compile(r"([0-9]{1,7})-([0-9]{1,7})(?::[0-9]+)?|[0-9]{1,7}(?:,[0-9]{1,7})+")


@dataclass(frozen=True, slots=True)
class Shape:
    """The job's counts, with flags above the script.

    Attributes:
        nodes: `None` if the scheduler places the tasks. The fields for amounts are then for each task.
        cpus: Those that such a field is for: a node's, or else a task's.
    """

    nodes: int | None
    tasks: int
    tasks_per_node: int
    cpus: int


def shape(options: Mapping[str, Option], script: Script) -> Shape:
    def count(field: str, name: str) -> int | None:
        if field in script.overrides:
            return int(script.overrides[field])
        if name not in options:
            return None
        return _node_range(options[name])[0] if name == "nodes" else options[name].count()

    nodes, tasks = count("nodes", "nodes"), count("ranks", "ntasks")
    per_node, per_task = count("ranks_per_node", "ntasks-per-node"), count("cpus_per_rank", "cpus-per-task")
    if tasks and tasks > 1 and not nodes and not per_node:
        return Shape(None, tasks, 1, per_task or 1)
    nodes = nodes or math.ceil((tasks or 1) / (per_node or 1))
    tasks = tasks or nodes * (per_node or 1)
    per_node = math.ceil(tasks / nodes)
    return Shape(nodes, tasks, per_node, script.overrides.get("cpus") or per_node * (per_task or 1))


def directives(options: Mapping[str, Option], script: Script, job: Shape) -> Iterator[Directive]:
    is_exact = script.is_own and _FLAGS.isdisjoint(script.overrides)
    if option := options.get("nodes"):
        least, most = _node_range(option)
        if least == most > 1:
            yield option.means(fields={"nodes": least})
        else:  # Slurm tells --nodes=1 from none. On it, a range needs all that a job on several nodes does
            yield option.passed_on(fields={"nodes": most if is_exact else least}, elsewhere={})
    if option := options.get("ntasks"):
        yield _tasks(option, options, script, job, is_exact=is_exact)
    if option := options.get("ntasks-per-node"):
        is_the_share = "ntasks" not in options or option.count() == job.tasks_per_node
        if is_the_share and is_exact and "cpus-per-task" not in options:
            # The field would ask for one CPU each, and so beat a partition's default for GPUs.
            yield option.passed_on(elsewhere={"ranks_per_node": option.count()})
        elif is_the_share:
            yield option.means(fields={"ranks_per_node": option.count()})
        elif is_exact:
            yield option.passed_on(elsewhere={})
        else:
            yield option.means(note="only a maximum beside --ntasks")
    if option := options.get("cpus-per-task"):
        yield option.means(fields={"cpus_per_rank": option.count()})


def _tasks(
    option: Option, options: Mapping[str, Option], script: Script, job: Shape, *, is_exact: bool
) -> Directive:
    """Beside --nodes, Slurm may share the tasks out unevenly, which no field says."""
    tasks = option.count()
    if job.nodes is None or "ranks" in script.overrides:
        return option.means(fields={"ranks": tasks})
    is_even = tasks % job.nodes == 0
    if is_exact:
        implied = {} if "nodes" in options else {"nodes": job.nodes}
        return option.passed_on(fields=implied, elsewhere={"ranks": job.nodes * job.tasks_per_node})
    if not is_even:
        advice = f"{tasks} tasks cannot be shared evenly by {job.nodes} nodes, so give --ranks or --nodes"
        if script.is_own:
            raise option.error(advice)
        return option.passed_on(advice=advice)
    return option.means(fields={"ranks": tasks, "nodes": job.nodes})


def _node_range(option: Option) -> tuple[int, int]:
    match = _NODE_RANGE.fullmatch(option.value or "")
    if not match:
        return option.count(), option.count()
    sizes = [int(size) for size in ([match[1], match[2]] if match[1] else match[0].split(","))]
    if not min(sizes) or sizes != sorted(sizes):
        raise option.error("write a number of nodes, or a range such as 2-4")
    return sizes[0], sizes[-1]
