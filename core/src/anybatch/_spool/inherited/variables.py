"""Sorts the submitter's variables by whether, and how, a job gets them."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from anybatch._model.fields import MAX_WORD, RESERVED, VARIABLE
from anybatch._model.values import Capabilities

# Patterns for what describes the submitter's login or its host. They hold only for a job on that host.
SESSION = (
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),
    *("XDG_SESSION_*", "SSH_AGENT_PID", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY"),
    *("TMUX", "TMUX_PANE", "STY", "GPG_TTY"),
)
CUDA_DEVICES = "CUDA_VISIBLE_DEVICES"
GPUS = (CUDA_DEVICES, "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK")
# These are inherited where the node has the path that they name.
PATHS = ("TMPDIR", "TMP", "TEMP", "KRB5CCNAME")
_MAY_BE_NO_PATH = ("TMP", "TEMP")  # such as a temperature
# These become the node's name if they held the submit host's.
HOST_NAMES = ("HOST", "HOSTNAME")

# Patterns for what no job inherits.
MPI_RANK = ("PMI_*", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_*", "OMPI_COMM_WORLD_*")
SHELL = ("_", "PWD", "SHLVL")
OURS = (
    "ANYBATCH_JOB_ID",
    "ANYBATCH_INDEX",
    "ANYBATCH_ATTEMPT",
    "ANYBATCH_CPUS",
    "ANYBATCH_HOSTS",
    "ANYBATCH_RANK",
    "ANYBATCH_RANKS",
    "ANYBATCH_LAUNCH_ID",
    "_ab_*",
)

# How bash names the variable of an exported function: with %% at the end, or with () on Red Hat.
_FUNCTION = re.compile(r"BASH_FUNC_(?P<name>[\w:.+@-]+)(?:%%|\(\))", re.ASCII)
# Bash takes an assignment to these, but would then start the command wrongly.
_STEERS_BASH = re.compile(r"BASH|BASH_(?!ENV$).*|EXECIGNORE|FUNCNEST|OPTIND|POSIXLY_CORRECT")
_NOTHING = "(?!)"  # an expression that never matches


@dataclass
class Inherited:
    """What a job gets of its submitter's variables.

    Attributes:
        plain: Those that the job script can export.
        odd: Those that it cannot, for their names.
        functions: The exported functions, by the name of the variable that held each.
        paths: Those of `PATHS`, for the node to check.
        host_names: Those of `HOST_NAMES` that named the submit host.
    """

    plain: dict[str, str] = field(default_factory=dict)
    odd: dict[str, str] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    host_names: list[str] = field(default_factory=list)


def matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    """An expression that matches the names that any of these shell patterns does."""
    return re.compile("|".join(map(fnmatch.translate, patterns)) or _NOTHING)


def is_plain(name: str) -> bool:
    """Whether the job script can set and unset this variable itself."""
    return bool(VARIABLE.fullmatch(name)) and not (RESERVED.fullmatch(name) or _STEERS_BASH.fullmatch(name))


def function_name(variable: str) -> str | None:
    """The function that a variable of this name exports, if any."""
    match = _FUNCTION.fullmatch(variable)
    return match["name"] if match else None


def sort(submitters: Mapping[str, str], capabilities: Capabilities, submit_host: str) -> Inherited:
    """What a job of this backend inherits."""
    inheritance = capabilities.inheritance
    travels = not inheritance.on_submit_host
    left_out = [*MPI_RANK, *SHELL, *OURS]
    if travels:
        left_out += [*SESSION, *GPUS]
    may_be_in_a_job = inheritance.id_variable is None or inheritance.id_variable in submitters
    if may_be_in_a_job:
        left_out += capabilities.job_variables
    is_left_out = matcher(left_out).match

    inherited = Inherited()
    for name, value in submitters.items():
        if not name or is_left_out(name) or len(name) + len(value) >= MAX_WORD:
            continue
        if function_name(name) and value.startswith("() {"):
            inherited.functions[name] = value
        elif not is_plain(name):
            inherited.odd[name] = value
        elif travels and name in PATHS and (value.startswith("/") or name not in _MAY_BE_NO_PATH):
            inherited.paths[name] = value
        elif travels and name in HOST_NAMES and value.partition(".")[0] == submit_host.partition(".")[0]:
            inherited.host_names.append(name)
        else:
            inherited.plain[name] = value
    return inherited
