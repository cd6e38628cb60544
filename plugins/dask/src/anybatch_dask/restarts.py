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

_MOST_DEATHS = 5
_VARIABLE = "ANYBATCH_DASK_TASK_MARK"  # the file by which a worker tells its nanny that it has had a task


class ForWorkers(WorkerPlugin):
    def setup(self, worker: Any) -> None:
        self._mark = os.environ.get(_VARIABLE)

    def transition(self, *_: Any, **__: Any) -> None:
        if self._mark:
            with contextlib.suppress(OSError):
                Path(self._mark).touch()
            self._mark = None


class ForNannies(NannyPlugin):
    def setup(self, nanny: Any) -> None:
        self._deaths = 0
        self._mark = Path(nanny.local_directory, f"had-a-task-{uuid.uuid4().hex}")
        nanny.env[_VARIABLE] = str(self._mark)
        # Dask has no hook for a worker's exit.
        self._restart, nanny._on_worker_exit = nanny._on_worker_exit, self._on_worker_exit

    def teardown(self, nanny: Any) -> None:
        nanny._on_worker_exit = self._restart
        self._take_mark()

    def _take_mark(self) -> bool:
        try:
            self._mark.unlink()
        except OSError:
            return False
        return True

    async def _on_worker_exit(self, code: int) -> None:
        had_a_task = self._take_mark()
        self._deaths = 0 if had_a_task or code == 0 else self._deaths + 1
        if self._deaths >= _MOST_DEATHS:
            how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
            message = f"anybatch: the worker died {self._deaths} times before its first task, last {how}"
            print(message, file=sys.stderr, flush=True)
            os._exit(1)  # a nanny that is closed exits with 0
        await self._restart(code)
