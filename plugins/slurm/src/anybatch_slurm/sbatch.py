"""From a batch to sbatch's arguments."""

import contextlib
import math
import os
import pwd
import re
import shlex
import shutil
from pathlib import Path

from anybatch import Batch, QueueFullError, Resources, Shell, SpecError
from anybatch_slurm import ids, logs

ENVIRONMENT_FILE = "environment"
EXCLUDED_FILE = "excluded"
# Slurm walks a job's parents on every scheduling pass, so beyond this many we name whole arrays.
MOST_PARENTS = 100

# Flags that would hide a job from us or run something else, and what to use in their place.
RESERVED = {
    "--job-name -J": "name",
    "--array -a": "a group of jobs",
    "--dependency -d": "after or after_any",
    "--output -o --error -e --input -i --open-mode": "stdout, stderr or stdin",
    "--chdir -D": "cwd",
    "--export --export-file --get-user-env": "env or inherit_env",
    "--requeue --no-requeue": "restartable",
    "--clusters --cluster -M": "cluster under [backends.slurm]",
    "--wrap": "command",
    "--wait -W --test-only --quiet -Q --help -h --usage --version -V": "anybatch's own commands",
}


def flags(batch: Batch, memory_flag: str) -> list[str]:
    """Later flags win: `native` may refine a resource, and cannot disturb what we depend on."""
    throttle = f"%{batch.max_running}" if batch.max_running else ""
    ours: dict[str, object] = {
        "--job-name": batch.name,
        "--array": f"0-{batch.size - 1}{throttle}" if batch.size > 1 else None,
        "--dependency": dependency(batch),
        "--chdir": batch.folder,
        "--output": literal(batch.folder / logs.STARTS_FILE),
        "--error": literal(batch.folder / logs.LOG_FILE),
        "--open-mode": "append",
        # --export=NONE would start a login shell, and stop srun from passing variables to its ranks.
        "--export-file": batch.folder / ENVIRONMENT_FILE,
    }
    return [
        *_spell(_resources(batch.resources, batch.folder, memory_flag)),
        *native_flags(batch.native),
        *_spell(ours),
        "--requeue" if batch.restartable else "--no-requeue",
        "--parsable",
    ]


def environment(wanted: Resources) -> str:
    """All that the script gets besides Slurm's own variables: an identity, and a way to srun."""
    slurm = os.path.dirname(os.path.abspath(shutil.which("srun") or "/usr/bin/srun"))
    variables = {
        "PATH": ":".join(dict.fromkeys([slurm, "/usr/local/bin", "/usr/bin", "/bin"])),
        "SRUN_CPUS_PER_TASK": str(_cpus_per_rank(wanted)),  # some versions of srun forget --cpus-per-task
    }
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(os.getuid())
        variables |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    return "".join(f"{name}={value}\0" for name, value in variables.items())


def chooses_hosts(wanted: Resources) -> bool:
    """--nodelist demands every node it names, so a choice is expressed by excluding all the others."""
    return len(set(wanted.hosts)) > (wanted.nodes or 1)


def literal(path: Path) -> str:
    """Slurm expands % in a log's path, unless the path holds a backslash, which it then unescapes."""
    text = str(path)
    return text.replace("\\", "\\\\") if "\\" in text else text.replace("%", "%%")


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


def native_flags(native: object) -> list[str]:
    """Join each value to its flag, since sbatch takes a loose word for the script to run."""
    try:
        words = shlex.split(native) if isinstance(native, str) else [] if native is None else native
    except ValueError as error:
        raise SpecError(f"cannot split native flags for slurm, {native!r}: {error}") from None
    if not isinstance(words, list | tuple) or not all(isinstance(w, str) and "\0" not in w for w in words):
        raise SpecError(f'native for slurm is a list of sbatch flags, such as ["--qos=high"], not {native!r}')
    joined: list[str] = []
    for word in words:
        if flag := re.match(r"--\w[\w-]*|-[A-Za-z]", word):
            if instead := next((use for names, use in RESERVED.items() if flag[0] in names.split()), None):
                raise SpecError(f"native flag {flag[0]} would conflict with anybatch: use {instead}")
            joined.append(word)
        elif word.strip("-") and joined and re.fullmatch(r"--[\w-]+|-\w", joined[-1]):
            joined[-1] += f"={word}" if joined[-1].startswith("--") else word
        else:
            raise SpecError(f"native word {word!r} is no sbatch flag: write each as --flag=value")
    return joined


def _resources(wanted: Resources, folder: Path, memory_flag: str) -> dict[str, object]:
    for word in filter(None, (*wanted.hosts, wanted.gpu_type)):
        if not re.fullmatch(r"[\w.+-]+", word):
            raise SpecError(f"{word!r} cannot name one node or GPU type: use letters, digits and . _ + -")
    if wanted.hosts and len(set(wanted.hosts)) < (wanted.nodes or 1):
        raise SpecError(f"{wanted.nodes} nodes cannot be chosen from {', '.join(wanted.hosts)}: add hosts")
    shares = (wanted.cpus or wanted.ranks_per_node or 1) if memory_flag == "--mem-per-cpu" else 1
    choice = chooses_hosts(wanted)
    return {
        "--nodes": wanted.nodes or 1,
        "--ntasks-per-node": wanted.ranks_per_node or 1,
        "--cpus-per-task": _cpus_per_rank(wanted),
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


def _cpus_per_rank(wanted: Resources) -> int:
    return math.ceil((wanted.cpus or 1) / (wanted.ranks_per_node or 1))


def _spell(options: dict[str, object]) -> list[str]:
    return [f"{flag}={value}" for flag, value in options.items() if value]
