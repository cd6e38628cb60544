"""The supervisor's clock for a job stops while that job is suspended."""

import time
from pathlib import Path

from tests.waiting import waiter

from anybatch import Client, JobSpec, State

until = waiter(60, pause=0.05)


def test_suspended_time_does_not_count_for_the_limit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work = "touch ready; until [ -e resumed ]; do sleep 0.1; done; sleep 0.6"
    job = Client("local").submit(JobSpec(work, time="6s"))
    until(lambda: Path("ready").exists() and job.status().state is State.RUNNING)
    job.signal("STOP")
    time.sleep(6)
    Path("resumed").touch()
    job.signal("CONT")
    assert job.wait(60).state is State.SUCCEEDED
