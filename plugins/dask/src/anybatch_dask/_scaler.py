"""Keeps the worker jobs at their target: submits, replaces, retires and cancels them."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from distributed import Scheduler
from distributed.scheduler import WorkerState

from anybatch import AnybatchError, JobSpec, Snapshot, State, UnavailableError
from anybatch_dask import _closing, _failure, _workers
from anybatch_dask._job_client import JobClient, logger
from anybatch_dask._job_spec import WorkerJobSpec
from anybatch_dask._program import PLUGIN_NAME, Program
from anybatch_dask._worker_jobs import WorkerJob, WorkerJobs

_WORKER_CHECK_SECONDS = 0.2
_ROUND_SECONDS = 1.0
_EXIT_SECONDS = 15.0  # for a job to end by itself once its workers are closed
_PYTHON_EXITS = "cannot schedule new futures after"  # from then on, no thread can be had
_RETIRING_SHARE = 0.8  # of `retire_within`; the rest is for the processes to exit


class Scaler:
    """Two loops share the book of worker jobs, on one event loop.

    The worker loop watches Dask's scheduler and the clock, and never blocks. The job loop talks to anybatch
    in a thread, in rounds. So workers retire in time even while the batch scheduler does not answer.

    Attributes:
        refusal: The error that stopped the submitting, other than the jobs' own deaths.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        job_client: JobClient,
        job_spec: WorkerJobSpec,
        spec_to_submit: JobSpec,
        program: Program,
        replacements: int,
        add_to_cluster_log: Callable[[str], None],
    ) -> None:
        self.worker_jobs = WorkerJobs(replacements)
        self.refusal: Exception | None = None
        self._scheduler = scheduler
        self._job_client = job_client
        self._job_spec = job_spec
        self._spec_to_submit = spec_to_submit
        self._program = program
        self._add_to_cluster_log = add_to_cluster_log
        self._workers_failed: Exception | None = None
        self._ids_to_cancel: set[str] = set()
        self._retiring: set[WorkerState] = set()
        self._round_wanted = asyncio.Event()
        self._next_round_done = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopped = False
        self._program_is_noted = True
        self._arrivals = _workers.Arrivals()
        scheduler.add_plugin(self._arrivals, name="anybatch-arrivals")
        self._spawn(self._worker_loop())
        self._spawn(self._job_loop())

    @property
    def error(self) -> Exception | None:
        """Why no more jobs are submitted, if that is so."""
        if self.refusal:
            return self.refusal
        return self._workers_failed if self.worker_jobs.exhausted else None

    def set_target(self, jobs: int) -> None:
        """Keep this many jobs from now on."""
        if jobs != self.worker_jobs.target:
            self.worker_jobs.target = jobs
            self._round_wanted.set()

    def note_program(self) -> None:
        """Have the next round read the program's modules anew, for the workers that connect after it."""
        self._program.forget_modules()
        self._program_is_noted = False
        self._round_wanted.set()

    @property
    def is_behind(self) -> bool:
        """Whether the next round will add or remove jobs."""
        jobs = self.worker_jobs
        return not self.refusal and (jobs.shortfall() > 0 or len(jobs.active) > jobs.target)

    def clear_errors(self) -> None:
        """Submit again after a refusal, or after too many deaths."""
        self.refusal = None
        self._workers_failed = None
        self.worker_jobs.reset_failures()

    def count_busy_jobs(self) -> int:
        """Return how many active jobs have a task."""
        connected = _workers.by_job(self._scheduler)
        return sum(1 for job in self.worker_jobs.active if _workers.load(connected.get(job.id, ())).tasks)

    def remove(self, job: WorkerJob) -> None:
        """Cancel this job if it has no worker yet, and else retire it."""
        job.leaving = True
        if job.connected_at is None:
            self._cancel_soon(job)
        else:
            self._spawn(self._cancel_after_retirement(job))

    async def wait_for_round(self) -> None:
        """Wait until a round that begins after now has ended."""
        if not self._stopped:
            self._round_wanted.set()
            await self._next_round_done.wait()

    async def stop(self) -> None:
        """End both loops. The jobs stay as they are."""
        self._stopped = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._next_round_done.set()

    async def dismiss_workers(self) -> set[str]:
        """Stop, and tell the workers to exit. Return the jobs that will now end without a cancel."""
        await self.stop()
        jobs = self.worker_jobs.by_id.values()
        return await _closing.dismiss_workers(self._scheduler, jobs, self._arrivals, self._job_spec.processes)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        if task.cancelled():
            return
        error = task.exception()
        if isinstance(error, Exception):
            logger.error("The Dask cluster cannot manage its jobs", exc_info=error)
            self.refusal = error

    def _log(self, level: int, message: str) -> None:
        self._add_to_cluster_log(message)
        logger.log(level, "%s", message)

    def _cancel_soon(self, job: WorkerJob) -> None:
        self._ids_to_cancel.add(job.id)
        self._round_wanted.set()

    # The worker loop

    async def _worker_loop(self) -> None:
        while True:
            self._check_workers()
            await asyncio.sleep(_WORKER_CHECK_SECONDS)

    def _check_workers(self) -> None:
        now, jobs = time.monotonic(), self.worker_jobs
        connected = _workers.by_job(self._scheduler)
        for job in jobs.active:
            if job.id in connected or job.id in self._arrivals.job_ids:
                self._arrivals.job_ids.discard(job.id)
                jobs.mark_connected(job, now)
            if self._is_due_to_retire(job):
                jobs.mark_expired(job)
                self._log(logging.INFO, f"Job {job.id} is near its time limit")
                self._round_wanted.set()
                self._spawn(self._cancel_after_retirement(job))

        loads = {job_id: _workers.load(workers) for job_id, workers in connected.items()}
        for job in jobs.surplus(loads):
            self.remove(job)

        # This also finds the workers that connect, or restart, while their job leaves.
        for job_id, workers in connected.items():
            if job_id in jobs.by_id and jobs.by_id[job_id].leaving:
                self._retire(jobs.by_id[job_id], workers)

        if self.error and not jobs.active and not self._scheduler.workers:
            _workers.fail_waiting_tasks(self._scheduler, self.error)

    def _seconds_left(self, job: WorkerJob) -> float:
        if self._job_spec.time_limit is None or job.started_at is None:
            return math.inf
        return job.started_at + self._job_spec.time_limit - time.monotonic()

    def _is_due_to_retire(self, job: WorkerJob) -> bool:
        """A job that was slow to start still works for half of the time that it had left then."""
        if job.connected_at is None:
            return False
        seconds_served = time.monotonic() - job.connected_at
        return self._seconds_left(job) <= min(self._job_spec.retire_within, seconds_served)

    def _retire(self, job: WorkerJob, workers: list[WorkerState]) -> None:
        """Start to retire those of a job's workers that are not retiring yet."""
        new = [worker for worker in workers if worker not in self._retiring]
        if not new:
            return
        self._retiring = {worker for worker in self._retiring if worker.address in self._scheduler.workers}
        self._retiring.update(new)
        seconds = min(self._job_spec.retire_within, self._seconds_left(job)) * _RETIRING_SHARE
        self._log(logging.INFO, f"Retiring {', '.join(str(worker.name) for worker in new)}")
        _workers.stop_new_tasks(self._scheduler, new)
        self._spawn(_workers.retire(self._scheduler, new, seconds, self._expects_workers))

    def _expects_workers(self) -> bool:
        return self.worker_jobs.target > 0 and not self.error

    async def _cancel_after_retirement(self, job: WorkerJob) -> None:
        """Cancel a retired job that does not end by itself."""
        while job.id in _workers.by_job(self._scheduler):
            await asyncio.sleep(_ROUND_SECONDS)
        await asyncio.sleep(_EXIT_SECONDS)
        self._cancel_soon(job)

    # The job loop

    async def _job_loop(self) -> None:
        last_warning = None
        while True:
            self._round_wanted.clear()
            this_round_done, self._next_round_done = self._next_round_done, asyncio.Event()
            try:
                await self._round()
                last_warning = None
            except Exception as error:  # such as a locked journal: the next round tries again
                if isinstance(error, RuntimeError) and _PYTHON_EXITS in str(error):
                    return
                warning = f"Cannot manage the worker jobs for now: {error}"
                if warning != last_warning:
                    self._log(logging.WARNING, warning)
                last_warning = warning
            finally:
                this_round_done.set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ROUND_SECONDS):
                    await self._round_wanted.wait()

    async def _round(self) -> None:
        jobs = self.worker_jobs
        if not self._program_is_noted:
            await self._send_program()
        if jobs.by_id:
            snapshots = await asyncio.to_thread(self._job_client.snapshots, list(jobs.by_id))
            for job in list(jobs.by_id.values()):
                await self._update(job, snapshots.get(job.id))
        self._check_workers()
        if not self.refusal and (count := jobs.shortfall()):
            await self._submit(count)
        await self._send_cancels()
        # A wait is what tells of an expired login, or of answers that cannot be read.
        await asyncio.to_thread(self._job_client.wait, list(jobs.by_id), 0)

    async def _send_program(self) -> None:
        self._program_is_noted = True
        self._scheduler.worker_plugins[PLUGIN_NAME] = await asyncio.to_thread(self._program.plugin)

    async def _submit(self, count: int) -> None:
        await self._send_program()
        variables = await asyncio.to_thread(self._program.variables)
        spec = self._spec_to_submit.replace(env={**variables, **self._spec_to_submit.env})
        shown_as = self._job_spec.caption(self._scheduler.address)
        try:
            ids = await asyncio.to_thread(self._job_client.submit, spec, count, shown_as)
        except UnavailableError:
            raise  # no refusal: the next round tries again
        except AnybatchError as error:
            self.refusal = error
            self._log(logging.ERROR, f"The worker jobs were refused: {error}")
            return
        for job_id in ids:
            self.worker_jobs.add(job_id)
        if len(ids) == 1:
            self._log(logging.INFO, f"Submitted {ids[0]}")
        elif ids:
            self._log(logging.INFO, f"Submitted {ids[0]} to {ids[-1]}")

    async def _send_cancels(self) -> None:
        self._ids_to_cancel.intersection_update(self.worker_jobs.by_id)  # the others have ended
        ids = sorted(self._ids_to_cancel)
        if not ids:
            return
        try:
            await asyncio.to_thread(self._job_client.cancel, ids)
        except UnavailableError as error:  # the cancel is in the journal, and a later step delivers it
            self._log(logging.WARNING, f"The batch scheduler will be told later: {error}")
        self._log(logging.INFO, f"Cancelled {', '.join(ids)}")
        self._ids_to_cancel.difference_update(ids)  # more may have come meanwhile

    async def _update(self, job: WorkerJob, snapshot: Snapshot | None) -> None:
        """Bring the book up to date with what anybatch knows of a job."""
        if snapshot is None:  # `clean` has removed it
            del self.worker_jobs.by_id[job.id]
        elif snapshot.state.ended:
            if not job.leaving:
                await self._record_death(job, snapshot)
            del self.worker_jobs.by_id[job.id]
        elif snapshot.state in (State.RUNNING, State.SUSPENDED) or job.connected_at is not None:
            started_at = _monotonic_start(snapshot)
            if job.started_at is None or started_at < job.started_at:
                job.started_at = started_at
            if not job.leaving and self._workers_have_vanished(job):
                await self._record_death(job, snapshot)
                self._cancel_soon(job)

    def _workers_have_vanished(self, job: WorkerJob) -> bool:
        if job.last_seen_at is None:
            return False
        return time.monotonic() - job.last_seen_at > self._job_spec.death_timeout

    async def _record_death(self, job: WorkerJob, snapshot: Snapshot) -> None:
        jobs = self.worker_jobs
        was_exhausted = jobs.exhausted
        if job.failures_before >= jobs.replacements and not was_exhausted:
            # Before the death counts, so that `error` is there as soon as the replacements are used up.
            self._workers_failed = await asyncio.to_thread(
                _failure.workers_failed, snapshot, jobs.replacements
            )
        failures_before = jobs.failures
        jobs.mark_dead(job)
        is_news = jobs.failures > failures_before or job.stable  # unlike the rest of a dying array
        self._log(logging.WARNING if is_news else logging.INFO, f"Worker job {_failure.describe(snapshot)}")
        if jobs.exhausted and not was_exhausted:
            self._log(logging.ERROR, str(self._workers_failed))


def _monotonic_start(snapshot: Snapshot) -> float:
    """Return when a running job started. Its node's clock may be off, but that was between submit and now."""
    now = time.monotonic()
    if snapshot.started is None:
        return now
    age = datetime.now(UTC) - max(snapshot.started, snapshot.submitted)
    return now - max(0.0, age.total_seconds())
