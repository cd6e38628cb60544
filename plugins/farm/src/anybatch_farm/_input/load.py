"""Turns the files that the command line names into a graph."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from anybatch import SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._graph.graph import Graph
from anybatch_farm._input import job_files, placeholders
from anybatch_farm._input.items import tasks_from_items
from anybatch_farm._input.rows import tasks_from_sheet
from anybatch_farm._input.steps import Step
from anybatch_farm._input.steps import parse as parse_steps
from anybatch_farm._input.text import read_file, read_text, warn_of_typography

STDIN = "-"
_PROGRAM = re.compile(r"\s*(?:\S*/)?(?P<name>[^\s/]{1,200})")  # a command's first word, without its folder


def load(
    path: str,
    defaults: Mapping[str, Any],
    *,
    cmd: str | None,
    steps: str | None,
    limit: int | None,
    encoding: str | None,
) -> Graph:
    """Read a job file, or a sheet if there is a `cmd` or a file of `steps`."""
    if steps is not None:
        sheet_steps = _load_steps(steps)
    elif cmd is not None:
        warn_of_typography(cmd, "--cmd")
        sheet_steps = [Step(None, {"command": cmd}, "--cmd")]
    else:
        return _load_job_file(path, defaults, limit, encoding)

    row_defaults, fixed_defaults = placeholders.split_fields(defaults)
    if cmd and (program := _PROGRAM.match(cmd)):
        # The core names a job after its first word, which in a row's command may be an assignment.
        fixed_defaults.setdefault("name", program["name"])
    with _name_in_errors(path):
        tasks = tasks_from_sheet(_read(path, encoding), sheet_steps, row_defaults, limit)
        return Graph.of(tasks, fixed_defaults)


def regular_file(path: str) -> str | None:
    """Return the real path of a regular file, also of one behind `< FILE`. A pipe has none."""
    real = os.path.realpath("/dev/stdin" if path == STDIN else path)
    if os.path.isfile(real) and not real.startswith(("/dev/fd/", "/proc/")):
        return real
    return None


def _load_job_file(path: str, defaults: Mapping[str, Any], limit: int | None, encoding: str | None) -> Graph:
    with _name_in_errors(path):
        text = _read(path, encoding)
        warn_of_typography(text, _display_name(path))
        items = job_files.parse(text, regular_file(path) or path)
        return Graph.of(tasks_from_items(items, limit), defaults)


def _load_steps(path: str) -> list[Step]:
    with _name_in_errors(path):
        text = _read(path, encoding=None)
    warn_of_typography(text, path)
    return parse_steps(text, path)


def _read(path: str, encoding: str | None) -> str:
    if path != STDIN:
        return read_file(path, encoding)
    if sys.stdin is None:  # it was closed when Python started
        return ""
    return read_text(sys.stdin.buffer, encoding)


def _display_name(path: str) -> str:
    return "stdin" if path == STDIN else path


@contextlib.contextmanager
def _name_in_errors(path: str) -> Iterator[None]:
    """Start each error of the block with the file's name: `jobs: ...`, or `jobs, line 3: ...`."""
    name = _display_name(path)
    try:
        yield
    except OSError as error:
        raise SpecError(f"cannot read {name}: {error.strerror}") from None
    except LineError as error:
        raise SpecError(f"{name}, {error}") from None
    except SpecError as error:
        raise SpecError(f"{name}: {error}") from None
