"""Where the two families of PBS differ, as data. OpenPBS and PBS Pro are one family."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from anybatch import State


@dataclass(frozen=True, kw_only=True, eq=False)
class Dialect:
    """One family.

    Attributes:
        version: Finds the version in the output of `qstat --version`.
        qsub_options: The options of `qsub`, as `getopt` spells them.
        array_flag: The option that makes an array.
        index_variable: Tells an element its index.
        size_limits: The server's attributes that bound an array's size, with their defaults.
        negative_codes: What an exit status below zero means.
    """

    version: re.Pattern[str]
    qsub_options: str
    array_flag: str
    index_variable: str
    size_limits: Mapping[str, int]
    negative_codes: Mapping[int, tuple[State, str]]


_SHARED_CODES = {
    -1: (State.FAILED, "the job could not be started"),
    -2: (State.FAILED, "the job could not be started"),
    -3: (State.FAILED, "the job could not be started"),
    -4: (State.NODE_FAILURE, "the node's PBS daemon restarted"),
    -5: (State.NODE_FAILURE, "the node's PBS daemon restarted"),
    -6: (State.NODE_FAILURE, "the node's PBS daemon restarted"),
    -7: (State.FAILED, "the job could not be restarted from its checkpoint"),
}

PRO = Dialect(
    version=re.compile(r"^pbs_version = (\S+).*\n", re.MULTILINE),
    qsub_options="a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:P:q:r:R:S:u:v:VW:Xz",
    array_flag="-J",
    index_variable="PBS_ARRAY_INDEX",
    size_limits={"max_array_size": 10_000},
    negative_codes={
        **_SHARED_CODES,
        -10: (State.FAILED, "the node does not know the job's user or group"),
        -11: (State.PREEMPTED, "the job was stopped in order to be rerun"),
        -12: (State.PREEMPTED, "the job was checkpointed and stopped"),
        -13: (State.FAILED, "the user's password is wrong"),
        -14: (State.NODE_FAILURE, "the job lost one of its nodes"),
        -15: (State.FAILED, "the job was requeued while it started"),
        -16: (State.FAILED, "a site's hook requeued the job"),
        -17: (State.FAILED, "a site's hook deleted the job"),
        -18: (State.FAILED, "a site's hook requeued the job"),
        -19: (State.FAILED, "a site's hook deleted the job"),
        -20: (State.NODE_FAILURE, "the job lost its first node"),
        -21: (State.FAILED, "the job failed a security check"),
        -22: (State.FAILED, "a site's hook failed"),
        -23: (State.FAILED, "the job had no Kerberos credentials"),
        -24: (State.FAILED, "the job exceeded its ncpus limit"),
        -25: (State.FAILED, "the job exceeded its ncpus limit"),
        -26: (State.OUT_OF_MEMORY, "the job exceeded its vmem limit"),
        -27: (State.OUT_OF_MEMORY, "the job exceeded its mem limit"),
        -28: (State.TIMEOUT, "the job exceeded its cput limit"),
        -29: (State.TIMEOUT, "the job exceeded its walltime limit"),
        -30: (State.NODE_FAILURE, "one of the job's nodes could not join it"),
    },
)

TORQUE = Dialect(
    version=re.compile(r"^[Vv]ersion: (\d\S*).*\n", re.MULTILINE),
    qsub_options="a:A:b:c:C:d:D:e:EfF:hi:Ij:J:k:K:l:L:m:M:nN:o:p:P:q:r:S:t:T:u:v:Vw:W:Xxz",
    array_flag="-t",
    index_variable="PBS_ARRAYID",
    # Past idle_slot_limit, Torque makes an element only when another starts. Until then qstat does not
    # list it and qdel does not know it, just as if it had ended and been forgotten.
    size_limits={"max_job_array_size": 10_000, "idle_slot_limit": 300},
    negative_codes={
        **_SHARED_CODES,
        -8: (State.FAILED, "the job's shell could not be run"),
        -9: (State.FAILED, "the job's output files could not be opened"),
        -10: (State.OUT_OF_MEMORY, "the job exceeded its memory limit"),
        -11: (State.TIMEOUT, "the job exceeded its walltime limit"),
        -12: (State.TIMEOUT, "the job exceeded its cput limit"),
        -13: (State.FAILED, "the job's cgroups could not be made"),
        -14: (State.FAILED, "the site's prologue failed"),
    },
)


def recognise(text: str) -> tuple[Dialect, str] | None:
    """The dialect and version that `qstat --version` printed. Grid Engine and Slurm have a qstat too."""
    for dialect in (PRO, TORQUE):
        if match := dialect.version.search(text):
            return dialect, match[1]
    return None


def has_banner(stdout: str) -> bool:
    """Whether `qstat --version` came with other text, as from a login script behind `command_prefix`."""
    return bool(re.sub(r"(?m)^(pbs_version =|[Vv]ersion:|Commit:|Revision:) .*", "", stdout).strip())


def largest_array(dialect: Dialect, server: Mapping[str, str]) -> int:
    """The most elements to send at once. Never above the defaults: a status answer lists them all."""
    limits = dict(dialect.size_limits)
    for name, default in limits.items():
        if re.fullmatch("[0-9]{1,18}", server.get(name, "")):
            limits[name] = min(default, int(server[name]))
    return max(1, min(limits.values()))


def keeps_history(dialect: Dialect, server: Mapping[str, str]) -> bool:
    """Whether a server with these attributes lists jobs that have ended."""
    if dialect is PRO:
        return server.get("job_history_enable", "").lower() == "true"
    return server.get("keep_completed", "0") != "0"


def can_throttle(dialect: Dialect, version: str) -> bool:
    """Whether arrays take a limit on running elements. OpenPBS counts 20, 22; PBS Pro 19, 2020, 2021."""
    if dialect is TORQUE or version == "latest":
        return True
    major = int(match[0]) if (match := re.search("[0-9]{1,4}", version)) else 0
    return major >= 2021 or 22 <= major < 2000
