"""Clusters on loopback, and waiting."""

from tests.waiting import waiter

from anybatch import Client
from anybatch_dask import Cluster

PATIENCE = 180
IDLE = ["bash", "-c", "exec sleep 600", "worker"]  # a job that runs and never connects


def local(cpus=16):
    return Client("local", config={"backends": {"local": {"cpus": cpus}}})


def make(n_workers=0, *, nanny=False, **options):
    """Without a nanny, a worker starts in half the time."""
    defaults = {"host": "127.0.0.1", "worker_args": [] if nanny else ["--no-nanny"]}
    return Cluster(n_workers, **{"client": options.pop("client", None) or local(), **defaults, **options})


until = waiter(PATIENCE, pause=0.1)


def states(cluster):
    return [job.status().state for job in cluster.jobs]


def open_jobs(cluster):
    return [job for job in cluster.jobs if not job.status().state.ended]


def connected(cluster):
    return sorted(worker.name for worker in list(cluster.scheduler.workers.values()))


def submissions(cluster):
    return len({job.group for job in cluster.jobs})
