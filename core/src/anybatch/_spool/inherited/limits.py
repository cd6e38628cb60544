"""Which of the submitter's resource limits a job gets, as arguments for bash's `ulimit`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from anybatch._model.inheritance import Inheritance
from anybatch._spool.process_state import UNLIMITED

_KIB = 1024
# For each limit, the flag of `ulimit` and the unit in which it counts.
_ULIMIT = {
    "AS": ("-v", _KIB),
    "CORE": ("-c", _KIB),
    "CPU": ("-t", 1),
    "DATA": ("-d", _KIB),
    "FSIZE": ("-f", _KIB),
    "MEMLOCK": ("-l", _KIB),
    "MSGQUEUE": ("-q", 1),
    "NICE": ("-e", 1),
    "NOFILE": ("-n", 1),
    "NPROC": ("-u", 1),
    "RSS": ("-m", _KIB),
    "RTPRIO": ("-r", 1),
    "RTTIME": ("-R", 1),
    "SIGPENDING": ("-i", 1),
    "STACK": ("-s", _KIB),
}

# People set these for their programs. The others are how a site protects its login nodes, and would kill
# a job, so they travel only where the scheduler itself passes them on.
PORTABLE = ("CORE", "NOFILE", "STACK")
# Nobody chose these, so they do not replace what a site has given its nodes.
_LINUX_DEFAULTS = {"NOFILE": 1024, "STACK": 8192 * _KIB}
# The script takes a limit itself, which saves setting it for each job of a pack, unless it is below this.
_ENOUGH_FOR_THE_SCRIPT = {"NOFILE": 256, "NPROC": 1024, "STACK": 1024 * _KIB} | dict.fromkeys(
    ("AS", "CPU", "DATA", "FSIZE", "RTTIME"), math.inf
)


@dataclass
class Arguments:
    """Flags and values in turn: for `ulimit`, which sets both limits, and then for `ulimit -S`."""

    hard: list[str] = field(default_factory=list)
    soft: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Passed:
    """A limit that the scheduler may copy from a sender which has another value than the submitter."""

    flag: str
    senders: str
    submitters: str


@dataclass
class Limits:
    """What to set in the script, and what in each command."""

    script: Arguments = field(default_factory=Arguments)
    command: Arguments = field(default_factory=Arguments)
    passed: list[Passed] = field(default_factory=list)


def for_job(
    submitters: Mapping[str, Sequence[int]], senders: Mapping[str, Sequence[int]], inheritance: Inheritance
) -> Limits:
    """What to set, from the soft and hard limits of the submitter and of the client that sends the job."""
    limits = Limits()
    for name, (soft, hard) in submitters.items():
        hinders_script = soft != UNLIMITED and soft < _ENOUGH_FOR_THE_SCRIPT.get(name, 0)
        arguments = limits.command if hinders_script else limits.script
        is_passed = name in inheritance.passes_limits
        if inheritance.on_submit_host:
            if name == "RTTIME" and soft == UNLIMITED:
                continue  # bash has its flag only since 5.1, and would set the others one by one
            arguments.hard += [flag(name), _value(name, hard)]
            if soft != hard:
                arguments.soft += [flag(name), _value(name, soft)]
        elif name in PORTABLE and (is_passed or soft != _LINUX_DEFAULTS.get(name)):
            arguments.soft += [flag(name), _value(name, soft)]
        elif (sent := senders.get(name, [soft])[0]) != soft:
            # A scheduler that copies variables may copy limits unasked. Only a finite one can show that.
            may_be_copied = inheritance.copies_variables and sent != UNLIMITED
            if is_passed or may_be_copied:
                limits.passed.append(Passed(flag(name), _value(name, sent), _value(name, soft)))
    return limits


def flag(name: str) -> str:
    """The flag by which `ulimit` knows a limit."""
    return _ULIMIT[name][0]


def _value(name: str, value: int) -> str:
    return "unlimited" if value == UNLIMITED else str(value // _ULIMIT[name][1])
