"""Nothing runs twice and nothing is lost, whatever happens to the journal or to a client."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from core.tests.cli.helpers import GATE, until
from plugins.slurm.tests.helpers import stop_daemon
from testbeds import Testbed
from tests.everyday.helpers import COUNT_RUN, on_local, on_slurm, runs

from anybatch import Client, JobSpec
from anybatch_futures import Executor


def test_a_restored_journal_runs_nothing_again(user):
    user.configure("max_queued = 2\nkeeper = false")
    group = user.submit("--array", "0-7", "--shell", COUNT_RUN)
    shutil.copy(user.state / "journal.sqlite", "backup")
    assert user.run("wait", group).returncode == 0
    shutil.copy("backup", user.state / "journal.sqlite")
    assert user.run("wait", group).returncode == 0
    assert runs() == dict.fromkeys(range(8), 1)


@contextlib.contextmanager
def mounted(source, name):
    """Another view of a folder. Its locks hold only among those who use this view."""
    Path(name).mkdir()
    if not shutil.which("bindfs") or subprocess.run(["bindfs", source, name], capture_output=True).returncode:
        pytest.skip("bindfs cannot mount here")
    try:
        yield {"ANYBATCH_STATE_DIR": os.path.abspath(name)}
    finally:
        subprocess.run(["umount", "--lazy", name], check=True)


def test_a_second_host_whose_locks_do_not_reach_is_refused(user):
    user.configure("max_queued = 3\nkeeper = false")
    group = user.submit("--array", "0-8", "--shell", f"{GATE}; {COUNT_RUN}")
    with mounted(user.state, "one") as one, mounted(user.state, "two") as two:
        first = user.start("wait", group, env=one)
        until(lambda: list(user.state.glob(f"clients/* {first.pid} *")))
        second = user.run("wait", group, env=two)
        assert (second.returncode, f"in use by process {first.pid}" in second.stderr) == (2, True)
        assert "whose locks do not reach here" in user.run("doctor", env=two).stdout
        user.open_gate()
        assert first.wait(120) == 0
        assert user.run("wait", group, env=two).returncode == 0
    assert runs() == dict.fromkeys(range(9), 1)


@on_slurm
def test_no_retry_follows_a_success_on_a_node_that_was_set_down(user):
    def set_nodes(names, *words):
        subprocess.run(["scontrol", "update", f"nodename={names}", *words], check=True)

    with Testbed("slurm", EXTRA_CONF="MessageTimeout=2") as bed:
        set_nodes("n2", "state=drain", "reason=test")
        job = user.submit("--retries", "1", "--shell", f"{COUNT_RUN}; {GATE}; echo made")
        until(runs)
        stop_daemon(bed, "n1")
        set_nodes("n1", "state=down", "reason=test")
        until(lambda: user.jobs(job)[0]["attempts"] == 2)
        user.open_gate()
        until(
            lambda: any(
                " ok ." in claim.read_text()
                for claim in user.spool.glob("groups/*/*/*/*/0/0")
                if claim.is_file()
            )
        )
        set_nodes("n2", "state=resume")
        assert user.run("wait", job).returncode == 0
        assert (runs(), user.run("logs", job).stdout) == ({0: 1}, "made\n")
        until(lambda: not user.keepers())


# Runs the command, and signals it as soon as the named function has returned.
INTERRUPTED = """
import importlib, os, sys
from anybatch.cli import main
module, name, number, *words = sys.argv[1:]
module = importlib.import_module(module)
real = getattr(module, name)
def interrupted(*args, **keywords):
    result = real(*args, **keywords)
    os.kill(os.getpid(), int(number))
    return result
setattr(module, name, interrupted)
main(words)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
@pytest.mark.parametrize(
    "moment",
    ["_client.submit:_enter", "_engine.dispatch.submit:_call_scheduler", "_client.submit:submit_group"],
)
def test_an_interrupted_submit_cancels_its_jobs_or_names_them(user, moment, number):
    module, name = moment.split(":")
    words = [f"anybatch.{module}", name, str(int(number)), "submit", "--array", "0-3", "--shell", GATE]
    result = subprocess.run([sys.executable, "-c", INTERRUPTED, *words], capture_output=True, text=True)
    assert result.returncode == 128 + number
    if name == "submit_group":
        assert f"{Client().get('last.0').group} was submitted" in result.stderr
    else:
        user.run("wait", "last")
        assert user.states() == ["cancelled"] * 4


def test_clean_spares_the_output_that_run_has_yet_to_copy(user):
    running = user.start("run", "--", "seq", "300000")
    until(lambda: user.states() == ["succeeded"])
    result = user.run("clean")
    assert (result.stdout, "kept 1 job" in result.stderr) == ("removed 0 jobs\n", True)
    assert len(running.communicate(timeout=120)[0].split()) == 300_000
    assert user.run("clean").stdout == "removed 1 job\n"


def test_clean_spares_a_farm_that_feeds_a_slow_reader(user):
    Path("jobs.txt").write_text("".join(f"true {n} {'x' * 5000}\n" for n in range(40)))
    farm = user.start("farm", "jobs.txt")
    until(lambda: user.states() == ["succeeded"] * 40)
    assert user.run("clean").stdout == "removed 0 jobs\n"
    assert (len(farm.communicate(timeout=120)[0].splitlines()), farm.returncode) == (40, 0)


def test_clean_spares_an_open_executor(user):
    client = Client()
    with Executor(client) as pool:
        assert pool.submit(abs, -1).result(120) == 1
        assert (user.run("clean").stdout, client.clean()) == ("removed 0 jobs\n", 0)
        assert pool.submit(abs, -2).result(120) == 2
    assert user.run("clean").stdout == "removed 2 jobs\n"


@on_local
def test_clean_spares_jobs_until_their_submitter_has_learnt_their_ends(user):
    first, second = Client().submit_many([JobSpec("true")] * 2)
    user.run("wait", first.group)
    first.wait()
    assert user.run("clean").stdout == "removed 0 jobs\n"
    second.wait()
    assert user.run("clean").stdout == "removed 2 jobs\n"
