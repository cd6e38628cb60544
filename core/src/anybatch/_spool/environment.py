"""Which variables a job inherits from its submitter."""

import fnmatch
import re
from collections.abc import Iterable, Mapping

from anybatch._model.fields import MAX_WORD, RESERVED, VARIABLE

# What describes the submit host or an enclosing job. A job keeps the node's own values of these.
_LOCAL = (
    *(
        "HOSTNAME",
        "HOST",
        "HOSTTYPE",
        "MACHTYPE",
        "OSTYPE",
        "PWD",
        "OLDPWD",
        "SHLVL",
        "TMPDIR",
        "TMP",
        "TEMP",
    ),
    *(
        "DISPLAY",
        "WAYLAND_DISPLAY",
        "XAUTHORITY",
        "DBUS_SESSION_BUS_ADDRESS",
        "XDG_RUNTIME_DIR",
        "XDG_SESSION_*",
    ),
    *("SSH_AGENT_PID", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "KRB5CCNAME"),
    *("TMUX", "TMUX_PANE", "STY", "COLUMNS", "LINES", "GPG_TTY"),
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"),
    *("PMI_*", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_*", "OMPI_COMM_WORLD_*"),
    *("ANYBATCH_JOB_ID", "ANYBATCH_INDEX", "ANYBATCH_ATTEMPT", "ANYBATCH_CPUS", "ANYBATCH_HOSTS"),
)
_BASIC = frozenset({"PATH", "HOME", "USER", "LOGNAME", "SHELL"})
_FUNCTION = re.compile(r"BASH_FUNC_([\w:.+@-]+)(?:%%|\(\))", re.ASCII)
_FOR_BASH = re.compile(
    r"IFS|TMOUT|POSIXLY_CORRECT|PATH|CDPATH|ENV|FUNCNEST|REPLY|MAPFILE|LANG|TZ|.*(IGNORE|SORT)"
    r"|(BASH|LC_|LD_|DYLD_|GLIBC_|MALLOC_|PS|OPT).*"
)


def affects_bash(name: str) -> bool:
    """Whether this variable could change what the job script or its tools do."""
    return bool(_FOR_BASH.fullmatch(name))


def _portable(names: Iterable[str], job_variables: Iterable[str]) -> list[str]:
    local = re.compile("|".join(fnmatch.translate(pattern) for pattern in (*_LOCAL, *job_variables)))
    return [n for n in names if VARIABLE.fullmatch(n) and not RESERVED.fullmatch(n) and not local.match(n)]


def variables(environment: Mapping[str, str], job_variables: Iterable[str]) -> dict[str, str]:
    """The variables that are handed on."""
    names = _portable(environment, job_variables)
    return {name: environment[name] for name in names if len(name) + len(environment[name]) < MAX_WORD}


def functions(environment: Mapping[str, str]) -> dict[str, str]:
    """The exported bash functions, as `name: "() { … }"`."""
    matches = ((_FUNCTION.fullmatch(name), value) for name, value in environment.items())
    return {match[1]: value for match, value in matches if match and value.startswith("() {")}


def leaks(sender: Iterable[str], job_variables: Iterable[str]) -> list[str]:
    """The names to unset, because a scheduler may copy them from whichever client sends the batch."""
    return [name for name in _portable(sender, job_variables) if name not in _BASIC]
