"""One run of a file, however its jobs are run."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Protocol

from anybatch import State
from anybatch_farm._graph.task import Task
from anybatch_farm._run.plan import Plan
from anybatch_farm._run.results import End, Ends, output_object


class Runner(Protocol):
    """Runs the jobs of a graph."""

    def preview(self) -> tuple[Plan, str]:
        """Return the plan, and the text of what `start` would send."""

    def start(self) -> tuple[Plan, str]:
        """Submit. Return the plan, and a line about what was done."""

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
        plan: What it set out to do.
        total: The number of results that there will be.
        ended: The states of the results that have been given so far.
    """

    def __init__(self, runner: Runner, *, fail_fast: bool) -> None:
        self.runner = runner
        self.ended: Counter[State] = Counter()
        self._fail_fast = fail_fast
        self._cancelled = False
        self.plan, self.summary = runner.start()
        self.total = self.plan.size
        self._kept = iter(self.plan.kept)
        self._unreported = sorted(self.plan.ruled_out, key=lambda pair: pair[0].index)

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
        for task, earlier in self._kept:
            self.ended[State.SUCCEEDED] += 1
            yield task, output_object(task, End.of(earlier, kept=True))
        ends, self._unreported = self._unreported, []
        if self._fail_fast and any(end.info.state is not State.SUCCEEDED for _, end in ends):
            self.cancel()
        for task, end in ends:
            if not task.hidden:
                self.ended[end.info.state] += 1
                yield task, output_object(task, end)

    def next_results(self) -> Iterator[tuple[Task, dict[str, Any]]]:
        """Return the results at hand. If there are none, first wait a moment for some."""
        if not self._unreported and self.ended.total() >= len(self.plan.kept):
            self._unreported = self.runner.collect()
        return self.results_at_hand()
