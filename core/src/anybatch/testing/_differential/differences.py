"""The ways in which a job may differ from the command in its submitter's shell. docs/jobs.md lists them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from anybatch._model.values import Capabilities
from anybatch._spool.inherited import limits, variables
from anybatch.testing._differential import probe

Probed = Mapping[str, str]

_LINUX_DEFAULTS = {"soft limit -n": "1024", "soft limit -s": "8192"}
# 32 and 33, which its posix_spawn leaves ignored. No program can use them, and it sets them when it needs to.
_GLIBCS_OWN_SIGNALS = 0b11 << 31


@dataclass(frozen=True)
class Runs:
    """What the probe found in each of its runs.

    Attributes:
        direct: In the submitter's shell.
        sender: In the shell of the client that sent the retry.
        bare: As a job that inherits no variable.
        job: As the job in question.
    """

    capabilities: Capabilities
    direct: Probed
    sender: Probed
    bare: Probed
    job: Probed

    @property
    def travels(self) -> bool:
        return not self.capabilities.inheritance.on_submit_host


def _is_variable(key: str, *patterns: str) -> bool:
    return key.startswith("variable ") and bool(variables.matcher(patterns).match(key.partition(" ")[2]))


def _set_for_the_job(key: str, runs: Runs) -> bool:
    if not key.startswith("variable ") or probe.CHOSEN.fullmatch(key):
        return False
    if key == "variable PATH":  # a node may add to it
        return runs.direct[key] in runs.job.get(key, "")
    capabilities = runs.capabilities
    patterns = (
        *variables.OURS,
        *capabilities.job_variables,
        *(capabilities.inheritance.array_variables or ()),
    )
    return (key in runs.bare and key in runs.job) or _is_variable(key, *patterns, *variables.MPI_RANK)


def _of_the_login(key: str, runs: Runs) -> bool:
    patterns = (*variables.SESSION, *variables.GPUS, *variables.PATHS, *variables.HOST_NAMES)
    return runs.travels and _is_variable(key, *patterns) and not probe.CHOSEN.fullmatch(key)


def _kept_by_bash(key: str, _runs: Runs) -> bool:
    return _is_variable(key, "_", "SHLVL")


def _nodes_limit(key: str, runs: Runs) -> bool:
    if key == "soft limit -x":
        return True
    if not runs.travels or " limit " not in key:
        return False
    hard = runs.job[key.replace("soft", "hard")]
    if runs.job[key] == hard and hard != "unlimited":
        return True
    travelling = {
        limits.flag(name) for name in (*limits.PORTABLE, *runs.capabilities.inheritance.passes_limits)
    }
    is_default = runs.direct[key] == _LINUX_DEFAULTS.get(key)
    return key.startswith("hard") or key.split()[-1] not in travelling or is_default


def _starts_afresh(key: str, runs: Runs) -> bool:
    if key in ("SigIgn", "SigBlk"):
        return not int(runs.job[key] or "0", 16) & ~_GLIBCS_OWN_SIGNALS
    return key in ("descriptors", "terminal") and not runs.job[key]


def _of_the_node(key: str, runs: Runs) -> bool:
    if key == "nice":
        return runs.travels and int(runs.job[key]) > int(runs.direct[key])
    if key in ("user", "group"):
        return runs.job["user"] != runs.direct["user"]
    return key in ("groups", "Cpus_allowed_list", "Mems_allowed_list", "oom_score_adj", "personality")


def _of_a_staged_job(key: str, runs: Runs) -> bool:
    return not runs.capabilities.shared_filesystem and key in ("folder", "variable PWD", "group")


@dataclass(frozen=True)
class Difference:
    """One entry of the list: its row in the manual, and which of the probe's findings it accounts for."""

    what: str
    in_a_job: str
    covers: Callable[[str, Runs], bool]


DIFFERENCES = (
    Difference(
        "Variables that the node, the scheduler or anybatch sets",
        "Theirs. Those of an enclosing job or MPI rank are left out",
        _set_for_the_job,
    ),
    Difference(
        "Variables of the login, except on local",
        "`DISPLAY`, `SSH_AUTH_SOCK`, `CUDA_VISIBLE_DEVICES` and the like are left out. `TMPDIR`, `TMP`, "
        "`TEMP` and `KRB5CCNAME` are kept if the node can write there, and the job was given none. `HOST` "
        "and `HOSTNAME` name the node if they named the submit host",
        _of_the_login,
    ),
    Difference("`_` and `SHLVL`", "Bash's", _kept_by_bash),
    Difference(
        "Resource limits, except on local",
        "Hard limits are the node's, and cap the soft ones. `ulimit -s`, `-n` and `-c` travel, but Linux's "
        "defaults of 8 MiB and 1,024 files do not replace the node's. Slurm passes on all that plain "
        "`sbatch` would. The rest are the node's. Local passes on all but `ulimit -x`",
        _nodes_limit,
    ),
    Difference(
        "Signals, open files and the terminal",
        "No signal is ignored or blocked, so that warnings arrive. Only the three streams are open",
        _starts_afresh,
    ),
    Difference(
        "The user, supplementary groups, CPUs and other settings of the kernel",
        "The scheduler's, as is a higher niceness. A job that runs as another user has that user's group",
        _of_the_node,
    ),
    Difference("The folder and the group, with no shared file system", "The node's", _of_a_staged_job),
)


def unlisted(runs: Runs) -> list[str]:
    """A line for each difference that is not on the list, and for all that the job has from the sender."""
    lines = []
    for key in sorted(runs.direct.keys() | runs.job.keys()):
        wanted, found = runs.direct.get(key), runs.job.get(key)
        if wanted == found:
            continue
        is_senders = found is not None and found == runs.sender.get(key) != runs.bare.get(key)
        if is_senders and not _kept_by_bash(key, runs):
            lines.append(f"{key} is that of the client that sent the retry")
        elif not any(difference.covers(key, runs) for difference in DIFFERENCES):
            lines.append(f"{key} is {_shown(key, found)}, and {_shown(key, wanted)} in the shell")
    return lines


def _shown(key: str, value: str | None) -> str:
    if value is None:
        return "unset"
    # The user's own variables may hold secrets.
    return "set" if key.startswith("variable ") and not probe.CHOSEN.fullmatch(key) else repr(value)
