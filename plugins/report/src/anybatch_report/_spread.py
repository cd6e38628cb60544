"""Sums up a distribution in a few numbers."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Spread:
    """How a figure is distributed over the attempts that have it. `--json` prints these fields."""

    count: int
    median: float
    p95: float
    max: float


def spread(values: Iterable[float | None]) -> Spread | None:
    """Return the spread of the values that are known, if any is."""
    known = sorted(value for value in values if value is not None)
    if not known:
        return None
    p95_rank = math.ceil(0.95 * len(known))
    return Spread(len(known), statistics.median(known), known[p95_rank - 1], known[-1])
