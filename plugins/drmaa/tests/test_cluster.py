"""The hooks against Grid Engine's real DRMAA library."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from plugins.drmaa.tests.helpers import TEMPLATES
from plugins.sge.tests.helpers import ends, handle, run, states, submit, until

from anybatch import Client, JobSpec, RejectedError, Shell, State
from anybatch_drmaa import Drmaa

pytestmark = pytest.mark.scheduler("sge")


@pytest.fixture
def drmaa(tmp_path):
    return Drmaa(Shell(), state_dir=tmp_path / "state", resources=TEMPLATES)


def in_another_process(code, *args):
    head = (
        "import json, os, sys\nfrom anybatch import *\nfrom anybatch_drmaa import *\n"
        "from plugins.sge.tests.helpers import *\n"
        "folder = Path(sys.argv[1]); drmaa = Drmaa(Shell(), state_dir=folder / 'state')\n"
    )
    root = os.path.join(os.path.dirname(__file__), "../../..")
    argv = [sys.executable, "-c", head + code, *map(str, args)]
    return subprocess.run(argv, cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_ends_are_told_apart_and_can_be_asked_twice(drmaa, tmp_path):
    jobs = submit(drmaa, tmp_path, "exit $((SGE_TASK_ID - 1))", size=2)
    jobs += submit(drmaa, tmp_path, "kill -SEGV $$")
    jobs += submit(drmaa, tmp_path, "sleep 200", time=timedelta(seconds=1))
    found = ends(drmaa, jobs)
    assert [(info.state, info.exit_code, info.signal) for info in found] == [
        (State.SUCCEEDED, 0, None),
        (State.FAILED, 1, None),
        (State.FAILED, 139, 11),
        (State.FAILED, 137, 9),
    ]
    assert found[3].ended - found[3].started >= timedelta(seconds=1)
    assert list(drmaa.exit_info(jobs).values()) == found


def test_templates_reach_the_scheduler(drmaa, tmp_path):
    body = "echo $NSLOTS $(ulimit -v) $QUEUE"
    ends(drmaa, submit(drmaa, tmp_path, body, cpus=2, memory=400 << 20, native=["-q", "short.q"]))
    assert (tmp_path / "log").read_text().split() == ["2", str(400 * 1024), "short.q"]


def test_hold_release_and_cancel(drmaa, tmp_path):
    tasks = submit(drmaa, tmp_path, "sleep 200", size=3, native="-tc 1")
    until(lambda: states(drmaa, tasks) == [State.RUNNING, State.PENDING, State.PENDING])
    drmaa.control(tasks[1:], "hold", None)
    drmaa.control(tasks[2:], "release", None)
    assert states(drmaa, tasks) == [State.RUNNING, State.HELD, State.PENDING]
    drmaa.cancel(tasks[::-1])
    assert [(info.state, info.exit_code) for info in ends(drmaa, tasks)] == [(State.FAILED, None)] * 3
    drmaa.cancel(tasks)
    drmaa.control(tasks, "hold", None)


def test_a_job_that_cannot_start_fails_and_leaves_the_queue(drmaa, tmp_path):
    [job] = submit(drmaa, tmp_path, native="-i /no/such/input")
    [info] = ends(drmaa, [job])
    assert (info.state, info.exit_code) == (State.FAILED, None)
    assert job.token not in run("qstat", "-xml")


def test_a_job_of_another_process_is_followed_to_its_end(drmaa, tmp_path):
    own = submit(drmaa, tmp_path, "exit 4")
    until(lambda: own[0].token not in run("qstat", "-xml"))
    code = "[h] = submit(drmaa, folder, 'exit 3', native='-h'); print(json.dumps([h.id, h.token]))"
    theirs = [handle(*json.loads(in_another_process(code, tmp_path)))]
    assert states(drmaa, theirs) == [State.HELD]
    drmaa.control(theirs, "release", None)
    assert [info.exit_code for info in ends(drmaa, own + theirs)] == [4, 3]


def test_strangers_with_our_ids_are_left_alone(drmaa, tmp_path):
    outside = run("qsub", "-terse", "-h", "-b", "y", "true").strip()
    [newer] = submit(drmaa, tmp_path, native="-h")
    stale = [handle(outside), replace(newer, token="zzzzzzzzzzzz")]
    assert drmaa.monitor(stale) == drmaa.exit_info(stale) == {}
    drmaa.cancel(stale)
    assert run("qdel", outside, newer.id).count("has deleted") == 2


def test_threads_share_the_session(drmaa, tmp_path):
    def one(code):
        return ends(drmaa, submit(drmaa, tmp_path, f"exit {code}"))[0].exit_code

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(one, range(6))) == list(range(6))


def test_the_log_is_written_in_any_folder(drmaa, tmp_path):
    names = ["a b,c:d&%'\"", "$JOB_ID$drmaa_hd_ph$", "two\nlines", "é", os.fsdecode(b"\xff"), "back\\slash"]
    handles = []
    for name in names:
        (tmp_path / name).mkdir()
        handles += submit(drmaa, tmp_path / name, "echo out; echo err >&2")
    ends(drmaa, handles)
    assert [(tmp_path / name / "log").read_text() for name in names] == ["out\nerr\n"] * len(names)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"queue": "nosuch.q"}, "unknown queue"),
        ({"cpus": 500}, "no suitable"),
        ({"native": "-nosuch"}, "nosuch"),
    ],
)
@pytest.mark.parametrize("size", [1, 2])
def test_refusals_are_in_the_schedulers_words(drmaa, tmp_path, request_, words, size):
    with pytest.raises(RejectedError, match=words):
        submit(drmaa, tmp_path, size=size, **request_)


def test_a_forked_child_is_told_to_spawn(tmp_path):
    code = """
drmaa.monitor([])
if os.fork() == 0:
    try: drmaa.monitor([])
    except ConfigError as error: print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "spawn" in in_another_process(code, tmp_path)


def test_a_programs_own_session_is_not_taken_over(tmp_path):
    code = """
import drmaa as package
with package.Session():
    try: drmaa.monitor([])
    except ConfigError as error: print(error)
"""
    assert "a session of its own" in in_another_process(code, tmp_path)


def test_every_thread_finds_the_same_scheduler(drmaa, tmp_path):
    first = drmaa.capabilities()
    with ThreadPoolExecutor(1) as pool:
        other = Drmaa(Shell(), state_dir=tmp_path / "state", resources=TEMPLATES)
        assert pool.submit(other.capabilities).result() == first
    assert first.max_array_size > 1


def test_limits_hold_for_native_options():
    config = {"backends": {"drmaa": {"resources": TEMPLATES}}, "limits": {"time": "1h"}}
    client = Client("drmaa", config=config)
    with pytest.raises(RejectedError, match="time 2d, above the limit of 1h"):
        client.submit(JobSpec("true", native={"drmaa": "-l h_rt=48:00:00"}))
    assert client.submit(JobSpec("true", native={"drmaa": "-l h_rt=0:10:00"})).wait().state is State.SUCCEEDED
