"""Compiled values, which make a field from the rows of one job.

Most jobs have one row. One that runs once has many, and repeats each word that holds a placeholder.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from anybatch import SpecError
from anybatch_farm._input import quoting

Cells = Sequence[str]
Filler = Callable[[Sequence[Cells]], Any]
"""Makes a value from a job's rows. Raises `SpecError` if that job cannot be run."""


@dataclass(frozen=True, slots=True)
class Slot:
    """A place for a cell.

    Attributes:
        text_before: The text since the slot before.
        name: The column, as the placeholder spells it.
        in_second_shell: Another shell reads it as code.
    """

    text_before: str
    column: int
    name: str
    in_second_shell: bool


@dataclass(frozen=True, slots=True)
class BashSlot(Slot):
    """A place for a cell in a bash command. In a job of one row, `variable` can carry the cell."""

    place: quoting.Place
    variable: str


@dataclass(frozen=True, slots=True)
class Text:
    """A value, or a word of a list, that the job's shell does not read."""

    slots: Sequence[Slot]
    tail: str

    def __call__(self, rows: Sequence[Cells]) -> str:
        return self.for_row(_only(self.slots, rows))

    def for_row(self, cells: Cells) -> str:
        text = ""
        for slot in self.slots:
            text += slot.text_before + _cell(slot, cells)
        return text + self.tail

    def for_each(self, rows: Sequence[Cells]) -> list[str]:
        """Return the text for each row, without duplicates."""
        return list(dict.fromkeys(map(self.for_row, rows)))


@dataclass(frozen=True, slots=True)
class Stretch:
    """A part of a bash command. One that `repeats` is a word, which stands once for each row."""

    slots: Sequence[BashSlot]
    tail: str
    repeats: bool


@dataclass(frozen=True, slots=True)
class Bash:
    """A command in which each cell is to be one word."""

    stretches: Sequence[Stretch]

    def __call__(self, rows: Sequence[Cells]) -> str:
        """Return the command that runs, after the assignments of the variables that it needs."""
        assignments: dict[str, str] = {}

        def write(slot: BashSlot, cell: str) -> str:
            if literal := slot.place.literal(cell):
                return literal
            variable = slot.variable if len(rows) == 1 else f"_cell{len(assignments) + 1}"
            assignments[variable] = quoting.assignment(variable, cell)
            return slot.place.expansion(variable)

        command = "".join(self._parts(rows, write))
        return "".join(assignments.values()) + command

    def typed(self, rows: Sequence[Cells]) -> str:
        """Return the command as a person would have typed it."""
        return "".join(self._parts(rows, lambda slot, cell: slot.place.typed(cell)))

    def _parts(self, rows: Sequence[Cells], write: Callable[[BashSlot, str], str]) -> Iterator[str]:
        for stretch in self.stretches:
            chosen = _distinct(stretch.slots, rows) if stretch.repeats else [_only(stretch.slots, rows)]
            for number, cells in enumerate(chosen):
                if number:
                    yield " "
                for slot in stretch.slots:
                    yield slot.text_before + write(slot, _cell(slot, cells))
                yield stretch.tail


def _cell(slot: Slot, cells: Cells) -> str:
    cell = cells[slot.column]
    if slot.in_second_shell:
        quoting.require_plain(slot.name, cell)
    return cell


def _distinct(slots: Sequence[Slot], rows: Sequence[Cells]) -> list[Cells]:
    """Return the first row for each text that these slots give."""
    first: dict[str, Cells] = {}
    for cells in rows:
        first.setdefault("".join(slot.text_before + cells[slot.column] for slot in slots), cells)
    return list(first.values())


def _only(slots: Sequence[Slot], rows: Sequence[Cells]) -> Cells:
    """Return a row that stands for all, where there is room for only one value."""
    if len(rows) > 1:
        for slot in slots:
            first = rows[0][slot.column]
            other = next((cells[slot.column] for cells in rows if cells[slot.column] != first), None)
            if other is not None:
                raise SpecError(
                    f"{{{slot.name}}} stands where only one value fits, but this step runs once for rows "
                    f"that hold {first!r:.60} and {other!r:.60}: make it an argument of the command, "
                    f'or set once_per = "{slot.name}"'
                )
    return rows[0]
