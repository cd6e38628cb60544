"""The process table from psutil, where there is no /proc, as on macOS.

The mark is only in the environment here. So a process escapes its job if it drops its session, its parent and
its environment between two samples.
"""

import contextlib
import os
import subprocess

import psutil  # type: ignore[import-untyped,import-not-found,unused-ignore]

from anybatch_local._protocol import MARK_VARIABLE
from anybatch_local._supervisor.processes import Process


class Portable:
    """See `System`."""

    def boot_id(self) -> str:
        # The time of boot moves when the clock is set, so it is only the second choice.
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            argv = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
            return subprocess.run(argv, capture_output=True, check=True, text=True).stdout.strip()
        return str(round(psutil.boot_time()))

    def process(self, pid: int) -> Process | None:
        try:
            found = psutil.Process(pid)
            with found.oneshot():
                cpu = found.cpu_times()
                return Process(
                    pid=pid,
                    start_time=found.create_time(),
                    parent=found.ppid(),
                    group=os.getpgid(pid),
                    session=os.getsid(pid),
                    zombie=found.status() == psutil.STATUS_ZOMBIE,
                    rss=found.memory_info().rss,
                    cpu_seconds=cpu.user + cpu.system + cpu.children_user + cpu.children_system,
                )
        except (psutil.Error, OSError):
            return None

    def table(self, *, descendants_only: bool) -> dict[int, Process]:
        return {process.pid: process for process in map(self.process, psutil.pids()) if process}

    def children(self) -> None:
        return None

    def set_mark(self, mark: int | None) -> None:
        """Only the environment carries the mark here."""

    def mark_of(self, pid: int) -> int | None:
        try:
            return int(psutil.Process(pid).environ()[MARK_VARIABLE])
        except (psutil.Error, OSError, KeyError, ValueError):
            return None

    def own_rss(self, process: Process) -> int:
        return process.rss

    def proportional_rss(self, process: Process) -> int:
        return process.rss
