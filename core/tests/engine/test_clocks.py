"""Clocks that jump, and clients whose clocks disagree."""

import signal
import time
from datetime import timedelta

import pytest
from core.tests.sim import until

from anybatch import JobSpec, State, UnavailableError
from anybatch._engine.cluster import rate_limit


@pytest.fixture
def clock(monkeypatch):
    """Its `offset` is added to the time of day."""

    def now():
        return real() + now.offset

    real, now.offset = time.time, 0
    monkeypatch.setattr(time, "time", now)
    return now


def test_a_waiting_client_still_asks_after_its_clock_is_set_back(sim, clock):
    client = sim.client(scheduler={"poll_interval": "1s"})
    job = client.submit(JobSpec("true"))

    def at_rest():
        before = client._context.journal.version()
        client.poll()
        return client._context.journal.version() == before

    until(at_rest)
    clock.offset = -3600
    sim.kill(sim.of(job), State.NODE_FAILURE, signal.SIGKILL)
    assert job.wait(60).state is State.NODE_FAILURE


def test_clients_whose_clocks_disagree_both_ask_but_do_not_flood(sim, clock):
    clients = {offset: sim.client(scheduler={"poll_interval": "10m"}) for offset in (0, 3600)}
    clients[0].submit(JobSpec("true"))
    for _ in range(50):
        for clock.offset, client in clients.items():
            client.poll()
    assert 2 <= sim.calls.count("monitor") <= 2 * rate_limit.CAPACITY


def test_a_lost_submit_from_a_clock_that_is_ahead_is_made_again(sim, clock):
    sim.can(shared_filesystem=False, grace=timedelta(0))
    clock.offset, sim.before_submit = 3600, UnavailableError("timed out")
    sim.client().submit(JobSpec("true"))
    clock.offset, client = 0, sim.client()
    until(lambda: client.poll() or sim.batches)
    assert len(sim.batches) == 1
