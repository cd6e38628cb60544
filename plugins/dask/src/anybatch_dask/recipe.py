"""Turns a cluster's options into the job that runs its workers."""

import math
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch import Client, JobSpec, SpecError, format_duration, parse_duration
from anybatch_dask import credentials, network

Words = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_LONGEST_RETIREMENT = 300.0
_REFUSED = {
    "command": "use worker_command or worker_args",
    "retries": "the cluster replaces dead workers itself, see replacements",
    "retry_on": "the cluster replaces dead workers itself, see replacements",
    "grow": "all workers are of one size",
    "restartable": "the cluster replaces dead workers itself, see replacements",
    "warn_before": "use retire_within",
    "warn_signal": "use retire_within",
    "nodes": "a worker job has one node, so scale to more jobs",
    "ranks_per_node": "use processes",
    "outputs": "results come back through Dask",
}
_JOBQUEUE = {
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


def whole(value: Any, name: str, least: int, most: int = 1_000_000) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise SpecError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def words(value: Words, name: str) -> list[str]:
    """One word, or a list of them."""
    try:
        found = [os.fspath(word) for word in ([value] if isinstance(value, str | os.PathLike) else value)]
    except TypeError:
        raise SpecError(f"{name} must be a list of strings, not {value!r}") from None
    return found


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user said about the workers. See `Cluster`."""

    fields: Mapping[str, Any]
    processes: int = 1
    threads: int | None = None
    python: Words | None = None
    worker_command: Words | None = None
    worker_args: Words = ()
    interface: str | None = None
    retire_within: str | timedelta | None = None
    death_timeout: str | timedelta = "60s"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A worker job, checked, and with the configured defaults taken into account. Times are seconds."""

    spec: JobSpec
    cwd: Path
    inputs: tuple[str, ...]
    shared_filesystem: bool
    program: Sequence[str]
    extra: Sequence[str]
    interface: str | None
    processes: int
    threads: int
    memory: int | None
    time: float | None
    retire_within: float
    death_timeout: float


def _program(options: Options) -> list[str]:
    if options.worker_command is None:
        python = words(sys.executable if options.python is None else options.python, "python")
        found = python and [*python, "-m", "distributed.cli.dask_worker"]
    elif options.python is None:
        found = words(options.worker_command, "worker_command")
    else:
        raise SpecError("give python or worker_command, not both")
    if not found or not found[0]:
        raise SpecError("python and worker_command cannot be empty")
    return found


def prepare(client: Client, options: Options) -> Recipe:
    """Check the options against the backend, the configuration and the site's policies. It blocks."""
    for name, value in options.fields.items():
        if name in _JOBQUEUE:
            raise SpecError(f"{name} is dask-jobqueue's word: use {_JOBQUEUE[name]}")
        if name in _REFUSED and (name == "command" or value is not None):
            raise SpecError(f"a Dask cluster takes no {name}: {_REFUSED[name]}")
    if isinstance(options.worker_args, str):
        raise SpecError("worker_args must be a list, such as ['--resources', 'GPU=1']")
    program, processes = _program(options), whole(options.processes, "processes", 1, 10_000)
    threads = None if options.threads is None else whole(options.threads, "threads", 1, 10_000)
    spec = JobSpec("true", **options.fields).replace(retries=0, restartable=False)
    if spec.cpus is None and processes * (threads or 1) > (_resolved(client, spec).cpus or 1):
        spec = spec.replace(cpus=processes * (threads or 1))
    real = _resolved(client, spec)
    if real.stderr is None and real.join_output is None:
        spec = spec.replace(join_output=True)
    time = real.time and (real.time - (real.warn_before or timedelta())).total_seconds()
    if options.retire_within is None:
        within = min(_LONGEST_RETIREMENT, time / 4) if time else _LONGEST_RETIREMENT
    else:
        within = parse_duration(options.retire_within, "retire_within").total_seconds()
        if time and within >= time:
            raise SpecError(f"retire_within must be less than time, {format_duration(timedelta(0, time))}")
    return Recipe(
        spec=spec,
        cwd=Path(real.cwd or Path.cwd()),
        inputs=real.inputs,
        shared_filesystem=client.capabilities.shared_filesystem,
        program=program,
        extra=words(options.worker_args, "worker_args"),
        interface=options.interface,
        processes=processes,
        threads=threads or max(1, (real.cpus or 1) // processes),
        memory=real.memory and real.memory // processes,
        time=time or None,
        retire_within=within,
        death_timeout=parse_duration(options.death_timeout, "death_timeout").total_seconds(),
    )


def _resolved(client: Client, spec: JobSpec) -> JobSpec:
    (found,) = client.resolve([spec])
    if isinstance(found, Exception):
        raise found
    return found


def command(recipe: Recipe, address: str, ip: str, tls: Mapping[str, str]) -> str:
    """The job's line of bash. Only the job's id is expanded in it."""
    flags: dict[str, object] = {
        "nworkers": recipe.processes,
        "nthreads": recipe.threads,
        "memory-limit": recipe.memory or "auto",
        "death-timeout": math.ceil(recipe.death_timeout),
        "protocol": address.partition(":")[0],
        "dashboard-address": f"{network.LOOPBACK}:0",  # a worker serves HTTP even with no dashboard
        **tls,
    }
    if not {"--host", "--interface", "--listen-address"} & {word.partition("=")[0] for word in recipe.extra}:
        if recipe.interface:
            flags["interface"] = recipe.interface
        elif network.is_loopback(ip):
            flags["host"] = network.bracketed(ip)
    ours = [address, "--no-dashboard", *(f"--{flag}={value}" for flag, value in flags.items())]
    return f'exec {shlex.join([*recipe.program, *ours])} --name="$ANYBATCH_JOB_ID" {shlex.join(recipe.extra)}'


def job(recipe: Recipe, address: str, ip: str, folder: Path, keys: dict[str, str]) -> JobSpec:
    """Put what the job needs into its private folder, and describe it."""
    credentials.write(folder / credentials.FOLDER, keys)
    if recipe.shared_filesystem or not keys:
        tls = {flag: str(folder / credentials.FOLDER / flag) for flag in keys}
        return recipe.spec.replace(command=command(recipe, address, ip, tls), cwd=recipe.cwd)
    # Only what lies inside `cwd` travels. Keys must not lie in the user's folder, so the private one
    # becomes `cwd`, with links to the user's inputs.
    linked: list[Path] = []
    for path in sorted({Path(os.path.normpath(path)) for path in recipe.inputs}):
        if not any(path.is_relative_to(other) for other in linked):
            linked.append(path)
            for each in [path] if path.parts else map(Path, os.listdir(recipe.cwd)):
                (folder / each).parent.mkdir(parents=True, exist_ok=True)
                (folder / each).symlink_to(recipe.cwd / each)
    streams = {name: getattr(recipe.spec, name) for name in ("stdin", "stdout", "stderr")}
    return recipe.spec.replace(
        command=command(recipe, address, ip, {flag: f"{credentials.FOLDER}/{flag}" for flag in keys}),
        cwd=folder,
        inputs=[*recipe.inputs, credentials.FOLDER],
        **{name: str(recipe.cwd / path) for name, path in streams.items() if path},
    )
