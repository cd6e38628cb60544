"""What workers ask the scheduler for, and what is refused."""

from datetime import timedelta

import pytest

from anybatch import JobSpec, RejectedError, SpecError

TRUE = JobSpec(["true"])


@pytest.mark.parametrize(
    ("count", "time", "options", "limit", "expected"),
    [
        (100, "1m", {"workers": 2}, None, 51),
        (100, "1m", {"workers": 2, "slots": 5}, None, 11),
        (100, "1m", {"workers": 2}, "20m", 20),
        (100, "1h", {"workers": 2}, None, 12 * 60),
        (100, "1d", {"workers": 2}, None, 24 * 60 + 1),
        (100, "1m", {"workers": 2, "worker_time": "5m"}, None, 5),
        (100, None, {"workers": 2}, None, None),
    ],
)
def test_a_workers_time(sim, count, time, options, limit, expected):
    client = sim.client(config={"limits": {"time": limit}})
    client.submit_many([TRUE.replace(time=time)] * count, **options)
    assert sim.batches[0].resources.time == (expected and timedelta(minutes=expected))


def test_no_more_workers_are_sent_than_the_jobs_can_use(sim, client):
    client.submit_many([TRUE] * 5, workers=100, slots=2)
    assert [batch.size for batch in sim.batches] == [3]


def test_limits_see_what_a_worker_asks_for(sim):
    client = sim.client(config={"limits": {"cpus": 4, "memory": "1G"}})
    with pytest.raises(RejectedError, match="each worker, with 3 of the largest job: cpus 6 is above"):
        client.submit_many([TRUE.replace(cpus=2)] * 9, workers=1, slots=3)
    client.submit_many([TRUE.replace(memory="1G")], workers=1)
    assert [batch.resources.memory for batch in sim.batches] == [1 << 30]


@pytest.mark.parametrize(
    ("specs", "options", "message"),
    [
        ([TRUE], {"workers": 0}, "workers"),
        ([TRUE], {"workers": "many"}, "workers"),
        ([TRUE], {"slots": 2}, "slots is for workers"),
        ([TRUE], {"workers": 2, "pack": 2}, "choose one"),
        ([TRUE], {"workers": 2, "max_running": 1}, "leave out max_running"),
        ([TRUE], {"workers": 2, "worker_time": "soon"}, "worker_time"),
        ([TRUE, TRUE.replace(ranks=2)], {"workers": 2}, "job 1: with ranks"),
        ([TRUE.replace(time="2h")], {"workers": 2, "worker_time": "1h"}, "above the workers' 1h"),
        ([TRUE, TRUE.replace(queue="gpu")], {"workers": 2}, "all workers have one queue"),
    ],
)
def test_refusals(sim, client, specs, options, message):
    for call in (client.preview, client.submit_many):
        with pytest.raises(SpecError, match=message):
            call(specs, **options)
    assert not sim.batches and not client.jobs()


def test_without_a_shared_file_system(sim, client):
    sim.can(shared_filesystem=False)
    with pytest.raises(SpecError, match="use pack"):
        client.submit_many([TRUE], workers=1)


def test_a_preview_shows_the_workers_request(client):
    text = client.preview([TRUE.replace(cpus=2)] * 50, workers=4, slots=3)
    assert "# 50 jobs on 4 workers of sim" in text
    assert '# 4 × {"cpus":6}' in text
