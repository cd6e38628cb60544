"""`update` changes jobs that have not started, and loses nothing."""

from datetime import timedelta

import pytest
from core.tests.sim import Basic, until

from anybatch import JobSpec, QueueFullError, RejectedError, SpecError, State, UnavailableError, hookimpl

COUNTED = "echo $ANYBATCH_JOB_ID >> runs"


def runs(tmp_path):
    return (tmp_path / "runs").read_text().split()


def refuse_queue(monkeypatch, name):
    submit = Basic.submit

    @hookimpl
    def refusing(self, batch):
        if batch.resources.queue == name and not self.sim.before_submit:
            raise RejectedError(f"no queue {name}")
        return submit(self, batch)

    monkeypatch.setattr(Basic, "submit", refusing)


@pytest.mark.parametrize("pack", [None, 2])
def test_one_job_of_an_array_changes_and_its_dependants_still_wait(sim, client, tmp_path, pack):
    jobs = client.submit_many([JobSpec(COUNTED, time="1m", env={"A": "b"})] * 3, pack=pack)
    child = client.submit(JobSpec(COUNTED, after=jobs[1]))
    old_elements = list(sim.live())
    assert client.update(jobs[1], time="1h", memory="2G") == [jobs[1]]
    assert sim.of(jobs[1]).batch.resources.memory == 2 << 30
    assert (jobs[1].spec.time, jobs[1].spec.env) == (timedelta(hours=1), {"A": "b"})
    assert jobs[0].spec.time == timedelta(minutes=1)
    assert [handle.id for handle in sim.of(child).batch.after] == [jobs[1].native_id]
    for element in old_elements:  # even if no cancel had reached the scheduler
        sim.run(element)
    assert {info.state for info in sim.drive(client, [*jobs, child])} == {State.SUCCEEDED}
    assert runs(tmp_path) == [jobs[0].id, jobs[2].id, jobs[1].id, child.id]


def test_our_own_time_limit_and_retries_follow(sim, client):
    slow = JobSpec(
        "((ANYBATCH_ATTEMPT > 1)) || sleep 100", time="1h", retries=1, grow=30, retry_on=["timeout"]
    )
    job, _ = client.submit_many([slow, JobSpec("true", time="1h")], pack=2)  # where the script keeps the time
    client.update(job, time="1s")
    sim.drive(client, job)
    attempts = [(each.resources.time.total_seconds(), each.info.state) for each in job.attempts()]
    assert attempts == [(1, State.TIMEOUT), (30, State.SUCCEEDED)]


def test_a_held_job_stays_held(sim, client):
    job = client.submit(JobSpec("true"))
    job.hold()
    assert client.update(job, cpus=2) == [job]
    assert job.status().state is State.HELD
    assert not sim.live()
    job.release()
    assert sim.of(job).batch.resources.cpus == 2


def test_a_job_that_starts_meanwhile_is_left_alone(sim, client, tmp_path, monkeypatch):
    job = client.submit(JobSpec(COUNTED))
    answer = sim.answer
    monkeypatch.setattr(
        sim, "answer", lambda hook: sim.run(sim.of(job)) if hook == "submit" else answer(hook)
    )
    assert client.update(job, cpus=2) == []
    assert job.spec.cpus is None
    assert job.wait().state is State.SUCCEEDED
    assert runs(tmp_path) == [job.id]


def test_a_refusal_leaves_the_job_in_its_place(sim, monkeypatch):
    refuse_queue(monkeypatch, "nowhere")
    client = sim.client(config={"limits": {"cpus": 4}})
    job = client.submit(JobSpec("true"))
    element = sim.of(job)
    with pytest.raises(RejectedError, match=r"nothing was changed.*no queue nowhere"):
        client.update(job, queue="nowhere")
    with pytest.raises(RejectedError, match="above the limit of 4"):
        client.update(job, cpus=8)
    with pytest.raises(SpecError, match="for another cwd"):
        client.update(job, cwd="/")
    assert client.update(job, nodes=1) == [job]  # which it has already
    assert sim.live() == [element] == [sim.of(job)]


@pytest.mark.parametrize("held", [False, True])
def test_a_refusal_that_comes_later_undoes_the_update(sim, monkeypatch, held):
    refuse_queue(monkeypatch, "nowhere")
    client = sim.client()
    job = client.submit(JobSpec("true", queue="short"))
    sim.before_submit = QueueFullError("no room for a trial")
    if held:
        job.hold()
        client.update(job, queue="nowhere")
        job.release()
    else:
        with pytest.raises(RejectedError, match="went back as before"):
            client.update(job, queue="nowhere")
    assert sim.drive(client, job)[0].state is State.SUCCEEDED
    assert job.spec.queue == sim.of(job).batch.resources.queue == "short"


def test_an_outage_changes_nothing_and_gets_no_trial(sim, client):
    job = client.submit(JobSpec("true"))
    sim.down = True

    def meets_the_outage_in_its_query():
        sim.calls.clear()
        with pytest.raises(UnavailableError, match="nothing was changed"):
            client.update(job, cpus=2)
        return "monitor" in sim.calls

    until(meets_the_outage_in_its_query)
    assert "submit" not in sim.calls
    assert job.spec.cpus is None


def test_a_trial_with_no_answer_is_named(sim, client):
    job = client.submit(JobSpec("true"))
    sim.after_submit = UnavailableError("timed out")
    with pytest.raises(UnavailableError, match=r"nothing was changed.*timed out.*empty job .*trial"):
        client.update(job, cpus=2)
