"""Decides, for each job of a file, whether it is kept, rejoined, run or ruled out."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from anybatch import AnybatchError, Client, Job, JobSpec, SpecError, State
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.keys import content_of
from anybatch_farm._graph.task import Task
from anybatch_farm._run.campaign import Ends
from anybatch_farm._run.history import History
from anybatch_farm._run.results import End

# Stands in for a parent that has no valid spec, so that its child is still checked as a job that waits.
_INVALID_PARENT = JobSpec(None)
_PER_JOB_PLACEHOLDERS = ("{id}", "{index}", "{name}")

Check = Callable[[Task, JobSpec], None]
"""Is shown each job with its defaults filled in, and raises `SpecError` to rule it out."""


@dataclass(slots=True)
class Plan:
    """What a start will do.

    Attributes:
        kept: The jobs that succeeded in an earlier start.
        ruled_out: The invalid jobs, and those that they keep from running.
        rejoined: The open jobs of an earlier start.
        new: The jobs to submit.
        replaced: Open jobs to cancel, since their parents have changed. Their successors wait for them.
    """

    kept: Ends = field(default_factory=list)
    ruled_out: Ends = field(default_factory=list)
    rejoined: dict[Task, Job] = field(default_factory=dict)
    new: dict[Task, JobSpec] = field(default_factory=dict)
    replaced: list[Job] = field(default_factory=list)

    def __str__(self) -> str:
        groups: dict[str, Iterable[Task]] = {
            "to run": self.new,
            "rejoined": self.rejoined,
            "done before": (task for task, _ in self.kept),
            "invalid or skipped": (task for task, _ in self.ruled_out),
        }
        parts = []
        for what, tasks in groups.items():
            if count := sum(not task.hidden for task in tasks):
                parts.append(f"{count:,} {what}")
        return ", ".join(parts) or "no jobs"


def make(
    client: Client, graph: Graph, history: History, *, fail_fast: bool, check: Check | None = None
) -> Plan:
    """Plan a start. It submits nothing."""
    plan = Plan()
    to_run = _keep_and_rejoin(plan, graph, history)
    invalid = _make_specs(plan, graph, history, to_run)
    invalid |= _check_specs(client, plan.new, check)
    plan.ruled_out = _rule_out(invalid, to_run, fail_fast=fail_fast)
    for task, _ in plan.ruled_out:
        plan.new.pop(task, None)
    return plan


def _keep_and_rejoin(plan: Plan, graph: Graph, history: History) -> list[Task]:
    """Fill in `plan.kept` and `plan.rejoined`. Return the tasks that have to run, parents first."""
    to_run: set[Task] = set()
    for task in graph.tasks:
        if task.key in history.done:
            plan.kept.append((task, history.done[task.key]))
        elif task.key in history.open and not _needs_success_of_any(task, to_run):
            plan.rejoined[task] = history.open[task.key]
        else:
            to_run.add(task)
    awaited = {parent for task in to_run for parent in task.parents}
    needless_barriers = {task for task in to_run if task.hidden and task not in awaited}
    to_run -= needless_barriers
    return [task for task in graph.tasks if task in to_run]


def _needs_success_of_any(task: Task, others: set[Task]) -> bool:
    return any(must_succeed and parent in others for parent, must_succeed in task.parents.items())


def _make_specs(plan: Plan, graph: Graph, history: History, to_run: list[Task]) -> dict[Task, AnybatchError]:
    """Fill in `plan.new` and `plan.replaced`. Return the error of each task that has no valid spec."""
    rejoined_keys = {task.key for task in plan.rejoined}
    outdated: dict[str, list[Job]] = {}
    for key, job in history.open.items():
        if key not in rejoined_keys:
            outdated.setdefault(content_of(key), []).append(job)

    invalid: dict[Task, AnybatchError] = {}
    for task in to_run:
        after: list[Job | JobSpec] = []
        after_any: list[Job | JobSpec] = []
        for parent, must_succeed in task.parents.items():
            waits_for = after if must_succeed else after_any
            if parent in plan.new:
                waits_for.append(plan.new[parent])
            elif parent in plan.rejoined:
                waits_for.append(plan.rejoined[parent])
            elif parent in invalid:
                waits_for.append(_INVALID_PARENT)
        if predecessors := outdated.get(content_of(task.key)):
            predecessor = predecessors.pop()
            plan.replaced.append(predecessor)
            after_any.append(predecessor)  # so that the two never run at once
        try:
            plan.new[task] = graph.spec(task, after, after_any)
        except SpecError as error:
            invalid[task] = error
    return invalid


def _check_specs(
    client: Client, specs: Mapping[Task, JobSpec], check: Check | None
) -> dict[Task, AnybatchError]:
    """Return the error of each task that the core, a policy or `check` refuses, or whose output is taken."""
    invalid: dict[Task, AnybatchError] = {}
    writers: dict[str, Task] = {}
    for task, resolved in zip(specs, client.resolve(specs.values()), strict=True):
        if isinstance(resolved, AnybatchError):
            invalid[task] = resolved
            continue
        try:
            if check:
                check(task, resolved)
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


def _rule_out(invalid: Mapping[Task, AnybatchError], to_run: list[Task], *, fail_fast: bool) -> Ends:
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
