"""One run of a file."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from anybatch import State
from anybatch_farm._graph.task import Task
from anybatch_farm._run.batch import Batch
from anybatch_farm._run.results import End, output_object


class Campaign:
    """Starts a batch, turns its ends into output objects, and counts them.

    Attributes:
        summary: A line about what the start did.
        plan: What it set out to do.
        total: The number of results that there will be.
        ended: The states of the results that have been given so far.
    """

    def __init__(self, batch: Batch, *, fail_fast: bool) -> None:
        self.batch = batch
        self.ended: Counter[State] = Counter()
        self._fail_fast = fail_fast
        self._cancelled = False
        self.plan, self.summary = batch.start()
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
            self.batch.cancel()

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
            self._unreported = self.batch.collect()
        return self.results_at_hand()
