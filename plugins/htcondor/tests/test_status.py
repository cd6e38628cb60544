"""What condor_q answers, and which states that means."""

import json

import pytest
from plugins.htcondor.tests.answers import EVENTS, HELD, IDLE, NO_JOBS, REPLIES, answering, cuts
from plugins.htcondor.tests.helpers import handles

from anybatch import (
    State,
    Status,
    UnavailableError,
    UnreadableError,
)
from anybatch_htcondor import _accounting, _ads, _status

OVER_DISK = "Job has exceeded allocated disk (1.00 GB). Consider increasing the value of request_disk."
BANNER = "[ ] Welcome to login1\n100\n"


@pytest.mark.parametrize(
    "reply",
    [
        "table",
        "xml",
        "columns",
        "other attributes",
        "query while down",
        {"stdout": REPLIES["idle"]["stdout"][:-3]},
        {**REPLIES["query while down"], "rc": 0},
        {"stdout": ""},
        {"stdout": BANNER},
    ],
)
@pytest.mark.parametrize("hook", ["monitor", "exit_info", "find"])
def test_field_fault_9_an_unexpected_layout_is_a_failed_query(batch, reply, hook):
    with pytest.raises(UnavailableError, match="condor_q"):
        backend = answering(("condor_q", reply), ("condor_q", "xml"), ("condor_q", reply))
        getattr(backend, hook)(batch if hook == "find" else handles(batch, ["1.0"]))


def test_an_empty_queue_needs_the_schedds_word(batch):
    job = handles(batch, ["1.0"])
    assert answering(*NO_JOBS).monitor(job) == {}
    assert list(answering(("condor_q", {}), ("condor_q", "xml"), ("condor_q", "idle")).monitor(job)) == job
    for cut in cuts(REPLIES["idle"]["stdout"].rstrip()) + cuts(REPLIES["empty xml"]["stdout"].rstrip()):
        with pytest.raises(UnavailableError):
            answering(*[("condor_q", {"stdout": cut})] * 3).monitor(job)


def test_a_login_banner_changes_no_answer(batch):
    def noisy(name):
        return {"stdout": BANNER + REPLIES[name]["stdout"] + BANNER}

    (batch.folder / "events").write_text(EVENTS[EVENTS.index("000 (") :])
    assert answering(("condor_submit", noisy("submitted"))).submit(batch) == ["1.0"]
    [job] = handles(batch, ["1.0"])
    assert answering(("condor_q", noisy("idle"))).monitor([job]) == {job: Status(State.PENDING)}
    assert answering(("condor_q", {"stdout": BANNER}), ("condor_q", noisy("empty xml"))).monitor([job]) == {}


@pytest.mark.parametrize(("reply", "states"), [("idle", ["pending"]), ("held", ["held"])])
def test_the_expected_layout_is_read(batch, reply, states):
    found = answering(("condor_q", reply)).monitor(handles(batch, ["1.0", "1.1"]))
    assert [status.state for status in found.values()] == states


@pytest.mark.parametrize(
    ("code", "subcode", "reason", "state"),
    [
        (34, 0, "", State.OUT_OF_MEMORY),
        (34, 102, "", State.OUT_OF_MEMORY),
        (34, 104, "", State.FAILED),
        # From starter.cpp and vanilla_proc.cpp of 23.0.0 and 24.0.11, and the policies in param_info.in.
        (34, 0, "Job is using 2048KB of space, over the limit of 1024KB", State.FAILED),
        (34, 0, f"Error from slot1@bigmemory: {OVER_DISK}", State.FAILED),
        (34, 0, "Error from slot1@disk7: Job has encountered an out-of-memory event.", State.OUT_OF_MEMORY),
        (21, 101, "Error from slot1@bigmemory: CPU usage exceeded request_cpus", State.FAILED),
        (21, 0, "Error from slot1@bigmemory: the machine's owner is back", State.FAILED),
        (21, 102, "", State.OUT_OF_MEMORY),
        (21, 103, "", State.TIMEOUT),
        (21, 104, "", State.FAILED),
        (26, 102, "too much disk or memory", State.FAILED),
        (13, -1001, "no plugin", State.FAILED),
        (46, 0, "", State.TIMEOUT),
        (47, 0, "", State.TIMEOUT),
        (26, 0, "too much memory", State.OUT_OF_MEMORY),
        (26, 0, "over the wall time", State.TIMEOUT),
        (26, 0, "MemoryUsage > 9 || NumShadowStarts > 9", State.FAILED),
        (13, 2, "cannot read memory.txt", State.FAILED),
        (999, 0, "", State.FAILED),
        (1, 0, "too much memory", State.HELD),
        (15, 0, "", State.HELD),
        (16, 0, "", State.PENDING),
    ],
)
def test_what_a_hold_means(code, subcode, reason, state):
    ad = HELD | {"HoldReasonCode": code, "HoldReasonSubCode": subcode, "HoldReason": reason}
    assert _status.job_status(ad) == Status(state, reason, parked=state.ended)


@pytest.mark.parametrize("code", [9, 10])  # BLOCKED and PREPARING, in proc.h of 25.14
def test_a_job_that_the_schedd_prepares_is_pending(code):
    assert _status.job_status(IDLE | {"JobStatus": code}) == Status(State.PENDING)


def listing(*ads):
    return ("condor_q", {"stdout": json.dumps(ads)})


@pytest.mark.parametrize("name", sorted(set(_ads.JOB_ATTRIBUTES.split(",")) - {"AnybatchToken", "ClusterId"}))
@pytest.mark.parametrize("value", ["/Expr(error)/", [1], None])
def test_an_odd_field_ends_no_job_and_does_not_hinder_find(batch, name, value):
    [job] = handles(batch, ["1.0"])
    assert answering(listing(HELD | {name: value})).find(batch) == ["1.0"]
    if name != "ProcId":
        assert not answering(listing(HELD | {name: value})).monitor([job])[job].state.ended


def test_a_row_without_an_id_is_unreadable_only_where_it_could_be_a_missing_job(batch):
    jobs, odd = handles(batch, ["1.0", "1.1"]), IDLE | {"ProcId": "x"}
    assert list(answering(listing(IDLE, odd)).monitor(jobs[:1])) == jobs[:1]
    assert list(answering(listing(IDLE, odd | {"AnybatchToken": "other"})).monitor(jobs)) == jobs[:1]
    with pytest.raises(UnreadableError, match='"ProcId": "x"'):
        answering(listing(IDLE, odd)).monitor(jobs)


def test_a_removed_job_is_alive_until_it_leaves_and_never_succeeds():
    ad = HELD | {"JobStatus": 3, "NumJobStarts": 1, "ExitCode": 0}
    assert _status.job_status(ad).state is State.RUNNING
    assert (_accounting.exit_info(ad).state, _accounting.exit_info(ad).exit_code) == (State.CANCELLED, None)


def test_an_unknown_status_keeps_the_job_alive():
    assert _status.job_status(HELD | {"JobStatus": 99}).state is State.RUNNING
