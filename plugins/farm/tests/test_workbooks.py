"""Workbooks, with each cell as it is shown."""

import contextlib
import io
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plugins.farm.tests.helpers import farm, items
from plugins.farm.tests.reading import commands, read, tags

from anybatch import SpecError
from anybatch_farm._input.tables.cell_formats import show

ROWS = [["sample", "x"], ["a", 1], ["b", 2]]
ECHO = "echo {sample} {x}"


def book(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def saved(workbook, old=b"", new=b""):
    """The file's bytes, in whose XML `new` takes the place of `old`."""
    workbook.save(plain := io.BytesIO())
    with (
        zipfile.ZipFile(plain) as source,
        zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        parts = {name: source.read(name).replace(b" />", b"/>") for name in source.namelist()}
        assert any(old in part for part in parts.values())
        for name, part in parts.items():
            copy.writestr(name, part.replace(old, new))
    return data.getvalue()


SHOWN = [
    ("007", "General", "007"),
    (" a ", "@", "a"),
    (7, "000", "007"),
    (7, '"S"00', "S07"),
    (12345, "000\\-0000", "001-2345"),
    (2.0, "General", "2"),
    (0.1 + 0.2, "General", "0.3"),
    (0.00001, "General", "0.00001"),
    (123456789012, "General", "123456789012"),
    (2.675, "0.00", "2.68"),
    (0.5, "#.0#", ".5"),
    (-1234.5, "#,##0", "-1,235"),
    (-5, "0_);[Red](0)", "(5)"),
    (0.125, "0.0%", "12.5%"),
    (0.000999, "0.0E+00", "1.0E-03"),
    (3, "0.00\\ [$€-407]", "3.00 €"),
    (True, "General", "TRUE"),
    (date(2024, 3, 1), "mm-dd-yy", "2024-03-01"),
    (date(2024, 3, 1), "dd/mm/yyyy;@", "01/03/2024"),
    (date(2024, 3, 1), "[$-409]d-mmm", "1-Mar"),
    (datetime.fromisoformat("2024-03-01 14:05:09"), "yyyy-mm-dd h:mm:ss", "2024-03-01 14:05:09"),
    (time(14, 5), "h:mm AM/PM", "2:05 PM"),
    (timedelta(hours=36, seconds=5), "[h]:mm:ss", "36:00:05"),
]


def test_cells_are_as_they_are_shown():
    workbook = book(["sample", "x"], *([f"r{number}", row[0]] for number, row in enumerate(SHOWN)))
    for line, (_, number_format, _) in enumerate(SHOWN, 2):
        workbook.active.cell(line, 2).number_format = number_format
    assert [task.item["x"] for task in read(saved(workbook), ECHO)] == [row[2] for row in SHOWN]


@settings(max_examples=400)
@given(
    st.floats(allow_nan=False, allow_infinity=False) | st.integers() | st.datetimes() | st.times(),
    st.lists(st.sampled_from([*'0#?.,%;"\\_[]/ ymdhs@', "E+0", "[h]", "General"]), max_size=7).map("".join),
)
def test_any_format_gives_text_or_is_not_understood(value, number_format):
    with contextlib.suppress(ValueError, ArithmeticError):
        assert isinstance(show(value, number_format), str)


@pytest.mark.parametrize(
    ("value", "number_format", "message"),
    [
        ("=1+1", "General", "a formula with no stored value"),
        ("#N/A", "General", "the error #N/A"),
        (0.5, "# ?/?", "format '# \\?/\\?'"),
        (5, '[>3]"big";0', "format"),
    ],
)
def test_a_cell_that_cannot_be_shown_is_refused_if_it_is_used(value, number_format, message):
    workbook = book(*ROWS, ["c", value])
    workbook.active["B4"].number_format = number_format
    with pytest.raises(SpecError, match=f"line 4: the cell B4 .*{message}"):
        read(saved(workbook), ECHO)
    assert tags(saved(workbook), "echo {sample}") == ["a", "b", "c"]


def test_a_formula_gives_its_stored_value_unless_that_only_holds_its_place():
    workbook = book(["sample", "x"], ["a", "=1+1"])
    assert commands(saved(workbook, b"</f><v/>", b"</f><v>2</v>"), ECHO) == ["echo a 2"]
    with pytest.raises(SpecError, match="no stored value"):
        read(saved(workbook, b"</f><v/>", b"</f><v>0</v>"), ECHO)
    workbook.calculation.fullCalcOnLoad = False
    assert commands(saved(workbook, b"</f><v/>", b"</f><v>0</v>"), ECHO) == ["echo a 0"]


def test_a_title_an_offset_and_a_formula_for_the_total():
    rows = [["Run 7"], [], *([None, *row] for row in ROWS), [None, "Total", "=SUM(C4:C5)"]]
    workbook = book(*rows)
    workbook.active.merge_cells("A1:C1")
    with pytest.raises(SpecError, match=r"line 6: .*--totals skip"):
        read(saved(workbook), ECHO)
    tasks = read(saved(workbook), ECHO, totals="skip")
    assert [(task.line, task.item) for task in tasks] == [
        (4, {"sample": "a", "x": "1"}),
        (5, {"sample": "b", "x": "2"}),
    ]


def test_notes_beside_the_table_are_no_rows():
    workbook = book(*ROWS, ["c", 3, None, "redo"], [None, None, None, "ask Kim"])
    assert commands(saved(workbook), ECHO) == ["echo a 1", "echo b 2", "echo c 3"]


def test_the_worksheet_with_the_columns_is_taken():
    workbook = book(["Read me first"])
    for title, rows in (("Run 1", ROWS), ("Old", [ROWS[0], ["z", 9]])):
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    with pytest.raises(SpecError, match=r"worksheet Run 1 and line 1 of Old .*--worksheet NAME"):
        read(saved(workbook), ECHO)
    workbook["Old"].sheet_state = "hidden"
    assert tags(saved(workbook), ECHO) == ["a", "b"]
    assert tags(saved(workbook), ECHO, worksheet="old") == ["z"]
    with pytest.raises(SpecError, match=r"no worksheet 'New'.*Run 1"):
        read(saved(workbook), ECHO, worksheet="New")


def test_a_worksheet_with_sections():
    workbook = book(["[Header]"], ["Version", 2], ["[Data]"], *ROWS, ["[Settings]"], ["Adapter", "CT"])
    assert tags(saved(workbook), ECHO) == ["a", "b"]


def test_a_hidden_row_needs_an_answer():
    workbook = book(*ROWS)
    workbook.active.row_dimensions[2].hidden = True
    with pytest.raises(SpecError, match=r"line 2: .*--hidden-rows skip .*--hidden-rows run"):
        read(saved(workbook), ECHO)
    assert tags(saved(workbook), ECHO, hidden_rows="skip") == ["b"]
    assert tags(saved(workbook), ECHO, hidden_rows="run") == ["a", "b"]


def test_merged_cells():
    def merged(cells):
        workbook = book(*ROWS)
        workbook.active.merge_cells(cells)
        return saved(workbook)

    assert commands(merged("B2:B3"), ECHO) == ["echo a 1", "echo b 1"]
    with pytest.raises(SpecError, match="line 3: the cell B3 is merged with A3"):
        read(merged("A3:B3"), ECHO)
    with pytest.raises(SpecError, match="line 2: this row is merged with the header"):
        read(merged("A1:A2"), ECHO)


def test_a_small_file_cannot_take_the_machine(monkeypatch):
    with pytest.raises(SpecError, match="limit of 8 MiB"):
        read(saved(book(*ROWS), b"</row></sheetData>", b"<c/>" * (3 << 20) + b"</row></sheetData>"), ECHO)
    monkeypatch.setattr("anybatch_farm._input.tables.workbooks.MAX_UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr("anybatch_farm._input.tables.workbooks.MAX_CELLS", 10_000)
    end = b"</sheetData>"
    with pytest.raises(SpecError, match="limit of 1 MiB"):
        read(saved(book(*ROWS), end, b" " * (1 << 20) + end), ECHO)
    with pytest.raises(SpecError, match="limit of 10,000 cells"):
        read(saved(book(*ROWS), end, b'<row r="999999999"/>' + end), ECHO)
    everything = b'<mergeCells><mergeCell ref="C1:XFD1048576"/></mergeCells>'
    assert len(read(saved(book(*ROWS), end, end + everything), ECHO)) == 2
    with pytest.raises(SpecError, match="cannot be read"):
        read(saved(book(*ROWS), b"<worksheet", b'<!DOCTYPE x [<!ENTITY a "b">]><worksheet'), ECHO)


def test_what_is_missing_is_named(monkeypatch):
    data = saved(book(*ROWS))
    with pytest.raises(SpecError, match="this is a sheet: say what to run"):
        read(data)
    with pytest.raises(SpecError, match="cannot be read"):
        read(saved(book(*ROWS), b"</sheetData>", b""), ECHO)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SpecError, match=r"pip install 'openpyxl<3.2' defusedxml"):
        read(data, ECHO)


def test_a_workbook_runs(here):
    book(*ROWS, ["#c", 3]).save(here / "s.xlsx")
    ran = farm("s.xlsx", "--cmd", "echo {x} > {sample}", "--comments", "skip")
    assert [item["sample"] for item in items(ran.stdout)] == ["a", "b"]
    assert (here / "b").read_text() == "2\n"
