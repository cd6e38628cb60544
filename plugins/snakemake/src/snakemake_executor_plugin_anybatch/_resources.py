"""From the resources of a Snakemake job to the fields of a `JobSpec`."""

import inspect
import math
import re
import shlex
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any

from anybatch import SpecError

_MB = 2**20  # as for the Slurm plugin, and never less than Snakemake's own million bytes
_LEAST_MEMORY_MB = 256  # each job runs Snakemake, which takes half of this
_DEFAULT_MEMORY_STEP_MB = 1000
_GPU_GRES = re.compile(r"gpu(?::(?P<type>[^:,]*[^\d:,][^:,]*))?(?::(?P<count>\d+))?")
_SLURM_FLAGS = ("constraint", "qos", "gres")
_SCHEDULERS_OWN = ("slurm_", "sge_", "lsf_", "pbs_", "htcondor_", "drmaa_")
_OTHER_NAMES = {
    "slurm_partition": "queue",
    "partition": "queue",
    "slurm_account": "account",
    "gpus": "gpu",
    "nvidia_gpu": "gpu",
}


def of_job(job: Any, ignored: Collection[str]) -> dict[str, Any]:
    """The resources that a job or a group job sets, each under one name."""
    given = {name: value for name, value in job.resources.items() if value not in (None, "", "<TBD>")}
    members = list(job.jobs) if job.is_group() else [job]
    # Snakemake's own defaults follow the size of the input. Its 50 GB of disk would be refused by most
    # clusters, and an amount of memory for each sample would split every array.
    disks = [each.resources.get("disk_mb") for each in members if not _has_built_in(each, "disk")]
    if "disk_mb" in given:
        given["disk_mb"] = min(given["disk_mb"], sum(disk for disk in disks if isinstance(disk, int)))
    if "mem_mb" in given and all(_has_built_in(each, "mem") for each in members):
        given["mem_mb"] += -given["mem_mb"] % _DEFAULT_MEMORY_STEP_MB
    wanted = {name: value for name, value in given.items() if name not in ignored}
    own = {name for name in wanted if any(not _is_default(each, name) for each in members)}
    return under_one_name(wanted, own)


def under_one_name(resources: Mapping[str, Any], own: Collection[str]) -> dict[str, Any]:
    """What a rule sets itself beats a default that says the same thing in other words."""

    def subject(name: str) -> str:
        if name == "gres" and _GPU_GRES.fullmatch(str(resources[name])):
            return "gpu"
        return "mem_mb" if name == "mem_mb_per_cpu" else _OTHER_NAMES.get(name, name)

    settled = {subject(name) for name in own}
    found: dict[str, Any] = {}
    for name, value in resources.items():
        if name not in own and subject(name) in settled:
            continue
        usual = _OTHER_NAMES.get(name, name)
        if found.setdefault(usual, value) != value:
            raise SpecError(f"two resources give the {usual}, as {found[usual]} and as {value}: keep one")
    return found


def _is_default(job: Any, name: str) -> bool:
    """Each rule starts with a copy of the defaults. Snakemake may wrap one that is a formula."""
    defaults = job.rule.workflow.resource_settings._parsed_default_resources
    ours, default = (inspect.unwrap(each.get(name)._value) for each in (job.rule.resources, defaults))
    return bool(ours is None or ours == default)


def _has_built_in(job: Any, name: str) -> bool:
    """Whether nobody has set it. Snakemake keeps its default's formula only in a closure."""
    resources = job.rule.resources
    function = getattr(resources.get(f"{name}_mb"), "_evaluator", None)
    if not inspect.isfunction(function := function and inspect.unwrap(function)):
        return False
    formula = inspect.getclosurevars(function).nonlocals.get("value")
    return isinstance(formula, str) and formula == resources.DEFAULTS["full"][name]


def to_fields(resources: Mapping[str, Any], threads: int, backend: str) -> dict[str, Any]:
    """Raises `SpecError` for a resource that cannot be honoured. A workflow's own are passed over."""
    resources = dict(resources)
    if gres := _GPU_GRES.fullmatch(str(resources.get("gres"))):  # which counts for each node
        del resources["gres"]
        resources["gpu"] = int(gres["count"] or 1) * (_number(resources, "nodes") or 1)
        resources["gpu_model"] = gres["type"] or resources.get("gpu_model")
    minutes, words = _number(resources, "runtime"), _native_words(resources, backend)
    return {
        **_amounts(resources, threads),
        **{name: str(resources.get(name, "")).strip("'\"") or None for name in ("queue", "account")},
        "time": timedelta(minutes=minutes) if minutes else None,
        "native": {backend: words} if words else None,
    }


def _amounts(resources: Mapping[str, Any], threads: int) -> dict[str, Any]:
    """Snakemake's GPUs are the whole job's. Ours are each node's, or each rank's if the nodes are open."""
    gpus = _number(resources, "gpu") if "gpu" in resources else int(bool(resources.get("gpu_model")))
    nodes, per_node = _number(resources, "nodes"), _number(resources, "tasks_per_node")
    ranks = _number(resources, "tasks_per_gpu") * gpus or _number(resources, "tasks")
    if ranks <= 1:  # profiles say tasks=1 for all rules
        ranks = (nodes or 1) * (per_node or 1)
    if per_node:
        nodes = nodes or math.ceil(ranks / per_node)
    if not nodes and (ranks == 1 or gpus % ranks):
        nodes = 1
    if nodes and gpus % nodes:
        raise SpecError(f"all nodes get as many GPUs, so gpu ({gpus}) must be a multiple of nodes ({nodes})")

    cpus_per_gpu = max(_number(resources, "cpus_per_gpu"), 0)
    cpus = _number(resources, "cpus_per_task") or math.ceil(cpus_per_gpu * gpus / ranks) or threads
    sharing = 1 if nodes else ranks
    memory = math.ceil(_number(resources, "mem_mb") / sharing)
    if per_cpu := _number(resources, "mem_mb_per_cpu"):
        memory = per_cpu * max(cpus, 1) * ranks // (nodes or ranks)
    return {
        "nodes": nodes or None,
        "ranks": ranks if ranks > 1 else None,
        "ranks_per_node": per_node if per_node > 1 else None,
        "cpus_per_rank": cpus if cpus > 0 else None,  # the Slurm plugin's way to ask for none is -1
        "memory": max(memory, _LEAST_MEMORY_MB) * _MB if memory else None,
        "disk": math.ceil(_number(resources, "disk_mb") / sharing) * _MB or None,
        "gpus": gpus // (nodes or ranks) or None,
        "gpu_type": resources.get("gpu_model") if gpus else None,
    }


def _native_words(resources: Mapping[str, Any], backend: str) -> list[str]:
    extra = f"{backend}_extra"
    for name in resources.keys() - {extra}:
        if name in ("cluster", "clusters", "slurm_cluster"):
            problem = "is not a job's to choose: set `cluster` under [backends.slurm]"
        elif name in _SLURM_FLAGS and backend != "slurm":
            problem = f"is Slurm's, and the backend is {backend}: remove it"
        elif name.startswith(_SCHEDULERS_OWN):
            problem = f"is not known for {backend}: give the scheduler's own flags in {extra}"
        else:
            continue
        raise SpecError(f"the resource {name} {problem}, or add --anybatch-ignore {name}")
    try:
        words = shlex.split(str(resources.get(extra, "")))
    except ValueError as error:
        raise SpecError(f"the resource {extra} cannot be split into words: {error}") from None
    return [f"--{name}={resources[name]}" for name in _SLURM_FLAGS if name in resources] + words


def _number(resources: Mapping[str, Any], name: str) -> int:
    """It is 0 if the resource is not set."""
    try:
        return int(resources.get(name, 0))
    except ValueError:
        raise SpecError(f"the resource {name} takes a whole number, not {resources[name]!r}") from None
