"""How jobs ended, from the history and the event log."""

import pytest
from plugins.htcondor.tests.answers import EVENTS, IDLE, NO_JOBS, REPLIES, answering
from plugins.htcondor.tests.helpers import handles

from anybatch import (
    State,
)
from anybatch.testing import ReplayShell
from anybatch_htcondor import HTCondor, _accounting, _event_log

BY_RM = "via condor_rm (by user condorjob)"


@pytest.mark.parametrize("history", ["history", {"stdout": "[\n]\n"}, {"rc": 1}])
def test_the_event_log_agrees_with_the_history_and_outlives_it(batch, history):
    (batch.folder / "events").write_text(EVENTS)
    backend = answering(*NO_JOBS, ("condor_history", history))
    found = backend.exit_info(handles(batch, ["5.0", "6.0", "6.1", "7.0", "8.0"]))
    assert {handle.id: (end.state, end.exit_code) for handle, end in found.items()} == {
        "5.0": (State.FAILED, None),  # removed by the site's policy
        "6.0": (State.TIMEOUT, None),
        "6.1": (State.TIMEOUT, None),
        "7.0": (State.FAILED, 3),
    }


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"LastJobStatus": 5}, State.OUT_OF_MEMORY),
        ({"LastJobStatus": 2}, State.CANCELLED),
        ({"JobStatus": 1}, State.OUT_OF_MEMORY),
        ({"JobStatus": 1, "LastHoldReasonCode": 13}, State.PREEMPTED),
        ({"JobStatus": 1, "LastHoldReasonCode": 1, "VacateReasonCode": 34}, State.OUT_OF_MEMORY),
        ({"JobStatus": 1, "LastHoldReasonCode": 1, "VacateReasonCode": 1013}, State.PREEMPTED),
    ],
)
def test_a_hold_that_was_released_counts_only_if_it_stopped_the_job(changes, state):
    ad = IDLE | {"JobStatus": 3, "NumJobStarts": 1, "LastHoldReasonCode": 34, "RemoveReason": BY_RM}
    assert _accounting.exit_info(ad | changes).state is state


def test_the_event_log_keeps_a_hold_with_a_negative_subcode_or_stray_lines():
    hold = "\tCode 46 Subcode 0\n"
    assert hold in EVENTS
    for changed in (hold.replace(" 0", " -9"), f"a second line\n{hold}"):
        assert (
            _accounting.exit_info(_event_log.parse(EVENTS.replace(hold, changed))["6.0"]).state
            is State.TIMEOUT
        )


@pytest.mark.parametrize("history", [{"rc": None}, {"stdout": "[{?"}])
def test_a_slow_or_unreadable_history_holds_nothing_up(batch, history):
    shell = ReplayShell(
        [
            {"argv": ["condor_q"]},
            {"argv": ["condor_q"], **REPLIES["empty xml"]},
            {"argv": ["condor_history"], **history},
        ],
        match="program",
    )
    assert HTCondor(shell).find(batch) is None
    assert shell.calls[-1].timeout <= 5
    (batch.folder / "events").write_text(EVENTS)
    [end] = answering(*NO_JOBS, ("condor_history", history)).exit_info(handles(batch, ["7.0"])).values()
    assert end.exit_code == 3
