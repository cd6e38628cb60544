"""Runs claimed jobs side by side: starts them, holds them to their limits, and writes their records."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from collections.abc import Mapping

from . import claims, leftovers, processes
from .guard import Guard
from .launch import Launcher, NotStarted
from .memory import KillCounter
from .processes import Process
from .run import NEVER, SIGNAL_CODE_BASE, Run
from .task import Task

# As in runner/signals.sh. After any of them the worker takes no further job, and its own end says why.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU, signal.SIGABRT)
_USER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_KILLED_BY_A_STOP = tuple(SIGNAL_CODE_BASE + each for each in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL))

# Seconds.
_SETTLE = 0.5  # for a signal to the whole job to reach every process, in any order
_AFTER_CONT = 1.0  # for the TERM that Slurm sends next
_TICK = 0.5  # between looks at a client's requests
_SAMPLE = 0.1  # between looks at the processes, while a job has a memory limit or is ending
_DRAIN = 0.2  # for a `tee` to write a failed command's last words
_VICTIMS_END = 1.0  # for a process that was killed for memory to end
_UNKILLABLE = 30.0
_BEFORE_STOP = 2.0  # by which Slurm's TSTP comes first. It stops the jobs, and not the worker
_SUSPENSION = 1.5  # a longer gap between two ticks is one

_SAMPLING_SHARE = 50  # samples take at most one part in this many of the time


class Runner:
    """The one event loop. Only its methods block, and never for a job.

    Args:
        is_lane: It runs one job at a time for a scheduler, which stops that job and whatever it leaves.

    Attributes:
        signal: The first that asked the worker to stop, or 0.
    """

    def __init__(
        self, host: str, most_jobs: int, kills: KillCounter, events: claims.Events, *, is_lane: bool = False
    ) -> None:
        self._is_lane = is_lane
        self._launcher = Launcher(host, may_block=is_lane)
        self._kills = kills
        self._events = events
        self._guard = Guard(most_jobs, (*_STOP_SIGNALS, *_USER_SIGNALS))
        processes.adopt_orphans()
        self._children = processes.own_children()
        self._saw_orphans = False
        self._session = os.getsid(0)
        self._runs: list[Run] = []
        self._by_pid: dict[int, Run] = {}  # those whose command is our child
        self._owners: dict[int, Run | None] = {}  # of the orphans
        self._signals: list[int] = []  # that have come, and are yet to be seen to
        self._forward_at: dict[int, float] = {}
        self._calm_at = 0.0
        self._next_tick = self._next_sample = self._next_look = 0.0
        self._awake_at = time.monotonic()
        self.signal = 0
        self._wake_up, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (*_STOP_SIGNALS, *_USER_SIGNALS, signal.SIGCONT, signal.SIGTSTP):
            signal.signal(number, lambda number, _: self._signals.append(number))

    def __len__(self) -> int:
        return len(self._runs)

    @property
    def may_start(self) -> bool:
        """False while a signal may be stopping the whole worker."""
        return not self.signal and not self._signals and time.monotonic() >= self._calm_at

    @property
    def guard_pid(self) -> int:
        return self._guard.pid

    def has_orphans(self) -> bool:
        """Whether the jobs, which have all ended, have left any process."""
        if self._saw_orphans:
            self._saw_orphans = False
            self._orphans()
        return self._saw_orphans

    def start(self, task: Task, variables: Mapping[str, str]) -> None:
        """Run a job whose claim this worker has just taken."""
        self._now()  # a suspension so far is not this job's
        run = Run(task, variables, self._kills)
        self._runs.append(run)
        self._guard.add(task)
        if not run.start_at:
            self._launch(run)

    def _launch(self, run: Run) -> None:
        try:
            run.pid = self._launcher.start(run.task, run.variables)
        except NotStarted as failure:
            run.did_not_start(failure.code, failure.note)
            run.come_to_rest(0)
        else:
            self._guard.set_group(run.task, run.pid)
            self._by_pid[run.pid] = run

    def wait(self, until: float) -> list[Run]:
        """Do what is due, after sleeping until something is, or until then. Returns the runs that ended."""
        self._sleep(min(until, self._events.due, self._next_due()))
        self._see_to_signals()
        self._reap()
        now = self._now()
        if self._runs and now >= min(self._next_tick, self._next_sample):
            self._supervise(now)
        for run in self._runs:
            if not run.pid and run.code is None and now >= run.start_at:
                self._start_late(run)
        self._see_to_signals()  # one may have come since, and be why a command has ended
        ended = [run for run in self._runs if now >= run.write_at and (now >= self._calm_at or self.signal)]
        for run in ended:
            self._finish(run)
        if now >= self._events.due:
            self._events.flush()
        return ended

    def _start_late(self, run: Run) -> None:
        if run.is_being_stopped:  # it was stopped while it waited
            run.did_not_start(SIGNAL_CODE_BASE + signal.SIGTERM, None)
            run.come_to_rest(0)
        else:
            self._launch(run)

    def _next_due(self) -> float:
        due = min(self._forward_at.values()) if self._forward_at else NEVER
        if self._runs:
            due = min(due, self._next_tick, self._next_sample)
        for run in self._runs:
            if run.write_at != NEVER:
                due = min(due, run.write_at if self.signal else max(run.write_at, self._calm_at))
            elif not run.pid:
                due = min(due, run.start_at)
        return min(due, self._calm_at) if self._calm_at > time.monotonic() else due

    def _sleep(self, until: float) -> None:
        if select.select([self._wake_up], [], [], max(0.0, until - time.monotonic()))[0]:
            os.read(self._wake_up, 4096)

    def _now(self) -> float:
        """The time to hold limits against. The worker may have been suspended since the last call."""
        now = time.monotonic()
        gap, self._awake_at = now - self._awake_at, now
        if gap > _SUSPENSION:
            for run in self._runs:
                run.was_suspended(gap - _TICK)
        return now

    # Signals to the worker

    def _see_to_signals(self) -> None:
        while self._signals:
            number = self._signals.pop(0)
            if number == signal.SIGCONT:
                self._calm_at = time.monotonic() + _AFTER_CONT
                continue
            if number == signal.SIGTSTP:
                for run in self._runs:
                    run.was_suspended(_BEFORE_STOP)
                continue
            self.signal = self.signal or number
            self._forward_at.setdefault(number, time.monotonic() + _SETTLE)
            for run in self._runs:
                run.note_signal(number, is_stop=number in _STOP_SIGNALS)
        for number, moment in list(self._forward_at.items()) if self._forward_at else ():
            if time.monotonic() >= moment:
                del self._forward_at[number]
                if not self._guard.got(number):
                    self._forward(number)

    def _forward(self, number: int) -> None:
        for run, tree in self._trees().items():
            if number in _STOP_SIGNALS:
                run.signal_all(tree, number)
            else:
                run.signal_program(tree, number)

    # The jobs' processes

    def _reap(self) -> None:
        exited = []
        try:
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = child
                self._owners.pop(pid, None)
                if run := self._by_pid.pop(pid, None):
                    run.exited(status, usage)
                    exited.append(run)
        except ChildProcessError:
            pass  # even the guard has gone
        if exited:
            orphans = self._orphans()
            for run in exited:
                self._wind_up(run, processes.trees(orphans[run]) if run in orphans else [])

    def _orphans(self) -> dict[Run, list[int]]:
        """The processes that have become our children, by the job that they are from."""
        found: dict[Run, list[int]] = {}
        for pid in map(int, self._children.read().split()):
            if pid in self._by_pid or pid == self._guard.pid:
                continue
            self._saw_orphans = True
            if pid not in self._owners and (process := processes.find(pid)):
                id = processes.job_id_of(pid)
                owners = (run for run in self._runs if run.pid == process.group or run.task.id == id)
                self._owners[pid] = next(owners, None)
            if owner := self._owners.get(pid):
                found.setdefault(owner, []).append(pid)
        return found

    def _trees(self) -> dict[Run, list[Process]]:
        """The processes of each job that has started and is not at rest."""
        orphans = self._orphans()
        return {
            run: processes.trees([run.pid] * (run.code is None) + orphans.get(run, []))
            for run in self._runs
            if run.pid and run.write_at == NEVER
        }

    def _wind_up(self, run: Run, tree: list[Process]) -> None:
        """For a job whose command has ended: wait for what that has left, then stop it, then come to rest."""
        left = [process for process in tree if process.session == self._session]  # a daemon has its own
        if not left and run.leftovers:  # one may just have handed over to a child
            left = [each for each in self._trees()[run] if each.session == self._session]
        now = time.monotonic()
        if (left or run.leftovers) and run.waits_for(left):
            self._next_sample = min(self._next_sample, now + leftovers.LOOK_SECONDS)
        elif left and not (self.signal or self._is_lane) and now < run.kill_at + _UNKILLABLE:
            if not run.code or now >= run.exited_at + _DRAIN:
                run.stop(left, None)
            self._next_sample = min(self._next_sample, now + _SAMPLE)
        elif run.may_have_lost_a_process:
            run.come_to_rest(now + _VICTIMS_END)
        else:
            # The command may have ended of a signal that has yet to reach the worker.
            pause = _SETTLE if run.code in _KILLED_BY_A_STOP else run.task.batch.signal_delay
            run.come_to_rest(now if run.flags else now + pause)

    def _supervise(self, now: float) -> None:
        began = time.process_time()
        is_tick, is_look = now >= self._next_tick, now >= self._next_look
        if is_tick:
            self._next_tick = now + _TICK
        if is_look:
            self._next_look = now + leftovers.LOOK_SECONDS
        self._next_sample = NEVER
        for run, tree in self._trees().items():
            if is_tick and now - run.started > _SAMPLE:
                _heed_client(run, tree)
            if self._is_lane:
                run.is_over_memory(tree)  # for its peak
            else:
                _enforce_limits(run, tree, now)
            if run.code is not None and (is_look or not run.leftovers):
                self._wind_up(run, tree)
        self._plan_sample(now + max(_SAMPLE, (time.process_time() - began) * _SAMPLING_SHARE))

    def _plan_sample(self, soon: float) -> None:
        for run in self._runs:
            is_urgent = run.task.need.memory or run.code is not None or run.kill_at != NEVER
            self._next_sample = min(self._next_sample, soon if is_urgent else max(run.deadline, soon))

    def _finish(self, run: Run) -> None:
        self._runs.remove(run)
        if not self.signal:  # or else it may have processes left, which are to end with the worker
            self._guard.remove(run.task)
        if self.signal and "cancelled" not in run.flags and os.path.exists(f"{run.task.claim}.stop"):
            run.flags.append("cancelled")
        try:
            run.write_record(worker_goes_on=not self.signal)
        except OSError as error:
            # A client judges a job with no record only once its worker has ended.
            print(f"anybatch: cannot write {run.task.claim}: {error.strerror}", file=sys.stderr)
            self.signal = self.signal or signal.SIGABRT
        self._events.add(run.task)


def _heed_client(run: Run, tree: list[Process]) -> None:
    claim = run.task.claim
    if os.path.exists(f"{claim}.stop"):
        run.stop(tree, "cancelled")
    names = processes.read(f"{claim}.signal").split("\n")[:-1]
    new, run.signals_heeded = names[run.signals_heeded :], max(len(names), run.signals_heeded)
    for number in (getattr(signal, f"SIG{name}") for name in new if hasattr(signal, f"SIG{name}")):
        if number in (*_STOP_SIGNALS, *_USER_SIGNALS):
            run.note_signal(number, is_stop=number in _STOP_SIGNALS)
        if number in (*_STOP_SIGNALS, signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT):
            run.signal_all(tree, number)
        else:
            run.signal_program(tree, number)


def _enforce_limits(run: Run, tree: list[Process], now: float) -> None:
    if now >= run.kill_at:
        run.signal_all(tree, signal.SIGKILL)
    elif run.is_over_memory(tree):
        run.stop(tree, "memory")
    elif now >= run.deadline:
        run.stop(tree, "limit")
