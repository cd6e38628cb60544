"""A private cluster that has no accounting, forgets jobs at once, and loses its controller."""

import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from plugins.slurm.tests.helpers import forgotten, gate, output, quick_client, stop_daemon, until
from testbeds import Testbed

from anybatch import JobSpec, State

pytestmark = pytest.mark.scheduler("slurm")
ANYBATCH = Path(sys.executable).with_name("anybatch")


@pytest.fixture(scope="module")
def bed():
    settings = "MinJobAge=2\nMessageTimeout=4\nDependencyParameters=kill_invalid_depend"
    with Testbed("slurm", ACCOUNTING="0", EXTRA_CONF=settings) as bed:
        yield bed


@pytest.fixture
def client(bed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return quick_client()


def test_jobs_that_slurm_has_forgotten_keep_their_ends(client, tmp_path, caplog):
    hog = [sys.executable, "-c", "import time; held = b'x' * (120 << 20); time.sleep(170)"]
    jobs = client.submit_many([JobSpec(command, memory="50M") for command in ("true", "exit 3", hog)])
    stopped = client.submit(JobSpec("trap 'exit 0' TERM; touch ready; sleep 600 & wait"))
    until((tmp_path / "ready").exists)
    output("scancel", stopped.native_id)
    forgotten(jobs[0].native_id)
    forgotten(stopped.native_id)
    caplog.set_level(logging.WARNING, "anybatch")
    client.wait([*jobs, stopped], timeout=180)
    assert [job.exit_info().exit_code for job in jobs[:2]] == [0, 3]
    ends = [job.exit_info().state for job in (*jobs, stopped)]
    assert ends == [State.SUCCEEDED, State.FAILED, State.OUT_OF_MEMORY, State.CANCELLED]
    assert not caplog.records


def test_children_of_parents_that_slurm_has_forgotten(client, tmp_path):
    good, bad = client.submit_many([JobSpec("true"), JobSpec("exit 3")])
    forgotten(good.native_id)
    runs = client.submit(JobSpec("touch runs", after=[good]))
    skipped = client.submit(JobSpec("touch skipped", after=[bad])).wait(timeout=180)
    assert runs.wait(timeout=180).state is State.SUCCEEDED
    assert skipped.state is State.SKIPPED
    assert bad.id in skipped.reason
    assert [(tmp_path / name).exists() for name in ("runs", "skipped")] == [True, False]


def test_slurm_drops_no_paired_child_even_where_it_kills_invalid_dependencies(client, tmp_path):
    parents = client.submit_many([JobSpec(f"{gate('open')}; exit {n % 2}") for n in range(14)])
    children = client.submit_many([JobSpec(f"touch ran.{n}", after_any=[p]) for n, p in enumerate(parents)])
    assert "aftercorr" in output("squeue", "-h", "-j", children[0].native_id, "-o", "%E")
    (tmp_path / "open").touch()
    until(lambda: len(list(tmp_path.glob("ran.*"))) == 14)  # with no client at work
    assert {job.wait(timeout=180).state for job in children} == {State.SUCCEEDED}


def test_a_job_that_a_frozen_controller_takes_late_runs_once(bed, client, tmp_path):
    controller = int((bed.folder / "run/slurmctld.pid").read_text())
    os.kill(controller, signal.SIGSTOP)
    try:
        job = client.submit(JobSpec("echo ran >> lines"))
        assert job.status().state is State.PENDING
    finally:
        os.kill(controller, signal.SIGCONT)
    assert job.wait(timeout=180).state is State.SUCCEEDED
    until(lambda: not output("squeue", "-h"))
    assert (tmp_path / "lines").read_text() == "ran\n"


DETACH = (
    "import sys; from anybatch import Client, JobSpec; client = Client('slurm');"
    "job = client.submit(JobSpec(sys.argv[1])); client.detach();"
    "print(job.id); print(job.status().reason, file=sys.stderr)"
)


@pytest.mark.parametrize(
    "submit",
    [[ANYBATCH, "submit", "-b", "slurm", "--shell"], [sys.executable, "-c", DETACH]],
    ids=["cli", "api"],
)
def test_a_job_submitted_in_an_outage_runs_once_with_no_terminal(bed, client, tmp_path, submit):
    (tmp_path / "config.toml").write_text('[scheduler]\npoll_interval = "2s"\n')
    environment = os.environ | {"ANYBATCH_CONFIG": str(tmp_path / "config.toml")}
    stop_daemon(bed, "slurmctld")
    try:
        # The shell then hangs up on its whole process group, as a closing terminal does.
        argv = ["bash", "-c", '"$@"; echo $?; kill -HUP 0', "-", *submit, "echo ran >> lines"]
        done = subprocess.run(argv, env=environment, capture_output=True, text=True, start_new_session=True)
    finally:
        bed.up()
    *printed, code = done.stdout.split()
    assert code == "0", done.stderr
    assert "Unable to contact slurm controller" in done.stderr
    until((tmp_path / "lines").exists)
    assert client.get(*printed).wait(timeout=180).state is State.SUCCEEDED
    until(lambda: not output("squeue", "-h"))
    assert (tmp_path / "lines").read_text() == "ran\n"


def test_a_full_job_table_holds_jobs_back_without_sbatchs_own_retries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Testbed("slurm", ACCOUNTING="0", EXTRA_CONF="MaxJobCount=20"):
        jobs = quick_client().submit_many([JobSpec("true", queue="closed")] * 40)
        assert 10 <= sum(bool(job.native_id) for job in jobs) <= 20
        reason = jobs[-1].status().reason
        assert "queue is full" in reason and "Resource temporarily unavailable" not in reason
