"""Lets the workers of a closing cluster exit by themselves, quietly, so that their jobs succeed."""

# mypy: allow-untyped-calls

import asyncio
import time
from collections.abc import Callable, Collection

from distributed import Scheduler
from distributed.comm.core import Comm

from anybatch_dask import _workers
from anybatch_dask._worker_jobs import WorkerJob

_POLL_SECONDS = 0.05
_ARRIVAL_SECONDS = 5.0  # for the workers of jobs that are just starting
_HANG_UP_SECONDS = 3.0


async def dismiss_workers(
    scheduler: Scheduler, jobs: Collection[WorkerJob], arrivals: _workers.Arrivals, processes: int
) -> set[str]:
    """Drop all tasks, and tell the workers to exit. Return the jobs that will now end without a cancel."""

    def has_all_workers(job: WorkerJob) -> bool:
        return len(arrivals.names.get(job.id, ())) >= processes

    busy = [worker for worker in scheduler.workers.values() if worker.processing]
    if arrivals.names and not busy:  # jobs have shown that they can connect, and waiting keeps no task going
        started = [job for job in jobs if job.started_at is not None]
        expected = [job for job in started if not job.leaving or job.connected_at is not None]
        await _wait_until(lambda: all(map(has_all_workers, expected)), _ARRIVAL_SECONDS)

    _release_tasks(scheduler)
    for address in list(scheduler.workers):
        # The scheduler's own close would let a worker wait for its running tasks.
        scheduler.worker_send(address, {"op": "close", "executor_wait": False, "reason": "cluster-close"})
    complete = {job.id for job in jobs if has_all_workers(job)}

    # A scheduler that closes while it still reads from a worker prints a traceback.
    await _wait_until(lambda: not _worker_streams(scheduler), _HANG_UP_SECONDS)
    for stream in _worker_streams(scheduler):
        stream.abort()
    await _wait_until(lambda: not _worker_streams(scheduler), _HANG_UP_SECONDS)

    # Only a nanny can end a worker in the middle of a task.
    return complete - {_workers.job_id_of(worker.name) for worker in busy if not worker.nanny}


def _release_tasks(scheduler: Scheduler) -> None:
    """Or Dask would warn of the results that go with each worker, and compute them again on the others."""
    for client in list(scheduler.clients.values()):
        keys = [task.key for task in client.wants_what]
        scheduler.client_releases_keys(keys, client.client_key, f"anybatch-close-{time.time()}")


def _worker_streams(scheduler: Scheduler) -> list[Comm]:
    """Unlike `stream_comms`, this includes the workers that have been removed and are still closing."""
    return [comm for comm, operation in scheduler._comms.items() if operation == "register-worker"]


async def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
