"""The rules among a job's counts."""

import pytest

from anybatch import Client, JobSpec, RejectedError, SpecError, State

COUNTS = ("ranks", "cpus_per_rank", "nodes", "ranks_per_node", "cpus")
TWO_BY_FOUR = {"nodes": 2, "ranks_per_node": 4}


def resolve(given, **config):
    """With no scheduler to ask, what a backend can express is not checked yet."""
    config["scheduler"] = {"commands": {"scontrol": {"path": "/bin/false"}}}
    (spec,) = Client("slurm", config=config).resolve([JobSpec("true", **given)])
    if isinstance(spec, Exception):
        raise spec
    return {name: getattr(spec, name) for name in COUNTS if getattr(spec, name)}


@pytest.mark.parametrize(
    ("given", "settled"),
    [
        ({"ranks": 8, "cpus_per_rank": 2}, {"ranks": 8, "cpus_per_rank": 2}),
        ({"ranks": 8, "nodes": 2}, TWO_BY_FOUR | {"cpus": 4}),
        ({"ranks": 8, "ranks_per_node": 4, "cpus_per_rank": 3}, TWO_BY_FOUR | {"cpus": 12}),
        ({"ranks": 8, "nodes": 1}, {"ranks_per_node": 8, "cpus": 8}),
        ({"ranks": 1, "cpus": 4}, {"ranks_per_node": 1, "cpus": 4}),
        ({"cpus_per_rank": 4}, {"cpus": 4}),
    ],
)
def test_counts_settle_in_one_of_two_forms(given, settled):
    assert resolve(given) == resolve(settled) == settled


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ranks": 8, "cpus": 2}, "give cpus_per_rank"),
        ({"nodes": 2, "launcher": "fork"}, "one node only"),
        ({"ranks": 8, "nodes": 3}, "multiple of nodes"),
        ({"ranks": 1, "ranks_per_node": 2}, "multiple of ranks_per_node"),
        (TWO_BY_FOUR | {"ranks": 6}, "nodes times ranks_per_node is 8"),
        (TWO_BY_FOUR | {"cpus": 4, "cpus_per_rank": 2}, "need 8"),
    ],
)
def test_contradictions_are_refused(given, message):
    with pytest.raises(SpecError, match=message):
        resolve(given)


def test_defaults_yield_to_a_count_that_is_given_in_another_way():
    assert resolve({"ranks": 8}, defaults={"cpus": 2, "nodes": 3}) == {"ranks": 8}
    assert resolve({"cpus": 3}, defaults={"cpus_per_rank": 2, "ranks": 4}) == {"cpus": 3}


@pytest.mark.parametrize(
    ("limits", "most", "too_much"),
    [
        ({"ranks": 8}, TWO_BY_FOUR, TWO_BY_FOUR | {"nodes": 3}),
        ({"nodes": 2, "cpus": 4}, {"ranks": 8}, {"ranks": 9}),
        ({"nodes": 2, "gpus": 2}, {"ranks": 4, "gpus": 1}, {"ranks": 5, "gpus": 1}),
        ({"cpus": 4}, {"ranks": 2, "cpus_per_rank": 4}, {"ranks": 2, "cpus_per_rank": 5}),
        ({"cpus_per_rank": 2}, TWO_BY_FOUR | {"cpus": 8}, TWO_BY_FOUR | {"cpus": 12}),
    ],
)
def test_neither_form_evades_a_limit(limits, most, too_much):
    assert resolve(most, limits=limits)
    with pytest.raises(RejectedError, match="above the limit"):
        resolve(too_much, limits=limits)


def test_ranks_that_must_share_a_node_keep_to_its_limits():
    client = Client("local", config={"limits": {"cpus": 4, "memory": "4G"}})
    asked = [{"ranks": 4, "memory": "1G"}, {"ranks": 5}, {"ranks": 2, "memory": "3G"}]
    fits, cpus, memory = client.resolve([JobSpec("true", **fields) for fields in asked])
    assert fits.ranks == 4
    assert "cpus 5, above" in str(cpus)
    assert "memory 6G, above" in str(memory)
    assert resolve({"ranks": 8, "hosts": ["a", "b"]}, limits={"cpus": 4})
    with pytest.raises(RejectedError, match="cpus 5, above"):
        resolve({"ranks": 9, "hosts": ["a", "b"]}, limits={"cpus": 4})


def test_grow_stops_where_the_ranks_fill_a_node(sim):
    client = sim.client(config={"limits": {"nodes": 2, "memory": "6G"}})
    job = client.submit(JobSpec("true", ranks=4, memory="2G", retries=1, grow=4))
    sim.kill(sim.of(job), State.OUT_OF_MEMORY)
    sim.drive(client, job)
    assert [each.resources.memory >> 30 for each in job.attempts()] == [2, 3]


HYBRID = {"nodes": 2, "ranks": 4, "cpus_per_rank": 2, "memory": "1G"}
ANYWHERE = {"ranks": 4, "cpus_per_rank": 2, "memory": "1G"}


@pytest.mark.parametrize(
    ("given", "changes", "nodes_ranks_cpus_gib"),
    [
        (HYBRID, {"ranks": 8}, (2, 4, 8, 1)),
        (HYBRID, {"ranks": 6, "nodes": 3}, (3, 2, 4, 1)),
        (HYBRID, {"ranks": 12, "ranks_per_node": 4}, (3, 4, 8, 1)),
        (HYBRID, {"ranks_per_node": 3}, (2, 3, 6, 1)),
        (HYBRID, {"ranks_per_node": 4}, (2, 4, 4, 1)),
        (HYBRID, {"cpus_per_rank": 3}, (2, 2, 6, 1)),
        (HYBRID | {"nodes": 1}, {"ranks": 2}, (None, 2, 4, 1)),
        (ANYWHERE, {"nodes": 2}, (2, 2, 4, 2)),
        (ANYWHERE, {"nodes": 1, "cpus": 4, "memory": "3G"}, (None, 4, 4, 3)),
        (ANYWHERE, {"nodes": 2, "ranks_per_node": 3}, (2, 3, 6, 3)),
        (ANYWHERE, {"ranks": 8}, (None, None, None, 1)),
    ],
)
def test_the_other_counts_follow_an_update_or_a_retry(client, given, changes, nodes_ranks_cpus_gib):
    updated, cancelled = (client.submit(JobSpec("true", **given)) for _ in range(2))
    cancelled.cancel()
    client.update(updated, **changes)
    (retried,) = client.retry(cancelled, **changes)
    for spec in (updated.spec, retried.spec):
        assert (spec.nodes, spec.ranks_per_node, spec.cpus, spec.memory >> 30) == nodes_ranks_cpus_gib
