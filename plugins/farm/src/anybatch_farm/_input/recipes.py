"""A step that is compiled against a table, and the tasks that it makes."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from anybatch import SpecError
from anybatch_farm._graph.task import Task
from anybatch_farm._input.fields import convert
from anybatch_farm._input.fillers import Bash, Cells
from anybatch_farm._input.steps import Step
from anybatch_farm._input.tables.table import Table
from anybatch_farm._input.templates import Templates


class Recipe:
    """Makes the fields of a step's jobs from their rows.

    Attributes:
        once_per: For a step that is not run for each row, the columns whose cells its jobs' rows share.
        used_columns: The columns that it reads, by index, each as its placeholder spells it.
        has_second_shell: A row that fits the header may still be invalid.
        item_keys: The key in the results of each column that is in them, by index.
        parents: For each step that it waits for, the task of each row, and whether that must succeed.
    """

    def __init__(self, step: Step, fields: Mapping[str, Any], table: Table) -> None:
        self.step = step
        self.table = table
        self.once_per = None if step.is_per_row else [table.columns.index(name) for name in step.once_per]
        templates = Templates(table.columns, once_per=self.once_per, repeat_flags=step.repeat_flags)
        self._fillers = {name: templates.compile(name, value) for name, value in fields.items()}
        for flag in step.repeat_flags:
            if flag not in templates.repeated_flags:
                raise SpecError(f"repeat_flags names {flag}, which stands before no word with a placeholder")
        self.used_columns = (
            dict(zip(self.once_per or (), step.once_per, strict=True)) | templates.used_columns
        )
        self.has_second_shell = templates.has_second_shell
        self.item_keys: dict[int, str] = {}
        self.parents: list[tuple[Sequence[Task], bool]] = []
        self._last_filled: tuple[int, Mapping[str, Any]] = (-1, {})

    def check_width(self, cells: Cells) -> None:
        """Raise `SpecError` if this row does not fit the header."""
        width = len(self.table.columns.names)
        if len(cells) == width:
            return
        if any(cells[width:]):
            raise SpecError(
                f"the row has more cells than the header's {width - self.table.grid_width}: "
                "quote a cell that holds the delimiter"
            )
        for index, name in self.used_columns.items():
            if index >= len(cells):
                raise SpecError(f"the row ends before the column {name}")

    def fields(self, rows: Sequence[Cells]) -> dict[str, Any]:
        """Return the fields of the job for these rows, which fit the header."""
        fields = {}
        for name, fill in self._fillers.items():
            value = convert(name, fill(rows))
            if value != "" or name == "command":  # an empty field takes its default
                fields[name] = value
        return fields

    def fields_of_row(self, place: int) -> Mapping[str, Any]:
        """Like `fields`, for the row at this place. Callers ask for one row many times on end."""
        last_place, fields = self._last_filled
        if place != last_place:
            fields = MappingProxyType(self.fields([self.table.rows[place].cells]))
            self._last_filled = (place, fields)
        return fields

    def shown(self, rows: Sequence[Cells], command: Any) -> str | None:
        """Return the command as a person would have typed it, if that is not the `command` that runs."""
        filler = self._fillers["command"]
        typed = filler.typed(rows) if isinstance(filler, Bash) else command
        return None if typed == command else str(typed)

    def item(self, cells: Cells) -> dict[str, str]:
        """Return the object that comes back with a row's results. A short row is padded with empty cells."""
        return {key: cells[index] if index < len(cells) else "" for index, key in self.item_keys.items()}


class RowTask(Task):
    """One row's job of one step.

    Its `own`, `shown`, `item` and `parents` would take a kilobyte, and a sheet may make a million tasks. So
    those slots stay empty, which sends each reader to `__getattr__`, where they are made from the row.
    """

    __slots__ = ("_place", "_recipe")

    def __init__(self, recipe: Recipe, place: int) -> None:
        row, tag = recipe.table.rows[place], recipe.table.tags[place]
        super().__init__(row.line or None, {}, {}, step=recipe.step.name, tag=tag, is_row=True)
        self._recipe = recipe
        self._place = place
        del self.shown, self.item, self.parents
        try:
            recipe.check_width(row.cells)
            if recipe.has_second_shell:
                recipe.fields_of_row(place)
        except SpecError as error:
            self.error, self.shown = str(error), None
        else:
            del self.own

    def __getattr__(self, name: str) -> Any:
        """The mappings are read-only, since a change to one would be lost."""
        if name == "own":
            return self._recipe.fields_of_row(self._place)
        if name == "parents":
            return MappingProxyType({tasks[self._place]: must for tasks, must in self._recipe.parents})
        if name == "shown":
            return self._recipe.shown([self._recipe.table.rows[self._place].cells], self.own["command"])
        if name == "item":
            return self._recipe.item(self._recipe.table.rows[self._place].cells)
        raise AttributeError(name)

    @property
    def where(self) -> str:
        """A grid's combination has no line, and goes by its tag."""
        return super().where if self.line else ", ".join(filter(None, (self.tag, super().where)))
