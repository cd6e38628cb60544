"""Arrays, limits, dependencies, retries and packs."""

import signal
from datetime import timedelta
from pathlib import Path

import pytest
from core.tests.sim import rounds, sql, until

from anybatch import ExitInfo, JobSpec, RejectedError, SpecError, State

TRUE, FALSE = JobSpec(["true"]), JobSpec(["false"])
SLOW = {"poll_interval": "1h"}


def step(name, code=0, **fields):
    return JobSpec(f"echo {name} >>order; exit {code}", name=name, **fields)


def order():
    return Path("order").read_text().split()


def states(infos):
    return [str(info.state) for info in infos]


def test_equal_resources_share_arrays_split_at_the_limit(sim, client):
    jobs = client.submit_many(JobSpec(["echo", n], cpus=1 + (n >= 2100)) for n in range(2105))
    assert [(batch.size, batch.resources.cpus) for batch in sim.batches] == [
        (1000, 1),
        (1000, 1),
        (100, 1),
        (5, 2),
    ]
    for n in (0, 999, 1000, 2104):
        sim.run(sim.of(jobs[n]))
        assert jobs[n].stdout.read_text() == f"{n}\n"


def test_what_the_backend_cannot_express_is_refused(sim, client):
    sim.can(resources={"cpus"})
    with pytest.raises(SpecError, match="job 1: the sim backend cannot express gpus"):
        client.submit_many([TRUE, TRUE.replace(gpus=1)])
    assert (sim.batches, client.jobs()) == ([], [])


def test_max_running_is_shared_by_arrays_that_all_go_out_at_once(sim, client):
    client.submit_many([TRUE] * 2500, max_running=50)
    assert [(batch.size, batch.max_running) for batch in sim.batches] == [(1000, 20), (1000, 20), (500, 10)]


@pytest.mark.parametrize("able", [{"throttle": False}, {"max_array_size": 2}, {"max_array_size": 1}])
def test_max_running_holds_where_the_scheduler_cannot_keep_it(sim, client, able):
    sim.can(**able)
    jobs = client.submit_many([TRUE] * 9, max_running=3)
    assert jobs[-1].status().reason == "held back: max_running is 3"
    while live := sim.live():
        tokens = [element.batch.token for element in live]
        assert sum(min(tokens.count(batch.token), batch.max_running or 9) for batch in sim.batches) <= 3
        sim.run(live[0])
        client.poll()
    assert states(sim.drive(client, jobs)) == ["succeeded"] * 9


def test_a_full_queue_is_filled_and_then_fed(sim):
    sim.limit, client = 10, sim.client(scheduler=SLOW)
    jobs = client.submit_many([TRUE] * 60)
    assert 8 <= len(sim.live()) <= 10
    assert jobs[-1].status().reason == "held back: the queue is full: too many jobs"
    assert states(sim.drive(client, jobs)) == ["succeeded"] * 60
    assert sim.calls.count("submit") <= 16


def test_a_queue_that_others_have_filled_is_tried_again(sim, client):
    sim.limit = 0
    job = client.submit(TRUE)
    sim.limit = 1
    assert states(sim.drive(client, [job])) == ["succeeded"]


def test_max_queued_counts_all_groups_and_feeds_in_bulk(sim):
    client = sim.client(scheduler={"max_queued": 20, **SLOW})
    jobs = client.submit_many([TRUE] * 30) + client.submit_many([TRUE] * 30)
    while live := sim.live():
        assert len(live) <= 20
        sim.run(live[0])
        client.poll()
    assert states(client.wait(jobs, 60)) == ["succeeded"] * 60
    assert len(sim.batches) <= 11


def test_submit_rate_holds_submissions_back(sim):
    client = sim.client(scheduler={"submit_rate": "1/h"})
    first, second = client.submit(TRUE), client.submit(TRUE)
    rounds(sim, client, 2)
    assert first.native_id and not second.native_id
    assert "submit_rate" in second.status().reason
    sql(client, "UPDATE sites SET last_submit_at = last_submit_at - 3600")
    assert states(sim.drive(client, [second])) == ["succeeded"]


def diamond(code=0):
    a = step("a", code)
    b, c = step("b", after=a), step("c", after=a)
    join = JobSpec(None, after=[b, c])
    return [a, b, c, join, step("d", after=join)]


def test_a_graph_of_successes_needs_no_client(sim, client):
    jobs = client.submit_many(diamond())
    sim.run_all()
    assert order() == ["a", "b", "c", "d"]
    assert states(client.wait(jobs, 60)) == ["succeeded"] * 5
    assert len(sim.batches) == 3


@pytest.mark.parametrize("ordering", [True, False])
def test_a_failure_skips_every_descendant_and_is_named(sim, client, ordering):
    sim.can(ordering=ordering)
    jobs = client.submit_many(diamond(3))
    cleanup = client.submit(step("cleanup", after_any=jobs[-1]))
    infos = sim.drive(client, [*jobs, cleanup])
    assert states(infos) == ["failed", *["skipped"] * 4, "succeeded"]
    assert {info.reason for info in infos[1:5]} == {f"did not run, because {jobs[0].id} (a) ended as failed"}
    assert order() == ["a", "cleanup"]


def test_a_scheduler_that_starts_a_child_too_soon_runs_nothing(sim, client):
    parent = client.submit(step("a"))
    children = [client.submit(step("b", after=parent)), client.submit(step("c", after_any=parent))]
    for child in children:
        sim.run(sim.of(child))
    assert not Path("order").exists()
    assert states(sim.drive(client, children)) == ["succeeded"] * 2
    assert order() == ["a", "b", "c"]


def test_doomed_children_leave_the_queue_early(sim, client):
    parent = client.submit(FALSE)
    child = client.submit(TRUE.replace(after=parent))
    sim.run(sim.of(parent))
    assert child.wait(60).state is State.SKIPPED
    assert sim.live() == []


def test_a_child_that_the_scheduler_dropped_goes_out_again(sim, client):
    parent = client.submit(step("a"))
    child = client.submit(step("b", after=parent))
    sim.kill(sim.of(child), State.SKIPPED)
    assert states(sim.drive(client, [child])) == ["succeeded"]
    assert len(child.attempts()) == 1


@pytest.mark.parametrize(("parent", "state"), [(TRUE, "succeeded"), (FALSE, "skipped")])
def test_a_parent_that_the_scheduler_has_forgotten_still_counts(sim, client, parent, state):
    job = client.submit(parent)
    sim.run_all()
    sim.elements.clear()
    assert states(sim.drive(client, [client.submit(TRUE.replace(after=job.id))])) == [state]
    assert not any(batch.after for batch in sim.batches)


def test_a_stage_with_a_parent_for_each_job_is_one_array(sim, client):
    first = client.submit_many([TRUE, FALSE] * 10)
    second = client.submit_many([TRUE.replace(after=job) for job in first])
    assert [(batch.size, batch.paired) for batch in sim.batches] == [(20, False), (20, True)]
    assert states(sim.drive(client, second)) == ["succeeded", "skipped"] * 10


def test_a_stage_that_the_client_holds_back_goes_out_in_few_arrays(sim):
    sim.can(ordering=False)
    client = sim.client(scheduler=SLOW)
    second = client.submit_many([TRUE.replace(after=job) for job in client.submit_many([TRUE] * 60)])
    while live := sim.live():
        sim.run(live[-1])
        client.poll()
    assert states(client.wait(second, 60)) == ["succeeded"] * 60
    assert len(sim.batches) <= 15


def test_children_wait_for_a_parents_last_attempt(sim, client):
    parent = client.submit(JobSpec("echo a >>order; ((ANYBATCH_ATTEMPT == 2))", retries=1))
    children = client.submit_many([step("b", after=parent), step("c", after_any=parent)])
    assert states(sim.drive(client, children)) == ["succeeded"] * 2
    assert order() == ["a", "a", "b", "c"]


def test_a_long_chain_is_skipped_whole(sim, client):
    chain = [FALSE]
    for _ in range(300):
        chain.append(TRUE.replace(after=chain[-1]))
    assert set(states(sim.drive(client, client.submit_many(chain))[1:])) == {"skipped"}


def test_unknown_parents_are_refused(client):
    with pytest.raises(SpecError, match="no job has the id or name 'k3f9x2'"):
        client.submit(TRUE.replace(after="k3f9x2"))
    with pytest.raises(SpecError, match="not earlier in this call"):
        client.submit(TRUE.replace(after=FALSE))


@pytest.mark.parametrize("stdout", [None, "out"])
def test_each_attempt_keeps_its_output_and_its_end(sim, client, stdout):
    job = client.submit(JobSpec("echo $ANYBATCH_ATTEMPT; exit $ANYBATCH_ATTEMPT", retries=2, stdout=stdout))
    assert sim.drive(client, [job])[0].exit_code == 3
    assert [(a.info.exit_code, a.stdout.read_text()) for a in job.attempts()] == [
        (1, "1\n"),
        (2, "2\n"),
        (3, "3\n"),
    ]


def test_retry_on_chooses_the_ends_that_are_retried(sim, client):
    job = client.submit(FALSE.replace(retries=2, retry_on="timeout"))
    sim.drive(client, [job])
    assert len(job.attempts()) == 1


def test_grow_multiplies_what_ran_out_up_to_the_limit(sim):
    client = sim.client(config={"limits": {"memory": "300M"}})
    job = client.submit(TRUE.replace(memory="100M", time="1m", retries=3, grow=2))
    for cause in (State.OUT_OF_MEMORY, State.TIMEOUT, State.OUT_OF_MEMORY):
        sim.kill(until(lambda: client.poll() or sim.live())[0], cause)
    assert states(sim.drive(client, [job])) == ["succeeded"]
    asked = [(batch.resources.memory >> 20, batch.resources.time.seconds) for batch in sim.batches]
    assert asked == [(100, 60), (200, 60), (200, 120), (300, 120)]
    with pytest.raises(RejectedError, match="memory 1G is above the limit of 300M"):
        client.submit(TRUE.replace(memory="1G"))


def test_retry_makes_new_jobs_of_what_did_not_succeed(sim):
    client = sim.client(config={"defaults": {"setup": ["echo setup >>order"]}})
    a = JobSpec("echo a >>order; [ -e fixed ]", env={"X": "1"})
    first = client.submit_many([step("ok"), a, step("b", after=a)], keys="xyz", label="run")
    last = client.submit(step("c", after=first[0].id.split(".")[0]))
    sim.drive(client, [last])
    Path("fixed").touch()
    Path("order").unlink()
    again = client.retry([*first, last], cpus=2)
    assert states(sim.drive(client, again)) == ["succeeded"] * 3
    assert order() == ["setup", "a", "setup", "b", "setup", "c"]
    assert (again[0].spec.cpus, again[0].spec.env, again[0].id[-2:]) == (2, {"X": "1"}, ".1")
    assert [job.key for job in client.snapshots(client.jobs(label="run"))] == list("xyzyz")
    assert first[1].wait().state is State.FAILED


def test_packed_jobs_have_their_own_ends_and_outputs(sim, client):
    commands = ["echo 0", "exit 3", "kill -SEGV $$", "echo 3", "echo 4"]
    jobs = client.submit_many([JobSpec(command, time="10m") for command in commands], pack=4)
    assert [(batch.size, batch.resources.time) for batch in sim.batches] == [(2, timedelta(minutes=40))]
    assert [info.exit_code for info in sim.drive(client, jobs)] == [0, 3, 139, 0, 0]
    assert jobs[3].stdout.read_text() == "3\n"


def test_a_packed_job_has_its_own_time_limit(sim, client):
    jobs = client.submit_many([JobSpec("sleep 600", time="2s"), JobSpec("true", time="2s")], pack=2)
    assert states(sim.drive(client, jobs)) == ["timeout", "succeeded"]


def test_a_pack_shrinks_to_fit_the_sites_time_limit(sim):
    sim.client(config={"limits": {"time": "25m"}}).submit_many([TRUE.replace(time="10m")] * 4, pack=4)
    assert [(batch.size, batch.resources.time.seconds) for batch in sim.batches] == [(2, 1200)]


def running_pack(sim, client):
    jobs = client.submit_many(
        [step("a"), JobSpec("sh -c 'touch ready; exec sleep 600'"), step("c"), step("d")], pack=4
    )
    element = sim.start(sim.of(jobs[0]))
    until(Path("ready").exists)
    return jobs, element


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_cause_of_a_killed_pack_is_the_running_jobs_alone(sim, client, number):
    jobs, element = running_pack(sim, client)
    sim.kill(element, State.NODE_FAILURE, number)
    assert states(sim.drive(client, jobs)) == ["succeeded", "node_failure", "succeeded", "succeeded"]
    assert (order(), len(jobs[3].attempts())) == (["a", "c", "d"], 1)


def test_cancelling_one_job_spares_its_pack(sim, client):
    jobs, element = running_pack(sim, client)
    client.cancel(jobs[1:3])
    sim.finish(element)
    assert states(client.wait(jobs, 60)) == ["succeeded", "cancelled", "cancelled", "succeeded"]
    assert (order(), len(sim.batches)) == (["a", "d"], 1)


def test_a_pack_that_never_starts_is_not_sent_for_ever(sim, client):
    jobs = client.submit_many([TRUE] * 2, pack=2)
    element = sim.of(jobs[0])
    element.state, element.info = State.FAILED, ExitInfo(State.FAILED, 1)
    assert states(client.wait(jobs, 60)) == ["failed"] * 2


@pytest.mark.parametrize(("backend", "pack"), [("sim", None), ("basic", None), ("sim", 2)])
def test_hold_and_release_work_on_every_backend(sim, backend, pack):
    client = sim.client(backend)
    held, free = client.submit_many([step("held"), step("free")], pack=pack)
    held.hold()
    sim.drive(client, [free])
    assert (held.status().state, order()) == (State.HELD, ["free"])
    held.release()
    assert states(sim.drive(client, [held])) == ["succeeded"]
    assert order() == ["free", "held"]


def test_a_priority_reaches_the_scheduler_or_is_refused(sim, client):
    client.submit(TRUE).set_priority(-5)
    assert sim.calls[-1] == "priority -5"
    with pytest.raises(RejectedError, match="no priority"):
        sim.client("basic").submit(TRUE).set_priority(-5)
