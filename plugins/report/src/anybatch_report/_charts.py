"""The timeline and the histograms. Their size does not depend on the number of jobs."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from anybatch import State, format_size
from anybatch_report._attempts import Attempt
from anybatch_report._plot import Plot, round_step
from anybatch_report._wording import DAY, HOUR, MINUTE, duration

_TIMELINE_PIXELS = (1000, 260)
_TIMELINE_SLICES = 220
_TIMELINE_MAX_TICKS = 8
_SLICE_OVERLAP_PIXELS = 0.3  # or a browser shows hairlines between the slices
_LEAST_DRAWN = 1e-6  # running attempts; less is a rounding error

_HISTOGRAM_PIXELS = (480, 200)
_MAX_BINS = 24
_HISTOGRAM_MAX_TICKS = 6
_LEAST_SPAN = 1e-3  # so that values which are all zero still get an axis

_ROUND_TIMES = (
    *(0.1, 0.5, 1, 2, 5, 10, 30),
    *(minutes * MINUTE for minutes in (1, 2, 5, 10, 30)),
    *(hours * HOUR for hours in (1, 2, 6, 12)),
    *(days * DAY for days in (1, 7)),
)


def _round_time_step(span: float, max_steps: int) -> float:
    for step in _ROUND_TIMES:
        if span / step <= max_steps:
            return step
    return DAY * round_step(span / DAY, max_steps)


def _power_of_two_step(span: float, max_steps: int) -> float:
    return 2.0 ** math.ceil(math.log2(span / max_steps))


@dataclass(frozen=True)
class Unit:
    """How a histogram writes its values, and how it finds a round width for at most N bins over a span."""

    show: Callable[[float], str]
    bin_width: Callable[[float, int], float]


SECONDS = Unit(duration, _round_time_step)
BYTES = Unit(format_size, _power_of_two_step)
PERCENT = Unit("{:g}%".format, round_step)


def average_running(
    attempts: Sequence[Attempt], start: float, end: float, slices: int
) -> dict[State, list[float]]:
    """Return how many attempts ran on average in each slice of the period, by how they ended.

    It notes by how much each slice differs from the one before, and then sums that up. So an attempt costs
    the same however many slices it spans.
    """
    slices_per_second = slices / (end - start)
    differences: dict[State, list[float]] = {}
    for attempt in attempts:
        if attempt.state not in differences:
            differences[attempt.state] = [0.0] * (slices + 2)  # `end` itself touches two more
        for moment, change in ((attempt.started, 1), (attempt.ended, -1)):
            # A change within a slice counts there for the part that is left, and from the next on in full.
            passed, index = math.modf((moment - start) * slices_per_second)
            differences[attempt.state][int(index)] += change * (1 - passed)
            differences[attempt.state][int(index) + 1] += change * passed
    return {
        state: list(itertools.accumulate(differences[state][:slices]))
        for state in State
        if state in differences
    }


def timeline(attempts: Sequence[Attempt]) -> str:
    """Draw the running attempts over time, stacked by how they ended."""
    start = min(attempt.started for attempt in attempts)
    end = max(start + 1, *(attempt.ended for attempt in attempts))
    running = average_running(attempts, start, end, _TIMELINE_SLICES)
    totals = [sum(counts) for counts in zip(*running.values(), strict=True)]
    plot = Plot(*_TIMELINE_PIXELS, x_min=start, x_max=end, peak=max(totals))
    slice_seconds = (end - start) / _TIMELINE_SLICES
    for index in range(_TIMELINE_SLICES):
        base = 0.0
        for state, counts in running.items():
            count = counts[index]
            if count > _LEAST_DRAWN:
                plot.add_bar(
                    start + index * slice_seconds,
                    start + (index + 1) * slice_seconds,
                    base=base,
                    height=count,
                    css_class=state,
                    tooltip=f"{count:,.1f} {state}",
                    gap=-_SLICE_OVERLAP_PIXELS,
                )
                base += count
    return plot.svg("Running attempts over time", _clock_ticks(start, end))


def _clock_ticks(start: float, end: float) -> dict[float, str]:
    step = max(1, _round_time_step(end - start, _TIMELINE_MAX_TICKS))
    if end - start > DAY:
        pattern = "%d %b %H:%M"
    elif step >= MINUTE:
        pattern = "%H:%M"
    else:
        pattern = "%H:%M:%S"
    moments = [step * n for n in range(math.ceil(start / step), math.floor(end / step) + 1)]
    return {moment: datetime.fromtimestamp(moment, UTC).astimezone().strftime(pattern) for moment in moments}


def histogram(values: Sequence[float], label: str, unit: Unit) -> str:
    """Draw the counts of these values, in equal bins from zero."""
    largest = max(*values, _LEAST_SPAN)
    width = unit.bin_width(largest, _MAX_BINS)
    bins = max(1, math.ceil(largest / width))
    counts = Counter(min(bins - 1, int(value / width)) for value in values)
    plot = Plot(*_HISTOGRAM_PIXELS, x_min=0, x_max=bins * width, peak=max(counts.values()))
    for index, count in sorted(counts.items()):
        low, high = index * width, (index + 1) * width
        tooltip = f"{count:,} from {unit.show(low)} to {unit.show(high)}"
        plot.add_bar(low, high, base=0, height=count, css_class="bin", tooltip=tooltip, gap=1)
    bins_per_tick = math.ceil(bins / _HISTOGRAM_MAX_TICKS)
    ticks = {0.0: "0"}
    for index in range(bins_per_tick, bins + 1, bins_per_tick):
        ticks[index * width] = unit.show(index * width)
    return plot.svg(label, ticks)
