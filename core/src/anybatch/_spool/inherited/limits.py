"""Which of the submitter's resource limits a job gets, as arguments for bash's `ulimit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from anybatch._model.inheritance import Inheritance
from anybatch._spool.inherited.steps import PassedLimits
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
LINUX_DEFAULTS = {"NOFILE": 1024, "STACK": 8192 * _KIB}


@dataclass
class Limits:
    """Flags and values in turn for `ulimit` and then for `ulimit -S`, and the step for the rest."""

    hard: list[str] = field(default_factory=list)
    soft: list[str] = field(default_factory=list)
    step: PassedLimits | None = None


def for_job(
    submitters: Mapping[str, Sequence[int]], senders: Mapping[str, Sequence[int]], inheritance: Inheritance
) -> Limits:
    """What to set, from the soft and hard limits of the submitter and of the client that sends the job."""
    if inheritance.on_submit_host:
        return _all_of(submitters)
    limits = Limits()
    flags, sent, wanted = [], [], []
    for name, (soft, _hard) in submitters.items():
        is_passed = name in inheritance.passes_limits
        if name in PORTABLE:
            if is_passed or soft != LINUX_DEFAULTS.get(name):
                limits.soft += [flag(name), _value(name, soft)]
        elif is_passed and name in senders and senders[name][0] != soft:
            flags.append(flag(name))
            sent.append(_value(name, senders[name][0]))
            wanted.append(_value(name, soft))
    if flags:
        limits.step = PassedLimits(limit_flags=flags, sender_limits=sent, submitter_limits=wanted)
    return limits


def _all_of(submitters: Mapping[str, Sequence[int]]) -> Limits:
    limits = Limits()
    for name, (soft, hard) in submitters.items():
        if name == "RTTIME" and soft == UNLIMITED:
            continue  # bash has its flag only since 5.1, and would set the others one by one
        limits.hard += [flag(name), _value(name, hard)]
        if soft != hard:
            limits.soft += [flag(name), _value(name, soft)]
    return limits


def flag(name: str) -> str:
    """The flag by which `ulimit` knows a limit."""
    return _ULIMIT[name][0]


def _value(name: str, value: int) -> str:
    return "unlimited" if value == UNLIMITED else str(value // _ULIMIT[name][1])
