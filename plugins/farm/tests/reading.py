"""Reads a farm's input as the command does, and runs nothing."""

import tempfile
from pathlib import Path

from anybatch_farm._input.load import load
from anybatch_farm._input.tables.table import TableOptions


def read_graph(data, cmd=None, *, steps=None, name="input", defaults=None, limit=None, **options):
    """`data` is the file's text or bytes, or None for no file. `steps` is the text of a steps file."""
    with tempfile.TemporaryDirectory() as folder:
        path, steps_path = Path(folder, name), Path(folder, "steps.toml")
        if data is not None:
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        if steps is not None:
            steps_path.write_text(steps)
        return load(
            None if data is None else str(path),
            defaults or {},
            cmd=cmd,
            steps=None if steps is None else str(steps_path),
            limit=limit,
            options=TableOptions(**options),
        )


def read(*args, **options):
    """The tasks, without barriers."""
    return [task for task in read_graph(*args, **options).tasks if not task.hidden]


def commands(*args, **options):
    """Each task's command, as it is shown."""
    return [task.shown or task.own["command"] for task in read(*args, **options)]


def tags(*args, **options):
    return [task.tag for task in read(*args, **options)]
