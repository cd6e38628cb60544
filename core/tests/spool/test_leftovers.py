"""What a command leaves in the background: work finishes or fails the job, and a helper does neither."""

import contextlib
import dataclasses
import sys
from pathlib import Path

import psutil
import pytest
from core.tests.sim import until
from core.tests.spool.test_script import run, started

from anybatch import JobSpec, State

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script reads /proc")

WORK = "(sleep 0.5; echo done >out)"
POPEN = f"import subprocess; subprocess.Popen(['/bin/sh', '-c', {WORK!r}], env={{}})"
# Bash can lose a signal that comes before a new process has become its program.
HELPER = "sh -c 'touch up; exec sleep 600' & until [ -e up ]; do sleep 0.05; done"


@pytest.mark.parametrize("pack", [None, 2])
@pytest.mark.parametrize(
    ("command", "fields"),
    [
        (f"{WORK} &", {}),
        (f"{WORK} &", {"prefix": ["env"]}),
        (f"{WORK} & exit 0", {}),
        ("/bin/echo done > >(sleep 0.5; cat >out)", {}),
        ("echo done", {"setup": "exec > >(sleep 0.5; cat >out)"}),
        (["sh", "-c", f"timeout 600 sh -c '{WORK}' & echo started"], {}),
        ([sys.executable, "-S", "-c", POPEN], {}),
    ],
)
def test_work_in_the_background_is_finished_before_the_record(sim, client, command, fields, pack):
    [job] = client.submit_many([JobSpec(command, outputs=["out"], **fields)], pack=pack)
    assert sim.drive(client, [job])[0].state is State.SUCCEEDED
    assert Path("out").read_text() == "done\n"


@pytest.mark.parametrize(
    "command",
    [
        "(exit 3) &",
        "(sleep 0.2; exit 3) & # a comment\n",
        "for code in 0 3 0; do (exit $code) & done",
        "(sleep 0.2; exit 3) &\ntrue | cat &\nsleep 0.4 &",
        "(exit 3) | cat &",
        "set -eu; (exit 3) & true &",
        "(exit 3) & while [ -e /proc/$! ]; do sleep 0.1; done",
    ],
)
@pytest.mark.parametrize("fields", [{}, {"prefix": ["env"]}])
def test_a_failure_in_the_background_is_the_jobs(sim, client, command, fields):
    _, info = run(sim, client, command, **fields)
    assert (info.state, info.exit_code) == (State.FAILED, 3)


@pytest.mark.parametrize(
    "command",
    [
        "false & wait $! || cat",
        f"{HELPER}; kill $!; cat; true &",
        "(trap 'exit 1' TERM; sleep 0.2) & kill $!; sleep 0.4; cat",
        "cat; : 'a & b' # or &",
    ],
)
@pytest.mark.parametrize("fields", [{}, {"prefix": ["env"]}])
def test_a_failure_that_the_command_has_dealt_with_is_not(sim, client, command, fields):
    Path("in").write_text("exit 7\n")
    job, info = run(sim, client, command, stdin="in", **fields)
    assert (info.state, job.stdout.read_text()) == (State.SUCCEEDED, "exit 7\n")


def test_such_a_command_may_take_any_time(sim, client, impatient):
    assert run(sim, client, "sleep 3 &", setup="sleep 600 | cat &")[1].state is State.SUCCEEDED


def is_gone(pid_file):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(Path(pid_file).read_text())).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    "command",
    ["timeout 600 sleep 600 & echo $! >pid", "until false; do :; done & echo $! >pid; sleep 1.2"],
    ids=["idle", "busy"],
)
def test_work_that_does_not_end_is_stopped_and_fails_the_job_and_its_child(sim, client, impatient, command):
    parent = JobSpec(command)
    jobs = client.submit_many([parent, JobSpec("touch ran", after=[parent])])
    sim.run_all()
    info, child = sim.drive(client, jobs)
    assert (info.state, child.state) == (State.FAILED, State.SKIPPED)
    assert "unfinished in the background (`wait` for it" in info.reason
    until(lambda: is_gone("pid"))


@pytest.mark.parametrize(
    "command",
    ["while true; do date; sleep 0.5; done | cat >log & echo ok", "tail -f /dev/null & sleep 1.2"],
)
def test_a_helper_does_not_keep_the_job_from_succeeding(sim, client, impatient, command):
    job, info = run(sim, client, command)
    assert info.state is State.SUCCEEDED
    assert "It was idle" in job.stderr.read_text()


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("setsid sh -c 'until [ -e over ]; do sleep 0.1; done' &", {}),
        ("true", {"setup": "sleep 600 | cat &"}),
        ("true", {"setup": "exec > >(cat); sleep 600 &"}),
        (f"{HELPER}; trap 'kill $!' EXIT", {}),
    ],
)
def test_a_daemon_and_what_the_setup_started_are_not_waited_for(sim, client, command, fields):
    try:
        job, info = run(sim, client, command, **fields)
    finally:
        Path("over").touch()
    assert (info.state, job.stderr.read_text()) == (State.SUCCEEDED, "")


def test_a_helper_costs_a_pack_neither_a_time_limit_nor_its_next_job(sim, client):
    specs = [JobSpec(command, time="5s") for command in ("sleep 600 & sleep 1.2", "sleep 1.1")]
    jobs = client.submit_many(specs, pack=2)
    assert [info.state for info in sim.drive(client, jobs)] == [State.SUCCEEDED] * 2
    assert jobs[1].stderr.read_text() == ""


def test_the_time_limit_holds_for_what_is_left(sim, client):
    jobs = client.submit_many([JobSpec("sleep 600 & true", time="2s")], pack=2)
    assert sim.drive(client, jobs)[0].state is State.TIMEOUT


def test_a_job_can_be_cancelled_while_it_waits(sim, client):
    job, _ = started(sim, client, "(sleep 0.5; touch ready; sleep 600) & true")
    job.cancel()
    assert job.wait(60).state is State.CANCELLED


def test_a_helper_that_a_backend_forks_in_the_script_is_not_the_jobs(sim, client, tmp_path):
    job = client.submit(JobSpec("touch began; until [ -e up ]; do sleep 0.02; done"))
    element = sim.of(job)
    helper = f"""(cd {tmp_path}; until [ -e began ]; do sleep 0.02; done
        (touch up; sleep 600 & wait) </dev/null &) &\n"""
    element.batch = dataclasses.replace(element.batch, script=helper + element.batch.script)
    sim.run(element)
    assert (job.wait(60).state, job.stderr.read_text()) == (State.SUCCEEDED, "")
