"""The jobs of a group that have yet to start, as one worker finds them in the group's log of batches."""

from __future__ import annotations

import os
import time

from . import claims, parents
from .queues import Queue
from .room import Room
from .task import SHARD, Batch, Task, TaskReader

_MOST_TURNS = 200  # jobs that cannot run, before those that do are seen to again
_LOOK_SECONDS = 1.0  # between looks at parents while there is other work


class Backlog:
    """Hands out claimed jobs.

    Args:
        start_line: What follows the time on a claim's first line.

    Attributes:
        has_more: The last call of `take` found nothing to run, but another may.
    """

    def __init__(self, folder: str, start_line: str, events: claims.Events) -> None:
        self._folder = folder
        self._start_line = start_line
        self._events = events
        self._reader = TaskReader()
        self._next_entry = 0
        self._queues: list[Queue] = []
        self._next_look = 0.0
        self.has_more = False

    def take(self, room: Room) -> Task | None:
        """Claim the next job that fits, if one can run."""
        if time.monotonic() >= self._next_look:
            self._look(room)
        self.has_more = False
        turns = 0
        for queue in self._queues:
            while not queue.is_dry and room.fits(queue.need) and (task := queue.next_task()):
                if self._claim(queue, task):
                    return task
                turns += 1
                if turns >= _MOST_TURNS:
                    self.has_more = True
                    return None
        return None

    def _claim(self, queue: Queue, task: Task) -> bool:
        """Returns whether it is this worker's to run."""
        obstacle = parents.find_obstacle(task)
        if obstacle and obstacle.waits_for:
            queue.hold(task, obstacle.waits_for)
            return False
        text = obstacle.claim_text if obstacle else f"start {claims.now()} {self._start_line}"
        if not obstacle and not task.words:  # a barrier
            text += claims.end_lines(0, claims.now(), (), ["ok"])
        is_ours = claims.take(task.claim, text)
        queue.was_taken(task, by_us=is_ours)
        if not is_ours:
            return False
        self._events.add(task)
        if obstacle or not task.words:
            self.has_more = True
            self.ended(task)
            return False
        return True

    def ended(self, task: Task) -> None:
        """This worker has ended that job, so its children need no look at its claim."""
        for queue in self._queues:
            queue.release(task.claim)

    def _look(self, room: Room) -> None:
        """At what is new: batches, and the ends of parents."""
        while target := self._log_entry():
            self._next_entry += 1
            if batch := Batch.read(target):
                self._queues += [Queue(batch, number, self._reader) for number in range(len(batch.queues))]
        for queue in self._queues:
            if room.could_fit(queue.need):
                queue.look_at_parents()
        self._next_look = time.monotonic() + _LOOK_SECONDS

    def _log_entry(self) -> str | None:
        """The folder of the next batch: see ../batch_log.py."""
        number = self._next_entry
        folder = f"{self._folder}/batches.{number // SHARD}" if number >= SHARD else self._folder
        try:
            return os.path.normpath(os.path.join(folder, os.readlink(f"{folder}/batch.{number}")))
        except FileNotFoundError:
            return None

    def survey(self, room: Room, at_least: int) -> int:
        """Look everywhere for work. Returns how many jobs are left that this worker could run."""
        self._look(room)
        suitable = [queue for queue in self._queues if room.could_fit(queue.need)]
        for queue in suitable:
            if room.fits(queue.need):
                queue.survey(at_least)
        self._queues = [queue for queue in self._queues if queue.left]
        return sum(queue.left for queue in suitable)
