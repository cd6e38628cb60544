"""Jobs on lanes behave as those under their own scripts do. Here a batch of any size gets lanes."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from plugins.local.tests.helpers import MIB, Queue, alive, hog, patch_supervisor, until

from anybatch import Client, JobSpec, State
from anybatch._spool import lanes, worker_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="lanes need Linux")

GATE = "until [ -e go ]; do sleep 0.05; done"
SIGNALS = "grep Sig[IB] /proc/self/status | cut -c1-7,18-"  # the C library keeps higher ones for itself
STAY = "sleep 600 & echo $! >> pids; wait"


@pytest.fixture
def queue(tmp_path, monkeypatch):
    queue = Queue(tmp_path)
    monkeypatch.setattr(lanes, "MIN_JOBS", 1)
    monkeypatch.setenv("ANYBATCH_STATE_DIR", str(queue.state))
    monkeypatch.chdir(queue.work)
    return queue


@pytest.fixture
def connect(queue):
    clients = []

    def connect(**options):
        config = {"backends": {"local": queue.options | options}, "scheduler": {"keeper": False}}
        clients.append(Client("local", config=config))
        return clients[-1]

    yield connect
    for client in clients:
        client.cancel(client.jobs())


def states(client, jobs):
    return [info.state for info in client.wait(jobs, timeout=90)]


def is_lane(pid):
    return "lane" in psutil.Process(pid).cmdline()


def ran_on_lanes():
    """For each job that has ended with a record, in no order."""
    claims = Path(os.environ["ANYBATCH_SPOOL_DIR"]).glob("groups/*/*/*/*/0/[0-9]*")
    return ["note cpu=" in claim.read_text() for claim in claims if claim.is_file()]


def test_one_process_runs_them_in_order_and_each_has_its_own_end(queue, connect):
    client = connect()
    commands = [
        f"echo {code} >> order; echo $PPID >> pids; echo out{code}; exit {code}" for code in (0, 3, 0)
    ]
    jobs = client.submit_many([*map(JobSpec, commands), JobSpec(["./absent"])], max_running=1)
    infos = client.wait(jobs)
    assert [info.exit_code for info in infos] == [0, 3, 0, 127]
    assert "did not find the program" in infos[3].reason
    assert infos[0].usage.cpu_seconds is not None
    assert (queue.lines("order"), jobs[1].stdout.read_text()) == (["0", "3", "0"], "out3\n")
    [lane] = set(queue.pids("pids", 3))
    until(lambda: not alive(lane))
    assert (queue.folder / "supervisor.log").read_text() == ""


def test_a_job_inherits_just_what_it_does_under_its_script(queue, connect, monkeypatch):
    for name, value in {
        "a.b": "odd",
        "BASH_FUNC_f%%": "() { :\n}",
        "TEXT": "caf\udce9 ü",
        "PYTHONHOME_": "",
    }.items():
        monkeypatch.setenv(name, value)
    settings = f"umask; nice; grep -v locks /proc/self/limits; {SIGNALS}; ls /proc/self/fd"
    specs = [JobSpec(["env"], env={"OWN": "1"}), JobSpec(f"env; {settings}; readlink /dev/fd/0")]
    client, seen = connect(), []
    for least in (1, 3):
        monkeypatch.setattr(lanes, "MIN_JOBS", least)
        jobs = client.submit_many(specs)
        assert states(client, jobs) == [State.SUCCEEDED] * 2
        lines = [line for job in jobs for line in job.stdout.read_bytes().splitlines()]
        seen.append(
            sorted(
                line for line in lines if not line.startswith((b"ANYBATCH_JOB_ID", b"ANYBATCH_LOCAL_MARK"))
            )
        )
    assert sorted(ran_on_lanes()) == [False, False, True, True]
    assert seen[0] == seen[1]


def test_holds_priorities_cancels_and_other_batches_take_effect_at_the_next_start(queue, connect):
    client = connect(cpus=1)
    jobs = client.submit_many([JobSpec(f"echo {number} >> order; {GATE}") for number in range(5)])
    queue.pids("order", 1)
    jobs[1].hold()
    jobs[2].cancel()
    jobs[4].set_priority(1)
    client.submit(JobSpec("echo 9 >> order", priority=2))
    queue.open("go")
    jobs[3].wait(90)
    jobs[1].release()
    assert states(client, jobs).count(State.SUCCEEDED) == 4
    assert queue.pids("order", 5) == [0, 9, 4, 3, 1]
    assert all(ran_on_lanes())


def test_limits_strike_only_the_job_that_exceeds_them(queue, connect):
    client = connect(cpus=4)
    timed = client.submit_many([JobSpec(each, time="3s") for each in (STAY, "true")], max_running=1)
    # The lane's own memory is more than this limit.
    small = [JobSpec(each, memory="8M") for each in (["sleep", "0.5"], hog(60), ["true"])]
    limited = client.submit_many(small, max_running=1)
    assert states(client, limited) == [State.SUCCEEDED, State.OUT_OF_MEMORY, State.SUCCEEDED]
    assert states(client, timed) == [State.TIMEOUT, State.SUCCEEDED]
    assert not alive(queue.pids("pids", 1)[0])


def test_a_job_that_is_about_to_start_is_not_charged_with_its_lanes_memory(connect):
    client = connect()
    infos = client.wait(client.submit_many([JobSpec(["true"], memory="8M")] * 600), timeout=90)
    assert {info.state for info in infos} == {State.SUCCEEDED}
    assert max(info.usage.max_rss_bytes or 0 for info in infos) < 8 * MIB


def test_a_cancelled_job_gets_one_term_and_time_to_clean_up(queue, connect):
    client = connect(cpus=1, kill_wait="60s")
    careful = f"trap 'echo term >> seen; sleep 1; echo done >> seen; exit' TERM; echo $$ > pids; {GATE}"
    jobs = client.submit_many([JobSpec(["bash", "-c", 'bash -c "$0" & wait', careful]), JobSpec("true")])
    queue.pids("pids", 1)
    jobs[0].cancel()
    assert states(client, jobs) == [State.CANCELLED, State.SUCCEEDED]
    assert queue.lines("seen") == ["term", "done"]


def test_signals_reach_the_job_and_not_the_next(queue, connect):
    client = connect(cpus=1)
    command = f"trap 'echo $ANYBATCH_INDEX >> seen' USR1; echo $$ >> pids; {GATE}"
    jobs = client.submit_many([JobSpec(command)] * 2)
    process = psutil.Process(queue.pids("pids", 1)[0])
    assert is_lane(process.ppid())
    jobs[0].signal("STOP")
    until(lambda: process.status() == psutil.STATUS_STOPPED)
    until(lambda: jobs[0].status().state is State.SUSPENDED)
    jobs[0].signal("CONT")
    jobs[0].signal("USR1")
    queue.pids("seen", 1)
    queue.open("go")
    assert states(client, jobs) == [State.SUCCEEDED] * 2
    assert queue.lines("seen") == ["0"]


def test_what_a_job_leaves_is_ended_before_the_next_starts(queue, connect):
    client = connect(cpus=1)
    daemon = "env -i setsid sh -c 'echo $$ > pids; exec sleep 600' & until [ -s pids ]; do sleep 0.05; done"
    jobs = client.submit_many([JobSpec(["sh", "-c", daemon]), JobSpec("! kill -0 $(<pids)")])
    assert states(client, jobs) == [State.SUCCEEDED] * 2
    assert ran_on_lanes() == [True, True]


def test_a_child_runs_only_after_its_own_parent_has_succeeded(queue, connect):
    client = connect()
    parents = client.submit_many([JobSpec(f"{GATE}; exit $ANYBATCH_INDEX")] * 2)
    children = client.submit_many([JobSpec("echo $ANYBATCH_INDEX >> ran", after=each) for each in parents])
    last = client.submit(JobSpec("echo 2 >> ran", after_any=parents[1]))
    queue.open("go")
    until(lambda: len(ran_on_lanes()) == 5)  # with no client to skip the child
    assert states(client, [*children, last]) == [State.SUCCEEDED, State.SKIPPED, State.SUCCEEDED]
    assert sorted(queue.lines("ran")) == ["0", "2"]


def test_each_job_has_its_own_gpu_and_may_read_a_named_pipe(queue, connect, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    os.mkfifo("pipe")
    client, show = connect(), "echo $CUDA_VISIBLE_DEVICES"
    specs = [JobSpec(f"{show}; cat", stdin="pipe", gpus=1), JobSpec(f"{show} > pipe", gpus=1)]
    jobs = client.submit_many(specs)
    assert states(client, jobs) == [State.SUCCEEDED] * 2
    assert sorted(jobs[0].stdout.read_text().split()) == ["3", "5"]
    assert ran_on_lanes() == [True, True]


def test_jobs_outlive_the_supervisor_and_the_next_one_can_cancel_them(queue, connect):
    client = connect()
    jobs = client.submit_many([JobSpec(f"echo $PPID > lane; {GATE}; exit 3"), JobSpec(STAY), JobSpec("true")])
    [lane], [sleeper] = queue.pids("lane", 1), queue.pids("pids", 1)
    assert is_lane(lane)
    queue.kill_supervisor()
    queue.open("go")
    until(lambda: not alive(lane))
    assert len(ran_on_lanes()) == 2
    jobs[1].cancel()
    ends = [(info.state, info.exit_code) for info in client.wait(jobs)]
    assert ends == [(State.FAILED, 3), (State.CANCELLED, 128 + signal.SIGTERM), (State.SUCCEEDED, 0)]
    assert not alive(sleeper)


def test_no_job_is_lost_or_repeated_whenever_the_supervisor_is_killed(queue, connect):
    client = connect()
    jobs = client.submit_many([JobSpec(["sh", "-c", "echo $ANYBATCH_INDEX >> ran"])] * 300)
    for count in (10, 100, 200):
        queue.pids("ran", count)
        queue.kill_supervisor()
        queue.backend.monitor([])
    assert set(states(client, jobs)) == {State.SUCCEEDED}
    assert sorted(queue.pids("ran", 300)) == list(range(300))


def test_jobs_beyond_the_most_lanes_run_by_their_script(queue, connect, monkeypatch):
    patch_supervisor(monkeypatch, "from anybatch_local._supervisor import lanes; lanes._MAX_LANES = 1")
    client = connect(cpus=3)
    jobs = client.submit_many([JobSpec(f"echo $$ >> pids; {GATE}")] * 3)
    queue.pids("pids", 3)
    queue.open("go")
    assert states(client, jobs) == [State.SUCCEEDED] * 3
    assert sorted(ran_on_lanes()) == [False, False, True]


def test_a_batch_whose_lanes_cannot_start_runs_by_its_script(connect, monkeypatch):
    monkeypatch.setattr(worker_program, "lane_command", lambda *_: ["/absent/python"])
    client = connect()
    assert states(client, client.submit_many([JobSpec("true")] * 3)) == [State.SUCCEEDED] * 3
    assert ran_on_lanes() == [False] * 3
