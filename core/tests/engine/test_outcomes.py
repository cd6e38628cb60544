"""What follows a refusal depends on the error's type, and never on its text."""

import pytest

from anybatch import JobSpec, RejectedError, State, UnknownParentError

TRUE = JobSpec(["true"])


def test_a_child_whose_parent_is_refused_waits_in_the_client(sim, client):
    parent = client.submit(TRUE)
    sim.before_submit = UnknownParentError("no such job")
    child = client.submit(TRUE.replace(after=parent))
    assert child.native_id is None
    assert [info.state for info in sim.drive(client, [parent, child])] == [State.SUCCEEDED] * 2
    assert sim.batches[-1].after == ()


def test_a_refusal_that_merely_speaks_of_dependencies_is_a_refusal(sim, client):
    parent = client.submit(TRUE)
    sim.before_submit = RejectedError("there is no queue named independent")
    with pytest.raises(RejectedError, match="independent"):
        client.submit(TRUE.replace(after=parent))
    assert client.jobs() == [parent]


def test_an_unknown_parent_of_a_job_that_has_none_is_a_refusal(sim, client):
    sim.before_submit = UnknownParentError("no such job")
    with pytest.raises(RejectedError, match="no such job"):
        client.submit(TRUE)
