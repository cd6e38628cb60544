"""A header and its rows, and how they are found among the other things that a file holds."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from anybatch import SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._input.columns import Columns, column_key

HEADER_WITHIN_ROWS = 50
SECTION_NAME = re.compile(r"\[(?P<name>[^\W\d][\w .-]{0,100})\]")  # as in [BCLConvert_Data]
EMPTY = "the sheet is empty: it needs a header, and a row for each job"


class Row(NamedTuple):
    """A row that is not blank, the line on which it starts, and whether a blank row is above it."""

    line: int
    cells: tuple[str, ...]
    follows_blank: bool = False


@dataclass(slots=True)
class Sheet:
    """The header, and the rows below it, which may be parsed only as they are taken.

    Attributes:
        hidden_lines: The rows that a workbook does not show.
        faults: Why a workbook's cell cannot be used, by its line and its column's index.
    """

    header_line: int
    header: list[str]
    rows: Iterable[Row]
    hidden_lines: Collection[int] = ()
    faults: Mapping[tuple[int, int], str] = field(default_factory=dict)

    @classmethod
    def below(cls, header: Row, rows: Iterable[Row]) -> "Sheet":
        """Make a sheet of these rows. A column with no name is called `column_4`, by its place."""
        names = [cell.strip() for cell in header.cells]
        while not names[-1]:
            names.pop()
        keys = [column_key(name) for name in names]
        names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
        return cls(header.line, names, (row for row in rows if not _repeats_header(row, keys)))

    @property
    def columns(self) -> Columns:
        return Columns(self.header, self.header_line)

    def count(self, wanted: Collection[str]) -> int:
        """Return how many of these keys are columns."""
        return len({column_key(name) for name in self.header}.intersection(wanted))


class HeaderScore(NamedTuple):
    """How much a row looks like the header. Scores compare field by field, and the highest wins."""

    wanted_names: int
    heads_a_table: bool  # it has several cells, and no fewer than the next row: so it is no title
    is_no_comment: bool
    earliness: int
    width: int


def scored(rows: Sequence[Row], wanted: Collection[str]) -> Iterator[tuple[HeaderScore, Row]]:
    """Yield each of these rows with its score as the header. `wanted` are the keys of columns."""
    for row, next_row in itertools.zip_longest(rows, rows[1:]):
        width = _filled_cells(row)
        next_width = _filled_cells(next_row) if next_row else 0
        keys = {column_key(cell or f"column_{number}") for number, cell in enumerate(row.cells, 1)}
        score = HeaderScore(
            wanted_names=len(keys.intersection(wanted)),
            heads_a_table=width > 1 and width >= next_width,
            is_no_comment=not row.cells[0].startswith("#"),
            earliness=-row.line,
            width=width,
        )
        yield score, row


def choose(
    sheets: Sequence[tuple[str, Sheet]], wanted: Collection[str], chosen: str | None, *, kind: str
) -> Sheet:
    """Return the section or worksheet that is `chosen`, or else the one that has the `wanted` columns.

    Several may have them, if they hold the same cells there. `kind` is also the option's name.
    """
    names = ", ".join(name for name, _ in sheets)
    if chosen is not None:
        exact = [each for each in sheets if each[0] == chosen]
        sheets = exact or [each for each in sheets if column_key(each[0]) == column_key(chosen.strip("[]"))]
        if not sheets:
            hint = f"those with cells are {names:.300}" if names else "leave the option out"
            raise SpecError(f"--{kind}: there is no {kind} {chosen!r:.60}; {hint}")
    if not sheets:
        raise SpecError(EMPTY)
    most = max(sheet.count(wanted) for _, sheet in sheets)
    if not most:  # the widest gives the most useful message
        return max((sheet for _, sheet in sheets), key=lambda sheet: len(sheet.header))
    (first_name, first), *others = [each for each in sheets if each[1].count(wanted) == most]
    for name, other in others:
        if _cells(other, wanted) != _cells(first, wanted):
            fix = f"choose one with --{kind} NAME" if name != first_name else "rename one, and choose it"
            raise LineError(
                f"line {first.header_line} of the {kind} {first_name} and line {other.header_line} of {name} "
                f"both have the columns, above different rows: {fix}"
            )
    return first


def _cells(sheet: Sheet, wanted: Collection[str]) -> list[list[tuple[str, ...]]]:
    sheet.rows = list(sheet.rows)
    keys = sorted((column_key(name), index) for index, name in enumerate(sheet.header))
    indices = [index for key, index in keys if key in wanted]
    return sorted([row.cells[index : index + 1] for index in indices] for row in sheet.rows)


def _filled_cells(row: Row) -> int:
    return sum(1 for cell in row.cells if cell)


def _repeats_header(row: Row, header_keys: list[str]) -> bool:
    """Sheets that were joined with `cat` have their header again. In one column, it could be a value."""
    if len(header_keys) == 1 or len(row.cells) < len(header_keys):
        return False
    return all(column_key(cell) == key for cell, key in zip(row.cells, header_keys, strict=False))
