"""Whole clients meeting faults, through Grid Engine's real DRMAA library."""

import os
import subprocess
import sys

import pytest
from plugins.drmaa.tests.helpers import TEMPLATES
from plugins.sge.tests.helpers import (
    QUICK,
    changed,
    configure_cluster,
    restart_node,
    run,
    submit,
    survive_an_outage,
    until,
)
from testbeds import Testbed

from anybatch import Client, ConfigError, JobSpec, Shell, State
from anybatch_drmaa import Drmaa

pytestmark = pytest.mark.scheduler("sge")


def connect():
    return Client("drmaa", config={"scheduler": QUICK, "backends": {"drmaa": {"resources": TEMPLATES}}})


def in_another_process(request, code):
    code = f"from plugins.drmaa.tests.test_faults import *\n{code}"
    argv = [sys.executable, "-c", code]
    return subprocess.run(
        argv, cwd=request.config.rootpath, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def test_failing_status_calls_keep_the_last_state(tmp_path, monkeypatch):
    job = connect().submit(JobSpec("until [ -e open ]; do sleep 0.3; done", cwd=tmp_path))
    until(lambda: job.status().state is State.RUNNING)

    import drmaa  # loads the library

    real = drmaa.Session.jobStatus
    faults = [
        drmaa.InternalException("code 1: internal"),
        drmaa.DrmCommunicationException("code 2: no answer"),
    ]

    def job_status(native_id):
        if faults:
            raise faults.pop()
        return real(native_id)

    def outlasted():
        assert job.status().state is State.RUNNING
        return not faults

    monkeypatch.setattr(drmaa.Session, "jobStatus", staticmethod(job_status))
    until(outlasted)
    (tmp_path / "open").touch()
    assert job.wait(timeout=120).state is State.SUCCEEDED


def test_jobs_that_ended_between_two_processes_get_their_verdicts(request):
    code = "print(*(job.id for job in connect().submit_many([JobSpec(f'exit {n}') for n in (0, 3, 137)])))"
    client = connect()
    ids = in_another_process(request, code).split()
    jobs = [client.get(each) for each in ids]
    until(lambda: f"<JB_job_number>{jobs[0].native_id.split('.')[0]}<" not in run("qstat", "-xml"))
    found = [job.wait(timeout=120) for job in jobs]
    assert [(info.state, info.exit_code) for info in found] == [
        ("succeeded", 0),
        ("failed", 3),
        ("failed", 137),
    ]


def test_a_job_killed_at_its_limit_is_a_timeout():
    assert connect().submit(JobSpec("sleep 200", time="2s")).wait(timeout=120).state is State.TIMEOUT


def test_the_master_is_stopped_for_30_seconds(request, tmp_path):
    # For 600 s after it has found its master again, a node withholds the ends of DRMAA jobs, so that their
    # sessions can reconnect first. A restarted node does not. ANYBATCH_TEST_PATIENT=1 waits instead.
    patient = os.environ.get("ANYBATCH_TEST_PATIENT")
    how = "patience=900" if patient else "afterwards=lambda: restart_node(bed)"
    # A process is tied to the first cluster that its library meets.
    code = f"""
from pathlib import Path
with Testbed("sge") as bed:
    survive_an_outage(connect(), bed, Path({str(tmp_path)!r}), {how})
    print("survived")
"""
    assert in_another_process(request, code) == "survived\n"


def meet_a_sites_rules(folder):
    drmaa = Drmaa(Shell(), state_dir=folder)
    jobs = submit(drmaa, folder, native="-h")
    with changed("-ds localhost", "-as localhost"):
        for attempt in (lambda: submit(drmaa, folder), lambda: drmaa.cancel(jobs)):
            with pytest.raises(ConfigError, match="not a submit host"):
                attempt()
    drmaa.cancel(jobs)

    run("qconf", "-au", "root", "barred")
    queues = "queue xuser_lists barred all.q short.q"
    with changed(f"-mattr {queues}", f"-dattr {queues}"):
        with pytest.raises(ConfigError, match="not allowed to run in any queue"):
            submit(drmaa, folder, native="-w n")  # Grid Engine queues it all the same
        assert "<JB_job_number>" not in run("qstat", "-xml")

    configure_cluster(max_u_jobs=2, max_aj_tasks=2)
    jobs = connect().submit_many([JobSpec("true")] * 5)
    assert {job.wait(timeout=120).state for job in jobs} == {State.SUCCEEDED}


def test_denials_stop_the_command_and_limits_hold_jobs_back(request, tmp_path):
    code = f"""
from pathlib import Path
with Testbed("sge"):
    meet_a_sites_rules(Path({str(tmp_path)!r}))
"""
    in_another_process(request, code)


# For the other processes.
__all__ = ["JobSpec", "Testbed", "connect", "meet_a_sites_rules", "restart_node", "survive_an_outage"]
