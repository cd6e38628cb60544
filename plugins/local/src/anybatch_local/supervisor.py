"""The scheduler itself: answers requests, and starts what may start."""

import contextlib
import errno
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from anybatch_local import ledger
from anybatch_local.processes import System
from anybatch_local.protocol import Limits, Refused, Result, Submission
from anybatch_local.runs import REASONS, Runs
from anybatch_local.schedule import Array, Event, Schedule

Elements = Iterable[tuple[str, str, int]]  # token, the batch's number, index

FORMAT = 1
_PASSING = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT}
_RETRY_SECONDS = 1.0
_STARTS_AT_ONCE = 64


def _why_not_started(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        path = os.fsencode(error.filename).decode(errors="replace")
        return f"the local supervisor cannot start it: {path}: {error.strerror}"
    return f"the local supervisor cannot start it: {type(error).__name__}: {error}"


class Supervisor:
    """Carries on from the ledger in the working folder. `lock` is the descriptor that makes it the only one.

    A method named `on_X` answers the request X. A client repeats a request that got no answer.
    """

    def __init__(self, system: System, lock: int) -> None:
        for folder in ("scripts", "ended"):
            os.makedirs(folder, 0o700, exist_ok=True)
        self._lock = lock
        self._boot = system.boot()
        self._ledger = ledger.Ledger()
        self._schedule = Schedule()
        self._runs = Runs(system, self._schedule, self._record)
        self._obstacle: str | None = None
        self._retry_at = 0.0
        boot = None
        for event in self._ledger.read():
            match event:
                case ["boot", version, boot] if version != FORMAT:
                    raise Refused("its queue was written by a later version: upgrade anybatch-local")
            with contextlib.suppress(LookupError, TypeError, ValueError):  # a damaged line spares the rest
                self._schedule.apply(event)
                self._runs.replay(event)
        self._changed = any(array.finished for array in self._schedule.arrays.values())
        self._runs.adopt(rebooted=boot not in (None, self._boot))
        if boot != self._boot:
            self._ledger.note(["boot", FORMAT, self._boot])
        self._use_affinity()

    @property
    def busy(self) -> bool:
        """Whether anything runs or could. Held jobs need no supervisor."""
        return bool(self._runs or self._schedule.next() or (self._ledger.trouble and self._changed))

    def reap(self) -> None:
        self._runs.reap()

    def step(self) -> float:
        """Do what is due, and return the `time.monotonic` at which to call again."""
        self._runs.watch()
        due = self._start_some()
        if self._ledger.overgrown():
            self.compact()
        if (self._ledger.sync_due or math.inf) <= time.monotonic():
            self._ledger.flush()
        return min(due, self._runs.next_look, self._ledger.sync_due or math.inf)

    def _start_some(self) -> float:
        if time.monotonic() < self._retry_at:
            return self._retry_at
        self._obstacle = None
        if self._ledger.trouble:
            self._ledger.retry()
        for _ in range(_STARTS_AT_ONCE):
            if self._ledger.trouble:
                return self._put_off(f"cannot write the local queue: {self._ledger.trouble}")
            if not (element := self._schedule.next()):
                return math.inf
            array, index = element
            try:
                run = self._runs.spawn(array, index, self._ledger.descriptor, self._lock)
            except Exception as error:  # one job that cannot start must not take the queue down
                if isinstance(error, OSError) and error.errno in _PASSING:
                    return self._put_off(f"cannot start a process: {error.strerror}")
                result = Result("failed", _why_not_started(error), ended=time.time())
                self._record(["end", array.token, index, result])
            else:
                self._runs.follow(run)
        return 0  # clients get their turn first

    def _put_off(self, obstacle: str) -> float:
        self._obstacle, self._retry_at = obstacle, time.monotonic() + _RETRY_SECONDS
        return self._retry_at

    def compact(self) -> None:
        """Move finished batches out of the ledger. On a full disk it stays as it is."""
        if not self._changed:
            return
        with contextlib.suppress(OSError):
            for array in [array for array in self._schedule.arrays.values() if array.finished]:
                ledger.archive(array.token, array.number, [array.results[i] for i in range(len(array.codes))])
                self._runs.forget(array)
                self._schedule.forget(array)
            self._ledger.rewrite(self._events())
            self._changed = False
            ledger.prune()

    def _events(self) -> Iterator[Event]:
        yield ["boot", FORMAT, self._boot]
        yield from self._schedule.events()
        yield from self._runs.events()

    def _record(self, event: Event) -> None:
        self._ledger.note(event)
        self._schedule.apply(event)
        self._changed = True

    def _commit(self, event: Event) -> None:
        self._ledger.commit(event)
        self._schedule.apply(event)
        self._changed = True

    def _use_affinity(self) -> None:
        with contextlib.suppress(AttributeError, OSError):
            os.sched_setaffinity(0, self._schedule.limits["affinity"])

    def _select(self, elements: Elements) -> dict[Array, list[int]]:
        """Those of the elements that are still open."""
        chosen = defaultdict(list)
        for token, number, index in elements:
            array = self._schedule.arrays.get(token)
            if array and str(array.number) == number and array.is_open(index):
                chosen[array].append(index)
        return chosen

    def on_submit(self, submission: Submission, limits: Limits) -> int:
        if (number := self.on_find(submission["token"])) is not None:
            return number
        if limits != self._schedule.limits:
            self._record(["limits", limits])
            self._use_affinity()
        number = self._schedule.last_number + 1
        mark = (1 << 40 | int.from_bytes(os.urandom(5))) << 20
        self._commit(["submit", number, mark, submission])
        return number

    def on_find(self, token: str) -> int | None:
        if array := self._schedule.arrays.get(token):
            return array.number
        return found[0] if (found := ledger.archived(token)) else None

    def on_states(self, tokens: list[str]) -> dict[str, tuple[int, str, str]]:
        arrays = filter(None, map(self._schedule.arrays.get, tokens))
        return {a.token: (a.number, a.codes.decode(), self._why(a)) for a in arrays if not a.finished}

    def _why(self, array: Array) -> str:
        if array.at_throttle:
            return f"its group runs {array.running} at a time"
        return self._obstacle or f"waiting for free CPUs{' and memory' if array.shape[1] else ''}"

    def on_results(self, elements: Elements) -> list[Result | None]:
        rows = list(elements)
        answer: list[Result | None] = [None] * len(rows)
        # In order of token, so that each file is read once.
        for place, (token, number, index) in sorted(enumerate(rows), key=lambda row: row[1][0]):
            if array := self._schedule.arrays.get(token):
                answer[place] = array.results.get(index) if str(array.number) == number else None
            elif (found := ledger.archived(token)) and str(found[0]) == number and index < len(found[1]):
                answer[place] = found[1][index]
        return answer

    def on_cancel(self, elements: Elements) -> None:
        result = Result("cancelled", REASONS["cancelled"], ended=round(time.time(), 3))
        running = []
        for array, indexes in self._select(elements).items():
            running += [run for index in indexes if (run := self._runs.get(array, index))]
            if waiting := list(filter(array.waits, indexes)):
                self._record(["drop", array.token, waiting, result])
        self._runs.stop(running, "cancelled")

    def on_hold(self, elements: Elements) -> None:
        self._change("hold", elements)

    def on_release(self, elements: Elements) -> None:
        self._change("release", elements)

    def on_priority(self, elements: Elements, value: int) -> None:
        self._change("priority", elements, value)

    def _change(self, kind: str, elements: Elements, *details: Any) -> None:
        for array, indexes in self._select(elements).items():
            self._record([kind, array.token, indexes, *details])

    def on_signal(self, elements: Elements, number: int) -> None:
        chosen = self._select(elements)
        running = [run for array in chosen for i in chosen[array] if (run := self._runs.get(array, i))]
        if chosen and not running:
            raise Refused("a job that has not started cannot get a signal")
        self._runs.signal(running, number)
