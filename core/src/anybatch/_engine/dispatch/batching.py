"""The planner: from jobs that may go, to the batches that carry them. Pure.

Sending and `--dry-run` both use `plan`, so what is shown is what is sent.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Generic, NamedTuple, TypeVar

from anybatch._model.request import decode_request

T = TypeVar("T")

MAX_BATCH = 20_000  # jobs; a batch is in memory while it is written


class Kind(NamedTuple):
    """Jobs of one kind can share a batch. Those of different waves wait for different things."""

    request: str
    wave: object


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What bounds a group's batches. `None` is no bound.

    Attributes:
        max_array_size: The backend's.
        array_limits: Smaller ones, by request.
        can_throttle: Whether the scheduler can bound how many elements of an array run at once.
        pack: The jobs that the user wants in each element.
        time_limit: The site's, for one element.
        free_places: What is left of the group's `max_running`.
        elements_per_place: So that an array which finds few places free does not crawl on after the
            others have ended.
        queue_room: The elements that may be added to the queue.
    """

    max_array_size: int
    array_limits: Mapping[str, int] = field(default_factory=dict)
    can_throttle: bool = False
    pack: int | None = None
    time_limit: timedelta | None = None
    free_places: int | None = None
    elements_per_place: int | None = None
    queue_room: int | None = None


@dataclass(frozen=True)
class PlannedBatch(Generic[T]):
    """One array.

    Attributes:
        jobs: All that it would carry if nothing held any back.
        pack: The jobs in each element, or 0 if they are not packed.
        elements_now: How many elements may go out now. The rest are planned anew later.
        throttle: How many of those may run at once, if not all.
    """

    request: str
    jobs: Sequence[T]
    pack: int
    elements_now: int
    throttle: int | None

    @property
    def jobs_now(self) -> Sequence[T]:
        return self.jobs[: self.elements_now * (self.pack or 1)]


class Share(NamedTuple):
    """An array's part of `max_running`."""

    elements: int
    throttle: int | None = None


class _Array(NamedTuple, Generic[T]):
    request: str
    jobs: Sequence[T]
    pack: int


def count_elements(jobs: int, pack: int | None) -> int:
    """The scheduler's jobs that carry so many of ours."""
    return math.ceil(jobs / (pack or 1))


def plan(jobs: Iterable[tuple[Kind, T]], limits: Limits) -> list[PlannedBatch[T]]:
    """The batches for these jobs, in the order in which to submit them."""
    arrays = _arrays(jobs, limits)
    sizes = [count_elements(len(array.jobs), array.pack) for array in arrays]
    room = limits.queue_room
    planned = []
    for array, share in zip(arrays, _shares(sizes, limits), strict=True):
        elements = share.elements
        if room is not None:
            elements = min(elements, room)
            room -= elements
        planned.append(PlannedBatch(array.request, array.jobs, array.pack, elements, share.throttle))
    return planned


def _arrays(jobs: Iterable[tuple[Kind, T]], limits: Limits) -> list[_Array[T]]:
    """Gather the jobs of each kind, keeping their order, and cut them into arrays of whole packs."""
    by_kind: dict[Kind, list[T]] = {}
    for kind, job in jobs:
        by_kind.setdefault(kind, []).append(job)
    arrays = []
    for kind, alike in by_kind.items():
        pack = _pack_size(kind.request, limits)
        per_element = pack or 1
        largest = limits.array_limits.get(kind.request, limits.max_array_size)
        length = per_element * max(1, min(largest, MAX_BATCH // per_element))
        for start in range(0, len(alike), length):
            arrays.append(_Array(kind.request, alike[start : start + length], pack))
    return arrays


def _pack_size(request: str, limits: Limits) -> int:
    """Fewer jobs than the user wants, if their times add up to more than the site allows."""
    if not limits.pack:
        return 0
    time_of_one = decode_request(request).get("time")
    if time_of_one and limits.time_limit:
        return max(1, min(limits.pack, int(limits.time_limit // time_of_one)))
    return limits.pack


def _shares(sizes: Sequence[int], limits: Limits) -> list[Share]:
    """Lend the free places of `max_running` to arrays of these sizes."""
    if limits.free_places is None:
        return [Share(size) for size in sizes]
    free = max(limits.free_places, 0)
    if not limits.can_throttle:
        return _first_come(sizes, free)
    later = [Share(0, throttle=1) for _ in sizes[free:]]  # each goes when one place has come free
    return _in_proportion(sizes[:free], free, limits.elements_per_place) + later


def _first_come(sizes: Sequence[int], free: int) -> list[Share]:
    """With no throttle, every element in the queue takes a place."""
    shares = []
    for size in sizes:
        shares.append(Share(min(size, free)))
        free -= shares[-1].elements
    return shares


def _in_proportion(sizes: Sequence[int], free: int, elements_per_place: int | None) -> list[Share]:
    """Each array gets one place, and more by its size, so that all go out at once and end together."""
    spare = free - len(sizes)
    wanted = sum(sizes) - len(sizes)
    shares = []
    for size in sizes:
        wants = size - 1
        extra = min(wants, math.ceil(spare * wants / wanted)) if wanted else 0
        spare -= extra
        wanted -= wants
        places = 1 + extra
        elements = min(size, places * elements_per_place) if elements_per_place else size
        shares.append(Share(elements, places if places < elements else None))
    return shares
