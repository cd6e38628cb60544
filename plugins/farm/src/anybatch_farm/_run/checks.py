"""Finds the jobs that cannot be submitted, and those that they keep from running."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from anybatch import AnybatchError, Client, JobSpec, SpecError, State
from anybatch_farm._graph.task import Task
from anybatch_farm._run.results import End, Ends
from anybatch_farm._run.workers import Place, Workers

_PER_JOB_PLACEHOLDERS = ("{id}", "{index}", "{name}")


def refused(
    client: Client, specs: Mapping[Task, JobSpec], defaults: Mapping[str, Any], workers: Workers | None
) -> dict[Task, AnybatchError]:
    """Return the error of each task that is refused, fits no worker, or finds its output taken."""
    if workers:
        place = Place(client, defaults)
        resolutions = client.resolve(specs.values(), workers=workers.count, worker_time=workers.time)
    else:
        place, resolutions = None, client.resolve(specs.values())
    invalid: dict[Task, AnybatchError] = {}
    writers: dict[str, Task] = {}
    for task, resolved in zip(specs, resolutions, strict=True):
        if isinstance(resolved, AnybatchError):
            invalid[task] = resolved
            continue
        try:
            if place:
                place.admit(task, resolved)
            _reserve_streams(task, resolved, writers)
        except AnybatchError as error:
            invalid[task] = error
    return invalid


def _reserve_streams(task: Task, spec: JobSpec, writers: dict[str, Task]) -> None:
    """Enter the task in `writers` for its stdout and stderr. Raises `SpecError` if another writes there."""
    for path in (spec.stdout, spec.stderr):
        if not path:
            continue
        if spec.name:
            path = path.replace("{name}", spec.name)
        if any(placeholder in path for placeholder in _PER_JOB_PLACEHOLDERS):
            continue
        path = os.path.normpath(os.path.join(spec.cwd or "", path))
        if path == os.devnull:
            continue
        writer = writers.setdefault(path, task)
        if writer is not task:
            raise SpecError(f"{writer.where} writes {path} too: give each job a file of its own")


def rule_out(invalid: Mapping[Task, AnybatchError], to_run: Iterable[Task], *, fail_fast: bool) -> Ends:
    """Return the ends of the invalid jobs, and of those that they keep from running."""
    if not invalid:
        return []
    ends = [(task, End.invalid(task, error)) for task, error in invalid.items()]
    reasons = {task: f"{task.where} is no valid job" for task in invalid}
    first_reason = next(iter(reasons.values()))
    for task in to_run:
        if task in invalid:
            continue
        reason = next((reasons[parent] for parent in task.parents if parent in reasons), None)
        if reason is None and fail_fast:
            reason = f"--fail-fast, and {first_reason}"
        if reason is not None:
            reasons[task] = reason
            ends.append((task, End.unrun(State.SKIPPED, reason)))
    return ends
