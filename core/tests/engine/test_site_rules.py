"""A policy sees what the scheduler will be asked: for a pack, a worker, a grown job and native words."""

from datetime import timedelta

import pytest
from core.tests.sim import BACKENDS, Full, installed, until

from anybatch import JobSpec, RejectedError, State, hookimpl

MINUTE = timedelta(minutes=1)
CHARGED = []


class ByTime:
    @hookimpl
    def adjust(self, spec):
        if not spec.time:
            return {"time": "2m", "queue": "short"}
        if spec.time > 60 * MINUTE:
            raise RejectedError("an hour at most")
        if spec.account == "capped":
            return {"time": min(spec.time, 3 * MINUTE)}
        return None if spec.queue else {"queue": "short" if spec.time <= 5 * MINUTE else "long"}

    @hookimpl(wrapper=True)
    def submit(self, batch):
        if batch.resources.account == "overdrawn":
            raise RejectedError("that account is overdrawn")
        ids = yield
        CHARGED.append(batch)
        return ids


class WithNativeTime(Full):
    @hookimpl
    def interpret(self, request):
        return {"time": request.native * MINUTE or None} if request.native is not None else None


@pytest.fixture
def client(sim):
    with installed(
        backends=BACKENDS | {"sim": f"{__name__}:WithNativeTime"}, policies={"site": f"{__name__}:ByTime"}
    ):
        yield sim.client()


def asked(sim):
    return [(batch.resources.time // MINUTE, batch.resources.queue) for batch in sim.batches]


@pytest.mark.parametrize(
    ("fields", "pack", "expected"),
    [
        ({"time": "2m"}, 3, (6, "long")),
        ({"time": "2m"}, 2, (4, "short")),
        ({"time": "2m", "queue": "mine"}, 3, (6, "mine")),
        ({"time": "2m", "account": "capped"}, 3, (3, None)),
        ({}, 3, (6, "long")),
    ],
)
def test_a_policy_sees_the_time_of_a_whole_pack(sim, client, fields, pack, expected):
    client.submit_many([JobSpec("true", **fields)] * 9, pack=pack)
    assert asked(sim) == [expected]


def test_a_pack_is_refused_for_its_sum_also_in_a_dry_run(client):
    for call in (client.preview, client.submit_many):
        with pytest.raises(RejectedError, match="an hour at most"):
            call([JobSpec("true", time="30m")] * 3, pack=3)


def test_workers_are_placed_by_their_own_time(sim, client):
    client.submit_many([JobSpec("true", time="2m")] * 4 + [JobSpec("true", time="6m")], workers=1)
    assert asked(sim) == [(20, "long")]


def time_out(sim, client, job):
    element = sim.start(sim.of(job))
    until(lambda: job.status().state is State.RUNNING)
    sim.kill(element, State.TIMEOUT)
    until(lambda: job.status().state.ended or job.native_id not in (None, element.id))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [(4, "short"), (16, "long")]),
        ({"queue": "short"}, [(4, "short"), (16, "short")]),
        ({"account": "capped"}, [(3, None), (3, None)]),
    ],
)
def test_a_grown_job_is_placed_anew(sim, client, fields, expected):
    time_out(sim, client, client.submit(JobSpec("sleep 300", time="4m", retries=1, grow=4, **fields)))
    assert asked(sim) == expected


def test_a_job_cannot_grow_past_a_policy(sim, client):
    job = client.submit(JobSpec("sleep 300", time="40m", retries=1, grow=2))
    time_out(sim, client, job)
    assert job.wait(60).reason == "was refused: an hour at most"
    assert asked(sim) == [(40, "long")]


def test_retry_and_update_place_a_job_anew(sim, client):
    job = client.submit(JobSpec("true", time="2m"))
    assert vars(job.spec).keys() == {"command", "time", "queue", "cwd"}
    client.update([job], time="10m")
    assert asked(sim)[-1] == (10, "long")
    job.cancel()
    job.wait(60)
    client.retry([job], time="1m")
    assert asked(sim)[-1] == (1, "short")


def test_a_policy_sees_native_words_and_is_not_overruled_by_them(sim, client):
    client.submit(JobSpec("true", time="2m", native={"sim": 30}))
    assert asked(sim) == [(2, "long")]
    with pytest.raises(RejectedError, match="an hour at most"):
        client.submit(JobSpec("true", time="2m", native={"sim": 0}))
    with pytest.raises(RejectedError, match=r"a site policy changes this job's time.*time 30m"):
        client.submit(JobSpec("true", account="capped", native={"sim": 30}))


@pytest.mark.parametrize(("native", "shown"), [(30, "time 30m"), (0, "time without a bound")])
def test_limits_see_native_words(sim, native, shown):
    with installed(backends={"sim": f"{__name__}:WithNativeTime"}):
        client = sim.client(config={"limits": {"time": "10m"}})
        with pytest.raises(RejectedError, match=f"asked for {shown}, above the limit of 10m"):
            client.submit(JobSpec("true", time="2m", native={"sim": native}))
    assert not sim.batches


def test_a_dry_run_meets_a_wrapper_for_every_batch_and_charges_nothing(sim, client):
    specs = [JobSpec("true", time="1m", cpus=count) for count in range(1, 8)]
    CHARGED.clear()
    assert "7 submissions" in client.preview(specs)
    with pytest.raises(RejectedError, match="overdrawn"):
        client.preview([*specs, JobSpec("true", account="overdrawn")])
    assert not (CHARGED or sim.batches)


class WithNativeAccount(Full):
    @hookimpl
    def interpret(self, request):
        return {"account": request.native}


class NeedsAccount:
    @hookimpl
    def adjust(self, spec):
        if not spec.account:
            raise RejectedError("name an account")


def test_a_policy_sees_that_native_takes_the_account_away(sim):
    backends = BACKENDS | {"sim": f"{__name__}:WithNativeAccount"}
    with installed(backends=backends, policies={"site": f"{__name__}:NeedsAccount"}):
        sim.client().submit(JobSpec("true", account="a", native={"sim": "b"}))
        with pytest.raises(RejectedError, match="name an account"):
            sim.client().submit(JobSpec("true", account="a", native={"sim": ""}))
