"""What a cluster does to the Dask scheduler, which runs in its own event loop."""

import asyncio
import contextlib
import pickle
import time
from collections.abc import Callable, Iterable

from distributed import Scheduler, SchedulerPlugin
from distributed.core import Status
from distributed.scheduler import WorkerState

_STEP_SECONDS = 0.1
_HEARTBEAT_SECONDS = 1.0


def job_id(worker: object) -> str:
    """The job in a worker's name: `k3f9x2.7`, or `k3f9x2.7-1` for one of several processes."""
    return str(worker).partition("-")[0]


def by_job(scheduler: Scheduler) -> dict[str, list[WorkerState]]:
    found: dict[str, list[WorkerState]] = {}
    for worker in scheduler.workers.values():
        found.setdefault(job_id(worker.name), []).append(worker)
    return found


class Arrivals(SchedulerPlugin):
    """Notes the job of each worker that connects, since one can come and go between two looks."""

    def __init__(self) -> None:
        self.jobs: set[str] = set()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        if state := scheduler.workers.get(worker):
            self.jobs.add(job_id(state.name))


def load(workers: Iterable[WorkerState]) -> tuple[int, int]:
    """The tasks and the bytes that these workers have."""
    pairs = [(len(worker.processing), worker.nbytes) for worker in workers]
    return sum(tasks for tasks, _ in pairs), sum(size for _, size in pairs)


def stop_feeding(scheduler: Scheduler, workers: Iterable[WorkerState]) -> None:
    """Let these workers start no further task. `retire_workers` alone would abandon those that run."""
    for worker in workers:
        if worker.status is not Status.closing_gracefully:
            stimulus = f"anybatch-retire-{time.time()}"
            scheduler.handle_worker_status_change(Status.closing_gracefully, worker, stimulus)
            message = {"op": "worker-status-change", "status": worker.status.name, "stimulus_id": stimulus}
            scheduler.worker_send(worker.address, message)


async def retire(
    scheduler: Scheduler, workers: list[WorkerState], seconds: float, heirs_coming: Callable[[], bool]
) -> None:
    """Let these workers finish their running tasks and hand over their data. Close them in any case."""
    began = time.time()

    def present() -> list[WorkerState]:
        return [worker for worker in workers if scheduler.workers.get(worker.address) is worker]

    def busy(worker: WorkerState) -> bool:  # only a heartbeat tells running tasks from waiting ones
        return bool(worker.processing and (worker.executing or worker.last_seen < began + _HEARTBEAT_SECONDS))

    stop_feeding(scheduler, present())
    # Tasks get the first three quarters of the time, so that one long task does not cost the data.
    while any(map(busy, present())) and time.time() < began + seconds * 0.75:
        await asyncio.sleep(_STEP_SECONDS)
    while (left := present()) and time.time() < began + seconds:
        if scheduler.running:
            moving = asyncio.ensure_future(
                scheduler.retire_workers([w.address for w in left], close_workers=True)
            )
            with contextlib.suppress(TimeoutError):  # it ends by itself once the workers are removed
                await asyncio.wait_for(asyncio.shield(moving), began + seconds - time.time())
        elif not heirs_coming() or not any(worker.has_what for worker in left):
            break
        await asyncio.sleep(_STEP_SECONDS)
    for worker in present():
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
