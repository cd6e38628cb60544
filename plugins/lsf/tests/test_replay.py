"""Hook calls recorded on real clusters: the same commands must go out, and mean the same.

`*-kit` are from `test_cluster.py`, less some calls that repeat others. `volclava-faults` met a limit on
pending jobs, a suspension, a `bkill` from outside, a forgotten job and a master that was down.
"""

import json

import pytest
from plugins.lsf.tests.helpers import RECORDINGS

from anybatch.testing import replay
from anybatch_lsf import LSF, bsub, states


@pytest.mark.parametrize("name", ["volclava-kit", "openlava-kit", "volclava-faults"])
def test_a_recorded_run(name):
    path = RECORDINGS / f"{name}.jsonl"
    hooks = [json.loads(line)["hook"] for line in path.read_text().splitlines()]
    assert {"submit", "monitor", "cancel", "exit_info", "find"} <= set(hooks)
    assert replay(path, LSF) == len(hooks)


def test_a_changed_command_fails_the_replay(monkeypatch):
    monkeypatch.setattr(bsub, "_ended", lambda job, site, array: f"ended({job})")
    with pytest.raises(AssertionError, match="unexpected command"):
        replay(RECORDINGS / "volclava-kit.jsonl", LSF)


def test_a_changed_reading_fails_the_replay(monkeypatch):
    monkeypatch.delitem(states._LIVE, "USUSP")
    with pytest.raises(AssertionError, match="the outcome differs"):
        replay(RECORDINGS / "volclava-faults.jsonl", LSF)
