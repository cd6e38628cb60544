"""The oracle can fail: on made-up endings, and on real jobs that are tampered with."""

import os
import shutil
from dataclasses import replace
from unittest import mock

import pytest
from tests.faults.anywhere import SUCCEEDS
from tests.faults.oracle import Ending, Order, Run, Verdict, ending_on_workers, judge
from tests.faults.stage import Stage

FAILS = Order("job", "", [Ending("failed", 1, 3)])
WELL = Order("job", "", SUCCEEDS)
RETRIED = Order("job", "", [Ending("succeeded", 2)])
SKIPPED = Order("job", "", [Ending("skipped", 0)])
PURGED = replace(WELL, purged=True)


@pytest.mark.parametrize(
    ("order", "verdicts", "attempts", "told", "problem"),
    [
        (FAILS, [Verdict("failed", 3)], [1], ["failed"], None),
        (FAILS, [Verdict("failed", 3)], [1, 2], [], "run twice"),
        (FAILS, [Verdict("failed", 3)] * 2, [1], [], "run twice"),
        (FAILS, [], [], [], "lost"),
        (FAILS, [], [1], [], "lost"),
        (FAILS, [Verdict("failed", 3)], [], [], "lost"),
        (FAILS, [Verdict("lost")], [1], [], "wrongly judged"),
        (FAILS, [Verdict("failed", 4)], [1], [], "wrongly judged"),
        (FAILS, [Verdict("failed", 3, "did not start")], [1], [], "wrongly judged"),
        (FAILS, [Verdict("failed", 3)], [1], ["succeeded"], "wrongly judged"),
        (FAILS, [Verdict("running")], [1], [], "hung"),
        (SKIPPED, [Verdict("skipped")], [1], [], "wrongly judged"),
        (RETRIED, [Verdict("succeeded", 0)], [1, 2], [], None),
        (RETRIED, [Verdict("succeeded", 0)], [1, 1], [], "run twice"),
        (RETRIED, [Verdict("succeeded", 0)], [1, 2, 3], [], "run twice"),
        (PURGED, [Verdict("lost")], [1], [], None),
        (PURGED, [Verdict("lost")], [1, 1], [], "run twice"),
        (PURGED, [Verdict("failed", 1, "did not start")], [], [], None),
        (PURGED, [Verdict("failed", 1)], [1], [], "wrongly judged"),
        (PURGED, [Verdict("skipped")], [1], [], "wrongly judged"),
        (PURGED, [Verdict("skipped")], [], [], "lost"),
        (PURGED, [Verdict("succeeded", 0)], [], [], "lost"),
        (replace(FAILS, purged=True), [Verdict("succeeded", 0)], [1], [], "wrongly judged"),
        (replace(SKIPPED, purged=True), [Verdict("lost")], [1], [], "wrongly judged"),
        (replace(WELL, forgotten=True), [], [], [], None),
        (replace(WELL, forgotten=True), [], [1, 1], [], "run twice"),
        (replace(WELL, cleaned=True), [], [1], [], None),
        (replace(WELL, cleaned=True), [], [], [], "lost"),
        (replace(WELL, context="b"), [Verdict("succeeded", 0)], [1], [], "wrongly sent"),
    ],
)
def test_judge(order, verdicts, attempts, told, problem):
    assert judge(order, verdicts, [Run(attempt=attempt) for attempt in attempts], told) == problem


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


def test_a_job_that_retry_made_is_judged_by_itself(stage):
    label = stage.group(1, kinds={"fails": 1})
    stage.do(f"run {label}", f"retry {label}")
    assert problems(stage) == []
    file = stage.folder / "runs" / stage.orders[label][0].name
    _, again = file.read_text().splitlines(keepends=True)
    file.write_text(again * 2)
    assert problems(stage) == ["lost", "run twice"]


RETRIES = replace(WELL, fields={"retries": 1, "retry_on": ["preempted"]})
PREEMPTED = Ending("preempted")


@pytest.mark.parametrize(
    ("order", "told", "ran_on", "finished", "right"),
    [
        (WELL, [("succeeded", "hit")], {1: "hit"}, {1}, SUCCEEDS[0]),
        (WELL, [("preempted", "hit")], {1: "hit"}, set(), PREEMPTED),
        (WELL, [("preempted", "hit")], {}, set(), Ending("preempted", 0)),
        (WELL, [("succeeded", "hit")], {1: "hit"}, set(), Ending("interrupted")),
        (WELL, [("timeout", "hit")], {1: "hit"}, set(), Ending("interrupted")),
        (WELL, [("preempted", "hit")], {1: "well"}, {1}, SUCCEEDS[0]),
        (WELL, [("preempted", "well")], {}, set(), SUCCEEDS[0]),
        (RETRIES, [("preempted", "hit")], {1: "hit"}, set(), Ending("succeeded", 2, 0)),
        (
            RETRIES,
            [("preempted", "well"), ("succeeded", "well")],
            {1: "well", 2: "well"},
            {1, 2},
            SUCCEEDS[0],
        ),
    ],
)
def test_a_job_may_be_interrupted_only_as_its_worker_was(order, told, ran_on, finished, right):
    assert ending_on_workers(order, told, ran_on, finished, {"hit": "preempted"}) == right
