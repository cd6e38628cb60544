"""Which variables and functions a job inherits from its submitter."""

import fnmatch
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from anybatch._model.fields import MAX_WORD, RESERVED, VARIABLE
from anybatch._spool.protocol import BatchContents

# Patterns for what describes the submit host or an enclosing job. A job keeps the node's values of these.
_HOST = ("HOSTNAME", "HOST", "HOSTTYPE", "MACHTYPE", "OSTYPE")
_SHELL = ("PWD", "OLDPWD", "SHLVL", "TMPDIR", "TMP", "TEMP")
_DESKTOP = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS")
_LOGIN = ("XDG_RUNTIME_DIR", "XDG_SESSION_*", "KRB5CCNAME")
_SSH = ("SSH_AGENT_PID", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY")
_TERMINAL = ("TMUX", "TMUX_PANE", "STY", "COLUMNS", "LINES", "GPG_TTY")
_GPUS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK")
_MPI = ("PMI_*", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_*", "OMPI_COMM_WORLD_*")
_OURS = ("ANYBATCH_JOB_ID", "ANYBATCH_INDEX", "ANYBATCH_ATTEMPT", "ANYBATCH_CPUS", "ANYBATCH_HOSTS")
_NOT_INHERITED = (*_HOST, *_SHELL, *_DESKTOP, *_LOGIN, *_SSH, *_TERMINAL, *_GPUS, *_MPI, *_OURS)

# A job that inherits nothing keeps these, as the scheduler set them.
_NEVER_UNSET = frozenset({"PATH", "HOME", "USER", "LOGNAME", "SHELL"})

# How bash names the variable of an exported function: with %% at the end, or with () on Red Hat.
_FUNCTION = re.compile(r"BASH_FUNC_(?P<name>[\w:.+@-]+)(?:%%|\(\))", re.ASCII)

# The variables that could change what the job script or its tools do.
_AFFECTS_BASH = re.compile(
    r"IFS|TMOUT|POSIXLY_CORRECT|PATH|CDPATH|ENV|FUNCNEST|REPLY|MAPFILE|LANG|TZ|.*(IGNORE|SORT)"
    r"|(BASH|LC_|LD_|DYLD_|GLIBC_|MALLOC_|PS|OPT).*"
)


@dataclass(kw_only=True)
class EnvironmentInputs:
    """What the jobs of a batch inherit from their submitter. runner/environment.sh declares each."""

    unset_names: Sequence[str] = ()
    pack_variables: Sequence[str] = ()
    variables: Sequence[str] = ()
    function_names: Sequence[str] = ()
    function_bodies: Sequence[str] = ()


def for_batch(contents: BatchContents, *, staged: bool, many_jobs: bool) -> EnvironmentInputs:
    """What the runner has to set and unset.

    Args:
        staged: The node shares no files with us, so it has other paths, and by default inherits nothing.
        many_jobs: Each element runs several jobs, so it pays to export only once what can be.
    """
    inherits = contents.jobs[0].fields.get("inherit_env", not staged)
    inherited = contents.variables.inherited if inherits else {}
    sender = () if staged else os.environ  # a scheduler may copy these
    job_variables = contents.capabilities.job_variables
    not_inherited = re.compile("|".join(map(fnmatch.translate, (*_NOT_INHERITED, *job_variables))))

    def can_inherit(name: str) -> bool:
        return bool(VARIABLE.fullmatch(name)) and not (RESERVED.fullmatch(name) or not_inherited.match(name))

    kept_names = set(_NEVER_UNSET)
    pack_variables, variables, function_names, function_bodies = [], [], [], []
    for name, value in inherited.items():
        if (function := _FUNCTION.fullmatch(name)) and value.startswith("() {"):
            function_names.append(function["name"])
            function_bodies.append(value)
        elif can_inherit(name) and len(name) + len(value) < MAX_WORD:
            kept_names.add(name)
            if many_jobs and not _AFFECTS_BASH.fullmatch(name):
                pack_variables.append(f"{name}={value}")
            else:
                variables.append(f"{name}={value}")
    return EnvironmentInputs(
        unset_names=[name for name in sender if name not in kept_names and can_inherit(name)],
        pack_variables=pack_variables,
        variables=variables,
        function_names=function_names,
        function_bodies=function_bodies,
    )
