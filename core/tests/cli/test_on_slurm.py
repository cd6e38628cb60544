"""A site's rules and doctor's findings, on a real scheduler."""

import shutil
import subprocess
from pathlib import Path

import pytest
from plugins.slurm.tests.helpers import stop_daemon
from testbeds import Testbed

from anybatch import Client
from anybatch.testing import replay
from anybatch_slurm import Slurm

pytestmark = pytest.mark.scheduler("slurm")


@pytest.fixture(autouse=True)
def _slurm(cli, monkeypatch):
    monkeypatch.setenv("ANYBATCH_BACKEND", "slurm")


def test_a_sites_rules_for_sbatch(cli, configure, tmp_path):
    (wrapper := tmp_path / "site sbatch").write_text(
        f'#!/bin/sh\necho "$*" >> calls\nexec {shutil.which("sbatch")} "$@"'
    )
    wrapper.chmod(0o755)
    configure(
        f'[scheduler.commands.sbatch]\npath = "{wrapper}"\n'
        'extra_flags = ["--partition=short"]\nforbidden_flags = ["--mem", "--exclusive"]'
    )
    for words, flag in ((["-m", "50M"], "--mem"), (["--native=--exclusive"], "--exclusive")):
        result = cli("submit", *words, "true")
        assert (result.status, f"this site forbids sbatch {flag}" in result.err) == (2, True)
    assert Client().jobs() == []
    assert "--partition=short" in cli("submit", "--dry-run", "true").out
    assert cli("run", "-t", "1m", "printenv", "SLURM_JOB_PARTITION").out == "short\n"
    assert Path("calls").read_text().count("--job-name") == 1


def test_an_unknown_queue_is_refused_in_slurms_words(cli):
    result = cli("submit", "-q", "nowhere", "true")
    assert (result.status, "nvalid partition" in result.err, Client().jobs()) == (2, True, [])


def test_doctor_records_what_the_kit_replays(cli, monkeypatch):
    monkeypatch.setenv("SOME_VARIABLE", "hunter2")
    result = cli("doctor", "--record", "calls.jsonl")
    version = subprocess.run(["sbatch", "--version"], capture_output=True, text=True).stdout.split()[-1]
    assert (result.status, f"slurm {version}" in result.out) == (0, True)
    assert "sbatch" in Path("calls.jsonl").read_text()
    assert "hunter2" not in Path("calls.jsonl").read_text()
    assert replay("calls.jsonl", Slurm) >= 2


def test_doctor_names_a_spool_that_the_node_cannot_see(cli, configure, monkeypatch):
    configure('[scheduler]\ngrace = "1s"\npoll_interval = "2s"')
    monkeypatch.setenv("ANYBATCH_SPOOL_DIR", "/proc/self/cwd/spool")  # another folder to each process
    result = cli("doctor")
    assert (result.status, "cannot see the spool" in result.out) == (1, True)


def test_doctor_names_a_controller_that_is_down(cli):
    with Testbed("slurm", ACCOUNTING="0", EXTRA_CONF="MessageTimeout=2") as bed:
        stop_daemon(bed, "slurmctld")
        result = cli("doctor")
    assert (result.status, "slurm cannot be reached" in result.out) == (3, True)
    assert "fix: start the scheduler's controller" in result.out
