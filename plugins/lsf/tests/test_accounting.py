"""How jobs ended, on what Volclava really answered."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from plugins.lsf.tests.helpers import HELD, VOLCLAVA, backend, commands, handle, last, recorded

from anybatch import ExitInfo, State, Usage
from anybatch_lsf._accounting import events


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
