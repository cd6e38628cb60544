"""A declared output counts only if this job wrote it."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from core.tests.spool.test_script import run, started

from anybatch import JobSpec, State


@pytest.fixture(autouse=True)
def old_files(sim):
    Path("folder/deep").mkdir(parents=True)
    for name in ("file", "source", "folder/deep/file"):
        Path(name).write_text("old")
        os.utime(name, (1e9, 1e9))
    Path("link").symlink_to("file")
    Path("linked").symlink_to("folder")
    Path("null").symlink_to(os.devnull)


@pytest.mark.parametrize("output", ["file", "folder", "link", "linked"])
def test_an_old_output_fails_the_job_and_is_kept(sim, client, output):
    _, info = run(sim, client, "cat file folder/deep/file; mkdir -p folder; touch other", outputs=[output])
    assert info.state is State.FAILED
    assert f"without writing its output {output!r} (the one there is from before the job" in info.reason
    assert Path("file").read_text() == Path("folder/deep/file").read_text() == "old"


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("printf old >file", {"outputs": ["file"]}),
        ("cp -p source file", {"outputs": ["file"]}),
        ("tar cf - folder >all.tar && tar xf all.tar", {"outputs": ["folder", "folder/deep/file"]}),
        ("mv source file", {"outputs": ["file"]}),
        ("touch folder", {"outputs": ["folder"]}),
        ("cp -p source folder/deep/file", {"outputs": ["folder", "linked"]}),
        ("echo new >link", {"outputs": ["link"]}),
        ("ln -sf file link", {"outputs": ["link"]}),
        ("echo more >>file", {"inputs": ["file"], "outputs": ["file"]}),
        ("true", {"stdout": "file", "outputs": ["file"]}),
        ("echo >null", {"outputs": ["null"]}),
        ("echo >'new/-a b/c'; mkdir made", {"outputs": ["new/-a b/c", "made"]}),
    ],
)
def test_an_output_that_the_command_wrote_counts(sim, client, command, fields):
    assert run(sim, client, command, **fields)[1].state is State.SUCCEEDED


def test_a_file_system_with_whole_seconds_shows_a_quick_rewrite(sim, client):
    Path("bin").mkdir()
    Path("bin/ls").write_text(f"#!/bin/sh\n{shutil.which('ls')} \"$@\" | sed 's/\\.[0-9]*/.000000000/'\n")
    Path("bin/ls").chmod(0o700)
    job = client.submit(JobSpec("printf new >file", outputs=["file"]))
    Path("file").write_text("old")
    sim.run(sim.of(job), PATH=f"{Path('bin').resolve()}:{os.defpath}")
    assert job.wait(60).state is State.SUCCEEDED


def test_the_job_before_it_in_a_pack_is_an_earlier_run(sim, client):
    specs = [JobSpec(command, outputs=["new"]) for command in ("echo >new", "true", "echo >new")]
    ends = sim.drive(client, client.submit_many(specs, pack=3))
    assert [info.state for info in ends] == [State.SUCCEEDED, State.FAILED, State.SUCCEEDED]


@pytest.mark.parametrize("fields", [{}, {"restartable": True}])
def test_what_a_failed_attempt_left_is_not_the_retrys(sim, client, fields):
    command = "[ -e new ] || { echo half >new; exit 1; }"
    _, info = run(sim, client, command, outputs=["new"], retries=1, **fields)
    assert (info.state, info.exit_code) == (State.FAILED, 0)


CARRIES_ON = "[ -e first ] || { touch first; sh -c 'touch ready; exec sleep 600'; exit; }; touch second"


@pytest.mark.parametrize(("also", "state"), [([], State.SUCCEEDED), (["file"], State.FAILED)])
def test_a_restartable_job_keeps_what_its_first_run_wrote(sim, client, also, state):
    job, element = started(sim, client, CARRIES_ON, outputs=["first", "second", *also], restartable=True)
    sim.kill(element, number=signal.SIGKILL)
    sim.run(element)
    assert job.wait(60).state is state


def test_a_retry_after_a_warning_keeps_what_the_attempt_before_wrote(sim, client):
    fields = {"time": "1h", "warn_before": "59m58s", "retries": 1}
    job, _ = run(sim, client, CARRIES_ON, outputs=["first", "second"], **fields)
    assert [attempt.info.state for attempt in job.attempts()] == [State.TIMEOUT, State.SUCCEEDED]
