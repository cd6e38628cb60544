"""No client, stopped or broken, holds up another, and none changes another's jobs."""

import grp
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from core.tests.cli.helpers import GATE, until
from tests.everyday.helpers import COUNT_RUN, install_policy, on_local, on_slurm, runs, script

import anybatch
from anybatch import Client, JobSpec
from anybatch._engine import keeper

RETRIED = ["--retries", "1", "--shell", f"{GATE}; {COUNT_RUN}; ((ANYBATCH_ATTEMPT == 2))"]
# Holds a submit up, once the scheduler has its batch, for as long as the file `slow` exists.
SLOW_POLICY = """
import os, time
from anybatch import hookimpl
class Rules:
    @hookimpl(wrapper=True)
    def submit(self, batch):
        ids = yield
        if os.environ.get("SLOW"):
            open("sent", "w").close()
            time.sleep(600)
        return ids
"""
GOOD_POLICY = (
    "import anybatch\nclass Rules:\n    @anybatch.hookimpl\n    def adjust(self, spec): return None\n"
)


def is_stopped(pid):
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


@on_slurm
def test_the_keeper_of_one_project_sends_anothers_jobs_as_that_one_would(user, tmp_path):
    flags = '[scheduler.commands.sbatch]\nextra_flags = ["--partition={}"]'
    a = {"ANYBATCH_CONFIG": str(user.configure(flags.format("main"), path=tmp_path / "a.toml"))}
    b = {
        "ANYBATCH_CONFIG": str(
            user.configure(f"max_queued = 2\n{flags.format('short')}", path=tmp_path / "b.toml")
        )
    }
    user.submit(*RETRIED, env=a)
    keepers = user.keepers()
    other_group = grp.getgrnam("daemon").gr_gid if os.getuid() == 0 else os.getgid()
    line = 'echo $SLURM_JOB_PARTITION $(squeue -ho %G -j $SLURM_JOB_ID) >"where.$ANYBATCH_INDEX"'
    user.submit("--array", "1-3", "--time", "1m", "--shell", line, env=b, group=other_group)
    until(lambda: Path("where.3").exists() and Path("where.3").read_text())
    assert {path.read_text() for path in Path().glob("where.*")} == {f"short {other_group}\n"}
    assert user.keepers() == keepers


@pytest.mark.parametrize("stop", [signal.SIGTSTP, signal.SIGSTOP], ids=["Ctrl-Z", "STOP"])
def test_a_client_that_is_stopped_in_a_submit_holds_up_no_other(user, tmp_path, monkeypatch, stop):
    install_policy(tmp_path / "site", SLOW_POLICY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    stopped = user.start("submit", "--name", "theirs", "--shell", f"touch started; {GATE}", env={"SLOW": "1"})
    until(lambda: Path("sent").exists() and Path("started").exists())
    stopped.send_signal(stop)
    until(lambda: is_stopped(stopped.pid))
    assert user.run("run", "--retries", "1", "--shell", "((ANYBATCH_ATTEMPT == 2))").returncode == 0
    assert user.run("cancel", "theirs").returncode == 0
    user.run("wait", "theirs")
    assert (user.states("theirs"), is_stopped(stopped.pid)) == (["cancelled"], True)


IN_A_TRANSACTION = """
import os, signal, sys
from anybatch import Client
client = Client()
with client._context.journal.transaction():
    os.kill(os.getpid(), getattr(signal, sys.argv[1]))
    print("in", flush=True)
sys.stdin.read()
"""


@on_local
@pytest.mark.parametrize("stop", ["SIGTSTP", "SIGSTOP"])
def test_a_client_that_is_stopped_in_a_transaction_holds_up_no_other(user, stop):
    user.program, command = [sys.executable, "-c", IN_A_TRANSACTION], user.program
    stopped = user.start(stop, stdin=subprocess.PIPE)
    user.program = command
    until(lambda: is_stopped(stopped.pid))
    assert user.run("run", "--", "true").returncode == 0
    assert is_stopped(stopped.pid)


@pytest.mark.parametrize("command", [["status"], ["info", "last"], ["logs", "last"], ["report"]], ids=str)
@on_local
def test_any_command_revives_the_keeper(user, command):
    user.submit(*RETRIED)
    os.kill(user.keepers()[0].pid, signal.SIGKILL)
    until(lambda: not user.keepers())
    user.run(*command)
    user.open_gate()
    until(lambda: runs() == {0: 2})


def test_a_stopped_keeper_is_replaced_and_leaves_when_it_wakes(user):
    user.submit(*RETRIED)
    (first,) = user.keepers()
    process = psutil.Process(first.pid)
    process.suspend()
    try:
        until(lambda: is_stopped(first.pid))
        assert f"process {first.pid} " not in user.run("status").stdout
    finally:
        process.resume()
    until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    user.open_gate()
    until(lambda: runs() == {0: 2})


def test_a_keeper_whose_journal_is_moved_aside_gives_way(user):
    user.submit("--retries", "1", "--shell", GATE)
    (user.state / "journal.sqlite").rename(user.state / "aside")
    user.submit(*RETRIED)
    user.open_gate()
    until(lambda: runs() == {0: 2})


def test_a_keeper_whose_installation_is_deleted_gives_way(user, tmp_path):
    shutil.copytree(Path(anybatch.__file__).parent, tmp_path / "venv/anybatch")
    user.submit(*RETRIED, env={"PYTHONPATH": str(tmp_path / "venv")})
    (first,) = user.keepers()
    shutil.rmtree(tmp_path / "venv")
    until(lambda: first not in user.keepers())
    user.run("status")
    user.open_gate()
    until(lambda: runs() == {0: 2})


@on_local
def test_a_wait_whose_installation_is_deleted_says_so(user, tmp_path):
    user.configure("keeper = false")
    job = user.submit(*RETRIED)
    shutil.copytree(Path(anybatch.__file__).parent, tmp_path / "venv/anybatch")
    waiting = user.start("wait", job, env={"PYTHONPATH": str(tmp_path / "venv")})
    until(lambda: list(user.state.glob(f"clients/* {waiting.pid} *")))
    shutil.rmtree(tmp_path / "venv/anybatch/_spool/runner")
    user.open_gate()
    assert "installation of anybatch was deleted" in waiting.communicate(timeout=120)[1]
    assert user.run("wait", job).returncode == 0


def test_a_keeper_recovers_once_a_broken_policy_is_mended(user, tmp_path, monkeypatch):
    install_policy(tmp_path / "site", GOOD_POLICY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    user.submit(*RETRIED)
    os.kill(user.keepers()[0].pid, signal.SIGKILL)
    until(lambda: not user.keepers())
    install_policy(tmp_path / "site", "raise ImportError('half installed')")
    assert "cannot work: nothing is submitted while a site policy is broken" in user.run("status").stdout
    install_policy(tmp_path / "site", GOOD_POLICY)
    user.open_gate()
    until(lambda: runs() == {0: 2})


@on_local
@pytest.mark.parametrize("works", [True, False])
def test_the_keeper_of_a_lingering_user_leaves_the_login_session(user, tmp_path, monkeypatch, works):
    then = 'while [[ $1 != -- ]]; do shift; done; shift; exec "$@"' if works else "exit 1"
    stand_in = script("bin/systemd-run", f'echo "$*" >{tmp_path}/asked; {then}')
    monkeypatch.setenv("PATH", f"{stand_in.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("LOGNAME", "somebody")
    monkeypatch.setattr(keeper, "LINGERING_USERS", tmp_path)
    (tmp_path / "somebody").touch()
    client = Client()
    client.submit(JobSpec(GATE, retries=1))
    assert client.detach() and len(user.keepers()) == 1
    assert Path("asked").read_text().startswith("--user --scope ")


def test_a_client_whose_folder_was_deleted_still_sends_jobs(user, monkeypatch):
    user.configure("keeper = false")
    job = user.submit(*RETRIED)
    user.open_gate()
    with monkeypatch.context() as patch:
        os.mkdir("gone")
        patch.chdir("gone")
        os.rmdir("../gone")
        result = user.run("wait", job)
    assert result.returncode == 0, result.stdout


@on_local
def test_ctrl_c_ends_a_loop_around_run(user):
    user.program = ["bash", "-c", 'for n in 1 2; do "$@"; done', "-", *user.program]
    loop = user.start("run", "--shell", f"touch started; {GATE}")
    user.program = user.program[4:]
    until(Path("started").exists)
    os.killpg(loop.pid, signal.SIGINT)
    _, errors = loop.communicate(timeout=120)
    assert (user.states("--all"), "Traceback" in errors) == (["cancelled"], False)
