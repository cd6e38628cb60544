"""Turns a cluster's options into the job that runs its workers.

`prepare` checks all that it can before the Dask scheduler starts. `complete` adds the scheduler's address.
"""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from anybatch import Client, JobSpec, SpecError, format_duration, parse_duration
from anybatch_dask import _credentials, _network, _options
from anybatch_dask._options import WorkerOptions, whole_number

_MAX_PROCESSES = _MAX_THREADS = 10_000
# The default of `retire_within` is this share of the time limit, up to this many seconds.
_DEFAULT_RETIREMENT_SHARE = 0.25
_LONGEST_DEFAULT_RETIREMENT = 300.0
_ADDRESS_FLAGS = {"--host", "--interface", "--listen-address"}


@dataclass(frozen=True, kw_only=True)
class WorkerJobSpec:
    """A worker job, checked, and with the configured defaults taken into account. Times are seconds.

    Attributes:
        template: The job's fields, with a stand-in for its command.
        follows_cwd: No folder was chosen, so workers run in the program's.
        program: The words that stand for `dask worker`.
        worker_args: The user's further arguments for it.
        processes: The workers in each job.
        threads: The threads of each worker.
        worker_memory: Each worker's share of the job's memory, in bytes.
        time_limit: How long the job can run before it gets a signal.
    """

    template: JobSpec
    cwd: Path
    follows_cwd: bool
    inputs: tuple[str, ...]
    shared_filesystem: bool
    program: Sequence[str]
    worker_args: Sequence[str]
    interface: str | None
    processes: int
    threads: int
    worker_memory: int | None
    time_limit: float | None
    retire_within: float
    death_timeout: float

    def caption(self, address: str) -> str:
        """Return the command as a person would type it. `anybatch report` knows a worker by its start."""
        sizes = [f"--nworkers={self.processes}", f"--nthreads={self.threads}"]
        return shlex.join(["dask", "worker", address, *sizes, *self.worker_args])


def prepare(client: Client, options: WorkerOptions) -> WorkerJobSpec:
    """Check the options against the backend, the configuration and the site's policies. It blocks."""
    _options.check_fields(options.fields)
    worker_args = _options.worker_args(options)
    program = _options.worker_program(options, shared_filesystem=client.capabilities.shared_filesystem)
    processes = whole_number(options.processes, "processes", minimum=1, maximum=_MAX_PROCESSES)
    threads = None
    if options.threads is not None:
        threads = whole_number(options.threads, "threads", minimum=1, maximum=_MAX_THREADS)

    template = JobSpec("true", **options.fields).replace(retries=0, restartable=False)
    needed_cpus = processes * (threads or 1)
    if template.cpus is None and needed_cpus > (_resolve(client, template).cpus or 1):
        template = template.replace(cpus=needed_cpus)
    resolved = _resolve(client, template)
    if resolved.stderr is None and resolved.join_output is None:
        template = template.replace(join_output=True)

    time_limit = _time_limit(resolved)
    cwd = Path(resolved.cwd or Path.cwd())
    return WorkerJobSpec(
        template=template,
        cwd=cwd,
        follows_cwd=client.capabilities.shared_filesystem and template.cwd is None and cwd == Path.cwd(),
        inputs=resolved.inputs,
        shared_filesystem=client.capabilities.shared_filesystem,
        program=program,
        worker_args=worker_args,
        interface=options.interface,
        processes=processes,
        threads=threads or max(1, (resolved.cpus or 1) // processes),
        worker_memory=resolved.memory // processes if resolved.memory else None,
        time_limit=time_limit,
        retire_within=_retire_within(options.retire_within, time_limit),
        death_timeout=parse_duration(options.death_timeout, "death_timeout").total_seconds(),
    )


def _resolve(client: Client, spec: JobSpec) -> JobSpec:
    (resolved,) = client.resolve([spec])
    if isinstance(resolved, Exception):
        raise resolved
    return resolved


def _time_limit(spec: JobSpec) -> float | None:
    """A configured `warn_before` ends a worker as surely as the limit does."""
    if not spec.time:
        return None
    usable = spec.time - (spec.warn_before or timedelta())
    return usable.total_seconds() or None


def _retire_within(given: str | timedelta | None, time_limit: float | None) -> float:
    if given is None:
        if time_limit is None:
            return _LONGEST_DEFAULT_RETIREMENT
        return min(_LONGEST_DEFAULT_RETIREMENT, time_limit * _DEFAULT_RETIREMENT_SHARE)
    seconds = parse_duration(given, "retire_within").total_seconds()
    if time_limit is not None and seconds >= time_limit:
        limit = format_duration(timedelta(seconds=time_limit))
        raise SpecError(f"retire_within must be less than time, {limit}")
    return seconds


def complete(
    job: WorkerJobSpec, address: str, ip: str, folder: Path, tls_files: Mapping[str, str]
) -> JobSpec:
    """Put what the job needs into its private folder, and return the spec to submit.

    Args:
        address: The Dask scheduler's address, and `ip` the host in it.
        tls_files: The text of each TLS file, by its flag.
    """
    _credentials.write(folder / _credentials.FOLDER, tls_files)
    if job.shared_filesystem or not tls_files:
        tls_paths = {flag: str(folder / _credentials.FOLDER / flag) for flag in tls_files}
        return job.template.replace(command=command(job, address, ip, tls_paths), cwd=job.cwd)

    # Only what lies inside `cwd` travels. Keys must not lie in the user's folder, so the private one
    # becomes `cwd`, with links to the user's inputs.
    _link_inputs(job, folder)
    tls_paths = {flag: f"{_credentials.FOLDER}/{flag}" for flag in tls_files}
    streams = {}
    for stream in ("stdin", "stdout", "stderr"):
        if path := getattr(job.template, stream):
            streams[stream] = str(job.cwd / path)
    return job.template.replace(
        command=command(job, address, ip, tls_paths),
        cwd=folder,
        inputs=[*job.inputs, _credentials.FOLDER],
        **streams,
    )


def _link_inputs(job: WorkerJobSpec, folder: Path) -> None:
    linked: list[Path] = []
    for path in sorted({Path(os.path.normpath(path)) for path in job.inputs}):  # a folder before its files
        if any(path.is_relative_to(other) for other in linked):
            continue
        linked.append(path)
        is_whole_cwd = path == Path(".")
        entries = [Path(name) for name in os.listdir(job.cwd)] if is_whole_cwd else [path]
        for entry in entries:
            (folder / entry).parent.mkdir(parents=True, exist_ok=True)
            (folder / entry).symlink_to(job.cwd / entry)


def command(job: WorkerJobSpec, address: str, ip: str, tls_paths: Mapping[str, str]) -> str:
    """Return the job's line of bash. Only the job's id is expanded in it."""
    flags: dict[str, object] = {
        "nworkers": job.processes,
        "nthreads": job.threads,
        "memory-limit": job.worker_memory or "auto",
        "death-timeout": math.ceil(job.death_timeout),
        "protocol": address.partition(":")[0],
        "dashboard-address": f"{_network.LOOPBACK}:0",  # a worker serves HTTP even with no dashboard
        **tls_paths,
    }
    user_flags = {word.partition("=")[0] for word in job.worker_args}
    if user_flags.isdisjoint(_ADDRESS_FLAGS):
        if job.interface:
            flags["interface"] = job.interface
        elif _network.is_loopback(ip):
            flags["host"] = _network.bracketed(ip)
    words = [*job.program, address, "--no-dashboard"]
    words += [f"--{flag}={value}" for flag, value in flags.items()]
    return f'exec {shlex.join(words)} --name="$ANYBATCH_JOB_ID" {shlex.join(job.worker_args)}'
