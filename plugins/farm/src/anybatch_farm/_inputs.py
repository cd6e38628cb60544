"""From the command line's files to jobs."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from anybatch import SpecError
from anybatch_farm import _lists, _steps, _tasks, _templates, _text
from anybatch_farm._graph import Graph


@contextlib.contextmanager
def _naming(path: str) -> Iterator[str]:
    """Put the file's name into errors."""
    name = "stdin" if path == "-" else path
    try:
        yield name
    except OSError as error:
        raise SpecError(f"cannot read {name}: {error.strerror}") from None
    except SpecError as error:
        raise SpecError(f"{name}{',' if str(error).startswith('line ') else ':'} {error}") from None


def _read(path: str, encoding: str | None) -> str:
    if path == "-":
        return _text.read(sys.stdin.buffer, encoding) if sys.stdin else ""
    with open(path, "rb") as file:
        return _text.read(file, encoding)


def regular(path: str) -> str | None:
    """The real path of the file, also behind `< FILE`. A pipe has none."""
    real = os.path.realpath("/dev/stdin" if path == "-" else path)
    return real if os.path.isfile(real) and not real.startswith(("/dev/fd/", "/proc/")) else None


def load(
    path: str,
    defaults: Mapping[str, Any],
    *,
    cmd: str | None,
    steps: str | None,
    limit: int | None,
    encoding: str | None,
) -> Graph:
    """The jobs of a job file, or of a sheet if there is a `cmd` or a file of `steps`."""
    if cmd is None and steps is None:
        with _naming(path) as name:
            _text.warn_of_pasted(text := _read(path, encoding), name)
            items = _lists.read(text, regular(path) or path)
            return Graph.of(_tasks.from_items(items, limit), defaults)
    if steps is None:
        _text.warn_of_pasted(cmd or "", "--cmd")
        recipe = [_steps.Step(None, {"command": cmd}, "--cmd")]
    else:
        with _naming(steps):
            _text.warn_of_pasted(text := _read(steps, None), steps)
        recipe = _steps.parse(text, steps)
    varying, fixed = _templates.split(defaults)
    if program := re.match(r"\s*(?:\S*/)?([^\s/]{1,200})", cmd or ""):
        fixed.setdefault("name", program[1])  # a row's command may start by setting its cells
    with _naming(path):
        return Graph.of(_steps.expand(_read(path, encoding), recipe, varying, limit), fixed)
