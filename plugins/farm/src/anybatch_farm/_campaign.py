"""One run of a file, however its jobs are run."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from anybatch import State
from anybatch_farm._graph import Graph
from anybatch_farm._results import End, result
from anybatch_farm._tasks import Task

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


class Runner(Protocol):
    """Runs the jobs of a graph."""

    def preview(self) -> tuple[Ends, str]:
        """The jobs that could not run, and what `start` would send."""

    def start(self) -> tuple[Ends, str]:
        """Submit. Returns what is settled already, and a line about what was done."""

    def collect(self) -> Ends:
        """Wait a moment, and return what has ended since."""

    def counts(self) -> Counter[State]:
        """The states of the jobs that have not been returned yet."""

    def cancel(self) -> None:
        """Stop every open job. Their ends still come from `collect`."""

    def leave(self) -> str | None:
        """Stop following. Returns what becomes of open jobs, if there are any."""


class Campaign:
    """Turns a runner's ends into results, and counts them."""

    def __init__(self, graph: Graph, runner: Runner, *, fail_fast: bool) -> None:
        self.runner = runner
        self.total = sum(not task.hidden for task in graph.tasks)
        self.ended: Counter[State] = Counter()
        self._fail_fast = fail_fast
        self._cancelled = False
        self._ready, self.summary = runner.start()
        self._ready.sort(key=lambda pair: pair[0].index)

    @property
    def finished(self) -> bool:
        """Whether every result has been given."""
        return self.ended.total() == self.total

    def cancel(self) -> None:
        """Stop the open jobs."""
        if not self._cancelled:
            self._cancelled = True
            self.runner.cancel()

    def settled(self) -> Iterator[tuple[Task, dict[str, Any]]]:
        """The results that are at hand."""
        ready, self._ready = self._ready, []
        if self._fail_fast and any(end.info.state is not State.SUCCEEDED for _, end in ready):
            self.cancel()
        for task, end in ready:
            if not task.hidden:
                self.ended[end.info.state] += 1
                yield task, result(task, end)

    def advance(self) -> Iterator[tuple[Task, dict[str, Any]]]:
        """The results at hand, or else those of the next moment."""
        self._ready = self._ready or self.runner.collect()
        return self.settled()
