"""Looks at and acts on the workers of the Dask scheduler. All of it runs in that scheduler's event loop."""

import asyncio
import contextlib
import pickle
import time
from collections.abc import Callable, Collection, Iterable

from distributed import Scheduler, SchedulerPlugin
from distributed.core import Status
from distributed.scheduler import WorkerState

from anybatch_dask._worker_jobs import Load

_POLL_SECONDS = 0.1
_HEARTBEAT_SECONDS = 1.0
_SECONDS_BEFORE_LOSS = 1.0  # `scale(0)` is often followed by `close`, and then no data is missed
_SHARE_FOR_TASKS = 0.75  # of a retirement; the rest is kept so that one long task does not cost the data


def job_id_of(worker_name: object) -> str:
    """Return the job in a worker's name: `k3f9x2.7`, or `k3f9x2.7-1` for one of several processes."""
    return str(worker_name).partition("-")[0]


def by_job(scheduler: Scheduler) -> dict[str, list[WorkerState]]:
    """Return the connected workers, by the id of their job."""
    workers: dict[str, list[WorkerState]] = {}
    for worker in scheduler.workers.values():
        workers.setdefault(job_id_of(worker.name), []).append(worker)
    return workers


class Arrivals(SchedulerPlugin):
    """Notes each worker that connects, since one can come and go between two looks.

    Attributes:
        job_ids: The jobs with an arrival that the scaler has not seen.
        names: The workers that each job has ever had.
    """

    def __init__(self) -> None:
        self.job_ids: set[str] = set()
        self.names: dict[str, set[object]] = {}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        if state := scheduler.workers.get(worker):
            job_id = job_id_of(state.name)
            self.job_ids.add(job_id)
            self.names.setdefault(job_id, set()).add(state.name)


def load(workers: Collection[WorkerState]) -> Load:
    """Return what these workers hold together."""
    return Load(
        tasks=sum(len(worker.processing) for worker in workers),
        bytes=sum(worker.nbytes for worker in workers),
    )


def stop_new_tasks(scheduler: Scheduler, workers: Iterable[WorkerState]) -> None:
    """Let these workers start no further task. `retire_workers` alone would abandon those that run."""
    for worker in workers:
        if worker.status is not Status.closing_gracefully:
            stimulus = f"anybatch-retire-{time.time()}"
            scheduler.handle_worker_status_change(Status.closing_gracefully, worker, stimulus)
            message = {"op": "worker-status-change", "status": worker.status.name, "stimulus_id": stimulus}
            scheduler.worker_send(worker.address, message)


async def retire(
    scheduler: Scheduler, workers: list[WorkerState], seconds: float, others_are_coming: Callable[[], bool]
) -> None:
    """Let these workers finish their running tasks and hand over their data. Close them after `seconds`."""
    began = time.time()
    task_deadline, deadline = began + seconds * _SHARE_FOR_TASKS, began + seconds

    def connected() -> list[WorkerState]:
        return [worker for worker in workers if scheduler.workers.get(worker.address) is worker]

    def may_be_running_a_task(worker: WorkerState) -> bool:
        # Only a heartbeat tells running tasks from waiting ones, so one must have come since we began.
        awaits_heartbeat = worker.last_seen < began + _HEARTBEAT_SECONDS
        return bool(worker.processing) and (bool(worker.executing) or awaits_heartbeat)

    stop_new_tasks(scheduler, connected())
    while any(may_be_running_a_task(worker) for worker in connected()) and time.time() < task_deadline:
        await asyncio.sleep(_POLL_SECONDS)

    while (remaining := connected()) and time.time() < deadline:
        if scheduler.running:  # so there is a worker to take the data
            addresses = [worker.address for worker in remaining]
            handover = asyncio.ensure_future(scheduler.retire_workers(addresses, close_workers=True))
            try:
                with contextlib.suppress(TimeoutError):  # it ends by itself once the workers are removed
                    await asyncio.wait_for(asyncio.shield(handover), deadline - time.time())
            except asyncio.CancelledError:  # the cluster closes
                handover.cancel()
                await asyncio.gather(handover, return_exceptions=True)
                raise
        else:
            may_be_wanted = others_are_coming() or time.time() < began + _SECONDS_BEFORE_LOSS
            if not (may_be_wanted and any(worker.has_what for worker in remaining)):
                break
        await asyncio.sleep(_POLL_SECONDS)

    for worker in connected():
        await scheduler.remove_worker(worker.address, expected=True, stimulus_id=f"anybatch-retired-{began}")


def fail_waiting_tasks(scheduler: Scheduler, error: Exception) -> None:
    """Give this error to every task that waits for a worker, and so to the tasks that depend on them."""
    stimulus = f"anybatch-no-workers-{time.time()}"
    for task in [*scheduler.queued, *scheduler.unrunnable]:
        if task.state in ("queued", "no-worker"):
            next_steps = scheduler.transition(
                task.key, "erred", exception=pickle.dumps(error), cause=task.key, stimulus_id=stimulus
            )
            scheduler.transitions(next_steps, stimulus)
