"""The two threads behind an executor: one submits its calls in bursts, and one collects their results."""

import atexit
import contextlib
import itertools
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from anybatch import AnybatchError, Caption, Client, Job, JobSpec, State, Submitter, UnavailableError
from anybatch_futures import results
from anybatch_futures._bursts import Bursts
from anybatch_futures._future import JobFuture, cancel_all, cancel_unsent
from anybatch_futures._limit import Limit, Plan
from anybatch_futures._packing import Packer
from anybatch_futures._unpickling import Reader
from anybatch_futures._work import Work
from anybatch_futures._workers import Workers

_COLLECT_SECONDS = 0.25
_START_CHECK_SECONDS_PER_JOB = 0.0005  # a check lists all running jobs, so a large map gets fewer
_MAX_COLLECT_FAILURES = 5  # in a row, before every open future gets the error
_RETRY_SECONDS = 1.0

_SUBMITTER, _COLLECTOR = "submit", "collect"


@dataclass(frozen=True, slots=True)
class Request:
    """The work of one job, and the future that waits for it."""

    future: JobFuture[Any]
    work: Work


class Dispatcher:
    """Takes each request to a job, and each job's end to its future.

    A thread runs only while it has work. `_changed` guards all that the threads share.
    """

    def __init__(
        self, client: Client, packer: Packer, *, max_workers: int | None, pack: int | None, workers: Workers
    ) -> None:
        self._client = client
        self._packer = packer
        self._limit = Limit(max_workers)
        self._pack = pack
        self._workers = workers
        self._bursts = Bursts(workers)
        self._reader = Reader()
        self._changed = threading.Condition()
        self._queue: dict[Submitter, dict[int, Request]] = {}  # by their numbers
        self._numbers = itertools.count()  # the order in which `sweep` gives them
        self._unresolved: dict[JobFuture[Any], None] = {}  # in the order of the calls
        self._submitted: dict[Job, JobFuture[Any]] = {}  # the unresolved futures that have a job
        self._latest_by_name: dict[str | None, Job] = {}
        self._watch = client.watch()
        self._owes_cancels = False  # to the scheduler
        self._threads: dict[str, threading.Thread] = {}
        self._closed = False
        _dispatchers.add(self)

    def check_open(self) -> None:
        """Raise the standard executors' error after `close`."""
        if self._closed:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def enqueue(self, requests: list[Request]) -> None:
        """Add these to the present burst. They inherit what this process has now, not when it goes out."""
        submitter = Submitter()
        with self._changed:
            self.check_open()
            self._ensure_thread(_SUBMITTER, self._submit_bursts)
            for request in requests:
                request.future._burst_is_awaited = self._bursts.is_awaited
                request.future.add_done_callback(self._on_done)
                self._unresolved[request.future] = None
            self._queue.setdefault(submitter, {}).update((next(self._numbers), each) for each in requests)
            self._bursts.note_call()

    def close(self, *, cancel_futures: bool = False) -> None:
        """Take no more requests, and end the present burst. Cancel the calls that have not started."""
        if cancel_futures:  # first, so that this burst is not submitted in vain
            cancel_unsent(self._unresolved_futures())
        with self._changed:
            self._closed = True
            self._let_go_if_done()
            self._changed.notify_all()
        if cancel_futures:
            cancel_all(self._unresolved_futures())

    def _unresolved_futures(self) -> list[JobFuture[Any]]:
        with self._changed:
            return list(self._unresolved)

    def cancel_jobs(self) -> None:
        """Cancel every job, running ones too."""
        self._wait_for_threads(_SUBMITTER)
        with contextlib.suppress(AnybatchError):  # the journal keeps a cancel through an outage
            self._client.cancel(self._client.jobs(label=self._packer.label))

    def wait_until_resolved(self) -> None:
        """Wait until every future is done."""
        self._wait_for_threads(_SUBMITTER, _COLLECTOR)

    def detach(self) -> None:
        """Submit the last burst, and leave the jobs that need a client to the keeper."""
        self.close()
        self._wait_for_threads(_SUBMITTER)
        with contextlib.suppress(AnybatchError):
            self._client.detach()

    def _on_done(self, future: Any) -> None:
        with self._changed:
            self._unresolved.pop(future, None)
            if future._job in self._submitted:
                del self._submitted[future._job]
                self._bursts.resolved(future._job)
                if future.cancelled():
                    self._limit.ended([future._job])
                    self._owes_cancels = True
                    self._ensure_thread(_SUBMITTER, self._submit_bursts)

    # The threads

    def _ensure_thread(self, role: str, target: Callable[[], None]) -> None:
        """Start this thread unless it runs. The caller holds `_changed`."""
        if role not in self._threads:
            # A child of `multiprocessing` runs no `atexit`, but waits for threads that are no daemons.
            daemon = role != _SUBMITTER
            thread = threading.Thread(target=target, name=f"anybatch-futures-{role}", daemon=daemon)
            thread.start()  # before it is noted, since this fails at a login node's limit on processes
            self._threads[role] = thread

    def _thread_exits(self, role: str) -> None:
        """The caller holds `_changed`, so no work can come between its last look and this."""
        del self._threads[role]
        self._let_go_if_done()
        self._changed.notify_all()

    def _let_go_if_done(self) -> None:
        """`clean` spares the executor's jobs and files for as long as their watch exists."""
        if self._closed and not self._threads:
            with contextlib.suppress(AnybatchError):
                self._watch = self._client.watch()

    def _wait_for_threads(self, *roles: str) -> None:
        with self._changed:
            if threading.current_thread() in self._threads.values():
                return  # a future's callback would wait for itself
            self._changed.wait_for(lambda: not any(role in self._threads for role in roles))

    # Submitting

    def _submit_bursts(self) -> None:
        while True:
            with self._changed:
                if not self._queue and not self._owes_cancels:
                    self._thread_exits(_SUBMITTER)
                    return
            self._submit_burst()

    def _submit_burst(self) -> None:
        with self._changed:
            self._wait_for_end_of_burst()
            self._bursts.is_awaited.clear()
            burst, self._queue = self._queue, {}
            owes_cancels, self._owes_cancels = self._owes_cancels, False
        if owes_cancels:
            with contextlib.suppress(AnybatchError):  # the journal keeps a cancel through an outage
                self._client.poll()
        for submitter, requests in burst.items():
            if wanted := {number: each for number, each in requests.items() if each.future._begin_sending()}:
                self._submit(wanted, submitter)

    def _wait_for_end_of_burst(self) -> None:
        """The caller holds `_changed`."""
        began = time.monotonic()
        while not self._closed and (pause := self._bursts.pause(began)) > 0:
            self._changed.wait(pause)

    def _submit(self, burst: dict[int, Request], submitter: Submitter) -> None:
        """Submit these as one group. Whatever goes wrong, their futures get the error."""
        futures = [request.future for request in burst.values()]
        try:
            self._watch.keep(self._packer.label)  # later calls use the files of earlier ones
            specs = self._packer.specs({number: request.work for number, request in burst.items()})
            with self._changed:
                plan = self._limit.plan(list(specs.values()))
            barriers, jobs = self._submit_group(plan, burst, list(specs), submitter)
            self._unite_namesakes(plan.specs, jobs)
            with self._changed:
                for future, job in zip(futures, jobs, strict=True):
                    future._job, future._client = job, self._client
                    self._submitted[job] = future
                self._bursts.submitted(jobs)
                self._limit.submitted(plan, barriers, jobs)
                self._watch.add([*barriers, *jobs])  # `clean` spares a group until all its ends are taken
                self._ensure_thread(_COLLECTOR, self._collect)
            for future in futures:
                future._job_known.set()
        except BaseException as error:
            for future in futures:  # first, since a callback may read the job of any of them
                future._job_known.set()
            for future in futures:
                future._fail(error)

    def _submit_group(
        self, plan: Plan, burst: dict[int, Request], keys: list[str], submitter: Submitter
    ) -> tuple[list[Job], list[Job]]:
        """Returns the barriers, and the calls' jobs. A job's index is its number in the executor."""
        hidden, unused_index = len(plan.barriers), max(burst) + 1
        captions = [Caption(command=request.work.caption) for request in burst.values()]
        made = self._client.submit_many(
            [*plan.barriers, *plan.specs],
            indices=[*range(unused_index, unused_index + hidden), *burst],
            keys=[""] * hidden + keys,
            captions=[Caption(hidden=True)] * hidden + captions,
            label=self._packer.label,
            max_running=self._limit.max_workers,
            pack=self._pack,
            submitter=submitter,
            **self._workers.arguments(self._packer.label),
        )
        return made[:hidden], made[hidden:]

    def _unite_namesakes(self, specs: Sequence[JobSpec], jobs: Sequence[Job]) -> None:
        """So that `anybatch retry fit` means the calls of `fit` in all bursts."""
        latest = {spec.name: job for spec, job in zip(specs, jobs, strict=True)}
        if earlier := [self._latest_by_name[name] for name in latest if name in self._latest_by_name]:
            with contextlib.suppress(AnybatchError):  # the calls are submitted, and must not fail for this
                self._client.unite([*earlier, jobs[0]])
        self._latest_by_name |= latest

    # Collecting

    def _collect(self) -> None:
        failures = 0
        next_start_check = 0.0
        while True:
            with self._changed:
                if not self._submitted:
                    self._thread_exits(_COLLECTOR)
                    return
            try:
                if time.monotonic() >= next_start_check:
                    self._mark_running_futures()
                    pause = _COLLECT_SECONDS + _START_CHECK_SECONDS_PER_JOB * len(self._submitted)
                    next_start_check = time.monotonic() + pause
                self._open_gates()
                ended = self._watch.ended(_COLLECT_SECONDS)
                with self._changed:
                    self._limit.ended(ended)
                for job in ended:
                    self._resolve(job)
                failures = 0
            except UnavailableError:  # a remote is out of reach, and the jobs go on
                time.sleep(_RETRY_SECONDS)
            except Exception as error:
                failures += 1
                if failures >= _MAX_COLLECT_FAILURES:
                    self._fail_submitted(error)
                time.sleep(_RETRY_SECONDS)

    def _open_gates(self) -> None:
        with self._changed:
            gates = self._limit.gates_to_open()
        if gates:
            self._client.cancel(gates.values())
            with self._changed:
                self._limit.opened(gates)

    def _fail_submitted(self, error: Exception) -> None:
        with self._changed:
            futures = list(self._submitted.values())
        for future in futures:
            future._fail(error)

    def _mark_running_futures(self) -> None:
        """Make the futures of running jobs `running()`, after which they cannot be cancelled."""
        for job in self._client.jobs(state=[State.RUNNING, State.SUSPENDED], label=self._packer.label):
            if future := self._submitted.get(job):
                future._become_running()

    def _resolve(self, job: Job) -> None:
        """Give the result of a job that has ended to its future."""
        with self._changed:
            future = self._submitted.get(job)
        if future is None or not future._become_running():  # a barrier, or it was cancelled or has failed
            return
        try:
            info = job.wait()
            results.move_outputs(job, self._packer.cwd)
            outcomes = results.read_outcomes(job, info, self._reader)
        except Exception as error:
            future._fail(error)
            return
        if future._is_chunk:
            future._finish(outcomes, None)
        else:
            future._finish(outcomes[0].value, outcomes[0].error)


_dispatchers: weakref.WeakSet[Dispatcher] = weakref.WeakSet()


@atexit.register
def _detach_all() -> None:
    """Let the jobs outlive the program."""
    for dispatcher in list(_dispatchers):
        dispatcher.detach()
