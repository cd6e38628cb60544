"""Draws bars on two axes, as SVG."""

import math
from collections.abc import Mapping

# In pixels
_LEFT_MARGIN, _RIGHT_MARGIN, _TOP_MARGIN, _BOTTOM_MARGIN = 52, 28, 10, 24
_LABEL_GAP = 6
_HALF_TEXT_HEIGHT = 4
_LOWEST_BAR = 1.0  # so that one job among 20,000 still shows

_MAX_GRID_STEPS = 4
_ROUNDING_ERROR = 1e-9


def round_step(span: float, max_steps: int) -> float:
    """Return the least of 1, 2 and 5 times a power of ten that cuts the span into at most `max_steps`."""
    power = 10.0 ** math.floor(math.log10(span / max_steps))
    return next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= max_steps)


class Plot:
    """A plot of counts. Its size is in pixels, and all else in the data's units."""

    def __init__(self, width: int, height: int, *, x_min: float, x_max: float, peak: float) -> None:
        self._width, self._height = width, height
        self._x_min, self._x_max = x_min, x_max
        peak = max(peak, 1)
        self._grid_step = max(1.0, round_step(peak, _MAX_GRID_STEPS))
        self._grid_steps = math.ceil(peak / self._grid_step - _ROUNDING_ERROR)
        self._bars: list[str] = []

    def add_bar(
        self,
        start: float,
        end: float,
        *,
        base: float,
        height: float,
        css_class: str,
        tooltip: str,
        gap: float,
    ) -> None:
        """Add a bar that leaves `gap` pixels to the next."""
        width_px = self._x(end) - self._x(start) - gap
        height_px = max(_LOWEST_BAR, self._y(base) - self._y(base + height))
        self._bars.append(
            f'<rect class="{css_class}" x="{self._x(start):.1f}" y="{self._y(base) - height_px:.1f}" '
            f'width="{width_px:.1f}" height="{height_px:.1f}"><title>{tooltip}</title></rect>'
        )

    def svg(self, label: str, ticks: Mapping[float, str]) -> str:
        """Return the element. `ticks` are the labels of the x axis, by their place."""
        grid = [self._grid_line(self._grid_step * n) for n in range(self._grid_steps + 1)]
        axis = [
            f'<text x="{self._x(at):.1f}" y="{self._height - _LABEL_GAP}" text-anchor="middle">{text}</text>'
            for at, text in ticks.items()
        ]
        content = "".join(grid + self._bars + axis)
        box = f"0 0 {self._width} {self._height}"
        return f'<svg viewBox="{box}" role="img" aria-label="{label}">{content}</svg>'

    def _grid_line(self, level: float) -> str:
        y = self._y(level)
        label_x, label_y = _LEFT_MARGIN - _LABEL_GAP, y + _HALF_TEXT_HEIGHT
        return (
            f'<path d="M{_LEFT_MARGIN} {y:.1f}H{self._width - _RIGHT_MARGIN}"/>'
            f'<text x="{label_x}" y="{label_y:.1f}" text-anchor="end">{level:,.0f}</text>'
        )

    def _x(self, value: float) -> float:
        share = (value - self._x_min) / (self._x_max - self._x_min)
        return _LEFT_MARGIN + share * (self._width - _LEFT_MARGIN - _RIGHT_MARGIN)

    def _y(self, value: float) -> float:
        share = value / (self._grid_steps * self._grid_step)
        return self._height - _BOTTOM_MARGIN - share * (self._height - _BOTTOM_MARGIN - _TOP_MARGIN)
