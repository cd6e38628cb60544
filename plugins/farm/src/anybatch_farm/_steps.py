"""Steps, and the jobs that they make of a sheet's rows."""

import graphlib
import itertools
import re
import tomllib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from anybatch import JobSpec, SpecError
from anybatch_farm import _sheets, _tasks, _templates
from anybatch_farm._tasks import KEYS, KINDS, MAX_JOBS, Task

_EXAMPLE = 'write a step as [align] with cmd = "align {sample}" below it'


@dataclass(slots=True)
class Step:
    """One command for each row, or one for the whole sheet. `--cmd` gives a step with no name."""

    name: str | None
    fields: dict[str, Any]
    where: str
    once: bool = False
    parents: dict[str, bool] = field(default_factory=dict)


def parse(text: str, path: str) -> list[Step]:
    """The steps of a TOML file, parents first."""
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SpecError(f"{path}: {error}") from None
    if not tables:
        raise SpecError(f"{path} has no steps: {_EXAMPLE}")
    steps = {}
    for name, table in tables.items():
        header = re.search(rf"""(?m)^[ \t]*\[ *["']?{re.escape(name)}["']? *\]""", text)
        line = f", line {text.count(chr(10), 0, header.start()) + 1}" if header else ""
        where = f"{path}{line}: step {name}"
        try:
            steps[name] = _step(name, table, where, tables)
        except SpecError as error:
            raise SpecError(f"{where}: {error}") from None
    needed = {name for name, step in steps.items() if not step.once}
    if not needed:
        raise SpecError(f"{path}: every step runs once, so none uses the sheet: take `once` off one")
    for step in reversed(_order(steps)):
        if step.name in needed:
            needed.update(step.parents)
    for name, step in steps.items():
        if name not in needed and not any(kind in tables[name] for kind in KINDS):
            step.parents = {other: True for other in steps if not steps[other].once}
    return _order(steps)


def _step(name: str, table: Any, where: str, names: Mapping[str, Any]) -> Step:
    if not isinstance(table, dict):
        raise SpecError(f"this is no table: {_EXAMPLE}")
    for key in table:
        if key not in (known := [*KEYS, "once"]):
            near = _tasks.nearest(key, known)
            raise SpecError(f"unknown key {key!r}; {f'did you mean {near!r}?' if near else _EXAMPLE}")
    if "cmd" not in table and "command" not in table:
        raise SpecError(f"there is no cmd: {_EXAMPLE}")
    if not isinstance(once := table.get("once", False), bool):
        raise SpecError(f"once must be true or false, not {once!r:.60}")
    step = Step(name, {"name": name, **_tasks.fields(table)}, where, once)
    for kind in reversed(KINDS):
        for parent in _tasks.parent_names(step.fields.pop(kind, None)):
            if parent not in names:
                raise SpecError(f"{kind} names {parent!r}, and the steps are {', '.join(names)}")
            step.parents[parent] = kind == "after"
    JobSpec(**{"command": None, **_templates.split(step.fields)[1]})  # one message, not one for each row
    return step


def _order(steps: Mapping[str, Step]) -> list[Step]:
    sorter = graphlib.TopologicalSorter({name: step.parents for name, step in steps.items()})
    try:
        return [steps[name] for name in sorter.static_order()]
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise SpecError(f"{steps[cycle[0]].where}: it waits for itself: {' after '.join(cycle)}") from None


def expand(text: str, steps: list[Step], varying: Mapping[str, Any], limit: int | None = None) -> list[Task]:
    """The jobs of a sheet's first `limit` rows. `varying` are defaults that have placeholders."""
    layered = [step.fields if step.once else _tasks.layer(varying, step.fields) for step in steps]
    sheet = _sheets.read(text, _templates.names(layered))
    folded = list(map(_sheets.fold, sheet.header))
    columns = {name: place for place, name in enumerate(folded) if name}
    compiled = [_compile(step, fields, columns) for step, fields in zip(steps, layered, strict=True)]
    used = {place: name for _, places in reversed(compiled) for place, name in places.items()}
    if not used:
        raise SpecError(
            f"no command uses a column: write one in braces, such as {{{next(iter(columns), 'x')}}}"
        )
    for place, name in used.items():
        if folded.count(folded[place]) > 1:
            raise SpecError(f"line {sheet.line}: two columns are named {name}: rename one")
    most = MAX_JOBS // sum(not step.once for step in steps)
    rows = list(itertools.islice(sheet.rows, min(limit or most + 1, most + 1)))
    if len(rows) > most:
        raise SpecError(f"there are more than {MAX_JOBS:,} jobs: split the rows over several sheets")
    if not rows:
        raise SpecError(f"the sheet has no rows below its header on line {sheet.line}")
    _warn_of_blanks(rows, steps, columns)
    if line := next((line for line, cells in rows if cells[0].startswith("#")), None):
        warnings.warn(f"line {line} starts with #, and runs too: a sheet has no comments", stacklevel=2)
    keys = _keys([used.get(place, name) for place, name in enumerate(sheet.header)])
    items = [dict(zip(keys, itertools.chain(cells, itertools.repeat("")), strict=False)) for _, cells in rows]
    made: dict[str | None, list[Task]] = {}
    once = {step.name for step in steps if step.once}
    for step, (fillers, places) in zip(steps, compiled, strict=True):
        made[step.name] = tasks = []
        for (line, cells), item in [((0, []), {})] if step.once else zip(rows, items, strict=True):
            task = Task(line or None, item, {}, step=step.name, is_row=True)
            try:
                _check_fit(cells, sheet.header, places)
                filled = ((name, _tasks.typed(name, fill(cells))) for name, fill in fillers.items())
                task.own = {name: value for name, value in filled if value != "" or name == "command"}
            except SpecError as error:
                task.error = str(error)
            tasks.append(task)
        for parent, strict in step.parents.items():
            parents = made[parent]
            if step.once or parent in once:
                parents = [_tasks.join(parents, f"all of {parent}", strict=strict)] * len(tasks)
            for task, other in zip(tasks, parents, strict=True):
                task.parents[other] = strict
    return [task for tasks in made.values() for task in tasks]


def _compile(
    step: Step, fields: Mapping[str, Any], columns: _templates.Columns
) -> tuple[dict[str, _templates.Filler], dict[int, str]]:
    templates = _templates.Templates(columns, once=step.once)
    fillers = {}
    try:
        for name, value in fields.items():
            is_shell = name == "setup" or (name == "command" and isinstance(value, str))
            fillers[name] = templates.compile(value, shell=is_shell)
    except SpecError as error:
        raise SpecError(f"{step.where}: {error}") from None
    return fillers, templates.used


def _warn_of_blanks(rows: list[_sheets.Record], steps: list[Step], columns: _templates.Columns) -> None:
    """An empty word is a word, but `rm -r {folder}/` was seldom meant to get one."""
    for name in dict.fromkeys(_templates.names([step.fields["command"] for step in steps])):
        if (place := columns.get(_sheets.fold(name))) is not None:
            lines = [line for line, cells in rows if cells[place : place + 1] == [""]]
            if lines:
                more = f" and in {len(lines) - 1:,} more" * (len(lines) > 1)
                warnings.warn(f"{{{name}}} is empty in line {lines[0]}{more}", stacklevel=2)


def _keys(header: list[str]) -> list[str]:
    """A key for each column that hides no other, and not the result."""
    taken = {"result": None}
    for place, name in enumerate(header, 1):
        while not name or name in taken:
            name = f"{name or 'column'}_{place}"
        taken[name] = None
    return list(taken)[1:]


def _check_fit(cells: list[str], header: list[str], used: Mapping[int, str]) -> None:
    if len(cells) > len(header) and any(cells[len(header) :]):
        raise SpecError(
            f"the row has more cells than the header's {len(header)}: quote a cell that holds the delimiter"
        )
    for place, name in used.items():
        if place >= len(cells):
            raise SpecError(f"the row ends before the column {name}")
