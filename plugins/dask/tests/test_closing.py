"""Scaling and closing as programs for dask-jobqueue do it."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from plugins.dask.tests.helpers import IDLE, PATIENCE, local, make, states, until

from anybatch import State

PROGRAM = """
import pathlib, sys, time, distributed
from plugins.dask.tests.helpers import make, until

def long_task(mark):
    mark.touch()
    time.sleep(600)

mark = pathlib.Path(sys.argv[1])
cluster = make(1, nanny=True, processes={processes})
client = distributed.Client(cluster)
kept = client.submit(abs, -1)
kept.result()
{ending}
"""


@pytest.mark.parametrize(
    ("processes", "ending"),
    [
        (1, "cluster.scale(0); cluster.close()"),
        (2, "client.close(); cluster.close()"),
        (1, "busy = client.submit(long_task, mark); until(mark.exists)"),
    ],
    ids=["scale to zero and close", "close a job of two", "exit during a task"],
)
def test_a_clean_close_is_quiet_and_its_jobs_succeed(tmp_path, processes, ending):
    argv = [sys.executable, "-c", PROGRAM.format(processes=processes, ending=ending), tmp_path / "mark"]
    ran = subprocess.run(
        argv, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    client = local()
    assert [info.state for info in client.wait(client.jobs(), PATIENCE)] == [State.SUCCEEDED]


def test_jobs_that_a_close_had_to_cancel_are_no_failures_in_a_report():
    with make(2, client=local(cpus=1), worker_command=IDLE, name="spare") as cluster:
        until(lambda: State.RUNNING in states(cluster))
    argv = [sys.executable, "-m", "anybatch", "report", "spare", "--json"]
    report = json.loads(subprocess.check_output(argv))
    assert (report["counts"], report["causes"], report["cpu_seconds_wasted"]) == ({"cancelled": 2}, [], 0)


def test_awaiting_the_cluster_waits_for_what_scale_asked():
    async def main():
        cluster = make(asynchronous=True, worker_command=IDLE)
        cluster.scale(1)
        async with cluster:
            assert len(cluster.workers) == 1
            for count in 2, 0, 3:
                cluster.scale(count)
                assert await cluster is cluster
                assert len(cluster.workers) == len(cluster.plan) == count

    asyncio.run(main())


def test_amounts_may_be_zero_or_fractions():
    with make(memory="1G", worker_command=IDLE) as cluster:
        for amount, workers in [
            ({"memory": 1.5 * 2**30}, 2),
            ({"memory": "0GB"}, 0),
            ({"n": 0.5}, 1),
            ({"memory": "0 B", "cores": 0, "n": None}, 0),
            ({"cores": 2.0}, 2),
        ]:
            cluster.scale(**amount)
            assert len(cluster.workers) == workers
        adaptive = cluster.adapt(minimum_memory="0GB", maximum_memory="2 GB")
        assert (adaptive.minimum, adaptive.maximum) == (0, 2)
