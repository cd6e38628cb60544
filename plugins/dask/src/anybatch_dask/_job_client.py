"""A cluster's calls to anybatch. All of them block, so the event loop makes them in a thread."""

import contextlib
import logging
import shutil
import threading
import uuid
from collections.abc import Collection, Iterable

from anybatch import AnybatchError, Caption, Client, Job, JobSpec, Snapshot, SpecError, Watch
from anybatch_dask import _credentials, _failure

logger = logging.getLogger("anybatch.dask")

_LOG_BYTES = 64_000
_EXIT_SECONDS = 15.0  # for a job to end by itself once its workers are told to


class JobClient:
    """Submits, looks at and cancels the jobs of one cluster.

    Attributes:
        folder: The cluster's private folder in the spool.
        jobs: Every job so far, by id. It is replaced and never changed, so any thread can iterate over it.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._label = f"dask-{uuid.uuid4().hex}"
        self._watch: Watch | None = client.watch()
        self._watch.keep(self._label)  # a cluster with no workers still needs its keys
        self.folder = client.folder(self._label)
        self.jobs: dict[str, Job] = {}
        self._submit_lock = threading.Lock()
        self._closed = False

    def submit(self, spec: JobSpec, count: int, shown_as: str) -> list[str]:
        """Submit this many copies as one array, and return their ids. After `close` it submits none."""
        with self._submit_lock:
            if self._closed:
                return []
            jobs = self._client.submit_many(
                [spec] * count, label=self._label, captions=[Caption(command=shown_as)] * count
            )
            self.jobs = self.jobs | {job.id: job for job in jobs}
        return [job.id for job in jobs]

    def snapshots(self, ids: Iterable[str]) -> dict[str, Snapshot]:
        """Return these jobs as they are now. One that `clean` has removed is left out."""
        return {snapshot.id: snapshot for snapshot in self._client.snapshots(self._by_id(ids))}

    def cancel(self, ids: Iterable[str]) -> None:
        """Cancel these jobs."""
        self._client.cancel(self._by_id(ids))

    def wait(self, ids: Iterable[str], seconds: float) -> None:
        """Wait up to this long for these jobs to end. Raises `ConfigError` if the user is denied access."""
        with contextlib.suppress(TimeoutError, SpecError):  # the second is for a job that `clean` has removed
            self._client.wait(self._by_id(ids), seconds)

    def logs(self) -> dict[str, str]:
        """Return the end of each job's output, by id, for the jobs that have any."""
        logs = {}
        for job_id, snapshot in self.snapshots(self.jobs).items():
            if log := _failure.log_tail(snapshot, _LOG_BYTES):
                logs[job_id] = log
        return logs

    def close(self, wait_seconds: float = 0, exiting: Collection[str] = ()) -> None:
        """Submit no more, end every job, wait a while for them to go, and delete the keys.

        Args:
            exiting: These jobs are about to end by themselves, and are cancelled only if they do not.
        """
        with self._submit_lock:
            self._closed = True
        try:
            open_ids = [job.id for job in self.snapshots(self.jobs).values() if not job.state.ended]
            self.cancel(job_id for job_id in open_ids if job_id not in exiting)
            if spared := [job_id for job_id in open_ids if job_id in exiting]:
                try:
                    self.wait(spared, _EXIT_SECONDS)
                finally:
                    self.cancel(spared)
            self.wait(open_ids, wait_seconds)
        except AnybatchError as error:
            logger.warning("The worker jobs cannot be cancelled now; the next client will do it: %s", error)
            with contextlib.suppress(AnybatchError):
                self._client.detach()
        finally:
            self._watch = None
            # `clean` removes the folder with its jobs. If there were none, that is left to us.
            shutil.rmtree(self.folder / _credentials.FOLDER if self.jobs else self.folder, ignore_errors=True)

    def _by_id(self, ids: Iterable[str]) -> list[Job]:
        return [self.jobs[job_id] for job_id in ids]
