"""A nanny restarts its worker, but not for ever in silence."""

import os

import distributed
import pytest
from plugins.dask.tests.helpers import PATIENCE, make, states, until

from anybatch import State
from anybatch_dask import WorkersFailedError


def test_a_worker_whose_memory_cannot_hold_python_fails_its_job():
    options = {"worker_args": ["--memory-limit", "20MB"], "replacements": 0, "death_timeout": "10m"}
    with make(1, **options) as cluster, distributed.Client(cluster) as dask:
        error = dask.submit(abs, -1, resources={"never": 1}).exception(PATIENCE)
        assert isinstance(error, WorkersFailedError)
        assert (error.info.state, error.info.exit_code) == (State.FAILED, 1)
        assert "memory budget" in error.log
        assert "died 5 times before its first task" in error.log


def test_a_task_that_kills_its_workers_does_not_cost_the_job():
    options = {"nanny": True, "scheduler_options": {"allowed_failures": 4}}
    with make(1, **options) as cluster, distributed.Client(cluster) as dask:
        dask.wait_for_workers(1, PATIENCE)  # and for its nanny, which gives up if the first start fails
        until(lambda: "running" in dask.run(lambda dask_worker: dask_worker.status.name, nanny=True).values())
        with pytest.raises(distributed.KilledWorker):
            dask.submit(os._exit, 1).result(PATIENCE)
        assert dask.submit(abs, -1).result(PATIENCE) == 1
        assert states(cluster) == [State.RUNNING]
