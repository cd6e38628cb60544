"""The commands, through a real sshd in front of Slurm."""

import json
import os
import signal
from pathlib import Path

import pytest
from plugins.remote.tests.helpers import Terminal, anybatch, start, submit, write

pytestmark = pytest.mark.scheduler("slurm")


def state_of(id):
    return json.loads(anybatch("status", id, "--json").stdout)


def test_a_first_job_runs_as_after_a_login_on_a_cluster_that_has_nothing(login, monkeypatch):
    assert login.run(f"ls {__file__} {os.getcwd()}; command -v anybatch; python3 -m anybatch || true") == ""
    monkeypatch.delenv("ANYBATCH_REMOTE")
    monkeypatch.setenv("ON_THE_LAPTOP", "a secret")
    monkeypatch.setenv("SENT", "it's $sent")
    line = 'id -un; echo "$SITE_LOGIN,$ON_THE_LAPTOP,$PYTHONPATH,$SENT,${SLURM_JOB_ID:+slurm}"'
    line += "; echo e >&2; exit 7"
    done = anybatch("run", "--remote", "cluster", "--env", "SENT", "--shell", line, status=7)
    assert done.stdout == "nobody\nyes,,,it's $sent,slurm\n"
    assert done.stderr.startswith("e\n")


def test_run_shows_output_at_once_and_ctrl_c_cancels(login, gate):
    with Terminal(
        "run", "--name", "stopped", "--shell", f"printf 'so\\033[2J far\\n'; {gate.wait}"
    ) as terminal:
        terminal.expect("so\\x1b[2J far")
        terminal.type("\x03")
        assert terminal.status() != 0
    assert "cancelled" in terminal.shown
    assert state_of("stopped")["state"] == "cancelled"


def test_losing_the_terminal_leaves_the_job_to_be_followed_and_watched(login, gate):
    running = start("run", "--name", "left", "--shell", f"echo first; {gate.wait}; echo second")
    assert running.stdout.readline() == "first\n"
    running.send_signal(signal.SIGHUP)
    assert running.wait() == 128 + signal.SIGHUP
    following = start("logs", "-f", "left")
    assert following.stdout.readline() == "first\n"
    with Terminal("status", "--watch", "left") as terminal:
        terminal.expect("running")
        gate.open()
        assert terminal.status() == 0
    assert "succeeded" in terminal.shown
    assert following.communicate()[0] == "second\n"


def test_a_job_script_runs_as_its_directives_ask(login):
    write({"../jobs/a.sbatch": "#!/bin/bash\n#SBATCH -a 4-5 -t 2\necho $SLURM_ARRAY_TASK_ID $1\n"})
    assert "--array=4-5" in anybatch("submit", "--dry-run", "../jobs/a.sbatch").stdout
    id = submit("../jobs/a.sbatch", "a b")
    assert "2 succeeded" in anybatch("wait", id).stdout
    assert anybatch("logs", f"{id}.5").stdout == "5 a b\n"


def test_a_waiting_job_is_held_updated_released_and_cancelled(login):
    id = submit("--queue", "closed", "--", "true")
    anybatch("hold", id)
    anybatch("update", id, "--time", "7m")
    shown = anybatch("info", id).stdout
    assert "held" in shown and "time 7m" in shown
    anybatch("release", id)
    anybatch("wait", id, "--timeout", "0", status=3)
    anybatch("cancel", id)
    assert "cancelled" in anybatch("wait", id, status=1).stdout
    assert "no job has the id" in anybatch("wait", "nothing", status=2).stderr


def test_retry_takes_the_script_as_it_is_now(login):
    write({"train.py": "raise SystemExit(3)"})
    anybatch("run", "--outputs", "model", "--", "python3", "train.py", status=3)
    write({"train.py": "open('model', 'w').write('mended')"})
    anybatch("retry", "last")
    anybatch("wait", "--all", status=0)
    assert Path("model").read_text() == "mended"


def test_retry_changes_no_file_beneath_an_open_job(login, gate):
    write({"job.sh": f"[ $ANYBATCH_INDEX = 2 ] && {gate.wait}"})
    id = submit("--array", "1-2", "--", "bash", "job.sh")
    anybatch("wait", f"{id}.1", status=1)
    write({"job.sh": "true"})
    assert "job.sh has changed" in anybatch("retry", id, status=2).stderr


def test_a_farm_reads_stdin_and_report_writes_its_page_here(login, tmp_path):
    id = json.loads(anybatch("farm", input="echo piped\n").stdout)["result"]["id"]
    assert "1 succeeded" in anybatch("report", id, "--html", tmp_path / "page.html").stdout
    assert id in (tmp_path / "page.html").read_text()


def test_a_profile_names_the_remote_and_its_settings_apply_there(login, monkeypatch):
    monkeypatch.delenv("ANYBATCH_REMOTE")
    settings = """backend = "local"
        [profiles.far]
        remote = "cluster"
        spool_dir = "$HOME/$SITE_LOGIN"
        defaults = { queue = "short", inputs = ["."] }
    """
    write({f"{os.environ['XDG_CONFIG_HOME']}/anybatch/config.toml": settings, "data": "here\n"})
    shown = anybatch("run", "-p", "far", "--shell", "cat data; echo $SLURM_JOB_PARTITION $PWD").stdout
    assert shown.startswith(f"here\nshort {login.home}/yes/")
    assert f"{login.home}/yes" in anybatch("doctor", "-p", "far").stdout
    assert anybatch("run", "--shell", "echo $PWD").stdout == f"{os.getcwd()}\n"
