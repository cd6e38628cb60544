"""A supervisor that exits, is killed, or finds the machine restarted or its disk full."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from plugins.local.tests.helpers import alive, python, until

from anybatch import ConfigError, State, UnavailableError
from anybatch_local._supervisor import queue_store
from anybatch_local._supervisor.events import parse_events


def edit_events(queue, change):
    path = queue.folder / "events"
    events = map(change, parse_events(path.read_bytes().splitlines()))
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events if event))


def test_it_exits_when_only_held_jobs_are_left_and_forgets_nothing(queue):
    batch = queue.batch("gate go; exit 3", cpus=2)
    [done], held = queue.send(batch), queue.job("true")
    child = queue.job("true", after=[held])
    queue.backend.control([held], "hold", None)
    pid = queue.supervisor()
    queue.open("go")
    end = queue.end(done)
    until(lambda: not alive(pid))
    assert done.token not in (queue.folder / "events").read_text()
    assert not any((queue.folder / "scripts").iterdir())
    assert queue.end(done) == end
    assert queue.backend.find(batch) == [done.id]
    assert queue.states(held, child) == [State.HELD, State.PENDING]
    queue.backend.control([held], "release", None)
    assert queue.end(child).state is State.SUCCEEDED
    assert queue.job("true").id == "4"


def test_running_and_queued_jobs_are_adopted(queue):
    jobs = queue.array("echo $i >> ran; gate go", 3)
    queue.pids("ran", 2)
    queue.kill_supervisor()
    assert queue.states(*jobs) == [State.RUNNING, State.RUNNING, State.PENDING]
    queue.open("go")
    ends = [(end.state, end.exit_code) for end in queue.wait(*jobs)]
    assert ends == [(State.LOST, None), (State.LOST, None), (State.SUCCEEDED, 0)]
    assert sorted(queue.lines("ran")) == ["0", "1", "2"]


def test_adopted_jobs_keep_their_limit_and_can_be_cancelled(queue):
    doomed = queue.job("trap '' TERM; (sleep 600 & echo $! >> pids); echo $$ >> pids; sleep 600")
    pids = queue.pids("pids", 2)
    timed = queue.job("sleep 600", time=timedelta(seconds=2))
    queue.kill_supervisor()
    queue.backend.cancel([doomed])
    queue.kill_supervisor()
    assert [end.state for end in queue.wait(doomed, timed)] == [State.CANCELLED, State.TIMEOUT]
    assert not any(map(alive, pids))


def test_a_job_that_the_supervisor_had_no_time_to_write_down_is_adopted(queue):
    job = queue.job("echo $$ >> pids; sleep 600")
    [pid] = queue.pids("pids", 1)
    queue.kill_supervisor()
    edit_events(queue, lambda event: None if event[0] == "start" and len(event) > 4 else event)
    assert queue.states(job) == [State.RUNNING]
    queue.backend.cancel([job])
    assert queue.end(job).state is State.CANCELLED
    assert (alive(pid), queue.pids("pids", 1)) == (False, [pid])


def test_a_supervisor_started_by_a_job_outlives_that_job(queue):
    code = (
        f"import sys, pathlib; sys.path += {sys.path!r}; from anybatch_local import _connection\n"
        f"folder = next(pathlib.Path({str(queue.state)!r}).glob('local/*'))\n"
        "_connection.request(folder, 'find', token='x')"
    )
    job = queue.job(f"gate go; {python(code)}; echo $? > asked; sleep 600")
    other = queue.job("sleep 600")
    queue.kill_supervisor()
    queue.open("go")
    assert queue.pids("asked", 1) == [0]
    pid = queue.supervisor()
    queue.backend.cancel([job])
    assert queue.end(job).state is State.CANCELLED
    assert (queue.supervisor(), queue.states(other)) == (pid, [State.RUNNING])


def test_a_reused_pid_is_never_signalled(queue):
    job = queue.job("echo $$ > pids; gate go")
    [pid] = queue.pids("pids", 1)
    queue.kill_supervisor()
    queue.open("go")
    until(lambda: not alive(pid))
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as bystander:
        try:
            edit_events(queue, lambda e: [*e[:3], bystander.pid, *e[4:]] if e[0] == "start" else e)
            queue.backend.cancel([job])
            end = queue.end(job)
            assert (end.state, end.ended, bystander.poll()) == (State.LOST, None, None)
        finally:
            bystander.kill()


def test_after_a_reboot_running_jobs_failed_with_the_node_and_queued_ones_run(queue):
    first, second = queue.array("echo $$ >> pids; gate go", 2, cpus=2)
    [pid] = queue.pids("pids", 1)
    queue.kill_supervisor()
    os.killpg(pid, signal.SIGKILL)
    edit_events(queue, lambda event: [*event[:2], "an earlier boot"] if event[0] == "boot" else event)
    end = queue.end(first)
    assert (end.state, end.reason) == (State.NODE_FAILURE, "the machine restarted while it ran")
    queue.kill_supervisor()
    assert queue.states(second) == [State.RUNNING]


def test_killed_at_random_moments_it_runs_everything_once(queue):
    jobs = queue.array("echo $i >> ran", 1200)
    chance = random.Random(1)
    for _ in range(15):
        time.sleep(chance.random() / 20)
        queue.kill_supervisor()
    assert {end.state for end in queue.wait(*jobs)} <= {State.SUCCEEDED, State.LOST}
    assert sorted(map(int, queue.lines("ran"))) == list(range(1200))


def test_damaged_lines_spare_the_rest(queue):
    jobs = queue.array("gate go", 2, cpus=2)
    queue.kill_supervisor()
    with open(queue.folder / "events", "ab") as events:
        events.write(b'\0\0\xff\n[]\n["end"]\n["hold","%s",[99]]\n["end","t' % jobs[0].token.encode())
    queue.backend.cancel(jobs[1:])
    queue.kill_supervisor()
    assert queue.states(*jobs) == [State.RUNNING, None]


def test_a_queue_from_a_later_version_is_left_alone(queue):
    queue.kill_supervisor()
    edit_events(queue, lambda event: ["boot", 99, event[2]])
    with pytest.raises(ConfigError, match="upgrade anybatch-local"):
        queue.job("true")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="stages the full disk with prlimit")
def test_on_a_full_disk_nothing_starts_and_nothing_is_forgotten(queue):
    first, second = queue.array("echo $i >> ran; gate go; exit 3", 2, cpus=2)
    queue.pids("ran", 1)
    pid = queue.supervisor()
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, ((queue.folder / "events").stat().st_size + 9, before[1]))
    refused = queue.batch("true")
    with pytest.raises(UnavailableError, match="File too large"):
        queue.send(refused)
    queue.open("go")
    queue.end(first)
    assert queue.backend.monitor([second])[second].reason.startswith("cannot write the local queue")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
    queue.end(second)
    queue.kill_supervisor()
    assert [end.exit_code for end in queue.wait(first, second)] == [3, 3]
    assert (queue.lines("ran"), queue.backend.find(refused)) == (["0", "1"], None)


def test_a_long_history_is_compacted_around_running_jobs(queue):
    running, waiting = queue.array("gate go", 2, cpus=2)
    bulky = [queue.job("#" * 300_000) for _ in range(3)]
    queue.backend.cancel(bulky)
    queue.backend.cancel([queue.job("#" * 300_000)])
    assert (queue.folder / "events").stat().st_size < 400_000
    queue.kill_supervisor()
    assert queue.states(running, waiting) == [State.RUNNING, State.PENDING]
    assert {end.state for end in queue.wait(*bulky)} == {State.CANCELLED}


@pytest.mark.parametrize(
    ("limit", "value"), [("_KEEP_SECONDS", 9000), ("_KEEP_BATCHES", 3), ("_KEEP_BYTES", 35)]
)
def test_the_oldest_results_are_deleted(tmp_path, monkeypatch, limit, value):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(queue_store, limit, value)
    os.mkdir("ended")
    for hours in range(6):
        queue_store.replace_file(f"ended/{hours}", b"x" * 10)
        os.utime(f"ended/{hours}", (time.time() - hours * 3600,) * 2)
    queue_store.prune_archive()
    assert sorted(os.listdir("ended")) == ["0", "1", "2"]
