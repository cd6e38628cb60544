"""Two clusters of one name that share a home."""

import os
import subprocess

import pytest
from plugins.slurm.tests.helpers import gate, until
from testbeds import Testbed

from anybatch import Client, JobSpec, State

pytestmark = pytest.mark.scheduler("slurm")

SETTINGS = {"ACCOUNTING": "0", "EXTRA_CONF": "ClusterName=cluster"}


@pytest.fixture(scope="module")
def confs():
    with Testbed("slurm", **SETTINGS):
        first = os.environ["SLURM_CONF"]
        with Testbed("slurm", **SETTINGS):
            yield first, os.environ["SLURM_CONF"]


# With that `site`, a group has the key that format 1 gave it.
@pytest.mark.parametrize("submitted_with", [{}, {"site": "cluster"}], ids=["now", "format 1"])
def test_each_leaves_the_others_jobs_alone(confs, tmp_path, monkeypatch, submitted_with):
    def client_at(conf, **scheduler):
        monkeypatch.setenv("SLURM_CONF", conf)
        quick = {"poll_interval": "0.2s", "grace": "0.2s", "keeper": False}
        return Client("slurm", config={"scheduler": quick | scheduler})

    monkeypatch.chdir(tmp_path)
    here, there = confs
    client = client_at(here, **submitted_with)
    running = client.submit(JobSpec(f"touch started; {gate(tmp_path / 'go')}"))
    waiting = client.submit(JobSpec("true", queue="closed"))
    ids, waiting_id = [running.id, waiting.id], waiting.native_id
    until((tmp_path / "started").exists)

    client = client_at(there)
    assert client.submit(JobSpec("true")).wait(timeout=180).state is State.SUCCEEDED
    with pytest.raises(TimeoutError):
        client.wait(ids, timeout=2)  # several rounds, and more than the grace
    assert client.counts(ids) == {State.RUNNING: 1, State.PENDING: 1}

    client = client_at(here)
    subprocess.run(["scancel", waiting_id], check=True)  # an end that only its own controller can tell
    (tmp_path / "go").touch()
    assert [info.state for info in client.wait(ids, timeout=180)] == [State.SUCCEEDED, State.CANCELLED]
