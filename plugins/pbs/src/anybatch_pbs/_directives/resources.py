"""Reads `-l`: the nodes, and what is for the whole job."""

from collections.abc import Mapping
from fractions import Fraction

from anybatch import Directive, Script
from anybatch_pbs._directives import amounts, nodes
from anybatch_pbs._directives.nodes import Layout
from anybatch_pbs._directives.options import Option
from anybatch_pbs._options import Options

_MEMORY = ("mem", "pmem", "vmem", "pvmem")  # the first of these that a script has says what it needs


def read(options: Mapping[str, Option], script: Script, site: Options) -> Layout:
    """Return the meaning of these resources, which are given by name."""
    if "select" in options and "nodes" in options:
        raise options["nodes"].line.error("select and nodes both describe the job's nodes: remove one")
    layout = Layout()
    if "select" in options:
        layout = nodes.read_select(options["select"], "place" in options, script, site)
    elif "nodes" in options:
        layout = nodes.read_nodes(options["nodes"], script)

    for name, option in options.items():
        if name == "walltime":
            layout.directives.append(option.means(fields={"time": amounts.duration(option)}))
        elif name == "place":
            layout.directives.append(nodes.read_place(option, layout))
        elif name in _MEMORY:
            layout.directives.append(_memory(option, options, layout, script))
        elif name not in ("select", "nodes"):
            layout.directives.append(_other(option, bool({"select", "nodes"} & options.keys()), script, site))
    return layout


def _memory(option: Option, options: Mapping[str, Option], layout: Layout, script: Script) -> Directive:
    """`mem` and `vmem` are for the whole job, and `pmem` and `pvmem` for each process."""
    if "memory" in script.overrides:
        return option.means(note="replaced by the given memory")
    has_unlike_nodes = not layout.fields and ("select" in options or "nodes" in options)
    if has_unlike_nodes or "memory" in layout.fields:
        return option.means(native=option.words, advice="give the memory of each node with --memory")

    first = next(options[name] for name in _MEMORY if name in options)
    counts = {**layout.fields, **script.overrides}
    if "procs" in options and not layout.fields:
        counts.setdefault("ranks", options["procs"].integer(options["procs"].text))
    if "ncpus" in options:
        counts.setdefault("cpus", options["ncpus"].integer(options["ncpus"].text))
    if first.key.startswith("p"):
        times = Fraction(counts.get("cpus", 1))
    else:
        times = Fraction(1, counts.get("nodes") or counts.get("ranks", 1))
    memory = {"memory": amounts.size(first, first.text, times)}
    if option.key == "mem" and "procs" not in options:
        return option.means(fields=memory)
    return option.means(native=option.words, elsewhere=memory)


def _other(option: Option, has_nodes: bool, script: Script, site: Options) -> Directive:
    field = nodes.amount_fields(site).get(option.key)
    if field and not has_nodes:
        return option.means(fields={field: nodes.amount(option, field, option.text)})
    if option.key == "procs" and not has_nodes:
        if not nodes.COUNTS.isdisjoint(script.overrides):
            return option.means(note="replaced by the given nodes, CPUs or ranks")
        return option.means(native=option.words, elsewhere={"ranks": option.integer(option.text)})
    return option.means(native=option.words, advice="ask for what it stands for with --native")
