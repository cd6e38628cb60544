"""Work follows the question, not the journal's size. It is counted in SQLite's steps, and never timed."""

import contextlib

import pytest
from core.tests.sim import sql

from anybatch import JobSpec, State

TRUE = JobSpec("true")


@contextlib.contextmanager
def counting(client):
    """Yields a list that grows by one for each 20 steps of SQLite's machine."""
    steps, connection = [], client._context.journal._db._connection
    connection.set_progress_handler(lambda: steps.append(None), 20)
    yield steps
    connection.set_progress_handler(None, 0)


@pytest.mark.parametrize("ordering", [False, True])
def test_a_child_that_is_held_back_costs_no_more_after_many_others(sim, ordering):
    sim.can(ordering=ordering)
    client = sim.client(scheduler={"poll_interval": "1h"})
    parent = client.submit_many([TRUE] * 2, pack=2)[1]
    parent.hold()

    def cost_of_thirty():
        with counting(client) as steps:
            for _ in range(30):
                client.submit(TRUE.replace(after=parent))
        return len(steps)

    costs = [cost_of_thirty() for _ in range(5)]
    assert costs[-1] < costs[0] * 1.3


def end_many(client, count):
    """Barriers end at once, and need no scheduler."""
    for _ in range(count):
        client.submit(JobSpec(None))


def test_questions_cost_no_more_after_many_submissions(sim, client):
    def cost():
        with counting(client) as steps:
            assert not client.overview().open_or_in_states([State.FAILED])
            assert not client.jobs(state="failed")
            assert not client.overview().with_unshown_ends()
            assert client.get("barrier")
        return len(steps)

    end_many(client, 10)
    before = cost()
    end_many(client, 300)
    assert cost() < before + 30


def test_clean_gives_the_space_back(sim, client):
    client.submit_many([JobSpec(None, name="x" * 500)] * 3000)
    (full,) = sql(client, "PRAGMA page_count")[0]
    assert client.clean() == 3000
    assert sql(client, "PRAGMA page_count")[0][0] < full / 10
