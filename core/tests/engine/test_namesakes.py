"""Clusters of one name are told apart by their controllers."""

import socket

import pytest

from anybatch import JobSpec, State

JOB = JobSpec("true")


def key(client):
    cluster = client._context.cluster()
    cluster.connect()
    return cluster.site.key


def site_of(client, job):
    return client._context.journal.groups.of_jobs([job._pk])[0].site


def test_the_key_has_the_controller_unless_a_site_is_configured(sim):
    sim.can(controller="head:1")
    assert key(sim.client()) == "sim:one@head:1"
    assert key(sim.client(scheduler={"site": "localhost"})) == "sim:localhost"


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1", "localhost.localdomain"])
def test_localhost_is_the_host_that_runs_the_commands(sim, name):
    sim.can(controller=f"{name}:1")
    assert key(sim.client()) == f"sim:one@{socket.gethostname()}:1"
    far = ["sh", "-c", "echo Welcome; echo '<host>far</host>'"]
    assert key(sim.client(scheduler={"command_prefix": far})) == "sim:one@far:1"


def test_groups_with_no_controller_go_to_the_cluster_that_lists_them(sim):
    old = sim.client(scheduler={"max_queued": 1})
    queued, unsent = old.submit(JOB), old.submit(JOB)
    ids = [queued.id, unsent.id]

    elements, sim.elements = sim.elements, {}
    sim.can(controller="wrong")
    with pytest.raises(TimeoutError):
        sim.client().wait(ids, 0.2)
    assert {site_of(old, queued), site_of(old, unsent)} == {"sim:one"}

    sim.elements = elements
    sim.can(controller="right")
    right = sim.client()
    right.poll()
    assert {site_of(old, queued), site_of(old, unsent)} == {"sim:one@right"}
    assert [info.state for info in sim.drive(right, ids)] == [State.SUCCEEDED] * 2


def test_a_job_that_ended_with_no_record_is_still_followed(sim):
    job = sim.client().submit(JOB)
    sim.kill(sim.of(job), State.CANCELLED)
    sim.can(controller="right")
    assert sim.client().wait([job.id], 60)[0].state is State.CANCELLED
