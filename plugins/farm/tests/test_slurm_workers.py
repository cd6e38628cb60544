"""`--workers` on the shared Slurm."""

import pytest
from plugins.farm.tests.helpers import farm, items, words, write_jobs

COMMANDS = 60


@pytest.mark.scheduler("slurm")
def test_many_commands_in_one_submission(tmp_path):
    command = "echo $SLURM_ARRAY_TASK_ID >> ran"  # its own index, not its worker's
    jobs = [{"cmd": command, "host": "n2" if n % 50 == 0 else None} for n in range(COMMANDS)]
    unfit = [{"cmd": "true", "host": "n1"}, {"cmd": "true", "queue": "other"}]
    write_jobs(tmp_path / "jobs", [*jobs, *unfit])
    flags = ["--workers", "2", "--hosts", "n2", "--time", "5m", "--verbose"]
    done = farm("jobs", *flags, backend="slurm", cwd=tmp_path)
    *results, misplaced, queued = (item["result"] for item in items(done.stdout))
    assert [(result["state"], result["host"]) for result in results] == [("succeeded", "n2")] * COMMANDS
    assert "no worker is on n1" in misplaced["error"]
    assert "all workers have one queue" in queued["error"]
    assert len({result["engine_id"] for result in results}) <= 2
    assert words(tmp_path / "ran") == sorted(map(str, range(COMMANDS)))
    assert sum("sbatch " in line and "--version" not in line for line in done.stderr.splitlines()) == 1
