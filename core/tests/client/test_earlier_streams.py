"""A new try keeps the files that the failed job named as its streams."""

import os
import tempfile
from pathlib import Path

import pytest
from core.tests.spool.test_both_runners import run_side_by_side

from anybatch import JobSpec, RejectedError

FAILS = "echo $ANYBATCH_JOB_ID $ANYBATCH_ATTEMPT | tee /dev/stderr; false"


@pytest.fixture(params=["here", "/dev/shm"])
def folder(request):
    """The second holds plain files, though it lies among the devices."""
    if request.param == "here":
        yield os.getcwd()
    elif os.path.isdir(request.param):
        with tempfile.TemporaryDirectory(dir=request.param) as made:
            yield made
    else:
        pytest.skip(f"there is no {request.param}")


@pytest.mark.parametrize("options", [{}, {"workers": 1}], ids=["script", "worker"])
def test_each_attempt_of_each_try_keeps_its_own_output(sim, client, folder, options):
    spec = JobSpec(FAILS, cwd=folder, stdout="out", stderr="err", retries=1, retry_on=["failed"])
    tries = client.submit_many([spec], **options)
    run_side_by_side(sim, client, tries)
    for _ in range(2):
        tries += client.retry(tries[-1:])
        run_side_by_side(sim, client, tries[-1:])
    for job in tries:
        written = [path.read_text() for each in job.attempts() for path in (each.stdout, each.stderr)]
        assert written == [f"{job.id} {number}\n" for number in (1, 1, 2, 2)]
    assert [job.stdout.name for job in tries] == [f"out.{tries[0].id}", f"out.{tries[1].id}", "out"]


def test_a_file_that_the_new_try_does_not_write_stays(sim, client):
    job = client.submit(JobSpec(FAILS, stdout="{id}.out", stderr=os.devnull))
    sim.drive(client, [job])
    client.retry([job])
    assert os.listdir() == [job.stdout.name] == [f"{job.id}.out"]


def test_a_refused_try_moves_nothing(sim, client):
    job = client.submit(JobSpec(FAILS, stdout="out"))
    sim.drive(client, [job])
    sim.before_submit = RejectedError("no such account")
    with pytest.raises(RejectedError):
        client.retry([job])
    assert os.listdir() == ["out"] and job.stdout == Path("out").absolute()
