"""Files of jobs, from Python."""

import os
from collections.abc import Generator, Iterable, Mapping
from typing import Any

from anybatch import Client, JobSpec, SpecError
from anybatch_farm import _tasks
from anybatch_farm._batch import Batch
from anybatch_farm._campaign import Campaign, Options
from anybatch_farm._graph import Graph


def nameless() -> str:
    """The label of jobs that come from no file."""
    return f"farm in {os.getcwd()}"


def run(
    jobs: Iterable[Mapping[str, Any]],
    client: Client | None = None,
    *,
    label: str | None = None,
    resume: bool = False,
    fail_fast: bool = False,
    pack: int | None = None,
    max_running: int | None = None,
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
        resume: Keep what succeeded, rejoin what is open, and run the rest.
        fail_fast: Cancel the open jobs once one has not succeeded.
        pack: Run this many in turn in each of the scheduler's jobs.
        max_running: Run at most this many at once.
        defaults: Fields of `JobSpec`, for the jobs that do not set them.
    """
    if isinstance(jobs, Mapping | str | bytes | os.PathLike):
        raise SpecError('run takes a list of dicts, such as [{"cmd": "make all"}]')
    for name in sorted({"command", *_tasks.KINDS} & set(defaults)):
        raise SpecError(f"{name} cannot be a default: set it in each job")
    JobSpec(None, **defaults)
    defaults = {name: value for name, value in defaults.items() if value is not None}
    graph = Graph.of(_tasks.from_items(enumerate(jobs, 1)), defaults)
    options = Options(
        label=nameless() if label is None else f"farm {label}",
        exclusive=label is not None,
        resume=resume,
        fail_fast=fail_fast,
        pack=pack,
        max_running=max_running,
    )
    results = _follow(Campaign(graph, Batch(client or Client(), graph, options), fail_fast=fail_fast))
    next(results)
    return results


def _follow(campaign: Campaign) -> Generator[dict[str, Any], None, None]:
    try:
        yield {}  # taken by `run`, so that closing always reaches the end of this block
        while not campaign.finished:
            for _, result in campaign.advance():
                yield result
    finally:
        campaign.runner.leave()
