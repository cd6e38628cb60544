"""A client that lives on while its journal is restored or deleted takes no other job for its own."""

import pytest
from core.tests.engine.test_once import ONCE, runs, states
from core.tests.engine.test_stale_journals import back_up, state_dir
from core.tests.sim import Basic, until

from anybatch import ConfigError, JobSpec, QueueFullError, State, hookimpl


def overwrite(backup):
    """As `cp` does, so that open connections see it."""
    (state_dir() / "journal.sqlite").write_bytes(backup)


def test_a_wait_does_not_report_the_job_that_took_its_key(sim, client):
    client.submit(ONCE)
    backup = back_up()
    job = client.submit(JobSpec("false"))
    watch = client.watch(job)
    overwrite(backup)
    other = sim.client()
    sim.drive(other, [other.submit(JobSpec("true"))])
    for wait in (lambda: watch.ended(5), lambda: client.wait([job], 5)):
        with pytest.raises(ConfigError, match="deleted or replaced while in use"):
            wait()


def test_a_wait_ends_when_its_journal_is_deleted(sim):
    client = sim.client(scheduler={"max_queued": 1})
    first, held = client.submit_many([ONCE] * 2)
    held.hold()
    sim.drive(client, [first])
    (state_dir() / "journal.sqlite").unlink()
    with pytest.raises(ConfigError, match="deleted or replaced while in use"):
        held.wait(5)


def test_a_wait_finds_an_end_that_was_counted_anew(sim, client):
    first, second = client.submit(ONCE), client.submit(ONCE)
    backup = back_up()
    second.cancel()
    watch = client.watch(first)
    overwrite(backup)
    sim.drive(sim.client(), [first.id])
    assert watch.ended(30) == [first]


@pytest.mark.parametrize("refused", [False, True])
def test_an_answer_is_not_given_to_the_batch_that_took_its_key(sim, client, monkeypatch, refused):
    sim.down = True
    jobs = client.submit_many([ONCE]), client.submit_many([ONCE], indices=[1])
    client.hold(jobs[0])
    backup, submit, other = back_up(), Basic.submit, sim.client()
    sim.down = False

    @hookimpl
    def restore_meanwhile(self, batch):
        if not sim.calls.count("restored"):
            sim.calls.append("restored")
            overwrite(backup)
            late = sim.client()
            late.submit_many([ONCE], indices=[2])
            if refused:
                raise QueueFullError("too many jobs")
        return submit(self, batch)

    monkeypatch.setattr(Basic, "submit", restore_meanwhile)
    sender = sim.client()
    until(lambda: sender.poll() or "restored" in sim.calls)
    assert other.jobs()[-1].native_id == "1_0"
    other.release(other.jobs())
    assert states(sim.drive(other, other.jobs())) == [State.SUCCEEDED] * 3
    assert runs() == {0: 1, 1: 1, 2: 1}
