"""Turns a batch's resources into qsub options, in the site's own names."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction

from anybatch import Resources, SpecError
from anybatch_sge._site import Resource, Site

_MIB = 1024**2
_NAME = re.compile(r"[\w.+][\w.+@-]*", re.ASCII)
_QUEUES = re.compile(r"[\w.+*@][\w.+*@,-]*", re.ASCII)
# A slot's share of the GPUs must be a whole number of these parts, which a float holds exactly.
_GPU_PARTS = 1024


@dataclass(frozen=True, slots=True)
class Request:
    """The options for some resources, and whether `qsub -w e` can judge them."""

    options: list[str]
    verifiable: bool


def build(wanted: Resources, site: Site, *, has_environment: bool = False) -> Request:
    """Return the request for these resources, or raise `SpecError` if this site cannot express them.

    `has_environment` says that `native` has a `-pe`, which would overrule any that we chose.
    """
    spreading = None
    if wanted.ranks and not has_environment:
        spreading = site.spreading_environment(wanted.ranks, wanted.cpus_per_rank or 1)
    if not (spreading or has_environment):
        wanted = wanted.on_one_node()
    nodes = wanted.nodes or 1
    slots = wanted.cpus or wanted.ranks_per_node or wanted.cpus_per_rank or 1  # of each node, or each rank
    options = []
    if spreading and wanted.ranks:
        options += ["-pe", spreading, str(wanted.ranks * slots)]
    elif nodes * slots > 1 and not has_environment:
        options += ["-pe", site.parallel_environment(nodes, slots), str(nodes * slots)]

    limits = []
    counted: list[Resource] = []
    if wanted.time:
        limits.append(time_limit(wanted.time))
    for field, size in (("memory", wanted.memory), ("disk", wanted.disk)):
        if size:
            resource = site.resource(field)
            counted.append(resource)
            mebibytes = math.ceil(Fraction(size, _MIB * resource.multiplier(slots)))
            limits.append(f"{resource.name}={mebibytes}M")
    if wanted.gpus:
        resource = site.resource("gpus")
        counted.append(resource)
        limits.append(f"{resource.name}={_gpu_share(wanted.gpus, resource.multiplier(slots))}")
    for resource in counted:
        if wanted.ranks and not resource.is_per_slot:
            raise SpecError(f"this site cannot count {resource.name} for each rank: give nodes beside ranks")
        if nodes > 1 and resource.consumable == "JOB":
            raise SpecError(
                f"this site reserves {resource.name} on a job's first node only: ask for it through native"
            )
    if wanted.gpu_type:
        limits.append(f"{site.resource('gpu_type').name}={_checked('gpu_type', wanted.gpu_type)}")
    if wanted.hosts:
        limits.append("hostname=" + "|".join(_checked("host", host) for host in wanted.hosts))

    if limits:
        options += ["-l", ",".join(limits)]
    if wanted.queue:
        options += ["-q", _checked("queue", wanted.queue, _QUEUES)]
    if wanted.account:
        options += ["-P", _checked("account", wanted.account)]
    if wanted.priority is not None:
        options += ["-p", str(wanted.priority)]
    return Request(options, verifiable=not any(resource.may_be_load_value for resource in counted))


def time_limit(time: timedelta) -> str:
    """Return the value of `-l` that asks for this much time."""
    return f"h_rt={math.ceil(time.total_seconds())}"


def _gpu_share(gpus: int, slots: int) -> str:
    """Return each slot's share. It must add up exactly: more would not fit, and less would share a GPU."""
    if (gpus * _GPU_PARTS) % slots:
        raise SpecError(
            f"this site counts GPUs for each CPU, and {gpus} cannot be split over {slots}: "
            "make cpus equal to gpus times a power of two"
        )
    return f"{gpus / slots:.10f}".rstrip("0").rstrip(".")  # 1/1024 has ten decimals


def _checked(field: str, value: str, shape: re.Pattern[str] = _NAME) -> str:
    if not shape.fullmatch(value):
        raise SpecError(
            f"{field} {value!r} is not a name in Grid Engine: use letters, digits, '.', '_' and '-'"
        )
    return value
