"""Makes a task of each step for each row of a sheet."""

import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from anybatch import SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._graph.defaults import with_defaults
from anybatch_farm._graph.task import Task, all_of
from anybatch_farm._input import placeholders, sheets
from anybatch_farm._input.fields import MAX_JOBS, convert
from anybatch_farm._input.sheets import Row, Sheet, column_key
from anybatch_farm._input.steps import Step
from anybatch_farm._input.templates import Columns, Filler, Templates


@dataclass(frozen=True, slots=True)
class _CompiledStep:
    """A step that is ready for rows.

    Attributes:
        fillers: What makes each field's value from a row.
        used_columns: The columns that it reads, by index, each as its placeholder spells it.
    """

    step: Step
    fillers: dict[str, Filler]
    used_columns: dict[int, str]


def tasks_from_sheet(
    text: str, steps: list[Step], row_defaults: Mapping[str, Any], limit: int | None = None
) -> list[Task]:
    """Return the tasks of a sheet's first `limit` rows, step by step.

    `steps` come parents first. `row_defaults` are the defaults that hold placeholders.
    """
    step_fields = [step.fields if step.once else with_defaults(row_defaults, step.fields) for step in steps]
    sheet = sheets.parse(text, placeholders.names_in(step_fields))
    keys = [column_key(name) for name in sheet.header]
    columns = {key: index for index, key in enumerate(keys) if key}
    compiled = [_compile(step, fields, columns) for step, fields in zip(steps, step_fields, strict=True)]

    used_columns: dict[int, str] = {}
    for each in reversed(compiled):  # so the first step's spelling of a column wins
        used_columns.update(each.used_columns)
    if not used_columns:
        example = next(iter(columns), "x")
        raise SpecError(f"no command uses a column: write one in braces, such as {{{example}}}")
    for index, name in used_columns.items():
        if keys.count(keys[index]) > 1:
            raise LineError(f"line {sheet.header_line}: two columns are named {name}: rename one")

    rows = _take_rows(sheet, steps, limit)
    _warn_of_empty_cells(rows, steps, columns)
    _warn_of_comments(rows)
    item_keys = _item_keys([used_columns.get(index, name) for index, name in enumerate(sheet.header)])
    items = [_item(item_keys, row) for row in rows]

    tasks_by_step: dict[str | None, list[Task]] = {}
    for each in compiled:
        if each.step.once:
            tasks = [_task(each, sheet, line=None, cells=[], item={})]
        else:
            tasks = [_task(each, sheet, *row, item) for row, item in zip(rows, items, strict=True)]
        tasks_by_step[each.step.name] = tasks
    _link(steps, tasks_by_step)
    return list(itertools.chain.from_iterable(tasks_by_step.values()))


def _compile(step: Step, fields: Mapping[str, Any], columns: Columns) -> _CompiledStep:
    templates = Templates(columns, once=step.once)
    fillers = {}
    try:
        for name, value in fields.items():
            is_bash = name == "setup" or (name == "command" and isinstance(value, str))
            fillers[name] = templates.compile(value, shell=is_bash)
    except SpecError as error:
        raise SpecError(f"{step.where}: {error}") from None
    return _CompiledStep(step, fillers, templates.used_columns)


def _take_rows(sheet: Sheet, steps: list[Step], limit: int | None) -> list[Row]:
    max_rows = MAX_JOBS // sum(not step.once for step in steps)
    count = max_rows + 1  # one more than fits, to learn whether there are too many
    if limit:
        count = min(limit, count)
    rows = list(itertools.islice(sheet.rows, count))
    if len(rows) > max_rows:
        raise SpecError(f"there are more than {MAX_JOBS:,} jobs: split the rows over several sheets")
    if not rows:
        raise SpecError(f"the sheet has no rows below its header on line {sheet.header_line}")
    return rows


def _warn_of_empty_cells(rows: list[Row], steps: list[Step], columns: Columns) -> None:
    """An empty cell is a valid word, but `rm -r {folder}/` was seldom meant to get one."""
    commands = [step.fields["command"] for step in steps]
    for name in dict.fromkeys(placeholders.names_in(commands)):
        index = columns.get(column_key(name))
        if index is None:
            continue
        lines = [row.line for row in rows if index < len(row.cells) and not row.cells[index]]
        if lines:
            message = f"{{{name}}} is empty in line {lines[0]}"
            if len(lines) > 1:
                message += f" and in {len(lines) - 1:,} more"
            warnings.warn(message, stacklevel=2)


def _warn_of_comments(rows: list[Row]) -> None:
    for row in rows:
        if row.cells[0].startswith("#"):
            message = f"line {row.line} starts with #, and runs too: a sheet has no comments"
            warnings.warn(message, stacklevel=2)
            return


def _item_keys(header: list[str]) -> list[str]:
    """Give each column a key in the output that hides no other column, and not `result`."""
    keys = []
    taken = {"result"}
    for number, name in enumerate(header, 1):
        while not name or name in taken:
            name = f"{name or 'column'}_{number}"
        taken.add(name)
        keys.append(name)
    return keys


def _item(keys: list[str], row: Row) -> dict[str, str]:
    """Return the object that comes back with a row's results. A short row is padded with empty cells."""
    padded = itertools.chain(row.cells, itertools.repeat(""))
    return dict(zip(keys, padded, strict=False))


def _task(
    compiled: _CompiledStep, sheet: Sheet, line: int | None, cells: list[str], item: dict[str, str]
) -> Task:
    task = Task(line, item, {}, step=compiled.step.name, is_row=True)
    try:
        _check_width(cells, sheet.header, compiled.used_columns)
        task.own = _fill(compiled.fillers, cells)
    except SpecError as error:
        task.error = str(error)
    return task


def _check_width(cells: list[str], header: list[str], used_columns: Mapping[int, str]) -> None:
    if any(cells[len(header) :]):
        raise SpecError(
            f"the row has more cells than the header's {len(header)}: quote a cell that holds the delimiter"
        )
    for index, name in used_columns.items():
        if index >= len(cells):
            raise SpecError(f"the row ends before the column {name}")


def _fill(fillers: Mapping[str, Filler], cells: list[str]) -> dict[str, Any]:
    fields = {}
    for name, fill in fillers.items():
        value = convert(name, fill(cells))
        if value != "" or name == "command":  # an empty field takes its default
            fields[name] = value
    return fields


def _link(steps: list[Step], tasks_by_step: Mapping[str | None, list[Task]]) -> None:
    """Make each task wait for the same row's task of a parent step, or for all if either runs once."""
    once = {step.name for step in steps if step.once}
    for step in steps:
        tasks = tasks_by_step[step.name]
        for parent_step, must_succeed in step.parents.items():
            parents = tasks_by_step[parent_step]
            if step.once or parent_step in once:
                barrier = all_of(parents, f"all of {parent_step}", must_succeed=must_succeed)
                parents = [barrier] * len(tasks)
            for task, parent in zip(tasks, parents, strict=True):
                task.parents[parent] = must_succeed
