"""What each hook does, through a real supervisor."""

import dataclasses
import os
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from plugins.local.tests.helpers import MIB, Queue, alive, python, until

from anybatch import Client, ConfigError, RejectedError, Shell, SpecError, State
from anybatch_local import _connection, _machine
from anybatch_local._backend import Local


def test_codes_signals_and_times(queue):
    before = datetime.now(UTC) - timedelta(seconds=1)
    good, bad, killed = queue.wait(queue.job("true"), queue.job("exit 3"), queue.job("kill -9 $$"))
    assert (good.state, good.exit_code, good.signal) == (State.SUCCEEDED, 0, None)
    assert (bad.state, bad.exit_code, bad.signal) == (State.FAILED, 3, None)
    assert (killed.state, killed.exit_code, killed.signal) == (State.FAILED, 137, 9)
    assert before <= good.started <= good.ended
    assert good.host == socket.gethostname() == queue.backend.capabilities().site


def test_every_element_runs_once_with_its_index(queue):
    ends = queue.wait(*queue.array("echo $i >> ran; exit $((i % 2))", 200))
    assert sorted(map(int, queue.lines("ran"))) == list(range(200))
    assert [end.exit_code for end in ends] == [0, 1] * 100


def test_jobs_wait_for_cpus_and_for_memory(queue):
    first = queue.job("gate go", memory=700 * MIB)
    hungry, wide = queue.job("true", memory=700 * MIB), queue.job("true", cpus=2)
    assert queue.states(first, hungry, wide) == [State.RUNNING, State.PENDING, State.PENDING]
    assert queue.backend.monitor([hungry])[hungry].reason == "waiting for free CPUs and memory"
    assert queue.backend.exit_info([first, hungry]) == {}
    queue.open("go")
    assert {end.state for end in queue.wait(first, hungry, wide)} == {State.SUCCEEDED}


def test_throttle(queue):
    jobs = queue.array("gate go", 3, max_running=1)
    assert queue.states(*jobs) == [State.RUNNING, State.PENDING, State.PENDING]
    assert queue.backend.monitor(jobs)[jobs[1]].reason == "its group runs 1 at a time"
    queue.open("go")
    assert {end.state for end in queue.wait(*jobs)} == {State.SUCCEEDED}


def test_paired_children_wait_only_for_their_own_parent(queue):
    parents = queue.array("gate go$i; exit 1", 2)
    paired = queue.array("true", 2, after=parents, paired=True)
    joined = queue.job("true", after=parents)
    queue.open("go1")
    assert queue.end(paired[1]).state is State.SUCCEEDED
    assert queue.states(paired[0], joined) == [State.PENDING] * 2
    queue.backend.cancel(parents)
    assert {end.state for end in queue.wait(paired[0], joined)} == {State.SUCCEEDED}


def test_hold_release_and_priority(queue):
    queue.job("gate go", cpus=2)
    held, plain, raised = queue.array("echo $i >> order", 3, cpus=2)
    queue.job("echo urgent >> order", cpus=2, priority=5)
    queue.backend.control([held], "hold", None)
    queue.backend.control([raised], "priority", 9)
    queue.open("go")
    queue.end(plain)
    assert queue.states(held) == [State.HELD]
    queue.backend.control([held], "release", None)
    queue.end(held)
    assert queue.lines("order") == ["2", "urgent", "1", "0"]


def test_a_signal_goes_to_the_script_alone(queue):
    job = queue.job("trap 'echo got >> seen' USR1; sleep 600 & echo $! > child; gate go")
    [child] = queue.pids("child", 1)
    queue.backend.control([job], "signal", "USR1")
    until(lambda: queue.lines("seen"))
    assert alive(child)


def test_stop_suspends_the_whole_job_and_it_can_still_be_cancelled(queue):
    job = queue.job("trap 'exit 7' TERM; sleep 600 & echo $! > child; wait")
    child = psutil.Process(queue.pids("child", 1)[0])
    for name, state, status in [
        ("STOP", State.SUSPENDED, psutil.STATUS_STOPPED),
        ("CONT", State.RUNNING, psutil.STATUS_SLEEPING),
        ("STOP", State.SUSPENDED, psutil.STATUS_STOPPED),
    ]:
        queue.backend.control([job], "signal", name)
        until(lambda status=status: child.status() == status)
        assert queue.states(job) == [state]
    queue.backend.cancel([job])
    assert queue.end(job).state is State.CANCELLED


def test_bad_signals_are_refused(queue):
    running, waiting = queue.array("gate go", 2, cpus=2)
    with pytest.raises(SpecError, match="no signal 'NOPE'"):
        queue.backend.control([running], "signal", "NOPE")
    with pytest.raises(RejectedError, match="has not started"):
        queue.backend.control([waiting], "signal", "USR1")


def test_an_ended_job_is_no_error_and_does_not_change(queue):
    job = queue.job("true")
    end = queue.end(job)
    queue.backend.cancel([job])
    for action, value in [("hold", None), ("release", None), ("signal", "TERM"), ("priority", 1)]:
        queue.backend.control([job], action, value)
    assert queue.end(job) == end


@pytest.mark.parametrize("change", [{"token": "stranger0000"}, {"id": "2"}, {"id": "1.7"}, {"id": "1.x"}])
def test_a_handle_that_is_not_ours_touches_nothing(queue, change):
    job = queue.job("gate go")
    other = dataclasses.replace(job, **change)
    queue.backend.cancel([other])
    assert queue.backend.monitor([other]) == {}
    queue.open("go")
    assert queue.end(job).state is State.SUCCEEDED
    assert queue.backend.exit_info([other]) == {}


def test_find_and_a_repeated_submit(queue):
    batch = queue.batch("echo $i >> ran", 2)
    assert queue.backend.find(batch) is None
    jobs = queue.send(batch)
    assert queue.backend.find(batch) == queue.backend.submit(batch) == [job.id for job in jobs]
    queue.wait(*jobs)
    assert sorted(queue.lines("ran")) == ["0", "1"]


def test_preview_writes_nothing(queue):
    batch = queue.batch("true", 5, memory=512 * MIB, time=timedelta(minutes=10), max_running=2)
    assert queue.backend.preview(batch).endswith(
        "5 x 1 of 2 CPUs, 512M of memory, for at most 10m, 2 at a time"
    )
    assert not queue.state.exists()


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"cpus": 3}, RejectedError, "3 CPUs and the local queue has 2"),
        ({"ranks_per_node": 3}, RejectedError, "3 CPUs"),
        ({"memory": 2048 * MIB}, RejectedError, "2G of memory and the local queue has 1G"),
        ({"hosts": ("elsewhere",)}, RejectedError, "runs only on"),
        ({"native": ["--qos=high"]}, SpecError, "no native options"),
        ({"size": 100_001}, RejectedError, "at most 100000"),
    ],
)
def test_what_can_never_run_is_refused(queue, fields, error, words):
    with pytest.raises(error, match=words):
        queue.send(queue.batch("true", **fields))
    assert not queue.state.exists()


def test_this_host_may_be_named(queue):
    assert queue.end(queue.job("true", hosts=("elsewhere", socket.gethostname()))).state is State.SUCCEEDED


@pytest.mark.parametrize(
    "options",
    [{"cpus": 0}, {"cpus": "2"}, {"cpus": True}, {"memory": "lots"}, {"memory": [1]}, {"kill_wait": 5}],
)
def test_bad_options_name_their_key(options):
    with pytest.raises(ConfigError, match=rf"\[backends.local\] {next(iter(options))}"):
        Client("local", config={"backends": {"local": options}})


def test_the_default_is_the_cpus_that_we_may_use(queue, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 5, 9}, raising=False)
    assert "of 3 CPUs" in Local(Shell(), state_dir=queue.state).preview(queue.batch("true"))


def test_a_state_folder_that_cannot_be_made(queue):
    queue.state.touch()
    with pytest.raises(ConfigError, match="cannot keep the local queue"):
        queue.job("true")


def test_a_folder_of_another_user_is_refused(queue, monkeypatch):
    queue.backend.monitor([])
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(ConfigError, match="belongs to another user"):
        queue.job("true")


def test_the_queue_is_private(queue):
    queue.job("gate go")
    queue.folder.chmod(0o755)
    queue.backend.monitor([])
    for path in [queue.folder, *queue.folder.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_long_path_with_any_characters(tmp_path):
    queue = Queue(tmp_path / ("a b&,%j'\"$(x)`y`\né" + "z" * 150))
    job = queue.job("echo said")
    assert queue.end(job).state is State.SUCCEEDED
    assert (job.folder / "log").read_text() == "said\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        assert queue.end(job).state is State.SUCCEEDED


def test_hosts_that_share_a_home_have_their_own_queues(queue, monkeypatch):
    job = queue.job("gate go")
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    monkeypatch.setattr(_machine, "process_space", lambda: "another boot")
    assert queue.states(job) == [None]
    monkeypatch.undo()
    assert queue.states(job) == [State.RUNNING]


def test_a_deleted_batch_folder_fails_the_job_with_the_reason(queue):
    batch = queue.batch("true")
    batch.folder.rmdir()
    end = queue.end(*queue.send(batch))
    assert (end.state, end.exit_code) == (State.FAILED, None)
    assert str(batch.folder) in end.reason


def test_clients_that_start_together_share_one_queue(queue):
    with ThreadPoolExecutor(6) as pool:
        jobs = list(pool.map(lambda _: queue.job("echo $PPID >> parents; gate go"), range(6)))
    assert len({job.id for job in jobs}) == 6
    assert queue.states(*jobs).count(State.RUNNING) == 2
    queue.open("go")
    queue.wait(*jobs)
    assert len(set(queue.lines("parents"))) == 1


def test_a_stalled_or_garbled_client_holds_up_nobody(queue):
    job = queue.job("gate go")
    assert b"failed" in _connection._exchange(queue.folder, b"\xff not JSON")
    with socket.socket(socket.AF_UNIX) as stalled, _connection._address(queue.folder) as address:
        stalled.connect(address)
        stalled.send(b'["sta')
        queue.open("go")
        assert queue.end(job).state is State.SUCCEEDED


def test_nothing_of_the_first_client_reaches_the_supervisor_or_a_job(queue):
    client = f"""
import os, signal, pathlib
from plugins.local.tests.helpers import Queue
signal.signal(signal.SIGUSR1, signal.SIG_IGN)
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGCHLD])
Queue(pathlib.Path({str(queue.work.parent)!r})).job("gate go")
"""
    reader, writer = os.pipe()
    environment = {**os.environ, "SECRET": "x", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [sys.executable, "-c", client], env=environment, pass_fds=[writer], capture_output=True, check=True
    )
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""
    assert "SECRET" not in psutil.Process(queue.supervisor()).environ()
    probe = python(
        "import os, signal as s\n"
        "print(sorted(os.listdir('/dev/fd')), s.pthread_sigmask(s.SIG_BLOCK, ()), 'SECRET' in os.environ)\n"
        "print({s.getsignal(n) for n in (s.SIGHUP, s.SIGUSR1, s.SIGTERM, s.SIGCHLD)} == {s.SIG_DFL})"
    )
    queue.end(queue.job(f"{probe} > seen; yes | head -1; echo ${{PIPESTATUS[0]}} >> seen"))
    queue.open("go")
    assert queue.lines("seen") == ["['0', '1', '2', '3'] set() False", "True", str(128 + signal.SIGPIPE)]


def test_a_job_has_its_submitters_umask(queue):
    queue.backend.monitor([])
    before = os.umask(0o027)
    try:
        queue.end(queue.job("umask > mask"))
    finally:
        os.umask(before)
    assert queue.lines("mask") == ["0027"]


@pytest.mark.skipif(sys.platform != "linux", reason="psutil is needed elsewhere")
def test_the_supervisor_imports_only_the_standard_library():
    modules = "anybatch_local._supervisor.main, anybatch_local._supervisor.linux"
    code = f"import sys; old = set(sys.modules); import {modules}; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {name.partition(".")[0] for name in loaded.split()} - sys.stdlib_module_names == {"anybatch_local"}


def test_a_hundred_thousand_elements(queue):
    blocker = queue.job("gate go", cpus=2)
    jobs = queue.array("true", 100_000)
    queue.backend.control(jobs[-1:], "hold", None)
    assert queue.states(*jobs) == [State.PENDING] * 99_999 + [State.HELD]
    queue.backend.cancel(jobs)
    assert queue.states(blocker, jobs[0]) == [State.RUNNING, None]
    assert queue.end(jobs[-1]).state is State.CANCELLED
    queue.handles = [blocker]
