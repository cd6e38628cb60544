"""A whole campaign on a Slurm of its own, which limits submitted jobs.

ANYBATCH_TEST_FARM_SAMPLES=1000 gives the full size, with a limit of 100 jobs.
"""

import os
import subprocess

import pytest
from plugins.farm.tests.helpers import farm, start, states, until, words
from testbeds import Testbed

SAMPLES = int(os.environ.get("ANYBATCH_TEST_FARM_SAMPLES", "20"))
LIMIT = min(100, SAMPLES // 2)
STEPS = """
[trim]
cmd = "echo trim-{sample} >> ran && touch {sample}.trim"
[align]
cmd = "echo align-{sample} >> ran && mv {sample}.trim {sample}.bam"
after = "trim"
[call]
cmd = "echo call-{sample} >> ran && rm {sample}.bam"
after = "align"
"""


def _limited():
    """Whether Slurm refuses one job more than the limit."""
    ran = subprocess.run(["sbatch", "--test-only", f"--array=0-{LIMIT}", "--wrap=true"], capture_output=True)
    return b"MaxSubmit" in ran.stderr


@pytest.mark.scheduler("slurm")
@pytest.mark.timeout(600 + 3 * SAMPLES)
def test_killed_and_resumed_twice_under_a_submit_limit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = [f"{number:04}" for number in range(SAMPLES)]
    (tmp_path / "samples.csv").write_text("\n".join(["sample", *samples]))
    (tmp_path / "steps.toml").write_text(STEPS)
    args = ["samples.csv", "--steps", "steps.toml", "--memory", "100M"]
    with Testbed("slurm", EXTRA_CONF="AccountingStorageEnforce=limits,qos"):
        subprocess.run(
            ["sacctmgr", "-i", "modify", "qos", "normal", "set", f"MaxSubmitJobsPerUser={LIMIT}"], check=True
        )
        until(_limited)
        for flags, progress in (([], SAMPLES // 2), (["--resume"], 3 * SAMPLES // 2)):
            with start(*args, *flags, "-o", "results", "-l", "log", backend="slurm") as client:
                until(lambda n=progress: len(words(tmp_path / "ran")) >= n or client.poll(), 300 + SAMPLES)
                client.kill()
                assert client.wait() == -9, client.stderr.read()
        assert len(words(tmp_path / "ran")) < 3 * SAMPLES
        last = farm(*args, "--resume", backend="slurm")
    assert (last.returncode, states(last.stdout)) == (0, ["succeeded"] * 3 * SAMPLES)
    assert words(tmp_path / "ran") == [
        f"{step}-{name}" for step in ("align", "call", "trim") for name in samples
    ]
