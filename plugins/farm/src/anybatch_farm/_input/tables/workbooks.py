"""Reads an `.xlsx` workbook through openpyxl, with each cell as it is shown. A line is a row's number."""

import bisect
import importlib.util
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from anybatch import SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._input.columns import column_key
from anybatch_farm._input.tables import cell_formats
from anybatch_farm._input.tables.sheet import HEADER_WITHIN_ROWS, SECTION_NAME, Row, Sheet, choose, scored

_MIB = 1024**2
MAX_UNPACKED_BYTES = 128 * _MIB
_MAX_COMPRESSION = 100  # a real workbook unpacks to about ten times its size
_ALWAYS_UNPACKED_BYTES = 8 * _MIB
MAX_CELLS = 10_000_000  # with the empty ones to the left of a filled one, and an empty row as one
_WORKBOOK_PART = "xl/workbook.xml"
_AWAITS_CALCULATION = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


@dataclass(slots=True)
class _Layout:
    """What openpyxl leaves out when it streams a worksheet. Columns count from 0, and lines from 1.

    Attributes:
        merged: The first and last column, and the first and last line, of each merged range.
    """

    hidden_lines: set[int] = field(default_factory=set)
    formulas: set[tuple[int, int]] = field(default_factory=set)
    merged: list[tuple[int, int, int, int]] = field(default_factory=list)


class _Budget:
    """Counts the cells that are visited: a few bytes can place one far out, or merge millions."""

    def __init__(self) -> None:
        self._left = MAX_CELLS

    def spend(self, cells: int) -> None:
        self._left -= cells
        if self._left < 0:
            raise SpecError(f"the workbook spans more than the limit of {MAX_CELLS:,} cells: save it as CSV")


def is_workbook(data: bytes) -> bool:
    """Tell by the content, since a pipe has no name."""
    if not data.startswith(b"PK\x03\x04"):
        return False
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _WORKBOOK_PART in archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def parse(data: bytes, wanted: Collection[str], worksheet: str | None, section: str | None) -> Sheet:
    """Find the worksheet and the header by the `wanted` keys of columns."""
    if importlib.util.find_spec("openpyxl") is None:
        raise SpecError("a workbook needs openpyxl: pip install 'openpyxl<3.2' defusedxml, or save it as CSV")
    try:
        with warnings.catch_warnings(action="ignore"):  # of features that openpyxl could not write back
            worksheets = _read(data, worksheet)
    except SpecError:
        raise
    except Exception as error:  # a damaged part raises whatever its parser does
        raise SpecError(f"the workbook cannot be read ({error!s:.100}): save it again, or as CSV") from None

    sheets = []
    layouts = {}
    for title, (rows, layout, faults) in worksheets.items():
        if sheet := _sheet(rows, wanted, section):
            sheet.hidden_lines, sheet.faults = layout.hidden_lines, faults
            sheets.append((title, sheet))
            layouts[id(sheet)] = layout
    if section is not None and not sheets:
        raise SpecError(f"--section: there is no section {section!r:.60} in the workbook")
    chosen = choose(sheets, wanted, worksheet, kind="worksheet")
    _refuse_tall_header(chosen, layouts[id(chosen)])
    return chosen


def _read(
    data: bytes, chosen: str | None
) -> dict[str, tuple[list[Row], _Layout, dict[tuple[int, int], str]]]:
    """Return the rows, layout and faulty cells of each worksheet. A hidden one is read only if chosen."""
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limit = min(MAX_UNPACKED_BYTES, max(len(data) * _MAX_COMPRESSION, _ALWAYS_UNPACKED_BYTES))
        if sum(part.file_size for part in archive.infolist()) > limit:
            raise SpecError(
                f"unpacked, the workbook is past its limit of {limit // _MIB} MiB: save it as CSV"
            )
        # Programs that write formulas without computing them store 0, and ask for this.
        zeros_are_stale = _AWAITS_CALCULATION.search(archive.read(_WORKBOOK_PART)) is not None
    workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    worksheets = {}
    budget = _Budget()
    for worksheet in workbook.worksheets:
        is_chosen = chosen is not None and column_key(worksheet.title) == column_key(chosen)
        if is_chosen or worksheet.sheet_state == "visible":
            layout = _layout(worksheet)
            cells, faults = _cells(worksheet, layout, budget, zeros_are_stale=zeros_are_stale)
            _fill_merged(cells, faults, layout, budget)
            rows = [Row(line, tuple(texts), line - 1 not in cells) for line, texts in cells.items()]
            worksheets[worksheet.title] = (rows, layout, faults)
    return worksheets


def _layout(worksheet: Any) -> _Layout:
    """openpyxl gives this only with the whole workbook in memory, and an object for each merged cell."""
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
    from openpyxl.xml.functions import iterparse

    layout = _Layout()
    line = 0
    with worksheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag.endswith("}row"):
                line = int(float(element.get("r", line + 1)))
                if element.get("hidden") in ("1", "true") or element.get("ht") == "0":
                    layout.hidden_lines.add(line)
                column = 0
                for cell in element:
                    column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
                    if any(child.tag.endswith("}f") for child in cell):
                        layout.formulas.add((line, column - 1))
                element.clear()
            elif element.tag.endswith("}mergeCell"):
                left, top, right, bottom = range_boundaries(element.get("ref"))
                if left and top and right and bottom:
                    layout.merged.append((left - 1, right - 1, top, bottom))
    return layout


def _cells(
    worksheet: Any, layout: _Layout, budget: _Budget, *, zeros_are_stale: bool
) -> tuple[dict[int, list[str]], dict[tuple[int, int], str]]:
    """Return the texts of each row that is not blank, and why some cells cannot be used."""
    worksheet.reset_dimensions()  # some programs state them wrongly
    rows: dict[int, list[str]] = {}
    faults = {}
    for line, cells in enumerate(worksheet.iter_rows(), 1):
        budget.spend(len(cells) or 1)
        texts = []
        for column, cell in enumerate(cells):
            text, fault = "", None
            if cell.value is not None:
                text, fault = _text(cell)
            if (line, column) in layout.formulas:
                is_missing = cell.value is None and cell.data_type != "str"  # which is an empty text
                if is_missing or (zeros_are_stale and cell.value == 0):
                    text = "=?"
                    fault = "holds a formula with no stored value: open the workbook, recalculate and save it"
            if fault:
                faults[line, column] = f"the cell {_address(line, column)} {fault}"
            texts.append(text)
        if any(texts):
            rows[line] = texts
    # A spreadsheet's row never ends early: its last cells are empty.
    width = max((_filled_width(texts) for texts in rows.values()), default=0)
    budget.spend(sum(max(width - len(texts), 0) for texts in rows.values()))
    return {line: texts[:width] + [""] * (width - len(texts)) for line, texts in rows.items()}, faults


def _filled_width(texts: Sequence[str]) -> int:
    return next(width for width in range(len(texts), 0, -1) if texts[width - 1])


def _text(cell: Any) -> tuple[str, str | None]:
    """Return a cell's text, and why that cannot be used."""
    if cell.data_type == "e":
        return str(cell.value), f"shows the error {cell.value}: correct it"
    try:
        return cell_formats.show(cell.value, cell.number_format), None
    except (ValueError, ArithmeticError):
        fault = f"has the format {cell.number_format!r:.60}, which is not read: save the worksheet as CSV"
        return str(cell.value), fault


def _fill_merged(
    rows: dict[int, list[str]], faults: dict[tuple[int, int], str], layout: _Layout, budget: _Budget
) -> None:
    """Give each row the value of a cell that is merged down over it. Across columns, it is the first's."""
    lines = list(rows)
    for left, right, top, bottom in layout.merged:
        if top not in rows or left >= len(rows[top]):
            continue
        covered = range(left + 1, min(right + 1, len(rows[top])))
        for line in lines[bisect.bisect_left(lines, top) : bisect.bisect_right(lines, bottom)]:
            budget.spend(1 + len(covered))
            rows[line][left] = rows[top][left]
            if (top, left) in faults:
                faults[line, left] = faults[top, left]
            for column in covered if rows[top][left] else ():
                rows[line][column] = ""
                faults[line, column] = (
                    f"the cell {_address(line, column)} is merged with {_address(top, left)}, "
                    "of another column: unmerge them"
                )


def _address(line: int, column: int) -> str:
    from openpyxl.utils.cell import get_column_letter

    return f"{get_column_letter(column + 1)}{line}"


def _sheet(rows: list[Row], wanted: Collection[str], section: str | None) -> Sheet | None:
    """Return the table of one worksheet, which may have sections as a text file does."""
    marks = [
        (index, mark["name"])
        for index, row in enumerate(rows)
        if (mark := SECTION_NAME.fullmatch(row.cells[0]))
        and not any(row.cells[1:])
        and column_key(mark[0]) not in wanted
    ]
    above = _table(rows[: marks[0][0]] if marks else rows, wanted)
    if section is None and (not marks or (above and above.count(wanted))):
        return _table(rows, wanted)
    ends = [*(index for index, _ in marks[1:]), len(rows)]
    tables = [
        (name, _table(rows[start + 1 : end], wanted)) for (start, name), end in zip(marks, ends, strict=False)
    ]
    sections = [(name, table) for name, table in tables if table]
    return choose(sections, wanted, section, kind="section") if sections else None


def _table(rows: list[Row], wanted: Collection[str]) -> Sheet | None:
    if not rows:
        return None
    _, header = max(scored(rows[:HEADER_WITHIN_ROWS], wanted), key=lambda candidate: candidate[0])
    # Cells to the right of the header are notes. Unlike in a CSV, they cannot come from a stray comma.
    width = _filled_width(header.cells)
    below = (row._replace(cells=row.cells[:width]) for row in rows if row.line > header.line)
    return Sheet.below(header, (row for row in below if any(row.cells)))


def _refuse_tall_header(sheet: Sheet, layout: _Layout) -> None:
    """The lower row of a header that spans two would run as a sample."""
    sheet.rows = rows = list(sheet.rows)
    tall = (
        bottom
        for left, _, top, bottom in layout.merged
        if top <= sheet.header_line and left < len(sheet.header)
    )
    if rows and rows[0].line <= max(tall, default=0):
        raise LineError(f"line {rows[0].line}: this row is merged with the header: make the header one row")
