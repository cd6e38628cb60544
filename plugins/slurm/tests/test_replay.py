"""Hook calls on today's releases, made again with no scheduler. record.py makes the recordings."""

import json
from pathlib import Path

import pytest

from anybatch.testing import replay
from anybatch_slurm import Slurm, _states

DATA = Path(__file__).with_name("data")
# The state, code and signal that each situation's jobs must end with.
ENDINGS = {
    "ok": [("succeeded", 0, None)],
    "three": [("failed", 3, None)],
    "killed": [("failed", None, 9)],
    "unlaunched": [("failed", None, None)],
    "memory": [("failed", 3, None), ("out_of_memory", None, 9)],
    "cancelled": [("cancelled", None, 15)],
    "timeout": [("timeout", None, 15)],
    "waiting": [("cancelled", None, None)] * 4,
    "toolong": [("cancelled", None, None)],
}


@pytest.fixture(params=["24.11", "26.05"])
def rows(request):
    lines = (DATA / f"hooks-{request.param}.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert of(rows, "capabilities")[0]["result"]["version"].startswith(request.param)
    return rows


def of(rows, hook):
    return [row for row in rows if row["hook"] == hook]


def by_situation(result, *fields):
    found = {}
    for key, answer in sorted(result.items()):
        found.setdefault(key.partition("/")[0].rstrip("0"), []).append(tuple(map(answer.get, fields)))
    return found


def test_commands_and_answers_are_as_recorded(rows):
    assert replay(rows, Slurm) == len(rows)


def test_a_reader_of_only_the_old_exit_code_is_noticed(rows, monkeypatch):
    read = _states.code_and_signal
    monkeypatch.setattr(_states, "code_and_signal", lambda text: read(text if text.isdigit() else ""))
    with pytest.raises(AssertionError, match="outcome differs"):
        replay(rows, Slurm)


def test_the_controller_and_accounting_give_the_same_endings(rows):
    listed, forgotten = (row["result"] for row in of(rows, "exit_info"))
    assert by_situation(listed, "state", "exit_code", "signal") == ENDINGS
    assert by_situation(forgotten, "state", "exit_code", "signal") == ENDINGS
    assert by_situation(listed, "reason")["unlaunched"] == [("JobLaunchFailure",)]


def test_live_jobs_and_a_controller_that_is_down(rows):
    live, down = of(rows, "monitor")
    found = by_situation(live["result"], "state")
    assert found["waiting"] == [("pending",), ("held",), ("pending",), ("pending",)]
    assert (found["cancelled"], found["toolong"]) == ([("running",)], [("failed",)])
    assert down["error"]["type"] == "UnavailableError"


def test_cancel_names_the_jobs_that_have_not_ended(rows):
    (cancel,) = of(rows, "cancel")
    living = ("cancelled", "waiting", "toolong")
    ids = {h["id"].partition("_")[0] for h in cancel["args"]["handles"] if h["token"].startswith(living)}
    program, *named = cancel["calls"][-1]["argv"]
    assert (program, sorted(named)) == ("scancel", sorted(ids))


def test_refusals(rows):
    failed = (row for row in of(rows, "submit") if "error" in row)
    assert {row["args"]["batch"]["token"].rstrip("0"): row["error"]["type"] for row in failed} == {
        "nowhere": "RejectedError",
        "badflag": "RejectedError",
        "toomany": "ArrayTooLargeError",
        "drained": "QueueClosedError",
        "denied": "ConfigError",
        "down": "UnavailableError",
    }
