"""Parses sheets: CSV and TSV, as spreadsheets and people write them. Every cell stays text."""

import contextlib
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from anybatch import SpecError
from anybatch_farm._errors import LineError

_DELIMITERS = "\t,;|"
# The header is looked for in this much of the file.
_HEADER_WITHIN_ROWS = 50
_HEADER_WITHIN_CHARACTERS = 1024**2


class Row(NamedTuple):
    """A row that is not blank, and the line on which it starts."""

    line: int
    cells: list[str]


@dataclass(frozen=True, slots=True)
class Sheet:
    """The header, and the rows below it, which are parsed as they are taken."""

    header_line: int
    header: list[str]
    rows: Iterator[Row]


class _HeaderScore(NamedTuple):
    """How much a row looks like the header. Scores compare field by field, and the highest wins."""

    wanted_names: int
    heads_a_table: bool  # it has several cells, and no fewer than the next row: so it is no title
    earliness: int
    width: int
    is_comma: bool  # one column of names with commas in them is still a CSV, whose rows are then too long


@dataclass(frozen=True, slots=True)
class _HeaderCandidate:
    line: int
    delimiter: str
    score: _HeaderScore


def column_key(name: str) -> str:
    """Return the form in which a column and a placeholder are compared: `Sample ID` is `{sample_id}`."""
    bare = unicodedata.normalize("NFKC", name).strip().lstrip("#").strip()
    return re.sub(r"[\s_-]+", "_", bare.casefold())


def parse(text: str, wanted: Collection[str]) -> Sheet:
    """Find the header and the delimiter by the `wanted` names of columns, and skip any title above."""
    start = text[:_HEADER_WITHIN_CHARACTERS]
    candidates = _header_candidates(start, {column_key(name) for name in wanted})
    best = max(candidates, key=lambda candidate: candidate.score, default=None)
    if best is None:
        list(_rows(start, ",", strict=False))  # raises if the cause is a row that cannot be read
        raise SpecError("the sheet is empty: it needs a header, and a row for each job")

    title_lines = best.line - 1
    from_header = text.split("\n", title_lines)[-1]
    # Blank lines take the title's place, so that line numbers stay true.
    rows = _rows("\n" * title_lines + from_header, best.delimiter, strict=True)
    header = [cell.strip() for cell in next(rows).cells]
    while not header[-1]:
        header.pop()
    keys = [column_key(name) for name in header]
    return Sheet(best.line, header, (row for row in rows if not _repeats_header(row, keys)))


def _header_candidates(text: str, wanted: set[str]) -> Iterator[_HeaderCandidate]:
    """Score each of the first rows, under each delimiter."""
    for delimiter in _DELIMITERS:
        rows: list[Row] = []
        with contextlib.suppress(SpecError):  # the rows before a bad one are still candidates
            for row in itertools.islice(_rows(text, delimiter, strict=False), _HEADER_WITHIN_ROWS):
                rows.append(row)
        for row, next_row in itertools.zip_longest(rows, rows[1:]):
            width = _filled_cells(row)
            next_width = _filled_cells(next_row) if next_row else 0
            score = _HeaderScore(
                wanted_names=len(wanted & {column_key(cell) for cell in row.cells}),
                heads_a_table=width > 1 and width >= next_width,
                earliness=-row.line,
                width=width,
                is_comma=delimiter == ",",
            )
            yield _HeaderCandidate(row.line, delimiter, score)


def _filled_cells(row: Row) -> int:
    return sum(1 for cell in row.cells if cell)


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[Row]:
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    while True:
        first = reader.line_num  # the index in `lines` of this row's first line
        try:
            cells = next(reader, None)
        except csv.Error as error:
            # Many programs write TSV with no quoting, so there a quote on one line is only a character.
            on_one_line = reader.line_num <= first + 1
            cell_too_long = "limit" in str(error)  # the csv module has one class for all its errors
            if delimiter != "\t" or not on_one_line or cell_too_long:
                fix = 'A cell with a quote in it is written like "5"" disk"'
                raise LineError(f"line {first + 1}: this row cannot be read ({error}). {fix}") from None
            cells = lines[first].split("\t")
        if cells is None:
            return
        source = "".join(lines[first : reader.line_num])
        cells = [cell if _was_quoted(cell, source) else cell.strip() for cell in cells]
        if any(cell.strip() for cell in cells):
            yield Row(first + 1, cells)


def _was_quoted(cell: str, source: str) -> bool:
    """The csv module does not tell, so look for the cell's quoted form in the row's text."""
    if '"' not in source:
        return False
    escaped = cell.replace('"', '""')
    return f'"{escaped}"' in source


def _repeats_header(row: Row, header_keys: list[str]) -> bool:
    """Sheets that were joined with `cat` have their header again. In one column, it could be a value."""
    if len(header_keys) == 1 or len(row.cells) < len(header_keys):
        return False
    return all(column_key(cell) == key for cell, key in zip(row.cells, header_keys, strict=False))
