"""A whole client, with programs that give Volclava's recorded answers."""

import os
import subprocess
import time

import pytest
from plugins.lsf.tests.helpers import last, recorded

from anybatch import Client, JobSpec, State

# bsub keeps the script and the job's name, and bjobs shows that name in the row that the test has chosen.
PROGRAMS = {
    "lsid": 'cat "$0.says"',
    "bparams": 'cat "$0.says"',
    "bsub": 'cat >"$0.script"; echo "$2" >>"$0.names"; cat "$0.says"',
    "bjobs": 'sed "s/ held / $(cat "${0%/*}/bsub.names") /" "$0.says"',
}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    for name, body in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    for name, scenario in (("lsid", "version"), ("bparams", "version"), ("bsub", "hold_stop_resume")):
        (tmp_path / f"{name}.says").write_text(recorded(scenario, name)[0]["stdout"])
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LSF_ENVDIR", str(tmp_path))
    return tmp_path


def show(cluster, word):
    row = last("hold_stop_resume", "bjobs -w")["stdout"]
    (cluster / "bjobs.says").write_text(row.replace("DONE ", f"{word:5}"))


def reaches(job, state, reason=""):
    deadline = time.monotonic() + 120
    while (status := job.status()).state is not state or reason not in (status.reason or ""):
        assert not status.state.ended and time.monotonic() < deadline, status
        time.sleep(0.05)


def test_field_fault_13_a_suspended_or_unreachable_job_is_not_retried(cluster):
    show(cluster, "RUN")
    client = Client("lsf", config={"scheduler": {"poll_interval": "1s", "grace": "1s", "keeper": False}})
    job = client.submit(JobSpec("true", retries=2))
    for word, state, reason in [
        ("RUN", State.RUNNING, ""),
        ("SSUSP", State.SUSPENDED, "suspended by LSF"),
        ("UNKWN", State.RUNNING, "UNKWN"),
    ]:
        show(cluster, word)
        reaches(job, state, reason)
    subprocess.run(["bash", cluster / "bsub.script"], check=True)
    show(cluster, "DONE")
    assert job.wait(timeout=120).state is State.SUCCEEDED
    assert len((cluster / "bsub.names").read_text().split()) == 1


def test_release_resumes_a_job_that_was_stopped_while_it_ran(cluster):
    (cluster / "bresume").write_text('#!/bin/sh\necho "$@" >"$0.got"\n')
    (cluster / "bresume").chmod(0o755)
    show(cluster, "USUSP")
    job = Client("lsf", config={"scheduler": {"poll_interval": "1s", "keeper": False}}).submit(
        JobSpec("true")
    )
    reaches(job, State.SUSPENDED)
    job.release()
    assert (cluster / "bresume.got").read_text().split() == [job.native_id]
