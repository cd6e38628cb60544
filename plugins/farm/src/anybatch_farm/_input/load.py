"""Turns the files that the command line names into a graph."""

import contextlib
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from anybatch import SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._graph.graph import Graph
from anybatch_farm._input import bash, job_files, lists, placeholders
from anybatch_farm._input.columns import column_key
from anybatch_farm._input.items import tasks_from_items
from anybatch_farm._input.rows import tasks_from_table
from anybatch_farm._input.steps import Step
from anybatch_farm._input.steps import parse as parse_steps
from anybatch_farm._input.tables import delimited, grid, names, table, workbooks
from anybatch_farm._input.tables.table import Table, TableOptions
from anybatch_farm._input.text import decode, read_bytes, warn_of_typography

STDIN = "-"
_LONGEST_DEFAULT_NAME = 200


def load(
    path: str | None,
    defaults: Mapping[str, Any],
    *,
    cmd: str | None = None,
    steps: str | None = None,
    limit: int | None = None,
    encoding: str | None = None,
    options: TableOptions | None = None,
) -> Graph:
    """Read a job file, or rows if there is a `cmd` or a file of `steps`. A grid needs no `path`."""
    if steps is not None:
        row_steps = _load_steps(steps)
    elif cmd is not None:
        warn_of_typography(cmd, "--cmd")
        row_steps = [Step(None, {"command": cmd}, "--cmd")]
    else:
        return _load_job_file(STDIN if path is None else path, defaults, limit, encoding)

    options = options or TableOptions()
    axes = grid.parse(options.grid)
    with _name_in_errors(path):
        if path is None:
            lists.refuse_without_list(row_steps)
            rows = table.of_nothing()
        else:
            rows = _read_table(path, encoding, _named_columns(row_steps, defaults, axes), options)
        if rows.is_list:
            lists.refuse_unsupported(row_steps)
        rows = table.finish(rows, axes, options.key, limit)
        varying = {
            name: value for name, value in defaults.items() if placeholders.names_in(value, rows.columns)
        }
        fixed = {name: value for name, value in defaults.items() if name not in varying}
        tasks = tasks_from_table(rows, row_steps, varying)
        if cmd is not None:
            # The core names a job after its first word, which in a row's command may be an assignment.
            fixed.setdefault("name", _program_name(cmd, rows))
        return Graph.of(tasks, fixed)


def regular_file(path: str) -> str | None:
    """Return the real path of a regular file, also of one behind `< FILE`. A pipe has none."""
    real = os.path.realpath("/dev/stdin" if path == STDIN else path)
    if os.path.isfile(real) and not real.startswith(("/dev/fd/", "/proc/")):
        return real
    return None


def _load_job_file(path: str, defaults: Mapping[str, Any], limit: int | None, encoding: str | None) -> Graph:
    with _name_in_errors(path):
        data = _read(path)
        if workbooks.is_workbook(data):
            raise SpecError(job_files.IS_A_SHEET)
        text = decode(data, encoding, path)
        warn_of_typography(text, _display_name(path))
        items = job_files.parse(text, regular_file(path) or path)
        return Graph.of(tasks_from_items(items, limit), defaults)


def _load_steps(path: str) -> list[Step]:
    with _name_in_errors(path):
        text = decode(_read(path), None, path)
    warn_of_typography(text, path)
    return parse_steps(text, path)


def _named_columns(steps: list[Step], defaults: Mapping[str, Any], axes: Collection[str]) -> list[str]:
    """Return what the steps and the flags may mean as columns of the file."""
    named = placeholders.possible_names([defaults, *(step.fields for step in steps)])
    named += [name for step in steps for name in step.once_per]
    in_grid = set(map(column_key, axes))
    return [name for name in named if column_key(name) not in in_grid]


def _read_table(path: str, encoding: str | None, named: list[str], options: TableOptions) -> Table:
    data = _read(path)
    wanted = table.wanted_keys(named, options.key)
    if workbooks.is_workbook(data):
        return table.of_sheet(
            workbooks.parse(data, wanted, options.worksheet, options.section), wanted, options
        )
    if options.worksheet is not None:
        raise SpecError("--worksheet goes with a workbook, and this is none: leave it out")
    text = decode(data, encoding, path)
    del data
    has_sheets_name = (regular_file(path) or path).lower().endswith(job_files.SHEET_SUFFIXES)
    if not has_sheets_name and options.section is None and lists.is_list(text, named):
        return table.of_names(text)
    return table.of_sheet(delimited.parse(text, wanted, options.section), wanted, options)


def _program_name(command: str, rows: Table) -> str:
    """Return the first program without its folder. For `{tool} x`, that is `tool`."""
    word = bash.first_program(command, rows.columns) or ""
    for name in names.PLACEHOLDERS:
        word = word.replace(f"{{{name}}}", "")
    plain = re.sub(r"""[{}"'\\$`()]""", "", word.rpartition("/")[2])
    return plain[:_LONGEST_DEFAULT_NAME].strip(". ") or "job"


def _read(path: str) -> bytes:
    if path != STDIN:
        with open(path, "rb") as file:
            return read_bytes(file)
    if sys.stdin is None:  # it was closed when Python started
        return b""
    return read_bytes(sys.stdin.buffer)


def _display_name(path: str) -> str:
    return "stdin" if path == STDIN else path


@contextlib.contextmanager
def _name_in_errors(path: str | None) -> Iterator[None]:
    """Start each error of the block with the file's name: `jobs: ...`, or `jobs, line 3: ...`."""
    if path is None:
        yield
        return
    name = _display_name(path)
    try:
        yield
    except OSError as error:
        raise SpecError(f"cannot read {name}: {error.strerror}") from None
    except LineError as error:
        raise SpecError(f"{name}, {error}") from None
    except SpecError as error:
        raise SpecError(f"{name}: {error}") from None
