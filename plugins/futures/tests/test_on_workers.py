"""What is particular to `Executor(workers=)`. test_behaviour.py has what is not."""

import os
import signal
import subprocess
import sys

import pytest

import anybatch_futures
from anybatch import Client, SpecError, State
from anybatch_futures import Executor, JobError, _bursts

LONG = 200
WAIT = ["sh", "-c", "until [ -e go ]; do sleep 0.05; done"]


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield Client("local", config={"scheduler": {"grace": "0.2s"}})
    (tmp_path / "go").touch()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 2, "max_workers": 2}, "leave out max_workers"),
        ({"workers": 2, "pack": 2}, "choose one"),
        ({"workers": 2, "ranks": 2}, "leave out ranks"),
        ({"workers": 2, "time": "2h", "worker_time": "1h"}, "above the workers'"),
        ({"workers": 0}, "workers"),
        ({"slots": 2}, "slots is for workers"),
    ],
)
def test_what_does_not_go_together_is_refused_at_once(client, options, message):
    with pytest.raises(SpecError, match=message):
        Executor(client, **options)


def test_calls_gather_while_no_worker_is_free(client, monkeypatch):
    monkeypatch.setattr(_bursts, "_LONGEST_SECONDS", 0)  # or else each call would be a burst
    with Executor(client, workers=1, slots=2) as pool:
        first = pool.submit(subprocess.call, WAIT)
        assert first.job
        later = []
        for number in range(3):
            later.append(pool.submit(abs, number))
            with pytest.raises(TimeoutError):
                later[-1].result(0.15)
        open("go", "w").close()
        assert [future.result(LONG) for future in later] == [0, 1, 2]
    assert len({future.job.group for future in later}) == 1


def test_a_dead_worker_costs_only_its_call(client):
    with Executor(client, workers=1) as pool:
        fatal, other = pool.submit(lambda: os.kill(os.getppid(), signal.SIGKILL)), pool.submit(abs, -1)
    assert isinstance(fatal.exception(), JobError)
    assert (fatal.exception().info.state, other.result()) == (State.NODE_FAILURE, 1)


def test_gathered_calls_outlive_their_program(client):
    program = f"""
import subprocess, anybatch, anybatch_futures
anybatch_futures._bursts._LONGEST_HOLD_SECONDS = 10 * {LONG}
pool = anybatch_futures.Executor(anybatch.Client("local"), workers=1)
pool.submit(subprocess.call, {WAIT}).job
pool.submit(abs, -1)
print(pool.id)
"""
    id = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=LONG).strip()
    open("go", "w").close()
    assert [call.value for call in anybatch_futures.sweep(id, client, LONG)] == [0, 1]
