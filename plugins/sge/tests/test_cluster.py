"""The hooks against a real Grid Engine."""

import os
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from plugins.sge.tests.helpers import ends, handle, make_batch, run, states, submit, until

from anybatch import ArrayTooLargeError, RejectedError, Shell, State
from anybatch_sge import GridEngine

pytestmark = pytest.mark.scheduler("sge")
MIB = 1024**2
PENDING, HELD, RUNNING = State.PENDING, State.HELD, State.RUNNING
GATE = "until [ -e open.$SGE_TASK_ID ]; do sleep 0.3; done"


@pytest.fixture
def sge():
    return GridEngine(Shell())


@pytest.fixture
def start(sge, tmp_path):
    started = []

    def start(*args, **settings):
        started.extend(handles := submit(sge, tmp_path, *args, **settings))
        return handles

    yield start
    sge.cancel(started)


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    """Jobs with every kind of end, run together."""
    sge, folder = GridEngine(Shell()), tmp_path_factory.mktemp("ended")
    hog = f"{sys.executable} -S -c 'import time; b = bytearray(50 << 20); time.sleep(200)'"
    hour, second = timedelta(hours=1), timedelta(seconds=1)
    jobs = {
        "success": submit(sge, folder),
        "exit": submit(sge, folder, "exit 3"),
        "signal": submit(sge, folder, "kill -KILL $$"),
        "time": submit(sge, folder, "sleep 200", time=second, memory=100 * MIB),
        "memory": submit(sge, folder, f"{hog} & {hog} & {hog}", time=hour, memory=100 * MIB),
        "resources": submit(
            sge,
            folder,
            "echo $NSLOTS $(ulimit -v) $QUEUE >seen",
            cpus=4,
            memory=400 * MIB,
            gpus=1,
            queue="short.q",
            time=60 * second,
            account="physics",
            hosts=("localhost",),
            priority=-3,
        ),
    }
    handles = [only for [only] in jobs.values()]
    return folder, dict(zip(jobs, handles, strict=True)), dict(zip(jobs, ends(sge, handles), strict=True))


@pytest.mark.parametrize(
    ("name", "state", "code", "signal"),
    [
        ("success", State.SUCCEEDED, 0, None),
        ("exit", State.FAILED, 3, None),
        ("signal", State.FAILED, 137, 9),
        ("time", State.TIMEOUT, 137, 9),
        ("memory", State.OUT_OF_MEMORY, 137, 9),
    ],
)
def test_accounting_tells_ends_apart(ended, name, state, code, signal):
    info = ended[2][name]
    assert (info.state, info.exit_code, info.signal) == (state, code, signal)


def test_every_resource_reaches_the_scheduler(ended):
    folder, handles, _ = ended
    assert (folder / "seen").read_text().split() == ["4", str(400 * 1024), "short.q"]
    record = " ".join(run("qacct", "-j", handles["resources"].id).split())
    for words in ("project physics", "gpu=0.25", "h_rt=60", "hostname=localhost"):
        assert words in record


def test_accounting_is_one_call_and_ignores_the_local_zone(ended, monkeypatch):
    monkeypatch.setenv("TZ", "ABC-9")
    calls = []
    handles = list(ended[1].values())
    found = GridEngine(Shell(listener=lambda call, _: calls.append(call.argv[0]))).exit_info(handles)
    assert calls == ["qacct"]
    for each in handles:
        assert each.submitted - timedelta(seconds=2) <= found[each].started <= datetime.now(UTC)
    assert MIB < found[handles[0]].usage.max_rss_bytes < 500 * MIB


def test_find_sees_queued_and_ended_batches(sge, start, ended, tmp_path):
    waiting, done = start(size=3, native="-h"), ended[1]["exit"]
    assert sge.find(make_batch(tmp_path, token=waiting[0].token, size=3)) == [h.id for h in waiting]
    assert sge.find(make_batch(tmp_path, token=done.token)) == [done.id]
    assert sge.find(make_batch(tmp_path)) is None


def test_a_strangers_job_with_our_id_is_left_alone(sge, start, ended):
    [theirs] = start(native="-h")
    stale = [replace(each, token="zzzzzzzzzzzz") for each in (theirs, ended[1]["exit"])]
    assert sge.monitor(stale) == sge.exit_info(stale) == {}
    sge.cancel(stale)
    sge.control(stale, "release", None)
    assert states(sge, [theirs]) == [HELD]


def test_cancel_hold_and_release_touch_only_their_tasks(sge, start):
    tasks = start(GATE, size=6, max_running=1)
    until(lambda: states(sge, tasks) == [RUNNING] + [PENDING] * 5)
    sge.control(tasks[1:3], "hold", None)
    sge.cancel(tasks[3:5])
    assert states(sge, tasks) == [RUNNING, HELD, HELD, None, None, PENDING]
    sge.control(tasks[2:], "release", None)
    sge.cancel(tasks[3:5])
    assert states(sge, tasks) == [RUNNING, HELD, PENDING, None, None, PENDING]


def test_priority_is_for_a_whole_array(sge, start):
    tasks = start(size=3, native="-h")
    with pytest.raises(RejectedError, match="whole array"):
        sge.control(tasks[:2], "priority", -5)
    with pytest.raises(RejectedError, match="-1023 to 1024"):
        sge.control(tasks, "priority", 5000)
    sge.control(tasks, "priority", -5)
    assert "priority: -5" in " ".join(run("qstat", "-j", tasks[0].id.split(".")[0]).split())


def test_a_child_is_pending_until_its_parents_end_in_any_way(sge, start):
    parents = start("exit 3", native="-h") + start(native="-h")
    child = start(after=parents)
    assert states(sge, parents + child) == [HELD, HELD, PENDING]
    sge.control(child, "hold", None)
    assert states(sge, child) == [HELD]
    sge.control(child + parents[:1], "release", None)
    ends(sge, parents[:1])
    assert states(sge, child) == [PENDING]
    sge.cancel(parents)
    assert ends(sge, child)[0].state is State.SUCCEEDED


def test_paired_tasks_wait_for_their_own_parent_only(sge, start):
    parents = start(size=3, native="-h")
    paired = start(size=3, after=parents, paired=True)
    shorter = start(size=2, after=parents[:2], paired=True)
    crossed = start(size=3, after=parents[::-1], paired=True)
    sge.control(parents[:1], "release", None)
    ends(sge, paired[:1])
    assert states(sge, paired[1:] + shorter + crossed) == [PENDING] * 7
    sge.control(parents, "release", None)
    assert {info.state for info in ends(sge, paired + shorter + crossed)} == {State.SUCCEEDED}


def test_parents_that_are_long_gone_hold_nobody(sge, start):
    gone = [handle(f"9999999.{task}") for task in (1, 2)]
    children = start(after=gone) + start(size=2, after=gone, paired=True)
    assert {info.state for info in ends(sge, children)} == {State.SUCCEEDED}


def test_an_error_state_is_parked_with_its_reason(sge, start):
    broken = start(native=["-wd", "/no/such/folder"]) + start(size=2, native="-i /no/such/input")
    until(lambda: states(sge, broken) == [State.FAILED] * 3)
    found = sge.monitor(broken)
    assert all(status.parked for status in found.values())
    assert "can't chdir to /no/such/folder" in found[broken[0]].reason
    assert all("/no/such/input" in found[task].reason for task in broken[1:])


def test_the_log_is_written_in_any_folder(sge, tmp_path):
    names = ["a b,c:d&%'\"", "$JOB_ID$HOME", "two\n#$ -bad\nlines", "é", os.fsdecode(b"\xff"), "back\\slash~"]
    handles = []
    for name in names:
        (tmp_path / name).mkdir()
        handles += submit(sge, tmp_path / name, "echo out; echo err >&2")
    ends(sge, handles)
    assert [(tmp_path / name / "log").read_text() for name in names] == ["out\nerr\n"] * len(names)


def test_default_files_change_nothing(sge, start, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    (here / ".sge_request").write_text("-q nosuch.q\n")
    (here / ".sge_qstat").write_text("-s z -u nobody\n")
    monkeypatch.chdir(here)
    assert states(sge, start(native="-h")) == [HELD]


@pytest.mark.parametrize(
    ("request_", "error", "words"),
    [
        ({"queue": "nosuch.q"}, RejectedError, "unknown queue"),
        ({"queue": "qmaster-timeout"}, RejectedError, "unknown queue"),
        ({"account": "nosuch"}, RejectedError, "does not exist"),
        ({"cpus": 500}, RejectedError, "no suitable queues"),
        ({"queue": "short.q", "time": timedelta(hours=1)}, RejectedError, "no suitable queues"),
        ({"priority": 5000}, RejectedError, "invalid priority"),
        ({"native": "-nosuch"}, RejectedError, "invalid option"),
        ({"native": "-l nosuch=1"}, RejectedError, "unknown resource"),
        ({"size": 75_001}, ArrayTooLargeError, "more than 75000 tasks"),
    ],
)
def test_refusals_are_in_the_schedulers_words(start, request_, error, words):
    with pytest.raises(error, match=words):
        start(**request_)


def test_a_measured_memory_resource_is_not_taken_for_impossible(tmp_path):
    sge = GridEngine(Shell(), memory_resource="mem_free")
    assert ends(sge, submit(sge, tmp_path, memory=10 * MIB))[0].state is State.SUCCEEDED


def test_capabilities_name_the_cluster(sge):
    found = sge.capabilities()
    assert (found.site, found.version) == ("default@localhost", "SGE 8.1.9")


def test_every_hook_works_behind_a_login_that_prints_banners(sge, tmp_path):
    say = r'printf "Last login: $$\nWelcome\n==========\n"'
    login = f'{say}; {say} >&2; eval "$*"; code=$?; {say}; exit $code'
    far = GridEngine(Shell(["sh", "-c", login, "login"]))
    assert far.detect()
    assert far.capabilities() == sge.capabilities()
    tasks = submit(far, tmp_path, "exit 3", size=2, cpus=2, memory=200 * MIB, native="-h")
    assert states(far, tasks) == [HELD, HELD]
    assert far.find(make_batch(tmp_path, token=tasks[0].token, size=2)) == [task.id for task in tasks]
    far.cancel(tasks[1:])
    far.control(tasks, "release", None)
    assert ends(far, tasks[:1])[0].exit_code == 3
    with pytest.raises(RejectedError, match="unknown queue"):
        submit(far, tmp_path, queue="nosuch.q")
