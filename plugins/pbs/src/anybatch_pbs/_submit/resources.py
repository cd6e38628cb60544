"""Translate `Resources` into the resource list of `qsub -l`."""

import math
import re
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction

from anybatch import Resources, SpecError
from anybatch_pbs._dialects import TORQUE, Dialect
from anybatch_pbs._options import PLAIN_NAME, Options
from anybatch_pbs._submit.native import Native

_MB = 2**20
_MIN_PRIORITY = -1024
_MAX_PRIORITY = 1023


def supported_fields(dialect: Dialect, options: Options) -> frozenset[str]:
    """Return the fields of `Resources` that this site can be asked for."""
    fields = {"cpus", "memory", "gpus", "nodes", "ranks_per_node", "time", "queue", "account", "priority"}
    fields |= {"ranks", "cpus_per_rank"}
    if dialect is TORQUE:
        return frozenset(fields | {"gpu_type", "hosts"})
    if options.gpu_type_resource:
        fields.add("gpu_type")
    if options.disk_resource:
        fields.add("disk")
    if not options.job_wide_resources:
        fields.add("hosts")
    return frozenset(fields)


def resource_list(wanted: Resources, dialect: Dialect, options: Options, native: Native) -> dict[str, str]:
    """Return the name and the value for each `-l`."""
    job_wide_settings = {"-l ncpus", "-l mem", f"-l {options.gpu_resource}"}
    if len(set(wanted.hosts)) == 1:
        wanted = wanted.on_one_node()
    elif wanted.ranks and wanted.hosts:
        raise SpecError("PBS cannot choose among hosts: give nodes beside ranks, or name one host")
    if dialect is TORQUE:
        resources = _torque_nodes(_chunk_for_each_rank(wanted), native.per_node)
    elif options.job_wide_resources or job_wide_settings.intersection(native.settings):
        resources = _pro_job_wide(wanted, options, native.per_node)  # Pro refuses select beside any of these
    else:
        resources = _pro_select(_chunk_for_each_rank(wanted), options, native.per_node)
        if wanted.nodes and wanted.nodes > 1:
            resources["place"] = "scatter"
    if wanted.time is not None:
        resources["walltime"] = _walltime(wanted.time)
    return resources


def priority(value: object) -> str:
    """Return the value of `-p`."""
    if not isinstance(value, int) or not _MIN_PRIORITY <= value <= _MAX_PRIORITY:
        raise SpecError(f"PBS takes a priority from {_MIN_PRIORITY} to {_MAX_PRIORITY}, not {value!r}")
    return str(value)


def checked(field: str, value: str, legal: re.Pattern[str] = PLAIN_NAME) -> str:
    """Return the value of a field, or raise `SpecError` if PBS would misread it."""
    if not legal.fullmatch(value):
        raise SpecError(f"{value!r} cannot be a PBS {field}: use letters, digits, '.', '_' and '-'")
    return value


def _chunk_for_each_rank(wanted: Resources) -> Resources:
    """Count `ranks` as nodes. Chunks may share a node unless they are scattered."""
    if not wanted.ranks:
        return wanted
    cpus = wanted.cpus_per_rank or 1
    return replace(wanted, ranks=None, cpus_per_rank=None, nodes=wanted.ranks, ranks_per_node=1, cpus=cpus)


def _pro_select(wanted: Resources, options: Options, native_per_node: str) -> dict[str, str]:
    """Ask for one chunk for each node."""
    cpus = wanted.cpus or wanted.ranks_per_node
    nodes = wanted.nodes or 1
    amounts = {}
    if cpus:
        amounts["ncpus"] = str(cpus)
        if wanted.ranks_per_node:
            amounts["mpiprocs"] = str(wanted.ranks_per_node)
            amounts["ompthreads"] = str(cpus // wanted.ranks_per_node)
    amounts |= _pro_amounts(wanted, options, nodes=1)
    chunk = "".join(f":{name}={value}" for name, value in amounts.items()) + native_per_node

    resources = {}
    if wanted.hosts:
        resources["select"] = "+".join(f"1{chunk}:host={host}" for host in _hosts(wanted))
    elif chunk or nodes > 1:
        resources["select"] = f"{nodes}{chunk}"
    return resources


def _pro_job_wide(wanted: Resources, options: Options, native_per_node: str) -> dict[str, str]:
    """Ask for totals over all nodes. The site shares them out."""
    cpus = wanted.cpus or wanted.ranks_per_node
    nodes = wanted.nodes or 1
    if wanted.ranks:
        raise SpecError("job-wide resources such as -l ncpus cannot place ranks: give nodes beside ranks")
    if wanted.hosts or native_per_node:
        what = "hosts" if wanted.hosts else f"the native word {native_per_node!r}"
        raise SpecError(f"{what} needs -l select, and this job asks for job-wide resources such as -l ncpus")
    if nodes > 1 and not (options.job_wide_resources and cpus):
        raise SpecError(
            "job-wide resources such as -l ncpus cannot count nodes: give cpus too, as many as one node has, "
            "and not through native"
        )
    resources = {}
    if cpus:
        resources["ncpus"] = str(cpus * nodes)
    return resources | _pro_amounts(wanted, options, nodes)


def _pro_amounts(wanted: Resources, options: Options, nodes: int) -> dict[str, str]:
    """Return the memory, GPUs and disk for this many nodes."""
    amounts = {}
    if wanted.memory:
        amounts["mem"] = _megabytes(wanted.memory * nodes)
    if wanted.gpus:
        amounts[options.gpu_resource] = str(wanted.gpus * nodes)
    if wanted.gpu_type and options.gpu_type_resource:
        amounts[options.gpu_type_resource] = checked("gpu_type", wanted.gpu_type)
    if wanted.disk and options.disk_resource:
        amounts[options.disk_resource] = _megabytes(wanted.disk * nodes)
    return amounts


def _torque_nodes(wanted: Resources, native_per_node: str) -> dict[str, str]:
    cpus = wanted.cpus or wanted.ranks_per_node
    nodes = wanted.nodes or 1
    per_node = ""
    if cpus:
        per_node += f":ppn={cpus}"
    if wanted.gpus:
        per_node += f":gpus={wanted.gpus}"
    if wanted.gpu_type:  # as a property of the node
        per_node += f":{checked('gpu_type', wanted.gpu_type)}"
    per_node += native_per_node
    for host in wanted.hosts:
        if host.isdigit():
            raise SpecError(f"Torque would read the host {host!r} as a count of nodes: give its full name")

    resources = {}
    if wanted.hosts:
        resources["nodes"] = "+".join(host + per_node for host in _hosts(wanted))
    elif per_node or nodes > 1:
        resources["nodes"] = f"{nodes}{per_node}"
    if wanted.memory:
        # mem is for the whole job. pmem would cap each process at one CPU's share.
        resources["mem"] = _megabytes(wanted.memory * nodes)
    return resources


def _hosts(wanted: Resources) -> list[str]:
    """Return one host for each node."""
    hosts = [checked("host", host) for host in dict.fromkeys(wanted.hosts)]
    nodes = wanted.nodes or 1
    if len(hosts) != nodes:
        raise SpecError(
            f"PBS cannot choose among hosts: name exactly one for each node ({nodes}), "
            f"not {len(hosts)}, or use a queue that holds them"
        )
    return hosts


def _megabytes(size: int) -> str:
    return f"{math.ceil(Fraction(size, _MB))}mb"


def _walltime(limit: timedelta) -> str:
    minutes, seconds = divmod(math.ceil(limit.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}"
