"""Hook calls recorded on real clusters: the same commands must go out, and mean the same.

`*-kit` are from the kit and `test_real.py`, less calls that repeat others. `volclava-faults` met a limit
on pending jobs, a suspension, a `bkill` from outside, a forgotten job and a master that was down.
"""

import json

import pytest
from plugins.lsf.tests.helpers import RECORDINGS

from anybatch.testing import replay
from anybatch_lsf import LSF
from anybatch_lsf._status import states
from anybatch_lsf._submit import dependencies


def calls(name):
    rows = [json.loads(line) for line in (RECORDINGS / f"{name}.jsonl").read_text().splitlines()]
    if name == "openlava-kit":  # one call sent a priority below the cluster's range, which is now refused
        return [row for row in rows if row["args"].get("value") != -500]
    return rows


@pytest.mark.parametrize("name", ["volclava-kit", "openlava-kit", "volclava-faults"])
def test_a_recorded_run(name):
    rows = calls(name)
    hooks = [row["hook"] for row in rows]
    assert {"submit", "monitor", "cancel", "exit_info", "find"} <= set(hooks)
    assert replay(rows, LSF) == len(hooks)


def test_a_changed_command_fails_the_replay(monkeypatch):
    monkeypatch.setattr(dependencies, "_ended", lambda job, site, whole_array: f"ended({job})")
    with pytest.raises(AssertionError, match="unexpected command"):
        replay(calls("volclava-kit"), LSF)


def test_a_changed_reading_fails_the_replay(monkeypatch):
    monkeypatch.delitem(states._NOT_ENDED, "USUSP")
    with pytest.raises(AssertionError, match="the outcome differs"):
        replay(calls("volclava-faults"), LSF)
