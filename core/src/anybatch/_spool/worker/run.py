"""One job from its claim to its `end` line. runner/job.sh and runner/record.sh choose the same flags."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import signal
import sys
import time
from collections.abc import Mapping, Sequence

from . import claims, memory, processes
from .leftovers import Leftovers
from .memory import KillCounter
from .outputs import Outputs
from .processes import Process
from .task import Task

NEVER = float("inf")
SIGNAL_CODE_BASE = 128  # a shell gives 128 + N for a command that signal N killed

_KILL_AFTER_SECONDS = 5.0  # between our TERM and our KILL
_PEAK_MARGIN = 2  # as in _engine/verdict.py
_LAST_PART = 10  # of its time limit, into which a job's helpers are not watched


class Run:
    """A claimed job. Times are those of `time.monotonic`.

    Attributes:
        variables: What the worker tells the command of its share.
        start_at: When the command may start.
        pid: The command's process and process group, once it has started.
        code: Its exit code, once it has ended.
        exited_at: When that was.
        kill_at: When to kill what is left of it, once it is being stopped.
        write_at: When to write its record, once nothing is left of it.
        flags: For the `end` line.
        signals_heeded: How many of those that clients have asked for it has been sent.
        needs_witness: Its record leaves the verdict to what the scheduler says of the worker.
    """

    def __init__(self, task: Task, variables: Mapping[str, str], kills: KillCounter) -> None:
        self.task = task
        self.variables = variables
        self._kills = kills
        self._kills_before = kills.recent_count()
        self._explained_before = kills.explained
        self._kills_meanwhile = 0
        self._outputs = Outputs(task) if task.outputs else None
        self.start_at = self._outputs.ready_at() if self._outputs else 0.0
        self.started = time.monotonic()
        self.deadline = self.started + (task.need.seconds or NEVER)
        self.pid = 0
        self.code: int | None = None
        self.cpu_seconds = 0.0
        self.leftovers: Leftovers | None = None
        self.exited_at = self.kill_at = self.write_at = NEVER
        self.flags: list[str] = []
        self.signals_heeded = 0
        self.needs_witness = False
        self._notes: list[str] = []
        self._is_undone = False
        self._ended = 0
        self._peak = 0
        self._suspended = 0.0

    # While it runs

    def was_suspended(self, seconds: float) -> None:
        self._suspended += seconds
        self.deadline += seconds

    def is_over_memory(self, tree: Sequence[Process]) -> bool:
        """Take a sample of its processes."""
        limit = self.task.need.memory
        new_peak = self._peak if len(tree) > 1 else sys.maxsize
        used = memory.in_use(tree, doubt_above=min(new_peak, limit or new_peak))
        self._peak = max(self._peak, used)
        return limit is not None and used > limit

    def note_signal(self, number: int, *, is_stop: bool) -> None:
        flag = f"{'stop' if is_stop else 'signal'}={signal.Signals(number).name[3:]}"
        if flag not in self.flags:
            self.flags.append(flag)

    @property
    def is_being_stopped(self) -> bool:
        return self.kill_at != NEVER or any(flag.startswith("stop=") for flag in self.flags)

    def signal_all(self, tree: Sequence[Process], number: int) -> None:
        if self.pid:
            processes.send(-self.pid, number)
        for process in tree:
            if process.group != self.pid:
                processes.send(process.pid, number)

    def signal_program(self, tree: Sequence[Process], number: int) -> None:
        """By the rule of `_ab_signal_program`: not the `tee` beside it, nor a background job."""
        if self.code is not None or not self.pid:
            return
        below = [each for each in tree if each.pid != self.pid]
        leader = next((each for each in tree if each.pid == self.pid), None)
        is_our_shell = leader is None or (self.task.shell and leader.name == "bash")
        handlers = {each.pid: each for each in (below if is_our_shell else tree) if _has(each.caught, number)}
        ignored_at_first = leader.ignored if leader else 0
        processes.send(self.pid, number)
        for process in below:
            is_background = _has(process.ignored & ~ignored_at_first, signal.SIGINT)
            parent = handlers.get(process.parent)
            holds_up_a_trap = parent is not None and parent.name.endswith("sh")
            if process.pid in handlers or (not is_background and (not handlers or holds_up_a_trap)):
                processes.send(process.pid, number)

    def stop(self, tree: Sequence[Process], flag: str | None) -> None:
        """End its processes. The first reason is the one that counts."""
        if self.kill_at != NEVER:
            return
        self.kill_at = time.monotonic() + _KILL_AFTER_SECONDS
        if flag:
            self.flags.append(flag)
        self.signal_all(tree, signal.SIGKILL if flag == "memory" else signal.SIGTERM)
        self.signal_all(tree, signal.SIGCONT)

    # Once the command has ended

    def did_not_start(self, code: int, note: str | None) -> None:
        self.code = code
        self._notes += [note] if note else []
        if note and self.task.shell:
            self._notes.append("unreached=")

    def exited(self, status: int, usage: resource.struct_rusage) -> None:
        code = os.waitstatus_to_exitcode(status)
        self.code = code if code >= 0 else SIGNAL_CODE_BASE - code
        self.exited_at = time.monotonic()
        self.cpu_seconds = usage.ru_utime + usage.ru_stime
        self._notes.append(f"cpu={self.cpu_seconds:.3f}")
        self._peak = max(self._peak, memory.peak_of(usage))
        if self.task.shell:
            self._check_proof()
        if self.kill_at == NEVER and (kills := self._kills.count() - self._kills_before):
            self._account_for(kills, peak=max(self._peak, memory.largest_process(usage)))

    def _account_for(self, kills: int, peak: int) -> None:
        """The kernel has killed for memory while the command ran."""
        need = self.task.need
        if self.code == SIGNAL_CODE_BASE + signal.SIGKILL:
            self.flags.append("oom")
            self._kills.explained += 1
        elif not need.memory or peak * need.cpus * _PEAK_MARGIN >= need.memory:
            self._kills_meanwhile = kills

    @property
    def may_have_lost_a_process(self) -> bool:
        """To a kill for memory, which its command has outlived, and no other job has died of so far."""
        return self._kills_meanwhile > self._kills.explained - self._explained_before

    def _check_proof(self) -> None:
        """That its shell got as far as the command: see runner/proof.sh."""
        record = claims.read(self.task.claim) or ""
        if "note reached" in record:
            self.code = self.code or int(claims.last_note(record, "status") or 0)
        elif not os.path.exists(f"{self.task.claim}.reached"):
            self._notes.append(f"unreached={claims.last_note(record, 'entry') or ''}")
            self.code = self.code or 1

    def waits_for(self, left: Sequence[Process]) -> bool:
        """Look at the processes that the command has left. Returns whether the job goes on for them."""
        if self.code or self.is_being_stopped:
            self._give_up_on_leftovers()
            return False
        if self.leftovers is None:
            of_setup = claims.last_note(claims.read(self.task.claim) or "", "reached") or ""
            self.leftovers = Leftovers([int(pid) for pid in of_setup.split(",") if pid])
        leftovers = self.leftovers
        leftovers.look(left)
        last_part = (self.task.need.seconds or 0) / _LAST_PART + 1
        if leftovers.are_idle_helpers(limit_is_near=time.monotonic() >= self.deadline - last_part):
            self._say(
                f"the command left {leftovers.waited_for} running. It was idle, so the job ends without it"
            )
        elif leftovers.waited_for and not leftovers.are_given_up:
            return True
        else:
            self._give_up_on_leftovers()
        self.leftovers = None
        return False

    def _give_up_on_leftovers(self) -> None:
        if self.leftovers and self.leftovers.waited_for:
            name = self.leftovers.work or self.leftovers.waited_for
            self._notes.append(f"unfinished={re.sub('[^A-Za-z0-9._-]', '_', name)}")
            self._is_undone = True
        self.leftovers = None

    def _say(self, text: str) -> None:
        with contextlib.suppress(OSError):
            claims.append(self.task.stderr or self.task.stdout, f"anybatch: {text}\n")

    def come_to_rest(self, write_at: float) -> None:
        """Nothing is left of it."""
        self._ended, self.write_at = claims.now(), write_at
        if self._outputs and (notes := list(self._outputs.notes())):
            self._notes += notes
            self._is_undone = True

    def write_record(self, *, worker_goes_on: bool) -> None:
        assert self.code is not None
        if self._peak:
            self._notes.append(f"peak={self._peak}")
        if self._suspended:
            self._notes.append(f"suspended={self._suspended:.0f}")
        if self.may_have_lost_a_process:
            self.flags.append("oom")
            self.needs_witness = True
        if not self.flags and self.code < SIGNAL_CODE_BASE:
            self.flags.append("plain" if self.code or self._is_undone else "ok")
        elif worker_goes_on and not self.needs_witness:
            self.flags.append("more")
        claims.append(self.task.claim, claims.end_lines(self.code, self._ended, self._notes, self.flags))


def _has(mask: int, number: int) -> bool:
    return bool(mask >> (number - 1) & 1)
