"""What a worker does for each of its jobs, where a plain job has the scheduler."""

import os
import shlex
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from core.tests.sim import until
from core.tests.spool.test_both_runners import options_for, record_of, run_side_by_side
from core.tests.spool.test_leftovers import is_gone
from core.tests.spool.test_script import handler
from tests import memory_use

from anybatch import JobSpec, State
from anybatch._spool.worker import memory
from anybatch._spool.worker.processes import trees

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the worker reads /proc")

FOREVER = "sh -c 'touch ready; exec sleep 600'"
TRAPS_TERM = f"trap 'exit 0' TERM; {FOREVER} & wait"
UNTIL_OVER = "touch ready; until [ -e ../over ]; do sleep 0.05; done"
MB = 10**6


def python(code):
    return [sys.executable, "-S", "-c", code]


def submit(client, *commands):
    """Each command, or pair of a command and its fields, gets a folder that is named after its position."""
    specs = []
    for number, each in enumerate(commands):
        command, fields = each if isinstance(each, tuple) else (each, {})
        Path(str(number)).mkdir()
        specs.append(JobSpec(command, cwd=str(number), **fields))
    return client.submit_many(specs, **options_for("worker"))


def started(sim, client, *commands):
    """The jobs, once each has made the file `ready`, and their worker's element."""
    jobs = submit(client, *commands)
    element = sim.start(*sim.startable())
    until(lambda: all(Path(job.spec.cwd, "ready").exists() for job in jobs))
    until(lambda: all(job.status().state is State.RUNNING for job in jobs))
    return jobs, element


def family(element):
    """Its processes, parents first."""
    script = psutil.Process(element.process.pid)
    return [script, *script.children(recursive=True)]


def worker_of(element):
    return next(each for each in family(element) if "-IS" in each.cmdline())


def signal_each(processes, number):
    for process in processes:
        try:
            process.send_signal(number)
        except psutil.NoSuchProcess:
            continue


def states(client, jobs):
    return [info.state for info in client.wait(jobs, 60)]


def test_each_job_has_its_own_limits_and_usage(sim, client):
    hold = "import time; held = b'x' * {}; time.sleep({})".format
    shares = "import os, time; held = b'x' * 40_000_000; os.fork(); os.fork(); time.sleep(1.2)"
    half = shlex.join(python(hold(40 * MB, 600)))
    jobs = submit(
        client,
        (TRAPS_TERM, {"time": "1s"}),
        ("sleep 600 & true", {"time": "1s"}),
        (python(hold(100 * MB, 600)), {"memory": "70M"}),
        (f"({half} &); {half}", {"memory": "70M"}),
        (python(shares), {"memory": "70M"}),
        python(hold(80 * MB, 0)),
        python("import time\nwhile time.process_time() < 0.2: pass"),
        ["sleep", "1.5"],
    )
    run_side_by_side(sim, client, jobs)
    assert states(client, jobs) == [*[State.TIMEOUT] * 2, *[State.OUT_OF_MEMORY] * 2, *[State.SUCCEEDED] * 4]
    assert jobs[0].wait(0).reason == "stopped at its 1s limit on n1"
    assert jobs[2].wait(0).reason == "went over its 70M memory limit on n1"
    large, busy, idle = (job.wait(0).usage for job in jobs[-3:])
    assert 80 * MB < large.max_rss_bytes < 120 * MB and (idle.max_rss_bytes or 0) < 10 * MB
    assert busy.cpu_seconds >= 0.19 > idle.cpu_seconds and idle.wall_seconds >= 1.5
    assert len(sim.elements) == 1


def test_only_memory_that_a_job_holds_counts_against_its_limit(sim, client):
    programs = {**memory_use.WITHIN_THE_LIMIT, "beyond": memory_use.BEYOND_THE_LIMIT}
    jobs = submit(client, *((python(code), {"memory": memory_use.LIMIT}) for code in programs.values()))
    run_side_by_side(sim, client, jobs)
    expected = dict.fromkeys(programs, State.SUCCEEDED) | {"beyond": State.OUT_OF_MEMORY}
    assert dict(zip(programs, states(client, jobs), strict=True)) == expected


def test_a_pool_that_ends_during_a_sample_counts_once(monkeypatch):
    with memory_use.pool_that_ends_as_it_is_read(memory._own_share) as (pids, read):
        monkeypatch.setattr(memory, "_own_share", read)
        assert 0 < memory.in_use(trees(pids[:1]), doubt_above=memory_use.LIMIT) < memory_use.LIMIT


def test_a_cancel_or_a_signal_meets_one_job(sim, client):
    strays = f"(timeout 600 sleep 600 & echo $! >pid); {FOREVER}"
    leaves_work = f"trap '(sleep 0.5; touch done) & exit 0' USR1; {FOREVER}"
    piped = f"{handler('SIGUSR1', shell=True)} | cat; echo next"
    commands = TRAPS_TERM, strays, TRAPS_TERM, piped, ["bash", "-c", leaves_work], FOREVER, FOREVER
    jobs, _ = started(sim, client, *commands, UNTIL_OVER)
    client.cancel(jobs[:2])
    for job, name in zip(jobs[2:], ("TERM", "USR1", "USR1", "USR2", "KILL"), strict=False):
        job.signal(name)
    ends = client.wait(jobs[:-1], 60)
    assert [(info.state, info.exit_code) for info in ends] == [
        (State.CANCELLED, 0),
        (State.CANCELLED, 128 + signal.SIGTERM),
        (State.FAILED, 0),
        (State.SUCCEEDED, 0),
        (State.SUCCEEDED, 0),
        (State.FAILED, 128 + signal.SIGUSR2),
        (State.FAILED, 128 + signal.SIGKILL),
    ]
    assert is_gone("1/pid")
    assert ends[2].reason == "was stopped by SIGTERM on n1"
    assert jobs[3].stdout.read_text() == "got 1\nnext\n"
    assert Path("4/done").exists()
    Path("over").touch()
    assert states(client, jobs[-1:]) == [State.SUCCEEDED]


def test_signals_that_come_close_together_all_arrive(sim, client):
    traps = "trap 'echo one' USR1; trap 'echo two' USR2"
    [job], _ = started(sim, client, ["bash", "-c", f"{traps}; {UNTIL_OVER}"])
    job.signal("USR1")
    job.signal("USR2")
    until(lambda: job.stdout.read_text() == "one\ntwo\n", 30)
    Path("over").touch()
    assert (job.wait(60).state, job.stdout.read_text()) == (State.SUCCEEDED, "one\ntwo\n")


def as_slurm_does(element):
    everyone = family(element)[::-1]
    signal_each(everyone, signal.SIGCONT)
    signal_each(everyone, signal.SIGTERM)


STOPS = {
    "the script": lambda element: os.kill(element.process.pid, signal.SIGTERM),
    "its group": lambda element: os.killpg(element.process.pid, signal.SIGTERM),
    "the worker": lambda element: worker_of(element).terminate(),
    "every process": as_slurm_does,
}


@pytest.mark.parametrize("whom", STOPS)
def test_a_stop_signal_reaches_each_program_once_and_leaves_no_success(sim, client, whom):
    deaf = f"(trap '' TERM; {FOREVER}) & echo $! >pid; wait"
    programs = [handler("SIGTERM", shell=shell) for shell in (False, True)]
    jobs, element = started(sim, client, *programs, TRAPS_TERM, deaf)
    STOPS[whom](element)
    sim.finish(element, State.PREEMPTED)
    assert states(client, jobs) == [State.PREEMPTED] * 4
    assert [job.stdout.read_text() for job in jobs[:2]] == ["got 1\n"] * 2
    assert not any(record_of(job).plain for job in jobs)
    until(lambda: is_gone("3/pid"))


def test_a_job_that_ends_of_slurms_term_before_the_worker_gets_it_is_no_success(sim, client):
    [job], element = started(sim, client, f"echo $$ >pid; {TRAPS_TERM}")
    worker = worker_of(element)
    worker.resume()
    os.killpg(int(Path("0/pid").read_text()), signal.SIGTERM)
    until(lambda: not Path("/proc", Path("0/pid").read_text().strip()).exists())
    worker.terminate()
    sim.finish(element, State.TIMEOUT)
    assert (job.wait(60).state, job.wait(60).exit_code) == (State.TIMEOUT, 0)


@pytest.mark.parametrize("whom", ["the worker", "its group"])
def test_jobs_die_with_a_worker_that_is_killed(sim, client, whom):
    jobs, element = started(
        sim,
        client,
        f"trap '' TERM HUP; echo $$ >pid; {FOREVER}",
        f"timeout 600 sleep 600 & echo $! >pid; {FOREVER}",
        f"(timeout 600 sleep 600 & echo $! >pid); {FOREVER}",
    )
    os.kill(worker_of(element).pid if whom == "the worker" else -element.process.pid, signal.SIGKILL)
    sim.finish(element)
    until(lambda: all(is_gone(f"{number}/pid") for number in range(3)), 30)
    assert states(client, jobs) == [State.NODE_FAILURE] * 3


def test_a_suspension_stops_the_jobs_and_their_clocks(sim, client):
    work = f"echo $$ >pid; {UNTIL_OVER}; sleep 0.6"
    jobs, element = started(sim, client, (work, {"time": "4s"}), (FOREVER, {"time": "4s"}))
    os.killpg(element.process.pid, signal.SIGSTOP)
    until(lambda: psutil.Process(int(Path("0/pid").read_text())).status() == psutil.STATUS_STOPPED)
    time.sleep(4)
    Path("over").touch()
    os.killpg(element.process.pid, signal.SIGCONT)
    assert states(client, jobs) == [State.SUCCEEDED, State.TIMEOUT]
    assert record_of(jobs[0]).suspended_seconds >= 2


def test_a_kill_for_memory_that_one_job_dies_of_casts_no_doubt_on_the_others(sim, client, vmstat):
    victim = f"touch ready; until [ -e ../go ]; do sleep 0.05; done; echo oom_kill 8 >{vmstat}"
    jobs, element = started(sim, client, f"{victim}; touch ../over; sleep 0.1; kill -9 $$", UNTIL_OVER)
    Path("go").touch()
    sim.finish(element, State.OUT_OF_MEMORY)
    assert states(client, jobs) == [State.OUT_OF_MEMORY, State.SUCCEEDED]


def test_a_failed_commands_last_words_get_through_a_tee(sim, client):
    jobs = submit(client, ("echo why; exit 3", {"setup": "exec > >(sleep 0.02; tee log)"}))
    run_side_by_side(sim, client, jobs)
    assert Path("0/log").read_text() == "why\n"
