"""The variables that Slurm gives a job's script, and what a script cannot have on another scheduler."""

import re
from collections.abc import Iterator, Mapping

from anybatch import Directive, Script
from anybatch_slurm._script.counts import Shape
from anybatch_slurm._script.options import Option

_ARRAY = {
    "SLURM_ARRAY_JOB_ID": "{array_id}",
    "SLURM_ARRAY_TASK_ID": "{index}",
    "SLURM_ARRAY_TASK_MIN": "{first_index}",
    "SLURM_ARRAY_TASK_MAX": "{last_index}",
    "SLURM_ARRAY_TASK_STEP": "{index_step}",
    "SLURM_ARRAY_TASK_COUNT": "{array_size}",
}
_ALWAYS = {
    "SLURM_JOB_NAME": "{name}",
    "SLURM_SUBMIT_DIR": "{submit_dir}",
    "SLURM_SUBMIT_HOST": "{submit_host}",
}
_DESCRIPTIVE = {
    "SLURM_JOB_USER": "{user}",
    "SLURM_JOB_PARTITION": "{queue}",
    "SLURM_JOB_ACCOUNT": "{account}",
    "SLURM_JOB_NODELIST": "{hosts}",
    "SLURM_JOB_NUM_NODES": "{nodes}",
    "SLURM_CPUS_ON_NODE": "{cpus}",
    "SLURMD_NODENAME": "{host}",
}
# By these, srun and the launchers of Open MPI and MPICH would take a job for Slurm's. So a script gets one
# only if it reads it and starts no such launcher. After each template comes the variable to use instead.
_MISLEADING = {
    "SLURM_JOBID": ("{job_id}", "SLURM_JOB_ID"),
    "SLURM_NODELIST": ("{hosts}", "SLURM_JOB_NODELIST"),
    "SLURM_NNODES": ("{nodes}", "SLURM_JOB_NUM_NODES"),
    "SLURM_JOB_CPUS_PER_NODE": ("{cpus}", "SLURM_CPUS_ON_NODE"),
    "SLURM_TASKS_PER_NODE": ("{ranks_per_node}", "SLURM_NTASKS_PER_NODE"),
    "SLURM_PROCID": ("0", "ANYBATCH_RANK"),
    "SLURM_LOCALID": ("0", "ANYBATCH_RANK"),
    "SLURM_NODEID": ("0", "ANYBATCH_RANK"),
}
_MPI_LAUNCHER = re.compile(r"\b(?:mpirun|mpiexec|orterun|prterun)\b")
_BEFORE_PROGRAM = (
    r"""(?:^|[;&|(`!{]|=["']|\b(?:time|exec|eval|env|nohup|if|elif|while|until|then|do|else)\s)"""
    r"""\s*(?:\w+=[^\s;&|]*\s+){0,9}(?:/\S*/)?"""
)
# Slurm's programs that act on the job they are called in, and what to do without them.
_PROGRAMS = {
    "srun": "start the program itself, or its ranks with mpirun",
    "scontrol": "remove it. $SLURM_JOB_NODELIST has the hosts' names there, with commas",
}
_MIB = 1024**2


def everywhere(*, is_array: bool) -> dict[str, str | None]:
    return {**_ALWAYS, **(_ARRAY if is_array else dict.fromkeys(_ARRAY))}


def elsewhere(
    script: Script, options: Mapping[str, Option], job: Shape, fields: Mapping[str, object]
) -> dict[str, str]:
    """Slurm sets some only for a job that asks for what they describe. `fields` are those of the job."""
    variables = dict(_DESCRIPTIVE)
    if not any(_calls(line, "srun") for _, line in _commands(script)):
        variables["SLURM_JOB_ID"] = "{job_id}"
    asked = {*options, *script.overrides}
    if asked & {"ntasks", "ntasks-per-node", "ranks", "ranks_per_node"}:
        variables["SLURM_NTASKS"] = variables["SLURM_NPROCS"] = "{ranks}"
    if asked & {"ntasks-per-node", "ranks_per_node"}:
        variables["SLURM_NTASKS_PER_NODE"] = "{ranks_per_node}"
    if asked & {"cpus-per-task", "cpus_per_rank", "cpus"}:
        variables["SLURM_CPUS_PER_TASK"] = "{cpus_per_rank}"
    if isinstance(memory := fields.get("memory"), int):
        if "mem-per-cpu" in options:
            variables["SLURM_MEM_PER_CPU"] = str(memory // job.cpus // _MIB)
        else:
            variables["SLURM_MEM_PER_NODE"] = str(memory * (1 if job.nodes else job.tasks) // _MIB)
    if fields.get("gpus") and job.nodes:
        variables["SLURM_GPUS_ON_NODE"] = str(fields["gpus"])
    if not _starts_mpi(script):
        variables |= {name: value for name, (value, _) in _MISLEADING.items() if name in script.text}
    return variables


def absent_elsewhere(script: Script) -> dict[str, str]:
    if not _starts_mpi(script):
        return {}
    return {name: f"it would mislead MPI, so use ${other}" for name, (_, other) in _MISLEADING.items()}


def calls_of_slurm(script: Script) -> Iterator[Directive]:
    """On another scheduler these would be missing, or would act on a job of Slurm's."""
    if not script.is_own:
        for number, line in _commands(script):
            for program, advice in _PROGRAMS.items():
                if _calls(line, program):
                    yield Directive(number, program, advice=advice)


def _calls(line: str, program: str) -> bool:
    return program in line and re.search(rf"{_BEFORE_PROGRAM}{program}\s", line[:1000]) is not None


def _starts_mpi(script: Script) -> bool:
    return "launcher" in script.overrides or any(_MPI_LAUNCHER.search(line) for _, line in _commands(script))


def _commands(script: Script) -> Iterator[tuple[int, str]]:
    lines = enumerate(script.text.split("\n"), 1)
    return ((number, line) for number, line in lines if not line.lstrip().startswith("#"))
