"""One suite for our executor and for the standard library's."""

import asyncio
import concurrent.futures as cf
import functools
import itertools
import json
import multiprocessing
import operator
import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import pytest

from anybatch import Client
from anybatch_futures import Executor

LONG = 200
SCRIPTS = Path(__file__).with_name("scripts")
also_on_workers = pytest.mark.parametrize("kind", ["anybatch", "workers", "processes"])


@pytest.fixture(params=["anybatch", "processes"])
def kind(request):
    return request.param


@pytest.fixture
def make_pool(kind, gate):
    made = []

    def make(max_workers=None, **options):
        if kind == "processes":
            spawn = multiprocessing.get_context("spawn")
            made.append(cf.ProcessPoolExecutor(2 if max_workers is None else max_workers, spawn, **options))
        elif kind == "workers":
            client = Client("local", config={"backends": {"local": {"cpus": 8}}})
            made.append(Executor(client, workers=max_workers or 2, **options))
        else:  # with a limit, the machine has room for more
            client = Client("local", config={"backends": {"local": {"cpus": 8 if max_workers else 2}}})
            made.append(Executor(client, max_workers=max_workers, **options))
        return made[-1]

    yield make
    gate.open()
    for executor in made:
        executor.shutdown(cancel_futures=True)


@pytest.fixture
def pool(make_pool):
    return make_pool()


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


@also_on_workers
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


@also_on_workers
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


@also_on_workers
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


@also_on_workers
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
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.map(abs, [1])


def shell(line, *words):
    return functools.partial(subprocess.call, ["sh", "-c", line, *map(str, words)])


@also_on_workers
def test_a_cancel_is_true_to_what_runs(pool, tmp_path):
    """P1. The cancels race with calls that start."""
    futures = [pool.submit(shell('mkdir "$0"; sleep 0.2', tmp_path / f"{n}.ran")) for n in range(60)]
    until((tmp_path / "0.ran").exists)
    assert not futures[0].cancel()
    until((tmp_path / "2.ran").exists)
    answers = [future.cancel() for future in futures[:30]]
    pool.shutdown(cancel_futures=True)
    assert answers == [future.cancelled() for future in futures[:30]]
    kept = {n: future.result(0) for n, future in enumerate(futures) if not future.cancelled()}
    assert kept == {int(path.stem): 0 for path in tmp_path.glob("*.ran")}
    assert len(kept) < len(futures)


@also_on_workers
def test_shutdown_without_waiting_lets_the_calls_finish(make_pool, gate):
    pool = make_pool(1)
    futures = [pool.submit(gate), pool.submit(abs, -1)]
    pool.shutdown(wait=False)
    assert not any(future.done() for future in futures)
    gate.open()
    assert [future.result(LONG) for future in futures] == [0, 1]


@also_on_workers
def test_max_workers_holds_across_submits_and_maps_and_idles_no_worker(make_pool, gate, tmp_path):
    """P2. One call takes a worker throughout, so the others must take turns on the second."""
    pool, alone = make_pool(2), shell('mkdir "$0" && sleep 0.1 && rmdir "$0"', tmp_path / "busy")
    slow = pool.submit(gate)
    until(slow.running)
    futures = []
    for _ in range(2):
        futures.append(pool.submit(alone))
        getattr(futures[-1], "job", None)  # ends the burst
    mapped = pool.map(operator.call, [alone] * 4, timeout=LONG)
    assert [*mapped, *(future.result(LONG) for future in futures)] == [0] * 6
    assert slow.running()


def test_dask_keeps_as_many_calls_open_as_there_are_workers(make_pool, tmp_path):
    """P2. Each task waits for the others, and Dask's own number is one."""
    dask = pytest.importorskip("dask")
    meet = 'touch "$0/$1.here"; until [ "$(ls "$0" | grep -c here)" = 3 ]; do sleep 0.05; done'
    tasks = [dask.delayed(shell(meet, tmp_path, n))() for n in range(3)]
    with dask.config.set(num_workers=1):
        assert dask.compute(*tasks, scheduler=make_pool(3), chunksize=1) == (0, 0, 0)


def test_bad_arguments_are_refused(make_pool):
    with pytest.raises(ValueError, match="max_workers must be greater than 0"):
        make_pool(0)
    with pytest.raises(TypeError, match="initializer"):
        make_pool(initializer=1)
    with pytest.raises(ValueError, match="max_tasks_per_child"):
        make_pool(max_tasks_per_child=0)


@also_on_workers
def test_a_failed_initializer_or_a_dead_worker_is_a_broken_pool(make_pool):
    futures = make_pool(initializer=int, initargs=["x"]).submit(abs, 1), make_pool().submit(os._exit, 1)
    assert all(isinstance(future.exception(LONG), BrokenProcessPool) for future in futures)


def test_map_keeps_no_result_that_it_has_given(pool):
    """P5."""
    for chunksize in (1, 2):
        for value in pool.map(set, [[1], [2]], chunksize=chunksize):
            reference = weakref.ref(value)
            del value
            until(lambda: reference() is None)  # noqa: B023


def test_neither_arguments_nor_futures_are_kept(pool):
    argument = {1}
    future = pool.submit(len, argument)
    assert future.result(LONG) == 1
    references = weakref.ref(argument), weakref.ref(future)
    del argument, future
    until(lambda: all(reference() is None for reference in references))


def test_map_with_a_buffersize_reads_only_so_far_ahead(pool, kind):
    """P5."""
    if kind == "processes" and sys.version_info < (3, 14):
        pytest.skip("it came with Python 3.14")
    numbers = itertools.count()
    results = pool.map(str, numbers, buffersize=2, chunksize=2)
    assert next(numbers) == 4
    assert list(itertools.islice(results, 5)) == ["0", "1", "2", "3", "5"]
    assert next(numbers) == 11
    results.close()
    with pytest.raises(ValueError, match="buffersize"):
        pool.map(str, [1], buffersize=0)
    with pytest.raises(TypeError, match="buffersize"):
        pool.map(str, [1], buffersize=2.0)


@also_on_workers
def test_terminate_workers_ends_running_calls(pool):
    if not hasattr(pool, "terminate_workers"):
        pytest.skip("it came with Python 3.14")
    future = pool.submit(time.sleep, 600)
    until(future.running)
    pool.terminate_workers()
    assert isinstance(future.exception(LONG), BrokenProcessPool)


def test_a_call_is_at_home_in_the_script(kind, tmp_path):
    """P3. The script says what it saw."""
    script = SCRIPTS / "at_home.py"
    done = subprocess.run(
        [sys.executable, script, kind, "two words"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=LONG,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "start methods": {method: [1, 9] for method in ("fork", "spawn", "forkserver")},
        "a pool in a call": [4],
        "plain pickle": True,
        "a class that only a pickle names": "Unmentioned",
        "own classes": [True] * 4,
        "the class is untouched": [0, True],
        "exception": ["Diverged", 3, ["a note"], True, True],
        "KeyboardInterrupt": True,
        "initializer": ["loaded"] * 3,
        "functools and a lock": 55,
        "a function by its name": 8,
        "surroundings": ["__main__", str(script), [str(script), kind, "two words"], 4321, ""],
        "logging": "INFO fit: 3\n",
        "warnings": "UserWarning('too hot')",
        "chdir": "/",
    }
