"""A refusal that will pass holds back the jobs that it concerns, and fails none."""

import pytest
from core.tests.sim import sql, until

from anybatch import JobSpec, State


def states(infos):
    return {info.state for info in infos}


def test_a_queue_that_closes_during_a_campaign_fails_no_job(sim):
    client = sim.client(scheduler={"max_queued": 2})
    jobs = client.submit_many([JobSpec("true", queue="main")] * 20)
    sim.closed.add("main")
    sim.run_all()
    until(lambda: client.poll() or sim.calls.count("submit") > 6)
    assert client.counts(jobs) == {State.SUCCEEDED: 2, State.PENDING: 18}
    assert jobs[-1].status().reason == "held back: main is drained"
    sim.closed.clear()
    assert states(sim.drive(client, jobs)) == {State.SUCCEEDED}
    assert sum(batch.size for batch in sim.batches) == 20


@pytest.mark.parametrize("options", [{}, {"max_running": 2}, {"pack": 2}], ids=str)
def test_jobs_for_other_queues_pass_those_that_are_held_back(sim, options):
    client = sim.client(scheduler={"max_queued": 3})
    sim.closed.add("gpu")
    specs = [JobSpec("true", queue=queue) for queue in ["gpu"] * 10 + ["main"] * 10]
    jobs = client.submit_many(specs, **options)
    later = client.submit(JobSpec("true", queue="main"))
    assert states(sim.drive(client, [*jobs[10:], later])) == {State.SUCCEEDED}
    assert client.counts(jobs[:10]) == {State.PENDING: 10}
    sim.closed.clear()
    assert states(sim.drive(client, jobs)) == {State.SUCCEEDED}


def test_a_child_for_a_closed_queue_waits_too(sim, client):
    sim.closed.add("gpu")
    parent = client.submit(JobSpec("true"))
    child = client.submit(JobSpec("true", queue="gpu", after=parent))
    assert (child.status().state, child.native_id) == (State.PENDING, None)
    sim.closed.clear()
    assert states(sim.drive(client, [child])) == {State.SUCCEEDED}


def test_a_closed_queue_is_offered_one_request_at_a_time(sim):
    client = sim.client(scheduler={"poll_interval": "1h"})
    sim.closed.add("gpu")
    specs = [JobSpec("true", queue="gpu", memory=f"{n}G") for n in range(1, 6) for _ in range(50)]
    jobs = client.submit_many(specs)
    assert sim.calls.count("submit") == 5  # no halving: fewer would not do

    def an_hour_later():
        sql(client, "UPDATE closed_queues SET last = last - 3600, count = 12")
        for _ in range(10):
            # Or it would gather more jobs first.
            sql(client, "UPDATE groups SET last_submit_at = last_submit_at - 3600")
            sim.client(scheduler={"poll_interval": "1h"})._context.loop.send(
                client._context.cluster(), client._context.cluster().route()
            )

    an_hour_later()
    assert sim.calls.count("submit") == 6
    sim.closed.clear()
    an_hour_later()
    assert all(job.native_id for job in jobs)


def test_a_request_whose_jobs_are_gone_keeps_no_other_waiting(sim, client):
    sim.closed.add("gpu")
    first, second = (client.submit(JobSpec("true", queue="gpu", cpus=n)) for n in (1, 2))
    first.cancel()
    sim.closed.clear()
    assert states(sim.drive(client, [second])) == {State.SUCCEEDED}


def test_a_queue_that_takes_smaller_arrays_gets_them_at_once(sim, client):
    sim.largest_array = 10
    jobs = client.submit_many([JobSpec("true")] * 200)
    assert all(job.native_id for job in jobs)
    assert sum(batch.size for batch in sim.batches) == 200
    assert sim.calls.count("submit") - len(sim.batches) <= 8
    assert len(sim.batches) <= 40


def test_smaller_arrays_keep_max_running(sim, client):
    sim.largest_array = 4
    jobs = client.submit_many([JobSpec("true")] * 20, max_running=3)
    assert 0 < sum(batch.max_running or batch.size for batch in sim.batches) <= 3
    assert states(sim.drive(client, jobs)) == {State.SUCCEEDED}
