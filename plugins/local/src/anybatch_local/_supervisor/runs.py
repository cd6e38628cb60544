"""Following the running elements: holding them to their limits, stopping them, and seeing them end."""

import math
import os
import resource
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

from anybatch_local._protocol import RUNNING, SUSPENDED
from anybatch_local._supervisor.events import Event
from anybatch_local._supervisor.processes import System, group_exists, signal_group, signal_process
from anybatch_local._supervisor.run import Run
from anybatch_local._supervisor.schedule import Array, Schedule
from anybatch_local._supervisor.tracker import Tracker, add_final_usage

# Seconds between samples of the process table.
_FAST_INTERVAL = 0.05  # while a job has a memory limit, or is being stopped
_SLOW_INTERVAL = 0.5
_MAX_INTERVAL = 5.0  # where samples are so costly that they would exceed their share
_SAMPLING_SHARE = 0.02  # of one core

_UNKILLABLE_SECONDS = 30.0  # after KILL, until a run ends although processes of it are left


class Runs:
    """All running elements.

    Args:
        system: The process table.
        schedule: Where the batches and the limits are.
        record: Told of each event, to apply it and write it down.

    Attributes:
        next_sample_at: The `time.monotonic` at which `sample_if_due` has work to do.
    """

    def __init__(self, system: System, schedule: Schedule, record: Callable[[Event], None]) -> None:
        self._system = system
        self._schedule = schedule
        self._record = record
        self._tracker = Tracker(system)
        self._by_element: dict[tuple[Array, int], Run] = {}
        self._unreaped: dict[int, Run] = {}  # by the pid of the leader, which is our child
        self._lanes: dict[int, subprocess.Popen[bytes]] = {}  # by pid, until they are reaped
        self._reaped: set[Run] = set()  # the leader has exited, but other processes may live
        self._ended_early: set[Run] = set()  # recorded as ended before we could look for leftovers
        self.next_sample_at = math.inf

    def __bool__(self) -> bool:
        return bool(self._by_element)

    def get(self, array: Array, index: int) -> Run | None:
        """Return the element's run, if it is running."""
        return self._by_element.get((array, index))

    def add(self, run: Run) -> None:
        """Follow an element whose script has just been started."""
        self._read_start_time(run)
        self._record(run.start_event())
        self.follow(run)

    def follow(self, run: Run) -> None:
        """Follow an element whose start is recorded."""
        self._by_element[run.array, run.index] = run
        self._unreaped[run.pid] = run
        delay = _FAST_INTERVAL if run.memory_limit else _SLOW_INTERVAL / 2
        self._sample_by(run.started_monotonic + delay)

    def note_child(self, lane: subprocess.Popen[bytes]) -> None:
        """Take in that `reap` will one day collect this lane, with or without a run."""
        self._lanes[lane.pid] = lane

    def finish_on_lane(self, run: Run, code: int, cpu_seconds: float) -> bool:
        """End a run, as its lane says. Return False if it has to end with the lane, which got its signal."""
        if run.was_signalled or run.leader_ended:
            return False
        del self._unreaped[run.pid]
        run.note_leader_ended()
        run.code = code
        run.note_cpu_seconds(cpu_seconds)
        self._finish(run)
        return True

    def _read_start_time(self, run: Run) -> None:
        if leader := self._system.process(run.pid):
            run.start_time = leader.start_time

    # From one supervisor to the next

    def events(self) -> Iterator[Event]:
        """Yield events from which `replay` restores the runs."""
        for run in self._by_element.values():
            if run not in self._ended_early:
                yield run.start_event()
                yield run.pause_event(suspended=run.array.states[run.index] == SUSPENDED)
                yield run.stop_event()

    def replay(self, event: Event) -> None:
        """Take in an event from an earlier supervisor, after the schedule has."""
        match event:
            case ["start" | "stop" | "pause" | "end" as kind, token, index, *details]:
                if array := self._schedule.arrays.get(token):
                    self._replay_for_element(array, index, kind, details)

    def _replay_for_element(self, array: Array, index: int, kind: str, details: list[Any]) -> None:
        run = self.get(array, index)
        if index in array.results:
            self._by_element.pop((array, index), None)
        elif kind == "start" and (run is None or run.start_time is None):
            self._by_element[array, index] = Run.from_start_event(array, index, details)
        elif kind == "stop" and run:
            run.stop_cause, run.code = details
        elif kind == "pause" and run:
            suspended, *clock = details
            if clock:  # release 0.1.0 kept none
                run.suspended_at, run.suspended_seconds = clock
            array.states[index] = SUSPENDED if suspended else RUNNING

    def adopt(self, *, rebooted: bool) -> None:
        """Take over what `replay` found running."""
        for run in list(self._by_element.values()):
            if rebooted:
                if not run.stop_cause and run.code is None:
                    run.stop_cause = "node_failure"
                self._finish(run)
            elif run.start_time is None and self._system.mark_of(run.pid) == run.mark:
                self._read_start_time(run)
        if self._by_element:
            self._sample()
        for run in self._by_element.values():
            if run.stop_cause and run.kill_at is None:
                self._terminate(run)

    # Signals

    def stop(self, runs: list[Run], cause: str) -> None:
        """End these, unless they are ending already. `cause` becomes their state."""
        runs = [run for run in runs if not run.stop_cause and not run.leader_ended]
        if runs:
            self._tracker.update_processes(self._by_element.values())
        for run in runs:
            self._stop(run, cause)

    def send_signal(self, runs: list[Run], number: int) -> None:
        """Signal the scripts, which pass it on. What they cannot pass on goes to all processes."""
        if number not in (signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL):
            for run in runs:
                run.was_signalled = True
                if not run.leader_ended and run.start_time is not None:
                    signal_process(self._system, run.pid, run.start_time, number)
            return
        self._tracker.update_processes(self._by_element.values())
        for run in runs:
            self._signal_all(run, number)
            if number != signal.SIGKILL:
                suspended = number == signal.SIGSTOP
                run.array.states[run.index] = SUSPENDED if suspended else RUNNING
                run.note_pause(suspended=suspended)
                self._record(run.pause_event(suspended=suspended))

    def _stop(self, run: Run, cause: str) -> None:
        run.stop_cause = cause
        self._record(run.stop_event())
        self._terminate(run)

    def _terminate(self, run: Run) -> None:
        now = time.monotonic()
        if run.stop_cause == "out_of_memory":
            run.kill_at = now
            self._signal_all(run, signal.SIGKILL)
        else:
            run.kill_at = now + self._schedule.limits["kill_wait"]
            self._signal_all(run, signal.SIGTERM)
            self._signal_all(run, signal.SIGCONT)  # in case it is suspended
        self._sample_by(now + _FAST_INTERVAL)

    def _signal_all(self, run: Run, number: int) -> None:
        """Signal the script's group first and as one, so the script never sees its command end unwarned."""
        run.was_signalled = True
        signalled_groups = set()
        if not run.leader_ended and run.start_time is not None:
            signalled_groups.add(run.pid)
            signal_group(self._system, run.pid, run.start_time, number)
        # On a lane the command has a group of its own, where it may have forked since the last sample.
        for process in run.processes.values() if run.lane else ():
            leads_another = process.pid == process.group and process.pid not in signalled_groups
            if leads_another and signal_group(self._system, process.pid, process.start_time, number):
                signalled_groups.add(process.pid)
        for process in run.processes.values():
            if process.group not in signalled_groups or number == signal.SIGKILL:
                signal_process(self._system, process.pid, process.start_time, number)

    # Exits

    def reap(self) -> None:
        """Collect the children that have exited."""
        just_reaped = []
        for pid, status, usage in _exited_children():
            self._tracker.seen_pids.discard(pid)
            if lane := self._lanes.pop(pid, None):
                lane.returncode = os.waitstatus_to_exitcode(status)
            run = self._unreaped.pop(pid, None)
            if run is None:
                continue  # an orphan, or an idle lane
            run.note_leader_ended()
            run.code = os.waitstatus_to_exitcode(status)
            if run.child:  # or `subprocess` would wait for this pid again, when it is another job's
                run.child.returncode = run.code
            if not run.lane:  # whose usage is that of all its elements. Each has its own in its record
                add_final_usage(run, usage)
            just_reaped.append(run)
        self._reaped.update(just_reaped)
        if self._reaped:
            self._finish_those_without_leftovers(just_reaped)

    def _finish_those_without_leftovers(self, just_reaped: list[Run]) -> None:
        """Finish the reaped runs that have left no process behind. As a rule that needs no sample."""
        children = self._system.children()
        orphan_marks: set[int | None] = set()
        if children is not None:  # whatever a script leaves behind has become our child
            new_orphans = children - self._unreaped.keys() - self._lanes.keys() - self._tracker.seen_pids
            orphan_marks = {self._system.mark_of(pid) for pid in new_orphans}
        elif with_live_group := [run for run in just_reaped if group_exists(run.pid)]:
            self._tracker.update_processes(self._by_element.values(), just_reaped=with_live_group)

        for run in list(self._reaped):
            has_known_leftovers = any(pid != run.pid for pid in run.processes)
            if run.stop_cause or has_known_leftovers:
                self.next_sample_at = 0
            elif run.mark in orphan_marks or None in orphan_marks:
                # Most often a helper of the script's own, which is about to exit.
                self._sample_by(time.monotonic() + _FAST_INTERVAL)
            elif children is None:  # we cannot see orphans, so the next sample looks for them
                self._record(run.end_event())
                self._reaped.remove(run)
                self._ended_early.add(run)
            else:
                self._finish(run)

    def _finish(self, run: Run) -> None:
        del self._by_element[run.array, run.index]
        self._reaped.discard(run)
        if run in self._ended_early:
            self._ended_early.remove(run)
        else:
            self._record(run.end_event())

    # Samples

    def sample_if_due(self) -> None:
        """Enforce limits and finish runs, if `next_sample_at` has come."""
        if time.monotonic() >= self.next_sample_at:
            self._sample()

    def _sample_by(self, moment: float) -> None:
        self.next_sample_at = min(self.next_sample_at, moment)

    def _sample(self) -> None:
        cpu_before = time.process_time()
        self._tracker.update_processes(self._by_element.values())
        now = time.monotonic()
        for run in list(self._by_element.values()):
            if run.adopted and not run.leader_ended and run.pid not in run.processes:
                run.note_leader_ended()
            unkillable = run.kill_at is not None and now > run.kill_at + _UNKILLABLE_SECONDS
            if run.leader_ended and (unkillable or not run.processes):
                self._finish(run)
            else:
                self._enforce_limits(run, now)
        self._plan_next_sample(now, cpu_cost=time.process_time() - cpu_before)

    def _plan_next_sample(self, now: float, cpu_cost: float) -> None:
        affordable_interval = min(_MAX_INTERVAL, cpu_cost / _SAMPLING_SHARE)
        self.next_sample_at = math.inf
        for run in self._by_element.values():
            urgent = run.kill_at is not None or run.memory_limit
            wanted_interval = _FAST_INTERVAL if urgent else _SLOW_INTERVAL
            self._sample_by(now + max(wanted_interval, affordable_interval))
            next_signal_at = run.deadline if run.kill_at is None else run.kill_at
            if next_signal_at > now:
                self._sample_by(next_signal_at)

    def _enforce_limits(self, run: Run, now: float) -> None:
        over_memory = run.exceeds_memory_limit(self._tracker.measure(run, now))
        if run.kill_at is not None:
            if now >= run.kill_at or over_memory:
                self._signal_all(run, signal.SIGKILL)
        elif run.leader_ended or run.stop_cause:  # it left processes, or an earlier supervisor began a stop
            if run not in self._ended_early:
                self._record(run.stop_event())
            self._terminate(run)
        elif over_memory:
            self._stop(run, "out_of_memory")
        elif now >= run.deadline:
            self._stop(run, "timeout")


def _exited_children() -> Iterator[tuple[int, int, resource.struct_rusage]]:
    """Reap the children that have exited, and yield what `os.wait4` says of each."""
    while True:
        try:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not pid:
            return
        yield pid, status, usage
