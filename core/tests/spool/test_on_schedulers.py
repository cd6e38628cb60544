"""What counts as a success, on local and on each real scheduler."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from core.tests.sim import until

from anybatch import Client, JobSpec, State
from anybatch._spool import render

BACKENDS = ["local", *(pytest.param(n, marks=pytest.mark.scheduler(n)) for n in ("slurm", "sge", "htcondor"))]
PATIENCE = 300


@pytest.fixture
def client(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Client(backend, config={"scheduler": {"poll_interval": "1s"}})


@pytest.mark.parametrize("pack", [None, 10])
@pytest.mark.parametrize("backend", BACKENDS)
def test_success_needs_proof(client, impatient, pack):
    Path("profile").write_text("exec sh\n")
    Path("old").write_text("old")
    Path("conda/etc/profile.d").mkdir(parents=True)
    Path("conda/etc/profile.d/conda.sh").write_text("conda() { ACTIVE=$2; }\n")
    conda = {"CONDA_EXE": os.path.abspath("conda/bin/conda")}
    failing = [
        JobSpec(["touch", "ran"], setup=f"source {os.path.abspath('profile')}"),
        JobSpec("true", inputs=["old"], outputs=["old"]),
        JobSpec("(sleep 0.2; exit 3) &"),
        JobSpec(["sh", "-c", "sleep 600 &"]),
    ]
    succeeding = [
        JobSpec("/bin/echo done > >(sleep 0.5; cat >new/out)", outputs=["new/out"]),
        JobSpec("while true; do sleep 0.3; [ ! -e over ] || break; done & true"),
        JobSpec('[ "$ACTIVE" = base ]', setup="conda activate base", env=conda),
    ]
    ends = client.wait(client.submit_many([*failing, *succeeding], pack=pack), PATIENCE)
    Path("over").touch()  # the test clusters have no cgroups that would end that loop
    assert [info.state for info in ends] == [State.FAILED] * 4 + [State.SUCCEEDED] * 3
    assert [info.exit_code for info in ends[:4]] == [1, 0, 3, 0]
    assert (Path("old").read_text(), Path("new/out").read_text()) == ("old", "done\n")


@pytest.mark.parametrize("backend", BACKENDS[:3])
def test_a_neighbours_kill_for_memory_is_not_the_jobs(client, vmstat):
    vmstat.with_name("cgroup").write_text("0::/\n")
    os.mkdir(render.CGROUP_ROOT)
    Path(render.CGROUP_ROOT, "memory.events").write_text("oom_kill 0\n")
    job = client.submit(JobSpec(f"echo oom_kill 8 >{vmstat}; timeout -s KILL 0.1 sleep 600", memory="200M"))
    info = job.wait(PATIENCE)
    assert (info.state, info.signal) == (State.FAILED, 9)


SUSPEND = {"slurm": ["scontrol", "suspend"], "sge": ["qmod", "-sj"], "htcondor": ["condor_suspend"]}
RESUME = {"slurm": ["scontrol", "resume"], "sge": ["qmod", "-usj"], "htcondor": ["condor_continue"]}


@pytest.mark.parametrize("backend", BACKENDS)
def test_suspended_time_does_not_bring_the_warning_forward(client, backend, tmp_path):
    work = f"cd {tmp_path}; touch ready; until [ -e resumed ]; do sleep 0.1; done; sleep 1.2"
    job = client.submit(JobSpec(work, time="4m", warn_before="3m48s"))
    until(Path("ready").exists, PATIENCE)

    def control(commands, name):
        if backend == "local":
            job.signal(name)
        else:
            subprocess.run([*commands[backend], job.native_id], check=True)

    control(SUSPEND, "STOP")
    time.sleep(12)
    Path("resumed").touch()
    control(RESUME, "CONT")
    assert job.wait(PATIENCE).state is State.SUCCEEDED
