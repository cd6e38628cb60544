"""Groups that share a number of workers."""

from core.tests.sim import until

from anybatch import JobSpec, State


def test_a_pool_s_groups_take_turns_and_others_do_not_wait(sim, client):
    def submit(count, pool):
        return client.submit_many([JobSpec(["true"])] * count, workers=2, worker_pool=pool)

    first, second, third = submit(1, "a"), submit(5, "a"), submit(5, "a")
    client.poll()
    assert len(sim.live()) == 2
    other = submit(1, "b")
    assert len(sim.live()) == 3
    sim.run_all()
    until(lambda: client.poll() or sim.startable())
    assert len(sim.live()) == 2
    assert {info.state for info in sim.drive(client, first + second + third + other)} == {State.SUCCEEDED}
