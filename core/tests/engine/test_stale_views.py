"""A file system's cache may show the client an old state of a claim, and a scheduler's list may be old."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
from core.tests.sim import until

from anybatch import JobSpec, State, Status
from anybatch._engine.poll import poll
from anybatch._spool import claims


@pytest.mark.parametrize("seen", ["the start", "nothing"])
def test_the_end_of_a_pack_is_not_that_of_a_job_which_it_had_finished(sim, monkeypatch, seen):
    client = sim.client(scheduler={"grace": "1h"})
    last = JobSpec([sys.executable, "-c", "import time; open('began', 'w'); time.sleep(600)"])
    jobs = client.submit_many([JobSpec("true"), JobSpec("true"), last], pack=3)
    element = sim.start(sim.of(jobs[0]))
    until(Path("began").exists)
    sim.kill(element, State.TIMEOUT)
    read = claims.read

    def stale(path):
        record = read(path)
        if record and path.endswith("/1"):
            return replace(record, code=None, ended=None, flags={}) if seen == "the start" else None
        return record

    with monkeypatch.context() as patch:
        patch.setattr(claims, "read", stale)
        jobs[2].wait(60)
    assert [info.state for info in client.wait(jobs, 60)] == [State.SUCCEEDED] * 2 + [State.TIMEOUT]


def test_a_list_from_before_a_hold_does_not_undo_it(sim, client, monkeypatch):
    job, holder = client.submit(JobSpec("true")), sim.client()
    backend = client._context.cluster().backend

    def list_and_then_hold(_, handles):
        holder._context.loop.step = lambda **_: None  # or its own query would be the later one
        holder.hold(job.id)
        return dict.fromkeys(handles, Status(State.PENDING, "a new reason"))

    monkeypatch.setattr(type(backend), "monitor", list_and_then_hold)
    poll(client._context.cluster(), lambda _: {})
    assert next(client.select(job).snapshots()).state is State.HELD
