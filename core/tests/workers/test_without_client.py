"""What workers do by themselves. No client takes a step until they have left."""

import random
from pathlib import Path

import pytest
from core.tests.sim import until

from anybatch import JobSpec, State


def run_workers(sim, **env):
    started = [sim.start(element, **env) for element in sim.startable()]
    return [sim.finish(element) for element in started]


def states(client, jobs):
    return [str(info.state) for info in client.wait(jobs, 30)]


def lines(name):
    return Path(name).read_text().splitlines()


def test_each_job_runs_once_in_one_submission(sim, client):
    jobs = client.submit_many([JobSpec("echo $ANYBATCH_INDEX >> ran; echo out")] * 60, workers=3)
    assert run_workers(sim) == [0, 0, 0]
    assert sorted(map(int, lines("ran"))) == list(range(60))
    assert set(states(client, jobs)) == {"succeeded"}
    assert [batch.size for batch in sim.batches] == [3]
    assert jobs[59].stdout.read_text() == "out\n"
    assert {job.native_id for job in jobs} <= set(sim.elements)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_graph_is_finished_in_order(sim, client, seed):
    chance, specs, expected, parents_of = random.Random(seed), [], [], []
    for number in range(120):
        parents = chance.sample(range(number), min(number, chance.choice([0, 1, 1, 2, 12])))
        strict = [parent for parent in parents if chance.random() < 0.6]
        code = chance.choice([None, 1, *[0] * 10])
        command = None if code is None else f"echo {number} >> ran; exit {code}"
        fields = {"cpus": chance.choice([1, 2])} if command else {}
        after_any = [specs[parent] for parent in parents if parent not in strict]
        specs.append(JobSpec(command, after=[specs[each] for each in strict], after_any=after_any, **fields))
        is_skipped = any(expected[parent] != "succeeded" for parent in strict)
        expected.append("skipped" if is_skipped else "failed" if code else "succeeded")
        parents_of.append(parents)
    jobs = client.submit_many(specs, workers=3)
    run_workers(sim)
    order = list(map(int, lines("ran")))
    assert sorted(order) == [n for n, spec in enumerate(specs) if spec.command and expected[n] != "skipped"]
    for place, number in enumerate(order):
        assert set(parents_of[number]).isdisjoint(order[place:])
    assert states(client, jobs) == expected
    assert len(sim.batches) == 1


def test_a_chain_deeper_than_a_scheduler_would_be_given(sim, client):
    sim.can(ordering=False)
    specs = []
    for number in range(150):
        specs.append(
            JobSpec(["touch", f"{number}"], after=specs[-1:], inputs=[f"{number - 1}"][: len(specs)])
        )
    jobs = client.submit_many(specs, workers=2)
    run_workers(sim)
    assert Path("149").exists()
    assert set(states(client, jobs)) == {"succeeded"}


def test_a_graph_that_spans_batches(sim, client, monkeypatch):
    monkeypatch.setattr("anybatch._engine.dispatch.publish.MAX_BATCH", 7)
    rows = [JobSpec(f"echo {number} >> rows") for number in range(20)]
    barrier = JobSpec(None, after=rows)
    merges = [JobSpec("wc -l < rows >> counts", after=[barrier]) for _ in range(10)]
    jobs = client.submit_many([*rows, barrier, *merges], workers=2)
    run_workers(sim)
    assert lines("counts") == ["20"] * 10
    assert set(states(client, jobs)) == {"succeeded"}


def test_ready_jobs_behind_many_that_wait_are_run(sim, client):
    slow, quick = JobSpec("until [ -e go ]; do sleep 0.02; done"), JobSpec(["true"])
    blocked = [JobSpec(["true"], after=[slow]) for _ in range(100)]
    free = [JobSpec(["touch", f"free{number}"], after=[quick]) for number in range(200)]
    jobs = client.submit_many([slow, quick, *blocked, *free], workers=2)
    started = [sim.start(element) for element in sim.startable()]
    until(lambda: len(list(Path().glob("free*"))) == 200)
    Path("go").touch()
    assert [sim.finish(element) for element in started] == [0, 0]
    assert set(states(client, jobs)) == {"succeeded"}


def test_lost_tickets_lose_no_job(sim, client):
    jobs = client.submit_many([JobSpec(["true"])] * 150, workers=1)
    (tickets,) = jobs[0].stdout.parents[1].glob("*/*/tickets.0")
    tickets.write_text("." * 140)
    run_workers(sim)
    assert set(states(client, jobs)) == {"succeeded"}
    assert len(sim.batches) == 1


def test_workers_leave_when_one_is_enough_for_what_waits(sim, client):
    parent = JobSpec("touch began; until [ -e go ]; do sleep 0.02; done")
    others = [JobSpec(["true"]), JobSpec(["true"])]
    jobs = client.submit_many([parent, *others, JobSpec(["touch", "merged"], after=[parent])], workers=3)
    first, *rest = sim.startable()
    sim.start(first)
    until(Path("began").exists)
    assert [sim.run(element) for element in rest] == [0, 0]
    Path("go").touch()
    sim.finish(first)
    assert Path("merged").exists()
    assert set(states(client, jobs)) == {"succeeded"}


def most_at_once(name):
    running = most = 0
    for line in lines(name):
        running += int(line)
        most = max(most, running)
    return most


def counted(name, together, amount=1, **fields):
    """It waits until so many have begun, which they can only if they run side by side."""
    wait = f"until [ $(grep -c '^[0-9]' {name}) -ge {together} ]; do sleep 0.01; done"
    return JobSpec(f"echo {amount} >> {name}; {wait}; sleep 0.05; echo -{amount} >> {name}", **fields)


def test_small_jobs_fill_the_room_of_a_large_one(sim, client):
    specs = [counted("load", 1, amount=4, cpus=4), *[counted("load", 5)] * 10]
    jobs = client.submit_many(specs, workers=1)
    assert sim.batches[0].resources.cpus == 4
    run_workers(sim)
    assert most_at_once("load") == 4
    assert set(states(client, jobs)) == {"succeeded"}


def test_memory_bounds_the_jobs_at_once(sim, client):
    specs = [JobSpec(["true"], cpus=8, memory="100M"), *[counted("load", 2, memory="500M")] * 5]
    client.submit_many(specs, workers=1, slots=2)
    assert (sim.batches[0].resources.cpus, sim.batches[0].resources.memory) == (16, 1064 << 20)
    run_workers(sim)
    assert most_at_once("load") == 2


def test_each_job_has_its_own_gpus(sim, client):
    command = """gpus=${CUDA_VISIBLE_DEVICES//,/ }; echo $gpus
        for gpu in $gpus; do mkdir $gpu || exit; done; sleep 0.1; for gpu in $gpus; do rmdir $gpu; done"""
    counts = [2, 1, 1, 1, 2, 1, 0]
    jobs = client.submit_many([JobSpec(command, gpus=count) for count in counts], workers=1, slots=2)
    run_workers(sim, CUDA_VISIBLE_DEVICES="GPU-a,GPU-b,GPU-c,GPU-d")
    assert set(states(client, jobs)) == {"succeeded"}
    assert [job.stdout.read_text().count("GPU-") for job in jobs] == counts


def test_a_worker_takes_no_job_that_would_outlast_it(sim, client):
    long, short = JobSpec(["true"], time="1h"), JobSpec(["true"], time="1m")
    jobs = client.submit_many([long, long, short], workers=1, worker_time="1h")
    assert run_workers(sim) == [0]
    client.read_records()
    assert [each.state for each in client.select(jobs).snapshots()] == ["succeeded", "pending", "succeeded"]
    assert {info.state for info in sim.drive(client, jobs)} == {State.SUCCEEDED}
    assert len(sim.batches) == 2


def test_a_job_runs_only_on_its_hosts(sim, client):
    on = [JobSpec(["true"], hosts=hosts) for hosts in (["n2"], ["n1", "n3"], [], [])]
    jobs = client.submit_many(on, workers=3)
    assert sorted(batch.resources.hosts for batch in sim.batches) == [(), ("n1", "n3"), ("n2",)]
    for element in sorted(sim.startable(), key=lambda each: each.batch.resources.hosts):
        sim.run(element, SIM_NODE=(*element.batch.resources.hosts, "n9")[0])
    assert [info.host for info in client.wait(jobs, 30)] == ["n2", "n1", "n9", "n9"]
