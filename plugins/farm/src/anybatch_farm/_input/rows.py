"""Makes the tasks of each step from the rows of a table, and links them."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from anybatch import JobSpec, SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._graph.defaults import with_defaults
from anybatch_farm._graph.task import Task, all_of
from anybatch_farm._input import placeholders
from anybatch_farm._input.fields import MAX_JOBS
from anybatch_farm._input.recipes import Recipe, RowTask
from anybatch_farm._input.steps import Step
from anybatch_farm._input.tables import tags
from anybatch_farm._input.tables.table import TOO_MANY, Table

_Places = Sequence[int]
"""The rows of one job, by their place in the table."""


def tasks_from_table(table: Table, steps: list[Step], row_defaults: Mapping[str, Any]) -> list[Task]:
    """Return the tasks, step by step.

    `steps` come parents first. `row_defaults` are the defaults that hold placeholders.
    """
    recipes = [_compile(step, row_defaults, table) for step in steps]
    used_columns: dict[int, str] = {}
    for recipe in reversed(recipes):  # so the first step's spelling of a column wins
        used_columns.update(recipe.used_columns)
    _check_use(table, used_columns)
    if len(table.rows) * max(sum(step.is_per_row for step in steps), 1) > MAX_JOBS:
        raise SpecError(TOO_MANY)
    _warn_of_empty_cells(table, steps)

    item_keys = _item_keys(table, used_columns)
    places = list(range(len(table.rows)))  # the steps share these numbers, which take 32 bytes each
    tasks: list[Task] = []
    task_of_row: dict[str | None, list[Task]] = {}  # by step
    for recipe in recipes:
        recipe.item_keys = item_keys
        recipe.parents = [(task_of_row[name], must) for name, must in recipe.step.parents.items()]
        if recipe.step.is_per_row:
            made: list[Task] = [RowTask(recipe, place) for place in places]
            task_of_row[recipe.step.name] = made
        else:
            made, task_of_row[recipe.step.name] = _tasks_of_groups(recipe)
        tasks += made
        if len(tasks) > MAX_JOBS + len(steps):
            raise SpecError(TOO_MANY)
    return tasks


def _compile(step: Step, row_defaults: Mapping[str, Any], table: Table) -> Recipe:
    try:
        return Recipe(
            step, with_defaults(row_defaults, step.fields) if step.is_per_row else step.fields, table
        )
    except SpecError as error:
        raise SpecError(f"{step.where}: {error}") from None


def _check_use(table: Table, used_columns: Mapping[int, str]) -> None:
    if not used_columns:
        example = " ".join(table.columns.names[0].split())
        message = f"no command uses a column: write one in braces, such as {{{example:.60}}}"
        if example and not table.grid_width:
            message += ". {} stands for each line of a list with no header, which is no .csv or .tsv"
        raise SpecError(message)
    for index, name in enumerate(table.columns.names[: table.grid_width]):
        if index not in used_columns:
            message = f"nothing uses {{{name}}} of --grid, so its values only repeat the jobs"
            warnings.warn(message, stacklevel=2)


def _warn_of_empty_cells(table: Table, steps: list[Step]) -> None:
    """An empty cell is a valid word, but `rm -r {folder}/` was seldom meant to get one."""
    commands = [step.fields["command"] for step in steps]
    for name in dict.fromkeys(placeholders.names_in(commands, table.columns)):
        matches = table.columns.matches(name)
        if len(matches) != 1 or matches[0] < table.grid_width:
            continue
        index = matches[0]
        lines = sorted({row.line for row in table.rows if index < len(row.cells) and not row.cells[index]})
        if lines:
            message = f"{{{name}}} is empty in line {lines[0]}"
            if len(lines) > 1:
                message += f" and in {len(lines) - 1:,} more"
            warnings.warn(message, stacklevel=2)


def _item_keys(table: Table, used_columns: Mapping[int, str]) -> dict[int, str]:
    """Give each column a key in the output that hides no other column, and not `result`."""
    keys = {}
    taken = {"result"}
    for index, label in enumerate(table.labels):
        if label is None:
            continue
        key = used_columns.get(index) or label
        while key in taken:
            key = f"{key}_{index + 1 - table.grid_width}"
        taken.add(key)
        keys[index] = key
    return keys


def _tasks_of_groups(recipe: Recipe) -> tuple[list[Task], list[Task]]:
    """Return the tasks of a step that runs once, or once for each value. Then the task of each row."""
    groups = _groups(recipe)
    group_tags = tags.unique(map(tags.joined, groups))
    tasks = []
    task_at: dict[int, Task] = {}
    for (values, places), tag in zip(groups.items(), group_tags, strict=True):
        item = {
            recipe.item_keys.get(index, ""): value
            for index, value in zip(recipe.once_per or (), values, strict=True)
        }
        task = Task(None, item, {}, step=recipe.step.name, tag=tag if values else None, is_row=True)
        _fill(task, recipe, places)
        _link(task, recipe, places)
        tasks.append(task)
        task_at.update(dict.fromkeys(places, task))
    return tasks, [task_at[place] for place in range(len(task_at))]


def _groups(recipe: Recipe) -> dict[tuple[str, ...], list[int]]:
    """Return the places of the rows that share each value of `once_per`, in the order of the sheet."""
    groups: dict[tuple[str, ...], list[int]] = {}
    for place, row in enumerate(recipe.table.rows):
        values = tuple(row.cells[index] if index < len(row.cells) else "" for index in recipe.once_per or ())
        if values and not any(values) and row.line:
            name, step = recipe.step.once_per[0], recipe.step.name
            raise LineError(
                f"line {row.line}: {name} is empty, and step {step} runs once for each: fill it in"
            )
        groups.setdefault(values, []).append(place)
    return groups


def _fill(task: Task, recipe: Recipe, places: _Places) -> None:
    """Set the fields of a job with many rows. A fault of the step is refused before any row runs."""
    rows = [recipe.table.rows[place] for place in places]
    for row in rows if recipe.used_columns else ():
        try:
            recipe.check_width(row.cells)
        except SpecError as error:
            task.error = f"line {row.line}: {error}"
            return
    cells = [row.cells for row in rows]
    try:
        task.own = recipe.fields(cells)
        _check_size(task.own["command"], len(rows))
    except SpecError as error:
        raise SpecError(f"{recipe.step.where}: {error}") from None
    task.shown = recipe.shown(cells, task.own["command"])


def _check_size(command: Any, rows: int) -> None:
    try:
        JobSpec(command)
    except SpecError as error:
        if rows > 1 and "limit" in str(error):
            raise SpecError(
                f"with the words of {rows:,} rows, the {str(error).partition(':')[0]}: "
                "join the rows in parts first, with once_per, or have the command read the sheet"
            ) from None


def _link(task: Task, recipe: Recipe, places: _Places) -> None:
    """Make a job wait for each parent step's jobs of its own rows."""
    for name, (task_of_row, must_succeed) in zip(recipe.step.parents, recipe.parents, strict=True):
        parents = list(dict.fromkeys(task_of_row[place] for place in places))
        if recipe.step.once:
            parents = [all_of(parents, f"all of {name}", must_succeed=must_succeed)]
        task.parents.update(dict.fromkeys(parents, must_succeed))
