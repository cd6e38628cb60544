"""Finds the rows that may be no data: comments, totals and hidden rows. The user says what they are."""

import itertools
import math
import re
from collections.abc import Collection, Sequence
from typing import Literal

from anybatch_farm._errors import LineError
from anybatch_farm._input.columns import column_key
from anybatch_farm._input.tables.sheet import SECTION_NAME, Row, Sheet

Answer = Literal["skip", "run"] | None

_COMMENT = re.compile(r"\s*(?:#|//(?:\s|$))")
_HASH_IS_DATA = re.compile(r"#(?:[0-9]{1,4}|[0-9A-Fa-f]{6})")  # a number or a colour, if all rows have one
_QIIME_DIRECTIVE = "#q2:"  # gives the columns' types, and is never a sample
_NOTE = re.compile(
    r"(?:notes?|source|comments?|legend)\s*:|\*+\s*\w+\s|\(\d+ rows?\)$|//|[;%]\s", re.IGNORECASE
)
_RULE = re.compile(r"(?=.*[-=_]{3})[-=_:+ ]++|```\w*")  # or the fence of a sheet that was pasted
_UNIT = re.compile(r"-|units?|\([^()]+\)|\[[^\[\]]+\]", re.IGNORECASE)
_WORDS_OF_A_SENTENCE = 3
_HEADING = re.compile(r"(?!(?:n/?[ad]|nan|none|null|unknown|missing)$)[^\W\d][^\d./]*", re.IGNORECASE)

_TOTALS = (
    "(?:grand |sub[ -]?)?totals?|totale|totaal|totalt|gesamt(?:summe|ergebnis)?|summe|合计|总计|合計|итого"
)
_SUMS = "sums?|somme|suma|all|overall|Σ"
_MEANS = "mean|average|avg|mittelwert|moyenne"
_IS_TOTAL = re.compile(rf"\W*(?:{_TOTALS})\W*(?:\(.*\))?", re.IGNORECASE)
_MENTIONS_TOTAL = re.compile(rf"(?<![\w./-])(?:{_TOTALS}|{_SUMS}|{_MEANS})(?![\w./-])", re.IGNORECASE)
# `=?` stands for a workbook's formula that has no stored value.
_AMOUNT = re.compile(r"[-–]|=\?|[$€£]?[-+]?[0-9][0-9.,' ]*+(?:[eE][-+]?[0-9]+)?\s*(?:[%$€£]|[a-zA-Z]{1,8})?")
_NUMBER = re.compile(r"[$€£]?([-+]?[0-9]{1,30}(?:\.[0-9]+)?)\s*[%$€£a-zA-Z]{0,3}")
_LONGEST_LABEL = 100
_ROUNDING = 0.005
_FOOT_ROWS = 5  # how far from the end a row of totals may stand, above a mean or a note


def data_rows(
    sheet: Sheet,
    rows: list[Row],
    wanted: Collection[str],
    *,
    comments: Answer,
    totals: Answer,
    hidden: Answer,
) -> list[Row]:
    """Return the rows that are to run. Raises `SpecError` at a doubtful one for which there is no answer."""
    rows = [row for row in rows if not row.cells[0].startswith(_QIIME_DIRECTIVE)]
    doubtful = [row for row in rows if row.line in sheet.hidden_lines]
    rows = _settle(rows, doubtful, hidden, "is hidden or filtered out", "--hidden-rows")
    rows = _settle(rows, _comments(sheet, rows), comments, "looks like a comment or a note", "--comments")
    rows = _settle(rows, _totals(rows), totals, "looks like a row of totals", "--totals")
    _refuse_second_table(sheet, rows, wanted)
    return rows


def _settle(rows: list[Row], doubtful: list[Row], answer: Answer, doubt: str, option: str) -> list[Row]:
    if not doubtful or answer == "run":
        return rows
    if answer == "skip":
        lines = {row.line for row in doubtful}
        return [row for row in rows if row.line not in lines]
    first, *others = doubtful
    also = ""
    if others:
        also = f" (also line {others[0].line}" + (f" and {len(others) - 1:,} more)" if others[1:] else ")")
    raise LineError(
        f"line {first.line}: the row {_filled(first)[0][:40]!r} {doubt}{also}: "
        f"add {option} skip to leave such rows out, or {option} run if they are data"
    )


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell.strip()]


def _comments(sheet: Sheet, rows: list[Row]) -> list[Row]:
    hash_is_data = len(rows) > 1 and all(_HASH_IS_DATA.fullmatch(row.cells[0]) for row in rows)
    # A lone cell of prose stands out only from rows that have several cells, and fewer words in the first.
    spaces = [row.cells[0].count(" ") for row in rows if any(row.cells[1:])]
    most_spaces = max(spaces, default=None)

    def is_comment(row: Row) -> bool:
        first = row.cells[0]
        if _COMMENT.match(first):
            return not hash_is_data and (row.line, 0) not in sheet.faults  # such as #N/A
        if row is rows[0] and len(rows) > 1 and _gives_units(row, rows[1]):
            return True
        if _RULE.fullmatch(first):
            return all(_RULE.fullmatch(cell) for cell in _filled(row))
        if most_spaces is None or len(sheet.header) == 1 or any(row.cells[1:]):
            return False
        if _MENTIONS_TOTAL.match(first) and row is rows[-1]:
            return False  # which is asked about as a total
        is_sentence = first.count(" ") >= max(_WORDS_OF_A_SENTENCE - 1, most_spaces + 2)
        return is_sentence or bool(_NOTE.match(first) or SECTION_NAME.fullmatch(first))

    return [row for row in rows if is_comment(row)]


def _gives_units(row: Row, below: Row) -> bool:
    """Return True for a first row such as `,mg,[s]`, which has no sample, and text above numbers."""
    pairs = [(cell, under) for cell, under in zip(row.cells, below.cells, strict=False) if cell]
    above_number = [_number(cell) is None and _number(under) is not None for cell, under in pairs]
    if not any(above_number) or not below.cells[0] or (row.cells[0] and not _UNIT.fullmatch(row.cells[0])):
        return False
    return all(
        is_unit or _UNIT.fullmatch(cell) for is_unit, (cell, _) in zip(above_number, pairs, strict=True)
    )


def _totals(rows: list[Row]) -> list[Row]:
    """A name alone makes no total, since `total` and `mean` can be a fraction of RNA or a method."""
    found: list[Row] = []
    block_start = 0  # a subtotal covers the rows since the one before
    for index, row in enumerate(rows):
        is_numbered = row.cells[0].isdigit()  # as pandas and R number every row, a total too
        label = "".join(row.cells[1:2]) if is_numbered else row.cells[0]
        if not index or ((label or is_numbered) and not _MENTIONS_TOTAL.search(label)):
            continue
        blocks = [rows[block_start:index]]
        if index >= len(rows) - _FOOT_ROWS:
            lines = {total.line for total in found}
            blocks.append([above for above in rows[:index] if above.line not in lines])
        follows_total = bool(found) and found[-1] is rows[index - 1]
        if is_numbered:
            amounts = row._replace(cells=("", *row.cells[1:]))
            is_total = any(len(block) > 1 and _adds_up(amounts, block, or_mean=False) for block in blocks)
        else:
            is_total = _is_total(row, rows[0], blocks, at_foot=follows_total or index == len(rows) - 1)
        if is_total:
            found.append(row)
        block_start = index + 1
    return found


def _is_total(row: Row, usual: Row, blocks: list[list[Row]], *, at_foot: bool) -> bool:
    label, *others = _filled(row)
    only_amounts = all(_AMOUNT.fullmatch(cell) for cell in others)
    has_gap = len(others) + 1 < len(_filled(usual))
    if not _MENTIONS_TOTAL.search(label):  # with no name, only the arithmetic can tell
        is_bare = only_amounts and bool(usual.cells[0] and _AMOUNT.fullmatch(label))
        return is_bare and any(len(block) > 1 and _adds_up(row, block, or_mean=False) for block in blocks)
    is_mean = re.search(_MEANS, label, re.IGNORECASE) is not None
    if _IS_TOTAL.fullmatch(label[:_LONGEST_LABEL]):
        if only_amounts and (at_foot or has_gap):
            return True
        return any(
            (only_amounts or len(block) > 1) and _adds_up(row, block, or_mean=False) for block in blocks
        )
    if only_amounts and at_foot and has_gap:
        return True
    return only_amounts and any(len(block) > 1 and _adds_up(row, block, or_mean=is_mean) for block in blocks)


def _adds_up(row: Row, above: Sequence[Row], *, or_mean: bool) -> bool:
    """Return True if one of the row's cells is the sum of those above it, or else their mean."""
    for index, cell in enumerate(row.cells):
        if not (stated := _number(cell)):
            continue
        cells = (each.cells[index] for each in above if index < len(each.cells))
        numbers = [number for number in map(_number, cells) if number is not None]
        results = [sum(numbers)]
        if or_mean and len(set(numbers)) > 1:
            results.append(sum(numbers) / len(numbers))
        if any(math.isclose(stated, result, rel_tol=_ROUNDING) for result in results):
            return True
    return False


def _number(cell: str) -> float | None:
    """Read `1,234.5` and `1,5`. A misreading only decides whether the user is asked."""
    without_thousands = re.sub(r"[,' ](?=[0-9]{3}(?![0-9]))", "", cell)
    match = _NUMBER.fullmatch(without_thousands.replace(",", "."))
    return float(match[1]) if match else None


def _heads_numbers(row: Row, below: Row) -> bool:
    if not row.follows_blank or below.follows_blank or not all(map(_HEADING.fullmatch, _filled(row))):
        return False
    pairs = zip(row.cells[1:], below.cells[1:], strict=False)
    return any(cell and _number(under) is not None for cell, under in pairs)


def _refuse_second_table(sheet: Sheet, rows: list[Row], wanted: Collection[str]) -> None:
    """Refuse a row below a blank one that has a column's name in it, or only words above numbers."""
    if len(sheet.header) == 1:
        return
    names = {column_key(name) for name in sheet.header}.intersection(wanted)

    def has_name(row: Row) -> bool:
        return any(column_key(cell) in names for cell in row.cells)

    header = next((row for row in rows[1:-1] if row.follows_blank and has_name(row)), None)
    if header and any(has_name(row) for row in rows if not row.follows_blank):
        header = None
    pairs = itertools.pairwise(rows[1:])
    if header := header or next((row for row, below in pairs if _heads_numbers(row, below)), None):
        raise LineError(
            f"line {header.line}: this looks like the header of a second table: put a line such as [first] "
            "above each table and choose one with --section, or remove the blank line above it if it is data"
        )
