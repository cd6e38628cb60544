"""Faults that users of other Dask deployments have met."""

import time

import distributed
import pytest
from plugins.dask.tests.helpers import IDLE, PATIENCE, local, make, open_jobs, states, submissions, until

from anybatch import JobSpec, RejectedError, State, UnavailableError
from anybatch_dask import WorkersFailedError


def test_a_failing_setup_gets_a_few_replacements_and_then_an_error_with_the_log(tmp_path):
    setup = f"[ -e {tmp_path}/fixed ] || {{ echo 'no module <python>' >&2; exit 1; }}"
    with make(6, setup=setup) as cluster, distributed.Client(cluster) as dask:
        child = dask.submit(abs, dask.submit(abs, -1))
        with pytest.raises(WorkersFailedError, match=r"(?s)failed with exit code 1.*\nno module <python>$"):
            dask.wait_for_workers(1, PATIENCE)
        assert states(cluster) == [State.FAILED] * (6 + 3)

        for future in child, dask.submit(abs, -2):
            error = future.exception(PATIENCE)
            assert isinstance(error, WorkersFailedError)
            assert (error.job_id, error.info.exit_code) == (cluster.jobs[-1].id, 1)
            assert error.log == "no module <python>"

        (tmp_path / "fixed").touch()
        cluster.scale(1)
        assert cluster.error is None
        assert dask.submit(abs, -3).result(PATIENCE) == 3


def test_adapting_does_not_renew_the_replacements():
    with make(setup="exit 1", replacements=1) as cluster, distributed.Client(cluster) as dask:
        cluster.adapt(maximum=1, interval="50ms")
        with pytest.raises(WorkersFailedError, match="is empty"):
            dask.submit(abs, -1).result(PATIENCE)
        with pytest.raises(WorkersFailedError):
            dask.submit(abs, -2).result(PATIENCE)
        assert len(cluster.jobs) == 2


def test_a_refusal_is_raised_and_an_outage_is_waited_out(monkeypatch):
    client = local()
    answers, submit_many = [RejectedError("no such account"), UnavailableError("down")], client.submit_many

    def submit(*args, **options):
        if answers:
            raise answers.pop(0)
        return submit_many(*args, **options)

    monkeypatch.setattr(client, "submit_many", submit)
    with make(client=client, worker_command=IDLE) as cluster, distributed.Client(cluster) as dask:
        with pytest.raises(RejectedError, match="no such account"):
            cluster.scale(1)
        with pytest.raises(RejectedError, match="no such account"):
            dask.submit(abs, -1).result(PATIENCE)
        cluster.scale(1)
        until(lambda: cluster.jobs)
        assert cluster.error is None


def test_short_lived_workers_retire_in_time_and_every_result_arrives(tmp_path):
    def work(n):
        with open(tmp_path / "runs", "a") as file:
            print(n, file=file)
        time.sleep(0.25)
        return n * n

    with make(1, time="60s", retire_within="50s") as cluster, distributed.Client(cluster) as dask:
        futures = []
        while sum(state.ended for state in states(cluster)) < 2:
            futures += dask.map(work, range(len(futures), len(futures) + 8))
            distributed.wait(futures[:-4], PATIENCE)
        assert dask.gather(futures) == [n * n for n in range(len(futures))]
        assert states(cluster)[:2] == [State.SUCCEEDED] * 2
        assert sorted(map(int, (tmp_path / "runs").read_text().split())) == list(range(len(futures)))


def test_pending_jobs_of_two_processes_do_not_make_adapt_churn(monkeypatch):
    client = local(cpus=2)
    blocker = client.submit(JobSpec("sleep 600", cpus=2))
    with make(client=client, processes=2, nanny=True) as cluster, distributed.Client(cluster) as dask:
        futures = dask.map(abs, range(-30, 0))  # Dask wants three workers for these: a job and a half
        until(lambda: len(cluster.scheduler.tasks) == 30)
        adaptive = cluster.adapt(maximum_jobs=5, interval="50ms")
        targets, recommend = [], adaptive.recommendations
        monkeypatch.setattr(adaptive, "recommendations", lambda n: targets.append(n) or recommend(n))
        try:
            until(lambda: len(targets) > 60 and cluster.jobs)  # twice the checks of 30 s at the usual pace
            assert set(targets) == {3}
            assert states(cluster) == [State.PENDING] * 2
        finally:
            blocker.cancel()
        assert dask.gather(futures) == list(range(30, 0, -1))
        del futures
        until(lambda: not open_jobs(cluster))
        assert submissions(cluster) == 1
