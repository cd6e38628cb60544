"""Sheets: CSV and TSV, as spreadsheets and people write them. Every cell stays text."""

import contextlib
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from anybatch import SpecError

_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 50  # records that are not blank

Record = tuple[int, list[str]]


@dataclass(frozen=True, slots=True)
class Sheet:
    """The header, and each row with its line number."""

    line: int
    header: list[str]
    rows: Iterator[Record]


def fold(name: str) -> str:
    """The form in which a column and a placeholder are compared: `Sample ID` is `{sample_id}`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().lstrip("#").strip().casefold())


def _records(text: str, delimiter: str, *, strict: bool) -> Iterator[Record]:
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    end = 0
    while True:
        start = end
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if delimiter != "\t" or reader.line_num > start + 1 or "limit" in str(error):
                fix = 'A cell with a quote in it is written like "5"" disk"'
                raise SpecError(f"line {start + 1}: this row cannot be read ({error}). {fix}") from None
            cells = lines[start].split("\t")  # many programs write TSV with no quoting
        if cells is None:
            return
        end = reader.line_num
        raw = "".join(lines[start:end])
        cells = [cell if '"' in raw and _quoted(cell) in raw else cell.strip() for cell in cells]
        if any(cell.strip() for cell in cells):
            yield start + 1, cells


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def read(text: str, wanted: Collection[str]) -> Sheet:
    """The header is the first record that has the most of the `wanted` names, under any delimiter.

    A title that happens to be one such name loses to a wider record, as wide as the one below it.
    """
    names = set(map(fold, wanted))
    start = text[: 1 << 20]
    best: tuple[tuple[int, ...], str, int] | None = None
    for delimiter in _DELIMITERS:
        records: list[Record] = []
        with contextlib.suppress(SpecError):
            records.extend(itertools.islice(_records(start, delimiter, strict=False), _HEADER_WITHIN))
        for place, (line, cells) in enumerate(records):
            found, width = len(names.intersection(map(fold, cells))), sum(map(bool, cells))
            below = records[place + 1][1] if place + 1 < len(records) else []
            fits = sum(map(bool, below)) <= width
            # One column of names with commas in them is still a CSV, whose rows are then too long.
            score = (found, fits and width > 1, -line, width, delimiter == ",")
            if best is None or score > best[0]:
                best = score, delimiter, line
    if best is None:
        list(_records(start, ",", strict=False))
        raise SpecError("the sheet is empty: it needs a header, and a row for each job")
    _, delimiter, line = best
    below_title = "\n" * (line - 1) + text.split("\n", line - 1)[-1]
    rows = _records(below_title, delimiter, strict=True)
    header = [cell.strip() for cell in next(rows)[1]]
    while not header[-1]:
        header.pop()
    folded = list(map(fold, header))
    return Sheet(line, header, (row for row in rows if not _repeats(row[1], folded)))


def _repeats(cells: list[str], header: list[str]) -> bool:
    """Sheets that were joined with `cat` have their header again."""
    return len(cells) >= len(header) > 1 and all(fold(c) == h for c, h in zip(cells, header, strict=False))
