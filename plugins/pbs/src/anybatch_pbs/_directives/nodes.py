"""Reads what a job's nodes are to be: Pro's `-l select` and Torque's `-l nodes`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from anybatch import Directive, Script
from anybatch_pbs._directives import amounts
from anybatch_pbs._directives.options import Option
from anybatch_pbs._options import PLAIN_NAME, Options

COUNTS = frozenset({"nodes", "cpus", "ranks", "ranks_per_node", "cpus_per_rank"})

_SITE_ADVICE = "ask for such nodes with --queue or --native"


@dataclass(slots=True)
class Layout:
    """What `select` or `nodes` asks for.

    Attributes:
        directives: Its meaning.
        fields: The fields that come nearest.
        threads: The value of `OMP_NUM_THREADS` under Pro, as a template.
    """

    directives: list[Directive] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    threads: str | None = None


def amount_fields(site: Options) -> dict[str, str]:
    """Return the field for each resource of Pro's that has one."""
    names = {"ncpus": "cpus", "mem": "memory", site.gpu_resource: "gpus"}
    if site.gpu_type_resource:
        names[site.gpu_type_resource] = "gpu_type"
    if site.disk_resource:
        names[site.disk_resource] = "disk"
    return names


def amount(option: Option, name: str, text: str) -> int | str:
    """Return the value of the field `name`, from that of its resource."""
    if name in ("memory", "disk"):
        return amounts.size(option, text)
    return text if name == "gpu_type" else option.integer(text, least=0 if name == "gpus" else 1)


def read_select(option: Option, is_placed: bool, script: Script, site: Options) -> Layout:
    """Read `N:name=value:…`. `is_placed` says that the script has `-l place`."""
    if "+" in option.text:
        return _unlike_nodes(option, script)
    parts = option.text.split(":")
    count = 1 if "=" in parts[0] else option.integer(parts.pop(0))
    fields: dict[str, Any] = {"nodes": count}
    others = {}
    known = amount_fields(site)
    for part in parts:
        name, _, value = part.partition("=")
        if not PLAIN_NAME.fullmatch(name) or not re.fullmatch(r"[^\s,]+", value):
            raise option.line.error(f"select takes N:NAME=VALUE, such as 2:ncpus=8, not {option.text!r:.60}")
        if name in known:
            fields[known[name]] = amount(option, known[name], value)
        else:
            others[name] = value

    layout = Layout(fields=fields, threads="{cpus_per_rank}")
    cpus = script.overrides.get("cpus", fields.get("cpus"))
    ranks = option.integer(others["mpiprocs"], least=0) if "mpiprocs" in others else 0
    threads = option.integer(others["ompthreads"], least=0) if "ompthreads" in others else None
    if threads is not None:
        layout.threads = str(threads)
    # With ranks_per_node the backend sends ompthreads, so it says the same only if that comes out right.
    is_even = bool(ranks and cpus and cpus % ranks == 0 and threads in (None, cpus // ranks))
    if is_even or "ranks_per_node" in script.overrides:
        fields["ranks_per_node"] = script.overrides.get("ranks_per_node", ranks)
        others = {name: value for name, value in others.items() if name not in ("mpiprocs", "ompthreads")}

    # Without `place`, chunks may share a node. The fields would part them, which is more than was asked.
    if (
        count > 1
        and not is_placed
        and script.is_own
        and script.overrides.keys().isdisjoint({*COUNTS, *known.values()})
    ):
        layout.directives.append(option.means(native=option.words, elsewhere=None if others else fields))
        return layout
    if "mpiprocs" in others and ranks and not script.is_own and (cpus or ranks) % ranks == 0:
        fields["ranks_per_node"] = ranks
    layout.directives.append(option.means(fields=_beneath_flags(fields, script)))
    for name, value in others.items():
        word = f":{name}={value}"
        if name == "ompthreads" or (name == "mpiprocs" and (not ranks or "ranks_per_node" in fields)):
            meaning: dict[str, Any] = {"elsewhere": {}, "note": "sets OMP_NUM_THREADS or PBS_NODEFILE"}
        elif name == "mpiprocs":
            meaning = {"advice": "make ncpus a multiple of it, or give --cpus and --ranks-per-node"}
        else:
            meaning = {"advice": _SITE_ADVICE}
        layout.directives.append(Directive(option.line.number, word, native=[word], **meaning))
    return layout


def read_nodes(option: Option, script: Script) -> Layout:
    """Read `N:ppn=P:gpus=G:property`, where N may be a host's name. Pro takes this form too."""
    if "+" in option.text:
        return _unlike_nodes(option, script)
    first, *parts = option.text.split(":")
    if not all(re.fullmatch(r"\w[\w.#=-]*", part) for part in (first, *parts)):
        raise option.line.error(f"nodes takes N:ppn=P, such as 2:ppn=8, not {option.text!r:.60}")
    fields: dict[str, Any] = {"nodes": option.integer(first)} if first.isdigit() else {"hosts": [first]}
    properties = []
    for part in parts:
        name, _, value = part.partition("=")
        if name == "ppn":  # PBS_NODEFILE has a line for each, so they are ranks
            fields["cpus"] = fields["ranks_per_node"] = option.integer(value)
        elif name == "gpus":
            fields["gpus"] = option.integer(value, least=0)
        else:
            properties.append(f":{part}")
    if "cpus" in script.overrides and "ranks_per_node" in fields:
        fields["ranks_per_node"] = script.overrides["cpus"]
    directives = [option.means(fields=_beneath_flags(fields, script))]
    directives += [
        Directive(option.line.number, word, native=[word], advice=_SITE_ADVICE) for word in properties
    ]
    return Layout(directives, fields)


def read_place(option: Option, layout: Layout) -> Directive:
    """Elsewhere each chunk gets a node of its own, which every arrangement but `pack` allows."""
    parts = set(option.text.split(":")) - {"free", "scatter", "vscatter", "shared"}
    if layout.fields.get("nodes", 1) == 1:
        parts.discard("pack")
    if not parts:
        return option.means(native=option.words, elsewhere={}, note="each chunk is one node")
    advice = "ask for that with --native, such as --native=--exclusive for Slurm"
    return option.means(native=option.words, advice=advice)


def _beneath_flags(fields: Mapping[str, Any], script: Script) -> dict[str, Any]:
    """Leave out the counts that flags give in another way."""
    displaced: set[str] = set()
    if "ranks" in script.overrides:
        displaced |= COUNTS
    if "cpus_per_rank" in script.overrides:
        displaced.add("cpus")
    return {name: value for name, value in fields.items() if name not in displaced}


def _unlike_nodes(option: Option, script: Script) -> Layout:
    if not COUNTS.isdisjoint(script.overrides):
        return Layout([option.means(note="replaced by the given nodes, CPUs or ranks")])
    advice = "all of a job's nodes are alike there: describe them with --nodes, --cpus and --memory"
    return Layout([option.means(native=option.words, advice=advice)])
