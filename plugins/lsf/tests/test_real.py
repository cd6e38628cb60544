"""On a real cluster, whose nodes must see pytest's temporary folder (--basetemp)."""

import dataclasses
import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from anybatch import Batch, Client, Handle, JobSpec, Resources, Shell, State, parse_size
from anybatch.testing import BackendSuite
from anybatch_lsf import LSF

pytestmark = pytest.mark.scheduler("lsf")
QUICK = {"scheduler": {"poll_interval": "2s", "keeper": False}}


class TestLSF(BackendSuite):
    backend = "lsf"


def until(condition):
    deadline = time.monotonic() + 240
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(1)
    return result


@pytest.fixture
def client():
    client = Client("lsf", config=QUICK)
    yield client
    client.cancel(client.jobs())


@pytest.fixture
def lsf():
    return LSF(Shell())


@pytest.fixture
def send(lsf, tmp_path):
    """Submits straight through the hook."""
    sent = []

    def send(body="true", folder=tmp_path, **fields):
        token = "t" + os.urandom(6).hex()[:11]
        batch = Batch(script=f"#!/bin/bash\n{body}\n", name=token, token=token, folder=folder, **fields)
        handles = tuple(Handle(job, token, datetime.now(UTC), folder) for job in lsf.submit(batch))
        sent.extend(handles)
        return handles

    yield send
    lsf.cancel(sent)


def all_are(lsf, handles, state):
    found = lsf.monitor(handles)
    return all(found[handle].state is state for handle in handles)


def test_children_wait_for_parents_that_are_still_pending(lsf, send):
    one, many = send(native=["-H"]), send(size=10, native=["-H"])
    paired = send(size=10, after=many, paired=True)
    smaller = send(size=2, after=many[:2], paired=True)
    others = send(after=one) + send(after=many) + send(after=many[3:5]) + smaller
    # Once a later job has run, the scheduler has looked at all of these.
    later = send()
    until(lambda: all_are(lsf, later, State.SUCCEEDED))
    assert all_are(lsf, paired + others, State.PENDING)

    lsf.control(many[:1], "release", None)
    until(lambda: all_are(lsf, paired[:1], State.SUCCEEDED))
    assert all_are(lsf, paired[1:] + others, State.PENDING)
    lsf.control(one + many, "release", None)
    until(lambda: all_are(lsf, paired + others, State.SUCCEEDED))


def test_no_child_waits_for_ever_on_a_parent_that_never_started(lsf, send):
    parent = send(native=["-H"])
    (child,) = send(after=parent)
    lsf.cancel(parent)
    status = until(lambda: (now := lsf.monitor([child])[child]).state.ended and now)
    assert status.parked or status.state is State.SUCCEEDED


def test_a_parent_that_lsf_does_not_know_is_left_out(lsf, send):
    (parent,) = send(native=["-H"])
    child = send(after=(dataclasses.replace(parent, id="987654"), parent))
    assert all_are(lsf, child, State.PENDING)
    lsf.control([parent], "release", None)
    until(lambda: all_are(lsf, child, State.SUCCEEDED))


@pytest.mark.parametrize("name", ["plain", "a b%J%s%n'é\n"])
def test_the_log_holds_what_the_script_said_and_no_report(lsf, send, tmp_path, name):
    (folder := tmp_path / name).mkdir()
    job = send("echo trouble >&2; exit 3", folder)
    assert until(lambda: lsf.exit_info(job))[job[0]].exit_code == 3
    assert (folder / "log").read_text() == "trouble\n"


def test_lsf_understands_80_megabytes(lsf, send):
    (job,) = send(resources=Resources(memory=80 << 20, disk=80 << 20, cpus=2))
    until(lambda: all_are(lsf, [job], State.SUCCEEDED))
    size, unit = re.search(
        r"MEMLIMIT\s+([\d.]+) ([KMG])", Shell().run(["bjobs", "-l", job.id]).stdout
    ).groups()
    assert parse_size(size + unit) in (80 << 20, 1 << 30)


def test_a_job_at_its_run_limit_is_a_timeout_whatever_it_exits_with(client):
    commands = (["sleep", "600"], ["bash", "-c", "trap 'exit 0' USR2; sleep 600 & wait"])
    jobs = client.submit_many([JobSpec(command, time="1m") for command in commands])
    assert [job.wait(timeout=240).state for job in jobs] == [State.TIMEOUT] * 2


def test_a_job_does_not_take_on_the_job_that_submits_it(client, monkeypatch):
    monkeypatch.setenv("LSB_JOBINDEX", "77")
    monkeypatch.setenv("LSB_DJOB_NUMPROC", "77")
    monkeypatch.setenv("BSUB_QUIET", "1")
    job = client.submit(JobSpec("env", inherit_env=False))
    assert job.wait(timeout=240).state is State.SUCCEEDED
    seen = dict(line.partition("=")[::2] for line in job.stdout.read_text().splitlines())
    assert seen["LSB_JOBID"] == job.native_id and seen["LSF_ENVDIR"]
    assert "77" not in (seen.get("LSB_JOBINDEX"), seen.get("LSB_DJOB_NUMPROC"))
    assert "LSB_NTRIES" not in seen


DIAMOND = """
import sys
from anybatch import Client, JobSpec

top = JobSpec(f"sleep 5; echo a >a; exit {sys.argv[1]}")
sides = [JobSpec(f"cat a >{name}; echo {name} >>{name}", after=[top]) for name in "bc"]
bottom = JobSpec("cat b c >part; mv part d", after=sides)
client = Client("lsf", config={"scheduler": {"keeper": False}})
print(*(job.id for job in client.submit_many([top, *sides, bottom])))
"""


def submit_diamond_and_exit(folder, code):
    return subprocess.check_output([sys.executable, "-c", DIAMOND, str(code)], cwd=folder, text=True).split()


def test_a_diamond_finishes_with_no_client_alive(tmp_path):
    submit_diamond_and_exit(tmp_path, 0)
    until((tmp_path / "d").exists)
    assert (tmp_path / "d").read_text() == "a\nb\na\nc\n"


def test_no_descendant_of_a_failed_job_runs_with_no_client_alive(client, tmp_path):
    top, *descendants = map(client.get, submit_diamond_and_exit(tmp_path, 3))
    last = descendants[-1].native_id
    until(lambda: " DONE " in (row := Shell().run(["bjobs", "-w", last]).stdout) or " EXIT " in row)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert top.wait(timeout=240).exit_code == 3
    for job in descendants:
        end = job.wait(timeout=240)
        assert end.state is State.SKIPPED and top.id in end.reason
