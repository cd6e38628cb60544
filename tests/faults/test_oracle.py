"""The oracle can fail: on made-up endings, and on real jobs that are tampered with."""

import os
import shutil
from unittest import mock

import pytest
from tests.faults.anywhere import SUCCEEDS
from tests.faults.oracle import Ending, Verdict, judge
from tests.faults.stage import Stage

FAILS = [Ending("failed", 1, 3)]


@pytest.mark.parametrize(
    ("endings", "verdicts", "runs", "told", "problem"),
    [
        (FAILS, [Verdict("failed", 3)], 1, ["failed"], None),
        (FAILS, [Verdict("failed", 3)], 2, [], "run twice"),
        (FAILS, [Verdict("failed", 3)] * 2, 1, [], "run twice"),
        (FAILS, [], 0, [], "lost"),
        (FAILS, [Verdict("failed", 3)], 0, [], "lost"),
        (FAILS, [Verdict("lost")], 1, [], "wrongly judged"),
        (FAILS, [Verdict("failed", 4)], 1, [], "wrongly judged"),
        (FAILS, [Verdict("failed", 3)], 1, ["succeeded"], "wrongly judged"),
        (FAILS, [Verdict("running")], 1, [], "hung"),
        ([Ending("skipped", 0)], [Verdict("skipped")], 1, [], "wrongly judged"),
        ([Ending("succeeded", 2)], [Verdict("succeeded", 0)], 2, [], None),
        ([Ending("succeeded", 2)], [Verdict("succeeded", 0)], 3, [], "run twice"),
    ],
)
def test_judge(endings, verdicts, runs, told, problem):
    assert judge(endings, verdicts, runs, told) == problem


@pytest.fixture
def stage(tmp_path):
    with mock.patch.dict(os.environ):
        stage = Stage(tmp_path, "local", 1, quick=True, seconds=180)
        yield stage
        stage.close()


def problems(stage):
    return [problem for problem, _ in stage.tally(stage.verdicts())["problems"]]


def test_a_forgotten_journal_makes_jobs_run_twice(stage):
    label = stage.group(2, endings=SUCCEEDS)
    stage.do(f"submit {label}", f"wait {label}")
    assert problems(stage) == []
    (stage.folder / "state/journal.sqlite").unlink()
    assert problems(stage) == ["lost"] * 2
    stage.do(f"submit {label}", f"wait {label}")
    assert problems(stage) == ["run twice"] * 2


def test_a_forged_record_makes_a_wrong_verdict(stage):
    stage.submit(label := stage.group(1, gate=stage.gate(), kinds={"fails": 1}))
    stage.started(label)
    assert problems(stage) == ["hung"]
    (claim,) = stage.folder.glob("spool/groups/*/*/??/*/0/0")
    claim.write_text(claim.read_text() + "end 0 1 ok .\n")
    stage.wait()
    assert problems(stage) == ["wrongly judged"]


def test_a_job_that_never_ran_is_lost(stage):
    shutil.rmtree(stage.folder / "runs")
    stage.submit(stage.group(1, endings=SUCCEEDS))
    stage.wait()
    assert problems(stage) == ["lost"]
