"""A supervisor that cannot start or keeps dying is an error with its cause, until that is mended."""

import signal
import sys

import pytest
from plugins.local.tests.helpers import patch_supervisor, until

from anybatch import ConfigError, State, UnavailableError

DIE_ON = """
from anybatch_local._supervisor.supervisor import Supervisor
from anybatch_local._supervisor.spawner import Spawner
def die(*arguments, **keywords):
    {death}
{method} = die
"""
CRASH = "raise RuntimeError('out of order')"
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
DEATHS = [(CRASH, "RuntimeError: out of order"), (KILL, "signal 9"), ("os._exit(0)", "exited with 0")]


@pytest.mark.parametrize(("death", "words"), DEATHS)
@pytest.mark.parametrize("method", ["Supervisor.__init__", "Supervisor.step"])
def test_one_that_never_answers(queue, monkeypatch, method, death, words):
    with monkeypatch.context() as patch:
        patch_supervisor(patch, DIE_ON.format(method=method, death=death))
        for _ in range(2):
            with pytest.raises(ConfigError, match=words):
                queue.backend.monitor([])
    assert queue.backend.monitor([]) == {}


@pytest.mark.parametrize("method", ["Supervisor.__init__", "Supervisor.step"])
def test_five_that_are_killed_as_they_start_cost_no_submit(queue, monkeypatch, tmp_path, method):
    deaths = tmp_path / "deaths"
    deaths.touch()
    death = f"os.truncate(deaths, os.path.getsize(deaths) + 1); {KILL}"
    spare_the_sixth = f"if os.path.getsize(deaths := {str(deaths)!r}) < 5: {method}"
    patch_supervisor(monkeypatch, DIE_ON.format(method=spare_the_sixth, death=death))
    assert queue.end(queue.job("echo ran >> ran")).state is State.SUCCEEDED
    assert (deaths.stat().st_size, queue.lines("ran")) == (5, ["ran"])


@pytest.mark.parametrize(("death", "words"), DEATHS[:2])
def test_one_that_answers_and_dies_later_loses_no_job(queue, monkeypatch, death, words):
    later = """
signal.signal(signal.SIGALRM, die)
from anybatch_local._supervisor.launcher import Launcher
def ready(self, real=Launcher.report_ready):
    real(self)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
Launcher.report_ready = ready
"""
    running, waiting = queue.array("echo $i >> ran; gate go", 2, cpus=2)
    queue.pids("ran", 1)
    queue.kill_supervisor()
    with monkeypatch.context() as patch:
        patch_supervisor(patch, DIE_ON.format(method="_", death=death) + later)
        with pytest.raises(ConfigError, match=f"keeps dying: .*{words}"):
            until(lambda: not queue.backend.monitor([running]))
        if death == CRASH:
            with pytest.raises(ConfigError, match=words):  # the next command need not count again
                queue.backend.monitor([running])
    queue.open("go")
    assert queue.end(waiting).state is State.SUCCEEDED
    assert queue.lines("ran") == ["0", "1"]


def test_one_that_dies_of_the_request(queue, monkeypatch):
    patch_supervisor(monkeypatch, DIE_ON.format(method="Supervisor.on_states", death=KILL))
    with pytest.raises(ConfigError, match="keeps dying on this request"):
        queue.backend.monitor([])


def test_a_submit_that_may_be_in_the_queue_is_not_called_refused(queue, monkeypatch):
    batch = queue.batch("echo ran >> ran")
    with monkeypatch.context() as patch:
        patch_supervisor(patch, DIE_ON.format(method="Spawner.spawn", death=KILL))
        with pytest.raises(UnavailableError, match=r"keeps dying: .*signal 9"):
            queue.send(batch)
        with pytest.raises(ConfigError, match="signal 9"):
            queue.backend.find(batch)
    assert queue.backend.find(batch) == ["1"]
    assert queue.end(*queue.send(batch)).state is State.SUCCEEDED
    assert queue.lines("ran") == ["ran"]


@pytest.mark.parametrize("children", [signal.SIG_DFL, signal.SIG_IGN])
@pytest.mark.parametrize(
    ("program", "words"),
    [
        (None, "No such file or directory"),
        ("echo 'libpython is gone' >&2; exit 127", "libpython is gone"),
        ("exit 0", "exited with 0"),
    ],
)
def test_an_interpreter_that_does_not_work(queue, monkeypatch, tmp_path, program, words, children):
    if program:
        (tmp_path / "python").write_text(f"#!/bin/sh\n{program}\n")
        (tmp_path / "python").chmod(0o700)
    before = signal.signal(signal.SIGCHLD, children)
    try:
        with monkeypatch.context() as patch, pytest.raises(ConfigError, match=f"cannot start: .*{words}"):
            patch.setattr(sys, "executable", str(tmp_path / "python"))
            queue.job("true")
    finally:
        signal.signal(signal.SIGCHLD, before)


@pytest.mark.parametrize("name", ["lock", "socket", "events", "supervisor.log"])
def test_a_folder_in_the_place_of_one_of_its_files(queue, name):
    queue.kill_supervisor()
    (queue.folder / name).unlink()
    (queue.folder / name).mkdir()
    with pytest.raises(ConfigError, match=f"cannot start: .*{name}"):
        queue.job("true")
    (queue.folder / name).rmdir()
    assert queue.end(queue.job("true")).state is State.SUCCEEDED


def test_a_job_that_cannot_be_started_fails_alone(queue):
    running = queue.job("gate go")
    pid = queue.supervisor()
    end = queue.end(queue.job("echo \ud800"))
    assert (end.state, end.exit_code) == (State.FAILED, None)
    assert "UnicodeEncodeError" in end.reason
    queue.open("go")
    assert (queue.end(running).state, queue.supervisor()) == (State.SUCCEEDED, pid)
