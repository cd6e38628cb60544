"""Decides, for each job of a file, whether it is kept, rejoined, run or ruled out."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from anybatch import AnybatchError, Client, Job, JobSpec, SpecError, State
from anybatch_farm._campaign import Ends
from anybatch_farm._graph import Graph, content
from anybatch_farm._history import History
from anybatch_farm._results import End
from anybatch_farm._tasks import Task

_INVALID = JobSpec(None)  # as a parent, so that its child is checked as one that waits

Check = Callable[[Task, JobSpec], None]
"""Is shown each job with its defaults filled in, and raises `SpecError` to rule it out."""


@dataclass(slots=True)
class Plan:
    """`replaced` are open jobs whose parents have changed. Their successors in `new` wait for them."""

    kept: Ends = field(default_factory=list)
    ruled_out: Ends = field(default_factory=list)
    rejoined: dict[Task, Job] = field(default_factory=dict)
    new: dict[Task, JobSpec] = field(default_factory=dict)
    replaced: list[Job] = field(default_factory=list)

    def __str__(self) -> str:
        counts = {
            "to run": sum(not task.hidden for task in self.new),
            "rejoined": sum(not task.hidden for task in self.rejoined),
            "done before": sum(not task.hidden for task, _ in self.kept),
            "invalid or skipped": sum(not task.hidden for task, _ in self.ruled_out),
        }
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "no jobs"


def make(
    client: Client, graph: Graph, history: History, *, fail_fast: bool, check: Check | None = None
) -> Plan:
    """It submits nothing."""
    plan, unclaimed = Plan(), dict(history.open)
    chosen: dict[Task, None] = {}
    for task in graph.tasks:
        if task.key in history.done:
            plan.kept.append((task, history.done[task.key]))
        elif task.key in unclaimed and not any(p in chosen for p, strict in task.parents.items() if strict):
            plan.rejoined[task] = unclaimed.pop(task.key)
        else:
            chosen[task] = None
    awaited = {parent for task in chosen for parent in task.parents}
    chosen = {task: None for task in chosen if task in awaited or not task.hidden}
    outdated: dict[str, list[Job]] = {}
    for key, job in unclaimed.items():
        outdated.setdefault(content(key), []).append(job)
    invalid: dict[Task, object] = {}
    for task in chosen:
        parents: dict[bool, list[Job | JobSpec]] = {True: [], False: []}
        for parent, strict in task.parents.items():
            if parent in chosen or parent in plan.rejoined:
                parents[strict].append(plan.new.get(parent) or plan.rejoined.get(parent) or _INVALID)
        if old := outdated.get(content(task.key)):
            plan.replaced.append(old.pop())
            parents[False].append(plan.replaced[-1])
        try:
            plan.new[task] = graph.spec(task, parents[True], parents[False])
        except SpecError as error:
            invalid[task] = error
    writers: dict[str, Task] = {}
    for task, resolved in zip(plan.new, client.resolve(plan.new.values()), strict=True):
        try:
            if isinstance(resolved, AnybatchError):
                raise resolved
            if check:
                check(task, resolved)
            _claim_streams(task, resolved, writers)
        except AnybatchError as error:
            invalid[task] = error
    plan.ruled_out = _rule_out(invalid, list(chosen), fail_fast=fail_fast)
    for task, _ in plan.ruled_out:
        plan.new.pop(task, None)
    return plan


def _claim_streams(task: Task, spec: JobSpec, writers: dict[str, Task]) -> None:
    for stream in (spec.stdout, spec.stderr):
        path = (stream or "").replace("{name}", spec.name or "{name}")
        if path and not any(part in path for part in ("{id}", "{index}", "{name}")):
            path = os.path.normpath(os.path.join(spec.cwd or "", path))
            if path != os.devnull and writers.setdefault(path, task) is not task:
                raise SpecError(f"{writers[path].where} writes {path} too: give each job a file of its own")


def _rule_out(invalid: dict[Task, object], chosen: list[Task], *, fail_fast: bool) -> Ends:
    """The ends of the invalid jobs, and of those that they keep from running."""
    causes = {task: f"{task.where} is no valid job" for task in invalid}
    if not causes:
        return []
    everything = f"--fail-fast, and {next(iter(causes.values()))}" if fail_fast else None
    for task in chosen:
        cause = next((causes[parent] for parent in task.parents if parent in causes), everything)
        if cause and task not in causes:
            causes[task] = cause
    return [
        (task, End.invalid(task, invalid[task]) if task in invalid else End.unrun(State.SKIPPED, cause))
        for task, cause in causes.items()
    ]
