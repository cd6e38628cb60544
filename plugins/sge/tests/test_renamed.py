"""A job whose name has lost its token is still followed and cancelled."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from plugins.sge.tests.helpers import ends, run, states, submit, until

from anybatch import Client, JobSpec, Shell, State
from anybatch_sge import GridEngine

pytestmark = pytest.mark.scheduler("sge")

TOKEN = "t00000000001"


@pytest.mark.parametrize("backend", ["sge", "drmaa"])
def test_a_renamed_job_is_followed_and_cancelled(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = Client(
        backend, config={"scheduler": {"poll_interval": "0.3s", "grace": "0.3s", "keeper": False}}
    )
    job = client.submit(JobSpec("touch started; sleep 200"))
    until((tmp_path / "started").exists)
    run("qalter", "-N", "renamed", job.native_id)
    with pytest.raises(TimeoutError):
        job.wait(timeout=2)  # several rounds, and more than the grace
    job.cancel()
    until(lambda: f">{job.native_id}</JB_job_number>" not in run("qstat", "-xml"))
    assert job.wait(timeout=120).state is State.CANCELLED


@pytest.mark.parametrize("parent", ["plain", "a $b"])
def test_a_renamed_array_is_told_from_a_stranger_in_the_queue_and_in_accounting(tmp_path, parent):
    sge, folder = GridEngine(Shell()), tmp_path / parent / TOKEN
    folder.mkdir(parents=True)
    tasks = submit(sge, folder, "exit 3", size=2, token=TOKEN, native="-h")
    run("qalter", "-N", "renamed", tasks[0].id.partition(".")[0])
    stale = [replace(task, token="zzzzzzzzzzzz", folder=tmp_path / "zzzzzzzzzzzz") for task in tasks]
    sge.cancel(stale)
    assert states(sge, tasks + stale) == [State.HELD, State.HELD, None, None]

    sge.control(tasks, "release", None)
    assert [info.exit_code for info in ends(sge, tasks)] == [3, 3]
    older = [replace(task, submitted=datetime.now(UTC) - timedelta(days=9)) for task in tasks]
    assert sge.exit_info(stale) == sge.exit_info(older) == {}


@pytest.mark.parametrize("backend", ["sge", "drmaa"])
def test_the_master_and_its_port_tell_clusters_apart(backend, monkeypatch):
    monkeypatch.setenv("SGE_QMASTER_PORT", "7")
    assert Client(backend).capabilities.controller == "localhost:7"
