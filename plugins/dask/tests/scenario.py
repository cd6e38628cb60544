"""One computation on a real scheduler, while the cluster grows, loses a job and shrinks."""

import subprocess
import time

import dask.array
import distributed
import numpy as np
from plugins.dask.tests.helpers import PATIENCE, connected, make, open_jobs, until

from anybatch import Client


def client_for(backend, options=None, **config):
    scheduler = {"poll_interval": "2s", "grace": "10s"}
    return Client(backend, config={"scheduler": scheduler, "backends": {backend: options or {}}, **config})


def run(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def compute_while_scaling(client, *, cancel, queue, **options):
    """`cancel` and `queue` are the scheduler's own commands. Returns the job that was cancelled."""

    def doubled(block):
        time.sleep(0.05)
        return block * 2

    numbers = np.arange(400 * 400).reshape(400, 400) % 1009
    with (
        make(client=client, memory="2G", time="10m", **options) as cluster,
        distributed.Client(cluster) as user,
    ):
        x = dask.array.from_array(numbers, chunks=100).map_blocks(doubled, dtype=numbers.dtype).persist()
        assert not cluster.jobs

        cluster.scale(4)
        cluster.wait_for_workers(4, PATIENCE)
        assert connected(cluster) == [job.id for job in cluster.jobs]
        assert len({job.native_id.replace("_", ".").partition(".")[0] for job in cluster.jobs}) == 1
        distributed.wait(x, PATIENCE)

        fullest = max(list(cluster.scheduler.workers.values()), key=lambda worker: worker.nbytes)
        victim = cluster.job_of(fullest.name)
        product = user.compute(x @ x.T)
        run(cancel, victim.native_id)
        assert (product.result(PATIENCE) == 4 * numbers @ numbers.T).all()
        until(lambda: len(cluster.jobs) == 5 and len(connected(cluster)) == 4)
        assert victim.id not in connected(cluster)

        sums = user.compute((x + x.T).map_blocks(doubled, dtype=numbers.dtype).sum(axis=0))
        cluster.scale(1)
        until(lambda: len(open_jobs(cluster)) == 1)
        assert (sums.result(PATIENCE) == 4 * (numbers + numbers.T).sum(axis=0)).all()
        assert x.sum().compute() == 2 * numbers.sum()
        assert len(connected(cluster)) == 1 and len(cluster.jobs) == 5

    client.wait(client.jobs(), PATIENCE)
    assert client.jobs() == cluster.jobs
    ours = {job.native_id.replace("_", ".").partition(".")[0] for job in cluster.jobs}
    until(lambda: not ours & {line.split()[0] for line in run(*queue).splitlines() if line.strip()})
    return victim
