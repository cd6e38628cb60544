"""Files of jobs, from Python."""

import os
from collections.abc import Generator, Iterable, Mapping
from typing import Any

from anybatch import Client, JobSpec, SpecError
from anybatch_farm._graph.graph import Graph
from anybatch_farm._input.fields import DEPENDENCY_KEYS
from anybatch_farm._input.items import tasks_from_items
from anybatch_farm._run.batch import Batch
from anybatch_farm._run.campaign import Campaign
from anybatch_farm._run.options import Options, label_for
from anybatch_farm._run.workers import divide


def run(
    jobs: Iterable[Mapping[str, Any]],
    client: Client | None = None,
    *,
    label: str | None = None,
    resume: bool = False,
    only: str | Iterable[str] = (),
    force: str | Iterable[str] = (),
    fail_fast: bool = False,
    pack: int | None = None,
    max_running: int | None = None,
    workers: int | None = None,
    slots: int | None = None,
    worker_python: str | None = None,
    **defaults: Any,
) -> Generator[dict[str, Any], None, None]:
    """Submit these jobs at once, and yield each with its `result` as it ends.

    A job that is not valid comes back with `result["error"]`. A cycle or an unknown parent raises
    `SpecError` and submits nothing. Closing the generator early cancels nothing.

    Args:
        jobs: Dicts like the lines of a job file, such as `{"cmd": "make", "memory": "4G"}`.
        client: The default is `Client()`.
        label: Stands for the file's name, by which `resume` finds the earlier run. The default is the
            current folder.
        resume: Keep what is up to date, rejoin what is open, and run the rest.
        only: Take just the jobs with these names or numbers, and what they need.
        force: Resume, but run these again with their descendants.
        fail_fast: Cancel the open jobs once one has not succeeded.
        pack: Run this many in turn in each of the scheduler's jobs.
        max_running: Run at most this many at once.
        workers: Run them all in this many of the scheduler's jobs. `time` is then the limit of those.
        slots: Each worker has room for this many of the largest job.
        worker_python: The Python that the nodes run the workers with.
        defaults: Fields of `JobSpec`, for the jobs that do not set them.
    """
    if isinstance(jobs, Mapping | str | bytes | os.PathLike):
        raise SpecError('run takes a list of dicts, such as [{"cmd": "make all"}]')
    for name in (*DEPENDENCY_KEYS, "command"):
        if name in defaults:
            raise SpecError(f"{name} cannot be a default: set it in each job")
    JobSpec(None, **defaults)  # a bad default raises here, and does not make every job invalid
    defaults = {name: value for name, value in defaults.items() if value is not None}
    graph = Graph.of(tasks_from_items(enumerate(jobs, 1)), defaults)
    wanted, graph = divide(graph, workers, slots, worker_python)
    options = Options(
        label=label_for(label),
        exclusive=label is not None,
        resume=resume or bool(force),
        only=_texts(only),
        force=_texts(force),
        fail_fast=fail_fast,
        pack=pack,
        max_running=max_running,
        workers=wanted,
    )
    client = client or Client()
    if client.remote:
        raise SpecError(f"run cannot work on a remote: use `anybatch farm --remote {client.remote}`")
    batch = Batch(client, graph, options)
    results = _results(Campaign(batch, fail_fast=fail_fast))
    next(results)
    return results


def _texts(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str(text) for text in given]


def _results(campaign: Campaign) -> Generator[dict[str, Any], None, None]:
    try:
        # `run` takes this first value. Closing a generator that has not started would skip the `finally`.
        yield {}
        while not campaign.finished:
            for _, output in campaign.next_results():
                yield output
    finally:
        campaign.batch.leave()
