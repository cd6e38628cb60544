"""The two threads behind an executor: one submits its calls in bursts, and one collects their results."""

import atexit
import contextlib
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anybatch import AnybatchError, Client, Job, State, Submitter
from anybatch_futures import results
from anybatch_futures._future import JobFuture
from anybatch_futures._packing import Packer, Work

# A burst ends after this long without a call, or at the latest this long after it began.
_BURST_GAP_SECONDS = 0.1
_LONGEST_BURST_SECONDS = 2.0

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

    def __init__(self, client: Client, packer: Packer, *, max_running: int | None, pack: int | None) -> None:
        self._client = client
        self._packer = packer
        self._max_running = max_running
        self._pack = pack
        self._changed = threading.Condition()
        self._queue: dict[Submitter, list[Request]] = {}
        self._unresolved: set[JobFuture[Any]] = set()
        self._submitted: dict[Job, JobFuture[Any]] = {}  # the unresolved futures that have a job
        self._watch = client.watch()
        self._jobs_to_cancel: list[Job] = []
        self._threads: dict[str, threading.Thread] = {}
        self._last_call_at = 0.0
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
                request.future.add_done_callback(self._on_done)
                self._unresolved.add(request.future)
            self._queue.setdefault(submitter, []).extend(requests)
            self._last_call_at = time.monotonic()

    def close(self) -> None:
        """Take no more requests, and end the present burst."""
        with self._changed:
            self._closed = True
            self._let_go_if_done()
            self._changed.notify_all()

    def cancel_pending(self) -> None:
        """Cancel the futures whose jobs have not started."""
        with self._changed:
            unresolved = list(self._unresolved)
        with contextlib.suppress(AnybatchError):
            self._mark_running_futures()
        for future in unresolved:
            future.cancel()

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
        future._leave_pending()
        with self._changed:
            self._unresolved.discard(future)
            if future._job in self._submitted:
                del self._submitted[future._job]
                if future.cancelled():
                    self._jobs_to_cancel.append(future._job)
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
                if not self._queue and not self._jobs_to_cancel:
                    self._thread_exits(_SUBMITTER)
                    return
                self._wait_for_end_of_burst()
                burst, self._queue = self._queue, {}
                to_cancel, self._jobs_to_cancel = self._jobs_to_cancel, []
            if to_cancel:
                with contextlib.suppress(AnybatchError):  # the journal keeps a cancel through an outage
                    self._client.cancel(to_cancel)
            for submitter, requests in burst.items():
                self._submit([request for request in requests if not request.future.cancelled()], submitter)
                for request in requests:
                    request.future._job_known.set()

    def _wait_for_end_of_burst(self) -> None:
        """The caller holds `_changed`."""
        latest_end = time.monotonic() + _LONGEST_BURST_SECONDS
        while not self._closed:
            seconds_left = min(self._last_call_at + _BURST_GAP_SECONDS, latest_end) - time.monotonic()
            if seconds_left <= 0:
                return
            self._changed.wait(seconds_left)

    def _submit(self, burst: list[Request], submitter: Submitter) -> None:
        """Submit these as one group. Whatever goes wrong, their futures get the error."""
        futures = [request.future for request in burst]
        try:
            self._watch.keep(self._packer.label)  # later calls use the files of earlier ones
            specs = self._packer.specs([request.work for request in burst]) if burst else []
            jobs = self._client.submit_many(
                specs,
                label=self._packer.label,
                max_running=self._max_running,
                pack=self._pack,
                submitter=submitter,
            )
            with self._changed:
                for future, job in zip(futures, jobs, strict=True):
                    future._job = job
                    if future.cancelled():  # while it was being submitted
                        self._jobs_to_cancel.append(job)
                    else:
                        self._submitted[job] = future
                self._watch.add([job for job in jobs if job in self._submitted])
                self._ensure_thread(_COLLECTOR, self._collect)
        except BaseException as error:
            for future in futures:  # first, since a callback may read the job of any of them
                future._job_known.set()
            for future in futures:
                future._fail(error)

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
                for job in self._watch.ended(_COLLECT_SECONDS):
                    self._resolve(job)
                failures = 0
            except Exception as error:
                failures += 1
                if failures >= _MAX_COLLECT_FAILURES:
                    self._fail_submitted(error)
                time.sleep(_RETRY_SECONDS)

    def _fail_submitted(self, error: Exception) -> None:
        with self._changed:
            futures = list(self._submitted.values())
        for future in futures:
            future._fail(error)

    def _mark_running_futures(self) -> None:
        """Make the futures of running jobs `running()`, after which they cannot be cancelled."""
        for job in self._client.jobs(state=[State.RUNNING, State.SUSPENDED], label=self._packer.label):
            if future := self._submitted.get(job):
                future._leave_pending()

    def _resolve(self, job: Job) -> None:
        """Give the result of a job that has ended to its future."""
        with self._changed:
            future = self._submitted.get(job)
        if future is None:  # it was cancelled, or has failed
            return
        future._leave_pending()
        if future.cancelled():
            return
        try:
            info = job.wait()
            results.move_outputs(job, self._packer.cwd)
            outcomes = results.read_outcomes(job, info)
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
