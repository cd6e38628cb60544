"""The command, as people use it. Each start of Snakemake costs over a second, so a test covers much."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tests.waiting import waiter

from anybatch import Client, State

until = waiter(patience=240, pause=0.1)
SAMPLE = "it's $HOME"


@pytest.fixture
def snakemake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYBATCH_BACKEND", "local")
    started = []

    def start(snakefile, *words):
        Path("Snakefile").write_text(snakefile)
        argv = [sys.executable, "-m", "snakemake", "--executor", "anybatch", "--jobs", "9", *words]
        started.append(subprocess.Popen(argv, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
    client = Client(remote="")
    client.cancel(client.jobs())


def test_a_failure_says_why_and_is_retried_by_snakemake(snakemake, monkeypatch):
    monkeypatch.setenv("TOKEN", "a secret")
    snakefile = """
rule align:
    output: "{sample}.bam"
    retries: 1
    resources: mem_mb=lambda wildcards, attempt: 300 * attempt
    shell: "echo $TOKEN; test {resources.mem_mb} = 600; touch {output:q}"
rule odd:
    output: "odd"
    resources: constraint="avx"
    shell: "touch odd"
"""
    words = shlex.split("--keep-going --envvars TOKEN --anybatch-ignore qos")
    words += ["--default-resources", "qos=high", "mem_mb_per_cpu=280"]
    _, printed = snakemake(snakefile, f"{SAMPLE}.bam", "odd", "a,b.bam", *words).communicate()
    client = Client()
    first, second = client.jobs()
    assert f"Job {first.id} ended as failed: exited with code 1" in printed
    assert f"log: {first.stdout}" in printed and "a secret" in first.stdout.read_text()
    assert "It was not submitted: the resource constraint is Slurm's" in printed
    assert Path(f"{SAMPLE}.bam").exists()
    assert client.jobs(f"align.{SAMPLE}") == [second]
    assert (second.spec.memory, second.spec.disk) == (600 * 2**20, None)  # not Snakemake's 50 GB
    assert "a secret" not in second.spec.command
    assert "cannot pass a wildcard with a comma" in printed


def test_a_retry_after_the_run_is_no_success(snakemake):
    snakemake('rule a:\n    output: "a"\n    shell: "false"\n', "--latency-wait", "1").communicate()
    (again,) = Client().retry("a")
    assert again.wait().state is State.FAILED and "run Snakemake again" in again.stdout.read_text()


def test_a_rerun_ends_what_a_killed_run_left_and_ctrl_c_cancels(snakemake):
    snakefile = """
rule slow:
    output: "done"
    shell: "echo >>starts; sleep 500"
rule later:
    input: "done"
    output: "later"
    shell: "touch later"
"""
    (starts := Path("starts")).touch()
    killed = snakemake(snakefile, "later", "--nolock", "--groups", "slow=both", "later=both")
    until(lambda: starts.read_text() == "\n")
    killed.kill()
    again = snakemake(snakefile, "--nolock", "--rerun-incomplete")
    until(lambda: starts.read_text() == "\n\n")
    client = Client()
    left, new = client.jobs()
    assert left.status().state is State.CANCELLED
    again.send_signal(signal.SIGINT)
    again.communicate()
    assert new.wait(timeout=120).state is State.CANCELLED


def test_a_remote_is_refused(snakemake, monkeypatch):
    monkeypatch.setenv("ANYBATCH_REMOTE", "nowhere.invalid")
    _, printed = snakemake('rule a:\n    output: "a"\n    shell: "touch a"\n').communicate()
    assert "run Snakemake on nowhere.invalid" in printed and not Path("a").exists()
