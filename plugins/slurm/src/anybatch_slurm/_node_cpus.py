"""Counts the CPUs that sbatch's flags ask for on each node, by which Slurm multiplies --mem-per-cpu."""

import math
import re
from collections.abc import Sequence

# The last number in a flag's value. So of a range of nodes it is the most, which leaves each the fewest CPUs.
_NUMBER = "(?:.*[-,:])?([0-9]{1,9})"


def count(flags: Sequence[str]) -> int:
    """Each flag is one word. What they leave to Slurm counts as the least that it could be."""

    def last(flag: str, number: str = _NUMBER) -> int:
        matches = [match for word in flags if (match := re.fullmatch(f"(?:{flag}){number}", word))]
        return int(matches[-1][1]) if matches else 0

    nodes, tasks = last("--nodes=|-N"), last("--ntasks=|-n")
    tasks_here = last("--n?tasks-per-node=") or 1
    if nodes and tasks:  # beside which the other is only a maximum
        tasks_here = math.ceil(tasks / nodes)
    gpus_here = (
        last("--gres=(?:.*,)?(?:gres[:/])?gpu:", "(?:[^,]*:)?([0-9]{1,9})(?:,.*)?")
        or last("--gpus-per-node=")
        or last("--gpus-per-task=") * tasks_here
        or (last("--gpus=|-G") // nodes if nodes else 0)
        or 1
    )
    for_tasks = tasks_here * (last("--cpus-per-task=|-c") or 1)
    return max(for_tasks, gpus_here * last("--cpus-per-gpu="), last("--mincpus="))
