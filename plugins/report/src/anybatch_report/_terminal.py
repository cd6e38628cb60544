"""Prints a report as text."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from anybatch.cli import safe_text
from anybatch_report import _wording
from anybatch_report._figures import Report

_WIDTH_OF_A_FILE = 160
_COLUMNS_OF_COUNTS = ("Jobs", "Attempts")


def print_report(report: Report) -> None:
    """Write the summary and the tables to stdout."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_FILE
    for heading, text in _wording.summary(report).items():
        console.print(Text.assemble((f"{heading:6}", "bold"), text))
    for table in _wording.tables(report):
        console.print(Text(f"\n{table.title}", "bold"), _grid(table))
        for note in table.notes:
            console.print(Text(note, "dim"))


def _grid(table: _wording.Table) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for name in table.header:
        grid.add_column(name, justify="right" if name in _COLUMNS_OF_COUNTS else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(safe_text(cell)) for cell in row))
    return grid
