"""Runs each job of a file as a job of the scheduler. The journal is the only record."""

import warnings
from collections import Counter

from anybatch import AnybatchError, Client, Job, State
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._run import history, plan
from anybatch_farm._run.campaign import Ends, Options
from anybatch_farm._run.history import RESUME_HINT
from anybatch_farm._run.results import End

_COLLECT_SECONDS = 0.25  # at most; signals and the bar are seen to between two waits
_CLEANED_AWAY = End.unrun(State.LOST, "its record was removed by `anybatch clean`")


class Batch:
    """The `Runner` that submits a graph as one group, and watches its jobs."""

    def __init__(self, client: Client, graph: Graph, options: Options) -> None:
        self._client = client
        self._graph = graph
        self._options = options
        self._open: dict[Job, Task] = {}  # the jobs that `collect` has yet to return
        self._watch = client.watch()

    def preview(self) -> tuple[Ends, str]:
        options = self._options
        earlier = history.read(self._client, self._graph, options)
        planned = plan.make(self._client, self._graph, earlier, fail_fast=options.fail_fast)
        text = self._client.preview(
            planned.new.values(),
            max_running=options.max_running,
            pack=options.pack,
            indices=[task.index for task in planned.new],
        )
        return planned.ruled_out, f"# {planned}\n{text}"

    def start(self) -> tuple[Ends, str]:
        options = self._options
        self._watch.keep(options.label)  # a resumed start prints what earlier ones have made
        with history.starting(self._client, self._graph, options) as earlier:
            planned = plan.make(self._client, self._graph, earlier, fail_fast=options.fail_fast)
            jobs = self._client.submit_many(
                planned.new.values(),
                max_running=options.max_running,
                pack=options.pack,
                indices=[task.index for task in planned.new],
                label=options.label,
                keys=[task.key for task in planned.new],
            )
        self._open = {job: task for task, job in planned.rejoined.items()}
        self._open.update(zip(jobs, planned.new, strict=True))
        self._watch.add(list(self._open))
        self._cancel(planned.replaced)
        summary = str(planned)
        if jobs:
            summary = f"{jobs[0].group} on {self._client.backend}: {summary}"
        return planned.kept + planned.ruled_out, summary

    def collect(self) -> Ends:
        ended = self._watch.ended(_COLLECT_SECONDS)
        if not ended:
            self._warn_of_outage()
            return []
        ends = {snapshot.id: End.of(snapshot) for snapshot in self._client.snapshots(ended)}
        return [(self._open.pop(job), ends.get(job.id, _CLEANED_AWAY)) for job in ended]

    def counts(self) -> Counter[State]:
        return self._client.counts([job for job, task in self._open.items() if not task.hidden])

    def cancel(self) -> None:
        self._cancel(list(self._open))

    def leave(self) -> str | None:
        if all(task.hidden for task in self._open.values()):
            return None
        if self._client.detach():
            return f"the open jobs go on: {RESUME_HINT}"
        fix = f"{RESUME_HINT}, or run `anybatch wait --all`"
        return f"some jobs need a client, and this site forbids a keeper: {fix}"

    def _warn_of_outage(self) -> None:
        """The watch itself tells of the other problems. Python shows each text of a warning once."""
        oldest = next(iter(self._open))  # it stands for all, so a large file costs no more than a small one
        for problem in self._client.problems([oldest]):
            if problem.kind == "outage":
                warnings.warn(f"still waiting: {problem}", stacklevel=2)

    def _cancel(self, jobs: list[Job]) -> None:
        if not jobs:
            return
        try:
            self._client.cancel(jobs)
        except AnybatchError as error:
            message = f"the cancel is noted, and is sent once the scheduler answers: {error}"
            warnings.warn(message, stacklevel=2)
