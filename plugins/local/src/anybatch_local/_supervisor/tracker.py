"""Which processes belong to each running element, and what they use."""

import os
import resource
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from anybatch_local._supervisor.processes import Process, System
from anybatch_local._supervisor.run import Run

_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_MAXRSS_MARGIN = 1024  # in that unit
# A job within its limit has its shared pages divided up again after this time, or this growth.
_PSS_SECONDS = 10.0
_PSS_GROWTH = 1.05

Table = dict[int, Process]  # by pid


class Tracker:
    """Reads the process table on behalf of the runs.

    Attributes:
        seen_pids: The processes in the last table that was read.
    """

    def __init__(self, system: System) -> None:
        self._system = system
        self._marks: dict[tuple[int, float], int | None] = {}  # a cache, by pid and start time
        self.seen_pids: set[int] = set()

    def update_processes(self, runs: Collection[Run], just_reaped: Sequence[Run] = ()) -> None:
        """Give each run the processes in its session, with its mark or known before, and all below them.

        Args:
            runs: All runs.
            just_reaped: Runs whose leader has only now gone, so that its pid still names their session.
        """
        our_pid = os.getpid()
        any_adopted = any(run.adopted for run in runs)  # their processes are not below us
        table = self._system.table(descendants_only=not any_adopted)
        table.pop(our_pid, None)
        owners = self._direct_owners(table, runs, _sessions(table, runs, just_reaped))
        _add_descendants(owners, table)
        for run in runs:
            run.processes = {}
        for pid, run in owners.items():
            # A zombie of ours may have passed us children while we read the table, so it counts for now.
            if not table[pid].zombie or table[pid].parent == our_pid:
                run.processes[pid] = table[pid]
        self.seen_pids = set(table)

    def _direct_owners(self, table: Table, runs: Collection[Run], sessions: dict[int, Run]) -> dict[int, Run]:
        """Return, by pid, the run that a process's session, its past or its mark points to."""
        known_before = {}
        by_mark = {run.mark: run for run in runs}
        for run in runs:
            for process in run.processes.values():
                known_before[process.pid, process.start_time] = run
        owners = {}
        marks = {}  # the next cache, without the processes that have gone
        for pid, process in table.items():
            identity = (pid, process.start_time)
            owner = sessions.get(process.session) or known_before.get(identity)
            if owner is None:
                mark = self._marks[identity] if identity in self._marks else self._system.mark_of(pid)
                marks[identity] = mark
                owner = by_mark.get(mark) if mark else None
            if owner:
                owners[pid] = owner
        self._marks = marks
        return owners

    def measure(self, run: Run, now: float) -> int:
        """Update a run's peak memory and CPU time from its processes. Return the bytes that they use now."""
        processes = [process for process in run.processes.values() if process.pid not in run.lane_pids]
        used = sum(process.rss for process in processes)
        if run.exceeds_memory_limit(used) or (len(processes) > 1 and _may_be_a_peak(run, used, now)):
            run.rss_at_last_pss = used
            run.pss_measured_at = now
            used = self._sum_of_shares(run, processes)
            run.peak_memory = max(run.peak_memory, used)
        for process in processes:
            if process.rss > run.peak_memory:
                run.peak_memory = max(run.peak_memory, self._system.own_rss(process))
        if not run.leader_ended:
            run.note_cpu_seconds(sum(process.cpu_seconds for process in processes))
        return used

    def _sum_of_shares(self, run: Run, processes: Sequence[Process]) -> int:
        """Return the bytes that these hold. This is slow, but a sum of RSS counts shared pages many times."""
        shares = [self._system.proportional_rss(process) for process in processes]
        total = sum(shares)
        if total <= run.peak_memory and not run.exceeds_memory_limit(total):
            return total
        # One that ends meanwhile leaves its shared pages to those read after it, which count them again.
        shares_again = [self._system.proportional_rss(process) for process in processes]
        return sum(map(min, shares, shares_again))


def add_final_usage(run: Run, usage: resource.struct_rusage) -> None:
    """Take in what `wait4` says that a run's leader used."""
    run.note_cpu_seconds(usage.ru_utime + usage.ru_stime)
    # A child's peak starts from its parent's, so up to ours it says nothing of the job.
    our_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if usage.ru_maxrss > our_peak + _MAXRSS_MARGIN:
        run.peak_memory = max(run.peak_memory, usage.ru_maxrss * _MAXRSS_UNIT_BYTES)


def _may_be_a_peak(run: Run, total_rss: int, now: float) -> bool:
    """Return True if a job within its limit is due to have its shared pages divided up."""
    outdated = total_rss > run.rss_at_last_pss * _PSS_GROWTH or now > run.pss_measured_at + _PSS_SECONDS
    return outdated and total_rss > run.peak_memory


def _sessions(table: Table, runs: Iterable[Run], just_reaped: Sequence[Run]) -> dict[int, Run]:
    """Return the runs by session id. Once a leader has gone, that id may come to be another session's."""
    sessions = {}
    for run in runs:
        leader = table.get(run.pid)
        if leader and leader.start_time == run.start_time:
            sessions[run.pid] = run
    for run in just_reaped:
        if run.pid not in table:
            sessions[run.pid] = run
    return sessions


def _add_descendants(owners: dict[int, Run], table: Table) -> None:
    """Give each process that has no owner the owner of its nearest ancestor that has one."""
    children = defaultdict(list)
    for pid, process in table.items():
        children[process.parent].append(pid)
    owned = list(owners)
    for pid in owned:  # the list grows, so this also visits the children that it finds
        for child in children[pid]:
            if child not in owners:
                owners[child] = owners[pid]
                owned.append(child)
