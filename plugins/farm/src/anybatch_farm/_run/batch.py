"""Submits the jobs of a file, and watches them. The journal is the only record."""

import itertools
import warnings
from collections import Counter

from anybatch import AnybatchError, Caption, Client, Job, Receipt, State
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._run import history, plan
from anybatch_farm._run.history import RESUME_HINT, History
from anybatch_farm._run.options import Options
from anybatch_farm._run.plan import Plan
from anybatch_farm._run.results import End, Ends

_COLLECT_SECONDS = 0.25  # at most; signals and the bar are seen to between two waits
_CLEANED_AWAY = End.unrun(State.LOST, "its record was removed by `anybatch clean`")


def _caption(task: Task) -> Caption:
    return Caption(task.tag, task.shown, task.hidden)


class Batch:
    """A graph as one group of jobs."""

    def __init__(self, client: Client, graph: Graph, options: Options) -> None:
        self._client = client
        self._graph = graph
        self._options = options
        self._open: dict[Job, Task] = {}  # the jobs that `collect` has yet to return
        self._watch = client.watch()
        self._history: History | None = None
        self._told_of_change = False

    def preview(self) -> tuple[Plan, str]:
        """Return the plan, and the text of what `start` would send."""
        options = self._options
        earlier = history.read(self._client, self._graph, options, writable=False)
        planned = plan.make(self._client, self._graph, earlier, options)
        text = self._client.preview(
            planned.new.values(),
            indices=[task.index for task in planned.new],
            captions=map(_caption, planned.new),
            **options.sharing(),
        )
        return planned, text

    def start(self) -> tuple[Plan, str]:
        """Submit. Return the plan, and a line about what was done."""
        options = self._options
        self._watch.keep(options.label)  # a resumed start prints what earlier ones have made
        with history.starting(self._client, self._graph, options) as earlier:
            self._history = earlier
            planned = plan.make(self._client, self._graph, earlier, options)
            self._cancel(planned.outdated)
            replaced = (earlier.matches.tries.get(task) for task in planned.new)
            jobs = self._client.submit_many(
                planned.new.values(),
                indices=[task.index for task in planned.new],
                label=options.label,
                keys=earlier.keys_for(planned.new),
                captions=map(_caption, planned.new),
                replaces=(each if isinstance(each, Receipt) else None for each in replaced),
                receipts=True,
                **options.sharing(),
            )
            self._open = {job: task for task, job in planned.rejoined.items()}
            self._open.update(zip(jobs, planned.new, strict=True))
            id = self._unite(planned)
        self._watch.add(list(self._open))
        return planned, f"{id} on {self._client.backend}: {planned}" if id else str(planned)

    def _unite(self, planned: Plan) -> str | None:
        """Give the farm one id over all its starts, which stands for the jobs that its file has now."""
        kept = (job for _, earlier in planned.kept if (job := earlier.job))
        is_whole = not (self._options.limited or self._options.only or planned.ruled_out)
        return self._client.unite(itertools.chain(kept, self._open), drop_others=is_whole)

    def collect(self) -> Ends:
        """Wait a moment, and return what has ended since the last call."""
        ended = self._watch.ended(_COLLECT_SECONDS)
        if not ended:
            self._warn_of_outage()
            return []
        receipts = {receipt.id: receipt for receipt in self._client.receipts(ended)}
        pairs = [(self._open.pop(job), receipts.get(job.id)) for job in ended]
        self._seal([(task, receipt) for task, receipt in pairs if receipt and not task.hidden])
        return [(task, End.of(receipt) if receipt else _CLEANED_AWAY) for task, receipt in pairs]

    def _seal(self, ended: list[tuple[Task, Receipt]]) -> None:
        """Note the files of the jobs that have succeeded, before anybody changes them."""
        assert self._history
        self._history.matches.tries.update(ended)
        self._history.files.look_anew()
        for task, receipt in ended:
            if receipt.state is State.SUCCEEDED:
                change = self._history.files.change(task, receipt, just_ended=True)
                if change and change.startswith("input") and not self._told_of_change:
                    self._told_of_change = True
                    message = f"{self._graph.title(task)}: {change} while it ran, so --resume runs it again"
                    warnings.warn(message, stacklevel=2)
        self._history.ledger.flush()

    def counts(self) -> Counter[State]:
        """Count the states of the jobs that have not been returned yet."""
        return self._client.counts([job for job, task in self._open.items() if not task.hidden])

    def cancel(self) -> None:
        """Stop every open job. Their ends still come from `collect`."""
        self._cancel(list(self._open))

    def leave(self) -> str | None:
        """Stop following. Return a line about what becomes of the open jobs, if there are any."""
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
