"""One run of a file, however its jobs are run."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from anybatch import State
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._run.results import End, output_object

Ends = list[tuple[Task, End]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """How a file is run.

    Attributes:
        label: Names the file from one run to the next.
        exclusive: The label names this set of jobs alone, so any open job under it is the file's.
    """

    label: str
    exclusive: bool = False
    resume: bool = False
    fail_fast: bool = False
    pack: int | None = None
    max_running: int | None = None


def label_for(name: str | None) -> str:
    """Return the journal's label for a file's jobs. Those with no file are known by the current folder."""
    if name is None:
        return f"farm in {os.getcwd()}"
    return f"farm {name}"


class Runner(Protocol):
    """Runs the jobs of a graph."""

    def preview(self) -> tuple[Ends, str]:
        """Return the jobs that could not run, and the text of what `start` would send."""

    def start(self) -> tuple[Ends, str]:
        """Submit. Return the jobs whose end is known already, and a line about what was done."""

    def collect(self) -> Ends:
        """Wait a moment, and return what has ended since the last call."""

    def counts(self) -> Counter[State]:
        """Count the states of the jobs that have not been returned yet."""

    def cancel(self) -> None:
        """Stop every open job. Their ends still come from `collect`."""

    def leave(self) -> str | None:
        """Stop following. Return a line about what becomes of the open jobs, if there are any."""


class Campaign:
    """Starts a runner, turns its ends into output objects, and counts them.

    Attributes:
        summary: A line about what the start did.
        total: The number of results that there will be.
        ended: The states of the results that have been given so far.
    """

    def __init__(self, graph: Graph, runner: Runner, *, fail_fast: bool) -> None:
        self.runner = runner
        self.total = sum(not task.hidden for task in graph.tasks)
        self.ended: Counter[State] = Counter()
        self._fail_fast = fail_fast
        self._cancelled = False
        self._unreported, self.summary = runner.start()
        self._unreported.sort(key=lambda pair: pair[0].index)

    @property
    def finished(self) -> bool:
        """Whether every result has been given."""
        return self.ended.total() == self.total

    def cancel(self) -> None:
        """Stop the open jobs, unless that has been done."""
        if not self._cancelled:
            self._cancelled = True
            self.runner.cancel()

    def results_at_hand(self) -> Iterator[tuple[Task, dict[str, Any]]]:
        """Yield each task that is known to have ended, with its output object. It does not wait."""
        ends, self._unreported = self._unreported, []
        if self._fail_fast and any(end.info.state is not State.SUCCEEDED for _, end in ends):
            self.cancel()
        for task, end in ends:
            if not task.hidden:
                self.ended[end.info.state] += 1
                yield task, output_object(task, end)

    def next_results(self) -> Iterator[tuple[Task, dict[str, Any]]]:
        """Return the results at hand. If there are none, first wait a moment for some."""
        if not self._unreported:
            self._unreported = self.runner.collect()
        return self.results_at_hand()
