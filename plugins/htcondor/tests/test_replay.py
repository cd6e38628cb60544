"""Hook calls from runs of the kit on HTCondor 25.14.1, made again with no scheduler.

To record them again, start the newest pool:

    SUITE=sid testbeds/htcondor.sh up && eval "$(SUITE=sid testbeds/htcondor.sh env)"

Then, for each mode, delete its file in data/ and write a `kit.toml`:

    [scheduler]
    record = "/path/to/data/kit-25-transfer.jsonl"
    [backends.htcondor]
    shared_filesystem = false  # true for kit-25-shared.jsonl

    mkdir -p /tmp/kit
    ANYBATCH_CONFIG=kit.toml python -m anybatch.testing htcondor --folder /tmp/kit --poll-interval 3s -k hooks
"""

import json
from pathlib import Path

import pytest

from anybatch import State
from anybatch.testing import replay
from anybatch_htcondor import HTCondor, _ads, _status

pytestmark = pytest.mark.parametrize("mode", ["shared", "transfer"])


def recording(mode):
    return Path(__file__).with_name("data") / f"kit-25-{mode}.jsonl"


def run(mode):
    return replay(recording(mode), HTCondor, shared_filesystem=mode == "shared")


def test_commands_and_answers_are_as_recorded(mode):
    rows = [json.loads(line) for line in recording(mode).read_text().splitlines()]
    assert {"submit", "monitor", "cancel", "exit_info", "find", "control"} <= {row["hook"] for row in rows}
    assert {row["result"]["version"] for row in rows if row["hook"] == "capabilities"} == {"25.14.1"}
    assert run(mode) == len(rows)


def test_another_description_is_noticed(mode, monkeypatch):
    monkeypatch.setattr(_ads, "HARMLESS_HOLDS", (1, 15))
    with pytest.raises(AssertionError, match="the input of condor_submit differs"):
        run(mode)


def test_another_reading_is_noticed(mode, monkeypatch):
    monkeypatch.setitem(_status._STATES, _ads.RUNNING, State.SUSPENDED)
    with pytest.raises(AssertionError, match="outcome differs"):
        run(mode)
