"""A worker that the scheduler will not run costs only the jobs that need what it asked for."""

from datetime import timedelta

import pytest
from core.tests.sim import Basic, until

from anybatch import JobSpec, RejectedError, State, hookimpl

TRUE = JobSpec(["true"])
MINUTE = timedelta(minutes=1)


@pytest.fixture(params=["at the submit", "in the queue"])
def refuse(request, sim, monkeypatch):
    """Takes a test for the resources that are too much. Returns the list of those that are refused."""
    submit, tests, refused = Basic.submit, [], []

    @hookimpl
    def choosy(self, batch):
        if not tests[-1](batch.resources):
            return submit(self, batch)
        refused.append(batch.resources)
        if request.param == "at the submit":
            raise RejectedError("too much")
        ids = submit(self, batch)
        for each in ids:
            sim.elements[each].parked, sim.elements[each].state = True, State.HELD
        return ids

    def install(is_too_much):
        tests.append(is_too_much)
        return refused

    monkeypatch.setattr(Basic, "submit", choosy)
    return install


@pytest.mark.parametrize(("limit", "minutes"), [(60, [51]), (30, [51, 13]), (1, [51, 13, 4, 1])])
def test_a_default_time_comes_down_to_what_the_queue_allows(sim, refuse, limit, minutes):
    refused = refuse(lambda asked: asked.time > limit * MINUTE)
    client = sim.client()
    client.submit_many([TRUE.replace(time="1m")] * 100, workers=2)
    until(lambda: client.poll() or sim.startable())
    assert [each.time // MINUTE for each in (*refused, sim.batches[-1].resources)] == minutes
    assert len(sim.startable()) == 2


@pytest.mark.parametrize(("options", "asked"), [({}, "1h"), ({"worker_time": "2h"}, "2h")])
def test_a_refusal_for_good_says_what_a_worker_asks_for(sim, refuse, options, asked):
    refused, client = refuse(lambda _: True), sim.client()
    try:
        jobs = client.submit_many([TRUE.replace(time="1h")] * 50, workers=1, slots=3, **options)
        (message,) = {info.reason for info in sim.drive(client, jobs)}
    except RejectedError as error:
        message = str(error)
    assert message.endswith(f"(a worker with 3 slots asks for cpus 3, time {asked})")
    assert len(refused) <= 8


def test_a_host_need_not_have_what_other_jobs_ask_for(sim, refuse):
    refuse(lambda asked: asked.hosts and asked.gpus)
    client = sim.client()
    jobs = client.submit_many([TRUE.replace(gpus=1), TRUE.replace(hosts=["n1"])], workers=1)
    assert {info.state for info in sim.drive(client, jobs)} == {State.SUCCEEDED}


def test_refused_hosts_cost_only_their_jobs(sim, refuse):
    refuse(lambda asked: asked.hosts)
    client = sim.client()
    specs = [TRUE.replace(hosts=[f"gone{n}"], time="1m") for n in range(4)] + [TRUE.replace(time="1m")]
    infos = sim.drive(client, client.submit_many(specs, workers=1))
    assert [info.state for info in infos] == [State.FAILED] * 4 + [State.SUCCEEDED]
    assert sim.batches[-1].resources.time == 6 * MINUTE


def test_a_job_that_grew_is_not_blamed_for_anothers_hosts(sim, refuse):
    refuse(lambda asked: asked.hosts)
    client = sim.client()
    later = TRUE.replace(after=[client.submit(TRUE)])
    jobs = client.submit_many([later.replace(hosts=["gone"]), later], workers=1)
    client.update(jobs[1], cpus=2)
    assert [info.state for info in sim.drive(client, jobs)] == [State.FAILED, State.SUCCEEDED]


@pytest.mark.parametrize("change", [{"cpus": 64}, {"time": "10m"}])
def test_a_job_that_outgrows_the_queue_fails_alone(sim, refuse, change):
    def is_too_much(asked):
        return (asked.cpus or 1) > 8 or asked.time > 5 * MINUTE

    refuse(is_too_much)
    client = sim.client()
    jobs = client.submit_many([TRUE.replace(time="1m")] * 20, workers=1)
    client.hold(jobs[1:])
    sim.drive(client, jobs[:1])
    refuse(lambda _: False)  # an update is tried out first, unlike `grow`
    client.update(jobs[1], **change)
    refuse(is_too_much)
    client.release(jobs)
    _, large, *others = sim.drive(client, jobs)
    assert (large.state, {info.state for info in others}) == (State.FAILED, {State.SUCCEEDED})
    assert large.reason.startswith(("was refused: too much", "its worker did not start"))
    assert "a worker asks for" in large.reason
