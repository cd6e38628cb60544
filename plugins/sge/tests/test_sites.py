"""What a site's rules and tools do to a submission, on a private cluster."""

import shutil
from datetime import timedelta

import pytest
from plugins.sge.tests.helpers import QUICK, changed, ends, run, submit, until, verifier
from testbeds import Testbed

from anybatch import Client, ConfigError, JobSpec, QueueClosedError, RejectedError, Shell, State
from anybatch_sge import GridEngine

pytestmark = pytest.mark.scheduler("sge")
DRAINED = "-mattr queue slots 0 all.q", "-mattr queue slots 32 all.q"
NO_SUBMIT_HOST = "-ds localhost", "-as localhost"


@pytest.fixture(scope="module", autouse=True)
def bed():
    with Testbed("sge") as bed:
        yield bed


@pytest.fixture
def sge():
    return GridEngine(Shell())


def connect(**scheduler):
    return Client("sge", config={"scheduler": QUICK | scheduler})


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return {"path": str(path)}


def test_a_disabled_queue_takes_jobs(sge, tmp_path):
    run("qmod", "-d", "*")
    try:
        jobs = submit(sge, tmp_path)
    finally:
        run("qmod", "-e", "*")
    assert ends(sge, jobs)[0].state is State.SUCCEEDED


@pytest.mark.parametrize(
    "wanted",
    [{"queue": "all.q"}, {"queue": "all.q", "cpus": 2}, {"native": "-q all.q"}, {"time": timedelta(1)}],
)
def test_a_queue_without_slots_is_closed_for_now(sge, tmp_path, wanted):
    with changed(*DRAINED), pytest.raises(QueueClosedError, match="slots=0"):
        submit(sge, tmp_path, **wanted)


def test_a_quota_of_no_slots_closes_the_cluster_for_now(sge, tmp_path):
    (tmp_path / "rule").write_text("{\nname stop\nenabled TRUE\nlimit users * to slots=0\n}\n")
    with changed(f"-Arqs {tmp_path}/rule", "-drqs stop"), pytest.raises(QueueClosedError, match="stop/1"):
        submit(sge, tmp_path)


@pytest.mark.parametrize("wanted", [{"cpus": 500}, {"gpus": 64}, {"queue": "short.q", "time": timedelta(1)}])
def test_a_drained_queue_does_not_excuse_an_impossible_request(sge, tmp_path, wanted):
    with changed(*DRAINED), pytest.raises(RejectedError, match="no suitable queues"):
        submit(sge, tmp_path, **wanted)
    assert "trial" not in run("qstat", "-xml")


def test_jobs_wait_for_a_drained_queue_while_others_run():
    client = connect()
    with changed(*DRAINED):
        held = client.submit_many([JobSpec("true", queue="all.q")] * 2)
        assert client.submit(JobSpec("true", queue="short.q")).wait(timeout=120).state is State.SUCCEEDED
        assert {job.status().state for job in held} == {State.PENDING}
    assert {job.wait(timeout=120).state for job in held} == {State.SUCCEEDED}


def test_a_load_value_among_the_sites_defaults_refuses_nothing(bed, sge, tmp_path):
    (defaults := bed.folder / "root/default/common/sge_request").write_text("-l mem_free=1M\n")
    try:
        assert ends(sge, submit(sge, tmp_path))[0].state is State.SUCCEEDED
    finally:
        defaults.unlink()


@pytest.mark.parametrize(
    "lines",
    [
        ["RESULT STATE REJECT qmaster says: add a project and try again"],
        ["RESULT STATE REJECT only 2 such jobs are allowed per user: add a project"],
        ["LOG INFO 12", "LOG ERROR add a project", "RESULT STATE REJECT"],
    ],
)
def test_a_verifiers_refusal_is_final_whatever_it_says(tmp_path, lines):
    with pytest.raises(RejectedError, match="add a project"):
        connect().submit(JobSpec("true", native={"sge": ["-jsv", verifier(tmp_path, *lines)]}))


def test_a_verifiers_bare_request_to_wait_is_heeded(sge, tmp_path):
    with pytest.raises(QueueClosedError):
        submit(sge, tmp_path, native=["-jsv", verifier(tmp_path, "RESULT STATE REJECT_WAIT")])


def test_a_host_that_may_not_submit_stops_the_command_and_harms_no_job(tmp_path):
    client = connect()
    job = client.submit(JobSpec("until [ -e open ]; do sleep 0.3; done", cwd=tmp_path))
    with changed(*NO_SUBMIT_HOST), pytest.raises(ConfigError, match="not a submit host"):
        client.submit(JobSpec("true"))
    (tmp_path / "open").touch()
    assert job.wait(timeout=120).state is State.SUCCEEDED


def test_a_host_that_may_not_submit_may_not_cancel(sge, tmp_path):
    jobs = submit(sge, tmp_path, native="-h")
    with changed(*NO_SUBMIT_HOST), pytest.raises(ConfigError, match="not a submit host"):
        sge.cancel(jobs)
    sge.cancel(jobs)


def test_a_job_that_is_queued_in_spite_of_an_error_is_followed(sge, tmp_path):
    run("qconf", "-au", "root", "barred")
    client = Client("sge", config={"scheduler": QUICK, "backends": {"sge": {"verify": False}}})
    with changed(
        "-mattr queue xuser_lists barred all.q short.q", "-dattr queue xuser_lists barred all.q short.q"
    ):
        with pytest.raises(ConfigError, match="not allowed to run in any queue"):
            submit(sge, tmp_path)
        job = client.submit(JobSpec("true"))
    assert job.wait(timeout=120).state is State.SUCCEEDED


def test_accounting_that_hangs_blocks_no_submission(tmp_path):
    once = f'[ -e "$0.failed" ] || {{ touch "$0.failed"; exit 1; }}\nexec {shutil.which("qsub")} "$@"'
    commands = {"qsub": program(tmp_path / "qsub", once), "qacct": program(tmp_path / "qacct", "sleep 300")}
    job = connect(commands=commands, command_timeout="10s").submit(JobSpec("echo >>ran", cwd=tmp_path))
    until(lambda: job.status().state is State.SUCCEEDED)
    assert (tmp_path / "ran").read_text() == "\n"
