"""What a client does about workers: it sends, replaces and releases them, and judges what they leave."""

import shutil
import signal
from pathlib import Path

import pytest
from core.tests.sim import Crash, until

from anybatch import JobSpec, RejectedError, State

WAITS = "echo run >> runs; until [ -e go ]; do sleep 0.02; done"


def start_and_await(sim, runs=1):
    element = sim.start(sim.startable()[0])
    until(lambda: Path("runs").exists() and Path("runs").read_text().count("\n") == runs)
    return element


def await_worker(sim, client):
    until(lambda: client.poll() or sim.startable())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    ("cause", "state"),
    [(cause, cause) for cause in (State.TIMEOUT, State.OUT_OF_MEMORY, State.PREEMPTED, State.CANCELLED)]
    + [(None, State.NODE_FAILURE)],
)
def test_a_death_ends_only_the_running_job_with_its_cause(sim, client, cause, state, number):
    jobs = client.submit_many([JobSpec(["true"]), JobSpec(WAITS), JobSpec(["true"])], workers=1)
    sim.kill(start_and_await(sim), cause, number)
    before, cut_off, after = sim.drive(client, jobs)
    assert (before.state, cut_off.state, after.state) == (State.SUCCEEDED, state, State.SUCCEEDED)
    assert cut_off.reason.startswith("was cut off when its worker ")
    assert Path("runs").read_text() == "run\n"


def test_a_job_with_retries_runs_again_before_its_child(sim, client):
    parent = JobSpec(WAITS, retries=1)
    jobs = client.submit_many([parent, JobSpec("wc -l < runs", after_any=[parent])], workers=1)
    sim.kill(start_and_await(sim), State.NODE_FAILURE, signal.SIGKILL)
    Path("go").touch()
    assert {info.state for info in sim.drive(client, jobs)} == {State.SUCCEEDED}
    assert jobs[1].stdout.read_text() == "2\n"
    assert [attempt.native_id for attempt in jobs[0].attempts()] == ["1_0", "2_0"]


def test_a_child_that_takes_any_end_follows_a_parent_that_was_killed(sim, client):
    parent = JobSpec(WAITS)
    jobs = client.submit_many([parent, JobSpec(["true"], after_any=[parent])], workers=1)
    sim.kill(start_and_await(sim), State.PREEMPTED, signal.SIGKILL)
    assert [info.state for info in sim.drive(client, jobs)] == [State.PREEMPTED, State.SUCCEEDED]


def test_workers_that_keep_dying_are_replaced_a_bounded_number_of_times(sim, client):
    jobs = client.submit_many([JobSpec(["true"])] * 5, workers=2)

    def all_ended():
        for element in sim.startable():
            sim.kill(element, State.NODE_FAILURE)
        client.poll()
        return all(state.ended for state in client.counts(jobs))

    until(all_ended)
    assert 6 <= len(sim.elements) <= 7
    assert {info.reason for info in client.wait(jobs)} == {
        "did not start: its workers kept dying. The last lost its node"
    }


def test_deaths_between_which_work_is_done_are_not_counted(sim, client):
    kills_its_worker = JobSpec("kill -KILL $PPID; sleep 60")
    jobs = client.submit_many([JobSpec(["true"]), kills_its_worker] * 4 + [JobSpec(["true"])], workers=1)
    assert [str(info.state) for info in sim.drive(client, jobs)] == ["succeeded", "node_failure"] * 4 + [
        "succeeded"
    ]


def test_a_worker_that_is_cancelled_from_outside_twice_stays_away(sim, client):
    jobs = client.submit_many([JobSpec(["true"])] * 2, workers=1)
    for _ in range(2):
        await_worker(sim, client)
        sim.kill(sim.startable()[0], State.CANCELLED)
    assert {info.state for info in client.wait(jobs, 30)} == {State.CANCELLED}
    assert len(sim.batches) == 2


@pytest.mark.parametrize("python", ["/no/such/python", "./too_old"])
def test_a_node_without_python_gives_one_clear_error(sim, client, python):
    Path("too_old").write_text("#!/bin/sh\necho 'Unknown option: -I' >&2\nexit 2\n")
    Path("too_old").chmod(0o755)
    jobs = client.submit_many([JobSpec(["true"])] * 5, workers=2, worker_python=python)
    (reason,) = {info.reason for info in sim.drive(client, jobs)}
    assert all(word in reason for word in ("n1", python.lstrip("."), "--worker-python", "--pack"))
    assert len(sim.batches) == 1


def test_queued_workers_are_cancelled_once_every_job_has_started(sim, client):
    jobs = client.submit_many([JobSpec(["true"]), JobSpec(["true"]), JobSpec(WAITS)], workers=3)
    running = start_and_await(sim)
    until(lambda: client.poll() or sim.live() == [running])
    assert jobs[2].status().state is State.RUNNING
    Path("go").touch()
    assert {info.state for info in client.wait(jobs, 30)} == {State.SUCCEEDED}
    assert sim.finish(running) == 0
    assert client.clean() == 3


def test_cancelling_one_job_spares_its_worker(sim, client):
    jobs = client.submit_many([JobSpec(WAITS), JobSpec(["true"]), JobSpec(["touch", "never"])], workers=1)
    running = start_and_await(sim)
    client.cancel([jobs[0], jobs[2]])
    assert [str(info.state) for info in client.wait(jobs, 30)] == ["cancelled", "succeeded", "cancelled"]
    assert sim.finish(running) == 0
    assert not Path("never").exists()


def test_cancelling_a_group_cancels_its_workers_at_once(sim, client):
    jobs = client.submit_many([JobSpec(WAITS)] * 4, workers=2)
    start_and_await(sim)
    until(lambda: jobs[0].status().state is State.RUNNING)
    client.cancel(jobs)
    assert not sim.live()
    assert {info.state for info in client.wait(jobs, 30)} == {State.CANCELLED}
    assert len(sim.batches) == 1


def test_a_held_job_gets_a_worker_when_it_is_released(sim, client):
    jobs = client.submit_many([JobSpec(["true"])] * 2, workers=1)
    jobs[1].hold()
    sim.drive(client, jobs[:1])
    assert (jobs[1].status().state, sim.live()) == (State.HELD, [])
    jobs[1].release()
    assert sim.drive(client, jobs)[1].state is State.SUCCEEDED


def test_a_job_that_grows_gets_a_larger_worker(sim, client):
    spec = JobSpec(
        "[ $ANYBATCH_ATTEMPT = 2 ] || sleep 60", time="1s", retries=1, grow=100, retry_on=["timeout"]
    )
    jobs = client.submit_many([spec], workers=1, worker_time="10s")
    sim.start(first := sim.startable()[0])
    until(lambda: client.poll() or jobs[0].attempts()[1:])
    sim.kill(first, State.TIMEOUT)
    assert sim.drive(client, jobs)[0].state is State.SUCCEEDED
    assert sim.batches[-1].resources.time.total_seconds() == 160


def test_an_update_reaches_the_job_and_its_worker(sim, client):
    jobs = client.submit_many([JobSpec("echo $ANYBATCH_CPUS")] * 2, workers=1)
    client.update(jobs[1], cpus=3)
    sim.drive(client, jobs)
    assert [job.stdout.read_text() for job in jobs] == ["1\n", "3\n"]


def test_dependencies_across_groups(sim, client):
    first = client.submit(JobSpec("echo first >> order"))
    middle = client.submit_many([JobSpec("echo middle >> order", after=[first])] * 2, workers=2)
    last = client.submit(JobSpec("echo last >> order", after=middle))
    assert len(sim.batches) == 1
    sim.drive(client, [last])
    assert Path("order").read_text().split() == ["first", "middle", "middle", "last"]


def test_a_retry_runs_on_workers_again(sim, client):
    jobs = client.submit_many([JobSpec("[ -e mended ]")] * 6, workers=2)
    sim.drive(client, jobs)
    Path("mended").touch()
    assert {info.state for info in sim.drive(client, client.retry(jobs))} == {State.SUCCEEDED}
    assert [batch.size for batch in sim.batches] == [2, 2]


def test_workers_are_no_jobs_to_the_user(sim, client):
    jobs = client.submit_many([JobSpec(["true"], name="step")] * 3, workers=2)
    assert client.jobs() == client.jobs("last") == client.jobs("*") == jobs
    assert [summary.size for summary in client.overview().recent(5).jobs.summaries()] == [3]
    assert not client.select(jobs).unsent()
    assert jobs[0].status().reason == "its workers are pending"


def test_a_refusal_of_the_workers_leaves_nothing(sim, client):
    sim.before_submit = RejectedError("no such partition")
    with pytest.raises(RejectedError, match="no such partition"):
        client.submit_many([JobSpec(["true"])] * 3, workers=2)
    assert not client.jobs()
    assert not client.overview().has_work_here()


def test_an_outage_at_the_submit_is_waited_out(sim, client):
    sim.down = True
    parent = JobSpec(["true"])
    jobs = client.submit_many([parent, JobSpec(["true"], after=[parent])], workers=2)
    assert "down" in jobs[0].status().reason
    sim.down = False
    assert {info.state for info in sim.drive(client, jobs)} == {State.SUCCEEDED}


def test_a_client_that_dies_in_the_submit_sends_no_worker_twice(sim, client):
    sim.after_submit = Crash()
    with pytest.raises(Crash):
        client.submit_many([JobSpec("echo run >> runs")] * 4, workers=2)
    later = sim.client()
    assert {info.state for info in sim.drive(later, later.jobs())} == {State.SUCCEEDED}
    assert (len(sim.batches), Path("runs").read_text()) == (1, "run\n" * 4)


def test_a_restored_journal_runs_nothing_again(sim, tmp_path):
    client = sim.client(state_dir=tmp_path / "now")
    sim.down = True
    jobs = client.submit_many(
        [JobSpec("echo run >> runs; exit $((2 - ANYBATCH_ATTEMPT))", retries=1)] * 3, workers=2
    )
    (tmp_path / "backup").mkdir()
    shutil.copy(tmp_path / "now/journal.sqlite", tmp_path / "backup")
    sim.down = False
    for element in until(lambda: client.poll() or sim.startable()):
        sim.start(element)
    client.wait(jobs, 60)
    restored = sim.client(state_dir=tmp_path / "backup")
    assert {info.state for info in restored.wait(restored.jobs(), 30)} == {State.SUCCEEDED}
    assert Path("runs").read_text() == "run\n" * 6


def test_a_purged_spool_ends_the_jobs_as_lost(sim, client):
    jobs = client.submit_many([JobSpec(["true"])] * 3, workers=1)
    shutil.rmtree(jobs[0].stdout.parents[1])
    assert {(info.state, "deleted" in info.reason) for info in sim.drive(client, jobs)} == {
        (State.LOST, True)
    }


def test_a_claim_that_stayed_empty_ends_its_job(sim, client):
    jobs = client.submit_many([JobSpec(["true"])] * 2, workers=1)
    (tickets,) = jobs[0].stdout.parents[1].glob("*/*/tickets.0")
    (tickets.parent / "0" / "0").touch()
    assert [info.state for info in sim.drive(client, jobs)] == [State.LOST, State.SUCCEEDED]


@pytest.mark.parametrize("retries", [0, 1])
def test_a_worker_that_dies_before_a_claims_first_line_takes_that_job_with_it(sim, client, retries):
    jobs = client.submit_many([JobSpec(WAITS), JobSpec(["true"], retries=retries)], workers=1)
    running = start_and_await(sim)
    (tickets,) = jobs[0].stdout.parents[1].glob("*/*/tickets.0")
    (tickets.parent / "0" / "1").touch()
    sim.kill(running, State.PREEMPTED, signal.SIGKILL)
    sim.drive(client, jobs)
    assert [each.info.state for each in jobs[1].attempts()] == [State.PREEMPTED, *[State.SUCCEEDED] * retries]
    assert len(sim.elements) == 1 + retries


def test_a_claim_that_is_seen_empty_for_a_moment_is_no_dead_workers(sim):
    client = sim.client(scheduler={"grace": "1h"})
    jobs = client.submit_many([JobSpec(WAITS), JobSpec(["true"])], workers=1)
    running = start_and_await(sim)
    (tickets,) = jobs[0].stdout.parents[1].glob("*/*/tickets.0")
    (claim := tickets.parent / "0" / "1").touch()
    sim.kill(running, State.PREEMPTED)
    until(lambda: jobs[1].status().state is State.RUNNING)
    claim.write_text("start 1 n1\nnote worker=1.2\nend 0 2 ok .\n")
    assert jobs[1].wait(60).state is State.SUCCEEDED


def test_a_release_reaches_workers_that_were_held_from_outside(sim, client):
    jobs = client.submit_many([JobSpec(["true"])], workers=1)
    sim.live()[0].state = State.HELD
    until(lambda: jobs[0].status().reason == "its workers are held")
    client.release(jobs)
    assert sim.startable()


def test_the_schedulers_id_of_workers_stands_for_their_jobs(sim, client):
    jobs = client.submit_many([JobSpec(WAITS)] * 3, workers=2)
    running = start_and_await(sim)
    until(lambda: jobs[0].status().state is State.RUNNING)
    assert client.jobs("1") == jobs
    assert client.jobs(running.id) == jobs[:1]
    assert sim.batches[0].comment.startswith(f"anybatch workers of {jobs[0].group}:")


def test_a_job_says_that_its_worker_is_suspended(sim, client):
    (job,) = client.submit_many([JobSpec(WAITS)], workers=1)
    running = start_and_await(sim)
    running.state = State.SUSPENDED
    until(lambda: job.status().reason == "its worker is suspended")
    running.state = State.RUNNING
    until(lambda: job.status().reason is None)


def test_a_worker_is_no_larger_once_the_job_that_grew_has_ended(sim, client):
    jobs = client.submit_many([JobSpec(["true"])] * 3, workers=1)
    client.hold(jobs[2])
    client.update(jobs[1], cpus=3)
    sim.drive(client, jobs[:2])
    client.release(jobs)
    sim.drive(client, jobs)
    assert [batch.resources.cpus for batch in sim.batches[-2:]] == [3, None]
