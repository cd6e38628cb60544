"""From a batch to sbatch's arguments."""

import math
import os
import re
import shlex
from pathlib import Path

from anybatch import Batch, QueueFullError, Resources, Shell, SpecError
from anybatch_slurm import environment, ids, logs, native

EXCLUDED_FILE = "excluded"
# Slurm walks a job's parents on every scheduling pass, so beyond this many we name whole arrays.
MOST_PARENTS = 100


def flags(batch: Batch, memory_flag: str) -> list[str]:
    """Later flags win: `native` may refine a resource, and cannot disturb what we depend on."""
    throttle = f"%{batch.max_running}" if batch.max_running else ""
    ours: dict[str, object] = {
        "--job-name": batch.name,
        "--array": f"0-{batch.size - 1}{throttle}" if batch.size > 1 else None,
        "--dependency": dependency(batch),
        "--chdir": batch.folder,
        "--output": _log_pattern(batch.folder / logs.STARTS_FILE),
        "--error": _log_pattern(batch.folder / logs.LOG_FILE),
        "--open-mode": "append",
    }
    resources = _spell(_resources(batch.resources, batch.folder, memory_flag))
    return [
        *native.merge(resources, native.flags(batch.native)),
        "--parsable",  # the flag that we can best spare, should a native one swallow it as its value
        *_spell(ours),
        "--requeue" if batch.restartable else "--no-requeue",
    ]


def script(batch: Batch) -> str:
    """The batch's script, with our lines after its first."""
    first, _, rest = batch.script.partition("\n")
    lines = [first, logs.NOTE_START, environment.SCRIPT_START + rest]
    if _log_pattern(batch.folder) == os.devnull:
        starts, log = (shlex.quote(str(batch.folder / name)) for name in (logs.STARTS_FILE, logs.LOG_FILE))
        lines.insert(1, f"exec >>{starts} 2>>{log}")
    return "\n".join(lines)


def chooses_hosts(wanted: Resources) -> bool:
    """--nodelist demands every node it names, so a choice is expressed by excluding all the others."""
    return len(set(wanted.hosts)) > (wanted.nodes or 1)


def dependency(batch: Batch) -> str | None:
    if not batch.after:
        return None
    first = ids.job_of(batch.after[0])
    if batch.paired and batch.size > 1 and [h.id for h in batch.after] == ids.elements(first, batch.size):
        # "?" means "or". Alone, aftercorr would strand the partner of a task that did not succeed.
        return f"aftercorr:{first}?afterany:{first}"
    jobs = ids.by_job(batch.after)
    few = sum(map(len, jobs.values())) <= MOST_PARENTS
    parents: list[str] = []
    for (job, _), tasks in jobs.items():
        parents += [handle.id for handle in tasks.values()] if few or len(tasks) == 1 else [job]
    if len(list(Shell.chunks(parents))) > 1:
        raise QueueFullError(f"{len(parents)} open parents are more than sbatch can be told of")
    return ":".join(["afterany", *parents])


def _resources(wanted: Resources, folder: Path, memory_flag: str) -> dict[str, object]:
    for word in filter(None, (*wanted.hosts, wanted.gpu_type)):
        if not re.fullmatch(r"[\w.+-]+", word):
            raise SpecError(f"{word!r} cannot name one node or GPU type: use letters, digits and . _ + -")
    if wanted.hosts and len(set(wanted.hosts)) < (wanted.nodes or 1):
        raise SpecError(f"{wanted.nodes} nodes cannot be chosen from {', '.join(wanted.hosts)}: add hosts")
    shares = (wanted.cpus or wanted.ranks_per_node or 1) if memory_flag == "--mem-per-cpu" else 1
    choice = chooses_hosts(wanted)
    return {
        "--nodes": wanted.nodes,
        "--ntasks-per-node": wanted.ranks_per_node,
        "--cpus-per-task": wanted.cpus and math.ceil(wanted.cpus / (wanted.ranks_per_node or 1)),
        memory_flag: wanted.memory and f"{math.ceil(wanted.memory / shares / 2**20)}M",
        "--tmp": wanted.disk and f"{math.ceil(wanted.disk / 2**20)}M",
        "--gres": ":".join(filter(None, ["gpu", wanted.gpu_type, str(wanted.gpus)])) if wanted.gpus else None,
        "--time": wanted.time and math.ceil(wanted.time.total_seconds() / 60),
        "--partition": wanted.queue,
        "--account": wanted.account,
        "--nice": wanted.priority and -wanted.priority,
        "--nodelist": None if choice else ",".join(wanted.hosts),
        "--exclude": folder / EXCLUDED_FILE if choice else None,
    }


def _log_pattern(path: Path) -> str:
    """Slurm expands % in a log's path. Since 25.11 it drops every backslash, so `script` opens those."""
    return os.devnull if "\\" in str(path) else str(path).replace("%", "%%")


def _spell(options: dict[str, object]) -> list[str]:
    return [f"{flag}={value}" for flag, value in options.items() if value]
