"""A job whose name has lost its token is still followed and cancelled."""

import pytest
from plugins.slurm.tests.helpers import gate, output, until

from anybatch import Client, JobSpec, State

pytestmark = pytest.mark.scheduler("slurm")


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Client("slurm", config={"scheduler": {"poll_interval": "1s", "grace": "1s", "keeper": False}})


def slurms_state(job):
    return output("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job.native_id}").strip()


@pytest.mark.parametrize("name", ["x", "a much longer name", "a|b|c"])
def test_a_renamed_job_is_followed(client, tmp_path, name):
    job = client.submit(JobSpec(gate(tmp_path / "go")))
    until(lambda: slurms_state(job) == "RUNNING")
    output("scontrol", "update", f"JobId={job.native_id}", f"JobName={name}")
    with pytest.raises(TimeoutError):
        job.wait(timeout=5)  # several rounds, and more than the grace
    assert (job.status().state, job.status().reason) == (State.RUNNING, None)
    (tmp_path / "go").touch()
    assert job.wait(timeout=180).state is State.SUCCEEDED


@pytest.mark.parametrize("queue", ["main", "closed"])
def test_a_job_whose_name_a_wrapper_cuts_short_is_cancelled(client, tmp_path, wrap, queue):
    job = client.submit(JobSpec("touch started; sleep 600", queue=queue))
    if queue == "main":  # before its command starts, a job would end by itself on a cancel
        until((tmp_path / "started").exists)
    wrap("squeue", """real "$@" | awk -F'|' -v OFS='|' 'NR > 1 && NF > 3 { $3 = substr($3, 1, 8) } 1'""")
    job.cancel()
    until(lambda: slurms_state(job) == "CANCELLED")
    assert job.wait(timeout=180).state is State.CANCELLED
