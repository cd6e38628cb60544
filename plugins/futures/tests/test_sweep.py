"""The next day, from a new process."""

import dataclasses
import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from anybatch import Client, JobSpec, SpecError, State
from anybatch_futures import Executor, JobError, _captions, result, sweep

LONG = 200
SCRIPT = """
import dataclasses, os, signal, sys
from anybatch import Client
from anybatch_futures import Executor, sweep

@dataclasses.dataclass
class Fit:
    seed: int

class Diverged(Exception):
    pass

def fit(seed, lr=None):
    os.mkdir("busy")  # fails if another call runs
    os.system("sleep 0.1")
    os.rmdir("busy")
    if seed == 1 and not os.path.exists("mended"):
        raise Diverged(seed)
    return Fit(seed)

if sys.argv[1] == "collect":
    calls = sweep("fit")
    assert calls[0].value == Fit(0) and type(calls[1].error) is Diverged
else:
    client = Client("local", config={"backends": {"local": {"cpus": 8}}})
    pool = Executor(client, max_workers=1, after_any=sys.argv[1:])
    for seed in range(3):
        pool.submit(fit, seed, lr=0.1).job
    pool.map(fit, range(3, 6), chunksize=2)
    print(pool.id, pool.submit(abs, -1).job.id, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def client():
    return Client("local")


def test_a_killed_programs_sweep_keeps_its_limit_and_its_order(client):
    blocker = client.submit(JobSpec("sleep 600"))
    Path("main.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "main.py", blocker.id], stdout=subprocess.PIPE, text=True)
    assert done.returncode == -signal.SIGKILL
    executor_id, last_job = done.stdout.split()
    with pytest.raises(TimeoutError):
        sweep("fit", timeout=0.01)
    blocker.cancel()

    calls = sweep("fit", timeout=LONG)
    assert [call.args for call in calls] == [(seed,) for seed in range(6)]
    assert [call.kwargs for call in calls] == [{"lr": 0.1}] * 3 + [{}] * 3
    assert [call.value.seed for call in calls if not call.error] == [0, 2, 3, 4, 5]
    assert type(calls[0].value) is type(calls[5].value)
    assert repr(calls[:2]) == "[<fit(0, lr=0.1) returned Fit(seed=0)>, <fit(1, lr=0.1) raised Diverged>]"
    assert [call.name for call in sweep(executor_id, timeout=LONG)] == ["fit"] * 6 + ["abs"]
    assert [call.value for call in sweep(last_job)] == [1]
    assert [call.args for call in sweep(calls[2].job.group)[:6]] == [call.args for call in calls]
    assert [each.command for each in client.snapshots([calls[0].job, calls[3].job])] == [
        "fit(0, lr=0.1)",
        "fit(3) and 1 more call",
    ]
    assert len(client.jobs(label=executor_id)) == 6  # and no barrier
    subprocess.run([sys.executable, "main.py", "collect"], check=True)

    Path("mended").touch()
    assert [job.id.partition(".")[2] for job in client.retry("fit")] == ["1"]  # of the second burst
    assert [call.result().seed for call in sweep("fit", timeout=LONG)] == list(range(6))


def test_a_retry_that_dies_does_not_give_the_earlier_exception(client):
    def fit():
        return os._exit(1) if os.path.exists("second") else {}["key"]

    with Executor(client) as pool:
        future = pool.submit(fit)
    Path("second").touch()
    client.retry(future.job)
    assert isinstance(sweep(timeout=LONG)[0].error, JobError)


def test_a_retry_leaves_the_earlier_jobs_exception(client):
    with Executor(client) as pool:
        first = pool.submit(os.listdir, "later").job
    os.mkdir("later")
    (second,) = client.retry(first)
    assert result(second.id, client, LONG) == []
    with pytest.raises(FileNotFoundError):
        result(first.id, client)


def test_a_call_has_the_arguments_that_a_partial_binds(client):
    with Executor(client) as pool:
        pool.submit(functools.partial(pow, 2, mod=7), 3)
        pool.submit(functools.partial(pow, 2, mod=7), 3, mod=5)
    assert [(call.args, call.kwargs, call.value) for call in sweep("pow")] == [
        ((2, 3), {"mod": 7}, 1),
        ((2, 3), {"mod": 5}, 3),
    ]


def test_a_name_gives_the_latest_executor_with_its_cancelled_calls(client):
    with Executor(client) as pool:
        pool.submit(abs, "fails")
    blocker = client.submit(JobSpec("sleep 600"))
    with Executor(client, after_any=[blocker]) as pool:
        futures = [pool.submit(abs, -n) for n in range(2)]
        assert futures[0].job and futures[0].cancel()
        blocker.cancel()
    cancelled, returned = sweep("abs")
    assert (cancelled.args, cancelled.error.info.state, returned.value) == ((0,), State.CANCELLED, 1)
    with pytest.raises(SpecError, match="not made by an Executor"):
        sweep(blocker.id)


def test_clean_leaves_no_silent_gap(client):
    with Executor(client) as pool:
        pool.submit(abs, -1).job.wait(LONG)
        pool.submit(os._exit, 1).job.wait(LONG)
        last = pool.submit(int, 3)
    keeps_the_last = client.watch([last.job])
    assert client.clean() == 2 and len(keeps_the_last) == 1
    first, died, third = sweep(pool.id)
    assert (first.value, first.job, third.value) == (1, None, 3)
    assert "removed by `anybatch clean`" in str(died.error)


@dataclasses.dataclass
class Options:
    depth: int


class Slow:
    def __repr__(self):
        pytest.fail("it was called")


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (functools.partial(pow, 2, mod=7), [3], "pow(2, 3, mod=7)"),
        (print, [Slow(), Options(2), abs, "a\nb"], r"print(<Slow>, Options(depth=2), abs, 'a\nb')"),
        (len, [list(range(10**5)), dict.fromkeys(range(999))], "len([0, 1, 2, 3, 4, 5, ...], <dict of 999>)"),
        (max, [7] * 10**5, f"max({'7, ' * 201}...)"),
    ],
    ids=["partial", "objects", "large", "many"],
)
def test_a_call_in_short(function, args, expected):
    assert _captions.of_job(function, args, {}) == expected
