"""Ends a job whose nanny would restart a dying worker for ever, so that the cluster sees it fail.

A worker that has had a task does not count: Dask blames the task, and the job is worth keeping.

Workers and nannies run the text of this file, so it must not import anybatch.
"""

import contextlib
import os
import sys
import uuid
from pathlib import Path
from typing import Any

from distributed import NannyPlugin, WorkerPlugin

_MAX_DEATHS_IN_A_ROW = 5
# It names the file that a worker creates to tell its nanny that it has had a task.
_MARKER_VARIABLE = "ANYBATCH_DASK_TASK_MARK"


class ForWorkers(WorkerPlugin):
    """Creates the marker file at the worker's first task."""

    def setup(self, worker: Any) -> None:
        self._marker = os.environ.get(_MARKER_VARIABLE)

    def transition(self, *_: Any, **__: Any) -> None:
        if self._marker:
            with contextlib.suppress(OSError):
                Path(self._marker).touch()
            self._marker = None


class ForNannies(NannyPlugin):
    """Counts the deaths that left no marker file, and exits after too many in a row."""

    def setup(self, nanny: Any) -> None:
        self._deaths = 0
        self._marker = Path(nanny.local_directory, f"had-a-task-{uuid.uuid4().hex}")
        nanny.env[_MARKER_VARIABLE] = str(self._marker)
        # Dask has no hook for a worker's exit, so we wrap the nanny's own method.
        self._restart = nanny._on_worker_exit
        nanny._on_worker_exit = self._on_worker_exit

    def teardown(self, nanny: Any) -> None:
        nanny._on_worker_exit = self._restart
        self._remove_marker()

    def _remove_marker(self) -> bool:
        """Return True if it was there."""
        try:
            self._marker.unlink()
        except OSError:
            return False
        return True

    async def _on_worker_exit(self, code: int) -> None:
        had_a_task = self._remove_marker()
        self._deaths = 0 if had_a_task or code == 0 else self._deaths + 1
        if self._deaths >= _MAX_DEATHS_IN_A_ROW:
            how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
            message = f"anybatch: the worker died {self._deaths} times before its first task, last {how}"
            print(message, file=sys.stderr, flush=True)
            os._exit(1)  # a nanny that is closed exits with 0
        await self._restart(code)
