"""One client's niceness and hard limits must not reach another's jobs through the supervisor."""

import os
import resource

import pytest
from plugins.local.tests.helpers import patch_supervisor, until

from anybatch import State

FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[1]


@pytest.mark.parametrize(
    "restrict", ["os.nice(1)", "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))"]
)
def test_a_restricted_supervisor_gives_way(queue, monkeypatch, restrict):
    with monkeypatch.context() as patch:
        patch_supervisor(patch, restrict)
        running = queue.job("echo started >>first; gate go")
    until(lambda: queue.lines("first"))
    restricted = queue.supervisor()

    queue.end(queue.job("{ nice; ulimit -Hn; } >second"))
    assert queue.lines("second") == [str(os.nice(0)), str(FILES)]
    free = queue.supervisor()
    assert free != restricted
    assert queue.states(running) == [State.RUNNING]

    queue.end(queue.job("true"))
    assert queue.supervisor() == free
    queue.open("go")
    until(lambda: queue.states(running) == [None])
    assert queue.lines("first") == ["started"]
