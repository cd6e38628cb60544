"""Which element waits, runs or has ended, and which starts next. No I/O.

All change goes through `Schedule.apply`, so replaying the stored events restores the same state.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from anybatch_local._protocol import BLOCKED, ENDED, HELD, READY, RUNNING, Limits, Result, Submission
from anybatch_local._supervisor.events import Event

_WHOLE_BATCH = -1  # in place of a child's index

# A mark's bits are a 1, the batch's random bytes, and the element's index. That fits a resource limit.
_MARK_RANDOM_BYTES = 5
_MARK_INDEX_BITS = 20


def new_first_mark() -> int:
    """Return the mark for a lane, or for element 0 of a batch. It is random, so other queues have others."""
    batch_bits = int.from_bytes(b"\x01" + os.urandom(_MARK_RANDOM_BYTES))
    return batch_bits << _MARK_INDEX_BITS


class Rank(NamedTuple):
    """An element's place in line. The least starts first."""

    negated_priority: int
    batch_number: int
    position: int  # its index in the batch


class Shape(NamedTuple):
    """What one element needs while it runs."""

    cpus: int
    memory: int
    gpus: int
    devices: tuple[str, ...]  # the GPUs to choose from


class Array:
    """A submitted batch and the state of its elements."""

    def __init__(self, number: int, first_mark: int, submission: Submission) -> None:
        self.number = number
        self.first_mark = first_mark
        self.submission = submission
        self.token = submission["token"]
        self.size = submission["size"]
        self.shape = Shape(
            submission["cpus"],
            submission["memory"],
            submission.get("gpus", 0),
            tuple(submission.get("devices", ())),
        )
        self.states = bytearray([BLOCKED]) * self.size
        self.results: dict[int, Result] = {}
        self.priorities: dict[int, int] = {}  # those that were changed after the submit
        self.gpus: dict[int, list[str]] = {}  # those of each running element
        self.running = 0
        self.open_parents = 0  # those that the whole batch waits for
        self.awaiting_own_parent: set[int] = set()  # elements of a paired batch
        self.throttled: list[Rank] = []  # a heap of ready elements, set aside because of `max_running`

    @property
    def finished(self) -> bool:
        return len(self.results) == self.size

    @property
    def at_throttle(self) -> bool:
        """Whether as many elements run as may."""
        return self.running >= (self.submission["max_running"] or self.size)

    def is_open(self, index: int) -> bool:
        """Return True if there is such an element and it has not ended."""
        return index < self.size and self.states[index] != ENDED

    def is_waiting(self, index: int) -> bool:
        return self.states[index] in (READY, BLOCKED, HELD)

    def mark(self, index: int) -> int:
        """Return the number by which the element's processes are known."""
        return self.first_mark + index

    def rank(self, index: int) -> Rank:
        priority = self.priorities.get(index, self.submission["priority"])
        return Rank(-priority, self.number, index)


class Schedule:
    """The queue. Starting or ending an element costs the logarithm of its length."""

    def __init__(self) -> None:
        self.limits = Limits(cpus=1, memory=0, kill_wait=5.0, affinity=[])  # until the first submission
        self.last_number = 0
        self.arrays: dict[str, Array] = {}  # by token
        self._by_number: dict[int, Array] = {}
        # Heaps. An entry goes stale when its element changes, and is dropped when it comes to the top.
        self._ready: dict[Shape, list[Rank]] = defaultdict(list)
        # From a parent's token and index to the batch and index of each of its children.
        self._children: dict[tuple[str, int], list[tuple[Array, int]]] = defaultdict(list)
        self._running: dict[tuple[Array, int], Rank] = {}
        self._used_cpus = 0
        self._used_memory = 0

    # Changes

    def apply(self, event: Event) -> None:
        """Take in one event. One that does not fit the element's state changes nothing."""
        match event:
            case ["start", token, index, *_] if token in self.arrays:
                self._start(self.arrays[token], index)
            case ["end", token, index, result] if token in self.arrays:
                self._end(self.arrays[token], index, Result(*result))
            case ["gpus", token, index, devices] if token in self.arrays:
                if self.arrays[token].is_waiting(index):
                    self.arrays[token].gpus[index] = devices
            case ["drop", token, indexes, result] if token in self.arrays:
                shared_result = Result(*result)
                for index in indexes:
                    self._end(self.arrays[token], index, shared_result)
            case ["hold", token, indexes] if token in self.arrays:
                self._hold(self.arrays[token], indexes)
            case ["release", token, indexes] if token in self.arrays:
                self._release(self.arrays[token], indexes)
            case ["priority", token, indexes, value] if token in self.arrays:
                self._set_priority(self.arrays[token], indexes, value)
            case ["submit", number, first_mark, submission] if submission["token"] not in self.arrays:
                self._add(Array(number, first_mark, submission))
            case ["limits", limits]:
                self.limits = limits
            case ["count", number]:
                self.last_number = max(self.last_number, number)

    def events(self) -> Iterator[Event]:
        """Yield events that restore this state, but for the starts of running elements."""
        yield ["limits", self.limits]
        yield ["count", self.last_number]
        for token, array in self.arrays.items():
            yield ["submit", array.number, array.first_mark, array.submission]
            if HELD in array.states:
                held = [index for index, state in enumerate(array.states) if state == HELD]
                yield ["hold", token, held]
            for index, priority in array.priorities.items():
                yield ["priority", token, [index], priority]
            for index, devices in array.gpus.items():
                yield ["gpus", token, index, devices]
            for index, result in array.results.items():
                yield ["end", token, index, result]

    def forget(self, array: Array) -> None:
        """Let go of a finished batch."""
        del self.arrays[array.token]
        del self._by_number[array.number]

    def _add(self, array: Array) -> None:
        for index, (parent_token, parent_index) in enumerate(array.submission["after"]):
            parent = self.arrays.get(parent_token)
            if parent is None or not parent.is_open(parent_index):
                continue
            if array.submission["paired"]:
                array.awaiting_own_parent.add(index)
                self._children[parent_token, parent_index].append((array, index))
            else:
                array.open_parents += 1
                self._children[parent_token, parent_index].append((array, _WHOLE_BATCH))
        self.arrays[array.token] = array
        self._by_number[array.number] = array
        self.last_number = max(self.last_number, array.number)
        self._unblock_all(array)

    def _hold(self, array: Array, indexes: list[int]) -> None:
        for index in indexes:
            if array.is_waiting(index):
                array.states[index] = HELD

    def _release(self, array: Array, indexes: list[int]) -> None:
        for index in indexes:
            if array.states[index] == HELD:
                array.states[index] = BLOCKED
                self._unblock(array, index)

    def _set_priority(self, array: Array, indexes: list[int], priority: int) -> None:
        for index in indexes:
            if array.is_waiting(index):
                array.priorities[index] = priority
            if array.states[index] == READY:
                heappush(self._ready[array.shape], array.rank(index))

    def _start(self, array: Array, index: int) -> None:
        if array.is_waiting(index):
            array.states[index] = RUNNING
            self._running[array, index] = array.rank(index)
            self._count_running(array, +1)

    def _end(self, array: Array, index: int, result: Result) -> None:
        if array.states[index] == ENDED:
            return
        array.states[index] = ENDED
        array.results[index] = result
        array.priorities.pop(index, None)
        array.gpus.pop(index, None)
        if (array, index) in self._running:
            del self._running[array, index]
            self._count_running(array, -1)
            self._unthrottle_one(array)
        for child, child_index in self._children.pop((array.token, index), ()):
            if child_index == _WHOLE_BATCH:
                child.open_parents -= 1
                self._unblock_all(child)
            else:
                child.awaiting_own_parent.discard(child_index)
                self._unblock(child, child_index)

    def _count_running(self, array: Array, change: int) -> None:
        array.running += change
        self._used_cpus += change * array.shape.cpus
        self._used_memory += change * array.shape.memory

    def _unblock_all(self, array: Array) -> None:
        if not array.open_parents:
            for index in range(array.size):
                self._unblock(array, index)

    def _unblock(self, array: Array, index: int) -> None:
        """Make a blocked element ready, unless it still waits for a parent."""
        waits_for_parent = array.open_parents or index in array.awaiting_own_parent
        if array.states[index] == BLOCKED and not waits_for_parent:
            array.states[index] = READY
            heappush(self._ready[array.shape], array.rank(index))

    # What starts next

    def next_to_start(self) -> tuple[Array, int] | None:
        """Return the batch and index of the element to start now, if any.

        Later ones may pass the first in line while jobs that rank before it keep it waiting anyway. Once
        only later ones are in its way, nothing starts that takes what it needs. So it cannot starve.
        """
        free_cpus = self.limits["cpus"] - self._used_cpus
        free_memory = self.limits["memory"] - self._used_memory
        if free_cpus <= 0:
            return None
        kept_gpus: list[str] = []  # for the first in line
        for place, rank in enumerate(self._first_of_each_shape()):
            array = self._by_number[rank.batch_number]
            need = self._within_limits(array.shape)
            free_gpus = [device for device in self.free_gpus(need) if device not in kept_gpus]
            if need.cpus <= free_cpus and need.memory <= max(free_memory, 0) and need.gpus <= len(free_gpus):
                return array, rank.position
            if place == 0 and self._waits_only_for_later_ones(rank, need):
                free_cpus -= need.cpus
                free_memory -= need.memory
                kept_gpus = free_gpus[: need.gpus]
        return None

    def room_for(self, array: Array) -> int:
        """Return how many of its elements could start now, for a batch of which one is next to start."""
        need = self._within_limits(array.shape)
        counts = [
            array.states.count(READY),
            (array.submission["max_running"] or array.size) - array.running,
            (self.limits["cpus"] - self._used_cpus) // need.cpus,
        ]
        if need.memory:
            counts.append((self.limits["memory"] - self._used_memory) // need.memory)
        if need.gpus:
            counts.append(len(self.free_gpus(need)) // need.gpus)
        return min(counts)

    def free_gpus(self, shape: Shape) -> list[str]:
        """Return those of the GPUs that an element may have which no running one has."""
        if not shape.gpus:
            return []
        taken = {device for array, index in self._running for device in array.gpus.get(index, ())}
        return [device for device in shape.devices if device not in taken]

    def _within_limits(self, shape: Shape) -> Shape:
        """Return what an element needs now. One accepted before the limits shrank takes all there is."""
        if shape.cpus <= self.limits["cpus"] and shape.memory <= self.limits["memory"]:
            return shape
        cpus, memory = min(shape.cpus, self.limits["cpus"]), min(shape.memory, self.limits["memory"])
        return Shape(cpus, memory, shape.gpus, shape.devices)

    def _waits_only_for_later_ones(self, rank: Rank, need: Shape) -> bool:
        """Return True if an element would fit beside the running ones that rank before it."""
        cpus, memory, devices = need.cpus, need.memory, set(need.devices)
        for (array, index), running_rank in self._running.items():
            if running_rank < rank:
                cpus += array.shape.cpus
                memory += array.shape.memory
                devices.difference_update(array.gpus.get(index, ()))
        return cpus <= self.limits["cpus"] and memory <= self.limits["memory"] and need.gpus <= len(devices)

    def _first_of_each_shape(self) -> list[Rank]:
        """Return the only candidates, in order: if the first of a shape does not fit, no other does."""
        return sorted(filter(None, map(self._first_of_shape, list(self._ready))))

    def _first_of_shape(self, shape: Shape) -> Rank | None:
        """Return the top of a heap, once stale entries are dropped and throttled ones set aside."""
        heap = self._ready[shape]
        while heap:
            rank = heap[0]
            array = self._by_number.get(rank.batch_number)
            if array is None:
                heappop(heap)
            elif array.states[rank.position] != READY or array.rank(rank.position) != rank:
                heappop(heap)
                self._unthrottle_one(array)  # the stale entry may have been its batch's turn
            elif array.at_throttle:
                heappush(array.throttled, heappop(heap))
            else:
                return rank
        del self._ready[shape]
        return None

    def _unthrottle_one(self, array: Array) -> None:
        if array.throttled and not array.at_throttle:
            heappush(self._ready[array.shape], heappop(array.throttled))
