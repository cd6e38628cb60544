"""A job runs once, and its verdict is true, whatever happens to the client or the scheduler."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from core.tests.sim import Crash, rounds, until

from anybatch import AnybatchError, ConfigError, ExitInfo, JobSpec, RejectedError, State, UnavailableError
from anybatch._engine import job_files

ONCE = JobSpec("echo run >>$ANYBATCH_INDEX.runs")


def runs():
    return {int(path.stem): len(path.read_text().split()) for path in Path().glob("*.runs")}


def states(infos):
    return [info.state for info in infos]


@pytest.mark.parametrize("backend", ["sim", "basic"])
@pytest.mark.parametrize("fault", [UnavailableError("timed out"), Crash()])
@pytest.mark.parametrize("when", ["before_submit", "after_submit"])
@pytest.mark.parametrize("ran", [0, 1, 3])
def test_a_submit_without_an_answer(sim, backend, fault, when, ran):
    setattr(sim, when, fault)
    try:
        sim.client(backend).submit_many([ONCE] * 3)
    except Crash:
        assert isinstance(fault, Crash)
    for element in sim.live()[:ran]:
        sim.run(element)
    client = sim.client(backend)
    client.poll()
    assert states(sim.drive(client, client.jobs())) == [State.SUCCEEDED] * 3
    assert runs() == {0: 1, 1: 1, 2: 1}
    if backend == "sim":
        assert len(sim.batches) == 1
        assert [job.native_id for job in client.jobs()] == ["1_0", "1_1", "1_2"]


def test_a_submit_that_takes_effect_after_find_does_nothing(sim, client):
    sim.after_submit = Crash()
    with pytest.raises(Crash):
        client.submit(ONCE)
    (late,) = sim.elements.values()
    sim.elements.clear()
    (job,) = client.jobs()
    sim.drive(client, [job])
    sim.run(late)
    assert runs() == {0: 1}


def test_a_run_that_nobody_can_find_is_lost_and_not_retried(sim):
    sim.after_submit = Crash()
    with pytest.raises(Crash):
        sim.client("basic").submit(JobSpec("sh -c 'touch ready; exec sleep 600'", retries=3))
    element = sim.start(*sim.live())
    until(Path("ready").exists)
    sim.kill(element, number=signal.SIGKILL)
    assert sim.client("basic").get("last").wait(60).state is State.LOST
    assert len(sim.batches) == 1


@pytest.mark.parametrize("known", [False, True])
def test_a_job_submitted_in_an_outage_waits_with_the_reason(sim, client, known):
    if known:
        assert client.capabilities.site == "one"
    sim.down = True
    job = client.submit(ONCE)
    assert job.status().state is State.PENDING
    assert "the controller is down" in job.status().reason
    sim.down = False
    assert states(sim.drive(sim.client(), [job])) == [State.SUCCEEDED]
    assert runs() == {0: 1}


def test_a_refusal_leaves_nothing_behind(sim, client):
    sim.before_submit = RejectedError("invalid partition")
    with pytest.raises(RejectedError, match="invalid partition"):
        client.submit_many([ONCE] * 3)
    assert client.jobs() == []
    assert not list(Path(os.environ["ANYBATCH_SPOOL_DIR"]).glob("groups/*/*"))


def test_a_later_refusal_fails_the_job_in_the_schedulers_words(sim, client):
    sim.down = True
    job = client.submit(ONCE.replace(retries=2))
    sim.down, sim.before_submit = False, RejectedError("invalid partition")
    info = job.wait(60)
    assert (info.state, info.reason) == (State.FAILED, "was refused: invalid partition")


def test_a_bug_in_submit_is_an_error_and_not_a_wait(sim, client):
    sim.before_submit = KeyError("oops")
    with pytest.raises(AnybatchError, match="submit of the sim backend raised KeyError"):
        client.submit(ONCE)
    assert client.jobs() == []


def test_a_bug_after_the_scheduler_took_the_job_loses_nothing(sim, client):
    sim.after_submit = KeyError("oops")
    assert states(sim.drive(client, [client.submit(ONCE)])) == [State.SUCCEEDED]


def test_ctrl_c_in_a_submit_leaves_nothing_to_run(sim, client):
    sim.after_submit = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        client.submit(ONCE)
    sim.run_all()
    assert (runs(), client.get("last").wait(0).state) == ({}, State.CANCELLED)


def test_an_outage_changes_nothing_however_long(sim, client):
    plain, killed, waiting = client.submit_many([JobSpec("exit 3"), JobSpec("kill -9 $$"), ONCE])
    sim.run(sim.of(plain))
    sim.run(sim.of(killed))
    sim.down = True
    rounds(sim, client)
    assert [job.status().state for job in (plain, killed, waiting)] == ["failed", "running", "pending"]


@pytest.mark.parametrize(
    ("word", "state"),
    [
        (None, State.LOST),
        (ExitInfo(State.SUCCEEDED, 0), State.LOST),
        (ExitInfo(State.FAILED, 2), State.FAILED),
        (ExitInfo(State.NODE_FAILURE), State.NODE_FAILURE),
    ],
)
def test_no_record_no_success(sim, client, word, state):
    job = client.submit(ONCE)
    element = sim.of(job)
    element.state, element.info = State.FAILED, word
    assert job.wait(60).state is state
    sim.run(element)
    assert (runs(), job.wait().state) == ({}, state)


def test_accounting_that_is_down_delays_a_verdict_only_by_the_grace(sim, client):
    sim.accounting = False
    assert sim.drive(client, [client.submit(JobSpec("kill -9 $$"))])[0].signal == 9


def test_a_job_missing_from_one_listing_carries_on(sim):
    client = sim.client(scheduler={"grace": "1h"})
    job = client.submit(ONCE)
    hidden, sim.elements = sim.elements, {}
    rounds(sim, client, 3)
    sim.elements = hidden
    assert states(sim.drive(client, [job])) == [State.SUCCEEDED]


def test_a_late_or_half_written_record_is_waited_for(sim):
    client = sim.client(scheduler={"grace": "1h"})
    job = client.submit(ONCE)
    sim.run(sim.of(job))
    claim = Path(job_files.spool_of(job._row().batch).claim_path(0))
    whole = claim.read_bytes()
    for length in (0, 9, len(whole) - 1):
        claim.write_bytes(whole[:length])
        rounds(sim, client, 2)
        assert not job.status().state.ended
    claim.write_bytes(whole)
    assert job.wait(60).state is State.SUCCEEDED


def test_a_record_whose_ring_was_lost_is_found(sim):
    client = sim.client(scheduler={"poll_interval": "1h"})
    job = client.submit(ONCE)
    client.poll()
    shutil.rmtree(Path(os.environ["ANYBATCH_SPOOL_DIR"], "bells"))
    sim.run(sim.of(job))
    assert job.wait(60).state is State.SUCCEEDED
    assert "monitor" not in sim.calls


def test_a_deleted_spool_ends_jobs_without_a_success(sim):
    client = sim.client(scheduler={"max_queued": 1})
    jobs = client.submit_many([ONCE] * 2)
    shutil.rmtree(os.environ["ANYBATCH_SPOOL_DIR"])
    out, unsent = sim.drive(client, jobs)
    assert (out.state, unsent.state, runs()) == (State.LOST, State.LOST, {})
    assert "were deleted" in unsent.reason


def test_a_spool_that_cannot_be_written_is_one_clear_error(sim):
    client = sim.client(spool_dir="/dev/null/spool")
    with pytest.raises(ConfigError, match=r"cannot write to the spool /dev/null/spool.*set spool_dir"):
        client.submit(ONCE)
    assert client.jobs() == []


def test_a_parked_job_ends_with_its_reason_and_leaves_the_queue(sim, client):
    job = client.submit(ONCE)
    sim.of(job).parked = True
    info = job.wait(60)
    assert (info.state, info.reason) == (State.FAILED, "did not start: cannot chdir")
    assert sim.live() == []


def test_a_cancel_in_an_outage_is_delivered_later(sim, client):
    running, pending = jobs = client.submit_many([JobSpec("sh -c 'touch ready; exec sleep 600'"), ONCE])
    sim.start(sim.of(running))
    until(Path("ready").exists)
    sim.down = True
    with pytest.raises(UnavailableError, match="cancel is noted"):
        client.cancel(jobs)
    assert (running.status().state, pending.status().state) == (State.RUNNING, State.CANCELLED)
    sim.down = False
    assert states(sim.client().wait(jobs, 60)) == [State.CANCELLED] * 2
    assert sim.live() == []


def test_cancelling_an_ended_job_changes_nothing(sim, client):
    job = client.submit(ONCE)
    sim.run_all()
    job.cancel()
    assert job.wait(60).state is State.SUCCEEDED
    job.cancel()
    assert job.wait().state is State.SUCCEEDED


def test_only_a_client_at_the_jobs_site_sends_or_asks(sim):
    here = sim.client(scheduler={"max_queued": 1})
    jobs = here.submit_many([ONCE] * 2)
    sim.can(site="two")
    there = sim.client()
    sim.calls.clear()
    with pytest.raises(TimeoutError):
        there.wait(jobs, 0.2)
    assert set(sim.calls) == {"capabilities"}
    assert states(sim.drive(here, jobs)) == [State.SUCCEEDED] * 2
