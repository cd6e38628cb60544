"""Whether Slurm is here, and the few settings that a client needs: from slurm.conf or from scontrol."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path

from anybatch import Capabilities, Resources, Shell
from anybatch_slurm import _environment, _errors, _inheritance
from anybatch_slurm._commands import Commands

# Where packages and source builds put slurm.conf, then the cache of a configless node.
_CONF_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf")
# scontrol numbers the controllers: SlurmctldHost[0] is the primary one.
_SETTING = re.compile(r'(?<!\S)(\w+)(?:\[0\])?[ \t]*=[ \t]*"?([^\s"]+)')
_COMMENT = re.compile(r"(?<!\\)#.*")
_LINE_CONTINUATION = re.compile(r"\\[ \t]*\n")
_INCLUDE = re.compile(r"\s*include\s+(\S+)", re.IGNORECASE)

# Slurm's own defaults.
_DEFAULT_MAX_ARRAY_SIZE = 1001
_DEFAULT_MAX_JOB_COUNT = 10_000
_MAX_INDEX_RANGES = 50
_LAST_EXIT_CODE = 255
_DEFAULT_PORT = "6817"
# SLURM_TASKS_PER_NODE is like "2(x3),1": two tasks on each of three nodes, and one on the fourth.
_PRINT_SLOTS = """\
set -- $ANYBATCH_HOSTS
for run in ${SLURM_TASKS_PER_NODE//,/ }; do
    [[ $run == *x* ]] || run+=x1
    run=${run//[()]/}
    for ((node = 0; node < ${run#*x}; node++)); do
        for ((task = 0; task < ${run%x*}; task++)); do echo "$1"; done
        shift
    done
done"""


def is_installed(shell: Shell) -> bool:
    """Return whether Slurm's commands are present."""
    return shell.which("sbatch") and shell.which("squeue")


def capabilities(commands: Commands) -> Capabilities:
    """Return what this cluster can do."""
    settings = _settings(commands)
    job_variables: tuple[str, ...] = _environment.JOB_VARIABLES
    if commands.remote:  # the job's user is that of the remote host
        job_variables += _environment.IDENTITY
    return Capabilities(
        resources=frozenset(field.name for field in dataclasses.fields(Resources)),
        max_array_size=max_array_size(settings),
        index_variable="SLURM_ARRAY_TASK_ID",
        index_ranges=_MAX_INDEX_RANGES,
        max_index=_number(settings, "maxarraysize", _DEFAULT_MAX_ARRAY_SIZE) - 1,
        name_first=True,
        reserved_exit_codes=requeue_codes(settings),
        throttle=True,
        ordering=True,
        host_variable="SLURMD_NODENAME",
        hosts_command='scontrol show hostnames "$SLURM_JOB_NODELIST" || echo "$SLURM_JOB_NODELIST"',
        slots_command=_PRINT_SLOTS,
        launcher="srun",
        job_variables=job_variables,
        inheritance=_inheritance.describe(settings, remote=commands.remote),
        site=settings["clustername"],
        controller=_controller(settings),
        version=settings.get("slurm_version") or _version(commands.shell),
    )


def cluster_name(commands: Commands) -> str:
    """Return the cluster's name, in lower case."""
    return _settings(commands)["clustername"]


def max_array_size(settings: Mapping[str, str]) -> int:
    """Return the most tasks to put in one array.

    Every task counts against MaxJobCount, so an array leaves half of that to the cluster's other jobs.
    """
    size = _number(settings, "maxarraysize", _DEFAULT_MAX_ARRAY_SIZE)
    tasks = _number(settings, "schedulerparameters", size, after="max_array_tasks=")
    jobs = _number(settings, "maxjobcount", _DEFAULT_MAX_JOB_COUNT)
    return max(1, min(size, tasks, jobs // 2))


def _number(settings: Mapping[str, str], key: str, default: int, after: str = "^") -> int:
    match = re.search(after + r"(\d{1,10})", settings.get(key, ""))
    return int(match[1]) if match else default


def requeue_codes(settings: Mapping[str, str]) -> frozenset[int]:
    """Return the exit codes for which this site has Slurm requeue a job. They are listed as in `1-9,18`."""
    listed = f"{settings.get('requeueexit', '')},{settings.get('requeueexithold', '')}"
    codes: set[int] = set()
    for first, last in re.findall(r"(\d{1,10})(?:-(\d{1,10}))?", listed):
        codes.update(range(int(first), min(int(last or first), _LAST_EXIT_CODE) + 1))
    return frozenset(codes)


def read_conf() -> dict[str, str]:
    """Return the settings in this host's slurm.conf, or none if any part of it cannot be read."""
    if named := os.environ.get("SLURM_CONF"):
        candidates = [Path(named)]
    else:
        candidates = [Path(folder, "slurm.conf") for folder in _CONF_FOLDERS]
    path = next(filter(os.path.exists, candidates), None)
    settings: dict[str, str] = {}
    if path:
        try:
            _read_into(settings, path, path.parent)
        except (OSError, ValueError, RecursionError):  # the last is a file that includes itself
            return {}
    return settings


def _settings(commands: Commands) -> dict[str, str]:
    """Prefer slurm.conf if it is this cluster's, since it can be read while the controller is down."""
    if not commands.remote:
        settings = read_conf()
        name = settings.get("clustername")
        if name and (not commands.cluster or commands.cluster.lower() == name):
            return settings
    reply = commands.run("scontrol", "show", "config")
    settings = _parse(reply.stdout)
    if "clustername" not in settings:
        raise _errors.query_error(reply)
    return settings


def _controller(settings: Mapping[str, str]) -> str | None:
    """Return the primary controller's name and first port. Its address may differ between login nodes."""
    hosts = settings.get("slurmctldhost") or settings.get("controlmachine")
    if not hosts:
        return None
    name, _, address = hosts.partition(",")[0].removesuffix(")").partition("(")
    if name == "localhost":
        name = address or settings.get("controladdr", name)
    port = settings.get("slurmctldport", _DEFAULT_PORT).partition("-")[0]
    return f"{name}:{port}"


def _read_into(settings: dict[str, str], path: Path, include_folder: Path) -> None:
    text = _COMMENT.sub("", path.read_text("utf-8-sig", "replace"))
    for line in _LINE_CONTINUATION.sub("", text).splitlines():
        if include := _INCLUDE.match(line):
            name = include[1].replace("%c", settings.get("clustername", ""))
            _read_into(settings, include_folder / name, include_folder)
        else:
            found = _parse(line)
            if "slurmctldhost" in settings:  # any further one is a backup
                found.pop("slurmctldhost", None)
            settings.update(found)


def _parse(text: str) -> dict[str, str]:
    """Read `Key=value` pairs, in lower case: Slurm ignores the case of keys and of the cluster's name."""
    return dict(_SETTING.findall(text.lower()))


def _version(shell: Shell) -> str | None:
    reply = shell.run(["sbatch", "--version"], check=False)
    match = re.search(r"^slurm\S* (\d\S*)", reply.stdout, re.MULTILINE)  # a wrapper may say anything
    return match[1] if match else None
