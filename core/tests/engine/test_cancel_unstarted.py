"""`Client.cancel_unstarted` never stops a job that runs, and a job that it names never starts."""

from pathlib import Path

from core.tests.sim import until

from anybatch import JobSpec, State

WAITS = JobSpec("touch $ANYBATCH_INDEX.ran; until [ -e go ]; do sleep 0.05; done")


def test_the_claim_decides_and_not_the_journal(sim):
    client = sim.client(scheduler={"max_queued": 2})
    started, queued, unsent = jobs = client.submit_many([WAITS] * 3)
    element, late = sim.of(started), sim.of(queued)
    sim.start(element)
    until(Path("0.ran").exists)  # and no client has read its claim
    assert client.cancel_unstarted(jobs) == [queued, unsent]
    Path("go").touch()
    sim.run(late)
    sim.finish(element)
    assert [info.state for info in client.wait(jobs, 60)] == [State.SUCCEEDED, *[State.CANCELLED] * 2]
    assert [path.name for path in Path().glob("*.ran")] == ["0.ran"]
    assert client.cancel_unstarted(jobs) == []


def test_a_job_that_waits_for_its_retry_has_started(sim, client):
    job = client.submit(JobSpec("false", retries=1))
    sim.run(sim.of(job))
    until(lambda: job.status() and len(job.attempts()) == 2)
    assert client.cancel_unstarted([job]) == []


def test_the_next_step_tells_the_scheduler(sim, client):
    job = client.submit(WAITS)
    assert client.cancel_unstarted([job]) == [job]
    client.poll()
    assert sim.live() == []
