"""The one waiting loop. `Client.wait`, `as_completed`, `Watch` and the commands all run it."""

import contextlib
import math
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from anybatch._client.context import Context
from anybatch._client.warning import warn
from anybatch._engine import problems
from anybatch._engine.problems import Delay
from anybatch._journal.rows import GroupRow
from anybatch._model.values import ExitInfo
from anybatch.errors import SpecError

# Seconds between steps. They start short, for the job that ends at once, and then grow.
_FIRST_PAUSE = 0.005
_PAUSE_WHILE_BUSY = 0.05
_PAUSE_WHILE_IDLE = 0.2
_GROWTH = 1.3
_REST_FACTOR = 2  # a costly step is followed by a pause of this many times its CPU time
_LONGEST_PAUSE = 1.0
_PROBLEM_SECONDS = 0.5  # between looks at what is wrong with the scheduler
_RECOUNT_SECONDS = 2.0  # between looks at every open job
_RECOUNT_SHARE = 1000  # which take at most one part in this many of the time


def deadline_after(timeout: float | timedelta | None) -> float:
    """When a wait runs out, on the monotonic clock."""
    if isinstance(timeout, timedelta):
        timeout = timeout.total_seconds()
    if not isinstance(timeout, int | float | None):
        raise SpecError(f"timeout is a number of seconds, not {timeout!r:.60}")
    return math.inf if timeout is None else time.monotonic() + timeout


class Waiter:
    """Steps the loop, and notes which of some jobs have ended. A step costs what has ended, not what is open.

    `clean` spares its jobs, and one that was removed before counts as ended. Any thread may add jobs.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._journal = context.journal
        self.keeping = context.in_use.new_keeping()
        self._lock = threading.Lock()
        self._open: set[int] = set()
        self._ended: dict[int, None] = {}  # and not yet taken, in the order of their ends
        self._groups: set[int] = set()  # of the open jobs, and perhaps of some that have ended
        self._groups_may_be_fewer = False
        self._ends_seen = self._journal.jobs.end_count()
        self._version_seen: object = None
        self._pause = _FIRST_PAUSE
        self._next_step = 0.0
        self._next_look = 0.0
        self._next_recount = time.monotonic() + _RECOUNT_SECONDS

    def __len__(self) -> int:
        """The jobs that `take_ended` has yet to give."""
        with self._lock:
            return len(self._open) + len(self._ended)

    def open_count(self) -> int:
        return len(self._open)

    def open_jobs(self) -> list[int]:
        with self._lock:
            return list(self._open)

    def add(self, pks: Collection[int]) -> None:
        self._journal.open()  # raises if these keys may no longer be those of the caller's jobs
        self.keeping.add(self._journal.jobs.group_keys(pks))
        with self._lock:
            self._open.update(pk for pk in pks if pk not in self._ended)
            self._note_ends(self._journal.jobs.ended_among(pks))
            self._groups.update(group.pk for group in self._journal.groups.of_open_jobs(pks))
            self._pause = _FIRST_PAUSE

    def take_ended(self) -> list[int]:
        """The jobs that have ended since the last call, in that order."""
        with self._lock:
            ended, self._ended = self._ended, {}
        if ended:
            self._context.told(ended)
        return list(ended)

    def step(self, deadline: float = math.inf) -> bool:
        """Pause, but not past the deadline, and take one step. Returns whether the journal has changed."""
        time.sleep(max(0.0, min(self._next_step, deadline) - time.monotonic()))
        began = time.thread_time()
        self._context.loop.step()
        version = self._journal.version()
        changed = version != self._version_seen
        if changed:
            self._find_new_ends()
        if time.monotonic() > self._next_recount:
            changed |= self._recount()
        self._version_seen = version
        self._pause = min(self._pause * _GROWTH, _PAUSE_WHILE_BUSY if changed else _PAUSE_WHILE_IDLE)
        rest = min(_REST_FACTOR * (time.thread_time() - began), _LONGEST_PAUSE)
        self._next_step = time.monotonic() + max(self._pause, rest)
        return changed

    def _find_new_ends(self) -> None:
        with self._lock:
            count = self._journal.jobs.end_count()
            if count == self._ends_seen:
                return
            ended = self._journal.jobs.ended_between(self._ends_seen, count)
            if len(ended) != count - self._ends_seen:  # some were cleaned away, so we cannot tell which
                ended = self._journal.jobs.ended_among(self._open)
            self._ends_seen = count
            self._note_ends(ended)

    def _recount(self) -> bool:
        """A restored journal numbers its ends anew, so that some can slip past. Returns whether any had."""
        began = time.monotonic()
        with self._lock:
            self._note_ends(missed := self._journal.jobs.ended_among(self._open))
        self._next_recount = began + max(_RECOUNT_SECONDS, (time.monotonic() - began) * _RECOUNT_SHARE)
        return bool(missed)

    def _note_ends(self, pks: Sequence[int]) -> None:
        for pk in pks:
            if pk in self._open:
                self._open.remove(pk)
                self._ended[pk] = None
                self._groups_may_be_fewer = True

    def delays(self) -> list[Delay]:
        """What keeps the open jobs waiting. Raises `ConfigError` if waiting cannot help."""
        with self._lock:
            groups = self._remember(self._journal.groups.load(self._groups))
        if not problems.delays(self._context.clusters, groups):
            return []
        with self._lock:  # only now is it worth finding out which groups are still waited for
            if self._groups_may_be_fewer:
                groups = self._remember(self._journal.groups.of_open_jobs(self._open))
                self._groups_may_be_fewer = False
        return problems.delays_to_wait_out(self._context.loop, groups)

    def _remember(self, groups: Sequence[GroupRow]) -> list[GroupRow]:
        still_open = [group for group in groups if group.open_jobs]
        self._groups = {group.pk for group in still_open}
        return still_open

    def advance(self, deadline: float) -> None:
        """One step for a program. It raises, or warns once, if the caller could be left waiting for ever."""
        self.step(deadline)
        if self._ended or not self._open or time.monotonic() < self._next_look:
            return
        for delay in self.delays():
            problem, warned = delay.problem(), delay.cluster.health.warned_hooks
            if problem.lasting and delay.failure.hook not in warned:
                warned.add(delay.failure.hook)
                warn(problem.message, RuntimeWarning)
        self._next_look = time.monotonic() + _PROBLEM_SECONDS


def each_end(context: Context, pks: Collection[int], deadline: float) -> Iterator[int]:
    """Yield each of these jobs, which must differ, as it ends."""
    with _waiter_for(context, pks) as waiter:
        yield from _ends(waiter, deadline)


def wait_for(context: Context, pks: Sequence[int], timeout: float | None) -> list[ExitInfo]:
    """How each of these jobs ended, once all have."""
    deadline = deadline_after(timeout)
    with _waiter_for(context, set(pks)) as waiter:
        for _ in _ends(waiter, deadline):
            pass
        verdicts = [info for info in context.journal.jobs.verdicts(pks) if info is not None]
    if len(verdicts) < len(pks):
        raise SpecError("some of these jobs were removed by `anybatch clean`")
    return verdicts


@contextlib.contextmanager
def _waiter_for(context: Context, pks: Collection[int]) -> Iterator[Waiter]:
    waiter = Waiter(context)
    try:
        waiter.add(pks)
        yield waiter
    finally:
        waiter.keeping.let_go()


def _ends(waiter: Waiter, deadline: float) -> Iterator[int]:
    size = len(waiter)
    yield from waiter.take_ended()
    while waiter:
        waiter.advance(deadline)
        yield from waiter.take_ended()
        if waiter and time.monotonic() >= deadline:
            raise TimeoutError(f"{len(waiter):,} of {size:,} jobs had not ended when the wait ran out")
