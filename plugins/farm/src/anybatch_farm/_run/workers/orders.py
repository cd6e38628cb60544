"""Divides the fields of a job between a worker's job and the command that it runs."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from anybatch import AnybatchError, Client, JobSpec, SpecError, format_duration
from anybatch_farm._graph.task import Task

DASK_BYTES = 256 * 1024**2
_SIZES = ("cpus", "memory", "disk", "gpus")
_PLACE = ("queue", "account", "priority", "gpu_type", "inherit_env", "native")
_IMPOSSIBLE = ("nodes", "ranks_per_node", "ranks", "launcher", "warn_before", "restartable")
# An `&` that only the ends of blocks and a comment follow.
_ENDS_IN_BACKGROUND = re.compile(r"(?<![&\\<>|;])&(?:[\s;})]|\bdone\b|\bfi\b)*(?:(?<=\s)#[^\n]*\s*)?\Z")


class Shape:
    """The workers' job: placed by the defaults, and as large as the largest command needs."""

    def __init__(self, client: Client, defaults: Mapping[str, Any], slots: int) -> None:
        self._given = {name: defaults[name] for name in (*_PLACE, "hosts", "time") if name in defaults}
        self._slots = slots
        (resolved,) = client.resolve([JobSpec("true", **self._given)])
        if isinstance(resolved, AnybatchError):
            raise resolved
        self._worker = resolved
        self.specs: dict[Task, JobSpec] = {}

    def admit(self, task: Task, spec: JobSpec) -> None:
        """Raises `SpecError` for a job that no worker can run as it asks."""
        worker = self._worker
        if spec.command is not None:
            for name in _IMPOSSIBLE:
                if getattr(spec, name):
                    raise SpecError(f"{name} needs a job of its own: leave it out, or --workers")
            if isinstance(spec.command, str) and _ENDS_IN_BACKGROUND.search(spec.command):
                raise SpecError("a worker would kill a command that ends in &: leave out the &, or --workers")
            if spec.retries and (spec.grow or 1) > 1:
                raise SpecError("a worker cannot grow: leave out grow, or --workers")
            for name in _PLACE:
                if name in task.own and getattr(spec, name) != getattr(worker, name):
                    raise SpecError(f"all workers have one {name}: give it as --{name.replace('_', '-')}")
            if spec.time and worker.time and spec.time > worker.time:
                raise SpecError(f"time is above the workers' {format_duration(worker.time)}: raise --time")
            if worker.hosts and not set(spec.hosts) & set(worker.hosts):
                raise SpecError(nowhere(spec.hosts))
        self.specs[task] = spec

    def fields(self, tasks: Iterable[Task]) -> dict[str, Any]:
        """The fields of a worker that can run any of these."""
        specs = [self.specs[task] for task in tasks]
        most = {name: max((getattr(spec, name) or 0 for spec in specs), default=0) for name in _SIZES}
        found = {name: size * self._slots for name, size in most.items() if size}
        if "memory" in found:
            found["memory"] += DASK_BYTES
        kinds = {spec.gpu_type for spec in specs if spec.gpu_type}
        if len(kinds) > 1:
            raise SpecError(f"all workers have one gpu_type, and the jobs ask for {', '.join(sorted(kinds))}")
        return {"gpu_type": next(iter(kinds), None), **self._given, **found}

    def hosts(self, task: Task) -> tuple[str, ...]:
        """Where it must run, unless every worker will do."""
        hosts = self.specs[task].hosts
        return () if self._worker.hosts and set(self._worker.hosts) <= set(hosts) else hosts

    def order(self, task: Task, attempt: int, run: Path) -> dict[str, Any]:
        """All that a worker needs to run it."""
        spec = self.specs[task]
        logs = f"{run}/{task.index // 1000}/{task.index}"
        stdout = spec.stdout or f"{logs}.out"
        words = spec.command.split(None, 1) if isinstance(spec.command, str) else spec.command or [""]
        return {
            "key": task.key,
            "index": task.index,
            "attempt": attempt,
            "run": str(run),
            "name": spec.name or os.path.basename(words[0]),
            "command": spec.command,
            "prefix": () if spec.prefix == self._worker.prefix else spec.prefix,
            "setup": spec.setup,
            "env": dict(spec.env),
            "cwd": str(spec.cwd),
            "cpus": spec.cpus or 1,
            "time": spec.time and spec.time.total_seconds(),
            "stdin": spec.stdin or os.devnull,
            "stdout": stdout,
            "stderr": stdout if spec.join_output else spec.stderr or f"{logs}.err",
            "inputs": spec.inputs,
            "outputs": spec.outputs,
        }


def nowhere(hosts: Iterable[str]) -> str:
    """Why a command with these hosts cannot run."""
    return f"no worker is on {' or '.join(hosts)}: place the workers there with --hosts"
