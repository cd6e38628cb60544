"""Running elements: starting them, knowing their processes, holding them to their limits, ending them."""

import contextlib
import math
import os
import pwd
import resource
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from anybatch_local.ledger import write_file
from anybatch_local.processes import Process, System, send
from anybatch_local.protocol import INDEX_VARIABLE, MARK_VARIABLE, RUNNING, SUSPENDED, Result
from anybatch_local.schedule import Array, Event, Schedule

# An element starts with the supervisor's lock as its input and the ledger as its output. It enters its own
# start before it lets go of them. So whenever a supervisor dies, the next one knows which elements began.
_PROLOGUE = (
    r"""printf '\n["start","%s",%s,%s]\n' "$1" "$2" $$ 2>&-; exec >&2 </dev/null; """
    'umask "$3"; cd /; unset OLDPWD; set --; . "$0"'
)
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_QUICK_LOOK, _SLOW_LOOK = 0.05, 0.5
_LOOKING_SHARE = 0.02  # of one core
_WEIGH_SECONDS = 10.0
_UNKILLABLE_SECONDS = 30.0

REASONS = {
    "cancelled": "cancelled by its owner",
    "timeout": "stopped at its time limit",
    "out_of_memory": "its processes used more memory than it asked for",
    "node_failure": "the machine restarted while it ran",
    "lost": "the local supervisor was killed while it ran, and its exit code with it",
}


@dataclass(eq=False, slots=True)
class Run:
    """One started element. Its script, the leader, has a session and a process group of its own."""

    array: Array
    index: int
    pid: int
    born: float | None
    started: float
    clock: float  # `time.monotonic` at the start, which all processes of one boot share
    child: subprocess.Popen[bytes] | None = None  # None if an earlier supervisor started it
    cause: str | None = None
    code: int | None = None
    over: bool = False  # the leader has ended
    ended: float | None = None
    wall_seconds: float | None = None
    cpu_seconds: float | None = None
    peak: int = 0
    weighed_rss: int = 0  # the plain sum of RSS, when shared pages were last divided up
    weighed_at: float = 0.0
    kill_at: float | None = None
    members: dict[int, Process] = field(default_factory=dict)

    @property
    def adopted(self) -> bool:
        return self.child is None

    @property
    def mark(self) -> int:
        return self.array.mark + self.index

    @property
    def deadline(self) -> float:
        return self.clock + (self.array.submission["seconds"] or math.inf)

    def event(self, kind: str, *details: object) -> Event:
        return [kind, self.array.token, self.index, *details]

    def result(self) -> Result:
        state = self.cause or {None: "lost", 0: "succeeded"}.get(self.code, "failed")
        usage = (self.wall_seconds, self.cpu_seconds, self.peak or None)
        return Result(state, REASONS.get(state), self.code, self.started, self.ended, *usage)


class Runs:
    """All running elements.

    Args:
        system: The process table.
        schedule: Where the limits are.
        record: Told of each event, to apply it and write it down.
    """

    def __init__(self, system: System, schedule: Schedule, record: Callable[[Event], None]) -> None:
        self._system = system
        self._schedule = schedule
        self._record = record
        self._runs: dict[int, Run] = {}  # by mark
        self._leaders: dict[int, Run] = {}  # by pid: our children that we have yet to reap
        self._ending: set[Run] = set()  # reaped, but other processes of theirs may live
        self._unswept: set[Run] = set()  # reported as ended before we could look for leftovers
        self._seen: set[int] = set()
        self._marks: dict[tuple[int, float], int | None] = {}
        self._scripts: dict[Array, bytes] = {}
        self.next_look = math.inf
        self._environment = _environment()

    def __bool__(self) -> bool:
        return bool(self._runs)

    def get(self, array: Array, index: int) -> Run | None:
        return self._runs.get(array.mark + index)

    def events(self) -> Iterator[Event]:
        """Events from which `replay` restores the runs."""
        for run in self._runs.values():
            if run not in self._unswept:
                yield run.event("start", run.pid, run.born, run.started, run.clock)
                yield run.event("pause", run.array.codes[run.index] == SUSPENDED)
                yield run.event("stop", run.cause, run.code)

    def replay(self, event: Event) -> None:
        """Take in an event from an earlier supervisor, after the schedule has."""
        kind, *details = event
        array = self._schedule.arrays.get(details[0]) if kind in ("start", "stop", "pause", "end") else None
        if array is None:
            return
        index, run = details[1], self.get(array, details[1])
        if index in array.results:
            self._runs.pop(array.mark + index, None)
        elif kind == "start" and (run is None or run.born is None):
            pid, *known = details[2:]
            born, started, clock = known or (None, time.time(), time.monotonic())
            self._runs[array.mark + index] = Run(array, index, pid, born, started, clock)
        elif kind == "stop" and run:
            run.cause, run.code = details[2:]
        elif kind == "pause" and run:
            array.codes[index] = SUSPENDED if details[2] else RUNNING

    def adopt(self, *, rebooted: bool) -> None:
        """Take over what `replay` found running."""
        for run in list(self._runs.values()):
            if rebooted:
                run.cause = run.cause or ("node_failure" if run.code is None else None)
                self._finish(run)
            elif run.born is None and self._system.mark(run.pid) == run.mark:
                run.born = leader.born if (leader := self._system.process(run.pid)) else None
        if self._runs:
            self._look()
        for run in self._runs.values():
            if run.cause and run.kill_at is None:
                self._terminate(run)

    def spawn(self, array: Array, index: int, ledger: int, lock: int) -> Run:
        """Start an element, for `follow`. If this raises, nothing has started."""
        wanted, mark = array.submission, array.mark + index
        bash = wanted["bash"].encode("latin-1")
        words = (array.token, str(index), f"{wanted['umask']:o}")
        argv = [bash, b"--norc", b"-c", _PROLOGUE.encode(), self._script(array), *map(str.encode, words)]
        environment = {**self._environment, INDEX_VARIABLE: str(index), MARK_VARIABLE: str(mark)}
        started, clock = round(time.time(), 3), time.monotonic()
        log = os.open(wanted["log"].encode("latin-1"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            self._system.set_mark(mark)
            # `os.posix_spawn` can start a session only in some builds of Python. On Linux this uses vfork
            # and is as quick. All our other descriptors close on exec.
            child = subprocess.Popen(
                argv,
                stdin=lock,
                stdout=ledger,
                stderr=log,
                env=environment,
                close_fds=False,
                start_new_session=True,
            )
        finally:
            self._system.set_mark(None)
            os.close(log)
        return Run(array, index, child.pid, None, started, clock, child)

    def follow(self, run: Run) -> None:
        """Take on an element that `spawn` has started."""
        if leader := self._system.process(run.pid):
            run.born = leader.born
        self._runs[run.mark] = self._leaders[run.pid] = run
        self._record(run.event("start", run.pid, run.born, run.started, run.clock))
        first_look = _QUICK_LOOK if run.array.submission["memory"] else _SLOW_LOOK / 2
        self.next_look = min(self.next_look, run.clock + first_look)

    def _script(self, array: Array) -> bytes:
        if array not in self._scripts:
            write_file(f"scripts/{array.token}", array.submission["script"].encode())
            self._scripts[array] = os.fsencode(os.path.abspath(f"scripts/{array.token}"))
        return self._scripts[array]

    def forget(self, array: Array) -> None:
        """Delete the script of a finished batch."""
        self._scripts.pop(array, None)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"scripts/{array.token}")

    def stop(self, runs: list[Run], cause: str) -> None:
        """End these, unless they are ending already."""
        runs = [run for run in runs if not run.cause and not run.over]
        if runs:
            self._find_members()
        for run in runs:
            self._stop(run, cause)

    def signal(self, runs: list[Run], number: int) -> None:
        """Signal the scripts, which pass it on. What they cannot pass on goes to all processes."""
        pause = number in (signal.SIGSTOP, signal.SIGCONT)
        whole = pause or number == signal.SIGKILL
        if whole:
            self._find_members()
        for run in runs:
            if whole:
                self._signal_all(run, number)
            elif not run.over and run.born is not None:
                send(self._system, run.pid, run.born, number)
            if pause:
                run.array.codes[run.index] = SUSPENDED if number == signal.SIGSTOP else RUNNING
                self._record(run.event("pause", number == signal.SIGSTOP))

    def reap(self) -> None:
        """Collect the children that have exited."""
        ended = []
        with contextlib.suppress(ChildProcessError):
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = child
                self._seen.discard(pid)
                if run := self._leaders.pop(pid, None):
                    self._leader_ended(run)
                    run.code = os.waitstatus_to_exitcode(status)
                    if run.child:  # or `subprocess` would wait for this pid again, when it is another job's
                        run.child.returncode = run.code
                    run.cpu_seconds = round(max(run.cpu_seconds or 0, usage.ru_utime + usage.ru_stime), 3)
                    # A child's peak starts from its parent's, so up to ours it says nothing of the job.
                    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + 1024:
                        run.peak = max(run.peak, usage.ru_maxrss * _RSS_UNIT)
                    ended.append(run)
        self._ending.update(ended)
        if self._ending:
            self._settle(ended)

    def _settle(self, just_ended: list[Run]) -> None:
        """Finish the runs that have left nothing behind. As a rule that needs no look at the table."""
        children = self._system.children()
        if children is None and (littered := [run for run in just_ended if _group_exists(run.pid)]):
            self._find_members(just_ended=littered)
        # Whatever a script leaves behind has become our child.
        marks = {self._system.mark(pid) for pid in (children or set()) - self._leaders.keys() - self._seen}
        for run in list(self._ending):
            if run.cause or run.members.keys() - {run.pid}:
                self.next_look = 0
            elif run.mark in marks or None in marks:
                # Most often a helper of the script's own, which is about to exit.
                self.next_look = min(self.next_look, time.monotonic() + _QUICK_LOOK)
            elif children is None:
                self._record(run.event("end", run.result()))
                self._ending.remove(run)
                self._unswept.add(run)
            else:
                self._finish(run)

    def watch(self) -> None:
        """Enforce limits and finish runs, if `next_look` has come."""
        if time.monotonic() >= self.next_look:
            self._look()

    def _look(self) -> None:
        began = time.process_time()
        self._find_members()
        now, due = time.monotonic(), math.inf
        for run in list(self._runs.values()):
            if run.adopted and not run.over and run.pid not in run.members:
                self._leader_ended(run)
            given_up = run.kill_at is not None and now > run.kill_at + _UNKILLABLE_SECONDS
            if run.over and (given_up or not run.members):
                self._finish(run)
                continue
            self._enforce(run, now)
            hurry = run.kill_at is not None or run.array.submission["memory"]
            due = min(due, now + (_QUICK_LOOK if hurry else _SLOW_LOOK))
        due = max(due, now + min(5.0, (time.process_time() - began) / _LOOKING_SHARE))
        timers = (run.deadline if run.kill_at is None else run.kill_at for run in self._runs.values())
        self.next_look = min([due, *(timer for timer in timers if timer > now)])

    def _enforce(self, run: Run, now: float) -> None:
        members, limit = run.members.values(), run.array.submission["memory"]
        used = sum(process.rss for process in members)
        # The sum counts shared pages many times. Sharing them out is slow, so do it only when it matters.
        grown = used > run.weighed_rss * 1.05 or now > run.weighed_at + _WEIGH_SECONDS
        if len(members) > 1 and (0 < limit < used or (grown and used > run.peak)):
            run.weighed_rss, run.weighed_at = used, now
            used = sum(map(self._system.share, members))
            run.peak = max(run.peak, used)
        run.peak = max([run.peak, *(process.rss for process in members)])
        if not run.over:
            run.cpu_seconds = round(max(run.cpu_seconds or 0, sum(p.cpu_seconds for p in members)), 3)
        if run.kill_at is not None:
            if now >= run.kill_at or 0 < limit < used:
                self._signal_all(run, signal.SIGKILL)
        elif run.over or run.cause:
            if run not in self._unswept:
                self._record(run.event("stop", run.cause, run.code))
            self._terminate(run)
        elif 0 < limit < used:
            self._stop(run, "out_of_memory")
        elif now >= run.deadline:
            self._stop(run, "timeout")

    def _stop(self, run: Run, cause: str) -> None:
        run.cause = cause
        self._record(run.event("stop", cause, None))
        self._terminate(run)

    def _terminate(self, run: Run) -> None:
        now = time.monotonic()
        if run.cause == "out_of_memory":
            run.kill_at = now
            self._signal_all(run, signal.SIGKILL)
        else:
            run.kill_at = now + self._schedule.limits["kill_wait"]
            self._signal_all(run, signal.SIGTERM)
            self._signal_all(run, signal.SIGCONT)
        self.next_look = min(self.next_look, now + _QUICK_LOOK)

    def _signal_all(self, run: Run, number: int) -> None:
        """The script's group goes first and as one, so the script never sees its command end unwarned."""
        group = None
        if not run.over and run.born is not None:
            group = run.pid
            send(self._system, run.pid, run.born, number, group=True)
        for process in run.members.values():
            if process.group != group or number == signal.SIGKILL:
                send(self._system, process.pid, process.born, number)

    def _leader_ended(self, run: Run) -> None:
        run.over = True
        if not run.adopted or run.cpu_seconds is not None:  # else it ended while nobody watched
            run.ended = round(time.time(), 3)
            run.wall_seconds = round(time.monotonic() - run.clock, 3)

    def _finish(self, run: Run) -> None:
        del self._runs[run.mark]
        self._ending.discard(run)
        if run in self._unswept:
            self._unswept.remove(run)
        else:
            self._record(run.event("end", run.result()))

    def _find_members(self, just_ended: Sequence[Run] = ()) -> None:
        """Give each run the processes in its session, with its mark or known before, and all below them."""
        runs, us = self._runs.values(), os.getpid()
        table = self._system.table(descendants_only=not any(run.adopted for run in runs))
        table.pop(us, None)
        known = {(p.pid, p.born): run for run in runs for p in run.members.values()}
        # A session's number is its own only while we can see that the leader lives.
        sessions = {
            run.pid: run for run in runs if (leader := table.get(run.pid)) and leader.born == run.born
        }
        sessions |= {run.pid: run for run in just_ended if run.pid not in table}
        below, owners, marks = defaultdict(list), {}, {}
        for pid, process in table.items():
            below[process.parent].append(pid)
            key = (pid, process.born)
            owner = sessions.get(process.session) or known.get(key)
            if owner is None:
                marks[key] = mark = self._marks[key] if key in self._marks else self._system.mark(pid)
                owner = self._runs.get(mark or 0)
            if owner:
                owners[pid] = owner
        for pid in (owned := list(owners)):
            for child in below[pid]:
                if child not in owners:
                    owners[child] = owners[pid]
                    owned.append(child)
        for run in runs:
            run.members = {}
        for pid, run in owners.items():
            # A zombie of ours may have passed us children while we read the table: wait for the next look.
            if not table[pid].zombie or table[pid].parent == us:
                run.members[pid] = table[pid]
        self._marks, self._seen = marks, set(table)


def _group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def _environment() -> dict[str, str]:
    """What a script starts with. It brings the submitter's environment itself."""
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"}
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(os.geteuid())
        environment |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    return environment
