"""A batch as the supervisor takes it."""

import os

from anybatch import Batch, RejectedError, Resources, SpecError, format_duration, format_size
from anybatch_local import _ids, _machine
from anybatch_local._protocol import MAX_ARRAY_SIZE, Limits, Submission, encode_path

_MIB = 1024 * 1024


def submission(batch: Batch, limits: Limits, devices: list[str], host: str) -> Submission:
    """Return what to send for the batch, or raise if it could never run here."""
    _check(batch, limits, devices, host)
    resources = batch.resources.on_one_node()
    request = Submission(
        token=batch.token,
        script=batch.script,
        size=batch.size,
        bash=encode_path(os.fsencode(_machine.bash())),
        log=encode_path(os.fsencode(batch.folder.absolute() / "log")),
        umask=_machine.umask(),
        cpus=_cpus(resources),
        memory=resources.memory or 0,
        seconds=resources.time.total_seconds() if resources.time else None,
        priority=resources.priority or 0,
        max_running=batch.max_running,
        after=[(parent.token, parent.position) for parent in _ids.elements(batch.after)],
        paired=batch.paired and len(batch.after) == batch.size,
    )
    if batch.lane_script:
        request["lane_script"] = batch.lane_script
    if resources.gpus:
        request["gpus"], request["devices"] = resources.gpus, devices
    return request


def describe(batch: Batch, limits: Limits, devices: list[str], host: str) -> str:
    """Return the submission in words, for `--dry-run`."""
    request = submission(batch, limits, devices, host)
    parts = [f"{batch.size} x {request['cpus']} of {_count(limits['cpus'], 'CPU')}"]
    if request["memory"]:
        parts.append(f"{format_size(request['memory'])} of memory")
    if "gpus" in request:
        parts.append(f"{request['gpus']} of {_count(len(devices), 'GPU')}")
    if batch.resources.time:
        parts.append(f"for at most {format_duration(batch.resources.time)}")
    if request["priority"]:
        parts.append(f"priority {request['priority']}")
    if batch.max_running:
        parts.append(f"{batch.max_running} at a time")
    if batch.after:
        parts.append(f"after {len(batch.after)} other job(s)")
    return f"local queue on {host}: {', '.join(parts)}"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _cpus(resources: Resources) -> int:
    return resources.cpus or resources.ranks_per_node or 1


def _check(batch: Batch, limits: Limits, devices: list[str], host: str) -> None:
    resources = batch.resources.on_one_node()
    if batch.native:
        raise SpecError(f"the local backend has no native options: leave out {batch.native!r}")
    if batch.size > MAX_ARRAY_SIZE:
        raise RejectedError(f"a local array holds at most {MAX_ARRAY_SIZE} jobs")
    if _cpus(resources) > limits["cpus"]:
        raise RejectedError(
            f"the job asks for {_cpus(resources)} CPUs and the local queue has {limits['cpus']}: "
            "ask for fewer, or set cpus under [backends.local]"
        )
    if resources.memory and resources.memory > limits["memory"]:
        in_whole_mib = limits["memory"] // _MIB * _MIB
        raise RejectedError(
            f"the job asks for {format_size(resources.memory)} of memory and the local queue has "
            f"{format_size(in_whole_mib)}: ask for less, or set memory under [backends.local]"
        )
    if resources.gpus and resources.gpus > len(devices):
        raise RejectedError(
            f"the job asks for {_count(resources.gpus, 'GPU')} and the local queue has {len(devices)}: "
            "ask for fewer, or set gpus under [backends.local]"
        )
    if resources.hosts and not any(_machine.is_this_host(name) for name in resources.hosts):
        raise RejectedError(
            f"the job asks for {', '.join(resources.hosts)} and the local backend runs only on "
            f"{host}: leave hosts out, or use another backend"
        )
