"""Gives a script with directives its variables and output files, as runner/directives.sh does on one node."""

from __future__ import annotations

import contextlib
import os
import re

from .task import Task

_PLACEHOLDER = re.compile("\x1f(?P<name>[a-z_]+):(?P<width>[0-9]*)\x1f")


def variables(task: Task, host: str) -> dict[str, str | None]:
    """Each with its value, or `None` to unset it."""
    entries = (_fill_in(entry, task, host).partition("=") for entry in task.script_variables)
    return {name: value if has_value else None for name, has_value, value in entries}


def link_stream(template: str, link: str, task: Task, host: str) -> str:
    """The client looks for the stream in the spool, and finds the way from there. Returns the real file."""
    path = os.path.join(task.cwd, _fill_in(template, task, host))
    for each in (path, link):
        os.makedirs(os.path.dirname(each), exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(link)
    os.symlink(path, link)
    return path


def _fill_in(template: str, task: Task, host: str) -> str:
    def value_of(placeholder: re.Match[str]) -> str:
        value, width = _node_value(placeholder["name"], task, host), placeholder["width"]
        return format(value, f"{width}d") if isinstance(value, int) else value

    return _PLACEHOLDER.sub(value_of, template)


def _node_value(name: str, task: Task, host: str) -> str | int:
    """For a job with one rank."""
    share = f"{host} {task.script_rank_cpus}"
    if name == "host_file":
        return _write(f"{task.host_files}.hosts", host)
    if name == "host_count_file":
        return _write(f"{task.host_files}.counts", share)
    values: dict[str, str | int] = {
        "job_id": task.job_number or 0,
        "nodes": 1,
        "ranks_here": 1,
        "cpus": task.script_rank_cpus,
        "host_counts": share,
    }
    return values.get(name, host)


def _write(path: str, line: str) -> str:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.write(f"{line}\n")
    return path
