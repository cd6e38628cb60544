import os
import signal
from pathlib import Path

import pytest
from core.tests.cli.helpers import GATE, Terminal, backend_source, spawn, until

from anybatch import Client, JobSpec, State

HOSTILE = "[blink]\x1b]0;title\x07"


def test_ctrl_c_cancels_a_run(cli):
    terminal = Terminal("run", "--shell", f"trap 'echo tidied; exit' TERM; echo started; {GATE}")
    terminal.expect("started")
    terminal.interrupt()
    assert terminal.finish() == -signal.SIGINT
    assert b"tidied" in terminal.screen
    assert Client().get("last").wait(120).state is State.CANCELLED


@pytest.mark.parametrize("words", [("wait", "last"), ("status", "--watch")])
def test_ctrl_c_only_stops_looking(cli, words):
    cli("submit", "--shell", GATE)
    terminal = Terminal(*words)
    terminal.expect("running")
    terminal.interrupt()
    assert terminal.finish() == -signal.SIGINT
    assert terminal.screen.rfind(b"\x1b[?25h") > terminal.screen.rfind(b"\x1b[?25l")  # the cursor is back
    Path("gate").touch()
    assert cli("wait", "last").status == 0


@pytest.mark.parametrize("command", ["run", "wait"])
def test_without_its_terminal_a_job_still_gets_its_retry(cli, command):
    line = f"echo running; {GATE}; touch attempt$ANYBATCH_ATTEMPT; ((ANYBATCH_ATTEMPT == 2))"
    if command == "wait":
        Client().submit(JobSpec(line, retries=1))
    terminal = Terminal(command, *(["last"] if command == "wait" else ["--retries", "1", "--shell", line]))
    terminal.expect("running")
    assert terminal.hang_up() != 0
    Path("gate").touch()
    until(Path("attempt2").exists)


def test_a_users_text_reaches_no_terminal_as_codes(cli):
    line = f'printf "%s\\n" "$TEXT" | tee /dev/stderr; {GATE}; false'
    ran = Terminal("run", "--name", HOSTILE, "--env", f"TEXT={HOSTILE}", "--shell", line)
    ran.expect("title")
    watch = Terminal("status", "--watch", "last")
    watch.expect("running")
    Path("gate").touch()
    assert (ran.finish(), watch.finish()) == (1, 0)
    others = [Terminal("info", "last"), Terminal("wait", "last"), Terminal("logs", HOSTILE + "?")]
    assert [terminal.finish() for terminal in others] == [0, 1, 2]
    for terminal in (ran, watch, *others):
        assert rb"[blink]\x1b]0;title" in terminal.screen
        assert b"\x1b]" not in terminal.screen
        assert b"\x07" not in terminal.screen


def test_watch_asks_the_scheduler_no_sooner_than_a_wait(cli, monkeypatch):
    cli("submit", "sleep", "1")
    asked = []
    monkeypatch.setattr("anybatch._engine.cluster.rate_limit.allows_status", lambda *_: asked.append(1))
    assert "succeeded" in cli("status", "--watch").out
    assert not asked


def test_a_slow_scheduler_is_mentioned(cli, install):
    slow = "import time, anybatch.cli._output.text as text\ntext._SLOW_SECONDS = 0\ndef answer(hook):\n"
    slow += "    while not os.path.exists('gate'): time.sleep(0.1)\n"
    install("backends", "slow", backend_source() + slow)
    terminal = Terminal("submit", "-b", "slow", "true")
    terminal.expect("the scheduler may be slow")
    Path("gate").touch()
    assert terminal.finish() == 0


def test_a_delay_is_explained_and_so_is_its_end(cli):
    parent = cli("submit", "--shell", GATE.replace("gate", "first")).id
    job = cli("submit", "--after", parent, "--shell", GATE).id
    terminal = Terminal("logs", "-f", job)
    terminal.expect(f"{job} is pending")
    Path("first").touch()
    terminal.expect(f"{job} is running")
    Path("gate").touch()
    assert terminal.finish() == 0


def test_wait_all_takes_in_jobs_that_come_meanwhile(cli):
    first = cli("submit", "--shell", GATE).id
    terminal = Terminal("wait", "--all")
    terminal.expect("0/1")
    late = cli("submit", "--after", first, "false").id
    terminal.expect("0/2")
    Path("gate").touch()
    assert terminal.finish() == 1
    assert f"{late} (false)".encode() in terminal.screen


@pytest.mark.parametrize("words", [("status", "--json"), ("logs", "last"), ("run", "echo", "hello")])
def test_a_closed_pipe_is_no_crash(cli, words):
    cli("run", "echo", "hello")
    read, write = os.pipe()
    os.close(read)
    process = spawn(*words, stdout=write)
    os.close(write)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 128 + signal.SIGPIPE
    assert "Error" not in errors


def test_run_does_not_copy_a_file_into_itself(cli):
    with open("log", "a") as log:
        process = spawn("run", "--stdout", "log", "--shell", "echo once; sleep 0.5", stdout=log)
        process.communicate(timeout=120)
    assert Path("log").read_text() == "once\n"
