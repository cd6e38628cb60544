"""Counts the CPUs that sbatch's flags ask for on each node, by which Slurm multiplies --mem-per-cpu."""

import math
import re
from collections.abc import Sequence

# The last number in a flag's value. So of a range of nodes it is the most, which leaves each the fewest CPUs.
_NUMBER = "(?:.*[-,:])?([0-9]{1,9})"
_GPU = "(?:.*,)?(?:gres[:/])?gpu[:=]"
_IN_LIST = "(?:[^,]*[:=])?([0-9]{1,9})(?:,.*)?"


def count(flags: Sequence[str]) -> int:
    """Each flag is one word. What they leave to Slurm counts as the least that it could be."""
    for_tasks = tasks(flags) * cpus_per_task(flags)
    return max(for_tasks, (gpus(flags) or 1) * last(flags, "--cpus-per-gpu="), last(flags, "--mincpus="))


def tasks(flags: Sequence[str]) -> int:
    """Those on one node."""
    nodes, total = last(flags, "--nodes=|-N"), last(flags, "--ntasks=|-n")
    if nodes and total:  # beside which the other is only a maximum
        return math.ceil(total / nodes)
    return last(flags, "--n?tasks-per-node=") or 1


def cpus_per_task(flags: Sequence[str]) -> int:
    in_list = last(flags, "--tres-per-task=(?:.*,)?cpu[:=]", "([0-9]{1,9})(?:,.*)?")
    return in_list or last(flags, "--cpus-per-task=|-c") or 1


def gpus(flags: Sequence[str]) -> int:
    """Those on one node."""
    most_nodes = last(flags, "--nodes=|-N") or last(flags, "--ntasks=|-n") or 1
    per_task = last(flags, "--gpus-per-task=") or last(flags, f"--tres-per-task={_GPU}", _IN_LIST)
    return (
        last(flags, f"--gres={_GPU}", _IN_LIST)
        or last(flags, "--gpus-per-node=")
        or last(flags, "--gpus-per-socket=") * (last(flags, "--sockets-per-node=") or 1)
        or per_task * tasks(flags)
        or math.ceil(last(flags, "--gpus=|-G") / most_nodes)
    )


def last(flags: Sequence[str], flag: str, number: str = _NUMBER) -> int:
    """The number in the last word that matches, or 0. Of a range it is the upper end."""
    matches = [match for word in flags if (match := re.fullmatch(f"(?:{flag}){number}", word))]
    return int(matches[-1][1]) if matches else 0
