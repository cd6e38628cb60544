"""Makes the rows that are to run, each with its tag, from a sheet, a list of names or a grid."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from anybatch import SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._input.columns import Columns, column_key, without_number
from anybatch_farm._input.fields import MAX_JOBS
from anybatch_farm._input.tables import doubtful, grid, names, tags
from anybatch_farm._input.tables.doubtful import Answer
from anybatch_farm._input.tables.sheet import Row, Sheet

TOO_MANY = f"there are more than {MAX_JOBS:,} jobs: split the rows over several sheets"


@dataclass(frozen=True, kw_only=True, slots=True)
class TableOptions:
    """The options of the command line that say which rows there are, and what they are called."""

    grid: Sequence[str] = ()
    key: str | None = None
    section: str | None = None
    worksheet: str | None = None
    comments: Answer = None
    totals: Answer = None
    hidden_rows: Answer = None


@dataclass(frozen=True, slots=True)
class Table:
    """The rows that are to run. Those of a grid alone have the line 0.

    Attributes:
        tags: Each row's key.
        labels: What each column is called in the results. One with no label is left out of them.
        grid_width: How many columns are a grid's. They come first, so that a short or long row stays so.
    """

    columns: Columns
    rows: list[Row]
    tags: list[str]
    labels: list[str | None]
    grid_width: int = 0

    @property
    def is_list(self) -> bool:
        return names.PLACEHOLDERS[0] in self.columns


def wanted_keys(placeholders: Collection[str], key: str | None) -> set[str]:
    """Return the keys of the columns by which the header is found."""
    named = [*placeholders, *([key, *key.split(",")] if key else [])]
    return {column_key(spelling) for name in named for spelling in (name, without_number(name))} - {""}


def of_sheet(sheet: Sheet, wanted: Collection[str], options: TableOptions) -> Table:
    """Take all the rows, so that tags and doubts do not depend on `--limit`."""
    rows = list(itertools.islice(sheet.rows, MAX_JOBS + 1))
    sheet, rows = _without_margin(sheet, rows)
    if sheet.count(wanted):  # or else it may be no sheet at all, and the missing columns are the news
        rows = doubtful.data_rows(
            sheet, rows, wanted, comments=options.comments, totals=options.totals, hidden=options.hidden_rows
        )
        if not rows:
            raise SpecError(f"the sheet has no rows below its header on line {sheet.header_line}")
    _refuse_faults(sheet, rows, wanted)
    return Table(sheet.columns, rows, tags.by_default(sheet.header, rows), list(sheet.header))


def _without_margin(sheet: Sheet, rows: list[Row]) -> tuple[Sheet, list[Row]]:
    """Drop the empty columns to the left of a table, as of one that starts in a worksheet's column B."""
    margin = 0
    while sheet.header[margin] == f"column_{margin + 1}" and margin + 1 < len(sheet.header):
        if any(row.cells[margin] for row in rows):
            break
        margin += 1
    if not margin:
        return sheet, rows
    faults = {(line, index - margin): fault for (line, index), fault in sheet.faults.items()}
    rows = [row._replace(cells=row.cells[margin:]) for row in rows]
    return replace(sheet, header=sheet.header[margin:], faults=faults), rows


def of_names(text: str) -> Table:
    rows = names.parse(text, MAX_JOBS + 1)
    if not rows:
        raise SpecError("there are no names: give one on each line")
    labels: list[str | None] = [None if name else "name" for name in names.PLACEHOLDERS]
    row_tags = tags.unique(row.cells[0] for row in rows)
    return Table(Columns(names.PLACEHOLDERS), rows, row_tags, labels)


def of_nothing() -> Table:
    """Return the table that a grid alone is crossed with."""
    return Table(Columns([]), [Row(0, ())], [""], [])


def finish(table: Table, axes: dict[str, list[str]], key: str | None, limit: int | None) -> Table:
    """Cross the rows with the grid, name them by `--key`, and take the first `limit`."""
    for name in axes:
        if name in table.columns:
            raise SpecError(f"--grid {name}: the sheet has a column of that name too: rename one")
    columns = Columns([*axes, *table.columns.names]) if axes else table.columns
    key_columns = _key_columns(columns, key)
    key_is_in_file = all(index >= len(axes) for index in key_columns)
    rows, row_tags = table.rows, table.tags
    if key_columns and key_is_in_file:
        row_tags = tags.by_columns([index - len(axes) for index in key_columns], rows)
    if axes:
        if len(rows) * grid.size(axes) > MAX_JOBS:
            raise SpecError(f"with the grid, {TOO_MANY}")
        rows, row_tags = _crossed(rows, row_tags, axes)
        if not key_is_in_file:
            row_tags = tags.by_columns(key_columns, rows)
    return Table(columns, rows[:limit], row_tags[:limit], [*axes, *table.labels], len(axes))


def _key_columns(columns: Columns, key: str | None) -> list[int]:
    if key is None:
        return []
    try:
        return [columns.index(name.strip()) for name in ([key] if key in columns else key.split(","))]
    except SpecError as error:
        raise SpecError(f"--key: {error}") from None


def _crossed(rows: list[Row], row_tags: list[str], axes: dict[str, list[str]]) -> tuple[list[Row], list[str]]:
    """Return each row once for each combination, in which the last name changes fastest."""
    crossed_rows, crossed_tags = [], []
    for row, tag in zip(rows, row_tags, strict=True):
        for values in itertools.product(*axes.values()):
            crossed_rows.append(Row(row.line, values + row.cells))
            settings = [f"{name}={value}" for name, value in zip(axes, values, strict=True)]
            crossed_tags.append(",".join([tag, *settings] if tag else settings))
    return crossed_rows, tags.unique(crossed_tags)


def _refuse_faults(sheet: Sheet, rows: list[Row], wanted: Collection[str]) -> None:
    if not sheet.faults:
        return
    used = [index for index, name in enumerate(sheet.header) if column_key(name) in wanted]
    for row in rows:
        for index in used:
            if fault := sheet.faults.get((row.line, index)):
                raise LineError(f"line {row.line}: {fault}")
