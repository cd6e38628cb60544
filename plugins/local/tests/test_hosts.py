"""Hosts that are renamed, that are gone, or that are another login node on the same home."""

import os
import signal
import socket

import psutil
import pytest
from plugins.local.tests.helpers import alive, until

from anybatch import Client, JobSpec, State, UnavailableError
from anybatch_local import _elsewhere, _machine

SLEEPER = JobSpec("echo $$ >>pids; exec sleep 600")


@pytest.fixture
def client_on(tmp_path, monkeypatch):
    """Makes a client on the host with this name, in this boot of this machine."""
    monkeypatch.chdir(tmp_path)

    def client_on(host, boot):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        monkeypatch.setattr(_machine, "process_space", lambda: boot)
        config = {"state_dir": tmp_path / "state", "scheduler": {"keeper": False}}
        return Client("local", config=config | {"backends": {"local": {"cpus": 1}}})

    return client_on


@pytest.fixture
def started(tmp_path):
    """Waits for a sleeper, and gives its process and its supervisor's. Both are ended afterwards."""
    processes = []

    def started():
        pids = tmp_path / "pids"
        job = int(until(lambda: pids.exists() and pids.read_text()))
        supervisor = int(next(tmp_path.glob("state/local/*/lock")).read_text())
        processes.extend(map(psutil.Process, (job, supervisor)))
        return job, supervisor

    yield started
    for process in processes:
        if process.is_running():
            process.kill()


def test_a_renamed_host_carries_on(client_on, started):
    old = client_on("home", "boot")
    ids = [old.submit(SLEEPER).id, old.submit(JobSpec("true")).id]
    pid, _ = started()
    renamed = client_on("cafe", "boot")
    renamed.cancel(ids[:1])
    assert [info.state for info in renamed.wait(ids, timeout=90)] == [State.CANCELLED, State.SUCCEEDED]
    assert not alive(pid)
    assert client_on("cafe", "next boot").capabilities.site == "home"
    assert client_on("other", "its boot").capabilities.site == "other"


@pytest.mark.parametrize("locks_hold", [True, False])
def test_a_job_on_another_login_node_ends_only_once_it_has_stopped(
    client_on, started, monkeypatch, locks_hold
):
    job = client_on("login1", "one").submit(SLEEPER)
    pid, _ = started()
    if not locks_hold:
        monkeypatch.setattr(_elsewhere, "_is_locked", lambda _: False)
        monkeypatch.setattr(_elsewhere, "ANSWER_SECONDS", 60)
    other = client_on("login2", "two")
    other.cancel([job.id])
    assert not alive(pid)
    assert other.wait([job.id], timeout=0)[0].state is State.CANCELLED


def test_a_supervisor_that_does_not_answer_is_not_gone(client_on, started, monkeypatch):
    job = client_on("login1", "one").submit(SLEEPER)
    pid, supervisor = started()
    monkeypatch.setattr(_elsewhere, "ANSWER_SECONDS", 0.1)
    monkeypatch.setattr(_elsewhere, "PATIENT_SECONDS", 0.1)
    os.kill(supervisor, signal.SIGSTOP)
    other = client_on("login2", "two")
    with pytest.raises(UnavailableError, match="login1 is alive"):
        other.cancel([job.id])
    assert not any(state.ended for state in other.counts([job.id]))
    os.kill(supervisor, signal.SIGCONT)
    until(lambda: not alive(pid))


@pytest.mark.parametrize("pack", [None, 2])
def test_cancel_ends_the_jobs_of_a_host_that_is_gone(client_on, started, monkeypatch, pack):
    ids = [job.id for job in client_on("old", "one").submit_many([SLEEPER] * 2, pack=pack)]
    _, pid = started()
    supervisor = psutil.Process(pid)
    everything = [supervisor, *supervisor.children(recursive=True)]
    for process in everything:
        process.suspend()
    for process in everything:
        process.kill()
    until(lambda: not any(alive(process.pid) for process in everything))

    monkeypatch.setattr(_elsewhere, "ANSWER_SECONDS", 0.1)
    new = client_on("new", "two")
    for job_id in ids:
        new.cancel([job_id])
        assert new.wait([job_id], timeout=0)[0].state is State.CANCELLED
    assert new.wait(ids, timeout=0)[0].reason == "cancelled after old had gone"
    assert not new._context.journal.groups.open_routes()
