"""Runs each job of a file as a job of the scheduler. The journal is the only record."""

import contextlib
import os
import time
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from anybatch import AnybatchError, Client, Job, JobSpec, Snapshot, SpecError, State
from anybatch_farm._campaign import Ends, Options, locked, rule_out
from anybatch_farm._graph import Graph, content
from anybatch_farm._results import End
from anybatch_farm._tasks import Task

_MOMENT = 0.25  # seconds
_INVALID = JobSpec(None)  # as a parent, so that its child is checked as one that waits
_OUTAGES = ("not sent yet: ", "its submit got no answer: ")
RESUME = "add --resume to rejoin them"


@dataclass(slots=True)
class _Plan:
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


class Batch:
    """A `Runner`."""

    def __init__(self, client: Client, graph: Graph, options: Options) -> None:
        self._client, self._graph, self._options = client, graph, options
        self._open: dict[str, tuple[Task, Job]] = {}
        self._overhead = 0.0

    def _history(self) -> dict[str, tuple[Snapshot, Job]]:
        """The latest job of each key. Refuses a start that would run open jobs twice."""
        options = self._options
        states = None if options.resume else [state for state in State if not state.ended]
        jobs = {job.id: job for job in self._client.jobs(label=options.label, state=states)}
        if jobs:
            self._client.poll()
        latest = {job.key: (job, jobs[job.id]) for job in self._client.snapshots(jobs.values()) if job.key}
        keys = {task.key for task in self._graph.tasks}
        contents = set(map(content, keys))
        related = any(content(key) in contents for key in latest)
        alive = [
            job
            for key, (job, _) in latest.items()
            if not job.state.ended and (options.exclusive or content(key) in contents)
        ]
        if alive and not (options.resume and related):
            groups = " ".join(dict.fromkeys(job.id.partition(".")[0] for job in alive))
            fix = RESUME if related else "they have other commands or another working folder: wait for them"
            raise SpecError(
                f"an earlier start still has {len(alive):,} open job{'s' * (len(alive) > 1)}: "
                f"{fix}, or run `anybatch cancel {groups}`"
            )
        if strays := [job.id for job in alive if content(job.key or "") not in contents]:
            message = f"{len(strays):,} open jobs, such as {strays[0]}, are not in the file now. They go on"
            warnings.warn(message, stacklevel=2)
        if options.resume and not related:
            warnings.warn("there is no earlier run of these jobs to resume, so all of them run", stacklevel=2)
        return latest if options.resume else {}

    def _plan(self) -> _Plan:
        plan, history, graph = _Plan(), self._history(), self._graph
        chosen = set()
        for task in graph.tasks:
            before, job = history.get(task.key, (None, None))
            if before and before.state is State.SUCCEEDED:
                plan.kept.append((task, End.of(before)))
            elif (
                before
                and job
                and not before.state.ended
                and not any(strict and parent in chosen for parent, strict in task.parents.items())
            ):
                plan.rejoined[task] = job
            else:
                chosen.add(task)
                continue
            history.pop(task.key, None)
        # An open job whose parents have changed since must not run beside its successor.
        outdated: dict[str, list[Job]] = {}
        for key, (before, job) in history.items():
            if not before.state.ended and key.split("-")[1]:
                outdated.setdefault(content(key), []).append(job)
        invalid: dict[Task, object] = {}
        for task in filter(chosen.__contains__, graph.tasks):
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
        invalid |= refusals(self._client, plan.new)
        plan.ruled_out = rule_out(graph, invalid, chosen, fail_fast=self._options.fail_fast)
        for task, _ in plan.ruled_out:
            plan.new.pop(task, None)
        return plan

    def preview(self) -> tuple[Ends, str]:
        """The jobs that could not run, and what `start` would send."""
        plan, options = self._plan(), self._options
        indices = [task.index for task in plan.new]
        sent = self._client.preview(
            plan.new.values(), max_running=options.max_running, pack=options.pack, indices=indices
        )
        return plan.ruled_out, f"# {plan}\n{sent}"

    def start(self) -> tuple[Ends, str]:
        options = self._options
        with locked(self._client.folder(options.label) / "start.lock"):
            plan = self._plan()
            jobs = self._client.submit_many(
                plan.new.values(),
                max_running=options.max_running,
                pack=options.pack,
                indices=[task.index for task in plan.new],
                label=options.label,
                keys=[task.key for task in plan.new],
            )
        pairs = [*plan.rejoined.items(), *zip(plan.new, jobs, strict=True)]
        self._open = {job.id: (task, job) for task, job in pairs}
        self._cancel(plan.replaced)
        group = f"{jobs[0].id.partition('.')[0]} on {self._client.backend}: " if jobs else ""
        return plan.kept + plan.ruled_out, f"{group}{plan}"

    def collect(self) -> Ends:
        # Each wait begins by looking at every open job, so a large file gets longer moments.
        ended: list[Job] = []
        moment = max(_MOMENT, 10 * self._overhead)
        began = time.thread_time()
        waiting = self._client.as_completed([job for _, job in self._open.values()], timeout=moment)
        self._overhead = 2 * (time.thread_time() - began)
        with contextlib.suppress(TimeoutError):
            for job in waiting:
                ended.append(job)
        if not ended:
            reason = next(iter(self._open.values()))[1].status().reason or ""
            if reason.startswith(_OUTAGES):
                warnings.warn(f"still waiting: {reason}", stacklevel=2)
        found = {job.id: End.of(job) for job in self._client.snapshots(ended)}
        gone = End.unrun(State.LOST, "its record was removed by `anybatch clean`")
        return [(self._open.pop(job.id)[0], found.get(job.id, gone)) for job in ended]

    def counts(self) -> Counter[State]:
        found = self._client.counts([job for task, job in self._open.values() if not task.hidden])
        counts: Counter[State] = Counter()
        for state, count in found.items():
            counts[State.RUNNING if state.ended else state] += count
        return counts

    def _cancel(self, jobs: list[Job]) -> None:
        try:
            if jobs:
                self._client.cancel(jobs)
        except AnybatchError as error:
            warnings.warn(
                f"the cancel is noted, and is sent once the scheduler answers: {error}", stacklevel=2
            )

    def cancel(self) -> None:
        self._cancel([job for _, job in self._open.values()])

    def leave(self) -> str | None:
        if not self._open:
            return None
        if self._client.detach():
            return f"the open jobs go on: {RESUME}"
        return (
            f"some jobs need a client, and this site forbids a keeper: {RESUME}, or run `anybatch wait --all`"
        )


def refusals(client: Client, specs: Mapping[Task, JobSpec]) -> dict[Task, object]:
    """Why the core would refuse each of these jobs, for those that it would."""
    found: dict[Task, object] = {}
    writers: dict[str, Task] = {}
    for task, resolved in zip(specs, client.resolve(specs.values()), strict=True):
        if isinstance(resolved, AnybatchError):
            found[task] = resolved
            continue
        for stream in (resolved.stdout, resolved.stderr):
            if stream and not any(part in stream for part in ("{id}", "{index}")):
                path = os.path.join(resolved.cwd or "", stream.replace("{name}", resolved.name or "{name}"))
                path = os.path.normpath(path)
                if path != os.devnull and "{name}" not in path and writers.setdefault(path, task) is not task:
                    found[task] = f"{writers[path].where} writes {path} too: give each job a file of its own"
    return found
