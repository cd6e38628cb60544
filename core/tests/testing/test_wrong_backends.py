"""The kit passes a right backend, and tells the author of each wrong one what to change."""

import inspect
import os
import re
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from core.tests.testing import toys

ROOT = Path(__file__).parents[3]
MISTAKES = {
    "MissingIsSuccess": ("unknown_job_is_left_out", "absence is not success"),
    "OutageIsEmpty": ("outage_is_not_an_empty_queue", r"raise reply\.unavailable\(\)"),
    "OffByOne": ("array_elements_match_their_ids", r"Make TOY_INDEX run from .* \(1\) to 3"),
    "SwapsElements": ("array_elements_match_their_ids", "return the ids in that order"),
    "SwapsAnswers": ("ids_keep_their_own_ends", "by id, never by position"),
    "IgnoresCpus": ("no_resource_is_dropped", r"Pass batch\.resources\.cpus to the scheduler"),
    "FailsOnEndedJob": ("ended_job_is_no_error", "check=False"),
    "CancelsTheArray": ("cancel_stops_only_its_jobs", "never a whole array"),
    "OneAtATime": ("jobs_are_asked_about_in_bulk", "6 commands for 6 jobs. Ask about all of them"),
    "TrustsIds": ("reused_id_is_a_stranger", r"compare it with Handle\.token"),
    "SubmitsAgain": ("unanswered_submit_is_not_repeated", "Leave retries to the core"),
    "KeepsState": ("live_job_is_listed", "keep no state"),
    "NeverCancels": ("cancel_removes_a_waiting_job", "cancel must also remove"),
    "SwallowsAFailedStop": ("failed_cancel_is_not_called_done", r"kill [\d.]+` failed, and cancel returned"),
    "ReturnsOneId": ("script_runs_once", "return a list of ids"),
    "ArraysIgnoreOneParent": (
        "order_is_kept",
        r"(?s)(\d+\.1) started early, with Batch.size=2.*The check's jobs:.*: running\n.*\1 \(element 0 of",
    ),
}
PATIENCE = {"NeverCancels": 2, "SwallowsAFailedStop": 10}  # these fail only when it runs out


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """Runs Python in a folder with no conftest, where the toys are installed."""
    folder = tmp_path_factory.mktemp("outside")
    (info := folder / "toys-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: toys\nVersion: 1\n")
    points = [f"{name} = {toys.__name__}:{name}" for name in ("Right", "AvoidsTheShell", *MISTAKES)]
    (info / "entry_points.txt").write_text("\n".join(["[anybatch.backends]", *points]))

    def run(*words, **variables):
        variables |= {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        argv = [sys.executable, "-m", *words]
        return subprocess.run(argv, cwd=folder, env=os.environ | variables, capture_output=True, text=True)

    run.folder = folder
    return run


@pytest.fixture(scope="module")
def failures(outside):
    classes = [
        f"class Test{name}(BackendSuite):\n    backend = {name!r}\n    patience = {PATIENCE.get(name, 60)}\n"
        for name in MISTAKES
    ]
    (outside.folder / "test_it.py").write_text(
        "\n".join(["from anybatch.testing import BackendSuite", *classes])
    )
    chosen = [f"test_it.py::Test{name}::test_hooks_{check}" for name, (check, _) in MISTAKES.items()]
    outside("pytest", "--junit-xml=results.xml", "--basetemp=temp", *chosen)
    cases = ET.parse(outside.folder / "results.xml").iter("testcase")
    return {case.get("classname").removeprefix("test_it.Test"): case.findtext("failure") for case in cases}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_caught_with_its_remedy(failures, name):
    assert re.search(MISTAKES[name][1], failures[name] or "the check passed")


def test_every_toy_is_tried():
    assert {name for name, _ in inspect.getmembers(toys, inspect.isclass) if issubclass(_, toys.Right)} == {
        "Right",
        "AvoidsTheShell",
        *MISTAKES,
    }


def test_a_site_runs_the_kit_with_one_command(outside, tmp_path):
    done = outside("anybatch.testing", "Right", "--folder", str(tmp_path), "-k", "hooks or exit_0")
    assert done.returncode == 0, done.stdout
    assert "17 passed" in done.stdout
    assert "test_hooks_order_is_kept: Capabilities.ordering is false" in done.stdout
    assert not list(tmp_path.iterdir())


def test_a_check_that_cannot_be_made_is_skipped_with_the_reason(outside, tmp_path):
    done = outside(
        "anybatch.testing", "AvoidsTheShell", "--folder", str(tmp_path), "-k", "outage or unanswered or bulk"
    )
    assert "3 skipped" in done.stdout and "passed" not in done.stdout
    assert done.stdout.count("runs no command through the Shell") == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["Rigth"], "did you mean 'Right'"),
        (["Right", "--poll-interval", "soon"], "poll_interval"),
        (["Right", "--folder", "missing"], "does not exist"),
    ],
)
def test_bad_input_to_the_command(outside, words, message):
    done = outside("anybatch.testing", *words)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
