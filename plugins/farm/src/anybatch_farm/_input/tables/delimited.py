"""Parses CSV and TSV, as spreadsheets, instruments and people write them. Every cell stays text."""

import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Collection, Iterator

from anybatch import SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._input.columns import column_key
from anybatch_farm._input.tables.sheet import HEADER_WITHIN_ROWS, SECTION_NAME, Row, Sheet, choose, scored

_DELIMITERS = "\t,;|"
_HEADER_WITHIN_CHARACTERS = 1024**2
_MAX_SECTIONS = 1000
_SHARED_CELLS = 4096
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_SECTION = re.compile(rf'^[ \t]*+"?{SECTION_NAME.pattern}"?(?>(?:[,;|\t ]++|"")*)$', re.MULTILINE)


def parse(text: str, wanted: Collection[str], section: str | None = None) -> Sheet:
    """Find the section, the header and the delimiter by the `wanted` keys of columns. Skip any title."""
    marks = (mark for mark in _SECTION.finditer(text) if column_key(f"[{mark['name']}]") not in wanted)
    first_marks = list(itertools.islice(marks, _MAX_SECTIONS + 1))
    if first_marks:
        above = _table(text[: first_marks[0].start()], 1, wanted)
        if section is not None or above is None or not above.count(wanted):
            return choose(_sections(text, first_marks, wanted), wanted, section, kind="section")
    sheet = _table(text, 1, wanted)
    if sheet is None:
        list(_rows(text, 1, ",", strict=False))  # raises if the cause is a row that cannot be read
    return choose([("", sheet)] if sheet else [], wanted, section, kind="section")


def _sections(text: str, marks: list[re.Match[str]], wanted: Collection[str]) -> list[tuple[str, Sheet]]:
    if len(marks) > _MAX_SECTIONS:
        raise SpecError(f"the sheet has more than {_MAX_SECTIONS:,} sections: split it")
    sections = []
    line, counted_up_to = 1, 0
    for mark, next_mark in itertools.zip_longest(marks, marks[1:]):
        line += text.count("\n", counted_up_to, mark.end())
        counted_up_to = mark.end()
        if sheet := _table(text[mark.end() : next_mark.start() if next_mark else None], line, wanted):
            sections.append((mark["name"], sheet))
    return sections


def _table(text: str, first_line: int, wanted: Collection[str]) -> Sheet | None:
    """Score each of the first rows as the header, under each delimiter, and read on from the best."""
    candidates = []
    for delimiter in _DELIMITERS:
        rows: list[Row] = []
        with contextlib.suppress(SpecError):  # the rows before a bad one are still candidates
            start = _rows(text[:_HEADER_WITHIN_CHARACTERS], first_line, delimiter, strict=False)
            for row in itertools.islice(start, HEADER_WITHIN_ROWS):
                rows.append(row)
        # One column of names with commas in them is still a CSV, whose rows are then too long.
        is_comma = delimiter == ","
        candidates += [((score, is_comma), row, delimiter) for score, row in scored(rows, wanted)]
    if not candidates:
        return None
    _, header, delimiter = max(candidates, key=lambda candidate: candidate[0])
    from_header = text.split("\n", header.line - first_line)[-1]
    # The header is read again, so that a stray quote in it is refused as one in a row is.
    below = itertools.islice(_rows(from_header, header.line, delimiter, strict=True), 1, None)
    return Sheet.below(header, below)


def _rows(text: str, line: int, delimiter: str, *, strict: bool) -> Iterator[Row]:
    """Yield the rows that are not blank. `line` is the number of the text's first line."""
    taken: list[str] = []  # the lines of the present row
    remark_with_open_quote = re.compile(rf' *#[ #].*{re.escape(delimiter)} *"[^"]*\Z')

    def lines() -> Iterator[str]:
        for match in _LINE.finditer(text):
            text_line = match[0]
            if not taken and text_line.count('"') % 2 and remark_with_open_quote.match(text_line):
                text_line = text_line.rstrip("\n") + '"\n'  # or it would take in the rows below it
            taken.append(text_line)
            yield text_line

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    follows_blank = False
    shared = functools.lru_cache(_SHARED_CELLS)(str)  # gives one object for a cell that many rows repeat
    while True:
        line += len(taken)
        taken.clear()
        try:
            cells = next(reader, None)
        except csv.Error as error:
            # Many programs write TSV with no quoting, so there a quote on one line is only a character.
            cell_too_long = "limit" in str(error)  # the csv module has one class for all its errors
            if delimiter != "\t" or len(taken) > 1 or cell_too_long:
                fix = 'A cell with a quote in it is written like "5"" disk"'
                raise LineError(f"line {line}: this row cannot be read ({error}). {fix}") from None
            cells = taken[0].split("\t")
        if cells is None:
            return
        if strict and len(taken) > 1 and _are_rows(taken, delimiter, len(cells)):
            raise LineError(
                f"line {line}: a quote here is closed on line {line + len(taken) - 1}, which makes one row "
                'of what look like several. A cell with a quote in it is written like "5"" disk"'
            )
        source = "".join(taken)
        if '"' in source:
            cells = [cell if _was_quoted(cell, source) else cell.strip() for cell in cells]
        else:
            cells = [cell.strip() for cell in cells]
        is_blank = not "".join(cells).strip()
        if not is_blank:
            yield Row(line, tuple(map(shared, cells)), follows_blank)
        follows_blank = is_blank


def _are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether each line has a row's worth of cells. A comma with a space after it is taken for prose."""
    counts = {line.count(delimiter) - line.count(f"{delimiter} ") for line in lines}
    return width > 1 and counts == {width - 1} and "".join(lines).count('"') == 2


def _was_quoted(cell: str, source: str) -> bool:
    """The csv module does not tell, so look for the cell's quoted form in the row's text."""
    escaped = cell.replace('"', '""')
    return f'"{escaped}"' in source
