"""The rules among a job's counts: `ranks`, `nodes`, `ranks_per_node`, `cpus_per_rank` and `cpus`.

They leave a job in one of two forms. Its ranks are either laid out, by `nodes`, `ranks_per_node` and
`cpus`, or left to the scheduler to place, by `ranks` and `cpus_per_rank`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from anybatch.errors import SpecError

_AMOUNTS = ("memory", "disk", "gpus")  # of each node, or of each rank if the scheduler places them

# A job's own field, and the defaults that would contradict it.
_DISPLACED_BY = {
    "ranks": ("nodes", "ranks_per_node", "cpus"),
    "cpus_per_rank": ("cpus",),
    "cpus": ("cpus_per_rank", "ranks"),
    "nodes": ("ranks",),
    "ranks_per_node": ("ranks",),
}


def without_displaced(below: Mapping[str, Any], above: Mapping[str, Any]) -> Mapping[str, Any]:
    """The fields of `below`, less the counts that `above` gives in another way."""
    if below.keys().isdisjoint(_DISPLACED_BY):
        return below
    displaced = {name for own, names in _DISPLACED_BY.items() if own in above for name in names}
    return {name: value for name, value in below.items() if name not in displaced}


def beneath_changes(old: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A submitted job's fields, restated so that the counts which `changes` lacks follow those it has.

    Settling has filled in counts that nobody typed, and these must not contradict the new ones.
    """
    job = dict(old)
    if "ranks" in old:
        if "cpus" in changes:
            job.pop("cpus_per_rank", None)
        # Once the ranks are laid out, these amounts are each node's.
        total = changes.get("ranks") or old["ranks"]
        sharing = changes.get("ranks_per_node") or -(-total // (changes.get("nodes") or total))
        if changes.get("nodes") and changes.get("ranks_per_node"):
            del job["ranks"]
        return job | {name: old[name] * sharing for name in _AMOUNTS if name in old}

    if "cpus_per_rank" in changes:
        job.pop("cpus", None)
    if "ranks_per_node" not in old:
        return job
    is_uneven = old.get("cpus", 1) % (changes.get("ranks_per_node") or 1)
    if (changes.get("ranks") or is_uneven) and "cpus" in job and "cpus" not in changes:
        job["cpus_per_rank"] = job.pop("cpus") // old["ranks_per_node"]
    if changes.get("ranks"):
        del job["ranks_per_node"]
        nodes = job.pop("nodes", 1)
        if "ranks_per_node" not in changes:
            job["nodes"] = nodes
    return job


def settle_counts(job: dict[str, Any]) -> None:
    """Bring the counts into one of the two forms, or refuse those that contradict each other."""
    if job.get("ranks") == 1 and "ranks_per_node" not in job:
        job.setdefault("nodes", 1)
    if "ranks" in job and ("nodes" in job or "ranks_per_node" in job):
        _lay_out(job, job.pop("ranks"))
    if job.get("nodes") == 1:
        del job["nodes"]
    if "ranks" in job:
        if "cpus" in job:
            raise SpecError(
                "cpus is per node, and ranks alone leaves the nodes open: give cpus_per_rank, or nodes too"
            )
        return

    per_node = job.get("ranks_per_node", 1)
    if per_rank := job.pop("cpus_per_rank", None):
        needed = per_node * per_rank
        if job.setdefault("cpus", needed) != needed:
            raise SpecError(
                f"cpus is {job['cpus']}, but a node's ranks need {needed} at {per_rank} each: "
                "leave out one of cpus and cpus_per_rank"
            )
    if "ranks_per_node" in job and job.setdefault("cpus", per_node) % per_node:
        raise SpecError(
            f"cpus is per node, so {job['cpus']} must be a multiple of ranks_per_node ({per_node})"
        )


def _lay_out(job: dict[str, Any], ranks: int) -> None:
    """Set whichever of `nodes` and `ranks_per_node` follows from the other."""
    given, implied = ("nodes", "ranks_per_node") if "nodes" in job else ("ranks_per_node", "nodes")
    quotient, rest = divmod(ranks, job[given])
    if rest:
        raise SpecError(
            f"all nodes get as many ranks, so ranks ({ranks}) must be a multiple of {given} ({job[given]}): "
            f"change one, or leave out {given}"
        )
    if job.setdefault(implied, quotient) != quotient:
        raise SpecError(
            f"ranks is {ranks}, but nodes times ranks_per_node is {job[given] * job[implied]}: "
            "leave out one of the three"
        )


def count(job: Mapping[str, Any]) -> int:
    """How many ranks a job with settled counts has."""
    ranks: int = job.get("ranks") or job.get("nodes", 1) * job.get("ranks_per_node", 1)
    return ranks


def cpus_of_each(job: Mapping[str, Any]) -> int:
    """How many CPUs each of those ranks has."""
    cpus: int = job.get("cpus_per_rank") or job.get("cpus", 1) // job.get("ranks_per_node", 1)
    return cpus


def implied_amounts(job: Mapping[str, Any], limits: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    """What a job needs of the limited fields that its form lacks, so that neither form evades a limit."""
    if "ranks" not in job:
        yield "ranks", count(job)
        if "ranks_per_node" in job:
            yield "cpus_per_rank", cpus_of_each(job)
        return
    sharing = sharing_a_node(job, limits)
    yield "ranks_per_node", sharing
    yield "cpus", sharing * cpus_of_each(job)
    for name in _AMOUNTS:
        if name in job:
            yield name, sharing * job[name]


def sharing_a_node(job: Mapping[str, Any], limits: Mapping[str, Any]) -> int:
    """How many times the job's `memory`, `disk` and `gpus` one of its nodes has to hold, at the least."""
    ranks: int = job.get("ranks", 1)
    most_nodes: int = min(limits.get("nodes", ranks), len(job.get("hosts", ())) or ranks)
    return -(-ranks // max(most_nodes, 1))
