"""A program with Hydra, as people run it."""

import dataclasses
import inspect
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hydra.core.config_store import ConfigStore
from tests.waiting import waiter

import anybatch_futures
import hydra_plugins.anybatch_launcher  # noqa: F401 (which stores the configuration)
from anybatch import Client, JobSpec, State

until = waiter(patience=240, pause=0.1)
PROGRAM = """
import os, pathlib, time
import hydra

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    if config.end == "die":
        pathlib.Path("config.yaml").write_text("{end: edited, lr: edited}")
        os.kill(os.getpid(), 9)
    if config.end == "raise":
        raise KeyError("no such layer")
    if config.end == "wait":
        pathlib.Path("rank" + os.environ["RANK"]).touch()
        time.sleep(500)
    return config.lr

main()
"""


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYBATCH_BACKEND", "local")
    Path("train.py").write_text(PROGRAM)
    Path("config.yaml").write_text("{end: well, lr: 0.1}")

    def start(*words):
        argv = [sys.executable, "train.py", "-m", "hydra/launcher=anybatch", *words]
        return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    yield start
    client = Client(remote="")
    client.cancel(client.jobs())


def test_a_trial_fails_by_itself_and_no_edit_reaches_one_that_waits(sweep):
    program = sweep("end=die,raise,well", "hydra.launcher.max_running=1", "hydra.launcher.env={A:1}")
    printed, _ = program.communicate()
    died, raised, well = jobs = Client().jobs("train")
    assert program.returncode == 1
    assert f"#0 failed: job {died.id} failed: " in printed and "#1 failed: KeyError" in printed
    assert "Traceback" not in printed and "event=" not in printed
    assert [job.wait().state for job in jobs] == [State.FAILED, State.FAILED, State.SUCCEEDED]
    assert died.group == raised.group == well.group
    result = anybatch_futures.result(well.id)
    assert (result.return_value, result.hydra_cfg.hydra.job.id) == (0.1, well.id)


def test_the_task_runs_on_every_rank_and_ctrl_c_cancels(sweep):
    program = sweep("end=wait", "hydra.launcher.ranks=2", "hydra.launcher.launcher=fork")
    until(lambda: Path("rank0").exists() and Path("rank1").exists())
    program.send_signal(signal.SIGINT)
    program.communicate()
    assert Client().get("train").wait(timeout=120).state is State.CANCELLED


def test_the_configuration_has_every_field_and_option():
    keys = set(ConfigStore.instance().load("hydra/launcher/anybatch.yaml").node)
    fields = {field.name for field in dataclasses.fields(JobSpec)} - {"command", "directives", "skip_lines"}
    options = set(inspect.signature(anybatch_futures.Executor).parameters)
    assert fields <= keys <= fields | options | {"_target_", "backend", "profile"}


def test_a_remote_is_refused(sweep, monkeypatch):
    monkeypatch.setenv("ANYBATCH_REMOTE", "nowhere.invalid")
    assert "run it on nowhere.invalid" in sweep("lr=1").communicate()[0]
