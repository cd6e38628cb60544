"""Reading HTCondor's answers. Those in data/ are of 23.9.6, except for refusals.json, of 25.14.1."""

import contextlib
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.htcondor.tests.helpers import handles, make_batch

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueFullError,
    RejectedError,
    Reply,
    State,
    Status,
    UnavailableError,
    UnreadableError,
)
from anybatch.testing import ReplayShell
from anybatch_htcondor import HTCondor, _accounting, _ads, _event_log, _status

DATA = Path(__file__).with_name("data")
REPLIES = json.loads((DATA / "replies.json").read_text())
REFUSALS = json.loads((DATA / "refusals.json").read_text())
NOT_COMMITTED = "\nERROR: Failed to commit job submission into the queue.\n"
EVENTS = (DATA / "events").read_text()
[HELD] = json.loads(REPLIES["held"]["stdout"])
[IDLE] = json.loads(REPLIES["idle"]["stdout"])
BY_RM = "via condor_rm (by user condorjob)"
NO_JOBS = [("condor_q", {}), ("condor_q", "empty xml")]
OVER_DISK = "Job has exceeded allocated disk (1.00 GB). Consider increasing the value of request_disk."
DECIDING_CODES = re.compile(r'"(?:JobStatus|HoldReasonCode)"\s*:\s*-?\d+')
BANNER = "[ ] Welcome to login1\n100\n"


def answering(*calls):
    rows = [
        {"argv": [program], **(REPLIES[reply] if isinstance(reply, str) else reply)}
        for program, reply in calls
    ]
    return HTCondor(ReplayShell(rows, match="program"))


def cuts(text):
    return [text[:end] for end in range(len(text))]


@pytest.fixture
def batch(tmp_path):
    return make_batch(tmp_path, token=HELD["AnybatchToken"])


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


def test_a_submit_that_is_cut_anywhere_is_no_answer(batch):
    for cut in cuts(REPLIES["submitted"]["stdout"]):
        with pytest.raises(UnavailableError):
            answering(("condor_submit", {"stdout": cut})).submit(batch)


def test_native_lines_are_not_sent_unchecked(tmp_path):
    with pytest.raises(UnavailableError):
        answering(("condor_submit", {"rc": 255})).submit(make_batch(tmp_path, native="rnak = Memory"))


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


def test_an_outage_is_named_without_the_advice_that_follows(batch):
    with pytest.raises(UnavailableError, match=r"Can't find address for schedd localhost$"):
        answering(("condor_q", "query while down")).monitor(handles(batch, ["1.0"]))
    with pytest.raises(UnavailableError, match="Can't find address"):
        answering(("condor_rm", "remove while down")).cancel(handles(batch, ["1.0"]))


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ("owner limit", QueueFullError),
        ("requirement", RejectedError),
        ("submit while down", UnavailableError),
        ("table", UnavailableError),
    ],
)
def test_only_a_certain_refusal_is_one(batch, reply, error):
    with pytest.raises(error):
        answering(("condor_submit", reply), ("condor_submit", "dry run")).submit(batch)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, ConfigError) for name in ("denied", "no token", "expired token", "disabled", "no ticket")),
        ("no credd", UnavailableError),
        ("schedd limit", QueueFullError),
        ("submission limit", ArrayTooLargeError),
        ("disabled key", RejectedError),
        ("requirement", RejectedError),
    ],
)
def test_the_kind_of_a_refused_submit(batch, name, kind):
    with pytest.raises(AnybatchError) as caught:
        answering(("condor_submit", REFUSALS[name])).submit(batch)
    assert type(caught.value) is kind


@pytest.mark.parametrize("how", ["denied", "without a token"])
def test_a_denied_command_is_neither_an_outage_nor_a_job_that_has_gone(batch, how):
    job = handles(batch, ["1.0"])
    with pytest.raises(ConfigError):
        answering(("condor_q", REFUSALS[f"query {how}"])).monitor(job)
    with pytest.raises(ConfigError):
        answering(("condor_rm", REFUSALS[f"remove {how}"])).cancel(job)
    answering(("condor_rm", REFUSALS["remove no job"])).cancel(job)


def test_fewer_ids_than_elements_is_no_answer(tmp_path):
    with pytest.raises(UnavailableError):
        answering(("condor_submit", "submitted")).submit(make_batch(tmp_path, size=2))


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


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("table", UnreadableError),
        ({"rc": 1, "stderr": "Error: unrecognized argument -json\n"}, UnreadableError),
        ({"stdout": ""}, UnavailableError),
        ({**REPLIES["query while down"], "rc": 0}, UnavailableError),
        # A handshake that breaks off is no verdict on the user. From authentication.cpp.
        ({"rc": 1, "stderr": "AUTHENTICATE:1002:Failure performing handshake\n"}, UnavailableError),
    ],
)
def test_no_answer_is_told_from_one_that_cannot_be_read(batch, reply, kind):
    with pytest.raises(UnavailableError) as caught:
        answering(*[("condor_q", reply)] * 3).monitor(handles(batch, ["1.0"]))
    assert type(caught.value) is kind


def test_cancel_removes_the_jobs_that_exist_even_if_it_cannot_read_the_factory(batch):
    (batch.folder / "throttled").touch()
    shell = ReplayShell([{"argv": ["condor_q"], "stdout": "[{?"}, {"argv": ["condor_rm"]}], match="program")
    with pytest.raises(UnreadableError):
        HTCondor(shell).cancel(handles(batch, ["1.0"]))
    shell.assert_done()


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


@pytest.mark.parametrize(
    "reply",
    [  # From submit_utils.cpp, submit.cpp and qmgmt.cpp of 25.14.
        {"stderr": "ERROR: proxy has expired\n"},
        {"stdout": "\nHellow, bob.\nPlease visit: https://example.org/key\n\n"},
        {"stderr": f"{NOT_COMMITTED}ERROR: Project x is suspended\n"},
    ],
)
def test_what_a_person_must_mend_stops_a_submit(batch, reply):
    with pytest.raises(ConfigError, match=r"has expired|example\.org/key|is suspended"):
        answering(("condor_submit", {"rc": 1, **reply})).submit(batch)


@pytest.mark.parametrize(
    "reason",
    [  # From qmgmt.cpp of 23.0.0, and then of 25.14.
        "Setting owner to bob, which is not a valid user account",
        "username is 'bob@example.org', but only users with domain example.com can submit jobs.",
        "Setting OsUser to bob, which is not a valid OS account",
        "Unknown User bob@example.org.",
        "No OS user for bob@example.org.",
    ],
)
def test_a_user_without_an_account_is_sent_to_the_administrator(batch, reason):
    with pytest.raises(ConfigError, match="takes no jobs from you") as caught:
        answering(("condor_submit", {"rc": 1, "stderr": f"{NOT_COMMITTED}ERROR: {reason}\n"})).submit(batch)
    assert reason.rstrip(".") in str(caught.value)


def test_a_removed_job_is_alive_until_it_leaves_and_never_succeeds():
    ad = HELD | {"JobStatus": 3, "NumJobStarts": 1, "ExitCode": 0}
    assert _status.job_status(ad).state is State.RUNNING
    assert (_accounting.exit_info(ad).state, _accounting.exit_info(ad).exit_code) == (State.CANCELLED, None)


def test_an_unknown_status_keeps_the_job_alive():
    assert _status.job_status(HELD | {"JobStatus": 99}).state is State.RUNNING


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from([3, 21, 34, 46])
)
ADS = st.builds(
    lambda code, changes: HELD | {"JobStatus": code} | changes,
    st.integers(0, 8),
    st.dictionaries(st.sampled_from(_ads.JOB_ATTRIBUTES.split(",")), SCALARS | st.lists(SCALARS, max_size=1)),
)


@given(st.text() | st.lists(ADS | SCALARS, max_size=2).map(json.dumps) | ADS.map(lambda ad: json.dumps([ad])))
def test_any_answer_gives_states_or_our_error(text):
    with contextlib.suppress(UnavailableError):
        for ad in _ads.parse(Reply(("condor_q",), 0, text, "")):
            end = _accounting.exit_info(ad)
            assert end or not _status.job_status(ad).state.ended
            assert not end or end.state is not State.SUCCEEDED or (ad["JobStatus"], ad["ExitCode"]) == (4, 0)


@given(st.integers(0, len(EVENTS)), st.integers(0, 300), st.text())
def test_a_damaged_event_log_invents_no_success(start, length, noise):
    ads = _event_log.parse(EVENTS[:start] + noise + EVENTS[start + length :])
    assert State.SUCCEEDED not in {end.state for ad in ads.values() if (end := _accounting.exit_info(ad))}


@given(name=st.sampled_from(sorted(REPLIES)), data=st.data())
def test_any_damage_gives_a_result_or_one_of_our_errors_and_ends_no_job(name, data, tmp_path_factory):
    batch = make_batch(tmp_path_factory.getbasetemp() / "damage", token=HELD["AnybatchToken"])
    stream = "stdout" if REPLIES[name]["stdout"] else "stderr"
    text = REPLIES[name][stream]
    start, length = data.draw(st.integers(0, len(text))), data.draw(st.sampled_from([0, 1, 9, len(text)]))
    damaged = REPLIES[name] | {stream: text[:start] + data.draw(st.text()) + text[start + length :]}
    programs = ["condor_q", "condor_history", "condor_submit", "condor_rm", "condor_config_val"]
    programs += ["condor_qedit", "condor_release"]
    jobs = handles(batch, ["1.0", "6.1"])
    hooks = {"monitor": [jobs], "exit_info": [jobs], "cancel": [jobs], "submit": [batch], "find": [batch]}
    ended = set()
    for hook, arguments in (hooks | {"capabilities": []}).items():
        backend = HTCondor(ReplayShell([damaged | {"argv": programs}] * 20, match="program"))
        with contextlib.suppress(AnybatchError):
            result = getattr(backend, hook)(*arguments)
            if hook in ("monitor", "exit_info"):
                ended |= {job.id for job, found in result.items() if found.state.ended}
    # Damage that leaves another valid status or hold code is no garbage: it says that the job has ended.
    if set(DECIDING_CODES.findall(damaged[stream])) <= set(DECIDING_CODES.findall(text)):
        assert ended <= ({"6.1"} if name == "history" else set())


@given(st.text() | st.text('[]{}",: \n0123456789'))
def test_garbage_ends_no_job(tmp_path_factory, garbage):
    batch = make_batch(tmp_path_factory.getbasetemp() / "garbage", token=HELD["AnybatchToken"])
    (batch.folder / "events").write_text(garbage, errors="replace")
    jobs, answer = handles(batch, ["1.0"]), {"stdout": garbage}
    with contextlib.suppress(UnavailableError):
        assert answering(*[("condor_q", answer)] * 3).monitor(jobs) == {}
    assert answering(*NO_JOBS, ("condor_history", answer), ("condor_history", {})).exit_info(jobs) == {}
