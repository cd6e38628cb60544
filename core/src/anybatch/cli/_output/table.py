"""Lays rows out for the width and the height of a terminal."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from anybatch._model.units import format_duration
from anybatch._model.values import State
from anybatch.cli._output import columns
from anybatch.cli._output.rows import Row
from anybatch.cli._output.states import bar, paint
from anybatch.cli._output.text import safe_text


class _Layout(NamedTuple):
    """The columns before DETAIL, and the cells that a name may take."""

    headings: tuple[str, ...]
    longest_name: int


# As the terminal narrows.
_LAYOUTS = (
    _Layout(("ID", "NAME", "BACKEND", "STATE", "TIME"), 24),
    _Layout(("ID", "NAME", "STATE", "TIME"), 24),
    _Layout(("ID", "NAME", "STATE", "TIME"), 12),
    _Layout(("ID", "NAME", "STATE"), 12),
    _Layout(("ID", "STATE"), 12),
)
_GAP = "  "
_BAR_WIDTH = 16
_NARROWEST_BESIDE = 28  # with less room than this, the detail gets lines of its own
_NARROWEST_DETAIL = 12
_INDENT_BELOW = 4
_LINES_PER_ROW = 3  # a guess, so that a table that is too long is not cut by much too much

# While a group's detail is wrapped, a no-break space keeps each count with its state.
_NO_BREAK = "\xa0"
_STATE = "|".join(State)
_SPACE_IN_COUNT = re.compile(rf"(?<=\d) (?={_STATE})")
_COUNT = re.compile(rf"[\d,]+{_NO_BREAK}({_STATE})")


def terminal_width() -> int | None:
    """The columns of stdout, if it is a terminal."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def lines(rows: Sequence[Row], width: int | None) -> Iterator[str]:
    """The rows under a header. Without a `width`, each is one line with nothing cut."""
    for layout in _LAYOUTS:
        header, *cells = columns.pad([layout.headings, *(_cells(row, layout, width) for row in rows)])
        if width is None or len(_GAP.join(header)) <= width:
            break
    indent = len(_GAP.join(header) + _GAP)
    detail_is_below = width is not None and width - indent < _NARROWEST_BESIDE
    if detail_is_below:
        indent = _INDENT_BELOW
    room = None if width is None else max(_NARROWEST_DETAIL, width - indent)
    state_column = layout.headings.index("STATE")

    yield click.style(_GAP.join(header if detail_is_below else [*header, "DETAIL"]).rstrip(), bold=True)
    for row, texts in zip(rows, cells, strict=True):
        texts[state_column] = paint(row.state, texts[state_column])
        details = _detail(row, room)
        if not detail_is_below:
            texts.append(details.pop(0))
        yield _GAP.join(texts).rstrip()
        yield from (" " * indent + detail for detail in details if detail)


def fit(rows: Sequence[Row], width: int | None, height: int) -> list[Row]:
    """The rows that stay in a table of so many lines. Ended ones make way first, the oldest first."""
    kept = list(rows)
    while len(kept) > 1 and (excess := len(list(lines(kept, width))) - height) > 0:
        ended = [number for number, row in enumerate(kept) if row.state.ended]
        still_open = [number for number, row in enumerate(kept) if not row.state.ended]
        count = min(len(kept) - 1, max(1, excess // _LINES_PER_ROW))
        dropped = set([*ended, *reversed(still_open)][:count])
        kept = [row for number, row in enumerate(kept) if number not in dropped]
    return kept


def _cells(row: Row, layout: _Layout, width: int | None) -> list[str]:
    name = safe_text(row.name)
    by_heading = {
        "ID": row.id,
        "NAME": columns.shorten(name, layout.longest_name) if width else name,
        "BACKEND": safe_text(row.backend),
        "STATE": str(row.state),
        "TIME": "-" if row.seconds is None else format_duration(round(row.seconds)),
    }
    return [by_heading[heading] for heading in layout.headings]


def _detail(row: Row, room: int | None) -> list[str]:
    """At least one line. A group's has its counts in colour, after a bar if it is open."""
    text = safe_text(row.detail)
    if room is None:
        return [text]
    if row.counts is None:
        return textwrap.wrap(text, room, break_on_hyphens=False) or [""]
    start = "" if row.state.ended or room <= _BAR_WIDTH else bar(row.counts, _BAR_WIDTH) + " "
    space_for_start = " " * len(click.unstyle(start))
    glued = _SPACE_IN_COUNT.sub(_NO_BREAK, text)
    wrapped = textwrap.wrap(glued, room, initial_indent=space_for_start, break_long_words=False)
    painted = [_COUNT.sub(lambda count: paint(State(count[1]), count[0]), line) for line in wrapped]
    painted[0] = start + painted[0].lstrip()
    return [line.replace(_NO_BREAK, " ") for line in painted]
