"""`--workers` on the shared Slurm. ANYBATCH_TEST_FARM_COMMANDS=5000 gives the full size."""

import os

import pytest
from plugins.farm.tests.helpers import farm, items, words, write_jobs

from anybatch import Client

COMMANDS = int(os.environ.get("ANYBATCH_TEST_FARM_COMMANDS", "200"))


@pytest.mark.scheduler("slurm")
def test_many_commands_in_one_submission(tmp_path):
    pytest.importorskip("anybatch_dask")
    # A command has its own index, and nothing of the workers' array.
    command = "echo $SLURM_ARRAY_TASK_ID$SLURM_ARRAY_TASK_COUNT >> ran"
    jobs = [{"cmd": command, "host": "n2" if n % 50 == 0 else None} for n in range(COMMANDS)]
    write_jobs(tmp_path / "jobs", [*jobs, {"cmd": "true", "host": "n1"}])
    flags = ["--workers", "2", "--hosts", "n2", "--listen", "127.0.0.1", "--verbose"]
    done = farm("jobs", *flags, backend="slurm", cwd=tmp_path)
    *results, misplaced = (item["result"] for item in items(done.stdout))
    assert [(result["state"], result["host"]) for result in results] == [("succeeded", "n2")] * COMMANDS
    assert "no worker is on n1" in misplaced["error"]
    assert words(tmp_path / "ran") == sorted(map(str, range(COMMANDS)))
    assert sum("sbatch " in line and "--version" not in line for line in done.stderr.splitlines()) == 1
    workers = Client("slurm").jobs("farm-worker")
    assert [job.status().state.ended for job in workers] == [True, True]
