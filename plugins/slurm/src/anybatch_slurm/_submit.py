"""Builds the sbatch command for a batch, runs it, and reads the job's id from its answer."""

import math
import os
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from anybatch import (
    Batch,
    ConfigError,
    QueueFullError,
    RejectedError,
    Reply,
    Resources,
    Shell,
    SpecError,
    UnknownParentError,
)
from anybatch_slurm import _environment, _errors, _ids, _logs, _native, _node_cpus
from anybatch_slurm._commands import Commands

_MIB = 1024**2
_EXCLUDED_FILE = "excluded"  # in the batch's folder: the nodes that it may not use
# Slurm walks a job's parents on every scheduling pass, so beyond this many we name whole arrays.
_MAX_NAMED_PARENTS = 100
# What --parsable prints: "41", or "41;cluster". Without its line end it may have been cut off.
_ID_LINE = re.compile(r"^(?P<job>\d+)(?:;\S*)?\r?(?P<line_end>\n|\Z)", re.MULTILINE | re.ASCII)


def submit(commands: Commands, batch: Batch, memory_flag: str, site_variables: Collection[str]) -> list[str]:
    """Submit the batch, and return its native ids.

    Args:
        commands: The cluster's commands.
        batch: What to submit.
        memory_flag: The flag by which this site takes a memory request.
        site_variables: More environment variables that sbatch needs at this site.
    """
    words = allowed_flags(commands.shell, batch, memory_flag)
    if batch.after and commands.shell.forbids("sbatch", f"--dependency={dependency(batch)}"):
        raise UnknownParentError("this site forbids sbatch --dependency")
    if _has_choice_of_hosts(batch.resources):
        path = batch.folder / _EXCLUDED_FILE
        if others := _other_nodes(commands, batch.resources.hosts):
            _write_lines(path, others)
        else:  # sbatch refuses an empty list
            words.remove(f"--exclude={path}")
    reply = commands.shell.run(
        commands.argv("sbatch", *words),
        stdin=_script(batch),
        check=False,
        env=_environment.to_set(site_variables, remote=commands.remote),
        unset=_environment.to_unset(site_variables, remote=commands.remote),
        give_up=_errors.RETRYING,
    )
    return _ids.element_ids(_job_id(reply, batch), batch.size, batch.indices)


def allowed_flags(shell: Shell, batch: Batch, memory_flag: str) -> list[str]:
    """Return `flags`, but for a comment that the site does not want. Refuse native flags that it forbids."""
    if shell.forbids("sbatch", "--comment") or shell.adds("sbatch", "--comment"):
        batch = replace(batch, comment=None)
    _native.refuse_forbidden(shell, batch.native_words())
    return flags(batch, memory_flag)


def size_flags(wanted: Resources) -> list[str]:
    """Return the flags for a job's counts and amounts."""
    return _as_flags(_for_each_rank(wanted) if wanted.ranks else _for_each_node(wanted))


def flags(batch: Batch, memory_flag: str) -> list[str]:
    """Return sbatch's flags. Later ones win: `native` may refine a resource, but not what we depend on."""
    native, conditions = _native.split_dependency(_native.flags(batch.native_words()))
    if ours := dependency(replace(batch, paired=False) if conditions else batch):  # "?" and "," do not mix
        conditions.append(ours)
    essential = {
        "--job-name": batch.name,
        "--array": _array(batch),
        "--dependency": ",".join(conditions),
        "--chdir": batch.folder,
        "--output": _log_pattern(batch.folder / _logs.STARTS_FILE),
        "--error": _log_pattern(batch.folder / _logs.LOG_FILE),
        "--open-mode": "append",
    }
    resources = _resource_options(batch.resources, batch.folder)
    if memory_flag == "--mem-per-cpu" and "--mem" in resources:
        cpus = _node_cpus.count(_native.merge(_as_flags(resources), native))
        resources = dict(_shared_out(*option, cpus) for option in resources.items())
    return [
        *_native.merge(_as_flags(resources | {"--comment": batch.comment}), native),
        "--parsable",  # the flag that we can best spare, should a native one swallow it as its value
        *_as_flags(essential),
        "--requeue" if batch.restartable else "--no-requeue",
    ]


def dependency(batch: Batch) -> str | None:
    """Return the value of --dependency, if the batch has parents."""
    if not batch.after:
        return None
    if batch.paired and batch.size > 1:
        array = _ids.job_of(batch.after[0])
        if [parent.id for parent in batch.after] == _ids.element_ids(array, batch.size, batch.indices):
            # "?" means "or". Alone, aftercorr would strand the partner of a task that did not succeed.
            return f"aftercorr:{array}?afterany:{array}"
    jobs = _ids.by_job(batch.after)
    are_few = sum(len(tasks) for tasks in jobs.values()) <= _MAX_NAMED_PARENTS
    parents: list[str] = []
    for (job, _token), tasks in jobs.items():
        if are_few or len(tasks) == 1:
            parents += [parent.id for parent in tasks.values()]
        else:
            parents.append(job)
    if len(list(Shell.chunks(parents))) > 1:
        raise QueueFullError(f"{len(parents)} open parents are more than sbatch can be told of")
    return ":".join(["afterany", *parents])


def _job_id(reply: Reply, batch: Batch) -> str:
    """Read sbatch's answer.

    A site's wrapper, or a remote shell's start-up file, may print a banner. If that holds a number too,
    or the answer was cut off, the answer cannot be read and `find` has to give the id.
    """
    lines = list(_ID_LINE.finditer(reply.stdout))
    if reply.returncode:
        raise _errors.submit_error(reply, batch, shows_id=bool(lines))
    if len(lines) != 1 or not lines[0]["line_end"]:
        raise reply.unreadable(reply.stdout)
    return lines[0]["job"]


def _script(batch: Batch) -> str:
    """Return the batch's script, with our lines after its first."""
    shebang, _, body = batch.script.partition("\n")
    lines = [shebang]
    if not _slurm_can_open(batch.folder):
        starts = shlex.quote(str(batch.folder / _logs.STARTS_FILE))
        log = shlex.quote(str(batch.folder / _logs.LOG_FILE))
        lines.append(f"exec >>{starts} 2>>{log}")
    lines += [_logs.NOTE_START, _environment.SCRIPT_START + body]
    return "\n".join(lines)


def _slurm_can_open(path: Path) -> bool:
    """Since 25.11 Slurm drops every backslash from a log's path, so the script must open such a log."""
    return "\\" not in str(path)


def _log_pattern(path: Path) -> str:
    """Return a path for --output or --error, in which Slurm expands %."""
    return str(path).replace("%", "%%") if _slurm_can_open(path) else os.devnull


def _array(batch: Batch) -> str | None:
    if batch.size <= 1:
        return None
    throttle = f"%{batch.max_running}" if batch.max_running else ""
    return ",".join(map(_task_range, batch.indices or [range(batch.size)])) + throttle


def _task_range(tasks: range) -> str:
    if len(tasks) == 1:
        return str(tasks[0])
    step = f":{tasks.step}" if tasks.step > 1 else ""
    return f"{tasks[0]}-{tasks[-1]}{step}"


def _resource_options(wanted: Resources, folder: Path) -> dict[str, object]:
    for name in (*wanted.hosts, wanted.gpu_type):
        if name and not re.fullmatch(r"[\w.+-]+", name):
            raise SpecError(f"{name!r} cannot name one node or GPU type: use letters, digits and . _ + -")
    if wanted.hosts and len(set(wanted.hosts)) < (wanted.nodes or 1):
        raise SpecError(f"{wanted.nodes} nodes cannot be chosen from {', '.join(wanted.hosts)}: add hosts")

    options = _for_each_rank(wanted) if wanted.ranks else _for_each_node(wanted)
    if wanted.time:
        options["--time"] = math.ceil(wanted.time.total_seconds() / 60)
    options["--partition"] = wanted.queue
    options["--account"] = wanted.account
    if wanted.priority:
        options["--nice"] = -wanted.priority
    if _has_choice_of_hosts(wanted):
        options["--exclude"] = folder / _EXCLUDED_FILE
    else:
        options["--nodelist"] = ",".join(wanted.hosts)
    return options


def _for_each_node(wanted: Resources) -> dict[str, object]:
    options: dict[str, object] = {"--nodes": wanted.nodes, "--ntasks-per-node": wanted.ranks_per_node}
    if wanted.cpus:
        options["--cpus-per-task"] = math.ceil(wanted.cpus / (wanted.ranks_per_node or 1))
    if wanted.memory:
        options["--mem"] = f"{math.ceil(wanted.memory / _MIB)}M"
    if wanted.disk:
        options["--tmp"] = f"{math.ceil(wanted.disk / _MIB)}M"
    if wanted.gpus:
        kind = f"gpu:{wanted.gpu_type}" if wanted.gpu_type else "gpu"
        options["--gres"] = f"{kind}:{wanted.gpus}"
    return options


def _shared_out(flag: str, value: object, cpus: int) -> tuple[str, object]:
    """Return the same option, or for --mem each CPU's share."""
    if flag != "--mem":
        return flag, value
    return "--mem-per-cpu", f"{math.ceil(int(str(value).removesuffix('M')) / cpus)}M"


def _for_each_rank(wanted: Resources) -> dict[str, object]:
    if wanted.disk:
        raise SpecError("Slurm counts disk only for a whole node: give nodes beside ranks, or leave out disk")
    options: dict[str, object] = {"--ntasks": wanted.ranks, "--cpus-per-task": wanted.cpus_per_rank}
    if wanted.memory:
        options["--mem-per-cpu"] = f"{math.ceil(wanted.memory / (wanted.cpus_per_rank or 1) / _MIB)}M"
    if wanted.gpus:
        options["--gpus-per-task"] = f"{wanted.gpu_type}:{wanted.gpus}" if wanted.gpu_type else wanted.gpus
    return options


def _as_flags(options: Mapping[str, object]) -> list[str]:
    """An option with no value is left to the site's defaults."""
    return [f"{flag}={value}" for flag, value in options.items() if value]


def _has_choice_of_hosts(wanted: Resources) -> bool:
    """--nodelist demands every node it names, so a choice is expressed by excluding all the others."""
    if wanted.ranks:  # --nodelist would also let Slurm add nodes
        return bool(wanted.hosts)
    return len(set(wanted.hosts)) > (wanted.nodes or 1)


def _other_nodes(commands: Commands, hosts: Collection[str]) -> list[str]:
    reply = commands.run("sinfo", "--noheader", "--all", "--Node", "--format=node=%N")
    nodes = set(re.findall(r"^node=(\S+)\s", reply.stdout, re.MULTILINE))
    if reply.returncode or not nodes:
        raise _errors.query_error(reply)
    if unknown := sorted(set(hosts) - nodes):
        raise RejectedError(f"Slurm has no node named {', '.join(unknown)}: `sinfo --Node` lists them")
    return sorted(nodes - set(hosts))


def _write_lines(path: Path, lines: list[str]) -> None:
    try:
        path.write_bytes(os.fsencode("\n".join(lines) + "\n"))
    except OSError as error:
        raise ConfigError(
            f"cannot write {path}: {error.strerror}. Free some space, or set spool_dir"
        ) from None
