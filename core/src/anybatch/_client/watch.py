"""A lasting wait, to which jobs can be added."""

import math
import time

from anybatch._client import arguments, in_use, waiting
from anybatch._client.arguments import Jobs
from anybatch._client.context import Context
from anybatch._client.job import Job, jobs_for
from anybatch._client.selection import Selection
from anybatch._engine.problems import Problem
from anybatch._journal import spans
from anybatch._model import fields

__all__ = ["Problem", "Watch"]


class Watch:
    """Reports each of its jobs once, when it has ended. `Client.watch` makes one. It is thread-safe.

    Its work grows with the jobs that end, and not with those that are open. So a program that submits while
    it waits keeps one watch, and does not call `as_completed` again and again. `len(watch)` counts the jobs
    that it has yet to report. `clean` spares the jobs that it was given for as long as the watch exists.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._waiter = waiting.Waiter(context)
        self._given: dict[int, Job] = {}

    def __len__(self) -> int:
        return len(self._waiter)

    def add(self, jobs: Jobs) -> None:
        """Watch these jobs too. One that has ended already is reported at once."""
        if isinstance(jobs, Selection):  # it may be a million, which need no `Job` until they end
            self._waiter.add(arguments.keys(self._context, jobs))
            return
        by_key = arguments.by_key(self._context, jobs)
        self._given.update(by_key)
        self._waiter.add(by_key)

    def keep(self, label: str) -> None:
        """Have `clean` spare all jobs with this label too, and their `Client.folder`."""
        self._context.journal.open()  # makes the folder for the lock
        self._waiter.keeping.add([in_use.lock_of_label(fields.text(label, "label"))])

    def ended(self, timeout: float | None = None) -> list[Job]:
        """Wait for a job to end, and return all that have since the last call, in that order.

        It returns none once `timeout` seconds have passed, or if nothing is watched. It warns and raises as
        `Client.as_completed` does, and no end is lost if it raises.
        """
        deadline = waiting.deadline_after(timeout)
        pks = self._waiter.take_ended()
        while self._waiter and not pks:
            self._waiter.advance(deadline)
            pks = self._waiter.take_ended()
            if time.monotonic() >= deadline:
                break
        return self._jobs_for(pks)

    def _jobs_for(self, pks: list[int]) -> list[Job]:
        selected = [pk for pk in pks if pk not in self._given]
        if selected:
            self._given.update((job._pk, job) for job in jobs_for(self._context, selected))
        return [self._given.pop(pk) for pk in pks if pk in self._given]

    # For the commands, which draw between steps and have their own words for problems. Not in the manual.

    def step(self, deadline: float = math.inf) -> bool:
        """Pause, but not past this monotonic time, and take one step. True if the journal has changed."""
        return self._waiter.step(deadline)

    def take_ended(self) -> Selection:
        """The jobs that have ended since the last call, with no step."""
        pks = self._waiter.take_ended()
        for pk in pks:
            self._given.pop(pk, None)
        return Selection(self._context, spans.of(pks))

    def let_go_of(self, jobs: Selection) -> None:
        """`clean` may have the groups of these jobs."""
        for group in self._context.journal.jobs.group_keys(jobs._pks()):
            self._waiter.keeping.discard(group)

    def open_count(self) -> int:
        """How many had not ended at the last step."""
        return self._waiter.open_count()

    def open_jobs(self) -> Selection:
        """Those jobs."""
        return Selection(self._context, spans.of(self._waiter.open_jobs()))

    def problems(self) -> list[Problem]:
        """What keeps those waiting. Raises `ConfigError` if waiting cannot help."""
        return [delay.problem() for delay in self._waiter.delays()]
