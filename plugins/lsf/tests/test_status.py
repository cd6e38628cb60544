"""States, ends and controls, on what Volclava really answered."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from plugins.lsf.tests.helpers import VOLCLAVA, backend, commands, handle, last, recorded, said

from anybatch import ConfigError, ExitInfo, RejectedError, SpecError, State, Status, UnavailableError, Usage
from anybatch_lsf._accounting import events
from anybatch_lsf._status import states

HELD = handle("12", "held")


def showing(word):
    """A recorded row of job 12 with this state."""
    row = last("hold_stop_resume", "bjobs -w")
    return row | {"stdout": row["stdout"].replace("DONE ", f"{word:5}")}


def test_a_job_through_hold_stop_and_resume():
    seen = [backend(row, row)[0].monitor([HELD])[HELD] for row in recorded("hold_stop_resume", "bjobs -w")]
    assert " ".join(status.state for status in seen) == "held pending suspended suspended running succeeded"


@pytest.mark.parametrize("word", ["SSUSP", "UNKWN", "ZOMBI", "NEW"])
def test_a_suspended_or_unreachable_job_has_not_ended(word):
    lsf, _ = backend(*map(showing, ["RUN", word, "RUN", "DONE"]))
    assert [lsf.monitor([HELD])[HELD].state.ended for _ in range(4)] == [False, False, False, True]


def test_elements_are_told_apart_in_one_query():
    lsf, shell = backend(last("array_bkill_element", "bjobs -w 17"))
    handles = [handle(f"17[{index}]", "ke") for index in (1, 2, 3, 4)]
    found = lsf.monitor(handles)
    assert [found[each].state for each in handles] == ["succeeded", "failed", "succeeded", "failed"]
    assert commands(shell) == ["bjobs -w 17"]


def test_a_pending_job_says_why():
    lsf, _ = backend(recorded("array_throttle", "bjobs -w")[0], last("array_throttle", "bjobs -p"))
    third = handle("16[3]", "thr")
    reason = "The job array has reached its running element limit"
    assert lsf.monitor([third]) == {third: Status(State.PENDING, reason)}


def test_a_child_that_would_wait_for_ever_is_parked_and_can_be_cancelled():
    scenario, child = "dependency_failed_parent", handle("19", "afterok")
    listing = last(scenario, "bjobs -w 18")
    lsf, shell = backend(listing, last(scenario, "bjobs -p 19"), listing, last(scenario, "bkill 19"))
    reason = "Dependency condition invalid or never satisfied"
    assert lsf.monitor([child]) == {child: Status(State.SKIPPED, reason, parked=True)}
    lsf.cancel([child])
    assert commands(shell)[-1] == "bkill 19"


def test_an_unknown_id_among_known_ones_is_left_out():
    known = handle("34", "known")
    lsf, _ = backend(last("unknown_id", "bjobs -w 34"))
    assert lsf.monitor([known, handle("999999", "gone")]) == {known: Status(State.SUCCEEDED)}


@pytest.mark.parametrize("job", ["94", "94[2]"])
def test_a_strangers_job_with_our_id_is_neither_reported_nor_touched(job):
    running, ours = recorded("master_down", "bjobs -w")[0], [handle(job, "ours")]
    lsf, shell = backend(
        running, running, running, last("master_down", "bjobs -l"), last("master_down", "bhist")
    )
    assert lsf.monitor(ours) == {}
    lsf.cancel(ours)
    lsf.control(ours, "signal", "USR1")
    assert lsf.exit_info(ours) == {}
    shell.assert_done()


@pytest.mark.parametrize("job", ["0", "", "5[0]", "-u", "5 0", "5[1-9]"])
def test_an_id_that_selects_more_than_one_job_reaches_no_command(job):
    lsf, _ = backend()
    for hook in (lsf.monitor, lsf.cancel, lsf.exit_info):
        with pytest.raises(SpecError, match="not an LSF job id"):
            hook([handle(job, "x")])


def test_no_handles_means_no_command():
    lsf, _ = backend()
    assert (lsf.monitor([]), lsf.cancel([]), lsf.exit_info([])) == ({}, None, {})


@pytest.mark.parametrize(
    "answer",
    [*recorded("bkill_finished", "bkill"), last("dependency_array", "bkill")],
    ids=lambda row: " ".join(row["argv"]),
)
def test_a_cancel_that_exits_with_255_may_have_worked(answer):
    lsf, shell = backend(recorded("array_throttle", "bjobs -w")[0], answer)
    lsf.cancel([handle(f"16[{index}]", "thr") for index in (4, 1, 3)])
    assert commands(shell)[-1] == "bkill 16[1] 16[3-4]"


def test_a_login_banner_does_not_fail_a_cancel():
    answer = last("dependency_array", "bkill")
    lsf, shell = backend(showing("RUN"), answer | {"stderr": "Authorized use only\n" + answer["stderr"]})
    lsf.cancel([HELD])
    shell.assert_done()


@pytest.mark.parametrize(
    "stderr", ["Connection closed by 127.0.0.1 port 22\r\n", "Job <12>: Operation is in pro"]
)
def test_a_cancel_whose_link_broke_is_no_refusal(stderr):
    with pytest.raises(UnavailableError):
        backend(showing("RUN"), said("bkill", "", stderr, 255))[0].cancel([HELD])


def test_a_refused_cancel_is_an_error():
    answer = last("bkill_finished", "bkill 999999")
    answer["stderr"] = answer["stderr"].replace("No matching job found", "User permission denied")
    with pytest.raises(ConfigError, match="User permission denied"):
        backend(showing("RUN"), answer)[0].cancel([HELD])
    with pytest.raises(RejectedError, match="User permission denied"):  # as after an administrator's bstop
        backend(showing("PSUSP"), answer | {"argv": ["bresume"]})[0].control([HELD], "release", None)


@pytest.mark.parametrize(
    ("action", "value", "word", "command"),
    [
        ("hold", None, "PEND", "bstop 12"),
        ("hold", None, "RUN", None),
        ("release", None, "PSUSP", "bresume 12"),
        ("release", None, "USUSP", "bresume 12"),
        ("release", None, "SSUSP", None),
        ("release", None, "DONE", None),
        ("signal", "USR1", "RUN", "bkill -s USR1 12"),
        ("signal", "TERM", "PEND", None),
    ],
)
def test_controls_go_only_to_jobs_that_they_fit(action, value, word, command):
    answers = [said(command.split()[0])] if command else []
    lsf, shell = backend(showing(word), *answers)
    lsf.control([HELD], action, value)
    assert commands(shell)[1:] == ([command] if command else [])


@pytest.mark.parametrize(
    ("scenario", "job", "name", "state", "code", "signal"),
    [
        ("exit_0", "3", "ok", "succeeded", 0, None),
        ("exit_3", "4", "three", "failed", 3, None),
        ("signal", "5", "sigKILL", "failed", 137, 9),
        ("signal", "68", "sigSEGV", "failed", 139, 11),
        ("run_limit", "1", "slow", "failed", 140, 12),  # Volclava names no cause; the core knows the limit
        ("bkill_running", "7", "sleeper", "cancelled", 130, 2),
        ("bkill_running_trapped", "8", "stubborn", "cancelled", None, 9),
        ("bkill_running_exits_0", "9", "graceful", "cancelled", 0, None),
        ("bkill_pending", "6", "waiting", "cancelled", None, None),
        ("master_down", "94", "survivor", "failed", None, None),
    ],
)
def test_how_a_job_ended(scenario, job, name, state, code, signal):
    lsf, _ = backend(last(scenario, f"bjobs -l {job}"), last(scenario, f"bhist -l {job}"))
    (info,) = lsf.exit_info([handle(job, name)]).values()
    assert (info.state, info.exit_code, info.signal) == (state, code, signal)


def test_host_times_and_usage():
    lsf, shell = backend(last("memory_limit_enforced", "bjobs -l"), last("memory_limit_enforced", "bhist"))
    (info,) = lsf.exit_info([handle("95", "mem")]).values()
    assert info == ExitInfo(
        State.FAILED,
        130,
        2,
        "it had used 114M of memory, and its limit was 20M",
        "node1",
        datetime(2026, 12, 25, 11, 2, 54, tzinfo=UTC),
        datetime(2026, 12, 25, 11, 3, 3, tzinfo=UTC),
        Usage(9, 0.1, 114 << 20),
    )
    assert {call.env["TZ"] for call in shell.calls} == {"UTC0"}


@pytest.mark.parametrize(
    ("conf", "state"),
    [
        ({"LSB_JOB_MEMLIMIT": "y"}, "out_of_memory"),
        ({"LSB_MEMLIMIT_ENFORCE": "y"}, "out_of_memory"),
        ({"LSB_MEMLIMIT_ENFORCE": "y", "LSB_JOB_MEMLIMIT": "n"}, "failed"),
    ],
)
def test_volclavas_peak_is_the_cause_only_where_it_kills_for_memory(conf, state):
    rows = last("memory_limit_enforced", "bjobs -l"), last("memory_limit_enforced", "bhist")
    (info,) = backend(*rows, site=replace(VOLCLAVA, conf=conf))[0].exit_info([handle("95", "mem")]).values()
    assert info.state == state


def test_the_year_is_the_first_that_fits():
    text = last("exit_0", "bjobs -l")["stdout"].replace("Dec 25", "Jan  2")
    assert events.exit_info(text, HELD.submitted).ended.year == 2027


def test_a_live_job_has_no_exit_info():
    for row in recorded("hold_stop_resume", "bjobs -l")[:2]:
        assert backend(row)[0].exit_info([HELD]) == {}


def test_bhist_knows_what_bjobs_has_forgotten():
    lsf, shell = backend(last("clean_period", "bjobs -w"), last("clean_period", "bhist -l"))
    (info,) = lsf.exit_info([handle("96", "forgotten")]).values()
    assert (info.state, info.exit_code, info.host) == ("failed", 3, "node1")
    assert commands(shell) == ["bjobs -l 96", "bhist -l -n 10 96"]


def test_a_job_that_nobody_knows_is_left_out():
    absent, job = recorded("unknown_id", "bjobs -w 999999")[0], [handle("999999", "x")]
    assert backend(absent, recorded("unknown_id", "bhist -l 999999")[0])[0].exit_info(job) == {}
    assert backend(absent, history_files=0)[0].exit_info(job) == {}


@pytest.mark.parametrize(
    ("terms", "state"),
    [
        ("OWNER ADMIN FORCE_OWNER FORCE_ADMIN BUCKET_KILL", "cancelled"),
        ("RUNLIMIT CPULIMIT DEADLINE WINDOW", "timeout"),
        ("MEMLIMIT SWAP", "out_of_memory"),
        ("PREEMPT LOAD RC", "preempted"),
        ("ZOMBIE REMOVE_HUNG_JOB", "node_failure"),
        ("ORPHAN_SYSTEM", "skipped"),
        ("CWD_NOTEXIST PRE_EXEC_FAIL EXTERNAL_SIGNAL PROCESSLIMIT UNKNOWN NEW_IN_11", "failed"),
        ("REQUEUE_OWNER REQUEUE_ADMIN REQUEUE_RC OTHER", "pending"),
    ],
)
def test_termination_reasons(terms, state):
    for term in terms.split():
        assert states.status("EXIT", f"TERM_{term}") == Status(State(state), f"TERM_{term}")
