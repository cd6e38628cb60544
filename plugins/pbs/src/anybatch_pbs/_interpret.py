"""What a job's native options make of its request, for the site's limits and policies."""

import getopt
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from anybatch import Request
from anybatch_pbs._dialects import PRO, TORQUE
from anybatch_pbs._directives import amounts, nodes, options
from anybatch_pbs._options import Options

_COUNTS = {"ppn": "cpus", "gpus": "gpus", "mpiprocs": "ranks_per_node", "procs": "ranks"}


def interpret(request: Request, site: Options) -> dict[str, Any]:
    """Return the fields that the native options decide. It takes the forms of Pro and of Torque."""
    words, wanted = request.native_words(), request.resources
    try:
        pairs, _ = getopt.getopt(
            [word for word in words if not word.startswith(":")], PRO.qsub_options + TORQUE.qsub_options
        )
    except getopt.GetoptError:
        return {}
    given = dict(pairs)
    listed = (item for flag, value in pairs if flag == "-l" for item in options.items(value))
    resources = dict(item.partition("=")[::2] for item in listed)
    fields = nodes.amount_fields(site) | _COUNTS

    found: dict[str, Any] = _amounts({k: v for k, v in resources.items() if k != "mem"}, fields)
    per_node = "".join(word for word in words if word.startswith(":"))
    if chunks := resources.get("select") or resources.get("nodes"):
        found |= _largest_chunk(chunks + per_node, fields)
    else:
        found |= _chunk(per_node, fields)[1]
    cpus = found.get("cpus") or wanted.cpus or 1
    share = Fraction(1, found.get("nodes") or found.get("ranks") or wanted.nodes or 1)
    for name, times in (("mem", share), ("vmem", share), ("pmem", cpus), ("pvmem", cpus)):
        if size := amounts.parse_size(resources.get(name, ""), times):
            found["memory"] = max(found.get("memory", 0), size)
    if {"excl", "exclhost"} & set(resources.get("place", "").split(":")):
        found["cpus"] = None
    if time := amounts.parse_duration(resources.get("walltime", "")):
        found["time"] = time
    if re.fullmatch("[+-]?[0-9]{1,4}", given.get("-p", "")):
        found["priority"] = int(given["-p"])
    text_fields = {"-q": "queue", site.account_flag: "account"}
    return found | {name: given[flag] for flag, name in text_fields.items() if flag in given}


def _largest_chunk(text: str, fields: Mapping[str, str]) -> dict[str, int]:
    """Of chunks that `+` joins: how many there are, their ranks, and the most that one has of each amount."""
    found = {"nodes": 0, "ranks": 0}
    for count, chunk in (_chunk(each, fields) for each in text.split("+")):
        found["nodes"] += count
        found["ranks"] += count * chunk.get("ranks_per_node", 1)
        found |= {name: max(amount, found.get(name, 0)) for name, amount in chunk.items()}
    return found


def _chunk(text: str, fields: Mapping[str, str]) -> tuple[int, dict[str, int]]:
    parts = text.split(":")
    count = int(parts[0]) if re.fullmatch("[0-9]{1,9}", parts[0]) else 1
    return count, _amounts(dict(part.partition("=")[::2] for part in parts), fields)


def _amounts(resources: Mapping[str, str], fields: Mapping[str, str]) -> dict[str, int]:
    found = {}
    for name, text in resources.items():
        field = fields.get(name)
        if field in ("memory", "disk"):
            if size := amounts.parse_size(text):
                found[field] = size
        elif field and field != "gpu_type" and re.fullmatch("[0-9]{1,9}", text):
            found[field] = int(text)
    return found
