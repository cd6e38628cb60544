"""Checks that workers can run a group's jobs, and makes the workers' own rows."""

import os
import sys
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from anybatch._client import arguments
from anybatch._client.draft import Draft
from anybatch._client.resolve import Resolver
from anybatch._engine.cluster import Cluster
from anybatch._journal.groups import NewWorkers
from anybatch._model import checks, fields, workers
from anybatch._model.placement import BEFORE_POLICIES
from anybatch._model.request import decode_request
from anybatch._model.spec import JobSpec
from anybatch._model.workers import Workers
from anybatch.errors import RejectedError, SpecError

MOST_WORKERS = 10_000
_MOST_SLOTS = 4096


def plan_workers(
    count: int | None,
    slots: int | None,
    time: str | timedelta | None,
    python: str | os.PathLike[str] | None,
    pack: int | None,
    max_running: int | None,
    pool: str | None = None,
) -> Workers | None:
    """From the arguments of `submit_many`."""
    if count is None:
        given = {"slots": slots, "worker_time": time, "worker_python": python, "worker_pool": pool}
        if names := [name for name, value in given.items() if value is not None]:
            raise SpecError(f"{names[0]} is for workers: say how many, or leave it out")
        return None
    if arguments.pack(pack):
        raise SpecError("workers and pack are two ways to share the scheduler's jobs: choose one")
    if max_running is not None:
        raise SpecError(
            f"workers and their slots say how many jobs run at once: "
            f"leave out max_running, or the array's %{max_running}"
        )
    program = sys.executable if python is None else checks.path(python, "worker_python")
    return Workers(
        count=checks.whole(1, MOST_WORKERS)(count, "workers"),
        slots=1 if slots is None else checks.whole(1, _MOST_SLOTS)(slots, "slots"),
        seconds=None if time is None else int(fields.CHECKS["time"](time, "worker_time").total_seconds()),
        python=os.path.abspath(os.path.expanduser(program)) if "/" in program else program,
        pool=None if pool is None else fields.text(pool, "worker_pool"),
    )


def make(cluster: Cluster, group: Draft, wanted: Workers) -> NewWorkers | None:
    """The site's policies and limits see a worker as they see any job. Barriers alone need none."""
    if cluster.can_connect():
        cluster.check_workers()
    counts = Counter(request for request in group.requests if request is not None)
    if not counts:
        return None
    jobs = [(decode_request(request), count) for request, count in counts.items()]
    _require_one_place([asked for asked, _ in jobs])
    asked = wanted.first_request(jobs, cluster.config.limits)
    if cluster.can_connect() and "cpus" not in cluster.capabilities.resources and wanted.slots > 1:
        raise SpecError(f"the {cluster.name} backend cannot give a worker more CPUs: leave out slots")
    first_name = os.fsdecode(group.names[group.requests.index(next(iter(counts)))])
    spec = {"command": (wanted.python,), "name": f"workers-{first_name:.40}", "cwd": "/"}
    try:
        worker, request, _ = Resolver(cluster, use_defaults=False).resolve(JobSpec(**spec, **asked))
    except (SpecError, RejectedError) as error:
        raise type(error)(f"each worker, with {wanted.slots} of the largest job: {error}") from None
    assert request is not None
    count = wanted.needed_for(counts.total())
    placed = {name: value for name, value in worker.items() if name == BEFORE_POLICIES}
    submitted = fields.encode({**spec, **decode_request(request), **placed})
    return NewWorkers(count, wanted.encode(), os.fsencode(str(spec["name"])), submitted, request)


def _require_one_place(jobs: list[Mapping[str, Any]]) -> None:
    for name in workers.PLACE:
        concerned = [asked for asked in jobs if name != "gpu_type" or name in asked]
        if any(asked.get(name) != concerned[0].get(name) for asked in concerned):
            raise SpecError(
                f"all workers have one {name}, and these jobs differ in it: "
                "give them one, or submit them apart"
            )
