"""Real workers on the local backend."""

import asyncio
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import distributed
import psutil
import pytest
from distributed.core import Status
from plugins.dask.tests.helpers import IDLE, PATIENCE, connected, local, make, open_jobs, states, until

from anybatch import AnybatchError, JobSpec, State
from anybatch_dask import _workers
from anybatch_dask._scaler import Scaler


def test_a_job_of_two_processes_serves_over_tls_on_loopback(tmp_path, monkeypatch):
    odd = tmp_path / "a b&,%'$(x)"
    odd.mkdir()
    monkeypatch.setenv("ANYBATCH_SPOOL_DIR", str(odd / "spool"))
    options = {"cpus": 4, "memory": "2G", "processes": 2, "setup": "export GREETING=hello", "cwd": odd}
    with (
        make(2, worker_args=["--resources", "GPU=1 DISK=2"], host=None, interface="lo", **options) as cluster,
        distributed.Client(cluster) as dask,
    ):
        dask.wait_for_workers(2, PATIENCE)
        (job,) = cluster.jobs
        assert connected(cluster) == sorted(cluster.workers) == [f"{job.id}-0", f"{job.id}-1"]
        assert cluster.job_of(f"{job.id}-1") == job
        for address, worker in cluster.scheduler_info["workers"].items():
            assert address.startswith("tls://127.0.0.1:")
            assert (worker["nthreads"], worker["memory_limit"]) == (2, 2**30)
            assert worker["resources"] == {"GPU": 1, "DISK": 2}
        assert dask.submit(lambda: (os.environ["GREETING"], os.getcwd())).result() == ("hello", str(odd))

        processes = [psutil.Process(pid) for pid in dask.run(os.getpid).values()]
        processes += [processes[0].parent(), psutil.Process()]
        listening = [c for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
        assert len(listening) >= 8
        assert {c.laddr.ip for c in listening} == {"127.0.0.1"}
        assert cluster.dashboard_link.startswith("http://127.0.0.1:")

        secret = cluster.security.tls_worker_key.splitlines()[1].encode()
        (key,) = [p for p in odd.rglob("*") if p.is_file() and secret in p.read_bytes()]
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
        assert stat.S_IMODE(key.parent.stat().st_mode) == 0o700
        assert secret.decode() not in " ".join(processes[2].cmdline())

        logs = cluster.get_logs()
        assert set(logs) == {"Cluster", "Scheduler", f"Job {job.id}", *cluster.scheduler_info["workers"]}
        assert "Start Nanny" in logs[f"Job {job.id}"]
    assert not open_jobs(cluster)
    assert not key.exists()
    assert "Start Nanny" in cluster.get_logs()[f"Job {job.id}"]


def test_a_client_with_other_credentials_is_turned_away():
    with make() as cluster, pytest.raises(OSError):
        distributed.Client(cluster.scheduler_address, security=distributed.Security.temporary(), timeout=2)


def test_scaling_down_cancels_pending_jobs_and_then_lets_tasks_finish(tmp_path):
    def work(n):
        with open(tmp_path / f"started{n}", "a") as file:
            file.write("x")
        while not (tmp_path / "go").exists():
            time.sleep(0.05)
        return n

    with make(4, client=local(cpus=2)) as cluster, distributed.Client(cluster) as dask:
        cluster.wait_for_workers(2, PATIENCE)
        both = connected(cluster)
        cluster.scale(2)
        until(lambda: states(cluster) == [State.RUNNING] * 2 + [State.CANCELLED] * 2)
        assert connected(cluster) == both

        data = [dask.scatter(f"only on {name}", workers=[name]) for name in both]
        tasks = [dask.submit(work, n, workers=[w], allow_other_workers=True) for n, w in enumerate(both)]
        until(lambda: len(list(tmp_path.glob("started*"))) == 2)
        cluster.scale(1)
        until(lambda: len(cluster.scheduler.running) == 1)
        beats = {worker: worker.last_seen for worker in list(cluster.scheduler.workers.values())}
        assert len(beats) == 2
        until(lambda: all(worker.last_seen > seen + 2 for worker, seen in beats.items()))
        (tmp_path / "go").touch()
        until(lambda: len(open_jobs(cluster)) == 1)
        assert dask.gather(tasks) == [0, 1]
        assert dask.gather(data) == [f"only on {name}" for name in both]
        assert [path.read_text() for path in tmp_path.glob("started*")] == ["x", "x"]
        assert len(cluster.jobs) == 4


def test_asynchronous_use_without_tls():
    async def main():
        async with (
            make(asynchronous=True, security=False, dashboard_address=None) as cluster,
            distributed.Client(cluster, asynchronous=True) as dask,
        ):
            assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
            assert (cluster.dashboard_link, cluster.scheduler.http_server.address) == ("", "127.0.0.1")
            cluster.scale(5)
            await cluster.scale(1)
            await cluster.wait_for_workers(1, PATIENCE)
            assert await dask.submit(pow, 2, 5) == 32
            assert "Submitted" in (await cluster.get_logs())["Cluster"]
        return cluster

    assert [state.ended for state in states(asyncio.run(main()))] == [True]


def test_a_blocked_batch_scheduler_does_not_block_dask(monkeypatch, tmp_path):
    client = local()
    submit_many = client.submit_many

    def slow(*args, **options):
        (tmp_path / "called").touch()
        until((tmp_path / "answer").exists)
        return submit_many(*args, **options)

    monkeypatch.setattr(client, "submit_many", slow)

    async def main():
        async with make(client=client, asynchronous=True, worker_command=IDLE) as cluster:
            cluster.scale(2)
            await asyncio.to_thread(until, (tmp_path / "called").exists)
            assert (await cluster.scheduler_comm.identity())["type"] == "Scheduler"
            closing = asyncio.ensure_future(cluster.close())
            await asyncio.to_thread(until, lambda: cluster.scheduler.status.name == "closed")
            (tmp_path / "answer").touch()
            await closing

    asyncio.run(main())
    assert [info.state for info in client.wait(client.jobs(), PATIENCE)] == [State.CANCELLED] * 2


def test_a_hundred_workers_are_one_array_and_closing_cancels_them():
    client = local(cpus=1)
    client.submit(JobSpec("sleep 600", name="blocker"))
    try:
        with make(client=client, name="crowd") as cluster:
            cluster.scale(100)
            assert len({job.native_id.replace("_", ".").partition(".")[0] for job in cluster.jobs}) == 1
            assert client.jobs("crowd") == cluster.jobs
            with pytest.raises(TimeoutError):
                cluster.wait_for_workers(1, timeout=0)
    finally:
        client.cancel("blocker")
    assert states(cluster) == [State.CANCELLED] * 100
    cluster.close()
    with pytest.raises(AnybatchError, match="closed"):
        cluster.scale(1)


def test_scaling_in_other_units_and_by_name():
    with make(processes=2, threads=2, memory="1G", worker_command=IDLE) as cluster:
        for amount, jobs in [({"n": 3}, 2), ({"jobs": 3}, 3), ({"cores": 5}, 2), ({"memory": "2100M"}, 3)]:
            cluster.scale(**amount)
            assert len(cluster.plan) == 2 * jobs
        name = next(iter(cluster.workers))
        cluster.scale_down([name])
        assert cluster.job_of(name).wait(PATIENCE).state is State.CANCELLED
        assert len(cluster.plan) == 4
        assert cluster.job_of(name).spec.cpus == 4


def test_the_notebook_widget_scales_the_cluster():
    with make(worker_command=IDLE, name="shown") as cluster:
        status, scaling = cluster._widget().children
        text, forms = scaling.children
        number, button = forms.children[0].children
        number.value = 2
        button.click()
        assert len(cluster.jobs) == 2
        assert "shown" in status.value
        until(lambda: "0 / 2" in text.value)


def test_a_scheduler_that_closes_itself_takes_its_jobs_along():
    with make(1, worker_command=IDLE, scheduler_options={"idle_timeout": "1s"}) as cluster:
        assert cluster.jobs[0].wait(PATIENCE).state is State.CANCELLED


def test_a_slow_first_submit_does_not_count_as_idle(monkeypatch):
    submit, statuses = Scaler._submit, []

    async def slow_submit(scaler, count):
        await asyncio.sleep(2)
        statuses.append(scaler._scheduler.status)
        await submit(scaler, count)

    monkeypatch.setattr(Scaler, "_submit", slow_submit)
    with make(1, worker_command=IDLE, scheduler_options={"idle_timeout": "1s"}) as cluster:
        assert statuses == [Status.running]
        assert cluster.jobs[0].wait(PATIENCE).state is State.CANCELLED


def test_a_shutdown_during_the_first_submit_takes_the_jobs_along(monkeypatch):
    submit = Scaler._submit

    async def submit_and_shut_down(scaler, count):
        await submit(scaler, count)
        await asyncio.shield(scaler._scheduler.close())

    monkeypatch.setattr(Scaler, "_submit", submit_and_shut_down)
    with make(1, worker_command=IDLE) as cluster:
        assert cluster.jobs[0].wait(PATIENCE).state is State.CANCELLED


def test_a_job_whose_workers_vanish_is_replaced(monkeypatch):
    monkeypatch.setattr(_workers, "by_job", lambda _: {})  # as if it came and went between two looks
    command = ["bash", "-c", '"$0" -m distributed.cli.dask_worker "$@"; exec sleep 600', sys.executable]
    with make(1, worker_command=command, death_timeout="5s") as cluster, distributed.Client(cluster) as dask:
        os.kill(dask.submit(os.getpid).result(PATIENCE), signal.SIGKILL)
        assert cluster.jobs[0].wait(PATIENCE).state is State.CANCELLED
        assert len(cluster.jobs) == 2
        assert "its workers have vanished" in cluster.get_logs(workers=False)["Cluster"]


OWNER = """
import sys
from plugins.dask.tests.helpers import IDLE, PATIENCE, local, make

if sys.argv[1] == "killed":
    cluster = make(2, client=local(cpus=1), nanny=True, death_timeout="20s")
    cluster.wait_for_workers(1, PATIENCE)
    print("ready", flush=True)
    sys.stdin.read()
else:
    cluster = make(2, client=local(cpus=1), worker_command=IDLE)
"""
ROOT = Path(__file__).parents[3]


def test_the_workers_of_a_killed_owner_leave_by_themselves():
    argv = [sys.executable, "-c", OWNER, "killed"]
    with subprocess.Popen(argv, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline() == b"ready\n"
        owner.kill()
    client = local(cpus=1)
    was_running, was_pending = client.wait(client.jobs(), PATIENCE)
    assert was_running.exit_code in (0, 1)  # 1 if its nanny was still starting
    assert (was_pending.state, was_pending.exit_code) == (State.FAILED, 1)


def test_a_program_that_forgets_to_close_cancels_its_jobs_at_exit():
    subprocess.run([sys.executable, "-c", OWNER, "forgets"], cwd=ROOT, check=True, timeout=PATIENCE)
    client = local()
    assert [info.state for info in client.wait(client.jobs(), PATIENCE)] == [State.CANCELLED] * 2
