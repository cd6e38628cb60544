"""Whole clients meeting faults: on the shared cluster, and on a private one that may be disturbed."""

import shutil

import pytest
from plugins.sge.tests.helpers import (
    QUICK,
    configure,
    configure_cluster,
    run,
    survive_an_outage,
    until,
    watch,
)
from testbeds import Testbed

from anybatch import Client, JobSpec, State

pytestmark = pytest.mark.scheduler("sge")


def connect(**scheduler):
    return Client("sge", config={"scheduler": QUICK | scheduler})


def queued(job):
    return f"<JB_job_number>{job.native_id}<" in run("qstat", "-xml")


def test_eqw_ends_the_wait_with_its_reason_and_leaves_the_queue():
    client = connect()
    job = client.submit(JobSpec("true", native={"sge": ["-wd", "/no/such/folder"]}))
    child = client.submit(JobSpec("true", after=[job]))
    info = job.wait(timeout=120)
    assert info.state is State.FAILED
    assert "can't chdir to /no/such/folder" in info.reason
    assert not queued(job)
    assert child.wait(timeout=120).state is State.SKIPPED


def test_a_killed_job_in_neither_qstat_nor_qacct_is_never_lost(tmp_path):
    real, late = shutil.which("qacct"), tmp_path / "qacct"
    late.write_text(f'#!/bin/sh\n[ -e "$0.flushed" ] || set -- -j not-yet\nexec {real} "$@"\n')
    late.chmod(0o755)
    job = connect(grace="60s", commands={"qacct": {"path": str(late)}}).submit(
        JobSpec("sleep 200", time="2s")
    )
    until(lambda: job.status() and not queued(job))
    assert watch([job], 15) == [{State.RUNNING}]
    (tmp_path / "qacct.flushed").touch()
    assert job.wait(timeout=120).state is State.TIMEOUT


@pytest.fixture(scope="class")
def bed():
    with Testbed("sge") as bed:
        yield bed


class TestPrivateCluster:
    def test_the_master_is_stopped_for_30_seconds(self, bed, tmp_path):
        survive_an_outage(connect(), bed, tmp_path)

    def test_a_queues_own_time_limit_is_a_timeout(self, bed):
        configure(["-sq", "short.q"], "-Mq", h_rt="00:00:02")
        assert (
            connect().submit(JobSpec("sleep 200", queue="short.q")).wait(timeout=120).state is State.TIMEOUT
        )

    def test_jobs_are_fed_in_under_submit_limits(self, bed, tmp_path):
        configure_cluster(max_u_jobs=2, max_aj_tasks=2)
        jobs = connect().submit_many([JobSpec(f"echo {n} >>ran", cwd=tmp_path) for n in range(7)])
        assert {job.wait(timeout=120).state for job in jobs} == {State.SUCCEEDED}
        assert sorted((tmp_path / "ran").read_text().split()) == list("0123456")

    def test_verdicts_need_no_accounting(self, bed):
        configure_cluster(reporting_params="accounting=false")
        (bed.folder / "root/default/common/accounting").unlink(missing_ok=True)
        jobs = connect(grace="2s").submit_many([JobSpec("true"), JobSpec("exit 137")])
        assert [job.wait(timeout=120).exit_code for job in jobs] == [0, 137]
        assert [job.exit_info().state for job in jobs] == [State.SUCCEEDED, State.FAILED]
