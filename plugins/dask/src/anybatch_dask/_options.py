"""What the user says about the workers, and the checks that need no backend."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from anybatch import SpecError
from anybatch_dask._program import START_WORKER

Words = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_REFUSED_FIELDS = {
    "command": "use worker_command or worker_args",
    "retries": "the cluster replaces dead workers itself, see replacements",
    "retry_on": "the cluster replaces dead workers itself, see replacements",
    "grow": "all workers are of one size",
    "restartable": "the cluster replaces dead workers itself, see replacements",
    "warn_before": "use retire_within",
    "warn_signal": "use retire_within",
    "nodes": "a worker job has one node, so scale to more jobs",
    "ranks_per_node": "use processes",
    "ranks": "use processes, and scale to more jobs",
    "cpus_per_rank": "use cpus and threads",
    "launcher": "Dask starts a job's workers itself, see processes",
    "outputs": "results come back through Dask",
}
_JOBQUEUE_OPTIONS = {
    "cores": "cpus",
    "walltime": "time",
    "project": "account",
    "job_name": "name",
    "job_cpu": "cpus and threads",
    "job_mem": "memory",
    "job_script_prologue": "setup",
    "job_extra_directives": "native",
    "worker_extra_args": "worker_args",
    "log_directory": "stdout",
    "local_directory": "worker_args=['--local-directory', …]",
}


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """The arguments of `Cluster` that describe a worker job, unchecked."""

    fields: Mapping[str, Any]
    processes: int = 1
    threads: int | None = None
    python: Words | None = None
    worker_command: Words | None = None
    worker_args: Words = ()
    interface: str | None = None
    retire_within: str | timedelta | None = None
    death_timeout: str | timedelta = "60s"


def check_fields(fields: Mapping[str, Any]) -> None:
    """Refuse the fields that a worker job cannot have, and say what to use instead."""
    for name, value in fields.items():
        if name in _JOBQUEUE_OPTIONS:
            raise SpecError(f"{name} is dask-jobqueue's word: use {_JOBQUEUE_OPTIONS[name]}")
        is_set = value is not None or name == "command"  # where `None` would make a barrier
        if name in _REFUSED_FIELDS and is_set:
            raise SpecError(f"a Dask cluster takes no {name}: {_REFUSED_FIELDS[name]}")


def worker_program(options: WorkerOptions, *, shared_filesystem: bool) -> list[str]:
    """Return the words that stand for `dask worker`."""
    if options.worker_command is not None:
        if options.python is not None:
            raise SpecError("give python or worker_command, not both")
        return _program(options.worker_command, "worker_command")
    python = _program(sys.executable if options.python is None else options.python, "python")
    if python == [sys.executable] and shared_filesystem:  # so this program's `sys.path` holds there
        return [*python, "-P", "-c", START_WORKER]
    return [*python, "-m", "distributed.cli.dask_worker"]


def worker_args(options: WorkerOptions) -> list[str]:
    """Return the user's further arguments of `dask worker`."""
    if isinstance(options.worker_args, str):
        raise SpecError("worker_args must be a list, such as ['--resources', 'GPU=1']")
    return _word_list(options.worker_args, "worker_args")


def whole_number(value: Any, name: str, *, minimum: int, maximum: int = 1_000_000) -> int:
    """Check an option that is a count. NumPy's integers pass too."""
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_integer or not minimum <= value <= maximum:
        raise SpecError(f"{name} must be a whole number from {minimum} to {maximum:,}, not {value!r}")
    return int(value)


def _program(value: Words, name: str) -> list[str]:
    words = _word_list(value, name)
    if not words or not words[0]:
        raise SpecError("python and worker_command cannot be empty")
    return words


def _word_list(value: Words, name: str) -> list[str]:
    words = [value] if isinstance(value, str | os.PathLike) else value
    try:
        return [os.fspath(word) for word in words]
    except TypeError:
        raise SpecError(f"{name} must be a list of strings, not {value!r}") from None
