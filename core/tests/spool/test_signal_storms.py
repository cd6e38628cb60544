"""However often the job script is signalled, it signals only its own command, writes its record and ends."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from signal import SIGCONT, SIGHUP, SIGTERM, SIGUSR1, SIGUSR2

import psutil
import pytest
from core.tests.sim import BASH, until

from anybatch import JobSpec, State

# Ignores every signal, and exits with 3 once the file `go` exists.
DEAF = """
import os, signal, time
for number in signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
    signal.signal(number, signal.SIG_IGN)
open("ready", "w")
while not os.path.exists("go"):
    time.sleep(0.01)
os._exit(3)
"""
SHOW_IGNORED = ["grep", "^SigIgn", "/proc/self/status"]
# Stands in for bash's kill, so that a script that loses its way cannot signal the whole machine.
GUARD = '() { if [[ " $* " == *" 1 "* ]]; then echo "$*" >>"$STRAYS"; else builtin kill "$@"; fi; }'
NEEDS_NEW_FUNCTION_NAMES = pytest.mark.skipif(
    subprocess.run(
        [BASH, "-c", "declare -F f"], env={"BASH_FUNC_f%%": "() { :; }"}, capture_output=True
    ).returncode
    != 0,
    reason="this bash does not read BASH_FUNC_ variables",
)


@pytest.fixture
def start(sim, tmp_path):
    strays = tmp_path / "strays"
    yield lambda job: sim.start(sim.of(job), **{"BASH_FUNC_kill%%": GUARD, "STRAYS": str(strays)})
    assert not strays.exists()


def storm(element, numbers, *, send=os.killpg, stop=lambda: False):
    """Signal the job over and over, until it ends or `stop()` is true."""
    deadline = time.monotonic() + 60
    try:
        for number in itertools.cycle(numbers):
            if element.process.poll() is not None or stop():
                return
            assert time.monotonic() < deadline, "the script is stuck in its traps"
            with contextlib.suppress(ProcessLookupError):
                send(element.process.pid, number)
            time.sleep(0.05)
    except BaseException:
        os.killpg(element.process.pid, signal.SIGKILL)
        raise


def after(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def last_line(element):
    return (element.batch.folder / "0" / "0").read_text().splitlines()[-1].split()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize(
    "numbers", [[SIGTERM], [SIGUSR1], [SIGCONT], [SIGUSR1, SIGTERM, SIGCONT, SIGHUP, SIGUSR2]], ids=str
)
def test_the_commands_end_is_recorded(sim, client, start, numbers, send):
    job = client.submit(JobSpec([sys.executable, "-S", "-c", DEAF]))
    element = start(job)
    until(Path("ready").exists)
    storm(element, numbers, send=send, stop=after(0.6))
    Path("go").touch()
    storm(element, numbers, send=send)
    sim.finish(element)
    info = job.wait(60)
    assert (info.state, info.exit_code) == (State.FAILED, 3)
    assert info.started <= info.ended
    flags = last_line(element)[3:-1]
    assert len(flags) == len(set(flags))


def test_a_stop_that_comes_just_after_the_commands_end_is_in_the_record(sim, start):
    """A scheduler may signal a job's processes children first, so that the script hears of it last."""
    sim.can(signal_delay=timedelta(minutes=5))
    job = sim.client().submit(JobSpec(["bash", "-c", "echo $$"]))
    element = start(job)
    until(lambda: job.stdout.exists() and job.stdout.read_text())
    until(lambda: _is_sleeping(element.process.pid))
    storm(element, [SIGTERM])
    sim.finish(element)
    end = last_line(element)
    assert end[:2] == ["end", "0"]
    assert "stop=TERM" in end
    assert "ok" not in end


@NEEDS_NEW_FUNCTION_NAMES
def test_a_child_that_ends_during_a_trap_does_not_hang_the_script(sim, client):
    # The script reads the output of `kill -l`. That child signals it, and ends within the trap.
    kill = """() {
        if [[ $1 == -l ]]; then
            sleep 0.1; builtin kill -PIPE $$; sleep 0.1; touch "$GO"
        fi
        builtin kill "$@"
    }"""
    trap = """() { if [[ $* == ": PIPE" ]]; then set -- "sleep 0.5" PIPE; fi; builtin trap "$@"; }"""
    job = client.submit(JobSpec([sys.executable, "-S", "-c", DEAF]))
    functions = {"BASH_FUNC_kill%%": kill, "BASH_FUNC_trap%%": trap}
    element = sim.start(sim.of(job), GO=os.path.abspath("go"), **functions)
    until(Path("ready").exists)
    os.kill(element.process.pid, SIGUSR1)
    storm(element, [0])  # only waits
    sim.finish(element)
    assert job.wait(60).exit_code == 3


@NEEDS_NEW_FUNCTION_NAMES
def test_a_stop_just_before_the_commands_start_is_not_lost(sim, client):
    # The wrapper has its traps, and the script has long been waiting for it.
    late_stop = """() {
        builtin trap "$@"
        if [[ ${FUNCNAME[1]} == _ab_status_wrapper && $* == *" TERM "* ]]; then sleep 0.3; kill -TERM -$$; fi
    }"""
    job = client.submit(JobSpec(["touch", "ran"]))
    element = sim.start(sim.of(job), **{"BASH_FUNC_trap%%": late_stop})
    sim.finish(element)
    assert not Path("ran").exists()
    assert "stop=TERM" in last_line(element)


def _is_sleeping(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return any(child.name() == "sleep" for child in psutil.Process(pid).children())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_next_job_of_a_pack_still_takes_signals(sim, client, start):
    commands = [SHOW_IGNORED, [sys.executable, "-S", "-c", DEAF], SHOW_IGNORED, "touch last; exec sleep 600"]
    before, deaf, behind, last = client.submit_many([JobSpec(command) for command in commands], pack=4)
    element = start(deaf)
    until(Path("ready").exists)
    os.kill(element.process.pid, SIGUSR1)
    Path("go").touch()  # so that the command ends while the script handles the signal
    until(Path("last").exists)
    os.kill(element.process.pid, SIGUSR1)
    sim.finish(element)
    assert behind.stdout.read_text() == before.stdout.read_text() != ""
    assert last.wait(60).signal == SIGUSR1


def test_a_pack_keeps_time_after_a_signal_to_the_whole_job(sim, client, start):
    """Such a signal also ends the child that keeps the time."""
    specs = [JobSpec(command, time="2s") for command in ("touch ready; exec sleep 600", "sleep 600")]
    first, second = client.submit_many(specs, pack=2)
    element = start(first)
    until(Path("ready").exists)
    os.killpg(element.process.pid, SIGUSR1)
    sim.finish(element)
    assert sim.drive(client, [second])[0].state is State.TIMEOUT


@pytest.mark.skipif(sys.platform != "linux", reason="writes /proc")
def test_the_name_of_another_process_stays_text(sim, client, start):
    rename = "open('/proc/self/comm', 'w').write('a b[\\n'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", rename], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        job = client.submit(JobSpec("touch ready; exec sleep 600"))
        element = start(job)
        until(Path("ready").exists)
        os.kill(element.process.pid, SIGUSR1)
        sim.finish(element)
        other.stdin.write(b"\n")
    assert job.wait(60).signal == SIGUSR1
