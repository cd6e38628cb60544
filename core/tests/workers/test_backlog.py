"""Two workers' views of one group, stepped by hand."""

import pytest

from anybatch import JobSpec
from anybatch._spool import layout
from anybatch._spool.worker import backlog, claims
from anybatch._spool.worker.room import Room
from anybatch._spool.worker.task import Need


@pytest.fixture(autouse=True)
def _looks_only_at_a_survey(monkeypatch):
    monkeypatch.setattr(backlog, "_LOOK_SECONDS", 3600)


def end(task):
    with open(task.claim, "a") as claim:
        claim.write(claims.end_lines(0, claims.now(), (), ["ok"]))


def test_a_held_job_that_another_has_run_does_not_hide_the_last_one(sim, client):
    parents = [JobSpec("true") for _ in range(3)]
    jobs = client.submit_many([*parents, *(JobSpec("true", after=[each]) for each in parents)], workers=2)
    folder = layout.group_folder(client._context.config.spool_dir, jobs[0].group)
    stays, leaves = (backlog.Backlog(folder, "node\n", claims.Events()) for _ in range(2))
    room = Room(Need(), 0, 0, "node")

    first, second, third = leaves.take(room), stays.take(room), stays.take(room)
    end(second)
    assert stays.take(room).slot == 4  # on the way, it holds back the first child
    assert leaves.take(room) is None  # it holds back the last
    end(first)
    leaves.survey(room, 1)
    assert leaves.take(room).slot == 3
    end(third)
    assert stays.take(room) is None
    stays.survey(room, 1)
    assert stays.take(room).slot == 5
