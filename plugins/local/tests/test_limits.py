"""Limits, cancelling and leftovers, with the process table from /proc and from psutil."""

import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest
from plugins.local.tests.helpers import MIB, alive, hog, python, until
from tests import memory_use

from anybatch import State
from anybatch_local import _starter
from anybatch_local._supervisor.linux import Linux
from anybatch_local._supervisor.run import Run
from anybatch_local._supervisor.tracker import Tracker

PORTABLE = (
    "import sys; sys.path += sys.argv[1:] + {path!r}; from anybatch_local._supervisor import main, portable; "
    "main._this_system = portable.Portable; main.main()"
)


def escapee(prefix=""):
    """Leaves its session and loses its parent."""
    code = "import os, time\nif not os.fork(): os.setsid(); print(os.getpid(), flush=True); time.sleep(600)"
    return f"{prefix} {python(code)} >> pids"


@pytest.fixture(params=["native", "psutil"], autouse=True)
def system(request, monkeypatch):
    if request.param == "psutil":
        monkeypatch.setattr(_starter, "_BOOTSTRAP", PORTABLE.format(path=sys.path))
    return request.param


@pytest.mark.parametrize("trap", ["", "trap '' TERM"])
def test_cancel_leaves_no_process(queue, trap):
    job = queue.job(
        f"{trap}\nsleep 600 & echo $! >> pids; sleep 600 & echo $! >> pids; echo $$ >> pids; wait"
    )
    pids = queue.pids("pids", 3)
    queue.backend.cancel([job])
    end = queue.end(job)
    assert (end.state, end.signal) == (State.CANCELLED, 9 if trap else 15)
    assert not any(map(alive, pids))


def test_cancel_takes_what_left_the_session_and_spares_other_jobs(queue):
    other = queue.job(f"{escapee()}2; sleep 600")
    job = queue.job(f"trap '' TERM; {escapee()}; sleep 600")
    [ours], [theirs] = queue.pids("pids", 1), queue.pids("pids2", 1)
    queue.backend.cancel([job])
    assert queue.end(job).state is State.CANCELLED
    assert (alive(ours), alive(theirs), queue.states(other)) == (False, True, [State.RUNNING])


def test_a_job_may_clean_up_after_term_and_is_still_cancelled(queue):
    queue.options["kill_wait"] = "5m"
    job = queue.job("trap 'echo saved > seen; exit 0' TERM; echo $$ > pids; gate never")
    queue.pids("pids", 1)
    queue.backend.cancel([job])
    end = queue.end(job)
    assert (end.state, end.exit_code, queue.lines("seen")) == (State.CANCELLED, 0, ["saved"])


def test_leftovers_are_removed_and_do_not_change_the_end(queue):
    job = queue.job(f"trap '' TERM; env -i sleep 600 & echo $! >> pids; {escapee()}; gate go; exit 3")
    quick = queue.job("env -i sleep 600 & echo $! >> pids")
    pids = queue.pids("pids", 3)
    queue.open("go")
    assert [(e.state, e.exit_code) for e in queue.wait(job, quick)] == [
        (State.FAILED, 3),
        (State.SUCCEEDED, 0),
    ]
    until(lambda: not any(map(alive, pids)))


def test_an_orphan_with_no_session_and_no_environment_is_still_found(queue, system):
    if system == "psutil" or sys.platform != "linux":
        pytest.skip("only Linux has a mark that survives this")
    job = queue.job(f"{escapee('env -i')}; until [ -s pids ]; do :; done")
    assert queue.end(job).state is State.SUCCEEDED
    assert not alive(*queue.pids("pids", 1))


def test_time_limit(queue):
    end = queue.end(queue.job("trap '' TERM; sleep 600", time=timedelta(seconds=1)))
    assert (end.state, end.reason) == (State.TIMEOUT, "stopped at its time limit")
    assert end.usage.wall_seconds >= 1


def test_memory_counts_the_whole_tree(queue):
    end = queue.end(
        queue.job(
            f"{hog(40)} & {hog(40, 'os.fork() and os._exit(0); os.setsid(); time.sleep(600)')}; wait",
            memory=70 * MIB,
        )
    )
    assert (end.state, end.signal) == (State.OUT_OF_MEMORY, 9)
    assert end.usage.max_rss_bytes > 70 * MIB


def test_shared_pages_count_once(queue, system):
    if system == "psutil" or sys.platform != "linux":
        pytest.skip("only Linux says which pages are shared")
    forks = hog(60, "os.fork(); os.fork(); time.sleep(2)")
    end = queue.end(queue.job(forks, memory=150 * MIB))
    assert end.state is State.SUCCEEDED
    assert 60 * MIB < end.usage.max_rss_bytes < 150 * MIB


@pytest.mark.parametrize("name", memory_use.WITHIN_THE_LIMIT)
def test_a_job_within_its_limit_is_not_killed(queue, system, name):
    if system == "psutil" or sys.platform != "linux":
        pytest.skip("only Linux says which pages are shared")
    end = queue.end(queue.job(python(memory_use.WITHIN_THE_LIMIT[name]), memory=memory_use.LIMIT))
    assert end.state is State.SUCCEEDED


def test_a_pool_that_ends_during_a_sample_counts_once(system, monkeypatch):
    if system == "psutil" or sys.platform != "linux":
        pytest.skip("only Linux says which pages are shared")
    linux = Linux()
    array = SimpleNamespace(submission={"memory": memory_use.LIMIT}, mark=lambda _: 1)
    with memory_use.pool_that_ends_as_it_is_read(linux.proportional_rss) as (pids, read):
        monkeypatch.setattr(linux, "proportional_rss", read)
        run = Run(array, 0, pid=pids[0], start_time=None, started=0, started_monotonic=0)
        run.processes = {pid: linux.process(pid) for pid in pids}
        assert 0 < Tracker(linux).measure(run, now=1) < memory_use.LIMIT
    assert 45 * MIB < run.peak_memory < memory_use.LIMIT


def test_pages_that_a_forked_child_has_written_count(queue):
    end = queue.end(queue.job(python(memory_use.BEYOND_THE_LIMIT), memory=memory_use.LIMIT))
    assert end.state is State.OUT_OF_MEMORY


def test_usage_of_a_brief_peak(queue):
    end = queue.end(queue.job(hog(80, "while time.process_time() < 0.2: pass") + "; true"))
    assert 80 * MIB < end.usage.max_rss_bytes < 160 * MIB
    assert end.usage.cpu_seconds >= 0.19


def test_helpers_that_exit_with_the_script_cost_no_clean_up(queue, system):
    if system == "psutil" or sys.platform != "linux":
        pytest.skip("elsewhere orphans do not come to the supervisor")
    queue.wait(*queue.array("exec 9> >(read -r)", 100))
    assert (queue.folder / "events").read_text().count('"stop"') < 50


def test_kill_reaches_every_process(queue):
    queue.options["kill_wait"] = "5m"
    job = queue.job("trap '' TERM; sleep 600 & echo $! >> pids; wait")
    [pid] = queue.pids("pids", 1)
    queue.backend.control([job], "signal", "KILL")
    end = queue.end(job)
    assert (end.state, end.signal, alive(pid)) == (State.FAILED, 9, False)
