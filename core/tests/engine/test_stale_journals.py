"""The spool alone keeps an attempt from running twice, whatever the journal believes."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from core.tests.engine.test_once import ONCE, runs, states
from core.tests.sim import until

from anybatch import ExitInfo, JobSpec, State

GATED = JobSpec("echo run >>0.runs; until [ -e go ]; do sleep 0.02; done; echo made", retries=1)


def state_dir():
    return Path(os.environ["ANYBATCH_STATE_DIR"])


def back_up():
    return (state_dir() / "journal.sqlite").read_bytes()


def restore(backup):
    (state_dir() / "journal.sqlite").unlink()
    (state_dir() / "journal.sqlite").write_bytes(backup)


def purge(pattern="*"):
    """As a site does on its scratch space: the files go, and the folders stay."""
    for path in Path(os.environ["ANYBATCH_SPOOL_DIR"]).rglob(pattern):
        if path.is_file():
            path.unlink()


@pytest.mark.parametrize("backend", ["sim", "basic"])
@pytest.mark.parametrize("pack", [None, 2])
@pytest.mark.parametrize("remembered", [True, False])
def test_a_restored_journal_runs_nothing_again(sim, backend, pack, remembered):
    client = sim.client(backend, scheduler={"max_queued": 2})
    jobs = client.submit_many([ONCE] * 8, pack=pack)
    backup = back_up()
    sim.drive(client, jobs)
    sent = len(sim.batches)
    if not remembered:
        sim.elements.clear()
    restore(backup)
    client = sim.client(backend)
    assert states(sim.drive(client, client.jobs())) == [State.SUCCEEDED] * 8
    assert (runs(), len(sim.batches)) == (dict.fromkeys(range(8), 1), sent)


@pytest.mark.parametrize("answered", [True, False])
def test_a_restored_journal_does_not_run_a_job_that_has_ended_without_starting(sim, client, answered):
    sim.down = not answered
    job = client.submit(ONCE)
    backup = back_up()
    sim.down = False
    until(lambda: client.poll() or sim.live())
    sim.elements.clear()
    assert states(sim.drive(client, [job])) == [State.LOST]
    restore(backup)
    client = sim.client()
    assert states(sim.drive(client, client.jobs())) == [State.LOST]
    assert (runs(), len(sim.batches)) == ({}, 1)


def test_a_restored_journal_learns_of_retries(sim, client):
    job = client.submit(
        JobSpec("echo $ANYBATCH_ATTEMPT | tee -a 0.runs; ((ANYBATCH_ATTEMPT == 3))", retries=5)
    )
    backup = back_up()
    sim.drive(client, [job])
    before = job.attempts()
    restore(backup)
    client = sim.client()
    sim.drive(client, client.jobs())
    assert Path("0.runs").read_text() == "1\n2\n3\n"
    assert client.get(job.id).attempts() == before


def test_a_restored_journal_follows_a_job_that_is_still_queued(sim):
    sim.down = True
    job = sim.client().submit(ONCE)
    backup = back_up()
    sim.down = False
    client = sim.client()
    until(lambda: client.poll() or sim.batches)
    restore(backup)
    client = sim.client()
    client.cancel(job.id)
    until(lambda: client.poll() or not sim.live())
    assert (client.get(job.id).wait(60).state, len(sim.batches)) == (State.CANCELLED, 1)


def test_a_cancel_does_not_deny_a_run_that_the_journal_missed(sim):
    client = sim.client(scheduler={"max_queued": 1})
    jobs = client.submit_many([ONCE] * 3)
    backup = back_up()
    sim.drive(client, jobs)
    restore(backup)
    client = sim.client()
    client.cancel(jobs[2].id)
    assert client.get(jobs[2].id).wait(60).state is State.SUCCEEDED


def test_refused_submits_leave_no_gap_for_a_restored_journal(sim, client):
    sim.limit = 1
    jobs = client.submit_many([ONCE] * 4)
    backup = back_up()
    sim.drive(client, jobs)
    restore(backup)
    client = sim.client()
    assert states(sim.drive(client, client.jobs())) == [State.SUCCEEDED] * 4
    assert runs() == dict.fromkeys(range(4), 1)


def test_two_journals_on_one_spool(sim, tmp_path):
    one = sim.client(scheduler={"max_queued": 2})
    group = one.submit_many([ONCE] * 12)[0].group
    (tmp_path / "copy").mkdir()
    shutil.copy(state_dir() / "journal.sqlite", tmp_path / "copy")
    two = sim.client(scheduler={"max_queued": 2}, state_dir=tmp_path / "copy")

    def both_are_done():
        sim.run_all()
        one.poll()
        two.poll()
        return all(set(client.counts(group)) == {State.SUCCEEDED} for client in (one, two))

    until(both_are_done)
    assert runs() == dict.fromkeys(range(12), 1)


def test_jobs_of_a_restored_journal_are_lost_if_they_were_cleaned(sim):
    client = sim.client(scheduler={"max_queued": 1})
    jobs = client.submit_many([ONCE] * 3)
    backup = back_up()
    sim.drive(client, jobs)
    assert client.clean() == 3
    restore(backup)
    client = sim.client()
    assert states(sim.drive(client, client.jobs())) == [State.LOST] * 3
    assert runs() == {0: 1, 1: 1, 2: 1}


@pytest.mark.parametrize("pattern", ["*", "[0-9m]*"], ids=["all files", "those that no job reads"])
def test_a_purged_claim_is_no_proof_that_its_job_did_not_run(sim, client, pattern):
    parent = JobSpec(ONCE.command)
    jobs = client.submit_many([parent, ONCE.replace(after=parent)])
    sim.run_all()
    sim.elements.clear()
    purge(pattern)
    assert states(sim.drive(sim.client(), jobs)) == [State.LOST, State.LOST]
    assert runs() == {0: 1, 1: 1}


def test_a_purge_turns_no_run_into_a_failure_to_start(sim, client):
    jobs = client.submit_many([ONCE, JobSpec("exit 3")], pack=2)
    sim.run_all()
    purge()
    for info in sim.drive(sim.client(), jobs):
        assert (info.state, info.exit_code) == (State.LOST, None)
        assert "were deleted" in info.reason


def give_up_node(sim, client, job):
    """The scheduler calls the node dead, and the job runs on."""
    element = sim.start(sim.of(job))
    until(Path("0.runs").exists)
    element.state, element.info = State.NODE_FAILURE, ExitInfo(State.NODE_FAILURE)
    until(lambda: client.poll() or len(job.attempts()) == 2)
    return element


@pytest.mark.parametrize("noticed_by", ["the client", "the retry's script", "the sender"])
def test_no_retry_follows_a_success_on_a_node_that_was_given_up(sim, client, noticed_by):
    job = client.submit(GATED)
    first_id = job.native_id
    if noticed_by == "the sender":
        sim.limit = 0
    element = give_up_node(sim, client, job)
    if noticed_by != "the sender":
        until(lambda: client.poll() or len(sim.batches) == 2)
    Path("go").touch()
    element.process.wait(60)
    sim.limit = None
    if noticed_by == "the retry's script":
        sim.run_all()
    assert job.wait(60).state is State.SUCCEEDED
    until(lambda: client.poll() or not sim.live())
    assert (runs(), job.stdout.read_text()) == ({0: 1}, "made\n")
    assert [attempt.native_id for attempt in job.attempts()] == [first_id]


def test_the_retry_runs_if_the_node_really_died(sim, client):
    job = client.submit(GATED)
    element = give_up_node(sim, client, job)
    os.killpg(element.process.pid, signal.SIGKILL)
    element.process.wait(60)
    Path("go").touch()
    sim.drive(client, [job])
    assert [attempt.info.state for attempt in job.attempts()] == [State.NODE_FAILURE, State.SUCCEEDED]
