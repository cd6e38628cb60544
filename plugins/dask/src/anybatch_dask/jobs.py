"""A cluster's calls to anybatch. All of them block, so the event loop makes them in a thread."""

import contextlib
import logging
import os
import shutil
import threading
import uuid
from collections.abc import Sequence

from anybatch import AnybatchError, Client, Job, JobSpec, Snapshot, SpecError
from anybatch_dask import credentials, failure

logger = logging.getLogger("anybatch.dask")


class Jobs:
    """Every job that one cluster has submitted."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.label = f"dask-{uuid.uuid4().hex}"
        self.folder = client.folder(self.label)
        self.all: dict[str, Job] = {}
        self._submitting = threading.Lock()
        self._closed = False
        self._pid = os.getpid()

    def submit(self, spec: JobSpec, count: int) -> list[str]:
        with self._submitting:
            if self._closed:
                return []
            jobs = self.client.submit_many([spec] * count, label=self.label)
            self.all = self.all | {job.id: job for job in jobs}
        return [job.id for job in jobs]

    def look(self, ids: Sequence[str]) -> dict[str, Snapshot]:
        """These jobs now. One that `clean` has removed is left out."""
        return {job.id: job for job in self.client.snapshots([self.all[id] for id in ids])}

    def cancel(self, ids: Sequence[str]) -> None:
        self.client.cancel([self.all[id] for id in ids])

    def logs(self) -> dict[str, str]:
        jobs = self.look(list(self.all))
        return {id: log for id, job in jobs.items() if (log := failure.log_of(job, 64_000))}

    def close(self, patience: float = 0) -> None:
        """Submit no more, cancel every job, delete the keys, and wait a while for the jobs to go."""
        if os.getpid() != self._pid:  # a forked child is exiting
            return
        with self._submitting:
            self._closed = True
        try:
            jobs = [self.all[id] for id, job in self.look(list(self.all)).items() if not job.state.ended]
            self.client.cancel(jobs)
            with contextlib.suppress(TimeoutError, SpecError):
                self.client.wait(jobs, patience)
        except AnybatchError as error:
            logger.warning("The worker jobs cannot be cancelled now; the next client will do it: %s", error)
            with contextlib.suppress(AnybatchError):
                self.client.detach()
        finally:
            shutil.rmtree(self.folder / credentials.FOLDER if self.all else self.folder, ignore_errors=True)
