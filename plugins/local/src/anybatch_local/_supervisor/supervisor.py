"""The scheduler itself: answers requests, and starts what may start."""

import contextlib
import errno
import math
import os
import selectors
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from anybatch_local import _restrictions
from anybatch_local._protocol import BatchState, Limits, Refused, Result, Submission
from anybatch_local._supervisor import queue_store
from anybatch_local._supervisor.events import FORMAT, Event
from anybatch_local._supervisor.lanes import Lanes
from anybatch_local._supervisor.processes import System
from anybatch_local._supervisor.queue_store import ArchivedBatch, QueueStore
from anybatch_local._supervisor.run import REASONS, TIME_DIGITS, Run
from anybatch_local._supervisor.runs import Runs
from anybatch_local._supervisor.schedule import Array, Schedule, new_first_mark
from anybatch_local._supervisor.spawner import Spawner

Elements = Sequence[tuple[str, str, int]]  # each an `Element`, which arrives as a plain list

_SHORTAGES = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT}
_RETRY_SECONDS = 1.0  # after one of those
_MAX_STARTS_PER_STEP = 64


class Supervisor:
    """Carries on from the queue that is stored in the working folder.

    A method named `on_X` answers the request X, and its parameters' names are part of the protocol. A
    client repeats a request that got no answer.

    Args:
        system: The process table.
        lock: The descriptor of the lock that makes this the only supervisor.

    Attributes:
        selector: For the event loop. Where a file's `data` is a function, it is to call that.
    """

    def __init__(self, system: System, lock: int) -> None:
        self._boot_id = system.boot_id()
        self._spawner = Spawner(system, lock)
        self._store = QueueStore()
        self._schedule = Schedule()
        self._runs = Runs(system, self._schedule, self._record)
        self.selector = selectors.DefaultSelector()
        self._lanes = Lanes(
            system, self._schedule, self._spawner, self._runs, self._store, lock, self.selector
        )
        self._why_postponed: str | None = None
        self._postponed_until = 0.0
        self.gives_way = False

        stored_boot_id = self._replay()
        self._needs_compaction = any(array.finished for array in self._schedule.arrays.values())
        self._runs.adopt(rebooted=stored_boot_id not in (None, self._boot_id))
        if stored_boot_id != self._boot_id:
            self._store.append(["boot", FORMAT, self._boot_id])
        self._apply_affinity()

    def _replay(self) -> str | None:
        """Restore the queue from its events. Return the id of the boot in which they were last written."""
        boot_id = None
        for event in self._store.read():
            match event:
                case ["boot", version, written_in]:
                    if version != FORMAT:
                        raise Refused("its queue was written by a later version: upgrade anybatch-local")
                    boot_id = written_in
            with contextlib.suppress(LookupError, TypeError, ValueError):  # a damaged event costs only itself
                self._schedule.apply(event)
                self._runs.replay(event)
        return boot_id

    # The event loop's calls

    @property
    def busy(self) -> bool:
        """Whether anything runs or could, or waits to be written. Held jobs need no supervisor."""
        has_unwritten_changes = self._store.write_error and self._needs_compaction
        return bool(self._runs or self._schedule.next_to_start() or has_unwritten_changes)

    def any_open(self, elements: Elements) -> bool:
        """Return whether any of these has yet to end."""
        return bool(self._open_elements(elements))

    def reap(self) -> None:
        """Collect the children that have exited."""
        self._runs.reap()

    def step(self) -> float:
        """Do what is due, and return the `time.monotonic` at which to call again."""
        self._runs.sample_if_due()
        next_start_at = min(self._start_some(), self._lanes.close_unneeded())
        if self._store.compaction_is_due():
            self.compact()
        if self._store.sync_at <= time.monotonic():
            self._store.sync()
        return min(next_start_at, self._runs.next_sample_at, self._store.sync_at)

    def compact(self) -> None:
        """Move finished batches from the events to the archive. On a full disk the events stay."""
        if not self._needs_compaction:
            return
        finished = [array for array in self._schedule.arrays.values() if array.finished]
        with contextlib.suppress(OSError):
            for array in finished:
                results = [array.results[index] for index in range(array.size)]
                queue_store.archive(array.token, ArchivedBatch(array.number, results))
                self._spawner.delete_script(array)
                self._lanes.forget(array)
                self._schedule.forget(array)
            self._store.rewrite(self._current_events())
            self._needs_compaction = False
            queue_store.prune_archive()

    def _current_events(self) -> Iterator[Event]:
        yield ["boot", FORMAT, self._boot_id]
        yield from self._schedule.events()
        yield from self._runs.events()

    def _start_some(self) -> float:
        """Start elements that may start, and return the `time.monotonic` at which to try again."""
        if time.monotonic() < self._postponed_until:
            return self._postponed_until
        self._why_postponed = None
        if self._store.write_error:
            self._store.write_pending()
        for _ in range(_MAX_STARTS_PER_STEP):
            if self._store.write_error:
                return self._postpone_starts(f"cannot write the local queue: {self._store.write_error}")
            element = self._schedule.next_to_start()
            if element is None:
                return math.inf
            array, index = element
            if array.shape.gpus:
                devices = self._schedule.free_gpus(array.shape)[: array.shape.gpus]
                self._record(["gpus", array.token, index, devices])
            if self._lanes.start(array, index):
                continue
            if self._lanes.prepare(array):
                return math.inf  # its answer wakes the loop
            try:
                run = self._spawner.spawn(array, index, self._store.descriptor)
            except Exception as error:  # one job that cannot start must not take the queue down
                if isinstance(error, OSError) and error.errno in _SHORTAGES:
                    return self._postpone_starts(f"cannot start a process: {error.strerror}")
                result = Result("failed", _why_not_started(error), ended=time.time())
                self._record(["end", array.token, index, result])
            else:
                self._runs.add(run)
        return 0  # at once, but clients get their turn first

    def _postpone_starts(self, reason: str) -> float:
        self._why_postponed = reason
        self._postponed_until = time.monotonic() + _RETRY_SECONDS
        return self._postponed_until

    def _record(self, event: Event) -> None:
        """Apply an event, whether or not it can be written now."""
        self._store.append(event)
        self._schedule.apply(event)
        self._needs_compaction = True

    def _commit(self, event: Event) -> None:
        """Apply an event once it is safely on disk, or raise `OSError`."""
        self._store.commit(event)
        self._schedule.apply(event)
        self._needs_compaction = True

    def _apply_affinity(self) -> None:
        """Take the CPUs of the latest submitter, which jobs then inherit."""
        with contextlib.suppress(AttributeError, OSError):
            os.sched_setaffinity(0, self._schedule.limits["affinity"])
        self._lanes.set_affinity(self._schedule.limits["affinity"])

    # Requests

    def on_give_way(self, restrictions: _restrictions.Restrictions) -> None:
        """Exit with no answer, if a supervisor that this client started would restrict its jobs less."""
        if _restrictions.is_freer(restrictions, _restrictions.of_this_process()):
            self.gives_way = True

    def on_has_gpus(self) -> None:
        """Do nothing. A supervisor that cannot give jobs GPUs does not know this request."""

    def on_submit(self, submission: Submission, limits: Limits) -> int:
        """Queue a batch, unless this repeats an earlier request, and return its number."""
        known_number = self.on_find(submission["token"])
        if known_number is not None:
            return known_number
        if limits != self._schedule.limits:
            self._record(["limits", limits])
            self._apply_affinity()
        number = self._schedule.last_number + 1
        self._commit(["submit", number, new_first_mark(), submission])
        return number

    def on_find(self, token: str) -> int | None:
        """Return the number of the batch with this token, if there is one."""
        batch = self._schedule.arrays.get(token) or queue_store.read_archived(token)
        return batch.number if batch else None

    def on_states(self, tokens: list[str]) -> dict[str, BatchState]:
        """Return the state of those of these batches that have not finished."""
        found = {}
        for token in tokens:
            array = self._schedule.arrays.get(token)
            if array and not array.finished:
                found[token] = BatchState(array.number, array.states.decode(), self._why_waiting(array))
        return found

    def on_results(self, elements: Elements) -> list[Result | None]:
        """Return each element's result, or `None` if it has not ended or is not known."""
        results: list[Result | None] = [None] * len(elements)
        tokens = [token for token, _number, _index in elements]
        for place in sorted(range(len(elements)), key=tokens.__getitem__):  # so each file is read once
            results[place] = self._result(*elements[place])
        return results

    def on_cancel(self, elements: Elements) -> None:
        chosen = self._open_elements(elements)
        result = Result("cancelled", REASONS["cancelled"], ended=round(time.time(), TIME_DIGITS))
        for array, indexes in chosen.items():
            if waiting := [index for index in indexes if array.is_waiting(index)]:
                self._record(["drop", array.token, waiting, result])
        self._runs.stop(self._runs_of(chosen), "cancelled")

    def on_hold(self, elements: Elements) -> None:
        for array, indexes in self._open_elements(elements).items():
            self._record(["hold", array.token, indexes])

    def on_release(self, elements: Elements) -> None:
        for array, indexes in self._open_elements(elements).items():
            self._record(["release", array.token, indexes])

    def on_priority(self, elements: Elements, value: int) -> None:
        for array, indexes in self._open_elements(elements).items():
            self._record(["priority", array.token, indexes, value])

    def on_signal(self, elements: Elements, number: int) -> None:
        chosen = self._open_elements(elements)
        runs = self._runs_of(chosen)
        if chosen and not runs:
            raise Refused("a job that has not started cannot get a signal")
        self._runs.send_signal(runs, number)

    def _open_elements(self, elements: Elements) -> dict[Array, list[int]]:
        """Return the indexes of those elements that are known and have not ended, by batch."""
        chosen = defaultdict(list)
        for token, number, index in elements:
            array = self._schedule.arrays.get(token)
            if array and str(array.number) == number and array.is_open(index):
                chosen[array].append(index)
        return chosen

    def _runs_of(self, chosen: dict[Array, list[int]]) -> list[Run]:
        runs = []
        for array, indexes in chosen.items():
            for index in indexes:
                if run := self._runs.get(array, index):
                    runs.append(run)
        return runs

    def _result(self, token: str, number: str, index: int) -> Result | None:
        if array := self._schedule.arrays.get(token):
            return array.results.get(index) if str(array.number) == number else None
        archived = queue_store.read_archived(token)
        if archived and str(archived.number) == number and index < len(archived.results):
            return archived.results[index]
        return None

    def _why_waiting(self, array: Array) -> str:
        if array.at_throttle:
            return f"its group runs {array.running} at a time"
        if self._why_postponed:
            return self._why_postponed
        if array.shape.gpus > len(self._schedule.free_gpus(array.shape)):
            return "waiting for free GPUs"
        return "waiting for free CPUs and memory" if array.shape.memory else "waiting for free CPUs"


def _why_not_started(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        path = os.fsencode(error.filename).decode(errors="replace")
        return f"the local supervisor cannot start it: {path}: {error.strerror}"
    return f"the local supervisor cannot start it: {type(error).__name__}: {error}"
