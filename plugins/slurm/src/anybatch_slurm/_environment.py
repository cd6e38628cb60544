"""What sbatch's environment holds, and what a job keeps of it.

No flag keeps that environment from the job in every release: 23.11 has no --export-file, --export=NIL
came with 23.02, and any other --export starts a login shell. So sbatch runs with few variables, and the
script's first lines drop those that only sbatch needed. The job's own environment comes from the spool.
"""

import contextlib
import glob
import os
import pwd
import shutil
from collections.abc import Collection

# Slurm's commands take options from these, which could change a request, hide a job, or disarm scancel.
OPTION_VARIABLES = (
    "SBATCH_*",
    "SQUEUE_*",
    "SACCT_*",
    "SCANCEL_*",
    "SCONTROL_*",
    "SINFO_*",
    "SLURM_CLUSTERS",
    "SLURM_HINT",
    "SLURM_HOSTFILE",
)
# Not SBATCH_*: those are the user's defaults, also for the jobs that a job submits.
JOB_VARIABLES = ("SLURM_*", "SLURMD_*", "SRUN_*")
IDENTITY = ("HOME", "USER", "LOGNAME")
# What sbatch needs to start, to find its controller, to log in there, and to read a time of day.
_SBATCH_NEEDS = (
    "PATH",
    "LD_LIBRARY_PATH",
    "SLURM_CONF_SERVER",
    "SLURM_SACK_SOCKET",
    "SLURM_JWT",
    "KRB5CCNAME",
    "TZ",
)
# The bash behind a prefix would complain if it were told to unset these.
_READ_ONLY = ("BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")

# `_ab_sent_X` holds the sender's X. Any other value was set on the node, by a prolog or a container,
# and stays. srun would take SLURM_OPEN_MODE from our own --open-mode, and in 22.05 and 23.02 it reads
# SRUN_CPUS_PER_TASK alone.
SCRIPT_START = """\
for _ab_sent in "${!_ab_sent_@}"; do
    _ab_name=${_ab_sent#_ab_sent_}
    [[ ${!_ab_name-} != "${!_ab_sent}" ]] || unset "$_ab_name"
    unset "$_ab_sent"
done
export PATH=${PATH:-$_ab_path} USER=${USER:-$SLURM_JOB_USER} LOGNAME=${LOGNAME:-$SLURM_JOB_USER}
unset _ab_path LC_ALL SLURM_JWT SLURM_EXPORT_ENV SLURM_OPEN_MODE
[[ -z ${SLURM_CPUS_PER_TASK-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
"""


def to_unset(site_variables: Collection[str], *, remote: bool) -> list[str]:
    """Return the variables to remove before sbatch runs, as `Shell.run` takes them.

    Args:
        site_variables: More that sbatch needs at this site: `NAME` for this process's value, or `NAME=value`.
        remote: Whether it runs behind a prefix, which may or may not pass our variables on.
    """
    kept = {"SLURM_CONF", *IDENTITY, *_SBATCH_NEEDS, *site_variables}  # slurmd sets its own SLURM_CONF
    names = [name for name in os.environ if name not in kept]
    if not remote:
        return [glob.escape(name) for name in names]
    bash_names = [name for name in names if name.isascii() and name.isidentifier() and name not in _READ_ONLY]
    return [*bash_names, *OPTION_VARIABLES, "SRUN_*", "SSH_*", "XDG_*"]


def to_set(site_variables: Collection[str], *, remote: bool) -> dict[str, str]:
    """Return the variables that `SCRIPT_START` reads, and the user's identity. A remote login has its own."""
    given = dict(variable.split("=", 1) for variable in site_variables if "=" in variable)
    given |= {f"_ab_sent_{name}": value for name, value in given.items() if name not in IDENTITY}
    if remote:
        return given
    srun_folder = os.path.dirname(os.path.abspath(shutil.which("srun") or "/usr/bin/srun"))
    variables = {"_ab_path": ":".join(dict.fromkeys([srun_folder, *_SYSTEM_PATH]))}
    # The script always drops SLURM_JWT, so that secret needs no second copy. The job keeps the others.
    for name in {*_SBATCH_NEEDS, *site_variables} - {"SLURM_JWT", "SLURM_CONF", *IDENTITY}:
        if name in os.environ:
            variables[f"_ab_sent_{name}"] = os.environ[name]
    with contextlib.suppress(KeyError):  # a container's user may have no name
        user = pwd.getpwuid(os.getuid())
        variables |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    return variables | given
