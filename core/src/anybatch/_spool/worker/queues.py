"""One queue of a batch: jobs that need much the same, with parents before their children.

Workers draw **tickets**: each appends a byte to one file, and the new length names a slot. So they seldom try
the same claim, however many they are. A ticket is only a hint, and the claim decides. One can be drawn twice,
as on NFS, or lost with its worker, so a worker with no more tickets to draw also **surveys** the claims.
"""

from __future__ import annotations

import itertools
import os
import random
from collections import deque
from collections.abc import Iterator

from . import parents
from .task import SHARD, Batch, Task, TaskReader

TICKETS = "tickets"
CLAIMED = "claimed"  # one byte: how many of the queue's shards are known to have no free claim

_FEW_HELD = 16  # a worker that holds more jobs back draws on only if it sees one ahead that can run
_MOST_LOOKS = 64  # at parents, or at other workers' jobs, in one go
_MANY_PARENTS = 8
_MOST_SHARDS = 255


class Queue:
    """One worker's view of it.

    Attributes:
        left: How many of its jobs had not started, at the last survey.
    """

    def __init__(self, batch: Batch, number: int, reader: TaskReader) -> None:
        self._batch = batch
        self._reader = reader
        self._start, self._stop, self.need = batch.queues[number]
        self._tickets = f"{batch.folder}/{TICKETS}.{number}"
        self._claimed = f"{batch.folder}/{CLAIMED}.{number}"
        self._head = self._start  # no ticket before this slot is left
        self._draws = True
        self._draw_until = 0  # whatever has to be held back
        self._held: dict[str, list[int]] = {}  # by the claim that they wait for
        self._held_count = 0
        self._released: deque[int] = deque()
        self._stolen: list[int] = []
        self._last_stolen: int | None = None
        self._joins: dict[int, Task] = {}  # those with many parents, so that each is read once
        self.left = self._stop - self._start

    @property
    def is_dry(self) -> bool:
        """Whether `next_task` has nothing to give before the next look or survey."""
        return not (self._released or self._stolen or (self._draws and self._head < self._stop))

    def next_task(self) -> Task | None:
        """A job that is likely to be free. Its parents may not have ended."""
        if self._released:
            return self._task(self._released.popleft())
        if self._draws and self._head < self._stop:
            slot = self._draw()
            if slot < self._stop:
                return self._task(slot)
        self._last_stolen = self._stolen.pop() if self._stolen else None
        return None if self._last_stolen is None else self._task(self._last_stolen)

    def _task(self, slot: int) -> Task:
        task = self._joins.get(slot) or self._reader.read(self._batch, slot)
        if task.parents and sum(run[2] for run in task.parents) > _MANY_PARENTS:
            self._joins[slot] = task
        return task

    def _draw(self) -> int:
        file = os.open(self._tickets, os.O_WRONLY | os.O_APPEND)  # opening it makes NFS look again
        try:
            os.write(file, b".")
            slot = self._start + os.lseek(file, 0, os.SEEK_CUR) - 1
        finally:
            os.close(file)
        self._head = max(self._head, slot + 1)
        if slot % SHARD == 0 and slot < self._stop:  # so that the surveys at the end have little to read
            next(self._free_slots(slot - SHARD), None)
        return slot

    def hold(self, task: Task, waits_for: str) -> None:
        """Come back to this job once that claim's has ended."""
        self._held.setdefault(waits_for, []).append(task.slot)
        self._held_count += 1
        if self._held_count >= _FEW_HELD and self._head >= self._draw_until:
            self._draws = False

    def release(self, claim: str) -> None:
        """The job of this claim has ended."""
        if slots := self._held.pop(claim, None):
            self._released.extend(slots)
            self._held_count -= len(slots)
            self._draws = self._draws or self._held_count < _FEW_HELD

    def was_taken(self, task: Task, *, by_us: bool) -> None:
        self._joins.pop(task.slot, None)
        # It was free at the survey, so another worker is at the same jobs, and looks again before it leaves.
        if not by_us and task.slot == self._last_stolen:
            self._stolen.clear()

    def look_at_parents(self) -> None:
        """Release the jobs whose parents other workers have ended."""
        for claim in list(itertools.islice(self._held, _MOST_LOOKS)):
            if parents.is_open(claim):
                self._held[claim] = self._held.pop(claim)  # to the back
            else:
                self.release(claim)
        if not self._draws:
            self._look_ahead()

    def _look_ahead(self) -> None:
        self._head = max(self._head, self._start + os.stat(self._tickets).st_size)
        for power in range(max(0, self._stop - self._head).bit_length()):
            slot = self._head + 2**power - 1
            if self._can_go(slot):
                self._draws, self._draw_until = True, slot + 1
                return

    def _can_go(self, slot: int) -> bool:
        obstacle = parents.find_obstacle(self._task(slot))
        return not (obstacle and obstacle.waits_for)

    def survey(self, at_least: int) -> None:
        """Find jobs that can run, and that another worker holds or has lost. Look at so many, or more."""
        head = min(self._head, self._stop)
        free = list(self._free_slots(head))
        self.left = len(free) + self._stop - head
        half = max(at_least, _MOST_LOOKS // 2)
        chosen = free[:half] + random.sample(free[half:], min(half, len(free[half:])))
        self._stolen = [slot for slot in chosen if self._can_go(slot)]
        self._last_stolen = None
        random.shuffle(self._stolen)

    def _free_slots(self, stop: int) -> Iterator[int]:
        """Those before this one whose claims are free."""
        with open(self._claimed, "rb") as file:
            known = file.read(1)[0]
        first_shard = self._start // SHARD
        for shard in range(first_shard + known, -(-stop // SHARD)):
            slots = range(max(shard * SHARD, self._start), min((shard + 1) * SHARD, self._stop))
            taken = set(os.listdir(f"{self._batch.folder}/{shard}"))
            free = [slot for slot in slots if str(slot) not in taken]
            if not free and shard == first_shard + known and known < _MOST_SHARDS:
                known += 1
                with open(self._claimed, "r+b") as marker:
                    marker.write(bytes([known]))
            yield from (slot for slot in free if slot < stop)
