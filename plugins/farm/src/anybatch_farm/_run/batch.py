"""Runs each job of a file as a job of the scheduler. The journal is the only record."""

import contextlib
import time
import warnings
from collections import Counter

from anybatch import AnybatchError, Client, Job, State
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._run import history
from anybatch_farm._run.campaign import Ends, Options
from anybatch_farm._run.history import RESUME_HINT
from anybatch_farm._run.plan import make as make_plan
from anybatch_farm._run.results import End

_MOMENT = 0.25  # seconds
_OUTAGES = ("not sent yet: ", "its submit got no answer: ")


class Batch:
    """A `Runner`."""

    def __init__(self, client: Client, graph: Graph, options: Options) -> None:
        self._client, self._graph, self._options = client, graph, options
        self._open: dict[str, tuple[Task, Job]] = {}
        self._overhead = 0.0

    def preview(self) -> tuple[Ends, str]:
        options = self._options
        earlier = history.read(self._client, self._graph, options)
        plan = make_plan(self._client, self._graph, earlier, fail_fast=options.fail_fast)
        indices = [task.index for task in plan.new]
        sent = self._client.preview(
            plan.new.values(), max_running=options.max_running, pack=options.pack, indices=indices
        )
        return plan.ruled_out, f"# {plan}\n{sent}"

    def start(self) -> tuple[Ends, str]:
        options = self._options
        with history.starting(self._client, self._graph, options) as earlier:
            plan = make_plan(self._client, self._graph, earlier, fail_fast=options.fail_fast)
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
        return self._client.counts([job for task, job in self._open.values() if not task.hidden])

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
        if all(task.hidden for task, _ in self._open.values()):
            return None
        if self._client.detach():
            return f"the open jobs go on: {RESUME_HINT}"
        fix = f"{RESUME_HINT}, or run `anybatch wait --all`"
        return f"some jobs need a client, and this site forbids a keeper: {fix}"
