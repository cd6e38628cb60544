import concurrent.futures as cf
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import anybatch_futures
from anybatch import Client, JobSpec, RejectedError, SpecError, State
from anybatch_futures import Executor, JobError, _bursts

LONG = 200
scheduler = pytest.mark.scheduler
CARRIED = {"backends": {"htcondor": {"shared_filesystem": False}}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def client():
    return Client("local")


def groups(futures):
    return {future.job.group for future in futures}


@pytest.mark.parametrize(
    ("backend", "config"),
    [
        ("local", {}),
        pytest.param("slurm", {}, marks=scheduler("slurm")),
        pytest.param("sge", {}, marks=scheduler("sge")),
        pytest.param("htcondor", CARRIED, marks=scheduler("htcondor")),
    ],
)
def test_the_main_cases(backend, config, tmp_path, monkeypatch):
    client = Client(backend, config={"scheduler": {"poll_interval": "1s"}, **config})
    (tmp_path / "away/shipped").mkdir(parents=True)
    (tmp_path / "away/shipped/__init__.py").write_text("VALUE = 42")
    Path("given").write_text("text")
    Path("own").mkdir()
    Path("own/lazy.py").write_text("VALUE = 'submitted'")
    monkeypatch.syspath_prepend("own")
    factor = 3
    with Executor(client, modules=[tmp_path / "away/shipped"], inputs=["given"]) as pool:
        value = pool.submit(lambda: (__import__("shipped").VALUE, Path("given").read_text()))
        own = pool.submit(lambda: __import__("lazy").VALUE)
        Path("own/lazy.py").write_text("VALUE = 'edited'")
        error = pool.submit(lambda: {}["key"])
        death = pool.submit(lambda: os.kill(os.getpid(), signal.SIGKILL))
        mapped = pool.map(lambda x: x * factor, range(5), chunksize=3)
        with Executor(client, outputs=["made"]) as other:
            other.submit(lambda: Path("made").write_text("back")).result(LONG)
    assert (value.result(), own.result()) == ((42, "text"), "submitted")
    assert isinstance(error.exception(), KeyError) and "<lambda>" in str(error.exception().__cause__)
    assert (death.exception().info.state, death.exception().info.signal) == (State.FAILED, 9)
    assert list(mapped) == [0, 3, 6, 9, 12]
    assert Path("made").read_text() == "back"
    assert [future.job.status().state for future in (value, error)] == ["succeeded", "failed"]
    assert anybatch_futures.result(value.job.id, client) == (42, "text")
    assert [call.value for call in anybatch_futures.sweep(pool.id, client)[-5:]] == [0, 3, 6, 9, 12]


def test_a_burst_is_one_group_and_sends_its_function_once(client, monkeypatch):
    monkeypatch.setattr(_bursts, "_GAP_SECONDS", LONG)  # so only the shutdown ends the burst
    monkeypatch.setattr(_bursts, "_LONGEST_SECONDS", LONG)
    with Executor(client) as pool:
        futures = [pool.submit(abs, -n) for n in range(6)]
    assert [future.result() for future in futures] == list(range(6))
    assert len(groups(futures)) == 1
    assert len(list(Path(os.environ["ANYBATCH_SPOOL_DIR"]).rglob("*.function"))) == 1
    assert list(Path().iterdir()) == []


def test_each_call_of_submit_each_fails_by_itself(client):
    with Executor(client) as pool:
        raised, unsent, returned = pool.submit_each(abs, ["x", threading.Lock(), -1])
    assert isinstance(raised.exception(), TypeError)
    assert isinstance(unsent.exception(), pickle.PicklingError)
    assert returned.result() == 1


def test_a_job_that_dies_raises_with_its_exit_info(client):
    with (
        Executor(client, time="1s") as pool,
        pytest.raises(JobError, match="timeout: stopped at its 1s limit") as caught,
    ):
        pool.submit(time.sleep, 600).result(LONG)
    assert pickle.loads(pickle.dumps(caught.value)).info.state is State.TIMEOUT


def test_a_job_cancelled_from_outside_or_an_early_exit_resolves(client):
    with Executor(client) as pool:
        slow, silent = pool.submit(time.sleep, 600), pool.submit(os._exit, 3)
        Client().get(slow.job.id).cancel()
    assert slow.exception().info.state is State.CANCELLED
    assert silent.exception().info.exit_code == 3


def test_cancelling_a_future_cancels_its_job(client):
    blocker = client.submit(JobSpec("sleep 600"))
    with Executor(client, after=[blocker]) as pool:
        future = pool.submit(abs, 1)
        assert future.job and future.cancel()
        assert cf.wait([future], 0).done == {future}
    assert future.job.wait(LONG).state is State.CANCELLED
    blocker.cancel()


@pytest.mark.parametrize("where", ["in the block", "as it is left"])
def test_ctrl_c_cancels_the_calls_of_a_block(client, where):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Executor(client) as pool:
        started = pool.submit(time.sleep, 600)
        while not started.running():
            cf.wait([started], 0.05)
        fresh = pool.submit(time.sleep, 600)
        if where == "in the block":
            interrupt()
        pool._dispatcher.wait_until_resolved = interrupt
    assert started.exception(LONG).info.state is State.CANCELLED
    assert not cf.wait([fresh], LONG).not_done
    assert {info.state for info in client.wait(client.jobs(), LONG)} == {State.CANCELLED}


def test_a_callback_that_exits_harms_no_other_future(client, caplog):
    blocker = client.submit(JobSpec("sleep 600"))
    with Executor(client, after_any=[blocker]) as pool:
        futures = [pool.submit(abs, -n) for n in range(2)]
        for future in futures:
            future.add_done_callback(lambda _: sys.exit(1))
        blocker.cancel()
        assert [future.result(LONG) for future in futures] == [0, 1]
    assert caplog.text.count("SystemExit") == 2


@pytest.mark.parametrize("name", ["submit", "collect"])
def test_a_thread_that_cannot_start_is_an_error_and_no_hang(client, monkeypatch, name):
    def start(thread, start=threading.Thread.start):
        if thread.name.endswith(name):
            raise RuntimeError("can't start new thread")
        start(thread)

    with Executor(client) as pool:
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="new thread"):
            patch.setattr(threading.Thread, "start", start)
            pool.submit(abs, -1).result(LONG)
        assert pool.submit(abs, -2).result(LONG) == 2


def test_exceptions_and_results_that_cannot_travel_say_why(client):
    class Picky(Exception):
        def __init__(self, a, b):
            super().__init__(a)

    class Bomb:
        def __reduce__(self):
            return int, ("no number",)

    def throw(make):
        raise make()

    with Executor(client) as pool:
        futures = [
            pool.submit(throw, lambda: Picky(1, 2)),
            pool.submit(throw, lambda: ValueError(threading.Lock())),
            pool.submit(Bomb),
            pool.submit(id, Bomb()),
        ]
        chunk = pool.map(id, [1, threading.Lock()], chunksize=2)
    errors = [future.exception() for future in futures]
    assert "Picky: 1) cannot be unpickled" in str(errors[0])
    assert "raised ValueError, which cannot be pickled" in str(errors[1])
    assert "result cannot be unpickled" in str(errors[2])
    assert "unpickled the arguments" in errors[3].__notes__[0]
    assert next(chunk)
    with pytest.raises(pickle.PicklingError, match="an argument"):
        next(chunk)


def test_the_node_needs_only_python(client):
    with Executor(client, python=[sys.executable, "-S", "-I"]) as pool:
        assert (
            pool.submit(lambda: __import__("importlib.util").util.find_spec("anybatch")).result(LONG) is None
        )
        error = pool.submit(Client).exception(LONG)
    assert isinstance(error, ModuleNotFoundError) and "modules=" in error.__notes__[0]


@pytest.mark.parametrize(
    ("python", "message"),
    [
        ("no-such-python", "did not find the program 'no-such-python'"),
        (
            [
                sys.executable,
                "-c",
                "import sys; sys.version_info = 3, 6; del sys.argv[:2]; exec(sys.argv.pop(1))",
            ],
            "is Python 3.6, and the call needs",
        ),
    ],
)
def test_a_wrong_python_says_so(client, python, message):
    with Executor(client, python=python) as pool, pytest.raises(JobError, match=message):
        pool.submit(abs, 1).result(LONG)


def test_a_retry_never_gives_an_earlier_attempts_exception(client):
    def first_raises_then_dies():
        if os.environ["ANYBATCH_ATTEMPT"] == "2":
            os._exit(1)
        raise KeyError

    with Executor(client, retries=1) as pool:
        assert isinstance(pool.submit(first_raises_then_dies).exception(LONG), JobError)


def test_bad_requests_are_refused(client):
    for fields, message in [
        ({"memroy": "1G"}, "did you mean"),
        ({"modules": ["no_such"]}, "cannot find"),
        ({"pack": 0}, "pack"),
    ]:
        with pytest.raises(SpecError, match=message):
            Executor(client, **fields)
    with Executor(client, cpus=99_999) as pool:
        future = pool.submit(abs, 1)
    assert isinstance(future.exception(), RejectedError) and future.job is None
    with pytest.raises(SpecError, match="not made by an Executor"):
        anybatch_futures.result(client.submit(JobSpec("true")).id)


def test_a_result_outlives_the_program_that_asked_for_it(client):
    program = """
from anybatch import Client
from anybatch_futures import Executor
class Point:
    x = 7
def make():
    return Point()
Executor(Client("local")).submit(make)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert anybatch_futures.result("make", timeout=LONG).x == 7
    assert client.clean() == 1
    assert not list(Path(os.environ["ANYBATCH_SPOOL_DIR"]).rglob("*.result"))


@pytest.mark.parametrize(
    ("module", "name"), [("executor", "Executor"), ("results", "JobError"), ("results", "result")]
)
def test_the_names_that_queued_calls_and_stored_results_hold_still_load(module, name):
    reference = f"canybatch_futures.{module}\n{name}\n.".encode()  # a pickle of one global
    assert pickle.loads(reference) is getattr(anybatch_futures, name)


def test_a_call_inherits_what_the_process_had_when_it_was_submitted(client, monkeypatch):
    monkeypatch.setattr(_bursts, "_GAP_SECONDS", LONG)
    monkeypatch.setattr(_bursts, "_LONGEST_SECONDS", LONG)
    settings, futures = [("a", 0o077), ("b", 0o077), ("b", 0o027), ("a", 0o077)], []
    with Executor(client) as pool:
        for value, umask in settings:
            monkeypatch.setenv("CASE", value)
            before = os.umask(umask)
            futures.append(pool.submit(lambda: (os.environ["CASE"], os.umask(0))))
            os.umask(before)
        monkeypatch.delenv("CASE")
    assert [future.result() for future in futures] == settings
    assert len(groups(futures)) == 3


@scheduler("slurm")
def test_the_schedulers_variables_are_those_of_the_submit(monkeypatch):
    monkeypatch.setattr(_bursts, "_GAP_SECONDS", LONG)
    monkeypatch.setattr(_bursts, "_LONGEST_SECONDS", LONG)
    with Executor(Client("slurm")) as pool:
        monkeypatch.setenv("SBATCH_TIMELIMIT", "3")
        future = pool.submit(abs, -1)
        monkeypatch.setenv("SBATCH_TIMELIMIT", "4")
    assert future.job.spec.time.total_seconds() == 180


def test_a_call_outlives_the_child_of_multiprocessing_that_made_it(client):
    program = """
import multiprocessing, pathlib
from anybatch import Client
from anybatch_futures import Executor

def work():
    Executor(Client("local")).submit(pathlib.Path("ran").touch)

multiprocessing.get_context("fork").Process(target=work).start()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=LONG)
    assert [job.wait(LONG).state for job in client.jobs()] == [State.SUCCEEDED]
    assert Path("ran").exists()


def test_what_a_call_printed_outlives_its_kill(client, monkeypatch):
    """P4."""
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)

    def talk():
        print("a line\nand a half", end="")
        os.kill(os.getpid(), signal.SIGKILL)

    with Executor(client) as pool:
        future = pool.submit(talk)
    assert future.job.stdout.read_text() == "a line\nand a half"


def test_a_call_can_have_an_executor_of_its_own():
    def outer():
        with Executor(Client("local")) as pool:
            return pool.submit(lambda: 7).result()

    with Executor(Client("local", config={"backends": {"local": {"cpus": 2}}})) as pool:
        assert pool.submit(outer).result(LONG) == 7
