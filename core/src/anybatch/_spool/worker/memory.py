"""What a job's processes use, and the kernel's kills for memory, as runner/memory.sh counts them."""

from __future__ import annotations

import os
import re
import resource
import sys
import time
from collections.abc import Sequence

from . import processes
from .processes import Process

_KIB = 1024
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else _KIB
_MAXRSS_MARGIN = 1024  # in that unit
_KILLS = re.compile(rb"oom_kill ([0-9]+)")
_RECENT_SECONDS = 0.01


def in_use(tree: Sequence[Process], doubt_above: int) -> int:
    """The bytes that these hold. A sum has shared pages and mapped files, so a large one is looked into."""
    total = sum(process.rss for process in tree)
    if total <= doubt_above:
        return total
    shares = [_own_share(each) for each in tree]
    if sum(shares) <= doubt_above:
        return sum(shares)
    # A process that ends meanwhile leaves its shared pages to those read after it, which count them again.
    shares_again = [_own_share(each) for each in tree]
    return sum(map(min, shares, shares_again))


def _runs_in_parents_memory(process: Process) -> bool:
    """As it does between `vfork` and `exec`. The parent's other threads may change the sizes meanwhile."""
    before, own, after = (
        [int(pages) for pages in processes.read(f"/proc/{pid}/statm").split()]
        for pid in (process.parent, process.pid, process.parent)
    )
    return bool(before and own and after) and all(map(_is_between, before, own, after))


def _is_between(first: int, size: int, last: int) -> bool:
    return min(first, last) <= size <= max(first, last)


def _own_share(process: Process) -> int:
    """Without the pages of files, which the kernel takes back before it kills. Linux 5.3 tells them apart."""
    if _runs_in_parents_memory(process):
        return 0
    sizes = processes.read(f"/proc/{process.pid}/smaps_rollup")
    if (files := processes.number_in(sizes, "Pss_File:")) is not None:
        return ((processes.number_in(sizes, "Pss:") or 0) - files) * _KIB
    status = processes.read(f"/proc/{process.pid}/status")
    unshared = sum(processes.number_in(status, label) or 0 for label in ("RssAnon:", "RssShmem:"))
    return min(unshared, processes.number_in(sizes, "Pss:") or unshared) * _KIB


def largest_process(usage: resource.struct_rusage) -> int:
    """No process that a child has waited for held more bytes."""
    return usage.ru_maxrss * _MAXRSS_UNIT


def peak_of(usage: resource.struct_rusage) -> int:
    """A child's peak starts from its parent's, so up to ours it says nothing, and this gives 0."""
    ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return largest_process(usage) if usage.ru_maxrss > ours + _MAXRSS_MARGIN else 0


class KillCounter:
    """Reads our own cgroup's count, or else the node's. The arguments are the paths of runner/inputs.sh.

    Attributes:
        explained: For how many kills a job has died of SIGKILL.
    """

    def __init__(self, vmstat: str, cgroup_list: str, cgroup_root: str) -> None:
        own = processes.OpenFile(_cgroup_file(cgroup_list, cgroup_root))
        self._file = own if _KILLS.search(own.read()) else processes.OpenFile(vmstat)
        self._latest, self._read_at = 0, float("-inf")
        self.explained = 0

    def count(self) -> int:
        if found := _KILLS.search(self._file.read()):
            self._latest = int(found[1])
        self._read_at = time.monotonic()
        return self._latest

    def recent_count(self) -> int:
        """A job mostly starts just after another has ended, so this mostly reads nothing."""
        return self._latest if time.monotonic() < self._read_at + _RECENT_SECONDS else self.count()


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
