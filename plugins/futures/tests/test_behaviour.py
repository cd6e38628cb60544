"""One suite for our executor and for the standard library's."""

import asyncio
import concurrent.futures as cf
import functools
import multiprocessing
import operator
import os
import subprocess
import sys
import threading
import time

import pytest

from anybatch import Client
from anybatch_futures import Executor

LONG = 200


@pytest.fixture(params=["anybatch", "processes"])
def pool(request, gate):
    if request.param == "processes":
        executor = cf.ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    else:
        executor = Executor(Client("local", config={"backends": {"local": {"cpus": 2}}}))
    yield executor
    gate.open()
    executor.shutdown(cancel_futures=True)


@pytest.fixture
def gate(tmp_path):
    """A call that returns 0 once the gate is open."""
    call = functools.partial(
        subprocess.call, ["sh", "-c", 'until [ -e "$0" ]; do sleep 0.05; done', tmp_path / "go"]
    )
    call.open = functools.partial(os.makedirs, tmp_path / "go", exist_ok=True)
    return call


def until(condition):
    deadline = time.monotonic() + LONG
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_call_runs_elsewhere_with_its_arguments(pool):
    futures = [pool.submit(int, "ff", base=16), pool.submit(dict, fn=1, self=2), pool.submit(os.getpid)]
    assert all(isinstance(future, cf.Future) for future in futures) and isinstance(pool, cf.Executor)
    assert [future.result(LONG) for future in futures[:2]] == [255, {"fn": 1, "self": 2}]
    assert futures[2].result(LONG) != os.getpid()


def test_an_exception_keeps_its_type_and_its_traceback(pool):
    futures = pool.submit(divmod, 1, 0), pool.submit(sys.exit, 3)
    error = futures[0].exception(LONG)
    assert type(error) is ZeroDivisionError
    assert "Traceback" in str(error.__cause__) and "ZeroDivisionError" in str(error.__cause__)
    assert futures[1].exception(LONG).code == 3


@pytest.mark.parametrize("chunksize", [1, 3, 100])
def test_map_keeps_the_order_and_stops_at_the_shortest(pool, chunksize):
    assert list(pool.map(pow, range(5), range(9), chunksize=chunksize, timeout=LONG)) == [1, 1, 4, 27, 256]
    assert list(pool.map(abs, [])) == []


def test_map_raises_where_the_call_did(pool):
    results = pool.map(operator.floordiv, [4, 4, 4], [2, 0, 1])
    assert next(results) == 2
    with pytest.raises(ZeroDivisionError):
        next(results)
    with pytest.raises(ValueError, match="chunksize"):
        pool.map(abs, [1], chunksize=0)


def test_timeouts(pool, gate):
    with pytest.raises(TimeoutError):
        pool.submit(gate).result(0.01)
    with pytest.raises(TimeoutError):
        list(pool.map(operator.call, [gate], timeout=0.01))


def test_wait_as_completed_and_callbacks(pool, gate):
    slow, quick, called = pool.submit(gate), pool.submit(abs, -1), threading.Event()
    slow.add_done_callback(lambda future: called.set())
    assert cf.wait([slow, quick], LONG, cf.FIRST_COMPLETED) == ({quick}, {slow})
    gate.open()
    assert set(cf.as_completed([slow, quick], LONG)) == {slow, quick}
    assert called.wait(LONG)


def test_asyncio(pool):
    async def both():
        loop = asyncio.get_running_loop()
        return await asyncio.gather(
            asyncio.wrap_future(pool.submit(abs, -1)), loop.run_in_executor(pool, abs, -2)
        )

    assert asyncio.run(both()) == [1, 2]


def test_only_a_call_that_has_not_started_can_be_cancelled(pool, gate, tmp_path):
    first, *_, last = [pool.submit(gate) for _ in range(6)] + [pool.submit(os.mkdir, tmp_path / "ran")]
    until(first.running)
    assert not first.cancel() and last.cancel()
    with pytest.raises(cf.CancelledError):
        last.result()
    pool.shutdown(wait=False, cancel_futures=True)
    gate.open()
    assert first.result(LONG) == 0
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_pickled_fails_its_call_alone(pool):
    futures = pool.submit(id, threading.Lock()), pool.submit(threading.Lock), pool.submit(abs, -1)
    assert ["pickle" in str(future.exception(LONG)) for future in futures] == [True, True, False]


def test_leaving_the_block_waits_and_closes(pool):
    with pool:
        future = pool.submit(abs, -1)
    assert future.result(0) == 1
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, -1)
