"""SVG charts whose size does not depend on the number of jobs."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from anybatch import State
from anybatch_report.figures import Run

_LEFT, _BOTTOM, _TOP, _RIGHT = 52, 24, 10, 28
_SLICES, _BINS = 220, 24
_TIME_STEPS = (0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800)


def _step(span: float, most: int) -> float:
    """The least of 1, 2 and 5 times a power of ten that cuts the span into at most this many."""
    power = 10.0 ** math.floor(math.log10(span / most))
    return next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= most)


def _time_step(span: float, most: int) -> float:
    return next((step for step in _TIME_STEPS if span / step <= most), 86400 * _step(span / 86400, most))


class _Plot:
    def __init__(self, width: int, height: int, low: float, high: float, peak: float) -> None:
        self.size, self.low, self.high = (width, height), low, high
        self.step = max(1.0, _step(max(peak, 1), 4))
        self.top = math.ceil(max(peak, 1) / self.step - 1e-9) * self.step
        self.marks: list[str] = []

    def x(self, value: float) -> float:
        return _LEFT + (value - self.low) / (self.high - self.low) * (self.size[0] - _LEFT - _RIGHT)

    def y(self, value: float) -> float:
        return self.size[1] - _BOTTOM - value / self.top * (self.size[1] - _BOTTOM - _TOP)

    def bar(
        self, start: float, end: float, base: float, height: float, style: str, tip: str, gap: float = 0
    ) -> None:
        size = max(1.0, self.y(base) - self.y(base + height))  # one job among 20,000 still shows
        self.marks.append(
            f'<rect class="{style}" x="{self.x(start):.1f}" y="{self.y(base) - size:.1f}" '
            f'width="{self.x(end) - self.x(start) - gap:.1f}" height="{size:.1f}"><title>{tip}</title></rect>'
        )

    def svg(self, label: str, ticks: Iterable[tuple[float, str]]) -> str:
        grid = [
            f'<path d="M{_LEFT} {self.y(level):.1f}H{self.size[0] - _RIGHT}"/>'
            f'<text x="{_LEFT - 6}" y="{self.y(level) + 4:.1f}" text-anchor="end">{level:,.0f}</text>'
            for level in (self.step * n for n in range(round(self.top / self.step) + 1))
        ]
        axis = [
            f'<text x="{self.x(at):.1f}" y="{self.size[1] - 6}" text-anchor="middle">{text}</text>'
            for at, text in ticks
        ]
        box = f'viewBox="0 0 {self.size[0]} {self.size[1]}"'
        return f'<svg {box} role="img" aria-label="{label}">{"".join(grid + self.marks + axis)}</svg>'


def running(runs: Sequence[Run], low: float, high: float, slices: int) -> dict[State, list[float]]:
    """How many attempts ran on average in each slice of the period, by how they ended."""
    found: dict[State, list[float]] = {}
    scale = slices / (high - low)
    for run in runs:
        changes = found.setdefault(run.state, [0.0] * (slices + 2))
        for moment, sign in ((run.started, 1), (run.ended, -1)):
            part, whole = math.modf((moment - low) * scale)
            changes[int(whole)] += sign * (1 - part)
            changes[int(whole) + 1] += sign * part
    for changes in found.values():
        for n in range(1, slices):
            changes[n] += changes[n - 1]
    return {state: found[state][:slices] for state in State if state in found}


def timeline(runs: Sequence[Run]) -> str:
    """Running attempts over time, stacked by how they ended."""
    low = min(run.started for run in runs)
    high = max(low + 1, *(run.ended for run in runs))
    levels = running(runs, low, high, _SLICES)
    plot = _Plot(1000, 260, low, high, max(map(sum, zip(*levels.values(), strict=True))))
    width = (high - low) / _SLICES
    for n in range(_SLICES):
        base = 0.0
        for state, counts in levels.items():
            if counts[n] > 1e-6:
                plot.bar(
                    low + n * width,
                    low + (n + 1) * width,
                    base,
                    counts[n],
                    state,
                    f"{counts[n]:,.1f} {state}",
                    -0.3,
                )
                base += counts[n]
    step = max(1, _time_step(high - low, 8))
    form = "%d %b %H:%M" if high - low > 86400 else "%H:%M" if step >= 60 else "%H:%M:%S"
    moments = (step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1))
    return plot.svg(
        "Running attempts over time",
        ((at, f"{datetime.fromtimestamp(at, UTC).astimezone():{form}}") for at in moments),
    )


def histogram(values: Sequence[float], label: str, show: Callable[[float], str], unit: float | None) -> str:
    """Counts in equal bins from zero. `unit` is what the bins are round numbers of; `None` means time."""
    largest = max(*values, 1e-3)
    width = _time_step(largest, _BINS) if unit is None else unit * _step(largest / unit, _BINS)
    if unit == 1024:  # sizes are round in powers of two
        width = 2.0 ** math.ceil(math.log2(largest / _BINS))
    bins = max(1, math.ceil(largest / width))
    counts = Counter(min(bins - 1, int(value / width)) for value in values)
    plot = _Plot(480, 200, 0, bins * width, max(counts.values()))
    for n, count in sorted(counts.items()):
        plot.bar(
            n * width,
            (n + 1) * width,
            0,
            count,
            "bin",
            f"{count:,} from {show(n * width)} to {show((n + 1) * width)}",
            1,
        )
    return plot.svg(
        label, ((n * width, show(n * width) if n else "0") for n in range(0, bins + 1, math.ceil(bins / 6)))
    )
