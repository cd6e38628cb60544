"""A lasting watch, problems as values, and a job's group."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from core.tests.sim import until

from anybatch import ConfigError, JobSpec, State, UnreadableError

TRUE = JobSpec(["true"])


def test_each_job_is_reported_once_and_more_can_be_added(sim, client):
    first, second = client.submit_many([TRUE] * 2)
    watch = client.watch([first, second])
    assert (watch.ended(0), len(watch)) == ([], 2)
    sim.run(sim.of(second))
    (reported,) = watch.ended()
    assert reported is second
    third = client.submit(TRUE)
    watch.add([third.id, first])
    assert len(watch) == 2
    sim.run(sim.of(third))
    assert watch.ended() == [third]
    sim.run(sim.of(first))
    assert (watch.ended(), len(watch), watch.ended()) == ([first], 0, [])


def test_a_job_that_has_ended_or_was_cleaned_away_is_reported_at_once(sim, client):
    cleaned = client.submit(TRUE)
    watch = client.watch(cleaned)
    sim.drive(client, [cleaned])
    client.clean()
    ended = client.submit(TRUE)
    sim.drive(client, [ended])
    assert watch.ended() == [cleaned]
    watch.add(ended)
    assert watch.ended(0) == [ended]


def test_threads_add_while_another_waits(sim, client):
    watch, reported = client.watch(), []

    def submit(_):
        job = client.submit(JobSpec(None, after_any=parent))
        watch.add(job)
        return job

    parent = client.submit(TRUE)
    with ThreadPoolExecutor(3) as pool:
        submitted = pool.map(submit, range(30))
        sim.run(sim.of(parent))
        until(lambda: reported.extend(watch.ended(0.01)) or len(reported) >= 30)
    assert sorted(job.id for job in reported) == sorted(job.id for job in submitted)


def test_a_denial_raises_and_loses_no_end(sim, client):
    job = client.submit(TRUE)
    watch = client.watch(job)
    sim.errors["monitor"] = ConfigError("your ticket has expired")
    with pytest.raises(ConfigError, match="ticket has expired"):
        watch.ended()
    sim.errors.clear()
    sim.run(sim.of(job))
    assert watch.ended() == [job]


def test_an_outage_is_a_value_until_the_scheduler_answers(sim, client):
    job = client.submit(TRUE)
    assert client.problems(job) == []
    sim.down = True
    (problem,) = until(lambda: client.poll() or client.problems(job))
    assert (problem.kind, problem.backend, problem.lasting) == ("outage", "sim", False)
    assert str(problem) == "sim cannot be reached: the controller is down"
    sim.down = False
    until(lambda: client.poll() or not client.problems(job))


def test_unreadable_answers_become_lasting_and_concern_only_open_jobs(sim, client):
    ended, job = client.submit_many([TRUE] * 2)
    sim.run(sim.of(ended))
    ended.wait()
    sim.errors["monitor"] = UnreadableError("garbage")
    until(lambda: client.poll() or any(problem.lasting for problem in client.problems(job)))
    assert [problem.kind for problem in client.problems(job)] == ["unreadable"]
    assert client.problems(ended) == []


def test_a_jobs_group_stands_for_its_whole_call(client):
    single, jobs = client.submit(TRUE), client.submit_many([TRUE] * 3)
    assert single.group == single.id
    assert client.jobs(jobs[1].group) == jobs
    assert {snapshot.group for snapshot in client.snapshots(jobs)} == {jobs[0].group}


def test_many_jobs_are_held_and_released_in_one_call_each(sim, client):
    jobs = client.submit_many([TRUE] * 3)
    client.hold(jobs[0].group)
    assert client.counts(jobs) == {State.HELD: 3}
    client.release(jobs)
    assert client.counts(jobs) == {State.PENDING: 3}
    assert (sim.calls.count("hold None"), sim.calls.count("release None")) == (1, 1)
