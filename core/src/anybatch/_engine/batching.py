"""From jobs that may go, to the batches that carry them. Pure."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
MAX_BATCH = 20_000  # jobs; a batch is in memory while it is written


@dataclass(frozen=True, slots=True)
class Cut:
    """How much of one array goes out now, in elements, and how many of those may run at once."""

    size: int
    throttle: int | None = None


def arrays(jobs: Iterable[tuple[Hashable, T]]) -> list[list[T]]:
    """Gather jobs of one kind, keeping their order, and the order of the kinds' first jobs."""
    kinds: dict[Hashable, list[T]] = {}
    for kind, job in jobs:
        kinds.setdefault(kind, []).append(job)
    return list(kinds.values())


def split(jobs: Sequence[T], most: int) -> list[Sequence[T]]:
    """Cut a list into pieces of at most this length."""
    return [jobs[start : start + most] for start in range(0, len(jobs), most)]


def batches(jobs: Sequence[T], max_array_size: int, pack: int) -> list[Sequence[T]]:
    """Cut jobs of one kind into arrays of whole packs."""
    each = pack or 1
    return split(jobs, each * max(1, min(max_array_size, MAX_BATCH // each)))


def share(sizes: Sequence[int], free: int, *, throttle: bool, depth: int | None = None) -> list[Cut]:
    """Lend the `free` places of a group's `max_running` to arrays of these sizes.

    With a native throttle each array gets a part in proportion to its size, so that all go out at once
    and end together. `depth` bounds the elements per place, so that an array which finds few places
    free does not crawl on after the others have ended. Arrays past the end of the result must wait.
    """
    if not throttle:
        cuts = []
        for size in sizes:
            if free > 0:
                cuts.append(Cut(min(size, free)))
                free -= size
        return cuts
    sizes = sizes[: max(free, 0)]
    spare, wanted = free - len(sizes), sum(sizes) - len(sizes)
    cuts = []
    for size in sizes:
        extra = min(size - 1, math.ceil(spare * (size - 1) / wanted)) if wanted else 0
        spare, wanted = spare - extra, wanted - (size - 1)
        size = min(size, (1 + extra) * depth) if depth else size
        cuts.append(Cut(size, 1 + extra if 1 + extra < size else None))
    return cuts


def worth_sending(ready: int, out: int) -> bool:
    """Whether jobs that become ready one by one are now enough for a submission of their own."""
    return ready * 3 >= out
