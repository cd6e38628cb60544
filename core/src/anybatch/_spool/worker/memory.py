"""What a job's processes use, and the kernel's kills for memory, as runner/memory.sh counts them."""

from __future__ import annotations

import os
import resource
import sys
from collections.abc import Sequence
from typing import NamedTuple

from . import processes
from .processes import Process

_KIB = 1024
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else _KIB
_MAXRSS_MARGIN = 1024  # in that unit


def in_use(tree: Sequence[Process], doubt_above: int) -> int:
    """The bytes that these hold. A sum counts shared pages many times, so a large one is looked into."""
    total = sum(process.rss for process in tree)
    if len(tree) <= 1 or total <= doubt_above:
        return total
    return sum(
        (processes.number_after("Pss:", f"/proc/{each.pid}/smaps_rollup") or 0) * _KIB for each in tree
    )


def peak_of(usage: resource.struct_rusage) -> int:
    """A child's peak starts from its parent's, so up to ours it says nothing, and this gives 0."""
    ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return usage.ru_maxrss * _MAXRSS_UNIT if usage.ru_maxrss > ours + _MAXRSS_MARGIN else 0


class Kills(NamedTuple):
    """How many there have been, on the node and in our own cgroup, where that can be read."""

    node: int | None
    own: int | None


class KillCounter:
    """Reads the counts. The arguments are the paths of runner/inputs.sh."""

    def __init__(self, vmstat: str, cgroup_list: str, cgroup_root: str) -> None:
        self._vmstat = vmstat
        self._own_file = _cgroup_file(cgroup_list, cgroup_root)
        self.latest = Kills(None, None)
        self.count()

    def count(self) -> Kills:
        node = processes.number_after("oom_kill ", self._vmstat)
        if node != self.latest.node:
            self.latest = Kills(node, processes.number_after("oom_kill ", self._own_file))
        return self.latest


def _cgroup_file(cgroup_list: str, root: str) -> str:
    found = ""
    for line in processes.read(cgroup_list).splitlines():
        _, controllers, path = line.split(":", 2)
        if "memory" in controllers.split(","):  # version 1
            return f"{root}/memory{path}/memory.oom_control"
        if not controllers:  # version 2, where the nearest with the controller counts
            while path.startswith("/") and not os.path.exists(f"{root}{path}/memory.events"):
                path = path.rpartition("/")[0]
            found = f"{root}{path}/memory.events"
    return found
