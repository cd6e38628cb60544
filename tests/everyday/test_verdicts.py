"""Absence proves nothing, and no failure passes unseen."""

import os
from pathlib import Path

import pytest
from core.tests.cli.helpers import GATE, until
from tests.everyday.helpers import COUNT_RUN, on_local, runs

from anybatch import Client, JobSpec, SpecError, State


def test_a_child_waits_for_every_copy_of_its_parent(user):
    client, copy = Client(), JobSpec("((ANYBATCH_INDEX))")
    jobs = client.submit_many([copy] * 3 + [JobSpec("touch ran", after=[copy])])
    assert [info.state for info in client.wait(jobs, 120)] == ["failed", "succeeded", "succeeded", "skipped"]
    assert not Path("ran").exists()
    with pytest.raises(SpecError, match="job 2 is the same JobSpec as an earlier job's parent"):
        client.submit_many([copy, JobSpec("true", after=[copy]), copy])


def test_a_retry_does_not_take_a_cleaned_parent_for_a_success(user):
    parent = user.submit("--", "false")
    user.run("wait", parent)
    child = user.submit("--after", parent, "--", "touch", "ran")
    client = Client()
    client._context.journal._db.run("UPDATE groups SET last_end_at = 0 WHERE id = ?", parent)
    assert user.run("clean", "--older-than", "1d").stdout == "removed 1 job\n"
    result = user.run("retry", child)
    assert (result.returncode, f"needs {parent} to have succeeded" in result.stderr) == (2, True)
    assert (user.states(), Path("ran").exists()) == (["skipped"], False)


@on_local
def test_a_job_that_ran_can_be_retried_without_its_cleaned_parent(user):
    client = Client()
    parent = client.submit(JobSpec("true"))
    child = client.submit(JobSpec("[ -e mended ]", after=parent))
    assert child.wait(120).state is State.FAILED
    client._context.journal._db.run("UPDATE groups SET last_end_at = 0 WHERE id = ?", parent.id)
    assert client.clean("1d") == 1
    Path("mended").touch()
    assert client.retry(child)[0].wait(120).state is State.SUCCEEDED


@on_local
def test_a_retry_does_not_drop_variables_that_were_purged(user):
    job = user.submit("--env", "A=1", "--", "false")
    user.run("wait", job)
    next(user.spool.rglob("environment.json")).unlink()
    result = user.run("retry", job)
    assert (result.returncode, "give its env again" in result.stderr) == (2, True)


def test_a_graph_whose_spool_was_purged_is_not_skipped(user):
    client, parent = Client(), JobSpec(COUNT_RUN)
    client.submit_many([parent, JobSpec(COUNT_RUN, after=parent)])
    until(
        lambda: (
            [" ok ." in claim.read_text() for claim in user.spool.glob("groups/*/*/*/*/0/0")] == [True] * 2
        )
    )
    for path in user.spool.rglob("*"):
        if path.is_file():
            path.unlink()
    assert user.run("wait", "last").returncode == 1
    assert (user.states(), runs()) == (["lost", "lost"], {0: 1, 1: 1})


def test_wait_all_reports_a_failure_until_somebody_has_seen_it(user):
    def fail_unseen():
        job = user.submit("--retries", "1", "--shell", f"{GATE}; false")
        user.open_gate()
        until(lambda: not user.keepers())
        Path("gate").unlink()
        return job

    job = fail_unseen()
    first, second = user.run("wait", "--all"), user.run("wait", "--all")
    assert (first.returncode, job in first.stdout, second.returncode) == (1, True, 0)
    job = fail_unseen()
    user.run("status", "--state", "running")
    assert Client().overview().with_unshown_ends()
    user.run("status", job)
    assert user.run("wait", "--all").returncode == 0


@on_local
def test_a_cancel_of_ones_own_is_no_news(user):
    user.run("cancel", user.submit("--shell", GATE))
    until(lambda: Client().poll() or not Client().overview().has_work_here())
    assert user.run("wait", "--all").returncode == 0


@pytest.mark.parametrize(
    "flags",
    [
        ["--stdin", "f", "--stdout", "f"],
        ["--stdin", "./f", "--stderr", "link"],
        ["--inputs", "f", "--stdout", "hard"],
    ],
)
def test_a_stream_may_not_empty_an_input(user, flags):
    Path("f").write_text("data\n")
    os.symlink("f", "link")
    os.link("f", "hard")
    result = user.run("run", *flags, "--", "cat")
    assert (result.returncode, "would empty it" in result.stderr) == (2, True)
    assert Path("f").read_text() == "data\n"


@on_local
def test_the_null_device_may_be_both(user):
    assert user.run("run", "--stdin", os.devnull, "--stdout", os.devnull, "--", "cat").returncode == 0


@pytest.mark.parametrize(
    "flags",
    [
        ("--stdin", "/dev/stdin"),
        ("--stdin", "/dev/fd/63"),
        ("--stdout", "/dev/stdout"),
        ("--stdout", "/dev/tty"),
        ("--stderr", "/proc/self/fd/1"),
    ],
)
@on_local
def test_a_stream_of_the_submitters_own_is_refused(user, flags):
    result = user.run("run", *flags, "--", "cat")
    assert (result.returncode, "a job cannot reach it" in result.stderr) == (2, True)


def test_a_name_keeps_a_failure_that_only_the_keeper_has_seen(user):
    failed = user.submit("--name", "align", "--retries", "1", "--shell", f"{GATE}; false")
    user.open_gate()
    until(lambda: not user.keepers())
    user.submit("--name", "align", "--", "true")
    assert user.run("run", "--after", "align", "--", "true").returncode == 125
    first, second = user.run("wait", "align"), user.run("wait", "align")
    assert (first.returncode, failed in first.stdout, second.returncode) == (1, True, 1)
    user.submit("--name", "align", "--", "true")  # by somebody who knows of that failure
    assert user.run("wait", "align").returncode == 0
