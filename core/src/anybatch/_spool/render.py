"""Works out the runner's inputs from a batch's contents, and has `script` write them out."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from anybatch._model.values import Capabilities, Resources
from anybatch._spool import bash, command, environment, layout, script, script_options
from anybatch._spool.group_folder import Variables
from anybatch._spool.inputs import BatchInputs, JobInputs, JobOptions
from anybatch._spool.protocol import BatchContents, JobToRun
from anybatch._spool.scripts.copies import KeptScript
from anybatch._spool.scripts.setting import Setting

VMSTAT = "/proc/vmstat"
CGROUP_LIST = "/proc/self/cgroup"
CGROUP_ROOT = "/sys/fs/cgroup"

_FAILING_CODES = range(1, 256)
_DEFAULT_WARN_SIGNAL = "USR1"
_NO_OPTIONS = JobOptions()


@dataclass(slots=True)
class NodePaths:
    """A job's files as its node sees them. A relative path starts at the folder that the script starts in."""

    cwd: str
    stdin: str
    stdout: str
    stderr: str
    program_copy: str | None = None
    script: KeptScript | None = None


def elements(contents: BatchContents, paths: Iterable[NodePaths], pack: int) -> list[str]:
    """The text of each element. `paths` are those of each job, and `pack` is 0 if the jobs are not packed."""
    jobs_per_element = pack or 1
    return script.elements(calls(contents, paths, jobs_per_element), jobs_per_element)


def calls(
    contents: BatchContents, paths: Iterable[NodePaths], jobs_per_element: int
) -> Iterator[script.JobCall]:
    """Each job's inputs."""
    jobs = contents.jobs
    for number, (job, its_paths) in enumerate(zip(jobs, paths, strict=True), 1):
        is_last_of_element = number % jobs_per_element == 0 or number == len(jobs)
        call = _call(job, its_paths, contents.capabilities, has_next=not is_last_of_element)
        if its_paths.script and its_paths.script.setting:
            script_options.add(call.options, job, Setting.decode(its_paths.script.setting), contents)
        yield call


def call_for_worker(job: JobToRun, capabilities: Capabilities, variables: Variables) -> script.JobCall:
    """The same inputs, for a job that a worker is to run."""
    paths = NodePaths(job.fields["cwd"], job.stdin, *job.streams, script=job.script)
    call = _call(job, paths, capabilities, has_next=False)
    if job.script and job.script.setting:
        script_options.add_own(call.options, job, Setting.decode(job.script.setting), variables)
    return call


def _call(job: JobToRun, paths: NodePaths, capabilities: Capabilities, *, has_next: bool) -> script.JobCall:
    fields = job.fields
    if paths.script and paths.script.is_read_late:
        fields = paths.script.fields_for_stand_in(fields)
    to_start = command.from_fields(fields, capabilities)
    joins_streams = paths.stderr == paths.stdout
    inputs = JobInputs(
        slot=job.slot,
        id=job.id,
        index=job.index,
        attempt=job.attempt,
        cwd=paths.cwd,
        stdin=paths.stdin,
        stdout=paths.stdout,
        stderr=None if joins_streams else paths.stderr,
        shell=to_start.shell,
        has_next=has_next,
    )
    options = _options(job, paths, capabilities)
    if options != _NO_OPTIONS or joins_streams or "stdout" in job.fields or "stderr" in job.fields:
        options.has_options = True
    return script.JobCall(inputs, options, to_start.words)


def _options(job: JobToRun, paths: NodePaths, capabilities: Capabilities) -> JobOptions:
    fields = job.fields
    options = JobOptions(program_copy=paths.program_copy)
    if job.env:
        options.env = [f"{name}={value}" for name, value in job.env.items()]
    if job.parents:
        options.parents = [_parent(claim, must_succeed) for claim, must_succeed in job.parents]
    options.earlier_claims = job.earlier_claims
    options.inputs = tuple(fields.get("inputs", ()))
    options.outputs = tuple(fields.get("outputs", ()))
    carries_on = "warn_before" in fields or fields.get("restartable")
    if options.outputs and carries_on and os.path.isabs(paths.cwd):  # a staged job starts in an empty folder
        # In the group's folder, which is the same for every attempt.
        options.outputs_file = f"{os.path.dirname(job.log_folder)}/outputs.{job.id}"
    if "warn_before" in fields:
        options.warn_after = int((fields["time"] - fields["warn_before"]).total_seconds())
        options.warn_signal = fields.get("warn_signal", _DEFAULT_WARN_SIGNAL)
    if job.attempt > 1:
        options.earlier_suffix = layout.set_aside("", job.attempt - 1)
    if (kept := paths.script) and not kept.is_read_late:
        options.script, options.script_copy = kept.call.path, kept.copy
        options.script_in_pieces = kept.is_read_in_pieces
        options.stand_in_words = command.from_fields(kept.fields_for_stand_in(fields), capabilities).words
    return options


def _parent(claim: str, must_succeed: bool) -> str:
    return f"ok:{claim}" if must_succeed else f"any:{claim}"


def run_file(
    contents: BatchContents,
    *,
    pack: int,
    elements_per_part: int,
    event_log: str | None,
    staged: bool,
    lane_command: Sequence[str] = (),
) -> str:
    """What every element of the batch reads first. `pack` is 0 if the jobs are not packed."""
    resources, capabilities, jobs = contents.resources, contents.capabilities, contents.jobs
    pack = min(pack, len(jobs))
    time_limit = int(resources.time.total_seconds()) if resources.time else None
    delay, reserved = capabilities.signal_delay, set(capabilities.reserved_exit_codes) - {0}
    batch = BatchInputs(
        token=contents.batch.token,
        event_log=event_log,
        staged=staged,
        shard_size=layout.SHARD,
        elements_per_part=elements_per_part,
        host_variable=capabilities.host_variable or "HOSTNAME",
        hosts_command=capabilities.hosts_command if resources.may_span_nodes else None,
        cpus=cpus_of(resources),
        multi_node=resources.may_span_nodes,
        time_limit=time_limit,
        packed=pack > 0,
        pack_time_limit=pack * time_limit if pack and time_limit else None,
        has_deadlines=pack > 0 or time_limit is not None,
        has_outputs=any(job.fields.get("outputs") for job in jobs),
        restartable=contents.batch.restartable,
        signal_delay=f"{delay.total_seconds():f}" if delay else None,
        vmstat=VMSTAT,
        vmstat_line=_lines_before_oom_count(VMSTAT),
        cgroup_list=CGROUP_LIST,
        cgroup_root=CGROUP_ROOT,
        linger_code=bash.load("linger.sh"),
        reserved_codes=f" {' '.join(map(str, sorted(reserved)))} ",
        substitute_code=next((code for code in _FAILING_CODES if code not in reserved), 1),
        lane_command=lane_command,
    )
    inherited = environment.for_batch(contents, staged=staged, many_jobs=pack > 1)
    return script.run_file(batch, inherited, has_scripts=any(job.script for job in jobs))


def cpus_of(resources: Resources) -> int:
    """The value of ANYBATCH_CPUS."""
    return resources.cpus or resources.cpus_per_rank or resources.ranks_per_node or 1


@functools.cache
def _lines_before_oom_count(vmstat: str) -> int:
    try:
        return Path(vmstat).read_text().partition("oom_kill ")[0].count("\n")
    except OSError:
        return 0
