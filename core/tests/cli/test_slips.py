"""What a newcomer mistypes or overlooks is said at once, and not after a wait in the queue."""

from pathlib import Path

import pytest

from anybatch import Client, JobSpec


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("typed", ["algin.sbatch", "./algin.sbatch"])
def test_a_misspelt_script_is_not_submitted(cli, typed):
    Path("align.sbatch").write_text("#!/bin/bash\n")
    done = cli("submit", typed)
    assert done.status == 2 and "did you mean 'align.sbatch'" in done.err
    assert not Client().jobs()


def test_a_parent_may_yet_write_the_script(cli):
    cli("submit", "--name=write", "--shell", "printf '#!/bin/sh\necho made' >made.sh; chmod +x made.sh")
    assert cli("run", "--after=write", "./made.sh").out == "made\n"


def test_a_dry_run_after_the_program_runs_nothing(cli):
    assert cli("submit", "echo", "--dry-run").status == 2
    assert not Client().jobs()
    assert cli("run", "--", "echo", "--dry-run").out == "--dry-run\n"


def test_retry_says_what_stays_skipped(cli):
    client = Client()
    align = client.submit(JobSpec("test -e fixed", name="align"))
    merge = client.submit(JobSpec("true", name="merge", after=align))
    merge.wait(60)
    client.submit(JobSpec("true", name="plot", after=merge))
    client.submit(JobSpec("true", after=client.submit(JobSpec("false")))).wait(60)

    assert "is skipped again: it did not run, because" in cli("retry", "merge").err
    Path("fixed").touch()
    advice = cli("retry", "align").err.splitlines()[-1]
    assert "still skipped (plot, merge)" in advice
    assert cli(*advice.split("`")[1].split()[1:]).status == 0
    assert cli("wait", "plot").status == 0


def test_info_ties_an_earlier_attempt_to_the_schedulers_id(cli):
    job = Client().submit(JobSpec("test $ANYBATCH_ATTEMPT = 2", retries=1))
    job.wait(60)
    first = job.attempts()[0].native_id
    (line,) = [line for line in cli("info", first).out.splitlines() if line.startswith("attempt 1")]
    assert "failed" in line and line.endswith(f"(native_id {first})")


def test_a_short_option_after_a_script_is_warned_of(cli):
    Path("job.sh").write_text("#!/bin/bash\n")
    assert "-q follows the program" in cli("run", "job.sh", "-q", "short").err
    assert cli("run", "bash", "-c", "true").err == ""


def test_the_log_of_an_earlier_try_names_the_latest(cli):
    job = Client().submit(JobSpec("false"))
    job.wait(60)
    new = cli("retry", job.id).out.strip()
    assert f"has a later try: anybatch logs {new}" in cli("logs", job.id).err
