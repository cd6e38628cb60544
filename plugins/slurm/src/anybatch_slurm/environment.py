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

# Variables that would change a request, hide a job, or make scancel do nothing.
DISTURBING = (
    *("SBATCH_*", "SQUEUE_*", "SACCT_*", "SCANCEL_*", "SCONTROL_*", "SINFO_*"),
    *("SLURM_CLUSTERS", "SLURM_HINT", "SLURM_HOSTFILE"),
)
JOB_VARIABLES = ("SLURM_*", "SLURMD_*", "SBATCH_*", "SRUN_*")
IDENTITY = ("HOME", "USER", "LOGNAME")
# What sbatch needs to start, to find its controller, to log in there, and to read a time of day.
FOR_SBATCH = (
    *("PATH", "LD_LIBRARY_PATH", "SLURM_CONF_SERVER", "SLURM_SACK_SOCKET"),
    *("SLURM_JWT", "KRB5CCNAME", "TZ"),
)
# The shell behind a prefix would complain of these.
READ_ONLY = ("BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID")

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


def hidden(extra: Collection[str], *, far: bool) -> list[str]:
    """The variables to remove before sbatch runs, as `Shell.run` takes them.

    Args:
        extra: More names that sbatch needs at this site.
        far: Whether it runs behind a prefix, which may or may not pass our variables on.
    """
    kept = {"SLURM_CONF", *IDENTITY, *FOR_SBATCH, *extra}  # slurmd replaces SLURM_CONF with its own
    names = [name for name in os.environ if name not in kept]
    if not far:
        return [glob.escape(name) for name in names]
    plain = [name for name in names if name.isascii() and name.isidentifier() and name not in READ_ONLY]
    return [*plain, *DISTURBING, "SRUN_*", "SSH_*", "XDG_*"]


def added(extra: Collection[str], *, far: bool) -> dict[str, str]:
    """The variables that give a job an identity and a way to srun. A far side has its own."""
    if far:
        return {}
    slurm = os.path.dirname(os.path.abspath(shutil.which("srun") or "/usr/bin/srun"))
    variables = {"_ab_path": ":".join(dict.fromkeys([slurm, "/usr/local/bin", "/usr/bin", "/bin"]))}
    for name in {*FOR_SBATCH, *extra} - {"SLURM_JWT", "SLURM_CONF", *IDENTITY}:
        if name in os.environ:
            variables[f"_ab_sent_{name}"] = os.environ[name]
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(os.getuid())
        variables |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    return variables
