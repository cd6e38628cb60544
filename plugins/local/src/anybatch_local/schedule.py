"""Which element waits, runs or has ended, and which starts next. No I/O.

All change goes through `Schedule.apply`, so replaying the ledger's events restores the same state.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import Any

from anybatch_local.protocol import BLOCKED, ENDED, HELD, READY, RUNNING, Limits, Result, Submission

Event = Sequence[Any]
Rank = tuple[int, int, int]  # minus the priority, the batch's number, the index: the least starts first
Shape = tuple[int, int]  # CPUs and bytes

_WHOLE_BATCH = -1


class Array:
    """A submitted batch and the state of its elements."""

    def __init__(self, number: int, mark: int, submission: Submission) -> None:
        self.number = number
        self.mark = mark  # plus an index: what the element's processes are known by
        self.submission = submission
        self.token = submission["token"]
        self.shape = (submission["cpus"], submission["memory"])
        self.codes = bytearray([BLOCKED]) * submission["size"]
        self.results: dict[int, Result] = {}
        self.priorities: dict[int, int] = {}
        self.running = 0
        self.open_parents = 0  # those that the whole batch waits for
        self.unpaired: set[int] = set()  # elements whose own parent is open
        self.throttled: list[Rank] = []

    @property
    def finished(self) -> bool:
        return len(self.results) == len(self.codes)

    @property
    def at_throttle(self) -> bool:
        return self.running >= (self.submission["max_running"] or len(self.codes))

    def is_open(self, index: int) -> bool:
        return index < len(self.codes) and self.codes[index] != ENDED

    def waits(self, index: int) -> bool:
        return self.codes[index] in (READY, BLOCKED, HELD)

    def rank(self, index: int) -> Rank:
        return (-self.priorities.get(index, self.submission["priority"]), self.number, index)


class Schedule:
    """The queue. Starting or ending an element costs the logarithm of its length."""

    def __init__(self) -> None:
        self.limits = Limits(cpus=1, memory=0, kill_wait=5.0, affinity=[])
        self.last_number = 0
        self.arrays: dict[str, Array] = {}
        self._numbered: dict[int, Array] = {}
        # Heaps. An entry goes stale when its element changes, and is dropped when it comes to the top.
        self._ready: dict[Shape, list[Rank]] = defaultdict(list)
        self._children: dict[tuple[str, int], list[tuple[Array, int]]] = defaultdict(list)
        self._running: dict[tuple[Array, int], Rank] = {}
        self._cpus = self._memory = 0

    def apply(self, event: Event) -> None:
        """Take in one event. One that does not fit the element's state changes nothing."""
        match event:
            case ["start", token, index, *_] if array := self.arrays.get(token):
                self._start(array, index)
            case ["end", token, index, result] if array := self.arrays.get(token):
                self._end(array, index, Result(*result))
            case ["drop", token, indexes, result] if array := self.arrays.get(token):
                shared = Result(*result)
                for index in indexes:
                    self._end(array, index, shared)
            case ["hold", token, indexes] if array := self.arrays.get(token):
                for index in filter(array.waits, indexes):
                    array.codes[index] = HELD
            case ["release", token, indexes] if array := self.arrays.get(token):
                for index in indexes:
                    if array.codes[index] == HELD:
                        array.codes[index] = BLOCKED
                        self._unblock(array, index)
            case ["priority", token, indexes, value] if array := self.arrays.get(token):
                for index in filter(array.waits, indexes):
                    array.priorities[index] = value
                    if array.codes[index] == READY:
                        heappush(self._ready[array.shape], array.rank(index))
            case ["submit", number, mark, submission] if submission["token"] not in self.arrays:
                self._add(Array(number, mark, submission))
            case ["limits", limits]:
                self.limits = limits
            case ["count", number]:
                self.last_number = max(self.last_number, number)

    def events(self) -> Iterator[Event]:
        """Events that restore this state, but for the starts of running elements."""
        yield ["limits", self.limits]
        yield ["count", self.last_number]
        for token, array in self.arrays.items():
            yield ["submit", array.number, array.mark, array.submission]
            if HELD in array.codes:
                yield ["hold", token, [index for index, code in enumerate(array.codes) if code == HELD]]
            yield from (["priority", token, [index], value] for index, value in array.priorities.items())
            yield from (["end", token, index, result] for index, result in array.results.items())

    def forget(self, array: Array) -> None:
        """Let go of a finished batch."""
        del self.arrays[array.token], self._numbered[array.number]

    def next(self) -> tuple[Array, int] | None:
        """The element to start now, if any.

        Later ones may pass the first in line while jobs that rank before it keep it waiting anyway. Once
        only later ones are in its way, nothing starts that takes what it needs. So it cannot starve.
        """
        free = (self.limits["cpus"] - self._cpus, self.limits["memory"] - self._memory)
        if free[0] <= 0:
            return None
        heads = sorted((rank, shape) for shape in list(self._ready) if (rank := self._head(shape)))
        for place, (rank, shape) in enumerate(heads):
            need = self._need(shape)
            if need[0] <= free[0] and need[1] <= max(free[1], 0):
                return self._numbered[rank[1]], rank[2]
            if place == 0 and self._fits_but_for_later_ones(rank, need):
                free = (free[0] - need[0], free[1] - need[1])
        return None

    def _need(self, shape: Shape) -> Shape:
        """A job that was accepted before the limits shrank takes all there is."""
        return min(shape[0], self.limits["cpus"]), min(shape[1], self.limits["memory"])

    def _fits_but_for_later_ones(self, rank: Rank, need: Shape) -> bool:
        earlier = [array.shape for (array, _), other in self._running.items() if other < rank]
        return (
            need[0] + sum(shape[0] for shape in earlier) <= self.limits["cpus"]
            and need[1] + sum(shape[1] for shape in earlier) <= self.limits["memory"]
        )

    def _head(self, shape: Shape) -> Rank | None:
        heap = self._ready[shape]
        while heap:
            _, number, index = rank = heap[0]
            array = self._numbered.get(number)
            if array is None:
                heappop(heap)
            elif array.codes[index] != READY or array.rank(index) != rank:
                heappop(heap)
                self._unthrottle(array)
            elif array.at_throttle:
                heappush(array.throttled, heappop(heap))
            else:
                return rank
        del self._ready[shape]
        return None

    def _unthrottle(self, array: Array) -> None:
        if array.throttled and not array.at_throttle:
            heappush(self._ready[array.shape], heappop(array.throttled))

    def _add(self, array: Array) -> None:
        for place, (token, index) in enumerate(array.submission["after"]):
            parent = self.arrays.get(token)
            if parent is None or not parent.is_open(index):
                continue
            if array.submission["paired"]:
                array.unpaired.add(place)
                self._children[token, index].append((array, place))
            else:
                array.open_parents += 1
                self._children[token, index].append((array, _WHOLE_BATCH))
        self.arrays[array.token] = self._numbered[array.number] = array
        self.last_number = max(self.last_number, array.number)
        for index in range(len(array.codes)):
            self._unblock(array, index)

    def _unblock(self, array: Array, index: int) -> None:
        if array.codes[index] == BLOCKED and not array.open_parents and index not in array.unpaired:
            array.codes[index] = READY
            heappush(self._ready[array.shape], array.rank(index))

    def _start(self, array: Array, index: int) -> None:
        if array.waits(index):
            array.codes[index] = RUNNING
            self._running[array, index] = array.rank(index)
            self._count(array, 1)

    def _end(self, array: Array, index: int, result: Result) -> None:
        if array.codes[index] == ENDED:
            return
        array.codes[index] = ENDED
        array.results[index] = result
        array.priorities.pop(index, None)
        if self._running.pop((array, index), None):
            self._count(array, -1)
            self._unthrottle(array)
        for child, place in self._children.pop((array.token, index), ()):
            if place != _WHOLE_BATCH:
                child.unpaired.discard(place)
                self._unblock(child, place)
                continue
            child.open_parents -= 1
            if not child.open_parents:
                for each in range(len(child.codes)):
                    self._unblock(child, each)

    def _count(self, array: Array, change: int) -> None:
        array.running += change
        self._cpus += change * array.shape[0]
        self._memory += change * array.shape[1]
