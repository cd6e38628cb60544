"""The time for which a job is suspended does not count against it."""

import os
import signal
import time
from pathlib import Path

import pytest
from core.tests.sim import until

from anybatch import JobSpec, State

# It goes on for more than one of the timer's seconds after it is resumed.
WORK = "touch ready; until [ -e resumed ]; do sleep 0.1; done; sleep 1.2"


def suspend(sim, job, seconds, then=()):
    element = sim.start(sim.of(job))
    until(Path("ready").exists)
    os.killpg(element.process.pid, signal.SIGSTOP)
    time.sleep(seconds)
    Path("resumed").touch()
    for number in (*then, signal.SIGCONT):
        os.killpg(element.process.pid, number)
    sim.finish(element)
    return (element.batch.folder / "0" / "0").read_text()


@pytest.mark.parametrize(
    ("fields", "pack"), [({"time": "5s"}, 2), ({"time": "1h", "warn_before": "59m55s"}, None)]
)
def test_a_suspended_job_is_neither_stopped_nor_warned(sim, client, fields, pack):
    jobs = client.submit_many([JobSpec(WORK, **fields), JobSpec("true", **fields)], pack=pack)
    assert "late" not in suspend(sim, jobs[0], 5)
    assert [info.state for info in sim.drive(client, jobs)] == [State.SUCCEEDED] * 2


def test_a_job_that_is_stopped_while_suspended_has_not_run_out_of_time(sim, client):
    job = client.submit(JobSpec(WORK, time="4s"))
    assert "late" not in suspend(sim, job, 4, then=[signal.SIGTERM])
    assert (job.wait(60).state, job.wait(60).signal) == (State.FAILED, signal.SIGTERM)


def test_the_limit_still_comes(sim, client):
    [job] = client.submit_many([JobSpec(f"{WORK}; sleep 600", time="2s")], pack=2)
    suspend(sim, job, 2)
    assert job.wait(60).state is State.TIMEOUT
