"""Hook calls from runs of the conformance kit on real servers, made again."""

import json

import pytest
from plugins.pbs.tests.helpers import RECORDINGS

from anybatch import State
from anybatch.testing import replay
from anybatch_pbs import PBS
from anybatch_pbs._qstat.job import NOT_ENDED_STATES
from anybatch_pbs._submit import command

RUNS = pytest.mark.parametrize(
    "path",
    [RECORDINGS / f"{name}-kit.jsonl" for name in ("openpbs", "openpbs-no-history", "torque")],
    ids=lambda path: path.stem,
)


@RUNS
def test_commands_and_answers_are_as_recorded(path):
    hooks = [json.loads(line)["hook"] for line in path.read_text().splitlines()]
    assert {"submit", "monitor", "cancel", "exit_info", "find", "control"} <= set(hooks)
    assert replay(path, PBS) == len(hooks)


@RUNS
def test_another_command_is_noticed(path, monkeypatch):
    qsub = command.argv
    monkeypatch.setattr(command, "argv", lambda *arguments: [*qsub(*arguments), "-V"])
    with pytest.raises(AssertionError, match="-V"):
        replay(path, PBS)


@RUNS
def test_another_reading_is_noticed(path, monkeypatch):
    monkeypatch.setitem(NOT_ENDED_STATES, "R", State.SUSPENDED)
    with pytest.raises(AssertionError, match="outcome differs"):
        replay(path, PBS)
